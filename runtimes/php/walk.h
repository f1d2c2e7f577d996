/* Walks the frames of a PHP process. runtimes/walk.h has the rules that this code follows. */
#pragma once

#include "runtimes/php/offsets.h"
#include "runtimes/walk_text.h"
#include "runtimes/walk_thread.h"

_Static_assert((int)OP_PHP_OFFSETS <= (int)OP_WALK_OFFSETS, "a target must hold every offset");

/* The words of the op_walk_state. */
enum {
	PHP_FRAME,
	PHP_FRAME_REGISTER,
	PHP_OP_REGISTER,
	PHP_END, /* the enum op_captured_end, if no further frame comes */
	PHP_GENERATOR,
	PHP_WAITING, /* generators whose frames are still to come; `tables` has the innermost */
	PHP_WAITING_LOST, /* how many of them it had no room for */
};

enum {
	PHP_WAITING_MAX = 1024,
};

/* Its objects. */
enum {
	PHP_FRAME_COPY,
	PHP_FUNCTION_COPY,
	PHP_OTHER_COPY,
};

#define PHP(field) (walk->target->offsets[OP_PHP_##field])
#define PHP_WORD(name) (walk->state->words[PHP_##name])
#define PHP_COPY(name) (&walk->state->objects[PHP_##name##_COPY])

/* Appends a zend_string, unless this walk has already. Returns its offset, or 0. */
OP_WALK_INLINE uint16_t php_text(struct op_walk *walk, uint64_t string)
{
	struct op_walk_object *copy = PHP_COPY(OTHER);
	const uint16_t known = op_walk_recall(walk, string);

	if (known)
		return known;
	if (!op_walk_load(walk, copy, PHP(STRING_DATA), string))
		return op_walk_absent(walk, string);
	if ((op_walk_u32(copy, PHP(STRING_TYPE)) & 0xf) != OP_PHP_IS_STRING)
		return 0;
	return op_walk_remember(walk, string,
	                        op_walk_text(walk, string + PHP(STRING_DATA),
	                                     op_walk_u64(copy, PHP(STRING_SIZE)),
	                                     OP_CAPTURED_BYTES));
}

/* Appends the function that has been copied. Returns its offset, or 0. */
OP_WALK_INLINE uint16_t php_function(struct op_walk *walk, uint64_t address, bool builtin)
{
	const struct op_walk_object *copy = PHP_COPY(FUNCTION);
	const uint64_t name = op_walk_u64(copy, PHP(FUNCTION_NAME));
	/* A file has the class of the method that includes it. */
	const uint64_t class = name ? op_walk_u64(copy, PHP(FUNCTION_CLASS)) : 0;
	struct op_captured_function function = { 0 };

	function.name = name ? php_text(walk, name) : OP_WALK_LITERAL(walk, "{main}");
	function.file = builtin ? OP_WALK_LITERAL(walk, "")
	                        : php_text(walk, op_walk_u64(copy, PHP(FUNCTION_FILE)));
	if (class)
		function.scope = php_text(walk, op_walk_pointer(walk, class + PHP(CLASS_NAME)));
	if (!function.name || !function.file || (class && !function.scope))
		return 0;
	return op_walk_remember(
		walk, address,
		op_walk_function(walk, function,
	                         builtin ? 0 : op_walk_u32(copy, PHP(FUNCTION_FIRST_LINE))));
}

/* Returns 0 unless the instruction is one of the copied function's. */
OP_WALK_INLINE uint32_t php_line(struct op_walk *walk, uint64_t op)
{
	const struct op_walk_object *copy = PHP_COPY(FUNCTION);
	const uint64_t offset = op - op_walk_u64(copy, PHP(FUNCTION_OPS));

	if (offset % OP_PHP_OP_BYTES ||
	    offset / OP_PHP_OP_BYTES >= op_walk_u32(copy, PHP(FUNCTION_OP_COUNT)))
		return 0;
	return (uint32_t)op_walk_pointer(walk, op + PHP(OP_LINE));
}

/*
 * The engine keeps the current instruction in a register, and stores it in the frame only before it
 * calls code that may need it. Other code, such as memcpy, may have left both registers alone.
 */
OP_WALK_INLINE uint64_t php_running_op(struct op_walk *walk, uint64_t frame, uint64_t stored)
{
	if (walk->pc && PHP_WORD(FRAME_REGISTER) == frame)
		return PHP_WORD(OP_REGISTER);
	return walk->pc >= walk->target->addresses[OP_PHP_FILE_START] &&
	                       walk->pc < walk->target->cookie
	               ? stored
	               : 0;
}

/* Lists a generator that waits in `yield from`, and goes on to the one that it waits for. */
static long php_list_waiting(uint32_t index, struct op_walk *walk)
{
	const uint64_t generator = PHP_WORD(GENERATOR);

	if (!(PHP_WORD(GENERATOR) = op_walk_pointer(walk, generator + PHP(GENERATOR_AWAITED))))
		return 1;
	walk->state->tables[index % OP_WALK_TABLES].address = generator;
	PHP_WORD(WAITING) = index + 1;
	return 0;
}

