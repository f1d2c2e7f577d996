/* buffer_format=text+perf. The buffer has one reader, so this is how one run fills two files. */
#include "base/stream_pair.h"
#include "report/stream/encoder.h"

struct pair {
	struct op_encoder base;
	struct op_encoder *parts[OP_PAIRED_STREAMS];
};

static struct op_encoder **parts_of(struct op_encoder *encoder)
{
	return CONTAINER_OF(encoder, struct pair, base)->parts;
}

/* Returns where the piece's bytes start. */
static size_t open_piece(struct op_text *out)
{
	op_text_bytes(out, &(struct op_piece_header){ 0 }, sizeof(struct op_piece_header));
	return out->size;
}

static void close_piece(struct op_text *out, uint32_t stream, size_t start)
{
	const struct op_piece_header header = { stream, (uint32_t)(out->size - start) };

	if (out->failed)
		return;
	if (header.size)
		memcpy(out->data + start - sizeof(header), &header, sizeof(header));
	else
		out->size -= sizeof(header);
}

static void begin(struct op_encoder *encoder, struct op_text *out)
{
	for (uint32_t i = 0; i < OP_PAIRED_STREAMS; i++) {
		struct op_encoder *part = parts_of(encoder)[i];
		const size_t start = open_piece(out);

		part->ops->begin(part, out);
		close_piece(out, i, start);
	}
}

static int prepare(struct op_encoder *encoder, const struct op_span *span)
{
	int result = 0;

	for (uint32_t i = 0; i < OP_PAIRED_STREAMS && result == 0; i++)
		result = parts_of(encoder)[i]->ops->prepare(parts_of(encoder)[i], span);
	return result;
}

static void write_sample(struct op_encoder *encoder, const struct op_buffered_sample *buffered,
                         struct op_text *out)
{
	for (uint32_t i = 0; i < OP_PAIRED_STREAMS; i++) {
		struct op_encoder *part = parts_of(encoder)[i];
		const size_t start = open_piece(out);

		part->ops->buffered(part, buffered, out);
		close_piece(out, i, start);
	}
}

static void write_lost(struct op_encoder *encoder, uint64_t count, struct op_text *out)
{
	for (uint32_t i = 0; i < OP_PAIRED_STREAMS; i++) {
		struct op_encoder *part = parts_of(encoder)[i];
		const size_t start = open_piece(out);

		part->ops->lost(part, count, out);
		close_piece(out, i, start);
	}
}

static void pad(struct op_encoder *encoder, struct op_text *out)
{
	struct op_encoder *part = parts_of(encoder)[OP_PAIRED_PERF];
	const size_t start = open_piece(out);

	part->ops->pad(part, out);
	close_piece(out, OP_PAIRED_PERF, start);
}

static void end(struct op_encoder *encoder, struct op_text *out)
{
	for (uint32_t i = 0; i < OP_PAIRED_STREAMS; i++) {
		struct op_encoder *part = parts_of(encoder)[i];
		const size_t start = open_piece(out);

		if (part->ops->end)
			part->ops->end(part, out);
		close_piece(out, i, start);
	}
}

static void pair_free(struct op_encoder *encoder)
{
	for (uint32_t i = 0; i < OP_PAIRED_STREAMS; i++)
		if (parts_of(encoder)[i])
			parts_of(encoder)[i]->ops->free(parts_of(encoder)[i]);
	free(CONTAINER_OF(encoder, struct pair, base));
}

struct op_encoder *op_pair_encoder_new(struct op_symbolizer *symbolizer,
                                       const struct op_run_stats *stats)
{
	static const struct op_encoder_ops ops = {
		.begin = begin,
		.prepare = prepare,
		.buffered = write_sample,
		.lost = write_lost,
		.pad = pad,
		.end = end,
		.free = pair_free,
	};
	struct pair *pair = calloc(1, sizeof(*pair));

	if (!pair)
		return NULL;
	pair->base.ops = &ops;
	pair->parts[OP_PAIRED_TEXT] = op_text_encoder_new(symbolizer, stats);
	pair->parts[OP_PAIRED_PERF] = op_perf_encoder_new(symbolizer, stats);
	if (pair->parts[OP_PAIRED_TEXT] && pair->parts[OP_PAIRED_PERF])
		return &pair->base;
	pair_free(&pair->base);
	return NULL;
}
