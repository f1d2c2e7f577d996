/* Sorts the rows of a blank-aligned report, and lays them out. */
#pragma once

#include "report/group_keys.h"
#include "report/views/group_columns.h"

struct row {
	const struct op_group_key *key;
	uint64_t self;
	uint64_t total;
	uint64_t samples;
	uint64_t timed; /* these two as in struct op_symbolized_access */
	uint64_t latency;
	uint64_t counts[OP_NUMBERED_COUNTERS]; /* of the group's events, as `self` is of its own */
	const char *state;  /* of its self time, in a profile with waits; NULL if it has none */
	uint32_t next;      /* the same key's row for another state, or 0 */
	size_t last_sample; /* the last to add to `total`, from 1, so that recursion counts once */
};

struct table {
	struct op_group_keys keys;
	struct row *rows; /* by key id, and then those for a key's further states */
	size_t count;
	size_t capacity;
	bool shows_states;
	bool shows_threads;
	bool lacks_counts;
};

/* Only the last column may hold blanks, so that splitting at blanks always works. */
struct column {
	const char *title;
	void (*format)(struct op_text *text, const struct row *row, const char *also);
	bool right;
	const struct op_group_column *group; /* in place of `format` */
};

/* `columns` ends with an empty one. Those of the counter's group, and the state, go before them. */
bool op_format_table(struct op_text *text, const struct op_symbolized_profile *profile,
                     struct table *table, const struct column *columns);
