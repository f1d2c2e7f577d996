#include "runtimes/v8/walk.h"

#include "elf/worker/x86_effect.h"
#include "runtimes/v8/code.h"
#include "runtimes/v8/collections.h"

enum {
	WORD = 8,
	/* Bytes below rbp. A function's frame has its context where any other has its type. */
	TYPE_AT = 8,
	CLOSURE_AT = 16,
	BYTECODE_AT = 32,
	OFFSET_AT = 40,
	EXIT_SP_AT = 16,
	ENTRY_EXIT_FP_AT = 64,
	ENTRY_TYPE = 2,
	CONSTRUCT_ENTRY_TYPE = 4,

	CLOSURE_REGISTER = 5,
	OFFSET_REGISTER = 9,
	BYTECODE_REGISTER = 12,

	MAX_FRAME = 8 << 20,
	MAX_STEPS = 1 << 13, /* more frames than the largest copy holds */
};

enum arrival {
	INTERRUPTED,
	BY_FRAME,
	/* From code without a frame, whose return address was worked out and has to be checked. */
	BY_SHAPE,
};

struct frame {
	uint64_t pc;
	uint64_t sp;
	uint64_t fp;
	enum arrival arrival;
};

struct walk {
	struct op_v8 *vm;
	const struct op_jit_question *question;
	struct frame frame;
	struct op_jit_segment segment;
	uint32_t max;
	uint32_t steps;
	bool moved;       /* within this segment */
	bool is_early;    /* these frames are not sent, and will be walked again */
	bool in_handler;  /* the sample interrupted one, and its function is yet to come */
	uint64_t exit_fp; /* where V8 last left its code, before this segment's entry; or 0 */
	uint32_t count;
	struct op_jit_frame frames[OP_JIT_FRAMES_MAX];
};

static bool end_with(struct walk *walk, enum op_jit_outcome outcome)
{
	walk->segment.end = (uint16_t)outcome;
	return false;
}

static uint64_t peek(const struct walk *walk, uint64_t address)
{
	uint64_t word;

	return op_jit_stack_word(walk->question, address, &word) ? word : 0;
}

static bool load(struct walk *walk, uint64_t address, uint64_t *word)
{
	if (op_jit_stack_word(walk->question, address, word))
		return true;
	walk->segment.missed = address;
	return end_with(walk, OP_JIT_COPY_ENDED);
}

static uint64_t register_of(const struct walk *walk, unsigned reg)
{
	return walk->question->exact && walk->question->known >> reg & 1 ? walk->question->regs[reg]
	                                                                 : 0;
}

/* What a frame that is being made has not stored yet is still in its register. */
static uint64_t slot(const struct walk *walk, uint64_t below, unsigned reg)
{
	return walk->frame.fp - below < walk->frame.sp ? register_of(walk, reg)
	                                               : peek(walk, walk->frame.fp - below);
}

static bool is_function_frame(const struct walk *walk)
{
	return op_v8_is_pointer(peek(walk, walk->frame.fp - TYPE_AT));
}

static bool has_closure(const struct walk *walk)
{
	return is_function_frame(walk) && op_v8_is_pointer(peek(walk, walk->frame.fp - CLOSURE_AT));
}

static void add(struct walk *walk, struct op_jit_frame frame)
{
	if (walk->count < walk->max)
		walk->frames[walk->count] = frame;
	walk->count++;
}

static void add_unknown(struct walk *walk)
{
	struct op_v8 *vm = walk->vm;
	const bool late = vm->now > walk->question->time + OP_JIT_TIMELY_NS;

	op_v8_note_change(vm, OP_V8_UNNAMED_FRAME);
	add(walk, (struct op_jit_frame){ 0, vm->memory->exited ? OP_JIT_EXITED
	                                    : late             ? OP_JIT_LATE
	                                                       : OP_JIT_UNPROVEN });
}

