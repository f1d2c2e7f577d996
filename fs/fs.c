#include "fs/fs.h"

#define LAST_WAIT_NS (2 * NS_PER_SEC)

int op_fs_new(struct op_fs **fs, const struct op_personality *personality, const char *model,
              const char *recording, struct op_error *err)
{
	struct op_fs *made = calloc(1, sizeof(*made));
	int result =
		made ? op_machine_new(&made->machine, model, recording, err) : op_fail_memory(err);

	if (result == 0) {
		made->personality = personality;
		TAILQ_INIT(&made->throttled);
		for (size_t i = 0; i < ARRAY_SIZE(made->visitors); i++)
			op_request_quota_init(&made->visitors[i], NULL);
		op_settings_init(&made->defaults, made->machine);
		result = personality->set_up ? personality->set_up(made, err) : 0;
	}
	if (result == 0)
		result = op_instance_dir_add(made, "", err);
	if (result < 0)
		op_fs_free(made);
	else
		*fs = made;
	return result;
}

static bool is_busy(struct op_fs *fs)
{
	bool busy = fs->jobs;

	for (size_t i = 0; i < fs->instance_dirs.count; i++) {
		op_instance_dir_update(fs->instance_dirs.items[i]);
		busy |= fs->instance_dirs.items[i]->instance->active != NULL;
	}
	return busy;
}

bool op_fs_free(struct op_fs *fs)
{
	const uint64_t deadline = op_now() + LAST_WAIT_NS;

	if (!fs)
		return true;
	for (size_t i = 0; i < fs->instance_dirs.count; i++)
		op_instance_reset(fs->instance_dirs.items[i]->instance);
	for (useconds_t pause = 50; is_busy(fs); pause = MIN(pause * 2, 10000)) {
		if (op_now() > deadline)
			return false;
		usleep(pause);
	}
	while (fs->instance_dirs.count)
		op_instance_dir_remove(fs, fs->instance_dirs.items[fs->instance_dirs.count - 1]);
	free(fs->instance_dirs.items);
	op_map_free(&fs->instance_dir_by_serial);
	op_map_free(&fs->narrowed_dirs);
	op_map_free(&fs->handles);
	op_machine_free(fs->machine);
	free(fs);
	return true;
}

struct op_request_quota *op_node_quota(const struct op_node *node)
{
	const struct op_instance *instance = node->instance_dir->instance;

	return instance && op_is_confined(&instance->limits) && !op_node_is_limit(node)
	               ? &node->instance_dir->quota
	               : NULL;
}

void op_fs_set_payer(struct op_fs *fs, struct op_request_quota *payer)
{
	if (!payer && !fs->payer)
		return;

	const uint64_t now = op_clock_ns(CLOCK_THREAD_CPUTIME_ID);

	if (payer)
		op_ref_get(payer->owner);
	if (fs->payer) {
		op_request_quota_charge_loop(fs->payer, now - fs->payer_since);
		op_ref_put(fs->payer->owner);
	}
	fs->payer = payer;
	fs->payer_since = now;
}
