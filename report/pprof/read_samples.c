/* The samples of a pprof file, with their stacks, labels and slices of time. */
#include "profile/timeline.h"
#include "report/format.h"
#include "report/pprof/extras.h"

/* Of all samples together, with inlined frames and once for each slice: views walk every one. */
#define MAX_FRAMES (UINT64_C(1) << 29)
#define MAX_LABEL_USE_BYTES (UINT64_C(1) << 30)

enum {
	MAX_SAMPLES = 1 << 23,
};

struct samples {
	struct op_pprof_reader *reader;
	struct op_table tasks;
	uint64_t frames;
	uint64_t label_use_bytes;
	struct op_symbolized_task defaults;
	struct op_text fields; /* of the record being read, as labels */
};

/* One sample's message. */
struct record {
	uint32_t locations[OP_SYMBOLIZED_MAX_DEPTH];
	uint32_t location_count;
	uint64_t depth;
	uint64_t values[OP_PPROF_MAX_TYPES];
	size_t value_count;
	struct op_symbolized_task task;
	uint32_t tid;
	struct op_cursor slices;
	bool has_extras;
};

static bool refuse_damaged(struct samples *samples, const char *why)
{
	return op_pprof_refuse(samples->reader, EBADMSG, why);
}

static bool read_locations(struct samples *samples, struct record *record, struct op_cursor ids)
{
	struct op_pprof_reader *reader = samples->reader;

	while (ids.left) {
		const uint32_t id = (uint32_t)(uintptr_t)op_map_get(&reader->locations,
		                                                    op_protobuf_read_varint(&ids));

		if (!id || ids.failed)
			return refuse_damaged(samples, "it refers to a location that it lacks");
		record->depth += op_symbolized_location(reader->profile, id)->line_count;
		if (record->depth > OP_SYMBOLIZED_MAX_DEPTH)
			return op_pprof_refuse(reader, EFBIG, "a stack may have 4096 frames");
		record->locations[record->location_count++] = id;
	}
	return true;
}

static bool read_values(struct samples *samples, struct record *record, struct op_cursor values)
{
	while (values.left && record->value_count < OP_PPROF_MAX_TYPES)
		record->values[record->value_count++] = op_protobuf_read_varint(&values);
	return (!values.left && !values.failed) ||
	       refuse_damaged(samples, "a sample's values do not match its types");
}

static bool is_one_of(const char *key, const char *const *keys, size_t count)
{
	for (size_t i = 0; i < count; i++)
		if (keys[i] && strcmp(key, keys[i]) == 0)
			return true;
	return false;
}

static bool read_label(struct samples *samples, struct record *record, struct op_cursor message)
{
	static const char *const tid_keys[] = { "tid", "thread_id", "thread id" };
	struct op_protobuf_field fields[LABEL_NUMBER + 1];

	if (!op_protobuf_fields(message, fields, ARRAY_SIZE(fields)))
		return refuse_damaged(samples, "a label is not whole");
	const char *key = op_pprof_string_at(samples->reader, fields[LABEL_KEY].value);
	const char *value = op_pprof_string_at(samples->reader, fields[LABEL_STRING].value);
	const uint64_t number = fields[LABEL_NUMBER].value ?: strtoull(value, NULL, 10);

	if (op_starts_with(key, OP_PPROF_FIELD_PREFIX) && fields[LABEL_STRING].value) {
		samples->label_use_bytes += strlen(value);
		if (samples->label_use_bytes > MAX_LABEL_USE_BYTES)
			return op_pprof_refuse(samples->reader, EFBIG,
			                       "its labels add up to over 1 GiB");
		op_pprof_read_field(samples->reader, &samples->fields,
		                    key + strlen(OP_PPROF_FIELD_PREFIX), value);
	}
	if (strcmp(key, "pid") == 0 && number <= UINT32_MAX)
		record->task.pid = (uint32_t)number;
	if (is_one_of(key, tid_keys, ARRAY_SIZE(tid_keys)) && number <= UINT32_MAX)
		record->tid = (uint32_t)number;
	for (size_t i = 0; fields[LABEL_STRING].value && i < ARRAY_SIZE(op_pprof_task_labels);
	     i++) {
		const struct op_pprof_task_label *label = &op_pprof_task_labels[i];

		if (strcmp(key, label->key) == 0 ||
		    is_one_of(key, label->others, ARRAY_SIZE(label->others)))
			*op_pprof_task_string(&record->task, i) = value;
	}
	return !samples->reader->result;
}

