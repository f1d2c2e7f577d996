/* Stacks that are laid out here word by word, for both instruction sets on any machine. */
#include <linux/perf_event.h>

#include "elf/arch.h"
#include "tests/unit/elf/indexing.h"
#include "unwind/native.h"

/* The functions of the test's program, by file offset. Each has 0x100 bytes. */
enum {
	SIGNAL_RETURN = CODE_AT + 4,
	ENTRY = 0x1100,
	LIBC_START = 0x1200, /* a frame of two words, without a frame pointer */
	FRAMED = 0x1300, /* of two words on x86-64; on arm64 four, with the record at the bottom */
	BARE = 0x1400,   /* as LIBC_START */
	LEAF = 0x1500,   /* no frame */
	ODD = 0x1600,    /* a program that cannot be followed */
	UNDESCRIBED = 0x1700, /* no program */
	JIT = 0x2000,         /* an anonymous mapping, next to the file's */
	NOWHERE = 0x9000,
};

#define LOAD UINT64_C(0x7f0000000000)
#define IN(function) (LOAD + (function) + 0x40)
#define STACK UINT64_C(0x7ffc00000000)
#define WORD_AT(index) (STACK + UINT64_C(8) * (index))
#define WORDS(...)                                                                                 \
	{                                                                                          \
		(const uint64_t[]){ __VA_ARGS__ }, ARRAY_SIZE(((uint64_t[]){ __VA_ARGS__ }))       \
	}
#define CHAIN(...)                                                                                 \
	WORDS((uint64_t)PERF_CONTEXT_KERNEL, UINT64_MAX << 31, (uint64_t)PERF_CONTEXT_USER,        \
	      __VA_ARGS__)

struct words {
	const uint64_t *items;
	uint32_t count;
};

struct scene {
	uint64_t pc; /* 0: no registers */
	uint64_t fp;
	uint64_t lr;
	struct words stack;
	struct words chain;
	uint32_t max;
	uint32_t abi;
	bool pending;
	enum op_unwind_end end;
	struct words frames;
	enum op_cause cause;
};

struct stage {
	struct op_unwind_space space;
	const struct op_arch *machine;
	struct op_index *index;
	struct op_unwinder *unwinder;
	uint64_t mask;
	bool pending;
	struct op_stack_trace trace;
};

static struct op_unwind_target find_code(struct op_unwind_space *space, uint64_t address,
                                         bool index UNUSED)
{
	static const struct op_mapping file = { NULL, LOAD + CODE_AT, LOAD + JIT, CODE_AT };
	static const struct op_mapping jit = { NULL, LOAD + JIT, LOAD + JIT + 0x100, LOAD + JIT };
	const struct stage *stage = CONTAINER_OF(space, struct stage, space);

	if (address >= file.start && address < file.end)
		return (struct op_unwind_target){ &file, stage->pending ? NULL : stage->index,
			                          stage->pending };
	return (struct op_unwind_target){ address >= jit.start && address < jit.end ? &jit : NULL };
}

static void describe_x86_64(struct op_text *frames)
{
	add_fde(frames, ENTRY, 0x100, BYTES(DW_CFA_undefined, 16));
	add_fde(frames, LIBC_START, 0x100, BYTES(DW_CFA_def_cfa_offset, 16));
	add_fde(frames, FRAMED, 0x100,
	        BYTES(DW_CFA_advance_loc | 1, DW_CFA_def_cfa_offset, 16, DW_CFA_offset | 6, 2,
	              DW_CFA_advance_loc | 3, DW_CFA_def_cfa_register, 6));
	add_fde(frames, BARE, 0x100, BYTES(DW_CFA_def_cfa_offset, 16));
}

static void describe_arm64(struct op_text *frames)
{
	add_fde(frames, ENTRY, 0x100, BYTES(DW_CFA_undefined, 30));
	add_fde(frames, LIBC_START, 0x100, BYTES(DW_CFA_def_cfa_offset, 16, DW_CFA_offset | 30, 1));
	add_fde(frames, FRAMED, 0x100,
	        BYTES(DW_CFA_advance_loc | 1, DW_CFA_AARCH64_negate_ra_state,
	              DW_CFA_advance_loc | 1, DW_CFA_def_cfa_offset, 32, DW_CFA_offset | 29, 4,
	              DW_CFA_offset | 30, 3));
}

