/*
 * Sums the notes about gaps of several saved profiles, such as an hour's intervals, into one for
 * each cause. They are saved only as sentences, whose shares have two decimals.
 */
#pragma once

#include "profile/symbolized.h"

/* Start from zeroes. */
struct op_gap_sums {
	size_t count;
	struct op_gap_sum {
		char *heaviest; /* of the notes with this topic and cause */
		double heaviest_weight;
		double weight;
		bool files_differ;
	} items[64];
};

void op_gap_sums_free(struct op_gap_sums *sums);
/* `whole` is the weight of the note's profile. Returns false if the note has to stand alone. */
bool op_gap_sums_add(struct op_gap_sums *sums, const char *note, uint64_t whole);
/* Gives the sum of those profiles its notes. Returns false when out of memory. */
bool op_gap_sums_note(struct op_gap_sums *sums, struct op_symbolized_profile *sum);
