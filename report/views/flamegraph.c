/*
 * `flamegraph.svg` and `diff.svg`. Each holds every box as compact data, from which flamegraph.js
 * draws those that are wide enough at each zoom, and a drawing of the first view for viewers that
 * run no script. Names are only ever XML text: none is part of the script, a style or an attribute.
 */
#include <inttypes.h>

#include "report/changes.h"
#include "report/format.h"
#include "report/notes.h"
#include "report/views/flame_layout.h"
#include "report/views/views.h"

/* In pixels; flamegraph.js has the same. */
enum {
	WIDTH = 1200,
	MARGIN = 10,
	ROW = 17,
	FOOTER = 28,
	DRAWN_MAX = 6000,
	NOTE_COLUMNS = 160,
	/* XML parsers refuse text nodes of ten megabytes. */
	CHUNK_BYTES = 1 << 20,
};
static const double character_width = 7.25;

static const char script[] = {
#include "report/flamegraph.inc"
	0
};

struct drawing {
	const struct op_symbolized_profile *profile;
	struct op_flames flames;
	struct op_text *text;
	struct op_text scratch;
	size_t chunk_start;
	bool is_diff;
	struct op_changes changes;
	double largest_change;
};

static void drawing_free(struct drawing *drawing)
{
	op_flames_free(&drawing->flames);
	op_text_free(&drawing->scratch);
	op_changes_free(&drawing->changes);
}

/* Appends at most `max` characters of text that is already escaped as a name. Returns the rest. */
static const char *format_xml(struct op_text *text, const char *at, size_t max)
{
	for (; *at && ((*at & 0xc0) == 0x80 || max--); at++) {
		if (*at == '<')
			op_text_add(text, "&lt;");
		else if (*at == '>')
			op_text_add(text, "&gt;");
		else if (*at == '&')
			op_text_add(text, "&amp;");
		else
			op_text_char(text, *at);
	}
	return at;
}

/* Returns whether all of it fitted. */
static bool format_name(struct drawing *drawing, const char *name, size_t max)
{
	drawing->scratch.size = 0;
	op_format_name(&drawing->scratch, name, "");
	return !*format_xml(drawing->text, op_text_string(&drawing->scratch), max);
}

/* A function keeps its colour from graph to graph. */
static void format_colour(struct op_text *text, enum op_flame_kind kind, const char *name)
{
	static const struct {
		uint8_t min[3];
		uint8_t range[3];
	} palettes[] = {
		[OP_FLAME_USER] = { { 240, 140, 70 }, { 15, 70, 30 } },
		[OP_FLAME_KERNEL] = { { 110, 165, 225 }, { 45, 40, 30 } },
		[OP_FLAME_JIT] = { { 100, 190, 100 }, { 55, 35, 35 } },
		[OP_FLAME_RUNNABLE] = { { 245, 105, 115 }, { 1, 1, 1 } },
		[OP_FLAME_BLOCKED] = { { 140, 135, 215 }, { 1, 1, 1 } },
		[OP_FLAME_OTHER] = { { 200, 196, 190 }, { 1, 1, 1 } },
	};
	const uint64_t hash = op_hash_bytes(name, strlen(name));

	op_text_char(text, '#');
	for (size_t i = 0; i < 3; i++)
		op_text_printf(text, "%02x",
		               palettes[kind].min[i] + (unsigned)((hash >> 16 * i & 0xffff) %
		                                                  palettes[kind].range[i]));
}

/* From -1, a deep blue, through 0, grey, to 1, a deep red. */
static void format_change_colour(struct op_text *text, double change)
{
	const unsigned pale = (unsigned)(205 - 115 * __builtin_fabs(change));

	if (change > 0)
		op_text_printf(text, "#ff%02x%02x", pale, pale);
	else if (change < 0)
		op_text_printf(text, "#%02x%02xff", pale, pale + 25);
	else
		op_text_add(text, "#dddbd7");
}

static const struct op_change *change_of(const struct drawing *drawing,
                                         const struct op_group_key *key)
{
	return key->image ? op_changes_find(&drawing->changes, key->name, key->image) : NULL;
}

