#include "proc/task.h"

#include <fcntl.h>
#include <inttypes.h>
#include <limits.h>
#include <stdio.h>
#include <sys/stat.h>

#include "base/error.h"
#include "base/file.h"
#include "base/scan.h"
#include "proc/thread_list.h"

/* The kernel gives the first pid namespace this inode number. */
#define FIRST_PID_NAMESPACE 0xeffffffcU

enum {
	NAME_BYTES = 48,
	STATUS_BYTES_MAX = 1 << 20, /* it lists the groups */
	MAPS_BYTES_MAX = 256 << 20,
	FLAG_KERNEL_THREAD = 0x200000,
};

/* Numbered as in proc(5). */
enum stat_field {
	STAT_STATE = 3,
	STAT_PARENT = 4,
	STAT_FLAGS = 9,
	STAT_THREADS = 20,
	STAT_START = 22,
	STAT_EXIT_SIGNAL = 38,
};

bool op_proc_parse_map(struct op_cursor line, struct op_mmap *map, struct op_text *path)
{
	*map = (struct op_mmap){ .start = op_scan_number(&line, 16) };
	op_scan_expect(&line, "-");
	const uint64_t end = op_scan_number(&line, 16);
	const uint8_t *access = op_cursor_take(&line, strlen(" r-xp"));

	map->offset = op_scan_number(&line, 16);
	map->major = (uint32_t)op_scan_number(&line, 16);
	op_scan_expect(&line, ":");
	map->minor = (uint32_t)op_scan_number(&line, 16);
	map->inode = op_scan_number(&line, 10);
	if (line.failed || !access || end <= map->start)
		return false;
	map->size = end - map->start;
	map->executable = access[3] == 'x';
	op_scan_blanks(&line);
	while (line.left) {
		const struct op_cursor plain = op_scan_until(&line, '\\');

		op_text_bytes(path, plain.at, plain.left);
		if (op_scan_word(&line, "\\012"))
			op_text_char(path, '\n');
		else if (op_scan_word(&line, "\\"))
			op_text_char(path, '\\');
	}
	return true;
}

static uint32_t last_number(struct op_cursor line)
{
	uint64_t last = 0;

	while (line.left)
		last = op_scan_number(&line, 10);
	return (uint32_t)last;
}

bool op_proc_parse_status(struct op_cursor text, struct op_proc_status *status)
{
	status->pid = 0;
	status->uid = UINT32_MAX;
	for (struct op_cursor line; op_scan_line(&text, &line);) {
		if (op_scan_word(&line, "Tgid:"))
			status->inner_pid = status->pid = last_number(line);
		else if (op_scan_word(&line, "Uid:"))
			status->uid = last_number(line);
		else if (op_scan_word(&line, "NStgid:"))
			status->inner_pid = last_number(line);
		else if (op_scan_word(&line, "Pid:") || op_scan_word(&line, "NSpid:"))
			status->inner_tid = last_number(line);
	}
	return status->pid;
}

bool op_proc_parse_stat(struct op_cursor text, struct op_proc_status *status)
{
	struct op_cursor fields[STAT_EXIT_SIGNAL + 1];

	op_scan_until(&text, '(');
	op_scan_expect(&text, "(");
	/* The name may hold anything. */
	const uint8_t *name_end = text.left ? memrchr(text.at, ')', text.left) : NULL;
	struct op_cursor name =
		op_cursor_split(&text, name_end ? (uint64_t)(name_end - text.at) : UINT64_MAX);

	op_scan_expect(&text, ")");
	for (size_t i = STAT_STATE; i < ARRAY_SIZE(fields); i++) {
		op_scan_expect(&text, " ");
		fields[i] = op_scan_until(&text, ' ');
	}
	memset(status->comm, 0, OP_COMM_MAX);
	op_cursor_copy(&name, status->comm, MIN(name.left, OP_COMM_MAX - 1));
	status->running = op_scan_word(&fields[STAT_STATE], "R");
	status->dead =
		op_scan_word(&fields[STAT_STATE], "Z") || op_scan_word(&fields[STAT_STATE], "X");
	status->parent = (uint32_t)op_scan_number(&fields[STAT_PARENT], 10);
	status->kernel_thread = op_scan_number(&fields[STAT_FLAGS], 10) & FLAG_KERNEL_THREAD;
	status->threads = (uint32_t)op_scan_number(&fields[STAT_THREADS], 10);
	status->start_ticks = op_scan_number(&fields[STAT_START], 10);
	status->leader = !op_scan_word(&fields[STAT_EXIT_SIGNAL], "-1");
	return !text.failed;
}

/* One process being read. Its folder stays that of the same task even if the pid is used again. */
struct reading {
	struct op_proc *proc;
	uint32_t contents;
	int folder;
	struct op_text text;
};

