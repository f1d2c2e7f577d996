#include "symbols/source_files.h"

#include "symbols/async.h"
#include "symbols/debug_file.h"
#include "symbols/debuginfod.h"

/* A job that opens the image and its debug file, or else the supplements at `paths`. */
struct opening {
	struct op_async async;
	struct op_source_files files;
	enum op_cause cause; /* why the image is not open */
	size_t paths_size;
	char paths[];
};

static struct op_pin *open_found(struct op_file *file, struct op_found *kept,
                                 const struct op_index_info *info)
{
	pthread_mutex_lock(&file->symbolizer->lock);
	const struct op_debug_search again = { file, file->map_origin, info };
	const struct op_found found = *kept;
	AUTO_PIN struct op_pin *pin = op_pin_use(&kept->pin);
	struct stat status;

	pthread_mutex_unlock(&file->symbolizer->lock);
	if (!pin && found.candidate == OP_FOUND_BY_DEBUGINFOD)
		return op_pin_new(file->symbolizer,
		                  op_debuginfod_fetch(&info->build_id, OP_FETCH_CACHED),
		                  found.file_id.device);
	if (!pin && found.candidate)
		pin = op_pin_new(file->symbolizer,
		                 op_debug_search_open(&again, found.candidate, &status),
		                 found.file_id.device);
	return pin ? op_pin_new(file->symbolizer, op_open_same_file(pin->fd, &found.file_id),
	                        pin->device)
	           : NULL;
}

struct op_pin *op_source_image_open(struct op_file *file, enum op_cause *cause)
{
	if (file->source == OP_FILE_FROM_RECORDING) {
		*cause = OP_CAUSE_FILE_GONE;
		return open_found(file, &file->copy, NULL);
	}
	const int fd = op_file_open(file);

	*cause = op_cause_of_open(fd < 0 ? fd : -ENOMEM);
	return op_pin_new(file->symbolizer, fd, file->file_id.device);
}

static void open_both(struct op_async *async)
{
	struct opening *opening = CONTAINER_OF(async, struct opening, async);
	struct op_file *file = opening->files.file;

	opening->files.image = op_source_image_open(file, &opening->cause);
	opening->files.debug = open_found(
		file, &file->debug, op_index_info(file->indexes[OP_INDEX_KIND_SYMBOLS].index));
}

static bool parse_build_id(const char *hex, struct op_build_id *id)
{
	const size_t digits = strspn(hex, "0123456789abcdef");

	*id = (struct op_build_id){ .size = (uint8_t)MIN(digits / 2, OP_BUILD_ID_MAX) };
	for (size_t i = 0; i < id->size; i++)
		id->bytes[i] =
			(uint8_t)strtoul((char[]){ hex[2 * i], hex[2 * i + 1], 0 }, NULL, 16);
	return id->size && !hex[digits];
}

/* The files that one job has opened, so that it passes each on once. */
struct opened {
	struct op_source_files *files;
	struct op_file_id ids[OP_WORKER_SUPPLEMENTS];
	size_t count;
};

/* Takes over the descriptor, which may be an error. */
static void add_supplement(struct opened *opened, int readable)
{
	AUTO_CLOSE int fd = readable;
	struct op_file_stat status;

	if (fd < 0 || opened->count == OP_WORKER_SUPPLEMENTS ||
	    op_file_stat_read(fd, &status) < 0 || !status.is_elf)
		return;
	for (size_t i = 0; i < opened->count; i++)
		if (op_file_ids_equal(&opened->ids[i], &status.file_id))
			return;
	struct op_pin *pin =
		op_pin_new(opened->files->file->symbolizer, op_take_fd(&fd), status.file_id.device);

	opened->ids[opened->count] = status.file_id;
	opened->files->supplements[opened->count] = pin;
	opened->count += pin != NULL;
}

