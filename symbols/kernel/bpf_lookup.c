#include "symbols/kernel/bpf_lookup.h"

#include <sys/mman.h>

#include "base/bpf.h"
#include "base/scan.h"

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
	char *shared = mmap(NULL, OP_KERNEL_NAME_MAX, PROT_READ, MAP_SHARED, answer, 0);

	if (shared == MAP_FAILED)
		return op_negative(errno);
	*query = (struct op_bpf_lookup){ op_take_fd(&program), shared };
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
	return 0;
}

void op_bpf_lookup_close(struct op_bpf_lookup *query)
{
	op_close(&query->program);
	if (query->answer)
		munmap(TAKE(query->answer), OP_KERNEL_NAME_MAX);
}
