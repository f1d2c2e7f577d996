/*
 * Steps a real program one instruction at a time, and unwinds at each: through prologues and
 * epilogues, PLT stubs, lazy binding, a realigned frame, the vDSO and a signal handler; and through
 * code that enters or leaves frames without a call or a return.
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

struct input {
	struct op_unwind_space space;
	const struct op_arch *machine;
	pid_t pid;
	int memory;
	struct op_indexer *indexer;
	struct op_unwinder *unwinder;
	size_t code_count;
	struct op_mapping mappings[CODES]; /* each is its own `image` */
	struct op_index *indexes[CODES];
	/* One sample, as both unwinders see it. */
	uint64_t regs[OP_REGISTERS];
	_Alignas(8) uint8_t stack[32 * KIB];
	size_t stack_size;
	uint64_t their_pcs[FRAMES];
	uint32_t their_count;
	struct op_stack_trace trace;
};

static struct op_unwind_target find_code(struct op_unwind_space *space, uint64_t address,
                                         bool index UNUSED)
{
	const struct input *input = CONTAINER_OF(space, struct input, space);

	for (size_t i = 0; i < input->code_count; i++)
		if (address >= input->mappings[i].start && address < input->mappings[i].end)
			return (struct op_unwind_target){ &input->mappings[i], input->indexes[i] };
	return (struct op_unwind_target){ .cause = OP_CAUSE_UNMAPPED };
}

static int copy_vdso(const struct input *input, const struct op_mapping *mapping)
{
	const size_t size = mapping->end - mapping->start;
	AUTO_FREE uint8_t *bytes = malloc(size);
	const int file = memfd_create("vdso", MFD_CLOEXEC);

	assert_int_equal(pread(input->memory, bytes, size, (off_t)mapping->start), size);
	assert_int_equal(op_write_all(file, bytes, size), 0);
	return file;
}

static void index_mappings(struct input *input)
{
	AUTO_TEXT struct op_text maps = { 0 };
	struct op_error err;
	char path[64];

	snprintf(path, sizeof(path), "/proc/%d/mem", input->pid);
	input->memory = open(path, O_RDONLY | O_CLOEXEC);
	snprintf(path, sizeof(path), "/proc/%d/maps", input->pid);
	assert_int_equal(op_read_file(AT_FDCWD, path, MIB, &maps), 0);
	assert_int_equal(op_indexer_new(&input->indexer, &err), 0);
	for (char *rest = (char *)op_text_string(&maps), *line; (line = strsep(&rest, "\n"));) {
		struct op_mapping *mapping = &input->mappings[input->code_count];
		const char *name = strchr(line, '/');

		if (!strstr(line, " r-xp "))
			continue;
		mapping->image = (struct op_image *)mapping;
		mapping->start = strtoull(line, &line, 16);
		mapping->end = strtoull(line + 1, &line, 16);
		mapping->offset = strtoull(line + strlen(" r-xp "), NULL, 16);
		AUTO_CLOSE int file =
			name ? open(name, O_RDONLY | O_CLOEXEC) : copy_vdso(input, mapping);

		if (op_index_build(input->indexer, (struct op_index_files){ file, -1 },
		                   OP_INDEX_UNWIND, &input->indexes[input->code_count++], &err) < 0)
			fail_msg("%s", err.text);
	}
}

static void capture(struct input *input)
{
	struct user_regs_struct regs;

	assert_int_equal(ptrace(PTRACE_GETREGSET, input->pid, NT_PRSTATUS,
	                        &(struct iovec){ &regs, sizeof(regs) }),
	                 0);
#ifdef __x86_64__
	const uint64_t in_order[] = { regs.rax, regs.rdx, regs.rcx, regs.rbx, regs.rsi, regs.rdi,
		                      regs.rbp, regs.rsp, regs.r8,  regs.r9,  regs.r10, regs.r11,
		                      regs.r12, regs.r13, regs.r14, regs.r15, regs.rip };

	memcpy(input->regs, in_order, sizeof(in_order));
#else
	memcpy(input->regs, &regs, sizeof(input->regs));
#endif
	const ssize_t size = pread(input->memory, input->stack, sizeof(input->stack),
	                           (off_t)input->regs[input->machine->sp]);

	assert_true(size > 0);
	input->stack_size = (size_t)size;
}

static enum op_unwind_end unwind_ours(struct input *input)
{
	const uint64_t mask = op_unwind_regs_mask();
	uint64_t regs[OP_REGISTERS];
	const struct op_capture sample = { .regs = regs,
		                           .reg_count = (uint32_t)__builtin_popcountll(mask),
		                           .regs_abi = PERF_SAMPLE_REGS_ABI_64,
		                           .stack = input->stack,
		                           .stack_size = (uint32_t)input->stack_size };

