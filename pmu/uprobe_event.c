#include "pmu/uprobe_event.h"

#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>
#include <sys/file.h>
#include <sys/ioctl.h>
#include <sys/mman.h>

#include "base/bpf.h"
#include "base/file.h"
#include "base/thread.h"
#include "pmu/model.h"
#include "pmu/perf_open.h"

#define PROBE_PREFIX "p:" OP_UPROBE_GROUP "/"
#define REMOVAL_WAIT_NS NS_PER_SEC
/* ENOTSUPP, which x86 returns for an instruction that it cannot step over. */
#define KERNEL_ENOTSUPP 524

struct op_uprobe_event {
	char name[48]; /* empty until it is defined */
	int definitions;
	uint64_t id;
	/*
	 * An event that counts nothing. While it is open the kernel refuses to remove the
	 * definition, which tells other daemons that it is not stale.
	 */
	int anchor;
	int filter_anchor; /* another, as an event holds only one program; or -1 */
};

/* ---- Definitions */

/* O_TRUNC would remove every uprobe of the machine. */
static int open_definitions(int tracefs)
{
	const int fd = openat(tracefs, "uprobe_events", O_RDWR | O_APPEND | O_CLOEXEC);

	return fd < 0 ? op_negative(errno) : fd;
}

static int remove_definition(int definitions, const char *name)
{
	char command[128];

	snprintf(command, sizeof(command), "-:" OP_UPROBE_GROUP "/%.*s\n",
	         (int)MIN(strcspn(name, " "), 64), name);
	return op_write_all(definitions, command, strlen(command));
}

/* A daemon holds a shared lock while it has a definition without an anchor. */
static void remove_stale(int definitions)
{
	AUTO_TEXT struct op_text list = { 0 };

	if (flock(definitions, LOCK_EX | LOCK_NB) < 0)
		return;
	if (op_read_all(definitions, 64 * MIB, &list) == 0 && *op_text_string(&list))
		for (char *rest = list.data, *line; (line = strsep(&rest, "\n"));)
			if (op_starts_with(line, PROBE_PREFIX))
				remove_definition(definitions, line + strlen(PROBE_PREFIX));
	flock(definitions, LOCK_UN);
}

void op_uprobe_events_remove_stale(const struct op_pmu *pmu)
{
	AUTO_CLOSE int tracefs = op_tracefs_open(pmu, true, NULL);
	AUTO_CLOSE int definitions = tracefs < 0 ? tracefs : open_definitions(tracefs);

	if (definitions >= 0)
		remove_stale(definitions);
}

/* The file is named by its descriptor, because a definition's path cannot hold a blank or a #. */
static int define(struct op_uprobe_event *event, int tracefs, int file, uint64_t offset)
{
	char name[sizeof(event->name)];
	char text[160];
	int64_t id = 0;

	snprintf(name, sizeof(name), "pid%d_%" PRIu64, getpid(), op_now());
	snprintf(text, sizeof(text), PROBE_PREFIX "%s /proc/self/fd/%d:0x%" PRIx64 "\n", name, file,
	         offset);
	int result = op_write_all(event->definitions, text, strlen(text));

	if (result < 0)
		return result;
	memcpy(event->name, name, sizeof(name));
	snprintf(text, sizeof(text), "events/" OP_UPROBE_GROUP "/%s/id", name);
	result = op_read_number(tracefs, text, &id);
	event->id = (uint64_t)id;
	return result;
}

/* ---- The anchor */

/* return bpf_current_task_under_cgroup(cell, 0); for 0, the kernel drops the hit. */
static int attach_cgroup_filter(int anchor, int cgroup)
{
	AUTO_CLOSE int cell = op_bpf_new_cell(BPF_MAP_TYPE_CGROUP_ARRAY, sizeof(cgroup), 0);
	const int result = cell < 0 ? cell : op_bpf_access_cell(BPF_MAP_UPDATE_ELEM, cell, &cgroup);
	const struct bpf_insn code[] = {
		{ BPF_LD | BPF_DW, BPF_REG_1, BPF_PSEUDO_MAP_FD, 0, cell },
		{ 0 },
		{ BPF_ALU64 | BPF_MOV | BPF_K, BPF_REG_2, 0, 0, 0 },
		{ BPF_JMP | BPF_CALL, 0, 0, 0, BPF_FUNC_current_task_under_cgroup },
		{ BPF_JMP | BPF_EXIT, 0, 0, 0, 0 },
	};
	AUTO_CLOSE int filter =
		result < 0 ? result : op_bpf_load(BPF_PROG_TYPE_KPROBE, code, ARRAY_SIZE(code));

	if (filter < 0)
		return filter;
	return ioctl(anchor, PERF_EVENT_IOC_SET_BPF, filter) < 0 ? op_negative(errno) : 0;
}

struct anchoring {
	struct op_uprobe_event *event;
	struct op_uprobe_options options;
	int filter_result;
};

