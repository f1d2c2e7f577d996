/* Events tied to an address: breakpoints and uprobes. */
#include <ctype.h>
#include <fcntl.h>
#include <inttypes.h>
#include <linux/hw_breakpoint.h>
#include <stdio.h>
#include <sys/stat.h>

#include "base/parse.h"
#include "pmu/model.h"

#define BREAKPOINT_FORM "write mem:ADDRESS[/LENGTH][:ACCESS], such as mem:0x404040/8:w"

int op_breakpoint_parse(char *spelling, struct op_parsed_event *event, struct op_error *err)
{
	static const char *const accesses[] = { "r", "w", "rw", "wr", "x", NULL };
	static const uint32_t types[] = { HW_BREAKPOINT_R, HW_BREAKPOINT_W, HW_BREAKPOINT_RW,
		                          HW_BREAKPOINT_RW, HW_BREAKPOINT_X };
	char *access_text = spelling;
	char *length_text = strsep(&access_text, ":");
	const char *address_text = strsep(&length_text, "/");
	const int access = op_parse_keyword(access_text ? access_text : "rw", accesses, NULL);
	uint64_t address;
	uint64_t length = HW_BREAKPOINT_LEN_4;

	if (op_parse_number(address_text, 0, UINT64_MAX, &address, NULL) < 0)
		return op_fail(err, EINVAL, "not an address; " BREAKPOINT_FORM);
	if (access < 0)
		return op_fail(err, EINVAL, "the access is not r, w, rw or x; " BREAKPOINT_FORM);
	if (length_text) {
		if (op_parse_number(length_text, 1, 8, &length, NULL) < 0 || length & (length - 1))
			return op_fail(err, EINVAL,
			               "the length is not 1, 2, 4 or 8; " BREAKPOINT_FORM);
	} else if (types[access] == HW_BREAKPOINT_X) {
#if defined(__x86_64__) || defined(__i386__)
		length = sizeof(long);
#endif
	} else {
		while (address % length)
			length /= 2;
	}
	event->attr.type = PERF_TYPE_BREAKPOINT;
	event->attr.bp_type = types[access];
	event->attr.bp_addr = address;
	event->attr.bp_len = length;
	return 0;
}

/* The path may name a FIFO or a device, which must not be opened. */
static int open_regular(const char *path, struct stat *status, struct op_error *err)
{
	AUTO_CLOSE int path_fd = open(path, O_PATH | O_CLOEXEC);
	char link[32];

	if (path_fd < 0 || fstat(path_fd, status) < 0)
		return op_fail_errno(err, "cannot open %.200s", path);
	if (!S_ISREG(status->st_mode))
		return op_fail(err, EINVAL, "%.200s is not a program or library", path);
	snprintf(link, sizeof(link), "/proc/self/fd/%d", path_fd);
	const int fd = open(link, O_RDONLY | O_CLOEXEC | O_NONBLOCK);

	return fd < 0 ? op_fail_errno(err, "cannot read %.200s", path) : fd;
}

int op_uprobe_open_file(const char *path, struct op_error *err)
{
	struct stat status;

	return open_regular(path, &status, err);
}

static int find_offset(const struct op_pmu *pmu, const char *path, const char *symbol,
                       uint64_t *offset, struct op_error *err)
{
	struct stat status = { 0 };
	AUTO_CLOSE int fd = open_regular(path, &status, err);
	const bool is_offset = isdigit((uint8_t)symbol[0]);
	int result = 0;

	if (fd < 0)
		return fd;
	if (is_offset)
		result = op_parse_number(symbol, 0, (uint64_t)MAX(status.st_size, 1) - 1, offset,
		                         err);
	if (result == 0)
		result = pmu->finder ? pmu->finder(fd, is_offset ? NULL : symbol, offset, err)
		                     : op_fail(err, EOPNOTSUPP, "its code cannot be examined");
	if (result < 0)
		op_error_prefix(err, "%.200s", path);
	return result;
}

int op_uprobe_parse(const struct op_pmu *pmu, char *spelling, struct op_parsed_event *event,
                    struct op_error *err)
{
	/* A colon in a folder's name belongs to the path; those after the file's, to the symbol. */
	char *symbol = strrchr(spelling, '/');
	uint64_t offset = 0;

	strsep(&symbol, ":");
	if (spelling[0] != '/' || !symbol || !symbol[0])
		return op_fail(err, EINVAL,
		               "write uprobe:PATH:SYMBOL with an absolute path, such as "
		               "uprobe:/bin/bash:readline");
	int result = find_offset(pmu, spelling, symbol, &offset, err);

	if (result < 0)
		return result;
	result = op_device_find(pmu, "uprobe", &event->device);
	if (result == -ENOENT)
		return op_fail(err, EOPNOTSUPP,
		               "this kernel has no uprobes; it needs CONFIG_UPROBE_EVENTS");
	if (result < 0)
		return op_fail_system(err, -result, "cannot read the type of the uprobe PMU");
	event->attr.type = event->device.type;
	event->attr.probe_offset = offset;
	snprintf(event->path, sizeof(event->path), "%s", spelling);
	return 0;
}
