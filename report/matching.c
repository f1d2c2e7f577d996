/*
 * Functions match by name. A *place* in a name, such as the line in `<lambda> (a.py:12)`, tells
 * namesakes apart, but an edit elsewhere moves it. Which of them went where would be a guess, so a
 * *family* of namesakes that seem to have moved is compared as a whole.
 */
#include "report/matching.h"

#include <ctype.h>

#include "report/format.h"
#include "symbols/file.h"

enum {
	BOTH_SIDES = 1 << OP_BEFORE | 1 << OP_AFTER,
	/* A function with so many samples, or such a share, is not missed by chance. */
	SURE_SAMPLES = 5,
	SURE_SHARE = 100,
};

/* An image, by its base name, since its folder changes from build to build. */
struct image {
	uint32_t sides;
	uint32_t renamed_to;
	struct op_build_id build_id;
	bool may_differ;
	bool stayed_loaded; /* one process has run it on both sides */
};

/* A name without its place. */
struct name {
	uint32_t images[OP_SIDES];
	bool is_shared; /* one profile has it in several images, which then count */
};

/* Of a family: the sides that have each of its members, as a set of sets. */
struct family {
	uint32_t seen;
	uint32_t surely_seen;
	bool may_differ;
};

/* A name with its place, in a family. */
struct member {
	uint32_t sides;
	struct op_symbolized_total total;
	const struct op_symbolized_sample *last_sample;
};

struct function {
	const char *stem;
	uint32_t image;
	uint32_t name;
	uint32_t family;
	uint32_t member;
};

/* Each array is indexed by the ids of the keys before it. */
struct matcher {
	struct op_matching *matching;
	const struct op_symbolized_profile *profile;
	struct function *functions;
	struct op_group_keys image_keys, name_keys, family_keys, member_keys;
	struct image *images;
	struct name *names;
	struct family *families;
	struct member *members;
	struct op_map earlier_users; /* by image and pid, where both profiles are of one run */
};

static void matcher_free(struct matcher *matcher)
{
	op_group_keys_free(&matcher->image_keys);
	op_group_keys_free(&matcher->name_keys);
	op_group_keys_free(&matcher->family_keys);
	op_group_keys_free(&matcher->member_keys);
	free(matcher->functions);
	free(matcher->images);
	free(matcher->names);
	free(matcher->families);
	free(matcher->members);
	op_map_free(&matcher->earlier_users);
}

/* Returns where the suffix of a compiler's clone begins, such as .isra.0, or else the end. */
static const char *end_of_stem(const char *name)
{
	static const char *const suffixes[] = { ".constprop.", ".isra.", ".part.", ".lto_priv.",
		                                ".llvm." };

	for (const char *dot = name; (dot = strchr(dot, '.')); dot++)
		for (size_t i = 0; i < ARRAY_SIZE(suffixes); i++)
			if (op_starts_with(dot, suffixes[i]) &&
			    isdigit((uint8_t)dot[strlen(suffixes[i])]))
				return memmem(name, (size_t)(dot - name), " [clone ", 8) ?: dot;
	return name + strlen(name);
}

/* Returns the length of a place here: " (+0x1f)", "+0x1f" before ], or ":3:9" before ). */
static size_t place_length(const char *at)
{
	const bool is_bracketed = op_starts_with(at, " (+0x");
	const char *end = at + (is_bracketed ? 2 : 0);

	if (op_starts_with(end, "+0x")) {
		end += 3 + strspn(end + 3, "0123456789abcdef");
		return *end == (is_bracketed ? ')' : ']') ? (size_t)(end - at) + is_bracketed : 0;
	}
	for (int numbers = 0; numbers < 2 && *end == ':' && isdigit((uint8_t)end[1]); numbers++)
		end += 1 + strspn(end + 1, "0123456789");
	return *end == ')' ? (size_t)(end - at) : 0;
}

/* Returns the name without a clone's suffix, and perhaps its places; NULL when out of memory. */
static const char *shorten(struct op_arena *arena, const char *name, bool keeps_places)
{
	const char *end = end_of_stem(name);

	if (!*end && (keeps_places || !strpbrk(name, ")]")))
		return name;
	char *copy = op_arena_alloc(arena, (size_t)(end - name) + 1);
	size_t size = 0;

	if (!copy)
		return NULL;
	for (size_t skipped; name < end; name += skipped ?: 1)
		if (!(skipped = keeps_places ? 0 : place_length(name)))
			copy[size++] = *name;
	copy[size] = '\0';
	return copy;
}

