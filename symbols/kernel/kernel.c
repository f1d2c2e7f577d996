#include "symbols/kernel/kernel.h"

#include <elf.h>
#include <fcntl.h>

#include "base/file.h"
#include "symbols/async.h"
#include "symbols/file.h"
#include "symbols/image_ops.h"
#include "symbols/kernel/bpf_lookup.h"
#include "symbols/kernel/kallsyms.h"

enum {
	CHUNK_BYTES = 16 << 10,
	NOTES_BYTES_MAX = 64 << 10,
	RETIRED_MAX = 4096,
};

enum lock_text_state {
	LOCK_TEXT_IDLE,
	LOCK_TEXT_PENDING,
	LOCK_TEXT_KNOWN,
};

struct op_kernel {
	/* Guards the first group. Held while reading, so a run's thread must not take it. */
	pthread_mutex_t lock;
	struct op_bpf_lookup query;
	bool query_tried;
	struct op_kallsyms table;
	int file; /* /proc/kallsyms, as far as it has been read; -1 before and after */
	struct op_text unread;
	uint64_t opened; /* when; 0 if it has not been */
	int failure;     /* of the last reading, as -errno */
	bool id_read;
	struct op_build_id id;

	_Atomic enum lock_text_state lock_text_state;
	struct op_work lock_text_job;
	struct op_symbolizer *symbolizer;
	struct op_range lock_text;
	uint64_t text_start;
	struct op_build_id lock_text_id;
};

/* One run's view of a kernel. */
struct kernel_image {
	struct op_image image;
	uint64_t made;
	bool recorded;
	struct op_build_id id;
	uint64_t text_start;
	uint64_t text_end;
	/* Guarded by the symbolizer's lock. */
	OP_VECTOR(struct retired {
		struct op_range range;
		const char *name;
	})
	retired;
	struct op_arena strings;
};

struct op_kernel *op_kernel_new(void)
{
	struct op_kernel *kernel = malloc(sizeof(*kernel));

	if (kernel)
		*kernel = (struct op_kernel){ PTHREAD_MUTEX_INITIALIZER,
			                      { .program = -1 },
			                      .file = -1 };
	return kernel;
}

static void forget_table(struct op_kernel *kernel)
{
	op_close(&kernel->file);
	op_text_free(&kernel->unread);
	op_kallsyms_free(&kernel->table);
	kernel->opened = 0;
}

void op_kernel_free(struct op_kernel *kernel)
{
	if (!kernel)
		return;
	op_bpf_lookup_close(&kernel->query);
	forget_table(kernel);
	free(kernel);
}

void op_kernel_forgo_queries(struct op_kernel *kernel)
{
	LOCKED(&kernel->lock);

	op_bpf_lookup_close(&kernel->query);
	kernel->query_tried = true;
}

/* Returns false at the end. A failure drops the table, as half of one would give wrong names. */
static bool read_more(struct op_kernel *kernel)
{
	struct op_text *unread = &kernel->unread;

	if (!kernel->opened) {
		kernel->opened = op_now();
		kernel->file = open("/proc/kallsyms", O_RDONLY | O_CLOEXEC);
		kernel->failure = kernel->file < 0 ? op_negative(errno) : 0;
	} else if (kernel->file < 0) {
		return false;
	}
	char *room = op_text_room(unread, CHUNK_BYTES);
	const ssize_t got = room ? TEMP_FAILURE_RETRY(read(kernel->file, room, CHUNK_BYTES)) : -1;
	struct op_cursor text = op_cursor_over(unread->data, unread->size + (size_t)MAX(got, 0));

	if (got < 0 || !op_kallsyms_add(&kernel->table, &text)) {
		if (!room || got >= 0)
			kernel->failure = -ENOMEM;
		forget_table(kernel);
		return false;
	}
	memmove(unread->data, text.at, text.left);
	unread->size = text.left;
	if (got && !kernel->table.hidden)
		return true;
	op_close(&kernel->file);
	return false;
}

static void read_text_start(struct op_kernel *kernel)
{
	while (!kernel->table.text_start && read_more(kernel))
		continue;
}

/* The kernel proper comes first and in order; modules and programs follow, and come and go. */
static const char *find_in_table(struct op_kernel *kernel, uint64_t address, uint64_t fresh_since)
{
	const struct op_kallsyms *table = &kernel->table;

	read_text_start(kernel);
	while (address >= table->text_start && !table->text_end && table->reached <= address &&
	       read_more(kernel))
		continue;
	if (address < table->text_start || (table->text_end && address >= table->text_end)) {
		if (kernel->file < 0 && kernel->opened < fresh_since)
			forget_table(kernel);
		while (read_more(kernel))
			continue;
	}
	return op_kallsyms_find(&kernel->table, address);
}

static struct op_build_id parse_notes(struct op_cursor notes)
{
	struct op_build_id id = { 0 };

