#include "symbols/kernel/running.h"

#include <elf.h>
#include <fcntl.h>
#include <inttypes.h>
#include <limits.h>
#include <stdio.h>

#include "base/file.h"
#include "symbols/async.h"
#include "symbols/kernel/kallsyms.h"

enum {
	CHUNK_BYTES = 16 << 10,
	NOTES_BYTES_MAX = 64 << 10,
};

enum lock_text_state {
	LOCK_TEXT_IDLE,
	LOCK_TEXT_PENDING,
	LOCK_TEXT_KNOWN,
};

struct op_kernel {
	pthread_mutex_t lock; /* guards the first group */
	struct op_bpf_lookup query;
	bool query_tried;
	/* By the start of a function of the kernel proper: that of the first with its name. */
	struct op_map firsts;
	struct op_kallsyms table;
	int file; /* /proc/kallsyms, as far as it has been read; negative before and after */
	struct op_text unread;
	uint64_t opened; /* when; 0 if it has not been */
	int failure;     /* of the last reading, as -errno */
	bool id_read;
	struct op_build_id id;

	const char *root;
	_Atomic enum lock_text_state lock_text_state;
	struct op_work lock_text_job;
	struct op_symbolizer *symbolizer;
	struct op_kernel_locks locks;
};

struct op_kernel *op_kernel_new(void)
{
	struct op_kernel *kernel = malloc(sizeof(*kernel));

	if (kernel)
		*kernel = (struct op_kernel){ PTHREAD_MUTEX_INITIALIZER,
			                      { .program = -1, .finder = -1 },
			                      .file = -1,
			                      .root = "" };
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
	op_map_free(&kernel->firsts);
	free(kernel);
}

void op_kernel_forgo_queries(struct op_kernel *kernel)
{
	LOCKED(&kernel->lock);

	op_bpf_lookup_close(&kernel->query);
	kernel->query_tried = true;
}

void op_kernel_set_root(struct op_kernel *kernel, const char *root)
{
	op_kernel_forgo_queries(kernel);
	kernel->root = root;
}

int op_kernel_open(const struct op_kernel *kernel, const char *path, int flags)
{
	char whole[PATH_MAX];

	snprintf(whole, sizeof(whole), "%s%s", kernel->root, path);
	const int fd = open(whole, flags | O_CLOEXEC);

	return fd < 0 ? op_negative(errno) : fd;
}

