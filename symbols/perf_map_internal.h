/* What the parts of a perf map share: its jobs, its file, and its frames' dates and names. */
#pragma once

#include "proc/mapped_file.h"
#include "symbols/image_ops.h"
#include "symbols/jitdump.h"
#include "symbols/perf_map.h"
#include "symbols/pin.h"

/* A file's time, and that of a process's start, may lag the clock by this much. */
#define OP_PERF_MAP_TICK_NS (10 * NS_PER_MS)

/* The state of reading the file. Only the job touches it. */
struct op_perf_map_source {
	bool located;
	enum op_cause failure; /* the first that kept it from being located */
	bool pid_reused;       /* by another process with the pid */
	uint32_t tid;          /* a living thread, when it was last located */
	uint32_t inner_pid;
	uint32_t first_uid; /* a server may open the file and then give up root */
	uint32_t uid;
	uint64_t started;
	struct stat folder;
	uint64_t inode;
	uint64_t size;     /* when it was last read */
	uint64_t offset;   /* up to which the file has been parsed */
	uint8_t tail[256]; /* ends with the last of those bytes */
	uint64_t quota;    /* that `bytes` are charged to */
	size_t bytes;
	uint64_t read_at; /* when the last reading began */
	bool is_jitdump;
	struct op_jitdump jitdump;
	size_t refused_bytes; /* what the map needed when there was no room for it; or 0 */
};

struct op_perf_map {
	struct op_image image;
	struct op_perf_map *parent;
	uint32_t ancestors;
	uint32_t pid;
	uint64_t time;
	struct op_work job;
	struct op_perf_map_source source;

	/* Guarded by the symbolizer's lock. */
	struct op_pin *folder;
	struct op_pin *dump;
	char *dump_path; /* set once, if the process has mapped a jitdump file */
	struct op_map_origin dump_origin;
	uint64_t asked_at; /* when a reading was last asked for */
	uint32_t steps;    /* wanted and not begun */
	uint64_t requests;
	uint64_t completed;
	uint64_t busy_since; /* 0 unless the job is queued or running */
	bool finished;

	pthread_mutex_t lock; /* guards these three; never held across a disk */
	struct op_perf_map_table map;
	enum op_cause cause;   /* for code that the map does not name */
	struct op_moment born; /* of the process */

	/* A file outlasts an exec, and the next program may rewrite it. 0 if unknown. */
	_Atomic uint64_t exec_at;
	_Atomic uint64_t ended_at;
	_Atomic uint64_t first_written_by; /* what the first reading found */

	/* See struct op_perf_map_state. */
	_Atomic uint64_t read_to;
	_Atomic uint64_t grew_at;
	atomic_bool exists;
	atomic_bool lags;
	_Atomic uint32_t version; /* rises whenever `map` changes */
};

static inline struct op_perf_map *op_perf_map_of(const struct op_image *image)
{
	return CONTAINER_OF(image, struct op_perf_map, image);
}

/* perf_map_file.c: the job's work. `steps` are of enum op_perf_map_step. */
void op_perf_map_take_steps(struct op_perf_map *perf_map, uint32_t steps);
/* perf_map_dates.c */
int op_perf_map_name(struct op_perf_map *perf_map, const struct op_symbolize_batch *batch);
