#include "elf/worker/x86_decoder.h"

#ifdef OP_HAVE_ZYDIS

#include <Zydis/Zydis.h>
#include <dlfcn.h>
#include <stdio.h>

/* Set once, before the worker enters its sandbox. */
static __typeof__(&ZydisDecoderInit) init_decoder;
static __typeof__(&ZydisDecoderDecodeInstruction) decode_instruction;
static __typeof__(&ZydisDecoderDecodeOperands) decode_operands;

void op_x86_decoder_load(void)
{
	char name[32];

	/* Its structures change with the minor version, which is therefore part of the soname. */
	snprintf(name, sizeof(name), "libZydis.so.%u.%u",
	         (unsigned)ZYDIS_VERSION_MAJOR(ZYDIS_VERSION),
	         (unsigned)ZYDIS_VERSION_MINOR(ZYDIS_VERSION));
	void *library = decode_instruction ? NULL : dlopen(name, RTLD_NOW | RTLD_LOCAL);

	if (!library)
		return;
	init_decoder = (__typeof__(init_decoder))dlsym(library, "ZydisDecoderInit");
	decode_instruction =
		(__typeof__(decode_instruction))dlsym(library, "ZydisDecoderDecodeInstruction");
	decode_operands = (__typeof__(decode_operands))dlsym(library, "ZydisDecoderDecodeOperands");
}

static enum op_flow flow_of(const ZydisDecodedInstruction *decoded)
{
	const bool direct = decoded->raw.imm[0].is_relative;

	switch (decoded->meta.category) {
	case ZYDIS_CATEGORY_COND_BR:
		return direct ? OP_FLOW_BRANCH : OP_FLOW_NEXT;
	case ZYDIS_CATEGORY_UNCOND_BR:
		return direct ? OP_FLOW_JUMP : OP_FLOW_INDIRECT_JUMP;
	case ZYDIS_CATEGORY_RET:
		return OP_FLOW_RETURN;
	default:
		return OP_FLOW_NEXT;
	}
}

int op_x86_decode(struct op_cursor code, bool is_64_bit, struct op_instruction *instruction)
{
	ZydisDecodedInstruction decoded;
	ZydisDecoder decoder;

	if (!init_decoder || !decode_instruction)
		return -ENOSYS;
	if (is_64_bit)
		init_decoder(&decoder, ZYDIS_MACHINE_MODE_LONG_64, ZYDIS_STACK_WIDTH_64);
	else
		init_decoder(&decoder, ZYDIS_MACHINE_MODE_LONG_COMPAT_32, ZYDIS_STACK_WIDTH_32);
	if (ZYAN_FAILED(decode_instruction(&decoder, NULL, code.at, code.left, &decoded)))
		return -EILSEQ;
	*instruction = (struct op_instruction){ decoded.length, flow_of(&decoded),
		                                decoded.raw.imm[0].value.s };
	return 0;
}

/* Returns the DWARF number of the general register that `reg` is, or is a part of. */
static uint8_t enclosing(ZydisRegister reg)
{
	static const uint8_t dwarf[] = { 0, 2, 1, 3, 7, 6, 4, 5, 8, 9, 10, 11, 12, 13, 14, 15 };

	if (reg >= ZYDIS_REGISTER_AX && reg <= ZYDIS_REGISTER_R15)
		return dwarf[(reg - ZYDIS_REGISTER_AX) % 16];
	if (reg >= ZYDIS_REGISTER_AH && reg <= ZYDIS_REGISTER_R15B)
		return dwarf[reg - ZYDIS_REGISTER_AH];
	return reg >= ZYDIS_REGISTER_AL && reg <= ZYDIS_REGISTER_BL ? dwarf[reg - ZYDIS_REGISTER_AL]
	                                                            : OP_X86_NO_REGISTER;
}

static uint8_t whole(ZydisRegister reg)
{
	return reg >= ZYDIS_REGISTER_RAX ? enclosing(reg) : OP_X86_NO_REGISTER;
}

static uint8_t register_of(const ZydisDecodedOperand *operand)
{
	return operand->type == ZYDIS_OPERAND_TYPE_REGISTER ? whole(operand->reg.value)
	                                                    : OP_X86_NO_REGISTER;
}

/* Returns the base of an operand that is memory at a register plus a constant, or else none. */
static ZydisRegister base_of(const ZydisDecodedOperand *operand)
{
	return operand->type == ZYDIS_OPERAND_TYPE_MEMORY && !operand->mem.index
	               ? operand->mem.base
	               : ZYDIS_REGISTER_NONE;
}

static void set_transfer(struct op_x86_effect *effect, enum op_x86_action action, uint8_t reg,
                         uint8_t base, int64_t value)
{
	if (reg != OP_X86_NO_REGISTER && base != OP_X86_NO_REGISTER && value == (int32_t)value)
		*effect = (struct op_x86_effect){ (int32_t)value, 0,   action,
			                          effect->length, reg, base };
}

