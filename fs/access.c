#include "fs/access.h"

#include <stdio.h>

#include "fs/fs.h"

#define PATH_BYTES (sizeof("instances/") + OP_INSTANCE_DIR_NAME_MAX)

static const char *path_of(const struct op_instance_dir *instance_dir, char path[PATH_BYTES])
{
	snprintf(path, PATH_BYTES, "instances/%s", instance_dir->name);
	return path;
}

void op_access_set_maker(struct op_instance_dir *instance_dir, pid_t thread)
{
	struct op_caller maker;

	/* If its maker is unknown, the instance serves only callers in the daemon's namespaces. */
	if (op_caller_identify(thread, &maker, NULL) == 0 &&
	    op_caller_read_generation(thread, &maker, NULL) == 0)
		instance_dir->maker = maker;
}

static bool is_beside_daemon(const struct op_caller *caller, uid_t uid,
                             const struct op_caller *daemon)
{
	/* Root's own scripts may have a private mount namespace. */
	if (caller->is_admin)
		return caller->pid_ns == daemon->pid_ns && caller->user_ns == daemon->user_ns;
	/* File modes keep out any other uid, unless it was handed a descriptor. */
	return op_same_namespaces(caller, daemon) && (uid != 0 || !daemon->is_admin);
}

static int check_caller(const struct op_node *node, pid_t thread, uid_t uid, bool stat_only,
                        struct op_error *err)
{
	const struct op_caller *maker = &node->instance_dir->maker;
	struct op_caller *daemon = &node->fs->daemon;
	struct op_caller caller;
	int result = daemon->pid_ns ? 0 : op_caller_identify_self(daemon, err);

	if (result < 0 || (result = op_caller_identify(thread, &caller, err)) < 0)
		return result;
	if (is_beside_daemon(&caller, uid, daemon))
		return 0;
	/* A container's runtime makes the bind mount from within the new pid namespace. */
	if (stat_only && node->table == OP_DIR_INSTANCES && caller.is_admin &&
	    caller.user_ns == daemon->user_ns)
		return 0;
	if (op_same_namespaces(&caller, maker) && caller.is_admin >= maker->is_admin) {
		result = op_caller_read_generation(thread, &caller, err);
		if (result < 0 || caller.generation == maker->generation)
			return result;
	}
	return op_fail(err, EACCES,
	               "pid %d is in a container that did not make it, or is root without "
	               "CAP_SYS_ADMIN",
	               thread);
}

int op_access_check(const struct op_node *node, pid_t thread, uid_t uid, bool stat_only)
{
	const struct op_instance_dir *instance_dir = node->instance_dir;
	struct op_error cause;
	struct op_error err;
	char path[PATH_BYTES];

	/* The top, with its limits, gets into a container only by a mount that names it. */
	if (instance_dir == node->fs->top || op_node_is_limit(node) ||
	    op_is_confined(&instance_dir->instance->limits))
		return 0;

	const int result = check_caller(node, thread, uid, stat_only, &cause);

	if (result == 0)
		return 0;
	op_error_set(&err, cause.code,
	             "refused, as it sees the whole machine and %s; write limits/%s/cgroup to "
	             "confine it",
	             cause.text, instance_dir->name);
	op_error_log_set(&node->fs->top->instance->error_log, path_of(instance_dir, path), NULL,
	                 &err);
	/* ENOENT would make the kernel drop the dentry. */
	return result == -ENOENT ? -EACCES : result;
}

void op_access_forget(struct op_fs *fs, const struct op_instance_dir *instance_dir)
{
	char path[PATH_BYTES];

	op_error_log_clear(&fs->top->instance->error_log, path_of(instance_dir, path));
}
