/* Makes a process's VMAs from MMAP records, and finds their images. */
#pragma once

#include "tasks/internal.h"

/* Whether a mapping is of memory that no file of its own holds. */
bool op_is_anonymous(const char *name);
/* Returns an unresolved image for a live file's mapping. Its job is not queued yet. */
struct op_image *op_vma_open_image(struct op_tasks *tasks, const struct op_sideband *sideband);
/* Takes over `opening`, which may be NULL. The VMA has no image if it is not worth keeping. */
struct op_vma op_vma_of(struct op_tasks *tasks, const struct op_sideband *sideband,
                        struct op_image *opening);
/* Returns the image of a process's anonymous code, and starts to look for the process's /tmp. */
struct op_image *op_vma_perf_map(struct op_tasks *tasks, uint32_t pid, uint64_t time,
                                 struct op_image *inherited);
/* Moves a VMA from its own image to the shared image of the same file, if there is one. */
void op_vma_share(struct op_tasks *tasks, struct op_vma *vma);
/* Readies a VMA for samples. Returns the start time of the pending lookup, or 0. */
uint64_t op_vma_resolve(struct op_tasks *tasks, const struct op_process *process,
                        const struct op_sample *sample, struct op_vma *vma);
