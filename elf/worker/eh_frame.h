/* The entries of .eh_frame and .debug_frame: which code each describes, and its program. */
#pragma once

#include "base/table.h"
#include "base/vector.h"
#include "elf/worker/input.h"

/* A Common Information Entry, which many FDEs share. */
struct op_cie {
	struct op_cursor program;
	uint64_t code_factor;
	int64_t data_factor;
	uint64_t ra_column;
	const uint8_t *section; /* with `section_address`, the base of relative pointers */
	uint64_t section_address;
	uint8_t word;
	uint8_t encoding; /* of addresses, as DW_EH_PE_ */
	bool augmented;
	bool signal;
	bool go; /* its FDEs have no programs, but stand for functions of Go's own table */
};

struct op_fde {
	uint64_t offset; /* of the code, in the file */
	const uint8_t *program;
	uint32_t program_size;
	uint32_t size;
	uint32_t cie;
	uint32_t go_index;
};

/* Start from { 0 }. */
struct op_eh_frame {
	OP_VECTOR(struct op_cie) cies;
	OP_VECTOR(struct op_fde) fdes;
};

#define AUTO_EH_FRAME CLEANUP(op_eh_frame_free)

/*
 * Adds a section's entries for code of `image`, up to any damage. Returns false when out of memory.
 */
bool op_eh_frame_add(struct op_eh_frame *frames, const struct op_elf *image,
                     struct op_loaded section, bool debug_frame);
/* Sorts the FDEs, and drops those that overlap an earlier one. Returns false when out of memory. */
bool op_eh_frame_finish(struct op_eh_frame *frames);
/* Adds every such section of the input's files, and finishes. */
bool op_eh_frame_read(struct op_eh_frame *frames, const struct op_input *input);
/* Returns the first FDE that ends after `offset`, or NULL. */
const struct op_fde *op_eh_frame_from(const struct op_eh_frame *frames, uint64_t offset);
void op_eh_frame_free(struct op_eh_frame *frames);

/*
 * Reads an address in the CIE's encoding. The cursor fails on an encoding that compilers do not
 * use.
 */
uint64_t op_cursor_address(struct op_cursor *cursor, const struct op_cie *cie, uint8_t encoding);

static inline uint64_t op_cursor_leb(struct op_cursor *cursor, bool is_signed)
{
	uint64_t value = 0;

	for (unsigned shift = 0; shift < 64;) {
		const uint8_t byte = op_cursor_u8(cursor);

		value |= (uint64_t)(byte & 0x7f) << shift;
		shift += 7;
		if (!(byte & 0x80))
			return is_signed && byte & 0x40 && shift < 64 ? value | UINT64_MAX << shift
			                                              : value;
	}
	op_cursor_take(cursor, UINT64_MAX);
	return 0;
}
