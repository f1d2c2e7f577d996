/* Finds the class or module whose method a Ruby frame runs, and its name. */
#pragma once

#include "runtimes/ruby/fiber.h"

enum {
	RUBY_BLOCKS_MAX = 32,     /* one within the other */
	RUBY_VARIABLES_MAX = 256, /* of one class */
	RUBY_SEARCH_STEPS_MAX = 8192,
};

OP_WALK_INLINE uint32_t ruby_type(struct op_walk *walk, uint64_t object)
{
	return op_walk_pointer(walk, object) & OP_RUBY_TYPE_MASK;
}

/* A block's environment leads to that of the method in which it was written. */
static long ruby_leave_block(uint32_t index, struct op_walk *walk)
{
	uint64_t words[3]; /* the method, the outer environment and the flags */

	(void)index;
	RUBY_WORD(SEARCH_STEPS)++;
	if (!op_walk_read(walk, words, sizeof(words), RUBY_WORD(CURSOR) - 16))
		return 1;
	RUBY_WORD(CURSOR) = words[1] & ~UINT64_C(3);
	if (!(words[2] & OP_RUBY_LOCAL))
		return 0;
	RUBY_WORD(FOUND) = words[0];
	return 1;
}

/* Returns the class that has the method of a frame's environment, or 0 outside any method. */
OP_WALK_INLINE uint64_t ruby_class(struct op_walk *walk, uint64_t environment)
{
	uint64_t words[2]; /* its flags, and then its class */

	RUBY_WORD(CURSOR) = environment;
	RUBY_WORD(FOUND) = 0;
	OP_WALK_LOOP(RUBY_BLOCKS_MAX, ruby_leave_block, walk);
	if (!RUBY_WORD(FOUND) || !op_walk_read(walk, words, sizeof(words), RUBY_WORD(FOUND)))
		return 0;
	/* Once the method has $~ or $_, they stand in its place and refer to it. */
	if ((words[0] & OP_RUBY_MEMO_MASK) == OP_RUBY_IS_SPECIALS &&
	    !op_walk_read(walk, words, sizeof(words), words[1]))
		return 0;
	return (words[0] & OP_RUBY_MEMO_MASK) == OP_RUBY_IS_METHOD ? words[1] : 0;
}

/* In 3.1 a class has a table of its variables, in the order of their making. */
static long ruby_try_table_entry(uint32_t index, struct op_walk *walk)
{
	uint64_t entry[3]; /* a hash, a name and a value */

	RUBY_WORD(SEARCH_STEPS)++;
	if (!op_walk_read(walk, entry, sizeof(entry), RUBY_WORD(CURSOR) + index * sizeof(entry)))
		return 1;
	if (entry[0] == UINT64_MAX || (RUBY_WORD(KEY) && entry[1] != RUBY_WORD(KEY)))
		return 0;
	RUBY_WORD(KEY) = entry[1];
	RUBY_WORD(FOUND) = entry[2];
	return 1;
}

/* In 3.2 it has an array. Its shape names the last of them, and that shape's parent the next. */
static long ruby_try_shape(uint32_t index, struct op_walk *walk)
{
	struct op_walk_object *shape = RUBY_COPY(OTHER);

	(void)index;
	RUBY_WORD(SEARCH_STEPS)++;
	if (!op_walk_load(walk, shape, OP_RUBY_SHAPE_BYTES,
	                  RUBY_WORD(SHAPES) + RUBY_WORD(CURSOR) * OP_RUBY_SHAPE_BYTES))
		return 1;
	const uint64_t name = op_walk_u64(shape, OP_RUBY_SHAPE_NAME);
	const uint32_t count = op_walk_u32(shape, OP_RUBY_SHAPE_COUNT);

	RUBY_WORD(CURSOR) = op_walk_u32(shape, OP_RUBY_SHAPE_PARENT);
	if (op_walk_u8(shape, OP_RUBY_SHAPE_TYPE) != OP_RUBY_SHAPE_ADDS ||
	    (RUBY_WORD(KEY) ? name != RUBY_WORD(KEY) : count != 1))
		return !count;
	RUBY_WORD(KEY) = name;
	RUBY_WORD(FOUND) = count;
	return 1;
}

