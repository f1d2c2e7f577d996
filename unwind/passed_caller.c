/*
 * Code without rules need not keep a frame pointer. If it keeps none, the register still leads to
 * the record of some caller further out, and the stack would look whole without those between.
 * Their return addresses then lie below that record.
 */
#include "unwind/walk.h"

enum {
	GENERATED_BYTES = 64 * WORD, /* that are searched */
	ASSEMBLY_BYTES = 1024 * WORD,
};

/* Whether the address follows a call, in a file, that could have led to `callee`. */
static bool returns_to_file(struct op_unwind_space *space, uint64_t address,
                            const struct op_frame *callee)
{
	struct op_unwind_target code = space->find(space, address - 1, false);

	if (!code.mapping || code.type == OP_FRAME_TYPE_JIT)
		return false;
	const struct op_frame caller = { code.mapping->image,
		                         address - code.mapping->start + code.mapping->offset };

	code = space->find(space, address - 1, true);
	if (code.index && code.index->info.defers_calls && space->find_calls)
		code = space->find_calls(space, code.mapping);
	return op_unwind_could_call(code.index, &caller, callee);
}

bool op_unwind_may_pass_caller(struct walk *walk, struct op_unwind_space *space,
                               const struct op_frame *frame)
{
	const struct op_arch *machine = walk->unwinder->machine;
	const bool is_generated = frame->type == OP_FRAME_TYPE_JIT;
	const uint64_t most = is_generated ? GENERATED_BYTES : ASSEMBLY_BYTES;
	uint64_t word;

	if (walk->link || !(walk->known & BIT(machine->sp)) || !(walk->known & BIT(machine->fp)))
		return false;
	const uint64_t sp = walk->regs[machine->sp];
	const uint64_t record = walk->regs[machine->fp];

	walk->searched = true;
	/*
	 * Generated code that others of its kind call by frame pointers is taken to keep one too.
	 */
	if (is_generated && read_word(walk, record + WORD, &word) &&
	    space->find(space, word - 1, false).type == OP_FRAME_TYPE_JIT)
		return false;
	/* An address that is left from an earlier call cannot be told apart. */
	for (uint64_t slot = sp; slot < record && slot - sp < most && read_word(walk, slot, &word);
	     slot += WORD)
		if (returns_to_file(space, word, frame))
			return true;
	return false;
}
