#include "runtimes/hotspot/code_cache.h"

enum {
	WORD = 8,
	FREE_SEGMENT = 0xff,
	SEGMAP_WINDOW = 1024,
	MAX_WINDOWS = 256,
	MAX_FRAME_WORDS = 1 << 17,
	MAX_DEBUG_BYTES = 4 << 20,
};

/* The start of a block of a code heap. */
struct header {
	uint8_t bytes[2 * OP_HOTSPOT_STRUCT_MAX];
	const uint8_t *blob;
};

bool op_hotspot_find_heaps(struct op_hotspot *vm)
{
	const uint64_t *at = vm->layout.at;
	const uint64_t array = op_vm_read(vm, 0, OP_CODE_HEAPS);
	const uint64_t count = op_vm_read(vm, array, OP_ARRAY_LENGTH);
	const uint64_t data = op_vm_read(vm, array, OP_ARRAY_DATA);

	for (vm->heap_count = 0; vm->heap_count < MIN(count, OP_HOTSPOT_HEAPS_MAX);
	     vm->heap_count++) {
		const uint64_t heap =
			op_memory_word(vm->memory, data + vm->heap_count * (uint64_t)WORD);

		vm->heaps[vm->heap_count] = (struct op_code_heap){
			op_vm_read(vm, heap + at[OP_HEAP_MEMORY], OP_SPACE_START),
			op_vm_read(vm, heap + at[OP_HEAP_MEMORY], OP_SPACE_END),
			op_vm_read(vm, heap + at[OP_HEAP_SEGMAP], OP_SPACE_START),
			(uint32_t)op_vm_read(vm, heap, OP_HEAP_SEGMENT_SHIFT) % 32,
		};
	}
	return vm->heap_count;
}

const struct op_code_heap *op_hotspot_heap_of(const struct op_hotspot *vm, uint64_t pc)
{
	for (const struct op_code_heap *heap = vm->heaps; heap < vm->heaps + vm->heap_count; heap++)
		if (pc >= heap->start && pc < heap->end)
			return heap;
	return NULL;
}

/* Each byte of the segment map says how many segments to go back towards its block's first. */
static uint64_t find_start(const struct op_hotspot *vm, uint64_t pc)
{
	const struct op_code_heap *heap = op_hotspot_heap_of(vm, pc);
	uint64_t segment = heap ? (pc - heap->start) >> heap->shift : 0;
	uint8_t window[SEGMAP_WINDOW];

	for (int i = 0; heap && i < MAX_WINDOWS; i++) {
		const uint64_t first = segment - MIN(segment, sizeof(window) - 1);

		if (!op_memory_read(vm->memory, heap->segmap + first, window, segment - first + 1))
			return 0;
		while (segment >= first) {
			const uint8_t hop = window[segment - first];

			if (hop == FREE_SEGMENT || hop > segment)
				return 0;
			if (!hop)
				return heap->start + (segment << heap->shift) +
				       vm->layout.at[OP_BLOCK_SIZEOF];
			segment -= hop;
		}
	}
	return 0;
}

static uint64_t field_of(const struct op_hotspot *vm, const struct header *header,
                         enum op_hotspot_field field)
{
	return op_hotspot_get(&vm->layout, header->blob, vm->layout.at[OP_NMETHOD_SIZEOF], field);
}

/* Returns false unless the block is in use. */
static bool read_header(const struct op_hotspot *vm, uint64_t start, struct header *header)
{
	const size_t block = vm->layout.at[OP_BLOCK_SIZEOF];

	header->blob = header->bytes + block;
	return op_memory_read(vm->memory, start - block, header->bytes,
	                      block + vm->layout.at[OP_NMETHOD_SIZEOF]) &&
	       op_hotspot_get(&vm->layout, header->bytes, block, OP_BLOCK_USED);
}

/* No two compilations have the same id. */
static uint64_t identity_of(const struct op_hotspot *vm, const struct header *header,
                            bool is_method)
{
	const uint64_t hash =
		op_hash_mix(field_of(vm, header, OP_BLOB_NAME), field_of(vm, header, OP_BLOB_SIZE));

	return is_method ? op_hash_mix(op_hash_mix(hash, field_of(vm, header, OP_NMETHOD_ID)),
	                               field_of(vm, header, OP_NMETHOD_METHOD))
	                 : hash;
}

