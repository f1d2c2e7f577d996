/* Makes the one symbolized profile that a view reads, from a run or from a saved profile. */
#pragma once

#include "report/narrow.h"
#include "report/report.h"

/* Returns false when out of memory; `result` starts from zeroes, and is to be freed either way. */
bool op_report_prepare(struct op_symbolized_profile *result, const struct op_report_input *input,
                       enum op_symbolized_detail detail, uint32_t needs,
                       const struct op_narrowing *narrowing);

/* Takes out what `detail=brief` leaves out, since a command line may hold a secret. */
void op_report_make_brief(struct op_symbolized_profile *profile);
