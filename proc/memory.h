/* Tries another process's memory, and keeps nothing of it. */
#pragma once

#include "base/error.h"

/* Reads one byte, which brings its page in, and may wait for that. Returns 0 or -errno. */
int op_proc_touch(uint32_t pid, uint64_t address);

enum op_header_match {
	OP_HEADER_UNREAD,
	OP_HEADER_SAME,
	OP_HEADER_OTHER,
};

/* Compares the start of a file with the memory at `address`. May wait. */
enum op_header_match op_proc_match_header(uint32_t pid, uint64_t address, int fd);

/* Fails with EPERM and the likely cause if the process cannot be read. Never waits for a page. */
int op_proc_check_memory(uint32_t pid, struct op_error *err);

/*
 * Yama lets only an ancestor read a process, and the daemon of opfs run is its command's sibling.
 * If this variable is set, opfs is at the other end of standard input. Each message there is a tid
 * with a socket, which gets the tid back with its memory, or else is closed.
 */
#define OP_ANCESTOR_VARIABLE "OPROFILEFS_ANCESTOR"

/* Has opfs open a thread's memory. Returns a descriptor or -errno. Waits for at most 2 s. */
int op_proc_borrow_memory(uint32_t tid);
