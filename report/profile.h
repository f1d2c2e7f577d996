/* One slot's samples, summed by context and stack. It does not lock. */
#pragma once

#include "report/catalog.h"

struct op_profile;

/* Takes a reference to the catalog, whose cap it shares. NULL when out of memory. */
struct op_profile *op_profile_new(struct op_catalog *catalog);
/* A copy of the sums, quick to make, for another thread to render. NULL when out of memory. */
struct op_profile *op_profile_copy(const struct op_profile *profile);
/* Takes NULL. */
void op_profile_free(struct op_profile *profile);

/* These never fail: what does not fit is charged to [over limit]. */
void op_profile_add(struct op_profile *profile, uint32_t context, uint32_t stack, uint64_t period);
/* Also called for a sample with a data address, which is the frame `data`. */
void op_profile_add_access(struct op_profile *profile, const struct op_frame *data,
                           const struct op_sample *sample);
