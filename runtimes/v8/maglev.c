#include "runtimes/v8/maglev.h"

#include "runtimes/v8/x86.h"

enum {
	WORD = 8,
	/* Slots of the deoptimisation data. Rows of three follow them. */
	TRANSLATIONS = 0,
	PROTECTED_LITERALS = 2,
	LITERALS = 3,
	FIRST_ROW = 12,
	MAX_POINTS = 1 << 15,

	/* Opcodes of translations. */
	LAST_INTERPRETED_FRAME = 1,
	LAST_JS_FRAME = 3,
	FIRST_BEGIN = 14,
	LAST_BEGIN = 15,
	REPEAT = 44, /* so many steps of an earlier translation; higher opcodes hold that number */
	MAX_OPERANDS = 6,
	MAX_STEPS = 1 << 16,
};

static const uint8_t operand_counts[REPEAT + 1] = {
	6, 4, 3, 3, 2, 1, 3, 4, 3, 3, 3, 1, 0, 0, 3, 3, 1, 1, 1, 0, 1, 1, 1,
	1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 0, 1, 1, 1, 1, 1, 2, 1,
};

struct step {
	uint8_t opcode;
	uint64_t operands[MAX_OPERANDS];
};

static struct step take_step(struct op_cursor *cursor)
{
	struct step step = { op_cursor_u8(cursor) };

	if (step.opcode > REPEAT)
		return (struct step){ REPEAT, { step.opcode - (REPEAT + 1U) } };
	for (size_t i = 0; i < operand_counts[step.opcode]; i++)
		step.operands[i] = op_v8_take_number(cursor);
	return step;
}

/* The lowest bit is the sign. */
static int32_t signed_of(uint64_t operand)
{
	return (int32_t)(operand >> 1 & INT32_MAX) * (operand & 1 ? -1 : 1);
}

uint32_t op_v8_decode_translation(struct op_cursor translations, uint32_t start,
                                  struct op_v8_state_frame frames[OP_V8_MAX_INLINE_DEPTH])
{
	struct op_cursor earlier = translations;
	uint64_t repeats = 0;
	uint32_t count = 0;

	op_cursor_take(&translations, start);
	const struct step begin = take_step(&translations);
	uint64_t left = (uint64_t)signed_of(begin.operands[2]);

	if (begin.opcode < FIRST_BEGIN || begin.opcode > LAST_BEGIN ||
	    left > OP_V8_MAX_INLINE_DEPTH)
		return 0;
	op_cursor_take(&earlier, start - begin.operands[0]);
	take_step(&earlier);
	for (uint32_t steps = 0; left && steps < MAX_STEPS; steps++) {
		struct step step = repeats ? (struct step){ 0 } : take_step(&translations);
		const struct step old = take_step(&earlier);

		if (step.opcode == REPEAT)
			repeats = step.operands[0];
		if (translations.failed || (repeats && earlier.failed))
			return 0;
		if (repeats) {
			repeats--;
			step = old;
		}
		left -= step.opcode <= LAST_JS_FRAME;
		if (step.opcode <= LAST_INTERPRETED_FRAME)
			frames[count++] =
				(struct op_v8_state_frame){ signed_of(step.operands[0]),
				                            (uint32_t)signed_of(step.operands[1]),
				                            (uint32_t)signed_of(step.operands[2]) };
	}
	return left ? 0 : count;
}

static uint32_t take_sized(struct op_cursor *cursor, size_t size)
{
	uint64_t number = 0;

	op_cursor_copy(cursor, &number, size);
	return (uint32_t)number;
}

