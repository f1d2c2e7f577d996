/*
 * caller: calls probed() as each line of its input says, and answers each with one line.
 *
 *	call N		calls it N times
 *	thread N	in a new thread
 *	fork N		in a child
 *	family N	N times in each of: a child, its 20 children in turn, and the child after
 *each patched		answers 1 if its code in this process is not what the file has, and else 0
 *
 * The others answer "done". On x86 the function starts with an instruction of five bytes.
 */
#include <fcntl.h>
#include <link.h>
#include <pthread.h>
#include <sys/wait.h>

#include "tests/workloads/workload.h"

enum {
	GRANDCHILDREN = 20,
	COMPARED_BYTES = 4,
};

int probed(void);

#if defined(__x86_64__)
__asm__(".text; .globl probed; .type probed, @function; probed: .cfi_startproc;"
        "mov $1, %eax; add $1, %eax; ret; .cfi_endproc; .size probed, . - probed");
#else
NOINLINE int probed(void)
{
	__asm__ volatile("nop");
	return 2;
}
#endif

static void *call(void *count)
{
	for (uint64_t i = 0; i < *(uint64_t *)count; i++)
		require(probed() == 2, "probed");
	return NULL;
}

static void in_child(void *(*work)(void *), uint64_t *count)
{
	const pid_t child = fork();
	int status;

	if (child == 0)
		_exit(work(count) != NULL);
	require(child > 0 && waitpid(child, &status, 0) == child && status == 0, "child");
}

static void *raise_family(void *count)
{
	call(count);
	for (int i = 0; i < GRANDCHILDREN; i++) {
		in_child(call, count);
		call(count);
	}
	return NULL;
}

/* The first object is the program, whose code is loaded at its file offset. */
static int note_load_address(struct dl_phdr_info *object, size_t size UNUSED, void *address)
{
	*(uintptr_t *)address = object->dlpi_addr;
	return 1;
}

static bool is_patched(void)
{
	AUTO_CLOSE int file = open("/proc/self/exe", O_RDONLY | O_CLOEXEC);
	uint8_t original[COMPARED_BYTES];
	uintptr_t base = 0;

	dl_iterate_phdr(note_load_address, &base);
	require(pread(file, original, sizeof(original), (off_t)((uintptr_t)probed - base)) ==
	                sizeof(original),
	        "pread");
	return memcmp(original, (const void *)probed, sizeof(original)) != 0;
}

int main(void)
{
	char line[64];

	while (fgets(line, sizeof(line), stdin)) {
		uint64_t count = strtoull(line + strcspn(line, " "), NULL, 10);
		const char *answer = "done";
		pthread_t thread;

		if (strncmp(line, "call ", 5) == 0)
			call(&count);
		else if (strncmp(line, "thread ", 7) == 0)
			require(pthread_create(&thread, NULL, call, &count) == 0 &&
			                pthread_join(thread, NULL) == 0,
			        "thread");
		else if (strncmp(line, "fork ", 5) == 0)
			in_child(call, &count);
		else if (strncmp(line, "family ", 7) == 0)
			in_child(raise_family, &count);
		else
			answer = is_patched() ? "1" : "0";
		require(puts(answer) >= 0 && fflush(stdout) == 0, "puts");
	}
	return 0;
}
