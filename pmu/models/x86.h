/* The event select register, which Intel and AMD share. */
#pragma once

#include "pmu/model.h"

_Static_assert(__BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__, "the fields start at the lowest bit");

union op_x86_select {
	struct {
		uint64_t event : 8;
		uint64_t umask : 8;
		uint64_t usr : 1; /* count in user mode */
		uint64_t os : 1;  /* count in kernel mode */
		uint64_t edge : 1;
		uint64_t pc : 1; /* pin control */
		uint64_t interrupt : 1;
		uint64_t any : 1; /* Intel: both threads of the core */
		uint64_t en : 1;
		uint64_t inv : 1;
		uint64_t cmask : 8;
		uint64_t event2 : 4; /* AMD: bits 8 to 11 of the event */
		uint64_t reserved_low : 4;
		uint64_t go : 1; /* guest only */
		uint64_t ho : 1; /* host only */
		uint64_t reserved_high : 22;
	} bits;
	uint64_t value;
};

/* X86_CONFIG(.event = 0xc0, .inv = 1, .cmask = 16) is 0x108000c0. */
#define X86_CONFIG(...) ((union op_x86_select){ .bits = { __VA_ARGS__ } }.value)

/* Joins event, unit_mask, extra and config1, and turns the kernel-owned bits into attr flags. */
int op_x86_setup_select(struct op_setup *setup, struct op_error *err);
void op_x86_describe(const struct op_pmu *pmu, const struct op_evsel_attr *pmu_attr,
                     struct op_text *text);

/* Fits an event to the IBS unit that will take it: its period, modes and target. */
int op_ibs_prepare(struct op_setup *setup, const struct op_device *unit, struct op_error *err);
