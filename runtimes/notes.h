/* Why a run lacks a language's frames, as sentences for its warnings. For the run's thread. */
#pragma once

#include "base/error.h"

enum {
	OP_RUNTIME_NOTES_MAX = 4,
};

/* Start from zeroes. */
struct op_runtime_notes {
	uint32_t count;
	char texts[OP_RUNTIME_NOTES_MAX][OP_ERROR_MAX]; /* not escaped */
};

/* Adds a whole sentence, with its hint, unless it is there already or the list is full. */
void op_runtime_note(struct op_runtime_notes *notes, const char *format, ...) PRINTF_LIKE(2, 3);
