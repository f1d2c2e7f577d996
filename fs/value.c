/* Small files whose content is at hand. */
#include <inttypes.h>

#include "fs/kinds.h"
#include "fs/request.h"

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

typedef uint64_t ledger_reader(const struct op_node *node, const struct op_ledger *ledger);

static void show_from_ledger(const struct op_node *node, ledger_reader *reader,
                             struct op_text *text)
{
	struct op_run *run = node->site->instance->shown;
	uint64_t number = 0;

	if (run) {
		LOCKED(&op_run_ledger(run)->lock);

		number = reader(node, op_run_ledger(run));
	}
	show_number(number, text);
}

static uint64_t read_stat(const struct op_node *node, const struct op_ledger *ledger)
{
	return *(const uint64_t *)((const uint8_t *)ledger + node->file->counter);
}

static uint64_t read_cpu_stat(const struct op_node *node, const struct op_ledger *ledger)
{
	return *(const uint64_t *)((const uint8_t *)&ledger->cpus[node->index] +
	                           node->file->counter);
}

void op_show_stat(const struct op_node *node, struct op_text *text)
{
	show_from_ledger(node, read_stat, text);
}

void op_show_cpu_stat(const struct op_node *node, struct op_text *text)
{
	show_from_ledger(node, read_cpu_stat, text);
}

static void show_first_sampler(const struct op_node *node, const char *below, struct op_text *text)
{
	const uint32_t slot = op_instance_first_sampler(node->site->instance);

	if (slot < OP_COUNTERS)
		op_text_printf(text, "%u/%s", slot, below);
	else
		op_text_printf(text, "ibs_%s/%s", slot == OP_SLOT_IBS_OP ? "op" : "fetch", below);
}

void op_show_profile_link(const struct op_node *node, struct op_text *text)
{
	show_first_sampler(node, "profile", text);
}

void op_show_previous_link(const struct op_node *node, struct op_text *text)
{
	show_first_sampler(node, "previous", text);
}

void op_show_cookie(const struct op_node *node, struct op_text *text)
{
	if (node->site->cookie_epoch == node->site->instance->epoch)
		op_cookies_at(node->site->cookies, node->index, text);
}