static void set_stage(struct stage *stage, struct op_indexer *indexer, uint16_t machine)
{
	static const struct test_symbol symbols[] = {
		{ "__libc_start_call_main", LIBC_START, 0x100, STT_FUNC }, { 0 }
	};
	static const uint8_t x86_64[12 + 1] = { [4] = 0x48, 0xc7, 0xc0, 0x0f, 0, 0, 0, 0x0f, 0x05 };
	static const uint8_t arm64[12 + 1] = { [4] = 0x68, 0x11, 0x80, 0xd2, 0x01, 0, 0, 0xd4 };
	const bool arm = machine == EM_AARCH64;
	AUTO_TEXT struct op_text frames = { 0 };

	add_cie(&frames, machine);
	(arm ? describe_arm64 : describe_x86_64)(&frames);
	add_fde(&frames, LEAF, 0x100, BYTES(DW_CFA_nop));
	add_fde(&frames, ODD, 0x100, BYTES(DW_CFA_def_cfa_expression, 2, DW_OP_lit0, DW_OP_deref));
	*stage = (struct stage){ { find_code }, op_arch_find(machine) };
	stage->index =
		index_elf(indexer, &(struct test_elf){ machine, symbols, &frames,
	                                               arm ? arm64 : x86_64, sizeof(arm64) });
	stage->mask = arm ? (UINT64_C(1) << 33) - 1 : 0xff01ff;
	stage->unwinder = op_unwinder_new_for(machine, stage->mask, true);
}

static void clear_stage(struct stage *stage)
{
	op_unwinder_free(stage->unwinder);
	op_index_free(stage->index);
}

#define STAGE(machine)                                                                             \
	CLEANUP(clear_stage) struct stage stage;                                                   \
	set_stage(&stage, *state, machine)

static void play_scene(struct stage *stage, const struct scene *scene)
{
	const bool arm = stage->machine->id == EM_AARCH64;
	uint64_t regs[OP_REGISTERS] = { [30] = scene->lr };
	const struct op_capture capture = {
		.chain = scene->chain.items,
		.chain_count = scene->chain.count,
		.regs = regs,
		.reg_count = scene->pc ? (uint32_t)__builtin_popcountll(stage->mask) : 0,
		.regs_abi = scene->abi  ? scene->abi
		            : scene->pc ? PERF_SAMPLE_REGS_ABI_64
		                        : 0,
		.stack = (const uint8_t *)scene->stack.items,
		.stack_size = scene->stack.count * 8,
	};
	struct op_stack_trace *trace = &stage->trace;

	regs[arm ? 29 : 6] = scene->fp;
	regs[arm ? 31 : 7] = STACK;
	regs[arm ? 32 : 8] = scene->pc;
	stage->pending = scene->pending;
	trace->count = trace->mapping_count = 0;
	assert_int_equal(op_unwind(stage->unwinder, &capture, &stage->space,
	                           scene->max ? scene->max : 64, trace),
	                 scene->end);
	if (scene->cause)
		assert_int_equal(trace->cut, scene->cause);
	assert_int_equal(trace->count, scene->frames.count);
	for (uint32_t i = 0; i < scene->frames.count; i++)
		assert_int_equal(trace->frames[i].offset % LOAD & ~UINT64_C(0xff),
		                 scene->frames.items[i] & ~UINT64_C(0xff));
}

#define play(...) play_scene(&stage, &(struct scene){ __VA_ARGS__ })
#define ROOT(...) .end = OP_UNWIND_ROOT, .frames = WORDS(__VA_ARGS__)
#define CUT(...) .end = OP_UNWIND_CUT, .frames = WORDS(__VA_ARGS__)

