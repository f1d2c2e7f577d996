/*
 * Walks the frames of one Perl thread. runtimes/walk.h has the rules that this code follows.
 *
 * A thread has a chain of stacks: a sort, a tie or a signal handler gets a new one. Each holds
 * contexts, among which the calls are linked, and a call keeps the statement that made it.
 */
#pragma once

#include "runtimes/perl/offsets.h"
#include "runtimes/walk_text.h"
#include "runtimes/walk_thread.h"

_Static_assert((int)OP_PERL_OFFSETS <= (int)OP_WALK_OFFSETS, "a target must hold every offset");

/* The words of the op_walk_state. */
enum {
	PERL_INTERPRETER,
	PERL_NEXT_STACK,
	PERL_CONTEXTS, /* of the current stack; 0 between two */
	PERL_STACK_TYPE,
	PERL_CALL, /* one more than the index of the next call's context */
	PERL_COP,  /* the statement that the next frame runs */
	PERL_OP,   /* on the way up from an op to its statement */
	PERL_IS_BELOW_LOOP,
};

enum {
	PERL_CLIMB_MAX = 32,
};

/* Its objects. */
enum {
	PERL_CONTEXT_COPY,
	PERL_SUB_COPY,
	PERL_OTHER_COPY,
};

#define PERL(field) (walk->target->offsets[OP_PERL_##field])
#define PERL_WORD(name) (walk->state->words[PERL_##name])
#define PERL_COPY(name) (&walk->state->objects[PERL_##name##_COPY])

/* Copies an SV, and returns its body; or 0 unless it has this type. */
OP_WALK_INLINE uint64_t perl_body(struct op_walk *walk, uint64_t value, uint8_t type)
{
	struct op_walk_object *copy = PERL_COPY(OTHER);

	return op_walk_load(walk, copy, OP_PERL_VALUE_BYTES, value) &&
	                       op_walk_u8(copy, OP_PERL_VALUE_FLAGS) == type
	               ? op_walk_u64(copy, 0)
	               : 0;
}

/* Appends a hash key, unless this walk has already. Returns its offset, or 0. */
OP_WALK_INLINE uint16_t perl_key(struct op_walk *walk, uint64_t key)
{
	const uint16_t known = op_walk_recall(walk, key);
	uint32_t size;
	uint8_t end[2];

	if (known || !op_walk_read(walk, &size, sizeof(size), key + OP_PERL_KEY_SIZE) ||
	    !op_walk_read(walk, end, sizeof(end), key + OP_PERL_KEY_DATA + size) || end[0])
		return known;
	return op_walk_remember(
		walk, key,
		op_walk_text(walk, key + OP_PERL_KEY_DATA, size,
	                     end[1] & OP_PERL_KEY_UTF8 ? OP_CAPTURED_BYTES : OP_CAPTURED_LATIN1));
}

/* Returns the key that names a package, or 0 if it has been deleted. */
OP_WALK_INLINE uint64_t perl_package(struct op_walk *walk, uint64_t stash)
{
	struct op_walk_object *copy = PERL_COPY(OTHER);
	const uint64_t body = perl_body(walk, stash, OP_PERL_IS_HASH);
	uint64_t aux = body + PERL(HASH_AUX);

	if (!body || !(op_walk_u32(copy, OP_PERL_VALUE_FLAGS) & OP_PERL_HAS_AUX))
		return 0;
	if (!PERL(HASH_AUX))
		aux = op_walk_u64(copy, OP_PERL_VALUE_BUCKETS) +
		      8 * (op_walk_pointer(walk, body + PERL(HASH_MAX)) + 1);
	if (!op_walk_load(walk, copy, PERL(AUX_NAME_COUNT) + 4U, aux))
		return 0;
	return op_walk_u32(copy, PERL(AUX_NAME_COUNT)) ? op_walk_pointer(walk, op_walk_u64(copy, 0))
	                                               : op_walk_u64(copy, 0);
}

/* Returns 0 unless the op is a statement. */
OP_WALK_INLINE uint32_t perl_first_line(struct op_walk *walk, uint64_t op)
{
	struct op_walk_object *copy = PERL_COPY(OTHER);

	return op_walk_load(walk, copy, PERL(COP_LINE) + 4U, op) &&
	                       (op_walk_u32(copy, PERL(OP_TYPE)) & 0x1ff) == PERL(NEXTSTATE)
	               ? op_walk_u32(copy, PERL(COP_LINE))
	               : 0;
}

