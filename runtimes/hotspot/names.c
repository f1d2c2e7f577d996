#include "runtimes/hotspot/names.h"

static void add_dotted(struct op_text *text, const char *name, size_t length)
{
	for (size_t i = 0; i < length; i++)
		op_text_char(text, (char)(name[i] == '/' ? '.' : name[i]));
}

void op_java_class_name(struct op_text *text, const char *class_name)
{
	const char *plus = strrchr(class_name, '+');

	add_dotted(text, class_name,
	           plus && op_starts_with(plus, "+0x") ? (size_t)(plus - class_name)
	                                               : strlen(class_name));
}

/* Returns where the next type starts. `type` is not at the end. */
static const char *add_type(struct op_text *text, const char *type, bool qualified)
{
	static const char letters[] = "BCDFIJSVZ";
	static const char *const primitives[] = { "byte", "char",  "double", "float",  "int",
		                                  "long", "short", "void",   "boolean" };
	const size_t dimensions = strspn(type, "[");
	const char *at = type + dimensions;
	const char *letter = *at ? strchr(letters, *at) : NULL;
	const char *end = *at == 'L' ? strchrnul(at, ';') : at;

	if (letter) {
		op_text_add(text, primitives[letter - letters]);
	} else if (*at == 'L') {
		const char *slash = qualified ? NULL : memrchr(at, '/', (size_t)(end - at));

		at = (slash ?: at) + 1;
		add_dotted(text, at, (size_t)(end - at));
	}
	for (size_t i = 0; i < dimensions; i++)
		op_text_add(text, "[]");
	return end + (*end != '\0');
}

void op_java_signature(struct op_text *text, const char *descriptor, enum op_java_detail detail)
{
	if (detail == OP_JAVA_NAME || descriptor[0] != '(')
		return;
	const char *at = descriptor + 1;

	op_text_char(text, '(');
	while (*at && *at != ')') {
		if (at != descriptor + 1)
			op_text_add(text, ", ");
		at = add_type(text, at, detail == OP_JAVA_SIGNATURE);
	}
	op_text_char(text, ')');
	if (detail == OP_JAVA_SIGNATURE && at[0] && at[1]) {
		op_text_add(text, ": ");
		add_type(text, at + 1, true);
	}
}

void op_java_source_path(struct op_text *text, const char *class_name, const char *file)
{
	const char *slash = strrchr(class_name, '/');

	if (slash && file[0])
		op_text_bytes(text, class_name, (size_t)(slash + 1 - class_name));
	op_text_add(text, file);
}
