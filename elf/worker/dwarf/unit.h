/*
 * DWARF 2 to 5: sections, units and entries. What is damaged reads as absent.
 *
 * libdw cannot do this in a worker. It opens split files itself, reads packages and zstd only in
 * recent versions, and merges a line table's sequences, those of discarded code among them.
 */
#pragma once

#include "base/arena.h"
#include "base/table.h"
#include "base/vector.h"
#include "elf/worker/eh_frame.h"

enum op_dwarf_section {
	OP_DEBUG_INFO,
	OP_DEBUG_ABBREV,
	OP_DEBUG_STR,
	OP_DEBUG_STR_OFFSETS,
	OP_DEBUG_RNGLISTS,
	OP_DEBUG_CU_INDEX,
	OP_DEBUG_LINE, /* from here on, a split unit uses its skeleton's */
	OP_DEBUG_LINE_STR,
	OP_DEBUG_ADDR,
	OP_DEBUG_RANGES,
	OP_DEBUG_SECTIONS,
};

/* Owns all that is read in one job. Start from { 0 }. */
struct op_dwarf_pool {
	struct op_arena arena;
	OP_VECTOR(void *) blocks;
	struct op_map abbrevs;
	OP_VECTOR(struct op_abbrev) scratch; /* the table that is being read */
	bool failed; /* out of memory, so that something may wrongly read as absent */
};

/* One file's DWARF, or one unit's part of a package. */
struct op_dwarf {
	struct op_dwarf_pool *pool;
	struct op_cursor sections[OP_DEBUG_SECTIONS];
	struct op_dwarf *alt; /* the file that dwz moved shared entries to */
	struct op_unit *units;
	size_t unit_count;
};

struct op_abbrev {
	const uint8_t *specs; /* its pairs of attribute and form */
	uint32_t code;
	/*
	 * To step over an entry: a fixed number of bytes, one value of this form, and more bytes.
	 */
	uint16_t size_before;
	uint16_t varying_form; /* 0 if there is none; UINT16_MAX if that is not all */
	uint16_t size_after;
	uint16_t tag;
	bool has_children;
	bool is_declaration;
	bool ends_with_sibling; /* a 32-bit offset */
};

struct op_unit {
	struct op_dwarf *dwarf;
	uint64_t offset; /* these three in .debug_info */
	uint64_t root;
	uint64_t end;
	uint64_t abbrev_offset;
	uint64_t split_id;
	uint16_t version;
	uint8_t address_size;
	uint8_t offset_size;
	/* The rest is set by op_unit_open. */
	bool is_open;
	bool has_lines;
	bool is_c;            /* so that no type holds a function */
	bool has_whole_names; /* C's have no scope, and Ada's spell it out, as their symbols do */
	uint64_t base_address;
	uint64_t str_offsets_base;
	uint64_t addr_base;
	uint64_t rnglists_base;
	uint64_t split_ranges_base;
	uint64_t line_offset;
	const char *folder;     /* of the compilation, or NULL */
	const char *split_name; /* NULL unless it is a skeleton */
	struct op_unit *split;
	struct op_unit *skeleton;
	/* Read on demand, by unit.c, line_table.c and function.c. */
	const struct op_abbrevs *abbrevs;
	struct op_line_table *lines;
	struct op_scopes *scopes;
	bool is_searched; /* by locate.c */
};

/* The attributes that are read. */
enum op_attribute {
	OP_AT_NAME,
	OP_AT_LINKAGE_NAME,
	OP_AT_ORIGIN, /* the abstract origin, or the specification */
	OP_AT_EXTERNAL,
	OP_AT_INLINE,
	OP_AT_ARTIFICIAL,
	OP_AT_LOW_PC,
	OP_AT_HIGH_PC,
	OP_AT_RANGES,
	OP_AT_DECL_FILE,
	OP_AT_DECL_LINE,
	OP_AT_DECL_COLUMN,
	OP_AT_CALL_FILE,
	OP_AT_CALL_LINE,
	OP_AT_STMT_LIST,
	OP_AT_COMP_DIR,
	OP_AT_LANGUAGE,
	OP_AT_DWO_NAME,
	OP_AT_DWO_ID,
	OP_AT_STR_OFFSETS_BASE,
	OP_AT_ADDR_BASE,
	OP_AT_RNGLISTS_BASE,
	OP_AT_GNU_RANGES_BASE,
	OP_ATTRIBUTES,
};

