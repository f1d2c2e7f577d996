#include "report/narrow.h"

#include <limits.h>
#include <stdio.h>

#include "base/parse.h"
#include "profile/copy.h"
#include "report/format.h"
#include "report/name_match.h"
#include "report/notes.h"

/* What a key's names belong to. */
enum subject {
	FUNCTIONS,
	MAPPINGS,
	TASKS,
	TIME,
	DETAIL, /* it narrows nothing */
};

struct op_narrowing_key {
	const char *name;
	enum subject subject;
	/* Offers each name that the item with this id goes by. Returns whether one matched. */
	bool (*offer)(struct op_name_match *match, const struct op_symbolized_profile *profile,
	              uint32_t id);
	bool excludes;
	bool takes_tid;
};

#define FIELD_PREFIX "field."

static bool offer_function(struct op_name_match *match, const struct op_symbolized_profile *profile,
                           uint32_t id)
{
	return op_name_match_offer(match, op_symbolized_function(profile, id)->name);
}

static bool offer_image(struct op_name_match *match, const struct op_symbolized_profile *profile,
                        uint32_t id)
{
	const char *path = op_symbolized_mapping(profile, id)->path;

	return op_name_match_offer(match, op_short_image(path)) || op_name_match_offer(match, path);
}

static bool offer_process(struct op_name_match *match, const struct op_symbolized_profile *profile,
                          uint32_t id)
{
	const struct op_symbolized_task *task = op_symbolized_task(profile, id);

	return (match->number && match->number == task->pid) ||
	       (op_symbolized_is_idle(task) && strcmp(op_text_string(&match->name), "0") == 0) ||
	       op_name_match_offer(match, task->process_comm) ||
	       (task->command && op_name_match_offer(match, task->command));
}

static bool offer_thread(struct op_name_match *match, const struct op_symbolized_profile *profile,
                         uint32_t id)
{
	return op_name_match_offer(match, op_symbolized_task(profile, id)->comm);
}

/* Offers the cgroup and each above it: by its path, with and without the first /, and by name. */
static bool offer_cgroup(struct op_name_match *match, const struct op_symbolized_profile *profile,
                         uint32_t id)
{
	const char *cgroup = op_symbolized_task(profile, id)->cgroup;
	char path[PATH_MAX];

	snprintf(path, sizeof(path), "%s", cgroup ?: "[unknown]");
	for (char *slash; (slash = strrchr(path, '/')) && path[1]; slash[slash == path] = '\0')
		if (op_name_match_offer(match, slash + 1) || op_name_match_offer(match, path) ||
		    op_name_match_offer(match, path + 1))
			return true;
	return op_name_match_offer(match, path);
}

/* A further label of tasks needs only a row here, and its `offer`. */
static const struct op_narrowing_key keys[] = {
	{ "function", FUNCTIONS, offer_function },
	{ "without", FUNCTIONS, offer_function, .excludes = true },
	{ "process", TASKS, offer_process },
	{ "thread", TASKS, offer_thread, .takes_tid = true },
	{ "image", MAPPINGS, offer_image },
	{ "cgroup", TASKS, offer_cgroup },
	{ FIELD_PREFIX "NAME", TASKS },
	{ "time", TIME },
	{ "detail", DETAIL },
};

static int parse_time(struct op_narrowing_term *term, struct op_error *err)
{
	char copy[64];
	char *to = copy;

	if (snprintf(copy, sizeof(copy), "%s", term->value) >= (int)sizeof(copy) ||
	    !strchr(copy, '-'))
		return op_fail(err, EINVAL,
		               "time takes FROM-TO in seconds, such as 1.2-1.4, 3- or -0.5");
	const char *from = op_trim(strsep(&to, "-"));

	to = op_trim(to);
	if ((*from && op_parse_seconds(from, &term->from_ns, err) < 0) ||
	    (*to && op_parse_seconds(to, &term->to_ns, err) < 0))
		return -EINVAL;
	if (*to && term->to_ns <= term->from_ns)
		return op_fail(err, EINVAL, "the time must end after it begins");
	return 0;
}

