#include "report/changes.h"

#include "report/format.h"
#include "report/notes.h"
#include "report/stolen.h"
#include "report/waits.h"

/* What the stack of a short wait stands for, as sources/bpf/waits.bpf.h draws them. */
#define WAIT_PERIOD_NS NS_PER_MS

/*
 * Samples fall as a Poisson process does; with a period of 1, every event is seen. A long wait is
 * one sample however long it is, and a profile does not tell which were timed and which drawn.
 */
static double variance_of(const struct op_symbolized_profile *profile,
                          const struct op_symbolized_sample *sample)
{
	const struct op_counter_stats *counter = op_symbolized_counter(profile);
	const uint64_t period = counter->rate ? NS_PER_SEC / counter->rate : counter->period;
	const double weight = (double)sample->weight;

	if (op_unit_has_waits(counter->unit))
		return weight * (double)MAX(period, WAIT_PERIOD_NS);
	return sample->samples && sample->weight > sample->samples
	               ? weight * (weight / (double)sample->samples - 1)
	               : 0;
}

static void add_sample(struct op_changes *changes, const struct op_waits *waits, enum op_side side,
                       const struct op_symbolized_sample *sample)
{
	const struct op_matching *matching = &changes->matching;
	const struct op_symbolized_stack stack = op_symbolized_stack(waits->profile, sample->stack);
	const size_t number = ++changes->all.last_sample;
	const struct op_self self = stack.count ? op_self_of(waits, stack) : (struct op_self){ 0 };
	const double variance = changes->knows_noise ? variance_of(waits->profile, sample) : 0;

	changes->all.self[side] += sample->weight;
	changes->all.variance += variance;
	for (uint32_t at = 0; at < stack.count; at++) {
		const struct op_symbolized_location *location =
			op_symbolized_location(waits->profile, stack.locations[at]);
		const uint32_t end = location->first_line + location->line_count;

		for (uint32_t line = location->first_line; line < end; line++) {
			struct op_change *change =
				&changes->list[matching->row_of[matching->by_line[side][line]] - 1];

			if (at == self.location && line == self.line) {
				change->self[side] += sample->weight;
				change->variance += variance;
			}
			change->total[side] += change->last_sample == number ? 0 : sample->weight;
			change->last_sample = number;
		}
	}
}

static bool sum_side(struct op_changes *changes, const struct op_symbolized_profile *profile,
                     enum op_side side)
{
	AUTO_WAITS struct op_waits waits = { 0 };

	if (!op_waits_open(&waits, profile))
		return false;
	for (size_t i = 0; i < profile->samples.count; i++)
		add_sample(changes, &waits, side, &profile->samples.items[i]);
	changes->all.self[side] = op_own_weight(profile, changes->all.self[side]);
	for (struct op_change *change = changes->list; change < changes->list + changes->count;
	     change++) {
		change->self[side] = op_own_weight(profile, change->self[side]);
		change->total[side] = op_own_weight(profile, change->total[side]);
	}
	return true;
}

bool op_changes_make(struct op_changes *changes, const struct op_symbolized_profile *profile)
{
	const struct op_matching *matching = &changes->matching;

	if (!op_matching_make(&changes->matching, profile) ||
	    !(changes->list = calloc(matching->rows.list.count + 1, sizeof(*changes->list))))
		return false;
	changes->count = matching->rows.list.count;
	changes->knows_noise = !profile->lacks_period && !profile->base->lacks_period;
	for (uint32_t id = 1; id <= matching->functions.list.count; id++) {
		struct op_change *change = &changes->list[matching->row_of[id] - 1];

		change->name = op_group_keys_at(&matching->rows, matching->row_of[id])->name;
		change->image = op_group_keys_at(&matching->functions, id)->image;
	}
	return sum_side(changes, profile->base, OP_BEFORE) && sum_side(changes, profile, OP_AFTER);
}

const struct op_change *op_changes_find(const struct op_changes *changes, const char *name,
                                        const char *image)
{
	const struct op_matching *matching = &changes->matching;
	const uint32_t id =
		op_group_keys_find(&matching->functions, (struct op_group_key){ name, image });

	return id ? &changes->list[matching->row_of[id] - 1] : NULL;
}

void op_changes_free(struct op_changes *changes)
{
	free(changes->list);
	op_matching_free(&changes->matching);
}

bool op_has_base(const struct op_symbolized_profile *profile)
{
	return profile->base && profile->base->stats.state != OP_RUN_NONE;
}

void op_format_relative_change(struct op_text *text, const uint64_t weights[OP_SIDES])
{
	if (!weights[OP_BEFORE] != !weights[OP_AFTER])
		op_text_add(text, weights[OP_AFTER] ? "new" : "gone");
	else
		op_text_printf(text, "%+.1f%%",
		               100 * op_change_of(weights) / (double)MAX(weights[OP_BEFORE], 1));
}

void op_format_change(struct op_text *text, enum op_unit unit, const uint64_t weights[OP_SIDES])
{
	if (unit == OP_UNIT_EVENTS)
		op_text_printf(text, "%+.0f (", op_change_of(weights));
	else
		op_text_printf(text, "%+.2f ms (", op_change_of(weights) / NS_PER_MS);
	op_format_relative_change(text, weights);
	op_text_char(text, ')');
}

static void format_side(struct op_text *text, const char *prefix, const char *name,
                        const struct op_symbolized_profile *profile)
{
	AUTO_TEXT struct op_text indented = { 0 };

	op_text_printf(&indented, "%s  ", prefix);
	op_text_printf(text, "%s%s: ", prefix, name);
	op_format_title(text, profile);
	op_text_char(text, '\n');
	op_format_notes(text, op_text_string(&indented), profile);
	text->failed |= indented.failed;
}

void op_format_diff_notes(struct op_text *text, const char *prefix,
                          const struct op_symbolized_profile *profile,
                          const struct op_changes *changes)
{
	if (!op_has_base(profile)) {
		op_format_notes(text, prefix, profile);
		op_text_printf(
			text,
			"%sNo base: there is nothing to compare with; write 1 to rotate during "
			"a run and read profile/diff, or use opfs diff on two files.\n",
			prefix);
		return;
	}
	format_side(text, prefix, "Before", profile->base);
	format_side(text, prefix, "After", profile);
	op_text_printf(text, "%sChange: ", prefix);
	op_format_change(text, op_symbolized_counter(profile)->unit, changes->all.self);
	op_text_printf(text, " in all%s. Amounts are absolute, so compare equal work.\n",
	               op_change_is_noise(&changes->all) ? ", which is within sampling noise" : "");
	if (changes->matching.has_moved)
		op_text_printf(text,
		               "%sMoved: functions that differ only in a line or an offset count "
		               "as one, without it, where an edit may have moved them.\n",
		               prefix);
}
