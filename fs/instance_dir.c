#include "fs/instance_dir.h"

#include <poll.h>

#include "fs/fs.h"
#include "fs/narrowed_dirs.h"
#include "profiler/confine.h"

#define KEPT_BYTES (8 * MIB)
#define COOKIE_BYTES_IN_INSTANCE MIB
#define REAP_INTERVAL_NS NS_PER_SEC

enum {
	RENDERS_AT_ONCE = 2,
	MAX_KEPT = 256,
};

static void release_content(struct op_ref *ref)
{
	struct op_content *content = CONTAINER_OF(ref, struct op_content, ref);

	op_text_free(&content->text);
	free(content);
}

struct op_content *op_content_new(void)
{
	struct op_content *content = calloc(1, sizeof(*content));

	if (content)
		op_ref_init(&content->ref, release_content);
	return content;
}

struct op_content *op_content_get(struct op_content *content)
{
	if (content)
		op_ref_get(&content->ref);
	return content;
}

void op_content_put(struct op_content *content)
{
	if (content)
		op_ref_put(&content->ref);
}

struct op_content *op_instance_dir_kept(const struct op_instance_dir *instance_dir, uint64_t inode)
{
	for (size_t i = 0; i < instance_dir->kept.count; i++)
		if (instance_dir->kept.items[i]->inode == inode)
			return instance_dir->kept.items[i];
	return NULL;
}

/* Drops the cached file `inode`, and the oldest others until the rest fit in `room`. */
static void trim_kept(struct op_instance_dir *instance_dir, uint64_t inode, size_t room)
{
	size_t bytes = 0;
	size_t count = 0;

	for (size_t i = 0; i < instance_dir->kept.count; i++)
		bytes += instance_dir->kept.items[i]->text.size + 1;
	for (size_t i = 0; i < instance_dir->kept.count; i++) {
		struct op_content *content = instance_dir->kept.items[i];

		if (content->inode != inode && bytes <= room &&
		    instance_dir->kept.count - i < MAX_KEPT) {
			instance_dir->kept.items[count++] = content;
			continue;
		}
		bytes -= content->text.size + 1;
		op_content_put(content);
	}
	instance_dir->kept.count = count;
}

void op_instance_dir_keep(struct op_instance_dir *instance_dir, struct op_content *content)
{
	const size_t budget = MIN(KEPT_BYTES, op_report_bytes(&instance_dir->instance->limits));

	trim_kept(instance_dir, content->inode, budget - MIN(budget, content->text.size));
	if (OP_VECTOR_PUSH(&instance_dir->kept, content))
		op_content_get(content);
}

static void release_instance_dir(struct op_ref *ref)
{
	struct op_instance_dir *instance_dir = CONTAINER_OF(ref, struct op_instance_dir, ref);

	op_cookies_free(instance_dir->cookies);
	sem_destroy(&instance_dir->renders);
	free(instance_dir);
}

static int check_name(const struct op_fs *fs, const char *name, struct op_error *err)
{
	static const char allowed[] = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ"
				      "0123456789_.-@";

	if (strlen(name) > OP_INSTANCE_DIR_NAME_MAX)
		return op_fail(err, ENAMETOOLONG, "too long; a name has at most %d characters",
		               OP_INSTANCE_DIR_NAME_MAX);
	if (!*name || *name == '.' || *name == '-' || name[strspn(name, allowed)])
		return op_fail(err, EINVAL,
		               "not a name; use letters, digits and _ . - @, and start with "
		               "neither . nor -");
	if (fs->instance_dirs.count > OP_MAX_INSTANCES || fs->next_serial == INT32_MAX)
		return op_fail(err, EDQUOT, "past the limit of %d instances; rmdir one",
		               OP_MAX_INSTANCES);
	return 0;
}

