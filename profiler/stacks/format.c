#include "profiler/stacks/format.h"

#include "profiler/stacks/syscalls.h"
#include "profiler/stacks/waits.h"
#include "report/causes.h"

/* Stacks that read the same, though their addresses may differ. */
struct block {
	size_t start; /* of its frames, in the layout's `frames` */
	size_t size;
	size_t rank; /* of its first thread; 0 until that is known */
};

struct row {
	const struct op_dumped_thread *thread;
	const struct op_wait *wait;
	struct block *block;
};

struct layout {
	const struct op_dump *dump;
	const struct op_dump_style *style;
	const struct op_name *names;
	struct op_text frames;
	struct block *blocks;
	uint32_t block_count;
	struct op_table block_ids;
	uint32_t *block_of_stack; /* 0 until it is needed */
};

/* Returns a path's last part, but the whole of a name such as node:internal/timers. */
static const char *short_name(const char *file)
{
	return file[strcspn(file, ":/")] == ':' && !strstr(file, "://") ? file : basename(file);
}

/* A language's function ends in " (FILE)" or " (FILE:LINE)", which need not be said twice. */
static size_t length_without_file(const char *function, const char *file)
{
	for (const char *at = function; (at = strstr(at, " (")); at++) {
		if (!op_starts_with(at + 2, file))
			continue;
		const char *rest = at + 2 + strlen(file);

		if (!strcmp(rest + strspn(rest, ":0123456789"), ")"))
			return (size_t)(at - function);
	}
	return strlen(function);
}

static void add_location(struct op_text *text, const struct op_frame *frame,
                         const struct op_location *location)
{
	const char *function = location->function;
	const char *file = location->file && location->line ? short_name(location->file) : NULL;
	AUTO_FREE char *alone =
		file ? strndup(function, length_without_file(function, file)) : NULL;

	op_text_add(text, "    ");
	op_text_escaped(text, alone ?: function, "");
	if (file || frame->image) {
		op_text_char(text, ' ');
		op_text_escaped(text, file ?: short_name(op_image_path(frame->image)), "");
	}
	if (file)
		op_text_printf(text, ":%u", location->line);
	op_text_char(text, '\n');
}

static void add_frames(struct layout *layout, const struct op_dumped_stack *stack)
{
	struct op_text *text = &layout->frames;

	for (const char *name = stack->kernel_names, *end; (end = strchr(name, '\n'));
	     name = end + 1)
		op_text_printf(text, "    %.*s%s\n", (int)(end - name), name,
		               op_starts_with(name, "[kernel]") ? "" : " [kernel]");
	for (size_t i = stack->first; i < stack->first + stack->count; i++) {
		const struct op_name *name = &layout->names[i];

		for (uint32_t at = layout->style->inline_frames ? 0 : name->inlined_count;
		     at < op_name_count(name); at++)
			add_location(text, &layout->dump->frames.items[i],
			             op_name_location(name, at));
	}
}

/* Returns NULL when out of memory. */
static struct block *block_of(struct layout *layout, uint32_t stack)
{
	uint32_t *id = &layout->block_of_stack[stack];
	const size_t start = layout->frames.size;

	if (*id)
		return &layout->blocks[*id - 1];
	add_frames(layout, &layout->dump->stacks.items[stack]);

	const char *all = op_text_string(&layout->frames);
	const size_t size = layout->frames.size - start;

	if (layout->frames.failed)
		return NULL;
	const uint64_t hash = op_hash_bytes(all + start, size);
	struct op_probe probe = op_table_probe(&layout->block_ids, hash);

	while ((*id = op_table_next(&layout->block_ids, &probe))) {
		struct block *block = &layout->blocks[*id - 1];

		if (block->size == size && !memcmp(all + block->start, all + start, size)) {
			layout->frames.size = start;
			return block;
		}
	}
	*id = ++layout->block_count;
	layout->blocks[*id - 1] = (struct block){ start, size };
	return op_table_add(&layout->block_ids, hash, *id) ? &layout->blocks[*id - 1] : NULL;
}

static int compare(size_t a, size_t b)
{
	return (a > b) - (a < b);
}

/* The main thread comes first, also where the kernel's ids have wrapped round since its start. */
static uint32_t place_in_process(const struct op_dumped_thread *thread)
{
	return thread->tid - thread->pid;
}

