#include "runtimes/v8/scripts.h"

#include "base/vector.h"

enum {
	SOURCE_AT = 8,
	NAME_AT = 16,
	LINE_OFFSET_AT = 24,
	ID_AT = 64,
	/* Before V8 12, a function that is being debugged points at a DebugInfo instead. */
	DEBUG_SCRIPT_AT = 24,
	CHUNK_UNITS = 16384,
	MAX_SOURCE = 64 << 20,
	MAX_LINES = 1 << 20,
	/* The collector hides a large string's type while it works, so a failure may pass. */
	MAX_ATTEMPTS = 4,
};

static bool ends_line(uint16_t unit)
{
	return unit == '\n' || unit == '\r' || unit == 0x2028 || unit == 0x2029;
}

static void find_lines(struct op_v8 *vm, struct op_v8_script *script, uint64_t source)
{
	const int32_t length = op_v8_string_length(vm, source);
	OP_VECTOR(uint32_t) starts = { 0 };
	uint16_t units[CHUNK_UNITS];
	uint32_t after_return = UINT32_MAX;
	bool ok = length >= 0 && length <= MAX_SOURCE && OP_VECTOR_PUSH(&starts, 0);

	for (uint32_t from = 0; ok && from < (uint32_t)length; from += CHUNK_UNITS) {
		const uint32_t count = MIN((uint32_t)length - from, CHUNK_UNITS);

		ok = op_v8_read_units(vm, source, from, count, units);
		for (uint32_t i = 0; ok && i < count; i++) {
			if (!ends_line(units[i]))
				continue;
			starts.count -= units[i] == '\n' && from + i == after_return;
			after_return = units[i] == '\r' ? from + i + 1 : UINT32_MAX;
			ok = starts.count < MAX_LINES && OP_VECTOR_PUSH(&starts, from + i + 1);
		}
	}
	script->line_starts =
		ok ? op_arena_copy(&vm->arena, starts.items, starts.count * sizeof(uint32_t))
		   : NULL;
	script->lines = script->line_starts ? (uint32_t)starts.count : 0;
	free(starts.items);
}

/* An ES module's name is a URL. */
static void url_to_path(char *name)
{
	static const char scheme[] = "file://";
	char *to = name;

	if (strncmp(name, scheme, strlen(scheme)) != 0)
		return;
	for (const char *from = name + strlen(scheme); *from; to++) {
		const bool escaped =
			*from == '%' && strspn(from + 1, "0123456789ABCDEFabcdef") >= 2;

		*to = escaped ? (char)strtoul((char[]){ from[1], from[2], 0 }, NULL, 16) : *from;
		from += escaped ? 3 : 1;
	}
	*to = '\0';
}

/* Many files are called index.js, so that keeps its directory. */
static const char *label_of(const char *path)
{
	const char *slash = strrchr(path, '/');

	if (!slash || !strncmp(path, "node:", strlen("node:")))
		return *path ? path : "<eval>";
	if (!strncmp(slash, "/index.", strlen("/index.")))
		slash = memrchr(path, '/', (size_t)(slash - path));
	return slash ? slash + 1 : path;
}

static bool is_same(const struct op_v8_script *script, const struct op_v8_object *head)
{
	return script->id == op_v8_field(head, ID_AT) && script->name == op_v8_field(head, NAME_AT);
}

static struct op_v8_script *load(struct op_v8 *vm, uint64_t object, const struct op_v8_object *head,
                                 uint32_t attempts)
{
	struct op_v8_script script = { .first_line = op_v8_smi(op_v8_field(head, LINE_OFFSET_AT)),
		                       .id = op_v8_field(head, ID_AT),
		                       .name = op_v8_field(head, NAME_AT),
		                       .checked_at = vm->now,
		                       .attempts = attempts + 1 };
	char path[OP_JIT_NAME_MAX];
	struct op_v8_object after;

	if (!op_v8_read_text(vm, script.name, path, sizeof(path)))
		return NULL;
	url_to_path(path);
	find_lines(vm, &script, op_v8_field(head, SOURCE_AT));
	/* The collector may have moved the strings while they were read. */
	if (!op_v8_read_as(vm, object, OP_V8_SCRIPT, &after) || !is_same(&script, &after) ||
	    op_v8_field(&after, SOURCE_AT) != op_v8_field(head, SOURCE_AT) ||
	    !(script.path = op_arena_string(&vm->arena, path)))
		return NULL;
	script.label = label_of(script.path);
	return op_v8_keep(vm, &vm->scripts, object, &script, sizeof(script));
}

static bool is_settled(const struct op_v8_script *script)
{
	return script->lines || script->attempts == MAX_ATTEMPTS;
}

static const struct op_v8_script *find(struct op_v8 *vm, uint64_t object)
{
	struct op_v8_script *script = op_map_get(&vm->scripts, object);
	struct op_v8_object head;

	if (script && script->checked_at == vm->now)
		return script;
	if (op_v8_read_as(vm, object, OP_V8_DEBUG_INFO, &head)) {
		object = op_v8_field(&head, DEBUG_SCRIPT_AT);
		script = op_map_get(&vm->scripts, object);
		op_v8_read(vm, object, &head);
	}
	if (!op_v8_is(vm, &head, OP_V8_SCRIPT))
		return NULL;
	if (!script || !is_same(script, &head))
		return load(vm, object, &head, 0);
	if (!is_settled(script) && script->checked_at != vm->now)
		return load(vm, object, &head, script->attempts);
	script->checked_at = vm->now;
	return script;
}

const struct op_v8_script *op_v8_script(struct op_v8 *vm, uint64_t object)
{
	const struct op_v8_script *script = find(vm, object);

	return script && is_settled(script) ? script : NULL;
}

struct op_v8_place op_v8_place_of(const struct op_v8_script *script, int32_t source)
{
	uint32_t low = 0;

	if (source < 0 || !script->lines)
		return (struct op_v8_place){ 0 };
	for (uint32_t high = script->lines; low + 1 < high;) {
		const uint32_t middle = low + (high - low) / 2;

		if (script->line_starts[middle] <= (uint32_t)source)
			low = middle;
		else
			high = middle;
	}
	return (struct op_v8_place){ (uint32_t)MAX((int64_t)low + 1 + script->first_line, 0),
		                     (uint32_t)source - script->line_starts[low] + 1 };
}