static void a_stack_is_whole_only_at_its_root(void **state)
{
	const struct words stack = WORDS(IN(BARE), 0, IN(LIBC_START), 0, IN(ENTRY));
	STAGE(EM_X86_64);

	play(IN(LEAF), .stack = stack, ROOT(LEAF, BARE, LIBC_START, ENTRY));
	assert_int_equal(stage.trace.frames[0].role, OP_FRAME_EXACT);
	assert_int_equal(stage.trace.frames[1].role, OP_FRAME_RETURN);
	assert_int_equal(stage.trace.mapping_count, 1);
	play(IN(LEAF), .stack = stack, .max = 4, ROOT(LEAF, BARE, LIBC_START, ENTRY));
	play(IN(LEAF), .stack = stack, .max = 3, CUT(LEAF, BARE, LIBC_START));
	play(IN(LEAF), .stack = { stack.items, 2 }, CUT(LEAF, BARE));
	play(IN(LEAF), .stack = WORDS(IN(BARE), 0, 0), CUT(LEAF, BARE));
	play(IN(LEAF), .stack = WORDS(IN(NOWHERE)), CUT(LEAF));
	play(IN(ODD), WORD_AT(0), .stack = WORDS(0, IN(ENTRY)), CUT(ODD));
	play(IN(LEAF), .stack = stack, .pending = true, .end = OP_UNWIND_PENDING, WORDS(LEAF));
	play(.chain = WORDS((uint64_t)PERF_CONTEXT_KERNEL, UINT64_MAX << 31),
	     .end = OP_UNWIND_NONE);
}

static void code_without_rows_is_left_by_its_frame_pointer(void **state)
{
	STAGE(EM_X86_64);

	play(IN(JIT), WORD_AT(1), .stack = WORDS(7, WORD_AT(3), IN(JIT), 0, IN(BARE), 0, IN(ENTRY)),
	     ROOT(JIT, JIT, BARE, ENTRY));
	play(IN(NOWHERE), WORD_AT(0), .stack = WORDS(0, IN(ENTRY)), ROOT(0, ENTRY));
	assert_int_equal(stage.trace.frames[0].role, OP_FRAME_UNKNOWN);
	play(IN(JIT), WORD_AT(0), .stack = WORDS(WORD_AT(0), IN(JIT)), CUT(JIT, JIT));
	assert_int_equal(stage.trace.mapping_count, 0);
}

static void a_chain_is_whole_if_each_caller_keeps_a_frame_pointer(void **state)
{
	STAGE(EM_X86_64);

	play(.chain = CHAIN(IN(LEAF), IN(FRAMED), IN(JIT), IN(LIBC_START)),
	     ROOT(LEAF, 0, FRAMED, JIT, LIBC_START));
	assert_int_equal(stage.trace.frames[1].role, OP_FRAME_UNKNOWN);
	play(.chain = CHAIN(IN(FRAMED), IN(LIBC_START), IN(LEAF)), ROOT(FRAMED, LIBC_START));
	play(.chain = CHAIN(IN(FRAMED), IN(FRAMED)), CUT(FRAMED, FRAMED));
	play(.chain = CHAIN(IN(FRAMED), IN(BARE), IN(LIBC_START)), CUT(FRAMED, BARE));
	play(.chain = CHAIN(IN(FRAMED), LOAD + SIGNAL_RETURN, IN(LIBC_START)),
	     CUT(FRAMED, SIGNAL_RETURN));
	play(IN(FRAMED), .abi = PERF_SAMPLE_REGS_ABI_32, .stack = WORDS(0, IN(BARE)),
	     .chain = CHAIN(IN(FRAMED), IN(LIBC_START)), ROOT(FRAMED, LIBC_START));
}

static void the_chain_takes_over_only_where_it_joins(void **state)
{
	const struct words stack = WORDS(IN(FRAMED), WORD_AT(900), IN(FRAMED));
	const struct words chain = CHAIN(IN(LEAF), IN(FRAMED), IN(JIT), IN(LIBC_START));
	STAGE(EM_X86_64);

	play(IN(LEAF), WORD_AT(900), .stack = WORDS(IN(BARE), 0, IN(FRAMED)),
	     CHAIN(IN(LEAF), IN(JIT), IN(LIBC_START)), ROOT(LEAF, BARE, FRAMED, JIT, LIBC_START));
	play(IN(LEAF), WORD_AT(1), .stack = stack, chain,
	     ROOT(LEAF, FRAMED, FRAMED, JIT, LIBC_START));
	play(IN(LEAF), WORD_AT(1), .stack = stack, CHAIN(IN(LEAF), IN(JIT), IN(LIBC_START)),
	     CUT(LEAF, FRAMED, FRAMED));
	play(IN(LEAF), WORD_AT(900), .stack = WORDS(IN(BARE)), chain, CUT(LEAF, BARE));
}

