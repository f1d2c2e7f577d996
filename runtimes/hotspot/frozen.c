#include "runtimes/hotspot/frozen.h"

#include "runtimes/hotspot/continuations.h"
#include "runtimes/hotspot/methods.h"

enum {
	MAX_ARGUMENT_BYTES = 256 * WORD,
	/*
	 * Words from rbp, in an interpreted frame. In a chunk, addresses are counted from rbp too.
	 */
	SENDER_SP_AT = -1,
	METHOD_AT = -3,
	LOCALS_AT = -7,
	BCP_AT = -8,
	LINK_WORDS = 2,
};

/* A place in a chunk. All are indexes of its words. */
struct chunk {
	const uint8_t *bytes;
	uint64_t words;
	uint64_t bottom;
	uint64_t sp;            /* the frame's pc and rbp lie below it */
	uint64_t unextended_sp; /* before an interpreted callee grew the frame */
	bool missed;
};

static uint64_t word_at(struct chunk *chunk, uint64_t index)
{
	uint64_t word = 0;

	if (index < chunk->words)
		memcpy(&word, chunk->bytes + index * WORD, WORD);
	else
		chunk->missed = true;
	return word;
}

static bool step_interpreted(struct walk *walk, struct chunk *chunk)
{
	const uint64_t fp = chunk->sp - LINK_WORDS + word_at(chunk, chunk->sp - LINK_WORDS);
	const uint64_t bcp = word_at(chunk, fp + (uint64_t)BCP_AT);
	enum op_jit_trust trust = OP_JIT_PROVEN;
	const struct op_java_method *method = op_hotspot_method(
		walk->vm, word_at(chunk, fp + (uint64_t)METHOD_AT), walk->question->time, &trust);

	if (!method || method->is_native || bcp - method->code >= method->code_size ||
	    fp <= chunk->sp)
		return false;
	add_frame(walk,
	          (struct op_jit_frame){ method->function,
	                                 op_java_line_of(method, (uint32_t)(bcp - method->code)) },
	          trust);
	chunk->unextended_sp = fp + word_at(chunk, fp + (uint64_t)SENDER_SP_AT);
	chunk->sp = fp + word_at(chunk, fp + (uint64_t)LOCALS_AT) + 1 >= chunk->bottom
	                    ? chunk->bottom
	                    : fp + LINK_WORDS;
	return true;
}

static bool step_compiled(struct walk *walk, struct chunk *chunk, const struct op_site *site)
{
	const struct op_blob *blob = site->blob;
	const uint64_t sp = chunk->unextended_sp + blob->frame_bytes / WORD;

	if (is_deopt_handler(blob, word_at(chunk, chunk->sp - 1)))
		site = site_at(walk,
		               word_at(chunk, chunk->unextended_sp + blob->original_pc_at / WORD),
		               false);
	if (!site || site->blob != blob || blob->kind != OP_BLOB_JAVA || !site->is_safepoint ||
	    sp <= chunk->sp || sp > chunk->bottom + LINK_WORDS)
		return false;
	add_site(walk, site);
	chunk->sp = chunk->unextended_sp = sp + LINK_WORDS >= chunk->bottom ? chunk->bottom : sp;
	return true;
}

/* Returns false unless it reaches the bottom. Every step leads further up. */
static bool walk_chunk(struct walk *walk, struct chunk *chunk)
{
	while (chunk->sp < chunk->bottom) {
		const uint64_t pc = word_at(chunk, chunk->sp - 1);
		const struct op_site *site = site_at(walk, pc, false);
		const uint32_t before = walk->count;

		if (!site ||
		    !(site->blob->kind == OP_BLOB_INTERPRETER ? step_interpreted(walk, chunk)
		                                              : step_compiled(walk, chunk, site)) ||
		    chunk->missed)
			return false;
		walk->confirmed = before;
	}
	return true;
}

/*
 * Freezing puts into the chunk what is still on the stack. From JDK 24 the JVM also does it for a
 * thread that waits for a monitor.
 */
static bool may_be_freezing(const struct walk *walk)
{
	const struct op_continuations *known = &walk->vm->continuations;
	const struct op_site *site =
		site_at(walk, walk->start.pc, walk->start.arrival == INTERRUPTED);

	if (!site || site->blob->method == known->yield)
		return true;
	if (walk->vm->layout.major < 24)
		return false;
	return site->blob->method == known->wait || strstr(site->blob->name, "monitor") ||
	       (site->blob->kind == OP_BLOB_INTERPRETER && walk->start.arrival != INTERRUPTED);
}

/* The interpreter runs on for a moment in a frame that has been frozen for a monitor's sake. */
static bool repeats_leaf(const struct walk *walk, uint32_t first_frozen)
{
	return walk->vm->layout.major >= 24 &&
	       op_interpreter_has(&walk->vm->interpreter, walk->start.pc) &&
	       first_frozen < MIN(walk->count, walk->max) &&
	       !memcmp(&walk->frames[0], &walk->frames[first_frozen], sizeof(walk->frames[0]));
}

static bool leave_continuation(struct walk *walk, uint64_t entry)
{
	enum op_jit_trust trust = OP_JIT_PROVEN;
	const struct op_java_method *enter = op_hotspot_method(
		walk->vm, walk->vm->continuations.enter, walk->question->time, &trust);

	if (!enter)
		return end_with(walk, OP_JIT_UNPROVEN);
	walk->confirmed = walk->count;
	/* Its class is never unloaded. */
	add_frame(walk, (struct op_jit_frame){ enter->function }, OP_JIT_PROVEN);
	walk->frame.sp = entry;
	return step_by_shape(walk, op_whole_frame(walk->vm->continuations.entry_frame_bytes),
	                     FROM_JAVA);
}

bool op_hotspot_step_frozen(struct walk *walk)
{
	struct op_cursor bytes = frozen_of(walk);
	const uint32_t on_stack = walk->confirmed = walk->count;
	struct op_frozen frozen;
	bool is_sound = true;

	op_hotspot_find_continuations(walk->vm, walk->frame.pc);
	op_cursor_copy(&bytes, &frozen, sizeof(frozen));
	/* Only the arguments of the last frame that was thawed lie before its own entry. */
	if (!bytes.left || frozen.entry - walk->frame.sp > MAX_ARGUMENT_BYTES ||
	    may_be_freezing(walk))
		return end_with(walk, OP_JIT_IN_HEAP);
	while (bytes.left && is_sound) {
		struct op_frozen_chunk header;

		op_cursor_copy(&bytes, &header, sizeof(header));
		struct chunk chunk = { op_cursor_take_array(&bytes, header.words, WORD),
			               header.words, header.bottom, LINK_WORDS, LINK_WORDS };

		is_sound = !bytes.failed && walk_chunk(walk, &chunk);
		if (!is_sound && (frozen.is_whole || !chunk.missed))
			walk->confirmed = on_stack;
	}
	if (repeats_leaf(walk, on_stack))
		walk->confirmed = on_stack;
	else if (is_sound && frozen.is_whole)
		return leave_continuation(walk, frozen.entry);
	walk->count = walk->confirmed;
	return end_with(walk, OP_JIT_IN_HEAP);
}

bool op_hotspot_step_thaw(struct walk *walk, struct op_blob *stub)
{
	struct op_cursor bytes = frozen_of(walk);
	const uint64_t entry = op_cursor_u64(&bytes);

	add_stub(walk, stub, 0);
	return entry ? leave_continuation(walk, entry) : end_with(walk, OP_JIT_BAD_FRAME);
}
