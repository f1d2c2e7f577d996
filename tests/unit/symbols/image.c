/* Kinds of images: one defined outside symbols/, a late debug file, and reused JIT addresses. */
#include <fcntl.h>
#include <stdio.h>

#include "base/file.h"
#include "symbols/file_image.h"
#include "symbols/file_index.h"
#include "symbols/fixed_image.h"
#include "symbols/perf_map.h"
#include "tests/unit/elf/elf_builder.h"
#include "tests/unit/unit.h"

struct fixture {
	struct op_symbolizer *symbolizer;
	struct op_arena strings;
	char folder[sizeof("/tmp/opfs-image.XXXXXX")];
	char paths[2][64]; /* removed at the end */
};

static int setup(void **state)
{
	struct fixture *fixture = *state = calloc(1, sizeof(*fixture));

	*fixture = (struct fixture){ .folder = "/tmp/opfs-image.XXXXXX" };
	return mkdtemp(fixture->folder) ? op_symbolizer_new(&fixture->symbolizer, NULL) : -1;
}

static int teardown(void **state)
{
	struct fixture *fixture = *state;

	for (size_t i = 0; i < ARRAY_SIZE(fixture->paths); i++)
		unlink(fixture->paths[i]);
	rmdir(fixture->folder);
	op_symbolizer_free(fixture->symbolizer);
	op_arena_free(&fixture->strings);
	free(fixture);
	return 0;
}

static const char *function_of(struct fixture *fixture, struct op_frame frame)
{
	struct op_name name;

	assert_int_equal(op_symbolize(fixture->symbolizer, &frame, 1, OP_NAMES_ONLY, &name,
	                              &fixture->strings),
	                 0);
	return name.real.function;
}

static void write_file(const char *path, int flags, const char *bytes, size_t size)
{
	AUTO_CLOSE int fd = open(path, O_WRONLY | O_CREAT | O_CLOEXEC | flags, 0644);

	assert_int_equal(op_write_all(fd, bytes, size), 0);
}

/* A runtime with two methods, and a line for every ten bytecodes. */
struct interpreter {
	struct op_image image;
	int batches;
	bool freed;
};

static int symbolize_methods(struct op_image *image, const struct op_symbolize_batch *batch)
{
	static const char *const methods[] = { "handle", "parse" };

	CONTAINER_OF(image, struct interpreter, image)->batches++;
	for (size_t i = 0; i < batch->count; i++) {
		const struct op_frame *frame = &batch->frames[i];

		batch->names[i] = op_name_of(methods[op_frame_method_id(frame)]);
		batch->names[i].real.line = op_frame_bytecode_index(frame) / 10;
	}
	return 0;
}

static void free_interpreter(struct op_image *image)
{
	CONTAINER_OF(image, struct interpreter, image)->freed = true;
}

static void another_folder_can_define_a_kind(void **state)
{
	static const struct op_image_ops ops = { .symbolize = symbolize_methods,
		                                 .free = free_interpreter };
	struct fixture *fixture = *state;
	struct interpreter interpreter = { 0 };
	struct op_image *image = &interpreter.image;
	struct op_image *bpf =
		op_fixed_image_new(fixture->symbolizer, OP_IMAGE_KERNEL, "[kernel]", "bpf_prog");
	const struct op_frame frames[] = {
		{ image, op_method_offset(1, UINT32_MAX), OP_FRAME_EXACT, OP_FRAME_TYPE_RUNTIME },
		{ bpf, 8, OP_FRAME_RETURN, OP_FRAME_TYPE_KERNEL },
		{ image, op_method_offset(0, 70), OP_FRAME_EXACT, OP_FRAME_TYPE_RUNTIME },
		{ .role = OP_FRAME_CUT },
	};
	const char *const functions[] = { "parse", "bpf_prog", "handle", "[cut]" };
	struct op_name names[ARRAY_SIZE(frames)];

	op_image_init(image, &ops, fixture->symbolizer, OP_IMAGE_RUNTIME, "[interpreter]");
	assert_int_equal(op_symbolize(fixture->symbolizer, frames, ARRAY_SIZE(frames),
	                              OP_NAMES_AND_LINES, names, &fixture->strings),
	                 0);
	for (size_t i = 0; i < ARRAY_SIZE(frames); i++)
		assert_string_equal(names[i].real.function, functions[i]);
	assert_int_equal(names[0].real.line, UINT32_MAX / 10);
	assert_int_equal(names[2].real.line, 7);
	assert_int_equal(interpreter.batches, 1);
	assert_int_equal(op_image_build_id(image).size, 0);
	assert_int_equal(op_image_kernel_text(image).start, 0);
	assert_null(op_file_image_of(image));
	op_image_put(op_image_get(image));
	assert_false(interpreter.freed);
	op_image_put(image);
	assert_true(interpreter.freed);
	op_image_put(bpf);
}

static void write_program(const char *path, uint8_t build_id, const struct test_symbol *symbols)
{
	AUTO_TEXT struct op_text bytes = { 0 };

	write_elf(&bytes, &(struct test_elf){ .symbols = symbols,
	                                      .build_id = build_id,
	                                      .debug_link = "app.debug" });
	write_file(path, O_TRUNC, bytes.data, bytes.size);
}

static bool is_searching(struct op_file *file)
{
	LOCKED(&file->symbolizer->lock);

	return file->indexes[OP_INDEX_KIND_SYMBOLS].searching;
}

