#include "report/stream/perf_records.h"

#include <sys/mman.h>

#include "base/perf_data.h"
#include "report/format.h"
#include "report/stream/perf_extras.h"

#define NOWHERE (UINT64_C(1) << 63)

/* Later bits add words to a branch stack, or are unknown to older versions of perf. */
#define BRANCH_TYPES_KEPT (PERF_SAMPLE_BRANCH_HW_INDEX - 1)

static const char kernel_path[] = "[kernel.kallsyms]_text";

enum {
	/* A software event that does not exist. perf refuses a tracepoint without its format. */
	STAND_IN_CONFIG = 0xffff,
	IBS_HAS_BRANCH_TARGET = 1 << 5,
	ATTR_BYTES = 128,
	NAME_MAX_BYTES = 4095,
	KSYMBOL_MAX_BYTES = 255,
	WORD = sizeof(uint64_t),
};

static void add_word(struct op_text *out, uint64_t word)
{
	op_text_bytes(out, &word, sizeof(word));
}

static void add_halves(struct op_text *out, uint32_t first, uint32_t second)
{
	const uint32_t halves[] = { first, second };

	op_text_bytes(out, halves, sizeof(halves));
}

static void add_string(struct op_text *out, const char *string, size_t max)
{
	static const char zeroes[WORD];
	const size_t length = strnlen(string, max);

	op_text_bytes(out, string, length);
	op_text_bytes(out, zeroes, WORD - length % WORD);
}

/* Returns where the record starts, for close_record. */
static size_t open_record(struct op_text *out, uint32_t type, uint16_t misc)
{
	const size_t start = out->size;

	op_text_bytes(out, &(struct perf_event_header){ type, misc },
	              sizeof(struct perf_event_header));
	return start;
}

static void close_record(struct op_text *out, size_t start)
{
	const uint16_t size = (uint16_t)(out->size - start);

	if (!out->failed)
		memcpy(out->data + start + offsetof(struct perf_event_header, size), &size,
		       sizeof(size));
}

static uint64_t id_of(uint32_t counter)
{
	return counter + 1;
}

/* Ends a kernel record that is not a sample with the sample_id that every slot's have. */
static void close_with_place(const struct op_perf_sample_id *sample_id, size_t start)
{
	add_halves(sample_id->out, sample_id->pid, sample_id->tid);
	add_word(sample_id->out, sample_id->time);
	add_halves(sample_id->out, sample_id->cpu, 0);
	add_word(sample_id->out, id_of(sample_id->counter));
	close_record(sample_id->out, start);
}

/* The name of the slot's IBS unit, or NULL. */
static const char *ibs_unit(const struct op_run_stats *stats, uint32_t index)
{
	const struct op_counter_stats *counter = &stats->counters[index];

	if (!(counter->sample_type & PERF_SAMPLE_RAW) || !(counter->ibs_fetch || counter->ibs_op))
		return NULL;
	return op_counter_name(counter->ibs_op ? OP_COUNTER_IBS_OP : OP_COUNTER_IBS_FETCH);
}

uint64_t op_perf_sample_type(const struct op_run_stats *stats, uint32_t index)
{
	const struct op_counter_stats *counter = &stats->counters[index];
	uint64_t type = PERF_SAMPLE_IDENTIFIER | PERF_SAMPLE_IP | PERF_SAMPLE_TID |
	                PERF_SAMPLE_TIME | PERF_SAMPLE_CPU | PERF_SAMPLE_PERIOD;

	if (stats->depth)
		type |= PERF_SAMPLE_CALLCHAIN;
	type |= (counter->reads ? PERF_SAMPLE_READ : 0) |
	        (counter->branch_type ? PERF_SAMPLE_BRANCH_STACK : 0);
	if (stats->hide_addresses)
		return type;
	type |= counter->sample_type & (PERF_SAMPLE_ADDR | PERF_SAMPLE_DATA_SRC);
	if (counter->sample_type & PERF_SAMPLE_WEIGHT_TYPE)
		type |= PERF_SAMPLE_WEIGHT;
	return ibs_unit(stats, index) || counter->format.count ? type | PERF_SAMPLE_RAW : type;
}

/* perf script prints no code for a PMU's dynamic type, which means nothing elsewhere anyway. */
static uint32_t portable_type(const struct op_run_stats *stats, uint32_t index)
{
	const uint32_t type = stats->counters[index].type;

	if (type == PERF_TYPE_TRACEPOINT && !stats->counters[index].format.count)
		return PERF_TYPE_SOFTWARE;
	return type >= PERF_TYPE_MAX && !ibs_unit(stats, index) ? PERF_TYPE_RAW : type;
}

