#include "cli/push/series.h"

/* Pyroscope forgets a series after 10 idle minutes, and looks for such series once a minute. */
#define ACTIVE_NS (11 * (60 * NS_PER_SEC))
/* The time of a set that is in the profile being sent. */
#define IN_USE UINT64_MAX
enum {
	/* Pyroscope rejects a whole profile for one label value that is longer. */
	MAX_LABEL_BYTES = 2048,
	/* A set with a hundredth of its profile's samples may take any series that is free. */
	HEAVY_DIVISOR = 100,
	/* Or else every set of a small profile would be heavy. */
	MIN_HEAVY_SAMPLES = 10,
};

/*
 * How many eighths of the series may be taken before a light set is refused, by how many of its
 * labels have been replaced. A flood of thread names thus leaves room for processes and cgroups.
 */
static const uint64_t eighths[PUSH_LABELS] = { 4, 6, 7 };

struct active_set {
	uint64_t hash;
	uint64_t sent_at;
	uint32_t series;
};

/* The samples of one profile that have the same labels. */
struct label_set {
	uint64_t hashes[PUSH_LABELS]; /* by how many labels have been replaced */
	uint64_t samples;
	uint8_t replaced;
};

struct label_sets {
	OP_VECTOR(struct label_set *) list;
	struct op_map by_hash;
	struct label_set **of_sample;
};

static void label_sets_free(struct label_sets *sets)
{
	for (size_t i = 0; i < sets->list.count; i++)
		free(sets->list.items[i]);
	free(sets->list.items);
	op_map_free(&sets->by_hash);
	free(sets->of_sample);
}

static struct op_cursor string_of(const struct push_pprof *pprof, struct op_cursor message,
                                  uint32_t field)
{
	return push_message_at(&pprof->strings, push_field_value(message, field));
}

static bool equals(struct op_cursor string, const char *text)
{
	return string.left == strlen(text) && memcmp(string.at, text, string.left) == 0;
}

enum push_label push_label_of(const struct push_pprof *pprof, struct op_cursor label)
{
	const struct op_cursor key = string_of(pprof, label, LABEL_KEY);

	if (equals(key, "thread"))
		return PUSH_LABEL_THREAD;
	return equals(key, "process") ? PUSH_LABEL_PROCESS : PUSH_LABEL_CGROUP;
}

static uint64_t hash_string(uint64_t hash, struct op_cursor string)
{
	return op_hash_mix(hash, string.left ? op_hash_bytes(string.at, string.left) : 0);
}

/* Each event has series of its own, named by the profile's sample types. */
static uint64_t hash_sample_types(const struct push_pprof *pprof)
{
	uint64_t hash = 0;

	for (size_t i = 0; i < pprof->header.count; i++)
		if (pprof->header.items[i].number == PROFILE_SAMPLE_TYPE)
			hash = hash_string(hash, string_of(pprof, pprof->header.items[i].bytes, 1));
	return hash;
}

static struct label_set read_labels(const struct push_pprof *pprof, struct op_cursor sample,
                                    uint64_t types)
{
	struct label_set set = { .hashes = { types, types, types } };

	for (struct op_protobuf_field field; op_protobuf_next(&sample, &field);) {
		if (field.number == SAMPLE_VALUES)
			set.samples = op_protobuf_read_varint(&field.bytes);
		if (field.number != SAMPLE_LABEL || !push_field_value(field.bytes, LABEL_STRING))
			continue;
		const enum push_label label = push_label_of(pprof, field.bytes);
		const struct op_cursor key = string_of(pprof, field.bytes, LABEL_KEY);
		const struct op_cursor value = string_of(pprof, field.bytes, LABEL_STRING);

		for (uint32_t i = 0; i < PUSH_LABELS; i++) {
			set.hashes[i] = hash_string(set.hashes[i], key);
			if (i <= label)
				set.hashes[i] = hash_string(set.hashes[i], value);
		}
		if (value.left > MAX_LABEL_BYTES)
			set.replaced = (uint8_t)MAX(set.replaced, label + 1);
	}
	return set;
}