static void a_late_debug_file_replaces_the_index(void **state)
{
	static const struct test_symbol symbols[] = {
		{ "exported", 0x1000, 8, STT_FUNC, STB_GLOBAL },
		{ NULL },
		{ "hidden", 0x1100, 8, STT_FUNC, STB_LOCAL },
		{ NULL },
	};
	struct fixture *fixture = *state;
	struct op_file like = { .symbolizer = fixture->symbolizer,
		                .source = OP_FILE_FROM_RECORDING,
		                .recorded_id.size = 20 };

	memset(like.recorded_id.bytes, 7, 20);
	snprintf(fixture->paths[0], sizeof(fixture->paths[0]), "%s/app", fixture->folder);
	snprintf(fixture->paths[1], sizeof(fixture->paths[1]), "%s/app.debug", fixture->folder);
	write_program(fixture->paths[0], 7, symbols);
	struct op_image *image = op_file_image_known(&like, fixture->paths[0]);
	struct op_file *file = op_file_image_of(image)->file;
	const struct op_frame hidden = { image, 0x1100 };
	const char *exported = function_of(fixture, (struct op_frame){ image, 0x1000 });
	const uint32_t version = op_image_names_version(image);

	write_program(fixture->paths[1], 8, symbols + 2);
	assert_true(op_file_index_search_again(file));
	EVENTUALLY(!is_searching(file));
	assert_int_equal(op_image_names_version(image), version);
	assert_string_equal(function_of(fixture, hidden), "[unknown]");

	write_program(fixture->paths[1], 7, symbols + 2);
	assert_true(op_file_index_search_again(file));
	EVENTUALLY(op_image_names_version(image) != version);
	assert_string_equal(function_of(fixture, hidden), "hidden");
	/* Names from the old index stay valid. */
	assert_string_equal(exported, "exported");
	assert_false(op_file_index_search_again(file));
	op_image_put(image);
}

static const char *jit_function(struct fixture *fixture, struct op_image *image,
                                uint32_t generation)
{
	return function_of(fixture, (struct op_frame){ image, 0x1008, .type = OP_FRAME_TYPE_JIT,
	                                               .generation = generation });
}

static uint32_t generation_at(struct op_image *image, uint64_t time)
{
	struct op_frame frame = { image, 0x1008, .type = OP_FRAME_TYPE_JIT };

	op_perf_map_date(image, time, &frame, 1);
	return frame.generation;
}

/* Has the file read, and returns the generation of a frame that was sampled just before. */
static uint32_t sample_jit(struct fixture *fixture, struct op_image *image)
{
	usleep(50000); /* past the doubt in a file's time */

	const uint64_t time = op_now();

	jit_function(fixture, image, 0);
	return generation_at(image, time);
}

static void a_reused_address_keeps_its_old_name_for_old_frames(void **state)
{
	static const char lines[][16] = { "1000 10 first\n", "1004 10 again\n", "1000 10 other\n" };
	struct fixture *fixture = *state;
	char *path = fixture->paths[0];
	struct op_image *image =
		op_perf_map_new(fixture->symbolizer, (uint32_t)getpid(), op_now(), NULL);

	snprintf(path, sizeof(fixture->paths[0]), "/tmp/perf-%d.map", getpid());
	unlink(path);

	const uint32_t early = sample_jit(fixture, image);

	assert_string_equal(jit_function(fixture, image, early), "[unknown]");
	write_file(path, O_TRUNC, lines[0], strlen(lines[0]));

	const uint32_t first = sample_jit(fixture, image);
	const uint32_t version = op_image_names_version(image);

	assert_int_equal(sample_jit(fixture, image), first);
	assert_int_equal(op_image_names_version(image), version);

	/* A frame that is dated before the file has been read gets a slice of time. */
	const uint32_t unread = generation_at(image, op_now());

	usleep(50000);
	write_file(path, O_APPEND, lines[1], strlen(lines[1]));

	const uint32_t again = sample_jit(fixture, image);

	assert_int_not_equal(op_image_names_version(image), version);
	write_file(path, O_TRUNC, lines[2], strlen(lines[2]));
	assert_string_equal(jit_function(fixture, image, sample_jit(fixture, image)), "other");
	assert_string_equal(jit_function(fixture, image, 0), "other");
	assert_string_equal(jit_function(fixture, image, again), "again");
	assert_string_equal(jit_function(fixture, image, unread), "first");
	assert_string_equal(jit_function(fixture, image, first), "first");
	assert_string_equal(jit_function(fixture, image, early), "first");
	op_image_put(image);
}

static void frames_differ_by_type_and_generation(void **state UNUSED)
{
	const struct op_frame frame = { .offset = 1, .type = OP_FRAME_TYPE_JIT, .generation = 1 };
	struct op_frame other = frame;

	assert_true(op_frames_equal(&frame, &other));
	other.generation++;
	assert_false(op_frames_equal(&frame, &other));
	other = frame;
	other.type = OP_FRAME_TYPE_NATIVE;
	assert_false(op_frames_equal(&frame, &other));
}

#define TEST(name) cmocka_unit_test_setup_teardown(name, setup, teardown)

int main(void)
{
	const struct CMUnitTest tests[] = {
		TEST(another_folder_can_define_a_kind),
		TEST(a_late_debug_file_replaces_the_index),
		TEST(a_reused_address_keeps_its_old_name_for_old_frames),
		cmocka_unit_test(frames_differ_by_type_and_generation),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
