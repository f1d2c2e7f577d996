#include "runtimes/v8/x86.h"

#include "elf/worker/x86_decoder.h"

enum {
	WORD = 8,
	TRAP = 0xcc,
	WINDOW = 256,
	LONGEST_INSTRUCTION = 15,
	BUILTIN_STEPS = 600,
	COMPILED_STEPS = 48,
	FOLLOWED_STEPS = 100,
	MAX_PATHS = 48,
	PUSHED = 8,
	MAX_SLOTS = 256,
	RECENT_INSTRUCTIONS = 1 << 14,
};

/* Where a value was at the time of the sample. */
struct origin {
	uint8_t where; /* enum op_v8_return */
	uint8_t at;
};

static const struct origin lost = { OP_V8_NOT_FOUND };

/* One way through the code, with the part of the stack that it has changed. */
struct path {
	uint64_t pc;
	uint32_t popped; /* words of the sample's stack; MAX_SLOTS once that is unknown */
	uint32_t pushed;
	struct origin stack[PUSHED]; /* the last that were pushed */
	struct origin regs[OP_X86_NO_REGISTER + 1];
};

struct search {
	struct op_memory *memory;
	uint64_t start;
	uint64_t end;
	bool is_builtin;
	uint64_t window_at;
	size_t window_size;
	uint8_t window[WINDOW];
	uint32_t count;
	struct path paths[MAX_PATHS]; /* as they were at their first instruction */
	struct origin answer;         /* once certain; or the best so far */
};

static void push(struct path *path, struct origin value)
{
	path->stack[path->pushed++ % PUSHED] = value;
}

static struct origin pop(struct path *path)
{
	if (path->pushed) {
		const struct origin value = path->stack[--path->pushed % PUSHED];

		path->stack[path->pushed % PUSHED] = lost;
		return value;
	}
	return path->popped < MAX_SLOTS ? (struct origin){ OP_V8_IN_SLOT, (uint8_t)path->popped++ }
	                                : lost;
}

static void lose_stack(struct path *path)
{
	path->pushed = 0;
	path->popped = MAX_SLOTS;
}

static void move_sp(struct path *path, int32_t bytes)
{
	if (bytes % WORD || bytes > MAX_SLOTS * WORD || bytes < -MAX_SLOTS * WORD) {
		lose_stack(path);
		return;
	}
	for (; bytes < 0; bytes += WORD)
		push(path, lost);
	for (; bytes > 0; bytes -= WORD)
		pop(path);
}

/* Searches from nearby samples go through the same instructions. A reader has one thread. */
static bool decode_again(uint64_t pc, struct op_cursor code, struct op_x86_effect *effect)
{
	static struct recent_instruction {
		struct op_x86_effect effect;
		uint8_t bytes[LONGEST_INSTRUCTION];
	} recent[RECENT_INSTRUCTIONS];
	struct recent_instruction *known = &recent[pc / 2 % RECENT_INSTRUCTIONS];
	const size_t length = known->effect.length;

	if (length && length <= code.left && !memcmp(known->bytes, code.at, length)) {
		*effect = known->effect;
		return true;
	}
	if (!op_x86_decode_effect(code, effect))
		return false;
	/* Bytes that are no instruction may be the start of one. */
	if (effect->action != OP_X86_TRAP) {
		known->effect = *effect;
		memcpy(known->bytes, code.at, effect->length);
	}
	return true;
}

static bool decode(struct search *search, uint64_t pc, struct op_x86_effect *effect)
{
	if (pc < search->start || pc >= search->end)
		return false;
	if (pc < search->window_at ||
	    MIN(pc + LONGEST_INSTRUCTION, search->end) > search->window_at + search->window_size) {
		search->window_at = pc;
		search->window_size = MIN(WINDOW, search->end - pc);
		if (!op_memory_read(search->memory, pc, search->window, search->window_size)) {
			search->window_size = 0;
			return false;
		}
	}
	const size_t at = pc - search->window_at;

	return search->window[at] != TRAP &&
	       decode_again(pc, op_cursor_over(search->window + at, search->window_size - at),
	                    effect);
}

