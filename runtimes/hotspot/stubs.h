/*
 * Steps over the code that the JVM generates beside methods. Each returns false at a segment's end.
 */
#pragma once

#include "runtimes/hotspot/walk_state.h"

bool op_hotspot_step_stub(struct walk *walk, const struct op_site *site);
/* Ends the segment at a frame that native code has called, and that keeps rbp. */
bool op_hotspot_leave_java(struct walk *walk, bool is_call_stub);
