/* The settings `leader`, `branches` and `filter` of a counter. */
#include <strings.h>

#include "base/parse.h"
#include "profiler/confine.h"
#include "profiler/settings/types.h"

static int parse_leader(const struct op_setting_def *def UNUSED, const struct op_write *write,
                        void *field, struct op_error *err)
{
	uint64_t counter;

	if (strcasecmp(write->value, "none") == 0)
		*(uint32_t *)field = 0;
	else if (op_parse_number(write->value, 0, OP_NUMBERED_COUNTERS - 1, &counter, NULL) == 0)
		*(uint32_t *)field = op_leader_setting((uint32_t)counter);
	else
		return op_fail(err, EINVAL, "not a counter; write 0 to %d, or none",
		               OP_NUMBERED_COUNTERS - 1);
	return 0;
}

static void format_leader(const struct op_setting_def *def UNUSED, const void *field,
                          struct op_text *text)
{
	const uint32_t leader = *(const uint32_t *)field;

	if (leader)
		op_text_decimal(text, op_leader_number(leader));
	else
		op_text_add(text, "none");
}

const struct op_setting_type op_setting_type_leader = { parse_leader, format_leader, "01234567n" };

static int parse_branches(const struct op_setting_def *def UNUSED, const struct op_write *write,
                          void *field, struct op_error *err)
{
	const int result = op_branches_parse(write->value, field, err);

	return result < 0 ? result : op_confine_branches(write->limits, *(uint64_t *)field, err);
}

static void format_branches(const struct op_setting_def *def UNUSED, const void *field,
                            struct op_text *text)
{
	op_branches_format(text, *(const uint64_t *)field);
}

const struct op_setting_type op_setting_type_branches = { parse_branches, format_branches,
	                                                  "achiknprsu" };

/* Its event may be written later, so `valid` and `enable` judge it. */
static int parse_filter(const struct op_setting_def *def, const struct op_write *write, void *field,
                        struct op_error *err)
{
	/* tracefs takes 0 for no filter. */
	if (!*write->value || strcmp(write->value, "0") == 0) {
		memset(field, 0, def->size);
		return 0;
	}
	if (op_is_confined(write->limits))
		return op_fail(err, EPERM,
		               "a confined instance has no tracepoints, and so no filter");
	if (strlen(write->value) >= def->size)
		return op_fail(err, ENAMETOOLONG, "too long; a filter has at most %zu bytes",
		               def->size - 1);
	for (char *at = write->value; (at = strpbrk(at, "\r\n"));)
		*at = ' ';
	strncpy(field, write->value, def->size);
	return 0;
}

const struct op_setting_type op_setting_type_filter = { parse_filter, op_setting_format_string };
