#include "symbols/kernel/modules.h"

#include <fcntl.h>
#include <stdio.h>
#include <sys/stat.h>

#include "base/file.h"
#include "symbols/async.h"
#include "symbols/image_ops.h"

/* Of a sample from between two readings that found different lists. */
#define GENERATION_UNCLEAR UINT32_MAX

enum {
	KEPT_MAX = 16384, /* addresses; further ones are named when a report is read */
};

/* A time during which the list of modules surely did not change. */
struct period {
	uint32_t generation;
	uint64_t from;
	uint64_t to;
};

struct op_modules {
	struct op_image *image;
	/* Counts uevents. A module's unloading sends one before its memory is freed. */
	int counter;
	struct op_work job;
	pthread_mutex_t reading_lock; /* held to read the list, and guards the next */
	uint64_t list_hash;

	/* The end is 0 until the job has looked, and where addresses are hidden. */
	_Atomic uint64_t proper_start;
	_Atomic uint64_t proper_end;

	pthread_mutex_t lock; /* guards the rest; never held while a file is read */
	uint64_t uevents;     /* the count during `current`; 0 if it is not known */
	struct period current;
	struct period previous;
	bool is_stale;       /* the list is to be read again */
	uint64_t busy_since; /* 0 unless the job is queued or running */
	OP_VECTOR(struct op_frame) unnamed;
	struct op_map names; /* by key_of; "" where there is none, or none yet */
	struct op_arena strings;
};

static char no_name[1];

static struct op_kernel *kernel_of(const struct op_modules *modules)
{
	return modules->image->symbolizer->kernel;
}

static uint64_t key_of(const struct op_frame *frame)
{
	return op_hash_mix(op_kernel_address(frame), frame->generation);
}

static bool is_proper(const struct op_modules *modules, const struct op_frame *frame)
{
	return op_kernel_address(frame) < modules->proper_end &&
	       op_kernel_address(frame) >= modules->proper_start;
}

static uint64_t count_uevents(const struct op_modules *modules)
{
	char text[sizeof("18446744073709551615\n")] = { 0 };

	return pread(modules->counter, text, sizeof(text) - 1, 0) > 0 ? strtoull(text, NULL, 10) + 1
	                                                              : 0;
}

/*
 * A module that is rebuilt and loaded again may have the same line, but its folder in /sys has a
 * new inode. Returns a new value each time if the list cannot be read.
 */
static uint64_t hash_list(const struct op_modules *modules)
{
	AUTO_TEXT struct op_text list = { 0 };
	AUTO_CLOSE int fd = op_kernel_open(kernel_of(modules), "/proc/modules", O_RDONLY);
	AUTO_CLOSE int folders = op_kernel_open(kernel_of(modules), "/sys/module", O_PATH);
	uint64_t hash = 0;

	if (fd < 0 || op_read_all(fd, OP_MODULE_LIST_BYTES_MAX, &list) < 0)
		return op_now();
	struct op_cursor text = op_cursor_over(list.data, list.size);

	for (struct op_module module; op_module_next(&text, &module);) {
		struct stat status;

		hash = op_hash_mix(hash, op_hash_bytes(&module, sizeof(module)));
		if (folders >= 0 && fstatat(folders, module.name, &status, 0) == 0)
			hash = op_hash_mix(hash, status.st_ino);
	}
	return hash;
}

/* Returns whether the current period has lasted until now. Needs the lock. */
static bool extend(struct op_modules *modules)
{
	const uint64_t now = op_now();

	if (modules->is_stale || !modules->uevents || count_uevents(modules) != modules->uevents)
		return false;
	modules->current.to = now;
	return true;
}

static struct period read_if_changed(struct op_modules *modules)
{
	pthread_mutex_lock(&modules->lock);
	const bool unchanged = extend(modules);
	const struct period period = modules->current;

	pthread_mutex_unlock(&modules->lock);
	if (unchanged)
		return period;
	const uint64_t began = op_now();
	const uint64_t uevents = count_uevents(modules);
	const uint64_t hash = hash_list(modules);
	LOCKED(&modules->lock);

	if (hash != modules->list_hash || !modules->current.generation) {
		modules->previous = modules->current;
		modules->current = (struct period){ modules->current.generation + 1, op_now() };
	}
	modules->current.to = MAX(began, modules->current.from);
	modules->list_hash = hash;
	modules->uevents = uevents;
	modules->is_stale = false;
	return modules->current;
}

/* Returns the period that now lasts. */
static struct period bring_up_to_date(struct op_modules *modules)
{
	LOCKED(&modules->reading_lock);

	return read_if_changed(modules);
}

const char *op_modules_name_now(struct op_modules *modules, const struct op_frame *frame,
                                struct op_kernel_function *last)
{
	const uint64_t address = op_kernel_address(frame);

	if (!modules->proper_end) {
		const struct op_range proper = op_kernel_proper(kernel_of(modules));

		modules->proper_start = proper.start;
		modules->proper_end = proper.end;
	}
	if (is_proper(modules, frame))
		return op_kernel_name(kernel_of(modules), address, 0, last);
	const struct period period = bring_up_to_date(modules);
	const char *name = op_kernel_name(kernel_of(modules), address, period.from, last);

