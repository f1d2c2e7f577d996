#include "sources/threads/procfs.h"

#include <fcntl.h>
#include <stdio.h>

#include "base/error.h"
#include "base/file.h"
#include "base/scan.h"
#include "proc/task.h"
#include "proc/thread_list.h"

enum {
	SYSCALL_ARGUMENTS = 6,
};

struct reading {
	struct op_thread_choice choice;
	int folder; /* /proc/PID/task */
	struct op_text text;
	struct op_text names;
	bool stack_refused;
};

bool op_thread_parse_status(struct op_cursor text, struct op_thread_view *view)
{
	struct op_proc_status status = { 0 };

	if (!op_proc_parse_status(text, &status))
		return false;
	view->inner_pid = status.inner_pid;
	view->inner_tid = status.inner_tid;
	for (struct op_cursor line; op_scan_line(&text, &line);) {
		if (op_scan_word(&line, "State:\t") && line.left)
			view->state = (char)(*line.at == 'X' ? 'Z' : *line.at);
		else if (op_scan_word(&line, "voluntary_ctxt_switches:") ||
		         op_scan_word(&line, "nonvoluntary_ctxt_switches:"))
			view->switches += op_scan_number(&line, 10);
	}
	view->on_cpu = view->state == 'R';
	return view->state;
}

static uint64_t scan_hex(struct op_cursor *text)
{
	op_scan_expect(text, " 0x");
	return op_scan_number(text, 16);
}

bool op_thread_parse_syscall(struct op_cursor text, struct op_thread_view *view)
{
	uint64_t arguments[SYSCALL_ARGUMENTS] = { 0 };

	if (op_scan_word(&text, "running")) {
		view->state = 'R';
		view->on_cpu = true;
		return true;
	}
	const bool in_none = op_scan_word(&text, "-");
	const uint64_t number = op_scan_number(&text, 10);

	for (size_t i = 0; i < SYSCALL_ARGUMENTS && !in_none; i++)
		arguments[i] = scan_hex(&text);
	const uint64_t sp = scan_hex(&text);
	const uint64_t pc = scan_hex(&text);

	if (text.failed || number > INT32_MAX)
		return false;
	if (!pc)
		return true;
	view->syscall = in_none ? -1 : (int32_t)number;
	memcpy(view->arguments, arguments, sizeof(view->arguments));
	op_thread_view_place(view, pc, sp);
	view->known = OP_REGISTERS_SP_AND_PC;
	/* The file does not tell, but a 64-bit program's stack or libraries lie higher. */
	view->is_32_bit = sizeof(void *) == sizeof(uint64_t) && (sp | pc) <= UINT32_MAX;
	return true;
}

void op_thread_parse_stack(struct op_cursor text, struct op_text *names)
{
	for (struct op_cursor line; op_scan_line(&text, &line);) {
		op_scan_until(&line, ' ');
		op_scan_blanks(&line);

		const struct op_cursor name = op_scan_until(&line, '+');

		/* Code without a name is shown by its address, and without an offset. */
		if (line.left)
			op_text_bytes(names, name.at, name.left);
		else
			op_text_add(names, "[unknown]");
		op_text_char(names, '\n');
	}
}

static int read_text(struct reading *reading, uint32_t tid, const char *name,
                     struct op_cursor *text)
{
	char path[32];

	snprintf(path, sizeof(path), "%u/%s", tid, name);
	reading->text.size = 0;

	const int result = op_read_file(reading->folder, path, MIB, &reading->text);

	*text = op_cursor_over(reading->text.data, result < 0 ? 0 : reading->text.size);
	return result;
}

/* `stack` is for root. Others get the innermost function. */
static const char *read_kernel_names(struct reading *reading, uint32_t tid)
{
	struct op_cursor text;

	reading->names.size = 0;
	if (!reading->stack_refused && read_text(reading, tid, "stack", &text) == 0) {
		op_thread_parse_stack(text, &reading->names);
		return op_text_string(&reading->names);
	}
	reading->stack_refused = true;
	if (read_text(reading, tid, "wchan", &text) < 0 || !text.left || *text.at == '0')
		return NULL;
	op_text_bytes(&reading->names, text.at, text.left);
	op_text_char(&reading->names, '\n');
	return op_text_string(&reading->names);
}

static int read_thread(struct reading *reading, uint32_t tid, op_thread_visitor *visit,
                       void *context)
{
	struct op_thread_view view = { .tid = tid, .syscall = -1 };
	struct op_cursor text;
	int result = read_text(reading, tid, "status", &text);

	if (result < 0)
		return result == -ENOENT || result == -ESRCH ? 0 : result;
	if (!op_thread_parse_status(text, &view))
		return 0;
	if (reading->choice.switches_only)
		return visit(context, &view);
	if (read_text(reading, tid, "comm", &text) == 0 && text.left)
		memcpy(view.comm, text.at, MIN(text.left, OP_COMM_MAX) - 1);
	if ((result = read_text(reading, tid, "syscall", &text)) == 0)
		op_thread_parse_syscall(text, &view);
	view.refused = view.state != 'Z' && (result == -EACCES || result == -EPERM);
	if (!view.on_cpu)
		view.kernel_names = read_kernel_names(reading, tid);
	return visit(context, &view);
}

int op_thread_procfs_read(struct op_thread_choice choice, op_thread_visitor *visit, void *context)
{
	char path[32];

	snprintf(path, sizeof(path), "/proc/%u/task", choice.pid);
	AUTO_CLOSEDIR DIR *folder = opendir(path);

	if (!folder)
		return errno == ENOENT || errno == ESRCH ? 0 : op_negative(errno);
	struct reading reading = { choice, dirfd(folder) };
	AUTO_THREAD_LIST struct op_thread_list list = { 0 };
	int result = choice.tid ? read_thread(&reading, choice.tid, visit, context)
	                        : op_thread_list_read(&list, folder);

	for (size_t i = 0; result == 0 && i < list.tids.count; i++)
		result = read_thread(&reading, list.tids.items[i], visit, context);
	op_text_free(&reading.text);
	op_text_free(&reading.names);
	return result;
}
