#include "symbols/file_index.h"

#include "base/thread.h"
#include "symbols/async.h"
#include "symbols/debug_file.h"

enum {
	TRIES_MAX = 3,
};

/*
 * One worker builds both indexes of a file up to this size. In a larger one, samples would wait,
 * and the size of a recording's is not known.
 */
static const uint64_t both_at_once_bytes = 64 * MIB;
static const uint64_t retry_ns = NS_PER_SEC;

/* A build in progress. Whatever it still holds at its end is freed. */
struct build {
	struct op_file *file;
	uint32_t indexes;
	struct op_debug_search search;
	int image;
	struct op_index *index;
	enum op_cause cause;
	enum op_cause shortage; /* outweighs `cause` */
};

static void discard(struct op_index **index)
{
	if (*index)
		op_index_free(TAKE(*index));
}

static bool failed(struct build *build, int status)
{
	build->shortage = op_shortage(status) ?: build->shortage;
	return status < 0;
}

static struct op_index *index_of(struct build *build, int image, int debug)
{
	struct op_index *index = NULL;
	const int status = op_index_build(build->file->symbolizer->indexer,
	                                  (struct op_index_files){ image, debug }, build->indexes,
	                                  &index, NULL);

	if (failed(build, status)) {
		build->cause = op_cause_of_worker(status);
		return NULL;
	}
	if (build->file->recorded_id.size &&
	    !op_build_ids_match(&build->file->recorded_id, &op_index_info(index)->build_id))
		discard(&index);
	return index;
}

/*
 * Tries candidates until one makes the index that is sought, which replaces the build's. Unless
 * `found` is NULL, it keeps that file.
 */
static void search(struct build *build, struct op_found *found)
{
	const bool for_debug = build->search.info;
	struct stat tried = { 0 };

	for (uint32_t candidate = 1; candidate <= op_debug_search_count(&build->search);
	     candidate++) {
		struct stat status;
		struct op_file_stat file_stat;
		AUTO_CLOSE int path = op_debug_search_open(&build->search, candidate, &status);

		if (failed(build, path) ||
		    (status.st_dev == tried.st_dev && status.st_ino == tried.st_ino))
			continue;
		tried = status;
		AUTO_CLOSE int fd = op_open_to_read(path);

		if (failed(build, fd) || op_file_stat_read(fd, &file_stat) < 0 || !file_stat.is_elf)
			continue;
		struct op_index *index =
			for_debug ? index_of(build, build->image, fd) : index_of(build, fd, -1);

		if (!index || (for_debug && !op_index_info(index)->debug_matched) ||
		    !op_has_file_id(fd, &file_stat.file_id)) {
			discard(&index);
			continue;
		}
		discard(&build->index);
		build->index = index;
		if (!found)
			return;
		if (!for_debug)
			build->image = op_take_fd(&fd);
		AUTO_PIN struct op_pin *pin =
			op_pin_new(build->file->symbolizer, op_take_fd(&path), status.st_dev);
		LOCKED(&build->file->symbolizer->lock);

		found->file_id = file_stat.file_id;
		found->candidate = candidate;
		if (pin)
			op_pin_keep(&found->pin, pin, op_file_quota(build->file));
		return;
	}
}

static void check_file_id(struct build *build)
{
	if (build->index && build->file->source == OP_FILE_FROM_LIVE &&
	    !op_has_file_id(build->image, &build->file->file_id)) {
		discard(&build->index);
		build->cause = OP_CAUSE_FILE_REWRITTEN;
	}
}

static void read_image(struct build *build)
{
	struct op_file *file = build->file;

	build->cause = OP_CAUSE_BUILD_ID_UNMATCHED;
	if (file->source == OP_FILE_FROM_RECORDING)
		search(build, &file->copy);
	else if (!failed(build, build->image = op_file_open(file)))
		build->index = index_of(build, build->image, -1);
	else
		build->cause = op_cause_of_open(build->image);
	check_file_id(build);
}

/* `plain` is the index of the ELF file alone. */
static void read_debug_file(struct build *build, const struct op_index *plain)
{
	build->indexes = OP_INDEX_SYMBOLS;
	build->cause = OP_CAUSE_NONE;
	build->search.info = op_index_info(plain);
	search(build, &build->file->debug);
	check_file_id(build);
}

/* Samples wait for this search, so it is made only where it may give more unwind rules. */
static void read_debug_frames(struct build *build, struct op_found *found)
{
	if (!build->index || !op_index_info(build->index)->lacks_rules)
		return;
	build->search.info = op_index_info(build->index);
	search(build, found);
	check_file_id(build);
}

static bool charge_demangled(void *context, size_t bytes)
{
	struct op_file *file = context;
	LOCKED(&file->symbolizer->lock);

	if (!op_quota_charge(file->symbolizer, op_file_quota(file), bytes))
		return false;
	file->bytes += bytes;
	return true;
}

