/*
 * Turns buffered events into the bytes of one stream. One thread at a time uses an encoder.
 * Whatever one call appends is whole records; a failure shows in the text's `failed`.
 */
#pragma once

#include "base/text.h"
#include "buffer/event.h"
#include "profile/run_stats.h"
#include "symbols/symbolizer.h"

#define OP_TEXT_FIRST_LINE "# oprofilefs text 1\n"
#define OP_TEXT_PAD "#\n"

struct op_encoder;

struct op_encoder_ops {
	/* What a stream starts with. */
	void (*begin)(struct op_encoder *encoder, struct op_text *out);
	/* Called for each span before its events. May wait for names. Returns 0 or -ENOMEM. */
	int (*prepare)(struct op_encoder *encoder, const struct op_span *span);
	/* Whether this event of the span can do without `prepare`. Never waits. May be NULL. */
	bool (*knows)(struct op_encoder *encoder, const struct op_span *span,
	              const struct op_buffered_sample *buffered);
	void (*buffered)(struct op_encoder *encoder, const struct op_buffered_sample *buffered,
	                 struct op_text *out);
	/* `count` samples are missing at this point. */
	void (*lost)(struct op_encoder *encoder, uint64_t count, struct op_text *out);
	/* Some bytes that say nothing. May be NULL. */
	void (*pad)(struct op_encoder *encoder, struct op_text *out);
	/* Follows the last sample of a run that has ended. May wait for names. May be NULL. */
	void (*end)(struct op_encoder *encoder, struct op_text *out);
	void (*free)(struct op_encoder *encoder);
};

struct op_encoder {
	const struct op_encoder_ops *ops;
};

/* These copy what they need of `stats`, and give NULL when out of memory. */
struct op_encoder *op_text_encoder_new(struct op_symbolizer *symbolizer,
                                       const struct op_run_stats *stats);
struct op_encoder *op_perf_encoder_new(struct op_symbolizer *symbolizer,
                                       const struct op_run_stats *stats);
/* Both of those, as base/stream_pair.h describes. */
struct op_encoder *op_pair_encoder_new(struct op_symbolizer *symbolizer,
                                       const struct op_run_stats *stats);
