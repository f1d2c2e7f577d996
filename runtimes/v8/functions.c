#include "runtimes/v8/functions.h"

#include <stdio.h>

#include "runtimes/v8/collections.h"
#include "runtimes/v8/scripts.h"

enum {
	WORD = 8,
	SHARED_DATA_AT = 8,
	SCRIPT_AFTER_SCOPE = 16,
	LITERAL_AFTER_SCOPE = 36,
	INTERPRETER_BYTECODE_AT = 8,

	SCOPE_FLAGS_AT = 8,
	SCOPE_LOCAL_COUNT_AT = 24,
	/* From this many on, the names of the locals are in one hash table. */
	SCOPE_INLINE_NAMES = 75,
	HAS_CLASS_VARIABLE = 1 << 10,
	HAS_NAME = 3 << 12,
	HAS_INFERRED_NAME = 1 << 14,

	NAME_BYTES = 512,
	/* Minified code has many functions of one name on a line. */
	LONG_LINE = 200,
};

/* What a SharedFunctionInfo said when it was last read. */
struct shared {
	struct op_v8_function function;
	uint64_t scope;
	uint64_t data;
	uint64_t checked_at;
	uint32_t literal;
};

static uint32_t intern(struct op_v8 *vm, const char *name, const char *file)
{
	const uint64_t key =
		op_hash_mix(op_hash_bytes(name, strlen(name)), op_hash_bytes(file, strlen(file)));
	const uint32_t *known = op_map_get(&vm->names, key);
	const uint32_t id = known ? *known : op_jit_add_function(vm->answers, name, file);

	if (id && !known)
		op_v8_keep(vm, &vm->names, key, &id, sizeof(id));
	return id;
}

uint32_t op_v8_label(struct op_v8 *vm, const char *name)
{
	char text[NAME_BYTES];

	(void)snprintf(text, sizeof(text), "[%s]", name);
	return intern(vm, text, "");
}

/* Reads the function's own name, or else the one that V8 inferred, and where it starts. */
static bool read_scope(struct op_v8 *vm, uint64_t scope, char name[NAME_BYTES], int32_t *start)
{
	const struct op_v8_version *at = &vm->layout.at;
	struct op_v8_object head;

	if (!op_v8_read_as(vm, scope, OP_V8_SCOPE_INFO, &head))
		return false;
	/* The flags are a Smi in older versions, and the low half of the word in newer ones. */
	const uint64_t flags = op_v8_field(&head, SCOPE_FLAGS_AT) >> (at->scope_start ? 0 : 32);
	const uint64_t locals = (uint32_t)op_v8_smi(op_v8_field(&head, SCOPE_LOCAL_COUNT_AT));
	uint64_t next =
		at->scope_locals + WORD * (locals + (locals < SCOPE_INLINE_NAMES ? locals : 1) +
	                                   !!(flags & HAS_CLASS_VARIABLE));

	name[0] = '\0';
	if (flags & HAS_NAME) {
		if (!op_v8_read_text(vm, op_v8_load(vm, scope, next), name, NAME_BYTES))
			return false;
		next += 2 * (uint64_t)WORD;
	}
	if (flags & HAS_INFERRED_NAME) {
		if (!name[0] && !op_v8_read_text(vm, op_v8_load(vm, scope, next), name, NAME_BYTES))
			return false;
		next += WORD;
	}
	*start = op_v8_smi(at->scope_start ? op_v8_field(&head, at->scope_start)
	                                   : op_v8_load(vm, scope, next));
	return true;
}

static uint32_t add_name(struct op_v8 *vm, const struct shared *shared, const char *name,
                         int32_t start)
{
	const struct op_v8_script *script = shared->function.script;
	const struct op_v8_place place = op_v8_place_of(script, start);
	/* A CommonJS module is the only function of its script, and spans all of it. */
	const bool is_top = !shared->literal || (shared->literal == 1 && !name[0] && start <= 0);
	char text[OP_JIT_NAME_MAX];
	char where[32] = "";

	if (!is_top && place.line)
		(void)snprintf(where, sizeof(where), place.column > LONG_LINE ? ":%u:%u" : ":%u",
		               place.line, place.column);
	(void)snprintf(text, sizeof(text), "%s (%.400s%s)",
	               is_top    ? "<module>"
	               : name[0] ? name
	                         : "<anonymous>",
	               script->label, where);
	return intern(vm, text, script->path);
}

