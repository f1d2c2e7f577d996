#include "runtimes/hotspot/x86.h"

enum {
	WORD = 8,
	PUSH_RBP = 0x55,
	POP_RBP = 0x5d,
	POP_MEMORY = 0x8f,
	RET = 0xc3,
	LEAVE = 0xc9,
	CALL = 0xe8,
	JMP = 0xe9,
	JMP_SHORT = 0xeb,
	SUB_RSP = 0xec, /* the ModRM bytes of these, with an immediate */
	ADD_RSP = 0xc4,
	BANG_BYTES = 7,
	CALL_MARK_BYTES = 8,
};

#define CALL_MARK "\x0f\x1f\x84\x00"
#define IS(code, bytes) (!memcmp(code, bytes, sizeof(bytes) - 1))

static const struct op_frame_shape no_frame = { 0 };
static const struct op_frame_shape only_fp = { WORD, true };

static uint32_t number_at(const uint8_t *code)
{
	uint32_t number;

	memcpy(&number, code, sizeof(number));
	return number;
}

static uint64_t relative(uint64_t end, const uint8_t *displacement)
{
	return end + (uint64_t)(int64_t)(int32_t)number_at(displacement);
}

/* Returns the length of an add to or sub from rsp, or 0 for any other. Reads up to 7 bytes. */
static size_t rsp_change(const uint8_t *code, uint8_t operation, uint32_t *amount)
{
	if (code[0] != 0x48 || (code[1] != 0x83 && code[1] != 0x81) || code[2] != operation)
		return 0;
	*amount = code[1] == 0x83 ? code[3] : number_at(code + 3);
	return code[1] == 0x83 ? 4 : 7;
}

/* Returns the length of `mov [rsp + offset], rbp`, or 0. */
static size_t store_of_rbp(const uint8_t *code, uint32_t offset)
{
	if (IS(code, "\x48\x89\x6c\x24") && code[4] == offset)
		return 5;
	if (IS(code, "\x48\x89\xac\x24") && number_at(code + 4) == offset)
		return 8;
	return IS(code, "\x48\x89\x2c\x24") && !offset ? 4 : 0;
}

/*
 * A frame is built by `push rbp; [mov rbp, rsp;] sub rsp, N`, or by `sub rsp, N` and a store of
 * rbp. The first instruction may since have been overwritten, to keep new calls out.
 */
struct op_frame_shape op_x86_prologue_shape(const uint8_t entry[OP_X86_PROLOGUE], uint64_t at,
                                            uint32_t frame_bytes)
{
	const uint32_t locals = frame_bytes - 2 * WORD;

	for (size_t i = 0; i + 16 <= OP_X86_PROLOGUE; i++) {
		const size_t store = store_of_rbp(entry + i, locals);

		if (store && at < i)
			return no_frame;
		if (store)
			return at == i ? (struct op_frame_shape){ frame_bytes - WORD }
			               : op_whole_frame(frame_bytes);
		if (entry[i] != PUSH_RBP)
			continue;
		const bool moves =
			IS(entry + i + 1, "\x48\x8b\xec") || IS(entry + i + 1, "\x48\x89\xe5");
		const size_t sub_at = i + 1 + (moves ? 3 : 0);
		uint32_t amount = 0;
		const size_t sub = rsp_change(entry + sub_at, SUB_RSP, &amount);

		if (amount == locals && (sub || moves || !i || i == BANG_BYTES))
			return at <= i             ? no_frame
			       : at < sub_at + sub ? only_fp
			                           : op_whole_frame(frame_bytes);
	}
	return at ? op_whole_frame(frame_bytes) : no_frame;
}

bool op_x86_keeps_frame_pointer(const uint8_t entry[OP_X86_PROLOGUE])
{
	return memmem(entry, OP_X86_PROLOGUE, "\x48\x8b\xec", 3);
}

/* After its frame has gone, a method polls for a safepoint or an exception, and returns. */
static bool is_returning(const uint8_t *code)
{
	if (IS(code, "\x49\x3b\x67") || IS(code, "\x49\x3b\xa7")) /* cmp rsp, [r15 + N]; ja */
		return IS(code + (code[2] == 0x67 ? 4 : 7), "\x0f\x87");
	if (IS(code, "\x4d\x8b\x57") || IS(code, "\x4d\x8b\x97")) /* mov r10, [r15 + N] */
		code += code[2] == 0x57 ? 4 : 7;
	if (IS(code, "\x41\x85\x02")) /* test [r10], eax */
		code += 3;
	else if (code[0] == 0x0f && code[1] >> 4 == 8) /* a conditional jump */
		code += 6;
	return code[0] == RET;
}

struct op_frame_shape op_x86_body_shape(const uint8_t window[OP_X86_WINDOW], uint32_t frame_bytes)
{
	const uint8_t *code = window + OP_X86_BEHIND;
	struct op_frame_shape shape = op_whole_frame(frame_bytes);
	uint32_t amount = 0;

