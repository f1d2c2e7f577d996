#include "fs/asker.h"

#include <fcntl.h>
#include <stdio.h>

#include "base/thread.h"
#include "fs/instance_dir.h"
#include "proc/rights.h"
#include "proc/source_file.h"

#define WAIT_NS (5 * NS_PER_SEC)

enum {
	MAX_STALLED = 4, /* threads of one instance */
};

static const char unknown_asker[] = "is not read: the daemon cannot take on your rights";

/* Shared with the thread, which a stalled filesystem may keep for ever. */
struct reading {
	struct op_ref ref;
	struct op_asker asker;
	pthread_mutex_t lock;
	pthread_cond_t ended;
	bool done;
	bool out_of_memory;
	const char *problem; /* of all the files */
	int root;
	int cwd;
	struct op_arena paths;
	size_t count;
	struct op_source_file files[];
};

/* Returns why no file can be read, or NULL. */
static const char *become_asker(struct reading *reading)
{
	CLEANUP(op_rights_free) struct op_rights rights = { 0 };
	char path[32];

	snprintf(path, sizeof(path), "/proc/%d", reading->asker.thread);
	AUTO_CLOSE int proc = open(path, O_PATH | O_DIRECTORY | O_CLOEXEC);

	if (proc < 0)
		return unknown_asker;
	if (op_has_stricter_label(proc))
		return "is not read: a security module confines you; save pprof and use opfs "
		       "report";
	reading->root = openat(proc, "root", O_PATH | O_CLOEXEC);
	reading->cwd = openat(proc, "cwd", O_PATH | O_CLOEXEC);
	const bool became = reading->root >= 0 && reading->cwd >= 0 &&
	                    op_rights_read(proc, &rights) && rights.uid == reading->asker.uid &&
	                    rights.gid == reading->asker.gid && op_rights_take(&rights);

	return became ? NULL : unknown_asker;
}

static void release(struct op_ref *ref)
{
	struct reading *reading = CONTAINER_OF(ref, struct reading, ref);

	for (size_t i = 0; i < reading->count; i++)
		op_text_free(&reading->files[i].text);
	op_arena_free(&reading->paths);
	reading->asker.instance_dir->source_readers--;
	op_ref_put(&reading->asker.instance_dir->ref);
	pthread_cond_destroy(&reading->ended);
	pthread_mutex_destroy(&reading->lock);
	free(reading);
}

static void *read_as_asker(void *argument)
{
	struct reading *reading = argument;

	op_thread_name("source");
	reading->problem = become_asker(reading);
	reading->out_of_memory =
		!reading->problem &&
		!op_source_files_read(reading->root, reading->cwd, reading->asker.max_bytes,
	                              reading->files, reading->count);
	op_close(&reading->root);
	op_close(&reading->cwd);
	pthread_mutex_lock(&reading->lock);
	reading->done = true;
	pthread_cond_signal(&reading->ended);
	pthread_mutex_unlock(&reading->lock);
	op_ref_put(&reading->ref);
	return NULL;
}

static struct reading *reading_new(const struct op_asker *asker, const struct op_source_file *files,
                                   size_t count)
{
	struct reading *reading = calloc(1, sizeof(*reading) + count * sizeof(*files));

	if (!reading)
		return NULL;
	op_ref_init(&reading->ref, release);
	pthread_mutex_init(&reading->lock, NULL);
	pthread_cond_init(&reading->ended, NULL);
	reading->asker = *asker;
	reading->root = reading->cwd = -1;
	reading->count = count;
	op_ref_get(&asker->instance_dir->ref);
	asker->instance_dir->source_readers++;
	for (size_t i = 0; i < count; i++) {
		reading->files[i].named_by = files[i].named_by;
		reading->files[i].path = op_arena_string(&reading->paths, files[i].path);
		if (!reading->files[i].path) {
			op_ref_put(&reading->ref);
			return NULL;
		}
	}
	return reading;
}

/* Returns why no file was read, or NULL. */
static const char *run_thread(struct reading *reading)
{
	static const char stalled[] = "is not read: a filesystem does not answer";
	const uint64_t deadline = op_now() + WAIT_NS;
	pthread_t thread;

	if (reading->asker.instance_dir->source_readers > MAX_STALLED)
		return stalled;
	op_ref_get(&reading->ref);
	if (op_thread_start(&thread, read_as_asker, reading, NULL) < 0) {
		op_ref_put(&reading->ref);
		return "is not read: no thread could be started";
	}
	pthread_detach(thread);
	LOCKED(&reading->lock);

	while (!reading->done && op_cond_wait_until(&reading->ended, &reading->lock, deadline))
		continue;
	return reading->done ? reading->problem : stalled;
}

bool op_asker_read(struct op_source_reader *reader, struct op_source_file *files, size_t count)
{
	struct reading *reading =
		reading_new(CONTAINER_OF(reader, struct op_asker, reader), files, count);

	if (!reading)
		return false;
	const char *problem = run_thread(reading);
	const bool succeeded = problem || !reading->out_of_memory;

	for (size_t i = 0; i < count; i++) {
		files[i].problem = problem ?: reading->files[i].problem;
		if (problem)
			continue;
		files[i].modified_ns = reading->files[i].modified_ns;
		files[i].changed_ns = reading->files[i].changed_ns;
		files[i].text = reading->files[i].text;
		reading->files[i].text = (struct op_text){ 0 };
	}
	op_ref_put(&reading->ref);
	return succeeded;
}
