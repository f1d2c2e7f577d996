#include "runtimes/recognition.h"

#include "elf/arch.h"

enum {
	FILES_MAX = 1024, /* in each table; past it, files are examined again */
};

/* Sets the language whose marker a file defines, if there is one. */
static int find_language(struct op_indexer *indexer, int fd, const struct op_language **language)
{
	const char *markers[OP_FOUND_SYMBOLS_MAX + 1] = { NULL };
	struct op_found_symbols found;
	struct op_error err;

	for (size_t i = 0; i < OP_FOUND_SYMBOLS_MAX && op_languages[i]; i++)
		markers[i] = op_languages[i]->marker;

	const int result = op_index_find_symbols(indexer, fd, markers, &found, &err);

	for (size_t i = 0; result >= 0 && markers[i] && !*language; i++)
		if (found.symbols[i].address)
			*language = op_languages[i];
	return result;
}

static void examine(struct op_async *async)
{
	struct op_recognition *recognition = CONTAINER_OF(async, struct op_recognition, async);
	struct op_indexer *indexer = async->symbolizer->indexer;
	struct op_build *build = &recognition->build;
	AUTO_CLOSE int fd = op_file_open(recognition->file);
	struct op_found_symbols found;
	struct op_error err;
	int result = fd < 0 || build->language ? fd : find_language(indexer, fd, &build->language);

	if (result >= 0 && build->language)
		result = op_index_find_symbols(indexer, fd, build->language->symbols, &found, &err);
	op_file_put(TAKE(recognition->file));
	if (result < 0) {
		recognition->failure = fd < 0 ? op_cause_of_open(fd) : op_cause_of_worker(result);
		return;
	}
	recognition->failure = OP_CAUSE_NONE;
	if (!build->language)
		return;
	build->evaluator_address = found.symbols[0].address;
	build->evaluator_offset = found.symbols[0].code_offset;
	build->evaluator_size = found.symbols[0].size;
	build->verdict = build->language->recognise(found.symbols, build);
	if (build->verdict == OP_BUILD_OTHER)
		return;
	if (!found.machine || found.machine != op_arch_native() || !build->evaluator_offset) {
		build->verdict = OP_BUILD_UNKNOWN_LAYOUT;
		if (!found.machine)
			strcpy(build->version, "for 32 bits");
	}
}

static void clear(struct op_async *async)
{
	op_file_put(CONTAINER_OF(async, struct op_recognition, async)->file);
}

static void forget_recognitions(struct op_recognitions *recognitions)
{
	struct op_recognition *recognition;

	for (size_t at = 0; (recognition = op_map_next(&recognitions->by_file, &at));)
		op_async_put(&recognition->async);
	op_map_free(&recognitions->by_file);
}

struct op_recognition *op_recognition_of(struct op_recognitions *recognitions, struct op_file *file,
                                         const struct op_language *language)
{
	const uint64_t key = op_hash_mix(file->hash, (uintptr_t)language);
	struct op_recognition *recognition = op_map_get(&recognitions->by_file, key);

	if (recognition)
		return recognition;
	if (recognitions->by_file.count >= FILES_MAX)
		forget_recognitions(recognitions);
	recognition = malloc(sizeof(*recognition));
	if (!recognition || !op_map_put(&recognitions->by_file, key, recognition)) {
		free(recognition);
		return NULL;
	}
	*recognition = (struct op_recognition){
		.async = { .work = examine, .clear = clear, .job.uid = file->owner },
		.file = op_file_get(file),
		.build.language = language,
		.failure = OP_CAUSE_QUEUE_FULL,
	};
	/* Not in the queue of indexes, where it would wait while samples go without frames. */
	op_async_send(&recognition->async, file->symbolizer,
	              op_queue_key(OP_QUEUE_JIT, file->file_id.device));
	return recognition;
}

const struct op_language *op_recognitions_embedded(struct op_recognitions *recognitions,
                                                   const struct op_file *file,
                                                   const struct op_index *index)
{
	if (op_map_get(&recognitions->plain_files, file->hash))
		return NULL;
	const struct op_language *language = op_language_of_index(index);

	if (recognitions->plain_files.count >= FILES_MAX)
		op_map_free(&recognitions->plain_files);
	if (!language)
		op_map_put(&recognitions->plain_files, file->hash, recognitions);
	return language;
}

void op_recognitions_free(struct op_recognitions *recognitions)
{
	forget_recognitions(recognitions);
	op_map_free(&recognitions->plain_files);
}
