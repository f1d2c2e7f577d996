/* An encoder with a catalog and made-up images, fed one event at a time. */
#pragma once

#include "profile/stack_store.h"
#include "report/stream/encoder.h"
#include "tests/unit/report/fake_symbolizer.h"

struct stream {
	struct op_image files[3];
	struct op_image kernel;
	struct op_image jit;
	struct op_catalog *catalog;
	struct op_encoder *encoder;
	struct op_facts facts;
	struct op_context context;
	struct op_trace trace;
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
	stream->catalog = op_catalog_new(64 * MIB);
	stream->context = (struct op_context){ "a\nb", "app", .pid = 42 };
	stream->facts.slots[3] =
		(struct op_slot_facts){ "cpu-clock", .rate = 999, .enabled = true, .user = true };
	return 0;
}

static inline int stream_free(void **state)
{
	struct stream *stream = *state;

	if (stream->encoder)
		stream->encoder->ops->free(stream->encoder);
	op_ref_put(op_catalog_ref(stream->catalog));
	assert_int_equal(stream->files[0].owners + stream->kernel.owners, 0);
	op_text_free(&stream->out);
	free(stream);
	return 0;
}

static inline void rotate(struct stream *stream)
{
	op_ref_put(op_catalog_ref(stream->catalog));
	stream->catalog = op_catalog_new(64 * MIB);
}

/* Encodes one event, with the stream's context and trace, in place of what `out` held. */
static inline const char *encode(struct stream *stream, struct op_event head,
                                 const struct op_sample_detail *detail)
{
	AUTO_FREE struct op_event *event = calloc(1, sizeof(head) + sizeof(*detail));

	*event = head;
	event->slot = 3;
	event->context = op_catalog_add_context(stream->catalog, &stream->context);
	event->stack = op_catalog_add_stack(stream->catalog, &stream->trace);
	event->layout = op_catalog_add_layout(stream->catalog, &stream->trace);
	if (detail)
		event->detail[0] = *detail;
	const struct op_span span = { event, op_event_next(event),
		                      op_catalog_ref(stream->catalog) };

	stream->out.size = 0;
	assert_int_equal(stream->encoder->ops->prepare(stream->encoder, &span), 0);
	stream->encoder->ops->event(stream->encoder, event, &stream->out);
	assert_false(stream->out.failed);
	return op_text_string(&stream->out);
}

#define TEST(name) cmocka_unit_test_setup_teardown(name, stream_new, stream_free)
