/* Small files whose content needs no job. */
#include <inttypes.h>

#include "fs/kinds.h"
#include "fs/request.h"
#include "report/format.h"

bool op_size_zero(struct op_request *request)
{
	return op_reply_size(request, 0);
}

bool op_size_of_shown(struct op_request *request)
{
	AUTO_TEXT struct op_text text = { 0 };

	request->node.file->format(&request->node, &text);
	return text.failed ? op_reply_error(request, ENOMEM) : op_reply_size(request, text.size);
}

/* A read from the start shows the value afresh; the rest of it comes from that same moment. */
bool op_read_shown(struct op_request *request)
{
	struct op_handle *handle = request->handle;

	if (!handle->content || request->offset == 0) {
		op_content_put(handle->content);
		if ((handle->content = op_content_new()))
			request->node.file->format(&request->node, &handle->content->text);
	}
	if (!handle->content || handle->content->text.failed)
		return op_reply_error(request, ENOMEM);
	return op_reply_range(request, &handle->content->text,
	                      !request->node.instance_dir->instance->active);
}

const struct op_file_ops op_kind_value = { S_IFREG | 0400, op_size_of_shown,
	                                   .read = op_read_shown };

static void format_number(uint64_t number, struct op_text *text)
{
	op_text_printf(text, "%" PRIu64 "\n", number);
}

void op_format_setting(const struct op_node *node, struct op_text *text)
{
	const struct op_setting_def *def = &node->file->def;

	def->type->format(def, op_instance_field(node->instance_dir->instance, def, node->index),
	                  text);
	op_text_char(text, '\n');
}

void op_format_enable(const struct op_node *node, struct op_text *text)
{
	format_number(op_instance_is_live(node->instance_dir->instance), text);
}

void op_format_zero(const struct op_node *node UNUSED, struct op_text *text)
{
	format_number(0, text);
}

void op_format_error(const struct op_node *node, struct op_text *text)
{
	op_error_log_format(&node->instance_dir->instance->error_log, text);
}

void op_format_cpu_type(const struct op_node *node, struct op_text *text)
{
	op_text_printf(text, "%s\n", op_pmu_cpu_type(node->fs->machine->pmu));
}

void op_format_pointer_size(const struct op_node *node UNUSED, struct op_text *text)
{
	format_number(sizeof(uintptr_t), text);
}

uint64_t op_node_statistic(const struct op_node *node)
{
	struct op_run *run = node->instance_dir->instance->shown;

	if (!run)
		return 0;
	struct op_results *results = op_run_results(run);
	LOCKED(&results->lock);
	const uint8_t *record = node->table == OP_DIR_CPU_STATS
	                                ? (const uint8_t *)&results->cpus[node->index]
	                                : (const uint8_t *)results;

	return *(const uint64_t *)(record + node->file->stat_offset);
}

void op_format_stat(const struct op_node *node, struct op_text *text)
{
	format_number(op_node_statistic(node), text);
}

/* The link `profile` or `previous` leads to the directory of the same name. */
void op_format_first_sampler(const struct op_node *node, struct op_text *text)
{
	op_text_printf(text, "%s/%s",
	               op_counter_name(op_instance_first_sampler(node->instance_dir->instance)),
	               node->file->name);
}

void op_format_cookie(const struct op_node *node, struct op_text *text)
{
	if (op_instance_dir_has_cookies(node->instance_dir))
		op_cookies_at(node->instance_dir->cookies, node->index, text);
}
