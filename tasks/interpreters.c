/* Follows each mapping of an interpreter until its file has been examined and its walker set. */
#include "base/thread.h"
#include "runtimes/walker/reader.h"
#include "symbols/file_index.h"
#include "tasks/internal.h"

enum {
	CANDIDATES_MAX = 8, /* of one process */
	/* No interpreter has less code, so no smaller program has one linked into it. */
	MIN_EMBEDDER_BYTES = 1400 * KIB,
};

static const uint64_t start_wait_ns = NS_PER_SEC;

static bool is_known(const struct op_interpreter *interpreter)
{
	return interpreter->build.verdict == OP_BUILD_KNOWN;
}

/*
 * Where a program and a library both have the interpreter, the program's symbols are the ones used.
 */
static struct op_interpreter *known_of(const struct op_process *process)
{
	struct op_interpreter *interpreter = process ? process->interpreters : NULL;

	while (interpreter && !is_known(interpreter))
		interpreter = interpreter->next;
	return interpreter;
}

static void set_walker(struct op_tasks *tasks, struct op_interpreter *interpreter)
{
	struct op_walkers *walkers = tasks->interpreters.walkers;
	const struct op_language *language = interpreter->build.language;
	struct op_walk_target *target = &interpreter->build.target;

	target->max_frames = MIN(tasks->options.depth, OP_MAX_DEPTH) + 1;
	interpreter->means = OP_CAPTURE_NONE;
	if (!walkers)
		return;
	if (walkers->set(walkers, interpreter->pid, language->bpf, target,
	                 &tasks->interpreters.no_bpf) == 0)
		interpreter->means = OP_CAPTURE_BPF;
	else if (walkers->set_reader(walkers, interpreter->pid, &op_reader_walker,
	                             &(struct op_remote_target){ language, *target },
	                             &tasks->interpreters.no_reader) == 0)
		interpreter->means = OP_CAPTURE_READERS;
	interpreter->since = op_now();
}

/* Returns false unless the mapping has the evaluator, by which the file's place is known. */
static bool relocate(struct op_build *build, const struct op_mapping *mapping)
{
	const uint64_t within = build->evaluator_offset - mapping->offset;
	const uint64_t bias = mapping->start + within - build->evaluator_address;

	build->target.cookie += bias;
	for (size_t i = 0; i < ARRAY_SIZE(build->target.addresses); i++)
		build->target.addresses[i] += build->target.addresses[i] ? bias : 0;
	return within < mapping->end - mapping->start;
}

/* Returns false while its file is being opened or examined. */
static bool examine(struct op_tasks *tasks, struct op_interpreter *interpreter)
{
	struct op_file_image *elf = op_file_image_of(interpreter->mapping.image);

	op_image_open_expedite(elf);
	if (!op_file_image_is_resolved(elf))
		return false;
	const struct op_recognition *recognition =
		elf->file ? op_recognition_of(&tasks->interpreters.recognitions, elf->file,
	                                      interpreter->build.language)
			  : NULL;

	if (!recognition) {
		interpreter->failure = elf->file ? OP_CAUSE_NO_MEMORY : elf->cause;
		return true;
	}
	if (!op_async_is_done(&recognition->async))
		return false;
	interpreter->failure = recognition->failure;
	interpreter->build = recognition->build;
	if (is_known(interpreter) && !relocate(&interpreter->build, &interpreter->mapping))
		interpreter->build.verdict = OP_BUILD_OTHER;
	return true;
}

static void advance(struct op_tasks *tasks, struct op_interpreter *interpreter)
{
	if (interpreter->settled || !examine(tasks, interpreter))
		return;
	interpreter->settled = true;
	LIST_REMOVE(interpreter, pending);

	/*
	 * The walker of the process's interpreter may have been replaced for this mapping's sake.
	 */
	struct op_interpreter *known = interpreter->process    ? known_of(interpreter->process)
	                               : is_known(interpreter) ? interpreter
	                                                       : NULL;

	if (known)
		set_walker(tasks, known);
}

static struct op_interpreter *allocate(struct op_tasks *tasks, const struct op_interpreter *like)
{
	struct op_interpreter *interpreter =
		op_budget_allows(&tasks->budget, sizeof(*like)) ? malloc(sizeof(*like)) : NULL;