static void a_cut_has_the_cause_that_was_met(void **state)
{
	const struct words two = WORDS(IN(BARE), 0);
	const struct words three = CHAIN(IN(FRAMED), IN(FRAMED), IN(FRAMED));
	STAGE(EM_X86_64);

	op_unwinder_set_limits(stage.unwinder, (struct op_capture_limits){ 16, 4 });
	play(IN(LEAF), .stack = two, CUT(LEAF, BARE), .cause = OP_CAUSE_COPY_ENDED);
	play(IN(LEAF), .stack = { two.items, 1 }, CUT(LEAF, BARE), .cause = OP_CAUSE_COPY_SHORT);
	play(IN(LEAF), .stack = two, .max = 1, CUT(LEAF), .cause = OP_CAUSE_DEPTH);
	play(IN(LEAF), .stack = WORDS(IN(NOWHERE)), CUT(LEAF), .cause = OP_CAUSE_BAD_CALLER);
	play(IN(FRAMED), STACK + 1024 * MIB, .stack = two, CUT(FRAMED),
	     .cause = OP_CAUSE_BAD_CALLER);
	play(IN(FRAMED), STACK + MIB, .stack = two, CUT(FRAMED), .cause = OP_CAUSE_COPY_MAX);
	play(IN(ODD), .stack = two, CUT(ODD), .cause = OP_CAUSE_RULE_UNSUPPORTED);
	play(IN(UNDESCRIBED), 7, .stack = two, CUT(UNDESCRIBED), .cause = OP_CAUSE_NOT_DECODED);
	play(IN(UNDESCRIBED), WORD_AT(4), .stack = two, CUT(UNDESCRIBED),
	     .cause = OP_CAUSE_COPY_ENDED);
	play(.chain = three, CUT(FRAMED, FRAMED, FRAMED), .cause = OP_CAUSE_MAX_STACK);
	play(.chain = CHAIN(IN(FRAMED), IN(FRAMED)), CUT(FRAMED, FRAMED),
	     .cause = OP_CAUSE_BAD_CALLER);
	play(IN(FRAMED), .abi = PERF_SAMPLE_REGS_ABI_32, .stack = two,
	     .chain = CHAIN(IN(FRAMED), IN(BARE)), CUT(FRAMED, BARE),
	     .cause = OP_CAUSE_NO_UNWINDER);
}

static void arm64_leaves_and_signed_addresses(void **state)
{
	const uint64_t signature = UINT64_C(0x005a) << 48;
	STAGE(EM_AARCH64);

	play(IN(LEAF), WORD_AT(0), IN(FRAMED),
	     WORDS(0, IN(LIBC_START) | signature, 0, 0, 0, IN(ENTRY)),
	     ROOT(LEAF, FRAMED, LIBC_START, ENTRY));
	play(LOAD + FRAMED + 4, 0, IN(ENTRY) | signature, WORDS(0), ROOT(FRAMED, ENTRY));
	play(IN(LEAF), 0, IN(LEAF), WORDS(0), CUT(LEAF, LEAF));
	/* Without rows, the link register is the caller unless it is saved or points back here. */
	play(IN(UNDESCRIBED), WORD_AT(0), IN(JIT), WORDS(0, IN(ENTRY)),
	     ROOT(UNDESCRIBED, JIT, ENTRY));
	play(IN(UNDESCRIBED), WORD_AT(0), IN(JIT), WORDS(WORD_AT(2), IN(JIT), 0, IN(ENTRY)),
	     ROOT(UNDESCRIBED, JIT, ENTRY));
	play(IN(UNDESCRIBED), WORD_AT(0), IN(UNDESCRIBED), WORDS(0, IN(ENTRY)),
	     ROOT(UNDESCRIBED, ENTRY));
	/* The JIT's frame is larger than its record, so only fp says where FRAMED's is. */
	play(IN(JIT), WORD_AT(0), 0, WORDS(WORD_AT(4), IN(FRAMED), 0, IN(BARE), 0, IN(ENTRY), 0, 0),
	     ROOT(JIT, FRAMED, ENTRY));
}

