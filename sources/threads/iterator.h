/* Reads threads through a BPF task iterator, which has all their registers. Needs Linux 6.1. */
#pragma once

#include "sources/bpf/object.h"
#include "sources/threads/view.h"

/* An error's message says why there is none. op_bpf_object_close frees it. */
int op_thread_iterator_load(struct op_bpf_object *iterator, struct op_error *err);
/* Returns 0 or -errno. It never waits for the target, and any thread may call it. */
int op_thread_iterator_read(const struct op_bpf_object *iterator, struct op_thread_choice choice,
                            op_thread_visitor *visit, void *context);
