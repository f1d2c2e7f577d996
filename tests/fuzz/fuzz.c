#include "tests/fuzz/fuzz.h"

#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <sys/mman.h>

#include "base/file.h"

int LLVMFuzzerInitialize(int *argc, char ***argv);

/* The runner names a directory for the seeds, and passes it to libFuzzer as a corpus. */
int LLVMFuzzerInitialize(int *argc UNUSED, char ***argv UNUSED)
{
	if (fuzz_make_seeds && getenv("FUZZ_SEEDS"))
		fuzz_make_seeds();
	return 0;
}

void fuzz_seed(const void *bytes, size_t size)
{
	static unsigned count;
	char path[PATH_MAX];

	snprintf(path, sizeof(path), "%s/%u", getenv("FUZZ_SEEDS"), count++);

	AUTO_CLOSE int fd = open(path, O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0644);

	FUZZ_CHECK(fd >= 0 && op_write_all(fd, bytes, size) == 0);
}

void fuzz_seed_text(const char *text)
{
	fuzz_seed(text, strlen(text));
}

char *fuzz_string(const uint8_t *data, size_t size)
{
	char *string = calloc(1, size + 1);

	FUZZ_CHECK(string);
	return size ? memcpy(string, data, size) : string;
}

const char *fuzz_file(const uint8_t *data, size_t size)
{
	static char path[32];
	static int fd = -1;

	if (fd < 0) {
		fd = memfd_create("input", MFD_CLOEXEC);
		snprintf(path, sizeof(path), "/proc/self/fd/%d", fd);
	}
	FUZZ_CHECK(pwrite(fd, data, size, 0) == (ssize_t)size && ftruncate(fd, (off_t)size) == 0);
	return path;
}

void fuzz_touch(const void *bytes, size_t size)
{
	const volatile uint8_t *at = bytes;

	for (size_t i = 0; i < size; i++)
		(void)at[i];
}

void fuzz_fail(const char *file, int line, const char *condition)
{
	fprintf(stderr, "%s:%d: not true: %s\n", file, line, condition);
	abort();
}
