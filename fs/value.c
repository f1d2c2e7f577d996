/* Small files whose content is at hand. */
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

	request->node.file->show(&request->node, &text);
	return text.failed ? op_reply_error(request, ENOMEM) : op_reply_size(request, text.size);
}

/* A read from the start shows the value afresh; the rest of it comes from that same moment. */
bool op_read_shown(struct op_request *request)
{
	struct op_handle *handle = request->handle;

	if (!handle->content || request->offset == 0) {
		op_content_put(handle->content);
		if ((handle->content = op_content_new()))
			request->node.file->show(&request->node, &handle->content->text);
	}
	if (!handle->content || handle->content->text.failed)
		return op_reply_error(request, ENOMEM);
	return op_reply_part(request, &handle->content->text,
	                     !request->node.site->instance->active);
}

const struct op_file_ops op_kind_value = { S_IFREG | 0400, op_size_of_shown,
	                                   .read = op_read_shown };

static void show_number(uint64_t number, struct op_text *text)
{
	op_text_printf(text, "%" PRIu64 "\n", number);
}

void op_show_setting(const struct op_node *node, struct op_text *text)
{
	const struct op_knob *knob = &node->file->knob;

	knob->type->show(knob, op_instance_field(node->site->instance, knob, node->index), text);
	op_text_char(text, '\n');
}

void op_show_enable(const struct op_node *node, struct op_text *text)
{
	show_number(op_instance_is_live(node->site->instance), text);
}

void op_show_zero(const struct op_node *node UNUSED, struct op_text *text)
{
	show_number(0, text);
}

void op_show_error(const struct op_node *node, struct op_text *text)
{
	op_refusals_show(&node->site->instance->refusals, text);
}

void op_show_cpu_type(const struct op_node *node, struct op_text *text)
{
	op_text_printf(text, "%s\n", op_pmu_cpu_type(node->fs->machine->pmu));
}

void op_show_pointer_size(const struct op_node *node UNUSED, struct op_text *text)
{
	show_number(sizeof(uintptr_t), text);
}

uint64_t op_node_statistic(const struct op_node *node)
{
	struct op_run *run = node->site->instance->shown;

	if (!run)
		return 0;
	struct op_ledger *ledger = op_run_ledger(run);
	LOCKED(&ledger->lock);
	const uint8_t *record = node->table == OP_DIR_CPU_STATS
	                                ? (const uint8_t *)&ledger->cpus[node->index]
	                                : (const uint8_t *)ledger;

	return *(const uint64_t *)(record + node->file->counter);
}

void op_show_stat(const struct op_node *node, struct op_text *text)
{
	show_number(op_node_statistic(node), text);
}

/* The link `profile` or `previous` leads to the directory of the same name. */
void op_show_first_sampler(const struct op_node *node, struct op_text *text)
{
	op_text_printf(text, "%s/%s", op_slot_name(op_instance_first_sampler(node->site->instance)),
	               node->file->name);
}

void op_show_cookie(const struct op_node *node, struct op_text *text)
{
	if (op_site_has_cookies(node->site))
		op_cookies_at(node->site->cookies, node->index, text);
}