static void add_event(struct op_text *out, const struct op_run_stats *stats, uint32_t index)
{
	const struct op_counter_stats *counter = &stats->counters[index];
	const bool lacks_format = counter->type == PERF_TYPE_TRACEPOINT && !counter->format.count;
	const struct perf_event_attr attr = {
		.type = portable_type(stats, index),
		.size = ATTR_BYTES,
		.config = lacks_format ? STAND_IN_CONFIG : counter->config,
		.sample_period = counter->rate ? counter->rate : counter->period,
		.sample_type = op_perf_sample_type(stats, index),
		.read_format = op_perf_read_format(stats),
		.branch_sample_type = counter->branch_type & BRANCH_TYPES_KEPT,
		.freq = counter->rate || op_unit_has_waits(counter->unit),
		.exclude_kernel = !counter->kernel,
		.exclude_user = !counter->user,
		.precise_ip = counter->precise & 3,
		.sample_id_all = 1,
		.use_clockid = !stats->replay,
		.clockid = CLOCK_MONOTONIC,
	};
	size_t start = open_record(out, OP_PERF_RECORD_ATTR, 0);

	op_text_bytes(out, &attr, PERF_ATTR_SIZE_VER5);
	for (size_t at = PERF_ATTR_SIZE_VER5; at < ATTR_BYTES; at += WORD)
		add_word(out, 0);
	/*
	 * Before 6.6, perf looks for the id after its own attributes: 128 bytes, or 136 from 6.3.
	 */
	add_word(out, id_of(index));
	add_word(out, id_of(index));
	close_record(out, start);

	start = open_record(out, OP_PERF_RECORD_EVENT_UPDATE, 0);
	add_word(out, OP_PERF_UPDATE_NAME);
	add_word(out, id_of(index));
	add_string(out, counter->event, sizeof(counter->event));
	close_record(out, start);
}

/* IBS has no fixed type: a reader needs this to know what the raw data is. */
static void add_ibs_types(struct op_text *out, const struct op_run_stats *stats)
{
	const char *units[OP_COUNTERS];
	uint32_t count = 0;

	for (uint32_t i = 0; i < OP_COUNTERS; i++) {
		units[i] = op_counter_samples(&stats->counters[i]) ? ibs_unit(stats, i) : NULL;
		count += units[i] != NULL;
	}
	if (!count)
		return;
	const size_t start = open_record(out, OP_PERF_RECORD_FEATURE, 0);

	add_word(out, OP_PERF_FEATURE_PMU_MAPPINGS);
	op_text_bytes(out, &count, sizeof(count));
	for (uint32_t i = 0; i < OP_COUNTERS; i++) {
		if (!units[i])
			continue;
		add_halves(out, stats->counters[i].type,
		           (uint32_t)(strlen(units[i]) / WORD + 1) * WORD);
		add_string(out, units[i], NAME_MAX_BYTES);
	}
	op_text_bytes(out, &(uint32_t){ 0 }, sizeof(uint32_t));
	close_record(out, start);
}

/* Adds a feature from its content, which it takes. */
static void add_feature(struct op_text *out, uint64_t feature, struct op_text *content)
{
	const size_t start = open_record(out, OP_PERF_RECORD_FEATURE, 0);

	add_word(out, feature);
	op_text_bytes(out, content->data, content->size);
	op_text_bytes(out, &(uint64_t){ 0 }, -content->size % WORD);
	close_record(out, start);
	out->failed |= content->failed;
	op_text_free(content);
}

static void add_extras(struct op_text *out, const struct op_run_stats *stats)
{
	AUTO_TEXT struct op_text content = { 0 };
	bool has_branches = false;

	for (uint32_t i = 0; i < OP_COUNTERS; i++)
		has_branches |= stats->counters[i].branch_type != 0;
	/* perf reads only whether this one is there, and a file has no empty feature. */
	if (has_branches) {
		add_word(&content, 0);
		add_feature(out, OP_PERF_FEATURE_BRANCH_STACK, &content);
	}
	op_perf_group_desc(&content, stats);
	if (content.size)
		add_feature(out, OP_PERF_FEATURE_GROUP_DESC, &content);
	op_perf_tracing_data(&content, stats);
	op_text_bytes(&content, &(uint64_t){ 0 }, -content.size % WORD);
	out->failed |= content.failed;
	if (!content.size)
		return;
	const size_t start = open_record(out, OP_PERF_RECORD_TRACING_DATA, 0);

	add_halves(out, (uint32_t)content.size, 0);
	close_record(out, start);
	op_text_bytes(out, content.data, content.size);
}

