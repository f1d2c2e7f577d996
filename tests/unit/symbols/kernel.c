/* Kernel names, from a /proc and a /sys that are written here. */
#include "symbols/kernel/kernel.h"

#include <fcntl.h>
#include <ftw.h>
#include <stdio.h>
#include <sys/stat.h>

#include "base/file.h"
#include "symbols/image_ops.h"
#include "tests/unit/unit.h"

#define PROPER                                                                                     \
	"1000 T _text\n1100 t show\n1200 T schedule\n1300 t show\n1400 t show\n1500 T _etext\n"

enum {
	MODULE = 0x900000
};

struct fixture {
	struct op_symbolizer *symbolizer;
	struct op_image *kernel;
	struct op_arena strings;
	unsigned uevents;
	struct op_stack_trace trace;
	char root[sizeof("/tmp/opfs-kernel.XXXXXX")];
	int folder;
};

static void put(const struct fixture *fixture, const char *path, const char *text)
{
	AUTO_CLOSE int fd =
		openat(fixture->folder, path, O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0644);

	assert_int_equal(op_write_all(fd, text, strlen(text)), 0);
}

static void send_uevent(struct fixture *fixture)
{
	char text[16];

	snprintf(text, sizeof(text), "%u\n", ++fixture->uevents);
	put(fixture, "sys/kernel/uevent_seqnum", text);
}

/* Puts a module with two functions and a `show` in the place of the one before. */
static void load(struct fixture *fixture, const char *module, const char *function)
{
	char text[512];
	char old[64];

	send_uevent(fixture);
	snprintf(text, sizeof(text), "%s 16384 0 - Live 0x%016x (OE)\n", module, MODULE);
	put(fixture, "proc/modules", text);
	snprintf(text, sizeof(text),
	         PROPER "900000 t %s\t[%s]\n900100 t %s_more\t[%s]\n900200 t show\t[%s]\n",
	         function, module, function, module, module);
	put(fixture, "proc/kallsyms", text);
	/* The old folder stays, so that its inode is not used again. */
	snprintf(text, sizeof(text), "sys/module/%s", module);
	snprintf(old, sizeof(old), "old%u", fixture->uevents);
	renameat(fixture->folder, text, fixture->folder, old);
	assert_int_equal(mkdirat(fixture->folder, text, 0755), 0);
	send_uevent(fixture);
}

static int setup(void **state)
{
	static const char *const folders[] = { "proc", "sys", "sys/kernel", "sys/module" };
	struct fixture *fixture = *state = calloc(1, sizeof(*fixture));

	*fixture = (struct fixture){ .root = "/tmp/opfs-kernel.XXXXXX" };
	assert_non_null(mkdtemp(fixture->root));
	fixture->folder = open(fixture->root, O_PATH | O_CLOEXEC);
	for (size_t i = 0; i < ARRAY_SIZE(folders); i++)
		assert_int_equal(mkdirat(fixture->folder, folders[i], 0755), 0);
	load(fixture, "first", "one");
	assert_int_equal(op_symbolizer_new(&fixture->symbolizer, NULL), 0);
	op_kernel_set_root(fixture->symbolizer->kernel, fixture->root);
	fixture->kernel = op_kernel_image_new(fixture->symbolizer);
	return 0;
}

static int remove_one(const char *path, const struct stat *status UNUSED, int type UNUSED,
                      struct FTW *walk UNUSED)
{
	return remove(path);
}

static int teardown(void **state)
{
	struct fixture *fixture = *state;

	op_image_put(fixture->kernel);
	op_symbolizer_free(fixture->symbolizer);
	op_arena_free(&fixture->strings);
	close(fixture->folder);
	nftw(fixture->root, remove_one, 4, FTW_DEPTH | FTW_PHYS);
	free(fixture);
	return 0;
}

