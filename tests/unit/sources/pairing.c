/* BPF's records reach the sample that they were written for, and no other. */
#include "sources/bpf/pairing.h"
#include <errno.h>

#include "tests/unit/unit.h"

enum {
	TID = 7,
	PC = 0x1000,
	SP = 0x8000,
	PIECE = 16,
};

struct written {
	struct perf_event_header header;
	uint32_t pid;
	uint32_t tid;
	uint64_t time;
	struct op_bpf_record record;
	uint8_t data[PIECE];
};

static struct op_bpf_pairing pairing;
static struct op_record sample;

static int add(struct written *written, enum op_bpf_record_kind kind, uint32_t offset, uint8_t fill)
{
	*written = (struct written){ { PERF_RECORD_SAMPLE, 0, sizeof(*written) },
		                     TID,
		                     TID,
		                     1,
		                     { 0, OP_BPF_MAGIC, PC, SP, 0, PIECE, offset, 3 * PIECE,
		                       (uint16_t)kind, OP_BPF_END_TOP } };
	memset(written->data, fill, PIECE);
	assert_true(op_bpf_is_record(op_cursor_over(written, sizeof(*written)), false));
	return op_bpf_pairing_add(&pairing, op_cursor_over(written, sizeof(*written)), false);
}

/* On both architectures the stack pointer's number is just below the pc's. */
static bool join(uint32_t tid, uint64_t pc, uint64_t sp)
{
	static uint64_t regs[2];
#if defined(__aarch64__)
	const struct perf_event_attr attr = { .sample_regs_user = UINT64_C(3) << 31 };
#else
	const struct perf_event_attr attr = { .sample_regs_user = UINT64_C(3) << 7 };
#endif

	regs[0] = sp;
	regs[1] = pc;
	sample.sample =
		(struct op_sample){ .tid = tid, .capture = { .regs = regs, .reg_count = 2 } };
	return op_bpf_pairing_join(&pairing, &attr, &sample);
}

static void pieces_are_put_together_around_a_hole(void **state UNUSED)
{
	const struct op_capture *capture = &sample.sample.capture;
	struct written written[3];

	pairing.pending = false;
	assert_int_equal(add(&written[0], OP_BPF_RECORD_STACK, 0, 1), 1);
	assert_true(join(TID, PC, SP));
	assert_ptr_equal(capture->stack, written[0].data);
	assert_int_equal(capture->copy_end, OP_COPY_UNREADABLE);

	assert_int_equal(add(&written[1], OP_BPF_RECORD_STACK, 2 * PIECE, 2), 0);
	assert_int_equal(add(&written[2], OP_BPF_RECORD_WALK, 0, 3), 0);
	assert_true(join(TID, PC, SP));
	assert_int_equal(capture->stack_size, 3 * PIECE);
	assert_int_equal(capture->copy_end, OP_COPY_TOP);
	for (size_t i = 0; i < capture->stack_size; i++)
		assert_int_equal(capture->stack[i], ((uint8_t[]){ 1, 0xff, 2 })[i / PIECE]);
	assert_memory_equal(op_sections_find(sample.sample.sections, OP_SECTION_INTERPRETED).data,
	                    written[2].data, PIECE);
}

static void another_sample_gets_nothing(void **state UNUSED)
{
	struct written written;

	pairing.pending = false;
	add(&written, OP_BPF_RECORD_STACK, 0, 1);
	assert_false(join(TID + 1, PC, SP));
	assert_false(join(TID, PC + 1, SP));
	assert_false(join(TID, PC, SP + 8));
	assert_null(sample.sample.capture.stack);
}

static void records_whose_sample_was_lost_are_dropped(void **state UNUSED)
{
	struct written written[3];

	pairing.pending = false;
	add(&written[0], OP_BPF_RECORD_STACK, 0, 1);
	add(&written[1], OP_BPF_RECORD_WALK, 0, 2);
	assert_int_equal(add(&written[2], OP_BPF_RECORD_STACK, 0, 3), 1);
	assert_true(join(TID, PC, SP));
	assert_ptr_equal(sample.sample.capture.stack, written[2].data);
	assert_null(sample.sample.sections);
	assert_int_equal(add(&written[0], OP_BPF_RECORD_STACK, OP_BPF_STACK_BYTES, 1), -EPROTO);
}

static void a_precise_sample_gets_the_walk_of_its_interrupt(void **state UNUSED)
{
	const struct perf_event_attr attr = { 0 };
	struct written written;

	pairing.pending = false;
	add(&written, OP_BPF_RECORD_WALK, 0, 1);
	sample.sample = (struct op_sample){ .tid = TID, .pc = PC - 1 };
	assert_false(op_bpf_pairing_join(&pairing, &attr, &sample));
	sample.sample.flags = OP_SAMPLE_PRECISE;
	assert_true(op_bpf_pairing_join(&pairing, &attr, &sample));
	assert_non_null(op_sections_find(sample.sample.sections, OP_SECTION_INTERPRETED).data);
	add(&written, OP_BPF_RECORD_STACK, 0, 1);
	assert_false(op_bpf_pairing_join(&pairing, &attr, &sample));
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(pieces_are_put_together_around_a_hole),
		cmocka_unit_test(another_sample_gets_nothing),
		cmocka_unit_test(records_whose_sample_was_lost_are_dropped),
		cmocka_unit_test(a_precise_sample_gets_the_walk_of_its_interrupt),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