	for (uint32_t reg = 0; reg <= input->machine->pc; reg++) {
		const uint64_t before = (UINT64_C(1) << input->machine->perf_register[reg]) - 1;

		regs[__builtin_popcountll(mask & before)] = input->regs[reg];
	}
	input->trace.count = input->trace.mapping_count = 0;
	return op_unwind(input->unwinder, &sample, &input->space, FRAMES, &input->trace);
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
	return first ? ((struct input *)argument)->pid : 0;
}

/* libdw also reads below the stack pointer, where an epilogue has left what it popped. */
static bool read_memory(Dwfl *dwfl UNUSED, Dwarf_Addr address, Dwarf_Word *word, void *argument)
{
	const struct input *input = argument;
	const uint64_t at = address - input->regs[input->machine->sp];

	if (at > input->stack_size - sizeof(*word))
		return pread(input->memory, word, sizeof(*word), (off_t)address) == sizeof(*word);
	memcpy(word, input->stack + at, sizeof(*word));
	return true;
}

static bool give_registers(Dwfl_Thread *thread, void *argument)
{
	const struct input *input = argument;

	dwfl_thread_state_register_pc(thread, input->regs[input->machine->pc]);
	return dwfl_thread_state_registers(thread, 0, MIN(input->machine->pc + 1U, 32),
	                                   input->regs);
}

static int take_frame(Dwfl_Frame *frame, void *argument)
{
	struct input *input = argument;

	dwfl_frame_pc(frame, &input->their_pcs[input->their_count++], NULL);
	return input->their_count < FRAMES ? DWARF_CB_OK : DWARF_CB_ABORT;
}

static int no_debug_file(Dwfl_Module *module UNUSED, void **data UNUSED, const char *name UNUSED,
                         Dwarf_Addr base UNUSED, const char *file UNUSED, const char *link UNUSED,
                         GElf_Word checksum UNUSED, char **found UNUSED)
{
	return -1;
}

static Dwfl *start_libdw(struct input *input)
{
	static const Dwfl_Callbacks files = { dwfl_linux_proc_find_elf, no_debug_file };
	static const Dwfl_Thread_Callbacks sample = { .next_thread = next_thread,
		                                      .memory_read = read_memory,
		                                      .set_initial_registers = give_registers };
	Dwfl *dwfl = dwfl_begin(&files);

	assert_int_equal(dwfl_linux_proc_report(dwfl, input->pid), 0);
	assert_int_equal(dwfl_report_end(dwfl, NULL, NULL), 0);
	assert_true(dwfl_attach_state(dwfl, NULL, input->pid, &sample, input));
	return dwfl;
}

/* libdw loses rbx, which the loader's resolver finds its frame by, and may stop there. */
static bool compare_with_libdw(struct input *input, Dwfl *dwfl)
{
	const struct op_stack_trace *trace = &input->trace;

	input->their_count = 0;
	dwfl_getthread_frames(dwfl, input->pid, take_frame, input);
	assert_in_range(input->their_count, 1, trace->count);
	for (uint32_t i = 0; i < input->their_count; i++)
		assert_int_equal(address_of(&trace->frames[i]), input->their_pcs[i]);
	if (input->their_count == trace->count)
		return true;
	Dwfl_Module *last = dwfl_addrmodule(dwfl, input->their_pcs[input->their_count - 1]);

	assert_contains(dwfl_module_info(last, NULL, NULL, NULL, NULL, NULL, NULL, NULL), "/ld-");
	return false;
}

/* Returns the signal that stopped it. */
static int resume(const struct input *input, enum __ptrace_request request, int signal_number)
{
	int status;

	assert_int_equal(ptrace(request, input->pid, 0, (long)signal_number), 0);
	assert_int_equal(waitpid(input->pid, &status, 0), input->pid);
	assert_true(WIFSTOPPED(status));
	return WSTOPSIG(status);
}

static struct input *start(const char *program, const char *shape)
{
	const char *workloads = getenv("OPFS_WORKLOADS");
	AUTO_TEXT struct op_text text = { 0 };

	/* A build with a sanitizer has no workloads of its own. */
	if (workloads)
		op_text_printf(&text, "%s/%s", workloads, program);
	else
		assert_int_equal(op_find_program("tests/workloads", program, &text), 0);
	const char *path = op_text_string(&text);

	if (!op_unwind_regs_mask() || access(path, X_OK) < 0) {
		print_message("needs x86-64 or arm64, and the workload %s\n", program);
		op_text_free(&text); /* skip jumps past the cleanup */
		skip();
	}
	struct input *input = calloc(1, sizeof(*input));

