/*
 * The memory of a JVM, and a stack of it. The input is repeated to fill the address space, so that
 * every pointer leads somewhere. It is read for the JVM's tables, and also walked by a layout of
 * its own choice, with fields so narrow that chance links them up.
 */
#include <elf.h>

#include "runtimes/hotspot/hotspot.h"
#include "runtimes/hotspot/vm.h"
#include "runtimes/jit/exchange.h"
#include "tests/fuzz/fuzz.h"

enum {
	IMAGE = 1 << 16,
	STACK_BYTES = 256,
	QUESTIONS = 3,
	MAX_READS = 4000,
	SEED_BYTES = 2048,
};

struct input {
	struct op_memory memory;
	const uint8_t *data;
	size_t size;
	uint32_t reads;
};

static bool read_input(struct op_memory *memory, uint64_t address, void *into, size_t size)
{
	struct input *input = CONTAINER_OF(memory, struct input, memory);

	memory->exited = ++input->reads > MAX_READS;
	if (memory->exited || size > 64 * KIB)
		return false;
	for (size_t at = 0, part; at < size; at += part) {
		const size_t from = (address + at) % input->size;

		part = MIN(size - at, input->size - from);
		memcpy((uint8_t *)into + at, input->data + from, part);
	}
	return true;
}

/* A library in which each name that is looked up is found, with one row in each table. */
static void seed_library(void)
{
	static const char *const names[] = { "gHotSpotVMStructs",
		                             "gHotSpotVMStructEntryFieldNameOffset",
		                             "gHotSpotVMTypes", "StubRoutines",
		                             "_call_stub_return_address" };
	struct library {
		Elf64_Ehdr header;
		Elf64_Phdr segments[2];
		Elf64_Dyn dynamic[4];
		uint32_t hash[8];
		Elf64_Sym symbols[4];
		uint64_t variables[3];
		uint64_t row[2];
		char names[ARRAY_SIZE(names)][48];
	};
	union {
		struct library as;
		uint8_t bytes[SEED_BYTES];
	} seed = { .as = {
			   .header = { { ELFMAG0, ELFMAG1, ELFMAG2, ELFMAG3, ELFCLASS64 },
		                       .e_phoff = sizeof(Elf64_Ehdr),
		                       .e_phnum = 2 },
			   .segments = { { PT_LOAD },
		                         { PT_DYNAMIC,
		                           .p_vaddr = offsetof(struct library, dynamic) } },
			   .dynamic = { { DT_HASH, { offsetof(struct library, hash) } },
		                        { DT_SYMTAB, { offsetof(struct library, symbols) } },
		                        { DT_STRTAB, { offsetof(struct library, names) } } },
			   .hash = { 1, 4, 1, 0, 2, 3, 0 },
			   .variables = { offsetof(struct library, row), 8,
		                          offsetof(struct library, row) },
			   .row = { offsetof(struct library, names[3]),
		                    offsetof(struct library, names[4]) },
		   } };

	for (uint32_t i = 0; i < ARRAY_SIZE(names); i++)
		memcpy(seed.as.names[i], names[i], strlen(names[i]));
	for (uint32_t i = 0; i < 3; i++)
		seed.as.symbols[i + 1] =
			(Elf64_Sym){ i * 48, .st_shndx = 1,
			             .st_value = offsetof(struct library, variables) +
			                         i * sizeof(uint64_t) };
	fuzz_seed(seed.bytes, sizeof(seed.bytes));
}

/* Small numbers, and the names that decide what a blob is. */
void fuzz_make_seeds(void)
{
	static const char *const names[] = { "nmethod",           "native nmethod", "Interpreter",
		                             "I2C/C2I adapters",  "StubRoutines",   "(La/B;[I)V",
		                             "method entry point" };
	uint8_t bytes[SEED_BYTES];

	seed_library();
	for (uint64_t seed = 0; seed < 40 * ARRAY_SIZE(names); seed++) {
		for (size_t i = 0; i < sizeof(bytes); i++) {
			const uint64_t random = op_hash_mix(seed + 1, i + 1);

			bytes[i] = random >> 8 & 1 ? 0 : (uint8_t)(random % 6 * 8);
		}
		memcpy(bytes + 40, names[seed % ARRAY_SIZE(names)],
		       strlen(names[seed % ARRAY_SIZE(names)]) + 1);
		fuzz_seed(bytes, sizeof(bytes));
	}
}