static void format_fill(struct drawing *drawing, const struct op_group_key *key)
{
	const struct op_change *change = change_of(drawing, key);

	if (!drawing->is_diff)
		format_colour(drawing->text, (enum op_flame_kind)key->number, key->name);
	else if (!change || op_change_is_noise(change))
		format_change_colour(drawing->text, 0);
	else
		format_change_colour(drawing->text,
		                     op_change_of(change->self) / drawing->largest_change);
}

/* Appends what a tooltip has after "in": the image, and in a diff the function's change. */
static void format_image(struct drawing *drawing, const struct op_group_key *key)
{
	const struct op_change *change = change_of(drawing, key);

	format_name(drawing, op_short_image(key->image), SIZE_MAX);
	if (!change || op_change_of(change->self) == 0)
		return;
	op_text_add(drawing->text, ", self ");
	op_format_change(drawing->text, op_symbolized_counter(drawing->profile)->unit,
	                 change->self);
	op_text_add(drawing->text, op_change_is_noise(change) ? ", within noise" : "");
}

static void start_line(struct drawing *drawing, const char *class, bool first)
{
	if (!first && drawing->text->size - drawing->chunk_start < CHUNK_BYTES) {
		op_text_char(drawing->text, '\n');
		return;
	}
	op_text_printf(drawing->text, "%s<metadata class=\"%s\">", first ? "" : "</metadata>\n",
	               class);
	drawing->chunk_start = drawing->text->size;
}

/* Names, from key 1: colour, image, name. Boxes: depth, key, samples, and weight if needed. */
static void format_data(struct drawing *drawing, uint64_t period)
{
	const struct op_flames *flames = &drawing->flames;
	struct op_text *text = drawing->text;

	for (uint32_t id = 1; id <= flames->keys.list.count; id++) {
		const struct op_group_key *key = op_group_keys_at(&flames->keys, id);

		start_line(drawing, "names", id == 1);
		format_fill(drawing, key);
		op_text_char(text, '\t');
		if (key->image)
			format_image(drawing, key);
		op_text_char(text, '\t');
		format_name(drawing, key->name, SIZE_MAX);
	}
	op_text_add(text, "</metadata>\n");
	for (size_t i = 0; i < flames->boxes.count; i++) {
		const struct op_flame *box = &flames->boxes.items[i];
		const uint64_t fields[] = { box->depth, box->key, box->samples, box->weight };

		start_line(drawing, "boxes", i == 0);
		for (size_t at = 0; at < (box->weight == box->samples * period ? 3 : 4); at++) {
			if (at)
				op_text_char(text, ' ');
			op_text_decimal(text, fields[at]);
		}
	}
	op_text_add(text, "</metadata>\n");
}

static void format_box(struct drawing *drawing, const struct op_group_key *key,
                       const struct op_flame *box, uint64_t start, uint32_t y)
{
	const struct op_symbolized_profile *profile = drawing->profile;
	struct op_text *text = drawing->text;
	const double scale = (WIDTH - 2 * MARGIN) / (double)MAX(profile->total.weight, 1);
	const double x = MARGIN + (double)start * scale;
	const double width = (double)box->weight * scale;

	op_text_add(text, "<g><title>");
	format_name(drawing, key ? key->name : "narrower frames", SIZE_MAX);
	if (key && key->image) {
		op_text_add(text, " in ");
		format_image(drawing, key);
	}
	op_text_add(text, " (");
	op_format_counted(text, box->samples, "sample");
	op_text_add(text, ", ");
	op_format_amount(text, op_symbolized_counter(profile)->unit, box->weight);
	op_text_printf(text,
	               ", %.2f%%)</title><rect x=\"%.1f\" y=\"%u\" width=\"%.1f\" height=\"%d\" "
	               "fill=\"",
	               op_percent(box->weight, profile->total.weight), x, y, MAX(width - 0.5, 0.3),
	               ROW - 1);
	if (key)
		format_fill(drawing, key);
	else
		op_text_add(text, "#e4e2de");
	op_text_add(text, "\"/>");
	if (key && width > 6 + 3 * character_width) {
		op_text_printf(text, "<text x=\"%.1f\" y=\"%u\">", x + 3, y + 12);
		if (!format_name(drawing, key->name, (size_t)((width - 6) / character_width) - 1))
			op_text_add(text, "\u2026");
		op_text_add(text, "</text>");
	}
	op_text_add(text, "</g>\n");
}

