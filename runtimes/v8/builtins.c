/* No symbol leads to these tables in every build, so each is found by what it holds. */
#include "runtimes/v8/builtins.h"

#include "base/table.h"

enum {
	WORD = 8,
	PAGE_BYTES = 4096,
	CHUNK_BYTES = 64 << 10,
	/* Whatever is looked for fits in this, and chunks overlap by it. */
	OVERLAP = 1024,
	MAX_SEARCH = 16 << 20,
	MAX_BUILTINS = 8192,
	MIN_BUILTINS = 1000,
	MAX_BLOB = 16 << 20,
	BLOB_HEADER = 24,
	ALIGNMENT = 64,
	TRAP = 0xcc,
	/* Words between V8's variables for the blob's code and its data. */
	NEARBY = 8,
	FIRST_ROWS = 8, /* by which a blob is known */
	NAME_ROW_WORDS = 3,
	HASHED_BYTES = 64,
};

/* What is searched for, as an index of the hints. */
enum sought {
	BLOB,
	NAMES,
	BYTECODE_SIZES,
};

struct search {
	struct op_v8_builtins *builtins;
	struct op_memory *memory;
	const struct op_v8_layout *layout;
	enum sought sought;
	/* Looks at a chunk that was read from `address`, and returns where a match starts, or 0. */
	uint64_t (*match)(struct search *search, const uint64_t *words, size_t count,
	                  uint64_t address);
};

static bool search_chunk(struct search *search, struct op_jit_range range, uint64_t address,
                         size_t size)
{
	uint64_t words[(CHUNK_BYTES + OVERLAP) / WORD];
	const size_t count = MIN(size + OVERLAP, range.end - address) / WORD;

	if (!op_range_has(range, address) || !count ||
	    !search->memory->read(search->memory, address, words, count * WORD))
		return false;
	const uint64_t found = search->match(search, words, count, address);

	if (found)
		search->builtins->hints.offsets[search->sought] =
			found - search->layout->file.all.start;
	return found;
}

/* The names and the sizes take megabytes to find, which a short process would pay for each time. */
static bool search_at_hint(struct search *search, struct op_jit_range range)
{
	const uint64_t offset = search->builtins->hints.offsets[search->sought];

	return offset &&
	       search_chunk(search, range, (search->layout->file.all.start + offset) / WORD * WORD,
	                    WORD);
}

/* Goes outwards from `middle`, to touch few of the target's pages. */
static bool search_around(struct search *search, struct op_jit_range range, uint64_t middle)
{
	middle = (middle + WORD - 1) / WORD * WORD;
	for (uint64_t far = 0; far < MIN(range.end - range.start, MAX_SEARCH); far += CHUNK_BYTES)
		if (search_chunk(search, range, middle + far, CHUNK_BYTES) ||
		    search_chunk(search, range, middle - far - CHUNK_BYTES, CHUNK_BYTES))
			return true;
	return false;
}

/* A row has the offset and size of a builtin. Traps fill the gap to the next. */
static uint32_t read_rows(struct search *search, uint64_t data, uint32_t max,
                          struct op_v8_builtin *into)
{
	const size_t row_size = search->layout->at.builtin_row_size;
	uint8_t rows[PAGE_BYTES];
	uint32_t count = 0;

	for (uint32_t end = 0; count < max; count++) {
		const size_t at = count % (sizeof(rows) / row_size) * row_size;
		uint32_t row[2];

		if (!at && !op_memory_read(search->memory, data + BLOB_HEADER + count * row_size,
		                           rows, MIN(sizeof(rows), max * row_size)))
			break;
		memcpy(row, rows + at, sizeof(row));
		if (row[0] - end > (count ? ALIGNMENT : 0) || !row[1] ||
		    row[1] > MAX_BLOB - row[0] || row[0] > MAX_BLOB)
			break;
		into[count] = (struct op_v8_builtin){ row[0], row[1] };
		end = row[0] + row[1];
	}
	return count;
}

static bool is_blob(struct op_memory *memory, uint64_t code,
                    const struct op_v8_builtin first[FIRST_ROWS])
{
	for (size_t i = 0; i < FIRST_ROWS; i++)
		if (op_memory_number(memory, code + first[i].offset, 1) == TRAP ||
		    op_memory_number(memory, code + first[i].offset + first[i].size, 1) != TRAP)
			return false;
	return true;
}

