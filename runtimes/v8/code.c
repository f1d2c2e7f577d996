#include "runtimes/v8/code.h"

#include "runtimes/v8/collections.h"
#include "runtimes/v8/maglev.h"

enum {
	WORD = 8,
	PAGE_BYTES = 4096,
	CODE_ALIGNMENT = 32,
	MAX_CODE = 1 << 20,
	/* A search that fails after this far was not in V8's heap, and is not soon repeated. */
	LONG_SEARCH = 32 << 10,
	STREAM_CODE_AT = 8,
	KIND_MASK = 15,

	/* Slots of the deoptimisation data, counted from that of the literals. */
	DEOPT_OPTIMISATION = 3,
	DEOPT_SHARED = 4,
	DEOPT_INLININGS = 5,
	DEOPT_SLOTS,
	WRAPPED_SHARED_AT = 8,
	MAX_INLINED = 1024,

	MAX_BYTECODE = 1 << 20,
	/* Baseline code loads two registers, and then calls the builtin that makes its frame. */
	BASELINE_CALL_AT = 15,
};

#define FOREIGN_NS NS_PER_SEC

static uint64_t site_key(uint64_t pc, bool exact)
{
	return pc << 1 | exact;
}

static enum op_v8_tier tier_of(const struct op_v8 *vm, uint32_t kind)
{
	const struct op_v8_version *at = &vm->layout.at;

	return kind > at->baseline_kind    ? OP_V8_OPTIMISED
	       : kind == at->baseline_kind ? OP_V8_BASELINE
	       : kind == at->regexp_kind   ? OP_V8_REGEXP
	                                   : OP_V8_OTHER;
}

static bool read_deopt(struct op_v8 *vm, enum op_v8_when when, uint64_t data,
                       uint64_t slots[DEOPT_SLOTS])
{
	return op_v8_is_pointer(data) &&
	       op_v8_read_memory(vm, when,
	                         data - 1 + OP_V8_ARRAY_HEADER +
	                                 vm->layout.at.literals_index * (uint64_t)WORD,
	                         slots, DEOPT_SLOTS * sizeof(*slots));
}

/* Reads what tells one piece of code from another. `deopt` is set for optimised code. */
static bool identify(struct op_v8 *vm, enum op_v8_when when, struct op_v8_code *code,
                     uint64_t deopt[DEOPT_SLOTS])
{
	const struct op_v8_version *at = &vm->layout.at;
	uint64_t object = code->start - at->stream_header + 1;
	struct op_v8_object head;

	if (!op_v8_read_when(vm, when, object, OP_V8_STREAM, &head))
		return false;
	if (at->code_start) {
		object = op_v8_field(&head, STREAM_CODE_AT);
		if (!op_v8_read_when(vm, when, object, OP_V8_CODE, &head) ||
		    op_v8_field(&head, at->code_start) != code->start)
			return false;
	}
	code->key = (struct op_v8_code_key){
		object,
		op_v8_field(&head, at->code_data),
		.size = (uint32_t)op_v8_field(&head, at->code_size),
		.kind = op_v8_field(&head, at->code_flags) & KIND_MASK,
	};
	code->table = op_v8_field(&head, at->code_data + (size_t)WORD);
	code->tier = tier_of(vm, code->key.kind);
	if (code->tier != OP_V8_OPTIMISED)
		return true;
	if (!read_deopt(vm, when, code->key.data, deopt))
		return false;
	code->key.optimisation = deopt[DEOPT_OPTIMISATION];
	code->key.shared = deopt[DEOPT_SHARED];
	return true;
}

static bool is_unchanged(struct op_v8 *vm, enum op_v8_when when, const struct op_v8_code *code)
{
	struct op_v8_code now = { code->start };
	uint64_t deopt[DEOPT_SLOTS];

	return identify(vm, when, &now, deopt) && !memcmp(&now.key, &code->key, sizeof(now.key));
}

bool op_v8_code_is_live(struct op_v8 *vm, struct op_v8_code *code)
{
	/* Code that was once found gone stays so. */
	if (code->checked_at != vm->now && code->checked_at == code->seen.last) {
		code->checked_at = vm->now;
		if (is_unchanged(vm, OP_V8_IN_BATCH, code))
			code->seen.last = vm->now;
	}
	return code->seen.last == vm->now;
}