/* The table of safepoints follows the instructions. It links each call to its exit. */
static void add_calls(struct op_v8 *vm, struct op_v8_code *code, uint32_t exits)
{
	const uint64_t table = code->start + code->key.size;
	struct {
		uint32_t stack_slots, count, form, tagged_slots;
	} head;

	if (!op_memory_read(vm->memory, table, &head, sizeof(head)) || !(head.form & 1) ||
	    head.count > MAX_POINTS)
		return;
	const size_t pc_size = head.form >> 4 & 7;
	const size_t index_size = head.form >> 7 & 7;
	const size_t rest = pc_size + 1 + (head.form >> 1 & 7);
	const size_t size = head.count * (pc_size + index_size + rest);
	AUTO_FREE uint8_t *bytes = malloc(size + 1);

	if (!bytes || !op_memory_read(vm->memory, table + sizeof(head), bytes, size))
		return;
	for (struct op_cursor rows = op_cursor_over(bytes, size); rows.left;) {
		const uint32_t offset = take_sized(&rows, pc_size);
		const uint32_t index = take_sized(&rows, index_size) - 1;

		op_cursor_take(&rows, rest);
		if (index < exits && code->point_count < 2 * exits)
			code->points[code->point_count++] =
				(struct op_v8_point){ offset, code->points[index].translation };
	}
}

static int compare_points(const void *a, const void *b)
{
	const uint32_t left = ((const struct op_v8_point *)a)->offset;
	const uint32_t right = ((const struct op_v8_point *)b)->offset;

	return (left > right) - (left < right);
}

void op_v8_read_points(struct op_v8 *vm, struct op_v8_code *code)
{
	const uint32_t slots = (uint32_t)op_v8_smi(op_v8_load(vm, code->key.data, WORD));
	const uint32_t exits = (slots - FIRST_ROW) / 3;
	AUTO_FREE struct row {
		uint64_t bytecode_offset, translation, offset;
	} *rows = exits && exits <= MAX_POINTS ? malloc(exits * sizeof(*rows)) : NULL;

	if (!rows ||
	    !op_memory_read(vm->memory,
	                    code->key.data - 1 + OP_V8_ARRAY_HEADER + FIRST_ROW * (size_t)WORD,
	                    rows, exits * sizeof(*rows)) ||
	    !(code->points = op_arena_alloc(&vm->arena, 2 * (size_t)exits * sizeof(*code->points))))
		return;
	for (uint32_t i = 0; i < exits; i++)
		code->points[code->point_count++] =
			(struct op_v8_point){ (uint32_t)op_v8_smi(rows[i].offset),
			                      (uint32_t)op_v8_smi(rows[i].translation) };
	add_calls(vm, code, exits);
	qsort(code->points, code->point_count, sizeof(*code->points), compare_points);
}

static const void *point_at(const void *context, uint64_t address)
{
	const struct op_v8_code *code = context;

	return bsearch(&(struct op_v8_point){ (uint32_t)(address - code->start) }, code->points,
	               code->point_count, sizeof(*code->points), compare_points);
}

uint32_t op_v8_frames_at_point(struct op_v8 *vm, const struct op_v8_code *code, uint64_t pc,
                               bool exact, struct op_jit_frame frames[OP_V8_MAX_INLINE_DEPTH])
{
	const struct op_v8_point *point =
		(exact ? NULL : point_at(code, pc))
			?: op_v8_follow(vm->memory, code->start, code->start + code->key.size, pc,
	                                point_at, code);
	struct op_v8_state_frame states[OP_V8_MAX_INLINE_DEPTH];
	uint64_t slots[LITERALS + 1];
	size_t size;

	if (!point || !op_memory_read(vm->memory, code->key.data - 1 + OP_V8_ARRAY_HEADER, slots,
	                              sizeof(slots)))
		return 0;
	AUTO_FREE uint8_t *bytes = op_v8_read_bytes(vm, slots[TRANSLATIONS], &size);
	const uint32_t count = bytes ? op_v8_decode_translation(op_cursor_over(bytes, size),
	                                                        point->translation, states)
	                             : 0;

	for (uint32_t i = 0; i < count; i++)
		frames[count - 1 - i] = op_v8_frame_at_bytecode(
			vm, op_v8_element(vm, slots[LITERALS], states[i].shared),
			op_v8_element(vm, slots[PROTECTED_LITERALS], states[i].bytecode),
			states[i].bytecode_offset);
	return count && frames[count - 1].function == code->function.id ? count : 0;
}