/* Appends the sub whose body has been copied. Returns its offset, or 0. */
OP_WALK_INLINE uint16_t perl_function(struct op_walk *walk)
{
	const struct op_walk_object *sub = PERL_COPY(SUB);
	const uint32_t flags = op_walk_u32(sub, PERL(SUB_FLAGS));
	const uint64_t file = op_walk_u64(sub, PERL(SUB_FILE));
	uint64_t name = op_walk_u64(sub, PERL(SUB_NAME));
	uint64_t stash = op_walk_u64(sub, PERL(SUB_STASH));
	struct op_captured_function function = { .ambiguous = !!(flags & OP_PERL_LEXICAL) };

	if (!(flags & OP_PERL_NAMED)) {
		const uint64_t glob = perl_body(walk, name, OP_PERL_IS_GLOB);
		const uint64_t slots = op_walk_u64(PERL_COPY(OTHER), OP_PERL_VALUE_BUCKETS);

		/*
		 * Nothing is called by such a name, so many subs may have it: END, or Try::Tiny's.
		 */
		function.ambiguous |= !op_walk_pointer(walk, slots + OP_PERL_SLOTS_SUB);
		name = op_walk_pointer(walk, glob + PERL(GLOB_NAME));
		stash = op_walk_pointer(walk, glob + PERL(GLOB_STASH));
	}
	if (!(flags & OP_PERL_LEXICAL))
		function.scope = perl_key(walk, perl_package(walk, stash));
	function.name = perl_key(walk, name);
	function.file = op_walk_recall(walk, file)
	                        ?: op_walk_remember(walk, file, op_walk_string(walk, file));
	if (!function.name || !function.file)
		return 0;
	return op_walk_function(walk, function,
	                        perl_first_line(walk, op_walk_u64(sub, PERL(SUB_START))));
}

OP_WALK_INLINE uint32_t perl_line(struct op_walk *walk)
{
	return (uint32_t)op_walk_pointer(walk, PERL_WORD(COP) + PERL(COP_LINE));
}

/* Appends a frame for code outside any sub, which only its statement tells of. */
OP_WALK_INLINE void perl_bare_frame(struct op_walk *walk, bool sorts)
{
	const uint32_t line = perl_line(walk);
	/* The context of a sort's block, which has been copied, has the sort's statement. */
	const uint64_t sort = op_walk_u64(PERL_COPY(CONTEXT), PERL(CONTEXT_COP));
	const uint32_t first_line =
		sorts ? (uint32_t)op_walk_pointer(walk, sort + PERL(COP_LINE)) : 0;
	struct op_captured_function function = { .ambiguous = sorts };

	function.name = sorts ? OP_WALK_LITERAL(walk, "{sort}") : OP_WALK_LITERAL(walk, "{main}");
	function.file =
		op_walk_string(walk, op_walk_pointer(walk, PERL_WORD(COP) + PERL(COP_FILE)));
	op_walk_frame(walk, function.file ? op_walk_function(walk, function, first_line) : 0, line);
}

/* Appends a frame for the sub of the copied context. Returns false if it has none. */
OP_WALK_INLINE bool perl_sub_frame(struct op_walk *walk, bool started)
{
	const uint64_t sub = op_walk_u64(PERL_COPY(CONTEXT), PERL(CONTEXT_SUB));
	uint16_t function = op_walk_recall(walk, sub);

	if (!function) {
		if (!op_walk_load(walk, PERL_COPY(SUB), PERL(SUB_BYTES),
		                  perl_body(walk, sub, OP_PERL_IS_SUB)))
			return false;
		function = op_walk_remember(walk, sub, perl_function(walk));
	}
	op_walk_frame(walk, function,
	              started || !function ? perl_line(walk)
	                                   : op_walk_record_at(walk, function)->value);
	return true;
}

/* Copies a context of the current stack, and returns its type; or -1. */
OP_WALK_INLINE int perl_context(struct op_walk *walk, uint32_t index)
{
	return op_walk_load(walk, PERL_COPY(CONTEXT), PERL(CONTEXT_BYTES),
	                    PERL_WORD(CONTEXTS) + (uint64_t)index * PERL(CONTEXT_BYTES))
	               ? op_walk_u8(PERL_COPY(CONTEXT), 0) & 0xf
	               : -1;
}

