/* Dynamic directories, whose one row stands for many names: counters, CPUs, instances, cookies. */
#include <inttypes.h>
#include <stdio.h>

#include "base/oprofile_abi.h"
#include "fs/fs.h"
#include "fs/kinds.h"

static bool find_numbered(const char *prefix, uint32_t end, const char *name,
                          struct op_node *member)
{
	char canonical[32];

	if (!op_starts_with(name, prefix))
		return false;
	member->index = (uint32_t)strtoul(name + strlen(prefix), NULL, 10);
	snprintf(canonical, sizeof(canonical), "%s%u", prefix, member->index);
	return member->index < end && strcmp(canonical, name) == 0;
}

static bool find_counter(const char *name, struct op_node *member)
{
	return find_numbered("", OP_NUMBERED_COUNTERS, name, member);
}

static bool next_counter(uint32_t *position, struct op_node *member, struct op_text *name)
{
	member->index = *position;
	op_text_decimal(name, *position);
	return *position < OP_NUMBERED_COUNTERS;
}

const struct op_dynamic_dir op_dynamic_dir_counters = { find_counter, next_counter };

static bool find_cpu(const char *name, struct op_node *member)
{
	return find_numbered("cpu", member->fs->machine->cpu_end, name, member);
}

static bool next_cpu(uint32_t *position, struct op_node *member, struct op_text *name)
{
	member->index = *position;
	op_text_printf(name, "cpu%u", *position);
	return *position < member->fs->machine->cpu_end;
}

const struct op_dynamic_dir op_dynamic_dir_cpus = { find_cpu, next_cpu };

static bool find_instance(const char *name, struct op_node *member)
{
	member->instance_dir = op_instance_dir_named(member->fs, name);
	return member->instance_dir;
}

/* Positions are serials, so a listing stays right while instances come and go. */
static bool next_instance(uint32_t *position, struct op_node *member, struct op_text *name)
{
	const struct op_fs *fs = member->fs;

	for (size_t i = 1; i < fs->instance_dirs.count; i++) {
		if (fs->instance_dirs.items[i]->serial < *position)
			continue;
		member->instance_dir = fs->instance_dirs.items[i];
		*position = member->instance_dir->serial;
		op_text_add(name, member->instance_dir->name);
		return true;
	}
	return false;
}

const struct op_dynamic_dir op_dynamic_dir_instances = { find_instance, next_instance };

static bool find_cookie(const char *name, struct op_node *member)
{
	char *end;
	const uint64_t cookie = strtoull(name, &end, 16);
	const int index = *end || !op_instance_dir_has_cookies(member->instance_dir)
	                          ? -ENOENT
	                          : op_cookies_find(member->instance_dir->cookies, cookie);

	member->index = (uint32_t)index;
	return index >= 0;
}

static bool next_cookie(uint32_t *position, struct op_node *member, struct op_text *name)
{
	const uint64_t cookie = op_cookies_at(member->instance_dir->cookies, *position, NULL);

	member->index = *position;
	op_text_printf(name, "%" PRIx64, cookie);
	return cookie != OP_NO_COOKIE && op_instance_dir_has_cookies(member->instance_dir);
}

const struct op_dynamic_dir op_dynamic_dir_cookies = { find_cookie, next_cookie };
