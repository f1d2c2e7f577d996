/* The per-CPU buffers, the merge and the event buffer, against simple models. */
#include "base/table.h"
#include "buffer/entry_codec.h"
#include "buffer/event_buffer.h"
#include "tests/unit/base/sections_rig.h"
#include "tests/unit/unit.h"

static uint32_t below(uint64_t *seed, uint32_t bound)
{
	return (uint32_t)(op_hash_mix(++*seed, 7) % bound);
}

static void add_data_tells_the_room_left(void **state UNUSED)
{
	struct op_cpu_buffer buffer = { .limit = KIB };
	struct op_entry entry;

	if (!op_cpu_buffer_reserve(&buffer, &entry, 4))
		abort();
	assert_int_equal(op_entry_add_data(&entry, 7), 3);
	assert_int_equal(op_entry_add_data64(&entry, UINT64_C(0x1111111122222222)), 1);
	assert_int_equal(op_entry_add_data64(&entry, UINT64_MAX), -ENOSPC);
	assert_int_equal(op_entry_add_data(&entry, 9), 0);
	assert_int_equal(op_entry_add_data(&entry, 10), -ENOSPC);
	assert_null(op_cpu_buffer_oldest(&buffer));
	op_cpu_buffer_commit(&buffer, &entry);

	const uint32_t expected[] = { 7, 0x22222222, 0x11111111, 9 };

	assert_ptr_equal(op_cpu_buffer_oldest(&buffer), entry.header);
	assert_int_equal(entry.header->words, 4);
	assert_memory_equal(entry.header->data, expected, sizeof(expected));
	assert_false(op_cpu_buffer_reserve(&buffer, &entry, KIB / 4));
	op_cpu_buffer_free(&buffer);
}

static uint16_t flags_of(struct op_cpu_buffer *buffer, struct op_entry_task *task,
                         const struct op_sample *sample)
{
	assert_true(op_encode_sample(buffer, task, 1, sample, false));

	const uint16_t flags = op_cpu_buffer_oldest(buffer)->flags;

	op_cpu_buffer_pop(buffer);
	return flags;
}

static void entries_flag_modes_and_task_switches(void **state UNUSED)
{
	struct op_cpu_buffer buffer = { .limit = KIB };
	struct op_entry_task task = { 0 };
	struct op_sample sample = { .pid = 5, .tid = 6 };

	assert_int_equal(flags_of(&buffer, &task, &sample), OP_ENTRY_TASK_SWITCH);
	assert_int_equal(flags_of(&buffer, &task, &sample), 0);
	sample.flags = OP_SAMPLE_KERNEL;
	assert_int_equal(flags_of(&buffer, &task, &sample), OP_SAMPLE_KERNEL);
	sample.tid = 7;
	assert_int_equal(flags_of(&buffer, &task, &sample),
	                 OP_SAMPLE_KERNEL | OP_ENTRY_TASK_SWITCH);
	op_cpu_buffer_free(&buffer);
}

enum {
	CPUS = 5,
	PAYLOAD = 64
};

/* Known types, and one of any length that no code here knows. */
static struct op_sections *sections_for(uint64_t pc)
{
	static struct op_section_buffer buffer;
	struct op_sections *sections = op_sections_start(&buffer);

	op_sections_set_memory_access(sections,
	                              &(struct op_memory_access){ ~pc, pc + 1, pc + 2, true });
	memset(op_sections_add(sections, UNKNOWN_SECTION, pc % 41), (int)pc, pc % 41);
	return with_ibs(sections, (uint64_t[]){ pc << 33, 2, 3 }, 3);
}

static void check_sections(const struct op_sections *got, const struct op_sections *sent)
{
	assert_int_equal(op_sections_types(got), op_sections_types(sent));
	assert_int_equal(op_sections_size(got), op_sections_size(sent));
	if (sent)
		assert_memory_equal(got + 1, sent + 1, sent->words * sizeof(uint64_t));
}

/* Everything about a sample follows from its pc, so that it can be checked when it comes out. */
static struct op_sample sample_for(uint64_t pc, const uint64_t *payload)
{
	uint64_t seed = pc;
	struct op_sample sample = { .pc = pc, .period = pc << 30, .cpu = below(&seed, CPUS) };

