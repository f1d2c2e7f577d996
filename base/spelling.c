#include "base/spelling.h"

#include <ctype.h>
#include <inttypes.h>
#include <stdio.h>
#include <strings.h>

#include "base/parse.h"

static const struct {
	const char *name;
	const char *alias;
} aliases[] = {
	{ "page-faults", "faults" },
	{ "context-switches", "cs" },
	{ "cpu-migrations", "migrations" },
	{ "cycles", "cpu-cycles" },
	{ "branches", "branch-instructions" },
	{ "stalled-cycles-frontend", "idle-cycles-frontend" },
	{ "stalled-cycles-backend", "idle-cycles-backend" },
};

const char *op_event_alias(const char *name)
{
	for (size_t i = 0; i < ARRAY_SIZE(aliases); i++)
		if (strcmp(name, aliases[i].name) == 0)
			return aliases[i].alias;
	return NULL;
}

static enum op_modes cut_modifiers(char *name)
{
	char *end = name + strlen(name);

	while (end > name && strchr("ukpP", end[-1]))
		end--;
	if (end == name || (end[-1] != ':' && end[-1] != '/'))
		return OP_MODES_BOTH;
	const enum op_modes modes =
		(strchr(end, 'u') ? OP_MODES_USER : 0) | (strchr(end, 'k') ? OP_MODES_KERNEL : 0);

	end[end[-1] == ':' ? -1 : 0] = '\0';
	return modes ?: OP_MODES_BOTH;
}

struct op_spelling op_spelling_of(const char *event)
{
	static const char uprobe[] = "uprobe:";
	static const char core[] = "cpu/";
	struct op_spelling spelling = { .modes = OP_MODES_BOTH };
	char *name = spelling.name;
	char digits[128];
	uint64_t number;

	snprintf(name, sizeof(spelling.name), "%s", event);
	/* Letter case counts in a path and a symbol. */
	if (strncasecmp(name, uprobe, strlen(uprobe)) == 0) {
		memcpy(name, uprobe, strlen(uprobe));
		return spelling;
	}
	spelling.modes = cut_modifiers(name);
	for (char *at = name; *at; at++)
		*at = (char)tolower((uint8_t)*at);
	if (op_starts_with(name, core) && op_ends_with(name + strlen(core), "/")) {
		name[strlen(name) - 1] = '\0';
		memmove(name, name + strlen(core), strlen(name) - strlen(core) + 1);
	}
	for (size_t i = 0; i < ARRAY_SIZE(aliases); i++)
		if (strcmp(name, aliases[i].alias) == 0)
			snprintf(name, sizeof(spelling.name), "%s", aliases[i].name);
	const bool is_raw = *name == 'r';

	snprintf(digits, sizeof(digits), "%s%.100s",
	         is_raw && name[1] && name[2] != 'x' ? "0x" : "", name + is_raw);
	if (op_parse_number(digits, 0, UINT64_MAX, &number, NULL) == 0)
		snprintf(name, sizeof(spelling.name), "%s%" PRIx64, is_raw ? "r" : "0x", number);
	return spelling;
}
