/* Where a file's separate debug file, or a copy of a recording's file, may lie. All may block. */
#pragma once

#include "symbols/file.h"

struct op_debug_search {
	const struct op_file *file;
	struct op_map_origin map_origin;
	const struct op_index_info *info; /* to look for its debug file; NULL to look for a copy */
	bool only_first;                  /* which is by build id, in our own root */
};

/*
 * Returns what looks like a build id in a file's first page, or none. It only searches for bytes,
 * and is no more than a hint: a worker judges whether a debug file matches.
 */
struct op_build_id op_guess_build_id(int fd);

/* Candidates are numbered from 1 to this. */
uint32_t op_debug_search_count(const struct op_debug_search *search);
/* Returns an O_PATH descriptor of a permitted regular file, which may not match; or -errno. */
int op_debug_search_open(const struct op_debug_search *search, uint32_t candidate,
                         struct stat *status);

enum {
	OP_DEBUG_ROOTS = 3
};

/*
 * The same for a path that a worker wants (op_locate_answer), in one of the roots. If `id` is not
 * NULL, it stands for the path. The search's `info` is not looked at.
 */
int op_supplement_open(const struct op_debug_search *search, uint32_t root, const char *wanted,
                       const struct op_build_id *id);
