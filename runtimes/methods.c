#include "runtimes/methods.h"

#include "base/vector.h"
#include "symbols/image_ops.h"
#include "symbols/quota.h"

#define TRIM_BYTES (16 * MIB)
/* What a method takes beside its text: its place in the list and in the table, and malloc's. */
#define METHOD_OVERHEAD 48

struct method {
	const char *file;        /* NULL, the image's path, or after the name */
	const char *full_name;   /* "", or after those */
	uint64_t name_in_source; /* its hash */
	bool has_namesake;       /* guarded by the image's lock */
	char name[];
};

struct runtime_image {
	struct op_image image;
	struct op_table ids; /* only the run's thread uses it */
	size_t bytes;
	struct op_namesakes *namesakes; /* or NULL; set before any frame has the image */
	pthread_mutex_t lock; /* held to change `methods`, and by other threads to read it */
	OP_VECTOR(struct method *) methods; /* ids start at 1 */
	char path[];
};

static uint64_t quota(void)
{
	return op_quota_id(OP_QUOTA_PERF_MAP, 0, UINT32_MAX);
}

static bool charge(struct op_symbolizer *symbolizer, size_t bytes)
{
	LOCKED(&symbolizer->lock);

	return op_quota_charge(symbolizer, quota(), bytes);
}

static void uncharge(struct op_symbolizer *symbolizer, size_t bytes)
{
	LOCKED(&symbolizer->lock);

	op_quota_uncharge(symbolizer, quota(), bytes);
}

static int symbolize(struct op_image *image, const struct op_symbolize_batch *batch)
{
	struct runtime_image *source = CONTAINER_OF(image, struct runtime_image, image);

	op_namesakes_wait(source->namesakes, batch->deadline);
	LOCKED(&source->lock);

	for (size_t i = 0; i < batch->count; i++) {
		const struct op_frame *frame = &batch->frames[i];
		const struct method *method = source->methods.items[op_frame_method_id(frame) - 1];
		const bool shared = method->has_namesake ||
		                    op_namesakes_have(source->namesakes, method->name_in_source);

		batch->names[i] =
			op_name_of(shared && *method->full_name ? method->full_name : method->name);
		if (batch->detail == OP_NAMES_AND_LINES && method->file) {
			batch->names[i].real.file = method->file;
			batch->names[i].real.line = op_frame_bytecode_index(frame);
		}
	}
	return 0;
}

static void free_image(struct op_image *image)
{
	struct runtime_image *source = CONTAINER_OF(image, struct runtime_image, image);

	uncharge(image->symbolizer, source->bytes);
	for (size_t i = 0; i < source->methods.count; i++)
		free(source->methods.items[i]);
	free(source->methods.items);
	op_namesakes_put(source->namesakes);
	op_table_free(&source->ids);
	pthread_mutex_destroy(&source->lock);
	free(source);
}

static const struct op_image_ops runtime_image_ops = { .symbolize = symbolize, .free = free_image };

static uint64_t hash_of(const char *text)
{
	return text ? op_hash_bytes(text, strlen(text)) : 0;
}

static enum op_cause find_image(struct op_methods *methods, const struct op_method *method,
                                struct runtime_image **found)
{
	const char *path = method->image;
	struct runtime_image *source;
	uint64_t key = hash_of(path);

	while ((source = op_map_get(&methods->images, key)) && strcmp(source->path, path) != 0)
		key++;
	if ((*found = source))
		return OP_CAUSE_NONE;
	const size_t bytes = sizeof(*source) + strlen(path) + 1 +
	                     (method->origin ? OP_NAMESAKES_BYTES + strlen(path) : 0);

	if (!charge(methods->symbolizer, bytes))
		return OP_CAUSE_METHOD_BUDGET;
	source = calloc(1, sizeof(*source) + strlen(path) + 1);
	if (!source || !op_map_put(&methods->images, key, source)) {
		uncharge(methods->symbolizer, bytes);
		free(source);
		return OP_CAUSE_NO_MEMORY;
	}
	op_image_init(&source->image, &runtime_image_ops, methods->symbolizer, OP_IMAGE_RUNTIME,
	              memcpy(source->path, path, strlen(path)));
	pthread_mutex_init(&source->lock, NULL);
	if (method->origin)
		source->namesakes = op_namesakes_request(methods->symbolizer, path, method->origin);
	source->bytes = bytes;
	methods->bytes += bytes;
	*found = source;
	return OP_CAUSE_NONE;
}

static bool has_name_and_file(const struct method *known, const struct op_method *method)
{
	return !strcmp(known->name, method->name) &&
	       (known->file && method->file ? !strcmp(known->file, method->file)
	                                    : known->file == method->file);
}

