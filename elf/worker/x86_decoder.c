#include "elf/worker/x86_decoder.h"

#ifdef OP_HAVE_ZYDIS

#include <Zydis/Zydis.h>
#include <dlfcn.h>
#include <stdio.h>

/* Set once, before the worker enters its sandbox. */
static __typeof__(&ZydisDecoderInit) init_decoder;
static __typeof__(&ZydisDecoderDecodeInstruction) decode_instruction;

void op_x86_decoder_load(void)
{
	char name[32];

	/* Its structures change with the minor version, which is therefore part of the soname. */
	snprintf(name, sizeof(name), "libZydis.so.%u.%u", ZYDIS_VERSION_MAJOR(ZYDIS_VERSION),
	         ZYDIS_VERSION_MINOR(ZYDIS_VERSION));
	void *library = decode_instruction ? NULL : dlopen(name, RTLD_NOW | RTLD_LOCAL);

	if (!library)
		return;
	init_decoder = (__typeof__(init_decoder))dlsym(library, "ZydisDecoderInit");
	decode_instruction =
		(__typeof__(decode_instruction))dlsym(library, "ZydisDecoderDecodeInstruction");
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

#else

void op_x86_decoder_load(void)
{
}

int op_x86_decode(struct op_cursor code UNUSED, bool is_64_bit UNUSED,
                  struct op_instruction *instruction UNUSED)
{
	return -ENOSYS;
}

#endif