static bool read_shared(struct op_v8 *vm, enum op_v8_when when, uint64_t object,
                        struct shared *shared)
{
	const size_t at = vm->layout.at.shared_scope;
	struct op_v8_object head;

	if (!op_v8_read_when(vm, when, object, OP_V8_SHARED, &head))
		return false;
	*shared = (struct shared){
		.function.script = op_v8_script(vm, op_v8_field(&head, at + SCRIPT_AFTER_SCOPE)),
		.scope = op_v8_field(&head, at),
		.data = op_v8_field(&head, SHARED_DATA_AT),
		.checked_at = vm->now,
		.literal = (uint32_t)op_v8_field(&head, at + LITERAL_AFTER_SCOPE),
	};
	return shared->function.script;
}

static bool is_same(const struct shared *a, const struct shared *b)
{
	return a->function.script == b->function.script && a->literal == b->literal &&
	       a->scope == b->scope;
}

/* Reads it at most once in a batch. */
static const struct shared *find_shared(struct op_v8 *vm, uint64_t object)
{
	struct shared *known = op_map_get(&vm->functions, object);
	struct shared now;
	struct shared after;
	char name[NAME_BYTES];
	int32_t start;

	if (known && known->checked_at == vm->now)
		return known;
	if (!read_shared(vm, known ? OP_V8_IN_BATCH : OP_V8_NOW, object, &now))
		return NULL;
	if (known && is_same(known, &now)) {
		now.function = known->function;
		*known = now;
		return known;
	}
	/* The second reading shows that the collector did not get in between. */
	if (!read_scope(vm, now.scope, name, &start) ||
	    !read_shared(vm, OP_V8_NOW, object, &after) || !is_same(&now, &after) ||
	    !(now.function.id = add_name(vm, &now, name, start)))
		return NULL;
	return op_v8_keep(vm, &vm->functions, object, &now, sizeof(now));
}

struct op_v8_function op_v8_function(struct op_v8 *vm, uint64_t shared)
{
	const struct shared *found = find_shared(vm, shared);

	return found ? found->function : (struct op_v8_function){ 0 };
}

struct op_jit_frame op_v8_frame(struct op_v8_function function, int32_t source)
{
	return (struct op_jit_frame){ function.id, op_v8_place_of(function.script, source).line };
}

/* The closure's map is not checked: a copy that the collector left behind still has its fields. */
static uint64_t shared_of(struct op_v8 *vm, uint64_t closure)
{
	uint64_t shared;

	return op_v8_is_pointer(closure) &&
	                       op_v8_read_memory(vm, OP_V8_IN_BATCH,
	                                         closure - 1 + vm->layout.at.closure_shared,
	                                         &shared, sizeof(shared))
	               ? shared
	               : 0;
}

bool op_v8_is_vouched(struct op_v8 *vm, uint64_t closure, struct op_v8_function function,
                      enum op_jit_trust trust, const struct op_jit_question *question)
{
	if (trust != OP_JIT_TIMELY)
		return trust == OP_JIT_PROVEN;
	const uint64_t shared = shared_of(vm, closure);

	return op_v8_function(vm, shared).id == function.id &&
	       !op_v8_collected_since(vm, shared, question);
}

static bool owns(struct op_v8 *vm, enum op_v8_when when, const struct shared *shared,
                 uint64_t array)
{
	struct op_v8_object data;

	if (shared->data == array)
		return true;
	if (op_v8_read_when(vm, when, shared->data, OP_V8_CODE, &data)) {
		const uint64_t inner = op_v8_field(&data, vm->layout.at.code_data);

		if (inner == array)
			return true;
		op_v8_read(vm, inner, &data);
	}
	return op_v8_is(vm, &data, OP_V8_INTERPRETER_DATA) &&
	       op_v8_field(&data, INTERPRETER_BYTECODE_AT) == array;
}

