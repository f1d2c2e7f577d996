#include "elf/worker/go_frames.h"

#include "base/goroutine.h"
#include "elf/worker/cfi.h"

enum {
	X86_CALL = 0xe8,
	X86_PUSH_RBP = 0x55,
	SWITCHERS_MAX = 1024,
};

/* One function's rows in the making. */
struct shape {
	const struct op_arch *machine;
	struct op_cursor code;
	uint32_t flags; /* of all its rules */
	uint32_t outer;
	uint32_t callback; /* of cgocallback: the `outer` of its rules on either stack */
	bool moves_sp;
	bool has_frame;
	bool pushes; /* the frame pointer, as from Go 1.21; before, it was stored and loaded */
	uint32_t framed_from;
	uint32_t second_from; /* where it has stored a second record below the pushed one, or 0 */
	int32_t first_size; /* on arm64, the prologue's; assembly may add to it, below the record */
};

bool op_go_frames_add(struct op_eh_frame *frames, const struct op_elf *image,
                      const struct op_go_table *table)
{
	struct op_go_function function;

	if (!table->count)
		return true;
	if (!OP_VECTOR_PUSH(&frames->cies, (struct op_cie){ .go = true }))
		return false;
	for (uint32_t i = 0; i < table->count; i++) {
		struct op_fde fde = { .cie = (uint32_t)frames->cies.count - 1, .go_index = i };

		if (!op_go_function_get(table, i, &function) ||
		    !op_elf_code_offset(image, function.address, &fde.offset))
			continue;
		fde.size = function.size;
		if (!OP_VECTOR_PUSH(&frames->fdes, fde))
			return false;
	}
	return true;
}

static uint32_t flags_of(const struct op_go_function *function)
{
	static const struct {
		const char *name;
		uint32_t flags;
	} known[] = {
		{ "asyncPreempt", OP_UNWIND_RULE_INJECTED },
		{ "goschedImpl", OP_UNWIND_RULE_SCHEDULER },
		{ "preemptPark", OP_UNWIND_RULE_SCHEDULER },
		{ "sigpanic", OP_UNWIND_RULE_INJECTED },
		{ "sigpanic0", OP_UNWIND_RULE_INJECTED },
		{ "sigreturn", OP_UNWIND_RULE_SIGNAL },
		{ "sigreturn__sigaction", OP_UNWIND_RULE_SIGNAL },
		{ "sigtramp", 0 }, /* a TOPFRAME, but the kernel has saved what it interrupted */
	};

	if (op_starts_with(function->name, "runtime.")) {
		const char *name = function->name + strlen("runtime.");

		for (size_t i = 0; i < ARRAY_SIZE(known); i++)
			if (!strcmp(name, known[i].name))
				return known[i].flags;
		/* These two never return: they give up the goroutine, or may move its stack. */
		if (function->flags & OP_GO_SPWRITE && !strcmp(name, "mcall"))
			return OP_UNWIND_RULE_ROOT;
		if (function->flags & OP_GO_SPWRITE && !strcmp(name, "morestack"))
			return OP_UNWIND_RULE_SWITCH | OP_UNWIND_RULE_MORESTACK;
		if (function->flags & OP_GO_SPWRITE &&
		    (!strcmp(name, "systemstack") || !strcmp(name, "asmcgocall")))
			return OP_UNWIND_RULE_PARKS;
	}
	if (function->flags & OP_GO_TOPFRAME)
		return OP_UNWIND_RULE_ROOT;
	return function->flags & OP_GO_SPWRITE && !strcmp(function->name, "gogo")
	               ? OP_UNWIND_RULE_SWITCH
	               : 0;
}

/* Steps over an instruction on rbp and a stack slot: REX.W, the opcode, ModRM, SIB, an offset. */
static bool skip_slot_access(struct op_cursor *code, uint8_t opcode)
{
	const uint8_t *bytes = op_cursor_take(code, 4);

	return bytes && bytes[0] == 0x48 && bytes[1] == opcode && (bytes[2] & 0x3f) == 0x2c &&
	       bytes[3] == 0x24 && op_cursor_take(code, bytes[2] >> 6 == 2 ? 4 : bytes[2] >> 6);
}

/* Finds where the frame pointer has been set, given the first instruction with a frame. */
static void read_x86_prologue(struct shape *shape, uint32_t at)
{
	static const uint8_t mov_rsp_to_rbp[] = { 0x48, 0x89, 0xe5 };
	static const uint8_t sub_from_rsp[] = { 0x48, 0x83, 0xec };
	struct op_cursor code = shape->code;

	op_cursor_take(&code, at - 1);
	shape->pushes = op_cursor_u8(&code) == X86_PUSH_RBP && code.left > 3 &&
	                !memcmp(code.at, mov_rsp_to_rbp, 3);
	if (shape->pushes)
		op_cursor_take(&code, 3);
	shape->has_frame =
		shape->pushes || (skip_slot_access(&code, 0x89) && skip_slot_access(&code, 0x8d));
	shape->framed_from = (uint32_t)(shape->code.left - code.left);
	/* crosscall2 goes on to save C's registers, with a macro that makes a record of its own. */
	const uint8_t *next = shape->pushes ? op_cursor_take(&code, 4) : NULL;

	if (next && !memcmp(next, sub_from_rsp, 3) && skip_slot_access(&code, 0x89) &&
	    skip_slot_access(&code, 0x8d))
		shape->second_from = (uint32_t)(shape->code.left - code.left);
}