static void add_map(const struct op_perf_sample_id *sample_id, const struct op_mapping *mapping,
                    struct op_build_id id, const char *path)
{
	const bool kernel = path == kernel_path;
	/* The build id after its size, or a device and an inode of 0. */
	uint8_t identity[4 + OP_BUILD_ID_MAX] = { id.size };
	struct op_text *out = sample_id->out;
	const size_t start =
		open_record(out, PERF_RECORD_MMAP2,
	                    (kernel ? PERF_RECORD_MISC_KERNEL : PERF_RECORD_MISC_USER) |
	                            (id.size ? PERF_RECORD_MISC_MMAP_BUILD_ID : 0));

	memcpy(identity + 4, id.bytes, id.size);
	add_halves(out, kernel ? UINT32_MAX : sample_id->pid, kernel ? 0 : sample_id->tid);
	add_word(out, mapping->start);
	add_word(out, mapping->end - mapping->start);
	add_word(out, mapping->offset);
	op_text_bytes(out, identity, sizeof(identity));
	add_halves(out, PROT_READ | PROT_EXEC, MAP_PRIVATE);
	add_string(out, path, NAME_MAX_BYTES);
	close_with_place(sample_id, start);
}

void op_perf_begin(struct op_text *out, const struct op_run_stats *stats)
{
	/* Without any kernel, perf warns of kptr_restrict. The real one follows if it is needed. */
	const struct op_mapping no_kernel = { NULL, NOWHERE, NOWHERE + 1 };
	struct op_perf_sample_id sample_id = { out, .counter = OP_COUNTERS };

	add_word(out, OP_PERF_MAGIC);
	add_word(out, 2 * WORD);
	for (uint32_t i = 0; i < OP_COUNTERS; i++) {
		if (op_counter_samples(&stats->counters[i]))
			sample_id.counter = i;
		if (sample_id.counter == i || op_perf_is_read(stats, i))
			add_event(out, stats, i);
	}
	add_ibs_types(out, stats);
	add_extras(out, stats);
	if (sample_id.counter < OP_COUNTERS)
		add_map(&sample_id, &no_kernel, (struct op_build_id){ 0 }, kernel_path);
}

void op_perf_fork(const struct op_perf_sample_id *sample_id)
{
	const bool process = sample_id->pid == sample_id->tid;
	const uint32_t parent = process ? 0 : sample_id->pid;
	const size_t start = open_record(sample_id->out, PERF_RECORD_FORK,
	                                 process ? PERF_RECORD_MISC_FORK_EXEC : 0);

	add_halves(sample_id->out, sample_id->pid, parent);
	add_halves(sample_id->out, sample_id->tid, parent);
	add_word(sample_id->out, sample_id->time);
	close_with_place(sample_id, start);
}

void op_perf_comm(const struct op_perf_sample_id *sample_id, const char *comm)
{
	const size_t start = open_record(sample_id->out, PERF_RECORD_COMM, 0);

	add_halves(sample_id->out, sample_id->pid, sample_id->tid);
	add_string(sample_id->out, comm, OP_COMM_MAX - 1);
	close_with_place(sample_id, start);
}

void op_perf_map(const struct op_perf_sample_id *sample_id, const struct op_mapping *mapping)
{
	const enum op_image_kind kind = op_image_kind(mapping->image);
	const char *path = kind == OP_IMAGE_ANON ? "//anon" : op_image_path(mapping->image);

	add_map(sample_id, mapping, op_image_build_id(mapping->image),
	        kind == OP_IMAGE_KERNEL ? kernel_path : path);
}

void op_perf_ksymbol(const struct op_perf_sample_id *sample_id, uint64_t address, const char *name,
                     bool gone)
{
	const struct {
		uint64_t address;
		uint32_t size;
		uint16_t type;
		uint16_t flags;
	} symbol = { address, 1, PERF_RECORD_KSYMBOL_TYPE_UNKNOWN,
		     gone ? PERF_RECORD_KSYMBOL_FLAGS_UNREGISTER : 0 };
	const size_t start = open_record(sample_id->out, PERF_RECORD_KSYMBOL, 0);

	op_text_bytes(sample_id->out, &symbol, sizeof(symbol));
	add_string(sample_id->out, name, KSYMBOL_MAX_BYTES);
	close_with_place(sample_id, start);
}

