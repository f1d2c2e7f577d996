/*
 * A made-up CPython process in an array, and the way from there to frames. For tests and fuzzing.
 */
#pragma once

#include "runtimes/placement.h"
#include "runtimes/python/layouts.h"

enum {
	MEMORY_BASE = 0x10000,
	MEMORY_BYTES = 48 * 1024,
	RUNTIME_ADDRESS = MEMORY_BASE,
	CODE_TYPE_ADDRESS = MEMORY_BASE + 0x100,
	THREAD_POINTER = 0x7000000,
};

struct process {
	struct op_walk walk;
	struct op_walk_target target;
	struct op_walk_state state;
	struct op_walk_cache cache;
	_Alignas(uint64_t) uint8_t out[OP_WALK_OUT_BYTES];
	const uint8_t *memory;
	size_t size;
};

struct builder {
	const uint16_t *at; /* the layout's offsets */
	uint8_t bytes[MEMORY_BYTES];
	size_t used;
	uint64_t interpreter; /* the main one */
	uint64_t thread;
	uint64_t frame; /* the innermost */
	uint64_t cframe;
	uint64_t stack_pointer;
};

static inline void put(struct builder *builder, uint64_t address, uint64_t value, size_t size)
{
	memcpy(builder->bytes + (address - MEMORY_BASE), &value, size);
}

static inline uint64_t new_object(struct builder *builder, size_t size)
{
	builder->used += (size + 15) / 16 * 16;
	return MEMORY_BASE + builder->used - (size + 15) / 16 * 16;
}

static inline uint64_t new_string(struct builder *builder, const void *text, size_t length,
                                  uint32_t width, bool ascii)
{
	const uint16_t *at = builder->at;
	const size_t data = at[ascii ? OP_PY_STRING_ASCII_DATA : OP_PY_STRING_OTHER_DATA];
	const uint64_t string = new_object(builder, data + length * width);

	put(builder, string + at[OP_PY_OBJECT_SIZE], length, 8);
	put(builder, string + at[OP_PY_STRING_STATE],
	    (width | 8 | (ascii ? 16 : 0)) << at[OP_PY_STRING_KIND_SHIFT], 4);
	memcpy(builder->bytes + (string - MEMORY_BASE) + data, text, length * width);
	return string;
}

static inline uint64_t new_ascii(struct builder *builder, const char *text)
{
	return new_string(builder, text, strlen(text), 1, true);
}

/* Its first instruction is on line `line`, and the next two lines below. */
static inline uint64_t new_code(struct builder *builder, uint64_t name, uint64_t file,
                                uint32_t line)
{
	const uint16_t *at = builder->at;
	const uint64_t code = new_object(builder, OP_WALK_OBJECT_BYTES);
	const uint64_t lines = new_object(builder, at[OP_PY_BYTES_DATA] + 8U);
	const uint64_t table = at[OP_PY_MINOR] < 10    ? 0x0202
	                       : at[OP_PY_MINOR] == 10 ? 0x02020002
	                                               : 0x04e800e8;

	put(builder, lines + at[OP_PY_OBJECT_SIZE], at[OP_PY_MINOR] < 10 ? 2 : 4, 8);
	put(builder, lines + at[OP_PY_BYTES_DATA], table, 8);
	put(builder, code + at[OP_PY_OBJECT_TYPE], CODE_TYPE_ADDRESS, 8);
	put(builder, code + at[OP_PY_CODE_NAME], name, 8);
	put(builder, code + at[OP_PY_CODE_FILE], file, 8);
	put(builder, code + at[OP_PY_CODE_LINES], lines, 8);
	put(builder, code + at[OP_PY_CODE_FIRST_LINE], line, 4);
	return code;
}

/* Calls `code`, and stops at its instruction number `index`. */
static inline void call(struct builder *builder, uint64_t code, uint64_t index, bool from_c)
{
	const uint16_t *at = builder->at;
	const uint32_t minor = at[OP_PY_MINOR];
	const uint64_t frame = new_object(builder, at[OP_PY_FRAME_BYTES]);

	if (from_c && minor >= 11) {
		const uint64_t entry = builder->stack_pointer -= 128;

		if (minor >= 12) {
			put(builder, entry + at[OP_PY_FRAME_PREVIOUS], builder->frame, 8);
			put(builder, entry + at[OP_PY_FRAME_ENTRY], OP_PY_OWNED_BY_ENTRY, 1);
			builder->frame = entry;
		} else {
			put(builder, frame + at[OP_PY_FRAME_ENTRY], 1, 1);
		}
		put(builder, entry + 96 + at[OP_PY_CFRAME_PREVIOUS], builder->cframe, 8);
		builder->cframe = entry + 96;
	}
	put(builder, frame + at[OP_PY_FRAME_PREVIOUS], builder->frame, 8);
	put(builder, frame + at[OP_PY_FRAME_CODE], code, 8);
	put(builder, frame + at[OP_PY_FRAME_INSTRUCTION],
	    minor > 10 ? code + at[OP_PY_CODE_BYTECODE] + 2 * index : index << (minor < 10), 8);
	put(builder, builder->cframe + at[OP_PY_CFRAME_FRAME], builder->frame = frame, 8);
	put(builder, builder->thread + at[OP_PY_THREAD_FRAME],
	    at[OP_PY_CFRAME_PREVIOUS] ? builder->cframe : frame, 8);
}