static void add_label(struct walk *walk, const char *name)
{
	const uint32_t id = op_v8_label(walk->vm, name);

	add(walk, (struct op_jit_frame){ id, id ? 0 : OP_JIT_NO_ROOM });
}

/* What a closure has vouched for must last until the next question, when it may have moved. */
static void keep_proof(const struct walk *walk, struct op_jit_seen *seen)
{
	if (walk->is_early)
		seen->first = MIN(seen->first, walk->question->time);
}

static bool add_bytecode(struct walk *walk, uint64_t array, uint64_t closure, uint64_t offset)
{
	struct op_v8_bytecode *bytecode = op_v8_bytecode(walk->vm, array, closure, walk->question);

	if (!bytecode)
		return false;
	keep_proof(walk, &bytecode->seen);
	const uint64_t running =
		register_of(walk, OFFSET_REGISTER) + 1 - walk->vm->layout.at.bytecode_header;

	/* The frame has the offset of the last bytecode that made a call. */
	if (walk->in_handler && register_of(walk, BYTECODE_REGISTER) == array &&
	    running < bytecode->length)
		offset = running;
	add(walk, op_v8_frame(bytecode->function,
	                      op_v8_position_at(bytecode->positions,
	                                        offset < bytecode->length ? (int32_t)offset : -1)
	                              .source));
	return true;
}

static void add_interpreted(struct walk *walk)
{
	const uint64_t saved = peek(walk, walk->frame.fp - OFFSET_AT);
	const uint64_t offset = (uint32_t)saved
	                                ? UINT64_MAX
	                                : (saved >> 32) + 1 - walk->vm->layout.at.bytecode_header;

	if (!add_bytecode(walk, slot(walk, BYTECODE_AT, BYTECODE_REGISTER),
	                  slot(walk, CLOSURE_AT, CLOSURE_REGISTER), offset))
		add_unknown(walk);
	walk->in_handler = false;
}

/* The frame must have the code's bytecode. Before it is made, only the code itself tells that. */
static void add_baseline(struct walk *walk, const struct op_v8_site *site, uint64_t closure,
                         enum op_jit_trust trust)
{
	const uint64_t array = site->code->key.data;
	const bool fits = site->shape.where == OP_V8_IN_FRAME
	                          ? slot(walk, BYTECODE_AT, BYTECODE_REGISTER) == array
	                          : trust == OP_JIT_PROVEN;

	if (!fits || !add_bytecode(walk, array, closure, (uint64_t)(int64_t)site->bytecode_offset))
		add_unknown(walk);
}

/* `closure` is 0 if the sample has none. */
static void add_site(struct walk *walk, const struct op_v8_site *site, uint64_t closure)
{
	struct op_v8_code *code = site->code;
	const enum op_jit_trust trust =
		op_v8_trust(walk->vm, code->seen, code->home, walk->question);

	walk->in_handler = false;
	if (code->tier == OP_V8_BASELINE) {
		add_baseline(walk, site, closure, trust);
	} else if (code->tier == OP_V8_REGEXP &&
	           (trust == OP_JIT_PROVEN ||
	            (trust == OP_JIT_TIMELY && site->shape.where == OP_V8_IN_FRAME &&
	             !has_closure(walk)))) {
		add_label(walk, "RegExp");
	} else if (code->tier == OP_V8_OPTIMISED &&
	           op_v8_is_vouched(walk->vm, closure, code->function, trust, walk->question)) {
		keep_proof(walk, &code->seen);
		for (uint32_t i = 0; i < site->count; i++)
			add(walk, site->frames[i]);
	} else if (code->tier != OP_V8_OTHER) {
		add_unknown(walk);
	}
}

static bool move_to(struct walk *walk, struct frame caller)
{
	walk->frame = caller;
	walk->moved = true;
	return walk->count <= walk->max || end_with(walk, OP_JIT_TOO_DEEP);
}

