/* Group counts, branches and tracepoint fields in a saved profile. */
#pragma once

#include "base/id_map.h"
#include "report/pprof/reader.h"

#define OP_PPROF_FIELD_PREFIX "field."

/* Appends a message for each event of the counter's group, as field `number` of the heading. */
void op_pprof_write_group(struct op_text *heading, uint32_t number,
                          const struct op_symbolized_profile *profile);
/* Reads one of them. Returns false if it is malformed. */
bool op_pprof_read_group_event(struct op_run_stats *stats, struct op_cursor message);

/* Appends a sample's extra to that sample's message. `locations` has the file's ids. */
void op_pprof_write_extra(struct op_text *message, const struct op_symbolized_profile *profile,
                          const struct op_symbolized_sample *sample,
                          const struct op_id_map *locations);
/* Adds the extra to the profile, and gives `sample` its id and its slice. */
bool op_pprof_read_extra(struct op_pprof_reader *reader, struct op_cursor message,
                         struct op_symbolized_sample *sample);

/* Appends a field's label to `labels`, and its name to the counter's format. */
void op_pprof_read_field(struct op_pprof_reader *reader, struct op_text *labels, const char *name,
                         const char *value);
