/* Makes a process's VMAs from MMAP records, and finds their images. */
#pragma once

#include "tasks/internal.h"

/* Whether a mapping is of memory that no file of its own holds. */
bool op_is_anonymous(const char *name);
/* A claim for a live file's mapping, not yet asked. */
struct op_image *op_vma_open_image(struct op_tasks *tasks, const struct op_sideband *sideband);
/* Takes over `opening`, which may be NULL. The region has no image if it is not worth keeping. */
struct op_vma op_vma_of(struct op_tasks *tasks, const struct op_sideband *sideband,
                        struct op_image *opening);
/* An image for a process's anonymous code, which begins to look for the process's /tmp. */
struct op_image *op_vma_perf_map(struct op_tasks *tasks, uint32_t pid, uint64_t time,
                                 struct op_image *inherited);
/* Moves a region from its own claim to the image that others have for the file, if there is one. */
void op_vma_share(struct op_tasks *tasks, struct op_vma *vma);
/* Readies a region for samples. Gives since when a job has been waited for, or 0 if none is. */
uint64_t op_vma_resolve(struct op_tasks *tasks, const struct op_process *process, uint32_t tid,
                        struct op_vma *vma);
