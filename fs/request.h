/*
 * Requests, and the jobs that do their waiting. The loop never waits: a request that cannot be
 * answered now is parked, and its step is called again whenever something has happened.
 */
#pragma once

#define FUSE_USE_VERSION 35
#include <fuse_lowlevel.h>

#include "fs/fs.h"

/* An open file. */
struct op_handle {
	struct op_node node; /* holds a reference to its instance_dir */
	uint64_t epoch;      /* of the instance, when it was opened */
	bool revoked;        /* it holds only its instance_dir, which may have been removed */
	struct fuse_pollhandle *waiter; /* notified when its instance_dir's reader is ready */
	struct op_content *content;
	struct op_writer *writer;
	struct op_buffer_reader *reader;
	struct op_word_reader *word_reader;
};

/* Work for a thread of its own, embedded in whatever it needs. It must not touch the instance. */
struct op_fs_job {
	struct op_ref ref;
	void (*work)(struct op_fs_job *job);
	struct op_fs *fs;
	struct op_instance_dir *instance_dir;
	struct op_request_quota *quota; /* the instance_dir's, if the work is charged to it */
	bool is_report; /* it takes one of the instance_dir's `renders` while it works */
	atomic_bool done;
	int result;
	struct op_error err;
};

struct op_request {
	fuse_req_t req;
	struct op_node node; /* holds a reference to its instance_dir */
	struct op_handle *handle;
	struct fuse_file_info info;
	size_t size;
	off_t offset;
	const char *data; /* of a write; only until its first step returns */
	uint64_t epoch;

	op_step *step;
	bool blocks;        /* it may wait for ever, so a signal ends it at once */
	bool outlasts_stop; /* its step answers it if op_request_is_stopping */
	uint64_t interrupted_at;
	uint64_t wake_at; /* if not 0, its step is called again by then */
	struct op_request *next;

	/* For its steps; the first two are released when it is answered. */
	struct op_fs_job *job;
	struct op_run *run;
	uint64_t ticket;
	bool on; /* the switch that was written to an action */
};

/* `info` may be NULL. Returns NULL, having answered, if the file has gone or memory has run out. */
struct op_request *op_request_new(fuse_req_t req, fuse_ino_t inode,
                                  const struct fuse_file_info *info);
/* Takes over the request. */
void op_request_run(struct op_request *request, op_step *step);
/* Goes on with another step: `return op_request_then(request, next);`. */
bool op_request_then(struct op_request *request, op_step *step);

/* For one that has been interrupted: see op_thread_is_only_stopped. */
bool op_request_is_stopping(const struct op_request *request);

/* Steps every parked request. Returns the time at which to sweep again at the latest. */
uint64_t op_requests_sweep(struct op_fs *fs);
/* Whether a write to one of the instance's files has yet to be answered. */
bool op_requests_has_write(const struct op_fs *fs, const struct op_instance_dir *instance_dir);
void op_requests_abort(struct op_fs *fs, int code);

/* These reply, and return true. */
bool op_reply_error(struct op_request *request, int code);
/* Also puts a line in `error`. */
bool op_reply_refusal(struct op_request *request, const struct op_error *cause);
/* The node's attributes. */
bool op_reply_size(struct op_request *request, size_t size);
/*
 * Replies with the range of a whole file that a read asks for. Only a `stable` one may go through
 * the cache.
 */
bool op_reply_range(struct op_request *request, const struct op_text *text, bool stable);
/* Takes over the handle. A stream has no position. */
bool op_reply_open(struct op_request *request, struct op_handle *handle, bool is_stream);

struct stat op_node_stat(const struct op_node *node, size_t size);

/*
 * For the file that the request opens. Returns NULL, having answered, if there is no room for it.
 */
struct op_handle *op_handle_new(struct op_request *request);
/* Calls the file's `release`. */
void op_handle_free(struct op_handle *handle);
/* Frees what an instance's stale handles hold, and stops counting them against its limits. */
void op_handles_revoke(struct op_fs *fs, struct op_instance_dir *instance_dir);

/*
 * Starts `work` on a job that is zeroed but for its own fields. `release` frees the whole of it,
 * on any thread. The caller holds one reference, whatever the result.
 */
int op_fs_job_start(struct op_fs_job *job, const struct op_node *node,
                    void (*work)(struct op_fs_job *), void (*release)(struct op_ref *),
                    struct op_error *err);
/* Accepts NULL. */
void op_fs_job_put(struct op_fs_job *job);
