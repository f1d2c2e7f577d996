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

struct op_stack_store {
	struct op_ref ref;
	struct set task_infos;     /* of struct op_task_info */
	struct set frames;         /* of struct op_frame */
	struct set stacks;         /* of const uint32_t *: a count, then that many frames */
	struct set mapping_sets;   /* of struct op_mapping_set */
	struct set strings;        /* of const char * */
	struct op_map invocations; /* by their addresses; it holds a reference to each */
	struct op_arena arena;
	atomic_size_t bytes; /* only the run's thread changes it */
	size_t max_bytes;
	/*
	 * Tasks, mapping sets and whole stacks stop here. The rest of the cap is for leaves and
	 * entries, so that self time by function stays right long after callers have run out of
	 * room.
	 */
	size_t soft_bytes;
	uint32_t last_mapping_set;
};

static const char over_limit[] = "[over limit]";
static const uint32_t over_limit_stack[] = { 1, OP_OVER_LIMIT };

size_t op_stack_store_bytes(const struct op_stack_store *store)
{
	return atomic_load_explicit(&store->bytes, memory_order_relaxed);
}

size_t op_stack_store_max_bytes(const struct op_stack_store *store)
{
	return store->max_bytes;
}

static bool has_room(const struct op_stack_store *store, size_t bytes, size_t limit)
{
	return op_stack_store_bytes(store) + bytes <= limit;
}

static bool charge(struct op_stack_store *store, size_t bytes, size_t limit)
{
	if (!has_room(store, bytes, limit))
		return false;
	atomic_store_explicit(&store->bytes, op_stack_store_bytes(store) + bytes,
	                      memory_order_relaxed);
	return true;
}

bool op_stack_store_charge(struct op_stack_store *store, size_t bytes)
{
	return charge(store, bytes, store->max_bytes);
}

/* Charges for one more item of a set, which has `extra` bytes in the arena. */
static bool charge_item(struct op_stack_store *store, const struct set *set, size_t extra,
                        size_t limit)
{
	return charge(store, set->items.item_size + OP_TABLE_ENTRY_BYTES + (extra + 7) / 8 * 8,
	              limit);
}

static bool set_start(struct set *set, const void *first, uint32_t size)
{
	set->items.item_size = size;
	void *item = op_segments_add(&set->items);

	return item && memcpy(item, first, size);
}

/* Returns the new item's id, or 0. */
static uint32_t set_add(struct set *set, uint64_t hash, const void *item)
{
	const uint32_t id = set->items.count;
	void *added = op_segments_add(&set->items);

	if (!added || !op_table_add(&set->table, hash, id)) {
		set->items.count = id;
		return 0;
	}
	memcpy(added, item, set->items.item_size);
	return id;
}

static void set_free(struct set *set)
{
	op_segments_free(&set->items);
	op_table_free(&set->table);
}

const struct op_task_info *op_stack_store_task_info(const struct op_stack_store *store, uint32_t id)
{
	return op_segments_at(&store->task_infos.items, id);
}

const struct op_frame *op_stack_store_frame(const struct op_stack_store *store, uint32_t id)
{
	return op_segments_at(&store->frames.items, id);
}

struct op_stack op_stack_store_stack(const struct op_stack_store *store, uint32_t id)
{
	const uint32_t *const *words = op_segments_at(&store->stacks.items, id);

	return (struct op_stack){ .frames = *words + 1, .count = **words };
}

struct op_mapping_set op_stack_store_mapping_set(const struct op_stack_store *store, uint32_t id)
{
	return *(const struct op_mapping_set *)op_segments_at(&store->mapping_sets.items, id);
}

