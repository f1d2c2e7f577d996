/* Gathers what BPF programs wrote beside a sample, and adds it to that sample. */
#pragma once

#include "sources/bpf/abi.h"
#include "sources/perf_record.h"

/* What the BPF_OUTPUT event's samples have, beside PERF_SAMPLE_IDENTIFIER if the ring's all do. */
#define OP_BPF_SAMPLE_TYPE (PERF_SAMPLE_TID | PERF_SAMPLE_TIME | PERF_SAMPLE_RAW)

/* The records of one overflow. They must stay in place until their sample has been used. */
struct op_bpf_pairing {
	bool pending;
	bool assembled; /* `stack` is `assembly`, which the next sample reuses */
	uint32_t tid;
	uint64_t time;
	uint64_t position; /* of the first in its ring; the caller's to set */
	struct op_bpf_record last;
	const uint8_t *stack;
	uint64_t below_sp;
	uint32_t stack_size;
	uint32_t stack_wanted;
	enum op_bpf_stack_end stack_end;
	struct op_section walk;
	uint64_t assembly[OP_BPF_STACK_BYTES / sizeof(uint64_t)];
};

static inline const struct op_bpf_record *op_bpf_record_in(struct op_cursor bytes, bool has_ids)
{
	return (const void *)(bytes.at + sizeof(uint64_t) * (3 + has_ids));
}

/* Any other sample has a timestamp, or a tracepoint's type, in the place of the magic number. */
static inline bool op_bpf_is_record(struct op_cursor bytes, bool has_ids)
{
	const struct perf_event_header *header = (const void *)bytes.at;

	return bytes.left >= sizeof(uint64_t) * (3 + has_ids) + sizeof(struct op_bpf_record) &&
	       header->type == PERF_RECORD_SAMPLE &&
	       op_bpf_record_in(bytes, has_ids)->magic == OP_BPF_MAGIC;
}

/*
 * Returns whether a record for which op_bpf_is_record holds is a wait's, and if so its content. One
 * that no sample will follow is added to `undrawn`.
 */
static inline bool op_bpf_read_wait(struct op_cursor bytes, bool has_ids, uint32_t *tid,
                                    struct op_wait_draw *draw, uint64_t *undrawn)
{
	const uint8_t *ids = bytes.at + sizeof(uint64_t) * (1 + has_ids);
	const struct op_bpf_record *record = op_bpf_record_in(bytes, has_ids);

	if (record->kind != OP_BPF_RECORD_WAIT)
		return false;
	memcpy(tid, ids + sizeof(uint32_t), sizeof(*tid));
	*draw = (struct op_wait_draw){ record->sp, record->pc, record->wanted };
	*undrawn += !record->end;
	return true;
}

/*
 * Takes any other such record. Returns 1 if it is the first of its overflow, 0
 * if not, and -EPROTO if it is malformed.
 */
int op_bpf_pairing_add(struct op_bpf_pairing *pairing, struct op_cursor bytes, bool has_ids);

/*
 * Gives the sample next to the records their stack and section, provided that it has the same
 * thread, and the same user pc and sp as far as it has any. Those of a precise sample are from a
 * moment earlier, so it gets only the section. Returns whether it did.
 */
bool op_bpf_pairing_join(struct op_bpf_pairing *pairing, const struct perf_event_attr *attr,
                         struct op_record *record);
