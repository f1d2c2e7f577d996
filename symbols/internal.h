/* The inside of op_symbolizer: what its runs share. For symbols/ and tasks/. */
#pragma once

#include "base/table.h"
#include "base/workqueue.h"
#include "elf/index.h"
#include "symbols/symbolizer.h"

/* A run whose eventfd is signalled when a job ends. */
struct op_listener {
	LIST_ENTRY(op_listener) link;
	int wake_fd;
	atomic_bool armed; /* for one signal */
};

struct op_symbolizer {
	/* Held by images, files and threads: a stalled job may outlive op_symbolizer_free. */
	struct op_ref ref;
	struct op_workqueue *workqueue;
	struct op_indexer *indexer;
	struct op_kernel *kernel;     /* NULL in a confined one */
	struct op_symbolizer *shared; /* NULL unless this is a confined one */
	struct op_work stop;          /* ends a confined one, on a thread of `shared` */
	atomic_size_t confined_count; /* of those that have this one as `shared` */
	atomic_size_t open_pins;      /* also those that are in use, or wait to be closed */
	/* Limits, which do not change once there is a run. */
	uint64_t pin_age_ns;
	uint64_t pin_wait_ns;
	uint64_t symbolize_wait_ns;
	size_t pins_max;
	size_t confined_pins_max; /* of all confined ones together */

	/* Guards all below, and whatever changes in files and pins. Never held across a disk. */
	pthread_mutex_t lock;
	pthread_cond_t job_ended;
	LIST_HEAD(, op_listener) listeners;
	TAILQ_HEAD(, op_pin) pins; /* the longest unused first */
	size_t pin_count;
	size_t index_bytes; /* of perf maps too */
	size_t index_bytes_max;
	struct op_map quotas;
	TAILQ_HEAD(, op_idle) idle; /* the oldest first */
	struct op_map idle_by_key;
	size_t idle_bytes;
	uint64_t runs_ended;
	/* By hash. They hold no reference: an entry removes itself. */
	struct op_map files;
	struct op_map files_by_inode;
	struct op_map images;
};

static inline struct op_symbolizer *op_symbolizer_get(struct op_symbolizer *symbolizer)
{
	op_ref_get(&symbolizer->ref);
	return symbolizer;
}

static inline struct op_name op_name_unknown(enum op_cause cause)
{
	return (struct op_name){ .real.function = "[unknown]",
		                 .quality = OP_NAME_UNKNOWN,
		                 .cause = cause,
		                 .line_cause = cause };
}
