#include "runtimes/v8/layout.h"

#include <elf.h>
#include <stdio.h>

#define MAX_HEADERS 64

#define UNTIL_NODE_22 .shared_scope = 16, .scope_locals = 32
#define FROM_NODE_22                                                                               \
	.closure_shared = 32, .bytecode_positions = 24, .bytecode_header = 64,                     \
	.stream_header = 32, .code_data = 8, .code_start = 40, .builtin_row_size = 12,             \
	.has_chunk_metadata = true
#define FROM_NODE_24                                                                               \
	FROM_NODE_22, .shared_scope = 24, .scope_locals = 48, .scope_start = 32, .code_flags = 52, \
		      .code_size = 56, .literals_index = 3, .chunk_heap = 64

static const struct op_v8_version versions[] = {
	{ 10, 2, UNTIL_NODE_22, .closure_shared = 24, .bytecode_positions = 32,
	  .bytecode_header = 56, .stream_header = 128, .code_data = 16, .code_flags = 48,
	  .code_size = 40, .regexp_kind = 3, .baseline_kind = 11, .literals_index = 2,
	  .position_flags = 1, .builtin_row_size = 28, .chunk_heap = 16, .heap_collections = 616 },
	{ 11, 3, UNTIL_NODE_22, .closure_shared = 24, .bytecode_positions = 32,
	  .bytecode_header = 54, .stream_header = 16, .code_data = 16, .code_start = 40,
	  .code_flags = 48, .code_size = 56, .regexp_kind = 3, .baseline_kind = 11,
	  .literals_index = 2, .position_flags = 1, .builtin_row_size = 32, .chunk_heap = 16,
	  .heap_collections = 576 },
	{ 12, 4, UNTIL_NODE_22, FROM_NODE_22, .code_flags = 48, .code_size = 52, .regexp_kind = 3,
	  .baseline_kind = 10, .literals_index = 2, .position_flags = 1, .chunk_heap = 24,
	  .heap_collections = 432 },
	{ 13, 6, FROM_NODE_24, .regexp_kind = 3, .baseline_kind = 10, .position_flags = 1,
	  .heap_collections = 568, .has_bare_maglev = true },
	{ 14, 1, FROM_NODE_24, .regexp_kind = 3, .baseline_kind = 10, .position_flags = 2,
	  .heap_collections = 568 },
	{ 14, 6, FROM_NODE_24, .regexp_kind = 4, .baseline_kind = 11, .position_flags = 2,
	  .heap_collections = 576 },
};

static const char *const type_symbols[OP_V8_TYPES] = {
	[OP_V8_MAP] = "v8dbg_type_Map__MAP_TYPE",
	[OP_V8_SHARED] = "v8dbg_type_SharedFunctionInfo__SHARED_FUNCTION_INFO_TYPE",
	[OP_V8_SCOPE_INFO] = "v8dbg_type_ScopeInfo__SCOPE_INFO_TYPE",
	[OP_V8_SCRIPT] = "v8dbg_type_Script__SCRIPT_TYPE",
	[OP_V8_DEBUG_INFO] = "v8dbg_type_DebugInfo__DEBUG_INFO_TYPE",
	[OP_V8_BYTECODE] = "v8dbg_type_BytecodeArray__BYTECODE_ARRAY_TYPE",
	[OP_V8_INTERPRETER_DATA] = "v8dbg_type_InterpreterData__INTERPRETER_DATA_TYPE",
	[OP_V8_CODE] = "v8dbg_type_Code__CODE_TYPE",
	[OP_V8_STREAM] = "v8dbg_type_InstructionStream__INSTRUCTION_STREAM_TYPE",
};

const struct op_v8_version *op_v8_version(uint32_t major, uint32_t minor)
{
	for (size_t i = 0; i < ARRAY_SIZE(versions); i++)
		if (versions[i].major == major && versions[i].minor == minor)
			return &versions[i];
	return NULL;
}

static uint32_t constant(const struct op_exports *exports, const char *name)
{
	const uint64_t address = op_exports_find(exports, name);

	return address ? (uint32_t)op_memory_number(exports->memory, address, sizeof(uint32_t)) : 0;
}

static void widen(struct op_jit_range *range, uint64_t start, uint64_t end)
{
	*range = (struct op_jit_range){ range->end ? MIN(range->start, start) : start,
		                        MAX(range->end, end) };
}

static bool read_segments(struct op_v8_segments *file, const struct op_exports *exports)
{
	Elf64_Ehdr header;
	Elf64_Phdr segment;

	if (!op_memory_read(exports->memory, exports->header, &header, sizeof(header)) ||
	    header.e_machine != EM_X86_64)
		return false;
	for (uint64_t i = 0; i < MIN(header.e_phnum, MAX_HEADERS); i++) {
		if (!op_memory_read(exports->memory,
		                    exports->header + header.e_phoff + i * sizeof(segment),
		                    &segment, sizeof(segment)))
			return false;
		const uint64_t start = exports->bias + segment.p_vaddr;

		if (segment.p_type != PT_LOAD)
			continue;
		widen(&file->all, start, start + segment.p_memsz);
		if (segment.p_flags & PF_X)
			widen(&file->text, start, start + segment.p_memsz);
		if (segment.p_flags & PF_W && segment.p_memsz > segment.p_filesz)
			widen(&file->bss, start + segment.p_filesz, start + segment.p_memsz);
		if (segment.p_flags & PF_W)
			widen(&file->data, start, start + segment.p_filesz);
	}
	return true;
}

static bool read_types(struct op_v8_layout *layout, const struct op_exports *exports)
{
	for (size_t i = 0; i < OP_V8_TYPES; i++) {
		layout->types[i] = i == OP_V8_STREAM && !layout->at.code_start
		                           ? layout->types[OP_V8_CODE]
		                           : (uint16_t)constant(exports, type_symbols[i]);
		if (!layout->types[i])
			return false;
	}
	return true;
}

enum op_jit_state op_v8_layout_read(struct op_v8_layout *layout, struct op_memory *memory,
                                    uint64_t image, char *version, size_t size)
{
	struct op_exports exports;

	if (!op_exports_open(&exports, memory, image))
		return OP_JIT_ABSENT;
	const uint32_t major = constant(&exports, "_ZN2v88internal7Version6major_E");
	const uint32_t minor = constant(&exports, "_ZN2v88internal7Version6minor_E");
	const uint32_t tagged_size = constant(&exports, "v8dbg_TaggedSize");

	if (!major)
		return OP_JIT_ABSENT;
	(void)snprintf(version, size, "V8 %u.%u%s", major, minor,
	               tagged_size == sizeof(uint32_t) ? " with compressed pointers" : "");
	const struct op_v8_version *known = op_v8_version(major, minor);

	if (!known || tagged_size != sizeof(uint64_t))
		return OP_JIT_UNSUPPORTED;
	layout->at = *known;
	return read_types(layout, &exports) && read_segments(&layout->file, &exports)
	               ? OP_JIT_READY
	               : OP_JIT_UNSUPPORTED;
}