/* Checks that the copy has the frame at rbp. */
static bool has_frame(struct walk *walk)
{
	uint64_t unused;

	if (walk->frame.fp - walk->frame.sp >= MAX_FRAME || walk->frame.fp % WORD)
		return end_with(walk, OP_JIT_BAD_FRAME);
	return load(walk, walk->frame.fp + WORD, &unused);
}

static bool leave_frame(struct walk *walk)
{
	const uint64_t fp = walk->frame.fp;

	return move_to(walk, (struct frame){ peek(walk, fp + WORD), fp + 2 * (uint64_t)WORD,
	                                     peek(walk, fp), BY_FRAME });
}

static bool leave_frameless(struct walk *walk, struct op_v8_shape shape)
{
	struct frame caller = { 0, walk->frame.sp, walk->frame.fp, BY_SHAPE };

	if (shape.where == OP_V8_IN_REGISTER) {
		caller.pc = register_of(walk, shape.at);
	} else if (shape.where == OP_V8_IN_SLOT) {
		caller.sp += (shape.at + UINT64_C(1)) * WORD;
		if (!load(walk, caller.sp - WORD, &caller.pc))
			return false;
	} else {
		return end_with(walk, OP_JIT_BAD_FRAME);
	}
	return move_to(walk, caller);
}

/* How a builtin was interrupted at an offset in the blob, or whether it could be returned to. */
static struct op_v8_shape builtin_shape(struct op_v8 *vm, const struct op_v8_builtin *builtin,
                                        uint32_t offset, bool exact)
{
	const uint64_t key = (uint64_t)offset << 1 | exact;
	const struct op_v8_shape *known = op_map_get(&vm->shapes, key);
	const uint64_t start = vm->builtins.code + builtin->offset;
	const uint64_t pc = vm->builtins.code + offset + !exact;

	if (known)
		return *known;
	const struct op_v8_shape shape =
		exact ? op_v8_shape_at(vm->memory, start, start + builtin->size, pc, true)
		      : (struct op_v8_shape){ op_v8_follows_call(vm->memory, pc)
		                                      ? OP_V8_IN_FRAME
		                                      : OP_V8_NOT_FOUND };

	op_v8_keep(vm, &vm->shapes, key, &shape, sizeof(shape));
	return shape;
}

/* A builtin is shown while it runs, and also as a caller if it is a function, such as `map`. */
static bool step_builtin(struct walk *walk, const struct op_v8_builtin *builtin, uint32_t offset)
{
	const bool exact = walk->frame.arrival == INTERRUPTED;
	const struct op_v8_shape shape = walk->frame.arrival == BY_FRAME
	                                         ? (struct op_v8_shape){ OP_V8_IN_FRAME }
	                                         : builtin_shape(walk->vm, builtin, offset, exact);

	walk->in_handler |= exact && builtin->role == OP_V8_HANDLER;
	if (exact && builtin->role == OP_V8_STUB)
		add_label(walk, builtin->name);
	if (shape.where != OP_V8_IN_FRAME)
		return leave_frameless(walk, shape);
	if (!has_frame(walk))
		return false;
	const uint64_t type = peek(walk, walk->frame.fp - TYPE_AT);

	if (type == ENTRY_TYPE || type == CONSTRUCT_ENTRY_TYPE)
		walk->exit_fp = peek(walk, walk->frame.fp - ENTRY_EXIT_FP_AT);
	else if (is_function_frame(walk) && builtin->role != OP_V8_STUB)
		add_interpreted(walk);
	else if (is_function_frame(walk) && !exact)
		add_label(walk, builtin->name);
	return leave_frame(walk);
}

