#include "runtimes/jit/kinds.h"

const struct op_jit_kind_info op_jit_kinds[OP_JIT_KINDS] = {
	[OP_JIT_HOTSPOT] = { .files = { "libjvm.so" },
	                     .language = "Java",
	                     .image = "[java]",
	                     .supported = "HotSpot 11, 17, 21 and 25 on x86-64" },
};

enum op_jit_kind op_jit_kind_of(const char *path)
{
	const char *slash = strrchr(path, '/');

	for (enum op_jit_kind kind = 0; slash && kind < OP_JIT_KINDS; kind++) {
		const struct op_jit_kind_info *info = &op_jit_kinds[kind];

		for (size_t i = 0; i < ARRAY_SIZE(info->files) && info->files[i]; i++)
			if (!strcmp(slash + 1, info->files[i]))
				return kind;
	}
	return OP_JIT_KINDS;
}
