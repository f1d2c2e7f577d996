#include "runtimes/hotspot/interpreter.h"

enum {
	MAX_CODE_BYTES = 4 << 20,
	MAX_CODELETS = 1024,
	BUILDING_BYTES = 160,
	LEAVING_BYTES = 32,
};

#define FIND(code, size, bytes) ((const uint8_t *)memmem(code, size, bytes, sizeof(bytes) - 1))

/* pop rax; lea r14, [rsp + rcx * 8 - 8] */
#define POP_RETURN_ADDRESS "\x58\x4c\x8d\x74\xcc\xf8"
/* push rax; push rbp; mov rbp, rsp; push r13 */
#define BUILD_FRAME "\x50\x55\x48\x8b\xec\x41\x55"

/* How a method returns: leave; pop A; mov rsp, B; since JDK 21 some bookkeeping; and jmp A. */
static const struct exit {
	const char *start;
	const char *end;
	uint8_t return_in;
	uint8_t sp_in;
} exits[] = {
	{ "\xc9\x41\x5d\x48\x8b\xe3", "\x41\xff\xe5", OP_R13, OP_RBX },
	{ "\xc9\x5f\x49\x8b\xe3", "\xff\xe7", OP_RDI, OP_R11 },
};

static void add_entry(struct op_interpreter *interpreter, size_t start, size_t size)
{
	const uint8_t *code = interpreter->code;
	const uint8_t *popped = FIND(code + start, size, POP_RETURN_ADDRESS);
	const uint8_t *framed = FIND(code + start, size, BUILD_FRAME);

	if (interpreter->entry_count < OP_HOTSPOT_ENTRIES_MAX)
		interpreter->entries[interpreter->entry_count++] =
			(struct op_method_entry){ (uint32_t)start, (uint32_t)(start + size),
			                          popped ? (uint32_t)(popped - code) + 1 : 0,
			                          framed ? (uint32_t)(framed - code) : 0 };
}

bool op_interpreter_load(struct op_hotspot *vm)
{
	struct op_interpreter *interpreter = &vm->interpreter;

	if (interpreter->code)
		return true;
	const uint64_t queue = op_vm_read(vm, 0, OP_INTERPRETER_CODE);
	const uint64_t start = op_vm_read(vm, queue, OP_QUEUE_BUFFER);
	const uint64_t size = op_vm_read(vm, queue, OP_QUEUE_END);
	AUTO_FREE uint8_t *code = size && size <= MAX_CODE_BYTES ? malloc(size) : NULL;
	char description[32];

	if (!code || !op_memory_read(vm->memory, start, code, size))
		return false;
	*interpreter = (struct op_interpreter){ start, TAKE(code), size };
	for (size_t at = 0, count = 0; at < size && count < MAX_CODELETS; count++) {
		const uint8_t *codelet = interpreter->code + at;
		const size_t length =
			op_hotspot_get(&vm->layout, codelet, size - at, OP_CODELET_SIZE);

		if (!length || length > size - at)
			break;
		op_memory_string(
			vm->memory,
			op_hotspot_get(&vm->layout, codelet, length, OP_CODELET_DESCRIPTION),
			description, sizeof(description));
		if (strstr(description, "method entry point"))
			add_entry(interpreter, at, length);
		at += length;
	}
	if (vm->memory->exited) {
		free(interpreter->code);
		*interpreter = (struct op_interpreter){ 0 };
	}
	return interpreter->code;
}

static enum op_interpreter_stage stage_in_entry(const struct op_method_entry *entry, size_t at)
{
	if (!entry->framed)
		return OP_INTERPRETER_INTRINSIC;
	if (at < entry->popped || at == entry->framed + 1)
		return OP_INTERPRETER_CALLED;
	if (at <= entry->framed)
		return OP_INTERPRETER_POPPED;
	if (at == entry->framed + 2)
		return OP_INTERPRETER_PUSHED_FP;
	return at < entry->framed + BUILDING_BYTES ? OP_INTERPRETER_BUILDING : OP_INTERPRETER_BODY;
}

static bool has_left(const struct op_interpreter *interpreter, size_t at, const struct exit *exit,
                     struct op_interpreter_position *position)
{
	const size_t length = strlen(exit->start);
	const uint8_t *pc = interpreter->code + at;

	if (at < LEAVING_BYTES || interpreter->size - at < length)
		return false;
	const uint8_t *leave =
		memmem(pc - LEAVING_BYTES, LEAVING_BYTES + length - 1, exit->start, length);

	if (!leave || memmem(leave, (size_t)(pc - leave), exit->end, strlen(exit->end)))
		return false;
	*position = (struct op_interpreter_position){ OP_INTERPRETER_LEFT,
		                                      pc == leave + 1 ? OP_RSP : exit->return_in,
		                                      exit->sp_in };
	return true;
}

struct op_interpreter_position op_interpreter_locate(const struct op_interpreter *interpreter,
                                                     uint64_t pc, bool exact)
{
	const size_t at = pc - interpreter->start;
	struct op_interpreter_position position;

	for (size_t i = 0; exact && i < ARRAY_SIZE(exits); i++)
		if (has_left(interpreter, at, &exits[i], &position))
			return position;
	for (const struct op_method_entry *entry = interpreter->entries;
	     entry < interpreter->entries + interpreter->entry_count && entry->start <= at; entry++)
		if (at < entry->end)
			return (struct op_interpreter_position){ stage_in_entry(entry, at) };
	return (struct op_interpreter_position){ OP_INTERPRETER_BODY };
}
