/*
 * POWER's monitor mode control registers. perf_event cannot write one: the driver builds them from
 * the raw codes of its events. This is that work backwards, for POWER8 to POWER10. Bit 0 is the
 * least significant, unlike in IBM's manuals.
 */
#pragma once

#include "base/error.h"
#include "pmu/config.h"

enum {
	OP_POWER_PMCS = 6,
	OP_POWER_PROGRAMMABLE = 4, /* PMC5 and PMC6 count instructions and cycles */
	OP_POWER_PMC5_EVENT = 0x500fa,
	OP_POWER_PMC6_EVENT = 0x600f4,
	OP_POWER_MARK = 1 << 8, /* in a raw code: count sampled instructions only */
	OP_POWER_PMC_SHIFT = 16,
	OP_POWER_SAMPLE_SHIFT = 24,
	OP_POWER_THRESHOLD_SHIFT = 32,
};

/* The bits of MMCR0 that have a meaning to perf_event. */
enum {
	OP_MMCR0_FCHV = 1 << 0,
	OP_MMCR0_FCWAIT = 1 << 1,
	OP_MMCR0_FC56 = 1 << 4,
	OP_MMCR0_FCP = 1 << 29,
	OP_MMCR0_FCS = 1 << 30,
};

static inline uint64_t op_bits(uint64_t value, unsigned shift, unsigned width)
{
	return value >> shift & ((UINT64_C(1) << width) - 1);
}

/* Refuses, by name, the first bit of the three registers that no event can set. */
int op_mmcr_check(uint32_t generation, const struct op_system_config *system, struct op_error *err);

/* The raw code that `mmcr1` holds for a PMC, from 1 to 6. */
uint64_t op_mmcr1_code(uint32_t generation, uint64_t mmcr1, uint32_t pmc);
/* The bits of a raw code, and the config1, that give this `mmcra`. */
uint64_t op_mmcra_code(uint32_t generation, uint64_t mmcra, uint64_t *config1);
