#include "report/pprof/reader.h"

#include "report/name_match.h"

enum {
	MAX_STRING_BYTES = 1 << 20,
	MAX_NOTE_BYTES = 16 * 1024,
};

const char *op_pprof_string(struct op_symbolized_profile *profile, struct op_cursor bytes)
{
	AUTO_TEXT struct op_text text = { 0 };

	op_text_bytes(&text, bytes.at, bytes.left);
	return text.failed ? NULL : op_symbolized_add_string(profile, op_text_string(&text));
}

const char *op_pprof_safe_string(struct op_symbolized_profile *profile, struct op_cursor bytes)
{
	AUTO_TEXT struct op_text raw = { 0 };
	AUTO_TEXT struct op_text safe = { 0 };

	op_text_bytes(&raw, bytes.at, MIN(bytes.left, MAX_NOTE_BYTES));
	op_format_typed(&safe, op_text_string(&raw));
	return raw.failed || safe.failed ? NULL
	                                 : op_symbolized_add_string(profile, op_text_string(&safe));
}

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