/* For a frame of the engine's own, which has been copied. Returns true at the end of the walk. */
OP_WALK_INLINE bool php_take_stand_in(struct op_walk *walk, uint64_t address)
{
	PHP_WORD(GENERATOR) = address - PHP(GENERATOR_STAND_IN);
	if (op_walk_u64(PHP_COPY(FRAME), PHP(FRAME_OBJECT)) != PHP_WORD(GENERATOR))
		return false;
	OP_WALK_LOOP(PHP_WAITING_MAX, php_list_waiting, walk);
	PHP_WORD(WAITING_LOST) =
		PHP_WORD(WAITING) > OP_WALK_TABLES ? PHP_WORD(WAITING) - OP_WALK_TABLES : 0;
	return PHP_WORD(GENERATOR) && op_walk_stop(walk, OP_CAPTURED_FULL);
}

OP_WALK_INLINE uint64_t php_next_waiting(struct op_walk *walk)
{
	const uint64_t generator =
		walk->state->tables[--PHP_WORD(WAITING) % OP_WALK_TABLES].address;

	return op_walk_pointer(walk, generator + PHP(GENERATOR_FRAME));
}

static long php_step(uint32_t index, struct op_walk *walk)
{
	if (PHP_WORD(WAITING_LOST) && PHP_WORD(WAITING) == PHP_WORD(WAITING_LOST))
		return op_walk_stop(walk, OP_CAPTURED_FULL);
	const bool waits = PHP_WORD(WAITING);
	const uint64_t address = waits ? php_next_waiting(walk) : PHP_WORD(FRAME);
	struct op_walk_object *frame = PHP_COPY(FRAME);
	struct op_walk_object *copy = PHP_COPY(FUNCTION);

	if (!address && !waits)
		return op_walk_stop(walk, (enum op_captured_end)PHP_WORD(END));
	if (op_walk_is_cycle(walk, index, address) ||
	    !op_walk_load(walk, frame, PHP(FRAME_BYTES), address))
		return 1;
	const uint64_t function = op_walk_u64(frame, PHP(FRAME_FUNCTION));
	const uint64_t op = op_walk_u64(frame, PHP(FRAME_OP));

	if (!waits)
		PHP_WORD(FRAME) = op_walk_u64(frame, PHP(FRAME_PREVIOUS));
	/* The engine has frames of its own, as for `yield from` and at the base of a fiber. */
	if (!function)
		return waits || php_take_stand_in(walk, address);
	/* A builtin is smaller, and may lie at the very end of its mapping. */
	const bool whole = op_walk_load(walk, copy, PHP(FUNCTION_BYTES), function);

	if (!whole && !op_walk_load(walk, copy, PHP(BUILTIN_BYTES), function)) {
		/* The function at a fiber's base is a constant whose page nothing touches. */
		return function - walk->target->addresses[OP_PHP_FILE_START] >=
		       walk->target->cookie - walk->target->addresses[OP_PHP_FILE_START];
	}
	const uint8_t type = op_walk_u8(copy, 0);
	const bool builtin = type == OP_PHP_BUILTIN;

	if (builtin && !op_walk_u64(copy, PHP(FUNCTION_NAME)))
		return 0;
	if (!(builtin || (whole && (type == OP_PHP_USER_FUNCTION || type == OP_PHP_EVAL_CODE))) ||
	    !op_walk_has_room(walk))
		return 1;
	op_walk_frame(walk, op_walk_recall(walk, function) ?: php_function(walk, function, builtin),
	              builtin ? 0 : php_line(walk, index ? op : php_running_op(walk, address, op)));
	if (builtin && PHP_WORD(END) == OP_CAPTURED_UNLINKED)
		PHP_WORD(END) = OP_CAPTURED_WHOLE;
	if (builtin || waits)
		return 0;
	const uint32_t call = op_walk_u32(frame, PHP(FRAME_CALL_INFO));

	if (call & OP_PHP_CALL_TOP)
		op_walk_entry(walk, 0);
	/* A generator runs a moment before it is linked to its caller. */
	PHP_WORD(END) = !(call & OP_PHP_CALL_TOP)      ? OP_CAPTURED_TORN
	                : call & OP_PHP_CALL_GENERATOR ? OP_CAPTURED_UNLINKED
	                                               : OP_CAPTURED_WHOLE;
	return 0;
}

/* Returns the size of the output. The engine's two registers count only with the walk's `pc`. */
OP_WALK_INLINE uint32_t op_php_walk(struct op_walk *walk, uint64_t frame_register,
                                    uint64_t op_register)
{
	op_walk_begin(walk);
	PHP_WORD(FRAME_REGISTER) = frame_register;
	PHP_WORD(OP_REGISTER) = op_register;
	PHP_WORD(END) = OP_CAPTURED_WHOLE;
	PHP_WORD(WAITING) = PHP_WORD(WAITING_LOST) = 0;
	/* The frames are global, and so not those of a thread that a library has started. */
	PHP_WORD(FRAME) = op_walk_is_main_thread(walk)
	                          ? op_walk_pointer(walk, walk->target->cookie + PHP(GLOBALS_FRAME))
	                          : 0;
	OP_WALK_LOOP(3 * walk->target->max_frames + 16, php_step, walk);
	return op_walk_finish(walk);
}
