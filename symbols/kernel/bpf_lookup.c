#include "symbols/kernel/bpf_lookup.h"

#include <stdio.h>
#include <sys/mman.h>
#include <sys/utsname.h>

#include "base/bpf.h"
#include "base/scan.h"

/* Older headers lack it. */
#define FUNC_KALLSYMS_LOOKUP_NAME 179

/* Where the finder's result follows its name. */
#define FOUND_AT (OP_KERNEL_NAME_MAX - (int)sizeof(uint64_t))

/* The verifier takes a format only from a map that can no longer change. */
static int new_format(void)
{
	char format[8] = "%pS";
	union bpf_attr attr;
	AUTO_CLOSE int cell =
		op_bpf_new_cell(BPF_MAP_TYPE_ARRAY, sizeof(format), BPF_F_RDONLY_PROG);
	int result = cell < 0 ? cell : op_bpf_access_cell(BPF_MAP_UPDATE_ELEM, cell, format);

	op_bpf_cleared(&attr)->map_fd = (uint32_t)cell;
	if (result >= 0)
		result = op_bpf(BPF_MAP_FREEZE, &attr);
	return result < 0 ? result : op_take_fd(&cell);
}

/* return bpf_snprintf(answer, sizeof(answer), format, &(u64){ context[0] }, 8); */
static int load_program(int answer, int format)
{
	const uint8_t load_wide = BPF_LD | BPF_DW; /* BPF_IMM is 0 */
	const uint8_t add = BPF_ALU64 | BPF_K;     /* and so is BPF_ADD */
	const uint8_t set = BPF_ALU64 | BPF_MOV | BPF_K;
	const struct bpf_insn code[] = {
		{ BPF_LDX | BPF_MEM | BPF_DW, BPF_REG_1, BPF_REG_1, 0, 0 },
		{ BPF_STX | BPF_MEM | BPF_DW, BPF_REG_10, BPF_REG_1, -8, 0 },
		{ load_wide, BPF_REG_1, BPF_PSEUDO_MAP_VALUE, 0, answer },
		{ 0 },
		{ set, BPF_REG_2, 0, 0, OP_KERNEL_NAME_MAX },
		{ load_wide, BPF_REG_3, BPF_PSEUDO_MAP_VALUE, 0, format },
		{ 0 },
		{ BPF_ALU64 | BPF_MOV | BPF_X, BPF_REG_4, BPF_REG_10, 0, 0 },
		{ add, BPF_REG_4, 0, 0, -8 },
		{ set, BPF_REG_5, 0, 0, 8 },
		{ BPF_JMP | BPF_CALL, 0, 0, 0, BPF_FUNC_snprintf },
		{ BPF_JMP | BPF_EXIT, 0, 0, 0, 0 },
	};

	return op_bpf_load(BPF_PROG_TYPE_RAW_TRACEPOINT, code, ARRAY_SIZE(code));
}

/* return bpf_kallsyms_lookup_name(answer, FOUND_AT, 0, answer + FOUND_AT); */
static int load_finder(int answer)
{
	const uint8_t load_wide = BPF_LD | BPF_DW;
	const uint8_t set = BPF_ALU64 | BPF_MOV | BPF_K;
	const struct bpf_insn code[] = {
		{ load_wide, BPF_REG_1, BPF_PSEUDO_MAP_VALUE, 0, answer },
		{ 0 },
		{ set, BPF_REG_2, 0, 0, FOUND_AT },
		{ set, BPF_REG_3, 0, 0, 0 },
		{ load_wide, BPF_REG_4, BPF_PSEUDO_MAP_VALUE, 0, answer },
		{ .imm = FOUND_AT },
		{ BPF_JMP | BPF_CALL, 0, 0, 0, FUNC_KALLSYMS_LOOKUP_NAME },
		{ BPF_JMP | BPF_EXIT, 0, 0, 0, 0 },
	};
	struct utsname system;

	/* Until then, the kernel went through all its names for each. */
	if (uname(&system) < 0 || strverscmp(system.release, "6.2") < 0)
		return -1;
	return op_bpf_load((enum bpf_prog_type)OP_BPF_PROG_TYPE_SYSCALL, code, ARRAY_SIZE(code));
}

int op_bpf_lookup_open(struct op_bpf_lookup *query)
{
	AUTO_CLOSE int format = new_format();
	AUTO_CLOSE int answer = format < 0 ? format
	                                   : op_bpf_new_cell(BPF_MAP_TYPE_ARRAY, OP_KERNEL_NAME_MAX,
	                                                     BPF_F_MMAPABLE);
	AUTO_CLOSE int program = answer < 0 ? answer : load_program(answer, format);

	if (program < 0)
		return program;
	/* During a system call on a map, the kernel drops the CPU's samples that have a program. */
	char *shared =
		mmap(NULL, OP_KERNEL_NAME_MAX, PROT_READ | PROT_WRITE, MAP_SHARED, answer, 0);

	if (shared == MAP_FAILED)
		return op_negative(errno);
	*query = (struct op_bpf_lookup){ op_take_fd(&program), load_finder(answer), shared };
	return 0;
}

int op_bpf_lookup_address(const struct op_bpf_lookup *query, uint64_t address,
                          struct op_kernel_function *function)
{
	union bpf_attr attr;

	op_bpf_cleared(&attr)->test.prog_fd = (uint32_t)query->program;
	attr.test.ctx_in = (uintptr_t)&address;
	attr.test.ctx_size_in = sizeof(address);
	int result = op_bpf(BPF_PROG_TEST_RUN, &attr);

	if (result >= 0 && (int32_t)attr.test.retval <= 0)
		result = -EIO;
	if (result < 0)
		return result;
	memcpy(function->name, query->answer, OP_KERNEL_NAME_MAX);
	/* "name+0x10/0x80 [module]", or a bare number. */
	struct op_cursor text =
		op_cursor_over(function->name, strnlen(function->name, OP_KERNEL_NAME_MAX - 1));
	const size_t length = op_scan_until(&text, '+').left;

	op_scan_expect(&text, "+0x");
	function->start = address - op_scan_number(&text, 16);
	op_scan_expect(&text, "/0x");
	function->end = function->start + op_scan_number(&text, 16);
	function->name[text.failed ? 0 : length] = '\0';
	op_scan_expect(&text, " [");
	const struct op_cursor module = op_scan_until(&text, ']');

	snprintf(function->module, sizeof(function->module), "%.*s", (int)module.left,
	         module.left ? (const char *)module.at : "");
	return 0;
}

int op_bpf_lookup_name(const struct op_bpf_lookup *query, const char *name, uint64_t *address)
{
	union bpf_attr attr;

	if (query->finder < 0)
		return -ENOSYS;
	memset(query->answer, 0, OP_KERNEL_NAME_MAX);
	memcpy(query->answer, name, strnlen(name, FOUND_AT - 1));
	op_bpf_cleared(&attr)->test.prog_fd = (uint32_t)query->finder;
	const int result = op_bpf(BPF_PROG_TEST_RUN, &attr);

	if (result < 0)
		return result;
	memcpy(address, query->answer + FOUND_AT, sizeof(*address));
	return !attr.test.retval || (int32_t)attr.test.retval == -ENOENT ? 0 : -EPERM;
}

void op_bpf_lookup_close(struct op_bpf_lookup *query)
{
	op_close(&query->program);
	op_close(&query->finder);
	if (query->answer)
		munmap(TAKE(query->answer), OP_KERNEL_NAME_MAX);
}
