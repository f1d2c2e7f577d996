/* What unwinding needs to know of an instruction set. Registers go by their DWARF numbers. */
#pragma once

#include "elf/index_format.h"

enum {
	OP_ARM64_LR = 30
};

struct op_arch {
	uint32_t id; /* EM_ */
	uint8_t word;
	uint8_t sp;
	uint8_t fp;
	uint8_t spare;
	uint8_t pc; /* 0 if stacks come from the kernel's chain only; the rest is then unused */
	uint32_t scratch;   /* a bit for each register that the ABI lets a call change */
	bool link_register; /* a call leaves the stack alone */
	uint8_t perf_register[OP_REGISTERS];
	/*
	 * The registers of a signal frame, which lie from sp + `context_at` when the handler
	 * returns.
	 */
	uint16_t context_at;
	uint8_t context[OP_REGISTERS];
};

/* Returns NULL for an unknown architecture. */
const struct op_arch *op_arch_find(uint32_t id);
uint32_t op_arch_native(void);
