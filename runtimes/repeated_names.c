#include "runtimes/repeated_names.h"

#include "base/file.h"

static int compare_hashes(const void *a, const void *b)
{
	const uint64_t left = *(const uint64_t *)a, right = *(const uint64_t *)b;

	return (left > right) - (left < right);
}

static void keep_repeated(struct op_repeated_names *repeated, uint64_t *hashes, size_t count)
{
	qsort(hashes, count, sizeof(*hashes), compare_hashes);
	for (size_t i = 1; i < count; i++)
		if (hashes[i] == hashes[i - 1] && (i == 1 || hashes[i] != hashes[i - 2]) &&
		    repeated->count++ < OP_REPEATED_NAMES_MAX)
			repeated->hashes[repeated->count - 1] = hashes[i];
}

void op_repeated_names_scan(int file, op_list_definitions_fn *list_definitions, uint32_t layout,
                            struct op_repeated_names *repeated)
{
	AUTO_TEXT struct op_text text = { 0 };
	struct op_name_hashes names = { 0 };

	*repeated = (struct op_repeated_names){ 0 };
	if (op_read_all(file, OP_SCANNED_BYTES_MAX, &text) == 0 &&
	    list_definitions(layout, op_cursor_over(text.data, text.size), &names) &&
	    names.hashes.count)
		keep_repeated(repeated, names.hashes.items, names.hashes.count);
	free(names.hashes.items);
}

bool op_repeated_names_have(const struct op_repeated_names *repeated, uint64_t hash)
{
	return repeated->count > OP_REPEATED_NAMES_MAX ||
	       bsearch(&hash, repeated->hashes, repeated->count, sizeof(hash), compare_hashes);
}