static int read_text(struct reading *reading, const char *name, size_t max, struct op_cursor *text)
{
	reading->text.size = 0;
	const int result = op_read_file(reading->folder, name, max, &reading->text);

	*text = op_cursor_over(reading->text.data, reading->text.size);
	return result;
}

static int read_status(struct reading *reading, const char *name, struct op_proc_status *status)
{
	struct op_cursor text;
	const int result = read_text(reading, name, STATUS_BYTES_MAX, &text);

	return result < 0 ? result : op_proc_parse_status(text, status) ? 0 : -EINVAL;
}

static int read_stat(struct reading *reading)
{
	struct op_cursor text;
	const int result = read_text(reading, "stat", STATUS_BYTES_MAX, &text);

	if (result < 0 || !op_proc_parse_stat(text, &reading->proc->status))
		return result < 0 ? result : -EINVAL;
	const uint64_t ticks = reading->proc->status.start_ticks;
	const uint64_t since_boot = ticks * (NS_PER_SEC / (uint64_t)sysconf(_SC_CLK_TCK));
	const uint64_t now = op_now();
	const uint64_t asleep = op_clock_ns(CLOCK_BOOTTIME) - now;

	reading->proc->started = since_boot > asleep ? since_boot - asleep : 0;
	return 0;
}

static int add_thread(struct op_proc *proc, uint32_t tid, const struct op_proc_status *status)
{
	struct op_proc_thread thread = { tid, status->inner_tid, .dead = status->dead };

	memcpy(thread.comm, status->comm, OP_COMM_MAX);
	if (!proc->live_tid && !thread.dead)
		proc->live_tid = tid;
	return OP_VECTOR_PUSH(&proc->threads, thread) ? 0 : -ENOMEM;
}

static int read_thread(struct reading *reading, uint32_t tid, struct op_proc_status *status)
{
	char name[NAME_BYTES];
	struct op_cursor text;

	snprintf(name, sizeof(name), "task/%" PRIu32 "/comm", tid);
	const int result = read_text(reading, name, STATUS_BYTES_MAX, &text);

	if (result == 0 && text.left)
		memcpy(status->comm, text.at, MIN(text.left, OP_COMM_MAX) - 1);
	snprintf(name, sizeof(name), "task/%" PRIu32 "/status", tid);
	return result == 0 && (reading->contents & OP_PROC_IDS) ? read_status(reading, name, status)
	                                                        : result;
}

static int read_threads(struct reading *reading)
{
	struct op_proc *proc = reading->proc;
	int result = add_thread(proc, proc->tid, &proc->status);

	if (result < 0 || proc->status.threads <= 1)
		return result;
	AUTO_CLOSE int fd = openat(reading->folder, "task", O_RDONLY | O_DIRECTORY | O_CLOEXEC);
	AUTO_CLOSEDIR DIR *folder = fd < 0 ? NULL : fdopendir(fd);

	if (!folder)
		return op_negative(errno);
	op_take_fd(&fd);
	AUTO_THREAD_LIST struct op_thread_list list = { 0 };

	result = op_thread_list_read(&list, folder);
	for (size_t i = 0; result == 0 && i < list.tids.count; i++) {
		const uint32_t tid = list.tids.items[i];
		struct op_proc_status status = { 0 };

		if (tid != proc->tid && read_thread(reading, tid, &status) == 0)
			result = add_thread(proc, tid, &status);
	}
	return result;
}

/* A leader that has exited has no mappings; looking into the folder of threads costs more. */
static void name_of_living(const struct op_proc *proc, const char *name, char path[NAME_BYTES])
{
	if (proc->live_tid == proc->tid)
		snprintf(path, NAME_BYTES, "%s", name);
	else
		snprintf(path, NAME_BYTES, "task/%" PRIu32 "/%s", proc->live_tid, name);
}

static int read_link(const struct reading *reading, const char *name, char target[PATH_MAX])
{
	char path[NAME_BYTES];

	name_of_living(reading->proc, name, path);
	const ssize_t size = readlinkat(reading->folder, path, target, PATH_MAX - 1);

	target[MAX(size, 0)] = '\0';
	return size < 0 ? op_negative(errno) : 0;
}

/*
 * The maps file has paths from our root, where the process's root lies below it. Of a file that
 * the process can no longer reach, only the last part is its own to know.
 */
static const char *as_seen_inside(const char *path, const char *root)
{
	const size_t length = strlen(root);

	if (path[0] != '/' || length <= 1)
		return path;
	if (!strncmp(path, root, length) && path[length] == '/')
		return path + length;
	return strrchr(path, '/') + (strrchr(path, '/') != path);
}

/*
 * Whether anonymous code lies in a hole among a file's mappings. A program leaves that when it
 * copies its code to huge pages.
 */
