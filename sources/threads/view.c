#include "sources/threads/view.h"

#if defined(__x86_64__)
enum {
	PERF_SP = 7,
	PERF_PC = 8,
};
#else
enum {
	PERF_SP = 31,
	PERF_PC = 32,
};
#endif

void op_thread_view_place(struct op_thread_view *view, uint64_t pc, uint64_t sp)
{
	view->pc = view->registers[PERF_PC] = pc;
	view->sp = view->registers[PERF_SP] = sp;
}
