#include "fs/dispatch.h"

#include <linux/fuse.h>
#include <signal.h>

#include "base/file.h"
#include "fs/access.h"

/* More than any file takes, so a longer write is refused all the same, and need not be kept. */
#define MAX_DEFERRED_WRITE_BYTES (128 * KIB)

struct interrupt_message {
	struct fuse_in_header header;
	struct fuse_interrupt_in target;
};

struct write_message {
	struct fuse_in_header header;
	struct fuse_write_in write;
};

struct op_deferred {
	STAILQ_ENTRY(op_deferred) link;
	struct interrupt_message interrupt; /* zeroes until one has come for it */
	_Alignas(8) uint8_t message[];
};

/* These release something or need no reply, and mostly carry no caller. */
static bool is_exempt(const struct fuse_in_header *header)
{
	return header->opcode == FUSE_RELEASE || header->opcode == FUSE_RELEASEDIR ||
	       header->opcode == FUSE_FORGET || header->opcode == FUSE_BATCH_FORGET;
}

/*
 * A link may lead one of the daemon's threads into its own mount. Even a stat of a report makes
 * it, and the report may wait for that very thread.
 */
static bool is_own_request(const struct fuse_in_header *header, const struct op_node *node)
{
	return (header->opcode == FUSE_GETATTR || header->opcode == FUSE_OPEN) &&
	       S_ISREG(node->file->ops->mode) && tgkill(getpid(), (pid_t)header->pid, 0) == 0;
}

/* Whose quota a request is charged to, and whether it is refused. */
struct verdict {
	struct op_request_quota *payer; /* or NULL */
	int error;
};

static struct verdict judge(struct op_fs *fs, const struct fuse_in_header *header)
{
	struct verdict verdict = { 0 };
	struct op_node node;
	const bool exists = op_node_of_inode(fs, header->nodeid, &node);

	if (!header->nodeid)
		return verdict;
	if (exists && is_own_request(header, &node))
		verdict.error = -EDEADLK;
	else if (exists && !is_exempt(header) && header->opcode != FUSE_FLUSH)
		verdict.error = op_access_check(&node, (pid_t)header->pid, header->uid,
		                                header->opcode == FUSE_GETATTR ||
		                                        header->opcode == FUSE_STATFS);
	if (exists)
		verdict.payer = op_node_quota(&node);

	/* Anyone may pass through the top, and a bind mount outlives its instance. */
	if (!exists || verdict.error ||
	    (node.instance_dir == fs->top && S_ISDIR(node.file->ops->mode) && header->uid != 0 &&
	     header->uid != fs->top->instance->limits.owner.uid))
		verdict.payer = &fs->visitors[header->uid % ARRAY_SIZE(fs->visitors)];
	return verdict;
}

static void process(struct fuse_session *session, void *message)
{
	const struct fuse_in_header *header = message;

	fuse_session_process_buf(session,
	                         &(struct fuse_buf){ .size = header->len, .mem = message });
}

static void refuse(struct fuse_session *session, const struct fuse_in_header *header, int error)
{
	const struct fuse_out_header reply = { sizeof(reply), error, header->unique };

	op_write_all(fuse_session_fd(session), &reply, sizeof(reply));
}

static void serve(struct fuse_session *session, void *message, struct verdict verdict)
{
	if (verdict.error)
		refuse(session, message, verdict.error);
	else
		process(session, message);
}

