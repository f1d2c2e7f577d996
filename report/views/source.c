/* `source`: the lines of the hottest functions, or of those that the profile was narrowed to. */
#include "report/format.h"
#include "report/group_keys.h"
#include "report/views/columns.h"
#include "report/views/views.h"
#include "report/waits.h"

enum {
	FUNCTIONS_MAX = 10, /* with lines, and as many without */
	CONTEXT_LINES = 4,
	LINE_BYTES_MAX = 240,
	TAB_WIDTH = 8,
};

/* Of a function or a line. `self` includes the code that was inlined into it. */
struct share {
	const struct op_group_key *key;
	uint64_t self;
	uint64_t total;
	size_t last_sample; /* the last to add to them, from 1, so that recursion counts once */
};

struct shares {
	struct op_group_keys keys;
	struct share *list; /* sorted, once they are summed */
	size_t count;
};

#define AUTO_SHARES CLEANUP(shares_free)

static void shares_free(struct shares *shares)
{
	op_group_keys_free(&shares->keys);
	free(shares->list);
}

static struct op_group_key by_function(const struct op_symbolized_mapping *mapping,
                                       const struct op_symbolized_function *function,
                                       uint32_t line UNUSED)
{
	return (struct op_group_key){ function->name, mapping->path, .number = function->is_focus };
}

static struct op_group_key by_line(const struct op_symbolized_mapping *mapping,
                                   const struct op_symbolized_function *function, uint32_t line)
{
	return (struct op_group_key){ function->name, mapping->path, line ? function->file : NULL,
		                      line };
}

static void add_sample(struct share *list, const uint32_t *ids, const struct op_waits *waits,
                       size_t index)
{
	const struct op_symbolized_profile *profile = waits->profile;
	const struct op_symbolized_sample *sample = &profile->samples.items[index];
	const struct op_symbolized_stack stack = op_symbolized_stack(profile, sample->stack);
	const struct op_self self = stack.count ? op_self_of(waits, stack) : (struct op_self){ 0 };

	for (uint32_t at = 0; at < stack.count; at++) {
		const struct op_symbolized_location *location =
			op_symbolized_location(profile, stack.locations[at]);

		for (uint32_t i = 0; i < location->line_count; i++) {
			struct share *share = &list[ids[location->first_line + i] - 1];

			if (share->last_sample == index + 1)
				continue;
			share->last_sample = index + 1;
			share->total += sample->weight;
			if (at == self.location && location->first_line + i >= self.line)
				share->self += sample->weight;
		}
	}
}

static bool sum_shares(struct shares *shares, const struct op_symbolized_profile *profile,
                       op_frame_key *key, int (*order)(const void *, const void *))
{
	AUTO_FREE uint32_t *ids = op_group_frames(&shares->keys, profile, key);
	AUTO_WAITS struct op_waits waits = { 0 };

	shares->count = shares->keys.list.count;
	if (!ids || !op_waits_open(&waits, profile) ||
	    !(shares->list = calloc(shares->count + 1, sizeof(*shares->list))))
		return false;
	for (size_t i = 0; i < shares->count; i++)
		shares->list[i].key = &shares->keys.list.items[i];
	for (size_t i = 0; i < profile->samples.count; i++)
		add_sample(shares->list, ids, &waits, i);
	qsort(shares->list, shares->count, sizeof(*shares->list), order);
	return true;
}

static int in_key_order(const void *left, const void *right)
{
	return op_group_key_compare(((const struct share *)left)->key,
	                            ((const struct share *)right)->key);
}

static int focus_then_hottest(const void *left, const void *right)
{
	const struct share *a = left;
	const struct share *b = right;

	if (a->key->number != b->key->number)
		return a->key->number ? -1 : 1;
	if (a->self != b->self && !a->key->number)
		return a->self < b->self ? 1 : -1;
	if (a->total != b->total)
		return a->total < b->total ? 1 : -1;
	return in_key_order(a, b);
}

/* Escapes as a name is, but expands tabs and leaves backslashes, so that code reads as code. */
static void format_code(struct op_text *text, const char *code, size_t length)
{
	const size_t start = text->size;
	char copy[LINE_BYTES_MAX + 1] = "";
	size_t kept = MIN(length - (length && code[length - 1] == '\r'), LINE_BYTES_MAX);

	while (kept && (code[kept] & 0xc0) == 0x80)
		kept--;
	memcpy(copy, code, kept);
	for (char *at = copy; *at;) {
		char *end = at + strcspn(at, "\t\\");
		const char special = *end;

		*end = '\0';
		op_text_escaped(text, at, "");
		if (special == '\t')
			op_text_printf(text, "%*s",
			               TAB_WIDTH - (int)((text->size - start) % TAB_WIDTH), "");
		else if (special)
			op_text_char(text, special);
		at = end + (special != '\0');
	}
	op_text_add(text, length > LINE_BYTES_MAX + 1 ? "...\n" : "\n");
}

/* A place in a file's text, which only moves forward. */
struct place {
	const char *at; /* "" at the end, and if there is no text */
	uint64_t line;
};

