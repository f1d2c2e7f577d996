/* A .eh_frame or .debug_frame, to rows, to stacks. The first byte says which, and for what. */
#include "elf/worker/unwind_table.h"
#include "tests/fuzz/index_seed.h"

static const uint16_t machines[] = { EM_X86_64, EM_AARCH64, EM_386, EM_PPC64 };

void fuzz_make_seeds(void)
{
	/* As compilers write it: a personality routine, and addresses relative to their place. */
	static const uint8_t augmented[] = {
		0,
		24,
		0,
		0,
		0,
		0,
		0,
		0,
		0,
		1,
		'z',
		'P',
		'L',
		'R',
		'S',
		0,
		1,
		0x78,
		16,
		7,
		0x9b,
		0,
		0,
		0,
		0,
		0x1b,
		0x1b,
		DW_CFA_nop,
		DW_CFA_nop,
		16,
		0,
		0,
		0,
		32,
		0,
		0,
		0,
		0,
		0x11,
		0x40,
		0,
		8,
		0,
		0,
		0,
		0,
		DW_CFA_def_cfa,
		7,
		8,
	};

	fuzz_seed(augmented, sizeof(augmented));
	for (uint8_t kind = 0; kind < 2; kind++) {
		AUTO_TEXT struct op_text frames = { 0 };
		AUTO_TEXT struct op_text seed = { 0 };

		seed_frames(&frames, machines[kind]);
		op_text_bytes(&seed, &kind, 1);
		op_text_bytes(&seed, frames.data, frames.size);
		fuzz_seed(seed.data, seed.size);
	}
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	struct op_loaded section = { op_cursor_over(data, size) };
	const uint8_t kind = op_cursor_u8(&section.bytes);
	struct op_elf image = {
		.size = 256 * KIB,
		.header.e_machine = machines[kind % 4],
		.header.e_ident[EI_CLASS] = kind & 4 ? ELFCLASS32 : ELFCLASS64,
		.segment_count = 1,
		.segments = { { PT_LOAD, PF_X, 0, CODE_BIAS, .p_memsz = UINT64_C(1) << 33 } },
	};
	AUTO_EH_FRAME struct op_eh_frame frames = { 0 };
	AUTO_ROWS struct op_unwind_row_list rows = { 0 };

	FUZZ_CHECK(op_eh_frame_add(&frames, &image, section, kind & 8) &&
	           op_eh_frame_finish(&frames) &&
	           op_unwind_table_make(&rows, &image, &frames, &(struct op_other_frames){ 0 }));
	const struct op_offset_table table = op_offset_list_table(&rows.rule_at);
	const struct op_index index = { .rows = { rows.rules.items, (uint32_t)rows.rules.count,
		                                  image.header.e_machine, 1, table } };

	for (uint32_t i = 1; i < table.count; i++)
		FUZZ_CHECK(offset_of_entry(&table, i - 1) < offset_of_entry(&table, i));
	unwind_with(&index);
	return 0;
}