OP_WALK_INLINE uint64_t ruby_search_table(struct op_walk *walk, uint64_t extension)
{
	const uint64_t table = op_walk_pointer(walk, extension + OP_RUBY_EXTENSION_TABLE);
	const uint64_t count = op_walk_pointer(walk, table + OP_RUBY_TABLE_END);

	RUBY_WORD(CURSOR) = op_walk_pointer(walk, table + OP_RUBY_TABLE_ENTRIES);
	OP_WALK_LOOP(count < RUBY_VARIABLES_MAX ? (uint32_t)count : RUBY_VARIABLES_MAX,
	             ruby_try_table_entry, walk);
	return RUBY_WORD(FOUND);
}

OP_WALK_INLINE uint64_t ruby_search_shapes(struct op_walk *walk, uint64_t class, uint64_t values)
{
	const uint64_t vm = op_walk_pointer(walk, walk->target->cookie);

	RUBY_WORD(SHAPES) = op_walk_pointer(walk, vm + RUBY(VM_SHAPES));
	RUBY_WORD(CURSOR) = op_walk_pointer(walk, class) >> 32;
	OP_WALK_LOOP(RUBY_VARIABLES_MAX, ruby_try_shape, walk);
	return RUBY_WORD(FOUND) ? op_walk_pointer(walk, values + 8 * (RUBY_WORD(FOUND) - 1)) : 0;
}

/* Returns a class's variable, or 0. With no name it is the first, whose name is left in KEY. */
OP_WALK_INLINE uint64_t ruby_variable(struct op_walk *walk, uint64_t class, uint64_t name)
{
	const uint64_t held = op_walk_pointer(walk, class + RUBY(CLASS_VARIABLES));

	RUBY_WORD(KEY) = name;
	RUBY_WORD(FOUND) = 0;
	return RUBY(VM_SHAPES) ? ruby_search_shapes(walk, class, held)
	                       : ruby_search_table(walk, held);
}

/* Before 3.3 a class keeps its name in a hidden variable, which is the first of Object. */
OP_WALK_INLINE void ruby_learn_name_key(struct op_walk *walk)
{
	const uint64_t object = walk->target->addresses[OP_RUBY_OBJECT_CLASS];

	RUBY_WORD(KEY) = 0;
	if (!RUBY(CLASS_NAME) && object)
		ruby_variable(walk, op_walk_pointer(walk, object), 0);
	RUBY_WORD(NAME_KEY) = RUBY_WORD(KEY);
}

/* Returns the one object of a singleton class, or 0. Before 3.3 that is its first variable. */
OP_WALK_INLINE uint64_t ruby_attached(struct op_walk *walk, uint64_t class)
{
	const uint64_t held =
		op_walk_pointer(walk, class + (RUBY(CLASS_ATTACHED) ?: RUBY(CLASS_VARIABLES)));
	uint64_t object = held;

	if (RUBY(VM_SHAPES)) {
		object = op_walk_pointer(walk, held);
	} else if (!RUBY(CLASS_ATTACHED)) {
		const uint64_t table = op_walk_pointer(walk, held + OP_RUBY_EXTENSION_TABLE);

		object = op_walk_pointer(walk,
		                         op_walk_pointer(walk, table + OP_RUBY_TABLE_ENTRIES) + 16);
	}
	return op_walk_pointer(walk, object + OP_RUBY_OBJECT_CLASS_AT) == class ? object : 0;
}

/*
 * Returns the String that names what ruby_class has found, or 0 if it has no name. For a singleton
 * class it is that of its object, and `singleton` is set.
 */
OP_WALK_INLINE uint64_t ruby_class_name(struct op_walk *walk, uint64_t class, bool *singleton)
{
	if (ruby_type(walk, class) == OP_RUBY_IS_INCLUSION)
		class = op_walk_pointer(walk, class + OP_RUBY_OBJECT_CLASS_AT);
	const uint64_t flags = op_walk_pointer(walk, class);

	*singleton =
		(flags & OP_RUBY_TYPE_MASK) == OP_RUBY_IS_CLASS && flags & RUBY(SINGLETON_FLAG);
	if (*singleton)
		class = ruby_attached(walk, class);
	const uint32_t type = ruby_type(walk, class);

	if (type != OP_RUBY_IS_CLASS && type != OP_RUBY_IS_MODULE)
		return 0;
	const uint64_t name = RUBY(CLASS_NAME) ? op_walk_pointer(walk, class + RUBY(CLASS_NAME))
	                      : RUBY_WORD(NAME_KEY)
	                              ? ruby_variable(walk, class, RUBY_WORD(NAME_KEY))
	                              : 0;

	return ruby_type(walk, name) == OP_RUBY_IS_STRING ? name : 0;
}