static struct shape shape_of(const struct op_go_frames *go, const struct op_go_function *function,
                             uint64_t offset)
{
	struct op_go_values sizes = op_go_values_begin(go->table, function->pcsp);
	struct shape shape = { op_arch_find(go->image->header.e_machine),
		               op_elf_bytes(go->image, offset, function->size), flags_of(function),
		               .moves_sp = function->flags & OP_GO_SPWRITE };

	while (op_go_values_next(&sizes) && sizes.start < function->size) {
		if (sizes.value <= 0)
			continue;
		if (go->image->header.e_machine == EM_X86_64) {
			read_x86_prologue(&shape, sizes.start);
		} else {
			/* On arm64 two more instructions store the frame pointer, and set it. */
			shape.has_frame = true;
			shape.framed_from = sizes.start + 8;
			shape.first_size = sizes.value;
		}
		break;
	}
	return shape;
}

/*
 * Returns where the frame pointer is the caller's again, in a stretch that ends with a frame's end.
 */
static uint32_t framed_until(const struct shape *shape, uint32_t end, int32_t frame_size)
{
	if (shape->pushes)
		return end;
	/* The last instruction frees the frame. On x86 its operand has one byte or four. */
	const uint32_t last = shape->machine->link_register || frame_size <= 128 ? 4 : 7;

	return end - MIN(end, last);
}

static struct op_unwind_rule rule_of(const struct shape *shape, int32_t frame_size, bool framed)
{
	const struct op_arch *machine = shape->machine;
	struct op_unwind_rule rule = op_cfi_entry_rule(machine);

	if (frame_size < 0 || frame_size > INT32_MAX - 16)
		return (struct op_unwind_rule){ 0 };
	rule.flags = shape->flags | (framed ? OP_UNWIND_RULE_FRAMED : 0);
	rule.outer = shape->outer;
	rule.cfa.offset += frame_size;
	if (machine->link_register && frame_size) {
		rule.ra = (struct op_reg_rule){ -MIN(frame_size, shape->first_size),
			                        OP_REG_RULE_AT_CFA };
		/* Each frame's record starts a word below it, where a copy may not reach. */
		rule.fp = (struct op_reg_rule){ frame_size - 8, OP_REG_RULE_REGISTER, machine->sp };
	} else if (framed) {
		rule.fp = (struct op_reg_rule){ -16, OP_REG_RULE_AT_CFA };
	}
	if (!shape->moves_sp || (shape->has_frame && !framed))
		return rule;
	/* On another stack, only the frame pointer leads back; arm64's that park may replace it. */
	rule.flags |= OP_UNWIND_RULE_SWITCH | (framed ? 0 : OP_UNWIND_RULE_HIDES_CALLER);
	rule.cfa = (struct op_reg_rule){ 0 };
	if (framed && shape->callback && frame_size == OP_GO_CALLBACK_LOCALS + 8) {
		rule.flags |= OP_UNWIND_RULE_CALLBACK;
		rule.outer = shape->callback;
	}
	if (framed && !machine->link_register) {
		rule.cfa = (struct op_reg_rule){ 16, OP_REG_RULE_REGISTER, machine->fp };
	} else if (framed && !(rule.flags & OP_UNWIND_RULE_PARKS)) {
		rule.cfa = (struct op_reg_rule){ 8 - rule.ra.offset, OP_REG_RULE_REGISTER,
			                         machine->fp };
		rule.fp =
			(struct op_reg_rule){ -rule.ra.offset, OP_REG_RULE_REGISTER, machine->fp };
	}
	return rule;
}

/* Notes a function that calls `target`: by that call if it is the only one, else by its entry. */
static bool note_switcher(struct op_go_frames *go, const struct op_go_function *function,
                          uint64_t target)
{
	uint64_t offset;
	uint32_t found = 0;

	if (!op_elf_code_offset(go->image, function->address, &offset) || offset > INT32_MAX)
		return true;
	const struct op_cursor code = op_elf_bytes(go->image, offset, function->size);

	for (uint32_t end = 5; end <= code.left; end++) {
		struct op_cursor call = op_cursor_over(code.at + end - 5, 5);

		if (op_cursor_u8(&call) == X86_CALL &&
		    function->address + end + (uint64_t)(int32_t)op_cursor_u32(&call) == target)
			found = found ? 1 : end;
	}
	return !found ||
	       OP_VECTOR_PUSH(&go->switchers,
	                      (struct op_go_switcher){ function->name, (uint32_t)offset + found });
}

