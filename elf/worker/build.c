/* Puts an index together. Each piece is written and freed before the next is made. */
#include "elf/index.h"
#include "elf/worker/call_sites.h"
#include "elf/worker/dwarf/unit.h"
#include "elf/worker/jobs.h"
#include "elf/worker/landing.h"
#include "elf/worker/symbol_ranges.h"
#include "elf/worker/unwind_table.h"
#include "elf/worker/x86_functions.h"
#include "elf/worker_protocol.h"

struct build {
	const struct op_input *input;
	struct op_symbol_walk symbols;
	struct op_index_writer writer;
	struct op_index_trailer trailer;
	struct op_go_table go;
	struct op_eh_frame frames;
	struct op_other_frames others;
	struct op_index_strings strings;
	struct op_range_list functions;
	struct op_range_list objects;
	bool has_large_gaps; /* whose rules come with the call sites */
};

static void free_build(struct build *build)
{
	op_eh_frame_free(&build->frames);
	free(build->others.special.items);
	free(build->others.go.switchers.items);
	op_x86_frames_free(&build->others.derived);
	op_text_free(&build->strings.pending);
	free(build->functions.items);
	free(build->objects.items);
}

/* V8's builtins and old Go have no unwind tables either, but keep frame pointers. */
static bool has_generated_code(const struct build *build)
{
	struct op_symbol_walk symbols = build->symbols;
	struct op_symbol symbol;

	while (op_symbol_walk_next(&symbols, &symbol))
		if (op_starts_with(symbol.name, "_ZN2v8"))
			return true;
	return build->trailer.flags & OP_INDEX_GO;
}

static bool derive_rules(struct build *build, uint32_t wanted)
{
	const struct op_elf *image = &build->input->image;
	const bool is_x86 = image->header.e_machine == EM_X86_64;
	struct op_x86_frames *derived = &build->others.derived;
	struct op_gaps gaps = { 0 };
	bool ok = op_gaps_find(&gaps, image, &build->frames);

	build->has_large_gaps = is_x86 && op_gaps_are_large(&gaps) && !has_generated_code(build);
	gaps.in_full = build->has_large_gaps && wanted & OP_INDEX_CALLS;
	ok = ok && (!is_x86 || (op_x86_listing_make(&derived->listing, image, &build->frames, &gaps,
	                                            build->symbols) &&
	                        op_x86_frames_derive(derived)));
	build->trailer.flags |= gaps.bytes > OP_GAP_BYTES_USUAL ? OP_INDEX_LACKS_RULES : 0;
	free(gaps.items);
	op_elf_release(image);
	return ok;
}

static struct op_offset_counts write_table(struct build *build, const struct op_offset_list *list)
{
	const struct op_offset_table table = op_offset_list_table(list);

	op_index_write_last(&build->writer, table.entries, table.count * sizeof(*table.entries));
	op_index_write_last(&build->writer, table.before, table.stretches * sizeof(*table.before));
	return (struct op_offset_counts){ table.count, table.stretches };
}

static bool write_rows(struct build *build)
{
	const struct op_elf *image = &build->input->image;
	struct op_other_frames *others = &build->others;
	AUTO_ROWS struct op_unwind_row_list rows = { 0 };

	others->go = (struct op_go_frames){ image, &build->go };
	if (!op_landings_find(&others->special, image, &build->frames) ||
	    !op_special_frames_find(&others->special, image, &build->frames, build->symbols) ||
	    !op_go_frames_prepare(&others->go) ||
	    !op_unwind_table_make(&rows, image, &build->frames, others))
		return false;
	build->trailer.rule_count = (uint32_t)rows.rules.count;
	op_index_write_last(&build->writer, rows.rules.items,
	                    rows.rules.count * sizeof(*rows.rules.items));
	build->trailer.rows = write_table(build, &rows.rule_at);
	op_elf_release(image);
	return true;
}

static bool write_calls(struct build *build, bool at_once)
{
	const struct op_elf *image = &build->input->image;
	const struct op_x86_frames *derived = &build->others.derived;
	CLEANUP(op_calls_free)
	struct op_calls calls = { .callees = { image, &build->frames, derived } };

	if (!at_once && (build->has_large_gaps || op_call_sites_can_wait(image, derived))) {
		build->trailer.flags |=
			OP_INDEX_DEFERS_CALLS | (build->has_large_gaps ? OP_INDEX_DEFERS_RULES : 0);
		return true;
	}
	if (!op_calls_find(&calls))
		return false;
	build->trailer.callee_count = (uint32_t)calls.callees.found.count;
	op_index_write_last(&build->writer, calls.callees.found.items,
	                    calls.callees.found.count * sizeof(struct op_callee));
	build->trailer.calls = write_table(build, &calls.sites);
	return true;
}

