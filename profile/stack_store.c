#include "profile/stack_store.h"

#include <string.h>

#include "base/arena.h"
#include "base/segments.h"
#include "base/table.h"

/* Items that never move, found by hash. The table has no entry for id 0, which is made first. */
struct set {
	struct op_segments items;
	struct op_table table;
};

struct op_catalog {
	struct op_ref ref;
	struct set contexts; /* of struct op_context */
	struct set frames;   /* of struct op_frame */
	struct set stacks;   /* of const uint32_t *: a count, then that many frames */
	struct set layouts;  /* of struct op_layout */
	struct set strings;  /* of const char * */
	struct op_arena arena;
	atomic_size_t bytes; /* only the run's thread changes it */
	size_t max_bytes;
	/*
	 * Contexts, layouts and whole stacks stop here. The rest of the cap is kept for leaves and
	 * rows, so that self time by function stays right long after callers have run out of room.
	 */
	size_t soft_bytes;
	uint32_t last_layout;
};

static const char over_limit[] = "[over limit]";
static const uint32_t over_limit_stack[] = { 1, OP_OVER_LIMIT };

size_t op_catalog_bytes(const struct op_catalog *catalog)
{
	return atomic_load_explicit(&catalog->bytes, memory_order_relaxed);
}

size_t op_catalog_max_bytes(const struct op_catalog *catalog)
{
	return catalog->max_bytes;
}

static bool has_room(const struct op_catalog *catalog, size_t bytes, size_t limit)
{
	return op_catalog_bytes(catalog) + bytes <= limit;
}

static bool charge(struct op_catalog *catalog, size_t bytes, size_t limit)
{
	if (!has_room(catalog, bytes, limit))
		return false;
	atomic_store_explicit(&catalog->bytes, op_catalog_bytes(catalog) + bytes,
	                      memory_order_relaxed);
	return true;
}

bool op_catalog_charge(struct op_catalog *catalog, size_t bytes)
{
	return charge(catalog, bytes, catalog->max_bytes);
}

/* Pays for one more item of a set, which has `extra` bytes in the arena. */
static bool charge_item(struct op_catalog *catalog, const struct set *set, size_t extra,
                        size_t limit)
{
	return charge(catalog, set->items.item_size + OP_TABLE_ENTRY_BYTES + (extra + 7) / 8 * 8,
	              limit);
}

static bool set_start(struct set *set, const void *first, uint32_t size)
{
	set->items.item_size = size;
	void *item = op_segments_add(&set->items);

	return item && memcpy(item, first, size);
}

/* The new item's id, or 0. */
static uint32_t set_add(struct set *set, uint64_t hash, const void *item)
{
	const uint32_t id = set->items.count;
	void *place = op_segments_add(&set->items);

	if (!place || !op_table_add(&set->table, hash, id)) {
		set->items.count = id;
		return 0;
	}
	memcpy(place, item, set->items.item_size);
	return id;
}

static void set_free(struct set *set)
{
	op_segments_free(&set->items);
	op_table_free(&set->table);
}

const struct op_context *op_catalog_context(const struct op_catalog *catalog, uint32_t id)
{
	return op_segments_at(&catalog->contexts.items, id);
}

const struct op_frame *op_catalog_frame(const struct op_catalog *catalog, uint32_t id)
{
	return op_segments_at(&catalog->frames.items, id);
}

struct op_stack op_catalog_stack(const struct op_catalog *catalog, uint32_t id)
{
	const uint32_t *const *words = op_segments_at(&catalog->stacks.items, id);

	return (struct op_stack){ .frames = *words + 1, .count = **words };
}

struct op_layout op_catalog_layout(const struct op_catalog *catalog, uint32_t id)
{
	return *(const struct op_layout *)op_segments_at(&catalog->layouts.items, id);
}

static void release(struct op_ref *ref)
{
	struct op_catalog *catalog = op_catalog_of(ref);

	for (uint32_t id = 1; id < catalog->contexts.items.count; id++)
		op_image_put(op_catalog_context(catalog, id)->program);
	for (uint32_t id = 1; id < catalog->frames.items.count; id++)
		op_image_put(op_catalog_frame(catalog, id)->image);
	for (uint32_t id = 1; id < catalog->layouts.items.count; id++) {
		const struct op_layout layout = op_catalog_layout(catalog, id);

		for (uint32_t i = 0; i < layout.count; i++)
			op_image_put(layout.mappings[i].image);
	}
	set_free(&catalog->contexts);
	set_free(&catalog->frames);
	set_free(&catalog->stacks);
	set_free(&catalog->layouts);
	set_free(&catalog->strings);
	op_arena_free(&catalog->arena);
	free(catalog);
}

struct op_catalog *op_catalog_new(size_t max_bytes)
{
	const struct op_context context = { over_limit, over_limit, over_limit };
	const struct op_frame frame = { .kind = OP_FRAME_OVER_LIMIT };
	const uint32_t *const stack = over_limit_stack;
	const struct op_layout layout = { 0 };
	const char *const string = NULL;
	struct op_catalog *catalog = calloc(1, sizeof(*catalog));

