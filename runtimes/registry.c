/* The list of interpreted languages. */
#include <fnmatch.h>

#include "runtimes/language.h"

extern const struct op_language op_python;

const struct op_language *const op_languages[] = {
	&op_python,
	NULL,
};

const struct op_language *op_language_of_path(const char *path)
{
	const char *base_name = basename(path);

	for (const struct op_language *const *language = op_languages; *language; language++)
		for (const char *const *pattern = (*language)->file_names; *pattern; pattern++)
			if (base_name[0] == (*pattern)[0] && !fnmatch(*pattern, base_name, 0))
				return *language;
	return NULL;
}

const struct op_language *op_language_of_index(const struct op_index *index)
{
	for (const struct op_language *const *language = op_languages; *language; language++)
		if (op_index_has_object(index, (*language)->marker))
			return *language;
	return NULL;
}