static bool find_function(const struct op_go_frames *go, const char *name, uint32_t flags,
                          struct op_go_function *function, uint64_t *offset)
{
	for (uint32_t i = 0; i < go->table->count; i++)
		if (op_go_function_get(go->table, i, function) &&
		    (function->flags & flags) == flags && !strcmp(function->name, name))
			return op_elf_code_offset(go->image, function->address, offset);
	return false;
}

bool op_go_frames_prepare(struct op_go_frames *go)
{
	struct op_go_function function;
	uint64_t offset;

	if (go->image->header.e_machine != EM_X86_64)
		return true;
	if (find_function(go, "runtime.systemstack_switch", 0, &function, &offset))
		go->systemstack_switch = (uint32_t)offset;
	if (!find_function(go, "runtime.systemstack", OP_GO_SPWRITE, &function, &offset) ||
	    shape_of(go, &function, offset).has_frame)
		return true;
	const uint64_t systemstack = function.address;

	for (uint32_t i = 0; i < go->table->count && go->switchers.count < SWITCHERS_MAX; i++)
		if (op_go_function_get(go->table, i, &function) &&
		    op_starts_with(function.name, "runtime.") &&
		    !note_switcher(go, &function, systemstack))
			return false;
	return true;
}

/* The closures of F are named F.func1 and so on. */
static uint32_t outer_of(const struct op_go_frames *go, const char *name)
{
	const char *suffix = go->switchers.count ? strrchr(name, '.') : NULL;

	if (!suffix || !op_starts_with(suffix, ".func") || !op_starts_with(name, "runtime."))
		return 0;
	for (size_t i = 0; i < go->switchers.count; i++) {
		const char *outer = go->switchers.items[i].name;

		if (!strncmp(outer, name, (size_t)(suffix - name)) && !outer[suffix - name])
			return go->switchers.items[i].offset;
	}
	return 0;
}

static void add_second_record(struct op_unwind_rule rule, uint64_t first, uint64_t last,
                              uint64_t end, op_row_sink *sink, void *context)
{
	if (first >= last || last > end)
		return;
	rule.flags |= OP_UNWIND_RULE_TWO_RECORDS;
	sink(context, first, &rule);
	rule.flags &= ~(uint32_t)OP_UNWIND_RULE_TWO_RECORDS;
	if (last < end)
		sink(context, last, &rule);
}

static void add_sized_rows(const struct op_go_frames *go, const struct op_go_function *function,
                           const struct shape *shape, uint64_t offset, op_row_sink *sink,
                           void *context)
{
	struct op_go_values next = op_go_values_begin(go->table, function->pcsp);

	for (bool more = op_go_values_next(&next); more && next.start < function->size;) {
		const struct op_go_values now = next;
		const uint32_t end = MIN(now.end, function->size);
		const struct op_unwind_rule bare = rule_of(shape, now.value, false);
		const struct op_unwind_rule framed = rule_of(shape, now.value, true);

		more = op_go_values_next(&next);
		sink(context, offset + now.start, &bare);
		if (!shape->has_frame || now.value <= 0)
			continue;
		const uint32_t first = MAX(now.start, shape->framed_from);
		const uint32_t last =
			more && !next.value ? framed_until(shape, end, now.value) : end;

		if (first >= last)
			continue;
		sink(context, offset + first, &framed);
		/* It loads the first record again just before it frees the second, in 4 bytes. */
		if (shape->second_from && now.value > 8)
			add_second_record(framed, offset + MAX(first, shape->second_from),
			                  offset + end - (more && next.value == 8 ? 4 : 0),
			                  offset + end, sink, context);
		if (last < end)
			sink(context, offset + last, &bare);
	}
}

void op_go_frames_rows(const struct op_go_frames *go, const struct op_fde *fde, op_row_sink *sink,
                       void *context)
{
	struct op_go_function function, next;

	if (!op_go_function_get(go->table, fde->go_index, &function))
		return;
	struct shape shape = shape_of(go, &function, fde->offset);
	struct op_unwind_rule rule = { .flags = shape.flags };
	const bool has_unwinder = shape.machine && shape.machine->pc;

	if (!has_unwinder && !(shape.flags & OP_UNWIND_RULE_ROOT))
		rule.flags = OP_UNWIND_RULE_GUESS | OP_UNWIND_RULE_FRAMED;
	sink(context, fde->offset, &rule);
	shape.outer = outer_of(go, function.name);
	if (shape.moves_sp && !strcmp(function.name, "runtime.cgocallback"))
		shape.callback = go->systemstack_switch;
	if (has_unwinder &&
	    !(shape.flags & (OP_UNWIND_RULE_ROOT | OP_UNWIND_RULE_SIGNAL | OP_UNWIND_RULE_SWITCH)))
		add_sized_rows(go, &function, &shape, fde->offset, sink, context);
	/* A handler returns to sigreturn's first byte, which is looked up by the byte before. */
	if (op_go_function_get(go->table, fde->go_index + 1, &next) &&
	    flags_of(&next) == OP_UNWIND_RULE_SIGNAL)
		sink(context, fde->offset + fde->size - 1,
		     &(struct op_unwind_rule){ .flags = OP_UNWIND_RULE_SIGNAL });
}
