/* Walks the frames that a virtual thread had in the heap, as they were copied with its sample. */
#pragma once

#include "runtimes/hotspot/walk_state.h"

/* For a frame that returns to the barrier. It goes on to the frame that runs the continuation. */
bool op_hotspot_step_frozen(struct walk *walk);
/* For a frame in the stub that thaws, which has none of the virtual thread's frames below it. */
bool op_hotspot_step_thaw(struct walk *walk, struct op_blob *stub);
