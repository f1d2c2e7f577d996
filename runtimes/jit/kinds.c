#include "runtimes/jit/kinds.h"

#include <fcntl.h>
#include <limits.h>
#include <stdio.h>

#include "base/file.h"
#include "proc/mapped_file.h"

#define HOTSPOTS "HotSpot 11, 17, 21 and 25 to 27 on x86-64"

const struct op_jit_kind_info op_jit_kinds[OP_JIT_KINDS] = {
	[OP_JIT_HOTSPOT] = { .files = { "libjvm.so" },
	                     .program = "java",
	                     .language = "Java",
	                     .image = "[java]",
	                     .supported = HOTSPOTS },
	[OP_JIT_OPENJ9] = { .files = { "libj9vm29.so" },
	                    .program = "java",
	                    .language = "Java",
	                    .image = "[java]",
	                    .supported = HOTSPOTS },
	[OP_JIT_V8] = { .files = { "node", "nodejs", "libnode.so" },
	                .program = "node",
	                .language = "JavaScript",
	                .image = "[javascript]",
	                .image_is_file = true,
	                .supported = "the V8 of node 18, 20, 22, 24, 25 and 26 on x86-64",
	                .has_file_code = true },
};

/* A version may follow, as in libnode.so.108 or node-22. */
static bool is_called(const char *base, const char *name)
{
	const size_t length = strlen(name);

	if (strncmp(base, name, length) != 0)
		return false;
	const char *rest = base + length + strspn(base + length, "-.0123456789");

	return !*rest || !strcmp(rest, OP_DELETED_NOTE);
}

enum op_jit_kind op_jit_kind_of(const char *path)
{
	const char *slash = strrchr(path, '/');

	for (enum op_jit_kind kind = 0; slash && kind < OP_JIT_KINDS; kind++) {
		const struct op_jit_kind_info *info = &op_jit_kinds[kind];

		for (size_t i = 0; i < ARRAY_SIZE(info->files) && info->files[i]; i++)
			if (is_called(slash + 1, info->files[i]))
				return kind;
	}
	return OP_JIT_KINDS;
}

static bool is_program(const char *path)
{
	const char *base = basename(path);

	for (enum op_jit_kind kind = 0; kind < OP_JIT_KINDS; kind++)
		if (is_called(base, op_jit_kinds[kind].program))
			return true;
	return op_jit_kind_of(path) != OP_JIT_KINDS;
}

bool op_jit_is_program(uint32_t pid)
{
	char path[32], name[PATH_MAX] = "";

	if (!OP_JIT_IS_BUILT_FOR)
		return false;
	snprintf(path, sizeof(path), "/proc/%u/exe", pid);
	if (readlink(path, name, sizeof(name) - 1) > 0 && is_program(name))
		return true;
	snprintf(path, sizeof(path), "/proc/%u/comm", pid);
	if (op_read_line(AT_FDCWD, path, name, sizeof(name)) < 0)
		return false;
	/* opfs names a process that it holds after itself and what is to be run. */
	const char *space = strrchr(name, ' ');

	return is_program(space ? space + 1 : name);
}
