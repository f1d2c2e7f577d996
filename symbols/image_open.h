/* Finds and pins the file that an MMAP record names, on the work queue. */
#pragma once

#include "symbols/file.h"

struct op_image_open {
	struct op_work job;
	struct op_inode inode;
	struct op_map_origin map_origin;
	uint64_t time;          /* at which it is known to have been mapped */
	uint64_t queued_at;     /* when the job was queued */
	enum op_cause shortage; /* if one kept it from its file */
	enum op_cause refusal;  /* the same for a permission */
	bool expedited;
};

struct op_image *op_image_open_new(struct op_symbolizer *symbolizer, const char *path,
                                   const struct op_image_open *opening);

/* Queues the job, if that has not been done and there is room. For the thread that made the claim.
 */
void op_image_open_start(struct op_image *image);
