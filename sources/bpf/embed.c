/*
 * embed NAME OBJECT: prints a C header that defines NAME_image from a compiled BPF program. libbpf
 * turns the object into a loader that runs in the kernel and does the relocations there, so that
 * the daemon reads neither BTF nor ELF.
 */
#include <bpf/libbpf.h>
#include <stdio.h>

static void print_bytes(const char *name, const char *part, const char *bytes, unsigned size)
{
	printf("static const char %s_%s[%u] __attribute__((aligned(8))) = \"", name, part,
	       size + 1);
	for (unsigned i = 0; i < size; i++)
		printf("%s\\%o", i % 64 ? "" : "\"\n\"", (unsigned char)bytes[i]);
	printf("\";\n");
}

static unsigned count_programs(const struct bpf_object *object)
{
	unsigned count = 0;

	for (struct bpf_program *at = NULL; (at = bpf_object__next_program(object, at));)
		count++;
	return count;
}

static void print_image(const char *name, const struct bpf_object *object,
                        const struct gen_loader_opts *loader, unsigned type_at)
{
	printf("#include \"sources/bpf/object.h\"\n");
	print_bytes(name, "data", loader->data, loader->data_sz);
	print_bytes(name, "instructions", loader->insns, loader->insns_sz);
	printf("static const struct op_bpf_image %s_image = {\n", name);
	printf("%s_data, %s_instructions, %u, %u, %u, %u, {\n", name, name, loader->data_sz,
	       loader->insns_sz, type_at, count_programs(object) - 1);
	for (const struct bpf_map *map = NULL; (map = bpf_object__next_map(object, map));)
		printf("\"%s\",\n", bpf_map__name(map));
	printf("} };\n");
}

/* Returns NULL if that fails. A `type` of 0 leaves the first program that of its section. */
static struct bpf_object *make_loader(const char *path, enum bpf_prog_type type,
                                      struct gen_loader_opts *loader)
{
	struct bpf_object *object = bpf_object__open(path);
	struct bpf_program *program = object ? bpf_object__next_program(object, NULL) : NULL;

	*loader = (struct gen_loader_opts){ .sz = sizeof(*loader) };
	if (program && (!type || bpf_program__set_type(program, type) == 0) &&
	    bpf_object__gen_loader(object, loader) == 0 && bpf_object__load(object) == 0)
		return object;
	bpf_object__close(object);
	return NULL;
}

/* Returns the one byte in which the data of two loaders differ, or 0. */
static unsigned only_difference(const struct gen_loader_opts *a, const struct gen_loader_opts *b)
{
	unsigned count = 0;
	unsigned at = 0;

	for (unsigned i = 0; a->data_sz == b->data_sz && i < a->data_sz; i++)
		if (((const char *)a->data)[i] != ((const char *)b->data)[i]) {
			count++;
			at = i;
		}
	return count == 1 ? at : 0;
}

int main(int argc, char **argv)
{
	struct gen_loader_opts loader;
	struct gen_loader_opts retyped;
	struct bpf_object *object = argc == 3 ? make_loader(argv[2], 0, &loader) : NULL;
	/* A walker serves programs of several types, so the daemon must know where the type is. */
	const bool has_target =
		object &&
		bpf_program__type(bpf_object__next_program(object, NULL)) == BPF_PROG_TYPE_TRACING;
	struct bpf_object *other =
		object && !has_target ? make_loader(argv[2], BPF_PROG_TYPE_KPROBE, &retyped) : NULL;
	const unsigned type_at = other ? only_difference(&loader, &retyped) : 0;
	const bool made = has_target || type_at;

	if (made)
		print_image(argv[1], object, &loader, type_at);
	else
		fprintf(stderr, "usage: embed NAME OBJECT, where OBJECT has a BPF program\n");
	bpf_object__close(other);
	bpf_object__close(object);
	return !made || fflush(stdout) != 0;
}