struct op_value {
	uint64_t number; /* of a string in place: its address */
	uint32_t form;   /* 0 if the attribute is absent */
};

/* A debugging information entry. */
struct op_die {
	struct op_unit *unit;
	uint64_t offset;
	uint16_t tag;
	struct op_value values[OP_ATTRIBUTES];
};

/* A walk through a unit's entries, parents first. It may leave out those that hold no function. */
struct op_die_walk {
	struct op_unit *unit;
	struct op_cursor bytes;
	const struct op_abbrev *abbrev; /* these three are of the current entry */
	uint64_t offset;
	uint32_t depth;
	bool unread; /* `bytes` is at its attributes */
};

/* Returns zeroes, or NULL. */
void *op_dwarf_alloc(struct op_dwarf_pool *pool, size_t size);
/* Takes over a block from malloc. Returns it, or NULL if it had to be freed. */
void *op_dwarf_adopt(struct op_dwarf_pool *pool, void *block);
void op_dwarf_pool_free(struct op_dwarf_pool *pool);

/* Whether the file has entries, compressed or not. */
bool op_elf_has_dwarf(const struct op_elf *elf);
/* Uncompresses the sections, or if `split` their .dwo forms. Lists no units. May return NULL. */
struct op_dwarf *op_dwarf_load(struct op_dwarf_pool *pool, const struct op_elf *elf, bool split);
void op_dwarf_list_units(struct op_dwarf *dwarf);

/* Reads the root entry, also into `root` unless that is NULL. Returns false if it is damaged. */
bool op_unit_open(struct op_unit *unit, struct op_die *root);

/* Returns a cursor from an offset to the section's end. */
static inline struct op_cursor op_dwarf_at(const struct op_dwarf *dwarf,
                                           enum op_dwarf_section section, uint64_t offset)
{
	struct op_cursor bytes = dwarf->sections[section];

	op_cursor_take(&bytes, offset);
	return bytes;
}

/* Reads the length that starts a unit or a table, and returns what it covers. */
static inline struct op_cursor op_cursor_dwarf_block(struct op_cursor *bytes, uint8_t *offset_size)
{
	const uint32_t length = op_cursor_u32(bytes);

	*offset_size = length == UINT32_MAX ? 8 : 4;
	return op_cursor_split(bytes, length == UINT32_MAX ? op_cursor_u64(bytes) : length);
}

struct op_value op_value_read(const struct op_unit *unit, struct op_cursor *bytes, uint64_t form);
/* Returns NULL unless the value is a string that can be read. */
const char *op_value_string(const struct op_unit *unit, struct op_value value);
uint64_t op_value_address(const struct op_unit *unit, struct op_value value);

/* The unit is open. */
struct op_die_walk op_die_walk_begin(struct op_unit *unit);
/* Moves to the next entry, the root first. Returns false at the end. */
bool op_die_walk_next(struct op_die_walk *walk);
/* Reads the current entry, at most once. */
void op_die_walk_read(struct op_die_walk *walk, struct op_die *die);

/* Reads the entry at an offset in .debug_info, within an open unit. */
bool op_die_at(struct op_unit *unit, uint64_t offset, struct op_die *die);
/* Replaces an entry by its OP_AT_ORIGIN, in whichever unit or file that is. */
bool op_die_follow(struct op_die *die);

static inline bool op_die_has(const struct op_die *die, enum op_attribute attribute)
{
	return die->values[attribute].form;
}

static inline const char *op_die_string(const struct op_die *die, enum op_attribute attribute)
{
	return op_value_string(die->unit, die->values[attribute]);
}

typedef void op_range_visitor(void *context, uint64_t start, uint64_t end);

/* Visits the ranges of an entry's code, but not those that the linker discarded. */
void op_die_ranges(const struct op_die *die, const struct op_elf *image, op_range_visitor *visit,
                   void *context);

/* Linkers point discarded code at address 0, or outside the program. */
static inline bool op_is_live_code(const struct op_elf *image, uint64_t address)
{
	uint64_t offset;

	return address && op_elf_code_offset(image, address, &offset);
}
