#include "symbols/file_index.h"

#include "base/thread.h"
#include "elf/worker_client.h"
#include "symbols/async.h"
#include "symbols/debug_file.h"
#include "symbols/debuginfod.h"
#include "symbols/source_files.h"

enum {
	TRIES_MAX = 3,
};

/*
 * One worker builds both indexes of a file up to this size. In a larger one, samples would wait.
 * A recording tells only the size of its code, which is taken to be a quarter.
 */
static const uint64_t both_at_once_bytes = 64 * MIB;
/* Up to this size, they wait for the symbols of its debug file too. */
static const uint64_t with_debug_bytes = 8 * MIB;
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

/* Spares a small file the index without its debug file, whose only use would be to find that. */
static void read_with_debug_file(struct build *build)
{
	const struct op_index_info guessed = { .build_id = op_guess_build_id(build->image) };

	if (!guessed.build_id.size)
		return;
	build->search.info = &guessed;
	build->search.only_first = true;
	search(build, &build->file->debug);
	build->search.info = NULL;
	build->search.only_first = false;
}

static void read_live_image(struct build *build)
{
	if (build->indexes & OP_INDEX_SYMBOLS && build->file->source == OP_FILE_FROM_LIVE &&
	    build->file->file_id.size <= with_debug_bytes)
		read_with_debug_file(build);
	if (!build->index)
		build->index = index_of(build, build->image, -1);
}

