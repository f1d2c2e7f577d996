/*
 * jitter FORMAT MS...: a JIT that puts script0, script1... at one address in turn, and runs each
 * for its MS of CPU time. It tells of them in the FORMAT `map`, `dump`, or `late`, which is a
 * jitdump file that is flushed only at the end.
 */
#include <string.h>
#include <sys/mman.h>

#include "tests/workloads/workload.h"

#if defined(__aarch64__)
/* stp x29, x30, [sp, -16]!; mov x29, sp; 1: subs x0, x0, 1; b.ne 1b; ldp x29, x30, [sp], 16; ret */
static const uint32_t loop[] = { 0xa9bf7bfd, 0x910003fd, 0xf1000400,
	                         0x54ffffe1, 0xa8c17bfd, 0xd65f03c0 };
#else
/* push %rbp; mov %rsp, %rbp; 1: sub $1, %rdi; jne 1b; leave; ret */
static const uint8_t loop[] = {
	0x55, 0x48, 0x89, 0xe5, 0x48, 0x83, 0xef, 1, 0x75, 0xfa, 0xc9, 0xc3
};
#endif

static FILE *open_log(bool is_map)
{
	const uint32_t header[10] = { 0x4a695444, 1, sizeof(header), 0, 0, (uint32_t)getpid() };
	char path[32];

	snprintf(path, sizeof(path), is_map ? "/tmp/perf-%d.map" : "jit-%d.dump", getpid());

	FILE *log = fopen(path, "w+e");

	require(log, path);
	if (!is_map) {
		require(mmap(NULL, 1, PROT_READ | PROT_EXEC, MAP_PRIVATE, fileno(log), 0) !=
		                MAP_FAILED,
		        "the marker");
		fwrite(header, sizeof(header), 1, log);
	}
	return log;
}

static void log_load(FILE *log, const void *code, int index, const char *name)
{
	struct timespec now;

	clock_gettime(CLOCK_MONOTONIC, &now);

	const uint32_t prefix[] = { 0, (uint32_t)(56 + strlen(name) + 1 + sizeof(loop)) };
	const uint64_t fields[] = { (uint64_t)now.tv_sec * NS_PER_SEC + (uint64_t)now.tv_nsec,
		                    0,
		                    (uintptr_t)code,
		                    (uintptr_t)code,
		                    sizeof(loop),
		                    (uint64_t)index };

	fwrite(prefix, sizeof(prefix), 1, log);
	fwrite(fields, sizeof(fields), 1, log);
	fwrite(name, strlen(name) + 1, 1, log);
	fwrite(loop, sizeof(loop), 1, log);
}

int main(int argc, char **argv)
{
	require(argc > 2, "no format or times");

	const bool is_map = !strcmp(argv[1], "map");
	FILE *log = open_log(is_map);
	char *code = mmap(NULL, sizeof(loop), PROT_READ | PROT_WRITE | PROT_EXEC,
	                  MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);

	require(code != MAP_FAILED, "mmap");
	memcpy(code, loop, sizeof(loop));
	__builtin___clear_cache(code, code + sizeof(loop));
	for (int i = 2; i < argc; i++) {
		const uint64_t end = thread_cpu_ns() + strtoull(argv[i], NULL, 10) * NS_PER_MS;
		char name[32];

		snprintf(name, sizeof(name), "script%d", i - 2);
		if (is_map)
			fprintf(log, "%lx %zx %s\n", (unsigned long)code, sizeof(loop), name);
		else
			log_load(log, code, i, name);
		if (strcmp(argv[1], "late") != 0)
			fflush(log);
		while (thread_cpu_ns() < end)
			((void (*)(long))(void *)code)(500000);
	}
	return fclose(log) != 0;
}
