/* The few sequences of x86-64 instructions by which HotSpot builds, leaves and calls frames. */
#pragma once

#include "base/util.h"

enum {
	OP_X86_BEHIND = 16, /* bytes of a window before its pc */
	OP_X86_WINDOW = OP_X86_BEHIND + 16,
	OP_X86_PROLOGUE = 160,
};

/* How much of a compiled method's frame is on the stack. */
struct op_frame_shape {
	uint32_t return_at; /* the return address lies this far above the stack pointer */
	bool fp_saved;      /* the caller's rbp lies just below it, and is not in the register */
	bool in_body;
};

static inline struct op_frame_shape op_whole_frame(uint32_t frame_bytes)
{
	return (struct op_frame_shape){ frame_bytes - 8, true, true };
}

/* `at` is the pc's offset from `entry`, the first bytes at the verified entry point. */
struct op_frame_shape op_x86_prologue_shape(const uint8_t entry[OP_X86_PROLOGUE], uint64_t at,
                                            uint32_t frame_bytes);
/* Whether the prologue points rbp at the frame, as with -XX:+PreserveFramePointer. */
bool op_x86_keeps_frame_pointer(const uint8_t entry[OP_X86_PROLOGUE]);
/* For a pc past the prologue. */
struct op_frame_shape op_x86_body_shape(const uint8_t window[OP_X86_WINDOW], uint32_t frame_bytes);

/* Whether the pc is in `mov rbx, METHOD; jmp`, by which a compiled call enters the interpreter. */
bool op_x86_is_in_call_stub(const uint8_t window[OP_X86_WINDOW]);
bool op_x86_is_return(const uint8_t window[OP_X86_WINDOW]);
/* Whether an adapter is between taking the return address into rax and putting it back. */
bool op_x86_has_popped_return(const uint8_t window[OP_X86_WINDOW]);

/* Returns the target of the call that ends at `pc`, or 0 if no call with a known one does. */
uint64_t op_x86_call_target(const uint8_t window[OP_X86_WINDOW], uint64_t pc);
bool op_x86_follows_call(const uint8_t window[OP_X86_WINDOW]);
/* Returns the length of the nop at a return address, which marks a call from JDK 21 on; or 0. */
size_t op_x86_call_mark_bytes(const uint8_t window[OP_X86_WINDOW]);

/*
 * For the return address of a call in an out-of-line slow path: returns where the path jumps back
 * to, or 0, and how many bytes it pops before that. `code` starts at `pc`.
 */
uint64_t op_x86_slow_path_end(const uint8_t *code, size_t size, uint64_t pc, uint32_t *popped);
