#include "profiler/stacks/syscalls.h"

#include <asm/unistd.h>

#include "base/util.h"

#define SYSCALL(name) { __NR_##name, #name },

/* Characters in place of pointers, so that nothing is relocated at start-up. */
static const struct {
	int32_t number;
	char name[32];
} syscalls[] = {
#include "profiler/syscalls.inc"
};

const char *op_syscall_name(int32_t number)
{
	for (size_t i = 0; i < ARRAY_SIZE(syscalls); i++)
		if (syscalls[i].number == number)
			return syscalls[i].name;
	return NULL;
}
