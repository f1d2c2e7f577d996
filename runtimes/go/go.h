/* The walker that copies a goroutine's stack. Its process is a struct op_go_layout. */
#pragma once

#include "base/walkers.h"

extern const struct op_bpf_walker op_go_walker;
