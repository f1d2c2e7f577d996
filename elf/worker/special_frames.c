#include "elf/worker/special_frames.h"

#include "base/sort.h"
#include "elf/worker/cfi.h"
#include "elf/worker/extent.h"
#include "elf/worker/plt.h"

enum {
	ENTRY_CODE_MAX = 128, /* the most bytes taken to be the entry point's code */
	CLONE_TAIL_MAX = 16,
	GREENLET_FUNCTIONS_MAX = 2000, /* its module has some 300 */
	X86_CALL = 0xe8,
	X86_ENDBR = 0xf3,  /* its first byte */
	ARM64_HINT = 0xd5, /* its last */
};

#define X86_ENDBR64 UINT32_C(0xfa1e0ff3)
#define ARM64_HINTS UINT32_C(0xd5032) /* the top 20 bits of nop, bti and paciasp */
#define UNDESCRIBED (OP_UNWIND_RULE_GUESS | OP_UNWIND_RULE_FRAMED)

struct survey {
	struct op_special_frames *special_frames;
	const struct op_elf *image;
	const struct op_eh_frame *frames;
	const struct op_arch *machine; /* or NULL */
	bool failed;
};

static void mark(struct survey *survey, uint64_t offset, uint64_t size, struct op_unwind_rule rule)
{
	if (size && size <= UINT32_MAX &&
	    !OP_VECTOR_PUSH(survey->special_frames,
	                    (struct op_special_frame){ offset, offset + size, rule }))
		survey->failed = true;
}

static uint32_t flags_by_name(const char *name)
{
	static const struct {
		const char *name;
		uint32_t flags;
	} known[] = {
		{ "__libc_start_main", OP_UNWIND_RULE_START },
		{ "__libc_start_call_main", OP_UNWIND_RULE_START },
		{ "generic_start_main", OP_UNWIND_RULE_START },
		{ "libc_start_main_stage2", OP_UNWIND_RULE_START },
		{ "start_thread", OP_UNWIND_RULE_START },
		/* These serve Go before 1.18, whose own table is not read. */
		{ "runtime.goexit", OP_UNWIND_RULE_ROOT },
		{ "runtime.goexit.abi0", OP_UNWIND_RULE_ROOT },
		{ "runtime.mstart", OP_UNWIND_RULE_ROOT },
		{ "runtime.mstart.abi0", OP_UNWIND_RULE_ROOT },
		{ "runtime.rt0_go", OP_UNWIND_RULE_ROOT },
		{ "runtime.rt0_go.abi0", OP_UNWIND_RULE_ROOT },
		{ "runtime.asmcgocall.abi0", OP_UNWIND_RULE_SWITCH },
		{ "runtime.cgocallback.abi0", OP_UNWIND_RULE_SWITCH },
		{ "runtime.mcall", OP_UNWIND_RULE_SWITCH },
		{ "runtime.morestack.abi0", OP_UNWIND_RULE_SWITCH },
		{ "runtime.nanotime1.abi0", OP_UNWIND_RULE_SWITCH },
		{ "runtime.systemstack.abi0", OP_UNWIND_RULE_SWITCH },
		{ "runtime.walltime.abi0", OP_UNWIND_RULE_SWITCH },
		{ "time.now", OP_UNWIND_RULE_SWITCH },
		{ "gogo", OP_UNWIND_RULE_SWITCH },
	};

	for (size_t i = 0; i < ARRAY_SIZE(known); i++)
		if (name[0] == known[i].name[0] && name[1] == known[i].name[1] &&
		    strcmp(name, known[i].name) == 0)
			return known[i].flags;
	return 0;
}

/*
 * The two functions of glibc that call main and a thread's function have no names once it is
 * stripped. They are the only ones in it to call _setjmp, which they do for pthread_exit.
 */