	if (!interpreter)
		return NULL;
	tasks->budget.left -= sizeof(*like);
	*interpreter = *like;
	interpreter->next = NULL;
	op_image_get(interpreter->mapping.image);
	op_rights_record_get(interpreter->rights);
	if (!interpreter->settled)
		LIST_INSERT_HEAD(&tasks->interpreters.pending, interpreter, pending);
	return interpreter;
}

/*
 * Takes over the record that was begun when the mapping's own record was read, if there is one.
 * That is the early open whose image has just been taken.
 */
static struct op_rights_record *record_rights(struct op_tasks *tasks,
                                              const struct op_interpreter *interpreter)
{
	const struct op_mapping *code = &interpreter->mapping;

	for (const struct op_early_open *early = LIST_FIRST(&tasks->early_opens);
	     early && interpreter->process; early = LIST_NEXT(early, link))
		if (early->interpreter && !early->image && early->pid == interpreter->pid &&
		    early->start == code->start)
			return op_rights_record_get(early->interpreter->rights);
	return op_rights_record_request(
		tasks->symbolizer, (struct op_source_owner){ interpreter->pid, interpreter->since,
	                                                     code->start, code->end });
}

static struct op_interpreter *start(struct op_tasks *tasks, struct op_interpreter like)
{
	struct op_interpreter **place = like.process ? &like.process->interpreters : NULL;
	const struct op_language *language = like.build.language;
	const char *base_name = basename(op_image_path(like.mapping.image));
	uint32_t count = 0;

	for (const struct op_interpreter *other = place ? *place : NULL; other; other = other->next)
		if (++count == (language ? CANDIDATES_MAX : CANDIDATES_MAX / 2))
			return NULL;
	like.since = op_now();

	struct op_interpreter *interpreter = allocate(tasks, &like);

	if (!interpreter)
		return NULL;
	if (language && language->list_definitions && !tasks->options.replay)
		interpreter->rights = record_rights(tasks, interpreter);
	while (place && *place && (*place)->mapping.start < like.mapping.start)
		place = &(*place)->next;
	if (place) {
		interpreter->next = *place;
		*place = interpreter;
	}
	advance(tasks, interpreter);
	if (!interpreter->settled && !known_of(like.process) && language && language->presume &&
	    language->presume(base_name, &interpreter->build.target))
		set_walker(tasks, interpreter);
	return interpreter;
}

/*
 * A large program among the targets is examined at once. Any other waits for a sample and for its
 * index, since a machine has many that never get one.
 */
static bool may_embed(const struct op_tasks *tasks, const struct op_mapping *mapping)
{
	const char *path = op_image_path(mapping->image);

	return tasks->options.follow && tasks->interpreters.walkers &&
	       mapping->end - mapping->start >= MIN_EMBEDDER_BYTES &&
	       !strstr(basename(path), ".so") && !op_starts_with(path, "/memfd:");
}

struct op_interpreter *op_interpreter_new(struct op_tasks *tasks, uint32_t pid,
                                          struct op_process *process,
                                          const struct op_mapping *mapping)
{
	if (tasks->options.runtime_frames == OP_RUNTIME_FRAMES_OFF ||
	    !op_file_image_of(mapping->image))
		return NULL;
	const struct op_language *language = op_language_of_path(op_image_path(mapping->image));

	if (!language && !may_embed(tasks, mapping))
		return NULL;
	return start(tasks, (struct op_interpreter){ .process = process,
	                                             .pid = pid,
	                                             .mapping = *mapping,
	                                             .build.language = language,
	                                             .embedded = !language });
}

static void drop_first(struct op_tasks *tasks, struct op_interpreter **list)
{
	struct op_interpreter *interpreter = *list;

	*list = interpreter->next;
	if (!interpreter->settled)
		LIST_REMOVE(interpreter, pending);
	op_image_put(interpreter->mapping.image);
	op_rights_record_put(interpreter->rights);
	tasks->budget.left += sizeof(*interpreter);
	free(interpreter);
}

void op_interpreter_drop(struct op_tasks *tasks, struct op_interpreter **list)
{
	while (*list)
		drop_first(tasks, list);
}

