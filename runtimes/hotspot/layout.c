#include "runtimes/hotspot/layout.h"

#include <stdio.h>

#include "runtimes/jit/worker/exports.h"

enum {
	NAME_BYTES = 64,
	MAX_ENTRIES = 8192,
	MIN_STRIDE = 32, /* of either table */
	NEWEST_MAJOR = 27,
};

static const struct op_hotspot_wanted wanted[] = {
	{ OP_VM_RELEASE, "Abstract_VM_Version", "_s_vm_release" },
	{ OP_VM_MAJOR, "Abstract_VM_Version", "_vm_major_version" },
	{ OP_CODE_HEAPS, "CodeCache", "_heaps" },
	{ OP_CALL_STUB_RETURN, "StubRoutines", "_call_stub_return_address" },
	{ OP_INTERPRETER_CODE, "AbstractInterpreter", "_code" },
	{ OP_PERF_PROLOGUE, "PerfMemory", "_prologue" },
	{ OP_ARRAY_LENGTH, "GenericGrowableArray", "_len" },
	{ OP_ARRAY_LENGTH, "GrowableArrayBase", "_len" },
	{ OP_ARRAY_DATA, "GrowableArray<int>", "_data" },
	{ OP_HEAP_MEMORY, "CodeHeap", "_memory" },
	{ OP_HEAP_SEGMAP, "CodeHeap", "_segmap" },
	{ OP_HEAP_SEGMENT_SHIFT, "CodeHeap", "_log2_segment_size" },
	{ OP_SPACE_START, "VirtualSpace", "_low_boundary" },
	{ OP_SPACE_END, "VirtualSpace", "_high_boundary" },
	{ OP_BLOCK_SIZEOF, "HeapBlock" },
	{ OP_BLOCK_USED, "HeapBlock::Header", "_used" },
	{ OP_BLOB_NAME, "CodeBlob", "_name" },
	{ OP_BLOB_SIZE, "CodeBlob", "_size" },
	{ OP_BLOB_FRAME_WORDS, "CodeBlob", "_frame_size" },
	{ OP_BLOB_CODE, "CodeBlob", "_code_begin" },
	{ OP_BLOB_CODE, "CodeBlob", "_code_offset" },
	{ OP_BLOB_MUTABLE, "CodeBlob", "_mutable_data" },
	{ OP_BLOB_MUTABLE_SIZE, "CodeBlob", "_mutable_data_size" },
	{ OP_BLOB_RELOCATION_SIZE, "CodeBlob", "_relocation_size" },
	{ OP_NMETHOD_SIZEOF, "nmethod" },
	{ OP_NMETHOD_METHOD, "CompiledMethod", "_method" },
	{ OP_NMETHOD_METHOD, "nmethod", "_method" },
	{ OP_NMETHOD_ID, "nmethod", "_compile_id" },
	{ OP_NMETHOD_ORIG_PC, "nmethod", "_orig_pc_offset" },
	{ OP_NMETHOD_PCS, "nmethod", "_scopes_pcs_offset" },
	{ OP_NMETHOD_STUBS, "nmethod", "_stub_offset" },
	{ OP_NMETHOD_ENTRY, "nmethod", "_verified_entry_point" },
	{ OP_NMETHOD_ENTRY, "nmethod", "_verified_entry_offset" },
	{ OP_NMETHOD_SCOPES, "CompiledMethod", "_scopes_data_begin" },
	{ OP_NMETHOD_SCOPES, "nmethod", "_scopes_data_offset" },
	{ OP_NMETHOD_DEOPT, "CompiledMethod", "_deopt_handler_begin" },
	{ OP_NMETHOD_DEOPT, "nmethod", "_deopt_handler_offset" },
	{ OP_NMETHOD_DEOPT, "nmethod", "_deopt_handler_entry_offset" },
	{ OP_NMETHOD_DEOPT_MH, "CompiledMethod", "_deopt_mh_handler_begin" },
	{ OP_NMETHOD_DEOPT_MH, "nmethod", "_deopt_mh_handler_offset" },
	{ OP_NMETHOD_METADATA, "nmethod", "_metadata_offset" },
	{ OP_NMETHOD_DEPENDENCIES, "nmethod", "_dependencies_offset" },
	{ OP_NMETHOD_IMMUTABLE, "nmethod", "_immutable_data" },
	{ OP_NMETHOD_IMMUTABLE_SIZE, "nmethod", "_immutable_data_size" },
	{ OP_PC_DESC_SIZEOF, "PcDesc" },
	{ OP_PC_DESC_PC, "PcDesc", "_pc_offset" },
	{ OP_PC_DESC_SCOPE, "PcDesc", "_scope_decode_offset" },
	{ OP_QUEUE_BUFFER, "StubQueue", "_stub_buffer" },
	{ OP_QUEUE_END, "StubQueue", "_queue_end" },
	{ OP_CODELET_SIZE, "InterpreterCodelet", "_size" },
	{ OP_CODELET_DESCRIPTION, "InterpreterCodelet", "_description" },
	{ OP_WRAPPER_ANCHOR, "JavaCallWrapper", "_anchor" },
	{ OP_ANCHOR_SP, "JavaFrameAnchor", "_last_Java_sp" },
	{ OP_ANCHOR_PC, "JavaFrameAnchor", "_last_Java_pc" },
	{ OP_ANCHOR_FP, "JavaFrameAnchor", "_last_Java_fp" },
	{ OP_METHOD_CONST, "Method", "_constMethod" },
	{ OP_METHOD_ACCESS, "Method", "_access_flags" },
	{ OP_CONST_SIZEOF, "ConstMethod" },
	{ OP_CONST_POOL, "ConstMethod", "_constants" },
	{ OP_CONST_WORDS, "ConstMethod", "_constMethod_size" },
	{ OP_CONST_FLAGS, "ConstMethod", "_flags" },
	{ OP_CONST_FLAGS, "ConstMethod", "_flags._flags" },
	{ OP_CONST_CODE_SIZE, "ConstMethod", "_code_size" },
	{ OP_CONST_NAME, "ConstMethod", "_name_index" },
	{ OP_CONST_SIGNATURE, "ConstMethod", "_signature_index" },
	{ OP_POOL_SIZEOF, "ConstantPool" },
	{ OP_POOL_HOLDER, "ConstantPool", "_pool_holder" },
	{ OP_POOL_SOURCE, "ConstantPool", "_source_file_name_index" },
	{ OP_KLASS_SOURCE, "InstanceKlass", "_source_file_name_index" },
	{ OP_KLASS_NAME, "Klass", "_name" },
	{ OP_KLASS_METHODS, "InstanceKlass", "_methods" },
	{ OP_METHODS_DATA, "Array<Method*>", "_data" },
	{ OP_SYMBOL_LENGTH, "Symbol", "_length" },
	{ OP_SYMBOL_BODY, "Symbol", "_body" },
	{ OP_VM_CLASSES, "vmClasses", "_klasses[static_cast<int>(vmClassID::Object_klass_knum)]" },
	{ OP_METHOD_CODE, "Method", "_code" },
	{ OP_KLASS_POOL, "InstanceKlass", "_constants" },
	{ OP_KLASS_FIELDS, "InstanceKlass", "_fieldinfo_stream" },
	{ OP_KLASS_INSTANCE_SIZE, "Klass", "_layout_helper" },
	{ OP_OOP_BASE, "CompressedOops", "_narrow_oop._base" },
	{ OP_OOP_BASE, "CompressedOops", "_base" },
	{ OP_OOP_SHIFT, "CompressedOops", "_narrow_oop._shift" },
	{ OP_OOP_SHIFT, "CompressedOops", "_shift" },
	{ OP_HEAP, "Universe", "_collectedHeap" },
	{ OP_HEAP_COLLECTIONS, "CollectedHeap", "_total_collections" },
	{ OP_FLAGS, "JVMFlag", "flags" },
	{ OP_FLAG_COUNT, "JVMFlag", "numFlags" },
	{ OP_FLAG_SIZEOF, "JVMFlag" },
	{ OP_FLAG_NAME, "JVMFlag", "_name" },
	{ OP_FLAG_ADDRESS, "JVMFlag", "_addr" },
};