static int refuse_key(struct op_error *err)
{
	AUTO_TEXT struct op_text names = { 0 };

	for (size_t i = 0; i < ARRAY_SIZE(keys); i++)
		op_text_printf(&names, "%s%s", i ? ", " : "", keys[i].name);
	return op_fail(err, ENOENT, "not KEY=VALUE with one of the keys %s",
	               op_text_string(&names));
}

static int parse_term(struct op_narrowing *narrowing, char *text, struct op_error *err)
{
	static const char *const details[] = { "brief", "full", "source", NULL };
	const char *name = strsep(&text, "=");
	struct op_narrowing_term term = { .name = name, .value = text };

	for (size_t i = 0; i < ARRAY_SIZE(keys); i++)
		if (strcmp(keys[i].name, name) == 0 ||
		    (op_starts_with(keys[i].name, FIELD_PREFIX) &&
		     op_starts_with(name, FIELD_PREFIX) && name[strlen(FIELD_PREFIX)]))
			term.key = &keys[i];
	if (!term.key || !text)
		return refuse_key(err);
	if (!*text)
		return op_fail(err, EINVAL, "%s needs a value", name);
	if (term.key->subject == DETAIL) {
		const int detail = op_parse_keyword(text, details, err);

		narrowing->saved_detail = (enum op_saved_detail)MAX(detail, 0);
		return MIN(detail, 0);
	}
	if (narrowing->count == OP_NARROWING_MAX_TERMS)
		return op_fail(err, E2BIG, "a profile can be narrowed at most %d times",
		               OP_NARROWING_MAX_TERMS);
	if (term.key->subject == FUNCTIONS)
		narrowing->detail = OP_SYMBOLIZED_NAMES;
	if (term.key->subject == MAPPINGS)
		narrowing->detail = MAX(narrowing->detail, OP_SYMBOLIZED_IMAGES);
	narrowing->by_thread_and_time |= term.key->subject == TIME || term.key->takes_tid;
	if (term.key->subject == TIME && parse_time(&term, err) < 0)
		return -EINVAL;
	narrowing->terms[narrowing->count++] = term;
	return 0;
}

int op_narrowing_parse(struct op_narrowing *narrowing, const char *path, struct op_error *err)
{
	char *rest = path ? narrowing->text : NULL;
	int result = 0;

	*narrowing = (struct op_narrowing){ .saved_detail = OP_SAVED_FULL };
	if (path && snprintf(rest, sizeof(narrowing->text), "%s", path) >= OP_NARROWING_MAX_BYTES)
		return op_fail(err, ENAMETOOLONG,
		               "the keys and values are over %d bytes; shorten a name with *",
		               OP_NARROWING_MAX_BYTES - 1);
	while (rest && result == 0)
		result = parse_term(narrowing, strsep(&rest, "/"), err);
	return result;
}

/* What one term has found in the profile. */
struct test {
	const struct op_narrowing_key *key;
	bool *matches; /* by the id of its subject */
	uint64_t tid;
	const char *name; /* as in the term */
};

struct narrower {
	const struct op_symbolized_profile *whole;
	struct test tests[OP_NARROWING_MAX_TERMS];
	uint32_t count;
	uint64_t first_slice;
	uint64_t end_slice;
	uint8_t *verdicts; /* by stack: 0 until it is tested, then 1 if it fails and 2 if not */
	struct op_text why_empty;
};

static void narrower_free(struct narrower *narrower)
{
	for (uint32_t i = 0; i < narrower->count; i++)
		free(narrower->tests[i].matches);
	free(narrower->verdicts);
	op_text_free(&narrower->why_empty);
}