static bool step_compiled(struct walk *walk, const struct op_v8_site *site)
{
	const enum op_v8_tier tier = site->code->tier;

	if (walk->frame.arrival == BY_SHAPE && !site->follows_call)
		return end_with(walk, OP_JIT_BAD_FRAME);
	if (site->shape.where != OP_V8_IN_FRAME) {
		add_site(walk, site, register_of(walk, CLOSURE_REGISTER));
		return leave_frameless(walk, site->shape);
	}
	if (!has_frame(walk))
		return false;
	const bool is_typed = walk->frame.fp > walk->frame.sp && !is_function_frame(walk);

	/* Either the code has been replaced, or rbp is not its frame. */
	if (is_typed && tier >= OP_V8_BASELINE)
		return end_with(walk, OP_JIT_UNPROVEN);
	if (tier == OP_V8_OTHER && !is_typed)
		add_interpreted(walk);
	else
		add_site(walk, site, slot(walk, CLOSURE_AT, CLOSURE_REGISTER));
	return leave_frame(walk);
}

static bool hand_back(struct walk *walk)
{
	walk->segment.pc = walk->frame.pc;
	walk->segment.sp = walk->frame.sp;
	walk->segment.fp = walk->frame.fp;
	return end_with(walk, walk->moved ? OP_JIT_CALLER : OP_JIT_DECLINED);
}

/* A function's code may be gone. Other code, such as WebAssembly, is left to perf maps. */
static bool step_unknown(struct walk *walk)
{
	if (walk->frame.arrival == BY_SHAPE &&
	    !op_v8_follows_call(walk->vm->memory, walk->frame.pc))
		return end_with(walk, walk->vm->memory->exited ? OP_JIT_EXITED : OP_JIT_BAD_FRAME);
	if (!has_closure(walk))
		return hand_back(walk);
	add_unknown(walk);
	return has_frame(walk) && leave_frame(walk);
}

static bool is_current(struct walk *walk, const struct op_v8_site *site)
{
	/* The frame of baseline code vouches for it, which saves reading it again. */
	return (site->code->tier == OP_V8_BASELINE && site->shape.where == OP_V8_IN_FRAME &&
	        peek(walk, walk->frame.fp - BYTECODE_AT) == site->code->key.data) ||
	       op_v8_code_is_live(walk->vm, site->code);
}

/* Code that has gone since the last batch may still have been there for the sample. */
static const struct op_v8_site *site_at(struct walk *walk, const struct op_v8_site *known)
{
	const bool exact = walk->frame.arrival == INTERRUPTED;

	if (known && (is_current(walk, known) || walk->question->time <= known->code->seen.last))
		return known;
	return op_v8_find_site(walk->vm, walk->frame.pc, exact) ?: known;
}

/* Returns false once the segment has ended. */
static bool step(struct walk *walk)
{
	struct op_v8 *vm = walk->vm;
	const bool exact = walk->frame.arrival == INTERRUPTED;
	const uint64_t address = walk->frame.pc - !exact;
	uint32_t offset;
	const struct op_v8_builtin *builtin =
		op_v8_builtin_at(&vm->builtins, vm->memory, vm->now, address, &offset);

	if (builtin)
		return step_builtin(walk, builtin, offset);
	if (op_range_has(vm->layout.file.text, address))
		return hand_back(walk);
	const struct op_v8_site *site = op_v8_known_site(vm, walk->frame.pc, exact);

	if ((!site || !is_current(walk, site)) && !op_v8_known_code(vm, address) &&
	    op_v8_find_copy(&vm->builtins, vm->memory, address) &&
	    (builtin = op_v8_builtin_at(&vm->builtins, vm->memory, vm->now, address, &offset)))
		return step_builtin(walk, builtin, offset);
	site = site_at(walk, site);
	return site ? step_compiled(walk, site) : step_unknown(walk);
}

static bool send_segment(struct walk *walk)
{
	/* The first frame must be the sample's, so an interpreter that ran no function is one. */
	if (!walk->count && walk->segment.end == OP_JIT_CALLER && walk->question->exact &&
	    walk->segment.first_sp == walk->question->stack_base)
		add_label(walk, "Interpreter");
	walk->segment.count = (uint16_t)MIN(walk->count, walk->max);
	walk->max -= walk->segment.count;
	return walk->is_early || op_jit_add_segment(walk->vm->answers, walk->segment, walk->frames);
}