static void format_boxes(struct drawing *drawing, const struct op_flames *flames, uint32_t root_y)
{
	const struct op_symbolized_profile *profile = drawing->profile;
	uint64_t starts[OP_SYMBOLIZED_MAX_DEPTH + 2] = { 0 };

	format_box(drawing, &(struct op_group_key){ "all", .number = OP_FLAME_OTHER },
	           &(struct op_flame){ .samples = profile->total.samples,
	                               .weight = profile->total.weight },
	           0, root_y);
	for (size_t i = 0; i < flames->boxes.count; i++) {
		const struct op_flame *box = &flames->boxes.items[i];

		format_box(drawing,
		           box->key ? op_group_keys_at(&drawing->flames.keys, box->key) : NULL, box,
		           starts[box->depth], root_y - (box->depth + 1) * ROW);
		starts[box->depth + 1] = starts[box->depth];
		starts[box->depth] += box->weight;
	}
}

/* Appends the title, the legend and the notes. Returns their height. */
static uint32_t format_heading(struct op_text *text, const char *title, struct op_text *notes,
                               enum op_unit unit, bool is_diff)
{
	static const char *const changes[] = { "less", "noise", "more" };
	static const char *const keys[] = {
		[OP_FLAME_USER] = "user",       [OP_FLAME_KERNEL] = "kernel",
		[OP_FLAME_JIT] = "JIT",         [OP_FLAME_RUNNABLE] = "runnable",
		[OP_FLAME_BLOCKED] = "blocked",
	};
	const enum op_flame_kind last = is_diff || !op_unit_has_waits(unit) ? OP_FLAME_JIT
	                                : unit == OP_UNIT_WALL_NS           ? OP_FLAME_BLOCKED
	                                                                    : OP_FLAME_RUNNABLE;
	uint32_t y = 70;
	size_t at = 0;

	op_text_printf(text, "<g id=\"heading\">\n<text id=\"title\" x=\"%d\" y=\"22\">", MARGIN);
	format_xml(text, title, SIZE_MAX);
	op_text_add(text, "</text>\n");
	for (enum op_flame_kind kind = 0; kind <= last; kind++) {
		const int x = MARGIN + (last > OP_FLAME_JIT ? 90 : 76) * (int)kind;

		op_text_printf(text, "<rect x=\"%d\" y=\"37\" width=\"12\" height=\"12\" fill=\"",
		               x);
		if (is_diff)
			format_change_colour(text, (double)kind - 1);
		else
			format_colour(text, kind, keys[kind]);
		op_text_printf(text, "\"/><text x=\"%d\" y=\"47\">%s</text>\n", x + 17,
		               is_diff ? changes[kind] : keys[kind]);
	}
	for (const char *note; (note = op_next_note(notes, &at));) {
		for (; *note; y += ROW) {
			const char *blank = strlen(note) > NOTE_COLUMNS
			                            ? memrchr(note, ' ', NOTE_COLUMNS)
			                            : NULL;

			op_text_printf(text, "<text class=\"note\" x=\"%d\" y=\"%u\">", MARGIN, y);
			note = format_xml(text, note,
			                  blank ? (size_t)(blank - note) + 1 : NOTE_COLUMNS);
			op_text_add(text, "</text>\n");
		}
	}
	op_text_add(text, "</g>\n");
	return y - 8;
}

static void format_start(struct op_text *text, const char *title, uint32_t height)
{
	op_text_printf(text,
	               "<?xml version=\"1.0\" encoding=\"UTF-8\"?>\n"
	               "<svg xmlns=\"http://www.w3.org/2000/svg\" width=\"%d\" height=\"%u\" "
	               "viewBox=\"0 0 %d %u\">\n<title>",
	               WIDTH, height, WIDTH, height);
	format_xml(text, title, SIZE_MAX);
	op_text_add(text, "</title>\n<style>\n"
	                  "text { font: 12px \"DejaVu Sans Mono\", Menlo, Consolas, monospace; "
	                  "fill: #1c1c1c; white-space: pre }\n"
	                  "#title { font: bold 15px sans-serif }\n"
	                  ".note { fill: #9a3412 }\n"
	                  "#boxes text { pointer-events: none }\n"
	                  ".live #boxes g, #reset { cursor: pointer }\n"
	                  "#boxes g:hover rect { stroke: #1c1c1c }\n"
	                  "#reset { fill: #1d4ed8; text-decoration: underline }\n"
	                  "</style>\n<rect width=\"100%\" height=\"100%\" fill=\"#fff\"/>\n");
}

