/* The fields of a tracepoint: where they lie in its raw data, and how they read as text. */
#pragma once

#include "base/cursor.h"
#include "base/section.h"
#include "base/text.h"

enum {
	OP_TRACE_FIELDS_MAX = 32,
	OP_TRACE_NAME_MAX = 48,
	OP_TRACE_PATHS_MAX = 3, /* of one system call */
};

enum __attribute__((packed)) op_trace_kind {
	OP_TRACE_UNSIGNED,
	OP_TRACE_SIGNED,
	OP_TRACE_HEX,
	OP_TRACE_STRING,
	OP_TRACE_ARRAY,
	/* A pointer in the kernel's data, and a string at OP_TRACE_DATA_LOC in a section. */
	OP_TRACE_PATH,
};

enum __attribute__((packed)) op_trace_place {
	OP_TRACE_INLINE,
	OP_TRACE_DATA_LOC, /* 32 bits: the length above, and the offset below */
	OP_TRACE_REL_LOC,  /* the same, with the offset counted from the end of those bits */
};

struct op_trace_field {
	char name[OP_TRACE_NAME_MAX]; /* a C identifier */
	uint16_t offset;
	uint16_t size;
	uint16_t copy_offset; /* of a path: the __data_loc of the kernel's own copy, or 0 */
	uint8_t element_size; /* of an array: 1, 2, 4 or 8 */
	enum op_trace_kind kind;
	enum op_trace_place place;
};

/* Plain data. It leaves out the fields that every tracepoint has. */
struct op_trace_format {
	uint32_t count;
	bool is_system_call;
	struct op_trace_field fields[OP_TRACE_FIELDS_MAX];
};

/* Returns the string that a path argument pointed to, or NULL. */
typedef const char *op_path_finder(void *context, uint64_t pointer);

/*
 * Adds an OP_SECTION_FIELDS made from the kernel's raw data. A path for which neither that nor
 * `find`, which may be NULL, has the text reads as its pointer.
 */
void op_trace_add_section(struct op_sections *sections, const struct op_trace_format *format,
                          struct op_cursor raw, op_path_finder *find, void *context);

/* Appends the escaped value of a field of that section. */
void op_trace_format_value(struct op_text *text, const struct op_trace_field *field,
                           struct op_section section);

/*
 * A profile keeps a sample's fields as one string of labels: NAME=VALUE, joined by tabs, with each
 * value escaped.
 */
struct op_label {
	const char *name;
	size_t name_size;
	const char *value;
	size_t value_size;
};

/* The value of a field that a profile had no room for. */
#define OP_LABEL_OVER_LIMIT "[over limit]"

/* Takes the first label off *labels, which may be NULL. Returns false if there is none. */
bool op_labels_next(const char **labels, struct op_label *label);
bool op_labels_find(const char *labels, const char *name, struct op_label *label);
