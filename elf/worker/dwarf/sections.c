/* Finds and uncompresses the DWARF sections, and lists their units. */
#include <dwarf.h>
#include <zlib.h>
#include <zstd.h>
#ifdef OP_HAVE_LIBDEFLATE
#include <libdeflate.h>
#endif

#include "elf/worker/dwarf/unit.h"

/* ELFCOMPRESS_ZSTD, which older C libraries do not define. */
#define COMPRESS_ZSTD 2

void *op_dwarf_alloc(struct op_dwarf_pool *pool, size_t size)
{
	void *block = op_arena_alloc(&pool->arena, size);

	pool->failed |= !block;
	return block ? memset(block, 0, size) : NULL;
}

void *op_dwarf_adopt(struct op_dwarf_pool *pool, void *block)
{
	if (!block || OP_VECTOR_PUSH(&pool->blocks, block))
		return block;
	pool->failed = true;
	free(block);
	return NULL;
}

void op_dwarf_pool_free(struct op_dwarf_pool *pool)
{
	for (size_t i = 0; i < pool->blocks.count; i++)
		free(pool->blocks.items[i]);
	free(pool->blocks.items);
	free(pool->scratch.items);
	op_map_free(&pool->abbrevs);
	op_arena_free(&pool->arena);
}

bool op_elf_has_dwarf(const struct op_elf *elf)
{
	GElf_Shdr header;

	return elf->handle && (op_elf_section(elf, ".debug_info", &header) ||
	                       op_elf_section(elf, ".zdebug_info", &header));
}

/* Returns how many bytes it has made. */
static size_t unpack_zlib(struct op_dwarf_pool *pool, struct op_cursor packed, uint8_t *bytes,
                          size_t size)
{
#ifdef OP_HAVE_LIBDEFLATE
	struct libdeflate_decompressor *state = libdeflate_alloc_decompressor();
	const bool ok = state && libdeflate_zlib_decompress(state, packed.at, packed.left, bytes,
	                                                    size, NULL) == LIBDEFLATE_SUCCESS;

	pool->failed |= !state;
	libdeflate_free_decompressor(state);
	return ok ? size : 0;
#else
	uLongf made = size;
	const int status = uncompress(bytes, &made, packed.at, packed.left);

	pool->failed |= status == Z_MEM_ERROR;
	return status == Z_OK ? made : 0;
#endif
}

static struct op_cursor unpack(struct op_dwarf_pool *pool, struct op_cursor packed, uint32_t method,
                               uint64_t size)
{
	if (packed.failed || !size || size > UINT32_MAX)
		return (struct op_cursor){ 0 };
	uint8_t *bytes = op_dwarf_adopt(pool, malloc(size));
	size_t made = 0;

	if (!bytes)
		pool->failed = true;
	else if (method == COMPRESS_ZSTD)
		made = ZSTD_decompress(bytes, size, packed.at, packed.left);
	else if (method == ELFCOMPRESS_ZLIB)
		made = unpack_zlib(pool, packed, bytes, size);
	return op_cursor_over(bytes, made == size ? size : 0);
}

static struct op_cursor contents(struct op_dwarf_pool *pool, const struct op_elf *elf,
                                 const GElf_Shdr *header, bool is_zdebug)
{
	struct op_cursor bytes = op_elf_bytes(elf, header->sh_offset, header->sh_size);
	const uint8_t word = op_elf_word(elf);

	if (is_zdebug) {
		op_cursor_take(&bytes, strlen("ZLIB"));
		const uint64_t size = be64toh(op_cursor_u64(&bytes));

		return unpack(pool, bytes, ELFCOMPRESS_ZLIB, size);
	}
	if (!(header->sh_flags & SHF_COMPRESSED))
		return bytes;
	const uint32_t method = op_cursor_u32(&bytes);

	op_cursor_take(&bytes, word - sizeof(method));
	const uint64_t size = op_cursor_word(&bytes, word);

	op_cursor_take(&bytes, word);
	return unpack(pool, bytes, method, size);
}

struct op_dwarf *op_dwarf_load(struct op_dwarf_pool *pool, const struct op_elf *elf, bool split)
{
	static const char *const names[OP_DEBUG_SECTIONS][2] = {
		[OP_DEBUG_INFO] = { "info", "info.dwo" },
		[OP_DEBUG_ABBREV] = { "abbrev", "abbrev.dwo" },
		[OP_DEBUG_STR] = { "str", "str.dwo" },
		[OP_DEBUG_STR_OFFSETS] = { "str_offsets", "str_offsets.dwo" },
		[OP_DEBUG_RNGLISTS] = { "rnglists", "rnglists.dwo" },
		[OP_DEBUG_CU_INDEX] = { NULL, "cu_index" },
		[OP_DEBUG_LINE] = { "line" },
		[OP_DEBUG_LINE_STR] = { "line_str" },
		[OP_DEBUG_ADDR] = { "addr" },
		[OP_DEBUG_RANGES] = { "ranges" },
	};
	struct op_dwarf *dwarf = op_dwarf_alloc(pool, sizeof(*dwarf));
	GElf_Shdr header;

	if (!dwarf)
		return NULL;
	dwarf->pool = pool;
	for (Elf_Scn *section = NULL; (section = op_elf_next(elf, section, &header));) {
		const char *name = op_elf_section_name(elf, &header);
		const bool is_zdebug = op_starts_with(name, ".zdebug_");

		if (header.sh_type == SHT_NOBITS ||
		    (!is_zdebug && !op_starts_with(name, ".debug_")))
			continue;
		/* Of several with one name the last counts: gcc puts type units before it. */
		for (size_t i = 0; i < OP_DEBUG_SECTIONS; i++)
			if (names[i][split] && strcmp(strchr(name, '_') + 1, names[i][split]) == 0)
				dwarf->sections[i] = contents(pool, elf, &header, is_zdebug);
	}
	return dwarf;
}

/* Returns false for a unit that is damaged, or that holds only a type. */
static bool read_header(struct op_unit *unit, struct op_cursor bytes)
{
	uint8_t type = DW_UT_compile;

	unit->version = op_cursor_u16(&bytes);
	if (unit->version >= 5) {
		type = op_cursor_u8(&bytes);
		unit->address_size = op_cursor_u8(&bytes);
	}
	unit->abbrev_offset = op_cursor_word(&bytes, unit->offset_size);
	if (unit->version < 5)
		unit->address_size = op_cursor_u8(&bytes);
	if (type == DW_UT_skeleton || type == DW_UT_split_compile)
		unit->split_id = op_cursor_u64(&bytes);
	unit->root = unit->end - bytes.left;
	return !bytes.failed && unit->version >= 2 && unit->version <= 5 && type != DW_UT_type &&
	       type != DW_UT_split_type && (unit->address_size == 4 || unit->address_size == 8);
}

void op_dwarf_list_units(struct op_dwarf *dwarf)
{
	struct op_cursor info = dwarf->sections[OP_DEBUG_INFO];
	const size_t size = info.left;
	OP_VECTOR(struct op_unit) units = { 0 };

	while (info.left && !dwarf->pool->failed) {
		struct op_unit unit = { .dwarf = dwarf, .offset = size - info.left };
		const struct op_cursor bytes = op_cursor_dwarf_block(&info, &unit.offset_size);

		unit.end = size - info.left;
		if (!bytes.left)
			break;
		if (read_header(&unit, bytes) && !OP_VECTOR_PUSH(&units, unit))
			dwarf->pool->failed = true;
	}
	dwarf->units = op_dwarf_adopt(dwarf->pool, units.items);
	dwarf->unit_count = dwarf->units ? units.count : 0;
}
