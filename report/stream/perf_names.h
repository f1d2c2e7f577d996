/* Puts the run's own names into its perf stream; base/saved_names.h has their format. */
#pragma once

#include "base/id_map.h"
#include "base/text.h"
#include "buffer/event.h"
#include "profile/frame_table.h"
#include "report/group_keys.h"

/* Start from zeroes, and set the first three. */
struct op_perf_names {
	struct op_symbolizer *symbolizer;
	bool hide_addresses;
	uint64_t start_epoch_ns;
	struct op_text pending; /* records that the next sample follows */
	uint32_t stack_count;
	/* What the stream has of earlier stack stores. The ids below start after these. */
	uint32_t old_strings;
	uint32_t old_images;
	uint32_t old_frames;
	/* The rest is about one stack store. */
	struct op_group_keys strings;
	struct op_arena string_bytes;
	struct op_group_keys images; /* by pointer */
	struct op_frame_table frames;
	OP_VECTOR(uint64_t) name_hashes; /* of the name that the stream has for each frame */
	struct op_id_map stacks;
};

/* Spans of time reach back before the first sample, where a replay would otherwise begin. */
void op_perf_names_add_start(struct op_perf_names *names, uint64_t time);
/* Describes the stacks of a span. May wait for names. Returns false when out of memory. */
bool op_perf_names_prepare(struct op_perf_names *names, const struct op_span *span);
/* Corrects names that have changed since, as when a JIT writes its map at exit. May wait. */
void op_perf_names_refresh(struct op_perf_names *names);
/* Called before the stack store goes. */
void op_perf_names_forget(struct op_perf_names *names);
void op_perf_names_free(struct op_perf_names *names);

/* Moves the records that those have made to the stream. */
void op_perf_names_flush(struct op_perf_names *names, struct op_text *out);
/* Ends the last record of `out`, which starts at `start` and is this sample's, with its stack. */
void op_perf_names_end_sample(const struct op_perf_names *names,
                              const struct op_buffered_sample *buffered, struct op_text *out,
                              size_t start);