static void a_signal_frame_gives_back_every_register(void **state)
{
	uint64_t words[80] = { 0 };
	const uint32_t regs = 312 / 8;
	STAGE(EM_AARCH64);

	words[regs + 30] = IN(LIBC_START);
	words[regs + 31] = WORD_AT(78);
	words[regs + 32] = LOAD + LEAF; /* its first instruction, not the end of the one before */
	words[79] = IN(ENTRY);
	play(IN(LEAF), 0, LOAD + SIGNAL_RETURN, { words, ARRAY_SIZE(words) },
	     ROOT(LEAF, SIGNAL_RETURN, LEAF, LIBC_START, ENTRY));
	assert_int_equal(stage.trace.frames[1].role, OP_FRAME_EXACT);
	assert_int_equal(stage.trace.frames[2].role, OP_FRAME_EXACT);
	words[regs + 30] = IN(FRAMED);
	words[regs + 31] = STACK + MIB; /* the handler ran on another stack */
	play(IN(LEAF), 0, LOAD + SIGNAL_RETURN, { words, ARRAY_SIZE(words) },
	     CUT(LEAF, SIGNAL_RETURN, LEAF, FRAMED));
}

static void power_chains_lose_their_stale_entry(void **state)
{
	AUTO_TEXT struct op_text frames = { 0 };
	STAGE(EM_X86_64);

	/* Only the machine in the header is POWER's: the programs use arm64's numbers. */
	add_cie(&frames, EM_AARCH64);
	add_fde(&frames, ENTRY, 0x100, BYTES(DW_CFA_undefined, 30));
	add_fde(&frames, FRAMED, 0x100,
	        BYTES(DW_CFA_def_cfa_offset, 32, DW_CFA_offset_extended_sf, 30, 0x7e));
	add_fde(&frames, BARE, 0x100, BYTES(DW_CFA_def_cfa_offset, 32));
	add_fde(&frames, LEAF, 0x100, BYTES(DW_CFA_nop));
	op_index_free(stage.index);
	stage.index = index_elf(*state, &(struct test_elf){ EM_PPC64, .eh_frame = &frames });
	play(.chain = CHAIN(IN(LEAF), IN(FRAMED), IN(ENTRY)), ROOT(LEAF, FRAMED, ENTRY));
	play(.chain = CHAIN(IN(FRAMED), IN(ODD), IN(FRAMED), IN(ENTRY)),
	     ROOT(FRAMED, FRAMED, ENTRY));
	play(.chain = CHAIN(IN(BARE), IN(FRAMED), IN(ODD), IN(ENTRY)), ROOT(BARE, FRAMED, ENTRY));
}

static void rules_after_a_terminator_are_used(void **state)
{
	AUTO_TEXT struct op_text frames = { 0 };
	STAGE(EM_X86_64);

	add_cie(&frames, EM_X86_64);
	add_fde(&frames, LEAF, 0x100, BYTES(DW_CFA_nop));
	add_u32(&frames, 0);
	add_fde(&frames, ENTRY, 0x100, BYTES(DW_CFA_undefined, 16));
	op_index_free(stage.index);
	stage.index = index_elf(*state, &(struct test_elf){ .eh_frame = &frames });
	play(IN(LEAF), .stack = WORDS(IN(ENTRY)), ROOT(LEAF, ENTRY));
}

/* Puts a call at `at`: a direct one, or with no `target` one through rax. Returns its end. */
static uint64_t put_call(uint8_t *code, uint32_t at, uint32_t target)
{
	const uint32_t distance = target - (at + 5);

	memcpy(code + (at - CODE_AT), target ? "\xe8" : "\xff\xd0", 2);
	if (!target)
		return LOAD + at + 2;
	memcpy(code + (at - CODE_AT) + 1, &distance, sizeof(distance));
	return LOAD + at + 5;
}

