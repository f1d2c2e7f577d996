/* Tasks, files and the kernel of this machine. The process that is looked at is the test's own. */
#include <fcntl.h>
#include <linux/perf_event.h>
#include <semaphore.h>
#include <stdio.h>
#include <sys/stat.h>
#include <sys/sysmacros.h>

#include "base/file.h"
#include "symbols/kernel/kallsyms.h"
#include "tasks/internal.h"
#include "tasks/proc_request.h"
#include "tests/unit/base/sections_rig.h"
#include "tests/unit/tasks/tasks_rig.h"

enum {
	NO_SUCH_PID = 1 << 23, /* above the kernel's limit */
	BASE = 0x10000000,
};

static uint32_t self(void)
{
	return (uint32_t)getpid();
}

/* An address in main. */
static uint64_t in_main;

static void an_older_process_is_read_from_proc(void **state)
{
	struct rig *rig = rig_start(state, (struct op_tasks_options){ .inner_ids = true });

	assert_int_equal(op_tasks_scan_proc(rig->tasks, NULL, 0, NULL), 0);
	assert_string_equal(rig_symbol_at(rig, self(), in_main), "main");
	assert_string_equal(rig->task->comm, "tasks_live");
	assert_int_equal(rig->task->inner_pid, self());
	assert_int_equal(rig->task->inner_tid, self());
	assert_ptr_equal(rig->task->exe, rig->trace.frames[0].image);
	assert_int_not_equal(op_image_build_id(rig->task->exe).size, 0);
}

static void an_unknown_process_is_read_at_its_first_sample(void **state)
{
	struct rig *rig = rig_start(state, (struct op_tasks_options){ 0 });

	assert_string_equal(rig_symbol_at(rig, self(), in_main), "main");
	assert_string_equal(rig_symbol_at(rig, NO_SUCH_PID, in_main), "[unknown]");
	assert_string_equal(rig->task->comm, "[unknown]");
}

static void a_later_process_with_the_pid_is_not_taken_for_it(void **state)
{
	struct rig *rig = rig_start(state, (struct op_tasks_options){ 0 });
	const struct op_sample early = { .time = op_now(), .pid = self(), .pc = in_main };
	const struct op_sideband exec =
		dated((struct op_sideband){ .kind = OP_SIDEBAND_EXEC, .pid = self() });

	op_tasks_open_early(rig->tasks, &exec);
	assert_int_equal(rig_sample(rig, early), 0);
	assert_int_equal(rig->trace.frames[0].role, OP_FRAME_UNKNOWN);

	rig_start(state, (struct op_tasks_options){ 0 });
	assert_int_equal(
		rig_sample(rig, (struct op_sample){ .time = 1, .pid = self(), .pc = in_main }), 0);
	assert_int_equal(rig->trace.frames[0].role, OP_FRAME_UNKNOWN);
	assert_string_equal(rig->task->comm, "[unknown]");
}

static void after_lost_records_processes_are_read_again(void **state)
{
	struct rig *rig = rig_start(state, (struct op_tasks_options){ 0 });
	const uint32_t pids[] = { self(), NO_SUCH_PID };

	for (size_t i = 0; i < ARRAY_SIZE(pids); i++)
		rig_sideband(rig, (struct op_sideband){ .kind = OP_SIDEBAND_EXEC,
		                                        .pid = pids[i],
		                                        .name = "old" });
	rig_sideband(rig, (struct op_sideband){ .kind = OP_SIDEBAND_LOST });
	assert_string_equal(rig_symbol_at(rig, self(), in_main), "main");
	assert_string_equal(rig->task->comm, "tasks_live");
	rig_symbol_at(rig, NO_SUCH_PID, in_main);
	assert_string_equal(rig->task->comm, "[unknown]");
}

static void a_proc_read_does_not_undo_a_later_record(void **state)
{
	struct rig *rig = rig_start(state, (struct op_tasks_options){ 0 });
	const struct op_sample sample = { op_now(), in_main, .pid = self(), .tid = self() };

	assert_int_equal(op_tasks_resolve(rig->tasks, &sample, false, &rig->task, &rig->trace), 0);
	const struct op_process *process = op_map_get(&rig->tasks->processes, self());

	EVENTUALLY(!process->request || op_async_is_done(&process->request->async));
	rig_sideband(rig, (struct op_sideband){
				  .kind = OP_SIDEBAND_COMM, .pid = self(), .name = "new" });
	assert_string_equal(rig_symbol_at(rig, self(), in_main), "main");
	assert_string_equal(rig->task->comm, "new");
}

