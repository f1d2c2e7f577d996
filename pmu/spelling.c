#include "pmu/spelling.h"

#include <ctype.h>
#include <inttypes.h>
#include <stdio.h>

#include "base/parse.h"
#include "pmu/event.h"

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
	struct op_spelling spelling = { .modes = OP_MODES_BOTH };
	char *name = spelling.name;
	char inner[OP_EVENT_NAME_MAX];
	struct op_perf_name known;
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
	if (op_starts_with(name, "cpu/") && op_ends_with(name + strlen("cpu/"), "/"))
		snprintf(inner, sizeof(inner), "%.*s", (int)(strlen(name) - strlen("cpu//")),
		         name + strlen("cpu/"));
	else
		memcpy(inner, name, sizeof(inner));
	if (op_perf_name_find(inner, &known)) {
		snprintf(name, sizeof(spelling.name), "%s", known.name);
		return spelling;
	}
	const bool is_raw = *name == 'r';

	snprintf(inner, sizeof(inner), "%s%.100s", is_raw && name[1] && name[2] != 'x' ? "0x" : "",
	         name + is_raw);
	if (op_parse_number(inner, 0, UINT64_MAX, &number, NULL) == 0)
		snprintf(name, sizeof(spelling.name), "%s%" PRIx64, is_raw ? "r" : "0x", number);
	return spelling;
}