static bool add_sample(struct label_sets *sets, size_t index, struct label_set labels)
{
	struct label_set *set = op_map_get(&sets->by_hash, labels.hashes[0]);

	if (set) {
		set->samples += labels.samples;
		sets->of_sample[index] = set;
		return true;
	}
	set = malloc(sizeof(*set));
	if (!set || !OP_VECTOR_PUSH(&sets->list, set)) {
		free(set);
		return false;
	}
	*set = labels;
	sets->of_sample[index] = set;
	return op_map_put(&sets->by_hash, labels.hashes[0], set);
}

static int heaviest_first(const void *a, const void *b)
{
	const uint64_t first = (*(struct label_set *const *)a)->samples;
	const uint64_t second = (*(struct label_set *const *)b)->samples;

	return (first < second) - (first > second);
}

static bool expire(struct push_series *series, uint64_t now)
{
	OP_VECTOR(struct active_set *) idle = { 0 };
	struct active_set *set;
	bool good = true;

	for (size_t at = 0; (set = op_map_next(&series->active, &at));) {
		if (set->sent_at == IN_USE)
			set->sent_at = now;
		if (now - set->sent_at > ACTIVE_NS)
			good &= OP_VECTOR_PUSH(&idle, set);
	}
	for (size_t i = 0; i < idle.count; i++) {
		series->count -= idle.items[i]->series;
		free(op_map_remove(&series->active, idle.items[i]->hash));
	}
	free(idle.items);
	return good;
}

/* Returns 1 if the set is active or has become so, 0 if it would pass `limit`, or -ENOMEM. */
static int activate(struct push_series *series, struct active_set wanted, uint64_t limit)
{
	struct active_set *set = op_map_get(&series->active, wanted.hash);

	if (!set) {
		if (series->count + wanted.series > limit)
			return 0;
		set = malloc(sizeof(*set));
		if (!set || !op_map_put(&series->active, wanted.hash, set)) {
			free(set);
			return -ENOMEM;
		}
		series->count += wanted.series;
	}
	*set = wanted;
	return 1;
}

static bool admit(struct push_series *series, struct label_set *set, bool heavy, uint32_t types)
{
	const uint64_t limit = series->limit - PUSH_RESERVED_SERIES;
	const struct active_set fallback = { set->hashes[PUSH_LABEL_THREAD + 1], IN_USE, types };
	int result = 0;

	/* Heavy threads may use up the series, so their process takes its own beforehand. */
	if (heavy && !set->replaced && series->count + types > limit * eighths[0] / 8 &&
	    activate(series, fallback, limit) < 0)
		return false;
	for (; set->replaced < PUSH_LABELS; set->replaced++) {
		const struct active_set wanted = { set->hashes[set->replaced], IN_USE, types };

		result = activate(series, wanted,
		                  heavy ? limit : limit * eighths[set->replaced] / 8);
		if (result)
			break;
	}
	return result >= 0;
}

bool push_series_admit(struct push_series *series, const struct push_pprof *pprof, uint64_t now,
                       uint8_t *replaced)
{
	const size_t count = pprof->samples.list.count;
	const uint64_t types = hash_sample_types(pprof);
	CLEANUP(label_sets_free)
	struct label_sets sets = { .of_sample = calloc(count + 1, sizeof(struct label_set *)) };
	uint64_t total = 0;

	if (!sets.of_sample || !expire(series, now))
		return false;
	for (size_t i = 0; i < count; i++) {
		const struct label_set labels =
			read_labels(pprof, pprof->samples.list.items[i], types);

		total += labels.samples;
		if (!add_sample(&sets, i, labels))
			return false;
	}
	if (sets.list.count)
		qsort(sets.list.items, sets.list.count, sizeof(struct label_set *), heaviest_first);
	for (size_t i = 0; i < sets.list.count; i++) {
		struct label_set *set = sets.list.items[i];
		const bool heavy =
			set->samples >= MIN_HEAVY_SAMPLES && set->samples * HEAVY_DIVISOR >= total;

		if (!admit(series, set, heavy, pprof->sample_types))
			return false;
	}
	for (size_t i = 0; i < count; i++)
		replaced[i] = sets.of_sample[i]->replaced;
	return true;
}

void push_series_free(struct push_series *series)
{
	struct active_set *set;

	for (size_t at = 0; (set = op_map_next(&series->active, &at));)
		free(set);
	op_map_free(&series->active);
}