static bool defer(struct op_fs *fs, struct op_request_quota *quota,
                  const struct fuse_in_header *header)
{
	const bool is_cut = header->opcode == FUSE_WRITE &&
	                    header->len > sizeof(struct write_message) + MAX_DEFERRED_WRITE_BYTES;
	const size_t size =
		is_cut ? sizeof(struct write_message) + MAX_DEFERRED_WRITE_BYTES : header->len;
	struct op_deferred *deferred = calloc(1, sizeof(*deferred) + size);

	if (!deferred || !op_map_put(&fs->deferred, header->unique, deferred)) {
		free(deferred);
		return false;
	}
	memcpy(deferred->message, header, size);
	if (is_cut) {
		struct write_message *cut = (struct write_message *)deferred->message;

		cut->header.len = (uint32_t)size;
		cut->write.size = MAX_DEFERRED_WRITE_BYTES;
	}
	if (STAILQ_EMPTY(&quota->deferred)) {
		op_ref_get(quota->owner);
		TAILQ_INSERT_TAIL(&fs->throttled, quota, link);
	}
	STAILQ_INSERT_TAIL(&quota->deferred, deferred, link);
	return true;
}

/* libfuse would send an interrupt for a request that it has not seen back to the kernel. */
static bool keep_interrupt(struct op_fs *fs, const struct interrupt_message *interrupt)
{
	struct op_deferred *deferred = op_map_get(&fs->deferred, interrupt->target.unique);

	if (deferred)
		deferred->interrupt = *interrupt;
	return deferred;
}

void op_dispatch(struct op_fs *fs, struct fuse_session *session, const struct fuse_buf *message)
{
	/* Splicing is off, so the message is in memory. */
	const struct fuse_in_header *header = message->mem;

	if (header->opcode == FUSE_INTERRUPT && keep_interrupt(fs, message->mem))
		return;

	const struct verdict verdict = judge(fs, header);
	struct op_request_quota *quota = verdict.payer;

	op_fs_set_payer(fs, quota);

	const bool must_wait =
		quota && !is_exempt(header) &&
		(!STAILQ_EMPTY(&quota->deferred) || op_request_quota_ready_at(quota) > op_now());

	if (!must_wait || !defer(fs, quota, header))
		serve(session, message->mem, verdict);
}

static struct op_request_quota *first_due(const struct op_fs *fs)
{
	struct op_request_quota *first = NULL;
	struct op_request_quota *quota;

	TAILQ_FOREACH(quota, &fs->throttled, link)
	if (!first || op_request_quota_ready_at(quota) < op_request_quota_ready_at(first))
		first = quota;
	return first;
}

uint64_t op_dispatch_due_at(const struct op_fs *fs)
{
	const struct op_request_quota *quota = first_due(fs);

	return quota ? op_request_quota_ready_at(quota) : UINT64_MAX;
}

/* May free the quota. */
static struct op_deferred *take_deferred(struct op_fs *fs, struct op_request_quota *quota)
{
	struct op_deferred *deferred = STAILQ_FIRST(&quota->deferred);

	op_map_remove(&fs->deferred, ((const struct fuse_in_header *)deferred->message)->unique);
	STAILQ_REMOVE_HEAD(&quota->deferred, link);
	if (STAILQ_EMPTY(&quota->deferred)) {
		TAILQ_REMOVE(&fs->throttled, quota, link);
		op_ref_put(quota->owner);
	}
	return deferred;
}

void op_dispatch_deferred(struct op_fs *fs, struct fuse_session *session)
{
	struct op_request_quota *quota = first_due(fs);

	if (!quota || op_request_quota_ready_at(quota) > op_now())
		return;
	op_fs_set_payer(fs, quota);

	AUTO_FREE struct op_deferred *deferred = take_deferred(fs, quota);
	/* The instance may have changed or gone meanwhile. */
	const struct verdict verdict = judge(fs, (const struct fuse_in_header *)deferred->message);

	/* libfuse keeps an interrupt that comes just before its request. */
	if (deferred->interrupt.header.len && !verdict.error)
		process(session, &deferred->interrupt);
	serve(session, deferred->message, verdict);
}

void op_dispatch_free(struct op_fs *fs)
{
	for (struct op_request_quota *quota; (quota = first_due(fs));)
		free(take_deferred(fs, quota));
	op_map_free(&fs->deferred);
	op_fs_set_payer(fs, NULL);
}
