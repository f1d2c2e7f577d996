/*
 * The memory of a JVM. An input that starts as an ELF file is searched for the JVM's tables. Any
 * other is a list of changes to a JVM that is built by hand, with walks of a stack between them.
 */
#include <elf.h>

#include "runtimes/jit/exchange.h"
#include "tests/fuzz/fuzz.h"
#include "tests/unit/runtimes/hotspot_rig.h"

enum {
	IMAGE = 0x400000,
	PAGE_BYTES = 4096,
	EXPORTS = 9,
	MAX_LIBRARY_BYTES = 16 << 10,
	MAX_CHANGES = 96,
	PART_BYTES = 512,
	QUEUE = 0x900,
	INTERPRETER = 0xc00,
	METHODS = 0x3000,
	STATICS = 0x3200,
	FIELDS = 0x3400,
	FLAG = 0x3600,
	BYTECODES = CONSTANT + OP_HOTSPOT_STRUCT_MAX,
};

/* What a change applies to. The last four are not in the JVM's memory. */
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
	P_STUB,
	P_BARRIER,
	P_STATICS,
	P_FIELDS,
	P_FLAG,
	P_LIST,
	P_LAYOUT,
	P_QUESTION,
	P_STACK,
	P_FROZEN,
	PARTS
};

static const uint16_t starts[P_LAYOUT] = { TEXTS,    SEGMAP,    INTERPRETER, METHOD,
	                                   CONSTANT, BYTECODES, SYMBOLS,     SYMBOLS + 0x800,
	                                   METHODS,  BLOB,      CODE,        METADATA,
	                                   UNLOADS,  STUB,      BARRIER,     STATICS,
	                                   FIELDS,   FLAG,      LIST };

struct change {
	uint8_t part; /* from PARTS on, it asks for a walk */
	uint8_t at[2];
	uint8_t value;
};

struct asked {
	struct op_jit_question question;
	uint64_t stack[PART_BYTES / sizeof(uint64_t)];
	struct frozen {
		struct op_frozen head;
		struct op_frozen_chunk chunk;
		uint64_t words[24];
	} frozen;
};

struct library_memory {
	struct op_memory memory;
	const uint8_t *data;
	size_t size;
};

/* The library is at IMAGE, with zeroes to the end of its last page. */
static bool read_library(struct op_memory *memory, uint64_t address, void *into, size_t size)
{
	const struct library_memory *input = CONTAINER_OF(memory, struct library_memory, memory);
	const uint64_t at = address - IMAGE;
	const size_t mapped = (input->size + PAGE_BYTES - 1) / PAGE_BYTES * PAGE_BYTES;

	if (at >= mapped || size > mapped - at)
		return false;
	memset(into, 0, size);
	if (at < input->size)
		memcpy(into, input->data + at, MIN(size, input->size - at));
	return true;
}

struct table_row {
	uint64_t type, field, declared, offset_or_size, address;
};

struct library {
	Elf64_Ehdr header;
	Elf64_Phdr segments[2];
	Elf64_Dyn dynamic[4];
	uint32_t hash[4 + EXPORTS];
	Elf64_Sym symbols[1 + EXPORTS];
	uint64_t variables[EXPORTS];
	uint64_t major;
	uint64_t itself; /* stands for every other static field, and for all that it points to */
	struct table_row types[16];
	struct table_row fields[128];
	uint32_t text_bytes;
	char texts[4 * KIB];
};

#define STORE_CONTINUATION "\x48\x89\x74\x24\x10"
#define IN_LIBRARY(member) (IMAGE + offsetof(struct library, member))

static uint64_t add_text(struct library *library, const char *text)
{
	const size_t size = strlen(text) + 1;
	const char *old = memmem(library->texts, library->text_bytes, text, size);

	if (old)
		return IN_LIBRARY(texts) + (size_t)(old - library->texts);
	FUZZ_CHECK(library->text_bytes + size <= sizeof(library->texts));
	memcpy(library->texts + library->text_bytes, text, size);
	library->text_bytes += (uint32_t)size;
	return IN_LIBRARY(texts) + library->text_bytes - size;
}

