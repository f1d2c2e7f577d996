/*
 * What the daemon and the indexer program say to each other.
 *
 * The program's first process reads sockets from its standard input, one a message, and forks a
 * worker for each; it never holds a file itself. The worker finds one op_worker_request on its
 * socket, with the descriptors, writes its answer to the output, and replies with an op_error.
 */
#pragma once

#include "base/error.h"
#include "base/worker_socket.h"

enum op_worker_kind {
	OP_WORKER_INDEX,        /* answer: an index */
	OP_WORKER_DEMANGLE,     /* input: strings; answer: as many strings */
	OP_WORKER_LOCATE,       /* input: an op_locate_args; answer: an op_locate_answer */
	OP_WORKER_FIND,         /* input: a function's name; answer: its 64-bit file offset */
	OP_WORKER_CHECK_OFFSET, /* input and answer: a 64-bit file offset that can be probed */
	OP_WORKER_SYMBOLS,      /* input: names; answer: an op_found_symbols */
};

enum {
	OP_WORKER_KINDS = OP_WORKER_SYMBOLS + 1,
	OP_WORKER_SUPPLEMENTS = 200, /* one message can pass 253 descriptors */
	OP_LOCATIONS_MAX = 256,      /* of one address; the innermost calls are left out */
};

/*
 * Followed by the census, and then by 64-bit file offsets. The census is a list of 64-bit items
 * that a worker makes once for a file, and that the daemon only keeps and hands back.
 */
struct op_locate_args {
	uint32_t census_count;
	uint16_t has_census;
	uint16_t has_supplements; /* the worker has been given what there is, and must answer */
};

/*
 * Followed by a new census, by strings, and then by records. Or, if the worker wants files, by
 * lists of their paths. Each list ends with an empty one, and with the 32-bit position of the first
 * offset that the next list is for. A path that is not absolute starts from the image's folder.
 */
struct op_locate_answer {
	uint16_t wants_files;
	uint16_t has_census;
	uint32_t census_count;
	uint32_t string_bytes;
};

/* What a wanted path may start with. */
enum {
	OP_WANT_SUFFIX = 1,   /* the rest is to be appended to the image's path */
	OP_WANT_BUILD_ID = 2, /* the rest is a debug file's build id, in hex */
};

/*
 * Followed by its locations, innermost first. Each is three 32-bit numbers: the offsets of a
 * function and a file in the strings, and a line. Then comes a 64-bit file offset, or 0: a symbol
 * there has the better name for the function.
 */
struct op_locate_record {
	uint32_t position; /* of the offset in the input */
	uint16_t count;
	uint8_t is_partial;      /* inlined functions may be missing, for want of a file */
	uint8_t may_change;      /* once that file is there */
	uint16_t lacks_scope;    /* an inlined function's name may be another's too */
	uint16_t lacks_go_calls; /* Go's table did not tell what is inlined there */
};

enum op_worker_file {
	OP_WORKER_IMAGE,
	OP_WORKER_DEBUG,
	OP_WORKER_ARGS,
	OP_WORKER_OUTPUT,
	OP_WORKER_FILES,
};

struct op_worker_limits {
	uint64_t ns;
	uint64_t memory;
	uint64_t answer; /* bytes */
};

/* The errno of a worker that could not allocate once its limit on memory was in force. */
#define OP_WORKER_OVER_MEMORY ENOBUFS

struct op_worker_request {
	uint32_t magic; /* OP_INDEX_MAGIC, in case the program was upgraded under the daemon */
	uint32_t kind;
	uint32_t contents;
	uint32_t files;       /* a bit for each op_worker_file that comes with it, in that order */
	uint64_t supplements; /* how many more files follow those */
	struct op_worker_limits limits;
};

_Static_assert(OP_WORKER_FILES + OP_WORKER_SUPPLEMENTS <= OP_WORKER_FDS_MAX, "one message has all");