/* A condition and its body hang from an op that does nothing, and that from the loop's last. */
static long perl_climb(uint32_t index, struct op_walk *walk)
{
	struct op_walk_object *op = PERL_COPY(OTHER);

	if (!op_walk_load(walk, op, PERL(OP_TYPE) + 4U, PERL_WORD(OP)))
		return 1;
	const uint32_t type = op_walk_u32(op, PERL(OP_TYPE)) & 0x1ff;

	if (index && PERL_WORD(IS_BELOW_LOOP) &&
	    type == PERL(NEXTSTATE) + (uint32_t)OP_PERL_TO_LEAVELOOP)
		PERL_WORD(COP) = op_walk_u64(PERL_COPY(CONTEXT), PERL(CONTEXT_COP));
	PERL_WORD(IS_BELOW_LOOP) = !type && !op_walk_u64(op, OP_PERL_OP_WAS);
	PERL_WORD(OP) = op_walk_u64(op, OP_PERL_OP_SIBLING_OR_PARENT);
	return type - PERL(NEXTSTATE) <= OP_PERL_TO_LEAVELOOP;
}

/*
 * While Perl tests a loop's condition again, it still has the last statement of the body. `type` is
 * that of the innermost context around the op, which has been copied.
 */
OP_WALK_INLINE void perl_find_condition(struct op_walk *walk, int type, uint64_t op)
{
	PERL_WORD(OP) = op;
	OP_WALK_LOOP(type == OP_PERL_IN_WHILE ? PERL_CLIMB_MAX : 0U, perl_climb, walk);
}

/* These three return true at the end of the walk. */

OP_WALK_INLINE bool perl_enter_stack(struct op_walk *walk, uint32_t index)
{
	struct op_walk_object *stack = PERL_COPY(OTHER);

	if (!PERL_WORD(NEXT_STACK))
		return op_walk_stop(walk, OP_CAPTURED_WHOLE);
	if (!op_walk_load(walk, stack, PERL(STACK_BYTES), PERL_WORD(NEXT_STACK)))
		return true;
	const uint32_t count = op_walk_u32(stack, PERL(STACK_TOP)) + 1;

	PERL_WORD(NEXT_STACK) = op_walk_u64(stack, PERL(STACK_PREVIOUS));
	PERL_WORD(CONTEXTS) = count ? op_walk_u64(stack, PERL(STACK_CONTEXTS)) : 0;
	PERL_WORD(STACK_TYPE) = op_walk_u32(stack, PERL(STACK_TYPE));
	PERL_WORD(CALL) = (uint32_t)(op_walk_u32(stack, PERL(STACK_TOP_CALL)) + 1);
	if (index || count <= PERL_WORD(CALL))
		return count && count < PERL_WORD(CALL);

	/* A call that returns is unlinked before its caller's statement is restored. */
	const int type = perl_context(walk, count - 1);

	if (type == OP_PERL_IN_SUB || type == OP_PERL_IN_EVAL)
		PERL_WORD(COP) = op_walk_u64(PERL_COPY(CONTEXT), PERL(CONTEXT_COP));
	else
		perl_find_condition(
			walk, type,
			op_walk_pointer(walk, PERL_WORD(INTERPRETER) + OP_PERL_INTERPRETER_OP));
	return false;
}

OP_WALK_INLINE bool perl_take_call(struct op_walk *walk)
{
	const struct op_walk_object *context = PERL_COPY(CONTEXT);
	const uint32_t at = (uint32_t)PERL_WORD(CALL) - 1;
	const int type = perl_context(walk, at);
	const uint64_t next_op = op_walk_u64(context, PERL(CONTEXT_RETURN));
	const uint32_t outer = op_walk_u32(context, PERL(CONTEXT_OUTER_CALL)) + 1;
	const uint64_t caller = op_walk_u64(context, PERL(CONTEXT_COP));
	/* Until its first statement, a call still has that of its caller. */
	const bool started = PERL_WORD(COP) != caller;
	const uint32_t before = walk->state->frames;

	if (type < OP_PERL_IN_SUB || type > OP_PERL_IN_EVAL || outer >= PERL_WORD(CALL))
		return true;
	PERL_WORD(CALL) = outer;
	/* A pattern's code is a part of its sub, as is `eval BLOCK`. */
	if (type == OP_PERL_IN_SUB && op_walk_u8(context, 0) & OP_PERL_IN_OWN_PATTERN)
		return false;
	if (type == OP_PERL_IN_EVAL && !op_walk_u64(context, PERL(CONTEXT_EVAL_SUB)) && next_op)
		return false;
	if (type == OP_PERL_IN_EVAL && started && op_walk_u64(context, PERL(CONTEXT_EVAL_SUB)))
		perl_bare_frame(walk, false);
	/* Only the innermost call can be half made. */
	if (type == OP_PERL_IN_SUB && !perl_sub_frame(walk, started) && before)
		return true;
	if (walk->state->frames > before && !next_op)
		op_walk_entry(walk, 0);
	PERL_WORD(COP) = caller;
	if (next_op && at > outer)
		perl_find_condition(walk, perl_context(walk, at - 1), next_op);
	return false;
}

