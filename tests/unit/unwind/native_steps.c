/*
 * Steps a real program one instruction at a time, and unwinds at each: through prologues and
 * epilogues, PLT stubs, lazy binding, a realigned frame, the vDSO and a signal handler.
 */
#include <elf.h>
#include <elfutils/libdwfl.h>
#include <fcntl.h>
#include <linux/perf_event.h>
#include <signal.h>
#include <stdio.h>
#include <sys/mman.h>
#include <sys/ptrace.h>
#include <sys/uio.h>
#include <sys/user.h>
#include <sys/wait.h>

#include "base/file.h"
#include "elf/arch.h"
#include "tests/unit/unit.h"
#include "unwind/native.h"

enum {
	CODES = 16,
	FRAMES = 64,
};

struct subject {
	struct op_unwind_space space;
	const struct op_unwind_machine *machine;
	pid_t pid;
	int memory;
	struct op_indexer *indexer;
	size_t code_count;
	struct op_mapping mappings[CODES]; /* each is its own `image` */
	struct op_index *indexes[CODES];
	/* One sample, as both unwinders see it. */
	uint64_t regs[OP_REGISTERS];
	_Alignas(8) uint8_t stack[32 * KIB];
	size_t stack_size;
	uint64_t their_pcs[FRAMES];
	uint32_t their_count;
	struct op_trace trace;
};

static struct op_code find_code(struct op_unwind_space *space, uint64_t address, bool index UNUSED)
{
	const struct subject *subject = CONTAINER_OF(space, struct subject, space);

	for (size_t i = 0; i < subject->code_count; i++)
		if (address >= subject->mappings[i].start && address < subject->mappings[i].end)
			return (struct op_code){ &subject->mappings[i], subject->indexes[i] };
	return (struct op_code){ 0 };
}

static int copy_vdso(const struct subject *subject, const struct op_mapping *mapping)
{
	const size_t size = mapping->end - mapping->start;
	AUTO_FREE uint8_t *bytes = malloc(size);
	const int file = memfd_create("vdso", MFD_CLOEXEC);

	assert_int_equal(pread(subject->memory, bytes, size, (off_t)mapping->start), size);
	assert_int_equal(op_write_all(file, bytes, size), 0);
	return file;
}

static void index_mappings(struct subject *subject)
{
	AUTO_TEXT struct op_text maps = { 0 };
	struct op_error err;
	char path[64];

	snprintf(path, sizeof(path), "/proc/%d/mem", subject->pid);
	subject->memory = open(path, O_RDONLY | O_CLOEXEC);
	snprintf(path, sizeof(path), "/proc/%d/maps", subject->pid);
	assert_int_equal(op_read_file(AT_FDCWD, path, MIB, &maps), 0);
	assert_int_equal(op_indexer_new(&subject->indexer, &err), 0);
	for (char *rest = (char *)op_text_string(&maps), *line; (line = strsep(&rest, "\n"));) {
		struct op_mapping *mapping = &subject->mappings[subject->code_count];
		const char *name = strchr(line, '/');

		if (!strstr(line, " r-xp "))
			continue;
		mapping->image = (struct op_image *)mapping;
		mapping->start = strtoull(line, &line, 16);
		mapping->end = strtoull(line + 1, &line, 16);
		mapping->offset = strtoull(line + strlen(" r-xp "), NULL, 16);
		AUTO_CLOSE int file =
			name ? open(name, O_RDONLY | O_CLOEXEC) : copy_vdso(subject, mapping);

		if (op_index_build(subject->indexer, (struct op_index_files){ file, -1 },
		                   OP_INDEX_UNWIND, &subject->indexes[subject->code_count++],
		                   &err) < 0)
			fail_msg("%s", err.text);
	}
}

static void capture(struct subject *subject)
{
	struct user_regs_struct regs;

	assert_int_equal(ptrace(PTRACE_GETREGSET, subject->pid, NT_PRSTATUS,
	                        &(struct iovec){ &regs, sizeof(regs) }),
	                 0);
#ifdef __x86_64__
	const uint64_t in_order[] = { regs.rax, regs.rdx, regs.rcx, regs.rbx, regs.rsi, regs.rdi,
		                      regs.rbp, regs.rsp, regs.r8,  regs.r9,  regs.r10, regs.r11,
		                      regs.r12, regs.r13, regs.r14, regs.r15, regs.rip };

	memcpy(subject->regs, in_order, sizeof(in_order));
#else
	memcpy(subject->regs, &regs, sizeof(subject->regs));
#endif
	const ssize_t size = pread(subject->memory, subject->stack, sizeof(subject->stack),
	                           (off_t)subject->regs[subject->machine->sp]);

	assert_true(size > 0);
	subject->stack_size = (size_t)size;
}

