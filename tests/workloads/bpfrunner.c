/*
 * bpfrunner NAME...: loads a BPF program of each name in turn, runs it for 100 ms and unloads it.
 * The programs are attached to nothing. Before the first run it prints a line and reads one.
 *
 * bpfrunner --maps: spends 500 ms in system calls that copy a large element of a map.
 */
#include <linux/bpf.h>
#include <string.h>
#include <sys/syscall.h>

#include "tests/workloads/workload.h"

enum {
	MULTIPLICATIONS = 2000
};

static int load(const char *name)
{
	struct bpf_insn code[MULTIPLICATIONS + 2] = { { BPF_ALU64 | BPF_MOV | BPF_K, .imm = 3 } };
	union bpf_attr attr;

	for (size_t i = 1; i <= MULTIPLICATIONS; i++)
		code[i] = (struct bpf_insn){ BPF_ALU64 | BPF_MUL | BPF_X };
	code[MULTIPLICATIONS + 1] = (struct bpf_insn){ BPF_JMP | BPF_EXIT };
	memset(&attr, 0, sizeof(attr));
	attr.prog_type = BPF_PROG_TYPE_SOCKET_FILTER;
	attr.insns = (uintptr_t)code;
	attr.insn_cnt = ARRAY_SIZE(code);
	attr.license = (uintptr_t) "MIT";
	snprintf(attr.prog_name, sizeof(attr.prog_name), "%s", name);
	return (int)syscall(SYS_bpf, BPF_PROG_LOAD, &attr, sizeof(attr));
}

static void run(int program)
{
	const uint8_t packet[64] = { 0 };
	union bpf_attr attr;

	for (const uint64_t end = thread_cpu_ns() + 100 * NS_PER_MS; thread_cpu_ns() < end;) {
		memset(&attr, 0, sizeof(attr));
		attr.test.prog_fd = (uint32_t)program;
		attr.test.data_in = (uintptr_t)packet;
		attr.test.data_size_in = sizeof(packet);
		attr.test.repeat = 1000;
		require(syscall(SYS_bpf, BPF_PROG_TEST_RUN, &attr, sizeof(attr)) == 0, "run");
	}
}

static void update_map(void)
{
	static uint8_t value[1 << 20];
	const uint32_t key = 0;
	union bpf_attr attr;

	memset(&attr, 0, sizeof(attr));
	attr.map_type = BPF_MAP_TYPE_ARRAY;
	attr.key_size = sizeof(key);
	attr.value_size = sizeof(value);
	attr.max_entries = 1;

	const long map = syscall(SYS_bpf, BPF_MAP_CREATE, &attr, sizeof(attr));

	memset(&attr, 0, sizeof(attr));
	attr.map_fd = (uint32_t)map;
	attr.key = (uintptr_t)&key;
	attr.value = (uintptr_t)value;
	for (const uint64_t end = thread_cpu_ns() + 500 * NS_PER_MS; thread_cpu_ns() < end;)
		require(syscall(SYS_bpf, BPF_MAP_UPDATE_ELEM, &attr, sizeof(attr)) == 0, "update");
}

int main(int argc, char **argv)
{
	if (argc == 2 && !strcmp(argv[1], "--maps")) {
		update_map();
		return 0;
	}
	for (int i = 1; i < argc; i++) {
		const int program = load(argv[i]);

		require(program >= 0, "load");
		if (i == 1) {
			puts("ready");
			fflush(stdout);
			getchar();
		}
		run(program);
		close(program);
	}
	return 0;
}
