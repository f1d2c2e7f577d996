#include "elf/find_symbols.h"

#include "elf/index_internal.h"

int op_index_find_symbols(struct op_indexer *indexer, int fd, const char *const *names,
                          struct op_found_symbols *found, struct op_error *err)
{
	AUTO_TEXT struct op_text args = { 0 };
	AUTO_ANSWER struct op_answer answer = { 0 };
	const struct op_worker_call call = { .kind = OP_WORKER_SYMBOLS,
		                             .files = { fd, -1 },
		                             .args = &args };

	for (; *names; names++)
		op_text_bytes(&args, *names, strlen(*names) + 1);
	const int result = op_indexer_run(indexer, &call, &answer, err);

	if (result < 0)
		return result;
	if (answer.size != sizeof(*found))
		return op_fail(err, EPROTO, "the indexer's answer is malformed");
	memcpy(found, answer.bytes, sizeof(*found));
	return 0;
}

bool op_index_has_object(const struct op_index *index, const char *name)
{
	for (uint32_t i = 0; i < index->objects.count; i++)
		if (!strcmp(index->strings + index->objects.items[i].name, name))
			return true;
	return false;
}
