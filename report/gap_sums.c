#include "report/gap_sums.h"

#include "report/format.h"
#include "report/notes.h"

#define OF_THE_PROFILE "% of the profile"
#define TOO_SMALL "under 0.01"
/* A sum's weights have fractions, so its shares are counted in this many parts. */
#define PARTS 1e12

/* TOPIC: PERCENT% of the profile[, in FILES]: CAUSE. */
struct sentence {
	int kind;
	int topic_size;
	double percent;
	const char *files; /* with what leads up to them */
	int files_size;
	const char *cause; /* likewise */
};

static bool parse(const char *note, struct sentence *parts)
{
	*parts = (struct sentence){ op_gap_kind_of_note(note), (int)strcspn(note, ":") + 1 };
	const char *share = note + parts->topic_size;
	char *end;

	if (parts->kind < 0 || *share++ != ' ' || !op_ends_with(note, "."))
		return false;
	if (op_starts_with(share, TOO_SMALL))
		share += strlen(TOO_SMALL);
	else if ((parts->percent = strtod(share, &end)) > 0 && parts->percent <= 100)
		share = end;
	else
		return false;
	if (!op_starts_with(share, OF_THE_PROFILE))
		return false;
	parts->files = share + strlen(OF_THE_PROFILE);
	parts->cause = strstr(parts->files, ": ");
	parts->files_size = parts->cause ? (int)(parts->cause - parts->files) : 0;
	return parts->cause;
}

void op_gap_sums_free(struct op_gap_sums *sums)
{
	while (sums->count)
		free(sums->items[--sums->count].heaviest);
}

bool op_gap_sums_add(struct op_gap_sums *sums, const char *note, uint64_t whole)
{
	struct op_gap_sum *sum = sums->items;
	struct sentence new;
	struct sentence old;

	if (!parse(note, &new))
		return false;
	const double weight = new.percent / 100 * (double)whole;

	for (; sum < sums->items + sums->count; sum++)
		if (parse(sum->heaviest, &old) && old.kind == new.kind &&
		    !strcmp(old.cause, new.cause))
			break;
	const bool is_first = sum == sums->items + sums->count;
	AUTO_FREE char *copy = strdup(note);

	if (!copy || sum == sums->items + ARRAY_SIZE(sums->items))
		return false;
	if (is_first)
		sums->items[sums->count++] = (struct op_gap_sum){ 0 };
	else
		sum->files_differ |= old.files_size != new.files_size ||
		                     memcmp(old.files, new.files, (size_t) new.files_size) != 0;
	if (is_first || weight > sum->heaviest_weight) {
		free(sum->heaviest);
		sum->heaviest = TAKE(copy);
		sum->heaviest_weight = weight;
	}
	sum->weight += weight;
	return true;
}

static int by_kind_then_heaviest(const void *a, const void *b)
{
	const struct op_gap_sum *first = a;
	const struct op_gap_sum *second = b;

	return op_gap_kind_of_note(first->heaviest) - op_gap_kind_of_note(second->heaviest)
	               ?: (first->weight < second->weight) - (first->weight > second->weight);
}

/* Where the notes name different files, those of the heaviest stand as examples. */
static void format_files(struct op_text *text, const struct sentence *parts, bool are_examples)
{
	const char *in = memmem(parts->files, (size_t)parts->files_size, "in ", strlen("in "));

	if (are_examples && in)
		op_text_printf(text, ", as %.*s", (int)(parts->cause - in), in);
	else
		op_text_bytes(text, parts->files, (size_t)parts->files_size);
}

bool op_gap_sums_note(struct op_gap_sums *sums, struct op_symbolized_profile *sum)
{
	const double whole = (double)MAX(sum->total.weight, 1);

	qsort(sums->items, sums->count, sizeof(*sums->items), by_kind_then_heaviest);
	for (const struct op_gap_sum *gap = sums->items; gap < sums->items + sums->count; gap++) {
		AUTO_TEXT struct op_text text = { 0 };
		struct sentence parts;

		if (!parse(gap->heaviest, &parts))
			continue;
		op_text_printf(&text, "%.*s ", parts.topic_size, gap->heaviest);
		op_format_share(&text, (uint64_t)MAX(MIN(gap->weight / whole, 1) * PARTS, 1),
		                (uint64_t)PARTS);
		op_text_add(&text, " of the profile");
		format_files(&text, &parts, gap->files_differ);
		op_text_add(&text, parts.cause);
		if (text.failed || !op_symbolized_add_note(sum, op_text_string(&text)))
			return false;
	}
	return true;
}