static void move_to(struct place *place, uint64_t line)
{
	for (; place->line < line && *place->at; place->line++) {
		place->at = strchrnul(place->at, '\n');
		place->at += *place->at != '\0';
	}
}

static void format_line(struct op_text *text, const struct place *place, uint64_t line,
                        const struct share *share, uint64_t total)
{
	if (share)
		op_text_printf(text, "%6.2f%% %6.2f%%", op_percent(share->self, total),
		               op_percent(share->total, total));
	else
		op_text_printf(text, "%15s", "");
	op_text_printf(text, " %6u%s", (unsigned)line,
	               *place->at && *place->at != '\n' ? "  " : "");
	format_code(text, place->at, strcspn(place->at, "\n"));
}

static void format_context(struct op_text *text, struct place *place, uint64_t from, uint64_t end)
{
	for (uint64_t line = from; line < end; line++) {
		move_to(place, line);
		if (*place->at)
			format_line(text, place, line, NULL, 0);
	}
}

/* `lines` are of one function in one file, in order. */
static void format_file(struct op_text *text, const struct op_symbolized_profile *profile,
                        const struct share *lines, size_t count)
{
	const struct op_symbolized_source *source = op_symbolized_source(profile, lines->key->file);
	const char *problem = source ? source->problem : "was not read: there are too many files";
	struct place place = { source && source->text ? source->text : "", 1 };
	uint64_t next = 1;

	place.at += op_starts_with(place.at, "\xef\xbb\xbf") ? 3 : 0;
	struct place end = place;

	move_to(&end, lines[count - 1].key->number);
	if (!problem && !*end.at)
		problem = "is shorter than the program says, so it is another version";
	op_text_add(text, "# ");
	op_format_name(text, lines->key->file, "");
	op_text_printf(text, "%s%s\n", problem ? " " : "", problem ?: "");
	for (size_t i = 0; i < count; i++) {
		const uint64_t line = lines[i].key->number;
		const uint64_t from = line > next + CONTEXT_LINES + 1 ? line - CONTEXT_LINES : next;

		if (i && from > next && *place.at)
			op_text_printf(text, "%22s\n", "...");
		format_context(text, &place, from, line);
		move_to(&place, line);
		format_line(text, &place, line, &lines[i], profile->total.weight);
		next = MIN(line + CONTEXT_LINES + 1,
		           i + 1 < count ? lines[i + 1].key->number : UINT64_MAX);
		format_context(text, &place, line + 1, next);
	}
}

/* Returns the first of the sorted lines that is not before the function's first with a file. */
static const struct share *first_line_of(const struct shares *lines, const struct share *function)
{
	const struct op_group_key key = { function->key->name, function->key->image, "" };
	size_t low = 0;

	for (size_t high = lines->count; low < high;) {
		const size_t middle = low + (high - low) / 2;

		if (op_group_key_compare(lines->list[middle].key, &key) < 0)
			low = middle + 1;
		else
			high = middle;
	}
	return &lines->list[low];
}

/* The list ends with a share that has no key, and a profile stores each string once. */
static bool is_of(const struct share *line, const struct share *function)
{
	return line->key && line->key->name == function->key->name &&
	       line->key->image == function->key->image;
}

static void format_function(struct op_text *text, const struct op_symbolized_profile *profile,
                            const struct share *function, const struct share *line)
{
	op_text_add(text, "\n# ");
	op_format_name(text, function->key->name, "");
	op_text_add(text, " in ");
	op_format_name(text, op_short_image(function->key->image), "");
	op_text_printf(text, ": %.2f%% self, %.2f%% total%s\n",
	               op_percent(function->self, profile->total.weight),
	               op_percent(function->total, profile->total.weight),
	               is_of(line, function) ? "" : "; no lines are known");
	for (size_t count; is_of(line, function); line += count) {
		for (count = 1;
		     is_of(&line[count], function) && line[count].key->file == line->key->file;)
			count++;
		format_file(text, profile, line, count);
	}
}

bool op_render_source(const struct op_symbolized_profile *profile, struct op_text *text)
{
	AUTO_SHARES struct shares functions = { 0 };
	AUTO_SHARES struct shares lines = { 0 };
	size_t shown[2] = { 0 }; /* without lines, and with */
	size_t left_out = 0;

	op_format_heading(text, profile);
	if (!profile->total.samples)
		return true;
	if (!sum_shares(&functions, profile, by_function, focus_then_hottest) ||
	    !sum_shares(&lines, profile, by_line, in_key_order))
		return false;
	op_text_add(text, "# self%  total%   line  source\n");
	for (size_t i = 0; i < functions.count; i++) {
		const struct share *function = &functions.list[i];

		if (profile->has_focus ? !function->key->number : !function->self)
			break;
		const struct share *line = first_line_of(&lines, function);

		if (shown[true] < FUNCTIONS_MAX && shown[is_of(line, function)]++ < FUNCTIONS_MAX)
			format_function(text, profile, function, line);
		else
			left_out++;
	}
	if (left_out) {
		op_text_add(text, "\n# Not shown: ");
		op_format_counted(text, left_out, "more function");
		op_text_add(text, "; narrow by function= to see one.\n");
	}
	return true;
}
