/* One line on a terminal that shows a run going on. */
#pragma once

#include "base/util.h"

/* Start from { 0 }, which shows nothing. */
struct opfs_progress {
	uint64_t start;
	uint64_t next; /* 0: there is no line */
	bool samples;
};

/* Does nothing unless we are in the foreground of the terminal on standard error. */
void opfs_progress_start(struct opfs_progress *progress, bool samples);

/* Redraws the line if that is due. Returns the time-out for poll. */
int opfs_progress_update(struct opfs_progress *progress, int dir);

/* Wipes the line. */
void opfs_progress_end(struct opfs_progress *progress);
