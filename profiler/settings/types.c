/* The kinds of setting that hold one plain value. */
#include "profiler/settings/types.h"

#include <inttypes.h>
#include <strings.h>

#include "base/parse.h"
#include "profiler/confine.h"

#define DIGITS "0123456789"

static int parse_number(const struct op_knob *knob, const struct op_write *write, void *field,
                        struct op_error *err)
{
	const struct op_knob_type *type = knob->type;
	uint64_t *number = field;

	if (type->word && strcasecmp(write->value, type->word) == 0) {
		*number = type->special;
		return 0;
	}
	const int result = (type->is_bytes ? op_parse_bytes : op_parse_number)(
		write->value, knob->least, knob->most, number, err);

	if (result < 0 && type->word && err) {
		const struct op_error cause = *err;

		return op_fail(err, cause.code, "%s, or %s", cause.text, type->word);
	}
	return result < 0 ? result
	                  : op_confine_memory(write->limits, *number * knob->unit_bytes, err);
}

static void show_number(const struct op_knob *knob, const void *field, struct op_text *text)
{
	const uint64_t *number = field;

	if (knob->type->word && *number == knob->type->special)
		op_text_add(text, knob->type->word);
	else
		op_text_decimal(text, *number);
}

static void show_register(const struct op_knob *knob UNUSED, const void *field,
                          struct op_text *text)
{
	op_text_printf(text, "%#" PRIx64, *(const uint64_t *)field);
}

const struct op_knob_type op_knob_number = { parse_number, show_number, DIGITS };
const struct op_knob_type op_knob_register = { parse_number, show_register, DIGITS };
const struct op_knob_type op_knob_bytes = { parse_number, show_number, DIGITS, .is_bytes = true };
const struct op_knob_type op_knob_precise = { parse_number, show_number, "0m", .word = "max",
	                                      .special = OP_PRECISE_MAX };
const struct op_knob_type op_knob_number_or_auto = { parse_number, show_number, DIGITS "a",
	                                             .word = "auto", .special = OP_AUTO };
const struct op_knob_type op_knob_bytes_or_auto = { parse_number,       show_number,
	                                            DIGITS "a",         .word = "auto",
	                                            .special = OP_AUTO, .is_bytes = true };

static int parse_mmcr(const struct op_knob *knob, const struct op_write *write, void *field,
                      struct op_error *err)
{
	struct op_system_config alone = write->machine->defaults.system;
	const int result = parse_number(knob, write, field, err);

	memcpy((uint8_t *)&alone + knob->offset - offsetof(struct op_settings, config.system),
	       field, knob->size);
	return result < 0 ? result : op_pmu_check_registers(write->machine->pmu, &alone, err);
}

const struct op_knob_type op_knob_mmcr = { parse_mmcr, show_register, DIGITS };

static int parse_seconds(const struct op_knob *knob UNUSED, const struct op_write *write,
                         void *field, struct op_error *err)
{
	return op_parse_seconds(write->value, field, err);
}

static void show_seconds(const struct op_knob *knob UNUSED, const void *field, struct op_text *text)
{
	op_show_seconds(text, *(const uint64_t *)field);
}

const struct op_knob_type op_knob_seconds = { parse_seconds, show_seconds, DIGITS "." };

static int parse_switch(const struct op_knob *knob UNUSED, const struct op_write *write,
                        void *field, struct op_error *err)
{
	return op_parse_switch(write->value, field, err);
}

static void show_switch(const struct op_knob *knob UNUSED, const void *field, struct op_text *text)
{
	op_text_decimal(text, *(const bool *)field);
}

const struct op_knob_type op_knob_switch = { parse_switch, show_switch, "01onytf" };

_Static_assert(sizeof(enum op_buffer_format) == sizeof(unsigned), "keywords are kept as unsigned");

static int parse_keyword(const struct op_knob *knob, const struct op_write *write, void *field,
                         struct op_error *err)
{
	const int word = op_parse_keyword(write->value, knob->words, err);

	if (word >= 0)
		*(unsigned *)field = (unsigned)word;
	return MIN(word, 0);
}

static void show_keyword(const struct op_knob *knob, const void *field, struct op_text *text)
{
	op_text_add(text, knob->words[*(const unsigned *)field]);
}

const struct op_knob_type op_knob_keyword = { parse_keyword, show_keyword, "adfhnopst" };

static int parse_count(const struct op_knob *knob UNUSED, const struct op_write *write, void *field,
                       struct op_error *err)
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

static void show_count(const struct op_knob *knob UNUSED, const void *field, struct op_text *text)
{
	const struct op_count *count = field;

	if (count->kind == OP_COUNT_AUTO)
		op_text_add(text, "auto");
	else
		op_text_decimal(text, count->value);
	if (count->kind == OP_COUNT_RATE)
		op_text_add(text, "hz");
}

const struct op_knob_type op_knob_count = { parse_count, show_count, DIGITS "a" };

static int parse_event(const struct op_knob *knob, const struct op_write *write, void *field,
                       struct op_error *err)
{
	struct op_pmu *pmu = write->machine->pmu;
	int result;

	if (strlen(write->value) >= knob->size)
		return op_fail(err, ENAMETOOLONG, "too long; an event has at most %zu bytes",
		               knob->size - 1);
	/* What a file shows can be written back, the 0 of an unused counter included. */
	if (*write->value && strcmp(write->value, field) == 0)
		return 0;
	/* The class comes first: checking a uprobe or a tracepoint would tell what the host has. */
	if ((result = op_confine_class(write->limits, op_pmu_classify(pmu, write->value), err)) <
	            0 ||
	    (result = op_pmu_check_event(pmu, write->value, err)) < 0)
		return result;
	strncpy(field, write->value, knob->size);
	return 0;
}

void op_knob_show_string(const struct op_knob *knob UNUSED, const void *field, struct op_text *text)
{
	op_text_add(text, field);
}

const struct op_knob_type op_knob_event = { parse_event, op_knob_show_string, .may_wait = true };

static int parse_owner(const struct op_knob *knob UNUSED, const struct op_write *write, void *field,
                       struct op_error *err)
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

static void show_owner(const struct op_knob *knob UNUSED, const void *field, struct op_text *text)
{
	const struct op_owner *owner = field;

	op_text_printf(text, "%u:%u", owner->uid, owner->gid);
}

const struct op_knob_type op_knob_owner = { parse_owner, show_owner, "" };