/* Returns the frame once the jobs that it has caused are over. */
static struct op_frame sample_at(struct fixture *fixture, uint64_t address, uint64_t time)
{
	struct op_stack_trace *trace = &fixture->trace;
	uint64_t queued_at;

	do {
		queued_at = 0;
		trace->count = 1;
		trace->frames[0] = (struct op_frame){ fixture->kernel, address, OP_FRAME_EXACT,
			                              OP_FRAME_TYPE_KERNEL };
		op_modules_date(op_kernel_image_modules(fixture->kernel), time, trace, &queued_at);
		while (atomic_load(&fixture->kernel->ref.owners) > 1)
			usleep(1000);
	} while (queued_at);
	return trace->frames[0];
}

static struct op_frame sample(struct fixture *fixture, uint64_t address)
{
	return sample_at(fixture, address, op_now());
}

static const char *name_of(struct fixture *fixture, struct op_frame frame)
{
	struct op_name name;

	assert_int_equal(op_symbolize(fixture->symbolizer, &frame, 1, OP_NAMES_ONLY, &name,
	                              &fixture->strings),
	                 0);
	return name.real.function;
}

static void old_samples_keep_the_names_of_an_unloaded_module(void **state)
{
	struct fixture *fixture = *state;
	const struct op_frame old = sample(fixture, MODULE + 8);
	const uint64_t drained_late = op_now();

	load(fixture, "second", "two");
	const struct op_frame unclear = sample_at(fixture, MODULE + 8, drained_late);
	const struct op_frame new = sample(fixture, MODULE + 8);

	load(fixture, "second", "rebuilt");
	sample(fixture, MODULE + 8);
	const struct op_frame newest = sample(fixture, MODULE + 8);

	assert_string_equal(name_of(fixture, old), "one");
	assert_string_equal(name_of(fixture, unclear), "[unknown]");
	assert_string_equal(name_of(fixture, new), "two");
	assert_string_equal(name_of(fixture, newest), "rebuilt");
}

static void an_address_that_was_not_named_in_time_has_no_name(void **state)
{
	struct fixture *fixture = *state;
	struct op_frame frame = sample(fixture, MODULE + 8);

	frame.offset = MODULE + 0x108;
	assert_string_equal(name_of(fixture, frame), "one_more");
	load(fixture, "second", "two");
	assert_string_equal(name_of(fixture, frame), "[unknown]");
}

static void other_uevents_and_the_kernel_proper_make_no_new_frames(void **state)
{
	struct fixture *fixture = *state;
	const struct op_frame early = sample(fixture, 0x1208);
	const struct op_frame before = sample(fixture, MODULE);
	const uint64_t time = op_now();

	send_uevent(fixture);
	assert_int_equal(sample_at(fixture, MODULE, time).generation, before.generation);
	load(fixture, "second", "two");
	assert_int_equal(sample(fixture, 0x1208).generation, 0);
	assert_string_equal(name_of(fixture, early), "schedule");
}

static void static_functions_of_one_name_are_told_apart(void **state)
{
	struct fixture *fixture = *state;

	assert_string_equal(name_of(fixture, sample(fixture, 0x1408)), "show (+0x400)");
	assert_string_equal(name_of(fixture, sample(fixture, 0x1308)), "show (+0x300)");
	assert_string_equal(name_of(fixture, sample(fixture, 0x1108)), "show");
	assert_string_equal(name_of(fixture, sample(fixture, MODULE + 0x208)),
	                    "show (first+0x200)");
}

#define KERNEL_TEST(name) cmocka_unit_test_setup_teardown(name, setup, teardown)

int main(void)
{
	const struct CMUnitTest tests[] = {
		KERNEL_TEST(old_samples_keep_the_names_of_an_unloaded_module),
		KERNEL_TEST(an_address_that_was_not_named_in_time_has_no_name),
		KERNEL_TEST(other_uevents_and_the_kernel_proper_make_no_new_frames),
		KERNEL_TEST(static_functions_of_one_name_are_told_apart),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