/* Returns the one of these words that is the code for a blob's `data`, or 0. */
static uint64_t find_code(struct search *search, uint64_t data, const uint64_t *words, size_t count)
{
	struct op_v8_builtin first[FIRST_ROWS];
	bool has_rows = false;

	for (size_t i = 0; i < count; i++) {
		if (!op_range_has(search->layout->file.text, words[i]) ||
		    words[i] % (ALIGNMENT / 2))
			continue;
		if (!has_rows && read_rows(search, data, FIRST_ROWS, first) < FIRST_ROWS)
			return 0;
		has_rows = true;
		if (is_blob(search->memory, words[i], first))
			return words[i];
	}
	return 0;
}

/* Tables of functions look much the same, and each word of those costs a read. */
static uint64_t match_blob(struct search *search, const uint64_t *words, size_t count,
                           uint64_t address)
{
	const struct op_v8_segments *file = &search->layout->file;
	struct op_v8_builtins *builtins = search->builtins;

	for (size_t i = 0; i < count; i++) {
		const size_t from = i - MIN(i, NEARBY);

		if (!op_range_has(file->all, words[i]) || op_range_has(file->bss, words[i]))
			continue;
		builtins->data = words[i];
		builtins->code = find_code(search, words[i], words + from,
		                           MIN(i + NEARBY + 1, count) - from);
		if (builtins->code)
			return address + from * WORD;
	}
	return 0;
}

/* A row has a builtin's name, its kind, and a word that the first few leave at 0. */
static uint64_t match_names(struct search *search, const uint64_t *words, size_t count,
                            uint64_t address)
{
	static const char first[] = "DeoptimizationEntry_Eager";
	const struct op_jit_range file = search->layout->file.all;
	char name[sizeof(first)];

	for (size_t i = 0; i + 2 * (size_t)NAME_ROW_WORDS <= count; i++) {
		const uint64_t *row = words + i;

		if (op_range_has(file, row[0]) && row[1] && row[1] < 16 && !row[2] &&
		    op_range_has(file, row[3]) && row[4] == row[1] && !row[5] &&
		    op_memory_read(search->memory, row[0], name, sizeof(name)) &&
		    !memcmp(name, first, sizeof(name)))
			return search->builtins->names = address + i * WORD;
	}
	return 0;
}

bool op_v8_builtins_find(struct op_v8_builtins *builtins, struct op_memory *memory,
                         const struct op_v8_layout *layout)
{
	const struct op_v8_segments *file = &layout->file;
	struct search search = { builtins, memory, layout, BLOB, match_blob };

	if (!search_at_hint(&search, file->bss) &&
	    !search_around(&search, file->bss, file->bss.start))
		return false;
	/* The names are among the data if their addresses needed relocation. */
	search.sought = NAMES;
	search.match = match_names;
	if (!search_at_hint(&search, file->all) &&
	    !search_around(&search, file->data, file->data.start) &&
	    !search_around(&search, file->all, builtins->data))
		return false;
	AUTO_FREE struct op_v8_builtin *items = malloc(MAX_BUILTINS * sizeof(*items));
	const uint32_t count = items ? read_rows(&search, builtins->data, MAX_BUILTINS, items) : 0;

	if (count < MIN_BUILTINS)
		return false;
	builtins->size = items[count - 1].offset + items[count - 1].size;
	builtins->items = TAKE(items);
	builtins->count = count;
	return true;
}

void op_v8_builtins_free(struct op_v8_builtins *builtins)
{
	free(builtins->items);
	free(builtins->page_hashes);
}

static enum op_v8_role role_of(const char *name)
{
	const size_t length = strlen(name);

	if (length > strlen("Handler") && !strcmp(name + length - strlen("Handler"), "Handler"))
		return OP_V8_HANDLER;
	return !strncmp(name, "Interpreter", strlen("Interpreter")) ||
	                       !strncmp(name, "Baseline", strlen("Baseline"))
	               ? OP_V8_INTERPRETER
	               : OP_V8_STUB;
}

static const struct op_v8_builtin *builtin_at(struct op_v8_builtins *builtins,
                                              struct op_memory *memory, uint32_t offset)
{
	uint32_t low = 0;

	for (uint32_t high = builtins->count; low + 1 < high;) {
		const uint32_t middle = low + (high - low) / 2;

		if (builtins->items[middle].offset <= offset)
			low = middle;
		else
			high = middle;
	}
	struct op_v8_builtin *builtin = &builtins->items[low];

	if (!builtin->role &&
	    op_memory_string(
		    memory,
		    op_memory_word(memory, builtins->names + (uint64_t)low * NAME_ROW_WORDS * WORD),
		    builtin->name, sizeof(builtin->name)))
		builtin->role = role_of(builtin->name);
	return builtin;
}