static void release(struct op_ref *ref)
{
	struct op_stack_store *store = op_stack_store_of(ref);
	struct op_invocation *invocation;

	for (uint32_t id = 1; id < store->task_infos.items.count; id++)
		op_image_put(op_stack_store_task_info(store, id)->exe);
	for (uint32_t id = 1; id < store->frames.items.count; id++)
		op_image_put(op_stack_store_frame(store, id)->image);
	for (uint32_t id = 1; id < store->mapping_sets.items.count; id++) {
		const struct op_mapping_set mapping_set = op_stack_store_mapping_set(store, id);

		for (uint32_t i = 0; i < mapping_set.count; i++)
			op_image_put(mapping_set.mappings[i].image);
	}
	for (size_t at = 0; (invocation = op_map_next(&store->invocations, &at));)
		op_ref_put(&invocation->ref);
	op_map_free(&store->invocations);
	set_free(&store->task_infos);
	set_free(&store->frames);
	set_free(&store->stacks);
	set_free(&store->mapping_sets);
	set_free(&store->strings);
	op_arena_free(&store->arena);
	free(store);
}

struct op_stack_store *op_stack_store_new(size_t max_bytes)
{
	const struct op_task_info task_info = { over_limit, over_limit, over_limit };
	const struct op_frame frame = { .role = OP_FRAME_OVER_LIMIT };
	const uint32_t *const stack = over_limit_stack;
	const struct op_mapping_set mapping_set = { 0 };
	const char *const string = NULL;
	struct op_stack_store *store = calloc(1, sizeof(*store));

	if (!store)
		return NULL;
	op_ref_init(&store->ref, release);
	store->max_bytes = max_bytes;
	store->soft_bytes = max_bytes / 4 * 3;
	if (set_start(&store->task_infos, &task_info, sizeof(task_info)) &&
	    set_start(&store->frames, &frame, sizeof(frame)) &&
	    set_start(&store->stacks, &stack, sizeof(stack)) &&
	    set_start(&store->mapping_sets, &mapping_set, sizeof(mapping_set)) &&
	    set_start(&store->strings, &string, sizeof(string)))
		return store;
	release(&store->ref);
	return NULL;
}

struct op_ref *op_stack_store_ref(struct op_stack_store *store)
{
	return &store->ref;
}

struct op_stack_store *op_stack_store_of(struct op_ref *ref)
{
	return CONTAINER_OF(ref, struct op_stack_store, ref);
}

/* Returns the one copy of a string, or NULL. */
static const char *add_string(struct op_stack_store *store, const char *string)
{
	struct set *set = &store->strings;
	const size_t size = strlen(string) + 1;
	const uint64_t hash = op_hash_bytes(string, size);
	struct op_probe probe = op_table_probe(&set->table, hash);

	for (uint32_t id; (id = op_table_next(&set->table, &probe));) {
		const char *const *known = op_segments_at(&set->items, id);

		if (strcmp(*known, string) == 0)
			return *known;
	}
	if (!charge_item(store, set, size, store->soft_bytes))
		return NULL;
	const char *copy = op_arena_copy(&store->arena, string, size);

	return copy && set_add(set, hash, &copy) ? copy : NULL;
}

static bool same_string(const char *a, const char *b)
{
	return a && b ? strcmp(a, b) == 0 : a == b;
}

static bool same_task_info(const struct op_task_info *a, const struct op_task_info *b)
{
	return a->pid == b->pid && a->invocation == b->invocation && a->exe == b->exe &&
	       strcmp(a->comm, b->comm) == 0 && strcmp(a->process_comm, b->process_comm) == 0 &&
	       same_string(a->cgroup, b->cgroup) && same_string(a->fields, b->fields);
}

/* Command lines take only from the first half of the cap, so that they give way to stacks. */
static bool keep_invocation(struct op_stack_store *store, struct op_invocation *invocation)
{
	if (op_map_get(&store->invocations, (uintptr_t)invocation))
		return true;
	if (!charge(store, sizeof(*invocation) + 2 * sizeof(struct op_map_slot),
	            store->max_bytes / 2) ||
	    !op_map_put(&store->invocations, (uintptr_t)invocation, invocation))
		return false;
	op_ref_get(&invocation->ref);
	return true;
}