static void only_scanned_processes_and_their_children_are_followed(void **state)
{
	struct rig *rig = rig_start(state, (struct op_tasks_options){ .follow = true });
	const uint32_t parent = (uint32_t)getppid();
	struct op_sideband fork = { .kind = OP_SIDEBAND_FORK,
		                    .pid = NO_SUCH_PID,
		                    .parent = { parent, parent } };

	assert_int_equal(op_tasks_scan_proc(rig->tasks, &parent, 1, NULL), 0);
	assert_int_equal(rig_sample(rig, (struct op_sample){ .pid = self() }), -ESRCH);
	rig_sideband(rig, fork);
	assert_int_equal(rig_sample(rig, (struct op_sample){ .pid = NO_SUCH_PID }), 0);
	fork.parent.pid = fork.parent.tid = NO_SUCH_PID + 1;
	rig_sideband(rig, fork);
	rig_sideband(rig, (struct op_sideband){ .kind = OP_SIDEBAND_EXEC, .pid = NO_SUCH_PID });
	assert_int_equal(rig_sample(rig, (struct op_sample){ .pid = NO_SUCH_PID }), -ESRCH);
	/* Our own fork may have been among these. */
	rig_sideband(rig, (struct op_sideband){ .kind = OP_SIDEBAND_LOST });
	assert_string_equal(rig_symbol_at(rig, self(), in_main), "main");
	assert_int_equal(rig_sample(rig, (struct op_sample){ .pid = NO_SUCH_PID }), -ESRCH);
}

static void an_exit_that_went_unseen_is_found_out(void **state)
{
	struct rig *rig = rig_start(state, (struct op_tasks_options){ 0 });

	rig_sideband(rig, (struct op_sideband){ .kind = OP_SIDEBAND_EXEC, .pid = self() });
	rig_sideband(rig, (struct op_sideband){ .kind = OP_SIDEBAND_EXEC, .pid = NO_SUCH_PID });
	op_tasks_expire(rig->tasks, op_now());
	assert_int_equal(op_tasks_alive(rig->tasks), 2);
	op_tasks_expire(rig->tasks, op_now() + 60 * NS_PER_SEC);
	assert_int_equal(op_tasks_alive(rig->tasks), 1);
}

/* A copy of this program, which a process that has gone is said to have had at BASE. */
struct copy {
	char path[sizeof("/tmp/opfs-copy.XXXXXX")];
	struct op_sideband sideband;
	uint64_t main;
};

static void remove_copy(struct copy *copy)
{
	unlink(copy->path);
}

#define AUTO_COPY CLEANUP(remove_copy)

static struct copy make_copy(void **state)
{
	struct rig *rig = rig_start(state, (struct op_tasks_options){ 0 });
	struct copy copy = { "/tmp/opfs-copy.XXXXXX" };
	AUTO_TEXT struct op_text bytes = { 0 };
	AUTO_CLOSE int fd = mkostemp(copy.path, O_CLOEXEC);
	struct stat status;

	assert_int_equal(rig_sample(rig, (struct op_sample){ .pid = self(), .pc = in_main }), 0);
	copy.main = BASE + rig->trace.frames[0].offset;
	assert_int_equal(op_read_file(AT_FDCWD, "/proc/self/exe", SIZE_MAX, &bytes), 0);
	assert_int_equal(op_write_all(fd, bytes.data, bytes.size), 0);
	assert_int_equal(fstat(fd, &status), 0);
	copy.sideband = dated((struct op_sideband){
		.kind = OP_MMAP,
		.pid = NO_SUCH_PID,
		.map = { BASE, bytes.size, 0, status.st_ino, 0, major(status.st_dev),
	                 minor(status.st_dev), .executable = true } });
	rig_start(state, (struct op_tasks_options){ 0 });
	return copy;
}

static const struct op_file_image *map_copy(struct rig *rig, const struct copy *copy)
{
	struct op_sideband sideband = copy->sideband;

	sideband.name = copy->path;
	rig_sideband(rig, sideband);
	const struct op_process *process = op_map_get(&rig->tasks->processes, sideband.pid);
	const struct op_file_image *image =
		op_file_image_of(op_address_space_find(process->space, BASE)->mapping.image);

	EVENTUALLY(op_file_image_is_resolved(image));
	return image;
}

