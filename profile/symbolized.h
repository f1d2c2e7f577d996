/*
 * A profile with names, in the shape of pprof's. It owns all that it refers to, so it outlives the
 * run and the images that it was made from. Views read nothing else.
 *
 * To build one, start from zeroes, set the plain fields, and add strings, functions, mappings,
 * locations, stacks, tasks and samples, each after what it refers to. Ids start at 1.
 */
#pragma once

#include <string.h>

#include "base/arena.h"
#include "base/source_file.h"
#include "profile/gaps.h"
#include "profile/run_stats.h"

enum {
	/* The limit on the frames of a stack, inlined ones included. */
	OP_SYMBOLIZED_MAX_DEPTH = 4096,
};

struct op_symbolized_function {
	const char *name; /* not escaped */
	const char *file; /* its source; NULL if unknown */
	bool is_focus;    /* the profile was narrowed to it, so some views start from it */
};

/* Saved profiles hold these numbers. */
enum op_mapping_kind {
	OP_MAPPING_USER,
	OP_MAPPING_KERNEL,
	OP_MAPPING_JIT,
	OP_MAPPING_RUNTIME, /* a language's own functions */
	OP_MAPPING_NONE,    /* a marker such as [cut] */
};

/* An image. It starts at address 0, so that processes can be summed. */
struct op_symbolized_mapping {
	const char *path; /* not escaped */
	enum op_mapping_kind kind;
	bool is_marker; /* `path` only stands in for an image: [cut], [unknown] */
	struct op_build_id build_id;
	uint64_t modified_ns; /* of the file that ran, since 1970; 0 if unknown */
};

struct op_symbolized_line {
	uint32_t function;
	uint32_t line; /* 0 if unknown */
};

/* One address. Its lines are a range of the profile's `lines`, from the innermost inlined call. */
struct op_symbolized_location {
	uint64_t address; /* an offset in the image; 0 if it must not be shown */
	uint32_t mapping;
	uint32_t first_line;
	uint32_t line_count; /* at least 1 */
};

/* The labels that many samples share. */
struct op_symbolized_task {
	const char *comm; /* the thread's */
	const char *process_comm;
	const char *cgroup;          /* NULL if unknown */
	uint32_t exe;                /* a mapping, or 0 */
	uint32_t pid;                /* 0 if unknown, and for the idle task */
	const char *command;         /* the start of its process's command line; NULL if unknown */
	const char *fields;          /* a tracepoint's, as labels (base/trace_fields.h); or NULL */
	struct op_process_user user; /* not saved: a file could claim any */
	uint64_t started_ns;         /* of its program, since 1970; 0 if unknown. Not saved */
};

/* What came with some samples: a count of their group, or one of their branches. */
struct op_symbolized_extra {
	uint32_t branch; /* a stack of its source and its target; 0 for a count */
	uint32_t counter;
	uint64_t count; /* of the counter's events, or of the times that the branch was taken */
	uint64_t missed;
	bool has_prediction; /* `missed` is known */
};

enum op_extra_kind {
	OP_EXTRA_COUNTS = 1 << 0,
	OP_EXTRA_BRANCHES = 1 << 1,
};

/* A sum of samples. Several may have the same stack and labels. */
struct op_symbolized_sample {
	uint32_t stack; /* 0 in a profile that was made without stacks */
	uint32_t task;
	uint32_t tid;   /* 0 if unknown */
	uint32_t slice; /* begins slice * slice_ns into the run */
	uint64_t samples;
	uint64_t weight;
	/* Unless 0, it has no samples or weight, and only places this extra for narrowing. */
	uint32_t extra;
};

/* A sum of samples by data address. The function of its location is the variable. */
struct op_symbolized_access {
	uint32_t location;
	uint64_t data_src; /* only its operation and level */
	uint64_t samples;
	uint64_t weight;
	uint64_t timed;   /* samples that have a latency */
	uint64_t latency; /* their sum */
};

/* A source file, by the path that functions give. */
struct op_symbolized_source {
	const char *path;
	const char *text;    /* not escaped; NULL if it could not be read */
	const char *problem; /* why not, or why its lines may have moved; else NULL */
};

struct op_symbolized_total {
	uint64_t samples;
	uint64_t weight;
};

struct op_symbolized_profile {
	struct op_run_stats stats;
	uint32_t counter_number;
	uint64_t slice_ns;          /* 0 if the samples have no time */
	bool lacks_data_addresses;  /* accesses were asked for, and no sample had one */
	bool has_unplaced_branches; /* there was no room to keep some with their samples */
	struct op_gaps gaps;        /* its paths are strings of this profile */
	struct op_symbolized_total total;

	/* The strings from here to `sources` are the profile's own, and escaped. */
	const char *narrowed_to;          /* "thread=a/time=1-2"; NULL if it is whole */
	struct op_symbolized_total whole; /* before it was narrowed; `gaps` are of that */
	uint64_t from_ns;                 /* the time in the run that it was narrowed to */
	uint64_t to_ns;                   /* 0: to the end */
	bool has_focus;
	const char *why_empty; /* NULL if `stats` tell */
	/* It was read from a file: `notes` stand for all that `stats` and `gaps` would tell. */
	bool is_saved;
	bool lacks_period;      /* it is another program's, and does not tell how it was sampled */
	uint32_t saved_modes;   /* enum op_modes; 0 if the file does not tell */
	const char *saved_unit; /* of another program's weights, unless they are CPU time */
	OP_VECTOR(const char *) notes; /* each is "Topic: sentence." */

