/* What the targets for ELF files, call frame programs and indexes start from and check with. */
#pragma once

#include <linux/perf_event.h>
#include <sys/mman.h>

#include "elf/index_internal.h"
#include "elf/worker/jobs.h"
#include "tests/fuzz/fuzz.h"
#include "tests/unit/elf/elf_builder.h"
#include "tests/unit/elf/offset_entries.h"
#include "unwind/native.h"

static inline void seed_frames(struct op_text *frames, uint32_t machine)
{
	add_cie(frames, machine);
	add_fde(frames, 0x1100, 0x40, BYTES(DW_CFA_undefined, machine == EM_X86_64 ? 16 : 30));
	add_fde(frames, 0x1140, 0x40,
	        BYTES(DW_CFA_advance_loc | 1, DW_CFA_def_cfa_offset, 16, DW_CFA_offset | 6, 2,
	              DW_CFA_offset | 29, 2, DW_CFA_offset | 30, 1, DW_CFA_advance_loc1, 3,
	              DW_CFA_def_cfa_register, 6, DW_CFA_remember_state, DW_CFA_advance_loc | 2,
	              DW_CFA_restore | 6, DW_CFA_advance_loc | 1, DW_CFA_restore_state));
	add_fde(frames, 0x1180, 0x40,
	        BYTES(DW_CFA_def_cfa_expression, 11, DW_OP_breg7, 8, DW_OP_breg16, 0, DW_OP_lit15,
	              DW_OP_and, DW_OP_lit11, DW_OP_ge, DW_OP_lit3, DW_OP_shl, DW_OP_plus,
	              DW_CFA_advance_loc | 8, DW_CFA_def_cfa_expression, 5, DW_OP_breg6, 0x78,
	              DW_OP_deref, DW_OP_plus_uconst, 8, DW_CFA_expression, 6, 2, DW_OP_breg6, 0));
}

static inline void seed_elf(struct op_text *file, uint16_t machine)
{
	static const struct test_symbol symbols[] = {
		{ "start_thread", 0x1140, 0x40, STT_FUNC, STB_GLOBAL },
		{ "_ZN1a1bEv", 0x1148, 8, STT_GNU_IFUNC },
		{ "label", 0x1200 },
		{ "object", DATA_AT, 8, STT_OBJECT },
		{ 0 },
	};
	static const uint8_t code[] = { 0x90, 0x48, 0xc7, 0xc0, 0x0f, 0, 0, 0, 0x0f, 0x05 };
	AUTO_TEXT struct op_text frames = { 0 };

	seed_frames(&frames, machine);
	write_elf(file,
	          &(struct test_elf){ machine, symbols, &frames, code, sizeof(code), 1, "link" });
}

/* Does a worker's job in this process. False if the file is refused. */
static inline bool index_here(const struct op_text *file, struct op_text *index)
{
	AUTO_INPUT struct op_input input = { 0 };
	AUTO_CLOSE int output = memfd_create("index", MFD_CLOEXEC);

	if (op_input_open(&input, op_cursor_over(file->data, file->size), (struct op_cursor){ 0 },
	                  NULL) < 0 ||
	    op_worker_index(&input, OP_INDEX_SYMBOLS | OP_INDEX_UNWIND, output, NULL) < 0)
		return false;
	index->size = (size_t)lseek(output, 0, SEEK_CUR);
	index->data = malloc(index->size);
	FUZZ_CHECK(pread(output, index->data, index->size, 0) == (ssize_t)index->size);
	return true;
}

struct one_file {
	struct op_unwind_space space;
	const struct op_index *index;
};

static inline struct op_unwind_target find_in_one_file(struct op_unwind_space *space,
                                                       uint64_t address, bool want_index UNUSED)
{
	static const struct op_mapping all = { NULL, 0, UINT32_MAX, 0 };

	if (address >= all.end)
		return (struct op_unwind_target){ 0 };
	return (struct op_unwind_target){ &all,
		                          CONTAINER_OF(space, struct one_file, space)->index };
}

/* Unwinds from the first rows, over a stack of code addresses and pointers into itself. */
static inline void unwind_with(const struct op_index *index)
{
	const struct op_offset_table *rows = &index->rows.rule_at;
	const uint64_t base = UINT64_C(1) << 40;
	const uint64_t mask = index->rows.machine == EM_X86_64 ? 0xff01ff : (UINT64_C(1) << 33) - 1;
	struct op_unwinder *unwinder = op_unwinder_new_for(index->rows.machine, mask, true);
	struct one_file file = { { find_in_one_file }, index };
	uint64_t regs[OP_REGISTERS], stack[80], chain[4];
	const struct op_capture capture = { chain,
		                            regs,
		                            (const uint8_t *)stack,
		                            ARRAY_SIZE(chain),
		                            (uint32_t)__builtin_popcountll(mask),
		                            sizeof(stack),
		                            PERF_SAMPLE_REGS_ABI_64 };
	struct op_stack_trace trace;

	for (uint32_t row = 0; row < MIN(rows->count, 16); row++) {
		for (uint32_t i = 0; i < ARRAY_SIZE(stack); i++)
			stack[i] = i % 2 ? offset_of_entry(rows, (row + i) % rows->count) + 1
			                 : base + 8 * (i + 2);
		for (uint32_t i = 0; i < OP_REGISTERS; i++)
			regs[i] = i == 8 || i == 30 || i == 32 ? offset_of_entry(rows, row) : base;
		memcpy(chain,
		       (uint64_t[]){ (uint64_t)PERF_CONTEXT_USER, regs[8], stack[1], stack[3] },
		       sizeof(chain));
		trace.count = trace.mapping_count = 0;
		op_unwind(unwinder, &capture, &file.space, 32, &trace);
		FUZZ_CHECK(trace.count <= 32);
	}
	op_unwinder_free(unwinder);
}

static inline void use_ranges(const struct op_index *index, struct op_ranges ranges)
{
	for (uint32_t i = 0; i < ranges.count; i++) {
		const struct op_named_range *range = &ranges.items[i];

		FUZZ_CHECK(op_ranges_find(ranges, range->offset + range->size - 1) == range);
		FUZZ_CHECK(strlen(index->strings + range->name) <= OP_INDEX_NAME_MAX);
	}
}

/* False if the daemon would refuse it. */
static inline bool use_index(const uint8_t *bytes, size_t size)
{
	struct op_index *index;

	if (op_index_load(bytes, size, 1, &index, NULL) < 0)
		return false;
	use_ranges(index, index->functions);
	use_ranges(index, index->objects);
	unwind_with(index);
	op_index_free(index);
	return true;
}

/* Whatever a worker makes of a file, the daemon must accept. */
static inline void index_and_use(const struct op_text *file)
{
	AUTO_TEXT struct op_text index = { 0 };

	if (index_here(file, &index))
		FUZZ_CHECK(use_index((const uint8_t *)index.data, index.size));
}
