/* From a sample's data address to the file or the kind of memory that it lies in. */
#pragma once

#include "tasks/walk.h"

struct op_frame op_walk_locate_data(struct walk *walk);
