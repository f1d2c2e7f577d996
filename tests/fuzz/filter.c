/* A filter on a system call's arguments, as it is rewritten for the kernel. */
#include "pmu/filter_text.h"
#include "tests/fuzz/fuzz.h"

void fuzz_make_seeds(void)
{
	fuzz_seed_text("dfd == -100 && !(fd >= 0x10 || offset<-5) && path ~ \"dfd > 1\"");
	fuzz_seed_text("dfd <= 2147483647 || fd & 017 || offset != -9223372036854775808");
}

static long open_brackets(const char *text)
{
	long depth = 0;

	for (; *text; text++)
		depth += (*text == '(') - (*text == ')');
	return depth;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	static const struct op_trace_format format = {
		.count = 4,
		.fields = { { "dfd", .size = 4, .kind = OP_TRACE_SIGNED },
		            { "fd", .size = 4, .kind = OP_TRACE_UNSIGNED },
		            { "offset", .size = 8, .kind = OP_TRACE_SIGNED },
		            { "path", .size = 8, .kind = OP_TRACE_PATH } },
	};
	AUTO_FREE char *filter = fuzz_string(data, size);
	AUTO_TEXT struct op_text out = { 0 };
	struct op_error err = { 0 };

	if (op_filter_rewrite(&out, filter, &format, &err) == 0)
		FUZZ_CHECK(open_brackets(op_text_string(&out)) == open_brackets(filter));
	return 0;
}
