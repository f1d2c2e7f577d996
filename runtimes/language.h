/*
 * What an interpreted language provides. Each has a folder with one of these, and a row in
 * runtimes/registry.c.
 */
#pragma once

#include "base/cursor.h"
#include "base/text.h"
#include "base/vector.h"
#include "elf/find_symbols.h"
#include "runtimes/repeated_names.h"
#include "runtimes/walk.h"

struct op_bpf_walker;

enum op_build_verdict {
	OP_BUILD_OTHER, /* the file holds no interpreter of this language */
	OP_BUILD_UNKNOWN_LAYOUT,
	OP_BUILD_KNOWN,
};

/* One file's interpreter. */
struct op_build {
	const struct op_language *language;
	enum op_build_verdict verdict;
	char version[64];             /* for notes: "3.15.0" */
	struct op_walk_target target; /* with its cookie and addresses as linked */
	/* The function that runs the language's code. Its address places the file in a process. */
	uint64_t evaluator_address;
	uint64_t evaluator_offset;
	uint64_t evaluator_size;
};

/* A function's texts, as UTF-8 where they can be. */
struct op_function_texts {
	const char *name;
	const char *scope; /* may be empty */
	const char *file;
	uint32_t first_line;
	bool ambiguous;
	uint64_t variant;
};

/* Each line holds from the end of the row before it up to `end`. 0 is no line. */
struct op_line_rows {
	OP_VECTOR(struct op_line_row {
		uint32_t end;
		uint32_t line;
	})
	rows;
};

uint32_t op_line_at(const struct op_line_rows *lines, uint32_t position);

struct op_language {
	const char *name;
	const char *versions; /* those that are known, for notes: "3.8 to 3.14" */
	/*
	 * Shell patterns for the base names of its programs and libraries, up to a NULL. Such a
	 * file is examined as soon as it is mapped, and all its code counts as the interpreter's.
	 */
	const char *const *file_names;
	const char *script_ending; /* such as ".py"; or NULL */
	const char *builtin_image; /* of functions that have no file, such as "[php]"; or NULL */
	bool reenters;             /* its evaluator may call itself with no new frame */
	bool has_jit;              /* generated code counts as the interpreter's */
	bool line_in_register; /* the innermost frame's, which generated code does not keep up */
	bool jit_only_pushes;  /* on x86-64 that code has no frame but registers that it pushes */
	/* A variable by which a program of any other name is found to embed the interpreter. */
	const char *marker;
	/* What `recognise` is given, up to a NULL. The first is the evaluator. */
	const char *const *symbols;
	/* Sets the build's version and target. */
	enum op_build_verdict (*recognise)(const struct op_found_symbol *symbols,
	                                   struct op_build *build);
	/*
	 * Optional. Makes a target with no addresses from a file's base name, to walk with until
	 * the file has been read. Such walks count only if their layout proves right.
	 */
	bool (*presume)(const char *base_name, struct op_walk_target *target);

	/* The two builds of its walker. */
	uint32_t (*walk)(struct op_walk *walk);
	const struct op_bpf_walker *bpf;

	/* Appends the name that reports show. */
	void (*name_function)(struct op_text *text, const struct op_function_texts *function);
	/*
	 * Appends rows with rising ends, as far as the table is sound. Returns false when out of
	 * memory. NULL if frames have lines in place of bytecode offsets.
	 */
	bool (*decode_lines)(uint32_t layout, struct op_cursor table, uint32_t first_line,
	                     struct op_line_rows *rows);
	/* Optional, for a language in which a file often defines one name twice. */
	op_list_definitions_fn *list_definitions;
};

/* The languages, up to a NULL. */
extern const struct op_language *const op_languages[];

/* Returns the language that has files of this name, or NULL. */
const struct op_language *op_language_of_path(const char *path);
/* The same for the first word of a command line that is such a file, or a script. */
const struct op_language *op_language_of_command(const char *command);
/* Returns the language whose marker an index with symbols has, or NULL. */
const struct op_language *op_language_of_index(const struct op_index *index);

/* Appends " (app.py)"; for a function that is ambiguous, " (app.py:12)". */
void op_name_add_file(struct op_text *text, const char *file,
                      const struct op_function_texts *function);
