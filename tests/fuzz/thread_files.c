/* A thread's status, syscall and stack files, and the memory around the futex that it waits for. */
#include "profiler/stacks/mutex.h"
#include "sources/threads/procfs.h"
#include "tests/fuzz/fuzz.h"

void fuzz_make_seeds(void)
{
	fuzz_seed_text("Name:\ta\nState:\tS (sleeping)\nTgid:\t4\nNSpid:\t5\t2\n"
	               "voluntary_ctxt_switches:\t3\nnonvoluntary_ctxt_switches:\t1\n");
	fuzz_seed_text("202 0x1000 0x80 0x2 0x0 0x0 0x0 0x7ffc00001000 0x7f0000002000\n");
	fuzz_seed_text("-1 0x7ffc00001000 0x401000\n");
	fuzz_seed_text("[<0>] futex_wait+0x7/0x10\n[<0>] 0xffffffffc0001000\n");
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	const struct op_cursor text = op_cursor_over(data, size);
	struct op_thread_view view = { .syscall = -1 };
	struct op_futex_memory memory = { 0 };
	AUTO_TEXT struct op_text names = { 0 };

	op_thread_parse_status(text, &view);
	op_thread_parse_syscall(text, &view);
	FUZZ_CHECK(view.syscall >= -1 && !view.known == !view.pc);
	op_thread_parse_stack(text, &names);
	FUZZ_CHECK(!names.size || names.data[names.size - 1] == '\n');
	if (size >= sizeof(memory))
		memcpy(&memory, data + size - sizeof(memory), sizeof(memory));
	FUZZ_CHECK(op_mutex_wait_of(&view, &memory).holder <= 1 << 22);
	return 0;
}