static void mark_callers(struct survey *survey, uint64_t setjmp_offset)
{
	const uint32_t machine = survey->machine->id;

	for (size_t i = 0; i < survey->frames->fdes.count; i++) {
		const struct op_fde *fde = &survey->frames->fdes.items[i];
		const struct op_cursor code = op_elf_bytes(survey->image, fde->offset, fde->size);

		for (size_t at = 0; at < code.left; at += machine == EM_AARCH64 ? 4 : 1) {
			if (machine != EM_AARCH64) {
				const uint8_t *call =
					memchr(code.at + at, X86_CALL, code.left - at);

				if (!call)
					break;
				at = (size_t)(call - code.at);
			}
			if (op_call_target(machine, op_cursor_over(code.at + at, code.left - at),
			                   fde->offset + at) == setjmp_offset)
				mark(survey, fde->offset, fde->size,
				     (struct op_unwind_rule){ .flags = UNDESCRIBED |
				                                       OP_UNWIND_RULE_START });
		}
	}
}

static void mark_thread_starts(struct survey *survey, struct op_symbol_walk *symbols)
{
	struct op_symbol symbol;
	uint64_t setjmp_offset = 0;
	uint64_t offset;
	bool is_shared_glibc = false;

	while (op_symbol_walk_next(symbols, &symbol)) {
		if (symbol.type != STT_FUNC ||
		    !op_elf_code_offset(survey->image, symbol.address, &offset))
			continue;
		const uint32_t flags = flags_by_name(symbol.name);

		if (flags)
			mark(survey, offset, symbol.size,
			     (struct op_unwind_rule){ .flags = UNDESCRIBED | flags });
		if (!symbols->tables[symbols->table].dynamic)
			continue;
		is_shared_glibc |= strcmp(symbol.name, "gnu_get_libc_version") == 0;
		if (strcmp(symbol.name, "_setjmp") == 0)
			setjmp_offset = offset;
	}
	if (is_shared_glibc && setjmp_offset && survey->machine)
		mark_callers(survey, setjmp_offset);
}

/*
 * A greenlet of Python runs on its thread's stack, below frames that are stale or another's. Before
 * version 2, its first function is the one that also starts it.
 */
static void mark_greenlet_start(struct survey *survey, struct op_symbol_walk symbols)
{
	struct op_symbol symbol;
	uint64_t offset;

	while (op_symbol_walk_next(&symbols, &symbol))
		if (symbol.type == STT_FUNC &&
		    (op_starts_with(symbol.name, "_ZN8greenlet12UserGreenlet15inner_bootstrapE") ||
		     strcmp(symbol.name, "g_initialstub") == 0) &&
		    op_elf_code_offset(survey->image, symbol.address, &offset))
			mark(survey, offset, symbol.size,
			     (struct op_unwind_rule){ .flags = OP_UNWIND_RULE_ROOT });
}

/*
 * Whether the file starts threads and returns from signals itself: a C library, a static program or
 * Go.
 */
static bool has_runtime(const struct op_elf *image)
{
	struct op_cursor strings = op_elf_loaded(image, op_elf_dynamic(image, DT_STRTAB));
	GElf_Shdr header;

	op_cursor_take(&strings, op_elf_dynamic(image, DT_SONAME));
	const char *name = op_cursor_string(&strings);

	return !op_elf_dynamic(image, DT_NEEDED) || strcmp(name, "libc.so.6") == 0 ||
	       strcmp(name, "libpthread.so.0") == 0 ||
	       op_elf_section(image, ".go.buildinfo", &header);
}

/*
 * The dynamic loader's entry point has no CFI, and an executable's CFI may not say at its first
 * instruction that it has no caller.
 */
static void mark_entry_point(struct survey *survey)
{
	const struct op_elf *image = survey->image;
	const bool is_exe = image->header.e_type == ET_EXEC || image->interpreted;
	const struct op_unwind_rule root = { .flags = OP_UNWIND_RULE_ROOT };
	uint64_t offset;

	if (!image->header.e_entry || !op_elf_code_offset(image, image->header.e_entry, &offset) ||
	    !op_elf_has_entry_point(image))
		return;
	const struct op_fde *next = op_eh_frame_from(survey->frames, offset);

	if (next && next->offset == offset && is_exe)
		mark(survey, offset, next->size, root);
	else if (next && next->offset > offset && next->offset - offset <= ENTRY_CODE_MAX)
		mark(survey, offset, next->offset - offset, root);
}

/*
 * Marks the code that calls rt_sigreturn, and the byte before it, where a return address is looked
 * up.
 */
