/*
 * A value written to each kind of setting, confined or not. What is taken can be shown, and written
 * back to the same effect. Events have a target of their own.
 */
#include "base/parse.h"
#include "profiler/settings/types.h"
#include "tests/fuzz/fuzz.h"

static const char *const formats[] = { "text", "oprofile", "perf", NULL };

static const struct op_setting_def defs[] = {
	{ OP_SETTING(seconds, duration_ns) },
	{ OP_SETTING(pids, pids) },
	{ OP_SETTING(cgroup, cgroup) },
	{ OP_SETTING(cpus, cpus) },
	{ OP_SETTING(switch, start_on_exec) },
	{ OP_SETTING(number, buffer_size), .max = 1 << 30, .unit_bytes = 56 },
	{ OP_SETTING(number_or_auto, cpu_buffer_size), .min = 1, .max = 1 << 24 },
	{ OP_SETTING(keyword, buffer_format), .words = formats },
	{ OP_SETTING(bytes_or_auto, profile_memory), .min = 4 * KIB, .max = 1024 * MIB },
	{ OP_SETTING(mmcr, config.system.mmcr0), .max = UINT64_MAX },
	{ OP_SETTING(mmcr, config.system.mmcr1), .max = UINT64_MAX },
	{ OP_SETTING(mmcr, config.system.mmcra), .max = UINT64_MAX },
	{ OP_COUNTER_SETTING(count, count) },
	{ OP_COUNTER_SETTING(register, extra), .max = UINT64_MAX },
	{ OP_COUNTER_SETTING(precise, precise), .max = 3 },
	{ OP_LIMIT(confinement, cgroup) },
	{ OP_LIMIT(owner, owner) },
};

void fuzz_make_seeds(void)
{
	static const char *const values[] = { "1 1,1", "0-1",        "999Hz",
		                              "auto",  "all",        "none",
		                              "64K",   "0x1e000000", "/sys/fs/cgroup//./a/../",
		                              "10:20", "a /" };
	char seed[64];

	for (size_t def = 0; def < 2 * ARRAY_SIZE(defs); def++) {
		for (size_t i = 0; i < ARRAY_SIZE(values); i++) {
			seed[0] = (char)def;
			fuzz_seed(seed, (size_t)(stpcpy(seed + 1, values[i]) - seed));
		}
	}
}

/* False if it is refused. `shown` ends in a NUL. */
static bool write_and_show(const struct op_setting_def *def, struct op_write write, char *value,
                           struct op_text *shown)
{
	AUTO_FREE void *field = calloc(1, def->size);
	struct op_error err = { 0 };

	write.value = op_trim(value);
	if (def->type->parse(def, &write, field, &err) < 0) {
		FUZZ_CHECK(err.code > 0 && err.text[0]);
		return false;
	}
	def->type->format(def, field, shown);
	op_text_char(shown, '\0');
	return true;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	static const struct op_limits limits[] = {
		{ .cgroup = "" },
		{ .cgroup = "/", .max_rate = 1000, .max_memory = 64 * MIB },
	};
	static struct op_machine *machine;

	FUZZ_CHECK(machine || op_machine_new(&machine, "power9", NULL, NULL) == 0);
	if (!size)
		return 0;

	const struct op_setting_def *def = &defs[data[0] % ARRAY_SIZE(defs)];
	const struct op_write write = { .machine = machine,
		                        .limits = &limits[data[0] / ARRAY_SIZE(defs) % 2],
		                        .writer = (uint32_t)gettid(),
		                        .from_config = true };
	AUTO_FREE char *value = fuzz_string(data + 1, size - 1);
	AUTO_TEXT struct op_text first = { 0 };
	AUTO_TEXT struct op_text second = { 0 };

	/* A process may have gone by the second time. */
	if (!write_and_show(def, write, value, &first) || def->type == &op_setting_type_pids)
		return 0;

	AUTO_FREE char *again = fuzz_string((const uint8_t *)first.data, first.size);

	FUZZ_CHECK(write_and_show(def, write, again, &second));
	FUZZ_CHECK(strcmp(first.data, second.data) == 0);
	return 0;
}
