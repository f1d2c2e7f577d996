/* Reads threads from /proc, which has only the sp and pc of one that is blocked. */
#pragma once

#include "base/cursor.h"
#include "base/text.h"
#include "sources/threads/view.h"

/* Returns 0 or -errno. It may wait for a process that is in exec. */
int op_thread_procfs_read(struct op_thread_choice choice, op_thread_visitor *visit, void *context);

/* Each of these fills its own fields from a thread's file. False if that is malformed. */
bool op_thread_parse_status(struct op_cursor text, struct op_thread_view *view);
bool op_thread_parse_syscall(struct op_cursor text, struct op_thread_view *view);
/* Appends the functions of a `stack` file, a line each. */
void op_thread_parse_stack(struct op_cursor text, struct op_text *names);