static void mark_signal_return(struct survey *survey, uint64_t offset, uint64_t size)
{
	static const uint8_t x86_64[] = { 0x48, 0xc7, 0xc0, 0x0f, 0, 0, 0, 0x0f, 0x05 };
	static const uint8_t arm64[] = { 0x68, 0x11, 0x80, 0xd2, 0x01, 0, 0, 0xd4 };
	const bool arm = survey->machine->id == EM_AARCH64;
	const size_t length = arm ? sizeof(arm64) : sizeof(x86_64);
	const struct op_cursor code =
		op_elf_bytes(survey->image, offset, MIN(size, OP_ELF_TABLE_MAX));
	/* memmem takes long to start, and most gaps are padding without that last byte. */
	const uint8_t *found =
		code.left >= length &&
				memchr(code.at, (arm ? arm64 : x86_64)[length - 1], code.left)
			? memmem(code.at, code.left, arm ? arm64 : x86_64, length)
			: NULL;

	if (!found)
		return;
	const uint64_t lead = found > code.at;

	mark(survey, offset + (uint64_t)(found - code.at) - lead, length + lead,
	     (struct op_unwind_rule){ .flags = OP_UNWIND_RULE_SIGNAL });
}

/*
 * glibc ends the CFI of clone and clone3 just before the system call, where the parent then waits.
 */
static void mark_clone_tail(struct survey *survey, uint64_t offset, uint64_t size)
{
	static const uint8_t call_and_test[] = { 0x0f, 0x05, 0x48, 0x85, 0xc0 };
	const struct op_cursor code = op_elf_bytes(survey->image, offset, size);
	struct op_unwind_rule rule = op_cfi_entry_rule(survey->machine);

	rule.flags = OP_UNWIND_RULE_CLONE;
	if (code.left >= sizeof(call_and_test) && code.left <= CLONE_TAIL_MAX &&
	    memcmp(code.at, call_and_test, sizeof(call_and_test)) == 0)
		mark(survey, offset, size, rule);
}

static void search_segment(struct survey *survey, const GElf_Phdr *segment)
{
	uint64_t at = segment->p_offset;
	const uint64_t end = at + MIN(segment->p_filesz, survey->image->size);
	const struct op_eh_frame *frames = survey->frames;
	const struct op_fde *fde = op_eh_frame_from(frames, at);

	for (; fde && fde < frames->fdes.items + frames->fdes.count && fde->offset < end; fde++) {
		/* Most gaps are only padding, and reading them would bring in all of the code. */
		const bool padding = fde->offset % 16 == 0 && fde->offset - at < 16 &&
		                     survey->image->size > 4 * MIB;

		if (fde->offset > at && !padding) {
			mark_signal_return(survey, at, fde->offset - at);
			mark_clone_tail(survey, at, fde->offset - at);
		}
		if (frames->cies.items[fde->cie].signal)
			mark_signal_return(survey, fde->offset, fde->size);
		at = fde->offset + fde->size;
	}
	if (at < end)
		mark_signal_return(survey, at, end - at);
}

/* The header pushes a word above the one that the stub pushed; stubs are longer with endbr64. */
static void mark_x86_lazy_plt(struct survey *survey, const struct op_plt *plt, uint64_t header)
{
	struct op_unwind_rule rule = op_cfi_entry_rule(survey->machine);

	rule.cfa = (struct op_reg_rule){ 16, OP_REG_RULE_PLT, 6 };
	mark(survey, plt->offset, header, rule);
	rule.cfa = (struct op_reg_rule){ 8, OP_REG_RULE_PLT,
		                         plt->code.at[header] == X86_ENDBR ? 9 : 11 };
	mark(survey, plt->offset + header, plt->code.left - header, rule);
}

/* Only the header has a frame, from after its store, which may follow a landing pad. */
static void mark_arm64_lazy_plt(struct survey *survey, const struct op_plt *plt, uint64_t header)
{
	struct op_unwind_rule rule = op_cfi_entry_rule(survey->machine);
	const uint64_t stored = plt->code.at[3] == ARM64_HINT ? 8 : 4;

	mark(survey, plt->offset, stored, rule);
	mark(survey, plt->offset + header, plt->code.left - header, rule);
	rule.cfa.offset = 16;
	mark(survey, plt->offset + stored, header - stored, rule);
}