	sample.pid = below(&seed, 2);
	sample.tid = below(&seed, 2);
	sample.cgroup = (uint64_t)below(&seed, 2) << 40;
	sample.counter = (uint8_t)below(&seed, OP_COUNTERS);
	if (below(&seed, 3) == 0) {
		sample.flags = OP_SAMPLE_KERNEL;
		sample.sections = sections_for(pc);
	}
	sample.capture.chain = sample.capture.regs = payload;
	sample.capture.stack = (const uint8_t *)payload;
	sample.capture.chain_count = below(&seed, 3);
	sample.capture.reg_count = below(&seed, 2);
	sample.capture.stack_size = below(&seed, 2) * below(&seed, PAYLOAD * 8);
	return sample;
}

static void assert_same_bytes(const void *a, const void *b, size_t size)
{
	if (size)
		assert_memory_equal(a, b, size);
}

static void check_sample(const struct op_sample *got, const uint64_t *payload)
{
	const struct op_sample sent = sample_for(got->pc, payload);

	assert_int_equal(got->cpu, sent.cpu);
	assert_int_equal(got->pid, sent.pid);
	assert_int_equal(got->tid, sent.tid);
	assert_int_equal(got->cgroup, sent.cgroup);
	assert_int_equal(got->counter, sent.counter);
	assert_int_equal(got->period, sent.period);
	assert_int_equal(got->flags, sent.flags);
	check_sections(got->sections, sent.sections);
	assert_int_equal(got->capture.chain_count, sent.capture.chain_count);
	assert_int_equal(got->capture.reg_count, sent.capture.reg_count);
	assert_int_equal(got->capture.stack_size, sent.capture.stack_size);
	assert_same_bytes(got->capture.chain, payload, sent.capture.chain_count * sizeof(*payload));
	assert_same_bytes(got->capture.regs, payload, sent.capture.reg_count * sizeof(*payload));
	assert_same_bytes(got->capture.stack, payload, sent.capture.stack_size);
}

static void the_merge_gives_everything_once_in_time_order(void **state UNUSED)
{
	uint64_t payload[PAYLOAD];
	uint64_t refused = 0;

	for (uint64_t i = 0; i < PAYLOAD; i++)
		payload[i] = op_hash_mix(i, 1);
	for (uint64_t round = 0; round < 40; round++) {
		uint64_t seed = round << 32;
		struct op_merge_queue *merge_queue =
			op_merge_queue_new(CPUS, KIB << below(&seed, 6));
		uint64_t sum_in = 0;
		uint64_t sum_out = 0;
		uint64_t last = 0;
		struct op_item item;

		for (uint64_t pc = 1; pc <= 2000; pc++) {
			struct op_sample sample = sample_for(pc, payload);

			sample.time = pc * 10 + below(&seed, 30);
			if ((pc % 3 ? op_merge_queue_add_borrowed
			            : op_merge_queue_add_sample)(merge_queue, &sample))
				sum_in += op_hash_mix(pc, 0);
			else
				refused++;
			if (pc < 2000 && below(&seed, 40))
				continue;
			const uint64_t horizon =
				pc < 2000 ? pc * 10 - below(&seed, 10) : UINT64_MAX;

			for (; op_merge_queue_peek(merge_queue, horizon, &item);
			     op_merge_queue_pop(merge_queue)) {
				assert_in_range(item.sample.time, last, horizon);
				last = item.sample.time;
				check_sample(&item.sample, payload);
				sum_out += op_hash_mix(item.sample.pc, 0);
			}
			op_merge_queue_compact(merge_queue);
		}
		assert_int_equal(sum_in, sum_out);
		assert_false(op_merge_queue_is_over_half_full(merge_queue));
		op_merge_queue_free(merge_queue);
	}
	assert_true(refused > 0);
}

static void a_lent_stack_is_copied_only_if_it_outlasts_the_pass(void **state UNUSED)
{
	struct op_merge_queue *merge_queue = op_merge_queue_new(1, MIB);
	uint8_t ring[3][100];
	struct op_item item;

	for (uint8_t i = 0; i < 3; i++) {
		const struct op_sample sample = {
			.time = i, .tid = i, .capture = { .stack = ring[i], .stack_size = 97U + i }
		};

		memset(ring[i], i + 1, sizeof(ring[i]));
		assert_true(op_merge_queue_add_borrowed(merge_queue, &sample));
		assert_true(op_merge_queue_add_loss(merge_queue, 0, i, 1));
	}
	assert_true(op_merge_queue_peek(merge_queue, 0, &item));
	assert_ptr_equal(item.sample.capture.stack, ring[0]);
	op_merge_queue_pop(merge_queue);
	op_merge_queue_pop(merge_queue);
	op_merge_queue_compact(merge_queue);
	memset(ring, 0, sizeof(ring));
	for (uint8_t i = 1; i < 3; i++) {
		memset(ring[0], i + 1, sizeof(ring[0]));
		assert_true(op_merge_queue_peek(merge_queue, i, &item));
		assert_int_equal(item.sample.capture.stack_size, 97 + i);
		assert_memory_equal(item.sample.capture.stack, ring[0], 97U + i);
		op_merge_queue_pop(merge_queue);
		op_merge_queue_pop(merge_queue);
	}
	op_merge_queue_free(merge_queue);
}

