/* Puts an index together. */
#include "base/file.h"
#include "elf/index.h"
#include "elf/worker/jobs.h"
#include "elf/worker/symbol_ranges.h"
#include "elf/worker/unwind_table.h"
#include "elf/worker_protocol.h"

struct parts {
	struct op_range_list functions;
	struct op_range_list objects;
	struct op_landmarks landmarks;
	struct op_row_list rows;
	struct op_text strings;
};

static void free_parts(struct parts *parts)
{
	free(parts->functions.items);
	free(parts->objects.items);
	free(parts->landmarks.items);
	op_rows_free(&parts->rows);
	op_text_free(&parts->strings);
}

int op_job_write(int output, const void *bytes, size_t size, struct op_error *err)
{
	const int result = op_write_all(output, bytes, size);

	if (result == -EFBIG)
		return op_fail(err, EFBIG, "its index would be over the limit on size");
	return result < 0 ? op_fail_system(err, -result, "cannot write its index") : 0;
}

static int write_parts(struct op_index_header *header, const struct parts *parts, int output,
                       struct op_error *err)
{
	const struct op_row_list *rows = &parts->rows;
	const struct {
		const void *bytes;
		size_t size;
	} pieces[] = {
		{ header, sizeof(*header) },
		{ parts->functions.items, parts->functions.count * sizeof(struct op_named_range) },
		{ parts->objects.items, parts->objects.count * sizeof(struct op_named_range) },
		{ rows->rules.items, rows->rules.count * sizeof(struct op_rule) },
		{ rows->offsets.items, rows->offsets.count * sizeof(uint32_t) },
		{ rows->rule_of.items, rows->rule_of.count * sizeof(uint16_t) },
		{ parts->strings.data, parts->strings.size },
	};
	int result = 0;

	header->function_count = (uint32_t)parts->functions.count;
	header->object_count = (uint32_t)parts->objects.count;
	header->rule_count = (uint32_t)rows->rules.count;
	header->row_count = (uint32_t)rows->offsets.count;
	header->string_bytes = (uint32_t)parts->strings.size;
	for (size_t i = 0; i < ARRAY_SIZE(pieces) && result == 0; i++)
		result = op_job_write(output, pieces[i].bytes, pieces[i].size, err);
	return result;
}

static bool make_parts(struct parts *parts, const struct op_subject *subject, uint32_t wanted,
                       const struct op_symbol_walk *symbols)
{
	const struct op_elf *image = &subject->image;
	AUTO_FRAMES struct op_frames frames = { 0 };

	if (wanted && !op_frames_read(&frames, subject))
		return false;
	if (wanted & OP_INDEX_SYMBOLS &&
	    (!op_ranges_of_functions(&parts->functions, &parts->strings, image, &frames,
	                             *symbols) ||
	     !op_ranges_of_objects(&parts->objects, &parts->strings, image, *symbols)))
		return false;
	return !(wanted & OP_INDEX_UNWIND) ||
	       (op_landmarks_find(&parts->landmarks, image, &frames, *symbols) &&
	        op_rows_make(&parts->rows, image, &frames, &parts->landmarks));
}

int op_job_index(struct op_subject *subject, uint32_t wanted, int output, struct op_error *err)
{
	const struct op_elf *image = &subject->image;
	CLEANUP(free_parts) struct parts parts = { .strings.limit = OP_ELF_TABLE_MAX };
	struct op_symbol_walk symbols = { 0 };
	GElf_Shdr section;
	struct op_index_header header = {
		.magic = OP_INDEX_MAGIC,
		.machine = image->header.e_machine,
		.build_id = image->build_id,
		.debug_link = 1,
	};

	if (wanted & OP_INDEX_SYMBOLS && !subject->debug.handle)
		op_subject_open_mini(subject);
	const int result = op_symbol_walk_begin(&symbols, subject, err);

	if (result < 0)
		return result;
	header.flags = (symbols.has_symtab ? OP_INDEX_HAS_SYMTAB : 0) |
	               (subject->debug.handle ? OP_INDEX_DEBUG_MATCHED : 0) |
	               (op_elf_section(image, ".go.buildinfo", &section) ? OP_INDEX_GO : 0);
	for (uint32_t i = 0; i < image->segment_count; i++)
		header.data_end = MAX(header.data_end,
		                      image->segments[i].p_offset + image->segments[i].p_memsz);
	op_text_char(&parts.strings, '\0');
	op_text_bytes(&parts.strings, subject->debug_link,
	              strnlen(subject->debug_link, OP_INDEX_NAME_MAX));
	op_text_char(&parts.strings, '\0');
	if (!make_parts(&parts, subject, wanted, &symbols) || parts.strings.failed)
		return op_fail(err, OP_JOB_OVER_MEMORY,
		               "indexing it needs more than the limit on memory");
	return write_parts(&header, &parts, output, err);
}