static size_t count_of(const struct op_symbolized_profile *profile, enum subject subject)
{
	if (subject == FUNCTIONS)
		return profile->functions.count;
	return subject == MAPPINGS ? profile->mappings.count : profile->tasks.count;
}

/* Returns false if the profile had no room for the task's value. */
static bool find_field(const struct op_symbolized_task *task, const char *name,
                       struct op_label *label)
{
	return op_labels_find(task->fields, name + strlen(FIELD_PREFIX), label) &&
	       !(label->value_size == strlen(OP_LABEL_OVER_LIMIT) &&
	         op_starts_with(label->value, OP_LABEL_OVER_LIMIT));
}

static bool has_field(const struct op_symbolized_profile *profile, const char *name)
{
	const struct op_trace_format *format = &op_symbolized_counter(profile)->format;

	for (uint32_t i = 0; op_starts_with(name, FIELD_PREFIX) && i < format->count; i++)
		if (strcmp(format->fields[i].name, name + strlen(FIELD_PREFIX)) == 0)
			return true;
	return false;
}

static bool offer_field(struct op_name_match *match, const struct op_symbolized_profile *profile,
                        uint32_t id, const char *name)
{
	AUTO_TEXT struct op_text escaped = { 0 };
	AUTO_TEXT struct op_text value = { 0 };
	struct op_label label;

	if (!find_field(op_symbolized_task(profile, id), name, &label))
		return match->mode == OP_MATCH_EXACT && has_field(profile, name) &&
		       op_name_match_offer(match, OP_LABEL_OVER_LIMIT);
	op_text_bytes(&escaped, label.value, label.value_size);
	op_unescape_name(&value, op_text_string(&escaped));
	match->nearest.failed |= escaped.failed || value.failed;
	return op_name_match_offer(match, op_text_string(&value));
}

static bool offer_all(struct op_name_match *match, enum op_name_match_mode mode,
                      const struct op_symbolized_profile *profile, const struct test *test)
{
	const size_t count = count_of(profile, test->key->subject);
	bool any = false;

	match->mode = mode;
	for (uint32_t id = 1; id <= count; id++)
		any |= test->matches[id] = test->key->offer
		                                   ? test->key->offer(match, profile, id)
		                                   : offer_field(match, profile, id, test->name);
	return any;
}

static bool has_tid(const struct op_symbolized_profile *profile, uint64_t tid)
{
	for (size_t i = 0; tid && i < profile->samples.count; i++)
		if (profile->samples.items[i].tid == tid)
			return true;
	return false;
}

/* Of the samples that a term leaves out only because their field is not known. */
static uint64_t unknown_weight(const struct op_symbolized_profile *profile, const struct test *test)
{
	const size_t count = has_field(profile, test->name) ? profile->samples.count : 0;
	uint64_t weight = 0;
	struct op_label label;

	for (size_t i = 0; i < count; i++) {
		const struct op_symbolized_sample *sample = &profile->samples.items[i];

		if (!test->matches[sample->task] &&
		    !find_field(op_symbolized_task(profile, sample->task), test->name, &label))
			weight += sample->weight;
	}
	return weight;
}

static void explain_miss(struct op_text *text, const struct op_symbolized_profile *profile,
                         const struct op_narrowing_term *term, struct op_name_match *match,
                         bool lacks_some)
{
	if (term->key->takes_tid && match->number && !profile->slice_ns) {
		op_text_printf(text, "%s.", op_why_no_time(profile));
		return;
	}
	op_text_add(text, "no ");
	op_format_typed(text, term->key->excludes ? "function" : term->name);
	op_text_add(text, lacks_some ? " that was kept matches '" : " matches '");
	op_format_typed(text, term->value);
	op_text_char(text, '\'');
	if (match->nearest.size) {
		op_text_add(text, "; the nearest is '");
		op_text_escaped(text, op_text_string(&match->nearest), "");
		op_text_char(text, '\'');
	}
	op_text_char(text, '.');
}

