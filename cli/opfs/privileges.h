/* Who in a cgroup may do more than the user who is to see it. */
#pragma once

#include <sys/types.h>

/*
 * Warns of processes that run as another user or hold capabilities, or that it cannot tell. For
 * uid 0, it warns only of those with CAP_SYS_ADMIN.
 */
void opfs_warn_of_privileged(const char *cgroup, uid_t uid);