static enum op_blob_kind kind_of(const char *name)
{
	static const struct {
		const char *part;
		enum op_blob_kind kind;
	} kinds[] = {
		{ "Interpreter", OP_BLOB_INTERPRETER },
		{ "I2C/C2I adapters", OP_BLOB_ADAPTERS },
		{ "MethodHandles adapters", OP_BLOB_DISPATCH },
		{ "vtable chunks", OP_BLOB_DISPATCH },
		{ "InlineCacheBuffer", OP_BLOB_DISPATCH },
		{ "StubRoutines (continuation", OP_BLOB_CONTINUATION },
		{ "native signature handlers", OP_BLOB_DISPATCH },
		{ "flush_icache", OP_BLOB_FLUSH },
		{ "upcall_stub", OP_BLOB_UPCALL },
		{ "native nmethod", OP_BLOB_NATIVE },
	};

	for (size_t i = 0; i < ARRAY_SIZE(kinds); i++)
		if (op_starts_with(name, kinds[i].part))
			return kinds[i].kind;
	return strcmp(name, "nmethod") ? OP_BLOB_STUB : OP_BLOB_JAVA;
}

static struct op_cursor copy_range(struct op_hotspot *vm, uint64_t start, uint64_t end)
{
	uint8_t *copy =
		end - start <= MAX_DEBUG_BYTES ? op_arena_alloc(&vm->arena, end - start + 1) : NULL;

	return copy && op_memory_read(vm->memory, start, copy, end - start)
	               ? op_cursor_over(copy, end - start)
	               : (struct op_cursor){ .failed = true };
}

static bool copy_debug_info(struct op_hotspot *vm, const struct header *header,
                            struct op_blob *blob)
{
	const uint64_t pcs = field_of(vm, header, OP_NMETHOD_PCS);
	const uint64_t scopes = field_of(vm, header, OP_NMETHOD_SCOPES);

	if (vm->layout.width[OP_NMETHOD_IMMUTABLE]) {
		const uint64_t data = field_of(vm, header, OP_NMETHOD_IMMUTABLE);
		const uint64_t mutable = field_of(vm, header, OP_BLOB_MUTABLE);

		blob->scopes = copy_range(vm, data + pcs,
		                          data + field_of(vm, header, OP_NMETHOD_IMMUTABLE_SIZE));
		blob->pc_descs = op_cursor_split(&blob->scopes, scopes - pcs);
		blob->metadata =
			copy_range(vm, mutable + field_of(vm, header, OP_BLOB_RELOCATION_SIZE),
		                   mutable + field_of(vm, header, OP_BLOB_MUTABLE_SIZE));
	} else {
		const uint64_t metadata = blob->start + field_of(vm, header, OP_NMETHOD_METADATA);

		blob->pc_descs = copy_range(
			vm, metadata, blob->start + field_of(vm, header, OP_NMETHOD_DEPENDENCIES));
		blob->metadata = op_cursor_split(&blob->pc_descs, scopes - metadata);
		blob->scopes = op_cursor_split(&blob->pc_descs, blob->start + pcs - scopes);
	}
	return !blob->pc_descs.failed && !blob->scopes.failed && !blob->metadata.failed;
}

static bool read_method(struct op_hotspot *vm, const struct header *header, struct op_blob *blob)
{
	const bool by_offsets = vm->layout.width[OP_NMETHOD_IMMUTABLE];
	const uint64_t base = by_offsets ? blob->start : 0;

	if (field_of(vm, header, OP_NMETHOD_ID) > vm->newest_id) {
		vm->newest_id = field_of(vm, header, OP_NMETHOD_ID);
		vm->changed_at = vm->now;
	}
	blob->method = field_of(vm, header, OP_NMETHOD_METHOD);
	blob->code = base + field_of(vm, header, OP_BLOB_CODE);
	blob->entry = (by_offsets ? blob->code : 0) + field_of(vm, header, OP_NMETHOD_ENTRY);
	if (!op_memory_read(vm->memory, blob->entry, blob->prologue, sizeof(blob->prologue)))
		return false;
	blob->keeps_fp = op_x86_keeps_frame_pointer(blob->prologue);
	if (blob->kind == OP_BLOB_NATIVE)
		return true;
	blob->stubs = blob->start + field_of(vm, header, OP_NMETHOD_STUBS);
	blob->deopt_handlers[0] = base + field_of(vm, header, OP_NMETHOD_DEOPT);
	blob->deopt_handlers[1] = base + field_of(vm, header, OP_NMETHOD_DEOPT_MH);
	blob->original_pc_at = (uint32_t)field_of(vm, header, OP_NMETHOD_ORIG_PC);
	return copy_debug_info(vm, header, blob);
}

