/*
 * skid: writes, in perf's pipe format, precise samples of its own stack as PEBS or IBS would have
 * captured them. Sample N is at time N; see main for what each is. x86-64 only.
 */
#include <asm/perf_regs.h>
#include <limits.h>
#include <link.h>
#include <linux/perf_event.h>
#include <string.h>
#include <sys/mman.h>

#include "tests/workloads/workload.h"

enum {
	RECORD_ATTR = 64,
	STACK_BYTES = 2048,
	PRECISE_IP = 2,
	BUILD_ID_BYTES = 20,
	MISC_MMAP_BUILD_ID = 1 << 14,
};

/* A moment in the program. */
struct state {
	uint64_t bp, sp, pc;
	uint8_t stack[STACK_BYTES];
};

static struct state in_sibling, in_parent, later_in_parent, in_child;

static ALWAYS_INLINE void capture(struct state *state)
{
	__asm__ volatile("mov %%rbp, %0; mov %%rsp, %1; lea 0(%%rip), %2"
	                 : "=m"(state->bp), "=m"(state->sp), "=r"(state->pc));
	memcpy(state->stack, (const void *)state->sp, STACK_BYTES);
}

/* Each function has a frame of another size, with no old return address in it. */
#define FRAME(bytes)                                                                               \
	char frame[bytes] = "";                                                                    \
	__asm__ volatile("" : : "r"(frame) : "memory")
#define NO_TAIL_CALL() __asm__ volatile("" : : : "memory")

void child(void);
void sibling(void);
void parent(void);

NOINLINE void child(void)
{
	FRAME(64);
	capture(&in_child);
	NO_TAIL_CALL();
}

NOINLINE void sibling(void)
{
	FRAME(384);
	capture(&in_sibling);
	NO_TAIL_CALL();
}

NOINLINE void parent(void)
{
	FRAME(192);
	capture(&in_parent);
	sibling();
	child();
	capture(&later_in_parent);
	NO_TAIL_CALL();
}

static void write_record(uint32_t type, uint16_t misc, const void *body, size_t size)
{
	const struct perf_event_header header = { type, misc | PERF_RECORD_MISC_USER,
		                                  (uint16_t)(sizeof(header) + size) };

	fwrite(&header, sizeof(header), 1, stdout);
	fwrite(body, size, 1, stdout);
}

static void write_header(void)
{
	const struct {
		struct perf_event_attr attr;
		uint64_t id;
	} event = { {
			    .size = sizeof(event.attr),
			    .sample_period = 1,
			    .sample_type = PERF_SAMPLE_IP | PERF_SAMPLE_TID | PERF_SAMPLE_TIME |
		                           PERF_SAMPLE_CALLCHAIN | PERF_SAMPLE_REGS_USER |
		                           PERF_SAMPLE_STACK_USER,
			    .precise_ip = PRECISE_IP,
			    .sample_regs_user = 1 << PERF_REG_X86_BP | 1 << PERF_REG_X86_SP |
		                                1 << PERF_REG_X86_IP,
			    .sample_stack_user = STACK_BYTES,
		    },
		    1 };

	fwrite("PERFILE2\x10\0\0\0\0\0\0", 16, 1, stdout);
	write_record(RECORD_ATTR, 0, &event, sizeof(event));
}

static const void *find_build_id(const struct dl_phdr_info *file)
{
	for (const Elf64_Phdr *part = file->dlpi_phdr; part < file->dlpi_phdr + file->dlpi_phnum;
	     part++) {
		for (size_t at = 0; part->p_type == PT_NOTE && at < part->p_memsz;) {
			const Elf64_Nhdr *note =
				(const void *)(file->dlpi_addr + part->p_vaddr + at);

			if (note->n_type == NT_GNU_BUILD_ID && note->n_descsz == BUILD_ID_BYTES)
				return (const char *)(note + 1) + sizeof("GNU");
			at += sizeof(*note) + (note->n_namesz + 3) / 4 * 4 +
			      (note->n_descsz + 3) / 4 * 4;
		}
	}
	return NULL;
}

static int write_mappings(struct dl_phdr_info *file, UNUSED size_t size, UNUSED void *context)
{
	const void *build_id = find_build_id(file);

	for (const Elf64_Phdr *part = file->dlpi_phdr; part < file->dlpi_phdr + file->dlpi_phnum;
	     part++) {
		struct {
			uint32_t pid, tid;
			uint64_t start, size, offset;
			uint32_t build_id_size;
			uint8_t build_id[BUILD_ID_BYTES];
			uint32_t protection, flags;
			char path[PATH_MAX];
		} map = { 1,
			  1,
			  file->dlpi_addr + part->p_vaddr,
			  part->p_memsz,
			  part->p_offset,
			  BUILD_ID_BYTES,
			  .protection = PROT_READ | PROT_EXEC,
			  MAP_PRIVATE };

		if (part->p_type != PT_LOAD || !(part->p_flags & PF_X) || !build_id ||
		    !realpath(file->dlpi_name[0] ? file->dlpi_name : "/proc/self/exe", map.path))
			continue;
		memcpy(map.build_id, build_id, BUILD_ID_BYTES);
		write_record(PERF_RECORD_MMAP2, MISC_MMAP_BUILD_ID, &map, sizeof(map));
	}
	return 0;
}

/* Returns what the kernel's walk of frame pointers finds first. */
static uint64_t first_caller(const struct state *state)
{
	const uint64_t at = state->bp + sizeof(uint64_t) - state->sp;
	uint64_t caller = 0;

	if (at <= STACK_BYTES - sizeof(caller))
		memcpy(&caller, state->stack + at, sizeof(caller));
	return caller;
}

/* The chain is the interrupt's. The other registers and the stack are those of `registers`. */
static void write_sample(const struct state *precise, const struct state *interrupt,
                         const struct state *registers)
{
	static uint64_t time;
	struct {
		uint64_t pc;
		uint32_t pid, tid;
		uint64_t time, chain_count, chain[3], abi, bp, sp, ip, size;
		uint8_t stack[STACK_BYTES];
		uint64_t copied;
	} sample = { precise->pc,
		     1,
		     1,
		     ++time,
		     3,
		     { (uint64_t)PERF_CONTEXT_USER, interrupt->pc, first_caller(interrupt) },
		     PERF_SAMPLE_REGS_ABI_64,
		     registers->bp,
		     registers->sp,
		     precise->pc,
		     STACK_BYTES,
		     .copied = STACK_BYTES };

	memcpy(sample.stack, registers->stack, STACK_BYTES);
	write_record(PERF_RECORD_SAMPLE, 0, &sample, sizeof(sample));
}

int main(void)
{
	parent();
	write_header();
	dl_iterate_phdr(write_mappings, NULL);
	/* 1: no skid. 2: within a function. 3: into a callee. */
	write_sample(&in_child, &in_child, &in_child);
	write_sample(&in_parent, &later_in_parent, &later_in_parent);
	write_sample(&in_parent, &in_sibling, &in_sibling);
	/* 4: back to the caller. 5: on to the caller's next callee. */
	write_sample(&in_child, &later_in_parent, &later_in_parent);
	write_sample(&in_sibling, &in_child, &in_child);
	/* 6 and 7: as 3 and 4, where PEBS has saved the registers. */
	write_sample(&in_parent, &in_sibling, &in_parent);
	write_sample(&in_child, &later_in_parent, &in_child);
	return 0;
}
