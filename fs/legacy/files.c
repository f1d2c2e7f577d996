/* The files of the original driver, and a few of ours that the tools ignore. */
#include <ctype.h>
#include <inttypes.h>
#include <stdio.h>

#include "base/oprofile_abi.h"
#include "fs/fs.h"
#include "fs/legacy/legacy.h"

/* As in C, 010 is eight. The original took junk as 0. */
static int parse_word(const struct op_setting_def *def, const struct op_write *write, void *field,
                      struct op_error *err)
{
	const uint64_t max = def->max ? def->max : INT64_MAX;
	char *end;

	errno = 0;
	const uint64_t number = strtoull(write->value, &end, 0);

	if (*end || !isdigit((uint8_t)*write->value))
		return op_fail(err, EINVAL,
		               "not a number; write one in decimal, 0x hex or 0 octal");
	if (errno || number < def->min || number > max)
		return op_fail(err, ERANGE, "out of range; write from %" PRIu64 " to %" PRIu64,
		               def->min, max);
	*(uint64_t *)field = number;
	return 0;
}

static void format_word(const struct op_setting_def *def UNUSED, const void *field,
                        struct op_text *text)
{
	op_text_decimal(text, *(const uint64_t *)field);
}

static int parse_flag(const struct op_setting_def *def, const struct op_write *write, void *field,
                      struct op_error *err)
{
	uint64_t number = 0;
	const int result = parse_word(def, write, &number, err);

	*(bool *)field = number;
	return result;
}

static void format_flag(const struct op_setting_def *def UNUSED, const void *field,
                        struct op_text *text)
{
	op_text_decimal(text, *(const bool *)field);
}

static int parse_period(const struct op_setting_def *def, const struct op_write *write, void *field,
                        struct op_error *err)
{
	struct op_count *count = field;
	const int result = parse_word(def, write, &count->value, err);

	count->kind = count->value ? OP_COUNT_PERIOD : OP_COUNT_ONLY;
	return result;
}

static void format_period(const struct op_setting_def *def UNUSED, const void *field,
                          struct op_text *text)
{
	op_text_decimal(text, ((const struct op_count *)field)->value);
}

static int parse_code(const struct op_setting_def *def, const struct op_write *write, void *field,
                      struct op_error *err)
{
	uint64_t number = 0;
	const int result = parse_word(def, write, &number, err);

	snprintf(field, def->size, "%" PRIu64, number);
	return result;
}

static void format_code(const struct op_setting_def *def UNUSED, const void *field,
                        struct op_text *text)
{
	op_text_add(text, field);
}

#define DIGITS "0123456789"
static const struct op_setting_type op_setting_type_word = { parse_word, format_word, DIGITS };
static const struct op_setting_type op_setting_type_flag = { parse_flag, format_flag, DIGITS };
static const struct op_setting_type op_setting_type_period = { parse_period, format_period,
	                                                       DIGITS };
static const struct op_setting_type op_setting_type_code = { parse_code, format_code, DIGITS };

/* With no newline, which the tools would take as part of the name. */
static void format_cpu_type(const struct op_node *node, struct op_text *text)
{
	op_text_add(text, op_legacy_cpu(node->fs).type);
}

static void format_mode(const struct op_node *node, struct op_text *text)
{
	static const char *const modes[] = { [OP_LEGACY_HARDWARE] = "hardware\n",
		                             [OP_LEGACY_TIMER] = "timer\n",
		                             [OP_LEGACY_SOFTWARE] = "software\n" };

	op_text_add(text, modes[op_legacy_cpu(node->fs).mode]);
}

static void format_lost_words(const struct op_node *node, struct op_text *text)
{
	op_text_printf(text, "%" PRIu64 "\n", op_node_statistic(node) * OP_LEGACY_SAMPLE_WORDS);
}

static bool is_counter(const struct op_node *node)
{
	return node->index < op_legacy_cpu(node->fs).counters;
}

static bool is_timer(const struct op_node *node)
{
	return op_legacy_cpu(node->fs).mode == OP_LEGACY_TIMER;
}

static bool has_counters(const struct op_node *node)
{
	return !is_timer(node);
}

static bool is_hardware(const struct op_node *node)
{
	return op_legacy_cpu(node->fs).mode == OP_LEGACY_HARDWARE;
}

static bool is_power(const struct op_node *node)
{
	return is_hardware(node) && op_has_mmcr(node);
}

static bool is_x86(const struct op_node *node)
{
	return is_hardware(node) && !is_power(node);
}

static bool has_ibs(const struct op_node *node)
{
	return is_hardware(node) && op_has_ibs(node);
}

/* opcontrol writes these one at a time, so they are checked together, when a run starts. */
#define CONTROL(field) OP_SETTING_FILE(#field, "", OP_SYSTEM(word, field), .max = UINT64_MAX)

/* clang-format off */

