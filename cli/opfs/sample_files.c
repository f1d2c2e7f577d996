#include "cli/opfs/sample_files.h"

#include "base/file.h"
#include "cli/opfs/disk.h"
#include "cli/opfs/perf_file.h"

const char *opfs_sample_files_format(const struct opfs_sample_files *files)
{
	if (files->paths[OP_PAIRED_TEXT])
		return files->paths[OP_PAIRED_PERF] ? "text+perf" : "text";
	return files->paths[OP_PAIRED_PERF] ? "perf" : NULL;
}

int opfs_sample_files_open(struct opfs_sample_files *files, struct op_error *err)
{
	/* They hold the addresses of other programs and of the kernel. */
	for (size_t i = 0; i < OP_PAIRED_STREAMS; i++)
		if (files->paths[i] &&
		    (files->fds[i] = opfs_open_private(files->paths[i], err)) < 0)
			return files->fds[i];
	return 0;
}

static int write_to(const struct opfs_sample_files *files, size_t stream, const char *bytes,
                    size_t size, struct op_error *err)
{
	const int result = files->paths[stream] ? op_write_all(files->fds[stream], bytes, size) : 0;

	return result < 0 ? op_fail_system(err, -result, "cannot write the samples to %s",
	                                   files->paths[stream])
	                  : 0;
}

/* Pieces are small, so each stream's are gathered for one write. */
static int write_pieces(struct opfs_sample_files *files, const char *bytes, size_t size,
                        struct op_error *err)
{
	struct op_piece_header *piece = &files->piece;
	AUTO_TEXT struct op_text text = { 0 };
	AUTO_TEXT struct op_text perf = { 0 };

	for (size_t taken; size; bytes += taken, size -= taken) {
		if (files->header_bytes < sizeof(*piece)) {
			taken = MIN(size, sizeof(*piece) - files->header_bytes);
			memcpy((char *)piece + files->header_bytes, bytes, taken);
			files->header_bytes += taken;
			continue;
		}
		taken = MIN(size, piece->size);
		op_text_bytes(piece->stream == OP_PAIRED_TEXT ? &text : &perf, bytes, taken);
		piece->size -= (uint32_t)taken;
		if (!piece->size)
			files->header_bytes = 0;
	}
	if (text.failed || perf.failed)
		return op_fail_memory(err);
	return write_to(files, OP_PAIRED_TEXT, text.data, text.size, err)
	               ?: write_to(files, OP_PAIRED_PERF, perf.data, perf.size, err);
}

int opfs_sample_files_write(struct opfs_sample_files *files, const char *bytes, size_t size,
                            struct op_error *err)
{
	if (files->paths[OP_PAIRED_TEXT] && files->paths[OP_PAIRED_PERF])
		return write_pieces(files, bytes, size, err);
	return write_to(files, files->paths[OP_PAIRED_TEXT] ? OP_PAIRED_TEXT : OP_PAIRED_PERF,
	                bytes, size, err);
}

int opfs_sample_files_finish(struct opfs_sample_files *files, char *const *command,
                             struct op_error *err)
{
	for (size_t i = 0; i < OP_PAIRED_STREAMS; i++) {
		if (!files->paths[i])
			continue;
		const int result =
			i == OP_PAIRED_PERF ? opfs_perf_file_finish(files->fds[i], command) : 0;

		if (result < 0 || close(op_take_fd(&files->fds[i])) < 0)
			return op_fail_system(err, result < 0 ? -result : errno, "cannot write %s",
			                      files->paths[i]);
	}
	return 0;
}

void opfs_sample_files_close(struct opfs_sample_files *files)
{
	for (size_t i = 0; i < OP_PAIRED_STREAMS; i++)
		op_close(&files->fds[i]);
}
