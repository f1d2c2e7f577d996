#include "report/changes.h"

#include <ctype.h>

#include "base/id_map.h"
#include "report/format.h"
#include "report/notes.h"
#include "report/stolen.h"
#include "report/waits.h"

enum {
	CLONE_NAME_MAX = 1024, /* a longer name is matched as it is */
};

/*
 * Returns a name without the suffix of a compiler's clone, such as .isra.0, which comes and goes
 * from build to build. The result is `name` or `room`.
 */
static const char *stem_of(const char *name, char room[CLONE_NAME_MAX])
{
	static const char *const suffixes[] = { ".constprop.", ".isra.", ".part.", ".lto_priv.",
		                                ".llvm." };

	for (const char *dot = name; (dot = strchr(dot, '.')) && dot - name < CLONE_NAME_MAX;
	     dot++) {
		for (size_t i = 0; i < ARRAY_SIZE(suffixes); i++) {
			if (!op_starts_with(dot, suffixes[i]) ||
			    !isdigit((uint8_t)dot[strlen(suffixes[i])]))
				continue;
			memcpy(room, name, (size_t)(dot - name));
			room[dot - name] = '\0';
			char *clone = strstr(room, " [clone ");

			if (clone)
				*clone = '\0';
			return room;
		}
	}
	return name;
}

/* An image's path and name change from build to build, so it counts only where it has to. */
static struct op_group_key key_of(const struct op_changes *changes, const char *stem,
                                  const char *image)
{
	const bool is_shared =
		op_group_keys_find(&changes->shared_names, (struct op_group_key){ stem });

	return (struct op_group_key){ stem, is_shared ? op_short_image(image) : NULL };
}

struct side {
	const struct op_symbolized_profile *profile;
	struct op_group_keys functions; /* their names become stems, and their numbers rows */
	uint32_t *by_line;
	struct op_waits waits;
};

static bool find_stems(struct op_changes *changes, struct side *side)
{
	CLEANUP(op_group_keys_free) struct op_group_keys stems = { 0 };
	AUTO_ID_MAP struct op_id_map first = { 0 }; /* by stem: the first function with it */

	side->by_line = op_group_frames(&side->functions, side->profile, op_key_by_function);
	for (uint32_t id = 1; side->by_line && id <= side->functions.list.count; id++) {
		struct op_group_key *function = &side->functions.list.items[id - 1];
		char room[CLONE_NAME_MAX];

		if (stem_of(function->name, room) == room &&
		    !(function->name = op_arena_string(&changes->names, room)))
			return false;
		const struct op_group_key stem = { function->name };
		const uint32_t stem_id = op_group_keys_add(&stems, stem);
		uint32_t *seen = stem_id ? op_id_map_at(&first, stem_id) : NULL;

		if (!seen)
			return false;
		*seen = *seen ?: id;
		if (strcmp(op_short_image(op_group_keys_at(&side->functions, *seen)->image),
		           op_short_image(function->image)) != 0 &&
		    !op_group_keys_add(&changes->shared_names, stem))
			return false;
	}
	return side->by_line && op_waits_open(&side->waits, side->profile);
}

static bool add_rows(struct op_changes *changes, struct side *side)
{
	for (size_t i = 0; i < side->functions.list.count; i++) {
		struct op_group_key *function = &side->functions.list.items[i];

		function->number = op_group_keys_add(
			&changes->keys, key_of(changes, function->name, function->image));
		if (!function->number)
			return false;
		changes->list[function->number - 1].name = function->name;
		changes->list[function->number - 1].image = function->image;
	}
	changes->count = changes->keys.list.count;
	return true;
}

/* Samples fall as a Poisson process does; with a period of 1, every event is seen. */
static void add_self(struct op_change *change, enum op_side which,
                     const struct op_symbolized_sample *sample)
{
	const double weight = (double)sample->weight;

	change->self[which] += sample->weight;
	if (sample->samples && sample->weight > sample->samples)
		change->variance += weight * (weight / (double)sample->samples - 1);
}

static void add_sample(struct op_changes *changes, const struct side *side, enum op_side which,
                       const struct op_symbolized_sample *sample)
{
	const struct op_symbolized_stack stack = op_symbolized_stack(side->profile, sample->stack);
	const size_t number = ++changes->all.last_sample;
	const struct op_self self =
		stack.count ? op_self_of(&side->waits, stack) : (struct op_self){ 0 };

	add_self(&changes->all, which, sample);
	for (uint32_t at = 0; at < stack.count; at++) {
		const struct op_symbolized_location *location =
			op_symbolized_location(side->profile, stack.locations[at]);

		for (uint32_t i = 0; i < location->line_count; i++) {
			const uint32_t function = side->by_line[location->first_line + i];
			struct op_change *change =
				&changes->list
					 [op_group_keys_at(&side->functions, function)->number - 1];

			if (at == self.location && location->first_line + i == self.line)
				add_self(change, which, sample);
			change->total[which] += change->last_sample == number ? 0 : sample->weight;
			change->last_sample = number;
		}
	}
}

static void sum_side(struct op_changes *changes, const struct side *side, enum op_side which)
{
	const struct op_symbolized_profile *profile = side->profile;

	for (size_t i = 0; i < profile->samples.count; i++)
		add_sample(changes, side, which, &profile->samples.items[i]);
	changes->all.self[which] = op_own_weight(profile, changes->all.self[which]);
	for (struct op_change *change = changes->list; change < changes->list + changes->count;
	     change++) {
		change->self[which] = op_own_weight(profile, change->self[which]);
		change->total[which] = op_own_weight(profile, change->total[which]);
	}
}

bool op_changes_make(struct op_changes *changes, const struct op_symbolized_profile *profile)
{
	struct side sides[OP_SIDES] = { { profile->base }, { profile } };
	bool done = find_stems(changes, &sides[OP_BEFORE]) && find_stems(changes, &sides[OP_AFTER]);

	if (done)
		changes->list = calloc(sides[OP_BEFORE].functions.list.count +
		                               sides[OP_AFTER].functions.list.count + 1,
		                       sizeof(*changes->list));
	done = changes->list && add_rows(changes, &sides[OP_BEFORE]) &&
	       add_rows(changes, &sides[OP_AFTER]);
	for (enum op_side which = OP_BEFORE; which < OP_SIDES; which++) {
		if (done)
			sum_side(changes, &sides[which], which);
		op_group_keys_free(&sides[which].functions);
		op_waits_free(&sides[which].waits);
		free(sides[which].by_line);
	}
	return done;
}

const struct op_change *op_changes_find(const struct op_changes *changes, const char *name,
                                        const char *image)
{
	char room[CLONE_NAME_MAX];
	const uint32_t id =
		op_group_keys_find(&changes->keys, key_of(changes, stem_of(name, room), image));

	return id ? &changes->list[id - 1] : NULL;
}

void op_changes_free(struct op_changes *changes)
{
	free(changes->list);
	op_group_keys_free(&changes->keys);
	op_group_keys_free(&changes->shared_names);
	op_arena_free(&changes->names);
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
}