uint32_t op_stack_store_add_fields(struct op_stack_store *store,
                                   const struct op_task_info *task_info, size_t limit)
{
	struct set *set = &store->task_infos;
	const char *fields = task_info->fields;
	struct op_task_info copy = *task_info;

	if (copy.invocation && !keep_invocation(store, copy.invocation))
		copy.invocation = NULL;
	const uint64_t hash = op_hash_mix(
		op_hash_bytes(copy.comm, strlen(copy.comm)) + (uintptr_t)copy.invocation +
			(fields ? op_hash_bytes(fields, strlen(fields)) : 0),
		copy.pid ^ (uint64_t)(uintptr_t)copy.exe << 16);
	struct op_probe probe = op_table_probe(&set->table, hash);
	uint32_t id;

	while ((id = op_table_next(&set->table, &probe)))
		if (same_task_info(op_stack_store_task_info(store, id), &copy))
			return id;
	if (fields &&
	    (!has_room(store, strlen(fields), limit) || !(copy.fields = add_string(store, fields))))
		return OP_OVER_LIMIT;
	if (!(copy.comm = add_string(store, task_info->comm)) ||
	    !(copy.process_comm = add_string(store, task_info->process_comm)) ||
	    (task_info->cgroup && !(copy.cgroup = add_string(store, task_info->cgroup))) ||
	    !charge_item(store, set, 0, store->soft_bytes))
		return OP_OVER_LIMIT;
	id = set_add(set, hash, &copy);
	if (id && copy.exe)
		op_image_get(copy.exe);
	return id;
}

uint32_t op_stack_store_add_task_info(struct op_stack_store *store,
                                      const struct op_task_info *task_info)
{
	/* Fields may differ in every sample, and must leave room for stacks. */
	return op_stack_store_add_fields(store, task_info, store->max_bytes / 2);
}

/* One multiplication a frame lies on the critical path; op_hash_mix finishes the job. */
static inline uint64_t hash_frame(uint64_t hash, const struct op_frame *frame)
{
	const uint64_t image = ((uintptr_t)frame->image + frame->role + frame->generation) *
	                       UINT64_C(0xd6e8feb86659fd93);

	return ((hash << 23 | hash >> 41) ^ (image + frame->offset)) * UINT64_C(0x9e3779b97f4a7c15);
}

static inline uint64_t hash_lone_frame(const struct op_frame *frame)
{
	return op_hash_mix(hash_frame(0, frame), 0);
}

uint32_t op_stack_store_add_frame(struct op_stack_store *store, const struct op_frame *frame)
{
	struct set *set = &store->frames;
	const uint64_t hash = hash_lone_frame(frame);
	struct op_probe probe = op_table_probe(&set->table, hash);
	uint32_t id;

	while ((id = op_table_next(&set->table, &probe)))
		if (op_frames_equal(op_stack_store_frame(store, id), frame))
			return id;
	if (frame->role == OP_FRAME_OVER_LIMIT || !charge_item(store, set, 0, store->max_bytes))
		return OP_OVER_LIMIT;
	id = set_add(set, hash, frame);
	if (id && frame->image)
		op_image_get(frame->image);
	return id;
}

static inline bool same_stack(const struct op_stack_store *store, uint32_t id,
                              const struct op_frame *frames, uint32_t count)
{
	const struct op_stack stack = op_stack_store_stack(store, id);

	if (stack.count != count)
		return false;
	for (uint32_t i = 0; i < count; i++)
		if (!op_frames_equal(op_stack_store_frame(store, stack.frames[i]), &frames[i]))
			return false;
	return true;
}

/* Reuses the ids of the outer frames that a stack shares with the last one. Returns how many. */
static uint32_t copy_shared_callers(const struct op_stack_store *store,
                                    const struct op_frame *frames, uint32_t count, uint32_t *ids)
{
	const struct op_stack last = op_stack_store_stack(store, store->stacks.items.count - 1);
	uint32_t shared = 0;

	for (; shared < MIN(count, last.count); shared++) {
		const uint32_t id = last.frames[last.count - 1 - shared];

		if (!op_frames_equal(op_stack_store_frame(store, id), &frames[count - 1 - shared]))
			break;
		ids[count - 1 - shared] = id;
	}
	return shared;
}