	/* These three are there only for the views that ask for them. The profile owns them. */
	OP_VECTOR(struct op_symbolized_source) sources;
	struct op_symbolized_profile *base;   /* what a diff compares it with */
	struct op_symbolized_profile *memory; /* the accesses of the same samples */

	/* Only the functions below change the rest. The item with id N is at index N - 1. */
	OP_VECTOR(const char *) strings;
	OP_VECTOR(struct op_symbolized_function) functions;
	OP_VECTOR(struct op_symbolized_mapping) mappings;
	OP_VECTOR(struct op_symbolized_location) locations;
	OP_VECTOR(struct op_symbolized_line) lines;
	OP_VECTOR(uint32_t) stacks; /* each is a count, then locations; its id is their index */
	OP_VECTOR(struct op_symbolized_task) tasks;
	OP_VECTOR(struct op_symbolized_sample) samples;
	OP_VECTOR(struct op_symbolized_access) accesses;
	OP_VECTOR(struct op_symbolized_extra) extras; /* each belongs to one of `samples` */
	struct op_arena arena;
	struct op_table string_table;
	struct op_table function_table;
	struct op_table mapping_table;
	uint32_t max_line_count;
};

#define AUTO_SYMBOLIZED CLEANUP(op_symbolized_free)

void op_symbolized_free(struct op_symbolized_profile *profile);

/*
 * These copy what they are given. They return NULL, 0 or false when out of memory, and when given
 * an id that the profile lacks, so a failure need only be checked at the end of a chain of calls.
 * Equal strings, functions and mappings are stored once.
 */
const char *op_symbolized_add_string(struct op_symbolized_profile *profile, const char *string);
uint32_t op_symbolized_add_function(struct op_symbolized_profile *profile,
                                    struct op_symbolized_function function);
uint32_t op_symbolized_add_mapping(struct op_symbolized_profile *profile,
                                   struct op_symbolized_mapping mapping);
/* `lines` has the innermost first, and at least one. */
uint32_t op_symbolized_add_location(struct op_symbolized_profile *profile, uint32_t mapping,
                                    uint64_t address, const struct op_symbolized_line *lines,
                                    uint32_t count);
/* `locations` has the leaf first. Refuses none, and more than OP_SYMBOLIZED_MAX_DEPTH lines. */
uint32_t op_symbolized_add_stack(struct op_symbolized_profile *profile, const uint32_t *locations,
                                 uint32_t count);
uint32_t op_symbolized_add_task(struct op_symbolized_profile *profile,
                                struct op_symbolized_task task);
bool op_symbolized_add_note(struct op_symbolized_profile *profile, const char *note);
bool op_symbolized_add_source(struct op_symbolized_profile *profile,
                              struct op_symbolized_source source);
uint32_t op_symbolized_add_extra(struct op_symbolized_profile *profile,
                                 const struct op_symbolized_extra *extra);
/* These two add to `total`; a profile holds samples or accesses, not both. */
bool op_symbolized_add_sample(struct op_symbolized_profile *profile,
                              const struct op_symbolized_sample *sample);
bool op_symbolized_add_access(struct op_symbolized_profile *profile,
                              const struct op_symbolized_access *access);

/* Returns NULL if the profile has no entry for that file. */
const struct op_symbolized_source *op_symbolized_source(const struct op_symbolized_profile *profile,
                                                        const char *path);

static inline struct op_symbolized_total
op_symbolized_whole(const struct op_symbolized_profile *profile)
{
	return profile->narrowed_to ? profile->whole : profile->total;
}

static inline const struct op_counter_stats *
op_symbolized_counter(const struct op_symbolized_profile *profile)
{
	return &profile->stats.counters[profile->counter_number];
}

static inline const struct op_symbolized_function *
op_symbolized_function(const struct op_symbolized_profile *profile, uint32_t id)
{
	return &profile->functions.items[id - 1];
}

static inline const struct op_symbolized_mapping *
op_symbolized_mapping(const struct op_symbolized_profile *profile, uint32_t id)
{
	return &profile->mappings.items[id - 1];
}

static inline const struct op_symbolized_location *
op_symbolized_location(const struct op_symbolized_profile *profile, uint32_t id)
{
	return &profile->locations.items[id - 1];
}

static inline const struct op_symbolized_task *
op_symbolized_task(const struct op_symbolized_profile *profile, uint32_t id)
{
	return &profile->tasks.items[id - 1];
}

static inline bool op_symbolized_is_idle(const struct op_symbolized_task *task)
{
	return !task->pid && strcmp(task->process_comm, "swapper") == 0;
}

/* Returns NULL for a sample that is no extra. */
static inline const struct op_symbolized_extra *
op_symbolized_extra_of(const struct op_symbolized_profile *profile,
                       const struct op_symbolized_sample *sample)
{
	return sample->extra ? &profile->extras.items[sample->extra - 1] : NULL;
}

struct op_symbolized_stack {
	const uint32_t *locations; /* leaf first */
	uint32_t count;
};

/* Stack 0 is empty. */
static inline struct op_symbolized_stack
op_symbolized_stack(const struct op_symbolized_profile *profile, uint32_t id)
{
	if (!id)
		return (struct op_symbolized_stack){ 0 };
	return (struct op_symbolized_stack){ &profile->stacks.items[id],
		                             profile->stacks.items[id - 1] };
}
