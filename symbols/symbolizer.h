/*
 * Names for frames. One op_symbolizer serves all unconfined instances, so that indexes are shared.
 * Each confined instance has another, so that it uses up no memory, pins, threads or workers but
 * its own.
 */
#pragma once

#include "base/arena.h"
#include "base/error.h"
#include "symbols/image.h"

struct op_symbolizer;

/* Cheap: threads and workers start when they are first needed, and sleep when they are not. */
int op_symbolizer_new(struct op_symbolizer **result, struct op_error *err);
/* The same with a confined instance's limits. Of `shared` it uses only the kernel's names. */
int op_symbolizer_new_confined(struct op_symbolizer **result, struct op_symbolizer *shared,
                               struct op_error *err);
/*
 * Every op_tasks must have gone; images that remain get no new names. Takes NULL. Does not wait for
 * a stalled filesystem, and for a confined one does not wait at all.
 */
void op_symbolizer_free(struct op_symbolizer *symbolizer);

/* Sets the limit on indexes and perf maps. What is held already stays. */
void op_symbolizer_set_max_bytes(struct op_symbolizer *symbolizer, size_t bytes);
/* Gives up saving memory by indexing large files in turns. A run repeats it while it is behind. */
void op_symbolizer_hurry(struct op_symbolizer *symbolizer);
/* Returns a count that rises whenever work has to wait for a confined one's share of the CPU. */
uint64_t op_symbolizer_throttled(struct op_symbolizer *symbolizer);

/*
 * Finds the locations of `count` frames of any kinds and images; many at once cost less than one at
 * a time. The lists and their strings live as long as both `strings` and the frames' images. Any
 * thread may call this, but it waits for indexes, for a bounded time: keep it out of the request
 * loop and the draining. Fails only with -ENOMEM; what cannot be named is [unknown]. `symbolizer`
 * sets how long it waits; the work is done by, and charged to, the op_symbolizer that each image
 * belongs to.
 */
int op_symbolize(struct op_symbolizer *symbolizer, const struct op_frame *frames, size_t count,
                 enum op_symbolize_detail detail, struct op_name *names, struct op_arena *strings);
