/*
 * The functions of interpreted and JIT-compiled code that one run has met. They are known by their
 * text, never by an address, so processes share them and freed code keeps its name. For the run's
 * thread; the images that it makes are for any thread.
 */
#pragma once

#include "base/table.h"
#include "runtimes/namesakes.h"

/* Start from zeroes with `symbolizer` set. */
struct op_methods {
	struct op_symbolizer *symbolizer;
	struct op_map images; /* by the hash of their paths */
	size_t bytes;
	uint32_t epoch; /* rises whenever op_methods_trim lets go of the images */
};

struct op_method {
	const char *image; /* the source file, or a name such as [java] */
	const char *name;
	const char *file; /* the source file; NULL if it is not known */
	/*
	 * Optional. Takes the place of `name` if the source defines `name_in_source` twice; or
	 * failing that, once the run has met a namesake with another one.
	 */
	const char *full_name;
	const char *name_in_source;
	const struct op_source_origin *origin; /* NULL if the source is not to be read */
};

/*
 * Returns a frame of the method with no line, which borrows its image until `epoch` changes. When
 * there is no room, it is an OP_FRAME_UNKNOWN with the cause.
 */
struct op_frame op_methods_add(struct op_methods *methods, const struct op_method *method);

static inline struct op_frame op_method_at_line(struct op_frame frame, uint32_t line)
{
	if (frame.image)
		frame.offset = op_method_offset(op_frame_method_id(&frame), line);
	return frame;
}

static inline struct op_frame op_methods_frame(struct op_methods *methods,
                                               const struct op_method *method, uint32_t line)
{
	return op_method_at_line(op_methods_add(methods, method), line);
}

/*
 * Starts afresh if the table has grown large, as with generated code, so that its images end with
 * the last profile that has them. Returns whether it did.
 */
bool op_methods_trim(struct op_methods *methods);
void op_methods_free(struct op_methods *methods);