/* Changes the last byte, which no index looks at, at a time that the file's clock can tell. */
static void rewrite(const struct copy *copy)
{
	AUTO_CLOSE int fd = open(copy->path, O_WRONLY | O_CLOEXEC);

	usleep(30000);
	assert_int_equal(pwrite(fd, "x", 1, (off_t)copy->sideband.map.size - 1), 1);
}

static size_t count_pins(struct rig *rig)
{
	LOCKED(&rig->symbolizer->lock);

	return rig->symbolizer->pin_count;
}

static void a_pinned_file_outlives_its_path(void **state)
{
	AUTO_COPY struct copy copy = make_copy(state);

	map_copy(*state, &copy);
	remove_copy(&copy);
	assert_string_equal(rig_symbol_at(*state, NO_SUCH_PID, copy.main), "main");
}

/* By the time that its record is applied, a short script has gone. */
static void a_pinned_interpreter_keeps_the_rights_that_were_read_early(void **state)
{
	struct rig *rig = *state;
	AUTO_COPY struct copy copy = make_copy(state);
	struct op_sideband sideband = copy.sideband;

	map_copy(rig, &copy);
	sideband.name = "/usr/bin/python3.11";
	for (uint32_t turn = 1; turn <= 2; turn++) {
		sideband.pid = sideband.tid = NO_SUCH_PID + turn;
		op_tasks_open_early(rig->tasks, &sideband);
		struct op_rights_record *early = op_rights_record_get(
			LIST_FIRST(&rig->tasks->early_opens)->interpreter->rights);

		op_tasks_apply(rig->tasks, &sideband);
		const struct op_process *process = op_map_get(&rig->tasks->processes, sideband.pid);

		assert_non_null(early);
		assert_ptr_equal(process->interpreters->rights, early);
		op_rights_record_put(early);
	}
}

static void what_took_the_path_is_not_the_file(void **state)
{
	AUTO_COPY struct copy copy = make_copy(state);
	AUTO_COPY struct copy other = make_copy(state);

	assert_int_equal(rename(other.path, copy.path), 0);
	copy.sideband.time = op_now();
	assert_null(map_copy(*state, &copy)->file);
	remove_copy(&copy);
	assert_int_equal(mkfifo(copy.path, 0600), 0);
	assert_null(map_copy(*state, &copy)->file);
	assert_string_equal(rig_symbol_at(*state, NO_SUCH_PID, copy.main), "[unknown]");
}

static void a_file_rewritten_before_it_is_pinned_has_no_names(void **state)
{
	AUTO_COPY struct copy copy = make_copy(state);

	rewrite(&copy);
	assert_null(map_copy(*state, &copy)->file);
}

static void a_file_rewritten_after_it_is_pinned_is_another_file(void **state)
{
	AUTO_COPY struct copy copy = make_copy(state);
	struct rig *rig = *state;

	assert_non_null(map_copy(rig, &copy)->file);
	rewrite(&copy);
	copy.sideband.pid = copy.sideband.tid = NO_SUCH_PID + 1;
	copy.sideband.time = op_now();
	map_copy(rig, &copy);
	assert_string_equal(rig_symbol_at(rig, NO_SUCH_PID + 1, copy.main), "main");
	assert_string_equal(rig_symbol_at(rig, NO_SUCH_PID, copy.main), "[unknown]");
	assert_int_equal(rig->name.cause, OP_CAUSE_FILE_REWRITTEN);
}

static void old_pins_are_released_and_the_file_is_found_again(void **state)
{
	struct rig *rig = *state;

	rig->symbolizer->pin_age_ns = 20 * NS_PER_MS;
	AUTO_COPY struct copy copy = make_copy(state);

	assert_non_null(map_copy(rig, &copy)->file);
	EVENTUALLY(!count_pins(rig));
	assert_string_equal(rig_symbol_at(rig, NO_SUCH_PID, copy.main), "main");
}

static void pins_are_capped(void **state)
{
	struct rig *rig = *state;
	const uint32_t pid = self();

	rig->symbolizer->pins_max = 1;
	rig_start(state, (struct op_tasks_options){ 0 });
	assert_int_equal(op_tasks_scan_proc(rig->tasks, &pid, 1, NULL), 0);
	assert_string_equal(rig_symbol_at(rig, pid, in_main), "main");
	assert_int_equal(count_pins(rig), 1);
}

