#include "cli/opfs/progress.h"

#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>

#include "base/file.h"
#include "cli/opfs/files.h"
#include "cli/opfs/signals.h"

#define WIPE "\r\033[K"

void opfs_progress_start(struct opfs_progress *progress, bool samples)
{
	const uint64_t now = op_now();

	if (tcgetpgrp(STDERR_FILENO) == getpgrp())
		*progress = (struct opfs_progress){ .start = now, .next = now, .samples = samples };
}

/* -1 if it cannot be told. */
static int64_t samples_received(int dir)
{
	AUTO_CLOSE int fd = openat(dir, "stats", O_RDONLY | O_DIRECTORY | O_CLOEXEC);
	AUTO_CLOSEDIR DIR *stats = fd < 0 ? NULL : fdopendir(fd);
	int64_t sum = 0;

	if (!stats)
		return -1;
	op_take_fd(&fd);
	for (const struct dirent *entry; (entry = readdir(stats));) {
		int64_t count;

		if (!op_starts_with(entry->d_name, "cpu"))
			continue;
		if (op_read_number(dirfd(stats), OPFS_PATH("%s/sample_received", entry->d_name),
		                   &count) < 0)
			return -1;
		sum += count;
	}
	return sum;
}

int opfs_progress_update(struct opfs_progress *progress, int dir)
{
	const uint64_t now = op_now();

	if (!progress->next)
		return -1;
	if (now >= progress->next) {
		const uint64_t seconds = (now - progress->start) / NS_PER_SEC;
		const int64_t samples = progress->samples ? samples_received(dir) : -1;

		fprintf(stderr, WIPE "%" PRIu64 " s%s; Ctrl-C stops", seconds,
		        samples < 0 ? "" : OPFS_PATH(", %" PRId64 " samples", samples));
		progress->next = progress->start + (seconds + 1) * NS_PER_SEC;
	}
	return opfs_ms_until(progress->next);
}

void opfs_progress_end(struct opfs_progress *progress)
{
	if (progress->next)
		fputs(WIPE, stderr);
	progress->next = 0;
}
