#include "elf/worker/x86_usual.h"

enum {
	OPERAND_SIZE = 0x66,
	REX_W = 8,
	ESCAPE = 0x0f,
	/*
	 * A prefix, REX, two of opcode, ModRM, SIB, displacement and immediate, with some to spare.
	 */
	LONGEST = 16,
};

/* What follows an opcode. The low bits are the size of the immediate. */
enum shape {
	IMMEDIATE_MASK = 7,
	IMM8 = 1,
	IMM32 = 4, /* or 16 bits, after OPERAND_SIZE */
	PLAIN = 1 << 3,
	MODRM = 1 << 4 | PLAIN,
	RELATIVE = 1 << 5 | PLAIN, /* the immediate is a distance */
	NO_REPEAT = 1 << 6,        /* with that prefix it is another instruction, or none */
	GROUP = 1 << 7,            /* ModRM decides more: see shape_in_group */
};

#define ARITHMETIC(first)                                                                          \
	[(first)...(first) + 3] = MODRM, [(first) + 4] = PLAIN | IMM8, [(first) + 5] = PLAIN | IMM32

/* clang-format off */
static const uint8_t one_byte[256] = {
	ARITHMETIC(0x00), ARITHMETIC(0x08), ARITHMETIC(0x10), ARITHMETIC(0x18),
	ARITHMETIC(0x20), ARITHMETIC(0x28), ARITHMETIC(0x30), ARITHMETIC(0x38),
	[0x50 ... 0x5f] = PLAIN,         /* push, pop */
	[0x63] = MODRM,                  /* movsxd */
	[0x68] = PLAIN | IMM32,          /* push */
	[0x69] = MODRM | IMM32,          /* imul */
	[0x6a] = PLAIN | IMM8,
	[0x6b] = MODRM | IMM8,
	[0x70 ... 0x7f] = RELATIVE | IMM8,
	[0x80] = MODRM | IMM8,           /* arithmetic with a constant */
	[0x81] = MODRM | IMM32,
	[0x83] = MODRM | IMM8,
	[0x84 ... 0x8b] = MODRM,         /* test, xchg, mov */
	[0x8d] = MODRM | GROUP,          /* lea */
	[0x90 ... 0x99] = PLAIN,         /* nop, xchg, cltq, cqto */
	[0xa8] = PLAIN | IMM8,           /* test */
	[0xa9] = PLAIN | IMM32,
	[0xb0 ... 0xb7] = PLAIN | IMM8,  /* mov */
	[0xb8 ... 0xbf] = PLAIN | IMM32,
	[0xc0 ... 0xc1] = MODRM | IMM8,  /* shifts */
	[0xc3] = PLAIN,                  /* ret */
	[0xc6] = MODRM | GROUP | IMM8,   /* mov */
	[0xc7] = MODRM | GROUP | IMM32,
	[0xc9] = PLAIN,                  /* leave */
	[0xcc] = PLAIN,                  /* int3 */
	[0xd0 ... 0xd3] = MODRM,         /* shifts */
	[0xe8 ... 0xe9] = RELATIVE | IMM32,
	[0xeb] = RELATIVE | IMM8,
	[0xf6] = MODRM | GROUP | IMM8,   /* test, not, neg, mul, div */
	[0xf7] = MODRM | GROUP | IMM32,
	[0xff] = MODRM | GROUP,          /* inc, dec, call, jmp, push */
};

static const uint8_t escaped[256] = {
	[0x10 ... 0x11] = MODRM,             /* movups, movss, movsd */
	[0x1f] = MODRM,                      /* nop */
	[0x28 ... 0x29] = MODRM | NO_REPEAT, /* movaps */
	[0x40 ... 0x4f] = MODRM,             /* cmov */
	[0x57] = MODRM | NO_REPEAT,          /* xorps */
	[0x6e] = MODRM | NO_REPEAT,          /* movd */
	[0x6f] = MODRM,                      /* movdqa, movdqu */
	[0x7e ... 0x7f] = MODRM,
	[0x80 ... 0x8f] = RELATIVE | IMM32,
	[0x90 ... 0x9f] = MODRM,             /* set */
	[0xaf] = MODRM,                      /* imul */
	[0xb6 ... 0xb7] = MODRM,             /* movzx */
	[0xbe ... 0xbf] = MODRM,             /* movsx */
	[0xef] = MODRM | NO_REPEAT,          /* pxor */
};
/* clang-format on */

/* Returns 0 for a member that is unusual, or invalid. */
static uint8_t shape_in_group(uint8_t opcode, uint8_t modrm)
{
	const uint8_t member = modrm >> 3 & 7;

	switch (opcode) {
	case 0x8d:
		return modrm < 0xc0 ? MODRM : 0;
	case 0xf6:
	case 0xf7:
		return member < 2 ? one_byte[opcode] : MODRM;
	case 0xff:
		return member <= 2 || member == 4 || member == 6 ? MODRM : 0;
	default:
		return member ? 0 : one_byte[opcode];
	}
}

/* Of ModRM, SIB and the displacement. */
static uint8_t operand_bytes(const uint8_t *at)
{
	const uint8_t mode = at[0] >> 6;
	const bool has_sib = (at[0] & 7) == 4 && mode != 3;
	const bool is_absolute = !mode && (at[has_sib] & 7) == 5;

	return (uint8_t)(1 + has_sib + (mode == 1) + 4 * (mode == 2 || is_absolute));
}

static enum op_flow flow_of(uint8_t opcode, uint8_t modrm, uint8_t shape)
{
	if ((shape & RELATIVE) == RELATIVE)
		return opcode == 0xe8  ? OP_FLOW_NEXT
		       : opcode > 0xe8 ? OP_FLOW_JUMP
		                       : OP_FLOW_BRANCH;
	if (opcode == 0xff && (modrm >> 3 & 7) == 4)
		return OP_FLOW_INDIRECT_JUMP;
	return opcode == 0xc3 ? OP_FLOW_RETURN : OP_FLOW_NEXT;
}

bool op_x86_decode_usual(const uint8_t *code, size_t size, struct op_instruction *instruction)
{
	if (size < LONGEST)
		return false;
	const uint8_t *at = code;
	const uint8_t prefix = *at == OPERAND_SIZE || *at == 0xf3 ? *at++ : 0;
	const uint8_t rex = *at >> 4 == 4 ? *at : 0;

	at += rex != 0;
	const bool is_escaped = *at == ESCAPE;
	const uint8_t opcode = at[is_escaped];
	uint8_t shape = (is_escaped ? escaped : one_byte)[opcode];

	at += 1 + is_escaped;
	if (shape & GROUP)
		shape = shape_in_group(opcode, *at);
	if (!shape || (prefix && (shape & RELATIVE) == RELATIVE) ||
	    (prefix == 0xf3 && shape & NO_REPEAT))
		return false;
	uint8_t immediate = shape & IMMEDIATE_MASK;

	if (immediate == IMM32 && rex & REX_W)
		immediate = (opcode & ~7) == 0xb8 ? 8 : 4;
	else if (immediate == IMM32 && prefix == OPERAND_SIZE)
		immediate = 2;
	instruction->flow = flow_of(opcode, *at, shape);
	at += (shape & MODRM) == MODRM ? operand_bytes(at) : 0;
	instruction->length = (uint8_t)(at - code + immediate);
	instruction->displacement =
		immediate == IMM8 ? (int8_t)*at
				  : (int32_t)op_cursor_u32(&(struct op_cursor){ at, IMM32 });
	return true;
}
