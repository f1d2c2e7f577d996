#include "sources/bpf/object.h"

#include <sys/mman.h>

#include "base/bpf.h"

#if OP_HAVE_BPF
#include <bpf/skel_internal.h>
#endif

static size_t map_count(const struct op_bpf_image *image)
{
	size_t count = 0;

	while (count < OP_BPF_MAX_MAPS && image->maps[count])
		count++;
	return count;
}

#if OP_HAVE_BPF
static int run_loader(struct op_bpf_object *object, const struct op_bpf_image *image,
                      const struct op_bpf_config *config)
{
	const size_t count = map_count(image);
	/* The programs' descriptors follow the last map, in the place of one more. */
	struct {
		struct bpf_loader_ctx header;
		struct bpf_map_desc maps[OP_BPF_MAX_MAPS + 1];
	} context = { .header.sz = sizeof(context) };
	_Static_assert(sizeof(context.maps[0]) >= (1 + OP_BPF_MAX_OTHERS) * sizeof(int),
	               "they fit");
	struct bpf_load_and_run_opts loader = {
		.ctx = &context.header,
		.data = image->data,
		.insns = image->instructions,
		.data_sz = image->data_size,
		.insns_sz = image->instructions_size,
	};

	AUTO_FREE char *retyped = config->hook ? malloc(image->data_size) : NULL;

	if (config->hook) {
		if (!retyped)
			return -ENOMEM;
		loader.data = memcpy(retyped, image->data, image->data_size);
		retyped[image->type_at] = config->hook == OP_BPF_AT_UPROBE
		                                  ? BPF_PROG_TYPE_KPROBE
		                                  : BPF_PROG_TYPE_RAW_TRACEPOINT;
	}
	for (size_t i = 0; i < count; i++) {
		const char *name = image->maps[i];

		if (!strcmp(name, ".rodata.config"))
			context.maps[i].initial_value = (uintptr_t)config;
		if (!strcmp(name, "output") || !strcmp(name, "samples") || !strcmp(name, "cpus") ||
		    !strcmp(name, "buffers") || !strcmp(name, "clocks"))
			context.maps[i].max_entries = config->cpu_end;
		if ((config->draws_waits || config->hook == OP_BPF_AT_SWITCH) &&
		    op_starts_with(name, "wait_"))
			context.maps[i].max_entries = OP_BPF_WAIT_SLOTS;
	}
	const int result = bpf_load_and_run(&loader);

	if (result < 0)
		return result;
	*object = (struct op_bpf_object){ image, context.maps[count].map_fd,
		                          .cpu_end = config->cpu_end };
	memcpy(object->others, (const char *)&context.maps[count] + sizeof(int),
	       sizeof(object->others));
	for (size_t i = 0; i < count; i++)
		object->maps[i] = context.maps[i].map_fd;
	return 0;
}
#else
static int run_loader(struct op_bpf_object *object UNUSED, const struct op_bpf_image *image UNUSED,
                      const struct op_bpf_config *config UNUSED)
{
	return -EOPNOTSUPP;
}
#endif

void *op_bpf_object_share(const struct op_bpf_object *object, const char *name, size_t size,
                          int *result)
{
	const int map = op_bpf_object_map(object, name);
	void *memory =
		map < 0 ? NULL : mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_SHARED, map, 0);

	if (memory != MAP_FAILED)
		return memory;
	*result = op_negative(errno);
	return NULL;
}

static int explain(int code, struct op_error *err)
{
	if (code == EPERM)
		return op_fail(err, code, "BPF is not permitted; mount as root");
	if (code == ENOMEM || code == EMFILE || code == ENFILE)
		return op_fail_system(err, code, "a BPF program cannot be loaded");
	return op_fail(err, code,
	               "the kernel refuses a BPF program (%s), which needs Linux 6.1 with "
	               "CONFIG_DEBUG_INFO_BTF",
	               strerrorname_np(code) ?: "?");
}

int op_bpf_object_load(struct op_bpf_object *object, const struct op_bpf_image *image,
                       const struct op_bpf_config *config, struct op_error *err)
{
	if (!image)
		return op_fail(err, EOPNOTSUPP,
		               "oprofilefs was built without BPF; build it with -Dbpf=enabled");
	int result = run_loader(object, image, config);

	if (result < 0)
		return explain(-result, err);
	object->cpus = op_bpf_object_share(object, "cpus", config->cpu_end * sizeof(*object->cpus),
	                                   &result);
	object->controls =
		op_bpf_object_share(object, "controls", sizeof(*object->controls), &result);
	if (result == 0)
		return 0;
	op_bpf_object_close(object);
	return explain(-result, err);
}

void op_bpf_object_close(struct op_bpf_object *object)
{
	if (!object->image)
		return;
	if (object->cpus)
		munmap(object->cpus, object->cpu_end * sizeof(*object->cpus));
	if (object->controls)
		munmap(object->controls, sizeof(*object->controls));
	close(object->program);
	for (size_t i = 0; i < object->image->other_count; i++)
		close(object->others[i]);
	for (size_t i = map_count(object->image); i > 0; i--)
		close(object->maps[i - 1]);
	*object = (struct op_bpf_object){ 0 };
}

int op_bpf_object_map(const struct op_bpf_object *object, const char *name)
{
	for (size_t i = map_count(object->image); i > 0; i--)
		if (!strcmp(object->image->maps[i - 1], name))
			return object->maps[i - 1];
	return -1;
}

int op_bpf_element(int command, const struct op_bpf_object *object, const char *map, uint32_t key,
                   const void *value)
{
	union bpf_attr attr;

	op_bpf_cleared(&attr)->map_fd = (uint32_t)op_bpf_object_map(object, map);
	attr.key = (uintptr_t)&key;
	attr.value = (uintptr_t)value;
	return op_bpf((enum bpf_cmd)command, &attr);
}