	if (!catalog)
		return NULL;
	op_ref_init(&catalog->ref, release);
	catalog->max_bytes = max_bytes;
	catalog->soft_bytes = max_bytes / 4 * 3;
	if (set_start(&catalog->contexts, &context, sizeof(context)) &&
	    set_start(&catalog->frames, &frame, sizeof(frame)) &&
	    set_start(&catalog->stacks, &stack, sizeof(stack)) &&
	    set_start(&catalog->layouts, &layout, sizeof(layout)) &&
	    set_start(&catalog->strings, &string, sizeof(string)))
		return catalog;
	release(&catalog->ref);
	return NULL;
}

struct op_ref *op_catalog_ref(struct op_catalog *catalog)
{
	return &catalog->ref;
}

struct op_catalog *op_catalog_of(struct op_ref *ref)
{
	return CONTAINER_OF(ref, struct op_catalog, ref);
}

/* The one copy of a string, or NULL. */
static const char *add_string(struct op_catalog *catalog, const char *string)
{
	struct set *set = &catalog->strings;
	const size_t size = strlen(string) + 1;
	const uint64_t hash = op_hash_bytes(string, size);
	struct op_probe probe = op_table_probe(&set->table, hash);

	for (uint32_t id; (id = op_table_next(&set->table, &probe));) {
		const char *const *known = op_segments_at(&set->items, id);

		if (strcmp(*known, string) == 0)
			return *known;
	}
	if (!charge_item(catalog, set, size, catalog->soft_bytes))
		return NULL;
	const char *copy = op_arena_copy(&catalog->arena, string, size);

	return copy && set_add(set, hash, &copy) ? copy : NULL;
}

static bool same_context(const struct op_context *a, const struct op_context *b)
{
	return a->pid == b->pid && a->program == b->program && strcmp(a->comm, b->comm) == 0 &&
	       strcmp(a->process_comm, b->process_comm) == 0 &&
	       (a->cgroup && b->cgroup ? strcmp(a->cgroup, b->cgroup) == 0
	                               : a->cgroup == b->cgroup);
}

uint32_t op_catalog_add_context(struct op_catalog *catalog, const struct op_context *context)
{
	struct set *set = &catalog->contexts;
	const uint64_t hash =
		op_hash_mix(op_hash_bytes(context->comm, strlen(context->comm)),
	                    context->pid ^ (uint64_t)(uintptr_t)context->program << 16);
	struct op_probe probe = op_table_probe(&set->table, hash);
	uint32_t id;

	while ((id = op_table_next(&set->table, &probe)))
		if (same_context(op_catalog_context(catalog, id), context))
			return id;
	struct op_context copy = *context;

	if (!(copy.comm = add_string(catalog, context->comm)) ||
	    !(copy.process_comm = add_string(catalog, context->process_comm)) ||
	    (context->cgroup && !(copy.cgroup = add_string(catalog, context->cgroup))) ||
	    !charge_item(catalog, set, 0, catalog->soft_bytes))
		return OP_OVER_LIMIT;
	id = set_add(set, hash, &copy);
	if (id && copy.program)
		op_image_get(copy.program);
	return id;
}

/* One multiplication a frame lies on the critical path; op_hash_mix finishes the job. */
static inline uint64_t hash_frame(uint64_t hash, const struct op_frame *frame)
{
	const uint64_t image =
		((uintptr_t)frame->image + frame->kind) * UINT64_C(0xd6e8feb86659fd93);

	return ((hash << 23 | hash >> 41) ^ (image + frame->offset)) * UINT64_C(0x9e3779b97f4a7c15);
}

static inline bool same_frame(const struct op_frame *a, const struct op_frame *b)
{
	return a->offset == b->offset && a->image == b->image && a->kind == b->kind &&
	       a->cause == b->cause;
}

static inline uint64_t hash_lone_frame(const struct op_frame *frame)
{
	return op_hash_mix(hash_frame(0, frame), 0);
}

uint32_t op_catalog_add_frame(struct op_catalog *catalog, const struct op_frame *frame)
{
	struct set *set = &catalog->frames;
	const uint64_t hash = hash_lone_frame(frame);
	struct op_probe probe = op_table_probe(&set->table, hash);
	uint32_t id;

	while ((id = op_table_next(&set->table, &probe)))
		if (same_frame(op_catalog_frame(catalog, id), frame))
			return id;
	if (frame->kind == OP_FRAME_OVER_LIMIT || !charge_item(catalog, set, 0, catalog->max_bytes))
		return OP_OVER_LIMIT;
	id = set_add(set, hash, frame);
	if (id && frame->image)
		op_image_get(frame->image);
	return id;
}

static inline bool same_stack(const struct op_catalog *catalog, uint32_t id,
                              const struct op_frame *frames, uint32_t count)
{
	const struct op_stack stack = op_catalog_stack(catalog, id);

	if (stack.count != count)
		return false;
	for (uint32_t i = 0; i < count; i++)
		if (!same_frame(op_catalog_frame(catalog, stack.frames[i]), &frames[i]))
			return false;
	return true;
}

