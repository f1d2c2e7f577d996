#include "runtimes/placement.h"

/* The index of the native frame that runs each entry. `native->count` stands for none. */
typedef uint16_t holders_t[OP_MAX_DEPTH + 1];

/* Returns 0 if it is not known. */
static uint64_t frame_size(const struct op_native_stack *native, uint32_t index)
{
	const uint64_t *sps = native->stack_pointers;

	return index + 1 < native->count && sps[index] && sps[index + 1] > sps[index]
	               ? sps[index + 1] - sps[index]
	               : 0;
}

/* Returns the interpreter's frame, from `first` on, whose part of the stack has the address. */
static uint32_t find_by_address(const struct op_native_stack *native, uint32_t first,
                                uint64_t address)
{
	while (first < native->count &&
	       (!native->parts[first] ||
	        address - native->stack_pointers[first] >= frame_size(native, first)))
		first++;
	return first;
}

/* The compiler moves parts of the evaluator elsewhere, where only their frames' size tells them. */
static bool is_evaluator(const struct op_native_stack *native, uint32_t index, uint64_t size)
{
	return native->parts[index] == OP_NATIVE_EVALUATOR ||
	       (native->parts[index] && size && frame_size(native, index) == size);
}

static uint32_t find_evaluator(const struct op_native_stack *native, uint32_t first, uint64_t size)
{
	while (first < native->count && !is_evaluator(native, first, size))
		first++;
	return first;
}

static uint32_t count_evaluators(const struct op_native_stack *native, uint64_t size)
{
	uint32_t count = 0;

	for (uint32_t i = 0; i < native->count; i++)
		count += is_evaluator(native, i, size);
	return count;
}

/* Returns the size of the evaluator's frames: that of the outermost, since a leaf's may be less. */
static uint64_t evaluator_size(const struct op_native_stack *native)
{
	for (uint32_t i = native->count; i-- > 1;)
		if (native->parts[i] == OP_NATIVE_EVALUATOR && frame_size(native, i))
			return frame_size(native, i);
	return 0;
}

/*
 * Where entries go that no frame of a whole stack is seen to run. The root comes last, as the C
 * library's start code lies between it and the rest of the interpreter.
 */
static uint32_t last_resort(const struct op_native_stack *native)
{
	for (uint8_t part = OP_NATIVE_EVALUATOR; part && native->whole; part--)
		for (uint32_t i = native->count; i--;)
			if (native->parts[i] == part &&
			    (part == OP_NATIVE_EVALUATOR || i + 1 < native->count))
				return i;
	return native->whole && native->count && native->parts[native->count - 1]
	               ? native->count - 1
	               : native->count;
}

/*
 * An entry with no address goes by counting evaluators. Where both stacks are whole the count
 * starts at the root, as the innermost evaluator may have no frame yet, or none any more.
 */
static void find_holders(const struct op_native_stack *native,
                         const struct op_interpreted_stack *interpreted, holders_t holders)
{
	const uint32_t entries = interpreted->entry_count;
	const bool counted = entries && !interpreted->entries[0].stack_address;
	const bool from_root = counted && native->whole && !interpreted->cut;
	const uint64_t size = counted && (!from_root || count_evaluators(native, 0) < entries)
	                              ? evaluator_size(native)
	                              : 0;
	uint32_t next = 0;
	uint32_t last = 0;

	for (uint32_t spare = from_root ? count_evaluators(native, size) : 0; spare > entries;
	     spare--)
		next = find_evaluator(native, next, size) + 1;
	for (uint32_t i = 0; i < entries; i++) {
		const uint64_t address = interpreted->entries[i].stack_address;
		uint32_t holder = address ? find_by_address(native, next, address) : native->count;

		if (holder >= native->count)
			holder = find_evaluator(native, next, size);
		if (holder >= native->count)
			holder = MAX(last, last_resort(native));
		holders[i] = (uint16_t)(last = holder);
		next = MIN(holder + 1, native->count);
	}
}

void op_mark_evaluators(struct op_native_stack *native,
                        const struct op_interpreted_stack *interpreted)
{
	for (uint32_t i = 0, holder = 0; i < interpreted->entry_count && holder < native->count;
	     i++) {
		holder = find_by_address(native, holder, interpreted->entries[i].stack_address);
		if (holder < native->count)
			native->parts[holder] = OP_NATIVE_EVALUATOR;
	}
}

void op_discount_reentries(struct op_native_stack *native, uint32_t entry_count)
{
	uint32_t count = count_evaluators(native, 0);
	uint8_t *inner = NULL;

	for (uint32_t i = 0; i < native->count && count > entry_count; i++) {
		if (native->parts[i] == OP_NATIVE_INTERPRETER)
			continue;
		if (inner && native->parts[i] == OP_NATIVE_EVALUATOR) {
			*inner = OP_NATIVE_INTERPRETER;
			count--;
		}
		inner = native->parts[i] == OP_NATIVE_EVALUATOR ? &native->parts[i] : NULL;
	}
}

bool op_end_at_base(struct op_native_stack *native, uint32_t entry_count)
{
	uint32_t count = native->count;

	while (count && native->parts[count - 1] == OP_NATIVE_INTERPRETER)
		count--;
	if (!count || native->parts[count - 1] != OP_NATIVE_EVALUATOR ||
	    count_evaluators(native, 0) < entry_count)
		return false;
	native->count = count;
	native->whole = true;
	return true;
}

/*
 * Returns the frame from which an evaluator with no entry is a gap. The innermost often has no
 * frame yet, or none any more, so it counts only if a library has called it.
 */
static uint32_t first_gap(const struct op_native_stack *native)
{
	const uint32_t innermost = find_evaluator(native, 0, 0);
	uint32_t caller = innermost + 1;

	while (caller < native->count && native->parts[caller] == OP_NATIVE_INTERPRETER)
		caller++;
	return caller < native->count && !native->parts[caller] ? innermost : caller;
}

uint32_t op_place_frames(const struct op_native_stack *native,
                         const struct op_interpreted_stack *interpreted,
                         enum op_replacement replacement, struct op_frame *frames, uint32_t max)
{
	const struct op_frame unread = { .role = OP_FRAME_UNKNOWN,
		                         .cause = OP_CAUSE_SUBINTERPRETER };
	const uint32_t gaps = interpreted->gaps ? first_gap(native) : native->count;
	uint32_t entry = 0;
	uint32_t placed = 0;
	uint32_t count = 0;
	holders_t holders;

	find_holders(native, interpreted, holders);
	for (uint32_t i = 0; i <= native->count; i++) {
		const uint32_t before = entry;

		for (; entry < interpreted->entry_count && holders[entry] == i; entry++)
			for (; placed < interpreted->entries[entry].end; placed++)
				if (count++ < max)
					frames[count - 1] = interpreted->frames[placed];
		if (i == native->count || (interpreted->cut && placed == interpreted->count))
			break;
		const bool evaluates = entry > before || native->parts[i] == OP_NATIVE_EVALUATOR;
		const bool replaced = replacement == OP_REPLACE_INTERPRETER
		                              ? native->parts[i] != OP_NATIVE_OTHER
		                              : replacement == OP_REPLACE_EVALUATORS && evaluates;

		/* All of a thread's stacks keep the same root. */
		const bool root = native->whole && i + 1 == native->count && !evaluates;

		if (i >= gaps && evaluates && entry == before && count++ < max)
			frames[count - 1] = unread;
		if ((!replaced || root) && count++ < max)
			frames[count - 1] = native->frames[i];
	}
	return count;
}
