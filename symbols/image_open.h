/* Finds and pins the file that an MMAP record names, on the work queue. */
#pragma once

#include "symbols/file_image.h"

/* Returns an unresolved image whose job is not queued yet, or NULL when out of memory. */
struct op_image *op_image_open_new(struct op_symbolizer *symbolizer, const char *path,
                                   const struct op_image_open *opening);

/*
 * Queues the image's job, if it has one that is not queued yet and there is room; or resolves it at
 * once, if its file is pinned already. This and the next are for the thread that made the image.
 */
void op_image_open_start(struct op_image *image);
/* For a file that a sample needs: its job goes ahead of those queued by a storm of mappings. */
void op_image_open_expedite(struct op_file_image *elf);
