#include "base/cpuset.h"

#include <fcntl.h>

#include "base/file.h"
#include "base/parse.h"

uint32_t op_cpuset_count(const struct op_cpuset *set)
{
	uint32_t count = 0;

	for (size_t i = 0; i < ARRAY_SIZE(set->bits); i++)
		count += (uint32_t)__builtin_popcountll(set->bits[i]);
	return count;
}

uint32_t op_cpuset_end(const struct op_cpuset *set)
{
	for (uint32_t i = ARRAY_SIZE(set->bits); i > 0; i--)
		if (set->bits[i - 1])
			return i * 64 - (uint32_t)__builtin_clzll(set->bits[i - 1]);
	return 0;
}

int op_cpuset_parse(struct op_cpuset *set, char *list, struct op_error *err)
{
	for (char *item; (item = op_next_item(&list));) {
		char *dash = strchr(item, '-');
		uint64_t first;
		uint64_t last;

		if (dash)
			*dash = '\0';
		if (op_parse_number(item, 0, OP_MAX_CPUS - 1, &first, NULL) < 0 ||
		    op_parse_number(dash ? dash + 1 : item, first, OP_MAX_CPUS - 1, &last, NULL) <
		            0)
			return op_fail(err, EINVAL,
			               "not a CPU list; write numbers and rising ranges below %d, "
			               "such as 0-3,8",
			               OP_MAX_CPUS);
		for (uint64_t cpu = first; cpu <= last; cpu++)
			op_cpuset_add(set, (uint32_t)cpu);
	}
	return 0;
}

int op_cpuset_read(struct op_cpuset *set, const char *path, struct op_error *err)
{
	AUTO_TEXT struct op_text list = { 0 };
	const int result = op_read_file(AT_FDCWD, path, 64 * KIB, &list);

	if (result < 0)
		return op_fail_system(err, -result, "cannot read %s", path);
	*set = (struct op_cpuset){ 0 };
	return *op_text_string(&list) ? op_cpuset_parse(set, list.data, err) : 0;
}

void op_cpuset_format(const struct op_cpuset *set, struct op_text *text)
{
	const uint32_t end = op_cpuset_end(set);
	const char *separator = "";

	for (uint32_t cpu = 0; cpu < end; cpu++) {
		const uint32_t first = cpu;

		if (!op_cpuset_has(set, cpu))
			continue;
		while (op_cpuset_has(set, cpu + 1))
			cpu++;
		op_text_printf(text, "%s%u", separator, first);
		if (cpu > first)
			op_text_printf(text, "-%u", cpu);
		separator = ",";
	}
}