/* Returns 0 if it cannot be read. */
static uint64_t hash_at(struct op_memory *memory, uint64_t address)
{
	uint8_t bytes[HASHED_BYTES];

	return op_memory_read(memory, address, bytes, sizeof(bytes))
	               ? op_hash_bytes(bytes, sizeof(bytes)) | 1
	               : 0;
}

/* A worker thread's copy ends with it, and other code may take its place. */
static bool is_replaced(const struct op_v8_builtins *builtins, struct op_memory *memory,
                        struct op_v8_copy *copy, uint64_t now)
{
	const uint64_t hash = copy->checked_at == now ? 0 : hash_at(memory, copy->start);

	copy->checked_at = now;
	return hash && hash != builtins->page_hashes[0];
}

const struct op_v8_builtin *op_v8_builtin_at(struct op_v8_builtins *builtins,
                                             struct op_memory *memory, uint64_t now,
                                             uint64_t address, uint32_t *offset)
{
	uint64_t start = builtins->code;

	for (uint32_t i = builtins->copy_count; i-- && address - start >= builtins->size;) {
		struct op_v8_copy *copy = &builtins->copies[i];

		if (address - copy->start >= builtins->size)
			continue;
		if (is_replaced(builtins, memory, copy, now))
			*copy = builtins->copies[--builtins->copy_count];
		else
			start = copy->start;
	}
	*offset = (uint32_t)(address - start);
	return address - start < builtins->size ? builtin_at(builtins, memory, *offset) : NULL;
}

/* A copy starts on a page, so the first bytes of any of its pages tell where that is. */
bool op_v8_find_copy(struct op_v8_builtins *builtins, struct op_memory *memory, uint64_t address)
{
	const uint64_t pages = (builtins->size + PAGE_BYTES - 1) / PAGE_BYTES;
	const uint64_t page = address / PAGE_BYTES * PAGE_BYTES;
	const uint64_t hash = hash_at(memory, page);

	if (!builtins->page_hashes && (builtins->page_hashes = calloc(pages + 1, sizeof(hash))))
		for (uint64_t i = 0; i < pages; i++)
			builtins->page_hashes[i] = hash_at(memory, builtins->code + i * PAGE_BYTES);
	for (uint64_t i = 0; hash && builtins->page_hashes && i < pages; i++) {
		const uint64_t start = page - i * PAGE_BYTES;

		if (builtins->page_hashes[i] != hash ||
		    hash_at(memory, start) != builtins->page_hashes[0] ||
		    hash_at(memory, start + (pages - 1) * PAGE_BYTES) !=
		            builtins->page_hashes[pages - 1])
			continue;
		builtins->copy_count %= OP_V8_MAX_COPIES;
		builtins->copies[builtins->copy_count++] = (struct op_v8_copy){ start };
		return true;
	}
	return false;
}

/* The table has three rows, each starting with the prefixes and the debugger's breakpoints. */
static uint64_t match_sizes(struct search *search, const uint64_t *words, size_t count,
                            uint64_t address)
{
	static const uint8_t plain[] = { 1, 1, 1, 1, 1, 2, 3, 4, 5, 5, 6 };
	static const uint8_t wide[] = { 1, 1, 1, 1, 1, 3, 5, 7, 9, 7, 9 };
	struct op_v8_bytecode_sizes *sizes = &search->builtins->bytecode_sizes;
	const uint8_t *first = memmem(words, count * WORD, plain, sizeof(plain));
	const size_t left = first ? (size_t)((const uint8_t *)(words + count) - first) : 0;
	const uint8_t *second = left >= sizeof(*sizes)
	                                ? memmem(first, sizeof(sizes->of[0]), wide, sizeof(wide))
	                                : NULL;

	for (size_t i = 0; second && i < ARRAY_SIZE(sizes->of); i++)
		memcpy(sizes->of[i], first + i * (size_t)(second - first),
		       (size_t)(second - first));
	return second ? address + (uint64_t)(first - (const uint8_t *)words) : 0;
}

const struct op_v8_bytecode_sizes *op_v8_bytecode_sizes(struct op_v8_builtins *builtins,
                                                        struct op_memory *memory,
                                                        const struct op_v8_layout *layout)
{
	struct search search = { builtins, memory, layout, BYTECODE_SIZES, match_sizes };

	if (!builtins->sizes_sought && !search_at_hint(&search, layout->file.all))
		search_around(&search, layout->file.all, builtins->data);
	builtins->sizes_sought = true;
	return &builtins->bytecode_sizes;
}
