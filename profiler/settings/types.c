/* The kinds of setting that hold one plain value. */
#include "profiler/settings/types.h"

#include <ctype.h>
#include <inttypes.h>
#include <strings.h>

#include "base/parse.h"
#include "profiler/confine.h"

#define DIGITS "0123456789"

static int parse_number(const struct op_setting_def *def, const struct op_write *write, void *field,
                        struct op_error *err)
{
	const struct op_setting_type *type = def->type;
	uint64_t *number = field;

	if (type->word && strcasecmp(write->value, type->word) == 0) {
		*number = type->special;
		return 0;
	}
	const int result = (type->is_bytes ? op_parse_bytes : op_parse_number)(
		write->value, def->min, def->max, number, err);

	if (result < 0 && type->word && err) {
		const struct op_error cause = *err;

		return op_fail(err, cause.code, "%s, or %s", cause.text, type->word);
	}
	return result < 0 ? result
	                  : op_confine_memory(write->limits, *number * def->unit_bytes, err);
}

static void format_number(const struct op_setting_def *def, const void *field, struct op_text *text)
{
	const uint64_t *number = field;

	if (def->type->word && *number == def->type->special)
		op_text_add(text, def->type->word);
	else
		op_text_decimal(text, *number);
}

static void format_register(const struct op_setting_def *def UNUSED, const void *field,
                            struct op_text *text)
{
	op_text_printf(text, "%#" PRIx64, *(const uint64_t *)field);
}

const struct op_setting_type op_setting_type_number = { parse_number, format_number, DIGITS };
const struct op_setting_type op_setting_type_register = { parse_number, format_register, DIGITS };
const struct op_setting_type op_setting_type_bytes = { parse_number, format_number, DIGITS,
	                                               .is_bytes = true };
const struct op_setting_type op_setting_type_precise = { parse_number, format_number, "0m",
	                                                 .word = "max", .special = OP_PRECISE_MAX };
const struct op_setting_type op_setting_type_number_or_auto = { parse_number, format_number,
	                                                        DIGITS "a", .word = "auto",
	                                                        .special = OP_AUTO };
const struct op_setting_type op_setting_type_bytes_or_auto = {
	parse_number,   format_number,      DIGITS "a",
	.word = "auto", .special = OP_AUTO, .is_bytes = true
};

static int parse_mmcr(const struct op_setting_def *def, const struct op_write *write, void *field,
                      struct op_error *err)
{
	struct op_system_config alone = write->machine->defaults.system;
	const int result = parse_number(def, write, field, err);

	memcpy((uint8_t *)&alone + def->offset - offsetof(struct op_settings, config.system), field,
	       def->size);
	return result < 0 ? result : op_pmu_check_registers(write->machine->pmu, &alone, err);
}

const struct op_setting_type op_setting_type_mmcr = { parse_mmcr, format_register, DIGITS };

static int parse_seconds(const struct op_setting_def *def UNUSED, const struct op_write *write,
                         void *field, struct op_error *err)
{
	return op_parse_seconds(write->value, field, err);
}

static void format_seconds(const struct op_setting_def *def UNUSED, const void *field,
                           struct op_text *text)
{
	op_format_seconds(text, *(const uint64_t *)field);
}

const struct op_setting_type op_setting_type_seconds = { parse_seconds, format_seconds,
	                                                 DIGITS "." };

static int parse_switch(const struct op_setting_def *def UNUSED, const struct op_write *write,
                        void *field, struct op_error *err)
{
	return op_parse_switch(write->value, field, err);
}

static void format_switch(const struct op_setting_def *def UNUSED, const void *field,
                          struct op_text *text)
{
	op_text_decimal(text, *(const bool *)field);
}

const struct op_setting_type op_setting_type_switch = { parse_switch, format_switch, "01onytf" };

_Static_assert(sizeof(enum op_buffer_format) == sizeof(unsigned), "keywords are kept as unsigned");

static int parse_keyword(const struct op_setting_def *def, const struct op_write *write,
                         void *field, struct op_error *err)
{
	const int word = op_parse_keyword(write->value, def->words, err);

	if (word >= 0)
		*(unsigned *)field = (unsigned)word;
	return MIN(word, 0);
}

static void format_keyword(const struct op_setting_def *def, const void *field,
                           struct op_text *text)
{
	op_text_add(text, def->words[*(const unsigned *)field]);
}

const struct op_setting_type op_setting_type_keyword = { parse_keyword, format_keyword };