static bool read_record(struct samples *samples, struct record *record, struct op_cursor message)
{
	bool good = true;

	record->location_count = record->tid = 0;
	record->depth = record->value_count = 0;
	record->task = samples->defaults;
	record->slices = (struct op_cursor){ 0 };
	record->has_extras = false;
	samples->fields.size = 0;
	for (struct op_protobuf_field field; good && op_protobuf_next(&message, &field);) {
		if (field.number == SAMPLE_LOCATIONS)
			good = read_locations(samples, record, op_protobuf_varints(&field));
		else if (field.number == SAMPLE_VALUES)
			good = read_values(samples, record, op_protobuf_varints(&field));
		else if (field.number == SAMPLE_LABEL)
			good = read_label(samples, record, field.bytes);
		else if (field.number == SAMPLE_SLICES && samples->reader->is_ours)
			record->slices = field.bytes;
		record->has_extras |= field.number == SAMPLE_EXTRA && samples->reader->is_ours;
	}
	if (samples->fields.size || samples->fields.failed) {
		record->task.fields = op_symbolized_add_string(samples->reader->profile,
		                                               op_text_string(&samples->fields));
		good &= op_pprof_check_memory(samples->reader,
		                              record->task.fields && !samples->fields.failed);
	}
	if (message.failed ||
	    record->value_count != samples->reader->file.standard[PROFILE_SAMPLE_TYPE].list.count)
		return refuse_damaged(samples, "a sample's values do not match its types");
	return good;
}

/* A profile stores each string once, so they compare by address. */
static bool same_task(struct op_symbolized_task a, struct op_symbolized_task b)
{
	for (size_t i = 0; i < ARRAY_SIZE(op_pprof_task_labels); i++)
		if (*op_pprof_task_string(&a, i) != *op_pprof_task_string(&b, i))
			return false;
	return a.pid == b.pid && a.fields == b.fields;
}

static uint32_t add_task(struct samples *samples, struct op_symbolized_task task)
{
	struct op_symbolized_profile *profile = samples->reader->profile;
	uint64_t hash = op_hash_mix(task.pid, (uintptr_t)task.fields);
	uint32_t id;

	for (size_t i = 0; i < ARRAY_SIZE(op_pprof_task_labels); i++)
		hash = op_hash_mix(hash, (uintptr_t)*op_pprof_task_string(&task, i));
	struct op_probe probe = op_table_probe(&samples->tasks, hash);

	while ((id = op_table_next(&samples->tasks, &probe)))
		if (same_task(*op_symbolized_task(profile, id), task))
			return id;
	for (size_t i = 0; i < ARRAY_SIZE(op_pprof_task_labels); i++)
		samples->label_use_bytes += strlen(*op_pprof_task_string(&task, i) ?: "");
	if (samples->label_use_bytes > MAX_LABEL_USE_BYTES)
		return op_pprof_refuse(samples->reader, EFBIG, "its labels add up to over 1 GiB");
	id = op_symbolized_add_task(profile, task);
	return id && op_table_add(&samples->tasks, hash, id) ? id : 0;
}

static bool add_sample(struct samples *samples, const struct record *record,
                       const struct op_symbolized_sample *sample)
{
	struct op_pprof_reader *reader = samples->reader;
	struct op_symbolized_profile *profile = reader->profile;

	samples->frames += record->depth;
	if (samples->frames > MAX_FRAMES || profile->samples.count >= MAX_SAMPLES)
		return op_pprof_refuse(reader, EFBIG,
		                       "it may have 8388608 samples, with 536870912 frames");
	if (sample->weight > INT64_MAX - profile->total.weight ||
	    sample->samples > INT64_MAX - profile->total.samples)
		return refuse_damaged(samples, "its values add up to more than 63 bits hold");
	return op_pprof_check_memory(reader, op_symbolized_add_sample(profile, sample));
}

static bool add_slices(struct samples *samples, struct record *record,
                       struct op_symbolized_sample sample)
{
	const uint64_t slice_ns = samples->reader->profile->slice_ns;
	const uint64_t max_slice = slice_ns ? MIN(UINT32_MAX, INT64_MAX / slice_ns - 1) : 0;
	uint64_t left = sample.samples;

	while (record->slices.left) {
		const uint64_t step = op_protobuf_read_varint(&record->slices);

		sample.samples = op_protobuf_read_varint(&record->slices);
		sample.weight = op_protobuf_read_varint(&record->slices);
		if (record->slices.failed || step > max_slice - sample.slice ||
		    sample.samples > left)
			break;
		sample.slice += (uint32_t)step;
		left -= sample.samples;
		if (!add_sample(samples, record, &sample))
			return false;
	}
	return !left || refuse_damaged(samples, "a sample's slices of time do not add up");
}

