/*
 * Sections: the typed parts of variable length that few samples have. A sample's sections are one
 * block of words, which the per-CPU entries, the merge and the event buffer copy without looking
 * inside. A new kind of data needs a type, a producer and a consumer.
 */
#pragma once

#include "base/util.h"

enum op_section_type {
	OP_SECTION_MEMORY, /* struct op_memory_access */
	/*
	 * Registers, in the original driver's order. Fetch: linear address, control, physical
	 * address. Op: RIP, data, data2, data3, linear and physical data address, then the branch
	 * target if asked for.
	 */
	OP_SECTION_IBS,
	OP_SECTION_UNWOUND,     /* the user stack: struct op_unwound_frame, innermost first */
	OP_SECTION_INTERPRETED, /* an interpreter's frames: struct op_captured_stack */
	OP_SECTION_SAVED_STACK, /* a recording's whole stack: struct op_saved_stack_section */
	OP_SECTION_COUNTS, /* struct op_group_count, for the leader and each member that is read */
	OP_SECTION_BRANCHES, /* struct op_branch, newest first */
	OP_SECTION_FIELDS, /* a tracepoint's raw data, as its struct op_trace_format describes it */
	OP_SECTION_HELD,   /* 64 bits: a span of time ended so many nanoseconds before its sample */
	OP_SECTION_TYPE_LIMIT = 32,
};

#define OP_SECTION_BIT(type) (UINT32_C(1) << (type))

/*
 * The types that decide a sample's stack and nothing else. They are part of the stack cache's key,
 * and end when the stack is resolved. Any other type bypasses that cache, and stays with its
 * sample in the event buffer. op_confine_sections names the types that a confined instance gets.
 */
#define OP_STACK_SECTIONS                                                                          \
	(OP_SECTION_BIT(OP_SECTION_UNWOUND) | OP_SECTION_BIT(OP_SECTION_SAVED_STACK) |             \
	 OP_SECTION_BIT(OP_SECTION_INTERPRETED))

enum {
	OP_IBS_REGISTERS_MAX = 7,
	OP_BRANCHES_MAX = 256,        /* kept of one sample; CPUs have up to 64 */
	OP_SECTIONS_MAX_WORDS = 4096, /* of one sample, with the header of each section */
};

struct op_memory_access {
	uint64_t addr;         /* 0 if unknown */
	uint64_t weight;       /* the latency; 0 if unknown */
	uint64_t data_src;     /* perf_mem_data_src; 0 unless has_data_src */
	uint64_t has_data_src; /* a whole word, so that no padding is copied */
};

struct op_unwound_frame {
	uint64_t address;
	uint64_t role; /* OP_FRAME_EXACT or OP_FRAME_RETURN; the last may be OP_FRAME_CUT */
};

struct op_group_count {
	uint64_t counter;
	uint64_t value; /* since the leader's last sample */
};

enum op_branch_flag {
	OP_BRANCH_MISSED = 1 << 0, /* mispredicted */
	OP_BRANCH_PREDICTED = 1 << 1,
};

struct op_branch {
	uint64_t from;
	uint64_t to;
	uint64_t flags; /* all of perf_branch_entry's; the lowest are enum op_branch_flag */
	/* The recorder sets these two. */
	uint32_t stack;    /* in the stack store: the frame of `from`, then that of `to` */
	uint32_t is_empty; /* a register that the CPU had not filled yet */
};

/* The header of a block. Its sections follow, each a header word and then its data. */
struct op_sections {
	_Alignas(uint64_t) uint32_t types; /* OP_SECTION_BIT of each; no type comes twice */
	uint16_t words;                    /* in use after this header */
	uint16_t capacity;                 /* in words; 0 in a copy, which cannot grow */
};

/* Storage for a block that is being written. */
struct op_section_buffer {
	struct op_sections sections;
	uint64_t words[OP_SECTIONS_MAX_WORDS];
};

/* A view of one section. The data is aligned to 8 bytes, and NULL if there is no such section. */
struct op_section {
	const void *data;
	size_t size;
};

/* The bytes that a section with `size` bytes of data adds to its block. */
#define OP_SECTION_BYTES(size) (sizeof(uint64_t) + ((size) + 7) / 8 * 8)

/* Returns the buffer's block, emptied. */
static inline struct op_sections *op_sections_start(struct op_section_buffer *buffer)
{
	buffer->sections = (struct op_sections){ .capacity = OP_SECTIONS_MAX_WORDS };
	return (struct op_sections *)buffer;
}

/*
 * Appends a section and returns its data, zeroed, for the caller to fill. Returns NULL if the block
 * is NULL, has no room, or has that type already.
 */
void *op_sections_add(struct op_sections *sections, enum op_section_type type, size_t size);

/* The functions below take NULL as a block with no section. */

static inline uint32_t op_sections_types(const struct op_sections *sections)
{
	return sections ? sections->types : 0;
}

/* Returns the size of the whole block, a multiple of 8; or 0 if it has no section. */
static inline size_t op_sections_size(const struct op_sections *sections)
{
	return op_sections_types(sections) ? sizeof(*sections) + sections->words * sizeof(uint64_t)
	                                   : 0;
}

struct op_section op_sections_find(const struct op_sections *sections, enum op_section_type type);
void op_sections_remove(struct op_sections *sections, enum op_section_type type);

/* Writes op_sections_size bytes at `to`, which is aligned to 8 bytes. */
void op_sections_copy(void *to, const struct op_sections *sections);

/* Returns only the sections of `types`: the block itself if it has no others, else a copy. */
struct op_sections *op_sections_select(struct op_sections *sections, uint32_t types,
                                       struct op_section_buffer *buffer);

/* Returns the memory access; all zeroes if there is none. */
static inline struct op_memory_access op_memory_access_of(const struct op_sections *sections)
{
	const struct op_memory_access *access =
		sections ? op_sections_find(sections, OP_SECTION_MEMORY).data : NULL;

	return access ? *access : (struct op_memory_access){ 0 };
}

static inline uint64_t op_held_ns_of(const struct op_sections *sections)
{
	const uint64_t *held = sections ? op_sections_find(sections, OP_SECTION_HELD).data : NULL;

	return held ? *held : 0;
}

/* A sample that was not held gets no section. */
static inline void op_sections_add_held(struct op_sections *sections, uint64_t ns)
{
	uint64_t *held = ns ? op_sections_add(sections, OP_SECTION_HELD, sizeof(*held)) : NULL;

	if (held)
		*held = ns;
}

/* Replaces the memory access. One that tells nothing gets no section. */
void op_sections_set_memory_access(struct op_sections *sections,
                                   const struct op_memory_access *access);

struct op_ibs_registers {
	uint32_t count;
	uint64_t values[OP_IBS_REGISTERS_MAX]; /* 0 from `count` on */
};

struct op_ibs_registers op_ibs_registers_of(const struct op_sections *sections);
