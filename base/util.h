/* Small macros, cleanup attributes and the clock. */
#pragma once

#include <dirent.h>
#include <pthread.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

#define ARRAY_SIZE(array) (sizeof(array) / sizeof((array)[0]))
#define MIN(a, b) ((a) < (b) ? (a) : (b))
#define MAX(a, b) ((a) > (b) ? (a) : (b))
#define CONTAINER_OF(pointer, type, member)                                                        \
	((type *)(void *)((char *)(pointer)-offsetof(type, member)))
#define PRINTF_LIKE(format_at, args_at) __attribute__((format(printf, format_at, args_at)))
#define UNUSED __attribute__((unused))
#define ALWAYS_INLINE inline __attribute__((always_inline))
#define NOINLINE __attribute__((noinline))

#define NS_PER_US UINT64_C(1000)
#define NS_PER_MS UINT64_C(1000000)
#define NS_PER_SEC UINT64_C(1000000000)
#define KIB ((size_t)1024)
#define MIB (KIB * KIB)

static inline uint64_t op_clock_ns(clockid_t clock)
{
	struct timespec now = { 0 };

	clock_gettime(clock, &now);
	return (uint64_t)now.tv_sec * NS_PER_SEC + (uint64_t)now.tv_nsec;
}

/* The clock of samples and deadlines. */
static inline uint64_t op_now(void)
{
	return op_clock_ns(CLOCK_MONOTONIC);
}

static inline bool op_starts_with(const char *text, const char *start)
{
	return strncmp(text, start, strlen(start)) == 0;
}

/*
 * Returns what follows the first `key` in the text, or "" if there is none. In /proc/PID/status, a
 * task's name cannot forge a key that starts with a newline, since the kernel escapes those.
 */
static inline const char *op_after(const char *text, const char *key)
{
	const char *at = strstr(text, key);

	return at ? at + strlen(key) : "";
}

static inline bool op_ends_with(const char *text, const char *end)
{
	const size_t length = strlen(text);

	return length >= strlen(end) && strcmp(text + length - strlen(end), end) == 0;
}

static inline void op_close(int *fd)
{
	if (*fd >= 0)
		close(*fd);
	*fd = -1;
}

/* Moves a descriptor out of an AUTO_CLOSE variable. */
static inline int op_take_fd(int *fd)
{
	const int taken = *fd;

	*fd = -1;
	return taken;
}

static inline void op_free_pointer(void *variable)
{
	free(*(void **)variable);
}

static inline void op_close_dir(DIR **dir)
{
	if (*dir)
		closedir(*dir);
}

static inline pthread_mutex_t *op_lock(pthread_mutex_t *mutex)
{
	pthread_mutex_lock(mutex);
	return mutex;
}

static inline void op_unlock(pthread_mutex_t **mutex)
{
	pthread_mutex_unlock(*mutex);
}

#define CLEANUP(function) __attribute__((cleanup(function)))
#define AUTO_FREE CLEANUP(op_free_pointer)
#define AUTO_CLOSE CLEANUP(op_close)
#define AUTO_CLOSEDIR CLEANUP(op_close_dir)
/* Holds the mutex to the end of the block. */
#define LOCKED(mutex) pthread_mutex_t *held_mutex CLEANUP(op_unlock) UNUSED = op_lock(mutex)
/* Moves a pointer out of a variable with a cleanup attribute. */
#define TAKE(pointer)                                                                              \
	({                                                                                         \
		__typeof__(pointer) taken_pointer = (pointer);                                     \
		(pointer) = NULL;                                                                  \
		taken_pointer;                                                                     \
	})
