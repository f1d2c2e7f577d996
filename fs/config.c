#include "fs/config.h"

#include "base/parse.h"
#include "base/settings_file.h"
#include "fs/kinds.h"

/* Confining an instance wipes its settings, and a run freezes them, so lines go in this order. */
enum stage {
	STAGE_CONFINE,
	STAGE_LIMIT,
	STAGE_SET,
	STAGE_START,
	STAGE_COUNT,
};

static int find_node(struct op_fs *fs, const char *path, struct op_node *node, struct op_error *err)
{
	AUTO_FREE char *copy = strdup(path);

	if (!copy)
		return op_fail_memory(err);
	*node = op_node_root(fs);
	for (char *rest = copy, *name; (name = strsep(&rest, "/"));) {
		const struct op_node dir = *node;

		if ((dir.file->dir == OP_DIR_INSTANCES || dir.file->dir == OP_DIR_ALL_LIMITS) &&
		    !op_instance_dir_named(fs, name) && op_instance_dir_add(fs, name, err) < 0)
			return op_negative(err->code);
		if (!op_node_find(&dir, name, node))
			return op_fail(err, ENOENT, "there is no such file");
	}
	if (!node->file->def.type || (node->file->act && node->file->act != op_act_enable))
		return op_fail(err, EINVAL, "that file is not a setting");
	return 0;
}

static enum stage stage_of(const struct op_node *node)
{
	if (op_node_is_limit(node))
		return node->file->def.type == &op_setting_type_confinement ? STAGE_CONFINE
		                                                            : STAGE_LIMIT;
	return node->file->act ? STAGE_START : STAGE_SET;
}

/* If the run then fails to start, its instance's `error` says why. */
static int start(const struct op_node *node, const char *value, struct op_error *err)
{
	bool on;
	const int result = op_parse_switch(value, &on, err);

	return result < 0 || !on ? result : op_instance_start(node->instance_dir->instance, err);
}

int op_config_apply(struct op_fs *fs, const char *path, struct op_error *err)
{
	AUTO_SETTINGS_FILE struct op_settings_file file = { 0 };
	int result = op_settings_file_read(&file, path, err);

	for (enum stage stage = 0; stage < STAGE_COUNT; stage++) {
		for (size_t i = 0; i < file.settings.count && result == 0; i++) {
			const struct op_setting *line = &file.settings.items[i];
			struct op_node node;

			result = find_node(fs, line->path, &node, err);
			if (result == 0 && stage_of(&node) == stage)
				result = stage == STAGE_START
				                 ? start(&node, line->value, err)
				                 : op_set_at_once(&node, line->value, err);
			if (result < 0)
				op_error_prefix(err, "%s: line %u: %s", path, line->line,
				                line->path);
		}
	}
	return result;
}