/* Only GNU ld describes the PLT, and only in dynamic programs for x86. */
static void mark_plts(struct survey *survey)
{
	struct op_plt plt = { 0 };

	while (op_plt_next(survey->image, &plt)) {
		const uint64_t header = op_plt_header_size(survey->image, &plt);

		if (!header || header >= plt.code.left)
			mark(survey, plt.offset, plt.code.left, op_cfi_entry_rule(survey->machine));
		else if (survey->machine->id == EM_AARCH64)
			mark_arm64_lazy_plt(survey, &plt, header);
		else
			mark_x86_lazy_plt(survey, &plt, header);
	}
}

/* _init and _fini, which take the first fault in every file: sub $8, %rsp; ...; add; ret. */
static void mark_x86_init(struct survey *survey, const char *name)
{
	static const uint8_t make_room[] = { 0x48, 0x83, 0xec, 0x08 };
	const struct op_loaded code = op_elf_contents(survey->image, name);
	const uint8_t *found = code.bytes.left > 8 ? memmem(code.bytes.at, 8, make_room, 4) : NULL;
	struct op_unwind_rule rule = op_cfi_entry_rule(survey->machine);
	uint64_t offset;

	if (!found || code.bytes.left > ENTRY_CODE_MAX ||
	    !op_elf_code_offset(survey->image, code.address, &offset))
		return;
	const uint64_t body = (uint64_t)(found - code.bytes.at) + sizeof(make_room);

	mark(survey, offset, body, rule);
	mark(survey, offset + code.bytes.left - 1, 1, rule);
	rule.cfa.offset = 16;
	mark(survey, offset + body, code.bytes.left - 1 - body, rule);
}

/* The first instruction of a function, and the next if that one does nothing. */
static void mark_first_instruction(struct survey *survey, uint64_t address)
{
	struct op_cursor code = op_elf_loaded(survey->image, address);
	const uint32_t first = op_cursor_u32(&code);
	const bool idle =
		survey->machine->link_register ? first >> 12 == ARM64_HINTS : first == X86_ENDBR64;
	uint64_t offset;

	if (address && op_elf_code_offset(survey->image, address, &offset))
		mark(survey, offset, idle ? 5 : 1, op_cfi_entry_rule(survey->machine));
}

/* The compiler's own constructor and destructor, which come first, have no CFI either. */
static void mark_start_up_code(struct survey *survey)
{
	static const int64_t tags[][2] = { { DT_INIT, DT_INIT_ARRAY }, { DT_FINI, DT_FINI_ARRAY } };
	const struct op_elf *image = survey->image;

	for (size_t i = 0; i < ARRAY_SIZE(tags); i++) {
		const uint64_t array = op_elf_dynamic(image, tags[i][1]);
		struct op_cursor functions = op_elf_loaded(image, array);

		if (array)
			mark_first_instruction(survey, op_cursor_u64(&functions));
		if (survey->machine->link_register)
			mark_first_instruction(survey, op_elf_dynamic(image, tags[i][0]));
		else
			mark_x86_init(survey, i ? ".fini" : ".init");
	}
}

bool op_special_frames_find(struct op_special_frames *special_frames, const struct op_elf *image,
                            const struct op_eh_frame *frames, struct op_symbol_walk symbols)
{
	struct survey survey = { special_frames, image, frames,
		                 op_arch_find(image->header.e_machine) };
	const bool unwindable = survey.machine && survey.machine->pc;

	mark_entry_point(&survey);
	if (unwindable) {
		mark_plts(&survey);
		mark_start_up_code(&survey);
	}
	if (frames->fdes.count <= GREENLET_FUNCTIONS_MAX)
		mark_greenlet_start(&survey, symbols);
	if (has_runtime(image)) {
		mark_thread_starts(&survey, &symbols);
		for (uint32_t i = 0; unwindable && i < image->segment_count; i++)
			if (image->segments[i].p_flags & PF_X)
				search_segment(&survey, &image->segments[i]);
	}
	return !survey.failed && op_sort_by_key(special_frames->items, special_frames->count,
	                                        sizeof(*special_frames->items));
}
