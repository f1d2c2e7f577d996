/*
 * What a profile is and what it misses, in sentences that every format shares. Each is a line of
 * escaped text: `prefix`, the sentence, a newline.
 */
#pragma once

#include "base/text.h"
#include "profile/symbolized.h"

/* "cpu-clock at 999hz: 2004 samples (2.006 s of CPU time) in 2.010 s, on pid 12"; no newline. */
void op_format_title(struct op_text *text, const struct op_symbolized_profile *profile);

/* "2026-03-14 09:26:53 UTC"; nothing if the date is not known. */
void op_format_date(struct op_text *text, const struct op_run_stats *stats);
/* "Command: ...", "Host: ..." and "Date: ...", as far as they are known. */
void op_format_origin(struct op_text *text, const char *prefix, const struct op_run_stats *stats);

/* What the run lost, and its warnings. */
void op_format_run_notes(struct op_text *text, const char *prefix,
                         const struct op_run_stats *stats);
/* What the profile was narrowed to, and why it is empty, if it is either. */
void op_format_empty_note(struct op_text *text, const char *prefix,
                          const struct op_symbolized_profile *profile);
/* What this counter did not count or sample. */
void op_format_counter_notes(struct op_text *text, const char *prefix,
                             const struct op_symbolized_profile *profile);
/* What reached the profile, but without a name, a line, a root or room. */
void op_format_gap_notes(struct op_text *text, const char *prefix,
                         const struct op_symbolized_profile *profile);
/* That no callers were kept, for a report that is of little use without them. */
void op_format_depth_note(struct op_text *text, const char *prefix,
                          const struct op_symbolized_profile *profile);
/* That threads and time have given way to stacks, for a report that shows them. */
void op_format_time_note(struct op_text *text, const char *prefix,
                         const struct op_symbolized_profile *profile);
/* All but the last two. */
void op_format_notes(struct op_text *text, const char *prefix,
                     const struct op_symbolized_profile *profile);

/* Notes that `unknown` of the weight lacks `key`, a field.NAME. False when out of memory. */
bool op_add_unknown_field_note(struct op_symbolized_profile *profile, const char *key,
                               uint64_t unknown, uint64_t whole);

/* For a profile without slices: part of a sentence. */
const char *op_why_no_time(const struct op_symbolized_profile *profile);
/* Returns the enum op_gap_kind that a note is about, or -1. */
int op_gap_kind_of_note(const char *note);

/* Cuts the next line off notes, in place; NULL after the last. `at` starts at 0. */
const char *op_next_note(struct op_text *notes, size_t *at);
