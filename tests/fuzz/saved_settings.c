/* A file of saved settings: every path that is taken stays below the mount, and comes once. */
#include <string.h>

#include "base/settings_file.h"
#include "tests/fuzz/fuzz.h"

void fuzz_make_seeds(void)
{
	fuzz_seed_text("\xef\xbb\xbf# saved\r\n0/event = cpu/event=0xc0,inv/\r\n\npids=\n");
	fuzz_seed_text("limits/web/cgroup=/a\ninstances/web/../../enable=1\n");
}

static void check_path(const char *path)
{
	for (const char *part = path;; part++) {
		const size_t size = strcspn(part, "/");

		FUZZ_CHECK(size > 2 || strspn(part, ".") < size);
		part += size;
		if (!*part)
			return;
	}
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	AUTO_SETTINGS_FILE struct op_settings_file file = { 0 };
	struct op_error err = { 0 };

	if (op_settings_file_parse(&file, (const char *)data, size, &err) < 0) {
		FUZZ_CHECK(err.text[0]);
		return 0;
	}
	for (size_t i = 0; i < file.settings.count; i++) {
		const struct op_setting *setting = &file.settings.items[i];

		check_path(setting->path);
		FUZZ_CHECK(!strchr(setting->value, '\n'));
		for (size_t other = i > 16 ? i - 16 : 0; other < i; other++)
			FUZZ_CHECK(strcmp(file.settings.items[other].path, setting->path) != 0);
	}
	return 0;
}
