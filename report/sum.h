/* Sums saved profiles. */
#pragma once

#include "report/gap_sums.h"

/* Fails unless the two weigh their samples in the same thing. The names are for the message. */
int op_check_comparable(const struct op_symbolized_profile *a, const char *a_name,
                        const struct op_symbolized_profile *b, const char *b_name,
                        struct op_error *err);
/* The same, and for two events of one run, whose sum could count the same time twice. */
int op_check_summable(const struct op_symbolized_profile *a, const char *a_name,
                      const struct op_symbolized_profile *b, const char *b_name,
                      struct op_error *err);

/*
 * Adds a saved profile to a sum, which starts from zeroes. Intervals of one run keep their times;
 * other profiles are laid end to end. Its notes about gaps go to `gaps`. Returns false when out of
 * memory, or if the sum would overflow.
 */
bool op_sum_add(struct op_symbolized_profile *sum, struct op_gap_sums *gaps,
                const struct op_symbolized_profile *more, const char *name);