static void indexes_are_capped(void **state)
{
	struct rig *rig = *state;

	rig->symbolizer->index_bytes_max = 100;
	rig_start(state, (struct op_tasks_options){ 0 });
	assert_string_equal(rig_symbol_at(rig, self(), in_main), "[unknown]");
	assert_int_equal(rig->name.cause, OP_CAUSE_INDEX_BUDGET);
}

static void a_recording_gets_names_by_build_id_or_else_by_inode(void **state)
{
	AUTO_COPY struct copy copy = make_copy(state);
	struct rig *rig = *state;

	rig_symbol_at(rig, self(), in_main);
	const struct op_build_id id = op_image_build_id(rig->trace.frames[0].image);

	/* This recording is older than the file. */
	rig_start(state, (struct op_tasks_options){ .replay = true });
	map_copy(rig, &copy);
	assert_string_equal(rig_symbol_at(rig, NO_SUCH_PID, copy.main), "[unknown]");
	rig_start(state,
	          (struct op_tasks_options){ .replay = true, .recording_saved = UINT64_MAX });
	map_copy(rig, &copy);
	assert_string_equal(rig_symbol_at(rig, NO_SUCH_PID, copy.main), "main");
	copy.sideband.map.inode++;
	map_copy(rig, &copy);
	assert_string_equal(rig_symbol_at(rig, NO_SUCH_PID, copy.main), "[unknown]");
	copy.sideband.map.build_id = id;
	map_copy(rig, &copy);
	assert_string_equal(rig_symbol_at(rig, NO_SUCH_PID, copy.main), "main");
	copy.sideband.map.build_id.bytes[3] ^= 1;
	map_copy(rig, &copy);
	assert_string_equal(rig_symbol_at(rig, NO_SUCH_PID, copy.main), "[unknown]");
	assert_int_equal(rig->name.cause, OP_CAUSE_BUILD_ID_UNMATCHED);
}

int with_a_value[4] = { 1 };
char all_zeroes[MIB];

static const char *data_name(struct rig *rig, const void *address)
{
	const struct op_sample sample = { .pid = self(),
		                          .pc = in_main,
		                          .sections = ACCESS((uintptr_t)address) };

	assert_int_equal(rig_sample(rig, sample), 0);
	return rig_name(rig, op_tasks_locate_data(rig->tasks, &sample));
}

static void data_addresses_have_names(void **state)
{
	struct rig *rig = rig_start(state, (struct op_tasks_options){ .data_maps = true });
	AUTO_FREE char *large = malloc(8 * MIB);

	assert_string_equal(data_name(rig, &with_a_value[2]), "with_a_value");
	assert_string_equal(data_name(rig, &all_zeroes[MIB - 1]), "all_zeroes");
	assert_string_equal(data_name(rig, __builtin_frame_address(0)), "[stack]");
	assert_string_equal(data_name(rig, large), "[anon]");
	assert_string_equal(data_name(rig, NULL), "[unknown]");
}

static void read_kallsyms(struct op_kallsyms *table)
{
	AUTO_TEXT struct op_text text = { 0 };

	op_read_file(AT_FDCWD, "/proc/kallsyms", SIZE_MAX, &text);
	assert_true(op_kallsyms_add(table, &(struct op_cursor){ (uint8_t *)text.data, text.size }));
	op_text_free(&text);
	if (!table->lock_end) {
		op_kallsyms_free(table);
		print_message("needs the addresses in /proc/kallsyms\n");
		skip();
	}
}

static void both_sources_of_kernel_names_agree(void **state)
{
	CLEANUP(op_kallsyms_free) struct op_kallsyms table = { 0 };
	struct rig *rig = rig_start(state, (struct op_tasks_options){ 0 });

	read_kallsyms(&table);
	for (int pass = 0; pass < 2; pass++) {
		const struct op_kallsym *symbolizer = table.symbols.items;

		for (size_t i = 1; i + 1 < table.symbols.count; i += 97) {
			const struct op_frame frame = { rig->tasks->kernel,
				                        symbolizer[i].address + 1,
				                        OP_FRAME_RETURN };
			char name[OP_KERNEL_NAME_MAX];

			snprintf(name, sizeof(name),
			         symbolizer[i].is_namesake ? "%s (+0x%llx)" : "%s",
			         op_kallsym_name(&table, &symbolizer[i]),
			         (unsigned long long)(symbolizer[i].address - table.text_start));
			if (symbolizer[i].address < table.text_end &&
			    symbolizer[i - 1].address < symbolizer[i].address &&
			    symbolizer[i + 1].address > symbolizer[i].address)
				assert_string_equal(rig_name(rig, frame), name);
		}
		op_kernel_forgo_queries(rig->symbolizer->kernel);
	}
}

