/* Stacks as samples refer to them, and the names of their frames. */
#pragma once

#include "base/cause.h"
#include "base/sample.h"

struct op_image;

/* What kind of code a frame runs. A frame with no image, or of data, has the type 0. */
enum __attribute__((packed)) op_frame_type {
	OP_FRAME_TYPE_NATIVE, /* machine code of a file or the vDSO */
	OP_FRAME_TYPE_KERNEL,
	OP_FRAME_TYPE_JIT,     /* machine code in anonymous memory */
	OP_FRAME_TYPE_RUNTIME, /* a method and a bytecode index; the image tells the language */
};

/* What a frame stands for in its stack, whatever its type. */
enum __attribute__((packed)) op_frame_role {
	OP_FRAME_EXACT,  /* the instruction itself: a leaf, or one that was interrupted */
	OP_FRAME_RETURN, /* a return address, named after the byte before it */
	OP_FRAME_DATA,   /* a data address */
	/* The rest are markers, with no image, and an offset of 0. */
	OP_FRAME_UNKNOWN,    /* in no mapping: [unknown] */
	OP_FRAME_CUT,        /* [cut]; only outermost */
	OP_FRAME_OVER_LIMIT, /* [over limit] */
	OP_FRAME_KERNEL,     /* [kernel]: all the kernel's frames, for those who may not see them */
	OP_FRAME_RUNNABLE,   /* [runnable]: off-cpu time spent waiting for a CPU */
	OP_FRAME_BLOCKED,    /* [blocked]: wall time spent neither on a CPU nor waiting for one */
};

/* Whether it is a leaf that only tells the state of a waiting thread. */
static inline bool op_role_is_state(enum op_frame_role role)
{
	return role == OP_FRAME_RUNNABLE || role == OP_FRAME_BLOCKED;
}

struct op_frame {
	struct op_image *image;
	/* The image defines it: a file offset, an address, or an op_method_offset. */
	uint64_t offset;
	enum op_frame_role role;
	enum op_frame_type type;
	enum op_cause cause : 16; /* of an OP_FRAME_UNKNOWN or an OP_FRAME_CUT */
	/*
	 * Where code is replaced, as a JIT's is: which version of the image was sampled. It grows
	 * with time. 0 is undated, and stands for the newest.
	 */
	uint32_t generation;
};

_Static_assert(sizeof(struct op_frame) <= 24, "every sample writes and hashes its frames");

static inline bool op_frames_equal(const struct op_frame *a, const struct op_frame *b)
{
	return a->offset == b->offset && a->image == b->image && a->role == b->role &&
	       a->type == b->type && a->cause == b->cause && a->generation == b->generation;
}

/*
 * The offset of an OP_FRAME_TYPE_RUNTIME. The runtime's image assigns the method ids. Such a frame
 * is OP_FRAME_EXACT also as a caller, since its bytecode index is that of the call.
 */
static inline uint64_t op_method_offset(uint32_t method_id, uint32_t bytecode_index)
{
	return (uint64_t)method_id << 32 | bytecode_index;
}

static inline uint32_t op_frame_method_id(const struct op_frame *frame)
{
	return (uint32_t)(frame->offset >> 32);
}

static inline uint32_t op_frame_bytecode_index(const struct op_frame *frame)
{
	return (uint32_t)frame->offset;
}

/* Part of an image in a process. Where offsets are addresses, `offset` equals `start`. */
struct op_mapping {
	struct op_image *image;
	uint64_t start;
	uint64_t end;
	uint64_t offset;
};

enum {
	OP_STACK_TRACE_MAPPINGS = 64,
	OP_MAX_STACK_BYTES = 60 << 10, /* the largest backtrace_bytes */
};

/* How much of a stack the kernel was asked for. Each is 0 if it is not known. */
struct op_capture_limits {
	uint32_t stack_bytes;
	uint32_t max_stack; /* entries of a call chain, without its markers */
};

/* One sample's stack. It borrows its images from the tasks, until their next change. */
struct op_stack_trace {
	uint32_t count; /* at least 1 */
	uint32_t mapping_count;
	enum op_cause cut; /* why the stack does not reach its root, if it does not */
	bool dated;        /* an equal sample may get other frames at another time */
	struct op_mapping
		mappings[OP_STACK_TRACE_MAPPINGS]; /* the distinct files and vDSO of `frames` */
	/* Leaf first. Beside the callers there is room for the leaf, [cut] and a state. */
	struct op_frame frames[OP_MAX_DEPTH + 3];
};

enum op_name_quality {
	OP_NAME_SYMBOL,   /* a real name, or a marker such as [cut] */
	OP_NAME_FUNCTION, /* [gzip+0x4a30]: a function with no name, by its first file offset */
	OP_NAME_UNKNOWN,  /* [unknown] */
};

/* A point in a function's source. */
struct op_location {
	const char *function; /* demangled and not escaped; never NULL */
	const char *file;     /* the source file, if asked for and known; else NULL */
	uint32_t line;
};

/*
 * What a frame symbolizes to: a list of locations, innermost first, which op_name_location reads.
 * The last is in the real function, the one that holds the address. Each other is in a function
 * that was inlined at the next one's line. `quality` and the causes are about the real function.
 */
struct op_name {
	struct op_location real;
	const struct op_location *inlined; /* lives as long as the strings */
	uint32_t inlined_count;
	enum op_name_quality quality;
	enum op_cause cause;      /* unless it is a real name: why not */
	enum op_cause line_cause; /* if the search for its line failed: why */
	bool lacks_scope;         /* an inlined function's name may be another's too */
};

/* Returns the name of a frame with one location and no line. */
static inline struct op_name op_name_of(const char *function)
{
	return (struct op_name){ .real.function = function };
}

/* Returns the number of locations, at least 1. */
static inline uint32_t op_name_count(const struct op_name *name)
{
	return name->inlined_count + 1;
}

/* Location 0 is the innermost. */
static inline const struct op_location *op_name_location(const struct op_name *name, uint32_t index)
{
	return index < name->inlined_count ? &name->inlined[index] : &name->real;
}

enum op_symbolize_detail {
	OP_NAMES_ONLY,
	OP_NAMES_AND_LINES,
};