static bool keep(struct runtime_image *source, struct method *made, uint64_t hash)
{
	LOCKED(&source->lock);

	return OP_VECTOR_RESERVE(&source->methods, source->methods.count + 1) &&
	       op_table_add(&source->ids, hash, (uint32_t)source->methods.count + 1) &&
	       OP_VECTOR_PUSH(&source->methods, made);
}

/* The new method is the image's last. */
static enum op_cause append(struct op_methods *methods, struct runtime_image *source,
                            const struct op_method *method, uint64_t hash)
{
	const bool own_file = method->file && strcmp(method->file, source->path) != 0;
	const size_t name_size = strlen(method->name) + 1;
	const size_t file_size = own_file ? strlen(method->file) + 1 : 0;
	const char *full_name = method->full_name ?: "";
	const size_t full_size = strlen(full_name) + 1;
	const size_t size = sizeof(struct method) + name_size + file_size + full_size;

	if (!charge(methods->symbolizer, size + METHOD_OVERHEAD))
		return OP_CAUSE_METHOD_BUDGET;
	struct method *made = malloc(size);

	if (made) {
		memcpy(made->name, method->name, name_size);
		made->full_name = memcpy(made->name + name_size + file_size, full_name, full_size);
		made->name_in_source = hash_of(method->name_in_source);
		made->has_namesake = false;
		made->file = own_file ? memcpy(made->name + name_size, method->file, file_size)
		             : method->file ? source->path
		                            : NULL;
	}
	if (!made || !keep(source, made, hash)) {
		uncharge(methods->symbolizer, size + METHOD_OVERHEAD);
		free(made);
		return OP_CAUSE_NO_MEMORY;
	}
	source->bytes += size + METHOD_OVERHEAD;
	methods->bytes += size + METHOD_OVERHEAD;
	return OP_CAUSE_NONE;
}

static struct op_frame frame_of(struct runtime_image *source, uint32_t id)
{
	return (struct op_frame){ &source->image, op_method_offset(id, 0), OP_FRAME_EXACT,
		                  OP_FRAME_TYPE_RUNTIME };
}

/* Returns the id, or 0. With no `full_name`, any will do. */
static uint32_t find_method(const struct runtime_image *source, const struct op_method *method,
                            const char *full_name, uint64_t hash)
{
	struct op_probe probe = op_table_probe(&source->ids, hash);
	uint32_t id;

	while ((id = op_table_next(&source->ids, &probe)) &&
	       !(has_name_and_file(source->methods.items[id - 1], method) &&
	         (!full_name || !strcmp(source->methods.items[id - 1]->full_name, full_name))))
		continue;
	return id;
}

/* The first of several namesakes is found by the hash of its name, the rest by their full names. */
static enum op_cause find_or_append(struct op_methods *methods, struct runtime_image *source,
                                    const struct op_method *method, uint32_t *id)
{
	const char *full_name = method->full_name ?: "";
	uint64_t hash = op_hash_mix(hash_of(method->name), hash_of(method->file));
	const uint32_t first = *id = find_method(source, method, NULL, hash);

	if (first && strcmp(source->methods.items[first - 1]->full_name, full_name) != 0) {
		hash = op_hash_mix(hash, hash_of(full_name));
		*id = find_method(source, method, full_name, hash);
	}
	if (*id)
		return OP_CAUSE_NONE;
	const enum op_cause cause = append(methods, source, method, hash);
	LOCKED(&source->lock);

	*id = (uint32_t)source->methods.count;
	if (first && !cause) {
		source->methods.items[first - 1]->has_namesake = true;
		source->methods.items[*id - 1]->has_namesake = true;
	}
	return cause;
}

struct op_frame op_methods_add(struct op_methods *methods, const struct op_method *method)
{
	struct runtime_image *source;
	uint32_t id = 0;
	const enum op_cause cause = find_image(methods, method, &source)
	                                    ?: find_or_append(methods, source, method, &id);

	return cause ? (struct op_frame){ .role = OP_FRAME_UNKNOWN, .cause = cause }
	             : frame_of(source, id);
}

static size_t max_bytes(struct op_symbolizer *symbolizer)
{
	LOCKED(&symbolizer->lock);

	return MIN(TRIM_BYTES, symbolizer->index_bytes_max / 8);
}

bool op_methods_trim(struct op_methods *methods)
{
	if (!methods->bytes || methods->bytes < max_bytes(methods->symbolizer))
		return false;
	op_methods_free(methods);
	return true;
}

void op_methods_free(struct op_methods *methods)
{
	struct runtime_image *source;

	for (size_t at = 0; (source = op_map_next(&methods->images, &at));)
		op_image_put(&source->image);
	op_map_free(&methods->images);
	*methods = (struct op_methods){ methods->symbolizer, .epoch = methods->epoch + 1 };
}
