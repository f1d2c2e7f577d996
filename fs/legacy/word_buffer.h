/*
 * The original driver's event buffer: words that gather until one read takes them all. Each read's
 * words are whole records, and state their own context. It never waits. One thread at a time.
 */
#pragma once

#include "profiler/run/run.h"
#include "report/stream/cookies.h"

struct op_word_buffer;

/* The smallest capacity that holds a sample with `depth` callers. */
uint64_t op_word_buffer_min(uint64_t depth);

/* `capacity` is in words. `cookies` must outlive it. NULL when out of memory. */
struct op_word_buffer *op_word_buffer_new(uint64_t capacity, struct op_cookies *cookies);
/* Accepts NULL. */
void op_word_buffer_free(struct op_word_buffer *buffer);

/*
 * Takes samples from a run that has started, as far as there is room, and has the machine's wake_fd
 * signalled when there are more. Words from an earlier run stay. Returns 0 or -ENOMEM.
 */
int op_word_buffer_fill(struct op_word_buffer *buffer, struct op_run *run);
uint64_t op_word_buffer_level(const struct op_word_buffer *buffer);
/* Whether samples are waiting for room. */
bool op_word_buffer_is_full(const struct op_word_buffer *buffer);

/* Empties it into `words`, which it replaces. Returns 0 or -ENOMEM. */
int op_word_buffer_take(struct op_word_buffer *buffer, struct op_text *words);
