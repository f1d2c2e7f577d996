#include "pmu/trace_format.h"

#include <event-parse.h>
#include <regex.h>
#include <stdio.h>

#define IDENTIFIER "a-zA-Z0-9_"

enum {
	LINES_MAX = 128,
};

/* libtraceevent's tokenizer keeps its state in globals. */
static pthread_mutex_t parser_lock = PTHREAD_MUTEX_INITIALIZER;

#define WORD "[a-zA-Z_][" IDENTIFIER "]*"
#define TYPE WORD "( ?\\*| ?\\*" WORD "| " WORD ")*"
/* TYPE NAME, TYPE NAME[SIZE], or __data_loc TYPE[] NAME. */
#define DECLARATION                                                                                \
	"^(" TYPE " " WORD "(\\[[0-9]{0,4}\\])?|__(data|rel)_loc " TYPE "\\[\\] " WORD ")$"

/* Leaves out an array's size if it is an expression. Returns whether the rest is well formed. */
static bool simplify_declaration(char *declaration, const regex_t *grammar)
{
	char *open = strchr(declaration, '[');
	char *close = strrchr(declaration, ']');

	if (open && close > open && open + 1 + strspn(open + 1, "0123456789") != close)
		memmove(open + 1, close, strlen(close) + 1);
	/* The library has rules of its own for these words, and leaks on them. */
	return !strstr(declaration, "__attribute__") && !strstr(declaration, "_PR_FMT") &&
	       regexec(grammar, declaration, 0, NULL, 0) == 0;
}

/*
 * A recording is a stranger's data, and libtraceevent trusts its input. So that gets only the
 * declarations, rewritten, and never the `print fmt`, which is a program. Returns how many.
 */
static uint32_t add_declarations(struct op_text *plain, char *text)
{
	uint32_t count = 0;
	regex_t grammar;

	if (regcomp(&grammar, DECLARATION, REG_EXTENDED | REG_NOSUB) != 0) {
		plain->failed = true;
		return 0;
	}
	for (char *line; count < LINES_MAX && (line = strsep(&text, "\n"));) {
		char declaration[128];
		char numbers[3][6];

		if (op_starts_with(line, "print fmt:"))
			break;
		if (sscanf(line,
		           " field:%127[][" IDENTIFIER " *()+/<>-]; offset:%5[0-9]; size:%5[0-9]; "
		           "signed:%1[01];",
		           declaration, numbers[0], numbers[1], numbers[2]) != 4 ||
		    strstr(declaration, " common_") || !simplify_declaration(declaration, &grammar))
			continue;
		op_text_printf(plain, "\tfield:%s;\toffset:%s;\tsize:%s;\tsigned:%s;\n",
		               declaration, numbers[0], numbers[1], numbers[2]);
		count++;
	}
	regfree(&grammar);
	return count;
}

static bool is_one_of(const char *word, const char *const *words)
{
	for (; *words; words++)
		if (strcmp(word, *words) == 0)
			return true;
	return false;
}

/* A format tells only that an argument is a char pointer, which may also be a buffer. */
static bool is_path(const struct tep_format_field *from, const char *call)
{
	static const char *const inputs[] = {
		"filename", "pathname", "path",        "oldname", "newname",       "name",
		"special",  "new_root", "put_old",     "u_name",  "from_pathname", "to_pathname",
		"uname",    "_fs_name", "specialfile", NULL,
	};
	static const char *const not_const[] = { "dev_name", "dir_name", "type", "filename", NULL };

	if (strcmp(from->type, "const char *") == 0)
		return is_one_of(from->name, inputs);
	return strcmp(from->type, "char *") == 0 &&
	       (is_one_of(from->name, not_const) || op_starts_with(call, "sys_enter_umount"));
}

/* Each argument has a whole unsigned word, whatever its type. */
static void narrow_argument(struct op_trace_field *field, const char *type)
{
	static const char *const ints[] = { "int",   "pid_t", "clockid_t", "timer_t",      "key_t",
		                            "mqd_t", "__s32", "rwf_t",     "key_serial_t", NULL };
	static const char *const unsigneds[] = { "unsigned int", "unsigned", "u32",     "__u32",
		                                 "uid_t",        "gid_t",    "umode_t", NULL };
	static const char *const longs[] = { "long", "off_t", "loff_t", NULL };

	if (op_starts_with(type, "const "))
		type += strlen("const ");
	if (is_one_of(type, ints) || is_one_of(type, longs))
		field->kind = OP_TRACE_SIGNED;
	if (field->size != sizeof(uint64_t) ||
	    !(is_one_of(type, ints) || is_one_of(type, unsigneds)))
		return;
	field->size = sizeof(uint32_t);
	field->offset += __BYTE_ORDER__ == __ORDER_BIG_ENDIAN__ ? sizeof(uint32_t) : 0;
}

static bool is_word_size(int size)
{
	return size == 1 || size == 2 || size == 4 || size == 8;
}