static uint32_t store_stack(struct op_stack_store *store, const struct op_frame *frames,
                            uint32_t count, uint64_t hash, size_t limit)
{
	const size_t size = (count + 1) * sizeof(uint32_t);
	uint32_t words[1 + ARRAY_SIZE(((struct op_stack_trace *)NULL)->frames)];

	const uint32_t own = count - copy_shared_callers(store, frames, count, words + 1);

	words[0] = count;
	for (uint32_t i = 0; i < own; i++)
		op_table_prefetch(&store->frames.table, hash_lone_frame(&frames[i]));
	for (uint32_t i = 0; i < own; i++) {
		if (!has_room(store, size, limit))
			return OP_OVER_LIMIT;
		words[1 + i] = op_stack_store_add_frame(store, &frames[i]);
		if (words[1 + i] == OP_OVER_LIMIT && frames[i].role != OP_FRAME_OVER_LIMIT)
			return OP_OVER_LIMIT;
	}
	if (!charge_item(store, &store->stacks, size, limit))
		return OP_OVER_LIMIT;
	const uint32_t *copy = op_arena_copy(&store->arena, words, size);

	return copy ? set_add(&store->stacks, hash, &copy) : OP_OVER_LIMIT;
}

/* A known stack costs one probe: its frames are looked up only when it is new. */
static uint32_t add_stack(struct op_stack_store *store, const struct op_frame *frames,
                          uint32_t count, size_t limit)
{
	const struct op_table *table = &store->stacks.table;
	uint64_t hash = 0;

	for (uint32_t i = 0; i < count; i++)
		hash = hash_frame(hash, &frames[i]);
	hash = op_hash_mix(hash, count);
	struct op_probe probe = op_table_probe(table, hash);

	for (uint32_t id; (id = op_table_next(table, &probe));)
		if (same_stack(store, id, frames, count))
			return id;
	return store_stack(store, frames, count, hash, limit);
}

uint32_t op_stack_store_add_stack(struct op_stack_store *store, const struct op_stack_trace *trace)
{
	if (trace->count == 1)
		return add_stack(store, trace->frames, 1, store->max_bytes);
	const uint32_t id = add_stack(store, trace->frames, trace->count, store->soft_bytes);

	if (id != OP_OVER_LIMIT)
		return id;
	const struct op_frame stub[] = { trace->frames[0], { .role = OP_FRAME_OVER_LIMIT } };

	return add_stack(store, stub, ARRAY_SIZE(stub), store->max_bytes);
}

static bool same_mapping_set(const struct op_stack_store *store, uint32_t id,
                             const struct op_stack_trace *trace)
{
	const struct op_mapping_set mapping_set = op_stack_store_mapping_set(store, id);

	return mapping_set.count == trace->mapping_count &&
	       memcmp(mapping_set.mappings, trace->mappings,
	              mapping_set.count * sizeof(*mapping_set.mappings)) == 0;
}

static uint32_t find_or_add_mapping_set(struct op_stack_store *store,
                                        const struct op_stack_trace *trace)
{
	struct set *set = &store->mapping_sets;
	const size_t size = trace->mapping_count * sizeof(*trace->mappings);
	const uint64_t hash = op_hash_bytes(trace->mappings, size);
	struct op_probe probe = op_table_probe(&set->table, hash);
	struct op_mapping_set mapping_set = { .count = trace->mapping_count };
	uint32_t id;

	while ((id = op_table_next(&set->table, &probe)))
		if (same_mapping_set(store, id, trace))
			return id;
	if (!charge_item(store, set, size, store->soft_bytes) ||
	    !(mapping_set.mappings = op_arena_copy(&store->arena, trace->mappings, size)))
		return 0;
	id = set_add(set, hash, &mapping_set);
	for (uint32_t i = 0; id && i < mapping_set.count; i++)
		op_image_get(mapping_set.mappings[i].image);
	return id;
}

uint32_t op_stack_store_add_mapping_set(struct op_stack_store *store,
                                        const struct op_stack_trace *trace)
{
	if (!trace->mapping_count)
		return 0;
	if (!same_mapping_set(store, store->last_mapping_set, trace))
		store->last_mapping_set = find_or_add_mapping_set(store, trace);
	return store->last_mapping_set;
}
