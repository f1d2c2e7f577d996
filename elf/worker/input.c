#include "elf/worker/input.h"

#include <lzma.h>
#include <zlib.h>

#define CHECKSUM_MAX (4096 * (uint64_t)MIB)

/* The checksum decides only where build ids cannot. */
static bool debug_matches(const struct op_input *input, uint32_t checksum)
{
	const struct op_elf *image = &input->image;
	const struct op_elf *debug = &input->debug;

	if (image->build_id.size && debug->build_id.size)
		return memcmp(&image->build_id, &debug->build_id, sizeof(image->build_id)) == 0;
	return *input->debug_link && debug->size <= CHECKSUM_MAX &&
	       crc32_z(0, debug->bytes, debug->size) == checksum;
}

int op_input_open(struct op_input *input, struct op_cursor image, struct op_cursor debug,
                  struct op_error *err)
{
	const int result = op_elf_open(&input->image, image.at, image.left, err);

	if (result < 0)
		return result;
	if (!input->image.segment_count)
		return op_fail(err, ENOEXEC, "it is neither a program nor a shared library");
	struct op_cursor link = op_elf_contents(&input->image, ".gnu_debuglink").bytes;

	input->debug_link = op_cursor_string(&link);
	op_cursor_take(&link, -(strlen(input->debug_link) + 1) % 4);
	const uint32_t checksum = op_cursor_u32(&link);

	if (op_elf_open(&input->debug, debug.at, debug.left, NULL) == 0 &&
	    !debug_matches(input, checksum))
		op_elf_close(&input->debug);
	return 0;
}

void op_input_open_mini(struct op_input *input)
{
	const struct op_cursor packed = op_elf_contents(&input->image, ".gnu_debugdata").bytes;
	struct op_text *unpacked = &input->mini_bytes;
	lzma_stream stream = { .next_in = packed.at, .avail_in = packed.left };

	if (!packed.left)
		return;
	lzma_ret state = lzma_stream_decoder(&stream, OP_ELF_TABLE_MAX, 0);

	unpacked->limit = OP_ELF_TABLE_MAX;
	while (state == LZMA_OK &&
	       (stream.next_out = (uint8_t *)op_text_room(unpacked, 64 * KIB))) {
		stream.avail_out = 64 * KIB;
		state = lzma_code(&stream, LZMA_FINISH);
		unpacked->size = (size_t)stream.total_out;
	}
	lzma_end(&stream);
	if (state == LZMA_STREAM_END)
		op_elf_open(&input->mini, (const uint8_t *)unpacked->data, unpacked->size, NULL);
}

void op_input_close(struct op_input *input)
{
	op_elf_close(&input->image);
	op_elf_close(&input->debug);
	op_elf_close(&input->mini);
	op_text_free(&input->mini_bytes);
}