static int by_rank_and_urgency(const void *left, const void *right)
{
	const struct row *a = left, *b = right;

	return compare(a->block->rank, b->block->rank)
	               ?: compare(b->wait->deadlock, a->wait->deadlock)
	               ?: compare(a->thread->pid, b->thread->pid)
	               ?: compare(place_in_process(a->thread), place_in_process(b->thread));
}

static const char *word_for(char state)
{
	switch (state) {
	case 'R':
		return "running";
	case 'T':
		return "stopped";
	case 't':
		return "stopped by a tracer";
	case 'Z':
		return "exited";
	case 'I':
	case 'P':
		return "idle";
	default:
		return "blocked";
	}
}

static void add_mutex(struct op_text *text, const struct row *row)
{
	const struct op_dumped_thread *thread = row->thread;
	const struct op_wait *wait = row->wait;

	op_text_add(text, ", on a mutex");
	if (wait->holder)
		op_text_printf(text, " held by tid %u%s", wait->holder->tid,
		               wait->deadlock               ? " (deadlock)"
		               : wait->behind_deadlock      ? " (behind a deadlock)"
		               : wait->holder->state == 'Z' ? ", which has exited"
		                                            : "");
	/* The mutex has the holder's tid in the process's own pid namespace. */
	else if (thread->mutex.holder)
		op_text_printf(text, " held by tid %u%s, which is %s", thread->mutex.holder,
		               thread->tid == thread->inner_tid ? "" : " of its pid namespace",
		               thread->mutex.shared ? "not in this process"
		                                    : "gone, or was before a fork");
}

static void add_heading(struct op_text *text, const struct row *row)
{
	const struct op_dumped_thread *thread = row->thread;
	const char *syscall = thread->is_32_bit ? NULL : op_syscall_name(thread->syscall);

	op_text_printf(text, "pid %u tid %u ", thread->pid, thread->tid);
	op_text_escaped(text, thread->comm, "");
	op_text_printf(text, ": %s", word_for(thread->state));
	if (syscall)
		op_text_printf(text, " in %s", syscall);
	else if (thread->syscall >= 0)
		op_text_printf(text, " in %ssystem call %d", thread->is_32_bit ? "32-bit " : "",
		               thread->syscall);
	if (thread->state == 'D')
		op_text_add(text, ", uninterruptible (state D)");
	if (row->wait->on_mutex)
		add_mutex(text, row);
	op_text_add(text, thread->moved ? ", moved while it was read\n" : "\n");
}

static const char *sentence_for(enum op_dump_gap gap, bool confined)
{
	switch (gap) {
	case OP_GAP_REFUSED:
		return "no stack, as the profiler may not read the process; that takes its own "
		       "user "
		       "with kernel.yama.ptrace_scope 0, or CAP_SYS_PTRACE";
	case OP_GAP_STALLED:
		return "no user frames, as the process's memory did not answer in time";
	case OP_GAP_NO_ROOM:
		return confined ? "no callers, for want of memory; raise the limit max_memory"
		                : "no callers, for want of memory; choose fewer processes";
	case OP_GAP_NO_WALKER:
		return "native frames only, as oprofilefs-walker could not be run or did not "
		       "answer";
	case OP_GAP_FEW_REGISTERS:
		return "cut short, which may be because /proc has no frame pointer";
	default:
		return "no stack, as neither a pause nor a sample came in time, or perf_event_open "
		       "is not permitted";
	}
}

struct notes {
	size_t gaps[OP_GAPS];
	bool cuts[OP_CAUSES];
	bool unnamed[OP_CAUSES];
};

static void take_notes(struct notes *notes, const struct layout *layout,
                       const struct op_dumped_thread *thread)
{
	const struct op_dumped_stack *stack = &layout->dump->stacks.items[thread->stack];

	notes->gaps[thread->gap]++;
	for (size_t i = stack->first; i < stack->first + stack->count; i++) {
		const struct op_frame *frame = &layout->dump->frames.items[i];

		if (frame->role == OP_FRAME_CUT)
			notes->cuts[frame->cause] |= !thread->gap;
		else if (layout->names[i].quality != OP_NAME_SYMBOL)
			notes->unnamed[layout->names[i].cause] = true;
	}
}

static void add_causes(struct op_text *text, const char *what, const bool *causes, bool confined)
{
	for (enum op_cause cause = OP_CAUSE_NONE + 1; cause < OP_CAUSES; cause++) {
		if (!causes[cause])
			continue;
		op_text_printf(text, "# %s: ", what);
		op_format_cause(text, cause, &(struct op_run_stats){ .hide_addresses = confined });
		op_text_add(text, ".\n");
	}
}