static void add_exports(struct library *library)
{
	static const struct {
		const char *name;
		uint64_t value;
	} exports[EXPORTS] = {
		{ "gHotSpotVMStructs", IN_LIBRARY(fields) },
		{ "gHotSpotVMStructEntryArrayStride", sizeof(struct table_row) },
		{ "gHotSpotVMStructEntryFieldNameOffset", offsetof(struct table_row, field) },
		{ "gHotSpotVMStructEntryTypeStringOffset", offsetof(struct table_row, declared) },
		{ "gHotSpotVMStructEntryOffsetOffset", offsetof(struct table_row, offset_or_size) },
		{ "gHotSpotVMStructEntryAddressOffset", offsetof(struct table_row, address) },
		{ "gHotSpotVMTypes", IN_LIBRARY(types) },
		{ "gHotSpotVMTypeEntryArrayStride", sizeof(struct table_row) },
		{ "gHotSpotVMTypeEntrySizeOffset", offsetof(struct table_row, offset_or_size) },
	};

	/* One bucket, whose chain has every symbol. */
	library->hash[0] = library->hash[2] = 1;
	for (uint32_t i = 0; i < EXPORTS; i++) {
		library->hash[4 + i] = (i + 2) % (EXPORTS + 1);
		library->variables[i] = exports[i].value;
		library->symbols[i + 1] = (Elf64_Sym){
			(uint32_t)(add_text(library, exports[i].name) - IN_LIBRARY(texts)),
			.st_shndx = 1,
			.st_value = offsetof(struct library, variables) + i * sizeof(uint64_t)
		};
	}
}

/* A library with the first so many of the rows that are wanted. With all, the reader attaches. */
static void seed_library(size_t rows)
{
	struct library library = {
		.header = { { ELFMAG0, ELFMAG1, ELFMAG2, ELFMAG3, ELFCLASS64 },
		            .e_phoff = sizeof(Elf64_Ehdr),
		            .e_phnum = 2 },
		.segments = { { PT_LOAD },
		              { PT_DYNAMIC, .p_vaddr = offsetof(struct library, dynamic) } },
		.dynamic = { { DT_HASH, { IN_LIBRARY(hash) } },
		             { DT_SYMTAB, { IN_LIBRARY(symbols) } },
		             { DT_STRTAB, { IN_LIBRARY(texts) } } },
		.major = 25,
		.itself = IN_LIBRARY(itself),
	};
	struct table_row *type = library.types, *field = library.fields;
	const struct op_hotspot_wanted *row;

	add_exports(&library);
	for (size_t i = 0; i < rows && (row = op_hotspot_wanted(i)); i++) {
		const uint64_t name = add_text(&library, row->type);

		if (!row->field)
			*type++ = (struct table_row){ name, .offset_or_size = 16 };
		else
			*field++ = (struct table_row){ name, add_text(&library, row->field), name,
				                       .address = row->id == OP_VM_MAJOR
				                                          ? IN_LIBRARY(major)
				                                  : row->id <= OP_PERF_PROLOGUE
				                                          ? IN_LIBRARY(itself)
				                                          : 0 };
	}
	fuzz_seed(&library, offsetof(struct library, texts) + library.text_bytes);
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

/* The compiled method returns to the barrier, in a JVM that has its layout or must yet find it. */
static void seed_frozen(bool is_known)
{
	const struct change changes[] = {
		{ P_STACK, { 24 }, BARRIER % 256 },
		{ P_STACK, { 25 }, BARRIER / 256 },
		{ P_BARRIER, { 0 }, is_known ? 0 : 0x49 },
		{ PARTS },
		{ PARTS },
	};

	fuzz_seed(changes, sizeof(changes));
}

/* Code at the sample's pc, or after the call that its caller made. */
static void seed_code(uint8_t at, const char *code)
{
	struct change changes[32] = { { P_STACK, { 24 }, 0x60 } };
	size_t count = 1;

	for (; *code; code++)
		changes[count++] = (struct change){ P_CODE, { at++ }, (uint8_t)*code };
	changes[count++].part = PARTS;
	fuzz_seed(changes, count * sizeof(changes[0]));
}

void fuzz_make_seeds(void)
{
	static const char *const names[] = { "nmethod",      "native nmethod",
		                             "Interpreter",  "I2C/C2I adapters",
		                             "StubRoutines", "upcall_stub",
		                             "flush_icache", "StubRoutines (continuation" };

	seed_library(8);
	seed_library(SIZE_MAX);
	seed_code(0, "\x55\x48\x83\xec\x10");
	seed_code(0x20, "\x48\x83\xc4\x10\x5d\xc3");
	seed_code(0x4b, "\xe8\x01\x01\x01\x01\x58\x48\x83\xc4\x08\xeb\xd0");
	seed_frozen(true);
	seed_frozen(false);
	for (size_t i = 0; i < 2 * ARRAY_SIZE(names); i++)
		seed_blob(names[i / 2], i % 2);
}

/* Gives the JVM an interpreter and routines, and its method a line table and an overload. */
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
	add_routine(jvm, 1, "call_stub", CALL_STUB - 8, CALL_STUB + 8);
	add_routine(jvm, 2, "fmod", CODE, CODE + 0x30);
}