/* The main program runs in a block. There is none while it is compiled, or in another thread. */
OP_WALK_INLINE bool perl_leave_stack(struct op_walk *walk)
{
	const bool sorts = PERL_WORD(STACK_TYPE) == OP_PERL_SORT_STACK;

	if ((sorts || PERL_WORD(STACK_TYPE) == OP_PERL_MAIN_STACK) &&
	    perl_context(walk, 0) == (sorts ? OP_PERL_IN_SORT_BLOCK : OP_PERL_IN_BLOCK)) {
		perl_bare_frame(walk, sorts);
		op_walk_entry(walk, 0);
		PERL_WORD(COP) = op_walk_u64(PERL_COPY(CONTEXT), PERL(CONTEXT_COP));
	}
	PERL_WORD(CONTEXTS) = 0;
	return false;
}

static long perl_step(uint32_t index, struct op_walk *walk)
{
	if (!PERL_WORD(CONTEXTS))
		return perl_enter_stack(walk, index);
	if (!op_walk_has_room(walk))
		return 1;
	return PERL_WORD(CALL) ? perl_take_call(walk) : perl_leave_stack(walk);
}

/* An interpreter has the values of its current stack just before that stack's own address. */
static long perl_try_specific(uint32_t index, struct op_walk *walk)
{
	const uint64_t value = op_walk_u64(PERL_COPY(SUB), 16 * index + 8);
	uint64_t words[2];

	if (!value ||
	    !op_walk_read(walk, words, sizeof(words), value + PERL(INTERPRETER_STACK) - 8) ||
	    !words[0] || op_walk_pointer(walk, words[1]) != words[0])
		return 0;
	PERL_WORD(INTERPRETER) = value;
	return 1;
}

/*
 * Returns the thread's interpreter, or 0. A program that uses libperl may have its own copies of
 * the two variables, and then those of the library stay 0.
 */
OP_WALK_INLINE uint64_t perl_interpreter(struct op_walk *walk)
{
	const uint64_t pthread = op_walk_pthread(walk);
	const uint64_t key = op_walk_pointer(walk, walk->target->addresses[OP_PERL_THREAD_KEY]);

	PERL_WORD(INTERPRETER) = 0;
	if (pthread && (uint32_t)key)
		PERL_WORD(INTERPRETER) = op_walk_specific(walk, pthread, (uint32_t)key);
	else if (pthread && op_walk_load(walk, PERL_COPY(SUB), OP_WALK_OBJECT_BYTES,
	                                 pthread + OP_GLIBC_SPECIFIC))
		OP_WALK_LOOP(OP_WALK_OBJECT_BYTES / 16, perl_try_specific, walk);
	if (!PERL_WORD(INTERPRETER) && op_walk_is_main_thread(walk))
		PERL_WORD(INTERPRETER) = op_walk_pointer(walk, walk->target->cookie);
	return PERL_WORD(INTERPRETER);
}

/* Returns the size of the output. */
OP_WALK_INLINE uint32_t op_perl_walk(struct op_walk *walk)
{
	const uint64_t interpreter = perl_interpreter(walk);

	op_walk_begin(walk);
	PERL_WORD(CONTEXTS) = PERL_WORD(NEXT_STACK) = 0;
	if (interpreter) {
		PERL_WORD(COP) = op_walk_pointer(walk, interpreter + PERL(INTERPRETER_COP));
		PERL_WORD(NEXT_STACK) =
			op_walk_pointer(walk, interpreter + PERL(INTERPRETER_STACK));
	}
	/* A frame may come with a stack of its own, and with blocks of `eval`. */
	OP_WALK_LOOP(6 * walk->target->max_frames + 64, perl_step, walk);
	return op_walk_finish(walk);
}
