#include "report/stream/perf_extras.h"

#include <inttypes.h>
#include <linux/perf_event.h>

#include "report/format.h"

static void add_u32(struct op_text *out, uint32_t value)
{
	op_text_bytes(out, &value, sizeof(value));
}

/* With its NUL. */
static void add_name(struct op_text *out, const char *name, size_t length)
{
	op_text_bytes(out, name, length);
	op_text_char(out, '\0');
}

static void add_file(struct op_text *out, const char *text)
{
	op_text_bytes(out, &(uint64_t){ strlen(text) }, sizeof(uint64_t));
	op_text_add(out, text);
}

bool op_perf_is_read(const struct op_run_stats *stats, uint32_t counter)
{
	for (uint32_t i = 0; i < OP_COUNTERS; i++)
		if (i != counter && stats->counters[i].reads >> counter & 1)
			return true;
	return false;
}

uint64_t op_perf_read_format(const struct op_run_stats *stats)
{
	for (uint32_t i = 0; i < OP_COUNTERS; i++)
		if (stats->counters[i].reads)
			return PERF_FORMAT_ID | PERF_FORMAT_GROUP;
	return 0;
}

/* perf describes a group as a range of events that starts at its leader, so others are left out. */
void op_perf_group_desc(struct op_text *out, const struct op_run_stats *stats)
{
	static const char name[16] = "{anon_group}";
	uint32_t ranges[OP_COUNTERS][2];
	uint32_t count = 0;
	uint32_t members = 0;

	for (uint32_t i = 0, event = 0; i < OP_COUNTERS; i++) {
		if (!op_counter_samples(&stats->counters[i]) && !op_perf_is_read(stats, i))
			continue;
		if (members >> i & 1) {
			ranges[count - 1][1]++;
		} else {
			count -= count && ranges[count - 1][1] == 1;
			members = stats->counters[i].members;
			ranges[count][0] = event;
			ranges[count++][1] = 1;
		}
		event++;
	}
	count -= count && ranges[count - 1][1] == 1;
	if (count)
		add_u32(out, count);
	for (uint32_t i = 0; i < count; i++) {
		add_u32(out, sizeof(name));
		op_text_bytes(out, name, sizeof(name));
		op_text_bytes(out, ranges[i], sizeof(ranges[i]));
	}
}

static void declare_field(struct op_text *text, const struct op_trace_field *field)
{
	const bool is_text = field->kind == OP_TRACE_STRING || field->kind == OP_TRACE_PATH;
	const bool is_array = is_text || field->kind == OP_TRACE_ARRAY;
	const unsigned unit = is_text ? 1 : is_array ? field->element_size : field->size;

	op_text_add(text, "\tfield:");
	if (field->place != OP_TRACE_INLINE)
		op_text_add(text, field->place == OP_TRACE_REL_LOC ? "__rel_loc " : "__data_loc ");
	if (is_text || field->kind == OP_TRACE_HEX)
		op_text_add(text, is_text ? "char" : "void *");
	else
		op_text_printf(text, "%c%u", field->kind == OP_TRACE_SIGNED ? 's' : 'u', 8 * unit);
	op_text_printf(text, "%s %s", field->place == OP_TRACE_INLINE ? "" : "[]", field->name);
	if (is_array && field->place == OP_TRACE_INLINE)
		op_text_printf(text, "[%u]", field->size / unit);
	op_text_printf(text, ";\toffset:%u;\tsize:%u;\tsigned:%d;\n", field->offset,
	               field->place == OP_TRACE_INLINE ? field->size : 4U,
	               field->kind == OP_TRACE_SIGNED);
}

