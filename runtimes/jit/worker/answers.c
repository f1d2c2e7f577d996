#include "runtimes/jit/worker/runtime.h"

/* Functions leave this much free, for the segment that they are in. */
#define SEGMENT_BYTES                                                                              \
	(sizeof(uint32_t) + sizeof(struct op_jit_segment) +                                        \
	 OP_JIT_FRAMES_MAX * sizeof(struct op_jit_frame))
#define FUNCTION_OVERHEAD 64
/* For the names of a deep stack that are all new. */
#define QUESTION_BYTES (256 * KIB)

static void append(struct op_jit_answers *answers, const void *bytes, size_t size)
{
	if (size)
		memcpy(answers->bytes + answers->size, bytes, size);
	answers->size += size;
}

static void append_string(struct op_jit_answers *answers, const char *string)
{
	append(answers, string, strnlen(string, OP_JIT_NAME_MAX - 1));
	append(answers, "", 1);
}

uint32_t op_jit_add_function(struct op_jit_answers *answers, const char *name, const char *file)
{
	const uint32_t type = OP_JIT_FUNCTION;

	if (answers->capacity - answers->size <
	    SEGMENT_BYTES + sizeof(type) + 2 * (size_t)OP_JIT_NAME_MAX)
		return 0;
	const size_t before = answers->size;

	append(answers, &type, sizeof(type));
	append_string(answers, name);
	append_string(answers, file);
	answers->name_bytes += answers->size - before + FUNCTION_OVERHEAD;
	return ++answers->functions;
}

bool op_jit_add_segment(struct op_jit_answers *answers, struct op_jit_segment segment,
                        const struct op_jit_frame *frames)
{
	const uint32_t type = OP_JIT_SEGMENT;

	if (answers->capacity - answers->size < SEGMENT_BYTES || segment.count > OP_JIT_FRAMES_MAX)
		return false;
	segment.question = answers->question;
	append(answers, &type, sizeof(type));
	append(answers, &segment, sizeof(segment));
	append(answers, frames, segment.count * sizeof(*frames));
	return true;
}

bool op_jit_has_room(const struct op_jit_answers *answers)
{
	return answers->capacity - answers->size >= QUESTION_BYTES;
}