static enum op_unwind_end unwind_ours(struct subject *subject, struct op_unwinder *unwinder)
{
	const uint64_t mask = op_unwind_regs_mask();
	uint64_t regs[OP_REGISTERS];
	const struct op_capture sample = { .regs = regs,
		                           .reg_count = (uint32_t)__builtin_popcountll(mask),
		                           .regs_abi = PERF_SAMPLE_REGS_ABI_64,
		                           .stack = subject->stack,
		                           .stack_size = (uint32_t)subject->stack_size };

	for (uint32_t reg = 0; reg <= subject->machine->pc; reg++) {
		const uint64_t before = (UINT64_C(1) << subject->machine->perf_register[reg]) - 1;

		regs[__builtin_popcountll(mask & before)] = subject->regs[reg];
	}
	subject->trace.count = subject->trace.mapping_count = 0;
	return op_unwind(unwinder, &sample, &subject->space, FRAMES, &subject->trace);
}

static uint64_t address_of(const struct op_frame *frame)
{
	const struct op_mapping *mapping = (const struct op_mapping *)frame->image;

	return frame->offset - mapping->offset + mapping->start;
}

static pid_t next_thread(Dwfl *dwfl UNUSED, void *argument, void **thread)
{
	const bool first = !*thread;

	*thread = argument;
	return first ? ((struct subject *)argument)->pid : 0;
}

/* libdw also reads below the stack pointer, where an epilogue has left what it popped. */
static bool read_memory(Dwfl *dwfl UNUSED, Dwarf_Addr address, Dwarf_Word *word, void *argument)
{
	const struct subject *subject = argument;
	const uint64_t at = address - subject->regs[subject->machine->sp];

	if (at > subject->stack_size - sizeof(*word))
		return pread(subject->memory, word, sizeof(*word), (off_t)address) == sizeof(*word);
	memcpy(word, subject->stack + at, sizeof(*word));
	return true;
}

static bool give_registers(Dwfl_Thread *thread, void *argument)
{
	const struct subject *subject = argument;

	dwfl_thread_state_register_pc(thread, subject->regs[subject->machine->pc]);
	return dwfl_thread_state_registers(thread, 0, MIN(subject->machine->pc + 1U, 32),
	                                   subject->regs);
}

static int take_frame(Dwfl_Frame *frame, void *argument)
{
	struct subject *subject = argument;

	dwfl_frame_pc(frame, &subject->their_pcs[subject->their_count++], NULL);
	return subject->their_count < FRAMES ? DWARF_CB_OK : DWARF_CB_ABORT;
}

static int no_debug_file(Dwfl_Module *module UNUSED, void **data UNUSED, const char *name UNUSED,
                         Dwarf_Addr base UNUSED, const char *file UNUSED, const char *link UNUSED,
                         GElf_Word checksum UNUSED, char **found UNUSED)
{
	return -1;
}

static Dwfl *start_libdw(struct subject *subject)
{
	static const Dwfl_Callbacks files = { dwfl_linux_proc_find_elf, no_debug_file };
	static const Dwfl_Thread_Callbacks sample = { .next_thread = next_thread,
		                                      .memory_read = read_memory,
		                                      .set_initial_registers = give_registers };
	Dwfl *dwfl = dwfl_begin(&files);

	assert_int_equal(dwfl_linux_proc_report(dwfl, subject->pid), 0);
	assert_int_equal(dwfl_report_end(dwfl, NULL, NULL), 0);
	assert_true(dwfl_attach_state(dwfl, NULL, subject->pid, &sample, subject));
	return dwfl;
}

/* libdw loses rbx, which the loader's resolver finds its frame by, and may stop there. */
static bool compare_with_libdw(struct subject *subject, Dwfl *dwfl)
{
	const struct op_trace *trace = &subject->trace;

	subject->their_count = 0;
	dwfl_getthread_frames(dwfl, subject->pid, take_frame, subject);
	assert_in_range(subject->their_count, 1, trace->count);
	for (uint32_t i = 0; i < subject->their_count; i++)
		assert_int_equal(address_of(&trace->frames[i]), subject->their_pcs[i]);
	if (subject->their_count == trace->count)
		return true;
	Dwfl_Module *last = dwfl_addrmodule(dwfl, subject->their_pcs[subject->their_count - 1]);

	assert_contains(dwfl_module_info(last, NULL, NULL, NULL, NULL, NULL, NULL, NULL), "/ld-");
	return false;
}