	while (notes.left && !id.size) {
		const uint64_t name_size = op_cursor_u32(&notes);
		const uint64_t size = op_cursor_u32(&notes);
		const uint32_t type = op_cursor_u32(&notes);
		const uint8_t *name = op_cursor_take(&notes, (name_size + 3) / 4 * 4);
		const uint8_t *bytes = op_cursor_take(&notes, (size + 3) / 4 * 4);

		if (name && bytes && type == NT_GNU_BUILD_ID && size <= OP_BUILD_ID_MAX &&
		    name_size == sizeof(ELF_NOTE_GNU) && !memcmp(name, ELF_NOTE_GNU, name_size)) {
			id.size = (uint8_t)size;
			memcpy(id.bytes, bytes, size);
		}
	}
	return id;
}

static const struct op_build_id *our_id(struct op_kernel *kernel)
{
	AUTO_TEXT struct op_text notes = { 0 };

	if (!kernel->id_read &&
	    op_read_file(AT_FDCWD, "/sys/kernel/notes", NOTES_BYTES_MAX, &notes) == 0)
		kernel->id = parse_notes(op_cursor_over(notes.data, notes.size));
	kernel->id_read = true;
	return &kernel->id;
}

static struct kernel_image *kernel_image_of(const struct op_image *image)
{
	return CONTAINER_OF(image, struct kernel_image, image);
}

static bool is_recording_of(const struct kernel_image *view, const struct op_build_id *id)
{
	return id->size && view->text_start && op_build_ids_match(&view->id, id);
}

static void free_image(struct op_image *image)
{
	struct kernel_image *view = kernel_image_of(image);

	free(view->retired.items);
	op_arena_free(&view->strings);
	free(view);
}

static struct op_build_id build_id(const struct op_image *image)
{
	const struct kernel_image *view = kernel_image_of(image);

	if (view->recorded)
		return view->id;
	LOCKED(&view->image.symbolizer->kernel->lock);

	return *our_id(view->image.symbolizer->kernel);
}

void op_kernel_image_retire(struct op_image *image, const struct op_sideband *sideband)
{
	struct kernel_image *view = kernel_image_of(image);
	LOCKED(&view->image.symbolizer->lock);

	if (view->retired.count >= RETIRED_MAX)
		return;
	const struct retired code = { { sideband->map.start,
		                        sideband->map.start + sideband->map.size },
		                      op_arena_string(&view->strings, sideband->name) };

	(void)OP_VECTOR_PUSH(&view->retired, code);
}

static const struct retired *find_retired(const struct kernel_image *view, uint64_t address)
{
	for (size_t i = 0; i < view->retired.count; i++) {
		const struct retired *code = &view->retired.items[i];

		if (address >= code->range.start && address < code->range.end)
			return code;
	}
	return NULL;
}

/* Names one address of our kernel. `last` caches the function of the previous lookup. */
static const char *find_name(const struct kernel_image *view, uint64_t address,
                             struct op_kernel_function *last)
{
	struct op_kernel *kernel = view->image.symbolizer->kernel;

	if (!kernel->query_tried) {
		kernel->query_tried = true;
		op_bpf_lookup_open(&kernel->query);
	}
	if (last->name[0] && address >= last->start && address < last->end)
		return last->name;
	if (kernel->query.program >= 0 && op_bpf_lookup_address(&kernel->query, address, last) == 0)
		return last->name[0] ? last->name : NULL;
	return find_in_table(kernel, address, view->made);
}

/* Only the kernel proper is known to be the same; it may lie elsewhere after a restart. */
static const char *find_recorded_name(const struct kernel_image *view, uint64_t address)
{
	struct op_kernel *kernel = view->image.symbolizer->kernel;

	read_text_start(kernel);
	if (address < view->text_start || !kernel->table.text_start)
		return NULL;
	address += kernel->table.text_start - view->text_start;
	const char *name = find_in_table(kernel, address, 0);

	return kernel->table.text_end && address >= kernel->table.text_end ? NULL : name;
}

static enum op_cause why_unnamed(const struct op_kernel *kernel)
{
	if (kernel->table.hidden)
		return OP_CAUSE_KERNEL_HIDDEN;
	return op_shortage(kernel->failure) ?: OP_CAUSE_NO_KERNEL_SYMBOL;
}

