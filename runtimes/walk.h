/*
 * What the walkers of all interpreters are written with. A walker is compiled twice: as BPF, which
 * runs with the sample, and for the host, which reads a thread that is not running. So it loops
 * only with OP_WALK_LOOP, keeps what changes in op_walk_state, and bounds every index where it is
 * used. It must end and stay in bounds whatever the target's memory holds.
 */
#pragma once

#include <stdbool.h>

#include "runtimes/captured.h"

enum {
	OP_WALK_OFFSETS = 40,
	OP_WALK_OBJECT_BYTES = 256,
	OP_WALK_KNOWN = 128,
	OP_WALK_TABLES = 64,
	OP_WALK_LONG_TABLES = 4, /* that have several parts */
	OP_WALK_SENT = 2048,
	OP_WALK_THREADS = 256,
	/* The verifier does not know that an offset and a size fit together. */
	OP_WALK_OUT_BYTES = OP_CAPTURED_MAX_BYTES + 1024,
};

/* What a walker is told of a process. Each language gives the two arrays their meaning. */
struct op_walk_target {
	/* An address that is particular to the interpreter in this process; 0 if presumed. */
	uint64_t cookie;
	uint64_t addresses[4];
	uint32_t layout; /* equal for builds with equal offsets; no two languages share one */
	uint32_t max_frames;
	uint16_t offsets[OP_WALK_OFFSETS];
};

/* A copy of the start of a structure in the target. */
struct op_walk_object {
	_Alignas(uint64_t) uint8_t bytes[OP_WALK_OBJECT_BYTES];
};

/* Scratch space for one walk. */
struct op_walk_state {
	uint32_t used; /* bytes of the output */
	uint32_t frames;
	uint32_t end;
	uint32_t table_count;
	uint32_t long_tables;
	uint64_t cycle_mark;
	uint64_t words[16]; /* the language's own */
	struct op_walk_object objects[3];
	uint64_t known[OP_WALK_KNOWN]; /* an object's address << 16 | the offset of its record */
	struct op_walk_table {
		uint64_t address;
		uint32_t key;
		uint16_t size;
		uint16_t function;
	} tables[OP_WALK_TABLES];
};

/* What one CPU or reader keeps between walks. Start from zeroes. */
struct op_walk_cache {
	struct op_walk_sent {
		uint32_t key;
		uint16_t due; /* parts that are still to be sent in this period */
		uint16_t period;
	} sent[OP_WALK_SENT];              /* line tables */
	uint64_t threads[OP_WALK_THREADS]; /* by tid: a hint where the thread's state is */
};

struct op_walk {
	const struct op_walk_target *target;
	struct op_walk_state *state;
	struct op_walk_cache *cache;
	uint8_t *out;            /* OP_WALK_OUT_BYTES, aligned to 8 */
	uint64_t thread_pointer; /* 0 if it is not known */
	uint64_t pc;             /* in user mode; 0 if it is not known */
	uint64_t time;           /* in nanoseconds */
	uint32_t tid;            /* as the thread sees it; needed only without a thread pointer */
#ifndef __bpf__
	uint32_t pid;
	uint64_t robust_list; /* as get_robust_list gives it; 0 if it is not known */
	/* If no walk follows to bring further parts: the bytes of long line tables to decode. */
	uint32_t decode_budget;
	/* Returns false unless it read all the bytes. */
	bool (*read)(struct op_walk *walk, void *to, uint32_t size, uint64_t from);
#endif
};

#define OP_WALK_INLINE static inline __attribute__((always_inline))
/* Keeps the compiler from replacing a value that has been bounded by one that has not. */
#define OP_WALK_OPAQUE(value) __asm__ volatile("" : "+r"(value))

/* Calls `long step(uint32_t index, struct op_walk *)` up to `times` times, until it returns 1. */
#ifdef __bpf__
#define OP_WALK_LOOP(times, step, walk) bpf_loop(times, step, walk, 0)
#else
#define OP_WALK_LOOP(times, step, walk)                                                            \
	for (uint32_t walk_index = 0; walk_index < (times) && !step(walk_index, walk); walk_index++)
#endif

OP_WALK_INLINE bool op_walk_read(struct op_walk *walk, void *to, uint32_t size, uint64_t from)
{
#ifdef __bpf__
	(void)walk;
	return !bpf_probe_read_user(to, size, (const void *)from);
#else
	return walk->read(walk, to, size, from);
#endif
}

/*
 * Reads at most OP_CAPTURED_TEXT_MAX bytes. The verifier of Linux 6.1 forgets a bound when the
 * compiler spills the value, so it is bounded again at the call.
 */