const struct op_hotspot_wanted *op_hotspot_wanted(size_t index)
{
	return index < ARRAY_SIZE(wanted) ? &wanted[index] : NULL;
}

struct tables {
	struct op_exports exports;
	struct op_memory *memory;
	struct op_hotspot_layout *layout;
	char types[OP_HOTSPOT_FIELDS][NAME_BYTES]; /* of the fields that were found */
};

static uint64_t exported(const struct tables *tables, const char *name)
{
	const uint64_t address = op_exports_find(&tables->exports, name);

	return address ? op_memory_word(tables->memory, address) : 0;
}

static bool string_at(const struct tables *tables, uint64_t pointer, char name[NAME_BYTES])
{
	return op_memory_string(tables->memory, op_memory_word(tables->memory, pointer), name,
	                        NAME_BYTES);
}

static void read_fields(struct tables *tables)
{
	struct op_hotspot_layout *layout = tables->layout;
	struct op_memory *memory = tables->memory;
	const uint64_t stride = exported(tables, "gHotSpotVMStructEntryArrayStride");
	const uint64_t type_at = exported(tables, "gHotSpotVMStructEntryTypeNameOffset");
	const uint64_t field_at = exported(tables, "gHotSpotVMStructEntryFieldNameOffset");
	const uint64_t declared_at = exported(tables, "gHotSpotVMStructEntryTypeStringOffset");
	const uint64_t offset_at = exported(tables, "gHotSpotVMStructEntryOffsetOffset");
	const uint64_t address_at = exported(tables, "gHotSpotVMStructEntryAddressOffset");
	uint64_t entry = exported(tables, "gHotSpotVMStructs");
	char type[NAME_BYTES], field[NAME_BYTES];

	for (int n = 0;
	     stride >= MIN_STRIDE && n < MAX_ENTRIES && string_at(tables, entry + type_at, type) &&
	     string_at(tables, entry + field_at, field);
	     n++, entry += stride) {
		const uint64_t address = op_memory_word(memory, entry + address_at);

		if (!strcmp(type, "StubRoutines") &&
		    layout->routine_count < OP_HOTSPOT_ROUTINES_MAX)
			layout->routines[layout->routine_count++] = (struct op_hotspot_routine){
				address, op_memory_word(memory, entry + field_at)
			};
		for (const struct op_hotspot_wanted *row = wanted;
		     row < wanted + ARRAY_SIZE(wanted); row++) {
			if (!row->field || strcmp(row->field, field) != 0 ||
			    strcmp(row->type, type) != 0)
				continue;
			layout->at[row->id] = address ?: op_memory_word(memory, entry + offset_at);
			layout->width[row->id] = sizeof(uint64_t);
			string_at(tables, entry + declared_at, tables->types[row->id]);
		}
	}
}

