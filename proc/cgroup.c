#include "proc/cgroup.h"

#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>

#include "base/file.h"
#include "base/scan.h"

enum {
	MOUNTS_BYTES_MAX = 64 << 20,
	CGROUPS_BYTES_MAX = 1 << 20,
};

static bool lists_perf_event(struct op_cursor list)
{
	do {
		struct op_cursor item = op_scan_until(&list, ',');

		if (op_scan_word(&item, "perf_event") && !item.left)
			return true;
	} while (op_scan_word(&list, ","));
	return false;
}

static struct op_cursor next_field(struct op_cursor *line)
{
	op_scan_blanks(line);
	return op_scan_until(line, ' ');
}

/* Blanks and backslashes come as three octal digits. */
static void add_unescaped(struct op_text *path, struct op_cursor field)
{
	while (field.left) {
		const uint8_t byte = op_cursor_u8(&field);
		const uint8_t *octal = byte == '\\' ? op_cursor_take(&field, 3) : NULL;

		op_text_char(path, (char)(octal ? (octal[0] & 3) << 6 | (octal[1] & 7) << 3 |
		                                          (octal[2] & 7)
		                                : byte));
	}
}

/* 0 for a mount that is of no use. A hierarchy of its own wins, and then a mount of the whole. */
static int rank_mount(struct op_cursor line, struct op_cursor *point)
{
	for (int i = 0; i < 3; i++)
		next_field(&line);
	const bool whole = next_field(&line).left == 1;

	*point = next_field(&line);
	while (line.left && !op_scan_word(&line, " - "))
		next_field(&line);
	if (op_scan_word(&line, "cgroup2 "))
		return 1 + whole;
	if (!op_scan_word(&line, "cgroup "))
		return 0;
	next_field(&line);
	return lists_perf_event(next_field(&line)) ? 3 + whole : 0;
}

bool op_cgroup_parse_mounts(struct op_cursor mounts, struct op_text *path)
{
	struct op_cursor best = { 0 };
	int best_rank = 0;

	for (struct op_cursor line, point; op_scan_line(&mounts, &line);) {
		const int rank = rank_mount(line, &point);

		if (rank > best_rank) {
			best_rank = rank;
			best = point;
		}
	}
	add_unescaped(path, best);
	return best_rank;
}

int op_cgroup_root(struct op_text *path, struct op_error *err)
{
	AUTO_TEXT struct op_text mounts = { 0 };
	const int result =
		op_read_file(AT_FDCWD, "/proc/self/mountinfo", MOUNTS_BYTES_MAX, &mounts);

	if (result < 0)
		return op_fail_system(err, -result, "cannot read /proc/self/mountinfo");
	if (!op_cgroup_parse_mounts(op_cursor_over(mounts.data, mounts.size), path))
		return op_fail(err, ENOENT,
		               "no cgroup hierarchy with perf_event is mounted; try "
		               "mount -t cgroup2 none /sys/fs/cgroup");
	return path->failed ? op_fail_memory(err) : 0;
}

bool op_cgroup_parse_membership(struct op_cursor text, struct op_text *path)
{
	struct op_cursor best = { 0 };

	for (struct op_cursor line; op_scan_line(&text, &line);) {
		op_scan_number(&line, 10);
		op_scan_expect(&line, ":");
		const struct op_cursor controllers = op_scan_until(&line, ':');

		op_scan_expect(&line, ":");
		if (lists_perf_event(controllers) || (!controllers.left && !best.left))
			best = line;
	}
	op_text_bytes(path, best.at, best.left);
	return best.left;
}

int op_cgroup_of(uint32_t pid, struct op_text *path)
{
	AUTO_TEXT struct op_text text = { 0 };
	char name[sizeof("/proc/4294967295/cgroup")];

	snprintf(name, sizeof(name), "/proc/%" PRIu32 "/cgroup", pid);
	const int result = op_read_file(AT_FDCWD, name, CGROUPS_BYTES_MAX, &text);

	if (result < 0)
		return result;
	if (!op_cgroup_parse_membership(op_cursor_over(text.data, text.size), path))
		return -ENOENT;
	return path->failed ? -ENOMEM : 0;
}