static bool is_copied_code(const struct op_mmap *below, const struct op_mmap *code,
                           const struct op_mmap *above)
{
	return code->executable &&
	       (code->start == below->start + below->size ||
	        above->start == code->start + code->size) &&
	       below->inode && below->inode == above->inode && below->major == above->major &&
	       below->minor == above->minor &&
	       above->offset - below->offset == above->start - below->start;
}

static int read_maps(struct reading *reading)
{
	struct op_proc *proc = reading->proc;
	AUTO_TEXT struct op_text path = { 0 };
	char name[NAME_BYTES];
	char root[PATH_MAX];
	char program[PATH_MAX];
	struct op_mmap below = { 0 }, last = { 0 }; /* the two lines before */
	struct op_mmap header = { 0 };              /* the last line with the start of a file */
	bool last_is_anonymous = false;
	struct op_cursor text;

	name_of_living(proc, "maps", name);
	int result = read_text(reading, name, MAPS_BYTES_MAX, &text);

	/* With CAP_PERFMON, newer kernels show the maps but not the root that their paths need. */
	if (result == 0 && text.left)
		result = read_link(reading, "root", root);
	proc->maps_denied = result == -EACCES;
	if (result < 0 || !text.left)
		return proc->maps_denied ? 0 : result;
	read_link(reading, "exe", program);
	for (struct op_cursor line; op_scan_line(&text, &line);) {
		struct op_proc_map entry = { 0 };

		path.size = 0;
		if (!op_proc_parse_map(line, &entry.map, &path))
			continue;
		if (entry.map.inode && !entry.map.offset)
			header = entry.map;
		if (entry.map.inode == header.inode && entry.map.minor == header.minor)
			entry.map.header = header.start;
		const char *whole = op_text_string(&path);
		const bool wanted = entry.map.executable || (reading->contents & OP_PROC_DATA);
		const bool copied = last_is_anonymous && is_copied_code(&below, &last, &entry.map);

		if (wanted || copied) {
			entry.is_exe = !strcmp(whole, program);
			entry.path = op_arena_string(&proc->strings, as_seen_inside(whole, root));
			if (path.failed || !entry.path)
				return -ENOMEM;
		}
		if (copied) {
			struct op_proc_map *code = &proc->maps.items[proc->maps.count - 1];

			*code = entry;
			code->map.start = last.start;
			code->map.size = last.size;
			code->map.offset = below.offset + (last.start - below.start);
			code->map.executable = true;
		}
		entry.is_exe &= entry.map.executable;
		if (wanted && !OP_VECTOR_PUSH(&proc->maps, entry))
			return -ENOMEM;
		below = last;
		last = entry.map;
		last_is_anonymous = !*whole || op_starts_with(whole, "/anon_hugepage");
	}
	return 0;
}

static bool thread_has_gone(const struct op_proc *proc, int result)
{
	return result == -ENOENT || result == -ESRCH || (result == 0 && !proc->maps.count);
}

/* The thread through which the mappings are read may exit first. The newest has longest to go. */
static int read_maps_of_any_thread(struct reading *reading)
{
	struct op_proc *proc = reading->proc;
	int result = read_maps(reading);

	for (size_t i = proc->threads.count; i > 1 && thread_has_gone(proc, result); i--) {
		proc->live_tid = proc->threads.items[i - 1].tid;
		result = read_maps(reading);
	}
	/* The process has not gone with them, if it has others by now. */
	if ((result == -ENOENT || result == -ESRCH) && read_stat(reading) == 0 &&
	    proc->status.threads > 1)
		return -EAGAIN;
	return result;
}

int op_proc_read(struct op_proc *proc, uint32_t tid, uint32_t contents)
{
	char path[NAME_BYTES];

	snprintf(path, sizeof(path), "/proc/%" PRIu32, tid);
	AUTO_CLOSE int folder = open(path, O_PATH | O_DIRECTORY | O_CLOEXEC);
	struct reading reading = { proc, contents, folder };
	int result = folder < 0 ? op_negative(errno) : read_stat(&reading);

	proc->tid = tid;
	if (result == 0 && (contents & OP_PROC_IDS))
		result = read_status(&reading, "status", &proc->status);
	if (result == 0 && (contents & OP_PROC_THREADS))
		result = proc->status.leader ? read_threads(&reading) : -ESRCH;
	if (result == 0 && (contents & OP_PROC_CODE) && proc->live_tid &&
	    !proc->status.kernel_thread)
		result = read_maps_of_any_thread(&reading);
	op_text_free(&reading.text);
	return result;
}

void op_proc_free(struct op_proc *proc)
{
	free(proc->threads.items);
	free(proc->maps.items);
	op_arena_free(&proc->strings);
	*proc = (struct op_proc){ 0 };
}

int64_t op_own_pid_namespace(void)
{
	struct stat own;

	if (stat("/proc/self/ns/pid", &own) < 0)
		return op_negative(errno);
	return own.st_ino == FIRST_PID_NAMESPACE ? 0 : (int64_t)own.st_ino;
}