static void add_notes(struct op_text *text, const struct layout *layout, const struct notes *notes)
{
	const struct op_dump_style *style = layout->style;

	for (enum op_dump_gap gap = OP_GAP_NONE + 1; gap < OP_GAPS; gap++)
		if (notes->gaps[gap])
			op_text_printf(text, "# %zu thread%s: %s.\n", notes->gaps[gap],
			               notes->gaps[gap] > 1 ? "s" : "",
			               sentence_for(gap, style->confined));
	if (style->no_iterator)
		op_text_printf(
			text,
			"# Threads were read from /proc, which has few registers and, except "
			"for root, at most one kernel frame: %s.\n",
			style->no_iterator);
	add_causes(text, "A stack is [cut]", notes->cuts, style->confined);
	add_causes(text, "A frame has no name", notes->unnamed, style->confined);
	for (uint32_t i = 0; i < layout->dump->notes.count; i++) {
		op_text_add(text, "# ");
		op_text_escaped(text, layout->dump->notes.texts[i], "");
		op_text_char(text, '\n');
	}
}

static bool add_blocks(struct op_text *text, struct layout *layout, const struct op_wait *waits)
{
	const size_t count = layout->dump->threads.count;
	AUTO_FREE struct row *rows = calloc(count + 1, sizeof(*rows));
	struct notes notes = { 0 };

	if (!rows)
		return false;
	for (size_t i = 0; i < count; i++) {
		const struct op_dumped_thread *thread = &layout->dump->threads.items[i];

		rows[i] = (struct row){ thread, &waits[i], block_of(layout, thread->stack) };
		if (!rows[i].block)
			return false;
		take_notes(&notes, layout, thread);
	}
	qsort(rows, count, sizeof(*rows), by_rank_and_urgency);
	for (size_t i = count; i > 0; i--)
		rows[i - 1].block->rank = i;
	qsort(rows, count, sizeof(*rows), by_rank_and_urgency);
	for (size_t i = 0; i < count; i++) {
		const struct block *block = rows[i].block;

		add_heading(text, &rows[i]);
		if (rows[i + 1].block == block)
			continue;
		op_text_bytes(text, op_text_string(&layout->frames) + block->start, block->size);
		if (i + 1 < count)
			op_text_char(text, '\n');
	}
	const size_t end = text->size;

	op_text_add(text, count ? "\n" : "# No threads: the targets have none.\n");
	add_notes(text, layout, &notes);
	if (text->size == end + 1)
		text->size = end;
	return true;
}

int op_dump_format(const struct op_dump *dump, struct op_symbolizer *symbolizer,
                   const struct op_dump_style *style, struct op_text *text)
{
	const size_t stacks = dump->stacks.count;
	AUTO_ARENA struct op_arena strings = { 0 };
	AUTO_FREE struct op_name *names = calloc(dump->frames.count + 1, sizeof(*names));
	AUTO_FREE enum op_wait_evidence *evidence = calloc(stacks + 1, sizeof(*evidence));
	AUTO_FREE struct op_wait *waits = calloc(dump->threads.count + 1, sizeof(*waits));
	AUTO_FREE struct block *blocks = calloc(stacks + 1, sizeof(*blocks));
	AUTO_FREE uint32_t *block_of_stack = calloc(stacks + 1, sizeof(*block_of_stack));
	struct layout layout = { dump,   style,
		                 names,  { .limit = text->limit },
		                 blocks, .block_of_stack = block_of_stack };

	if (!names || !evidence || !waits || !blocks || !block_of_stack ||
	    op_symbolize(symbolizer, dump->frames.items, dump->frames.count, OP_NAMES_AND_LINES,
	                 names, &strings) < 0)
		return -ENOMEM;
	for (size_t i = 0; i < stacks; i++) {
		const struct op_dumped_stack *stack = &dump->stacks.items[i];

		if (stack->count)
			evidence[i] = op_wait_evidence_of(dump->frames.items + stack->first,
			                                  names + stack->first, stack->count);
	}
	const bool made = op_waits_find(dump, evidence, waits) && add_blocks(text, &layout, waits);

	op_text_free(&layout.frames);
	op_table_free(&layout.block_ids);
	return made ? 0 : -ENOMEM;
}