static bool hold_unless(void *refused, const uint8_t *stack)
{
	return stack != refused;
}

static void stacks_stay_lent_for_one_pass_if_all_are_held(void **state UNUSED)
{
	static uint8_t ring[2][100] = { { 1 }, { 2 } };

	for (int refuses = 0; refuses < 2; refuses++) {
		struct op_merge_queue *merge_queue = op_merge_queue_new(1, MIB);
		struct op_item item;

		for (uint8_t i = 0; i < 2; i++)
			assert_true(op_merge_queue_add_borrowed(
				merge_queue,
				&(struct op_sample){
					.time = i,
					.capture = { .stack = ring[i], .stack_size = 100 } }));
		assert_int_equal(op_merge_queue_keep_borrowed(merge_queue, 0, hold_unless,
		                                              refuses ? ring[1] : NULL),
		                 !refuses);
		for (uint8_t i = 0; i < 2; i++) {
			op_merge_queue_compact(merge_queue);
			assert_true(op_merge_queue_peek(merge_queue, i, &item));
			assert_int_equal(item.sample.capture.stack == ring[i], !refuses && !i);
			assert_memory_equal(item.sample.capture.stack, ring[i], sizeof(ring[i]));
			op_merge_queue_pop(merge_queue);
		}
		op_merge_queue_free(merge_queue);
	}
}

static void lent_stacks_count_against_the_limit(void **state UNUSED)
{
	static const uint8_t stack[10 * KIB];
	const struct op_sample sample = { .capture = { .stack = stack,
		                                       .stack_size = sizeof(stack) } };
	struct op_merge_queue *merge_queue = op_merge_queue_new(1, 64 * KIB);
	uint32_t taken = 0;

	assert_true(op_merge_queue_add_sample(merge_queue, &(struct op_sample){ 0 }));
	assert_false(op_merge_queue_has_backlog(merge_queue));
	for (; taken < 100 && op_merge_queue_add_borrowed(merge_queue, &sample); taken++) {
		assert_int_equal(op_merge_queue_is_over_half_full(merge_queue), taken >= 3);
		assert_true(op_merge_queue_has_backlog(merge_queue));
		op_merge_queue_compact(merge_queue);
	}
	assert_int_equal(taken, 6);
	op_merge_queue_free(merge_queue);
}

static void a_change_comes_before_a_sample_of_its_time(void **state UNUSED)
{
	struct op_merge_queue *merge_queue = op_merge_queue_new(2, 4 * KIB);
	const struct op_sample sample = { .time = 5, .cpu = 0 };
	const struct op_sideband sideband = { .time = 5, .cpu = 1, .kind = OP_MMAP, .name = "/a" };
	struct op_item item;

	assert_true(op_merge_queue_add_sample(merge_queue, &sample));
	assert_true(op_merge_queue_add_loss(merge_queue, 1, 6, UINT64_C(1) << 40));
	assert_true(op_merge_queue_add_sideband(merge_queue, &sideband));
	assert_false(op_merge_queue_peek(merge_queue, 4, &item));
	assert_true(op_merge_queue_peek(merge_queue, 5, &item));
	assert_int_equal(item.kind, OP_ITEM_SIDEBAND);
	assert_string_equal(item.sideband.name, "/a");
	op_merge_queue_pop(merge_queue);
	assert_true(op_merge_queue_peek(merge_queue, 5, &item));
	assert_int_equal(item.kind, OP_ITEM_SAMPLE);
	op_merge_queue_pop(merge_queue);
	assert_true(op_merge_queue_peek(merge_queue, 6, &item));
	assert_int_equal(item.loss.cpu, 1);
	assert_int_equal(item.loss.count, UINT64_C(1) << 40);
	op_merge_queue_free(merge_queue);
}

struct totals {
	struct op_event_buffer buffer;
	uint64_t offered;
	uint64_t skipped;
	uint64_t read;
	uint64_t told_lost;
};