/* Makes its class the JVM's Continuation, with one field, and gives the JVM one flag. */
static void furnish_continuations(struct jvm *jvm)
{
	static const char *const names[] = { "jdk/internal/vm/Continuation", "enterSpecial" };
	static const uint8_t fields[] = { 7, 0, 0, 0, 1, 0, 0, 1, 16, 0, 0 };
	struct op_hotspot_layout *layout = &jvm->vm->layout;

	add_barrier(jvm);
	put(jvm, BARRIER, 0x538a78b00);
	for (int id = OP_VM_CLASSES; id < OP_HOTSPOT_FIELDS; id++) {
		layout->at[id] = 8 * (uint64_t)(id - OP_VM_CLASSES);
		layout->width[id] = 8;
	}
	layout->at[OP_VM_CLASSES] = STATICS;
	layout->at[OP_FLAGS] = STATICS + 8;
	layout->at[OP_FLAG_COUNT] = STATICS + 16;
	put(jvm, STATICS, KLASS);
	put(jvm, STATICS + 8, FLAG);
	put(jvm, STATICS + 16, 1);
	set(jvm, FLAG, OP_FLAG_NAME, TEXTS + 192);
	set(jvm, FLAG, OP_FLAG_ADDRESS, FLAG);
	memcpy(jvm->bytes + TEXTS + 192, "UseZGC", sizeof("UseZGC"));
	set(jvm, KLASS, OP_KLASS_POOL, POOL);
	set(jvm, KLASS, OP_KLASS_FIELDS, FIELDS);
	memcpy(jvm->bytes + FIELDS, fields, sizeof(fields));
	set(jvm, METHOD, OP_METHOD_CODE, BLOB);
	memcpy(jvm->bytes + CODE + 0x80, STORE_CONTINUATION, sizeof(STORE_CONTINUATION));
	layout->at[OP_HEAP] = STATICS;
	layout->width[OP_HEAP_COLLECTIONS] = sizeof(uint32_t);
	layout->width[OP_KLASS_SOURCE] = 8;
	for (size_t i = 0; i < ARRAY_SIZE(names); i++)
		symbol(jvm, i, names[i]);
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
	else if (change.part == P_FROZEN)
		((uint8_t *)&asked->frozen)[at % sizeof(asked->frozen)] = change.value;
	else if (change.part == P_QUESTION)
		((uint8_t *)&asked->question)[at % sizeof(asked->question)] = change.value;
	else if (at < OP_HOTSPOT_FIELDS)
		layout->at[at] = change.value * UINT64_C(2) + 1;
	else if (at < 2 * (size_t)OP_HOTSPOT_FIELDS)
		layout->width[at - OP_HOTSPOT_FIELDS] = change.value % 9;
	else if (at % 2)
		layout->major = change.value;
	else
		jvm->vm->unloads.counter = 0;
	asked->question.stack_size = MIN(asked->question.stack_size, sizeof(asked->stack));
	asked->question.frozen_size = MIN(asked->question.frozen_size, sizeof(asked->frozen));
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
	struct library_memory input = { { read_library }, data, MIN(size, MAX_LIBRARY_BYTES) };
	struct op_jit_status status = { 0 };
	void *vm = op_hotspot_runtime.attach(&input.memory, IMAGE, NULL, &status);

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
	/*
	 * The compiled method was called by itself, that by the interpreter, and that by the call
	 * stub.
	 */
	struct asked asked = {
		{ 0,
		  CODE + 0x20,
		  UINT64_MAX,
		  { [OP_RBX] = METHOD, [OP_RBP] = STACK + 16, [OP_RSP] = STACK },
		  STACK,
		  PART_BYTES,
		  8,
		  true,
		  sizeof(asked.frozen) },
		{ [3] = CODE + 0x40,
		  [6] = STACK + 128,
		  [7] = INTERPRETER + 400,
		  [8] = BYTECODES,
		  [13] = METHOD,
		  [15] = STACK + 144,
		  [16] = STACK + 256,
		  [17] = CALL_STUB,
		  [33] = NATIVE_CALLER },
		/* A compiled frame, and an interpreted one. */
		{ { STACK + 32, true },
		  { 24, 24 },
		  { [1] = CODE + 0x40,
		    [4] = 12,
		    [5] = INTERPRETER + 400,
		    [8] = BYTECODES,
		    [9] = 7,
		    [13] = METHOD } },
	};
	struct change change;

	furnish(jvm);
	furnish_continuations(jvm);
	for (struct op_cursor bytes = op_cursor_over(data, MIN(size, MAX_CHANGES * sizeof(change)));
	     bytes.left;) {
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