/* A field's width is its type's, since versions narrow them. Pointers are not in this table. */
static void read_types(struct tables *tables)
{
	struct op_hotspot_layout *layout = tables->layout;
	const uint64_t stride = exported(tables, "gHotSpotVMTypeEntryArrayStride");
	const uint64_t type_at = exported(tables, "gHotSpotVMTypeEntryTypeNameOffset");
	const uint64_t size_at = exported(tables, "gHotSpotVMTypeEntrySizeOffset");
	uint64_t entry = exported(tables, "gHotSpotVMTypes");
	char type[NAME_BYTES];

	for (int n = 0;
	     stride >= MIN_STRIDE && n < MAX_ENTRIES && string_at(tables, entry + type_at, type);
	     n++, entry += stride) {
		const uint64_t size = op_memory_word(tables->memory, entry + size_at);

		for (const struct op_hotspot_wanted *row = wanted;
		     row < wanted + ARRAY_SIZE(wanted); row++) {
			if (row->field && !strcmp(tables->types[row->id], type)) {
				layout->width[row->id] = (uint8_t)MIN(size, sizeof(uint64_t));
			} else if (!row->field && !strcmp(row->type, type) && size &&
			           size <= OP_HOTSPOT_STRUCT_MAX) {
				layout->at[row->id] = size;
				layout->width[row->id] = 1;
			}
		}
	}
}

bool op_hotspot_has_fields(const struct op_hotspot_layout *layout, int first, int last)
{
	for (int id = first; id <= last; id++)
		if (!layout->width[id])
			return false;
	return true;
}

/* The tables say nothing of frames or encodings, so only versions that were tried are taken. */
static bool is_supported(const struct op_hotspot_layout *layout)
{
#ifndef __x86_64__
	return false;
#endif
	if (!op_hotspot_has_fields(layout, 0, OP_SYMBOL_BODY) ||
	    (layout->major <= 25 && !layout->width[OP_NMETHOD_DEOPT_MH]))
		return false;
	if (layout->major == 11 || layout->major == 17 || layout->major == 21)
		return op_hotspot_has_fields(layout, OP_NMETHOD_METADATA, OP_NMETHOD_DEPENDENCIES);
	return layout->major >= 25 && layout->major <= NEWEST_MAJOR &&
	       op_hotspot_has_fields(layout, OP_NMETHOD_IMMUTABLE, OP_BLOB_RELOCATION_SIZE);
}

enum op_jit_state op_hotspot_layout_read(struct op_hotspot_layout *layout, struct op_memory *memory,
                                         uint64_t image, char *version, size_t version_size)
{
	AUTO_FREE struct op_memory *cached = op_memory_cached(memory);
	struct tables tables = { .memory = cached, .layout = layout };
	char release[NAME_BYTES - 24];

	*layout = (struct op_hotspot_layout){ 0 };
	/* The library may be only partly mapped, relocated or initialised. */
	if (!cached || !op_exports_open(&tables.exports, cached, image))
		return OP_JIT_STARTING;
	if (!op_exports_find(&tables.exports, "gHotSpotVMStructs")) {
		snprintf(version, version_size, "a JVM without HotSpot's tables");
		return op_exports_find(&tables.exports, "JNI_CreateJavaVM") ? OP_JIT_UNSUPPORTED
		                                                            : OP_JIT_ABSENT;
	}
	read_fields(&tables);
	read_types(&tables);
	layout->major = (uint32_t)op_hotspot_read(layout, cached, 0, OP_VM_MAJOR);
	if (!layout->major || (layout->major <= NEWEST_MAJOR &&
	                       !op_hotspot_read(layout, cached, 0, OP_CALL_STUB_RETURN)))
		return OP_JIT_STARTING;
	op_memory_string(cached, op_hotspot_read(layout, cached, 0, OP_VM_RELEASE), release,
	                 sizeof(release));
	/* Until JDK 9, HotSpot had numbers of its own. */
	snprintf(version, version_size, "%sHotSpot %s",
	         strstr(release, "-b") && layout->major == 25 &&
	                         !layout->width[OP_NMETHOD_IMMUTABLE]
	                 ? "JDK 8's "
	                 : "",
	         release);
	if (memory->exited)
		return OP_JIT_STARTING;
	return is_supported(layout) ? OP_JIT_READY : OP_JIT_UNSUPPORTED;
}
