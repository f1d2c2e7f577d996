/*
 * One version of one ELF file, whatever it is called, with its indexes. It is shared by all the
 * processes and runs of one op_symbolizer that map it, and may outlive them for a while, as an
 * op_idle. Any thread may use one.
 */
#pragma once

#include <limits.h>

#include "proc/mapped_file.h"
#include "symbols/idle.h"
#include "symbols/pin.h"

enum op_file_source {
	OP_FILE_FROM_LIVE,      /* identified by its op_file_id */
	OP_FILE_FROM_RECORDING, /* identified by its build id */
	OP_FILE_FROM_VDSO,      /* our own */
};

enum op_index_kind {
	OP_INDEX_KIND_SYMBOLS,
	OP_INDEX_KIND_UNWIND,
	OP_INDEX_KIND_CALLS,
	OP_INDEX_KINDS,
};

enum op_file_index_state {
	OP_FILE_INDEX_IDLE,
	OP_FILE_INDEX_PENDING,
	OP_FILE_INDEX_READY, /* final: `index` may be used without the lock */
	OP_FILE_INDEX_FAILED,
};

struct op_file_index {
	_Atomic enum op_file_index_state state;
	struct op_index *_Atomic index; /* symbols and rules may share one */
	/*
	 * The index before a late debug file replaced it, or NULL. It lives as long as the file,
	 * since readers take no lock and names point into it. An index with a debug file is never
	 * replaced.
	 */
	struct op_index *_Atomic replaced;
	struct op_file *file;
	struct op_work job;
	uint32_t job_makes; /* enum op_index_contents */
	/* Why it failed; if it is ready, why it lacks its debug file. */
	_Atomic enum op_cause cause;
	_Atomic uint64_t since; /* when it was queued, or failed */
	uint32_t failures;
	bool searching; /* for a debug file, while it is ready */
	struct op_work search_job;
	bool downloading; /* that search has gone on to debuginfod */
	uint32_t downloads;
	uint64_t download_due;
	uint64_t searched;    /* when the last search ended */
	uint64_t wait_until;  /* for the search that is under way */
	size_t refused_bytes; /* the size of its index, if it failed for want of room; else 0 */
};

/* How MMAP records refer to a file. */
struct op_inode {
	uint64_t device;
	uint64_t number;
	uint64_t generation; /* 0 if unknown */
};

/* An overlay may put the number of the layer into the top bits. */
static inline bool op_inode_numbers_match(uint64_t a, uint64_t b)
{
	return !((a ^ b) & UINT64_MAX >> 16);
}

#define OP_FOUND_BY_DEBUGINFOD UINT32_MAX

/* A debug file or a copy that a search found, and whose build id or checksum matched. */
struct op_found {
	struct op_pin *pin;
	struct op_file_id file_id;
	uint32_t candidate; /* from 1, or OP_FOUND_BY_DEBUGINFOD; 0 if there is none */
};

struct op_file {
	struct op_ref ref;
	struct op_symbolizer *symbolizer;
	enum op_file_source source;
	struct op_file_id file_id;
	struct op_build_id recorded_id;
	uint32_t owner;
	uint64_t hash;
	/* From here to the path, guarded by the symbolizer's lock. */
	uint64_t changed; /* the ctime at which `file_id` was last verified */
	struct op_map_origin map_origin;
	struct op_pin *pin;
	uint32_t generation;           /* of the pin's inode; 0 if it is not known */
	enum op_filesystem filesystem; /* the pin's */
	struct op_found copy;          /* of a recording's file */
	struct op_found debug;
	struct op_file_index indexes[OP_INDEX_KINDS];
	uint64_t runs_ended; /* the symbolizer's, when it was made */
	struct op_idle idle;
	size_t bytes; /* charged for its indexes */
	char path[];  /* the first that it was seen under */
};

static inline uint64_t op_file_quota(const struct op_file *file)
{
	return op_quota_id(OP_QUOTA_ELF, file->owner, file->file_id.device);
}

/*
 * Finds or makes the file with `like`'s source and ids. An idle one must have its path and
 * `changed` too. Returns NULL when out of memory.
 */
struct op_file *op_file_intern(const struct op_file *like, const char *path);
struct op_file *op_file_get(struct op_file *file);
/* Takes NULL. Not under the symbolizer's lock. */
void op_file_put(struct op_file *file);

/* How an idle file's debug file is sought, and what was found. */
struct op_idle_debug {
	struct op_index_info info;
	struct op_found found;
	char link[NAME_MAX + 1];
};

/* Returns false unless a file like this is idle. */
bool op_file_idle_debug(const struct op_file *like, struct op_idle_debug *debug);
void op_file_forget_idle(const struct op_file *like);

/*
 * Returns the file with this inode if it is pinned and unchanged since `time`, or NULL. It passes
 * over one whose filesystem comes after `slowest`, and may block only if that is the last.
 */
struct op_file *op_file_recall(struct op_symbolizer *symbolizer, const struct op_inode *inode,
                               uint64_t time, enum op_filesystem slowest);
/* The same for a file that is open, and whose inode has `generation`, if that is not 0. */
struct op_file *op_file_recall_open(struct op_symbolizer *symbolizer, const struct stat *status,
                                    uint64_t generation, uint64_t time);
/* Takes over the O_PATH descriptor as the file's pin. */
void op_file_pin(struct op_file *file, int fd, const struct op_file_stat *file_stat);

/* Opens a live file or the vDSO for reading, by its pin or else afresh. May block. */
int op_file_open(struct op_file *file);

bool op_build_ids_match(const struct op_build_id *recorded, const struct op_build_id *found);