	if (code[0] == POP_RBP)
		return only_fp;
	if (is_returning(code))
		return no_frame;
	/* An exception is passed on by a jump, with the frame gone. */
	if (code[-1] == POP_RBP &&
	    (rsp_change(code - 5, ADD_RSP, &amount) == 4 ||
	     rsp_change(code - 8, ADD_RSP, &amount) == 7) &&
	    amount == frame_bytes - 2 * WORD)
		return no_frame;
	/* A native method's wrapper then compares the pending exception, at r15 + 8. */
	if (code[-1] == LEAVE && code[0] == 0x49 && IS(code + 2, "\x7f\x08"))
		return no_frame;
	/* C2 copies between stack slots by a push and a pop. */
	if (code[0] == POP_MEMORY)
		shape.return_at += WORD;
	return shape;
}

bool op_x86_is_in_call_stub(const uint8_t window[OP_X86_WINDOW])
{
	const uint8_t *code = window + OP_X86_BEHIND;

	return (IS(code, "\x48\xbb") && code[10] == JMP) ||
	       (IS(code - 10, "\x48\xbb") && code[0] == JMP);
}

bool op_x86_is_return(const uint8_t window[OP_X86_WINDOW])
{
	return window[OP_X86_BEHIND] == RET;
}

bool op_x86_has_popped_return(const uint8_t window[OP_X86_WINDOW])
{
	const uint8_t *code = window + OP_X86_BEHIND;

	/* push rax; mov [rsp], rax; or after pop rax, arithmetic on rsp. */
	return code[0] == 0x50 || IS(code, "\x48\x89\x04\x24") ||
	       (code[-1] == 0x58 && (IS(code, "\x48\x83\xe4") || IS(code, "\x48\x83\xec")));
}

uint64_t op_x86_call_target(const uint8_t window[OP_X86_WINDOW], uint64_t pc)
{
	const uint8_t *code = window + OP_X86_BEHIND;
	uint64_t target = 0;

	if (IS(code - 13, "\x49\xba") && IS(code - 3, "\x41\xff\xd2")) /* mov r10, N; call r10 */
		memcpy(&target, code - 11, sizeof(target));
	else if (IS(code - 12, "\x48\xb8") && IS(code - 2, "\xff\xd0")) /* the same by rax */
		memcpy(&target, code - 10, sizeof(target));
	else if (code[-5] == CALL)
		target = relative(pc, code - 4);
	return target;
}

bool op_x86_follows_call(const uint8_t window[OP_X86_WINDOW])
{
	const uint8_t *code = window + OP_X86_BEHIND;

	return code[-5] == CALL || (code[-2] == 0xff && code[-1] >> 3 == 0xd0 >> 3);
}

size_t op_x86_call_mark_bytes(const uint8_t window[OP_X86_WINDOW])
{
	return IS(window + OP_X86_BEHIND, CALL_MARK) ? CALL_MARK_BYTES : 0;
}

/* Returns the length of a move into a register, as those are that restore them; or 0. */
static size_t load_length(const uint8_t *code)
{
	size_t at = 0;

	if (code[0] == 0xc5 || code[0] == 0xc4 || code[0] == 0x62) { /* VEX and EVEX */
		at = code[0] == 0xc5 ? 2 : code[0] == 0xc4 ? 3 : 4;
		if (code[at] == 0x77) /* vzeroupper */
			return at + 1;
	} else {
		at += code[at] == 0xf2 || code[at] == 0xf3;
		at += code[at] >> 4 == 4;
		if (code[at] == 0x0f && (code[at + 1] == 0x10 || code[at + 1] == 0x6f))
			at++;
		else if (code[at] != 0x8b)
			return 0;
	}
	const uint8_t mode = code[at + 1] >> 6;

	if (mode == 3)
		return at + 2;
	return (code[at + 1] & 7) == 4 ? at + 3 + (mode == 2 ? 4 : mode) : 0;
}

uint64_t op_x86_slow_path_end(const uint8_t *code, size_t size, uint64_t pc, uint32_t *popped)
{
	uint32_t total = 0;

	for (size_t at = 0, length; at + 16 <= size; at += length) {
		const uint8_t *next = code + at;
		const size_t prefix = next[0] == 0x41;
		uint32_t amount = 0;

		if (next[0] == JMP || next[0] == JMP_SHORT) {
			*popped = total;
			return next[0] == JMP ? relative(pc + at + 5, next + 1)
			                      : pc + at + 2 + (uint64_t)(int64_t)(int8_t)next[1];
		}
		if (next[prefix] >> 3 == 0x58 >> 3 && next[0] != POP_RBP) {
			amount = WORD;
			length = prefix + 1;
		} else if (IS(next, CALL_MARK)) {
			length = CALL_MARK_BYTES;
		} else if (!(length = rsp_change(next, ADD_RSP, &amount) ?: load_length(next))) {
			break;
		}
		total += amount;
	}
	return 0;
}