/* Runs on a thread that then ends: an event on a living one would keep the probe in the daemon. */
static void *open_anchor(void *argument)
{
	struct anchoring *anchoring = argument;
	struct op_uprobe_event *event = anchoring->event;
	const struct op_uprobe_options *options = &anchoring->options;
	const struct perf_event_attr attr = { .type = PERF_TYPE_TRACEPOINT,
		                              .config = event->id,
		                              .disabled = 1 };

	event->anchor = options->everywhere ? op_perf_open(&attr, -1, (int)options->cpu, -1, 0)
	                                    : op_perf_open(&attr, 0, -1, -1, 0);
	if (event->anchor < 0 || options->cgroup < 0)
		return NULL;
	event->filter_anchor = op_perf_open(&attr, 0, -1, -1, 0);
	anchoring->filter_result =
		event->filter_anchor < 0
			? event->filter_anchor
			: attach_cgroup_filter(event->filter_anchor, options->cgroup);
	return NULL;
}

/*
 * The kernel examines the instruction when it first sets the probe, and tells of a refusal only if
 * that happens in perf_event_open. So the daemon maps the page meanwhile, and never touches it.
 */
static int add_anchor(struct anchoring *anchoring, const struct op_pmu *pmu,
                      const struct op_evsel *evsel, int file, struct op_error *err)
{
	const uint64_t offset = evsel->attrs[0].attr.probe_offset;
	const size_t page_size = (size_t)getpagesize();
	void *page = mmap(NULL, page_size, PROT_READ, MAP_PRIVATE, file,
	                  (off_t)(offset - offset % page_size));
	pthread_t thread;

	if (page == MAP_FAILED)
		return op_fail_errno(err, "cannot map %.200s", evsel->path);
	const int result = op_thread_start(&thread, open_anchor, anchoring, err);

	if (result == 0)
		pthread_join(thread, NULL);
	munmap(page, page_size);
	if (result < 0)
		return result;
	const int code = -anchoring->event->anchor;

	if (code > 0)
		return op_pmu_explain(pmu, evsel, code == KERNEL_ENOTSUPP ? EOPNOTSUPP : code, err);
	if (anchoring->filter_result < 0)
		return op_fail_system(
			err, -anchoring->filter_result,
			"write the cgroup's processes to pids, and all to cgroup: the "
			"BPF filter that keeps a uprobe to a cgroup cannot be loaded");
	return 0;
}

/* ---- Creating and freeing */

static int set_up(struct anchoring *anchoring, const struct op_pmu *pmu,
                  const struct op_evsel *evsel, struct op_error *err)
{
	struct op_uprobe_event *event = anchoring->event;
	AUTO_CLOSE int file = op_uprobe_open_file(evsel->path, err);

	if (file < 0)
		return file;
	AUTO_CLOSE int tracefs = op_tracefs_open(pmu, true, err);

	if (tracefs < 0)
		return tracefs == -EACCES ? op_pmu_explain(pmu, evsel, EACCES, err) : tracefs;
	if ((event->definitions = open_definitions(tracefs)) < 0)
		return op_fail_system(err, -event->definitions,
		                      "cannot open uprobe_events in tracefs");
	remove_stale(event->definitions);
	while (flock(event->definitions, LOCK_SH) < 0)
		if (errno != EINTR)
			return op_fail_system(err, errno, "cannot lock uprobe_events in tracefs");

	int result = define(event, tracefs, file, evsel->attrs[0].attr.probe_offset);

	if (result < 0)
		return op_fail_system(err, -result, "cannot define %.100s in tracefs", evsel->name);
	result = add_anchor(anchoring, pmu, evsel, file, err);
	flock(event->definitions, LOCK_UN);
	return result;
}

int op_uprobe_event_new(struct op_uprobe_event **event, const struct op_pmu *pmu,
                        const struct op_evsel *evsel, struct op_uprobe_options options,
                        struct op_error *err)
{
	struct op_uprobe_event *made = malloc(sizeof(*made));

	if (!made)
		return op_fail_memory(err);
	*made = (struct op_uprobe_event){ .definitions = -1, .anchor = -1, .filter_anchor = -1 };

	const int result = set_up(&(struct anchoring){ made, options }, pmu, evsel, err);

	if (result < 0)
		op_uprobe_event_free(made);
	else
		*event = made;
	return result;
}

uint64_t op_uprobe_event_id(const struct op_uprobe_event *event)
{
	return event->id;
}

int op_uprobe_event_attach(const struct op_uprobe_event *event, int program)
{
	return ioctl(event->anchor, PERF_EVENT_IOC_SET_BPF, program) < 0 ? op_negative(errno) : 0;
}

void op_uprobe_event_free(struct op_uprobe_event *event)
{
	if (!event)
		return;
	op_close(&event->filter_anchor);
	op_close(&event->anchor);

	const uint64_t deadline = op_now() + REMOVAL_WAIT_NS;

	/* A task that is exiting can hold its copy of an event a moment longer. */
	while (event->name[0] && remove_definition(event->definitions, event->name) == -EBUSY &&
	       op_now() < deadline)
		usleep(1000);
	op_close(&event->definitions);
	free(event);
}