/* Publishes the build's index, or else shares `others`; with neither, records the failure. */
static void publish(struct op_file_index *file_index, struct build *build, struct op_index *others)
{
	struct op_symbolizer *symbolizer = build->file->symbolizer;
	const size_t bytes = build->index ? op_index_info(build->index)->bytes : 0;

	if (build->index)
		op_index_set_meter(build->index,
		                   (struct op_index_meter){ charge_demangled, build->file });
	LOCKED(&symbolizer->lock);

	file_index->refused_bytes = 0;
	if (!op_quota_charge(symbolizer, op_file_quota(build->file), bytes)) {
		build->shortage = OP_CAUSE_INDEX_BUDGET;
		file_index->refused_bytes = bytes;
	} else if (build->index || others) {
		struct op_index *old = file_index->index;

		build->file->bytes += bytes;
		file_index->index = TAKE(build->index) ?: others;
		/* Second, so that whoever sees the new version also sees the new index. */
		file_index->replaced = old;
	}
	file_index->cause = build->shortage ?: build->cause;
	if (!file_index->index) {
		file_index->since = op_now();
		file_index->failures++;
	}
	file_index->state = file_index->index ? OP_FILE_INDEX_READY : OP_FILE_INDEX_FAILED;
	op_symbolizer_announce(symbolizer);
}

static struct op_map_origin map_origin_of(struct op_file *file)
{
	LOCKED(&file->symbolizer->lock);

	return file->map_origin;
}

static void run_build(struct op_work *job, bool cancelled)
{
	const struct op_file_index *file_index = CONTAINER_OF(job, struct op_file_index, job);
	struct op_file *file = file_index->file;
	struct op_index *unwind_index = NULL;
	struct build build = {
		.file = file,
		.indexes = file_index->job_makes,
		.search = { file, map_origin_of(file) },
		.image = -1,
		.cause = OP_CAUSE_INDEX_LATE,
	};
	const uint32_t wanted = build.indexes;

	if (!cancelled)
		read_image(&build);
	if (wanted & OP_INDEX_UNWIND) {
		/* Unless this job makes the symbols too, the file's `debug` is another's to set. */
		read_debug_frames(&build, wanted & OP_INDEX_SYMBOLS ? &file->debug : NULL);
		struct op_index *made = build.index;

		publish(&file->indexes[OP_INDEX_KIND_UNWIND], &build, NULL);
		unwind_index = build.index ? NULL : made;
		discard(&build.index);
	}
	if (wanted & OP_INDEX_SYMBOLS) {
		if (build.index || (unwind_index && !op_index_info(unwind_index)->debug_matched))
			read_debug_file(&build, build.index ?: unwind_index);
		publish(&file->indexes[OP_INDEX_KIND_SYMBOLS], &build, unwind_index);
	}
	discard(&build.index);
	op_close(&build.image);
	op_file_put(file);
}

/* A failure may be transient. Retries get rarer, to one an hour. */
static bool is_due(const struct op_file *file, const struct op_file_index *file_index, uint64_t now)
{
	if (file_index->state == OP_FILE_INDEX_FAILED && file_index->refused_bytes)
		return file_index->refused_bytes <=
		       op_quota_room(file->symbolizer, op_file_quota(file));
	/* A lack of descriptors says nothing about the file, and is quickly found again. */
	if (file_index->state == OP_FILE_INDEX_FAILED)
		return file_index->cause == OP_CAUSE_RLIMIT_NOFILE ||
		       file_index->cause == OP_CAUSE_FILE_MAX ||
		       now - file_index->since >=
		               retry_ns << 4 * MIN(file_index->failures - 1, TRIES_MAX);
	return file_index->state == OP_FILE_INDEX_IDLE;
}

void op_file_index_want(struct op_file *file, enum op_index_kind kind,
                        const struct op_map_origin *map_origin)
{
	struct op_file_index *file_index = &file->indexes[kind];

	if (op_file_index_get(file_index))
		return;
	const uint64_t now = op_now();
	LOCKED(&file->symbolizer->lock);

	if (!is_due(file, file_index, now))
		return;
	if (map_origin)
		file->map_origin = *map_origin;
	struct op_file_index *names = &file->indexes[OP_INDEX_KIND_SYMBOLS];
	const bool with_names = file_index == names || (names->state == OP_FILE_INDEX_IDLE &&
	                                                file->source != OP_FILE_FROM_RECORDING &&
	                                                file->file_id.size <= both_at_once_bytes);

	file_index->file = file;
	file_index->job.run = run_build;
	file_index->job.uid = file->owner;
	file_index->job_makes =
		(file_index == names ? 0 : OP_INDEX_UNWIND) | (with_names ? OP_INDEX_SYMBOLS : 0);
	file_index->since = now;
	/* The job begins by taking the lock, so its reference is in time. */
	if (!op_workqueue_submit(file->symbolizer->workqueue,
	                         op_queue_key(OP_QUEUE_READ, file->file_id.device),
	                         &file_index->job)) {
		file_index->cause = op_workqueue_refusal(file->symbolizer->workqueue);
		return;
	}
	op_file_get(file);
	file_index->state = OP_FILE_INDEX_PENDING;
	if (with_names) {
		names->since = now;
		names->state = OP_FILE_INDEX_PENDING;
	}
}

