/* `diff`: functions by the change in their own time, the largest first. */
#include "report/changes.h"
#include "report/format.h"
#include "report/views/columns.h"
#include "report/views/views.h"

static double size_of(const uint64_t weights[OP_SIDES])
{
	return __builtin_fabs(op_change_of(weights));
}

static int largest_first(const void *left, const void *right)
{
	const struct op_change *a = left;
	const struct op_change *b = right;

	if (size_of(a->self) != size_of(b->self))
		return size_of(a->self) < size_of(b->self) ? 1 : -1;
	if (size_of(a->total) != size_of(b->total))
		return size_of(a->total) < size_of(b->total) ? 1 : -1;
	return strcmp(a->name, b->name) ?: strcmp(a->image, b->image);
}

static bool format_row(struct op_text *text, const struct op_change *change, bool is_time,
                       bool knows_noise, int image_width)
{
	const double unit = is_time ? NS_PER_MS : 1;
	const int decimals = is_time ? 2 : 0;
	AUTO_TEXT struct op_text relative = { 0 };

	op_format_relative_change(&relative, change->self);
	op_text_printf(text, "%+11.*f %8s  %-5s %11.*f %11.*f %+11.*f  ", decimals,
	               op_change_of(change->self) / unit, op_text_string(&relative),
	               !knows_noise                 ? "?"
	               : op_change_is_noise(change) ? "~"
	                                            : "!",
	               decimals, (double)change->self[OP_BEFORE] / unit, decimals,
	               (double)change->self[OP_AFTER] / unit, decimals,
	               op_change_of(change->total) / unit);
	op_format_image_cell(text, change->image, image_width);
	op_text_add(text, "  ");
	op_format_name(text, change->name, "");
	op_text_char(text, '\n');
	return !relative.failed;
}

bool op_render_diff(const struct op_symbolized_profile *profile, struct op_text *text)
{
	const bool is_time = op_symbolized_counter(profile)->unit != OP_UNIT_EVENTS;
	AUTO_CHANGES struct op_changes changes = { 0 };

	if (op_has_base(profile) && !op_changes_make(&changes, profile))
		return false;
	op_format_diff_notes(text, "# ", profile, &changes);
	if (!changes.count)
		return true;
	const int width = MAX(op_image_column_width(profile), op_image_column_width(profile->base));

	op_text_printf(text,
	               "# Columns: the function's own %s; `total` is the change with all that it "
	               "calls. %s.\n"
	               "#    change  percent  noise      before       after       total  %-*s  "
	               "symbol\n",
	               is_time ? "milliseconds" : profile->saved_unit ?: "events", changes.knows_noise ? "~ is within sampling noise, ! beyond it" : "The noise is not known, since a file does not tell how it was sampled", width, "image");
	qsort(changes.list, changes.count, sizeof(*changes.list), largest_first);
	for (size_t i = 0; i < changes.count; i++)
		if (!format_row(text, &changes.list[i], is_time, changes.knows_noise, width))
			return false;
	return true;
}