static void fork_path(struct search *search, const struct path *path, uint64_t target)
{
	for (uint32_t i = 0; i < search->count; i++)
		if (search->paths[i].pc == target)
			return;
	if (search->count < MAX_PATHS) {
		search->paths[search->count] = *path;
		search->paths[search->count++].pc = target;
	}
}

enum progress {
	GO_ON,
	DEAD_END,
	CERTAIN,
};

static enum progress conclude(struct search *search, struct origin origin)
{
	if (origin.where == OP_V8_NOT_FOUND)
		return DEAD_END;
	search->answer = origin;
	return CERTAIN;
}

/* It looks like a tail call, but may go through a table, or to code that shares the frame. */
static enum progress jump_away(struct search *search, struct path *path)
{
	const struct origin top = pop(path);

	if (search->is_builtin && search->answer.where == OP_V8_NOT_FOUND)
		search->answer = top;
	return DEAD_END;
}

static enum progress move(struct search *search, struct path *path,
                          const struct op_x86_effect *effect)
{
	if (effect->reg == OP_X86_RSP && effect->base == OP_X86_RBP)
		return conclude(search, (struct origin){ OP_V8_IN_FRAME });
	if (effect->reg == OP_X86_RBP && effect->base == OP_X86_RSP && !effect->value) {
		pop(path);
		return conclude(search, pop(path));
	}
	if (effect->reg == OP_X86_RSP && effect->base == OP_X86_RSP)
		move_sp(path, effect->value);
	else if (effect->reg == OP_X86_RSP)
		lose_stack(path);
	else
		path->regs[effect->reg] = effect->value ? lost : path->regs[effect->base];
	return effect->reg == OP_X86_RBP ? DEAD_END : GO_ON;
}

/*
 * Before a tail call, V8 11 drops a frame by mov rbp, [rbp], and moves the return address by
 * push [rsp + DISPLACEMENT]. An op_x86_effect tells of no load.
 */
static bool drops_frame(const uint8_t *code, size_t length)
{
	return length == 4 && !memcmp(code, "\x48\x8b\x6d\x00", length);
}

static bool pushes_slot(const uint8_t *code, size_t length)
{
	return length == 4 && !memcmp(code, "\xff\x74\x24", length - 1) && code[3] <= INT8_MAX;
}

static enum progress push_slot(struct path *path, int32_t displacement)
{
	struct path above = *path;

	move_sp(&above, displacement);
	push(path, pop(&above));
	return GO_ON;
}

static enum progress run(struct search *search, struct path *path,
                         const struct op_x86_effect *effect)
{
	const uint64_t target = path->pc + (uint64_t)(int64_t)effect->value;
	const struct origin framed = { OP_V8_IN_FRAME };
	const uint8_t *code = search->window + (path->pc - effect->length - search->window_at);

	if (drops_frame(code, effect->length))
		return conclude(search, framed);
	if (pushes_slot(code, effect->length))
		return push_slot(path, code[3]);
	for (unsigned reg = 0; reg < OP_X86_NO_REGISTER; reg++)
		if (effect->written >> reg & 1)
			path->regs[reg] = lost;
	switch (effect->action) {
	case OP_X86_PUSH:
		push(path, path->regs[effect->reg]);
		return GO_ON;
	case OP_X86_POP:
		if (effect->reg == OP_X86_RBP && !path->pushed)
			return conclude(search, framed);
		path->regs[effect->reg] = pop(path);
		path->regs[OP_X86_NO_REGISTER] = lost;
		return GO_ON;
	case OP_X86_LEAVE:
		return conclude(search, framed);
	case OP_X86_MOVE:
		return move(search, path, effect);
	case OP_X86_CALL:
	case OP_X86_INDIRECT_CALL:
		/* The callee may take its arguments off the stack, or never return. */
		if (!search->is_builtin)
			return conclude(search, framed);
		if (search->answer.where == OP_V8_NOT_FOUND)
			search->answer = framed;
		return GO_ON;
	case OP_X86_BRANCH:
		fork_path(search, path, target);
		return GO_ON;
	case OP_X86_JUMP:
		if (target < search->start || target >= search->end)
			return jump_away(search, path);
		fork_path(search, path, target);
		return DEAD_END;
	case OP_X86_INDIRECT_JUMP:
		return jump_away(search, path);
	case OP_X86_RETURN:
		return conclude(search, pop(path));
	case OP_X86_TRAP:
		return DEAD_END;
	default:
		if (effect->written >> OP_X86_RSP & 1)
			lose_stack(path);
		return effect->written >> OP_X86_RBP & 1 ? DEAD_END : GO_ON;
	}
}