static void a_derived_caller_must_follow_a_call_that_leads_here(void **state)
{
	AUTO_TEXT struct op_text frames = { 0 };
	uint8_t code[CODE_SIZE] = { 0 };
	STAGE(EM_X86_64);

	/* LEAF and ODD are all cld, and end in ret. BARE jumps to LEAF. */
	memset(code + (LEAF - CODE_AT), 0xfc, 0x200);
	code[ODD - 1 - CODE_AT] = code[UNDESCRIBED - 1 - CODE_AT] = 0xc3;
	put_call(code, BARE, LEAF);
	code[BARE - CODE_AT] = 0xe9;
	const uint64_t direct = put_call(code, ENTRY, LEAF);
	const uint64_t indirect = put_call(code, ENTRY + 16, 0);
	const uint64_t by_tail_call = put_call(code, ENTRY + 32, BARE);
	const uint64_t to_another = put_call(code, ENTRY + 48, ODD);

	add_cie(&frames, EM_X86_64);
	add_fde(&frames, ENTRY, 0x100, BYTES(DW_CFA_undefined, 16));
	op_index_free(stage.index);
	stage.index =
		index_elf(*state, &(struct test_elf){ .eh_frame = &frames, code, sizeof(code) });
	if (op_unwind_table_find(&stage.index->rows, LEAF)->flags & OP_UNWIND_RULE_GUESS) {
		print_message("needs Zydis\n");
		skip();
	}
	play(IN(LEAF), .stack = WORDS(direct), ROOT(LEAF, ENTRY));
	play(IN(LEAF), .stack = WORDS(indirect), ROOT(LEAF, ENTRY));
	play(IN(LEAF), .stack = WORDS(by_tail_call), ROOT(LEAF, ENTRY));
	play(IN(LEAF), .stack = WORDS(to_another), CUT(LEAF), .cause = OP_CAUSE_BAD_CALLER);
	play(IN(LEAF), .stack = WORDS(direct + 1), CUT(LEAF), .cause = OP_CAUSE_BAD_CALLER);
	play(.chain = CHAIN(IN(LEAF), to_another), ROOT(LEAF, 0, ENTRY));
	play(.chain = CHAIN(IN(LEAF), direct + 1), CUT(LEAF, 0), .cause = OP_CAUSE_BAD_CALLER);
}

static void a_frame_pointer_may_not_pass_over_the_function_that_was_called(void **state)
{
	static const uint8_t framed[] = { 0x55, 0x48, 0x89, 0xe5, 0xff, 0xd0, 0x5d, 0xc3 };
	static const uint8_t jumping[] = { 0x55, 0x48, 0x89, 0xe5, 0x5d, 0x90, 0xff, 0xe0 };
	AUTO_TEXT struct op_text frames = { 0 };
	uint8_t code[CODE_SIZE] = { 0 };
	STAGE(EM_X86_64);

	memcpy(code + (FRAMED - CODE_AT), framed, sizeof(framed));
	memcpy(code + (BARE - CODE_AT), jumping, sizeof(jumping));
	const uint64_t to_framed = put_call(code, ENTRY, FRAMED);
	const uint64_t to_jumping = put_call(code, ENTRY + 16, BARE);

	add_cie(&frames, EM_X86_64);
	add_fde(&frames, ENTRY, 0x100, BYTES(DW_CFA_undefined, 16));
	add_fde(&frames, FRAMED, sizeof(framed), BYTES(DW_CFA_def_cfa_register, 6));
	add_fde(&frames, BARE, sizeof(jumping), BYTES(DW_CFA_def_cfa_register, 6));
	op_index_free(stage.index);
	stage.index =
		index_elf(*state, &(struct test_elf){ .eh_frame = &frames, code, sizeof(code) });
	if (!stage.index->calls.sites.count) {
		print_message("needs Zydis\n");
		skip();
	}
	play(IN(JIT), WORD_AT(0), .stack = WORDS(0, to_framed), CUT(JIT),
	     .cause = OP_CAUSE_BAD_CALLER);
	play(IN(JIT), WORD_AT(0), .stack = WORDS(0, to_jumping), ROOT(JIT, ENTRY));
}

#define ARM64_BL(from, to) (0x94000000 | (((to) - (from)) / 4 & 0x3ffffff))
#define WORD_OF(offset) [((offset)-CODE_AT) / 4]