static const struct op_sections *sections_numbered(uint64_t number)
{
	return number % 3 || number / 4000 % 2 ? NULL : sections_for(number);
}

static void produce(struct totals *totals, uint64_t *seed)
{
	for (uint32_t left = below(seed, 1500); left; left--) {
		const uint64_t number = totals->offered++ + totals->skipped;
		const struct op_buffered_sample buffered = { .pc = number };

		op_event_buffer_put(&totals->buffer, &buffered, sections_numbered(number), NULL);
		if (below(seed, 500) == 0) {
			op_event_buffer_skip(&totals->buffer, 3);
			totals->skipped += 3;
		}
	}
}

/* Takes some of the oldest span, while the writer goes on behind its back. */
static void consume(struct totals *totals, uint64_t *seed, bool racing)
{
	struct op_span span;
	uint64_t end = totals->buffer.announced;
	uint64_t samples = 0;

	if (!op_event_buffer_peek(&totals->buffer, &span, 1))
		return;
	if (racing)
		produce(totals, seed);
	for (const struct op_buffered_sample *buffered = span.first;
	     buffered != span.end && below(seed, 400);
	     buffered = op_buffered_sample_next(buffered), samples++) {
		assert_int_equal(buffered->pc, buffered->number);
		assert_true(buffered->number >= end);
		check_sections(op_buffered_sections(buffered), sections_numbered(buffered->number));
		totals->told_lost += buffered->number - end;
		end = buffered->number + 1;
	}
	op_event_buffer_consume(&totals->buffer, end, samples);
	totals->read += samples;
	op_ref_put(span.memory);
}

static void the_books_balance(void **state UNUSED)
{
	for (uint64_t round = 0; round < 60; round++) {
		uint64_t seed = round << 32;
		const uint64_t capacity = round < 4 ? round / 2 : below(&seed, 4000);
		struct totals totals = { .buffer = { capacity,
			                             op_event_buffer_bytes_for(
							     capacity,
							     op_sections_size(sections_for(40))),
			                             round % 2 } };
		const struct op_event_buffer *buffer = &totals.buffer;

		for (int step = 0; step < 30; step++) {
			produce(&totals, &seed);
			consume(&totals, &seed, below(&seed, 2));
			assert_true(buffer->buffered <= capacity);
			assert_int_equal(totals.offered,
			                 buffer->delivered + buffer->buffered + buffer->lost);
		}
		while (buffer->buffered)
			consume(&totals, &seed, false);
		assert_int_equal(totals.read, buffer->delivered);
		assert_int_equal(totals.told_lost + buffer->next_number - buffer->announced,
		                 buffer->lost + totals.skipped);
		assert_int_equal(buffer->bytes, 0);
	}
}

static void a_full_buffer_drops_the_newest_or_the_oldest(void **state UNUSED)
{
	for (int overwrite = 0; overwrite < 2; overwrite++) {
		struct op_event_buffer buffer = { 3, MIB, overwrite };
		const struct op_buffered_sample buffered = { 0 };

		for (int i = 0; i < 10; i++)
			op_event_buffer_put(&buffer, &buffered, NULL, NULL);
		assert_int_equal(buffer.first->number, overwrite ? 7 : 0);
		assert_int_equal(buffer.lost, 7);
		op_event_buffer_free(&buffer);
	}
}

static void retired_catalogs_count_against_the_cap(void **state UNUSED)
{
	struct op_event_buffer buffer = { 100, MIB, false };
	const struct op_buffered_sample buffered = { 0 };

	op_event_buffer_put(&buffer, &buffered, NULL, NULL);
	op_event_buffer_retire(&buffer, NULL, MIB);
	assert_false(op_event_buffer_takes(&buffer));
	op_event_buffer_consume(&buffer, 1, 1);
	assert_true(op_event_buffer_takes(&buffer));
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(add_data_tells_the_room_left),
		cmocka_unit_test(entries_flag_modes_and_task_switches),
		cmocka_unit_test(the_merge_gives_everything_once_in_time_order),
		cmocka_unit_test(a_lent_stack_is_copied_only_if_it_outlasts_the_pass),
		cmocka_unit_test(stacks_stay_lent_for_one_pass_if_all_are_held),
		cmocka_unit_test(lent_stacks_count_against_the_limit),
		cmocka_unit_test(a_change_comes_before_a_sample_of_its_time),
		cmocka_unit_test(the_books_balance),
		cmocka_unit_test(a_full_buffer_drops_the_newest_or_the_oldest),
		cmocka_unit_test(retired_catalogs_count_against_the_cap),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