static void print_field(struct op_text *conversions, struct op_text *arguments,
                        const struct op_trace_field *field)
{
	const char *name = field->name;
	const char *rel = field->place == OP_TRACE_REL_LOC ? "rel_" : "";
	const char *length = field->size == sizeof(uint64_t) ? "ll" : "";

	op_text_printf(conversions, "%s%s=", conversions->size ? " " : "", name);
	if (field->kind == OP_TRACE_HEX)
		op_text_printf(conversions, "0x%%%sx", length);
	else if (field->kind == OP_TRACE_SIGNED || field->kind == OP_TRACE_UNSIGNED)
		op_text_printf(conversions, "%%%s%c", length,
		               field->kind == OP_TRACE_SIGNED ? 'd' : 'u');
	else
		op_text_add(conversions, "%s");

	if (field->kind == OP_TRACE_ARRAY && field->place == OP_TRACE_INLINE)
		op_text_printf(arguments, ", __print_hex(REC->%s, %u)", name, field->size);
	else if (field->kind == OP_TRACE_ARRAY)
		op_text_printf(
			arguments,
			", __print_hex(__get_%sdynamic_array(%s), __get_%sdynamic_array_len(%s))",
			rel, name, rel, name);
	else if (field->place != OP_TRACE_INLINE)
		op_text_printf(arguments, ", __get_%sstr(%s)", rel, name);
	else
		op_text_printf(arguments, ", REC->%s", name);
}

/* Not the kernel's own text, since paths have taken the place of their pointers. */
static void add_system(struct op_text *out, const struct op_counter_stats *counter)
{
	static const char identifier[] =
		"abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_-";
	const size_t system_length = strspn(counter->event, identifier);
	const char *name = counter->event + system_length + (counter->event[system_length] == ':');
	const int name_length = (int)strspn(name, identifier);
	AUTO_TEXT struct op_text text = { 0 };
	AUTO_TEXT struct op_text conversions = { 0 };
	AUTO_TEXT struct op_text arguments = { 0 };

	op_text_printf(
		&text,
		"name: %.*s\nID: %" PRIu64 "\nformat:\n"
		"\tfield:unsigned short common_type;\toffset:0;\tsize:2;\tsigned:0;\n"
		"\tfield:unsigned char common_flags;\toffset:2;\tsize:1;\tsigned:0;\n"
		"\tfield:unsigned char common_preempt_count;\toffset:3;\tsize:1;\tsigned:0;\n"
		"\tfield:int common_pid;\toffset:4;\tsize:4;\tsigned:1;\n\n",
		name_length ? name_length : 1, name_length ? name : "_", counter->config);
	for (uint32_t i = 0; i < counter->format.count; i++) {
		declare_field(&text, &counter->format.fields[i]);
		print_field(&conversions, &arguments, &counter->format.fields[i]);
	}
	op_text_printf(&text, "\nprint fmt: \"%s\"%s\n", op_text_string(&conversions),
	               op_text_string(&arguments));
	add_name(out, counter->event, system_length);
	add_u32(out, 1);
	add_file(out, op_text_string(&text));
	out->failed |= text.failed || conversions.failed || arguments.failed;
}

void op_perf_tracing_data(struct op_text *out, const struct op_run_stats *stats)
{
	static const char start[] = "\027\010Dtracing0.6";
	static const char page[] = "\tfield: u64 timestamp;\toffset:0;\tsize:8;\tsigned:0;\n"
				   "\tfield: local_t commit;\toffset:8;\tsize:8;\tsigned:1;\n"
				   "\tfield: int overwrite;\toffset:8;\tsize:1;\tsigned:1;\n"
				   "\tfield: char data;\toffset:16;\tsize:4080;\tsigned:0;\n";
	uint32_t systems = 0;

	for (uint32_t i = 0; i < OP_COUNTERS; i++)
		systems += stats->counters[i].format.count != 0;
	if (!systems)
		return;
	add_name(out, start, strlen(start));
	op_text_char(out, __BYTE_ORDER__ == __ORDER_BIG_ENDIAN__);
	op_text_char(out, sizeof(long));
	add_u32(out, 4096);
	add_name(out, "header_page", strlen("header_page"));
	add_file(out, page);
	add_name(out, "header_event", strlen("header_event"));
	add_file(out, "");
	add_u32(out, 0); /* formats of ftrace's own */
	add_u32(out, systems);
	for (uint32_t i = 0; i < OP_COUNTERS; i++)
		if (stats->counters[i].format.count)
			add_system(out, &stats->counters[i]);
	add_u32(out, 0);   /* kallsyms */
	add_u32(out, 0);   /* printk formats */
	add_file(out, ""); /* saved command names */
}
