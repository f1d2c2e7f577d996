#include "sources/perf_record.h"

#include <sys/mman.h>

/* Linux 6.8: a word of counters follows the branches, for each of them. */
#define BRANCH_COUNTERS (UINT64_C(1) << 19)

#define TRAILER_FIELDS                                                                             \
	(PERF_SAMPLE_TID | PERF_SAMPLE_TIME | PERF_SAMPLE_ID | PERF_SAMPLE_STREAM_ID |             \
	 PERF_SAMPLE_CPU | PERF_SAMPLE_IDENTIFIER)
#define USUAL_FIELDS (PERF_SAMPLE_IP | PERF_SAMPLE_TID | PERF_SAMPLE_TIME | PERF_SAMPLE_CGROUP)
#define SECTION_FIELDS                                                                             \
	(PERF_SAMPLE_ADDR | PERF_SAMPLE_WEIGHT_TYPE | PERF_SAMPLE_DATA_SRC | PERF_SAMPLE_RAW |     \
	 PERF_SAMPLE_BRANCH_STACK)
#define USUAL_EXTRAS ((uint64_t)(PERF_SAMPLE_PERIOD | PERF_SAMPLE_CALLCHAIN))
/* The fields after the call chain, which a flat profile has none of. */
#define LATE_FIELDS                                                                                \
	(PERF_SAMPLE_RAW | PERF_SAMPLE_BRANCH_STACK | PERF_SAMPLE_REGS_USER |                      \
	 PERF_SAMPLE_STACK_USER | PERF_SAMPLE_WEIGHT_TYPE | PERF_SAMPLE_DATA_SRC |                 \
	 PERF_SAMPLE_TRANSACTION | PERF_SAMPLE_REGS_INTR | PERF_SAMPLE_PHYS_ADDR)

enum {
	WORD = sizeof(uint64_t)
};

static uint32_t count_bits(uint64_t bits)
{
	uint32_t count = 0;

	for (; bits; bits &= bits - 1)
		count++;
	return count;
}

static const uint64_t *take_words(struct op_cursor *in, uint64_t count)
{
	return (const uint64_t *)(const void *)op_cursor_take_array(in, count, WORD);
}

static void skip_word_if(struct op_cursor *in, uint64_t present)
{
	if (present)
		op_cursor_take(in, WORD);
}

/* Hypervisors and guests' kernels are privileged too. */
static bool is_kernel(uint16_t misc)
{
	const unsigned mode = misc & PERF_RECORD_MISC_CPUMODE_MASK;

	return mode == PERF_RECORD_MISC_KERNEL || mode == PERF_RECORD_MISC_HYPERVISOR ||
	       mode == PERF_RECORD_MISC_GUEST_KERNEL;
}

static ALWAYS_INLINE struct op_cursor take_read_values(struct op_cursor *in, uint64_t format)
{
	const struct op_cursor start = *in;
	const uint64_t members = format & PERF_FORMAT_GROUP ? op_cursor_u64(in) : 1;
	const size_t words = 1 + count_bits(format & (PERF_FORMAT_ID | PERF_FORMAT_LOST));

	skip_word_if(in, format & PERF_FORMAT_TOTAL_TIME_ENABLED);
	skip_word_if(in, format & PERF_FORMAT_TOTAL_TIME_RUNNING);
	op_cursor_take_array(in, members, words * WORD);
	return op_cursor_over(start.at, start.left - in->left);
}

static void parse_branches(struct op_cursor *in, uint64_t branch_type, struct op_sections *sections)
{
	const uint64_t count = op_cursor_u64(in);

	skip_word_if(in, branch_type & PERF_SAMPLE_BRANCH_HW_INDEX);
	const uint8_t *entries = op_cursor_take_array(in, count, sizeof(struct perf_branch_entry));
	const size_t kept = entries ? MIN(count, OP_BRANCHES_MAX) : 0;
	struct op_branch *branches =
		op_sections_add(sections, OP_SECTION_BRANCHES, kept * sizeof(*branches));

	for (size_t i = 0; branches && i < kept; i++)
		memcpy(&branches[i], entries + i * sizeof(struct perf_branch_entry),
		       sizeof(struct perf_branch_entry));
	if (branch_type & BRANCH_COUNTERS)
		take_words(in, count);
}