static void time_in_a_lock_can_be_charged_to_its_caller(void **state)
{
	CLEANUP(op_kallsyms_free) struct op_kallsyms table = { 0 };

	read_kallsyms(&table);
	const uint64_t chain[] = { PERF_CONTEXT_KERNEL, table.lock_start, table.lock_end - 1,
		                   table.text_start + 64 };
	const struct op_sample sample = { .pc = chain[1],
		                          .flags = OP_SAMPLE_KERNEL,
		                          .capture = { chain, .chain_count = ARRAY_SIZE(chain) } };

	for (int charge = 0; charge < 2; charge++) {
		struct rig *rig =
			rig_start(state, (struct op_tasks_options){ .skip_spinlocks = charge });

		assert_int_equal(rig_sample(rig, sample), 0);
		assert_int_equal(rig->trace.frames[0].offset, chain[charge ? 3 : 1]);
	}
}

struct gate {
	struct op_work job;
	sem_t *wait;
	atomic_int *ended;
};

static void pass_gate(struct op_work *job, bool cancelled)
{
	const struct gate *gate = CONTAINER_OF(job, struct gate, job);

	if (gate->wait && !cancelled)
		sem_wait(gate->wait);
	++*gate->ended;
}

static void stalled_jobs_hold_up_neither_others_nor_the_end(void **state)
{
	struct rig *rig = *state;
	struct gate stalled[100];
	atomic_int ended = 0;
	atomic_int others = 0;
	struct gate other = { { pass_gate }, NULL, &others };
	sem_t wait;

	sem_init(&wait, 0, 0);
	for (size_t i = 0; i < ARRAY_SIZE(stalled); i++) {
		stalled[i] = (struct gate){ { pass_gate }, &wait, &ended };
		assert_true(op_workqueue_submit(rig->symbolizer->workqueue, 1, &stalled[i].job));
	}
	assert_true(op_workqueue_submit(rig->symbolizer->workqueue, 2, &other.job));
	EVENTUALLY(atomic_load(&others));
	assert_int_equal(ended, 0);
	struct op_symbolizer *symbolizer = op_symbolizer_get(rig->symbolizer);

	op_symbolizer_free(TAKE(rig->symbolizer));
	assert_in_range(ended, 90, 99);
	for (size_t i = 0; i < ARRAY_SIZE(stalled); i++)
		sem_post(&wait);
	EVENTUALLY(symbolizer->ref.owners == 1);
	assert_int_equal(ended, ARRAY_SIZE(stalled));
	op_ref_put(&symbolizer->ref);
}

static NOINLINE void note_caller(void)
{
	in_main = (uintptr_t)__builtin_return_address(0);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		RIG_TEST(an_older_process_is_read_from_proc),
		RIG_TEST(an_unknown_process_is_read_at_its_first_sample),
		RIG_TEST(a_later_process_with_the_pid_is_not_taken_for_it),
		RIG_TEST(after_lost_records_processes_are_read_again),
		RIG_TEST(a_proc_read_does_not_undo_a_later_record),
		RIG_TEST(only_scanned_processes_and_their_children_are_followed),
		RIG_TEST(an_exit_that_went_unseen_is_found_out),
		RIG_TEST(a_pinned_file_outlives_its_path),
		RIG_TEST(a_pinned_interpreter_keeps_the_rights_that_were_read_early),
		RIG_TEST(what_took_the_path_is_not_the_file),
		RIG_TEST(a_file_rewritten_before_it_is_pinned_has_no_names),
		RIG_TEST(a_file_rewritten_after_it_is_pinned_is_another_file),
		RIG_TEST(old_pins_are_released_and_the_file_is_found_again),
		RIG_TEST(pins_are_capped),
		RIG_TEST(indexes_are_capped),
		RIG_TEST(a_recording_gets_names_by_build_id_or_else_by_inode),
		RIG_TEST(data_addresses_have_names),
		RIG_TEST(both_sources_of_kernel_names_agree),
		RIG_TEST(time_in_a_lock_can_be_charged_to_its_caller),
		RIG_TEST(stalled_jobs_hold_up_neither_others_nor_the_end),
	};

	note_caller();
	return cmocka_run_group_tests(tests, NULL, NULL);
}
