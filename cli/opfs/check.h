/* What the checks of opfs check share. Each profiles a child whose work is known. */
#pragma once

#include "base/error.h"
#include "base/text.h"

enum opfs_verdict {
	OPFS_WORKS,
	OPFS_ABSENT, /* it was refused, or could not be judged */
	OPFS_WRONG,
};

struct opfs_check {
	int dir;
	struct op_error said;   /* the figures, or the cause and the way out */
	struct op_text samples; /* `buffer` after the last trial */
	char *next;             /* the line of it that is read next */
};

typedef enum opfs_verdict opfs_checker(struct opfs_check *check);

/*
 * Profiles a child that calls `work`, on one CPU. `settings` are lines of PATH=VALUE. Returns
 * false, with the cause in `said`, if there was no run.
 */
bool opfs_trial(struct opfs_check *check, void (*work)(void), const char *settings, ...)
	PRINTF_LIKE(3, 4);

/* Returns a counter's value in the last trial; 0 if it has none. */
uint64_t opfs_trial_value(struct opfs_check *check, uint32_t counter);

/* Returns the next sample of the last trial as a line, or NULL. */
const char *opfs_trial_sample(struct opfs_check *check);
uint64_t opfs_sample_pc(const char *line);
/* Returns what follows `key`, such as "addr=", in the line; or "". */
const char *opfs_sample_text(const char *line, const char *key);
uint64_t opfs_sample_number(const char *line, const char *key);

/* Puts the figures in `said`. */
#define opfs_judge(check, is_right, ...)                                                           \
	(op_error_set(&(check)->said, 0, __VA_ARGS__), (is_right) ? OPFS_WORKS : OPFS_WRONG)

opfs_checker opfs_check_faults;
opfs_checker opfs_check_groups;
opfs_checker opfs_check_stacks;
opfs_checker opfs_check_kernel;
opfs_checker opfs_check_off_cpu;
opfs_checker opfs_check_breakpoints;
opfs_checker opfs_check_tracepoints;
opfs_checker opfs_check_uprobes;
opfs_checker opfs_check_bpf;
opfs_checker opfs_check_memory;

opfs_checker opfs_check_clock;
opfs_checker opfs_check_instructions;
opfs_checker opfs_check_branch_count;
opfs_checker opfs_check_cycles;
opfs_checker opfs_check_hardware_group;
opfs_checker opfs_check_precise;
opfs_checker opfs_check_branch_stacks;