static void parse_user_stack(struct op_cursor *in, struct op_capture *capture)
{
	const uint64_t size = op_cursor_u64(in);

	/* Kernel threads have no stack, and then the size of its valid part is left out too. */
	if (!size)
		return;
	capture->stack = op_cursor_take(in, size);

	const uint64_t valid = op_cursor_u64(in);

	in->failed |= valid > size;
	capture->stack_size = (uint32_t)valid;
}

static void parse_late_fields(const struct perf_event_attr *attr, struct op_cursor *in,
                              struct op_record *record, struct op_memory_access *access)
{
	const uint64_t type = attr->sample_type;
	struct op_sample *sample = &record->sample;

	if (type & PERF_SAMPLE_RAW) {
		const uint32_t size = op_cursor_u32(in);

		record->raw = op_cursor_split(in, size);
		/* The size includes the padding that keeps later arrays aligned. */
		op_cursor_take(in, (sizeof(size) + size) % WORD ? UINT64_MAX : 0);
	}
	if (type & PERF_SAMPLE_BRANCH_STACK)
		parse_branches(in, attr->branch_sample_type, sample->sections);
	if (type & PERF_SAMPLE_REGS_USER) {
		sample->capture.regs_abi = (uint32_t)op_cursor_u64(in);
		if (sample->capture.regs_abi) {
			sample->capture.reg_count = count_bits(attr->sample_regs_user);
			sample->capture.regs = take_words(in, sample->capture.reg_count);
		}
	}
	if (type & PERF_SAMPLE_STACK_USER)
		parse_user_stack(in, &sample->capture);
	if (type & PERF_SAMPLE_WEIGHT_TYPE) {
		const uint64_t weight = op_cursor_u64(in);

		access->weight = type & PERF_SAMPLE_WEIGHT ? weight : (uint32_t)weight;
	}
	if (type & PERF_SAMPLE_DATA_SRC) {
		access->data_src = op_cursor_u64(in);
		access->has_data_src = true;
	}
	skip_word_if(in, type & PERF_SAMPLE_TRANSACTION);
	if (type & PERF_SAMPLE_REGS_INTR && op_cursor_u64(in))
		take_words(in, count_bits(attr->sample_regs_intr));
	skip_word_if(in, type & PERF_SAMPLE_PHYS_ADDR);
}

/* In the order that the kernel writes them. What follows the cgroup is of no use to us. */
static ALWAYS_INLINE bool parse_sample(const struct perf_event_attr *attr, uint64_t type,
                                       uint16_t misc, struct op_cursor in, struct op_record *record)
{
	struct op_sample *sample = &record->sample;
	struct op_memory_access access = { 0 };

	sample->flags = (is_kernel(misc) ? OP_SAMPLE_KERNEL : 0) |
	                (misc & PERF_RECORD_MISC_EXACT_IP ? OP_SAMPLE_EXACT : 0) |
	                (attr->precise_ip ? OP_SAMPLE_PRECISE : 0);
	sample->capture = (struct op_capture){ 0 };
	sample->sections =
		type & SECTION_FIELDS ? op_sections_start(&record->section_buffer) : NULL;

	skip_word_if(&in, type & PERF_SAMPLE_IDENTIFIER);
	sample->pc = type & PERF_SAMPLE_IP ? op_cursor_u64(&in) : 0;
	sample->pid = type & PERF_SAMPLE_TID ? op_cursor_u32(&in) : OP_NO_TASK;
	sample->tid = type & PERF_SAMPLE_TID ? op_cursor_u32(&in) : OP_NO_TASK;
	if (type & PERF_SAMPLE_TIME)
		record->time = op_cursor_u64(&in);
	if (type & PERF_SAMPLE_ADDR)
		access.addr = op_cursor_u64(&in);
	skip_word_if(&in, type & PERF_SAMPLE_ID);
	if (type & PERF_SAMPLE_STREAM_ID)
		record->stream_id = op_cursor_u64(&in);
	if (type & PERF_SAMPLE_CPU) {
		record->cpu = op_cursor_u32(&in);
		op_cursor_u32(&in);
	}
	if (type & PERF_SAMPLE_PERIOD) {
		sample->period = op_cursor_u64(&in);
		if (attr->freq || (attr->sample_period == 1 && sample->period != 1))
			sample->flags |= OP_SAMPLE_PERIOD;
	} else {
		sample->period = attr->freq ? 1 : attr->sample_period;
	}
	if (type & PERF_SAMPLE_READ)
		record->read = take_read_values(&in, attr->read_format);
	if (type & PERF_SAMPLE_CALLCHAIN) {
		const uint64_t count = op_cursor_u64(&in);

		sample->capture.chain = take_words(&in, count);
		sample->capture.chain_count = (uint32_t)count;
	}
	if (type & LATE_FIELDS) {
		/* A copy, so that the cursor of a flat sample stays in registers. */
		struct op_cursor rest = in;

		parse_late_fields(attr, &rest, record, &access);
		in = rest;
	}
	if (type & SECTION_FIELDS)
		op_sections_set_memory_access(sample->sections, &access);
	sample->cgroup = type & PERF_SAMPLE_CGROUP ? op_cursor_u64(&in) : 0;
	sample->time = record->time;
	sample->cpu = record->cpu;
	record->kind = OP_RECORD_SAMPLE;
	return !in.failed;
}