void op_interpreters_map(struct op_tasks *tasks, struct op_process *process,
                         const struct op_mapping *mapping)
{
	for (struct op_interpreter **place = &process->interpreters; *place;) {
		const struct op_mapping *old = &(*place)->mapping;

		/* /proc is read again, or a part of the code changes its protection. */
		if (old->start - old->offset == mapping->start - mapping->offset &&
		    mapping->start >= old->start && mapping->end <= old->end &&
		    !(*place)->failure &&
		    !strcmp(op_image_path(old->image), op_image_path(mapping->image)))
			return;
		if (old->start < mapping->end && mapping->start < old->end) {
			process->program_examined &= !(*place)->embedded;
			drop_first(tasks, place);
		} else {
			place = &(*place)->next;
		}
	}
	op_interpreter_new(tasks, process->pid, process, mapping);
}

void op_interpreters_inherit(struct op_tasks *tasks, struct op_process *child,
                             const struct op_process *parent)
{
	struct op_interpreter **place = &child->interpreters;

	child->program_examined = parent->program_examined;
	for (const struct op_interpreter *from = parent->interpreters;
	     from && (*place = allocate(tasks, from)); from = from->next) {
		(*place)->process = child;
		(*place)->pid = child->pid;
		place = &(*place)->next;
	}
	struct op_interpreter *known = known_of(child);

	/* A child has its parent's walker only if that was set before the fork. */
	if (known && known->since >= child->born)
		set_walker(tasks, known);
}

void op_interpreters_end(struct op_tasks *tasks, struct op_process *process)
{
	struct op_walkers *walkers = tasks->interpreters.walkers;

	/* Its walker may have been set after the record of its exit was read. */
	if (walkers && process->interpreters)
		walkers->clear(walkers, process->pid);
}

void op_interpreters_poll(struct op_tasks *tasks)
{
	struct op_interpreter *next = LIST_FIRST(&tasks->interpreters.pending);

	if (next)
		tasks->listener.armed = true;
	for (struct op_interpreter *interpreter; (interpreter = next);) {
		next = LIST_NEXT(interpreter, pending);
		advance(tasks, interpreter);
	}
}

void op_tasks_use_walkers(struct op_tasks *tasks, struct op_walkers *walkers)
{
	tasks->interpreters.walkers = walkers;
}

static void prepare(struct op_tasks *tasks, uint32_t pid, const struct op_language *language)
{
	struct op_walkers *walkers = tasks->interpreters.walkers;

	if (!language)
		return;
	if (walkers->set(walkers, pid, language->bpf, &(struct op_walk_target){ 0 },
	                 &tasks->interpreters.no_bpf) == 0)
		walkers->clear(walkers, pid);
	else
		walkers->set_reader(walkers, pid, &op_reader_walker, NULL,
		                    &tasks->interpreters.no_reader);
}

void op_interpreters_expect(struct op_tasks *tasks, uint32_t pid, const char *command)
{
	const struct op_process *held = op_map_get(&tasks->processes, pid);

	if (!tasks->interpreters.walkers || !held)
		return;
	prepare(tasks, pid, op_language_of_command(command));
	for (size_t i = 0; i < op_address_space_count(held->space); i++) {
		const struct op_image *image = op_address_space_at(held->space, i)->mapping.image;

		if (op_file_image_of(image))
			prepare(tasks, pid, op_language_of_path(op_image_path(image)));
	}
	for (const struct op_interpreter *each = held->interpreters; each; each = each->next)
		prepare(tasks, pid, each->build.language);
	/* It may be an interpreter already, whose children must have its walker. */
	if (known_of(held))
		set_walker(tasks, known_of(held));
}

void op_tasks_await_walkers(struct op_tasks *tasks)
{
	const uint64_t deadline = op_now() + start_wait_ns;
	struct op_symbolizer *symbolizer = tasks->symbolizer;

	for (;;) {
		op_interpreters_poll(tasks);
		if (LIST_EMPTY(&tasks->interpreters.pending) || op_now() >= deadline)
			return;
		LOCKED(&symbolizer->lock);

		if (tasks->listener.armed)
			op_cond_wait_until(&symbolizer->job_ended, &symbolizer->lock, deadline);
	}
}

void op_interpreters_free(struct op_interpreters *interpreters)
{
	op_recognitions_free(&interpreters->recognitions);
	op_interpreter_scratch_free(interpreters->scratch);
}

/*
 * Samples go on once the unwind rules are there, while the symbols still wait for a debug file. So
 * the program's own symbols, which came with the rules, are looked at first.
 */
