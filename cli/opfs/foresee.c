/* The files may be a stranger's, so they are only searched for words. */
#include "cli/opfs/foresee.h"

#include <dlfcn.h>
#include <elf.h>
#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <sys/mman.h>

enum {
	WORDS_MAX = 512,
	SCRIPT_BYTES = 16 * KIB,
	HEAD_BYTES = MIB, /* of a program: the names of its libraries come early */
	MIN_LIBRARY_BYTES = MIB,
};

static int open_regular(const char *path)
{
	struct stat status;

	return !stat(path, &status) && S_ISREG(status.st_mode)
	               ? open(path, O_RDONLY | O_NONBLOCK | O_CLOEXEC)
	               : -1;
}

/* Returns the first file of this name in `folders`, which are joined by colons; or -1. */
static int open_in(const char *folders, const char *name, int access_mode, char *path)
{
	for (;;) {
		const int length = (int)strcspn(folders, ":");
		const bool fits = snprintf(path, PATH_MAX, "%.*s%s%s", length, folders,
		                           length ? "/" : "", name) < PATH_MAX;
		const int fd = fits && !access(path, access_mode) ? open_regular(path) : -1;

		if (fd >= 0 || !folders[length])
			return fd;
		folders += length + 1;
	}
}

int opfs_open_program(const char *name, char *path)
{
	return open_in(strchr(name, '/') ? "" : getenv("PATH") ?: "/bin:/usr/bin", name, X_OK, path);
}

/* Returns the file's size, or 0 if it is too small, has been seen, or there is no room. */
static size_t map_once(struct opfs_foreseen *foreseen, int fd, size_t min_size)
{
	struct stat status;

	if (fd < 0 || fstat(fd, &status) < 0 || (size_t)status.st_size < min_size ||
	    foreseen->count == OPFS_FORESEEN_MAX)
		return 0;
	for (size_t i = 0; i < foreseen->count; i++)
		if (foreseen->files[i].device == status.st_dev &&
		    foreseen->files[i].inode == status.st_ino)
			return 0;
	const size_t size = (size_t)status.st_size;

	foreseen->files[foreseen->count++] = (typeof(foreseen->files[0])){
		status.st_dev, status.st_ino,
		mmap(NULL, size, PROT_READ | PROT_EXEC, MAP_PRIVATE, fd, 0), size
	};
	return size;
}

static int folder_length(const char *path)
{
	return (int)(basename(path) - path);
}

static void follow_libraries(struct opfs_foreseen *foreseen, const char *program, const char *head,
                             size_t size)
{
	AUTO_FREE char *real = realpath(program, NULL);
	AUTO_FREE char *folders = NULL;
	char *listed;
	char path[PATH_MAX];
	Dl_info libc;

	/* The system's libraries lie beside our own C library. */
	if (!real || !dladdr(dlsym(RTLD_DEFAULT, "gnu_get_libc_version"), &libc) ||
	    asprintf(&listed, "%s:%.*s../lib:%.*s:/usr/local/lib:/usr/lib",
	             getenv("LD_LIBRARY_PATH") ?: "/lib", folder_length(real), real,
	             folder_length(libc.dli_fname), libc.dli_fname) < 0)
		return;
	folders = listed;
	for (const char *at = head; (at = memmem(at, size - (size_t)(at - head), "\0lib", 4));) {
		if (!strstr(++at, ".so") || !strcmp(at, basename(libc.dli_fname)))
			continue;
		if (++foreseen->words > WORDS_MAX)
			return;
		AUTO_CLOSE int fd = open_in(folders, at, R_OK, path);

		map_once(foreseen, fd, MIN_LIBRARY_BYTES);
	}
}

static void follow_text(struct opfs_foreseen *foreseen, char *text);

/* A wrapper ends in its program by exec. Any other word of a script may never be run. */
static void follow_script(struct opfs_foreseen *foreseen, char *text)
{
	if (!op_starts_with(text, "#!"))
		return;
	follow_text(foreseen, strsep(&text, "\n") + strlen("#!"));
	for (char *line; (line = strsep(&text, "\n"));)
		if (op_starts_with(line += strspn(line, " \t"), "exec "))
			follow_text(foreseen, line + strlen("exec "));
}

/* Takes over the descriptor. */
static void follow_file(struct opfs_foreseen *foreseen, int opened, const char *path)
{
	AUTO_CLOSE int fd = opened;
	const size_t size = map_once(foreseen, fd, 1);
	char magic[SELFMAG] = "";

	if (!size || pread(fd, magic, sizeof(magic), 0) < 0)
		return;
	const bool is_program = !memcmp(magic, ELFMAG, SELFMAG);
	const size_t wanted = MIN(size, is_program ? HEAD_BYTES : SCRIPT_BYTES);
	AUTO_FREE char *head = malloc(wanted + 1);
	const ssize_t got = head ? pread(fd, head, wanted, 0) : 0;

	if (got <= 0)
		return;
	head[got] = '\0';
	if (is_program)
		follow_libraries(foreseen, path, head, (size_t)got);
	else
		follow_script(foreseen, head);
}

static void follow_word(struct opfs_foreseen *foreseen, const char *word)
{
	char path[PATH_MAX];

	if (!*word || *word == '-' || ++foreseen->words > WORDS_MAX)
		return;
	if (*word == '$')
		word = getenv(word + 1) ?: word;
	int fd = opfs_open_program(word, path);

	/* Its folder may be a variable's, and one of the same name will have the same language. */
	if (fd < 0 && strchr(word, '/') && *basename(word))
		fd = opfs_open_program(basename(word), path);
	follow_file(foreseen, fd, path);
}

static void follow_text(struct opfs_foreseen *foreseen, char *text)
{
	/* ${NAME:-program} has two words. */
	for (char *at = text; (at = strstr(at, ":-"));)
		memset(at, ' ', 2);
	for (char *word; (word = strsep(&text, " \t\n\"'`;&|()<>=@}"));) {
		if (op_starts_with(word, "${"))
			*++word = '$';
		follow_word(foreseen, word);
	}
}

void opfs_foresee(struct opfs_foreseen *foreseen, char *const *argv)
{
	for (; *argv; argv++) {
		AUTO_FREE char *text = strdup(*argv);

		/* A path may have spaces, and an argument of sh -c has many words. */
		follow_word(foreseen, *argv);
		if (text && strpbrk(text, " =;&|$"))
			follow_text(foreseen, text);
	}
}

void opfs_foreseen_unmap(struct opfs_foreseen *foreseen)
{
	for (size_t i = 0; i < foreseen->count; i++)
		if (foreseen->files[i].mapping != MAP_FAILED)
			munmap(foreseen->files[i].mapping, foreseen->files[i].size);
	foreseen->count = 0;
}
