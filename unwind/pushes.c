/*
 * Steps out of YJIT's code on x86-64. Its entry pushes three registers, its methods reach each
 * other by jumps, and around some calls it pushes a few more. So every word below its return
 * address is a saved register, none is left over from an earlier call, and the first that follows
 * an indirect call in the interpreter is that address.
 */
#include "unwind/walk.h"

enum {
	ENTRY_BYTES = 3 * WORD,
	PUSHED_BYTES_MAX = 20 * WORD,
	CALL_ALIGNMENT = 2 * WORD,
	RECORD_DISTANCE_MAX = 1024,
};

/* The call's target must be unknown, as that of an indirect one is. */
static bool follows_open_call(struct op_unwind_space *space, uint64_t address)
{
	if (address <= space->jit_caller->start || address > space->jit_caller->end)
		return false;
	struct op_unwind_target code = space->find(space, address - 1, true);

	if (code.index && code.index->info.defers_calls && space->find_calls)
		code = space->find_calls(space, code.mapping);
	if (!code.index || !code.index->calls.sites.count)
		return false;
	const struct op_frame caller = { code.mapping->image,
		                         address - code.mapping->start + code.mapping->offset };

	/* Only a call whose target is not known can lead to a frame of no image. */
	return op_unwind_could_call(code.index, &caller,
	                            &(struct op_frame){ .role = OP_FRAME_EXACT });
}

/*
 * An extension or a library that calls code of its own making has a frame that must not be passed.
 */
static bool is_in_other_file(struct op_unwind_space *space, uint64_t address)
{
	if (address > space->jit_caller->start && address <= space->jit_caller->end)
		return false;
	const struct op_unwind_target code = space->find(space, address - 1, false);

	return code.mapping && code.type != OP_FRAME_TYPE_JIT;
}

/* As in ZJIT, whose frames have slots that may hold anything, and a frame pointer. */
static bool is_called_by_jit(struct walk *walk, struct op_unwind_space *space, uint64_t record)
{
	uint64_t ra;

	return record - walk->regs[walk->unwinder->machine->sp] <= RECORD_DISTANCE_MAX &&
	       read_word(walk, record + WORD, &ra) &&
	       space->find(space, ra - 1, false).type == OP_FRAME_TYPE_JIT;
}

bool op_unwind_step_over_pushes(struct walk *walk, struct op_unwind_space *space)
{
	const struct op_arch *machine = walk->unwinder->machine;

	if (walk->link || machine->link_register || !(walk->known & BIT(machine->sp)))
		return false;
	const uint64_t sp = walk->regs[machine->sp];
	const uint64_t record = walk->known & BIT(machine->fp) ? walk->regs[machine->fp] : 0;
	uint64_t ra;

	walk->searched = true;
	if (is_called_by_jit(walk, space, record))
		return false;
	/* A leaf may be in the midst of its entry or exit. */
	for (uint64_t slot = sp + (walk->exact ? 0 : ENTRY_BYTES);
	     slot - sp <= PUSHED_BYTES_MAX && read_word(walk, slot, &ra); slot += WORD) {
		if ((slot + WORD) % CALL_ALIGNMENT)
			continue;
		if (is_in_other_file(space, ra)) {
			/* A frame pointer that leads past this slot would pass over it too. */
			if (record > slot)
				walk->known &= ~BIT(machine->fp);
			return false;
		}
		if (!follows_open_call(space, ra))
			continue;
		/* With --yjit-perf, the frame pointer leads there, and has to be restored. */
		if (slot == record + WORD)
			return false;
		walk->known &= BIT(machine->sp) | BIT(machine->fp);
		walk->regs[machine->sp] = slot + WORD;
		walk->pc = ra;
		walk->exact = walk->unchecked = walk->skipped = false;
		return true;
	}
	return false;
}