int op_instance_dir_add(struct op_fs *fs, const char *name, struct op_error *err)
{
	const int result = fs->top ? check_name(fs, name, err) : 0;
	struct op_instance_dir *made = result == 0 ? calloc(1, sizeof(*made)) : NULL;

	if (!made)
		return result < 0 ? result : op_fail_memory(err);
	op_ref_init(&made->ref, release_instance_dir);
	op_request_quota_init(&made->quota, &made->ref);
	sem_init(&made->renders, 0, RENDERS_AT_ONCE);
	memcpy(made->name, name, strlen(name) + 1);
	made->maker_pidfd = -1;
	made->serial = fs->next_serial++;
	made->cookies = op_cookies_new(fs->top ? COOKIE_BYTES_IN_INSTANCE : OP_COOKIES_MAX_BYTES);
	made->instance = op_instance_new(fs->machine, &fs->defaults);
	if (!made->cookies || !made->instance ||
	    !OP_VECTOR_RESERVE(&fs->instance_dirs, fs->instance_dirs.count + 1) ||
	    !op_map_put(&fs->instance_dir_by_serial, made->serial, made)) {
		op_instance_free(made->instance);
		op_ref_put(&made->ref);
		return op_fail_memory(err);
	}
	fs->instance_dirs.items[fs->instance_dirs.count++] = made;
	fs->top = fs->instance_dirs.items[0];
	return 0;
}

struct op_instance_dir *op_instance_dir_named(const struct op_fs *fs, const char *name)
{
	for (size_t i = 1; i < fs->instance_dirs.count; i++)
		if (strcmp(fs->instance_dirs.items[i]->name, name) == 0)
			return fs->instance_dirs.items[i];
	return NULL;
}

void op_instance_dir_remove(struct op_fs *fs, struct op_instance_dir *instance_dir)
{
	size_t kept = 0;

	for (size_t i = 0; i < fs->instance_dirs.count; i++)
		if (fs->instance_dirs.items[i] != instance_dir)
			fs->instance_dirs.items[kept++] = fs->instance_dirs.items[i];
	fs->instance_dirs.count = kept;
	op_map_remove(&fs->instance_dir_by_serial, instance_dir->serial);
	trim_kept(instance_dir, 0, 0);
	free(instance_dir->kept.items);
	op_narrowed_dirs_forget(fs, instance_dir);
	op_close(&instance_dir->maker_pidfd);
	op_instance_free(TAKE(instance_dir->instance));
	op_ref_put(&instance_dir->ref);
}

void op_instance_dirs_reap(struct op_fs *fs)
{
	for (size_t i = fs->instance_dirs.count; i--;) {
		struct op_instance_dir *instance_dir = fs->instance_dirs.items[i];

		if (instance_dir->maker_pidfd < 0)
			continue;
		op_fs_sweep_by(fs, op_now() + REAP_INTERVAL_NS);
		if (poll(&(struct pollfd){ instance_dir->maker_pidfd, POLLIN, 0 }, 1, 0) <= 0)
			continue;
		op_instance_stop(instance_dir->instance);
		if (!instance_dir->instance->active && !instance_dir->open_files) {
			op_instance_dir_remove(fs, instance_dir);
			fs->sweep_due = true;
		}
	}
}

void op_instance_dir_update(struct op_instance_dir *instance_dir)
{
	struct op_instance *instance = instance_dir->instance;

	op_instance_update(instance);
	if (instance_dir->kept_version != instance->version)
		trim_kept(instance_dir, 0, 0);
	instance_dir->kept_version = instance->version;
	/* Paths from before a confinement are dropped once no job could still add one. */
	if (!op_instance_dir_has_cookies(instance_dir) && !instance_dir->jobs) {
		op_cookies_clear(instance_dir->cookies);
		instance_dir->cookie_epoch = instance->epoch;
	}
}

uint32_t op_instance_dir_max_open(const struct op_instance_dir *instance_dir)
{
	return op_is_confined(&instance_dir->instance->limits) ? 64 : 4096;
}
