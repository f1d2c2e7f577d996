/* A script's name, and the lines of its source, which V8 seldom works out itself. */
#pragma once

#include "runtimes/v8/heap.h"

struct op_v8_script {
	const char *path;  /* empty for eval */
	const char *label; /* the end of the path, for names */
	const uint32_t *line_starts;
	uint32_t lines;    /* 0 if the source cannot be read */
	uint32_t attempts; /* to read it, each in a batch of its own */
	int32_t first_line;
	uint64_t id;
	uint64_t name; /* the object */
	uint64_t checked_at;
};

struct op_v8_place {
	uint32_t line; /* from 1; 0 if it is unknown */
	uint32_t column;
};

/* For a Script as it is now: the same pointer for as long as it is the same one; or NULL. */
const struct op_v8_script *op_v8_script(struct op_v8 *vm, uint64_t object);
struct op_v8_place op_v8_place_of(const struct op_v8_script *script, int32_t source);