static struct op_blob *blob_new(struct op_hotspot *vm, uint64_t start)
{
	struct op_blob blob = { .start = start };
	struct header header;

	if (!read_header(vm, start, &header) ||
	    !op_memory_string(vm->memory, field_of(vm, &header, OP_BLOB_NAME), blob.name,
	                      sizeof(blob.name)))
		return NULL;
	const uint64_t frame_words = field_of(vm, &header, OP_BLOB_FRAME_WORDS);

	blob.end = start + field_of(vm, &header, OP_BLOB_SIZE);
	blob.kind = kind_of(blob.name);
	blob.keeps_fp =
		blob.kind != OP_BLOB_ADAPTERS && blob.kind != OP_BLOB_DISPATCH && !frame_words;
	blob.identity = identity_of(vm, &header, op_blob_is_method(&blob));
	if (frame_words >= 2 && frame_words <= MAX_FRAME_WORDS)
		blob.frame_bytes = (uint32_t)frame_words * WORD;
	blob.seen = (struct op_jit_seen){ op_now(), vm->now };
	if (op_blob_is_method(&blob) &&
	    (!read_method(vm, &header, &blob) || !op_hotspot_blob_remains(vm, &blob)))
		return NULL;
	struct op_blob *kept = op_arena_copy(&vm->arena, &blob, sizeof(blob));

	return kept && op_map_put(&vm->blobs, start, kept) ? kept : NULL;
}

bool op_hotspot_blob_remains(struct op_hotspot *vm, struct op_blob *blob)
{
	struct header header;

	if (blob->gone)
		return false;
	if (read_header(vm, blob->start, &header) &&
	    identity_of(vm, &header, op_blob_is_method(blob)) == blob->identity) {
		blob->seen.last = vm->now;
		return true;
	}
	blob->gone = !vm->memory->exited;
	if (blob->gone)
		vm->changed_at = vm->now;
	return false;
}

/* While nothing is compiled, a blob is read only as often as it takes to stay timely. */
static bool is_undisturbed(const struct op_hotspot *vm, const struct op_blob *blob)
{
	return vm->has_stack && vm->compiles.counter && !blob->gone &&
	       vm->compiles.seen.first <= blob->seen.last &&
	       vm->now <= blob->seen.last + OP_JIT_TIMELY_NS;
}

bool op_hotspot_blob_lasted(struct op_hotspot *vm, struct op_blob *blob, uint64_t time)
{
	return time <= blob->seen.last || is_undisturbed(vm, blob) ||
	       op_hotspot_blob_remains(vm, blob) || !blob->gone;
}

struct op_blob *op_hotspot_blob(struct op_hotspot *vm, uint64_t pc)
{
	const uint64_t start = find_start(vm, pc);
	struct op_blob *old = start ? op_map_get(&vm->blobs, start) : NULL;
	struct op_blob *blob = old;

	if (start && (!old || old->gone || !op_hotspot_blob_lasted(vm, old, vm->now))) {
		blob = blob_new(vm, start);
		if (blob && old)
			op_blob_contest(blob, old);
	}
	return blob && pc >= blob->start && pc < blob->end ? blob : NULL;
}

void op_blob_contest(struct op_blob *blob, const struct op_blob *before)
{
	blob->contested |= before->seen.last + NS_PER_SEC > blob->seen.first;
}

enum op_jit_trust op_blob_trust(const struct op_blob *blob, uint64_t time)
{
	if (blob->contested && time < blob->seen.first)
		return OP_JIT_DOUBTFUL;
	/* The JVM makes these as it starts, and never frees them. */
	if (blob->kind == OP_BLOB_INTERPRETER || op_starts_with(blob->name, "StubRoutines"))
		return OP_JIT_PROVEN;
	return op_jit_trust_at(blob->seen, time);
}