const struct op_index *op_file_index_wait(struct op_file *file, enum op_index_kind kind,
                                          uint64_t deadline, enum op_cause *cause)
{
	struct op_symbolizer *symbolizer = file->symbolizer;
	const struct op_file_index *file_index = &file->indexes[kind];
	LOCKED(&symbolizer->lock);

	/* A build that is stuck is waited for once, not by every reader. */
	while (file_index->state == OP_FILE_INDEX_PENDING &&
	       op_cond_wait_until(&symbolizer->job_ended, &symbolizer->lock,
	                          MIN(deadline, file_index->since + symbolizer->symbolize_wait_ns)))
		continue;
	*cause = file_index->state == OP_FILE_INDEX_PENDING ? OP_CAUSE_INDEX_LATE
	                                                    : file_index->cause;
	return op_file_index_get(file_index);
}

struct opening {
	struct op_async async;
	struct op_file *file;
	struct op_line_files files;
};

static void clear_opening(struct op_async *async)
{
	struct opening *opening = CONTAINER_OF(async, struct opening, async);

	op_pin_drop(&opening->files.image);
	op_pin_drop(&opening->files.debug);
	op_file_put(opening->file);
}

static struct op_pin *open_found(struct op_file *file, struct op_found *kept,
                                 const struct op_index_info *info)
{
	pthread_mutex_lock(&file->symbolizer->lock);
	const struct op_debug_search again = { file, file->map_origin, info };
	const struct op_found found = *kept;
	AUTO_PIN struct op_pin *pin = op_pin_use(&kept->pin);
	struct stat status;

	pthread_mutex_unlock(&file->symbolizer->lock);
	if (!pin && found.candidate)
		pin = op_pin_new(file->symbolizer,
		                 op_debug_search_open(&again, found.candidate, &status),
		                 found.file_id.device);
	return pin ? op_pin_new(file->symbolizer, op_open_same_file(pin->fd, &found.file_id),
	                        pin->device)
	           : NULL;
}

/* Opens the ELF file for reading. `cause` is valid only if this returns NULL. */
static struct op_pin *open_image(struct op_file *file, enum op_cause *cause)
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
	struct op_file *file = opening->file;

	opening->files.image = open_image(file, &opening->files.cause);
	opening->files.debug = open_found(
		file, &file->debug, op_index_info(file->indexes[OP_INDEX_KIND_SYMBOLS].index));
}

struct op_line_files op_file_index_open_for_lines(struct op_file *file, uint64_t deadline)
{
	struct op_line_files files = { .cause = OP_CAUSE_FILE_STALLED };
	struct opening *opening = malloc(sizeof(*opening));

	if (!opening)
		return (struct op_line_files){ .cause = op_shortage(-ENOMEM) };
	*opening = (struct opening){
		{ .job.uid = file->owner, .work = open_both, .clear = clear_opening },
		op_file_get(file)
	};
	op_async_send(&opening->async, file->symbolizer,
	              op_queue_key(OP_QUEUE_READ, file->file_id.device));
	if (op_async_wait(&opening->async, deadline))
		files = (struct op_line_files){ TAKE(opening->files.image),
			                        TAKE(opening->files.debug), opening->files.cause };
	op_async_put(&opening->async);
	return files;
}

static void run_search(struct op_work *job, bool cancelled)
{
	struct op_file_index *symbols = CONTAINER_OF(job, struct op_file_index, job);
	struct op_file *file = symbols->file;
	struct build build = { .file = file, .search = { file, map_origin_of(file) } };
	struct op_pin *image = cancelled ? NULL : open_image(file, &build.cause);

	if (image) {
		build.image = image->fd;
		read_debug_file(&build, symbols->index);
	}
	if (build.index)
		publish(symbols, &build, NULL);
	discard(&build.index);
	op_pin_drop(&image);
	pthread_mutex_lock(&file->symbolizer->lock);
	symbols->searching = false;
	pthread_mutex_unlock(&file->symbolizer->lock);
	op_file_put(file);
}

bool op_file_index_search_again(struct op_file *file)
{
	struct op_file_index *symbols = &file->indexes[OP_INDEX_KIND_SYMBOLS];
	LOCKED(&file->symbolizer->lock);
	const struct op_index *index = op_file_index_get(symbols);

	if (!index || op_index_info(index)->debug_matched)
		return false;
	if (symbols->searching)
		return true;
	symbols->file = file;
	symbols->job.run = run_search;
	symbols->job.uid = file->owner;
	/* The job begins by taking the lock, so its reference is in time. */
	symbols->searching = op_workqueue_submit(file->symbolizer->workqueue,
	                                         op_queue_key(OP_QUEUE_READ, file->file_id.device),
	                                         &symbols->job);
	if (symbols->searching)
		op_file_get(file);
	return symbols->searching;
}