/* Returns false at the end. A failure drops the table, as half of one would give wrong names. */
static bool read_more(struct op_kernel *kernel)
{
	struct op_text *unread = &kernel->unread;

	if (!kernel->opened) {
		kernel->opened = op_now();
		kernel->file = op_kernel_open(kernel, "/proc/kallsyms", O_RDONLY);
		kernel->failure = MIN(kernel->file, 0);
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
static const struct op_kallsym *find_in_table(struct op_kernel *kernel, uint64_t address,
                                              uint64_t fresh_since)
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

static void open_query(struct op_kernel *kernel)
{
	if (!kernel->query_tried)
		op_bpf_lookup_open(&kernel->query);
	kernel->query_tried = true;
}

static uint64_t text_start(struct op_kernel *kernel)
{
	uint64_t start;

	if (op_bpf_lookup_name(&kernel->query, "_text", &start) == 0 && start)
		return start;
	read_text_start(kernel);
	return kernel->table.text_start;
}

/* Returns where a module is loaded, or 0. Programs and trampolines are in none. */
static uint64_t module_start(const struct op_kernel *kernel, const char *name)
{
	AUTO_TEXT struct op_text list = { 0 };
	AUTO_CLOSE int fd = op_kernel_open(kernel, "/proc/modules", O_RDONLY);

	if (fd < 0 || op_read_all(fd, OP_MODULE_LIST_BYTES_MAX, &list) < 0)
		return 0;
	struct op_cursor text = op_cursor_over(list.data, list.size);

	for (struct op_module module; op_module_next(&text, &module);)
		if (!strcmp(module.name, name))
			return module.start;
	return 0;
}

/* Of static functions with one name, the first keeps it. An offset tells nothing of addresses. */
static void add_offset(struct op_kernel *kernel, struct op_kernel_function *function)
{
	const uint64_t base =
		*function->module ? module_start(kernel, function->module) : text_start(kernel);
	const size_t length = strlen(function->name);

	/* A module's code for starting lies apart from the rest. */
	if (base && function->start - base <= UINT32_MAX)
		snprintf(function->name + length, sizeof(function->name) - length,
		         " (%s+0x%" PRIx64 ")", function->module, function->start - base);
	else if (base)
		snprintf(function->name + length, sizeof(function->name) - length, " (%s)",
		         function->module);
}

/* Finds the first function of this one's name, or 0, which takes the kernel ten microseconds. */
static bool find_first(struct op_kernel *kernel, const struct op_kernel_function *function,
                       uint64_t *first)
{
	*first = *function->module ? 0 : (uintptr_t)op_map_get(&kernel->firsts, function->start);
	if (*first)
		return true;
	if (op_bpf_lookup_name(&kernel->query, function->name, first) < 0)
		return false;
	/* BPF programs come and go, but are never found by name. */
	if (*first && !*function->module)
		op_map_put(&kernel->firsts, function->start, (void *)(uintptr_t)*first);
	return true;
}

/* Returns whether a function before this one has its name. */
static bool look_up(struct op_kernel *kernel, uint64_t address, uint64_t fresh_since,
                    struct op_kernel_function *function)
{
	const bool asked = kernel->query.program >= 0 &&
	                   op_bpf_lookup_address(&kernel->query, address, function) == 0;
	uint64_t first;

	if (asked && !*function->name)
		return false;
	if (asked && find_first(kernel, function, &first))
		return first && first != function->start;
	const struct op_kallsym *symbol = find_in_table(kernel, address, fresh_since);

	if (asked)
		return symbol && symbol->address == function->start && symbol->is_namesake;
	*function->name = '\0';
	if (!symbol)
		return false;
	function->start = symbol->address;
	function->end = symbol->address; /* the table has no sizes */
	snprintf(function->name, sizeof(function->name), "%s",
	         op_kallsym_name(&kernel->table, symbol));
	snprintf(function->module, sizeof(function->module), "%s",
	         op_kallsym_module(&kernel->table, symbol));
	return symbol->is_namesake;
}

const char *op_kernel_name(struct op_kernel *kernel, uint64_t address, uint64_t fresh_since,
                           struct op_kernel_function *last)
{
	if (*last->name && address >= last->start && address < last->end)
		return last->name;
	LOCKED(&kernel->lock);

	open_query(kernel);
	if (look_up(kernel, address, fresh_since, last))
		add_offset(kernel, last);
	return *last->name ? last->name : NULL;
}

enum op_cause op_kernel_why_unnamed(struct op_kernel *kernel)
{
	LOCKED(&kernel->lock);

	if (kernel->table.hidden)
		return OP_CAUSE_KERNEL_HIDDEN;
	return op_shortage(kernel->failure) ?: OP_CAUSE_NO_KERNEL_SYMBOL;
}

struct op_range op_kernel_proper(struct op_kernel *kernel)
{
	LOCKED(&kernel->lock);
	uint64_t end;

	open_query(kernel);
	if (op_bpf_lookup_name(&kernel->query, "_etext", &end) < 0 || !end) {
		while (!kernel->table.text_end && read_more(kernel))
			continue;
		end = kernel->table.text_end;
	}
	return (struct op_range){ text_start(kernel), end };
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

struct op_build_id op_kernel_build_id(struct op_kernel *kernel)
{
	LOCKED(&kernel->lock);

	return *our_id(kernel);
}

static void find_lock_text(struct op_work *job, bool cancelled)
{
	struct op_kernel *kernel = CONTAINER_OF(job, struct op_kernel, lock_text_job);
	const struct op_kallsyms *table = &kernel->table;

	pthread_mutex_lock(&kernel->lock);
	while (!cancelled && !table->lock_end && !table->text_end && read_more(kernel))
		continue;
	if (table->lock_start && table->lock_end)
		kernel->locks.text = (struct op_range){ table->lock_start, table->lock_end };
	kernel->locks.kernel_start = table->text_start;
	kernel->locks.id = *our_id(kernel);
	if (kernel->query.finder >= 0 || !kernel->query_tried)
		forget_table(kernel);
	pthread_mutex_unlock(&kernel->lock);
	LOCKED(&kernel->symbolizer->lock);

	kernel->lock_text_state = LOCK_TEXT_KNOWN;
	op_symbolizer_announce(kernel->symbolizer);
}

bool op_kernel_find_locks(struct op_symbolizer *symbolizer, struct op_kernel_locks *locks)
{
	struct op_kernel *kernel = symbolizer->kernel;
	enum lock_text_state state = LOCK_TEXT_IDLE;

	*locks = (struct op_kernel_locks){ 0 };
	if (atomic_compare_exchange_strong(&kernel->lock_text_state, &state, LOCK_TEXT_PENDING)) {
		kernel->symbolizer = symbolizer;
		kernel->lock_text_job.run = find_lock_text;
		if (op_workqueue_submit(symbolizer->workqueue, op_queue_key(OP_QUEUE_SYSTEM, 0),
		                        &kernel->lock_text_job))
			return false;
		kernel->lock_text_state = LOCK_TEXT_IDLE;
		return true;
	}
	if (state == LOCK_TEXT_KNOWN)
		*locks = kernel->locks;
	return state == LOCK_TEXT_KNOWN;
}