/* A value is a pattern only if it is not a name, since C++ and Go have * in their names. */
static bool add_test(struct narrower *narrower, struct op_symbolized_profile *result,
                     const struct op_narrowing_term *term)
{
	const struct op_symbolized_profile *whole = narrower->whole;
	CLEANUP(op_name_match_free) struct op_name_match match = { 0 };
	AUTO_TEXT struct op_text note = { 0 };
	struct test *test = &narrower->tests[narrower->count++];

	test->key = term->key;
	test->name = term->name;
	test->matches = calloc(count_of(whole, term->key->subject) + 1, sizeof(bool));
	if (!test->matches || !op_name_match_init(&match, term->value))
		return false;
	test->tid = term->key->takes_tid ? match.number : 0;
	const bool found = offer_all(&match, OP_MATCH_EXACT, whole, test) ||
	                   offer_all(&match, OP_MATCH_PATTERN, whole, test);
	const uint64_t unknown = unknown_weight(whole, test);

	if (unknown && !op_add_unknown_field_note(result, term->name, unknown,
	                                          op_symbolized_whole(whole).weight))
		return false;
	if (found || has_tid(whole, test->tid) || narrower->why_empty.size || !whole->total.samples)
		return true;
	offer_all(&match, OP_MATCH_NEAREST, whole, test);
	if (!term->key->excludes) {
		explain_miss(&narrower->why_empty, whole, term, &match, unknown);
		return !match.nearest.failed;
	}
	op_text_add(&note, "Warning: ");
	explain_miss(&note, whole, term, &match, unknown);
	return !note.failed && !match.nearest.failed &&
	       op_symbolized_add_note(result, op_text_string(&note));
}

/* A slice cannot be split, so a time takes every slice that it touches. */
static void add_time(struct narrower *narrower, const struct op_narrowing_term *term,
                     struct op_text *path)
{
	const uint64_t slice_ns = narrower->whole->slice_ns;

	if (!slice_ns) {
		narrower->end_slice = 0;
		if (!narrower->why_empty.size && narrower->whole->total.samples)
			op_text_printf(&narrower->why_empty, "%s.",
			               op_why_no_time(narrower->whole));
		return;
	}
	const uint64_t first = term->from_ns / slice_ns;
	const uint64_t end = term->to_ns ? (term->to_ns - 1) / slice_ns + 1 : UINT64_MAX;

	narrower->first_slice = MAX(narrower->first_slice, first);
	narrower->end_slice = MIN(narrower->end_slice, end);
	if (term->from_ns % slice_ns == 0 && term->to_ns % slice_ns == 0)
		return;
	op_text_add(path, " (in whole slices: ");
	op_format_seconds(path, first * slice_ns);
	op_text_char(path, '-');
	if (term->to_ns)
		op_format_seconds(path, end * slice_ns);
	op_text_char(path, ')');
}

static bool is_in_stack(const struct op_symbolized_profile *profile, const struct test *test,
                        struct op_symbolized_stack stack)
{
	for (uint32_t at = 0; at < stack.count; at++) {
		const struct op_symbolized_location *location =
			op_symbolized_location(profile, stack.locations[at]);

		if (test->key->subject == MAPPINGS && test->matches[location->mapping])
			return true;
		for (uint32_t i = 0; test->key->subject == FUNCTIONS && i < location->line_count;
		     i++)
			if (test->matches[profile->lines.items[location->first_line + i].function])
				return true;
	}
	return false;
}

static bool stack_passes(const struct narrower *narrower, uint32_t id)
{
	const struct op_symbolized_stack stack = op_symbolized_stack(narrower->whole, id);

	for (const struct test *test = narrower->tests; test < narrower->tests + narrower->count;
	     test++)
		if (test->key->subject != TASKS &&
		    is_in_stack(narrower->whole, test, stack) == test->key->excludes)
			return false;
	return true;
}

