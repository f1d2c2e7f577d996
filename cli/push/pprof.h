/* profile.proto as tables of messages that stay encoded. */
#pragma once

#include "base/error.h"
#include "base/protobuf.h"
#include "base/vector.h"
#include "report/pprof/schema.h"

/* Returns a message's varint field, or 0. */
uint64_t push_field_value(struct op_cursor message, uint32_t number);

struct push_messages {
	OP_VECTOR(struct op_cursor) list;
};

/* Start from { 0 }. */
struct push_pprof {
	struct op_text plain; /* all cursors point into this */
	struct op_text type;  /* but for those to a renamed type */
	struct push_messages samples;
	struct push_messages strings;
	/* The daemon numbers these from 1 in their order, so an id is an index plus 1. */
	struct push_messages mappings;
	struct push_messages locations;
	struct push_messages functions;
	OP_VECTOR(struct op_protobuf_field) header; /* every other field but the time */
	uint32_t sample_types;
	uint64_t time_ns;
};

/* Free `pprof` after a failure too. References between messages are not checked. */
int push_pprof_read(struct push_pprof *pprof, const struct op_text *gzipped, struct op_error *err);
void push_pprof_free(struct push_pprof *pprof);

/* The name of the last sample type, which is the period's too. */
struct op_cursor push_pprof_type(const struct push_pprof *pprof);
/* Once only. `name` must outlive `pprof`. Returns false if out of memory. */
bool push_pprof_rename_type(struct push_pprof *pprof, const char *name);

/* Returns the item at an index, or a cursor that has failed. */
struct op_cursor push_message_at(const struct push_messages *messages, uint64_t index);