/* Each inlined call has its position, and the index of the callee among the literals. */
static bool read_inlined(struct op_v8 *vm, struct op_v8_code *code, const uint64_t *deopt)
{
	size_t size;
	AUTO_FREE uint8_t *bytes = op_v8_read_bytes(vm, deopt[DEOPT_INLININGS], &size);

	if (!bytes)
		return false;
	struct op_cursor rows = op_cursor_over(bytes, size);

	code->inlined_count = (uint32_t)MIN(size / (2 * sizeof(uint64_t)), MAX_INLINED);
	code->inlined =
		op_arena_alloc(&vm->arena, (code->inlined_count + 1) * sizeof(*code->inlined));
	for (uint32_t i = 0; code->inlined && i < code->inlined_count; i++) {
		const struct op_v8_position call = op_v8_unpack_position(op_cursor_u64(&rows));
		const int32_t literal = (int32_t)op_cursor_u64(&rows);
		const struct op_v8_function function =
			literal < 0 ? code->function
				    : op_v8_function(
					      vm, op_v8_element(vm, deopt[0], (uint32_t)literal));

		code->inlined[i] = (struct op_v8_inlined){ function, call };
	}
	return code->inlined;
}

static bool read_optimised(struct op_v8 *vm, struct op_v8_code *code, const uint64_t *deopt)
{
	size_t size = 0;
	AUTO_FREE uint8_t *table = op_v8_read_bytes(vm, code->table, &size);

	code->function = op_v8_function(vm, deopt[DEOPT_SHARED]);
	if (!code->function.id)
		code->function =
			op_v8_function(vm, op_v8_load(vm, deopt[DEOPT_SHARED], WRAPPED_SHARED_AT));
	if (!code->function.id || !table)
		return false;
	code->positions = op_v8_decode_positions(&vm->arena, op_cursor_over(table, size),
	                                         vm->layout.at.position_flags);
	if (!code->positions.count && vm->layout.at.has_bare_maglev)
		op_v8_read_points(vm, code);
	return (!code->positions.count || read_inlined(vm, code, deopt)) &&
	       is_unchanged(vm, OP_V8_NOW, code);
}

static struct op_v8_code *code_from(struct op_v8 *vm, uint64_t start)
{
	struct op_v8_code *known = op_map_get(&vm->codes, start);
	struct op_v8_code code = { start, .checked_at = vm->now };
	uint64_t deopt[DEOPT_SLOTS];

	if (known && op_v8_code_is_live(vm, known))
		return known;
	if (!identify(vm, OP_V8_NOW, &code, deopt))
		return NULL;
	code.home = op_v8_home_of(vm, code.key.object);
	code.seen = (struct op_jit_seen){ op_now(), vm->now };
	if (code.tier == OP_V8_OPTIMISED && !read_optimised(vm, &code, deopt))
		return NULL;
	op_v8_note_change(vm, OP_V8_NEW_CODE);
	return op_v8_keep(vm, &vm->codes, start, &code, sizeof(code));
}

/* All isolates share one such map. */
static bool is_stream_map(struct op_v8 *vm, uint64_t word)
{
	if (!vm->stream_map && op_v8_is_pointer(word) && !(word >> 47) &&
	    op_v8_type_of_map(vm, word) == vm->layout.types[OP_V8_STREAM])
		vm->stream_map = word;
	return word && word == vm->stream_map;
}

struct op_v8_code *op_v8_known_code(struct op_v8 *vm, uint64_t address)
{
	struct op_v8_code *code = op_map_get(&vm->nearby, address / KIB);

	return code && address - code->start < code->key.size && op_v8_code_is_live(vm, code)
	               ? code
	               : NULL;
}

/* Searches back for the header of the object that holds the address. */
static struct op_v8_code *find_code(struct op_v8 *vm, uint64_t address)
{
	const uint64_t header = vm->layout.at.stream_header;
	const uint64_t last = address / CODE_ALIGNMENT * CODE_ALIGNMENT - header;
	uint64_t *foreign_at = op_map_get(&vm->foreign_pages, address / PAGE_BYTES);
	uint64_t words[PAGE_BYTES / WORD];
	uint64_t at = last;

	if (foreign_at && vm->now - *foreign_at < FOREIGN_NS)
		return NULL;
	for (uint64_t page = 1; last - at < MAX_CODE; at -= CODE_ALIGNMENT) {
		if (at - at % PAGE_BYTES != page) {
			page = at - at % PAGE_BYTES;
			if (!op_memory_read(vm->memory, page, words, at - page + WORD))
				break;
		}
		if (is_stream_map(vm, words[at % PAGE_BYTES / WORD])) {
			struct op_v8_code *code = code_from(vm, at + header);

			if (!code || address - code->start >= code->key.size)
				return NULL;
			op_map_put(&vm->nearby, address / KIB, code);
			return code;
		}
	}
	if (last - at >= LONG_SEARCH && foreign_at)
		*foreign_at = vm->now;
	else if (last - at >= LONG_SEARCH)
		op_v8_keep(vm, &vm->foreign_pages, address / PAGE_BYTES, &vm->now, sizeof(vm->now));
	return NULL;
}

