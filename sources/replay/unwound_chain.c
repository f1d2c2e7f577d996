#include "sources/replay/unwound_chain.h"

#include <linux/perf_event.h>

#include "base/frame.h"

enum {
	/* One more than the deepest stack has, so that a longer chain still shows as too deep. */
	MAX_FRAMES = OP_MAX_DEPTH + 2,
};

/* Returns the number of frames from entry `at` on. Stores them unless `frames` is NULL. */
static uint32_t read_frames(const struct op_capture *capture, uint32_t at,
                            struct op_unwound_frame *frames)
{
	uint32_t count = 0;

	for (bool cut = false; !cut && at < capture->chain_count && count < MAX_FRAMES; at++) {
		const uint64_t address = capture->chain[at];
		const bool exact = capture->chain[at - 1] == PERF_CONTEXT_USER;

		if (address == PERF_CONTEXT_USER)
			continue;
		cut = address >= PERF_CONTEXT_MAX;
		if (frames && cut)
			frames[count].role = OP_FRAME_CUT;
		else if (frames)
			frames[count] =
				(struct op_unwound_frame){ address, exact ? OP_FRAME_EXACT
				                                          : OP_FRAME_RETURN };
		count++;
	}
	return count;
}

void op_decode_unwound_chain(struct op_sample *sample, struct op_section_buffer *buffer)
{
	struct op_capture *capture = &sample->capture;
	uint32_t user = 0;

	while (user < capture->chain_count && capture->chain[user] != PERF_CONTEXT_USER)
		user++;
	if (user + 1 >= capture->chain_count || capture->chain[user + 1] != PERF_CONTEXT_USER)
		return;
	if (!sample->sections)
		sample->sections = op_sections_start(buffer);
	const size_t count = read_frames(capture, user + 1, NULL);
	struct op_unwound_frame *frames =
		op_sections_add(sample->sections, OP_SECTION_UNWOUND, count * sizeof(*frames));

	read_frames(capture, user + 1, frames);
	capture->chain_count = user;
}
