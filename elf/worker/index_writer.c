#include "elf/worker/index_writer.h"

#include "base/file.h"
#include "elf/index_format.h"
#include "elf/worker/elf_file.h"

#define PENDING_BYTES (64 * KIB)

void op_index_write(struct op_index_writer *writer, const void *bytes, size_t size)
{
	if (writer->failure)
		return;
	writer->size += size;
	writer->failure = writer->size > OP_ELF_TABLE_MAX
	                          ? -EFBIG
	                          : op_write_all(writer->output, bytes, size);
}

void op_index_write_last(struct op_index_writer *writer, const void *bytes, size_t size)
{
	static const uint8_t padding[OP_INDEX_ALIGNMENT];

	op_index_write(writer, bytes, size);
	op_index_write(writer, padding, -writer->size % OP_INDEX_ALIGNMENT);
}

void op_index_strings_end(struct op_index_strings *strings)
{
	op_text_char(&strings->pending, '\0');
	if (strings->pending.size < PENDING_BYTES)
		return;
	op_index_write(strings->writer, strings->pending.data, strings->pending.size);
	strings->written = op_index_strings_next(strings);
	strings->pending.size = 0;
	strings->pending.failed |= strings->writer->failure != 0;
}

int op_worker_fail_to_write(int failure, struct op_error *err)
{
	return failure == -EFBIG ? op_fail(err, EFBIG, "its index would be over the limit on size")
	                         : op_fail_system(err, -failure, "cannot write its index");
}
