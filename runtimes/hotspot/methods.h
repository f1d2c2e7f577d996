/* From the address of a Method to its name and lines. */
#pragma once

#include "runtimes/hotspot/vm.h"

struct op_java_method {
	uint64_t identity; /* a hash of its names and addresses */
	uint64_t place;    /* a hash of the addresses of its parts */
	struct op_jit_seen seen;
	uint64_t unloads; /* the JVM's count when it was last known to be loaded */
	uint64_t loads;   /* and its count of loaded classes before that */
	uint64_t code;    /* the address of its bytecodes */
	uint32_t code_size;
	uint32_t function;
	bool is_native;
	uint32_t line_count;
	struct op_java_line {
		uint16_t bci;
		uint16_t line;
	} lines[];
};

/* Returns the method that a sample of this time had at `address`, or NULL. Lowers `trust`. */
const struct op_java_method *op_hotspot_method(struct op_hotspot *vm, uint64_t address,
                                               uint64_t time, enum op_jit_trust *trust);
/* Returns the line of a bytecode index, or 0. */
uint32_t op_java_line_of(const struct op_java_method *method, uint32_t bci);
