/* An encoder with a stack store and made-up images, fed one sample at a time. */
#pragma once

#include "profile/stack_store.h"
#include "report/stream/encoder.h"
#include "tests/unit/report/fake_symbolizer.h"

struct stream {
	struct op_image files[3];
	struct op_image kernel;
	struct op_image jit;
	struct op_stack_store *store;
	struct op_encoder *encoder;
	struct op_run_stats stats;
	struct op_task_info task_info;
	struct op_stack_trace trace;
	struct op_text out;
};

static inline int stream_new(void **state)
{
	struct stream *stream = *state = calloc(1, sizeof(*stream));

	stream->files[0] = (struct op_image){ "/bin/a\tb", .names = { "main", "x;y" } };
	stream->files[1] = (struct op_image){ "/lib/one", .build_id = { 2, { 1, 2 } } };
	stream->files[2] = (struct op_image){ "/lib/two" };
	stream->kernel = (struct op_image){
		"[kernel]", OP_IMAGE_KERNEL, KERNEL_TEXT, { "in_text", "in_module" }
	};
	stream->jit = (struct op_image){ "[anon]", OP_IMAGE_ANON, JIT_CODE };
	stream->store = op_stack_store_new(64 * MIB);
	stream->task_info = (struct op_task_info){ "a\nb", "app", .pid = 42 };
	stream->stats.counters[3] = (struct op_counter_stats){ "cpu-clock", .rate = 999,
		                                               .enabled = true, .user = true };
	return 0;
}

static inline int stream_free(void **state)
{
	struct stream *stream = *state;

	if (stream->encoder)
		stream->encoder->ops->free(stream->encoder);
	op_ref_put(op_stack_store_ref(stream->store));
	assert_int_equal(stream->files[0].owners + stream->kernel.owners, 0);
	op_text_free(&stream->out);
	free(stream);
	return 0;
}

static inline void rotate(struct stream *stream)
{
	op_ref_put(op_stack_store_ref(stream->store));
	stream->store = op_stack_store_new(64 * MIB);
}

/* Encodes one event, with the stream's context and trace, in place of what `out` held. */
static inline const char *encode(struct stream *stream, struct op_buffered_sample head,
                                 const struct op_sections *sections)
{
	AUTO_FREE struct op_buffered_sample *buffered =
		calloc(1, sizeof(head) + sizeof(*sections) + op_sections_size(sections));

	*buffered = head;
	buffered->counter = 3;
	buffered->task_info = op_stack_store_add_task_info(stream->store, &stream->task_info);
	buffered->stack = op_stack_store_add_stack(stream->store, &stream->trace);
	buffered->mapping_set = op_stack_store_add_mapping_set(stream->store, &stream->trace);
	if (sections)
		buffered->flags |= OP_SAMPLE_SECTIONS;
	op_sections_copy(buffered + 1, sections);
	const struct op_span span = { buffered, op_buffered_sample_next(buffered),
		                      op_stack_store_ref(stream->store) };

	stream->out.size = 0;
	assert_int_equal(stream->encoder->ops->prepare(stream->encoder, &span), 0);
	stream->encoder->ops->buffered(stream->encoder, buffered, &stream->out);
	assert_false(stream->out.failed);
	return op_text_string(&stream->out);
}

#define TEST(name) cmocka_unit_test_setup_teardown(name, stream_new, stream_free)