struct op_v8_shape op_v8_shape_at(struct op_memory *memory, uint64_t start, uint64_t end,
                                  uint64_t pc, bool is_builtin)
{
	struct search search = { memory, start, end, is_builtin, .count = 1, .answer = lost };
	uint32_t steps = is_builtin ? BUILTIN_STEPS : COMPILED_STEPS;
	enum progress progress = DEAD_END;
	struct op_x86_effect effect;

	if (!decode(&search, pc, &effect))
		return (struct op_v8_shape){ OP_V8_NOT_FOUND };
	search.paths[0].pc = pc;
	for (unsigned reg = 0; reg <= OP_X86_NO_REGISTER; reg++)
		search.paths[0].regs[reg] =
			reg < OP_X86_NO_REGISTER
				? (struct origin){ OP_V8_IN_REGISTER, (uint8_t)reg }
				: lost;
	for (uint32_t i = 0; i < search.count && progress != CERTAIN; i++) {
		struct path path = search.paths[i];

		for (progress = GO_ON;
		     progress == GO_ON && steps && decode(&search, path.pc, &effect); steps--) {
			path.pc += effect.length;
			progress = run(&search, &path, &effect);
		}
	}
	if (!is_builtin && progress != CERTAIN)
		return (struct op_v8_shape){ OP_V8_IN_FRAME };
	return (struct op_v8_shape){ search.answer.where, search.answer.at };
}

const void *op_v8_follow(struct op_memory *memory, uint64_t start, uint64_t end, uint64_t pc,
                         const void *(*find)(const void *context, uint64_t address),
                         const void *context)
{
	struct search search = { memory, start, end };
	struct op_x86_effect effect;
	const void *found = NULL;

	for (int steps = 0; !found && steps < FOLLOWED_STEPS && decode(&search, pc, &effect) &&
	                    effect.action <= OP_X86_JUMP;
	     steps++) {
		pc += effect.length;
		const uint64_t target = pc + (uint64_t)(int64_t)effect.value;

		if (effect.action == OP_X86_CALL || effect.action == OP_X86_INDIRECT_CALL)
			found = find(context, pc);
		else if (effect.action == OP_X86_BRANCH || effect.action == OP_X86_JUMP)
			found = find(context, target);
		if (effect.action == OP_X86_JUMP)
			pc = target;
	}
	return found;
}

bool op_v8_follows_call(struct op_memory *memory, uint64_t address)
{
	const uint64_t before = op_memory_word(memory, address - WORD);

	if ((uint8_t)(before >> 3 * 8) == 0xe8)
		return true;
	/* 0xff with 2 in the middle of the next byte, and up to five bytes of operand. */
	for (unsigned at = 1; at < WORD - 1; at++)
		if ((before >> at * 8 & 0x38ff) == 0x10ff)
			return true;
	return false;
}

/* call [r13 + DISPLACEMENT], with one byte of it: only the first few builtins are so near. */
bool op_v8_is_deopt_exit(struct op_memory *memory, uint64_t address)
{
	return op_memory_number(memory, address, 3) == 0x55ff41;
}
