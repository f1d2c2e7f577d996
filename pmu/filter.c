/* A tracepoint's fields and its filter. */
#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <sys/ioctl.h>
#include <sys/stat.h>

#include "base/file.h"
#include "pmu/filter_text.h"
#include "pmu/model.h"
#include "pmu/perf_open.h"
#include "pmu/trace_format.h"

#define ENTRY_FOLDER "syscalls/sys_enter_"

static int load_format(const struct op_pmu *pmu, struct op_evsel *evsel, struct op_error *err)
{
	AUTO_CLOSE int root = op_tracefs_open(pmu, false, err);
	AUTO_TEXT struct op_text text = { 0 };
	char path[PATH_MAX];
	int64_t id = 0;

	if (root < 0)
		return root;
	snprintf(path, sizeof(path), "events/%s/format", evsel->path);
	const int result = op_read_file(root, path, 256 * KIB, &text);

	if (result < 0)
		return op_fail_system(err, -result, "cannot read %.200s in tracefs", path);
	if (!op_trace_format_parse(&evsel->format, op_text_string(&text), text.size))
		return op_fail_memory(err);
	if (op_starts_with(evsel->path, ENTRY_FOLDER)) {
		snprintf(path, sizeof(path), "events/syscalls/sys_exit_%s/id",
		         evsel->path + strlen(ENTRY_FOLDER));
		op_read_number(root, path, &id);
		evsel->exit_tracepoint = (uint64_t)id;
	}
	return 0;
}

static int rewrite_filter(const struct op_pmu *pmu, struct op_evsel *evsel, struct op_error *err)
{
	if (!op_starts_with(evsel->path, ENTRY_FOLDER) || !evsel->filter[0])
		return 0;
	AUTO_TEXT struct op_text text = { 0 };
	struct op_evsel with_fields = *evsel;
	int result = load_format(pmu, &with_fields, err);

	if (result < 0 ||
	    (result = op_filter_rewrite(&text, evsel->filter, &with_fields.format, err)) < 0)
		return result;
	if (text.size >= sizeof(evsel->filter))
		return op_fail(
			err, EINVAL,
			"the filter is over the kernel's %zu bytes once its 32-bit arguments "
			"are compared bit by bit; shorten it",
			sizeof(evsel->filter) - 1);
	memcpy(evsel->filter, op_text_string(&text), text.size + 1);
	return 0;
}

int op_setup_tracepoint(struct op_setup *setup, struct op_error *err)
{
	struct op_evsel *evsel = setup->evsel;
	struct perf_event_attr *attr = &setup->pmu_attr->attr;

	if (evsel->class != OP_EVENT_TRACEPOINT && setup->setting->filter[0])
		return op_fail(
			err, EINVAL,
			"%.100s is not a tracepoint, so it has no fields; write an empty line "
			"to filter",
			evsel->name);
	memcpy(evsel->filter, setup->setting->filter, sizeof(setup->setting->filter));
	if (evsel->class != OP_EVENT_TRACEPOINT)
		return 0;
	int result = rewrite_filter(setup->pmu, evsel, err);

	if (result == 0 && op_evsel_samples(evsel))
		result = load_format(setup->pmu, evsel, err);
	if (result < 0 || !evsel->format.count)
		return result;
	attr->sample_type |= PERF_SAMPLE_RAW;
	/* Some users may sample a tracepoint, and yet not see its data. */
	if (geteuid() != 0 && op_evsel_try(evsel, setup->pmu_attr) == -EPERM) {
		attr->sample_type &= ~(uint64_t)PERF_SAMPLE_RAW;
		evsel->format.count = 0;
	}
	return 0;
}

int op_evsel_set_filter(const struct op_evsel *evsel, int fd)
{
	return evsel->filter[0] && ioctl(fd, PERF_EVENT_IOC_SET_FILTER, evsel->filter) < 0
	               ? op_negative(errno)
	               : 0;
}

/*
 * perf_event gives only an errno. tracefs gives the reason, in the file that a filter is written
 * to; that of a short-lived instance, so that no tracer's own filter is replaced.
 */
static void ask_for_reason(int root, const struct op_evsel *evsel, struct op_text *answer)
{
	char instance[64];
	char path[PATH_MAX];

	snprintf(instance, sizeof(instance), "instances/oprofilefs-%d-%d", getpid(), gettid());
	snprintf(path, sizeof(path), "%s/events/%s/filter", instance, evsel->path);
	if (mkdirat(root, instance, 0700) < 0)
		return;
	int file = openat(root, path, O_WRONLY | O_CLOEXEC);
	const bool refused = file >= 0 && write(file, evsel->filter, strlen(evsel->filter)) < 0;

	op_close(&file);
	if (refused)
		op_read_file(root, path, 64 * KIB, answer);
	unlinkat(root, instance, AT_REMOVEDIR);
}

int op_pmu_explain_filter(const struct op_pmu *pmu, const struct op_evsel *evsel, int code,
                          struct op_error *err)
{
	static const char key[] = "\nparse_error: ";
	AUTO_CLOSE int root = op_tracefs_open(pmu, true, NULL);
	AUTO_TEXT struct op_text answer = { 0 };
	AUTO_TEXT struct op_text names = { 0 };
	struct op_evsel with_fields = *evsel;

	if (root >= 0)
		ask_for_reason(root, evsel, &answer);
	const char *found = strstr(op_text_string(&answer), key);
	const char *reason = found ? found + strlen(key) : strerror(code);

	load_format(pmu, &with_fields, NULL);
	for (uint32_t i = 0; i < with_fields.format.count; i++)
		op_text_printf(&names, "%s%s", i ? ", " : "", with_fields.format.fields[i].name);
	return op_fail(err, EINVAL,
	               "the kernel refuses the filter: %.*s; the fields of %.100s are %s",
	               (int)strcspn(reason, "\n"), reason, evsel->name,
	               names.size ? op_text_string(&names) : "common_pid and cpu");
}

int op_pmu_probe_filter(const struct op_pmu *pmu, const struct op_evsel *evsel,
                        struct op_error *err)
{
	if (!evsel->filter[0])
		return 0;
	struct perf_event_attr attr = evsel->attrs[0].attr;

	attr.disabled = 1;
	AUTO_CLOSE int fd = op_perf_open(&attr, 0, -1, -1, 0);
	const int result = fd < 0 ? 0 : op_evsel_set_filter(evsel, fd);

	return result < 0 ? op_pmu_explain_filter(pmu, evsel, -result, err) : 0;
}
