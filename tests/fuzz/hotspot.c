/*
 * The memory of a JVM. An input that starts as an ELF file is searched for the JVM's tables. Any
 * other is a list of changes to a JVM that is built by hand, with walks of a stack between them.
 */
#include <elf.h>

#include "runtimes/jit/exchange.h"
#include "tests/fuzz/fuzz.h"
#include "tests/unit/runtimes/hotspot_rig.h"

enum {
	SEED_BYTES = 1024,
	MAX_READS = 2000,
	PART_BYTES = 512,
	QUEUE = 0x900,
	INTERPRETER = 0xc00,
	METHODS = 0x3000,
	BYTECODES = CONSTANT + OP_HOTSPOT_STRUCT_MAX,
};

/* What a change applies to. The last three are not in the JVM's memory. */
enum part {
	P_TEXTS,
	P_SEGMAP,
	P_INTERPRETER,
	P_METHOD,
	P_CONSTANT,
	P_BYTECODES,
	P_CLASS_NAME,
	P_SIGNATURE,
	P_METHODS,
	P_BLOB,
	P_CODE,
	P_METADATA,
	P_UNLOADS,
	P_LAYOUT,
	P_QUESTION,
	P_STACK,
	PARTS
};

static const uint16_t starts[P_LAYOUT] = { TEXTS,     SEGMAP,   INTERPRETER,     METHOD,  CONSTANT,
	                                   BYTECODES, SYMBOLS,  SYMBOLS + 0x800, METHODS, BLOB,
	                                   CODE,      METADATA, UNLOADS };

struct change {
	uint8_t part; /* from PARTS on, it asks for a walk */
	uint8_t at[2];
	uint8_t value;
};

struct asked {
	struct op_jit_question question;
	uint64_t stack[PART_BYTES / sizeof(uint64_t)];
};

struct library_memory {
	struct op_memory memory;
	const uint8_t *data;
	size_t size;
	uint32_t reads;
};

