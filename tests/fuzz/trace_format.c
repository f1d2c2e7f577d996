/* A tracepoint's format as a recording gives it, and raw data that is read by it. */
#include "pmu/trace_format.h"
#include "tests/fuzz/fuzz.h"

void fuzz_make_seeds(void)
{
	fuzz_seed_text(
		"name: sys_enter_openat\nID: 1\nformat:\n"
		"\tfield:int __syscall_nr;\toffset:8;\tsize:4;\tsigned:1;\n"
		"\tfield:int LOCAL_PR_FMT;\toffset:12;\tsize:4;\tsigned:1;\n"
		"\tfield:int dfd;\toffset:16;\tsize:8;\tsigned:0;\n"
		"\tfield:const char * filename;\toffset:24;\tsize:8;\tsigned:0;\n"
		"\tfield:__data_loc char[] __filename_val;\toffset:32;\tsize:4;\tsigned:0;\n"
		"\tfield:__rel_loc u16[] ports;\toffset:36;\tsize:4;\tsigned:0;\n"
		"\tfield:char comm[16];\toffset:40;\tsize:16;\tsigned:0;\n\nprint fmt: \"\"\n");
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	static struct op_section_buffer buffer;
	struct op_sections *sections = op_sections_start(&buffer);
	AUTO_TEXT struct op_text text = { 0 };
	struct op_trace_format format;

	FUZZ_CHECK(op_trace_format_parse(&format, (const char *)data, size));
	op_trace_add_section(sections, &format, op_cursor_over(data + size / 2, size - size / 2),
	                     NULL, NULL);
	for (uint32_t i = 0; i < format.count; i++)
		op_trace_format_value(&text, &format.fields[i],
		                      op_sections_find(sections, OP_SECTION_FIELDS));
	FUZZ_CHECK(!strpbrk(op_text_string(&text), "\t\n"));
	return 0;
}