OP_WALK_INLINE bool op_walk_read_text(struct op_walk *walk, void *to, uint64_t size, uint64_t from)
{
	_Static_assert(OP_CAPTURED_TEXT_MAX < 1024, "the mask must keep every size");
	OP_WALK_OPAQUE(size);
	return op_walk_read(walk, to, (uint32_t)(size & 1023), from);
}

/* Returns 0 if the word cannot be read. */
OP_WALK_INLINE uint64_t op_walk_pointer(struct op_walk *walk, uint64_t address)
{
	uint64_t word = 0;

	return op_walk_read(walk, &word, sizeof(word), address) ? word : 0;
}

OP_WALK_INLINE bool op_walk_load(struct op_walk *walk, struct op_walk_object *object, uint64_t size,
                                 uint64_t address)
{
	OP_WALK_OPAQUE(size);
	return size <= OP_WALK_OBJECT_BYTES &&
	       op_walk_read(walk, object->bytes, (uint32_t)size, address);
}

/* These three read a field that is aligned to its size. */

OP_WALK_INLINE uint64_t op_walk_u64(const struct op_walk_object *object, uint32_t offset)
{
	typedef uint64_t __attribute__((may_alias)) field;

	return *(const field *)(object->bytes + (offset & (OP_WALK_OBJECT_BYTES - 8)));
}

OP_WALK_INLINE uint32_t op_walk_u32(const struct op_walk_object *object, uint32_t offset)
{
	typedef uint32_t __attribute__((may_alias)) field;

	return *(const field *)(object->bytes + (offset & (OP_WALK_OBJECT_BYTES - 4)));
}

OP_WALK_INLINE uint8_t op_walk_u8(const struct op_walk_object *object, uint32_t offset)
{
	return object->bytes[offset & (OP_WALK_OBJECT_BYTES - 1)];
}

OP_WALK_INLINE uint64_t op_walk_mix(uint64_t hash, uint64_t value)
{
	hash = (hash ^ value) * UINT64_C(0x9e3779b97f4a7c15);
	return hash ^ hash >> 29;
}

/* Starts the output, or starts it again. Unless op_walk_stop says otherwise, the walk is torn. */
OP_WALK_INLINE void op_walk_begin(struct op_walk *walk)
{
	struct op_walk_state *state = walk->state;

	state->used = sizeof(struct op_captured_stack);
	state->frames = state->table_count = state->long_tables = 0;
	state->end = OP_CAPTURED_TORN;
	state->cycle_mark = 0;
	__builtin_memset(state->known, 0, sizeof(state->known));
}

/* Returns 1, which ends a loop. */
OP_WALK_INLINE long op_walk_stop(struct op_walk *walk, enum op_captured_end end)
{
	walk->state->end = end;
	return 1;
}

/* Brent's algorithm, for the address that step `index` of a loop has come to. */
OP_WALK_INLINE bool op_walk_is_cycle(struct op_walk *walk, uint32_t index, uint64_t address)
{
	if (address == walk->state->cycle_mark)
		return true;
	if (!(index & (index - 1)))
		walk->state->cycle_mark = address;
	return false;
}

/*
 * Whether a frame fits, with a new function, its three texts and an entry. If not, ends the walk.
 */
OP_WALK_INLINE bool op_walk_has_room(struct op_walk *walk)
{
	const uint32_t largest = 3 * OP_CAPTURED_TEXT_MAX + 16 * sizeof(struct op_captured_record);

	if (walk->state->frames >= walk->target->max_frames)
		return !op_walk_stop(walk, OP_CAPTURED_DEPTH);
	return walk->state->used <= OP_CAPTURED_MAX_BYTES - largest ||
	       !op_walk_stop(walk, OP_CAPTURED_FULL);
}

OP_WALK_INLINE struct op_captured_record *op_walk_record_at(struct op_walk *walk, uint64_t offset)
{
	OP_WALK_OPAQUE(offset);
	return (struct op_captured_record *)(walk->out + (offset & (OP_CAPTURED_MAX_BYTES - 8)));
}

/* Appends a record, keeps room for the `size` bytes after it, and returns its offset. */
OP_WALK_INLINE uint16_t op_walk_append(struct op_walk *walk, struct op_captured_record record,
                                       uint32_t size)
{
	const uint32_t offset = walk->state->used;

	*op_walk_record_at(walk, offset) = record;
	walk->state->used = offset + (uint32_t)sizeof(record) + ((size + 7) & ~7U);
	return (uint16_t)offset;
}

OP_WALK_INLINE uint64_t *op_walk_known_slot(struct op_walk *walk, uint64_t address)
{
	return &walk->state->known[(op_walk_mix(0, address) >> 40) % OP_WALK_KNOWN];
}

