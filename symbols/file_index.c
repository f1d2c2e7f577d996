#include "symbols/file_index.h"

#include "base/thread.h"
#include "symbols/async.h"
#include "symbols/debug_file.h"

enum {
	TRIES_MAX = 3,
};

/* One worker makes both parts of a file up to this size. In a larger one, samples would wait,
 * and the size of a recording's is not known. */
static const uint64_t both_at_once_bytes = 64 * MIB;
static const uint64_t retry_ns = NS_PER_SEC;

/* A build in progress. Whatever it still holds at its end is let go. */
struct build {
	struct op_file *file;
	uint32_t parts;
	struct op_search search;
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
	const int status =
		op_index_build(build->file->symbols->indexer,
	                       (struct op_index_files){ image, debug }, build->parts, &index, NULL);

	if (failed(build, status)) {
		build->cause = op_cause_of_worker(status);
		return NULL;
	}
	if (build->file->recorded_id.size &&
	    !op_build_ids_match(&build->file->recorded_id, &op_index_info(index)->build_id))
		discard(&index);
	return index;
}

/* Tries candidates until one makes the index that is sought, which replaces the build's. */
static void search(struct build *build, struct op_found *found)
{
	const bool for_debug = build->search.info;
	struct stat tried = { 0 };

	for (uint32_t candidate = 1; candidate <= op_search_count(&build->search); candidate++) {
		struct stat status;
		struct op_look look;
		AUTO_CLOSE int path = op_search_open(&build->search, candidate, &status);

		if (failed(build, path) ||
		    (status.st_dev == tried.st_dev && status.st_ino == tried.st_ino))
			continue;
		tried = status;
		AUTO_CLOSE int fd = op_open_to_read(path);

		if (failed(build, fd) || op_look_at(fd, &look) < 0 || !look.is_elf)
			continue;
		struct op_index *index =
			for_debug ? index_of(build, build->image, fd) : index_of(build, fd, -1);

		if (!index || (for_debug && !op_index_info(index)->debug_matched) ||
		    !op_has_stamp(fd, &look.stamp)) {
			discard(&index);
			continue;
		}
		discard(&build->index);
		build->index = index;
		if (!for_debug)
			build->image = op_take_fd(&fd);
		AUTO_PIN struct op_pin *pin =
			op_pin_new(build->file->symbols, op_take_fd(&path), status.st_dev);
		LOCKED(&build->file->symbols->lock);

		found->stamp = look.stamp;
		found->candidate = candidate;
		if (pin)
			op_pin_keep(&found->pin, pin, op_file_quota(build->file));
		return;
	}
}

static void check_stamp(struct build *build)
{
	if (build->index && build->file->origin == OP_ORIGIN_LIVE &&
	    !op_has_stamp(build->image, &build->file->stamp)) {
		discard(&build->index);
		build->cause = OP_CAUSE_FILE_REWRITTEN;
	}
}

static void read_image(struct build *build)
{
	struct op_file *file = build->file;

	build->cause = OP_CAUSE_BUILD_ID_UNMATCHED;
	if (file->origin == OP_ORIGIN_RECORDING)
		search(build, &file->copy);
	else if (!failed(build, build->image = op_file_open(file)))
		build->index = index_of(build, build->image, -1);
	else
		build->cause = op_cause_of_open(build->image);
	check_stamp(build);
}

/* `plain` is what the image gave by itself. */
static void read_debug_file(struct build *build, const struct op_index *plain)
{
	build->parts = OP_INDEX_SYMBOLS;
	build->cause = OP_CAUSE_NONE;
	build->search.info = op_index_info(plain);
	search(build, &build->file->debug);
	check_stamp(build);
}

static bool charge_demangled(void *context, size_t bytes)
{
	struct op_file *file = context;
	LOCKED(&file->symbols->lock);

	if (!op_quota_charge(file->symbols, op_file_quota(file), bytes))
		return false;
	file->bytes += bytes;
	return true;
}

/* With no index of the build's own, the part shares `others`, or fails if that is NULL. */
static void publish(struct op_part *part, struct build *build, struct op_index *others)
{
	struct op_symbols *symbols = build->file->symbols;
	const size_t bytes = build->index ? op_index_info(build->index)->bytes : 0;

	if (build->index)
		op_index_set_meter(build->index,
		                   (struct op_index_meter){ charge_demangled, build->file });
	LOCKED(&symbols->lock);

	part->refused_bytes = 0;
	if (!op_quota_charge(symbols, op_file_quota(build->file), bytes)) {
		build->shortage = OP_CAUSE_INDEX_BUDGET;
		part->refused_bytes = bytes;
	} else if (build->index || others) {
		build->file->bytes += bytes;
		part->index = TAKE(build->index) ?: others;
	}
	part->cause = build->shortage ?: build->cause;
	if (!part->index) {
		part->since = op_now();
		part->failures++;
	}
	part->state = part->index ? OP_PART_READY : OP_PART_FAILED;
	op_symbols_announce(symbols);
}

static struct op_place place_of(struct op_file *file)
{
	LOCKED(&file->symbols->lock);

	return file->place;
}

static void run_build(struct op_pool_job *job, bool cancelled)
{
	const struct op_part *part = CONTAINER_OF(job, struct op_part, job);
	struct op_file *file = part->file;
	struct op_index *with_rows = NULL;
	struct build build = {
		.file = file,
		.parts = part->job_makes,
		.search = { file, place_of(file) },
		.image = -1,
		.cause = OP_CAUSE_INDEX_LATE,
	};
	const uint32_t wanted = build.parts;

	if (!cancelled)
		read_image(&build);
	if (wanted & OP_INDEX_UNWIND) {
		struct op_index *made = build.index;

		publish(&file->parts[OP_PART_UNWIND], &build, NULL);
		with_rows = build.index ? NULL : made;
		discard(&build.index);
	}
	if (wanted & OP_INDEX_SYMBOLS) {
		if (build.index || with_rows)
			read_debug_file(&build, build.index ?: with_rows);
		publish(&file->parts[OP_PART_SYMBOLS], &build, with_rows);
	}
	discard(&build.index);
	op_close(&build.image);
	op_file_put(file);
}

