/* loader HOW [ARGUMENT...]: the ways in which processes load, unload, fork and exit. */
#include <dlfcn.h>
#include <fcntl.h>
#include <linux/sched.h>
#include <signal.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/sendfile.h>
#include <sys/syscall.h>
#include <sys/wait.h>

#include "tests/workloads/workload.h"

enum {
	MILLISECONDS = 100,
	PAGE_MAX = 65536,
};

static NOINLINE void in_loader(void)
{
	spin_until(thread_cpu_ns() + MILLISECONDS * NS_PER_MS, 2);
}

/* Says that it is ready, and waits to be told to go on. */
static void pause_for_signal(void)
{
	sigset_t signals;
	int number;

	sigemptyset(&signals);
	sigaddset(&signals, SIGUSR1);
	pthread_sigmask(SIG_BLOCK, &signals, NULL);
	puts("ready");
	fflush(stdout);
	sigwait(&signals, &number);
}

static void (*load(const char *path, void **library))(uint64_t)
{
	require((*library = dlopen(path, RTLD_NOW)), path);
	return (void (*)(uint64_t))dlsym(*library, "entry");
}

/* Runs each library and unloads it, so that the next lies where it did. Prints the addresses. */
static void by_turns(char **paths)
{
	for (void *library; *paths; paths++) {
		void (*entry)(uint64_t) = load(*paths, &library);

		entry(MILLISECONDS);
		fprintf(stderr, "%p\n", (void *)entry);
		dlclose(library);
	}
}

/* Loads a library, and runs it after SIGUSR1. With a second argument, goes into that root first. */
static void later(char **paths)
{
	void *library;
	void (*entry)(uint64_t) = load(paths[0], &library);

	require(!paths[1] || chroot(paths[1]) == 0, "chroot");
	pause_for_signal();
	entry(MILLISECONDS);
}

static void lasting(char **paths)
{
	later(paths);
	pause_for_signal();
}

/* Runs a library, and unloads it. After SIGUSR1 it loads that path again, and waits once more. */
static void twice(char **paths)
{
	void *library;

	load(paths[0], &library)(MILLISECONDS);
	dlclose(library);
	pause_for_signal();
	load(paths[0], &library);
	pause_for_signal();
}

static void reap(pid_t child)
{
	int status;

	require(child > 0 && waitpid(child, &status, 0) == child && status == 0, "the child");
}

static void by_vfork(char **command)
{
	// NOLINTNEXTLINE(clang-analyzer-security.insecureAPI.vfork): it is what is being tested
	const pid_t child = vfork();

	if (child == 0) {
		execv(command[0], command);
		_exit(1);
	}
	reap(child);
	in_loader();
}

static void *call_exec(void *command)
{
	in_loader();
	require(execv(*(char **)command, command) == 0, "exec");
	return NULL;
}

static void from_thread(char **command)
{
	pthread_t thread;

	require(!pthread_create(&thread, NULL, call_exec, command), "pthread_create");
	pthread_join(thread, NULL);
}

struct succession {
	pthread_t leader;
	char **paths;
};

static void *succeed(void *argument)
{
	const struct succession *succession = argument;

	pthread_join(succession->leader, NULL);
	later(succession->paths);
	return NULL;
}

/* As `later`, in a thread whose leader has exited. */
static void without_leader(char **paths)
{
	static struct succession succession;
	pthread_t thread;

	succession = (struct succession){ pthread_self(), paths };
	require(!pthread_create(&thread, NULL, succeed, &succession), "pthread_create");
	pthread_exit(NULL);
}

static void from_memory(char **command)
{
	const int file = open(command[0], O_RDONLY | O_CLOEXEC);
	const int memory = memfd_create("payload", MFD_CLOEXEC);

	require(sendfile(memory, file, NULL, INT32_MAX) > 0, command[0]);
	require(fexecve(memory, command, environ) == 0, "fexecve");
}

