/*
 * What the daemon and a reader say to each other. A reader is a sandboxed process that walks the
 * frames of one target's JIT runtime.
 *
 * The first message on the reader's socket is an op_jit_setup, with two descriptors: the target's
 * memory, and a memory file that holds the questions and after them the answers. Each later one is
 * an op_jit_batch. The reader replies to each message with an op_jit_status.
 */
#pragma once

#include "elf/index_format.h"
#include "runtimes/jit/captured.h"

enum {
	OP_JIT_MAGIC = 0x6a697413,
	OP_JIT_RANGES = 4,
	OP_JIT_NAME_MAX = 1024, /* with the NUL */
	OP_JIT_FRAMES_MAX = OP_MAX_DEPTH + 1,
	OP_JIT_QUESTION_BYTES = 2 << 20,
	OP_JIT_ANSWER_BYTES = 1 << 20,
};

/* How much a reader with this limit on memory may have the daemon keep of its functions. */
#define OP_JIT_NAMES_BYTES(memory) ((memory) / 4 + 4 * (size_t)OP_JIT_ANSWER_BYTES)

enum op_jit_kind {
	OP_JIT_HOTSPOT,
	OP_JIT_V8,
	OP_JIT_OPENJ9, /* only so that a note can name it */
	OP_JIT_KINDS,
};

/*
 * Where a reader found what it had to search for, as offsets in its runtime; 0 for nothing. The
 * next one looks there first, and trusts them no further.
 */
struct op_jit_hints {
	uint64_t offsets[3];
};

struct op_jit_setup {
	uint32_t magic; /* in case the program was upgraded under the daemon */
	uint32_t kind;
	uint64_t image;  /* the address of the runtime's code, less its file offset */
	uint64_t memory; /* the reader's limit */
	struct op_jit_hints hints;
};

struct op_jit_batch {
	uint32_t count; /* of questions */
};

/* Asks for the frames from `pc` outwards. The stack follows, then an op_frozen, then padding. */
struct op_jit_question {
	uint64_t time; /* of the sample */
	uint64_t pc;
	uint64_t known; /* a bit for each of `regs`; 0 asks only for the frames at `pc` */
	uint64_t regs[OP_REGISTERS];
	uint64_t stack_base;
	uint32_t stack_size;
	uint16_t max_frames;
	uint16_t exact; /* pc is not a return address */
	uint32_t frozen_size;
	uint32_t on_main; /* the sample is of the process's first thread */
};

static inline size_t op_jit_question_bytes(const struct op_jit_question *question)
{
	return sizeof(*question) +
	       ((size_t)question->stack_size + question->frozen_size + 7) / 8 * 8;
}

enum op_jit_state {
	OP_JIT_STARTING, /* the runtime has not set itself up yet */
	OP_JIT_READY,
	OP_JIT_UNSUPPORTED, /* final; `version` names it */
	OP_JIT_ABSENT,      /* final: the file is not the runtime that its name suggests */
};

struct op_jit_status {
	uint32_t state;
	uint32_t answered;       /* the first so many questions; the rest found no room */
	uint32_t size;           /* of the answers */
	uint32_t kept_functions; /* from earlier batches: all of them, or 0 if it forgot */
	/* When the runtime last made or freed code; 0 if that cannot be told. */
	uint64_t changed_at;
	/* Code in files that the runtime walks, as it does all anonymous code. */
	struct op_jit_range {
		uint64_t start;
		uint64_t end;
	} ranges[OP_JIT_RANGES];
	struct op_chunk_layout chunks; /* once a virtual thread has needed it */
	struct op_jit_hints hints;     /* at first, the setup's */
	char version[64];
};

/* The answers are records, each a 32-bit type and then what it names, with no padding. */
enum op_jit_record {
	OP_JIT_FUNCTION, /* two strings, name and source file; it gets the next id, from 1 */
	OP_JIT_SEGMENT,  /* an op_jit_segment, and its frames */
};

/* How a segment ends, or why a frame has no name. */
enum op_jit_outcome {
	OP_JIT_DECLINED, /* it is not the runtime's code */
	OP_JIT_CALLER,   /* at the native caller; or, without registers, after the frames at pc */
	OP_JIT_COPY_ENDED,
	OP_JIT_TOO_DEEP,
	OP_JIT_UNPROVEN,         /* the code or method may have been replaced since the sample */
	OP_JIT_BAD_FRAME,        /* the caller of a frame was not found */
	OP_JIT_NO_FRAME_POINTER, /* without registers: the kernel's chain passes over its caller */
	OP_JIT_IN_HEAP,          /* the callers have been moved off the stack */
	OP_JIT_EXITED,
	OP_JIT_NO_ROOM,
	OP_JIT_LATE, /* it was asked about too long after the sample */
	OP_JIT_OUTCOMES,
};

/*
 * An unbroken run of the runtime's frames. A question's first segment starts at its pc. Any others
 * lie further out, beyond native frames, and save asking again.
 */
struct op_jit_segment {
	uint32_t question; /* its index; these never fall */
	uint16_t end;      /* enum op_jit_outcome */
	uint16_t count;
	uint64_t first_sp;
	uint64_t missed; /* with OP_JIT_COPY_ENDED: the address that was needed */
	/* With OP_JIT_CALLER: the caller's registers. `spare` is that of op_arch. */
	uint64_t pc;
	uint64_t sp;
	uint64_t fp;
	uint64_t spare;
};

/* Innermost first. */
struct op_jit_frame {
	uint32_t function; /* 0 if it is unknown */
	uint32_t line;     /* 0 if it is; without a function, the op_jit_outcome that says why */
};
