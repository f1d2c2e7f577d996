/* Finds the fiber that a Ruby thread runs, and in a stripped build its calls of rb_vm_exec. */
#pragma once

#include "runtimes/ruby/offsets.h"
#include "runtimes/walk_thread.h"

_Static_assert((int)OP_RUBY_TLS_FIBER < (int)OP_WALK_OFFSETS, "a target must hold every offset");

/* The words of the op_walk_state. */
enum {
	RUBY_FRAME,
	RUBY_STACK_END,
	RUBY_TAG,        /* the next one outwards */
	RUBY_ENTRY,      /* the last that was found to be one of rb_vm_exec */
	RUBY_ENTRY_CODE, /* where such tags resume */
	RUBY_TAG_CODE,   /* two offsets in a tag */
	RUBY_TAG_OUTER,
	RUBY_NAME_KEY, /* the variable in which a class keeps its name */
	RUBY_KEY,      /* these four serve one search at a time */
	RUBY_CURSOR,
	RUBY_SHAPES,
	RUBY_FOUND,
	RUBY_SEARCH_STEPS, /* of all searches */
};

/* Its objects. */
enum {
	RUBY_FRAME_COPY,
	RUBY_CODE_COPY,
	RUBY_OTHER_COPY,
};

enum {
	RUBY_TLS_WORDS = OP_WALK_OBJECT_BYTES / 8,
	RUBY_TAGS_MAX = 4096,
	RUBY_FILE_BYTES_MAX = 64 << 20,
};

#define RUBY(field) (walk->target->offsets[OP_RUBY_##field])
#define RUBY_WORD(name) (walk->state->words[RUBY_##name])
#define RUBY_COPY(name) (&walk->state->objects[RUBY_##name##_COPY])

OP_WALK_INLINE bool ruby_is_stripped(const struct op_walk *walk)
{
	return RUBY(TLS_FIBER) == OP_RUBY_STRIPPED;
}

/* Takes an execution context if it is the one that a thread of a VM runs. */
OP_WALK_INLINE bool ruby_take_fiber(struct op_walk *walk, uint64_t fiber)
{
	struct op_walk_object *copy = RUBY_COPY(FRAME);
	struct op_walk_object *thread = RUBY_COPY(OTHER);

	if (!fiber || !op_walk_load(walk, copy, RUBY(FIBER_THREAD) + 8U, fiber) ||
	    !op_walk_load(walk, thread, RUBY(THREAD_FIBER) + 8U,
	                  op_walk_u64(copy, RUBY(FIBER_THREAD))) ||
	    op_walk_u64(thread, RUBY(THREAD_FIBER)) != fiber ||
	    !op_walk_u64(copy, RUBY(FIBER_STACK)))
		return false;
	const uint64_t vm = op_walk_u64(thread, RUBY(THREAD_VM));
	const uint64_t main_thread = op_walk_pointer(walk, vm + RUBY(VM_MAIN_THREAD));

	if (!vm || op_walk_pointer(walk, main_thread + RUBY(THREAD_VM)) != vm)
		return false;
	RUBY_WORD(FRAME) = op_walk_u64(copy, RUBY(FIBER_FRAME));
	RUBY_WORD(TAG) = op_walk_u64(copy, RUBY(FIBER_TAG));
	RUBY_WORD(STACK_END) = op_walk_u64(copy, RUBY(FIBER_STACK)) +
	                       8 * op_walk_u64(copy, RUBY(FIBER_STACK_WORDS));
	return true;
}

OP_WALK_INLINE uint64_t *ruby_tls_hint(struct op_walk *walk)
{
	return &walk->cache->threads[op_walk_mix(0, walk->target->cookie) % OP_WALK_THREADS];
}

/*
 * Only the loader knows which of the thread's blocks is Ruby's, and only a symbol which word of it.
 * Step 0 tries the place that served last.
 */
static long ruby_try_tls(uint32_t index, struct op_walk *walk)
{
	const uint32_t place = index ? index - 1 : (uint32_t)*ruby_tls_hint(walk);
	const uint64_t block = op_walk_u64(RUBY_COPY(CODE), place % RUBY_TLS_WORDS * 8);
	const uint32_t offset =
		ruby_is_stripped(walk) ? place / RUBY_TLS_WORDS * 8 : RUBY(TLS_FIBER);

	if (block < 4096 || !ruby_take_fiber(walk, op_walk_pointer(walk, block + offset)))
		return 0;
	*ruby_tls_hint(walk) = place;
	return 1;
}

