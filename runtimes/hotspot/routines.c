#include "runtimes/hotspot/routines.h"

#include <stdio.h>

enum {
	WORD = 8,
	NAME_BYTES = 96,
	SEARCHED_BYTES = 16 << 10,
	MAX_SEARCHED_LINKS = 4 * OP_HOTSPOT_LISTED_MAX,
};

/* A StubCodeDesc. The JVM puts one at the head of a list for each routine, and frees none. */
struct link {
	uint64_t next;
	uint64_t group;
	uint64_t name;
	uint64_t start;
	uint64_t end; /* 0 while the routine is being made */
};

/* What was "dpow" is "Stub Generator dpow_stub" in JDK 26, and "dpow_stub (stub gen)" in 27. */
static bool read_name(struct op_memory *memory, uint64_t address, char name[NAME_BYTES])
{
	static const char prefix[] = "Stub Generator ";
	char full[NAME_BYTES];

	if (!op_memory_string(memory, address, full, sizeof(full)))
		return false;
	const bool has_prefix = op_starts_with(full, prefix);
	const char *start = full + (has_prefix ? strlen(prefix) : 0);
	const char *end = has_prefix ? strrchr(start, '_') : strstr(start, "_stub (stub gen)");

	snprintf(name, NAME_BYTES, "%.*s", end ? (int)(end - start) : NAME_BYTES - 1, start);
	return true;
}

/* Copies the list, and returns whether it is the JVM's: one that has the call stub where it is. */
static bool copy_list(struct op_hotspot *vm, struct op_memory *memory, uint64_t address)
{
	struct op_routine_list *list = &vm->listed;
	bool has_call_stub = false;
	char name[NAME_BYTES];
	struct link link;

	for (list->count = 0;
	     address && list->count < OP_HOTSPOT_LISTED_MAX &&
	     op_memory_read(memory, address, &link, sizeof(link)) &&
	     op_hotspot_heap_of(vm, link.start) && read_name(memory, link.name, name);
	     address = link.next) {
		const bool is_fmod = !strcmp(name, "fmod") || !strcmp(name, "libmFmod");

		list->routines[list->count++] =
			(struct op_routine){ link.start, link.end, link.name, is_fmod };
		has_call_stub |= !strcmp(name, "call_stub") && link.start < vm->call_stub_return &&
		                 vm->call_stub_return < link.end;
	}
	return has_call_stub;
}

/* No table or export has the list's head, but it is linked close to StubRoutines' variables. */
static uint64_t find_list(struct op_hotspot *vm, struct op_memory *memory)
{
	const uint64_t first = vm->layout.at[OP_CALL_STUB_RETURN] - SEARCHED_BYTES;

	for (uint32_t at = 0, links = 0; at < 2 * SEARCHED_BYTES && links < MAX_SEARCHED_LINKS;
	     at += WORD, links += vm->listed.count)
		if (copy_list(vm, memory, op_memory_word(memory, first + at)))
			return first + at;
	return 0;
}

/* The list grows after the JVM's start, when a compiler does. Returns whether it was read anew. */
static bool update_list(struct op_hotspot *vm)
{
	struct op_routine_list *list = &vm->listed;

	if (list->checked_at == vm->now || (list->checked_at && !list->variable))
		return false;
	list->checked_at = vm->now;
	if (list->variable &&
	    ((op_memory_word(vm->memory, list->variable) == list->head && list->routines[0].end) ||
	     vm->memory->exited))
		return false;
	AUTO_FREE struct op_memory *memory = op_memory_cached(vm->memory);

	if (!memory)
		return false;
	list->variable = list->variable ?: find_list(vm, memory);
	list->head = list->variable ? op_memory_word(memory, list->variable) : 0;
	if (!copy_list(vm, memory, list->head))
		list->count = 0;
	return true;
}

static bool has_routines(const struct op_blob *blob)
{
	return op_starts_with(blob->name, "StubRoutines");
}

const struct op_routine *op_hotspot_routine(struct op_hotspot *vm, const struct op_blob *blob,
                                            uint64_t pc)
{
	const struct op_routine_list *list = &vm->listed;

	if (!has_routines(blob))
		return NULL;
	do {
		for (uint32_t i = 0; i < list->count; i++)
			if (pc >= list->routines[i].start && pc < list->routines[i].end)
				return &list->routines[i];
	} while (update_list(vm));
	return NULL;
}

static uint32_t define_stub(struct op_hotspot *vm, const char *name)
{
	char marked[NAME_BYTES + 2];

	snprintf(marked, sizeof(marked), "[%s]", name + (name[0] == '_'));
	return op_jit_add_function(vm->answers, marked, "");
}

/* Until JDK 21, the JVM's tables have most entry points, by the names that 25 has in its list. */
static uint64_t name_of(struct op_hotspot *vm, const struct op_blob *blob, uint64_t entry)
{
	const struct op_hotspot_layout *layout = &vm->layout;

	for (uint32_t i = 0; i < layout->routine_count; i++)
		if (op_memory_word(vm->memory, layout->routines[i].variable) == entry)
			return layout->routines[i].name;
	const struct op_routine *routine = op_hotspot_routine(vm, blob, entry);

	return routine ? routine->name : 0;
}

static uint32_t routine_function(struct op_hotspot *vm, const struct op_blob *blob, uint64_t entry)
{
	uint32_t *function = op_map_get(&vm->routines, entry);
	char name[NAME_BYTES];

	if (function)
		return *function;
	function = op_arena_copy(&vm->arena, &(uint32_t){ 0 }, sizeof(*function));
	if (!function || !op_map_put(&vm->routines, entry, function))
		return 0;
	if (read_name(vm->memory, name_of(vm, blob, entry), name))
		*function = define_stub(vm, name);
	return *function;
}

uint32_t op_hotspot_stub_function(struct op_hotspot *vm, struct op_blob *blob, uint64_t entry)
{
	const uint32_t routine =
		entry && has_routines(blob) ? routine_function(vm, blob, entry) : 0;

	if (!routine && !blob->function)
		blob->function = define_stub(vm, has_routines(blob) ? "StubRoutines" : blob->name);
	return routine ?: blob->function;
}