static const struct op_language *early_language(struct op_tasks *tasks, struct op_file *file)
{
	const struct op_index *index = op_file_index_get(&file->indexes[OP_INDEX_KIND_UNWIND]);

	if (!index || tasks->interpreters.last_plain == file->hash ||
	    !(file->indexes[OP_INDEX_KIND_UNWIND].job_makes & OP_INDEX_SYMBOLS))
		return NULL;
	const struct op_language *language = op_language_of_index(index);

	if (!language)
		tasks->interpreters.last_plain = file->hash;
	return language;
}

/* A program of another name is judged by its symbols, once a sample has called for them. */
static void examine_program(struct op_tasks *tasks, struct op_process *process)
{
	const struct op_file_image *elf = op_file_image_of(process->exe);

	if (!elf || !op_file_image_is_resolved(elf))
		return;
	process->program_examined = !elf->file || op_language_of_path(elf->path);
	for (const struct op_interpreter *each = process->interpreters; each; each = each->next)
		process->program_examined |= !strcmp(op_image_path(each->mapping.image), elf->path);
	if (process->program_examined)
		return;
	const struct op_index *index =
		op_file_index_get(&elf->file->indexes[OP_INDEX_KIND_SYMBOLS]);
	const struct op_language *language =
		index ? op_recognitions_embedded(&tasks->interpreters.recognitions, elf->file,
	                                         index)
		      : early_language(tasks, elf->file);

	process->program_examined = index || language;
	for (size_t i = 0; language && i < op_address_space_count(process->space); i++) {
		const struct op_vma *vma = op_address_space_at(process->space, i);

		if (vma->executable && op_file_image_of(vma->mapping.image) &&
		    !strcmp(op_image_path(vma->mapping.image), elf->path))
			start(tasks, (struct op_interpreter){ .process = process,
			                                      .pid = process->pid,
			                                      .mapping = vma->mapping,
			                                      .build.language = language,
			                                      .embedded = true });
	}
}

/* A file that could not be opened gets another try when a sample needs it. */
static void retry(struct op_tasks *tasks, struct op_interpreter *interpreter)
{
	const struct op_vma *vma =
		op_address_space_find(interpreter->process->space, interpreter->mapping.start);
	const struct op_file_image *old = op_file_image_of(interpreter->mapping.image);

	if (old->file || !vma || vma->mapping.image == &old->image ||
	    !op_file_image_of(vma->mapping.image))
		return;
	op_image_put(interpreter->mapping.image);
	interpreter->mapping.image = op_image_get(vma->mapping.image);
	interpreter->settled = false;
	interpreter->failure = OP_CAUSE_NONE;
	LIST_INSERT_HEAD(&tasks->interpreters.pending, interpreter, pending);
}

/* Notes name no path or pid, as a confined instance may yet drop the sample. */
static void note(struct op_tasks *tasks, struct op_interpreter *interpreter)
{
	const struct op_build *build = &interpreter->build;
	const char *name = build->language->name;

	interpreter->noted = true;
	if (build->verdict == OP_BUILD_UNKNOWN_LAYOUT)
		op_runtime_note(&tasks->runtime_notes,
		                "The layout of %s %s is not known, so it has native frames only; "
		                "%s are known.",
		                name, build->version, build->language->versions);
	else if (is_known(interpreter) && !interpreter->means && tasks->interpreters.walkers)
		op_runtime_note(&tasks->runtime_notes, "%s has native frames only: %s; and %s.",
		                name, tasks->interpreters.no_bpf.text,
		                tasks->interpreters.no_reader.text);
	else if (interpreter->failure && op_file_image_of(interpreter->mapping.image)->file)
		op_runtime_note(&tasks->runtime_notes,
		                "The file of a %s interpreter could not be examined, so it has "
		                "native frames only; start the run again.",
		                name);
}

const struct op_interpreter *op_interpreter_of(struct op_tasks *tasks, struct op_process *process,
                                               uint64_t *queued_at)
{
	*queued_at = 0;
	if (!process->program_examined)
		examine_program(tasks, process);
	for (struct op_interpreter *each = process->interpreters; each; each = each->next) {
		if (each->failure)
			retry(tasks, each);
		advance(tasks, each);
		if (!each->settled)
			*queued_at = each->since;
		else if (!each->noted && each->build.language)
			note(tasks, each);
		if (is_known(each))
			return each;
	}
	return NULL;
}