static void walk_segment(struct walk *walk)
{
	walk->segment = (struct op_jit_segment){ .first_sp = walk->frame.sp };
	walk->count = 0;
	walk->exit_fp = 0;
	walk->moved = false;
	while (++walk->steps < MAX_STEPS ? step(walk) : end_with(walk, OP_JIT_BAD_FRAME))
		continue;
}

/* An entry frame leads past the native frames, to the exit frame that called them. */
static bool find_next_segment(struct walk *walk)
{
	const uint64_t sp = peek(walk, walk->exit_fp - EXIT_SP_AT);
	uint32_t offset;

	if (walk->segment.end != OP_JIT_CALLER || sp <= walk->segment.sp)
		return false;
	walk->frame = (struct frame){ peek(walk, sp - WORD), sp, walk->exit_fp, BY_FRAME };
	return op_v8_builtin_at(&walk->vm->builtins, walk->vm->memory, walk->vm->now,
	                        walk->frame.pc, &offset);
}

/*
 * The daemon may take a while to get through native frames. Frame pointers lead to V8's too,
 * which is not sure enough for a stack, but has their code seen now.
 */
static void look_beyond(struct walk *walk)
{
	struct op_v8 *vm = walk->vm;
	uint32_t offset;

	walk->is_early = true;
	while (has_frame(walk) && leave_frame(walk))
		if (op_v8_builtin_at(&vm->builtins, vm->memory, vm->now, walk->frame.pc, &offset)) {
			do
				walk_segment(walk);
			while (find_next_segment(walk));
			return;
		}
}

static void walk_stack(struct walk *walk)
{
	do
		walk_segment(walk);
	while (send_segment(walk) && walk->max && find_next_segment(walk));
	if (walk->segment.end == OP_JIT_DECLINED)
		look_beyond(walk);
}

/* Without a stack only optimised code tells its function. Builtins keep their native names. */
static void name_pc(struct walk *walk)
{
	struct op_v8 *vm = walk->vm;
	const uint64_t pc = walk->frame.pc;
	const struct op_v8_site *site = op_v8_known_site(vm, pc, walk->question->exact);
	uint32_t offset;

	if (op_v8_builtin_at(&vm->builtins, vm->memory, vm->now, pc, &offset) ||
	    op_range_has(vm->layout.file.text, pc) ||
	    (!site && op_v8_find_copy(&vm->builtins, vm->memory, pc)) ||
	    !(site = site_at(walk, site)) || site->code->tier == OP_V8_OTHER ||
	    site->code->tier == OP_V8_BASELINE) {
		end_with(walk, OP_JIT_DECLINED);
	} else {
		add_site(walk, site, 0);
		end_with(walk,
		         site->shape.where == OP_V8_IN_FRAME ? OP_JIT_CALLER : OP_JIT_BAD_FRAME);
	}
	send_segment(walk);
}

void op_v8_walk(struct op_v8 *vm, const struct op_jit_question *question, bool is_preview)
{
	struct walk walk;

	/* The array is too large to clear for each sample. */
	memset(&walk, 0, offsetof(struct walk, frames));
	walk.vm = vm;
	walk.question = question;
	walk.is_early = is_preview;
	walk.max = MIN(question->max_frames, OP_JIT_FRAMES_MAX);
	walk.frame =
		(struct frame){ question->pc, question->regs[OP_X86_RSP],
		                question->known >> OP_X86_RBP & 1 ? question->regs[OP_X86_RBP] : 0,
		                question->exact ? INTERRUPTED : BY_FRAME };
	if (!vm->builtins.count)
		op_jit_add_segment(vm->answers, (struct op_jit_segment){ .end = OP_JIT_DECLINED },
		                   NULL);
	else if (!question->known)
		name_pc(&walk);
	else
		walk_stack(&walk);
}
