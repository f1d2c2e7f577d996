/*
 * What a sandboxed worker makes of an ELF file: sorted symbols and flat unwind rows. An index is
 * checked before it is handed out, and never changes, so any thread may use it.
 */
#pragma once

#include "base/arena.h"
#include "base/cursor.h"
#include "base/error.h"
#include "base/frame.h"

struct op_index;

/* The files that a worker is given, open for reading. It can open nothing itself. */
struct op_index_files {
	int image;
	int debug; /* a candidate for the separate debug file, ignored unless it matches; or -1 */
	const int *supplements; /* more DWARF, for op_index_locate */
	size_t supplement_count;
};

enum op_index_contents {
	OP_INDEX_SYMBOLS = 1 << 0,
	OP_INDEX_UNWIND = 1 << 1,
	OP_INDEX_CALLS =
		1 << 2, /* the call sites, which come with the rules unless `defers_calls` */
};

/*
 * Starts a new worker for each call, so that no file can affect another's. Any thread may use it.
 */
struct op_indexer;

int op_indexer_new(struct op_indexer **indexer, struct op_error *err);
/* Ends the workers, and makes calls that wait for one, now or later, fail at once. */
void op_indexer_cancel(struct op_indexer *indexer);
void op_indexer_free(struct op_indexer *indexer);

/*
 * Waits for a worker, within limits on time and memory. `contents` is of enum op_index_contents.
 * The file is at fault for -ENOEXEC, -EFBIG and -ETIMEDOUT, and the daemon's own limits for -EDQUOT
 * (RLIMIT_FSIZE) and -ENOMEM; other failures may be transient.
 */
int op_index_build(struct op_indexer *indexer, struct op_index_files files, uint32_t contents,
                   struct op_index **index, struct op_error *err);
void op_index_free(struct op_index *index);

/* What every index knows, whatever its op_index_contents. */
struct op_index_info {
	struct op_build_id build_id;
	const char *debug_link; /* a file name with no slash, or NULL */
	uint64_t data_end;      /* the file offset at which bss would end */
	bool has_symtab;        /* more than the dynamic symbols */
	bool debug_matched;
	bool is_go;
	bool defers_calls;
	bool defers_rules; /* those for much of its assembly come with the call sites */
	bool has_source;   /* lines and inlined functions: DWARF, or a table of the language */
	bool lacks_rules;  /* for some of its code, which a debug file may have them for */
	size_t bytes;      /* all that it holds, but for demangled names and lines */
};

const struct op_index_info *op_index_info(const struct op_index *index);

/*
 * Is charged for each demangled name and line that an index keeps. If it refuses, the name stays
 * mangled, and the line is returned but not kept.
 */
struct op_index_meter {
	bool (*charge)(void *context, size_t bytes);
	void *context;
};

/* Called before the index is handed to other threads. */
void op_index_set_meter(struct op_index *index, struct op_index_meter meter);

/*
 * Names frames of this one image, as op_symbolize does, from an index with symbols; the frames'
 * `image` is not looked at. `base_name` goes into [gzip+0x4a30]. May wait for a worker, to
 * demangle.
 */
int op_index_name(struct op_indexer *indexer, const struct op_index *index, const char *base_name,
                  const struct op_frame *frames, size_t count, struct op_name *names,
                  struct op_arena *strings);

/* Opens files for op_index_locate, which calls it only if it needs a worker. It keeps them open. */
struct op_source_opener {
	/* Sets the image and its debug file, or returns why it cannot. */
	enum op_cause (*open)(struct op_source_opener *opener, struct op_index_files *files);
	/* Replaces the supplements by what it finds at a worker's paths (op_locate_answer). */
	void (*open_supplements)(struct op_source_opener *opener, struct op_cursor paths,
	                         struct op_index_files *files);
	uint64_t deadline;
};

/* Adds lines and inlined functions to names from op_index_name. Returns 0 or -ENOMEM. */
int op_index_locate(struct op_indexer *indexer, const struct op_index *index,
                    struct op_source_opener *opener, const struct op_frame *frames, size_t count,
                    struct op_name *names, struct op_arena *strings);

/*
 * Finds the file offset for a uprobe on a function's entry. `name` is as in the file, or demangled.
 * Fails with -ENOENT if there is no such function, and -EINVAL if the name is ambiguous.
 */
int op_index_find_function(struct op_indexer *indexer, int fd, const char *name,
                           uint64_t *file_offset, struct op_error *err);
/* Fails, with the cause, unless an instruction is known to start at the offset. */
int op_index_check_offset(struct op_indexer *indexer, int fd, uint64_t file_offset,
                          struct op_error *err);