/* Gives the signal that stopped it. */
static int resume(const struct subject *subject, enum __ptrace_request request, int signal_number)
{
	int status;

	assert_int_equal(ptrace(request, subject->pid, 0, (long)signal_number), 0);
	assert_int_equal(waitpid(subject->pid, &status, 0), subject->pid);
	assert_true(WIFSTOPPED(status));
	return WSTOPSIG(status);
}

static void start(struct subject *subject, const char *path)
{
	subject->pid = fork();
	if (subject->pid == 0) {
		ptrace(PTRACE_TRACEME, 0, 0, 0);
		execle(path, path, "tour", NULL, (char *[]){ NULL });
		_exit(1);
	}
	assert_int_equal(waitpid(subject->pid, NULL, 0), subject->pid);
	assert_int_equal(ptrace(PTRACE_SETOPTIONS, subject->pid, 0, PTRACE_O_EXITKILL), 0);
	assert_int_equal(resume(subject, PTRACE_CONT, 0), SIGSTOP);
	index_mappings(subject);
}

static void finish(struct subject *subject)
{
	kill(subject->pid, SIGKILL);
	waitpid(subject->pid, NULL, 0);
	close(subject->memory);
	for (size_t i = 0; i < subject->code_count; i++)
		op_index_free(subject->indexes[i]);
	op_indexer_free(subject->indexer);
	free(subject);
}

/* Every stack must be whole, and end in the frames that the first has above `tour`. */
static void take_tour(const char *program, bool with_libdw)
{
	const uint32_t outer = 4; /* main and three of the C library's */
	const char *workloads = getenv("OPFS_WORKLOADS");
	AUTO_TEXT struct op_text path = { 0 };
	uint64_t base = 0;
	uint32_t steps = 0;
	uint32_t same = 0;

	/* A build with a sanitizer has no workloads of its own. */
	if (workloads)
		op_text_printf(&path, "%s/%s", workloads, program);
	else
		assert_int_equal(op_find_program("tests/workloads", program, &path), 0);
	if (!op_unwind_regs_mask() || access(op_text_string(&path), X_OK) < 0) {
		print_message("needs x86-64 or arm64, and the workload %s\n", program);
		op_text_free(&path); /* skip jumps past the cleanup */
		skip();
	}
	struct subject *subject = calloc(1, sizeof(*subject));
	struct op_unwinder *unwinder = op_unwinder_new(op_unwind_regs_mask(), false);

	subject->space.find = find_code;
	subject->machine = op_machine_find(op_machine_native());
	start(subject, op_text_string(&path));
	Dwfl *dwfl = with_libdw ? start_libdw(subject) : NULL;

	for (int stop = SIGTRAP; stop != SIGSTOP; steps++) {
		capture(subject);
		if (unwind_ours(subject, unwinder) != OP_UNWIND_ROOT ||
		    subject->trace.count <= outer)
			fail_msg("cut after %u frames, from file offset %#llx",
			         subject->trace.count,
			         (unsigned long long)subject->trace.frames[0].offset);
		const uint64_t in_main =
			address_of(&subject->trace.frames[subject->trace.count - outer]);

		base = base ? base : in_main;
		assert_int_equal(in_main, base);
		same += dwfl && compare_with_libdw(subject, dwfl);
		stop = resume(subject, PTRACE_SINGLESTEP, stop == SIGTRAP ? 0 : stop);
	}
	print_message("%u instructions; libdw gave the whole stack at %u\n", steps, same);
	assert_true(steps > 2000 && (!dwfl || same > steps / 2));
	dwfl_end(dwfl);
	op_unwinder_free(unwinder);
	finish(subject);
}

static void agrees_with_libdw(void **state)
{
	take_tour(*state, true);
}

/* libdw goes wrong in these: in stubs that have no program, and as a realigned frame is left. */
static void is_whole(void **state)
{
	take_tour(*state, false);
}

#define TOUR(test, program)                                                                        \
	{                                                                                          \
#test " " program, test, .initial_state = (void *)(program)                        \
	}

int main(void)
{
	const struct CMUnitTest tests[] = {
		TOUR(agrees_with_libdw, "stacks"),   TOUR(agrees_with_libdw, "stacks-nopie"),
		TOUR(is_whole, "stacks-fp"),         TOUR(is_whole, "stacks-ibt"),
		TOUR(is_whole, "stacks-debugframe"), TOUR(is_whole, "stacks-lld-nopie"),
		TOUR(is_whole, "stacks-static"),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