static void check_bytecode(struct op_v8 *vm, struct op_v8_bytecode *bytecode, uint64_t array)
{
	if (bytecode->checked_at == vm->now)
		return;
	const struct shared *shared = find_shared(vm, bytecode->shared);

	bytecode->checked_at = vm->now;
	bytecode->closure = 0;
	if (shared && shared->function.id == bytecode->function.id &&
	    shared->function.script == bytecode->function.script &&
	    owns(vm, OP_V8_IN_BATCH, shared, array))
		bytecode->seen.last = vm->now;
}

static struct op_v8_bytecode *load_bytecode(struct op_v8 *vm, uint64_t array, uint64_t object)
{
	const struct shared *shared = find_shared(vm, object);
	struct op_v8_object head;
	size_t size = 0;

	if (!shared || !owns(vm, OP_V8_NOW, shared, array) ||
	    !op_v8_read_as(vm, array, OP_V8_BYTECODE, &head))
		return NULL;
	AUTO_FREE uint8_t *table =
		op_v8_read_bytes(vm, op_v8_field(&head, vm->layout.at.bytecode_positions), &size);
	const uint64_t home = op_v8_home_of(vm, array);
	const struct op_v8_bytecode bytecode = {
		shared->function,
		object,
		vm->now,
		{ op_now(), vm->now },
		home,
		(uint32_t)op_v8_smi(op_v8_field(&head, WORD)),
		op_v8_decode_positions(&vm->arena, op_cursor_over(table, table ? size : 0),
		                       vm->layout.at.position_flags),
	};

	op_v8_note_change(vm, OP_V8_NEW_CODE);
	return op_v8_keep(vm, &vm->bytecodes, array, &bytecode, sizeof(bytecode));
}

struct op_jit_frame op_v8_frame_at_bytecode(struct op_v8 *vm, uint64_t shared, uint64_t array,
                                            int32_t offset)
{
	const struct op_v8_function function = op_v8_function(vm, shared);
	struct op_v8_bytecode *bytecode = op_map_get(&vm->bytecodes, array);

	if (!function.id)
		return (struct op_jit_frame){ 0, OP_JIT_UNPROVEN };
	if (bytecode)
		check_bytecode(vm, bytecode, array);
	if (!bytecode || bytecode->seen.last != vm->now)
		bytecode = load_bytecode(vm, array, shared);
	return op_v8_frame(function, bytecode && bytecode->shared == shared
	                                     ? op_v8_position_at(bytecode->positions, offset).source
	                                     : -1);
}

/* A dead function may lie intact, and go on claiming an array that the frame's own has now. */
static struct op_v8_bytecode *follow_closure(struct op_v8 *vm, struct op_v8_bytecode *bytecode,
                                             uint64_t array, uint64_t closure)
{
	if (closure == bytecode->closure)
		return bytecode;
	const uint64_t shared = shared_of(vm, closure);

	if (shared != bytecode->shared)
		bytecode = load_bytecode(vm, array, shared) ?: bytecode;
	bytecode->closure = closure;
	return bytecode;
}

struct op_v8_bytecode *op_v8_bytecode(struct op_v8 *vm, uint64_t array, uint64_t closure,
                                      const struct op_jit_question *question)
{
	struct op_v8_bytecode *bytecode = op_map_get(&vm->bytecodes, array);

	if (bytecode) {
		check_bytecode(vm, bytecode, array);
		bytecode = follow_closure(vm, bytecode, array, closure);
		if (op_v8_trust(vm, bytecode->seen, bytecode->home, question) == OP_JIT_PROVEN)
			return bytecode;
	}
	if (!bytecode || bytecode->seen.last != vm->now)
		bytecode = load_bytecode(vm, array, shared_of(vm, closure)) ?: bytecode;
	if (!bytecode)
		return NULL;
	return op_v8_is_vouched(vm, closure, bytecode->function,
	                        op_v8_trust(vm, bytecode->seen, bytecode->home, question), question)
	               ? bytecode
	               : NULL;
}