void op_perf_lost(const struct op_perf_sample_id *sample_id, uint64_t count)
{
	const size_t start = open_record(sample_id->out, PERF_RECORD_LOST, 0);

	add_word(sample_id->out, id_of(sample_id->counter));
	add_word(sample_id->out, count);
	close_with_place(sample_id, start);
}

/* perf holds back the last round, in case it is out of order with the next: so end two. */
void op_perf_flush(struct op_text *out)
{
	for (int round = 0; round < 2; round++)
		close_record(out, open_record(out, OP_PERF_RECORD_FINISHED_ROUND, 0));
}

/* Back into the kernel's order, which starts with the control register. That of ops is not kept. */
static void add_ibs(struct op_text *out, const struct op_sections *sections)
{
	const struct op_ibs_registers ibs = op_ibs_registers_of(sections);
	const uint32_t count = ibs.count;
	const bool fetch = count < 6;

	add_halves(out, (uint32_t)(sizeof(uint32_t) + (fetch ? 3 : count + 1) * WORD),
	           count == OP_IBS_REGISTERS_MAX ? IBS_HAS_BRANCH_TARGET : 0);
	add_word(out, fetch ? ibs.values[1] : 0);
	add_word(out, ibs.values[0]);
	if (fetch)
		add_word(out, ibs.values[2]);
	else
		op_text_bytes(out, &ibs.values[1], (count - 1) * WORD);
}

/* The leader comes first. */
static void add_totals(struct op_text *out, uint32_t leader, const struct op_perf_sample *sample)
{
	add_word(out, (uint64_t)__builtin_popcount(sample->reads));
	add_word(out, sample->totals[leader]);
	add_word(out, id_of(leader));
	for (uint32_t i = 0; i < OP_NUMBERED_COUNTERS; i++) {
		if (i == leader || !(sample->reads >> i & 1))
			continue;
		add_word(out, sample->totals[i]);
		add_word(out, id_of(i));
	}
}

static void add_fields(struct op_text *out, struct op_section fields)
{
	const size_t padding = -(sizeof(uint32_t) + fields.size) % WORD;

	op_text_bytes(out, &(uint32_t){ (uint32_t)(fields.size + padding) }, sizeof(uint32_t));
	op_text_bytes(out, fields.data, fields.size);
	op_text_bytes(out, &(uint64_t){ 0 }, padding);
}

static void add_branches(struct op_text *out, struct op_section section, const uint64_t *ends)
{
	const struct op_branch *branches = section.data;
	const size_t count = section.size / sizeof(*branches);

	add_word(out, count);
	for (size_t i = 0; i < count; i++) {
		op_text_bytes(out, &ends[2 * i], 2 * sizeof(*ends));
		add_word(out, branches[i].flags);
	}
}

void op_perf_sample(struct op_text *out, const struct op_buffered_sample *buffered,
                    const struct op_perf_sample *sample)
{
	const struct op_sections *sections = op_buffered_sections(buffered);
	const struct op_memory_access access = op_memory_access_of(sections);
	const size_t start = open_record(
		out, PERF_RECORD_SAMPLE,
		(sample->kernel ? PERF_RECORD_MISC_KERNEL : PERF_RECORD_MISC_USER) |
			(buffered->flags & OP_SAMPLE_EXACT ? PERF_RECORD_MISC_EXACT_IP : 0));

	add_word(out, id_of(buffered->counter));
	add_word(out, sample->ip);
	add_halves(out, buffered->pid, buffered->tid);
	add_word(out, buffered->time);
	if (sample->type & PERF_SAMPLE_ADDR)
		add_word(out, access.addr);
	add_halves(out, buffered->cpu, 0);
	add_word(out, buffered->period);
	if (sample->type & PERF_SAMPLE_READ)
		add_totals(out, buffered->counter, sample);
	if (sample->type & PERF_SAMPLE_CALLCHAIN) {
		add_word(out, sample->chain_count);
		op_text_bytes(out, sample->chain, sample->chain_count * WORD);
	}
	if (sample->type & PERF_SAMPLE_RAW && sample->has_fields)
		add_fields(out, op_sections_find(sections, OP_SECTION_FIELDS));
	else if (sample->type & PERF_SAMPLE_RAW)
		add_ibs(out, sections);
	if (sample->type & PERF_SAMPLE_BRANCH_STACK)
		add_branches(out, op_sections_find(sections, OP_SECTION_BRANCHES), sample->ends);
	if (sample->type & PERF_SAMPLE_WEIGHT)
		add_word(out, access.weight);
	if (sample->type & PERF_SAMPLE_DATA_SRC)
		add_word(out, access.data_src);
	close_record(out, start);
}
