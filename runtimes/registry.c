/* The list of interpreted languages. */
#include <fnmatch.h>

#include "runtimes/language.h"

extern const struct op_language op_perl;
extern const struct op_language op_php;
extern const struct op_language op_python;
extern const struct op_language op_ruby;

const struct op_language *const op_languages[] = {
	&op_perl, &op_php, &op_python, &op_ruby, NULL,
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

static const struct op_language *language_of_script(const char *path)
{
	const char *ending = strrchr(path, '.');

	for (const struct op_language *const *language = op_languages; ending && *language;
	     language++)
		if ((*language)->script_ending && !strcmp(ending, (*language)->script_ending))
			return *language;
	return NULL;
}

const struct op_language *op_language_of_command(const char *command)
{
	AUTO_FREE char *words = strdup(command);
	const struct op_language *language = NULL;

	for (char *rest = words, *word; !language && (word = strsep(&rest, " "));)
		language = op_language_of_path(word) ?: language_of_script(word);
	return language;
}

const struct op_language *op_language_of_index(const struct op_index *index)
{
	for (const struct op_language *const *language = op_languages; *language; language++)
		if (op_index_has_object(index, (*language)->marker))
			return *language;
	return NULL;
}
