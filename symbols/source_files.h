/* Opens the files that a worker reads lines and inlined functions from, once it needs them. */
#pragma once

#include "elf/worker_protocol.h"
#include "symbols/file.h"

struct op_source_files {
	struct op_source_opener opener;
	struct op_file *file;
	/* Each is open for reading, or NULL. */
	struct op_pin *image;
	struct op_pin *debug;
	struct op_pin *supplements[OP_WORKER_SUPPLEMENTS];
	int supplement_fds[OP_WORKER_SUPPLEMENTS];
};

/* For a file whose symbols are ready. It is borrowed. */
void op_source_files_init(struct op_source_files *files, struct op_file *file, uint64_t deadline);
void op_source_files_close(struct op_source_files *files);

/* Opens the ELF file for reading, and may block. `cause` is valid only if this returns NULL. */
struct op_pin *op_source_image_open(struct op_file *file, enum op_cause *cause);
