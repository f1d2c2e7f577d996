#include "report/waits.h"

#include <string.h>

struct op_wait_frame {
	uint8_t rank; /* enum op_waiter_rank */
	uint8_t kind; /* enum op_wait_kind */
	bool is_blocked_marker;
	bool hides_state;  /* [over limit] */
	bool is_condition; /* a wait on a condition variable */
	bool is_python;
};

static struct op_wait_frame judge_frame(const struct op_symbolized_mapping *mapping,
                                        const char *name)
{
	if (!mapping->is_marker)
		return (struct op_wait_frame){ (uint8_t)op_waiter_rank_of(mapping, name),
			                       (uint8_t)op_wait_kind_of(mapping, name),
			                       .is_condition = op_waits_on_condition(mapping, name),
			                       .is_python = op_is_python(mapping) };
	return (struct op_wait_frame){
		.kind = strcmp(name, "[runnable]") == 0 ? OP_WAIT_RUN_QUEUE : OP_WAIT_OTHER,
		.is_blocked_marker = strcmp(name, "[blocked]") == 0,
		.hides_state = strcmp(name, "[over limit]") == 0,
	};
}

bool op_waits_open(struct op_waits *waits, const struct op_symbolized_profile *profile)
{
	*waits = (struct op_waits){ profile };
	if (!op_unit_has_waits(op_symbolized_counter(profile)->unit))
		return true;
	waits->frames = calloc(profile->lines.count + 1, sizeof(*waits->frames));
	for (size_t i = 0; waits->frames && i < profile->locations.count; i++) {
		const struct op_symbolized_location *location = &profile->locations.items[i];
		const uint32_t end = location->first_line + location->line_count;

		for (uint32_t at = location->first_line; at < end; at++)
			waits->frames[at] = judge_frame(
				op_symbolized_mapping(profile, location->mapping),
				op_symbolized_function(profile, profile->lines.items[at].function)
					->name);
	}
	return waits->frames != NULL;
}

void op_waits_free(struct op_waits *waits)
{
	free(TAKE(waits->frames));
}

struct op_self op_self_of(const struct op_waits *waits, struct op_symbolized_stack stack)
{
	const struct op_symbolized_profile *profile = waits->profile;
	const struct op_wait_frame *frames = waits->frames;
	struct op_self self = { op_symbolized_location(profile, stack.locations[0])->first_line, 0,
		                OP_WAIT_RUNNING };

	if (!frames)
		return self;
	const struct op_wait_frame *leaf = &frames[self.line];
	const bool has_marker = leaf->is_blocked_marker || leaf->kind == OP_WAIT_RUN_QUEUE;
	enum op_wait_kind kind = OP_WAIT_OTHER;
	uint32_t depth = 0;
	bool in_condition = false;

	if (leaf->hides_state)
		return (struct op_self){ self.line, 0, OP_WAIT_KINDS };
	if (!has_marker && op_symbolized_counter(profile)->unit == OP_UNIT_WALL_NS)
		return self;
	for (uint32_t i = 0; i < stack.count; i++) {
		const struct op_symbolized_location *location =
			op_symbolized_location(profile, stack.locations[i]);
		const uint32_t end = location->first_line + location->line_count;

		for (uint32_t at = location->first_line; at < end; at++, depth++) {
			if (kind <= OP_WAIT_POLL && frames[at].kind > kind)
				kind = frames[at].kind;
			/* The interpreter's frames are left out, and its one condition is the
			 * GIL's. */
			if (in_condition && frames[at].is_python && kind == OP_WAIT_FUTEX)
				kind = OP_WAIT_LOCK;
			in_condition = frames[at].is_condition;
			/* [unknown] or [kernel] says more than the state above it. */
			if (depth <= has_marker || frames[at].rank > frames[self.line].rank)
				self = (struct op_self){ at, depth, kind, i };
		}
	}
	/* Beyond a program's function, names say nothing of this wait. */
	if (frames[self.line].rank < OP_WAITER_PROGRAM)
		self.kind = kind;
	return self;
}