/* Without a count of samples, a CPU profile's period gives one; any other record is one sample. */
static uint64_t count_of(const struct op_pprof_reader *reader, const struct record *record,
                         uint64_t weight)
{
	const struct op_counter_stats *counter = op_symbolized_counter(reader->profile);

	if (reader->count_type != OP_PPROF_NO_TYPE)
		return record->values[reader->count_type];
	return counter->unit == OP_UNIT_CPU_NS && counter->period > 1 ? weight / counter->period
	                                                              : 0;
}

static bool add_extras(struct samples *samples, const struct record *record,
                       struct op_symbolized_sample sample, struct op_cursor message)
{
	for (struct op_protobuf_field field; op_protobuf_next(&message, &field);)
		if (field.number == SAMPLE_EXTRA &&
		    !(op_pprof_read_extra(samples->reader, field.bytes, &sample) &&
		      add_sample(samples, record, &sample)))
			return false;
	return true;
}

static bool add_record(struct samples *samples, struct record *record, struct op_cursor message)
{
	struct op_pprof_reader *reader = samples->reader;
	const uint64_t value = record->values[reader->weight_type];
	struct op_symbolized_sample sample = { .tid = record->tid };

	if (value > INT64_MAX)
		return op_pprof_refuse(reader, EINVAL,
		                       "it has negative values, as a difference of two profiles "
		                       "does; give both to opfs diff");
	if (__builtin_mul_overflow(value, reader->scale, &sample.weight))
		return refuse_damaged(samples, "its values add up to more than 63 bits hold");
	sample.samples = count_of(reader, record, sample.weight);
	const bool is_empty = !sample.weight && !(reader->is_ours && sample.samples);

	if (is_empty && !record->has_extras)
		return true;
	sample.samples = MAX(sample.samples, 1);
	if (!record->location_count)
		record->locations[record->location_count++] = reader->unknown_location;
	sample.stack =
		op_symbolized_add_stack(reader->profile, record->locations, record->location_count);
	sample.task = add_task(samples, record->task);
	if (!op_pprof_check_memory(reader, sample.stack && sample.task))
		return false;
	if (record->has_extras && !add_extras(samples, record, sample, message))
		return false;
	if (is_empty)
		return true;
	if (record->slices.left)
		return add_slices(samples, record, sample);
	if (reader->profile->slice_ns)
		return refuse_damaged(samples, "a sample lacks its slices of time");
	return add_sample(samples, record, &sample);
}

static void check_whole(struct samples *samples)
{
	const struct op_symbolized_profile *profile = samples->reader->profile;
	uint32_t first = UINT32_MAX;
	uint32_t last = 0;

	for (size_t i = 0; i < profile->samples.count; i++) {
		first = MIN(first, profile->samples.items[i].slice);
		last = MAX(last, profile->samples.items[i].slice);
	}
	if (last > first && last - first >= OP_MAX_SLICES)
		refuse_damaged(samples, "its samples span too many slices of time");
	if (profile->narrowed_to && profile->whole.weight < profile->total.weight)
		refuse_damaged(samples, "it holds more than the whole that it was narrowed from");
}

void op_pprof_read_samples(struct op_pprof_reader *reader)
{
	const struct op_pprof_messages *list = &reader->file.standard[PROFILE_SAMPLE];
	struct op_symbolized_profile *profile = reader->profile;
	struct samples samples = { reader };
	AUTO_FREE struct record *record = malloc(sizeof(*record));

	if (profile->slice_ns && (profile->slice_ns < OP_MIN_SLICE_NS || profile->slice_ns >> 60))
		refuse_damaged(&samples, "its slices of time have no valid width");
	if (reader->result || !op_pprof_check_memory(reader, record))
		return;
	/* The first mapping is the main program, which stands in for the names of tasks. */
	const char *program = op_symbolized_add_string(
		profile,
		reader->main_mapping
			? op_short_image(op_symbolized_mapping(profile, reader->main_mapping)->path)
			: "[unknown]");

	samples.defaults = (struct op_symbolized_task){ .comm = program,
		                                        .process_comm = program,
		                                        .exe = reader->main_mapping };
	op_pprof_check_memory(reader, program);
	for (size_t i = 0; !reader->result && i < list->list.count; i++)
		if (read_record(&samples, record, list->list.items[i]))
			add_record(&samples, record, list->list.items[i]);
	check_whole(&samples);
	op_table_free(&samples.tasks);
	op_text_free(&samples.fields);
}