/* docs/legacy.md describes them. */
static const struct op_file_row top[] = {
	{ OP_DIRECTORY("N", "", OP_DIR_COUNTER), .dynamic_dir = &op_dynamic_dir_counters, .exists = is_counter },
	{ "enable", "", &op_kind_setting, .act = op_act_legacy_enable, .format = op_format_enable,
	  .def = { &op_setting_type_flag, .size = sizeof(bool) } },
	{ "dump", "", &op_kind_legacy_dump },
	{ "buffer", "", &op_kind_legacy_buffer },
	{ OP_SETTING_FILE("buffer_size", "", OP_SETTING(word, buffer_size), .min = 64, .max = 1 << 26) },
	{ OP_SETTING_FILE("buffer_watershed", "", OP_SETTING(word, buffer_watershed)) },
	{ OP_SETTING_FILE("cpu_buffer_size", "", OP_SETTING(word, cpu_buffer_size), .min = 1, .max = 1 << 24) },
	{ OP_SETTING_FILE("backtrace_depth", "", OP_SYSTEM(word, backtrace_depth), .max = OP_MAX_DEPTH) },
	{ OP_VALUE("cpu_type", "", format_cpu_type) },
	{ OP_VALUE("pointer_size", "", op_format_pointer_size) },
	{ OP_DIRECTORY("stats", "", OP_DIR_STATS) },
	{ CONTROL(mmcr0), .exists = is_power },
	{ CONTROL(mmcr1), .exists = is_power },
	{ CONTROL(mmcra), .exists = is_power },
	{ OP_SETTING_FILE("enable_kernel", "", OP_SYSTEM(flag, enable_kernel)), .exists = is_power },
	{ OP_SETTING_FILE("enable_user", "", OP_SYSTEM(flag, enable_user)), .exists = is_power },
	{ OP_DIRECTORY("ibs_fetch", "", OP_DIR_IBS_FETCH), .counter = OP_COUNTER_IBS_FETCH, .exists = has_ibs },
	{ OP_DIRECTORY("ibs_op", "", OP_DIR_IBS_OP), .counter = OP_COUNTER_IBS_OP, .exists = has_ibs },

	{ OP_VALUE("legacy", "", format_mode) },
	{ OP_VALUE("error", "", op_format_error) },
	{ OP_DIRECTORY(OP_COOKIE_DIR, "", OP_DIR_COOKIES) },
	{ OP_REPORT("summary", "", OP_REPORT_SUMMARY) },
	{ OP_DIRECTORY("profile", "", OP_DIR_PROFILE), .exists = is_timer },
	{ OP_LINK("profile", "", op_format_first_sampler), .exists = has_counters },
	{ OP_SETTING_FILE("profile_memory", "", OP_SETTING(bytes_or_auto, profile_memory),
	               .min = 256 * KIB, .max = UINT64_C(1) << 40) },
};

static const struct op_file_row counter[] = {
	{ OP_SETTING_FILE("enabled", "", OP_COUNTER_SETTING(flag, enabled)) },
	{ OP_SETTING_FILE("event", "", OP_COUNTER_SETTING(code, event)) },
	{ OP_SETTING_FILE("count", "", OP_COUNTER_SETTING(period, count)) },
	{ OP_SETTING_FILE("unit_mask", "", OP_COUNTER_SETTING(word, unit_mask)) },
	{ OP_SETTING_FILE("kernel", "", OP_COUNTER_SETTING(flag, kernel)) },
	{ OP_SETTING_FILE("user", "", OP_COUNTER_SETTING(flag, user)) },
	{ OP_SETTING_FILE("extra", "", OP_COUNTER_SETTING(word, extra)), .exists = is_x86 },

	{ OP_GENERATED("attr", "", op_render_attr), .is_quick = true, .exists = is_x86 },
	{ OP_DIRECTORY("profile", "", OP_DIR_PROFILE) },
};

static const struct op_file_row stats[] = {
	{ OP_DIRECTORY("cpuN", "", OP_DIR_CPU_STATS), .dynamic_dir = &op_dynamic_dir_cpus },
	{ OP_VALUE("event_lost_overflow", "", format_lost_words), .stat_offset = offsetof(struct op_results, buffer.lost) },
	{ OP_STAT("sample_lost_no_mapping", "", unmapped.no_mapping) },
	{ OP_STAT("sample_lost_no_mm", "", unmapped.no_memory) },
	{ OP_STAT("bt_lost_no_mapping", "", unmapped.with_stack) },
};

#define LEGACY(word) { \
	.mode = (word), \
	.standard = &op_standard_personality, \
	.dirs = { \
		[OP_DIR_INSTANCE] = OP_TABLE(top), \
		[OP_DIR_COUNTER] = OP_TABLE(counter), \
		[OP_DIR_STATS] = OP_TABLE(stats), \
	}, \
	.set_up = op_legacy_set_up, \
}

/* clang-format on */

const struct op_personality *op_legacy_personality(const char *mode)
{
	static const struct op_personality variants[] = { LEGACY(""), LEGACY("timer"),
		                                          LEGACY("software") };

	for (size_t i = 0; i < ARRAY_SIZE(variants); i++)
		if (strcmp(mode, variants[i].mode) == 0)
			return &variants[i];
	return NULL;
}
