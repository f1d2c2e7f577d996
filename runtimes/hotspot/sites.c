#include "runtimes/hotspot/sites.h"

#include "runtimes/hotspot/methods.h"

enum {
	WORD = 8,
	MAX_SCOPES = 128,
	SLOW_PATH_BYTES = 640,
	MAX_POPPED = 4096,
};

/* A site that is being made. */
struct draft {
	struct op_site site;
	struct op_jit_frame frames[MAX_SCOPES];
	uint64_t time;
};

static uint64_t pc_desc_field(const struct op_hotspot *vm, const struct op_blob *blob, size_t index,
                              enum op_hotspot_field field)
{
	const size_t size = vm->layout.at[OP_PC_DESC_SIZEOF];

	return op_hotspot_get(&vm->layout, blob->pc_descs.at + index * size, size, field);
}

/* Returns the scope of the first PcDesc at or after `pc`, or 0. Sets `at` to its pc. */
static uint64_t find_scope(const struct op_hotspot *vm, const struct op_blob *blob, uint64_t pc,
                           uint64_t *at)
{
	const size_t count = blob->pc_descs.left / vm->layout.at[OP_PC_DESC_SIZEOF];
	size_t low = 0;

	/* The first one is a sentinel, with the offset -1. */
	for (size_t high = count; low < high;) {
		const size_t middle = low + (high - low) / 2;

		if ((int32_t)pc_desc_field(vm, blob, middle, OP_PC_DESC_PC) <
		    (int64_t)(pc - blob->code))
			low = middle + 1;
		else
			high = middle;
	}
	if (low == count)
		return 0;
	*at = blob->code + pc_desc_field(vm, blob, low, OP_PC_DESC_PC);
	return pc_desc_field(vm, blob, low, OP_PC_DESC_SCOPE);
}

/* Compiled code keeps its methods alive, so one that was read since the code was is still there. */
static const struct op_java_method *method_of(struct op_hotspot *vm, struct draft *draft,
                                              uint64_t address)
{
	const struct op_java_method *known = op_map_get(&vm->methods, address);
	const uint64_t since = draft->site.blob->seen.first;

	return known && since <= known->seen.last && MAX(since, known->seen.first) <= draft->time
	               ? known
	               : op_hotspot_method(vm, address, draft->time, &draft->site.trust);
}

static bool add_method(struct op_hotspot *vm, struct draft *draft, uint64_t address, uint32_t bci)
{
	const struct op_java_method *method = method_of(vm, draft, address);

	if (!method || draft->site.count == MAX_SCOPES || (bci && bci >= method->code_size))
		return false;
	draft->frames[draft->site.count++] =
		(struct op_jit_frame){ method->function, op_java_line_of(method, bci) };
	return true;
}

/* A scope is its caller's offset, an index of the metadata from 1, and its bci plus 1. */
static bool add_scopes(struct op_hotspot *vm, struct draft *draft, uint64_t scope)
{
	const struct op_blob *blob = draft->site.blob;
	uint64_t method = 0;

	while (scope) {
		struct op_cursor bytes = blob->scopes;
		struct op_cursor metadata = blob->metadata;

		op_cursor_take(&bytes, scope);
		scope = op_vm_unsigned5(vm, &bytes);
		op_cursor_take_array(&metadata, op_vm_unsigned5(vm, &bytes) - UINT64_C(1), WORD);
		method = op_cursor_u64(&metadata);
		/* Negative ones stand for a method's entry and its unwinding. */
		const int32_t bci = (int32_t)(op_vm_unsigned5(vm, &bytes) - 1);

		if (bytes.failed || metadata.failed ||
		    !add_method(vm, draft, method, (uint32_t)MAX(bci, 0)))
			return false;
	}
	return method == blob->method;
}

static struct op_frame_shape top_shape(const struct op_blob *blob, uint64_t pc,
                                       const uint8_t *window)
{
	/* Before the verified entry point lies only the check of the receiver's class. */
	if (!blob->frame_bytes || pc <= blob->entry)
		return (struct op_frame_shape){ 0 };
	const struct op_frame_shape shape =
		op_x86_prologue_shape(blob->prologue, pc - blob->entry, blob->frame_bytes);

	return shape.in_body ? op_x86_body_shape(window, blob->frame_bytes) : shape;
}