static void classify_arithmetic(struct op_x86_effect *effect, ZydisMnemonic mnemonic,
                                const ZydisDecodedOperand *to, const ZydisDecodedOperand *from)
{
	const bool is_constant = from->type == ZYDIS_OPERAND_TYPE_IMMEDIATE;

	if (mnemonic == ZYDIS_MNEMONIC_XOR) {
		if (to->type == ZYDIS_OPERAND_TYPE_REGISTER && from->type == to->type &&
		    from->reg.value == to->reg.value) {
			effect->action = OP_X86_ZERO;
			effect->reg = enclosing(to->reg.value);
		}
	} else if (mnemonic == ZYDIS_MNEMONIC_LEA) {
		effect->action =
			base_of(from) == ZYDIS_REGISTER_RIP ? OP_X86_ADDRESS : OP_X86_OTHER;
		effect->value = (int32_t)from->mem.disp.value;
		set_transfer(effect, OP_X86_MOVE, register_of(to), whole(base_of(from)),
		             from->mem.disp.value);
	} else if (mnemonic != ZYDIS_MNEMONIC_MOV) {
		if (is_constant)
			set_transfer(effect, OP_X86_MOVE, register_of(to), register_of(to),
			             mnemonic == ZYDIS_MNEMONIC_ADD ? from->imm.value.s
			                                            : -from->imm.value.s);
	} else if (is_constant) {
		effect->action = OP_X86_CONSTANT;
		effect->value = (int32_t)from->imm.value.s;
	} else if (base_of(to)) {
		set_transfer(effect, OP_X86_STORE, register_of(from), whole(base_of(to)),
		             to->mem.disp.value);
	} else {
		set_transfer(effect, OP_X86_MOVE, register_of(to), register_of(from), 0);
	}
}

static enum op_x86_action action_of(const ZydisDecodedInstruction *decoded,
                                    const ZydisDecodedOperand *first)
{
	const bool direct = decoded->raw.imm[0].is_relative;

	switch (decoded->mnemonic) {
	case ZYDIS_MNEMONIC_NOP:
	case ZYDIS_MNEMONIC_INT3:
		return OP_X86_PADDING;
	case ZYDIS_MNEMONIC_ENDBR64:
		return OP_X86_LANDING;
	case ZYDIS_MNEMONIC_SYSCALL:
		return OP_X86_SYSCALL;
	case ZYDIS_MNEMONIC_PUSH:
	case ZYDIS_MNEMONIC_PUSHFQ:
		return decoded->operand_width == 64 ? OP_X86_PUSH : OP_X86_OTHER;
	case ZYDIS_MNEMONIC_POP:
	case ZYDIS_MNEMONIC_POPFQ:
		return decoded->operand_width == 64 ? OP_X86_POP : OP_X86_OTHER;
	case ZYDIS_MNEMONIC_LEAVE:
		return OP_X86_LEAVE;
	case ZYDIS_MNEMONIC_CALL:
		/* A call to the next instruction only pushes its address. */
		return !direct                       ? OP_X86_INDIRECT_CALL
		       : decoded->raw.imm[0].value.s ? OP_X86_CALL
		                                     : OP_X86_PUSH;
	case ZYDIS_MNEMONIC_JMP:
		return direct                                 ? OP_X86_JUMP
		       : base_of(first) == ZYDIS_REGISTER_RIP ? OP_X86_RETURN
		                                              : OP_X86_INDIRECT_JUMP;
	case ZYDIS_MNEMONIC_RET:
		return OP_X86_RETURN;
	case ZYDIS_MNEMONIC_HLT:
	case ZYDIS_MNEMONIC_UD1:
	case ZYDIS_MNEMONIC_UD2:
		return OP_X86_TRAP;
	default:
		return flow_of(decoded) == OP_FLOW_BRANCH ? OP_X86_BRANCH : OP_X86_OTHER;
	}
}

bool op_x86_decode_effect(struct op_cursor code, struct op_x86_effect *effect)
{
	ZydisDecodedOperand operands[ZYDIS_MAX_OPERAND_COUNT];
	ZydisDecodedInstruction decoded;
	ZydisDecoderContext context;
	ZydisDecoder decoder;

	if (!init_decoder || !decode_instruction || !decode_operands)
		return false;
	init_decoder(&decoder, ZYDIS_MACHINE_MODE_LONG_64, ZYDIS_STACK_WIDTH_64);
	*effect = (struct op_x86_effect){ .action = OP_X86_TRAP, .length = 1 };
	operands[0] = operands[1] = (ZydisDecodedOperand){ .type = ZYDIS_OPERAND_TYPE_UNUSED };
	if (ZYAN_FAILED(decode_instruction(&decoder, &context, code.at, code.left, &decoded)) ||
	    (decoded.operand_count &&
	     ZYAN_FAILED(decode_operands(&decoder, &context, &decoded, operands,
	                                 decoded.operand_count))))
		return true;
	*effect = (struct op_x86_effect){ (int32_t)decoded.raw.imm[0].value.s, 0,
		                          action_of(&decoded, operands), decoded.length,
		                          register_of(operands) };
	for (uint32_t i = 0; i < decoded.operand_count; i++)
		if (operands[i].type == ZYDIS_OPERAND_TYPE_REGISTER &&
		    operands[i].actions & ZYDIS_OPERAND_ACTION_MASK_WRITE)
			effect->written |= (uint16_t)(1U << enclosing(operands[i].reg.value));
	if (effect->action != OP_X86_OTHER)
		effect->written = 0;
	else if (decoded.mnemonic == ZYDIS_MNEMONIC_MOV || decoded.mnemonic == ZYDIS_MNEMONIC_LEA ||
	         decoded.mnemonic == ZYDIS_MNEMONIC_ADD || decoded.mnemonic == ZYDIS_MNEMONIC_SUB ||
	         decoded.mnemonic == ZYDIS_MNEMONIC_XOR)
		classify_arithmetic(effect, decoded.mnemonic, &operands[0], &operands[1]);
	return true;
}

#else

void op_x86_decoder_load(void)
{
}

int op_x86_decode(struct op_cursor code UNUSED, bool is_64_bit UNUSED,
                  struct op_instruction *instruction UNUSED)
{
	return -ENOSYS;
}

bool op_x86_decode_effect(struct op_cursor code UNUSED, struct op_x86_effect *effect UNUSED)
{
	return false;
}

#endif
