/* An instance's directory: its name, its open files, and its cache of generated files. */
#pragma once

#include <semaphore.h>

#include "fs/caller.h"
#include "fs/request_quota.h"
#include "profiler/instance.h"
#include "report/stream/cookies.h"

enum {
	OP_INSTANCE_DIR_NAME_MAX = 64,
	OP_MAX_INSTANCES = 1024,
};

struct op_fs;

/* A generated file. It does not change once it has been made. */
struct op_content {
	struct op_ref ref;
	struct op_text text;
	uint64_t inode;
	uint64_t version; /* the version of the state that it shows; 0 if that was changing */
	uint64_t made_at;
	uint32_t readers; /* open handles; only the request loop uses this */
};

/* How many bytes a reader would get from `buffer`, once the run has ended. */
struct op_buffer_size {
	uint64_t bytes;
	uint64_t version;     /* of the instance */
	uint64_t first;       /* the number of the first sample that was counted */
	uint64_t measured_at; /* 0: never */
};

struct op_instance_dir {
	/* A job may hold a reference after rmdir, and use these six fields from its own thread. */
	struct op_ref ref;
	struct op_cookies *cookies;
	sem_t renders; /* reports that may be made at once */
	atomic_uint jobs;
	atomic_uint source_readers;
	struct op_request_quota quota;

	struct op_instance *instance; /* NULL once it has been removed */
	uint32_t serial;              /* never used again */
	char name[OP_INSTANCE_DIR_NAME_MAX + 1];
	struct op_caller maker; /* who made the instance, by mkdir */
	int maker_pidfd;        /* of a temporary instance, which goes when its maker has; or -1 */
	struct op_handle *reader; /* of `buffer` */
	struct op_buffer_size buffer_size;
	uint64_t written_at; /* when one of its settings was last written */
	uint32_t open_files;
	size_t open_bytes;
	uint64_t cookie_epoch;
	uint64_t handle_epoch; /* files that were opened before it have been revoked */
	uint64_t kept_version;
	OP_VECTOR(struct op_content *) kept; /* oldest first */
	OP_VECTOR(struct op_narrowed_dir *) narrowed_dirs;
};

/* The first directory added is the top, and its name is "". */
int op_instance_dir_add(struct op_fs *fs, const char *name, struct op_error *err);
struct op_instance_dir *op_instance_dir_named(const struct op_fs *fs, const char *name);
/* It must have no active run. */
void op_instance_dir_remove(struct op_fs *fs, struct op_instance_dir *instance_dir);
/* Stops the temporary instances whose makers have exited, and removes those that are unused. */
void op_instance_dirs_reap(struct op_fs *fs);
void op_instance_dir_update(struct op_instance_dir *instance_dir);

/* False while `cookies` may still hold paths from before a confinement. */
static inline bool op_instance_dir_has_cookies(const struct op_instance_dir *instance_dir)
{
	return instance_dir->cookie_epoch == instance_dir->instance->epoch;
}

/* Open files, jobs or blocked reads that it may have at once. */
uint32_t op_instance_dir_max_open(const struct op_instance_dir *instance_dir);

/* Both accept NULL. */
struct op_content *op_content_get(struct op_content *content);
void op_content_put(struct op_content *content);
struct op_content *op_content_new(void);

/* Returns a file's latest cached content, whatever its version; or NULL. */
struct op_content *op_instance_dir_kept(const struct op_instance_dir *instance_dir, uint64_t inode);
void op_instance_dir_keep(struct op_instance_dir *instance_dir, struct op_content *content);
