/* CPython: tells its versions apart, and names its functions. */
#include <stdio.h>

#include "runtimes/python/definitions.h"
#include "runtimes/python/layouts.h"
#include "runtimes/python/lines.h"
#include "runtimes/python/walk.h"

#if OP_HAVE_BPF
#include "runtimes/python_walker.bpf.skel.h"
#endif
#include "sources/bpf/walker_skeleton.h"

enum symbol {
	EVALUATOR,
	OLD_EVALUATOR,
	CODE_TYPE,
	RUNTIME,
	SINCE_3_8,
	SINCE_3_9,
	SINCE_3_10,
	VERSION, /* since 3.11 */
	TRACES_REFERENCES,
	SYMBOLS,
};

static const char *const symbols[SYMBOLS + 1] = {
	[EVALUATOR] = "_PyEval_EvalFrameDefault",
	[OLD_EVALUATOR] = "PyEval_EvalFrameEx",
	[CODE_TYPE] = "PyCode_Type",
	[RUNTIME] = "_PyRuntime",
	[SINCE_3_8] = "PyCode_NewWithPosOnlyArgs",
	[SINCE_3_9] = "PyFrame_GetCode",
	[SINCE_3_10] = "Py_NewRef",
	[VERSION] = "Py_Version",
	[TRACES_REFERENCES] = "_Py_ForgetReference",
};

enum {
	LAYOUT_TAG = 'P' << 24 | 'y' << 16,
	LAYOUT_FREE_THREADED = 1 << 8,
	RELEASE_CANDIDATE = 0xc, /* the level from which a version's layout stays */
	DEBUG_OFFSETS_FREE_THREADED = 16,
};

static uint64_t word_at(const struct op_found_symbol *symbol, size_t offset)
{
	uint64_t word;

	memcpy(&word, symbol->bytes + offset, sizeof(word));
	return word;
}

static void use_layout(const struct op_python_layout *layout, struct op_walk_target *target)
{
	memcpy(target->offsets, layout->offsets, sizeof(layout->offsets));
	target->layout = LAYOUT_TAG | (layout->free_threaded ? LAYOUT_FREE_THREADED : 0U) |
	                 layout->offsets[OP_PY_MINOR];
}

/* The lists of threads move between patch releases. Any other difference is an unknown build. */
static bool take_published(const struct op_python_layout *layout,
                           const struct op_found_symbol *runtime, struct op_walk_target *target)
{
	for (uint32_t i = 0; i < OP_PY_OFFSETS; i++) {
		const uint64_t offset = word_at(runtime, layout->published_at[i]);

		if (!layout->published_at[i] || offset == layout->offsets[i])
			continue;
		if (i > OP_PY_INTERPRETER_THREADS || offset > UINT16_MAX)
			return false;
		target->offsets[i] = (uint16_t)offset;
	}
	return true;
}

/* Returns PY_VERSION_HEX. Before 3.11 only what a file exports tells, and not the patch release. */
static uint32_t version_of(const struct op_found_symbol *found)
{
	uint32_t minor = 6;

	if (found[VERSION].address)
		return (uint32_t)word_at(&found[VERSION], 0);
	for (enum symbol since = RUNTIME; since <= SINCE_3_10 && found[since].address; since++)
		minor++;
	return 3U << 24 | minor << 16 | 0xf0;
}

static enum op_build_verdict recognise(const struct op_found_symbol *found, struct op_build *build)
{
	const uint32_t version = version_of(found);
	const uint32_t minor = version >> 16 & 0xff;
	const bool publishes = !memcmp(found[RUNTIME].bytes, "xdebugpy", 8);
	const bool free_threaded =
		publishes && word_at(&found[RUNTIME], DEBUG_OFFSETS_FREE_THREADED);
	const bool early = (version >> 4 & 0xf) < RELEASE_CANDIDATE;
	/* Until 3.13 such a build has a larger header on every object. */
	const bool traces = minor < 13 && found[TRACES_REFERENCES].address;
	const struct op_python_layout *layout = op_python_layout(minor, free_threaded);

	if (!found[CODE_TYPE].address ||
	    !(found[EVALUATOR].address || found[OLD_EVALUATOR].address))
		return OP_BUILD_OTHER;
	snprintf(build->version, sizeof(build->version), "%u.%u%s%s%s%s", version >> 24, minor,
	         free_threaded ? "t" : "", minor == 6 ? " or older" : "",
	         early ? " (a pre-release)" : "", traces ? " (with Py_TRACE_REFS)" : "");
	if (version >> 24 != 3 || !layout || early || traces || publishes != (minor >= 13) ||
	    !found[RUNTIME].address)
		return OP_BUILD_UNKNOWN_LAYOUT;
	use_layout(layout, &build->target);
	build->target.cookie = found[CODE_TYPE].address;
	build->target.addresses[OP_PY_RUNTIME] = found[RUNTIME].address;
	build->target.addresses[OP_PY_EVALUATOR] = found[EVALUATOR].address;
	return take_published(layout, &found[RUNTIME], &build->target) ? OP_BUILD_KNOWN
	                                                               : OP_BUILD_UNKNOWN_LAYOUT;
}

/* python3.12, libpython3.13t.so.1.0 */
static bool presume(const char *base_name, struct op_walk_target *target)
{
	const char *dot = strchr(base_name, '.');
	char *end = NULL;
	const unsigned long minor = dot ? strtoul(dot + 1, &end, 10) : 0;
	const struct op_python_layout *layout =
		end && minor <= UINT8_MAX ? op_python_layout((uint32_t)minor, *end == 't') : NULL;

	if (layout)
		use_layout(layout, target);
	return layout;
}

static uint32_t walk_on_host(struct op_walk *walk)
{
	return op_python_walk(walk);
}

/* Every package has these two, so they keep its name: flask/__init__.py. */
static const char *short_file(const char *path)
{
	const char *start = basename(path);

	if (start == path ||
	    (strcmp(start, "__init__.py") != 0 && strcmp(start, "__main__.py") != 0))
		return start;
	for (start--; start > path && start[-1] != '/';)
		start--;
	return start;
}

static void name_function(struct op_text *text, const struct op_function_texts *function)
{
	const size_t length = strlen(function->name);
	struct op_function_texts shown = *function;

	/* <lambda>, <genexpr> and <listcomp> are known only by their lines. */
	shown.ambiguous |= length && function->name[length - 1] == '>' &&
	                   strcmp(function->name, "<module>") != 0;
	op_text_add(text, function->name);
	op_name_add_file(text, short_file(function->file), &shown);
}

static bool decode_lines(uint32_t layout, struct op_cursor table, uint32_t first_line,
                         struct op_line_rows *rows)
{
	return op_python_decode_lines(layout & 0xff, table, first_line, rows);
}

static bool list_definitions(uint32_t layout, struct op_cursor text, struct op_name_hashes *names)
{
	return op_python_list_definitions(layout & 0xff, text, names);
}

OP_BPF_WALKER(op_python_walker, python_walker);

const struct op_language op_python = {
	.name = "Python",
	.versions = "3.8 to 3.15",
	.file_names = (const char *const[]){ "python", "python[23]*", "libpython[23]*", NULL },
	.script_ending = ".py",
	.marker = "PyCode_Type",
	.symbols = symbols,
	.recognise = recognise,
	.presume = presume,
	.walk = walk_on_host,
	.bpf = &op_python_walker,
	.name_function = name_function,
	.decode_lines = decode_lines,
	.list_definitions = list_definitions,
};