static bool make_notes(struct op_text *notes, const struct drawing *drawing)
{
	if (drawing->is_diff)
		op_format_diff_notes(notes, "", drawing->profile, &drawing->changes);
	else
		op_format_notes(notes, "", drawing->profile);
	if (drawing->changes.count)
		op_text_add(notes, "Widths are those after; colour is the change in the function's "
		                   "self time. Only diff lists functions that are gone.\n");
	op_format_depth_note(notes, "", drawing->profile);
	if (drawing->flames.min)
		op_text_printf(
			notes,
			"Merged: frames under %.2g%% of the profile are not named or searched; "
			"folded and pprof have them all.\n",
			op_percent(drawing->flames.min, drawing->profile->total.weight));
	return !notes->failed;
}

/* Selects the boxes that are wide enough to see before any zoom. */
static bool make_first_view(struct op_flames *first, const struct drawing *drawing)
{
	const uint64_t min = drawing->profile->total.weight / WIDTH + 1;
	uint32_t deepest = UINT32_MAX;

	/* What lies above a narrow box would only be pruned, and is most of a large graph. */
	for (size_t i = 0; i < drawing->flames.boxes.count; i++) {
		const struct op_flame box = drawing->flames.boxes.items[i];

		if (box.depth > deepest)
			continue;
		if (!OP_VECTOR_PUSH(&first->boxes, box))
			return false;
		deepest = box.weight < min ? box.depth : UINT32_MAX;
	}
	op_flames_prune(first, min, DRAWN_MAX);
	return true;
}

static bool find_changes(struct drawing *drawing)
{
	const struct op_changes *changes = &drawing->changes;

	if (!drawing->is_diff || !op_has_base(drawing->profile))
		return true;
	if (!op_changes_make(&drawing->changes, drawing->profile))
		return false;
	for (size_t i = 0; i < changes->count; i++)
		drawing->largest_change = MAX(drawing->largest_change,
		                              __builtin_fabs(op_change_of(changes->list[i].self)));
	return true;
}

static bool render(const struct op_symbolized_profile *profile, struct op_text *text, bool is_diff)
{
	CLEANUP(drawing_free)
	struct drawing drawing = { .profile = profile, .text = text, .is_diff = is_diff };
	AUTO_FLAMES struct op_flames first = { 0 };
	AUTO_TEXT struct op_text title = { 0 };
	AUTO_TEXT struct op_text notes = { 0 };
	AUTO_TEXT struct op_text heading = { 0 };
	uint32_t rows = profile->total.samples > 0;

	op_format_title(&title, profile);
	if (!find_changes(&drawing) || !op_flames_make(&drawing.flames, profile) ||
	    !make_notes(&notes, &drawing) || !make_first_view(&first, &drawing))
		return false;
	for (size_t i = 0; i < first.boxes.count; i++)
		rows = MAX(rows, first.boxes.items[i].depth + 2);
	const uint32_t top = format_heading(&heading, op_text_string(&title), &notes,
	                                    op_symbolized_counter(profile)->unit, is_diff);

	format_start(text, op_text_string(&title), top + rows * ROW + FOOTER);
	op_text_add(text, op_text_string(&heading));
	if (profile->total.samples) {
		const uint64_t period = profile->total.weight / profile->total.samples;

		op_text_printf(text,
		               "<g id=\"boxes\" data-top=\"%u\" data-period=\"%" PRIu64
		               "\" data-unit=\"%s\">\n",
		               top, period,
		               op_symbolized_counter(profile)->unit == OP_UNIT_EVENTS ? "events"
		                                                                      : "ns");
		format_boxes(&drawing, &first, top + (rows - 1) * ROW);
		op_text_add(text, "</g>\n");
		format_data(&drawing, period);
		op_text_printf(text, "<script><![CDATA[\n%s]]></script>\n", script);
	}
	op_text_add(text, "</svg>\n");
	return !title.failed && !heading.failed && !drawing.scratch.failed;
}

bool op_render_flamegraph(const struct op_symbolized_profile *profile, struct op_text *text)
{
	return render(profile, text, false);
}

bool op_render_diff_flamegraph(const struct op_symbolized_profile *profile, struct op_text *text)
{
	return render(profile, text, true);
}