	input->space.find = find_code;
	input->machine = op_arch_find(op_arch_native());
	input->unwinder = op_unwinder_new(op_unwind_regs_mask(), false);
	input->pid = fork();
	if (input->pid == 0) {
		ptrace(PTRACE_TRACEME, 0, 0, 0);
		execle(path, path, shape, NULL, (char *[]){ NULL });
		_exit(1);
	}
	assert_int_equal(waitpid(input->pid, NULL, 0), input->pid);
	assert_int_equal(ptrace(PTRACE_SETOPTIONS, input->pid, 0, PTRACE_O_EXITKILL), 0);
	assert_int_equal(resume(input, PTRACE_CONT, 0), SIGSTOP);
	index_mappings(input);
	return input;
}

static void finish(struct input *input)
{
	kill(input->pid, SIGKILL);
	waitpid(input->pid, NULL, 0);
	close(input->memory);
	for (size_t i = 0; i < input->code_count; i++)
		op_index_free(input->indexes[i]);
	op_indexer_free(input->indexer);
	op_unwinder_free(input->unwinder);
	free(input);
}

/* Every stack must be whole, and end in the frames that the first has above `tour`. */
static void take_tour(const char *program, bool with_libdw)
{
	const uint32_t outer = 4; /* main and three of the C library's */
	struct input *input = start(program, "tour");
	uint64_t base = 0;
	uint32_t steps = 0;
	uint32_t same = 0;
	Dwfl *dwfl = with_libdw ? start_libdw(input) : NULL;

	for (int stop = SIGTRAP; stop != SIGSTOP; steps++) {
		capture(input);
		if (unwind_ours(input) != OP_UNWIND_ROOT || input->trace.count <= outer)
			fail_msg("cut after %u frames, from file offset %#llx", input->trace.count,
			         (unsigned long long)input->trace.frames[0].offset);
		const uint64_t in_main =
			address_of(&input->trace.frames[input->trace.count - outer]);

		base = base ? base : in_main;
		assert_int_equal(in_main, base);
		same += dwfl && compare_with_libdw(input, dwfl);
		stop = resume(input, PTRACE_SINGLESTEP, stop == SIGTRAP ? 0 : stop);
	}
	print_message("%u instructions; libdw gave the whole stack at %u\n", steps, same);
	assert_true(steps > 2000 && (!dwfl || same > steps / 2));
	dwfl_end(dwfl);
	finish(input);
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

/* The calls that have not been left, outermost first, as seen instruction by instruction. */
struct calls {
	uint64_t returns[FRAMES];
	uint64_t slots[FRAMES];
	uint32_t count;
};

static uint64_t top_of_stack(const struct input *input)
{
	uint64_t word;

	memcpy(&word, input->stack, sizeof(word));
	return word;
}

/* Returns the signal that stopped it. */
static int step_and_follow(struct input *input, struct calls *calls)
{
	const uint64_t pc = input->regs[input->machine->pc];
	const uint64_t sp = input->regs[input->machine->sp];
	const int stop = resume(input, PTRACE_SINGLESTEP, 0);

	capture(input);
	while (calls->count && calls->slots[calls->count - 1] < input->regs[input->machine->sp])
		calls->count--;
	/* A prologue may uncover an old return address, but goes on to the next instruction. */
	if (input->regs[input->machine->sp] == sp - 8 && top_of_stack(input) - pc < 16 &&
	    input->regs[input->machine->pc] - pc > top_of_stack(input) - pc) {
		assert_true(calls->count < FRAMES);
		calls->returns[calls->count] = top_of_stack(input);
		calls->slots[calls->count++] = sp - 8;
	}
	return stop;
}

static struct input *start_on_x86(const char *program, const char *shape)
{
	if (op_arch_native() != EM_X86_64) {
		print_message("needs x86-64\n");
		skip();
	}
	return start(program, shape);
}

/* Leaves the program in main, and returns the frames from there to the root. */
static uint32_t return_to_main(struct input *input)
{
	const uint32_t outer = 4;

	for (;; resume(input, PTRACE_SINGLESTEP, 0)) {
		capture(input);
		if (unwind_ours(input) == OP_UNWIND_ROOT && input->trace.count == outer)
			return outer;
	}
}

/* setcontext ends with a return, to an address that it has pushed on the stack that it enters. */
static bool returns_to_context(const struct input *input)
{
	uint8_t code[3];

	assert_int_equal(pread(input->memory, code, 3, (off_t)input->regs[input->machine->pc]), 3);
	return code[0] == 0xc3 || memcmp(code, "\x31\xc0\xc3", 3) == 0;
}

static enum op_cause cut_of_chain(struct input *input)
{
	const uint64_t chain[] = { (uint64_t)PERF_CONTEXT_USER, input->regs[input->machine->pc] };
	const struct op_capture sample = { .chain = chain, .chain_count = 2 };

	input->trace.count = 0;
	op_unwind(input->unwinder, &sample, &input->space, FRAMES, &input->trace);
	return input->trace.cut;
}

/* Each stack has the very calls that were made, or is cut in a landing. Returns how many were. */
static uint32_t follow_calls(const char *program, const char *shape, uint32_t cuts_max)
{
	struct input *input = start_on_x86(program, shape);
	const struct op_stack_trace *trace = &input->trace;
	const uint32_t outer = return_to_main(input);
	struct calls calls = { 0 };
	uint32_t steps = 0;
	uint32_t cuts = 0;

	for (int stop = SIGTRAP; stop == SIGTRAP; steps++) {
		stop = step_and_follow(input, &calls);
		if (unwind_ours(input) != OP_UNWIND_ROOT) {
			assert_int_equal(trace->cut, OP_CAUSE_LANDING);
			assert_true(trace->count > 2 || cut_of_chain(input) == OP_CAUSE_LANDING);
			cuts++;
		} else if (calls.count || !returns_to_context(input)) {
			assert_int_equal(trace->count, outer + calls.count);
		}
		if (!input->regs[input->machine->pc])
			assert_int_equal(trace->frames[0].cause, OP_CAUSE_UNMAPPED);
		for (uint32_t i = 1; i < trace->count && i <= calls.count; i++)
			assert_int_equal(address_of(&trace->frames[i]),
			                 calls.returns[calls.count - i]);
	}
	print_message("%s: %u instructions, cut at %u\n", shape, steps, cuts);
	assert_in_range(cuts, 0, cuts_max);
	finish(input);
	return cuts;
}

/* Each of three landings copies 17 registers. To find them takes over 20000 instructions. */
static void an_exception_is_cut_only_as_it_lands(void **state)
{
	assert_true(follow_calls(*state, "unwind", 2000));
}

static void a_jump_is_cut_only_as_it_lands(void **state)
{
	assert_true(follow_calls(*state, "longjmp", 40));
	assert_true(follow_calls(*state, "setcontext", 40));
}

static void a_call_of_null_has_its_callers(void **state)
{
	follow_calls(*state, "null", 0);
}

static void a_new_thread_has_no_caller(void **state)
{
	struct input *input = start_on_x86(*state, "thread");
	const pid_t parent = input->pid;
	unsigned long child;

	assert_int_equal(
		ptrace(PTRACE_SETOPTIONS, parent, 0, PTRACE_O_EXITKILL | PTRACE_O_TRACECLONE), 0);
	assert_int_equal(resume(input, PTRACE_CONT, 0), SIGTRAP);
	assert_int_equal(ptrace(PTRACE_GETEVENTMSG, parent, 0, &child), 0);
	capture(input);
	assert_int_equal(unwind_ours(input), OP_UNWIND_ROOT);
	assert_true(input->trace.count > 4);
	/* /proc tells only sp and pc, and the other registers then read 0. */
	memset(input->regs, 0, 3 * sizeof(*input->regs));
	assert_int_equal(unwind_ours(input), OP_UNWIND_ROOT);
	assert_true(input->trace.count > 4);

	input->pid = (pid_t)child;
	assert_int_equal(waitpid(input->pid, NULL, 0), input->pid);
	for (int i = 0; i < 4; i++, resume(input, PTRACE_SINGLESTEP, 0)) {
		capture(input);
		assert_int_equal(unwind_ours(input), OP_UNWIND_ROOT);
		assert_int_equal(input->trace.count, 1);
	}
	finish(input);
	waitpid(parent, NULL, 0);
}

#define TOUR(test, program)                                                                        \
	{                                                                                          \
#test " " program, test, .initial_state = (void *)(program)                        \
	}

int main(void)
{
	const struct CMUnitTest tests[] = {
		TOUR(agrees_with_libdw, "stacks"),
		TOUR(agrees_with_libdw, "stacks-nopie"),
		TOUR(is_whole, "stacks-fp"),
		TOUR(is_whole, "stacks-ibt"),
		TOUR(is_whole, "stacks-debugframe"),
		TOUR(is_whole, "stacks-lld-nopie"),
		TOUR(is_whole, "stacks-static"),
		TOUR(an_exception_is_cut_only_as_it_lands, "jumps"),
		TOUR(an_exception_is_cut_only_as_it_lands, "jumps-fp"),
		TOUR(an_exception_is_cut_only_as_it_lands, "jumps-static"),
		TOUR(a_jump_is_cut_only_as_it_lands, "jumps"),
		TOUR(a_call_of_null_has_its_callers, "jumps-fp"),
		TOUR(a_new_thread_has_no_caller, "jumps"),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
