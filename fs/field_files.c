/* profile/fields/: a file for each field of the tracepoint that a counter samples. */
#include "fs/kinds.h"

static uint32_t name_in(const struct op_run_stats *stats, const struct op_node *node,
                        uint32_t field, struct op_text *name)
{
	const struct op_trace_format *format =
		&stats->counters[op_index_counter(node->index)].format;

	if (name && field < format->count)
		op_text_add(name, format->fields[field].name);
	return format->count;
}

/* Returns how many fields the counter has in the run that is shown, and appends one's name. */
static uint32_t name_field(const struct op_node *node, uint32_t field, struct op_text *name)
{
	const struct op_instance *instance = node->instance_dir->instance;

	if (instance->machine->saved)
		return name_in(&instance->machine->saved->stats, node, field, name);
	if (!instance->shown)
		return 0;
	struct op_results *results = op_run_results(instance->shown);
	LOCKED(&results->lock);

	return name_in(&results->current.stats, node, field, name);
}

bool op_has_fields(const struct op_node *node)
{
	return name_field(node, 0, NULL);
}

static bool next_field(uint32_t *position, struct op_node *member, struct op_text *name)
{
	member->index = op_index_counter(member->index) | *position << OP_INDEX_COUNTER_BITS;
	return *position < name_field(member, *position, name);
}

static bool find_field(const char *name, struct op_node *member)
{
	AUTO_TEXT struct op_text known = { 0 };

	for (uint32_t field = 0; next_field(&field, member, &known); field++, known.size = 0)
		if (strcmp(op_text_string(&known), name) == 0)
			return true;
	return false;
}

const struct op_dynamic_dir op_dynamic_dir_fields = { find_field, next_field };