static uint32_t frames_at(const struct op_v8_code *code, struct op_v8_position position,
                          struct op_jit_frame frames[OP_V8_MAX_INLINE_DEPTH])
{
	uint32_t count = 0;

	while ((uint32_t)position.inlining < code->inlined_count &&
	       count < OP_V8_MAX_INLINE_DEPTH - 1) {
		const struct op_v8_inlined *inlined = &code->inlined[position.inlining];

		frames[count++] = inlined->function.id
		                          ? op_v8_frame(inlined->function, position.source)
		                          : (struct op_jit_frame){ 0, OP_JIT_UNPROVEN };
		position = inlined->call;
	}
	frames[count++] = op_v8_frame(code->function, position.inlining < 0 ? position.source : -1);
	return count;
}

static int32_t bytecode_offset_at(struct op_v8 *vm, const struct op_v8_code *code, uint64_t offset)
{
	const size_t length = (uint32_t)op_v8_smi(op_v8_load(vm, code->key.data, WORD));
	size_t size;
	AUTO_FREE uint8_t *table = op_v8_read_bytes(vm, code->table, &size);
	AUTO_FREE uint8_t *bytecode = table && length <= MAX_BYTECODE ? malloc(length + 1) : NULL;

	if (!bytecode ||
	    !op_memory_read(vm->memory, code->key.data - 1 + vm->layout.at.bytecode_header,
	                    bytecode, length))
		return -1;
	return op_v8_baseline_offset(op_cursor_over(table, size), op_cursor_over(bytecode, length),
	                             op_v8_bytecode_sizes(&vm->builtins, vm->memory, &vm->layout),
	                             offset);
}

static struct op_v8_shape shape_in(struct op_v8 *vm, const struct op_v8_code *code, uint64_t pc)
{
	if (code->tier == OP_V8_BASELINE)
		return (struct op_v8_shape){ pc - code->start <= BASELINE_CALL_AT
			                             ? OP_V8_IN_SLOT
			                             : OP_V8_IN_FRAME };
	return op_v8_shape_at(vm->memory, code->start, code->start + code->key.size, pc,
	                      code->tier == OP_V8_OTHER);
}

const struct op_v8_site *op_v8_known_site(struct op_v8 *vm, uint64_t pc, bool exact)
{
	return op_map_get(&vm->sites, site_key(pc, exact));
}

const struct op_v8_site *op_v8_find_site(struct op_v8 *vm, uint64_t pc, bool exact)
{
	struct op_v8_code *code = op_v8_known_code(vm, pc - !exact) ?: find_code(vm, pc - !exact);
	struct op_jit_frame frames[OP_V8_MAX_INLINE_DEPTH];

	if (!code)
		return NULL;
	const int32_t offset = (int32_t)(pc - !exact - code->start);
	struct op_v8_site site = { code, .bytecode_offset = -1 };

	if (exact)
		site.shape = shape_in(vm, code, pc);
	else
		site.follows_call = op_v8_follows_call(vm->memory, pc);
	if (code->tier == OP_V8_BASELINE) {
		site.bytecode_offset = bytecode_offset_at(vm, code, (uint32_t)offset);
	} else if (code->point_count && site.shape.where == OP_V8_IN_FRAME) {
		site.count = op_v8_frames_at_point(vm, code, pc, exact, frames);
		if (!is_unchanged(vm, OP_V8_NOW, code))
			return NULL;
	}
	if (code->tier == OP_V8_OPTIMISED && !site.count) {
		const bool redirected = !exact && op_v8_is_deopt_exit(vm->memory, pc);

		site.follows_call |= redirected;
		site.count = frames_at(
			code, op_v8_position_at(code->positions, redirected ? -1 : offset), frames);
	}
	struct op_v8_site *kept =
		op_arena_alloc(&vm->arena, sizeof(site) + site.count * sizeof(*frames));

	if (!kept)
		return NULL;
	*kept = site;
	memcpy(kept->frames, frames, site.count * sizeof(*frames));
	return op_map_put(&vm->sites, site_key(pc, exact), kept) ? kept : NULL;
}
