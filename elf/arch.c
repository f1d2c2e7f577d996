#include "elf/arch.h"

#include <elf.h>

#define IN_ORDER                                                                                   \
	{                                                                                          \
		0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15, 16, 17, 18, 19, 20, 21, 22,  \
			23, 24, 25, 26, 27, 28, 29, 30, 31, 32                                     \
	}

static const struct op_arch machines[] = {
	{
		.id = EM_X86_64,
		.word = 8,
		.sp = 7,
		.fp = 6,
		.spare = 3, /* the dynamic loader's resolver finds its frame by rbx */
		.pc = 16,
		.scratch = 0x0f37, /* rax, rdx, rcx, rsi, rdi, r8 to r11 */
		.perf_register = { 0, 3, 2, 1, 4, 5, 6, 7, 16, 17, 18, 19, 20, 21, 22, 23, 8 },
		.context_at = 40, /* ucontext's uc_mcontext */
		.context = { 8, 9, 10, 11, 12, 13, 14, 15, 5, 4, 6, 3, 1, 0, 2, 7, 16 },
	},
	{
		.id = EM_AARCH64,
		.word = 8,
		.sp = 31,
		.fp = 29,
		.spare = 19,
		.pc = 32,
		.scratch = 0xffff, /* x0 to x15 */
		.link_register = true,
		.perf_register = IN_ORDER,
		.context_at =
			128 + 176 + 8, /* siginfo, ucontext's uc_mcontext, the fault address */
		.context = IN_ORDER,
	},
	{ .id = EM_386, .word = 4, .sp = 4, .fp = 5, .spare = 3 },
};

const struct op_arch *op_arch_find(uint32_t id)
{
	for (size_t i = 0; i < ARRAY_SIZE(machines); i++)
		if (machines[i].id == id)
			return &machines[i];
	return NULL;
}

uint32_t op_arch_native(void)
{
#if defined(__x86_64__)
	return EM_X86_64;
#elif defined(__aarch64__)
	return EM_AARCH64;
#else
	return EM_NONE;
#endif
}