/* Returns the offset of the record that this walk has made of an object, or 0. */
OP_WALK_INLINE uint16_t op_walk_recall(struct op_walk *walk, uint64_t address)
{
	const uint64_t known = *op_walk_known_slot(walk, address);

	return known >> 16 == address ? (uint16_t)known : 0;
}

OP_WALK_INLINE uint16_t op_walk_remember(struct op_walk *walk, uint64_t address, uint16_t offset)
{
	*op_walk_known_slot(walk, address) = address << 16 | offset;
	return offset;
}

/* Stands in for a text whose page may just not be mapped yet. Returns 0. */
OP_WALK_INLINE uint16_t op_walk_absent(struct op_walk *walk, uint64_t address)
{
	*(uint64_t *)(op_walk_record_at(walk, walk->state->used) + 1) = address;
	op_walk_append(walk, (struct op_captured_record){ .kind = OP_CAPTURED_ABSENT },
	               sizeof(uint64_t));
	return 0;
}

/* Appends `size` bytes of the target as a text. Returns its offset, or 0 if it cannot be read. */
OP_WALK_INLINE uint16_t op_walk_text(struct op_walk *walk, uint64_t address, uint64_t size,
                                     enum op_captured_encoding encoding)
{
	OP_WALK_OPAQUE(size);
	if (size > OP_CAPTURED_TEXT_MAX)
		size = OP_CAPTURED_TEXT_MAX;
	/* Zeroes the padding, so that equal stacks have equal bytes. */
	*op_walk_record_at(walk, walk->state->used + size + 7) = (struct op_captured_record){ 0 };
	if (!op_walk_read_text(walk, op_walk_record_at(walk, walk->state->used) + 1, size, address))
		return op_walk_absent(walk, op_walk_pointer(walk, address) ? address + size - 1
		                                                           : address);
	return op_walk_append(walk,
	                      (struct op_captured_record){ OP_CAPTURED_TEXT, (uint8_t)encoding,
	                                                   .size = (uint16_t)size },
	                      (uint32_t)size);
}

/* Mixes in a text's first and last word, which is where generated names differ. */
OP_WALK_INLINE uint64_t op_walk_mix_text(struct op_walk *walk, uint64_t hash, uint16_t offset)
{
	typedef uint64_t __attribute__((may_alias)) word;
	const uint64_t size = op_walk_record_at(walk, offset)->size;

	hash = op_walk_mix(hash, *(word *)op_walk_record_at(walk, offset + (size ? 8U : 0)));
	return op_walk_mix(hash, *(word *)op_walk_record_at(walk, offset + size + 7));
}

OP_WALK_INLINE uint16_t op_walk_function(struct op_walk *walk, struct op_captured_function function,
                                         uint32_t first_line)
{
	*(struct op_captured_function *)(op_walk_record_at(walk, walk->state->used) + 1) = function;
	return op_walk_append(
		walk, (struct op_captured_record){ OP_CAPTURED_FUNCTION, .value = first_line },
		sizeof(function));
}

OP_WALK_INLINE void op_walk_frame(struct op_walk *walk, uint16_t function, uint32_t position)
{
	op_walk_append(walk,
	               (struct op_captured_record){ OP_CAPTURED_FRAME, .function = function,
	                                            .value = position },
	               0);
	walk->state->frames++;
}

/* Follows op_walk_has_room, or a frame. */
OP_WALK_INLINE void op_walk_entry(struct op_walk *walk, uint64_t stack_address)
{
	*(uint64_t *)(op_walk_record_at(walk, walk->state->used) + 1) = stack_address;
	op_walk_append(walk, (struct op_captured_record){ .kind = OP_CAPTURED_ENTRY },
	               sizeof(uint64_t));
}

/* Removes the last record, which must be an entry. */
OP_WALK_INLINE void op_walk_retract_entry(struct op_walk *walk)
{
	walk->state->used -= (uint32_t)(sizeof(struct op_captured_record) + sizeof(uint64_t));
}

OP_WALK_INLINE struct op_walk_sent *op_walk_sent_slot(struct op_walk *walk, uint32_t key)
{
	return &walk->cache->sent[key % OP_WALK_SENT];
}

/* About a quarter of a second. */
OP_WALK_INLINE uint16_t op_walk_period(const struct op_walk *walk)
{
	return (uint16_t)(walk->time >> 28);
}

