/* Where the results of run and stat go. */
#pragma once

#include "base/error.h"
#include "base/stream_pair.h"

enum {
	OPFS_OUTPUTS_MAX = 8,
};

struct opfs_outputs {
	struct opfs_output {
		const char *path; /* "-" is standard output */
		const struct opfs_format *format;
	} files[OPFS_OUTPUTS_MAX];
	uint32_t count;
	const char *report;                     /* the file that is printed, or written to a .txt */
	const char *samples[OP_PAIRED_STREAMS]; /* the paths that take every sample, or NULL */
	int print_to;     /* the descriptor for the report if no file is named */
	const char *only; /* KEY=VALUE directories that narrow the profile, or NULL */
	bool counts_only;
	/* These four are for opfs stat. */
	uint32_t repeats;           /* 0 without -r */
	uint32_t interval_ms;       /* 0 without -I */
	struct opfs_counts *counts; /* unless NULL, takes the counts in place of any output */
	const char *summary;        /* unless NULL, stands for the instance's */
	bool quiet;
};

/* Takes the format from the name's ending. */
int opfs_outputs_add(struct opfs_outputs *outputs, const char *path, struct op_error *err);

/* Fails now if a file could not be written later. */
int opfs_outputs_check(const struct opfs_outputs *outputs, struct op_error *err);
/* The same if the instance would refuse `only`. */
int opfs_outputs_check_only(const struct opfs_outputs *outputs, int dir, struct op_error *err);

/* Writes them all from an ended run, for a set of counters. Prints its failures; true if none. */
bool opfs_outputs_write(const struct opfs_outputs *outputs, int dir, uint32_t counters);
