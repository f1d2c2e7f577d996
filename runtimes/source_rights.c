#include "runtimes/source_rights.h"

#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>

#include "base/thread.h"
#include "proc/rights.h"
#include "proc/source_file.h"
#include "proc/task.h"
#include "symbols/async.h"

enum {
	QUEUE_RECORD = 1 << 16, /* of its own, as it races with the process's exit */
	GROUPS_MAX = 1024,      /* of a record, which no budget pays for */
	UNASSIGNED_ID = 65535,
};

static const uint64_t record_wait_ns = NS_PER_SEC;

struct op_rights_record {
	struct op_async async;
	struct op_source_owner owner;
	struct op_rights rights;
	bool usable;
};

struct opening {
	const struct op_rights *rights;
	int root;
	int cwd;
	const char *path;
	struct stat *status;
	int result;
};

static int open_proc(const struct op_source_owner *owner)
{
	char path[32];

	snprintf(path, sizeof(path), "/proc/%" PRIu32, owner->pid);
	return open(path, O_PATH | O_DIRECTORY | O_CLOEXEC);
}

/* Asked last, so that neither a reused pid nor an exec of a setuid program can lend its rights. */
static bool is_still_owner(int proc, const struct op_source_owner *owner)
{
	CLEANUP(op_proc_free) struct op_proc process = { 0 };
	struct stat status;
	char name[64];

	snprintf(name, sizeof(name), "map_files/%" PRIx64 "-%" PRIx64, owner->start, owner->end);
	return op_proc_read(&process, owner->pid, 0) == 0 && process.started <= owner->time &&
	       fstatat(proc, name, &status, AT_SYMLINK_NOFOLLOW) == 0;
}

/* No root is kept open, so a record serves only where the daemon's own is the same. */
static void record_rights(struct op_async *async)
{
	struct op_rights_record *record = CONTAINER_OF(async, struct op_rights_record, async);
	AUTO_CLOSE int proc = open_proc(&record->owner);
	struct op_rights rights = { 0 };

	record->usable = proc >= 0 && op_rights_read(proc, &rights) &&
	                 rights.groups.count <= GROUPS_MAX && op_proc_shares(proc, "root") &&
	                 op_proc_shares(proc, "ns/mnt") && !op_has_stricter_label(proc) &&
	                 is_still_owner(proc, &record->owner);
	if (record->usable && !rights.may_change) {
		record->rights = rights;
		record->rights.capabilities = 0;
		return;
	}
	/* It may have become anyone since, as a server's worker does. */
	record->rights = (struct op_rights){ UNASSIGNED_ID, UNASSIGNED_ID };
	op_rights_free(&rights);
}

static void clear_record(struct op_async *async)
{
	op_rights_free(&CONTAINER_OF(async, struct op_rights_record, async)->rights);
}

struct op_rights_record *op_rights_record_request(struct op_symbolizer *symbolizer,
                                                  struct op_source_owner owner)
{
	struct op_rights_record *record = calloc(1, sizeof(*record));

	if (!record)
		return NULL;
	record->async = (struct op_async){ .work = record_rights, .clear = clear_record };
	record->owner = owner;
	op_async_send(&record->async, symbolizer, op_queue_key(OP_QUEUE_PROC, QUEUE_RECORD));
	return record;
}

struct op_rights_record *op_rights_record_get(struct op_rights_record *record)
{
	if (record)
		op_ref_get(&record->async.ref);
	return record;
}

void op_rights_record_put(struct op_rights_record *record)
{
	if (record)
		op_async_put(&record->async);
}

static void *open_on_own_thread(void *argument)
{
	struct opening *opening = argument;

	if (op_rights_take(opening->rights))
		opening->result = op_source_file_open(opening->root, opening->cwd, opening->path,
		                                      opening->status);
	return NULL;
}

static int open_with(const struct op_rights *rights, int root, int cwd, const char *path,
                     struct stat *status)
{
	struct opening opening = { rights, root, cwd, path, status, -EPERM };
	pthread_t thread;

	if (op_thread_start(&thread, open_on_own_thread, &opening, NULL) == 0)
		pthread_join(thread, NULL);
	return opening.result;
}

static int open_by_record(struct op_rights_record *record, const char *path, struct stat *status)
{
	if (!record || !op_async_wait(&record->async, op_now() + record_wait_ns) || !record->usable)
		return -ESRCH;
	AUTO_CLOSE int root = open("/", O_PATH | O_CLOEXEC);

	return open_with(&record->rights, root, -1, path, status);
}

int op_source_open_as(const struct op_source_owner *owner, struct op_rights_record *record,
                      const char *path, struct stat *status)
{
	CLEANUP(op_rights_free) struct op_rights rights = { 0 };
	AUTO_CLOSE int proc = open_proc(owner);
	AUTO_CLOSE int root = proc < 0 ? -1 : openat(proc, "root", O_PATH | O_CLOEXEC);
	AUTO_CLOSE int cwd = proc < 0 ? -1 : openat(proc, "cwd", O_PATH | O_CLOEXEC);
	const bool labelled = root >= 0 && op_has_stricter_label(proc);

	if (root < 0 || !op_rights_read(proc, &rights) || !is_still_owner(proc, owner))
		return open_by_record(record, path, status);
	return labelled ? -EACCES : open_with(&rights, root, cwd, path, status);
}