/* Returns how much of a line table is used, which bounds the work of a walk. */
OP_WALK_INLINE uint64_t op_walk_table_size(struct op_walk *walk, uint64_t size)
{
	const uint64_t most = (uint64_t)OP_CAPTURED_PARTS * OP_CAPTURED_PART_BYTES;

	if (size > OP_CAPTURED_PART_BYTES && walk->state->long_tables++ >= OP_WALK_LONG_TABLES)
		return OP_CAPTURED_PART_BYTES;
	return size < most ? size : most;
}

/*
 * Has a function's line table follow the frames, if there is room then. The daemon keeps tables, so
 * one is sent only with a function's first samples, and then once a period, as samples get lost.
 * A sample takes one part of it. `size` is from op_walk_table_size.
 */
OP_WALK_INLINE void op_walk_lines(struct op_walk *walk, uint16_t function, uint64_t variant,
                                  uint64_t address, uint64_t size)
{
	const uint32_t key = (uint32_t)(variant >> 32);
	const struct op_walk_sent *sent = op_walk_sent_slot(walk, key);
	const uint32_t count = walk->state->table_count;

	if (count >= OP_WALK_TABLES ||
	    (sent->key == key && !sent->due && sent->period == op_walk_period(walk)))
		return;
	walk->state->tables[count] =
		(struct op_walk_table){ address, key, (uint16_t)size, function };
	walk->state->table_count = count + 1;
}

static long op_walk_send_table(uint32_t index, struct op_walk *walk)
{
	const struct op_walk_table *table = &walk->state->tables[index % OP_WALK_TABLES];
	const uint32_t start = walk->state->used + (uint32_t)sizeof(struct op_captured_record);
	struct op_walk_sent *sent = op_walk_sent_slot(walk, table->key);
	const uint32_t parts = ((table->size ?: 1U) - 1) / OP_CAPTURED_PART_BYTES + 1;
	const uint32_t due = (sent->key != table->key ? 3 * parts : sent->due ?: parts) - 1;
	const uint32_t part = parts - 1 - due % parts;
	const uint32_t first = part * OP_CAPTURED_PART_BYTES;
	const uint32_t bytes = part + 1 < parts ? OP_CAPTURED_PART_BYTES : table->size - first;

	if (start + bytes > OP_CAPTURED_MAX_BYTES)
		return 0;
	for (uint32_t at = 0; at < OP_CAPTURED_PART_BYTES && at < bytes;
	     at += OP_CAPTURED_TEXT_MAX) {
		uint64_t size = bytes - at;

		OP_WALK_OPAQUE(size);
		if (size > OP_CAPTURED_TEXT_MAX)
			size = OP_CAPTURED_TEXT_MAX;
		if (!op_walk_read_text(walk, op_walk_record_at(walk, start + at), size,
		                       table->address + first + at))
			return 0;
	}
	op_walk_append(walk,
	               (struct op_captured_record){ OP_CAPTURED_LINES, (uint8_t)part,
	                                            .size = (uint16_t)bytes,
	                                            .value = table->function },
	               bytes);
	*sent = (struct op_walk_sent){ table->key, (uint16_t)due, op_walk_period(walk) };
	return 0;
}

/* Returns the size of the output. */
OP_WALK_INLINE uint32_t op_walk_finish(struct op_walk *walk)
{
	struct op_walk_state *state = walk->state;

	if (state->end >= OP_CAPTURED_TORN)
		state->used = sizeof(struct op_captured_stack);
	else
		OP_WALK_LOOP(state->table_count, op_walk_send_table, walk);
	*(struct op_captured_stack *)walk->out =
		(struct op_captured_stack){ walk->target->cookie, walk->target->layout,
		                            state->end };
	return state->used;
}

/* Where the C library keeps a thread's id, from what pthread_self returns: glibc, then musl. */
#if defined(__x86_64__) || defined(OP_BPF_X86_64)
#define OP_WALK_X86 1
#define OP_WALK_TID_OFFSETS 0x2d0, 0x30
#else
#define OP_WALK_X86 0
#define OP_WALK_TID_OFFSETS 0xd0, 0x20
#endif

/* Whether a pthread_t is that of the thread being walked. */
OP_WALK_INLINE bool op_walk_is_own_thread(struct op_walk *walk, uint64_t pthread)
{
	/* It is the thread pointer, or lies just below it. */
	if (walk->thread_pointer)
		return walk->thread_pointer - pthread < 4096;
#ifndef __bpf__
	static const uint32_t offsets[] = { OP_WALK_TID_OFFSETS };

	for (uint32_t i = 0; i < sizeof(offsets) / sizeof(offsets[0]); i++)
		if ((uint32_t)op_walk_pointer(walk, pthread + offsets[i]) == walk->tid)
			return true;
#endif
	return false;
}
