/* What the pinned readers of a source walk with. */
#pragma once

#include "base/walkers.h"

/* Its process is an op_remote_target. */
extern const struct op_host_walker op_reader_walker;
