/* A task's rights to files, for a thread to take on. `proc` is the task's directory in /proc. */
#pragma once

#include <sys/types.h>

#include "base/vector.h"

struct op_rights {
	uid_t uid;
	gid_t gid;
	OP_VECTOR(gid_t) groups;
	uint32_t capabilities; /* those of the first word that let it read files */
	bool may_change;       /* the task can give itself other ids */
};

/* Fills in zeroed `rights`, which are to be freed even if it fails. */
bool op_rights_read(int proc, struct op_rights *rights);
void op_rights_free(struct op_rights *rights);
/* There is no way back, so the thread is fit for nothing else, even if this fails. */
bool op_rights_take(const struct op_rights *rights);

/* Whether a security module may deny the task a file that it allows the daemon. */
bool op_has_stricter_label(int proc);
/* Whether a link such as "root" or "ns/mnt" leads where the daemon's does. */
bool op_proc_shares(int proc, const char *link);