static uint32_t add_image(struct matcher *matcher, const char *path)
{
	return op_group_keys_add(&matcher->image_keys,
	                         (struct op_group_key){ op_short_image(path) });
}

static bool add_images(struct matcher *matcher, enum op_side side)
{
	const struct op_symbolized_profile *profile = op_side_of(matcher->profile, side);

	for (size_t i = 0; i < profile->mappings.count; i++) {
		const struct op_build_id *build_id = &profile->mappings.items[i].build_id;
		const uint32_t id = add_image(matcher, profile->mappings.items[i].path);
		struct image *image = &matcher->images[id];

		if (!id)
			return false;
		image->may_differ |=
			!build_id->size ||
			(image->sides && !op_build_ids_match(&image->build_id, build_id));
		image->build_id = *build_id;
		image->sides |= 1U << side;
	}
	return true;
}

static bool add_names(struct matcher *matcher)
{
	struct op_matching *matching = matcher->matching;

	for (uint32_t id = 1; id <= matching->functions.list.count; id++) {
		const struct op_group_key *key = op_group_keys_at(&matching->functions, id);
		const struct op_group_key name = { shorten(&matching->names, key->name, false) };
		struct function *function = &matcher->functions[id];

		if (!name.name || !(function->stem = shorten(&matching->names, key->name, true)) ||
		    !(function->name = op_group_keys_add(&matcher->name_keys, name)) ||
		    !(function->image = add_image(matcher, key->image)))
			return false;
	}
	for (enum op_side side = OP_BEFORE; side < OP_SIDES; side++) {
		for (size_t i = 0; i < op_side_of(matcher->profile, side)->lines.count; i++) {
			const struct function *function =
				&matcher->functions[matching->by_line[side][i]];
			struct name *name = &matcher->names[function->name];

			name->is_shared |=
				name->images[side] && name->images[side] != function->image;
			name->images[side] = function->image;
		}
	}
	return true;
}

/* An image that has gone is taken for a new one that has a name in common with it alone. */
static void find_renamed_images(struct matcher *matcher)
{
	for (uint32_t id = 1; id <= matcher->name_keys.list.count; id++) {
		const struct name *name = &matcher->names[id];
		struct image *old = &matcher->images[name->images[OP_BEFORE]];

		if (!name->is_shared && old->sides == 1 << OP_BEFORE && !old->renamed_to &&
		    matcher->images[name->images[OP_AFTER]].sides == 1 << OP_AFTER)
			old->renamed_to = name->images[OP_AFTER];
	}
}

static bool add_families(struct matcher *matcher)
{
	for (uint32_t id = 1; id <= matcher->matching->functions.list.count; id++) {
		struct function *function = &matcher->functions[id];
		const struct image *image = &matcher->images[function->image];
		struct op_group_key key = *op_group_keys_at(&matcher->name_keys, function->name);

		if (matcher->names[function->name].is_shared)
			key.number = image->renamed_to ?: function->image;
		function->family = op_group_keys_add(&matcher->family_keys, key);
		key = (struct op_group_key){ function->stem, .number = function->family };
		if (!function->family ||
		    !(function->member = op_group_keys_add(&matcher->member_keys, key)))
			return false;
	}
	return true;
}

/* Returns 0 if it is not known. */
static uint64_t start_of_run(const struct op_symbolized_profile *profile)
{
	return profile->stats.start_epoch_ns -
	       MIN(profile->stats.start_epoch_ns, profile->stats.offset_ns);
}

/* `pid` is 0 unless it means the same process on both sides. */
static bool weigh(struct matcher *matcher, enum op_side side, const struct function *function,
                  const struct op_symbolized_sample *sample, uint32_t pid)
{
	struct member *member = &matcher->members[function->member];
	struct image *image = &matcher->images[function->image];
	const uint64_t user = (uint64_t)function->image << 32 | pid;

	if (member->last_sample == sample)
		return true;
	member->last_sample = sample;
	member->sides |= 1U << side;
	member->total.samples += sample->samples;
	member->total.weight += sample->weight;
	if (side == OP_AFTER)
		image->stayed_loaded |= op_map_get(&matcher->earlier_users, user) != NULL;
	return side == OP_AFTER || !pid || op_map_put(&matcher->earlier_users, user, image);
}

