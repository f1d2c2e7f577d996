/*
 * The original driver's files and behaviour, for OProfile's own tools. Its files keep their values
 * in the instance's settings, but in the original's terms; a run gets a translation of them.
 */
#pragma once

#include "fs/kinds.h"

/* files.c: returns the personality for legacy=MODE, or plain legacy for ""; NULL if unknown. */
const struct op_personality *op_legacy_personality(const char *mode);

/* cpu.c */
enum op_legacy_mode {
	OP_LEGACY_HARDWARE,
	OP_LEGACY_TIMER,
	OP_LEGACY_SOFTWARE,
};

/* The CPU as the tools see it. */
struct op_legacy_cpu {
	const char *type;
	uint32_t counters;
	enum op_legacy_mode mode;
};

struct op_legacy_cpu op_legacy_cpu(const struct op_fs *fs);
int op_legacy_set_up(struct op_fs *fs, struct op_error *err);
/*
 * Turns the settings that were latched when `buffer` was opened into those of a run. It takes from
 * `now` what the original read at the start of a run, and corrects IBS counts there.
 */
int op_legacy_translate(const struct op_fs *fs, struct op_settings *now,
                        struct op_settings *latched, struct op_error *err);

/* buffer.c */
extern const struct op_file_ops op_kind_legacy_buffer;
extern const struct op_file_ops op_kind_legacy_dump;
op_step op_act_legacy_enable;

enum {
	/* An address and a counter's number: the smallest sample. */
	OP_LEGACY_SAMPLE_WORDS = 2
};