static void open_paths(struct op_async *async)
{
	struct opening *opening = CONTAINER_OF(async, struct opening, async);
	struct op_file *file = opening->files.file;
	struct op_cursor paths = op_cursor_over(opening->paths, opening->paths_size);
	struct opened opened = { &opening->files };
	struct op_build_id id = { 0 };

	pthread_mutex_lock(&file->symbolizer->lock);
	const struct op_debug_search search = { file, file->map_origin };

	pthread_mutex_unlock(&file->symbolizer->lock);
	const char *path;

	for (size_t left = (size_t)4 * OP_WORKER_SUPPLEMENTS;
	     left && *(path = op_cursor_string(&paths)); left--) {
		if (*path == OP_WANT_BUILD_ID && !parse_build_id(path + 1, &id))
			continue;
		for (uint32_t root = 0; root < OP_DEBUG_ROOTS; root++) {
			AUTO_CLOSE int found = op_supplement_open(
				&search, root, path, *path == OP_WANT_BUILD_ID ? &id : NULL);

			if (found >= 0)
				add_supplement(&opened, op_open_to_read(found));
		}
	}
	if (!opened.count && id.size && op_debuginfod_is_enabled(file->symbolizer))
		add_supplement(&opened, op_debuginfod_fetch(&id, OP_FETCH_DOWNLOAD));
}

static void clear_opening(struct op_async *async)
{
	struct opening *opening = CONTAINER_OF(async, struct opening, async);

	op_source_files_close(&opening->files);
	op_file_put(opening->files.file);
}

/* Returns the job if it has ended in time, and then the caller puts it; else NULL and `cause`. */
static struct opening *run(const struct op_source_files *files, void (*work)(struct op_async *),
                           struct op_cursor paths, enum op_cause *cause)
{
	struct op_file *file = files->file;
	struct op_symbolizer *symbolizer = file->symbolizer;
	struct opening *opening = malloc(sizeof(*opening) + paths.left);
	const bool may_download =
		paths.left && *paths.at == OP_WANT_BUILD_ID && op_debuginfod_is_enabled(symbolizer);

	*cause = opening ? OP_CAUSE_FILE_STALLED : op_shortage(-ENOMEM);
	if (!opening)
		return NULL;
	*opening = (struct opening){
		{ .job.uid = file->owner, .work = work, .clear = clear_opening },
		{ .file = op_file_get(file) },
		OP_CAUSE_FILE_STALLED,
		paths.left,
	};
	if (paths.left)
		memcpy(opening->paths, paths.at, paths.left);
	op_async_send(&opening->async, symbolizer,
	              may_download ? op_debuginfod_queue(file->hash)
	                           : op_queue_key(OP_QUEUE_READ, file->file_id.device));
	if (op_async_wait(&opening->async,
	                  MIN(files->opener.deadline, op_now() + symbolizer->pin_wait_ns)))
		return opening;
	op_async_put(&opening->async);
	return NULL;
}

static enum op_cause open_files(struct op_source_opener *opener, struct op_index_files *result)
{
	struct op_source_files *files = CONTAINER_OF(opener, struct op_source_files, opener);
	enum op_cause cause;
	struct opening *opening = run(files, open_both, (struct op_cursor){ 0 }, &cause);

	if (!opening)
		return cause;
	files->image = TAKE(opening->files.image);
	files->debug = TAKE(opening->files.debug);
	cause = opening->cause;
	op_async_put(&opening->async);
	if (!files->image)
		return cause;
	*result = (struct op_index_files){ files->image->fd, files->debug ? files->debug->fd : -1 };
	return OP_CAUSE_NONE;
}

static void close_supplements(struct op_source_files *files)
{
	for (size_t i = 0; i < OP_WORKER_SUPPLEMENTS; i++)
		op_pin_drop(&files->supplements[i]);
}

static void open_supplements(struct op_source_opener *opener, struct op_cursor paths,
                             struct op_index_files *result)
{
	struct op_source_files *files = CONTAINER_OF(opener, struct op_source_files, opener);
	enum op_cause cause;
	size_t count = 0;

	close_supplements(files);
	paths.left = MIN(paths.left, MIB);
	struct opening *opening = run(files, open_paths, paths, &cause);

	for (; opening && count < OP_WORKER_SUPPLEMENTS && opening->files.supplements[count];
	     count++) {
		files->supplements[count] = TAKE(opening->files.supplements[count]);
		files->supplement_fds[count] = files->supplements[count]->fd;
	}
	if (opening)
		op_async_put(&opening->async);
	result->supplements = files->supplement_fds;
	result->supplement_count = count;
}

void op_source_files_init(struct op_source_files *files, struct op_file *file, uint64_t deadline)
{
	*files = (struct op_source_files){ { open_files, open_supplements, deadline }, file };
}

void op_source_files_close(struct op_source_files *files)
{
	op_pin_drop(&files->image);
	op_pin_drop(&files->debug);
	close_supplements(files);
}
