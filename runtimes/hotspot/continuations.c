#include "runtimes/hotspot/continuations.h"

#include "runtimes/hotspot/classes.h"
#include "runtimes/hotspot/code_cache.h"

/* The barrier starts with mov rsp, [r15 + the offset of the thread's ContinuationEntry]. */
#define LOAD_ENTRY 0xa78b49
#define LOAD_ENTRY_BYTES 3
/* enterSpecial fills that in, early on, with mov [rsp + the offset of its Continuation], rsi. */
#define STORE_CONTINUATION "\x48\x89\x74\x24"
#define ENTER_BYTES 256

static bool flag_is(const struct op_hotspot *vm, const char *name, bool value)
{
	uint8_t byte;

	return op_memory_read(vm->memory, op_hotspot_find_flag(vm, name), &byte, 1) &&
	       byte == value;
}

/* No table describes a ContinuationEntry, and it differs between builds. */
static bool find_entry(struct op_hotspot *vm, struct op_chunk_layout *layout)
{
	const struct op_blob *blob =
		op_hotspot_blob(vm, op_vm_read(vm, vm->continuations.enter, OP_METHOD_CODE));
	const size_t length = strlen(STORE_CONTINUATION);
	uint8_t code[ENTER_BYTES];

	if (!blob || blob->method != vm->continuations.enter ||
	    !op_memory_read(vm->memory, blob->code, code, sizeof(code)))
		return false;
	const uint8_t *store = memmem(code, sizeof(code) - 1, STORE_CONTINUATION, length);

	layout->continuation = store ? store[length] : 0;
	vm->continuations.entry_frame_bytes = blob->frame_bytes;
	return store && layout->continuation < blob->frame_bytes;
}

static bool find_fields(const struct op_hotspot *vm, uint64_t continuation,
                        struct op_chunk_layout *layout)
{
	const uint64_t chunk = op_hotspot_find_class(vm, "jdk/internal/vm/StackChunk");

	layout->tail = op_hotspot_find_field(vm, continuation, "tail");
	layout->parent = op_hotspot_find_field(vm, chunk, "parent");
	layout->size = op_hotspot_find_field(vm, chunk, "size");
	layout->sp = op_hotspot_find_field(vm, chunk, "sp");
	layout->bottom = op_hotspot_find_field(vm, chunk, "bottom");
	layout->bottom_is_from_end = !layout->bottom;
	if (layout->bottom_is_from_end)
		layout->bottom = op_hotspot_find_field(vm, chunk, "argsize");
	/* The frames follow the fields. The low bits of an instance's size are flags. */
	layout->stack = (uint32_t)op_vm_read(vm, chunk, OP_KLASS_INSTANCE_SIZE) & ~7U;
	return layout->tail && layout->parent && layout->size && layout->sp && layout->bottom &&
	       layout->stack;
}

void op_hotspot_find_continuations(struct op_hotspot *vm, uint64_t barrier)
{
	struct op_continuations *found = &vm->continuations;
	struct op_chunk_layout layout = { UINT64_MAX };

	if (found->searched ||
	    op_memory_number(vm->memory, barrier, LOAD_ENTRY_BYTES) != LOAD_ENTRY)
		return;
	found->searched = true;
	/* Under ZGC, a reference in the heap may lead to where an object once was. */
	if (!op_hotspot_has_fields(&vm->layout, OP_VM_CLASSES, OP_FLAG_ADDRESS) ||
	    flag_is(vm, "UseZGC", true))
		return;
	const uint64_t klass = op_hotspot_find_class(vm, "jdk/internal/vm/Continuation");

	found->enter = op_hotspot_find_method(vm, klass, "enterSpecial");
	found->yield = op_hotspot_find_method(vm, klass, "doYield");
	found->wait =
		op_hotspot_find_method(vm, op_hotspot_find_class(vm, "java/lang/Object"), "wait0");
	layout.entry = (uint32_t)op_memory_number(vm->memory, barrier + LOAD_ENTRY_BYTES,
	                                          sizeof(uint32_t));
	layout.is_narrow = flag_is(vm, "UseCompressedOops", true);
	layout.heap_base = op_vm_read(vm, 0, OP_OOP_BASE);
	layout.shift = (uint16_t)op_vm_read(vm, 0, OP_OOP_SHIFT);
	for (uint32_t i = 0; i < vm->heap_count; i++) {
		layout.code_start = MIN(layout.code_start, vm->heaps[i].start);
		layout.code_end = MAX(layout.code_end, vm->heaps[i].end);
	}
	if (find_entry(vm, &layout) && find_fields(vm, klass, &layout) && found->yield &&
	    found->wait)
		found->chunks = layout;
}