/* Runs two programs, one after the other, under one pid. */
static void with_one_pid(char **programs)
{
	for (pid_t pid = 0; *programs; programs++) {
		struct clone_args how = { .exit_signal = SIGCHLD,
			                  .set_tid = pid ? (uintptr_t)&pid : 0,
			                  .set_tid_size = pid != 0 };

		pid = (pid_t)syscall(SYS_clone3, &how, sizeof(how));
		if (pid == 0)
			require(execl(*programs, *programs, NULL) == 0, "exec");
		reap(pid);
	}
}

/* It calls nothing and refers to nothing, so it runs wherever it is put. */
static NOINLINE __attribute__((aligned(256), no_stack_protector)) void portable(void)
{
	for (int i = 0; i < 1000000; i++)
		__asm__ volatile("");
}

static void repeat(uint8_t *code)
{
	for (const uint64_t end = thread_cpu_ns() + MILLISECONDS * NS_PER_MS;
	     thread_cpu_ns() < end;)
		((void (*)(void))code)();
}

static void run_at(uint8_t *code)
{
	TIMED_PART("run_at", repeat(code));
}

/* Moves a second mapping of its own code, which the kernel does not report, and runs it there. */
static void moved(char **unused UNUSED)
{
	const int self = open("/proc/self/exe", O_RDONLY | O_CLOEXEC);
	const size_t size = (size_t)lseek(self, 0, SEEK_END);
	uint8_t *code = mmap(NULL, size, PROT_READ | PROT_EXEC, MAP_PRIVATE, self, 0);
	uint8_t *room = mmap(NULL, size, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
	Dl_info program;

	require(dladdr((void *)portable, &program), "dladdr");
	require(mremap(code, size, size, MREMAP_MAYMOVE | MREMAP_FIXED, room) == room, "mremap");
	run_at(room + ((uint8_t *)portable - (uint8_t *)program.dli_fbase));
	pause_for_signal();
}

/*
 * Makes and runs a function for each name, and lists it in its perf map; `-` is not listed. Between
 * them, `pause` waits for SIGUSR1, `fork` has a child run the last function again, and `exec` runs
 * the rest as a command.
 */
static void as_jit(char **names)
{
	uint8_t *code = mmap(NULL, PAGE_MAX, PROT_READ | PROT_WRITE | PROT_EXEC,
	                     MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
	char path[32];

	require(code != MAP_FAILED, "mmap");
	snprintf(path, sizeof(path), "/tmp/perf-%d.map", getpid());
	for (; *names; names++) {
		if (!strcmp(*names, "pause")) {
			pause_for_signal();
			continue;
		}
		if (!strcmp(*names, "exec"))
			require(execv(names[1], names + 1) == 0, "exec");
		if (!strcmp(*names, "fork")) {
			const pid_t child = fork();

			if (child == 0) {
				run_at(code);
				_exit(0);
			}
			reap(child);
			continue;
		}
		code = memcpy(code + 256, (void *)portable, 128);
		__builtin___clear_cache((char *)code, (char *)code + 128);
		if (strcmp(*names, "-") != 0) {
			FILE *map = fopen(path, "ae");

			require(map && fprintf(map, "%p 80 %s\n", (void *)code, *names) > 0 &&
			                !fclose(map),
			        path);
		}
		run_at(code);
	}
}

static void in_vdso(char **unused UNUSED)
{
	for (const uint64_t end = thread_cpu_ns() + MILLISECONDS * NS_PER_MS;
	     thread_cpu_ns() < end;)
		for (int i = 0; i < 10000; i++)
			op_now();
}

int main(int argc, char **argv)
{
	static const struct {
		const char *name;
		void (*run)(char **arguments);
	} ways[] = {
		{ "by-turns", by_turns },
		{ "later", later },
		{ "vfork", by_vfork },
		{ "from-thread", from_thread },
		{ "without-leader", without_leader },
		{ "from-memory", from_memory },
		{ "lasting", lasting },
		{ "twice", twice },
		{ "one-pid", with_one_pid },
		{ "moved", moved },
		{ "jit", as_jit },
		{ "vdso", in_vdso },
	};

	for (size_t i = 0; argc > 1 && i < ARRAY_SIZE(ways); i++) {
		if (!strcmp(argv[1], ways[i].name)) {
			ways[i].run(argv + 2);
			return 0;
		}
	}
	fputs("loader: unknown way\n", stderr);
	return 2;
}