static NOINLINE bool parse_any_sample(const struct perf_event_attr *attr, uint16_t misc,
                                      const uint8_t *body, size_t size, struct op_record *record)
{
	return parse_sample(attr, attr->sample_type, misc, op_cursor_over(body, size), record);
}

/* Reads the sample_id that ends every record but a sample, and cuts it off the body. */
static bool parse_trailer(const struct perf_event_attr *attr, struct op_cursor *body,
                          struct op_record *record)
{
	const uint64_t type = attr->sample_id_all ? attr->sample_type : 0;
	const size_t size = (size_t)count_bits(type & TRAILER_FIELDS) * WORD;
	struct op_cursor in = *body;

	if (size > in.left)
		return false;
	*body = op_cursor_split(&in, in.left - size);
	record->sideband.pid = type & PERF_SAMPLE_TID ? op_cursor_u32(&in) : OP_NO_TASK;
	record->sideband.tid = type & PERF_SAMPLE_TID ? op_cursor_u32(&in) : OP_NO_TASK;
	if (type & PERF_SAMPLE_TIME)
		record->time = op_cursor_u64(&in);
	skip_word_if(&in, type & PERF_SAMPLE_ID);
	skip_word_if(&in, type & PERF_SAMPLE_STREAM_ID);
	if (type & PERF_SAMPLE_CPU)
		record->cpu = op_cursor_u32(&in);
	return true;
}

static void parse_file_identity(struct op_cursor *in, uint16_t misc, struct op_mmap *map)
{
	if (misc & PERF_RECORD_MISC_MMAP_BUILD_ID) {
		map->build_id.size = op_cursor_u8(in);
		op_cursor_take(in, 3);
		op_cursor_copy(in, map->build_id.bytes, OP_BUILD_ID_MAX);
		if (map->build_id.size > OP_BUILD_ID_MAX)
			in->failed = true;
		else
			memset(map->build_id.bytes + map->build_id.size, 0,
			       OP_BUILD_ID_MAX - map->build_id.size);
	} else {
		map->major = op_cursor_u32(in);
		map->minor = op_cursor_u32(in);
		map->inode = op_cursor_u64(in);
		map->generation = op_cursor_u64(in);
	}
}

/* Before Linux 3.16 the name came at once, whose first two bytes are more than any protection. */
static void parse_protection(struct op_cursor *in, struct op_sideband *sideband)
{
	struct op_cursor ahead = *in;
	const uint32_t protection = op_cursor_u32(&ahead);

	if (protection > UINT8_MAX)
		return;
	/* Some writers leave it 0, and the kernel's own text is always code. */
	if (protection && sideband->kind == OP_MMAP)
		sideband->map.executable = protection & PROT_EXEC;
	op_cursor_take(in, 2 * sizeof(uint32_t));
}

static enum op_record_kind parse_map(struct perf_event_header header, struct op_cursor *in,
                                     struct op_sideband *sideband)
{
	const unsigned mode = header.misc & PERF_RECORD_MISC_CPUMODE_MASK;

