/* Finds out which interpreter a file holds, once for each run. For the run's thread. */
#pragma once

#include "runtimes/language.h"
#include "symbols/async.h"
#include "symbols/file.h"

/* A job that reads a file's symbols. */
struct op_recognition {
	struct op_async async;
	struct op_file *file;  /* until the job has run */
	struct op_build build; /* once it is done */
	enum op_cause failure; /* why the file could not be read */
};

/* Start from zeroes. */
struct op_recognitions {
	struct op_map by_file;
	struct op_map plain_files; /* whose index has no language's marker */
};

/*
 * Starts to examine a file as one of this language, or with NULL of any whose marker it has, unless
 * that has been done. The result lives until the next call. Returns NULL when out of memory.
 */
struct op_recognition *op_recognition_of(struct op_recognitions *recognitions, struct op_file *file,
                                         const struct op_language *language);
/* Returns the language that a program embeds, or NULL. `index` has the file's symbols. */
const struct op_language *op_recognitions_embedded(struct op_recognitions *recognitions,
                                                   const struct op_file *file,
                                                   const struct op_index *index);
void op_recognitions_free(struct op_recognitions *recognitions);
