#include "profiler/run/stage.h"

static void update_order(struct op_stages *stages)
{
	stages->needs_order = false;
	for (const struct op_stage *stage = stages->first; stage; stage = stage->next)
		stages->needs_order |= stage->needs_order;
}

/* Returns the pointer that leads to `stage`; for NULL, the one that ends the list. */
static struct op_stage **link_to(struct op_stages *stages, const struct op_stage *stage)
{
	struct op_stage **link = &stages->first;

	while (*link && *link != stage)
		link = &(*link)->next;
	return link;
}

void op_stages_append(struct op_stages *stages, struct op_stage *stage)
{
	stage->next = NULL;
	*link_to(stages, NULL) = stage;
	update_order(stages);
}

void op_stages_remove(struct op_stages *stages, struct op_stage *stage)
{
	*link_to(stages, stage) = stage->next;
	update_order(stages);
	stage->ops->free(stage);
}

void op_stages_free(struct op_stages *stages)
{
	for (struct op_stage *stage = stages->first, *next; stage; stage = next) {
		next = stage->next;
		stage->ops->free(stage);
	}
	*stages = (struct op_stages){ 0 };
}

int op_stages_start(struct op_stages *stages, uint64_t time, struct op_error *err)
{
	int result = 0;

	for (struct op_stage *stage = stages->first; stage && !result; stage = stage->next)
		if (stage->ops->start)
			result = stage->ops->start(stage, time, err);
	return result;
}

void op_stages_catch_up(struct op_stages *stages, uint64_t time, bool is_read)
{
	for (struct op_stage *stage = stages->first; stage; stage = stage->next)
		if (stage->ops->catch_up)
			stage->ops->catch_up(stage, time, is_read);
}

void op_stages_settle(struct op_stages *stages, uint64_t time)
{
	for (struct op_stage *stage = stages->first; stage; stage = stage->next)
		if (stage->ops->settle)
			stage->ops->settle(stage, time);
}

void op_stages_rotate(struct op_stages *stages, const struct op_stack_store *old)
{
	for (struct op_stage *stage = stages->first; stage; stage = stage->next)
		if (stage->ops->rotate)
			stage->ops->rotate(stage, old);
}

bool op_stages_value(const struct op_stages *stages, uint32_t counter, uint64_t *value)
{
	for (const struct op_stage *stage = stages->first; stage; stage = stage->next)
		if (stage->ops->value && stage->ops->value(stage, counter, value))
			return true;
	return false;
}

void op_stages_warn(const struct op_stages *stages, struct op_run_stats *stats)
{
	for (const struct op_stage *stage = stages->first; stage; stage = stage->next)
		if (stage->ops->warn)
			stage->ops->warn(stage, stats);
}
