#include "runtimes/hotspot/counters.h"

#include "runtimes/hotspot/classes.h"

enum {
	MAX_BYTES = 2 << 20,
};

/* The start of the JVM's performance counters, and of each one: the format that jstat reads. */
struct perf_prologue {
	uint32_t magic, version, used, overflow;
	uint64_t modified;
	uint32_t first, count;
};

struct perf_entry {
	uint32_t size, name, vector_length, type, data;
};

void op_hotspot_find_counters(struct op_hotspot *vm)
{
	AUTO_FREE struct op_memory *memory = op_memory_cached(vm->memory);
	const uint64_t start = op_vm_read(vm, 0, OP_PERF_PROLOGUE);
	struct perf_prologue prologue;
	struct perf_entry entry;
	char name[32];

	if (!memory || !op_memory_read(memory, start, &prologue, sizeof(prologue)))
		return;
	for (uint64_t at = prologue.first;
	     at < MIN(prologue.used, MAX_BYTES) &&
	     op_memory_read(memory, start + at, &entry, sizeof(entry)) &&
	     entry.size >= sizeof(entry);
	     at += entry.size) {
		op_memory_string(memory, start + at + entry.name, name, sizeof(name));
		if (!strcmp(name, "java.cls.unloadedClasses"))
			vm->unloads.counter = start + at + entry.data;
		else if (!strcmp(name, "java.cls.loadedClasses"))
			vm->loads.counter = start + at + entry.data;
		else if (!strcmp(name, "sun.ci.totalCompiles"))
			vm->compiles.counter = start + at + entry.data;
	}
}

/* Shenandoah and CMS are not known to count each cycle as it begins. */
void op_hotspot_find_collections(struct op_hotspot *vm)
{
	static const char *const collectors[] = { "UseG1GC", "UseSerialGC", "UseParallelGC",
		                                  "UseZGC" };
	const uint64_t heap = vm->sought_collections ? 0 : op_vm_read(vm, 0, OP_HEAP);

	if (!heap || vm->layout.width[OP_HEAP_COLLECTIONS] != sizeof(uint32_t))
		return;
	vm->sought_collections = true;
	vm->collections.is_narrow = true;
	for (size_t i = 0; i < ARRAY_SIZE(collectors) && !vm->collections.counter; i++)
		if (op_memory_number(vm->memory, op_hotspot_find_flag(vm, collectors[i]), 1))
			vm->collections.counter = heap + vm->layout.at[OP_HEAP_COLLECTIONS];
}

/* A count starts at 0, which is therefore taken as seen since time 0. */
void op_hotspot_read_counter(struct op_hotspot *vm, struct op_vm_counter *counter)
{
	uint64_t count = 0;

	if (!counter->counter ||
	    !op_memory_read(vm->memory, counter->counter, &count,
	                    counter->is_narrow ? sizeof(uint32_t) : sizeof(count)))
		return;
	if (count != counter->count) {
		counter->count = count;
		counter->has_changed = counter->seen.last;
		counter->seen.first = op_now();
	}
	counter->seen.last = vm->now;
}
