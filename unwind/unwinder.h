/* The inside of an op_unwinder: what it knows of a run's samples, and its cache of rules. */
#pragma once

#include "elf/arch.h"
#include "unwind/native.h"

enum {
	OP_UNWIND_RULE_CACHE_BITS = 13,
};

#define BIT(number) (UINT64_C(1) << (number))

struct op_unwinder {
	const struct op_arch *machine;  /* NULL if samples have no registers to go by */
	uint64_t sampled;               /* a bit for each register that samples have */
	uint8_t position[OP_REGISTERS]; /* each one's index among a sample's registers */
	uint32_t reg_count;
	bool use_chain;
	struct op_capture_limits limits;
	/* Keyed by serial, so that the slots of an index that was freed never match again. */
	struct op_unwind_rule_slot {
		uint64_t serial;
		uint32_t offset;
		uint16_t rule;
		bool usual; /* usual.c can follow it */
	} cache[1 << OP_UNWIND_RULE_CACHE_BITS];
};
