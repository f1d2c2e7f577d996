#include "buffer/entry_codec.h"

/*
 * A sample's data, in words. Every part has an even number, so the arrays are aligned to 8 bytes.
 *
 *   task switch  pid, tid, cgroup (2)
 *   always       period (2)
 *   sections     the block, as struct op_sections lays it out
 *   capture      chain count, register count, stack bytes, ABI and the copy's end, chain,
 *                registers, the stack, or where it is borrowed from
 */
enum {
	TASK_WORDS = 4,
	PERIOD_WORDS = 2,
	CAPTURE_WORDS = 6,
};

static uint32_t words_for(size_t bytes)
{
	return (uint32_t)((bytes + 3) / 4);
}

static void add_sections(struct op_entry *entry, const struct op_sections *sections, uint32_t words)
{
	op_sections_copy(entry->next, sections);
	entry->next += words;
	entry->room -= words;
}

static void add_capture(struct op_entry *entry, const struct op_capture *capture, bool borrowed)
{
	op_entry_add_data(entry, capture->chain_count);
	op_entry_add_data(entry, capture->reg_count);
	op_entry_add_data(entry, capture->stack_size);
	op_entry_add_data(entry, (uint16_t)capture->regs_abi | (uint32_t)capture->copy_end << 16);
	op_entry_add_bytes(entry, &capture->below_sp, sizeof(capture->below_sp));
	op_entry_add_bytes(entry, capture->chain, capture->chain_count * sizeof(uint64_t));
	op_entry_add_bytes(entry, capture->regs, capture->reg_count * sizeof(uint64_t));
	if (borrowed)
		op_entry_add_bytes(
			entry,
			&(struct op_borrowed_stack){ capture->stack, NULL, capture->stack_size },
			sizeof(struct op_borrowed_stack));
	else
		op_entry_add_bytes(entry, capture->stack, capture->stack_size);
}

bool op_encode_sample(struct op_cpu_buffer *buffer, struct op_entry_task *task, uint64_t time,
                      const struct op_sample *sample, bool borrowed)
{
	const struct op_capture *capture = &sample->capture;
	const uint32_t captured =
		2 * (capture->chain_count + capture->reg_count) +
		words_for(borrowed ? sizeof(struct op_borrowed_stack) : capture->stack_size);
	const uint32_t section_words = words_for(op_sections_size(sample->sections));
	const bool switched = sample->tid != task->tid || sample->pid != task->pid ||
	                      sample->cgroup != task->cgroup;
	struct op_entry entry;

	if (!op_cpu_buffer_reserve(buffer, &entry,
	                           TASK_WORDS + PERIOD_WORDS + section_words + CAPTURE_WORDS +
	                                   captured))
		return false;
	*entry.header = (struct op_entry_header){
		.time = time,
		.pc = sample->pc,
		.flags = (uint16_t)(sample->flags | (switched ? OP_ENTRY_TASK_SWITCH : 0) |
		                    (section_words ? OP_ENTRY_SECTIONS : 0) |
		                    (captured ? OP_ENTRY_CAPTURE : 0) |
		                    (borrowed ? OP_ENTRY_BORROWED_STACK : 0)),
		.kind = OP_ITEM_SAMPLE,
		.counter = sample->counter,
	};
	if (switched) {
		*task = (struct op_entry_task){ sample->cgroup, sample->pid, sample->tid };
		op_entry_add_data(&entry, sample->pid);
		op_entry_add_data(&entry, sample->tid);
		op_entry_add_data64(&entry, sample->cgroup);
	}
	op_entry_add_data64(&entry, sample->period);
	if (section_words)
		add_sections(&entry, sample->sections, section_words);
	if (captured)
		add_capture(&entry, capture, borrowed);
	op_cpu_buffer_commit(buffer, &entry);
	return true;
}

bool op_encode_sideband(struct op_cpu_buffer *buffer, uint64_t time,
                        const struct op_sideband *sideband)
{
	const size_t name_size = strlen(sideband->name) + 1;
	struct op_entry entry;

	if (!op_cpu_buffer_reserve(buffer, &entry, words_for(sizeof(*sideband) + name_size)))
		return false;
	*entry.header = (struct op_entry_header){ .time = time, .kind = OP_ITEM_SIDEBAND };
	op_entry_add_bytes(&entry, sideband, sizeof(*sideband));
	op_entry_add_bytes(&entry, sideband->name, name_size);
	op_cpu_buffer_commit(buffer, &entry);
	return true;
}

bool op_encode_loss(struct op_cpu_buffer *buffer, uint64_t time, uint64_t count)
{
	struct op_entry entry;

	if (!op_cpu_buffer_reserve(buffer, &entry, 2))
		return false;
	*entry.header = (struct op_entry_header){ .time = time, .kind = OP_ITEM_LOSS };
	op_entry_add_data64(&entry, count);
	op_cpu_buffer_commit(buffer, &entry);
	return true;
}

static uint64_t take64(const uint32_t **data)
{
	const uint64_t value = (*data)[0] | (uint64_t)(*data)[1] << 32;

	*data += 2;
	return value;
}

static struct op_capture take_capture(const uint32_t *data,
                                      const struct op_borrowed_stack *borrowed_stack)
{
	const uint64_t *chain = (const uint64_t *)(data + CAPTURE_WORDS);

	return (struct op_capture){
		.chain = chain,
		.regs = chain + data[0],
		.stack = borrowed_stack ? borrowed_stack->stack
		                        : (const uint8_t *)(chain + data[0] + data[1]),
		.below_sp = chain[-1],
		.chain_count = data[0],
		.reg_count = data[1],
		.stack_size = borrowed_stack && !borrowed_stack->stack ? 0 : data[2],
		.regs_abi = (uint16_t)data[3],
		.copy_end = (uint16_t)(data[3] >> 16),
	};
}

static void decode_sample(const struct op_entry_header *header, struct op_entry_task *task,
                          struct op_sample *sample)
{
	const uint32_t *data = header->data;

	if (header->flags & OP_ENTRY_TASK_SWITCH) {
		task->pid = *data++;
		task->tid = *data++;
		task->cgroup = take64(&data);
	}
	sample->time = header->time;
	sample->pc = header->pc;
	sample->flags = header->flags & (OP_ENTRY_SECTIONS - 1);
	sample->counter = header->counter;
	sample->pid = task->pid;
	sample->tid = task->tid;
	sample->cgroup = task->cgroup;
	sample->period = take64(&data);
	sample->sections =
		header->flags & OP_ENTRY_SECTIONS ? (struct op_sections *)(uintptr_t)data : NULL;
	data += words_for(op_sections_size(sample->sections));
	sample->capture = header->flags & OP_ENTRY_CAPTURE
	                          ? take_capture(data, op_entry_borrowed_stack(header))
	                          : (struct op_capture){ 0 };
}

void op_decode_entry(const struct op_entry_header *header, struct op_entry_task *task, uint32_t cpu,
                     struct op_item *item)
{
	const uint32_t *data = header->data;

	item->kind = (enum op_item_kind)header->kind;
	switch (item->kind) {
	case OP_ITEM_SAMPLE:
		decode_sample(header, task, &item->sample);
		item->sample.cpu = cpu;
		break;
	case OP_ITEM_SIDEBAND:
		memcpy(&item->sideband, data, sizeof(item->sideband));
		item->sideband.time = header->time;
		item->sideband.name = (const char *)data + sizeof(item->sideband);
		break;
	case OP_ITEM_LOSS:
		item->loss = (struct op_loss){ .count = take64(&data), .cpu = cpu };
		break;
	}
}
