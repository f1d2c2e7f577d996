#include "sources/bpf/pairing.h"

#include <errno.h>

/* Their numbers in sample_regs_user. */
enum {
#if defined(__aarch64__)
	PERF_SP = 31,
	PERF_PC = 32,
#else
	PERF_SP = 7,
	PERF_PC = 8,
#endif
};

/* Stands for bytes that could not be read. Zeroes would pass for the end of a stack. */
#define UNREAD_BYTE 0xff

static bool continues(const struct op_bpf_pairing *pairing, uint32_t tid,
                      const struct op_bpf_record *record)
{
	const struct op_bpf_record *last = &pairing->last;

	if (!pairing->pending || pairing->tid != tid || last->pc != record->pc ||
	    last->sp != record->sp)
		return false;
	if (last->kind == OP_BPF_RECORD_GOROUTINE)
		return record->kind == OP_BPF_RECORD_WALK;
	return last->kind == OP_BPF_RECORD_STACK &&
	       (record->kind != OP_BPF_RECORD_STACK || record->offset >= pairing->stack_size);
}

static void add_stack(struct op_bpf_pairing *pairing, const struct op_bpf_record *record,
                      const uint8_t *data)
{
	uint8_t *assembly = (uint8_t *)pairing->assembly;

	if (!pairing->stack && !record->offset) {
		pairing->stack = data;
	} else {
		if (!pairing->assembled && pairing->stack)
			memcpy(assembly, pairing->stack, pairing->stack_size);
		memset(assembly + pairing->stack_size, UNREAD_BYTE,
		       record->offset - pairing->stack_size);
		memcpy(assembly + record->offset, data, record->size);
		pairing->stack = assembly;
		pairing->assembled = true;
	}
	pairing->stack_size = record->offset + record->size;
	pairing->below_sp = record->below_sp;
	pairing->stack_wanted = record->wanted;
	pairing->stack_end = (enum op_bpf_stack_end)record->end;
}

int op_bpf_pairing_add(struct op_bpf_pairing *pairing, struct op_cursor bytes, bool has_ids)
{
	struct op_bpf_record record;

	op_cursor_take(&bytes, sizeof(uint64_t) * (1 + has_ids) + sizeof(uint32_t));

	const uint32_t tid = op_cursor_u32(&bytes);
	const uint64_t time = op_cursor_u64(&bytes);

	op_cursor_copy(&bytes, &record, sizeof(record));

	const uint8_t *data = op_cursor_take(&bytes, record.size);

	if (bytes.failed || (uint64_t)record.offset + record.size > OP_BPF_STACK_BYTES)
		return -EPROTO;
	const bool first = !continues(pairing, tid, &record);

	if (first) {
		memset(pairing, 0, offsetof(struct op_bpf_pairing, assembly));
		pairing->pending = true;
		pairing->tid = tid;
	}
	pairing->time = time;
	pairing->last = record;
	if (record.kind == OP_BPF_RECORD_STACK)
		add_stack(pairing, &record, data);
	else
		pairing->walk = (struct op_section){ data, record.size };
	return first;
}

static bool register_is(const struct op_capture *capture, uint64_t mask, unsigned number,
                        uint64_t value)
{
	const uint64_t bit = UINT64_C(1) << number;

	return !(mask & bit) || capture->regs[__builtin_popcountll(mask & (bit - 1))] == value;
}

static bool matches(const struct op_bpf_pairing *pairing, const struct perf_event_attr *attr,
                    const struct op_sample *sample)
{
	const struct op_capture *capture = &sample->capture;

	if (sample->tid != pairing->tid)
		return false;
	if (sample->flags & OP_SAMPLE_PRECISE)
		return !pairing->stack;
	if (capture->reg_count)
		return register_is(capture, attr->sample_regs_user, PERF_PC, pairing->last.pc) &&
		       register_is(capture, attr->sample_regs_user, PERF_SP, pairing->last.sp);
	return !pairing->stack &&
	       (sample->flags & OP_SAMPLE_KERNEL || sample->pc == pairing->last.pc);
}

static enum op_copy_end copy_end(const struct op_bpf_pairing *pairing)
{
	if (pairing->stack_size < pairing->stack_wanted)
		return OP_COPY_UNREADABLE;
	switch (pairing->stack_end) {
	case OP_BPF_END_TOP:
		return OP_COPY_TOP;
	case OP_BPF_END_LIMIT:
		return OP_COPY_LIMIT;
	case OP_BPF_END_RING:
		return OP_COPY_NO_ROOM;
	case OP_BPF_END_GUESS:
		break;
	}
	return OP_COPY_FIXED;
}

bool op_bpf_pairing_join(struct op_bpf_pairing *pairing, const struct perf_event_attr *attr,
                         struct op_record *record)
{
	struct op_sample *sample = &record->sample;

	if (!pairing->pending || !matches(pairing, attr, sample))
		return false;
	if (pairing->stack) {
		sample->capture.stack = pairing->stack;
		sample->capture.stack_size = pairing->stack_size;
		sample->capture.below_sp = pairing->below_sp;
		sample->capture.copy_end = (uint16_t)copy_end(pairing);
	}
	if (!pairing->walk.data)
		return true;
	if (!sample->sections)
		sample->sections = op_sections_start(&record->section_buffer);
	void *data = op_sections_add(sample->sections, OP_SECTION_INTERPRETED, pairing->walk.size);

	if (data)
		memcpy(data, pairing->walk.data, pairing->walk.size);
	return true;
}
