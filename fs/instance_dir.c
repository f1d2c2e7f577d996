#include "fs/instance_dir.h"

#include "fs/fs.h"
#include "profiler/confine.h"

#define KEPT_BYTES (8 * MIB)
#define COOKIE_BYTES_IN_INSTANCE MIB

enum {
	RENDERS_AT_ONCE = 2,
	MOST_KEPT = 256,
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

struct op_content *op_site_kept(const struct op_site *site, uint64_t inode)
{
	for (size_t i = 0; i < site->kept.count; i++)
		if (site->kept.items[i]->inode == inode)
			return site->kept.items[i];
	return NULL;
}

/* Lets go of the file `inode`, and of the oldest others until the rest fit in `room`. */
static void trim_kept(struct op_site *site, uint64_t inode, size_t room)
{
	size_t bytes = 0;
	size_t count = 0;

	for (size_t i = 0; i < site->kept.count; i++)
		bytes += site->kept.items[i]->text.size + 1;
	for (size_t i = 0; i < site->kept.count; i++) {
		struct op_content *content = site->kept.items[i];

		if (content->inode != inode && bytes <= room && site->kept.count - i < MOST_KEPT) {
			site->kept.items[count++] = content;
			continue;
		}
		bytes -= content->text.size + 1;
		op_content_put(content);
	}
	site->kept.count = count;
}

void op_site_keep(struct op_site *site, struct op_content *content)
{
	const size_t budget = MIN(KEPT_BYTES, op_report_bytes(&site->instance->limits));

	trim_kept(site, content->inode, budget - MIN(budget, content->text.size));
	if (OP_VECTOR_PUSH(&site->kept, content))
		op_content_get(content);
}

static void release_site(struct op_ref *ref)
{
	struct op_site *site = CONTAINER_OF(ref, struct op_site, ref);

	op_cookies_free(site->cookies);
	sem_destroy(&site->renders);
	free(site);
}

static int check_name(const struct op_fs *fs, const char *name, struct op_error *err)
{
	static const char allowed[] = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ"
				      "0123456789_.-@";

	if (strlen(name) > OP_SITE_NAME_MAX)
		return op_fail(err, ENAMETOOLONG, "too long; a name has at most %d characters",
		               OP_SITE_NAME_MAX);
	if (!*name || *name == '.' || *name == '-' || name[strspn(name, allowed)])
		return op_fail(err, EINVAL,
		               "not a name; use letters, digits and _ . - @, and start with "
		               "neither . nor -");
	if (fs->sites.count > OP_MAX_INSTANCES || fs->next_serial == UINT32_MAX)
		return op_fail(err, EDQUOT, "past the limit of %d instances; rmdir one",
		               OP_MAX_INSTANCES);
	return 0;
}

int op_site_add(struct op_fs *fs, const char *name, struct op_error *err)
{
	const int result = fs->top ? check_name(fs, name, err) : 0;
	struct op_site *made = result == 0 ? calloc(1, sizeof(*made)) : NULL;

	if (!made)
		return result < 0 ? result : op_fail_memory(err);
	op_ref_init(&made->ref, release_site);
	op_request_quota_init(&made->quota, &made->ref);
	sem_init(&made->renders, 0, RENDERS_AT_ONCE);
	memcpy(made->name, name, strlen(name) + 1);
	made->serial = fs->next_serial++;
	made->cookies = op_cookies_new(fs->top ? COOKIE_BYTES_IN_INSTANCE : OP_COOKIES_MAX_BYTES);
	made->instance = op_instance_new(fs->machine, &fs->defaults);
	if (!made->cookies || !made->instance ||
	    !OP_VECTOR_RESERVE(&fs->sites, fs->sites.count + 1) ||
	    !op_map_put(&fs->site_by_serial, made->serial, made)) {
		op_instance_free(made->instance);
		op_ref_put(&made->ref);
		return op_fail_memory(err);
	}
	fs->sites.items[fs->sites.count++] = made;
	fs->top = fs->sites.items[0];
	return 0;
}

struct op_site *op_site_named(const struct op_fs *fs, const char *name)
{
	for (size_t i = 1; i < fs->sites.count; i++)
		if (strcmp(fs->sites.items[i]->name, name) == 0)
			return fs->sites.items[i];
	return NULL;
}

void op_site_remove(struct op_fs *fs, struct op_site *site)
{
	size_t kept = 0;

	for (size_t i = 0; i < fs->sites.count; i++)
		if (fs->sites.items[i] != site)
			fs->sites.items[kept++] = fs->sites.items[i];
	fs->sites.count = kept;
	op_map_remove(&fs->site_by_serial, site->serial);
	trim_kept(site, 0, 0);
	free(site->kept.items);
	op_instance_free(TAKE(site->instance));
	op_ref_put(&site->ref);
}

void op_site_update(struct op_site *site)
{
	struct op_instance *instance = site->instance;

	op_instance_update(instance);
	if (site->kept_version != instance->version)
		trim_kept(site, 0, 0);
	site->kept_version = instance->version;
	/* Paths from before a confinement go, once no job could still add one. */
	if (!op_site_has_cookies(site) && !site->jobs) {
		op_cookies_clear(site->cookies);
		site->cookie_epoch = instance->epoch;
	}
}

uint32_t op_site_most_open(const struct op_site *site)
{
	return op_is_confined(&site->instance->limits) ? 64 : 4096;
}