static bool find_names(struct build *build)
{
	const struct op_elf *image = &build->input->image;

	if (!op_ranges_of_functions(&build->functions, &build->strings, image, &build->frames,
	                            build->symbols))
		return false;
	return (build->symbols.has_symtab ||
	        op_x86_functions_add(&build->functions, &build->others.derived)) &&
	       op_ranges_of_objects(&build->objects, &build->strings, image, build->symbols);
}

static bool write_names(struct build *build, bool with_symbols)
{
	const char *link = build->input->debug_link;
	struct op_text *pending = &build->strings.pending;

	op_index_strings_end(&build->strings);
	build->trailer.debug_link = op_index_strings_next(&build->strings);
	op_text_bytes(pending, link, strnlen(link, OP_INDEX_NAME_MAX));
	op_index_strings_end(&build->strings);
	if ((with_symbols && !find_names(build)) || pending->failed)
		return false;
	build->trailer.string_bytes = op_index_strings_next(&build->strings);
	build->trailer.function_count = (uint32_t)build->functions.count;
	build->trailer.object_count = (uint32_t)build->objects.count;
	op_index_write_last(&build->writer, pending->data, pending->size);
	op_index_write_last(&build->writer, build->functions.items,
	                    build->functions.count * sizeof(*build->functions.items));
	op_index_write_last(&build->writer, build->objects.items,
	                    build->objects.count * sizeof(*build->objects.items));
	return true;
}

/* Returns false when out of memory, and perhaps once the writer has failed. */
static bool write_pieces(struct build *build, uint32_t wanted)
{
	const bool for_stacks = wanted & (OP_INDEX_UNWIND | OP_INDEX_CALLS);
	const bool lacks_symbols = wanted & OP_INDEX_SYMBOLS && !build->symbols.has_symtab;

	if (wanted && (!op_go_frames_add(&build->frames, &build->input->image, &build->go) ||
	               !op_eh_frame_read(&build->frames, build->input)))
		return false;
	op_elf_release(&build->input->image);
	if ((lacks_symbols || for_stacks) && !derive_rules(build, wanted))
		return false;
	const bool with_rows = wanted & OP_INDEX_UNWIND || (for_stacks && build->has_large_gaps);

	return (!with_rows || write_rows(build)) &&
	       (!for_stacks || write_calls(build, wanted & OP_INDEX_CALLS)) &&
	       write_names(build, wanted & OP_INDEX_SYMBOLS);
}

static struct op_index_trailer describe(const struct build *build)
{
	const struct op_input *input = build->input;
	const struct op_elf *image = &input->image;
	const bool has_source =
		build->go.count || op_elf_has_dwarf(image) || op_elf_has_dwarf(&input->debug);
	GElf_Shdr section;
	struct op_index_trailer trailer = {
		.magic = OP_INDEX_MAGIC,
		.machine = image->header.e_machine,
		.build_id = image->build_id,
		.flags = (build->symbols.has_symtab ? OP_INDEX_HAS_SYMTAB : 0) |
		         (input->debug.handle ? OP_INDEX_DEBUG_MATCHED : 0) |
		         (op_elf_section(image, ".go.buildinfo", &section) ? OP_INDEX_GO : 0) |
		         (has_source ? OP_INDEX_HAS_SOURCE : 0),
	};

	for (uint32_t i = 0; i < image->segment_count; i++)
		trailer.data_end = MAX(trailer.data_end,
		                       image->segments[i].p_offset + image->segments[i].p_memsz);
	return trailer;
}

int op_worker_index(struct op_input *input, uint32_t wanted, int output, struct op_error *err)
{
	CLEANUP(free_build) struct build build = { input, .writer = { output } };

	if (wanted & OP_INDEX_SYMBOLS && !input->debug.handle)
		op_input_open_mini(input);
	const int result = op_symbol_walk_begin(&build.symbols, input, err);

	if (result < 0)
		return result;
	build.strings.writer = &build.writer;
	build.go = op_go_table_find(&input->image);
	build.trailer = describe(&build);
	if (!write_pieces(&build, wanted) && !build.writer.failure)
		return op_fail(err, OP_WORKER_OVER_MEMORY,
		               "indexing it needs more than the limit on memory");
	op_index_write(&build.writer, &build.trailer, sizeof(build.trailer));
	return build.writer.failure ? op_worker_fail_to_write(build.writer.failure, err) : 0;
}