	/* Where addresses are hidden, names come from BPF alone, which tells their modules. */
	if (name && !modules->proper_end && last->end > last->start && !*last->module &&
	    !op_starts_with(name, "bpf_"))
		return name;
	/* It is not to be taken for a later address, which may be of another generation. */
	last->end = last->start;
	return period.generation == frame->generation &&
	                       bring_up_to_date(modules).generation == frame->generation
	               ? name
	               : NULL;
}

const char *op_modules_kept_name(struct op_modules *modules, const struct op_frame *frame)
{
	LOCKED(&modules->lock);
	const char *name = op_map_get(&modules->names, key_of(frame));

	return name && *name ? name : NULL;
}

static void keep_name(struct op_modules *modules, const struct op_frame *frame)
{
	struct op_kernel_function function = { 0 };
	const char *name = op_modules_name_now(modules, frame, &function);
	LOCKED(&modules->lock);
	char *copy = name ? op_arena_string(&modules->strings, name) : NULL;

	if (copy)
		op_map_put(&modules->names, key_of(frame), copy);
}

/* Returns false once nothing is left to do. The frame has no image if the list is to be read. */
static bool next_task(struct op_modules *modules, bool cancelled, struct op_frame *frame)
{
	LOCKED(&modules->lock);

	if (cancelled || (!modules->is_stale && !modules->unnamed.count)) {
		modules->busy_since = 0;
		return false;
	}
	*frame = modules->is_stale ? (struct op_frame){ 0 }
	                           : modules->unnamed.items[--modules->unnamed.count];
	return true;
}

static void run(struct op_work *job, bool cancelled)
{
	struct op_modules *modules = CONTAINER_OF(job, struct op_modules, job);

	for (struct op_frame frame; next_task(modules, cancelled, &frame);) {
		if (frame.image) {
			keep_name(modules, &frame);
			continue;
		}
		bring_up_to_date(modules);
		LOCKED(&modules->image->symbolizer->lock);

		op_symbolizer_announce(modules->image->symbolizer);
	}
	op_image_put(modules->image);
}

/* Needs the lock, which the job begins by taking. */
static void queue(struct op_modules *modules)
{
	if (!modules->busy_since &&
	    op_workqueue_submit(modules->image->symbolizer->workqueue,
	                        op_queue_key(OP_QUEUE_SYSTEM, 0), &modules->job)) {
		modules->busy_since = op_now();
		op_image_get(modules->image);
	}
}

/* Needs the lock. The counter is read once for all the samples that are drained together. */
static uint32_t generation_at(struct op_modules *modules, uint64_t time, uint64_t *queued_at)
{
	if (time > modules->current.to && !extend(modules)) {
		modules->is_stale = true;
		queue(modules);
		*queued_at = modules->busy_since;
		return GENERATION_UNCLEAR;
	}
	if (time >= modules->current.from)
		return modules->current.generation;
	return time >= modules->previous.from && time <= modules->previous.to
	               ? modules->previous.generation
	               : GENERATION_UNCLEAR;
}

static void name_soon(struct op_modules *modules, const struct op_frame *frame)
{
	if (frame->generation == modules->current.generation && modules->names.count < KEPT_MAX &&
	    !op_map_get(&modules->names, key_of(frame)) &&
	    op_map_put(&modules->names, key_of(frame), no_name) &&
	    OP_VECTOR_PUSH(&modules->unnamed, *frame))
		queue(modules);
}

static bool needs_date(const struct op_modules *modules, const struct op_frame *frame)
{
	return frame->image == modules->image && !is_proper(modules, frame);
}

bool op_modules_date(struct op_modules *modules, uint64_t time, struct op_stack_trace *trace,
                     uint64_t *queued_at)
{
	const struct op_frame *end = trace->frames + trace->count;
	struct op_frame *frame = trace->frames;

	while (frame < end && !needs_date(modules, frame))
		frame++;
	if (frame == end)
		return false;
	LOCKED(&modules->lock);
	const uint32_t generation = generation_at(modules, time, queued_at);

	for (; frame < end; frame++) {
		if (needs_date(modules, frame)) {
			frame->generation = generation;
			name_soon(modules, frame);
		}
	}
	return true;
}

int op_modules_new(struct op_modules **result, struct op_image *image)
{
	const struct op_kernel *kernel = image->symbolizer->kernel;
	AUTO_CLOSE int list = op_kernel_open(kernel, "/proc/modules", O_PATH);

	*result = NULL;
	if (list == -ENOENT)
		return 0;
	struct op_modules *modules = *result = malloc(sizeof(*modules));

	if (!modules)
		return -ENOMEM;
	*modules = (struct op_modules){
		.image = image,
		.counter = op_kernel_open(kernel, "/sys/kernel/uevent_seqnum", O_RDONLY),
		.job.run = run,
		.reading_lock = PTHREAD_MUTEX_INITIALIZER,
		.lock = PTHREAD_MUTEX_INITIALIZER,
	};
	bring_up_to_date(modules);
	modules->current.from = 0;
	return 0;
}

void op_modules_free(struct op_modules *modules)
{
	if (!modules)
		return;
	op_close(&modules->counter);
	free(modules->unnamed.items);
	op_map_free(&modules->names);
	op_arena_free(&modules->strings);
	free(modules);
}
