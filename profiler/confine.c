#include "profiler/confine.h"

#include <inttypes.h>

/* On x86 this select bit counts the core's other thread too, whoever runs there. */
#define X86_ANY_THREAD (UINT64_C(1) << 21)

uint32_t op_confine_classes(const struct op_limits *limits)
{
	const uint32_t software =
		1U << OP_EVENT_CLOCK | 1U << OP_EVENT_SOFTWARE | 1U << OP_EVENT_OFF_CPU;

	if (!op_is_confined(limits))
		return UINT32_MAX;
	return software | (limits->events == OP_LIMIT_HARDWARE ? 1U << OP_EVENT_HARDWARE : 0);
}

int op_confine_class(const struct op_limits *limits, enum op_event_class class,
                     struct op_error *err)
{
	if (op_confine_classes(limits) >> class & 1)
		return 0;
	return op_fail(err, EPERM,
	               "outside this instance's limit on events (%s); write one that the file "
	               "events lists",
	               limits->events == OP_LIMIT_HARDWARE ? "hardware" : "software");
}

static bool counts_neighbours(const struct op_evsel *evsel)
{
	bool counts = evsel->whole_cpus_only;

#if defined(__x86_64__) || defined(__i386__)
	for (uint32_t i = 0; i < evsel->attr_count; i++)
		counts |= (evsel->attrs[i].attr.config & X86_ANY_THREAD) != 0;
#endif
	return counts;
}

int op_confine_evsel(const struct op_limits *limits, const struct op_evsel *evsel,
                     struct op_error *err)
{
	if (op_is_confined(limits) && counts_neighbours(evsel))
		return op_fail(err, EPERM,
		               "it would count what runs outside this instance's cgroup; write an "
		               "event that counts one thread");
	return op_confine_class(limits, evsel->class, err);
}

int op_confine_branches(const struct op_limits *limits, uint64_t type, struct op_error *err)
{
	if (!op_is_confined(limits) ||
	    !(type & (PERF_SAMPLE_BRANCH_KERNEL | PERF_SAMPLE_BRANCH_HV)))
		return 0;
	return op_fail(
		err, EPERM,
		"a confined instance gets the branches of user mode only; leave out k and hv");
}

int op_confine_rate(const struct op_limits *limits, uint64_t rate, struct op_error *err)
{
	if (!op_is_confined(limits) || rate <= limits->max_rate)
		return 0;
	return op_fail(err, EDQUOT,
	               "%" PRIu64 " samples a second on a CPU are past this instance's limit "
	               "max_rate, %" PRIu64 "; sample less often through count",
	               rate, limits->max_rate);
}

int op_confine_memory(const struct op_limits *limits, uint64_t bytes, struct op_error *err)
{
	if (!op_is_confined(limits) || bytes <= limits->max_memory)
		return 0;
	return op_fail(err, EDQUOT,
	               "%" PRIu64 " bytes are past this instance's limit max_memory, %" PRIu64
	               "; lower buffer_size, cpu_buffer_size or profile_memory",
	               bytes, limits->max_memory);
}

size_t op_report_bytes(const struct op_limits *limits)
{
	return op_is_confined(limits) ? (size_t)(limits->max_memory / 16) : 1024 * MIB;
}

uint32_t op_confine_sections(const struct op_limits *limits)
{
	/*
	 * Captured frames leave only as a stack, whose addresses are hidden like any other's. Those
	 * of branches are replaced by op_extras_resolve.
	 */
	return op_is_confined(limits) ? OP_STACK_SECTIONS | OP_SECTION_BIT(OP_SECTION_COUNTS) |
	                                        OP_SECTION_BIT(OP_SECTION_BRANCHES)
	                              : UINT32_MAX;
}

static bool is_in(const struct op_frame *frame, enum op_image_kind kind)
{
	return frame->image && op_image_kind(frame->image) == kind;
}

void op_hide_kernel_frames(struct op_stack_trace *trace)
{
	uint32_t kept = 0;

	for (uint32_t i = 0; i < trace->count; i++) {
		if (!is_in(&trace->frames[i], OP_IMAGE_KERNEL))
			trace->frames[kept++] = trace->frames[i];
		else if (!kept || trace->frames[kept - 1].role != OP_FRAME_KERNEL)
			trace->frames[kept++] = (struct op_frame){ .role = OP_FRAME_KERNEL };
	}
	trace->count = kept;
}

void op_hide_addresses(struct op_buffered_sample *buffered, const struct op_stack_trace *trace)
{
	const struct op_frame *leaf = &trace->frames[0];

	buffered->pc = is_in(leaf, OP_IMAGE_FILE) || is_in(leaf, OP_IMAGE_VDSO) ? leaf->offset : 0;
	buffered->mapping_set = 0;
	buffered->flags &=
		(OP_SAMPLE_KERNEL | OP_SAMPLE_PERIOD | OP_SAMPLE_PRECISE | OP_SAMPLE_EXACT);
}

const char *op_cgroup_within(const char *top, const char *path)
{
	const size_t length = strcmp(top, "/") == 0 ? 0 : strlen(top);

	if (strncmp(path, top, length) != 0 || (path[length] && path[length] != '/'))
		return NULL;
	return path[length] ? path + length : "/";
}
