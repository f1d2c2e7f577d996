/* A thread of Go has two stacks, and a sample may have a copy of each. This moves between them. */
#include "unwind/walk.h"

enum {
	SYSTEMSTACK_SWITCH_BYTES = 16,
	NOT_COPIED = 1, /* as a `c_caller` */
};

const struct op_goroutine *op_unwind_goroutine(const struct walk *walk)
{
	const struct op_section section = op_sections_find(walk->sections, OP_SECTION_INTERPRETED);
	const struct op_goroutine *goroutine = section.data;

	return section.size >= sizeof(*goroutine) + UINT64_C(2) * WORD &&
	                       goroutine->magic == OP_GOROUTINE_MAGIC
	               ? goroutine
	               : NULL;
}

bool op_unwind_other_copy_has(struct walk *walk, uint64_t address)
{
	const struct op_goroutine *goroutine = walk->other ? NULL : op_unwind_goroutine(walk);

	if (goroutine) {
		const struct op_section section =
			op_sections_find(walk->sections, OP_SECTION_INTERPRETED);

		walk->goroutine = *walk->capture;
		walk->goroutine.stack = (const uint8_t *)(goroutine + 1);
		walk->goroutine.stack_size = (uint32_t)(section.size - sizeof(*goroutine));
		walk->other = &walk->goroutine;
		walk->other_base = goroutine->sp;
	}
	return walk->other && address - walk->other_base < walk->other->stack_size;
}

void op_unwind_swap_copies(struct walk *walk, uint32_t link)
{
	const struct op_capture *capture = walk->capture;
	const uint64_t base = walk->stack_base;

	walk->capture = walk->other;
	walk->stack_base = walk->other_base;
	walk->other = capture;
	walk->other_base = base;
	walk->sections = NULL;
	walk->fetched = 0;
	walk->first_link = walk->capture == &walk->goroutine ? link : 0;
	walk->first_fp = walk->regs[walk->unwinder->machine->fp];
}

/*
 * cgocallback repeats its frame on the goroutine's stack, just below that of asmcgocall. For a
 * return address it has the pc that was saved then: the start of systemstack_switch, or a little
 * more since asmcgocall has a frame. On a thread that C started, it has another.
 */
void op_unwind_note_callback(struct walk *walk, const struct op_unwind_rule *rule,
                             const struct op_unwind_target *code)
{
	const struct op_arch *machine = walk->unwinder->machine;
	/* A walk of the kernel's chain has no registers, and may have no machine. */
	const uint64_t record = walk->link ? 0 : walk->regs[machine->sp] + OP_GO_CALLBACK_LOCALS;
	uint64_t pc;

	if (walk->link || !code->mapping || !(walk->known & BIT(machine->sp)) ||
	    !read_word(walk, record + WORD, &pc)) {
		walk->c_caller = NOT_COPIED;
		return;
	}
	if (walk->regs[machine->fp] == record)
		return;
	const uint64_t past = pc - code->mapping->start + code->mapping->offset - rule->outer;

	walk->c_caller = past < SYSTEMSTACK_SWITCH_BYTES ? record + WORD + WORD : 0;
	walk->c_caller_framed = past;
}

bool op_unwind_step_out_of_c(struct walk *walk, bool skips)
{
	const struct op_arch *machine = walk->unwinder->machine;
	const uint64_t sp = walk->c_caller + (walk->c_caller_framed ? WORD : 0);

	if (walk->c_caller == NOT_COPIED) {
		/* If the copy has ended, that is the cause, and a longer one the cure. */
		walk->seen.switched = !walk->seen.missed;
		return false;
	}
	walk->c_caller = 0;
	if (op_unwind_other_copy_has(walk, sp))
		op_unwind_swap_copies(walk, 0);
	walk->link = walk->first_link = 0;
	walk->seen.switched = walk->seen.stray = walk->unchecked = false;
	walk->seen.sp = sp;
	walk->seen.missed = sp;
	if (!read_word(walk, sp, &walk->pc))
		return false;
	walk->seen.missed = 0;
	walk->skipped = skips;
	walk->regs[machine->sp] = sp + WORD;
	walk->known = BIT(machine->sp);
	return true;
}