/*
 * A tag is a place to jump to after an exception, and lies on the C stack. Each call of rb_vm_exec
 * has one, and only it sets the value to nil. In the others that word is left as it was, so it
 * is trusted only in the outermost calls: the first starts the fiber, and the next is rb_vm_exec.
 */
static long ruby_learn_entry_code(uint32_t index, struct op_walk *walk)
{
	struct op_walk_object *tag = RUBY_COPY(OTHER);

	(void)index;
	if (!op_walk_load(walk, tag, RUBY_WORD(TAG_OUTER) + 8, RUBY_WORD(ENTRY)) ||
	    op_walk_u64(tag, (uint32_t)RUBY_WORD(TAG_OUTER)) <= RUBY_WORD(ENTRY))
		return 1;
	if (op_walk_u64(tag, OP_RUBY_TAG_VALUE) == OP_RUBY_NIL)
		RUBY_WORD(ENTRY_CODE) = op_walk_u64(tag, (uint32_t)RUBY_WORD(TAG_CODE));
	RUBY_WORD(ENTRY) = op_walk_u64(tag, (uint32_t)RUBY_WORD(TAG_OUTER));
	return 0;
}

static long ruby_try_tag(uint32_t index, struct op_walk *walk)
{
	struct op_walk_object *tag = RUBY_COPY(OTHER);
	const uint64_t address = RUBY_WORD(TAG);

	(void)index;
	RUBY_WORD(TAG) = 0;
	if (!address || !op_walk_load(walk, tag, RUBY_WORD(TAG_OUTER) + 8, address))
		return 1;
	if (op_walk_u64(tag, (uint32_t)RUBY_WORD(TAG_OUTER)) > address)
		RUBY_WORD(TAG) = op_walk_u64(tag, (uint32_t)RUBY_WORD(TAG_OUTER));
	if (op_walk_u64(tag, (uint32_t)RUBY_WORD(TAG_CODE)) != RUBY_WORD(ENTRY_CODE))
		return 0;
	RUBY_WORD(ENTRY) = address;
	return 1;
}

/* Returns an address in the next call of rb_vm_exec; or 0, where its symbol tells those calls. */
OP_WALK_INLINE uint64_t ruby_next_entry(struct op_walk *walk)
{
	RUBY_WORD(ENTRY) = 0;
	if (RUBY_WORD(ENTRY_CODE))
		OP_WALK_LOOP(RUBY_TAGS_MAX, ruby_try_tag, walk);
	return RUBY_WORD(ENTRY);
}

OP_WALK_INLINE void ruby_find_fiber(struct op_walk *walk)
{
	const uint64_t table = op_walk_tls_table(walk);
	const uint32_t places = RUBY_TLS_WORDS * (ruby_is_stripped(walk) ? RUBY_TLS_WORDS : 1);

	RUBY_WORD(FRAME) = RUBY_WORD(STACK_END) = RUBY_WORD(TAG) = RUBY_WORD(ENTRY_CODE) = 0;
	if (table && op_walk_load(walk, RUBY_COPY(CODE), OP_WALK_OBJECT_BYTES, table))
		OP_WALK_LOOP(1 + places, ruby_try_tls, walk);
	if (ruby_is_stripped(walk)) {
		const uint64_t code = op_walk_pointer(walk, RUBY_WORD(TAG) + OP_RUBY_TAG_CODE);
		const bool builtin = walk->target->cookie - code < RUBY_FILE_BYTES_MAX;

		RUBY_WORD(TAG_CODE) = builtin ? OP_RUBY_TAG_CODE : OP_RUBY_LIBC_TAG_CODE;
		RUBY_WORD(TAG_OUTER) = builtin ? OP_RUBY_TAG_OUTER : OP_RUBY_LIBC_TAG_OUTER;
		RUBY_WORD(ENTRY) = RUBY_WORD(TAG);
		OP_WALK_LOOP(RUBY_TAGS_MAX, ruby_learn_entry_code, walk);
	} else if (!RUBY_WORD(FRAME) && op_walk_is_main_thread(walk)) {
		const uint64_t vm = op_walk_pointer(walk, walk->target->cookie);
		const uint64_t thread = op_walk_pointer(walk, vm + RUBY(VM_MAIN_THREAD));

		ruby_take_fiber(walk, op_walk_pointer(walk, thread + RUBY(THREAD_FIBER)));
	}
}