/* A new stack mostly starts as the one before it did. Gives how many of its last ids it has set. */
static uint32_t copy_shared_callers(const struct op_catalog *catalog, const struct op_frame *frames,
                                    uint32_t count, uint32_t *ids)
{
	const struct op_stack last = op_catalog_stack(catalog, catalog->stacks.items.count - 1);
	uint32_t shared = 0;

	for (; shared < MIN(count, last.count); shared++) {
		const uint32_t id = last.frames[last.count - 1 - shared];

		if (!same_frame(op_catalog_frame(catalog, id), &frames[count - 1 - shared]))
			break;
		ids[count - 1 - shared] = id;
	}
	return shared;
}

static uint32_t store_stack(struct op_catalog *catalog, const struct op_frame *frames,
                            uint32_t count, uint64_t hash, size_t limit)
{
	const size_t size = (count + 1) * sizeof(uint32_t);
	uint32_t words[1 + ARRAY_SIZE(((struct op_trace *)NULL)->frames)];

	const uint32_t own = count - copy_shared_callers(catalog, frames, count, words + 1);

	words[0] = count;
	for (uint32_t i = 0; i < own; i++)
		op_table_prefetch(&catalog->frames.table, hash_lone_frame(&frames[i]));
	for (uint32_t i = 0; i < own; i++) {
		if (!has_room(catalog, size, limit))
			return OP_OVER_LIMIT;
		words[1 + i] = op_catalog_add_frame(catalog, &frames[i]);
		if (words[1 + i] == OP_OVER_LIMIT && frames[i].kind != OP_FRAME_OVER_LIMIT)
			return OP_OVER_LIMIT;
	}
	if (!charge_item(catalog, &catalog->stacks, size, limit))
		return OP_OVER_LIMIT;
	const uint32_t *copy = op_arena_copy(&catalog->arena, words, size);

	return copy ? set_add(&catalog->stacks, hash, &copy) : OP_OVER_LIMIT;
}

/* A known stack costs one probe: its frames are looked up only when it is new. */
static uint32_t add_stack(struct op_catalog *catalog, const struct op_frame *frames, uint32_t count,
                          size_t limit)
{
	const struct op_table *table = &catalog->stacks.table;
	uint64_t hash = 0;

	for (uint32_t i = 0; i < count; i++)
		hash = hash_frame(hash, &frames[i]);
	hash = op_hash_mix(hash, count);
	struct op_probe probe = op_table_probe(table, hash);

	for (uint32_t id; (id = op_table_next(table, &probe));)
		if (same_stack(catalog, id, frames, count))
			return id;
	return store_stack(catalog, frames, count, hash, limit);
}

uint32_t op_catalog_add_stack(struct op_catalog *catalog, const struct op_trace *trace)
{
	if (trace->count == 1)
		return add_stack(catalog, trace->frames, 1, catalog->max_bytes);
	const uint32_t id = add_stack(catalog, trace->frames, trace->count, catalog->soft_bytes);

	if (id != OP_OVER_LIMIT)
		return id;
	const struct op_frame stub[] = { trace->frames[0], { .kind = OP_FRAME_OVER_LIMIT } };

	return add_stack(catalog, stub, ARRAY_SIZE(stub), catalog->max_bytes);
}

static bool same_layout(const struct op_catalog *catalog, uint32_t id, const struct op_trace *trace)
{
	const struct op_layout layout = op_catalog_layout(catalog, id);

	return layout.count == trace->mapping_count &&
	       memcmp(layout.mappings, trace->mappings, layout.count * sizeof(*layout.mappings)) ==
	               0;
}

static uint32_t find_or_add_layout(struct op_catalog *catalog, const struct op_trace *trace)
{
	struct set *set = &catalog->layouts;
	const size_t size = trace->mapping_count * sizeof(*trace->mappings);
	const uint64_t hash = op_hash_bytes(trace->mappings, size);
	struct op_probe probe = op_table_probe(&set->table, hash);
	struct op_layout layout = { .count = trace->mapping_count };
	uint32_t id;

	while ((id = op_table_next(&set->table, &probe)))
		if (same_layout(catalog, id, trace))
			return id;
	if (!charge_item(catalog, set, size, catalog->soft_bytes) ||
	    !(layout.mappings = op_arena_copy(&catalog->arena, trace->mappings, size)))
		return 0;
	id = set_add(set, hash, &layout);
	for (uint32_t i = 0; id && i < layout.count; i++)
		op_image_get(layout.mappings[i].image);
	return id;
}

uint32_t op_catalog_add_layout(struct op_catalog *catalog, const struct op_trace *trace)
{
	if (!trace->mapping_count)
		return 0;
	if (!same_layout(catalog, catalog->last_layout, trace))
		catalog->last_layout = find_or_add_layout(catalog, trace);
	return catalog->last_layout;
}
