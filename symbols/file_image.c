#include "symbols/file_image.h"

#include "base/thread.h"
#include "symbols/file_index.h"
#include "symbols/source_files.h"

static bool wait_until_resolved(const struct op_file_image *elf, uint64_t deadline)
{
	struct op_symbolizer *symbolizer = elf->image.symbolizer;
	LOCKED(&symbolizer->lock);

	while (elf->state == OP_IMAGE_PENDING &&
	       op_cond_wait_until(&symbolizer->job_ended, &symbolizer->lock,
	                          MIN(deadline, elf->opening.queued_at + symbolizer->pin_wait_ns)))
		continue;
	return op_file_image_is_resolved(elf);
}

static int locate(struct op_file *file, const struct op_index *index,
                  const struct op_symbolize_batch *batch)
{
	CLEANUP(op_source_files_close) struct op_source_files files;

	op_source_files_init(&files, file, batch->deadline);
	return op_index_locate(file->symbolizer->indexer, index, &files.opener, batch->frames,
	                       batch->count, batch->names, batch->strings);
}

static int symbolize(struct op_image *image, const struct op_symbolize_batch *batch)
{
	const struct op_file_image *elf = CONTAINER_OF(image, struct op_file_image, image);
	struct op_name *names = batch->names;
	const char *slash = strrchr(image->path, '/');
	enum op_cause cause;

	if (!wait_until_resolved(elf, batch->deadline))
		return op_symbolize_fill(batch, op_name_unknown(OP_CAUSE_FILE_STALLED));
	if (!elf->file)
		return op_symbolize_fill(batch, op_name_unknown(elf->cause));
	op_file_index_want(elf->file, OP_INDEX_KIND_SYMBOLS, NULL);
	const struct op_index *index =
		op_file_index_wait(elf->file, OP_INDEX_KIND_SYMBOLS, batch->deadline, &cause);

	if (!index)
		return op_symbolize_fill(batch, op_name_unknown(cause));
	const bool with_lines = batch->detail == OP_NAMES_AND_LINES;

	if (with_lines) {
		if (op_file_index_await_debug(elf->file, batch->deadline))
			cause = OP_CAUSE_DOWNLOADING;
		index = op_file_index_get(&elf->file->indexes[OP_INDEX_KIND_SYMBOLS]);
	}
	int result = op_index_name(image->symbolizer->indexer, index,
	                           image->kind == OP_IMAGE_VDSO ? "vdso"
	                           : slash                      ? slash + 1
	                                                        : image->path,
	                           batch->frames, batch->count, names, batch->strings);

	if (result == 0 && with_lines)
		result = locate(elf->file, index, batch);
	/* Debug symbols are no help for the vDSO, nor where a debug file could not be read. */
	if (image->kind == OP_IMAGE_VDSO)
		cause = OP_CAUSE_NO_SYMBOL;
	for (size_t i = 0; i < batch->count; i++) {
		if (cause && names[i].cause == OP_CAUSE_STRIPPED)
			names[i].cause = cause;
		if (!names[i].line_cause && !op_name_location(&names[i], 0)->file)
			names[i].line_cause = cause;
	}
	return result;
}

static const struct op_file *resolved_file(const struct op_image *image)
{
	const struct op_file_image *elf = CONTAINER_OF(image, struct op_file_image, image);

	return op_file_image_is_resolved(elf) ? elf->file : NULL;
}

static struct op_build_id build_id(const struct op_image *image)
{
	const struct op_file *file = resolved_file(image);

	if (!file)
		return (struct op_build_id){ 0 };
	for (size_t i = 0; i < OP_INDEX_KINDS; i++) {
		const struct op_index *index = op_file_index_get(&file->indexes[i]);

		if (index)
			return op_index_info(index)->build_id;
	}
	return file->recorded_id;
}

static uint64_t modified(const struct op_image *image)
{
	const struct op_file *file = resolved_file(image);

	if (!file)
		return 0;
	LOCKED(&image->symbolizer->lock);

	return (file->source == OP_FILE_FROM_RECORDING ? file->copy.file_id : file->file_id)
	        .modified;
}

static uint32_t names_version(const struct op_image *image)
{
	const struct op_file *file = resolved_file(image);

	return file && file->indexes[OP_INDEX_KIND_SYMBOLS].replaced;
}

static void free_image(struct op_image *image)
{
	struct op_file_image *elf = CONTAINER_OF(image, struct op_file_image, image);

	if (elf->hash) {
		LOCKED(&image->symbolizer->lock);

		op_map_withdraw(&image->symbolizer->images, elf->hash, elf);
	}
	op_image_put(elf->same);
	op_file_put(elf->file);
	free(elf);
}

const struct op_image_ops op_file_image_ops = {
	.symbolize = symbolize,
	.build_id = build_id,
	.modified = modified,
	.names_version = names_version,
	.free = free_image,
};

struct op_file_image *op_file_image_new(struct op_symbolizer *symbolizer, enum op_image_kind kind,
                                        const char *path)
{
	const size_t path_size = strlen(path) + 1;
	struct op_file_image *elf = malloc(sizeof(*elf) + path_size);

	if (!elf)
		return NULL;
	*elf = (struct op_file_image){ .state = OP_IMAGE_RESOLVED };
	op_image_init(&elf->image, &op_file_image_ops, symbolizer, kind,
	              memcpy(elf->path, path, path_size));
	return elf;
}

struct op_image *op_file_image_intern(struct op_file_image *elf)
{
	struct op_symbolizer *symbolizer = elf->image.symbolizer;
	const uint64_t hash = op_hash_mix(elf->file ? elf->file->hash : (uintptr_t)elf->cause,
	                                  op_hash_bytes(elf->path, strlen(elf->path))) |
	                      1;
	LOCKED(&symbolizer->lock);
	struct op_file_image *same = op_map_get(&symbolizer->images, hash);

	if (same && same->file == elf->file && same->cause == elf->cause &&
	    !strcmp(same->path, elf->path) && op_ref_revive(&same->image.ref))
		return &same->image;
	/* If the entry cannot be added, the image still works, unshared. */
	if (op_map_put(&symbolizer->images, hash, elf))
		elf->hash = hash;
	return NULL;
}

/* Takes over a resolved image, and returns the shared one that equals it. */
static struct op_image *share(struct op_file_image *elf)
{
	struct op_image *same = op_file_image_intern(elf);

	if (!same)
		return &elf->image;
	op_image_put(&elf->image);
	return same;
}

struct op_image *op_file_image_known(const struct op_file *like, const char *path)
{
	struct op_file_image *elf = op_file_image_new(
		like->symbolizer, like->source == OP_FILE_FROM_VDSO ? OP_IMAGE_VDSO : OP_IMAGE_FILE,
		path);

	if (!elf)
		return NULL;
	elf->file = op_file_intern(like, path);
	return share(elf);
}

struct op_image *op_file_image_missing(struct op_symbolizer *symbolizer, enum op_image_kind kind,
                                       const char *path, enum op_cause cause)
{
	struct op_file_image *elf = op_file_image_new(symbolizer, kind, path);

	if (!elf)
		return NULL;
	elf->cause = cause;
	return share(elf);
}
