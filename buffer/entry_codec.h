/* How samples, changes and losses are laid out as entries. */
#pragma once

#include "buffer/cpu_buffer.h"
#include "buffer/merge.h"

/* An entry's flags are those of its sample, which tell kernel from user mode, and these. */
enum op_entry_flag {
	OP_ENTRY_SECTIONS = 1 << 12,
	OP_ENTRY_BORROWED_STACK = 1 << 13, /* the data ends with an op_borrowed_stack */
	OP_ENTRY_TASK_SWITCH = 1 << 14, /* the data starts with a task, which holds from here on */
	OP_ENTRY_CAPTURE = 1 << 15,
};

/* The task of a queue's last task switch, as its writer or its reader has seen it. */
struct op_entry_task {
	uint64_t cgroup;
	uint32_t pid;
	uint32_t tid;
};

/* Each writes one entry, stamped `time`; false if there is no room. */
bool op_encode_sample(struct op_cpu_buffer *buffer, struct op_entry_task *task, uint64_t time,
                      const struct op_sample *sample, bool borrowed);
bool op_encode_sideband(struct op_cpu_buffer *buffer, uint64_t time,
                        const struct op_sideband *sideband);
bool op_encode_loss(struct op_cpu_buffer *buffer, uint64_t time, uint64_t count);

/* A `borrowed` stack lies outside its entry, so that entries stay close together. */
struct op_borrowed_stack {
	const uint8_t *stack;
	uint8_t *copy; /* what `stack` points to once it is no longer borrowed; the entry's own */
	uint64_t size;
};

/* NULL if the entry has none. */
static inline struct op_borrowed_stack *
op_entry_borrowed_stack(const struct op_entry_header *header)
{
	return header->flags & OP_ENTRY_BORROWED_STACK
	               ? (struct op_borrowed_stack *)(uintptr_t)(header->data + header->words) - 1
	               : NULL;
}

/* The item points into the entry. Decoding the same entry again gives the same item. */
void op_decode_entry(const struct op_entry_header *header, struct op_entry_task *task, uint32_t cpu,
                     struct op_item *item);
