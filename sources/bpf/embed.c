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

static void print_image(const char *name, const struct bpf_object *object,
                        const struct gen_loader_opts *loader)
{
	printf("#include \"sources/bpf/object.h\"\n");
	print_bytes(name, "data", loader->data, loader->data_sz);
	print_bytes(name, "instructions", loader->insns, loader->insns_sz);
	printf("static const struct op_bpf_image %s_image = {\n", name);
	printf("%s_data, %s_instructions, %u, %u, {\n", name, name, loader->data_sz,
	       loader->insns_sz);
	for (const struct bpf_map *map = NULL; (map = bpf_object__next_map(object, map));)
		printf("\"%s\",\n", bpf_map__name(map));
	printf("} };\n");
}

int main(int argc, char **argv)
{
	struct gen_loader_opts loader = { .sz = sizeof(loader) };
	struct bpf_object *object = argc == 3 ? bpf_object__open(argv[2]) : NULL;
	struct bpf_program *program = object ? bpf_object__next_program(object, NULL) : NULL;
	const bool made = program && !bpf_object__next_program(object, program) &&
	                  bpf_object__gen_loader(object, &loader) == 0 &&
	                  bpf_object__load(object) == 0;

	if (made)
		print_image(argv[1], object, &loader);
	else
		fprintf(stderr, "usage: embed NAME OBJECT, where OBJECT has one BPF program\n");
	bpf_object__close(object);
	return !made || fflush(stdout) != 0;
}