static struct op_hotspot *make_vm(struct input *input, struct op_cursor *choices,
                                  struct op_jit_answers *answers)
{
	static const enum op_hotspot_field sizes[] = { OP_BLOCK_SIZEOF, OP_NMETHOD_SIZEOF,
		                                       OP_PC_DESC_SIZEOF, OP_CONST_SIZEOF,
		                                       OP_POOL_SIZEOF };
	struct op_hotspot *vm = calloc(1, sizeof(*vm));

	FUZZ_CHECK(vm);
	vm->memory = &input->memory;
	vm->answers = answers;
	vm->layout.major = op_cursor_u8(choices);
	for (size_t i = 0; i < OP_HOTSPOT_FIELDS; i++) {
		vm->layout.at[i] = op_cursor_u8(choices);
		vm->layout.width[i] = (uint8_t)((op_cursor_u8(choices) + 1) % 8);
	}
	for (size_t i = 0; i < ARRAY_SIZE(sizes); i++)
		vm->layout.at[sizes[i]] += i == 2 ? 1 : 64;
	vm->layout.width[OP_NMETHOD_IMMUTABLE] = vm->layout.major > 21;
	vm->call_stub_return = op_cursor_u8(choices);
	vm->unloads.counter = op_cursor_u8(choices);
	vm->heaps[vm->heap_count++] = (struct op_code_heap){ 0, IMAGE, op_cursor_u8(choices), 7 };
	return vm;
}

static void ask(struct op_hotspot *vm, struct op_cursor *choices)
{
	struct {
		struct op_jit_question question;
		uint64_t stack[STACK_BYTES / sizeof(uint64_t)];
	} asked = { { .time = op_cursor_u8(choices) & 8 ? op_now() : 1,
		      .stack_size = STACK_BYTES,
		      .max_frames = 40 } };

	asked.question.pc = op_cursor_u8(choices) + 64U;
	asked.question.exact = op_cursor_u8(choices) & 8;
	asked.question.known = op_cursor_u8(choices) == 8 ? 0 : UINT64_MAX;
	for (size_t i = 0; i < 16; i++)
		asked.question.regs[i] = op_cursor_u8(choices) * UINT64_C(4);
	for (size_t i = 0; i < ARRAY_SIZE(asked.stack); i++)
		asked.stack[i] = op_cursor_u8(choices) * UINT64_C(4);
	op_hotspot_runtime.walk(vm, &asked.question);
}

/* Whatever the memory holds, the daemon must find the answers well-formed. */
static void walk(struct input *input, struct op_jit_answers *answers)
{
	CLEANUP(op_jit_functions_drop) struct op_jit_functions *functions = NULL;
	struct op_cursor choices = op_cursor_over(input->data + input->size / 2, input->size / 2);
	struct op_hotspot *vm = make_vm(input, &choices, answers);
	struct op_jit_exchange *exchange = calloc(1, sizeof(*exchange));
	struct op_jit_status status = { 0 };

	for (; answers->question < QUESTIONS && op_jit_has_room(answers); answers->question++) {
		FUZZ_CHECK(exchange && op_jit_exchange_ask(exchange, &(struct op_jit_key){
									     answers->question }));
		op_hotspot_runtime.begin_batch(vm, op_now(), &status);
		ask(vm, &choices);
	}
	status.size = (uint32_t)answers->size;
	FUZZ_CHECK(op_jit_exchange_answer(exchange, &status, answers->bytes, &functions,
	                                  16 * MIB) == 0);
	op_jit_exchange_free(exchange);
	op_hotspot_runtime.free(vm);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	static uint8_t bytes[OP_JIT_ANSWER_BYTES];
	struct op_jit_answers answers = { bytes, sizeof(bytes) };
	struct input input = { { read_input }, data, size };
	struct op_jit_status status = { 0 };

	if (size < 64)
		return 0;
	void *vm = memcmp(data, ELFMAG, SELFMAG)
	                   ? NULL
	                   : op_hotspot_runtime.attach(&input.memory, size, &answers, &status);

	if (vm)
		op_hotspot_runtime.free(vm);
	input = (struct input){ { read_input }, data, size };
	walk(&input, &answers);
	return 0;
}