bool op_setting_may_start_with(const struct op_setting_def *def, uint8_t first)
{
	const char *allowed = def->type->first;
	/* Perhaps a blank or a byte order mark, which will be trimmed. */
	const bool may_be_padding = isspace(first) || first >= 0x80;

	if (def->words) {
		for (const char *const *word = def->words; *word; word++)
			if (**word == tolower(first))
				return true;
		return may_be_padding || !first;
	}
	return !allowed || (*allowed && (may_be_padding || strchr(allowed, tolower(first))));
}

static int parse_count(const struct op_setting_def *def UNUSED, const struct op_write *write,
                       void *field, struct op_error *err)
{
	struct op_count *count = field;
	const size_t length = strlen(write->value);
	const bool is_rate = length > 2 && strcasecmp(write->value + length - 2, "hz") == 0;

	if (strcasecmp(write->value, "auto") == 0) {
		*count = (struct op_count){ OP_COUNT_AUTO, 0 };
		return 0;
	}
	if (is_rate)
		write->value[length - 2] = '\0';
	const int result = op_parse_number(op_trim(write->value), is_rate,
	                                   is_rate ? NS_PER_SEC : INT64_MAX, &count->value, err);

	if (result == -EINVAL)
		return op_fail(
			err, EINVAL,
			"not a count; write a whole number of events between samples, a rate "
			"such as 999hz, 0 to count without sampling, or auto");
	if (result < 0)
		return result;
	if (is_rate) {
		count->kind = OP_COUNT_RATE;
		return op_confine_rate(write->limits, count->value, err);
	}
	count->kind = count->value ? OP_COUNT_PERIOD : OP_COUNT_ONLY;
	return 0;
}

static void format_count(const struct op_setting_def *def UNUSED, const void *field,
                         struct op_text *text)
{
	const struct op_count *count = field;

	if (count->kind == OP_COUNT_AUTO)
		op_text_add(text, "auto");
	else
		op_text_decimal(text, count->value);
	if (count->kind == OP_COUNT_RATE)
		op_text_add(text, "hz");
}

const struct op_setting_type op_setting_type_count = { parse_count, format_count, DIGITS "a" };

static int parse_event(const struct op_setting_def *def, const struct op_write *write, void *field,
                       struct op_error *err)
{
	struct op_pmu *pmu = write->machine->pmu;
	const enum op_event_class class = op_pmu_classify(pmu, write->value);
	const bool may_be_gone =
		write->as_shown && (class == OP_EVENT_UPROBE || class == OP_EVENT_TRACEPOINT);
	int result;

	if (strlen(write->value) >= def->size)
		return op_fail(err, ENAMETOOLONG, "too long; an event has at most %zu bytes",
		               def->size - 1);
	/* What a file shows can be written back, the 0 of an unused counter included. */
	if (*write->value && strcmp(write->value, field) == 0)
		return 0;
	/*
	 * The class comes first: checking a uprobe or a tracepoint would reveal what the host has.
	 */
	if ((result = op_confine_class(write->limits, class, err)) < 0 ||
	    (!may_be_gone && (result = op_pmu_check_event(pmu, write->value, err)) < 0))
		return result;
	strncpy(field, write->value, def->size);
	return 0;
}

void op_setting_format_string(const struct op_setting_def *def UNUSED, const void *field,
                              struct op_text *text)
{
	op_text_add(text, field);
}

const struct op_setting_type op_setting_type_event = { parse_event, op_setting_format_string,
	                                               .may_wait = true, .may_go = true };

static int parse_owner(const struct op_setting_def *def UNUSED, const struct op_write *write,
                       void *field, struct op_error *err)
{
	struct op_owner *owner = field;
	char *colon = strchr(write->value, ':');
	uint64_t uid;
	uint64_t gid = owner->gid;

	if (colon)
		*colon = '\0';
	if (op_parse_number(write->value, 0, UINT32_MAX - 1, &uid, NULL) < 0 ||
	    (colon && op_parse_number(colon + 1, 0, UINT32_MAX - 1, &gid, NULL) < 0))
		return op_fail(err, EINVAL, "not an owner; write UID or UID:GID, as numbers");
	*owner = (struct op_owner){ (uint32_t)uid, (uint32_t)gid };
	return 0;
}

static void format_owner(const struct op_setting_def *def UNUSED, const void *field,
                         struct op_text *text)
{
	const struct op_owner *owner = field;

	op_text_printf(text, "%u:%u", owner->uid, owner->gid);
}

const struct op_setting_type op_setting_type_owner = { parse_owner, format_owner, "" };