static void read_image(struct build *build)
{
	struct op_file *file = build->file;

	build->cause = OP_CAUSE_BUILD_ID_UNMATCHED;
	if (file->source == OP_FILE_FROM_RECORDING)
		search(build, &file->copy);
	else if (!failed(build, build->image = op_file_open(file)))
		read_live_image(build);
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
	if (!build->index || !op_index_info(build->index)->lacks_rules ||
	    op_index_info(build->index)->debug_matched)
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

static bool start_search(struct op_file *file, bool by_download);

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
	if (wanted & OP_INDEX_CALLS)
		publish(&file->indexes[OP_INDEX_KIND_CALLS], &build, NULL);
	if (wanted & OP_INDEX_UNWIND) {
		/* Unless this job makes the symbols too, the file's `debug` is another's to set. */
		read_debug_frames(&build, wanted & OP_INDEX_SYMBOLS ? &file->debug : NULL);
		struct op_index *made = build.index;

		publish(&file->indexes[OP_INDEX_KIND_UNWIND], &build, NULL);
		unwind_index = build.index ? NULL : made;
		discard(&build.index);
	}
	if (wanted & OP_INDEX_SYMBOLS) {
		const struct op_index *first = build.index ?: unwind_index;

		if (first)
			build.cause = OP_CAUSE_NONE;
		if (first && !op_index_info(first)->debug_matched)
			read_debug_file(&build, first);
		publish(&file->indexes[OP_INDEX_KIND_SYMBOLS], &build, unwind_index);
		LOCKED(&file->symbolizer->lock);

		file->indexes[OP_INDEX_KIND_SYMBOLS].searched = op_now();
		start_search(file, true);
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
	static const uint32_t contents[] = {
		[OP_INDEX_KIND_SYMBOLS] = OP_INDEX_SYMBOLS,
		[OP_INDEX_KIND_UNWIND] = OP_INDEX_UNWIND,
		[OP_INDEX_KIND_CALLS] = OP_INDEX_CALLS,
	};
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
	const bool is_small =
		file->source == OP_FILE_FROM_RECORDING
			? file->map_origin.end - file->map_origin.start <= both_at_once_bytes / 4
			: file->file_id.size <= both_at_once_bytes;
	const bool with_names =
		file_index == names ||
		(kind == OP_INDEX_KIND_UNWIND && names->state == OP_FILE_INDEX_IDLE && is_small);

	file_index->file = file;
	file_index->job.run = run_build;
	file_index->job.uid = file->owner;
	file_index->job_makes = contents[kind] | (with_names ? OP_INDEX_SYMBOLS : 0);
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

void op_file_index_hurry(const struct op_file *file)
{
	for (size_t i = 0; i < OP_INDEX_KINDS; i++)
		if (file->indexes[i].state == OP_FILE_INDEX_PENDING &&
		    file->file_id.size >= OP_LARGE_FILE_BYTES)
			op_symbolizer_hurry(file->symbolizer);
}

const struct op_index *op_file_index_wait(struct op_file *file, enum op_index_kind kind,
                                          uint64_t deadline, enum op_cause *cause)
{
	struct op_symbolizer *symbolizer = file->symbolizer;
	const struct op_file_index *file_index = &file->indexes[kind];

	op_file_index_hurry(file);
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

static void read_download(struct build *build, const struct op_index *plain)
{
	struct op_file *file = build->file;
	const struct op_build_id *id = &op_index_info(plain)->build_id;
	AUTO_CLOSE int fd = op_debuginfod_fetch(id, OP_FETCH_DOWNLOAD);
	struct op_file_stat status;

	if (fd < 0 || op_file_stat_read(fd, &status) < 0)
		return;
	build->indexes = OP_INDEX_SYMBOLS;
	build->cause = OP_CAUSE_NONE;
	build->index = index_of(build, build->image, fd);
	if (build->index && !op_index_info(build->index)->debug_matched) {
		discard(&build->index);
		op_debuginfod_fetch(id, OP_FETCH_FORGET);
	}
	check_file_id(build);
	if (!build->index)
		return;
	AUTO_PIN struct op_pin *pin =
		op_pin_new(file->symbolizer, op_take_fd(&fd), status.file_id.device);
	LOCKED(&file->symbolizer->lock);

	file->debug.file_id = status.file_id;
	file->debug.candidate = OP_FOUND_BY_DEBUGINFOD;
	if (pin)
		op_pin_keep(&file->debug.pin, pin, op_file_quota(file));
}

static void end_search(struct op_file *file, bool cancelled)
{
	struct op_file_index *symbols = &file->indexes[OP_INDEX_KIND_SYMBOLS];
	LOCKED(&file->symbolizer->lock);

	symbols->searched = op_now();
	/* Downloads that fail get rarer, to about one an hour. */
	if (symbols->downloading) {
		symbols->download_due =
			symbols->searched + (retry_ns << 2 * MIN(symbols->downloads, 6));
		symbols->downloads++;
	}
	symbols->searching = symbols->downloading = false;
	if (!cancelled)
		start_search(file, true);
	op_symbolizer_announce(file->symbolizer);
}

static void run_search(struct op_work *job, bool cancelled)
{
	struct op_file_index *symbols = CONTAINER_OF(job, struct op_file_index, search_job);
	struct op_file *file = symbols->file;
	struct build build = { .file = file, .search = { file, map_origin_of(file) } };
	struct op_pin *image = cancelled ? NULL : op_source_image_open(file, &build.cause);

	build.image = image ? image->fd : -1;
	if (image && symbols->downloading)
		read_download(&build, symbols->index);
	else if (image)
		read_debug_file(&build, symbols->index);
	if (build.index)
		publish(symbols, &build, NULL);
	discard(&build.index);
	end_search(file, !image);
	op_pin_drop(&image);
	op_file_put(file);
}

/* Under the symbolizer's lock. Returns whether a search is now under way. */
static bool start_search(struct op_file *file, bool by_download)
{
	struct op_symbolizer *symbolizer = file->symbolizer;
	struct op_file_index *symbols = &file->indexes[OP_INDEX_KIND_SYMBOLS];
	const struct op_index *index = op_file_index_get(symbols);
	const struct op_index_info *info = index ? op_index_info(index) : NULL;

	if (!info || info->debug_matched || symbols->searching)
		return symbols->searching;
	if (by_download &&
	    (info->has_source || !info->build_id.size || file->source == OP_FILE_FROM_VDSO ||
	     op_now() < symbols->download_due || !op_debuginfod_is_enabled(symbolizer)))
		return false;
	symbols->file = file;
	symbols->search_job.run = run_search;
	symbols->search_job.uid = by_download ? 0 : file->owner;
	/* A server that has failed once is not waited for again. */
	symbols->wait_until =
		by_download && symbols->downloads ? 0 : op_now() + symbolizer->pin_wait_ns;
	/* The job begins by taking the lock, so its reference and these flags are in time. */
	symbols->searching =
		op_workqueue_submit(symbolizer->workqueue,
	                            by_download ? op_debuginfod_queue(file->hash)
	                                        : op_queue_key(OP_QUEUE_READ, file->file_id.device),
	                            &symbols->search_job);
	symbols->downloading = symbols->searching && by_download;
	if (symbols->searching)
		op_file_get(file);
	return symbols->searching;
}

bool op_file_index_search_again(struct op_file *file)
{
	LOCKED(&file->symbolizer->lock);

	return start_search(file, false);
}

bool op_file_index_await_debug(struct op_file *file, uint64_t deadline)
{
	struct op_symbolizer *symbolizer = file->symbolizer;
	const struct op_file_index *symbols = &file->indexes[OP_INDEX_KIND_SYMBOLS];
	LOCKED(&symbolizer->lock);

	if (op_index_info(symbols->index)->has_source || file->source == OP_FILE_FROM_VDSO)
		return false;
	start_search(file, !symbols->searched || op_now() - symbols->searched < retry_ns);
	while (symbols->searching && op_cond_wait_until(&symbolizer->job_ended, &symbolizer->lock,
	                                                MIN(deadline, symbols->wait_until)))
		continue;
	return symbols->downloading && !symbols->downloads;
}
