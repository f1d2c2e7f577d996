/* Loads BPF programs that the build has embedded. */
#pragma once

#include "base/error.h"
#include "sources/bpf/abi.h"

enum {
	OP_BPF_MAX_MAPS = 16,
	OP_BPF_MAX_OTHERS = 3,
};

/* A program with its maps and any other programs that use them, as NAME.bpf.skel.h defines it. */
struct op_bpf_image {
	const char *data;
	const char *instructions;
	uint32_t data_size;
	uint32_t instructions_size;
	uint32_t type_at; /* the byte of `data` that holds the program's type */
	uint32_t other_count;
	const char *maps[OP_BPF_MAX_MAPS]; /* their names */
};

#if OP_HAVE_BPF
#define OP_BPF_IMAGE(name) (&name##_image)
#else
#define OP_BPF_IMAGE(name) NULL
#endif

struct op_bpf_walker {
	const struct op_bpf_image *image; /* NULL in a build without BPF */
};

/* A loaded image. Start from zeroes. */
struct op_bpf_object {
	const struct op_bpf_image *image; /* NULL if none is loaded */
	int program;
	int others[OP_BPF_MAX_OTHERS];
	int maps[OP_BPF_MAX_MAPS];
	struct op_bpf_cpu *cpus; /* the maps of these names, where it has them */
	struct op_bpf_controls *controls;
	uint32_t cpu_end;
};

/*
 * `config` goes into the section .rodata.config, and the maps `output`, `samples`, `cpus`,
 * `buffers` and `clocks` get an entry for each CPU. With a `hook`, the program gets the type that
 * this needs. `image` may be NULL. An error's message says why there is no BPF.
 */
int op_bpf_object_load(struct op_bpf_object *object, const struct op_bpf_image *image,
                       const struct op_bpf_config *config, struct op_error *err);
void op_bpf_object_close(struct op_bpf_object *object);

/* Returns a map's descriptor, which the object owns; or -1. */
int op_bpf_object_map(const struct op_bpf_object *object, const char *name);
/* Maps one. Returns NULL if there is no such map, and also sets *result if it cannot be shared. */
void *op_bpf_object_share(const struct op_bpf_object *object, const char *name, size_t size,
                          int *result);
/* Runs a command on one element of a map. Returns 0 or -errno. */
int op_bpf_element(int command, const struct op_bpf_object *object, const char *map, uint32_t key,
                   const void *value);