/* The input is repeated to fill the address space, so that every pointer leads somewhere. */
static bool read_library(struct op_memory *memory, uint64_t address, void *into, size_t size)
{
	struct library_memory *input = CONTAINER_OF(memory, struct library_memory, memory);

	memory->exited = ++input->reads > MAX_READS;
	for (size_t at = 0, part; at < size && !memory->exited; at += part) {
		const size_t from = (address + at) % input->size;

		part = MIN(size - at, input->size - from);
		memcpy((uint8_t *)into + at, input->data + from, part);
	}
	return !memory->exited;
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

static void seed_blob(const char *name, bool exact)
{
	struct change changes[64] = { { P_QUESTION,
		                        { offsetof(struct op_jit_question, exact) % 256,
		                          offsetof(struct op_jit_question, exact) / 256 },
		                        exact } };
	size_t count = 1;

	for (size_t i = 0; i <= strlen(name); i++)
		changes[count++] = (struct change){ P_TEXTS, { (uint8_t)i }, (uint8_t)name[i] };
	changes[count++].part = PARTS;
	fuzz_seed(changes, count * sizeof(changes[0]));
}

void fuzz_make_seeds(void)
{
	static const char *const names[] = { "nmethod",      "native nmethod",
		                             "Interpreter",  "I2C/C2I adapters",
		                             "StubRoutines", "upcall_stub",
		                             "flush_icache", "StubRoutines (continuation" };

	seed_library();
	for (size_t i = 0; i < 2 * ARRAY_SIZE(names); i++)
		seed_blob(names[i / 2], i % 2);
}

/* Gives the JVM an interpreter with one entry, and its method a line table and an overload. */
static void furnish(struct jvm *jvm)
{
	static const char entry[] = "\x58\x4c\x8d\x74\xcc\xf8\x50\x55\x48\x8b\xec\x41\x55";
	static const char exit[] = "\xc9\x41\x5d\x48\x8b\xe3\x41\xff\xe5";
	static const char description[] = "method entry point";
	uint64_t *at = jvm->vm->layout.at;

	at[OP_INTERPRETER_CODE] = UNLOADS + 8;
	set(jvm, 0, OP_INTERPRETER_CODE, QUEUE);
	set(jvm, QUEUE, OP_QUEUE_BUFFER, INTERPRETER);
	set(jvm, QUEUE, OP_QUEUE_END, PART_BYTES);
	set(jvm, INTERPRETER, OP_CODELET_SIZE, PART_BYTES);
	set(jvm, INTERPRETER, OP_CODELET_DESCRIPTION, TEXTS + 64);
	memcpy(jvm->bytes + TEXTS + 64, description, sizeof(description));
	memcpy(jvm->bytes + INTERPRETER + 16, entry, sizeof(entry));
	memcpy(jvm->bytes + INTERPRETER + 128, exit, sizeof(exit));
	set(jvm, CONSTANT, OP_CONST_FLAGS, 1);
	set(jvm, CONSTANT, OP_CONST_CODE_SIZE, 8);
	set(jvm, CONSTANT, OP_CONST_WORDS, 80);
	put(jvm, BYTECODES + 8, 0x0402ff09);
	at[OP_METHODS_DATA] = 8;
	set(jvm, KLASS, OP_KLASS_METHODS, METHODS);
	put(jvm, METHODS, 2);
	put(jvm, METHODS + 8, METHOD);
	put(jvm, METHODS + 16, METHOD);
	op_interpreter_load(jvm->vm);
}

/* The layout's reader keeps sizes and widths within bounds, and so does this. */
static void apply(struct jvm *jvm, struct asked *asked, struct change change)
{
	const size_t at = (change.at[0] | (size_t)change.at[1] << 8) % PART_BYTES;
	struct op_hotspot_layout *layout = &jvm->vm->layout;

	if (change.part < P_LAYOUT)
		jvm->bytes[starts[change.part] + at] = change.value;
	else if (change.part == P_STACK)
		((uint8_t *)asked->stack)[at] = change.value;
	else if (change.part == P_QUESTION)
		((uint8_t *)&asked->question)[at % sizeof(asked->question)] = change.value;
	else if (at < OP_HOTSPOT_FIELDS)
		layout->at[at] = change.value * UINT64_C(2) + 1;
	else if (at < 2 * (size_t)OP_HOTSPOT_FIELDS)
		layout->width[at - OP_HOTSPOT_FIELDS] = change.value % 9;
	else
		layout->major = change.value;
	asked->question.stack_size = MIN(asked->question.stack_size, sizeof(asked->stack));
}

/* Whatever the memory holds, the daemon must find the answers well-formed. */
static void walk(struct jvm *jvm, struct asked *asked, struct op_jit_functions **functions)
{
	struct op_jit_exchange *exchange = calloc(1, sizeof(*exchange));
	struct op_jit_status status = { .kept_functions = jvm->answers.functions };

	FUZZ_CHECK(exchange && op_jit_exchange_ask(exchange, &(struct op_jit_key){ 0 }));
	jvm->answers.size = 0;
	asked->question.time = op_now();
	op_hotspot_runtime.begin_batch(jvm->vm, op_now(), &status);
	op_hotspot_runtime.walk(jvm->vm, &asked->question);
	status.size = (uint32_t)jvm->answers.size;
	FUZZ_CHECK(op_jit_exchange_answer(exchange, &status, jvm->output, functions, 16 * MIB) ==
	           0);
	op_jit_exchange_free(exchange);
}

static void attach(const uint8_t *data, size_t size)
{
	struct library_memory input = { { read_library }, data, size };
	struct op_jit_status status = { 0 };
	void *vm = op_hotspot_runtime.attach(&input.memory, size, NULL, &status);

	if (vm)
		op_hotspot_runtime.free(vm);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	if (size > SELFMAG && !memcmp(data, ELFMAG, SELFMAG)) {
		attach(data, size);
		return 0;
	}
	CLEANUP(op_jit_functions_drop) struct op_jit_functions *functions = NULL;
	struct jvm *jvm = jvm_new();
	/* The compiled method was called by itself, that by the interpreter, and that by the call
	 * stub. */
	struct asked asked = {
		{ 0,
		  CODE + 0x20,
		  UINT64_MAX,
		  { [OP_RBX] = METHOD, [OP_RBP] = STACK + 16, [OP_RSP] = STACK },
		  STACK,
		  PART_BYTES,
		  8,
		  true },
		{ [3] = CODE + 0x40,
		  [6] = STACK + 128,
		  [7] = INTERPRETER + 400,
		  [8] = BYTECODES,
		  [13] = METHOD,
		  [15] = STACK + 144,
		  [16] = STACK + 256,
		  [17] = CALL_STUB,
		  [33] = NATIVE_CALLER },
	};
	struct change change;

	furnish(jvm);
	for (struct op_cursor bytes = op_cursor_over(data, MIN(size, KIB)); bytes.left;) {
		op_cursor_copy(&bytes, &change, sizeof(change));
		change.part %= PARTS + 2;
		if (change.part < PARTS)
			apply(jvm, &asked, change);
		else
			walk(jvm, &asked, &functions);
	}
	jvm_free(jvm);
	return 0;
}
