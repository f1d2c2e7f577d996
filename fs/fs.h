/* One mount. All of it belongs to the request loop, except `jobs`. */
#pragma once

#include "base/table.h"
#include "fs/tree.h"

enum {
	OP_VISITOR_QUOTAS = 16
};

struct op_fs {
	const struct op_personality *personality;
	struct op_machine *machine;
	struct op_settings defaults;

	struct op_instance_dir *top;
	OP_VECTOR(struct op_instance_dir *)
	instance_dirs; /* by rising serial; the top is the first */
	struct op_map instance_dir_by_serial;
	uint32_t next_serial;
	struct op_map narrowed_dirs; /* by serial */
	uint64_t last_narrowing;

	struct op_caller daemon; /* filled in when it is first needed */

	/* By uid, for requests that no instance pays for, and that are not the mounting user's. */
	struct op_request_quota visitors[OP_VISITOR_QUOTAS];
	TAILQ_HEAD(, op_request_quota) throttled; /* those with deferred requests */
	struct op_map deferred;                   /* those requests, by FUSE's unique id */
	/* The quota that the loop's current work is charged to, or NULL. */
	struct op_request_quota *payer;
	uint64_t payer_since; /* on the loop's CPU clock */

	struct op_map handles; /* open files; those still open at unmount get no release */
	struct op_request *parked;
	atomic_uint jobs;
	uint64_t sweep_at; /* deadline of the next sweep; each sweep resets it */
	bool sweep_due;    /* a parked request may be able to go on */
	bool answering;    /* FUSE_INIT has arrived */
	bool closing;
};

/* `model` and `recording` may be NULL. Call it before any thread starts. */
int op_fs_new(struct op_fs **fs, const struct op_personality *personality, const char *model,
              const char *recording, struct op_error *err);
/* Ends every run. False if a thread is stuck, as on a stalled filesystem, and nothing was freed. */
bool op_fs_free(struct op_fs *fs);

static inline void op_fs_sweep_by(struct op_fs *fs, uint64_t time)
{
	fs->sweep_at = MIN(fs->sweep_at, time);
}

/* Returns a confined instance's quota, which covers requests for its files from anyone; or NULL. */
struct op_request_quota *op_node_quota(const struct op_node *node);
/*
 * Charges the loop's CPU time so far to the last payer, and from now on to this one, or to nobody.
 */
void op_fs_set_payer(struct op_fs *fs, struct op_request_quota *payer);
