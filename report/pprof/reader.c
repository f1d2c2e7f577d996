#include "report/pprof/reader.h"

#include "report/name_match.h"
#include "report/pprof/extension.h"

enum {
	MAX_STRING_BYTES = 1 << 20,
};

bool op_pprof_refuse(struct op_pprof_reader *reader, int code, const char *why)
{
	if (!reader->result)
		reader->result = op_fail(reader->err, code, "%s: %s",
		                         code == EFBIG     ? "too large"
		                         : code == EBADMSG ? "damaged"
		                                           : "cannot be shown",
		                         why);
	return false;
}

bool op_pprof_check_memory(struct op_pprof_reader *reader, bool succeeded)
{
	if (!succeeded && !reader->result)
		reader->result = op_fail_memory(reader->err);
	return succeeded;
}

const char *op_pprof_string_at(struct op_pprof_reader *reader, uint64_t index)
{
	const struct op_pprof_messages *strings = &reader->file.standard[PROFILE_STRING];
	AUTO_TEXT struct op_text name = { 0 };

	if (index >= strings->list.count)
		op_pprof_refuse(reader, EBADMSG, "it refers to a string that it lacks");
	else if (strings->list.items[index].left > MAX_STRING_BYTES)
		op_pprof_refuse(reader, EFBIG, "a name may have 1 MiB");
	if (reader->result || reader->strings[index])
		return reader->result ? "" : reader->strings[index];
	const char *string = op_pprof_string(reader->profile, strings->list.items[index]);

	if (string && reader->is_ours && strchr(string, '\\')) {
		op_unescape_name(&name, string);
		string = op_symbolized_add_string(reader->profile, op_text_string(&name));
	}
	reader->strings[index] = string;
	return op_pprof_check_memory(reader, string && !name.failed) ? string : "";
}
