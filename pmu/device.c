#include "pmu/device.h"

#include <fcntl.h>
#include <limits.h>
#include <stdio.h>

#include "base/file.h"
#include "base/parse.h"
#include "pmu/model.h"

#define DEVICES "%s/bus/event_source/devices"

static int is_visible(const struct dirent *entry)
{
	return entry->d_name[0] != '.';
}

int op_each_name(int dir, const char *path, op_visit_name *visit, void *context)
{
	AUTO_FREE struct dirent **entries = NULL;
	const int count = scandirat(dir, path, &entries, is_visible, versionsort);
	int result = count < 0 ? op_negative(errno) : 0;

	for (int i = 0; i < count; i++) {
		if (result == 0)
			result = visit(context, entries[i]->d_name);
		free(entries[i]);
	}
	return result;
}

int op_each_device(const struct op_pmu *pmu, op_visit_name *visit, void *context)
{
	char path[PATH_MAX];

	snprintf(path, sizeof(path), DEVICES, pmu->sysfs);
	return op_each_name(AT_FDCWD, path, visit, context);
}

/* Names come from users, and must not escape their directory. */
static bool is_file_name(const char *name)
{
	return name[0] && name[0] != '.' && !strchr(name, '/') && strlen(name) <= NAME_MAX;
}

static void device_path(const struct op_pmu *pmu, const struct op_device *device,
                        const char *folder, const char *name, char path[PATH_MAX])
{
	snprintf(path, PATH_MAX, DEVICES "/%s/%s/%s", pmu->sysfs, device->name, folder, name);
}

/* Steps to the next file of `folder` in a table, and copies its name and content. */
static bool next_in_table(const char **table, const char *folder, char name[OP_DEVICE_LINE_MAX],
                          char content[OP_DEVICE_LINE_MAX])
{
	const size_t length = strlen(folder);

	while (**table) {
		const char *line = *table;
		const char *blank = strchrnul(line, ' ');
		const char *end = strchrnul(line, '\n');

		*table = end + 1;
		if (strncmp(line, folder, length) != 0 || line[length] != '/')
			continue;
		line += length + 1;
		snprintf(name, OP_DEVICE_LINE_MAX, "%.*s", (int)(blank - line), line);
		snprintf(content, OP_DEVICE_LINE_MAX, "%.*s", (int)(end - blank - 1), blank + 1);
		return true;
	}
	return false;
}

int op_device_read(const struct op_pmu *pmu, const struct op_device *device, const char *folder,
                   const char *name, char line[OP_DEVICE_LINE_MAX])
{
	char path[PATH_MAX];

	if (!is_file_name(name))
		return -ENOENT;
	if (!device->table) {
		device_path(pmu, device, folder, name, path);
		return op_read_line(AT_FDCWD, path, line, OP_DEVICE_LINE_MAX);
	}
	for (const char *at = device->table; next_in_table(&at, folder, path, line);)
		if (strcmp(path, name) == 0)
			return 0;
	return -ENOENT;
}

bool op_device_has(const struct op_pmu *pmu, const struct op_device *device, const char *folder,
                   const char *name)
{
	char path[PATH_MAX];

	if (device->table)
		return op_device_read(pmu, device, folder, name, path) == 0;
	device_path(pmu, device, folder, name, path);
	return is_file_name(name) && access(path, F_OK) == 0;
}

int op_device_each(const struct op_pmu *pmu, const struct op_device *device, const char *folder,
                   op_visit_name *visit, void *context)
{
	char name[PATH_MAX];
	char content[OP_DEVICE_LINE_MAX];
	int result = 0;

	if (!device->table) {
		device_path(pmu, device, folder, "", name);
		return op_each_name(AT_FDCWD, name, visit, context);
	}
	for (const char *at = device->table; !result && next_in_table(&at, folder, name, content);)
		result = visit(context, name);
	return result;
}

int op_device_find(const struct op_pmu *pmu, const char *name, struct op_device *device)
{
	char line[OP_DEVICE_LINE_MAX];
	uint64_t type;

	if (!is_file_name(name) || strlen(name) >= sizeof(device->name))
		return -ENOENT;
	*device = (struct op_device){ 0 };
	memcpy(device->name, name, strlen(name));
	const int result = op_device_read(pmu, device, "", "type", line);

	if (result < 0)
		return result;
	if (op_parse_number(line, 0, UINT32_MAX, &type, NULL) < 0)
		return -EINVAL;
	device->type = (uint32_t)type;
	return 0;
}

int op_device_cpus(const struct op_pmu *pmu, const struct op_device *device, const char *name,
                   struct op_cpuset *cpus)
{
	char path[PATH_MAX];

	if (device->table)
		return -ENOENT;
	device_path(pmu, device, "", name, path);
	return op_cpuset_read(cpus, path, NULL);
}

int op_device_field(const struct op_pmu *pmu, const struct op_device *device, const char *term,
                    struct op_field *field)
{
	static const char *const words[] = { "config", "config1", "config2", NULL };
	char line[OP_DEVICE_LINE_MAX];
	struct op_cpuset bits = { 0 }; /* a list of bits is written like one of CPUs */
	const int result = op_device_read(pmu, device, "format", term, line);

	if (result < 0)
		return result;
	char *list = strchr(line, ':');

	if (!list)
		return -EINVAL;
	*list++ = '\0';
	const int word = op_parse_keyword(line, words, NULL);

	if (word < 0)
		return -EOPNOTSUPP;
	if (op_cpuset_parse(&bits, list, NULL) < 0 || op_cpuset_end(&bits) > 64)
		return -EINVAL;
	*field = (struct op_field){ .word = (uint32_t)word, .mask = bits.bits[0] };
	return 0;
}

struct bits_search {
	const struct op_pmu *pmu;
	const struct op_device *device;
	uint64_t *bits;
};

static int add_bits(void *context, const char *term)
{
	const struct bits_search *search = context;
	struct op_field field;
	const int result = op_device_field(search->pmu, search->device, term, &field);

	if (result == 0)
		search->bits[field.word] |= field.mask;
	return result == -EOPNOTSUPP ? 0 : result;
}

int op_device_bits(const struct op_pmu *pmu, const struct op_device *device, uint64_t bits[3])
{
	struct bits_search search = { pmu, device, bits };

	bits[0] = bits[1] = bits[2] = 0;
	return op_device_each(pmu, device, "format", add_bits, &search);
}

bool op_field_set(struct op_field field, uint64_t value, struct perf_event_attr *attr)
{
	__u64 *const words[] = { &attr->config, &attr->config1, &attr->config2 };
	uint64_t spread = 0;

	for (uint64_t left = field.mask; left; left &= left - 1, value >>= 1)
		if (value & 1)
			spread |= left & -left;
	*words[field.word] = (*words[field.word] & ~field.mask) | spread;
	return value == 0;
}

uint64_t op_field_get(struct op_field field, const struct perf_event_attr *attr)
{
	const uint64_t words[] = { attr->config, attr->config1, attr->config2 };
	uint64_t value = 0;
	uint64_t bit = 1;

	for (uint64_t left = field.mask; left; left &= left - 1, bit <<= 1)
		if (words[field.word] & left & -left)
			value |= bit;
	return value;
}