	sideband->kind = mode == PERF_RECORD_MISC_KERNEL ? OP_SIDEBAND_KERNEL_MAP : OP_MMAP;
	sideband->pid = op_cursor_u32(in);
	sideband->tid = op_cursor_u32(in);
	sideband->map.start = op_cursor_u64(in);
	sideband->map.size = op_cursor_u64(in);
	sideband->map.offset = op_cursor_u64(in);
	sideband->map.executable = !(header.misc & PERF_RECORD_MISC_MMAP_DATA);
	if (header.type == PERF_RECORD_MMAP2) {
		parse_file_identity(in, header.misc, &sideband->map);
		parse_protection(in, sideband);
	}
	sideband->name = op_cursor_string(in);
	/* Old versions of perf gave the kernel a size that runs past the top of memory. */
	sideband->map.size = MIN(sideband->map.size, UINT64_MAX - sideband->map.start);
	return mode == PERF_RECORD_MISC_GUEST_KERNEL || mode == PERF_RECORD_MISC_GUEST_USER
	               ? OP_RECORD_OTHER
	               : OP_RECORD_SIDEBAND;
}

static void parse_task(struct op_cursor *in, struct op_record *record)
{
	record->sideband.pid = op_cursor_u32(in);
	record->sideband.parent.pid = op_cursor_u32(in);
	record->sideband.tid = op_cursor_u32(in);
	record->sideband.parent.tid = op_cursor_u32(in);
}

static void parse_ksymbol(struct op_cursor *in, struct op_sideband *sideband)
{
	sideband->map.start = op_cursor_u64(in);
	sideband->map.size = op_cursor_u32(in);
	sideband->map.size = MIN(sideband->map.size, UINT64_MAX - sideband->map.start);
	sideband->map.executable = true;
	op_cursor_u16(in);
	sideband->kind = op_cursor_u16(in) & PERF_RECORD_KSYMBOL_FLAGS_UNREGISTER
	                         ? OP_SIDEBAND_KSYMBOL_GONE
	                         : OP_SIDEBAND_KSYMBOL;
	sideband->name = op_cursor_string(in);
}

static enum op_sideband_kind switch_kind(uint16_t misc)
{
	if (!(misc & PERF_RECORD_MISC_SWITCH_OUT))
		return OP_SIDEBAND_SWITCH_IN;
	return misc & PERF_RECORD_MISC_SWITCH_OUT_PREEMPT ? OP_SIDEBAND_PREEMPTED
	                                                  : OP_SIDEBAND_SWITCH_OUT;
}

/* A time in the body serves where there is no trailer, as before Linux 2.6.38. */
static void parse_own_time(const struct perf_event_attr *attr, struct op_cursor *in,
                           struct op_record *record)
{
	const uint64_t time = op_cursor_u64(in);

	if (!attr->sample_id_all && attr->sample_type & PERF_SAMPLE_TIME)
		record->time = time;
}

static enum op_record_kind parse_body(const struct perf_event_attr *attr,
                                      struct perf_event_header header, struct op_cursor *in,
                                      struct op_record *record)
{
	struct op_sideband *sideband = &record->sideband;

	switch (header.type) {
	case PERF_RECORD_MMAP:
	case PERF_RECORD_MMAP2:
		return parse_map(header, in, sideband);
	case PERF_RECORD_COMM:
		sideband->kind = header.misc & PERF_RECORD_MISC_COMM_EXEC ? OP_SIDEBAND_EXEC
		                                                          : OP_SIDEBAND_COMM;
		sideband->pid = op_cursor_u32(in);
		sideband->tid = op_cursor_u32(in);
		sideband->name = op_cursor_string(in);
		return OP_RECORD_SIDEBAND;
	case PERF_RECORD_FORK:
	case PERF_RECORD_EXIT:
		sideband->kind =
			header.type == PERF_RECORD_FORK ? OP_SIDEBAND_FORK : OP_SIDEBAND_EXIT;
		parse_task(in, record);
		parse_own_time(attr, in, record);
		return OP_RECORD_SIDEBAND;
	case PERF_RECORD_SWITCH:
	case PERF_RECORD_SWITCH_CPU_WIDE:
		/* The task that the record is about is the trailer's; the body has the other. */
		sideband->kind = switch_kind(header.misc);
		skip_word_if(in, header.type == PERF_RECORD_SWITCH_CPU_WIDE);
		return OP_RECORD_SIDEBAND;
	case PERF_RECORD_KSYMBOL:
		parse_ksymbol(in, sideband);
		return OP_RECORD_SIDEBAND;
	case PERF_RECORD_CGROUP:
		sideband->kind = OP_SIDEBAND_CGROUP;
		sideband->cgroup = op_cursor_u64(in);
		sideband->name = op_cursor_string(in);
		return OP_RECORD_SIDEBAND;
	case PERF_RECORD_LOST:
		op_cursor_u64(in);
		record->lost = op_cursor_u64(in);
		return OP_RECORD_LOST;
	case PERF_RECORD_LOST_SAMPLES:
		record->lost = op_cursor_u64(in);
		return OP_RECORD_LOST_SAMPLES;
	case PERF_RECORD_THROTTLE:
	case PERF_RECORD_UNTHROTTLE:
		parse_own_time(attr, in, record);
		take_words(in, 2);
		return header.type == PERF_RECORD_THROTTLE ? OP_RECORD_THROTTLE
		                                           : OP_RECORD_UNTHROTTLE;
	default:
		return OP_RECORD_OTHER;
	}
}