static void arm64_callers_must_follow_a_call_that_leads_here(void **state)
{
	const uint32_t ret = 0xd65f03c0, blr = 0xd63f0000, br = 0xd61f0000, cbz_ahead = 0xb4000040;
	/* UNDESCRIBED and ODD have no rules. The first calls the second, which calls LEAF. */
	const uint32_t code[CODE_SIZE / 4] = {
		WORD_OF(ENTRY) = ARM64_BL(ENTRY, FRAMED),
		ARM64_BL(ENTRY + 4, BARE),
		blr,
		WORD_OF(FRAMED + 0x3c) = blr,
		WORD_OF(FRAMED + 0xfc) = ret,
		WORD_OF(BARE) = br,
		WORD_OF(LEAF + 0xfc) = ret,
		WORD_OF(ODD) = cbz_ahead,
		ret,
		ARM64_BL(ODD + 8, LEAF),
		WORD_OF(ODD + 0xfc) = ret,
		WORD_OF(UNDESCRIBED) = ARM64_BL(UNDESCRIBED, ODD),
	};
	const uint64_t after = LOAD + ENTRY + 4;
	AUTO_TEXT struct op_text frames = { 0 };
	STAGE(EM_AARCH64);

	add_cie(&frames, EM_AARCH64);
	describe_arm64(&frames);
	add_fde(&frames, LEAF, 0x100, BYTES(DW_CFA_nop));
	op_index_free(stage.index);
	stage.index = index_elf(*state, &(struct test_elf){ EM_AARCH64, NULL, &frames,
	                                                    (const uint8_t *)code, sizeof(code) });
	play(IN(JIT), WORD_AT(0), 0, WORDS(0, after), CUT(JIT), .cause = OP_CAUSE_BAD_CALLER);
	play(IN(JIT), WORD_AT(0), 0, WORDS(0, after + 4), ROOT(JIT, ENTRY));
	play(IN(JIT), WORD_AT(0), 0, WORDS(0, after + 8), ROOT(JIT, ENTRY));
	play(IN(JIT), WORD_AT(0), 0, WORDS(0, after + 12), CUT(JIT), .cause = OP_CAUSE_BAD_CALLER);
	/* A leaf's link register is its caller also in its own file, unless it made that call. */
	play(IN(ODD), WORD_AT(0), IN(FRAMED), WORDS(0, after, 0, 0), ROOT(ODD, FRAMED, ENTRY));
	play(IN(ODD), WORD_AT(0), LOAD + UNDESCRIBED + 4, WORDS(0, after + 8),
	     ROOT(ODD, UNDESCRIBED, ENTRY));
	play(IN(ODD), WORD_AT(0), LOAD + ODD + 12, WORDS(0, after + 8), ROOT(ODD, ENTRY));
}

static void a_guess_from_a_frameless_leaf_shows_its_gap(void **state)
{
	STAGE(EM_X86_64);

	play(IN(UNDESCRIBED), WORD_AT(1), .stack = WORDS(IN(FRAMED), 0, IN(ENTRY)),
	     ROOT(UNDESCRIBED, 0, ENTRY));
	play(IN(UNDESCRIBED), WORD_AT(1), .stack = WORDS(7, 0, IN(ENTRY)),
	     ROOT(UNDESCRIBED, ENTRY));
}

static void rules_do_not_outlive_their_index(void **state)
{
	AUTO_TEXT struct op_text frames = { 0 };
	STAGE(EM_X86_64);

	play(IN(LEAF), .stack = WORDS(IN(ENTRY)), ROOT(LEAF, ENTRY));
	op_index_free(stage.index);
	add_cie(&frames, EM_X86_64);
	add_fde(&frames, LEAF, 0x100, BYTES(DW_CFA_undefined, 16));
	stage.index = index_elf(*state, &(struct test_elf){ .eh_frame = &frames });
	play(IN(LEAF), .stack = WORDS(IN(ENTRY)), ROOT(LEAF));
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(a_stack_is_whole_only_at_its_root),
		cmocka_unit_test(code_without_rows_is_left_by_its_frame_pointer),
		cmocka_unit_test(a_chain_is_whole_if_each_caller_keeps_a_frame_pointer),
		cmocka_unit_test(the_chain_takes_over_only_where_it_joins),
		cmocka_unit_test(a_cut_has_the_cause_that_was_met),
		cmocka_unit_test(arm64_leaves_and_signed_addresses),
		cmocka_unit_test(a_signal_frame_gives_back_every_register),
		cmocka_unit_test(power_chains_lose_their_stale_entry),
		cmocka_unit_test(rules_after_a_terminator_are_used),
		cmocka_unit_test(a_derived_caller_must_follow_a_call_that_leads_here),
		cmocka_unit_test(a_frame_pointer_may_not_pass_over_the_function_that_was_called),
		cmocka_unit_test(arm64_callers_must_follow_a_call_that_leads_here),
		cmocka_unit_test(a_guess_from_a_frameless_leaf_shows_its_gap),
		cmocka_unit_test(rules_do_not_outlive_their_index),
	};

	return cmocka_run_group_tests(tests, start_indexer, stop_indexer);
}
