/* Puts an index together. */
#include "base/file.h"
#include "elf/index.h"
#include "elf/worker/call_sites.h"
#include "elf/worker/dwarf/unit.h"
#include "elf/worker/jobs.h"
#include "elf/worker/symbol_ranges.h"
#include "elf/worker/unwind_table.h"
#include "elf/worker/x86_functions.h"
#include "elf/worker_protocol.h"

struct contents {
	struct op_range_list functions;
	struct op_range_list objects;
	struct op_go_table go;
	struct op_other_frames others;
	struct op_gaps gaps;
	struct op_call_list calls;
	bool defers_calls;
	struct op_unwind_row_list rows;
	struct op_text strings;
};

static void free_contents(struct contents *contents)
{
	free(contents->functions.items);
	free(contents->objects.items);
	free(contents->others.special.items);
	free(contents->others.go.switchers.items);
	op_x86_frames_free(&contents->others.derived);
	free(contents->gaps.items);
	free(contents->calls.items);
	op_unwind_table_free(&contents->rows);
	op_text_free(&contents->strings);
}

int op_worker_write(int output, const void *bytes, size_t size, struct op_error *err)
{
	const int result = op_write_all(output, bytes, size);

	if (result == -EFBIG)
		return op_fail(err, EFBIG, "its index would be over the limit on size");
	return result < 0 ? op_fail_system(err, -result, "cannot write its index") : 0;
}

static int write_contents(struct op_index_header *header, const struct contents *contents,
                          int output, struct op_error *err)
{
	const struct op_unwind_row_list *rows = &contents->rows;
	const struct {
		const void *bytes;
		size_t size;
	} pieces[] = {
		{ header, sizeof(*header) },
		{ contents->functions.items,
		  contents->functions.count * sizeof(struct op_named_range) },
		{ contents->objects.items,
		  contents->objects.count * sizeof(struct op_named_range) },
		{ rows->rules.items, rows->rules.count * sizeof(struct op_unwind_rule) },
		{ contents->calls.items, contents->calls.count * sizeof(struct op_call_site) },
		{ rows->offsets.items, rows->offsets.count * sizeof(uint32_t) },
		{ rows->rule_of.items, rows->rule_of.count * sizeof(uint16_t) },
		{ contents->strings.data, contents->strings.size },
	};
	int result = 0;

	header->function_count = (uint32_t)contents->functions.count;
	header->object_count = (uint32_t)contents->objects.count;
	header->rule_count = (uint32_t)rows->rules.count;
	header->row_count = (uint32_t)rows->offsets.count;
	header->call_count = (uint32_t)contents->calls.count;
	header->flags |= contents->gaps.bytes > OP_GAP_BYTES_USUAL ? OP_INDEX_LACKS_RULES : 0;
	header->flags |= contents->defers_calls ? OP_INDEX_DEFERS_CALLS : 0;
	header->string_bytes = (uint32_t)contents->strings.size;
	for (size_t i = 0; i < ARRAY_SIZE(pieces) && result == 0; i++)
		result = op_worker_write(output, pieces[i].bytes, pieces[i].size, err);
	return result;
}

static bool derive_rules(struct contents *contents, const struct op_elf *image,
                         const struct op_eh_frame *frames, const struct op_symbol_walk *symbols)
{
	struct op_x86_frames *derived = &contents->others.derived;

	return op_gaps_find(&contents->gaps, image, frames) &&
	       (image->header.e_machine != EM_X86_64 ||
	        (op_x86_listing_make(&derived->listing, image, frames, &contents->gaps, *symbols) &&
	         op_x86_frames_derive(derived)));
}

static bool make_rows(struct contents *contents, const struct op_elf *image,
                      const struct op_eh_frame *frames, const struct op_symbol_walk *symbols)
{
	struct op_other_frames *others = &contents->others;

	others->go = (struct op_go_frames){ image, &contents->go };
	return op_special_frames_find(&others->special, image, frames, *symbols) &&
	       op_go_frames_prepare(&others->go) &&
	       op_unwind_table_make(&contents->rows, image, frames, others);
}

static bool make_contents(struct contents *contents, const struct op_input *input, uint32_t wanted,
                          const struct op_symbol_walk *symbols)
{
	const struct op_elf *image = &input->image;
	const struct op_x86_frames *derived = &contents->others.derived;
	AUTO_EH_FRAME struct op_eh_frame frames = { 0 };

	contents->go = op_go_table_find(image);
	if (wanted &&
	    (!op_go_frames_add(&frames, image, &contents->go) || !op_eh_frame_read(&frames, input)))
		return false;
	if (wanted & OP_INDEX_SYMBOLS &&
	    (!op_ranges_of_functions(&contents->functions, &contents->strings, image, &frames,
	                             *symbols) ||
	     !op_ranges_of_objects(&contents->objects, &contents->strings, image, *symbols)))
		return false;
	const bool lacks_symbols = wanted & OP_INDEX_SYMBOLS && !symbols->has_symtab;
	const bool for_stacks = wanted & (OP_INDEX_UNWIND | OP_INDEX_CALLS);

	if (((lacks_symbols || for_stacks) && !derive_rules(contents, image, &frames, symbols)) ||
	    (lacks_symbols && !op_x86_functions_add(&contents->functions, derived)) ||
	    (wanted & OP_INDEX_UNWIND && !make_rows(contents, image, &frames, symbols)))
		return false;
	if (!for_stacks)
		return true;
	contents->defers_calls =
		!(wanted & OP_INDEX_CALLS) && op_call_sites_can_wait(image, derived);
	return contents->defers_calls ||
	       op_call_sites_find(&contents->calls, image, &frames, derived);
}

int op_worker_index(struct op_input *input, uint32_t wanted, int output, struct op_error *err)
{
	const struct op_elf *image = &input->image;
	CLEANUP(free_contents) struct contents contents = { .strings.limit = OP_ELF_TABLE_MAX };
	struct op_symbol_walk symbols = { 0 };
	GElf_Shdr section;
	struct op_index_header header = {
		.magic = OP_INDEX_MAGIC,
		.machine = image->header.e_machine,
		.build_id = image->build_id,
		.debug_link = 1,
	};

	if (wanted & OP_INDEX_SYMBOLS && !input->debug.handle)
		op_input_open_mini(input);
	const int result = op_symbol_walk_begin(&symbols, input, err);

	if (result < 0)
		return result;
	header.flags = (symbols.has_symtab ? OP_INDEX_HAS_SYMTAB : 0) |
	               (input->debug.handle ? OP_INDEX_DEBUG_MATCHED : 0) |
	               (op_elf_section(image, ".go.buildinfo", &section) ? OP_INDEX_GO : 0);
	for (uint32_t i = 0; i < image->segment_count; i++)
		header.data_end = MAX(header.data_end,
		                      image->segments[i].p_offset + image->segments[i].p_memsz);
	op_text_char(&contents.strings, '\0');
	op_text_bytes(&contents.strings, input->debug_link,
	              strnlen(input->debug_link, OP_INDEX_NAME_MAX));
	op_text_char(&contents.strings, '\0');
	if (!make_contents(&contents, input, wanted, &symbols) || contents.strings.failed)
		return op_fail(err, OP_WORKER_OVER_MEMORY,
		               "indexing it needs more than the limit on memory");
	if (contents.go.count || op_elf_has_dwarf(image) || op_elf_has_dwarf(&input->debug))
		header.flags |= OP_INDEX_HAS_SOURCE;
	return write_contents(&header, &contents, output, err);
}