static NOINLINE bool parse_other(const struct perf_event_attr *attr,
                                 struct perf_event_header header, struct op_cursor in,
                                 struct op_record *record)
{
	record->kind = OP_RECORD_OTHER;
	if (header.type >= OP_RECORD_TYPE_USER)
		return true;
	record->sideband = (struct op_sideband){ .map = { 0 }, .name = "" };
	if (!parse_trailer(attr, &in, record))
		return false;
	record->kind = parse_body(attr, header, &in, record);
	record->sideband.time = record->time;
	record->sideband.cpu = record->cpu;
	return !in.failed;
}

/* Leaves the cursor over the body, or failed. */
static ALWAYS_INLINE struct perf_event_header take_header(struct op_cursor *in)
{
	struct perf_event_header header;

	op_cursor_copy(in, &header, sizeof(header));
	*in = op_cursor_split(in, (uint64_t)header.size - sizeof(header));
	return header;
}

bool op_record_parse_bytes(const struct perf_event_attr *attr, const uint8_t *start, size_t size,
                           uint32_t cpu, struct op_record *record)
{
	struct op_cursor bytes = op_cursor_over(start, size);
	const struct perf_event_header header = take_header(&bytes);

	if (bytes.failed)
		return false;
	record->time = 0;
	record->cpu = cpu;
	record->lost = 0;
	memset(&record->raw, 0, sizeof(record->raw)); /* padding too, or copying it stalls */
	if (header.type != PERF_RECORD_SAMPLE)
		return parse_other(attr, header, op_cursor_over(bytes.at, bytes.left), record);
	/* Most samples have these fields, and get a copy of the parser that tests for no others. */
	if ((attr->sample_type & ~USUAL_EXTRAS) == USUAL_FIELDS)
		return parse_sample(attr, USUAL_FIELDS | (attr->sample_type & USUAL_EXTRAS),
		                    header.misc, bytes, record);
	return parse_any_sample(attr, header.misc, bytes.at, bytes.left, record);
}

uint64_t op_record_id(const struct perf_event_attr *attr, struct op_cursor bytes)
{
	const uint64_t type = attr->sample_type;
	const struct perf_event_header header = take_header(&bytes);
	const bool at_edge = type & PERF_SAMPLE_IDENTIFIER;

	if (!(type & (PERF_SAMPLE_IDENTIFIER | PERF_SAMPLE_ID)))
		return 0;
	if (header.type == PERF_RECORD_SAMPLE) {
		if (!at_edge)
			take_words(&bytes,
			           count_bits(type & (PERF_SAMPLE_IP | PERF_SAMPLE_TID |
			                              PERF_SAMPLE_TIME | PERF_SAMPLE_ADDR)));
		return op_cursor_u64(&bytes);
	}
	if (!attr->sample_id_all || header.type >= OP_RECORD_TYPE_USER)
		return 0;

	const size_t after =
		at_edge ? 0 : count_bits(type & (PERF_SAMPLE_STREAM_ID | PERF_SAMPLE_CPU));

	op_cursor_take(&bytes, (uint64_t)bytes.left - (after + 1) * WORD);
	return op_cursor_u64(&bytes);
}