static bool is_address(const struct tep_format_field *from)
{
	static const char *const names[] = { "ip", "call_site", "address", NULL };

	return from->flags & TEP_FIELD_IS_POINTER ||
	       (from->size == sizeof(uint64_t) &&
	        (is_one_of(from->name, names) || op_ends_with(from->name, "addr") ||
	         op_ends_with(from->name, "_ip")));
}

static struct op_trace_field field_of(const struct tep_format_field *from)
{
	struct op_trace_field field = {
		.offset = (uint16_t)from->offset,
		.size = (uint16_t)from->size,
		.element_size =
			is_word_size((int)from->elementsize) ? (uint8_t)from->elementsize : 1,
		.kind = from->flags & TEP_FIELD_IS_SIGNED ? OP_TRACE_SIGNED : OP_TRACE_UNSIGNED,
	};
	const bool is_array = from->flags & (TEP_FIELD_IS_ARRAY | TEP_FIELD_IS_DYNAMIC);

	snprintf(field.name, sizeof(field.name), "%s", from->name);
	if (from->flags & TEP_FIELD_IS_DYNAMIC)
		field.place =
			from->flags & TEP_FIELD_IS_RELATIVE ? OP_TRACE_REL_LOC : OP_TRACE_DATA_LOC;
	/* The library takes arrays of bytes for strings too. */
	if (is_array && strstr(from->type, "char") && !strstr(from->type, "unsigned"))
		field.kind = OP_TRACE_STRING;
	else if (is_array || !is_word_size(from->size))
		field.kind = OP_TRACE_ARRAY;
	else if (is_address(from))
		field.kind = OP_TRACE_HEX;
	return field;
}

static uint16_t copy_offset_of(struct tep_event *event, const char *name)
{
	char copy_name[OP_TRACE_NAME_MAX + 8];

	snprintf(copy_name, sizeof(copy_name), "__%s_val", name);
	const struct tep_format_field *copy = tep_find_field(event, copy_name);

	return copy ? (uint16_t)copy->offset : 0;
}

static bool is_wanted(const struct op_trace_format *format, const struct tep_format_field *from)
{
	const char *name = from->name;
	int length = 0;

	for (uint32_t i = 0; i < format->count; i++)
		if (strcmp(format->fields[i].name, name) == 0)
			return false;
	sscanf(name, "%*[" IDENTIFIER "]%n", &length);
	return length && !name[length] && length < OP_TRACE_NAME_MAX &&
	       !op_starts_with(name, "__") && from->size > 0 && from->offset >= 0 &&
	       from->offset + from->size <= INT16_MAX;
}

static void take_fields(struct op_trace_format *format, struct tep_event *event, const char *name)
{
	uint32_t paths = 0;

	format->is_system_call =
		op_starts_with(name, "sys_enter_") && tep_find_field(event, "__syscall_nr");
	for (const struct tep_format_field *from = event->format.fields;
	     from && format->count < OP_TRACE_FIELDS_MAX; from = from->next) {
		if (!is_wanted(format, from))
			continue;
		struct op_trace_field field = field_of(from);

		if (format->is_system_call && field.kind == OP_TRACE_UNSIGNED)
			narrow_argument(&field, from->type);
		if (format->is_system_call && field.size >= sizeof(uint32_t) &&
		    field.kind == OP_TRACE_HEX && paths < OP_TRACE_PATHS_MAX &&
		    is_path(from, name)) {
			field.kind = OP_TRACE_PATH;
			field.place = OP_TRACE_DATA_LOC;
			field.copy_offset = copy_offset_of(event, from->name);
			paths++;
		}
		format->fields[format->count++] = field;
	}
}

static bool parse_plain(struct op_trace_format *format, struct op_text *plain, const char *name)
{
	LOCKED(&parser_lock);
	struct tep_handle *tep = tep_alloc();
	struct tep_event *event = NULL;

	if (!tep)
		return false;
	tep_set_loglevel(TEP_LOG_NONE);
	tep_set_long_size(tep, sizeof(long));
	const enum tep_errno result =
		tep_parse_format(tep, &event, op_text_string(plain), plain->size, "oprofilefs");

	if (result == 0)
		take_fields(format, event, name);
	tep_free(tep);
	return result != TEP_ERRNO__MEM_ALLOC_FAILED;
}

bool op_trace_format_parse(struct op_trace_format *format, const char *text, size_t size)
{
	AUTO_FREE char *copy = strndup(text, size);
	AUTO_TEXT struct op_text plain = { 0 };
	char name[OP_TRACE_NAME_MAX] = "";

	*format = (struct op_trace_format){ 0 };
	if (!copy)
		return false;
	sscanf(copy, "name: %47s", name);
	op_text_add(&plain, "name: event\nID: 1\nformat:\n"
	                    "\tfield:int common_type;\toffset:0;\tsize:2;\tsigned:0;\n\n");
	const uint32_t count = add_declarations(&plain, copy);

	op_text_add(&plain, "\nprint fmt: \"\"\n");
	return !plain.failed && (!count || parse_plain(format, &plain, name));
}