/* As `call` from C, for a generator. throw() links one that it passes with no call of its own. */
static inline void enter_generator(struct builder *builder, uint64_t code, bool resumed)
{
	const uint16_t *at = builder->at;
	const uint64_t generator = new_object(builder, 96);
	const uint64_t frame = generator + 96;

	call(builder, code, 0, resumed);
	if (at[OP_PY_FRAME_GENERATOR]) {
		put(builder, frame + at[OP_PY_FRAME_GENERATOR], generator, 8);
		put(builder, generator + at[OP_PY_GENERATOR_RESUMER], resumed, 8);
		return;
	}
	put(builder, frame + at[OP_PY_FRAME_ENTRY], 1, 1);
	put(builder, frame + at[OP_PY_FRAME_ENTRY] + (at[OP_PY_MINOR] == 11),
	    OP_PY_OWNED_BY_GENERATOR, 1);
	put(builder, frame - OP_PY_RESUMER_BEFORE_FRAME, resumed, 8);
}

/* Offsets that a build publishes itself are 0 in a layout, and get these. */
static inline void describe(struct op_walk_target *target, const struct op_python_layout *layout)
{
	*target = (struct op_walk_target){ CODE_TYPE_ADDRESS,
		                           { RUNTIME_ADDRESS },
		                           layout->offsets[OP_PY_MINOR],
		                           OP_MAX_DEPTH + 1 };
	memcpy(target->offsets, layout->offsets, sizeof(layout->offsets));
	target->offsets[OP_PY_INTERPRETER_THREADS] =
		layout->offsets[OP_PY_INTERPRETER_THREADS] ?: 8;
}

/* Makes the state in which the following calls are made. */
static inline void new_thread(struct builder *builder, uint64_t thread_id)
{
	const uint16_t *at = builder->at;

	builder->thread = new_object(builder, 256);
	builder->cframe = new_object(builder, 32);
	builder->frame = 0;
	put(builder, builder->thread + at[OP_PY_THREAD_ID], thread_id, 8);
	if (!at[OP_PY_THREAD_BASE_FRAME])
		return;
	builder->frame = new_object(builder, at[OP_PY_FRAME_BYTES]);
	put(builder, builder->frame + at[OP_PY_FRAME_ENTRY], OP_PY_OWNED_BY_ENTRY, 1);
	put(builder, builder->thread + at[OP_PY_THREAD_BASE_FRAME], builder->frame, 8);
	put(builder, builder->thread + at[OP_PY_THREAD_FRAME], builder->frame, 8);
}

/* The thread to be walked comes second in its interpreter's list. */
static inline void build_start(struct builder *builder, const struct op_walk_target *target)
{
	const uint16_t *at = target->offsets;

	*builder =
		(struct builder){ at, .used = 0x200, .stack_pointer = MEMORY_BASE + MEMORY_BYTES };

	const uint64_t interpreter = builder->interpreter = new_object(builder, 128);
	const uint64_t other = new_object(builder, 256);

	new_thread(builder, THREAD_POINTER);
	put(builder, RUNTIME_ADDRESS + at[OP_PY_RUNTIME_INTERPRETERS], interpreter, 8);
	put(builder, interpreter + at[OP_PY_INTERPRETER_THREADS], other, 8);
	put(builder, other + at[OP_PY_THREAD_NEXT], builder->thread, 8);
}

/* Makes a subinterpreter, in which the following calls are made. */
static inline void enter_interpreter(struct builder *builder, uint64_t thread_id)
{
	const uint16_t *at = builder->at;
	const uint64_t list = RUNTIME_ADDRESS + at[OP_PY_RUNTIME_INTERPRETERS];
	const uint64_t interpreter = new_object(builder, 128);
	uint64_t older;

	memcpy(&older, builder->bytes + (list - MEMORY_BASE), sizeof(older));
	new_thread(builder, thread_id);
	put(builder, list, interpreter, 8);
	put(builder, interpreter + at[OP_PY_INTERPRETER_NEXT], older, 8);
	put(builder, interpreter + at[OP_PY_INTERPRETER_THREADS], builder->thread, 8);
}

static inline bool read_made_up(struct op_walk *walk, void *to, uint32_t size, uint64_t from)
{
	const struct process *process = CONTAINER_OF(walk, struct process, walk);
	const uint64_t offset = from - MEMORY_BASE;

	if (offset > process->size || size > process->size - offset)
		return false;
	memcpy(to, process->memory + offset, size);
	return true;
}

static inline const struct op_language *python(void)
{
	return op_language_of_path("/usr/bin/python3");
}

static inline struct op_section walk_made_up(struct process *process, const uint8_t *memory,
                                             size_t size)
{
	process->memory = memory;
	process->size = size;
	process->walk = (struct op_walk){ &process->target,    &process->state,
		                          &process->cache,     process->out,
		                          THREAD_POINTER,      .decode_budget = MEMORY_BYTES,
		                          .read = read_made_up };
	return (struct op_section){ process->out, python()->walk(&process->walk) };
}