static bool weigh_members(struct matcher *matcher, enum op_side side)
{
	const struct op_symbolized_profile *profile = op_side_of(matcher->profile, side);
	const uint32_t *by_line = matcher->matching->by_line[side];
	const bool is_one_run =
		start_of_run(profile) &&
		start_of_run(matcher->profile) == start_of_run(matcher->profile->base);
	bool done = true;

	for (size_t i = 0; done && i < profile->samples.count; i++) {
		const struct op_symbolized_sample *sample = &profile->samples.items[i];
		const struct op_symbolized_stack stack =
			op_symbolized_stack(profile, sample->stack);
		const uint32_t pid =
			is_one_run ? op_symbolized_task(profile, sample->task)->pid : 0;

		for (uint32_t at = 0; at < stack.count; at++) {
			const struct op_symbolized_location *location =
				op_symbolized_location(profile, stack.locations[at]);
			const uint32_t *ids = &by_line[location->first_line];

			for (uint32_t line = 0; line < location->line_count; line++)
				done &= weigh(matcher, side, &matcher->functions[ids[line]], sample,
				              pid);
		}
	}
	return done;
}

static void judge_images(struct matcher *matcher)
{
	for (uint32_t id = 1; id <= matcher->matching->functions.list.count; id++) {
		const struct function *function = &matcher->functions[id];
		const struct image *image = &matcher->images[function->image];

		matcher->families[function->family].may_differ |=
			(image->may_differ && !image->stayed_loaded) || image->sides != BOTH_SIDES;
	}
}

static void judge_members(struct matcher *matcher)
{
	for (uint32_t id = 1; id <= matcher->member_keys.list.count; id++) {
		const struct member *member = &matcher->members[id];
		const enum op_side side = member->sides == 1 << OP_BEFORE ? OP_BEFORE : OP_AFTER;
		struct family *family =
			&matcher->families[op_group_keys_at(&matcher->member_keys, id)->number];

		family->seen |= 1U << member->sides;
		if (member->total.samples >= SURE_SAMPLES ||
		    member->total.weight >
		            op_side_of(matcher->profile, side)->total.weight / SURE_SHARE)
			family->surely_seen |= 1U << member->sides;
	}
}

/* One place has gone and another is new, and chance or those that stayed do not explain it. */
static bool has_moved(const struct family *family)
{
	const uint32_t gone_and_new = 1U << (1 << OP_BEFORE) | 1U << (1 << OP_AFTER);
	const uint32_t evidence = family->seen >> BOTH_SIDES ? family->surely_seen : family->seen;

	return family->may_differ && (evidence & gone_and_new) == gone_and_new;
}

static bool add_rows(struct matcher *matcher)
{
	struct op_matching *matching = matcher->matching;

	for (uint32_t id = 1; id <= matching->functions.list.count; id++) {
		const struct function *function = &matcher->functions[id];
		const bool moved = has_moved(&matcher->families[function->family]);
		const struct op_group_key key = {
			moved ? op_group_keys_at(&matcher->name_keys, function->name)->name
			      : function->stem,
			.number = function->family,
		};

		matching->has_moved |= moved;
		if (!(matching->row_of[id] = op_group_keys_add(&matching->rows, key)))
			return false;
	}
	return true;
}

bool op_matching_make(struct op_matching *matching, const struct op_symbolized_profile *profile)
{
	for (enum op_side side = OP_BEFORE; side < OP_SIDES; side++)
		if (!(matching->by_line[side] = op_group_frames(
			      &matching->functions, op_side_of(profile, side), op_key_by_function)))
			return false;
	const size_t count = matching->functions.list.count + 1;
	CLEANUP(matcher_free)
	struct matcher matcher = {
		matching,
		profile,
		.functions = calloc(count, sizeof(struct function)),
		.images = calloc(profile->base->mappings.count + profile->mappings.count + 1,
		                 sizeof(struct image)),
		.names = calloc(count, sizeof(struct name)),
		.families = calloc(count, sizeof(struct family)),
		.members = calloc(count, sizeof(struct member)),
	};

	matching->row_of = calloc(count, sizeof(*matching->row_of));
	if (!matching->row_of || !matcher.functions || !matcher.images || !matcher.names ||
	    !matcher.families || !matcher.members || !add_images(&matcher, OP_BEFORE) ||
	    !add_images(&matcher, OP_AFTER) || !add_names(&matcher))
		return false;
	find_renamed_images(&matcher);
	if (!add_families(&matcher) || !weigh_members(&matcher, OP_BEFORE) ||
	    !weigh_members(&matcher, OP_AFTER))
		return false;
	judge_images(&matcher);
	judge_members(&matcher);
	return add_rows(&matcher);
}

void op_matching_free(struct op_matching *matching)
{
	op_group_keys_free(&matching->functions);
	op_group_keys_free(&matching->rows);
	free(matching->by_line[OP_BEFORE]);
	free(matching->by_line[OP_AFTER]);
	free(matching->row_of);
	op_arena_free(&matching->names);
}