static bool passes(void *context, struct op_symbolized_sample *sample)
{
	const struct narrower *narrower = context;
	uint8_t *verdict = &narrower->verdicts[sample->stack];

	if (sample->slice < narrower->first_slice || sample->slice >= narrower->end_slice)
		return false;
	for (const struct test *test = narrower->tests; test < narrower->tests + narrower->count;
	     test++)
		if (test->key->subject == TASKS && !test->matches[sample->task] &&
		    !(test->tid && test->tid == sample->tid))
			return false;
	if (!*verdict)
		*verdict = stack_passes(narrower, sample->stack) ? 2 : 1;
	/* A wait is counted where it ends. One that goes on past the last slice is cut there. */
	if (!sample->samples && sample->weight &&
	    sample->slice + UINT64_C(1) == narrower->end_slice)
		sample->samples = 1;
	return *verdict == 2;
}

/* Marks the functions of the last `function=`. */
static bool set_focus(struct op_symbolized_profile *result, const struct narrower *narrower)
{
	const struct op_symbolized_profile *whole = narrower->whole;
	const struct test *focus = NULL;

	for (uint32_t i = 0; i < narrower->count; i++)
		if (narrower->tests[i].key->subject == FUNCTIONS &&
		    !narrower->tests[i].key->excludes)
			focus = &narrower->tests[i];
	result->has_focus = focus;
	for (uint32_t id = 1; focus && id <= whole->functions.count; id++) {
		if (!focus->matches[id])
			continue;
		const uint32_t copy =
			op_symbolized_add_function(result, *op_symbolized_function(whole, id));

		if (!copy)
			return false;
		result->functions.items[copy - 1].is_focus = true;
	}
	return true;
}

static bool describe(struct op_symbolized_profile *result, struct narrower *narrower,
                     struct op_text *path)
{
	const struct op_symbolized_profile *whole = narrower->whole;

	if (!narrower->why_empty.size && whole->total.samples)
		op_text_add(&narrower->why_empty, "no sample is in that part of the profile.");
	result->whole = op_symbolized_whole(whole);
	result->from_ns = narrower->first_slice * whole->slice_ns;
	result->to_ns =
		narrower->end_slice == UINT64_MAX ? 0 : narrower->end_slice * whole->slice_ns;
	result->narrowed_to = op_symbolized_add_string(result, op_text_string(path));
	if (narrower->why_empty.size && !(result->why_empty = op_symbolized_add_string(
						  result, op_text_string(&narrower->why_empty))))
		return false;
	return result->narrowed_to && !path->failed && !narrower->why_empty.failed;
}

bool op_narrow(struct op_symbolized_profile *result, const struct op_symbolized_profile *whole,
               const struct op_narrowing *narrowing)
{
	CLEANUP(narrower_free) struct narrower narrower = { whole, .end_slice = UINT64_MAX };
	AUTO_TEXT struct op_text path = { 0 };

	if (!op_symbolized_copy_heading(result, whole) ||
	    !(narrower.verdicts = calloc(whole->stacks.count + 1, 1)))
		return false;
	op_text_add(&path, whole->narrowed_to ?: "");
	for (uint32_t i = 0; i < narrowing->count; i++) {
		const struct op_narrowing_term *term = &narrowing->terms[i];

		op_text_add(&path, path.size ? "/" : "");
		op_format_typed(&path, term->name);
		op_text_char(&path, '=');
		op_format_typed(&path, term->value);
		if (whole->accesses.count)
			continue;
		if (term->key->subject == TIME)
			add_time(&narrower, term, &path);
		else if (!add_test(&narrower, result, term))
			return false;
	}
	if (whole->accesses.count)
		op_text_add(&narrower.why_empty,
		            "data addresses are not kept by stack, task or time; read the whole "
		            "profile's memory.");
	else if (!set_focus(result, &narrower) ||
	         !op_symbolized_copy_samples(result, whole, passes, &narrower))
		return false;
	return describe(result, &narrower, &path);
}