/* A failure may have come from the moment and not the file. Retries get rarer, to one an hour. */
static bool is_due(const struct op_file *file, const struct op_part *part, uint64_t now)
{
	if (part->state == OP_PART_FAILED && part->refused_bytes)
		return part->refused_bytes <= op_quota_room(file->symbols, op_file_quota(file));
	if (part->state == OP_PART_FAILED)
		return now - part->since >= retry_ns << 4 * MIN(part->failures - 1, TRIES_MAX);
	return part->state == OP_PART_IDLE;
}

void op_part_want(struct op_file *file, enum op_part_kind kind, const struct op_place *place)
{
	struct op_part *part = &file->parts[kind];

	if (op_part_index(part))
		return;
	const uint64_t now = op_now();
	LOCKED(&file->symbols->lock);

	if (!is_due(file, part, now))
		return;
	if (place)
		file->place = *place;
	struct op_part *names = &file->parts[OP_PART_SYMBOLS];
	const bool with_names = part == names || (names->state == OP_PART_IDLE &&
	                                          file->origin != OP_ORIGIN_RECORDING &&
	                                          file->stamp.size <= both_at_once_bytes);

	part->file = file;
	part->job.run = run_build;
	part->job.uid = file->owner;
	part->job_makes =
		(part == names ? 0 : OP_INDEX_UNWIND) | (with_names ? OP_INDEX_SYMBOLS : 0);
	part->since = now;
	/* The job begins by taking the lock, so its reference is in time. */
	if (!op_pool_submit(file->symbols->pool, op_lane(OP_LANE_READ, file->stamp.device),
	                    &part->job)) {
		part->cause = op_pool_refusal(file->symbols->pool);
		return;
	}
	op_file_get(file);
	part->state = OP_PART_PENDING;
	if (with_names) {
		names->since = now;
		names->state = OP_PART_PENDING;
	}
}

const struct op_index *op_part_wait(struct op_file *file, enum op_part_kind kind, uint64_t deadline,
                                    enum op_cause *cause)
{
	struct op_symbols *symbols = file->symbols;
	const struct op_part *part = &file->parts[kind];
	LOCKED(&symbols->lock);

	/* A build that is stuck is waited for once, not by every reader. */
	while (part->state == OP_PART_PENDING &&
	       op_cond_wait_until(&symbols->job_ended, &symbols->lock,
	                          MIN(deadline, part->since + symbols->naming_wait_ns)))
		continue;
	*cause = part->state == OP_PART_PENDING ? OP_CAUSE_INDEX_LATE : part->cause;
	return op_part_index(part);
}

struct opening {
	struct op_errand errand;
	struct op_file *file;
	struct op_line_files files;
};

static void clear_opening(struct op_errand *errand)
{
	struct opening *opening = CONTAINER_OF(errand, struct opening, errand);

	op_pin_drop(&opening->files.image);
	op_pin_drop(&opening->files.debug);
	op_file_put(opening->file);
}

static struct op_pin *open_found(struct op_file *file, struct op_found *slot,
                                 const struct op_index_info *info)
{
	pthread_mutex_lock(&file->symbols->lock);
	const struct op_search again = { file, file->place, info };
	const struct op_found found = *slot;
	AUTO_PIN struct op_pin *pin = op_pin_use(&slot->pin);
	struct stat status;

	pthread_mutex_unlock(&file->symbols->lock);
	if (!pin && found.candidate)
		pin = op_pin_new(file->symbols, op_search_open(&again, found.candidate, &status),
		                 found.stamp.device);
	return pin ? op_pin_new(file->symbols, op_open_stamped(pin->fd, &found.stamp), pin->device)
	           : NULL;
}

static void open_both(struct op_errand *errand)
{
	struct opening *opening = CONTAINER_OF(errand, struct opening, errand);
	struct op_file *file = opening->file;

	if (file->origin == OP_ORIGIN_RECORDING) {
		opening->files.image = open_found(file, &file->copy, NULL);
		opening->files.cause = OP_CAUSE_FILE_GONE;
	} else {
		const int fd = op_file_open(file);

		opening->files.image = op_pin_new(file->symbols, fd, file->stamp.device);
		opening->files.cause = op_cause_of_open(fd < 0 ? fd : -ENOMEM);
	}
	opening->files.debug =
		open_found(file, &file->debug, op_index_info(file->parts[OP_PART_SYMBOLS].index));
}

struct op_line_files op_part_open_for_lines(struct op_file *file, uint64_t deadline)
{
	struct op_line_files files = { .cause = OP_CAUSE_FILE_STALLED };
	struct opening *opening = malloc(sizeof(*opening));

	if (!opening)
		return (struct op_line_files){ .cause = op_shortage(-ENOMEM) };
	*opening = (struct opening){
		{ .job.uid = file->owner, .work = open_both, .clear = clear_opening },
		op_file_get(file)
	};
	op_errand_send(&opening->errand, file->symbols, op_lane(OP_LANE_READ, file->stamp.device));
	if (op_errand_wait(&opening->errand, deadline))
		files = (struct op_line_files){ TAKE(opening->files.image),
			                        TAKE(opening->files.debug), opening->files.cause };
	op_errand_put(&opening->errand);
	return files;
}
