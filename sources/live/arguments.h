/*
 * The command line of each exec, from sources/bpf/exec.bpf.c. Reading /proc for it wakes a thread,
 * costs more than all else that an exec does, and may come too late. The program takes a few
 * milliseconds to load and sees every process, so it is for runs on the whole machine.
 */
#pragma once

#include "sources/perf_record.h"

struct op_arguments;

/* Returns NULL if BPF cannot do it. */
struct op_arguments *op_arguments_new(uint32_t cpu_end);
void op_arguments_free(struct op_arguments *arguments);
/* Takes the BPF_OUTPUT event that writes to a CPU's side-band ring. Returns 0 or -errno. */
int op_arguments_connect(const struct op_arguments *arguments, uint32_t cpu, int event);
/* Turns its sample into an OP_SIDEBAND_ARGUMENTS, valid until the next. False if it is malformed.
 */
bool op_arguments_parse(struct op_arguments *arguments, struct op_record *record);