/*
 * A collector's barrier calls out from a slow path at the method's end, which may save registers
 * below the frame.
 */
static void skip_saved_registers(const struct op_hotspot *vm, struct op_site *site, uint64_t pc)
{
	uint8_t code[SLOW_PATH_BYTES];
	uint32_t popped = 0;
	const uint64_t back = op_memory_read(vm->memory, pc, code, sizeof(code))
	                              ? op_x86_slow_path_end(code, sizeof(code), pc, &popped)
	                              : 0;

	if (back >= site->blob->code && back < site->blob->end && popped <= MAX_POPPED)
		site->shape.return_at += popped;
}

static bool fill_method(struct op_hotspot *vm, struct draft *draft, uint64_t pc, bool exact,
                        const uint8_t *window)
{
	struct op_site *site = &draft->site;
	struct op_blob *blob = site->blob;
	uint64_t at = 0;
	/* A PcDesc describes the instructions that end at it. */
	const uint64_t scope = find_scope(vm, blob, pc + exact, &at);

	site->shape = exact ? top_shape(blob, pc, window)
	                    : op_whole_frame(MAX(blob->frame_bytes, 2 * WORD));
	site->is_safepoint = !exact && scope && at == pc;
	if (!exact && !site->is_safepoint && site->follows_call && blob->kind == OP_BLOB_JAVA)
		skip_saved_registers(vm, site, pc);
	if (!op_hotspot_blob_remains(vm, blob))
		return false;
	/* The method has made a call, whose return address will name it. */
	if (exact && blob->kind == OP_BLOB_JAVA && pc >= blob->stubs &&
	    op_x86_is_in_call_stub(window)) {
		site->shape = (struct op_frame_shape){ 0 };
		return true;
	}
	/*
	 * A call of a stub or a leaf routine need not have a PcDesc, even with DebugNonSafepoints.
	 * The next one may be of any inlined method, so only the compiled one is certain.
	 */
	if (scope && site->shape.in_body && (exact || at - pc <= op_x86_call_mark_bytes(window)))
		return add_scopes(vm, draft, scope);
	if (!add_method(vm, draft, blob->method, 0))
		return false;
	/* Only the entry has a known line. */
	if (!exact || pc - blob->code >= blob->entry - blob->code + OP_X86_BEHIND)
		draft->frames[0].line = 0;
	return true;
}

static struct op_site *site_new(struct op_hotspot *vm, struct op_blob *blob, uint64_t pc,
                                bool exact, uint64_t time)
{
	struct draft draft = { .site = { blob, OP_JIT_PROVEN }, .time = time };
	uint8_t window[OP_X86_WINDOW];

	if (!op_memory_read(vm->memory, pc - OP_X86_BEHIND, window, sizeof(window)))
		return NULL;
	draft.site.follows_call = !exact && op_x86_follows_call(window);
	draft.site.at_return = exact && op_x86_is_return(window);
	draft.site.return_in_rax =
		blob->kind == OP_BLOB_ADAPTERS && op_x86_has_popped_return(window);
	draft.site.call_target = exact ? 0 : op_x86_call_target(window, pc);
	if (op_blob_is_method(blob) && !fill_method(vm, &draft, pc, exact, window))
		return NULL;
	draft.site.frames = op_arena_copy(&vm->arena, draft.frames,
	                                  MAX(draft.site.count, 1) * sizeof(draft.frames[0]));
	return draft.site.frames ? op_arena_copy(&vm->arena, &draft.site, sizeof(draft.site))
	                         : NULL;
}

const struct op_site *op_hotspot_site(struct op_hotspot *vm, uint64_t pc, bool exact, uint64_t time)
{
	const uint64_t key = pc << 1 | exact;
	const struct op_site *old = op_hotspot_heap_of(vm, pc) ? op_map_get(&vm->sites, key) : NULL;

	if (old && op_hotspot_blob_lasted(vm, old->blob, time) &&
	    (old->trust == OP_JIT_PROVEN || vm->memory->exited))
		return old;
	struct op_blob *blob = op_hotspot_blob(vm, pc);

	if (!blob)
		return NULL;
	if (old && old->blob != blob)
		op_blob_contest(blob, old->blob);
	struct op_site *site = site_new(vm, blob, pc, exact, time);

	return site && op_map_put(&vm->sites, key, site) ? site : NULL;
}