static int symbolize(struct op_image *image, const struct op_symbolize_batch *batch)
{
	const struct kernel_image *view = kernel_image_of(image);
	const struct op_frame *frames = batch->frames;
	struct op_name *names = batch->names;
	struct op_kernel *kernel = view->image.symbolizer->kernel;
	struct op_kernel_function last = { 0 };
	const char *copy = "";
	LOCKED(&kernel->lock);
	const bool known = !view->recorded || is_recording_of(view, our_id(kernel));

	for (size_t i = 0; i < batch->count; i++) {
		const uint64_t address = frames[i].offset - (frames[i].role == OP_FRAME_RETURN);

		pthread_mutex_lock(&view->image.symbolizer->lock);
		const struct retired *retired = find_retired(view, address);
		const char *name = retired ? retired->name : NULL;

		pthread_mutex_unlock(&view->image.symbolizer->lock);
		if (!retired && known && frames[i].role != OP_FRAME_DATA)
			name = view->recorded ? find_recorded_name(view, address)
			                      : find_name(view, address, &last);
		if (!name) {
			names[i] = op_name_unknown(known ? why_unnamed(kernel)
			                                 : OP_CAUSE_OTHER_KERNEL);
			continue;
		}
		if (strcmp(copy, name) != 0 && !(copy = op_arena_string(batch->strings, name)))
			return -ENOMEM;
		names[i] = op_name_of(copy);
	}
	return 0;
}

static const struct op_image_ops kernel_image_ops = {
	.symbolize = symbolize,
	.build_id = build_id,
	.free = free_image,
};

struct op_image *op_kernel_image_new(struct op_symbolizer *symbolizer)
{
	struct kernel_image *view = malloc(sizeof(*view));

	if (!view)
		return NULL;
	*view = (struct kernel_image){ .made = op_now() };
	op_image_init(&view->image, &kernel_image_ops, symbolizer, OP_IMAGE_KERNEL, "[kernel]");
	return &view->image;
}

struct op_image *op_kernel_image_recorded(struct op_symbolizer *symbolizer,
                                          const struct op_sideband *sideband)
{
	struct op_image *image = op_kernel_image_new(symbolizer);

	if (!image)
		return NULL;
	struct kernel_image *view = kernel_image_of(image);

	view->recorded = true;
	view->id = sideband->map.build_id;
	/* perf names the mapping after a symbol, and puts that symbol's address in the offset. */
	if (!strcmp(sideband->name, "[kernel.kallsyms]_text"))
		view->text_start = sideband->map.offset;
	view->text_end = sideband->map.start + sideband->map.size;
	return image;
}

struct op_kernel_text op_image_kernel_text(const struct op_image *image)
{
	if (image->ops != &kernel_image_ops)
		return (struct op_kernel_text){ 0 };
	const struct kernel_image *view = kernel_image_of(image);
	struct op_kernel *kernel = image->symbolizer->kernel;

	if (view->recorded)
		return (struct op_kernel_text){ view->text_start, view->text_end };
	LOCKED(&kernel->lock);

	while (!kernel->table.text_end && read_more(kernel))
		continue;
	return (struct op_kernel_text){ kernel->table.text_start, kernel->table.text_end };
}

static void find_lock_text(struct op_work *job, bool cancelled)
{
	struct op_kernel *kernel = CONTAINER_OF(job, struct op_kernel, lock_text_job);
	const struct op_kallsyms *table = &kernel->table;

	pthread_mutex_lock(&kernel->lock);
	while (!cancelled && !table->lock_end && !table->text_end && read_more(kernel))
		continue;
	if (table->lock_start && table->lock_end)
		kernel->lock_text = (struct op_range){ table->lock_start, table->lock_end };
	kernel->text_start = table->text_start;
	kernel->lock_text_id = *our_id(kernel);
	if (kernel->query.program >= 0 || !kernel->query_tried)
		forget_table(kernel);
	pthread_mutex_unlock(&kernel->lock);
	LOCKED(&kernel->symbolizer->lock);

	kernel->lock_text_state = LOCK_TEXT_KNOWN;
	op_symbolizer_announce(kernel->symbolizer);
}

bool op_kernel_lock_text(struct op_image *image, struct op_range *range)
{
	const struct kernel_image *view = kernel_image_of(image);
	struct op_kernel *kernel = view->image.symbolizer->kernel;
	enum lock_text_state state = LOCK_TEXT_IDLE;

	*range = (struct op_range){ 0 };
	if (atomic_compare_exchange_strong(&kernel->lock_text_state, &state, LOCK_TEXT_PENDING)) {
		kernel->symbolizer = view->image.symbolizer;
		kernel->lock_text_job.run = find_lock_text;
		if (op_workqueue_submit(view->image.symbolizer->workqueue,
		                        op_queue_key(OP_QUEUE_SYSTEM, 0), &kernel->lock_text_job))
			return false;
		kernel->lock_text_state = LOCK_TEXT_IDLE;
		return true;
	}
	if (state == LOCK_TEXT_PENDING)
		return false;
	if (!view->recorded || is_recording_of(view, &kernel->lock_text_id)) {
		const uint64_t shift = view->recorded ? view->text_start - kernel->text_start : 0;

		*range = (struct op_range){ kernel->lock_text.start + shift,
			                    kernel->lock_text.end + shift };
	}
	return true;
}
