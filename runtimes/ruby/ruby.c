/* Ruby: tells its versions apart, and names its methods. */
#include <limits.h>
#include <stdio.h>

#include "runtimes/language.h"
#include "runtimes/ruby/walk.h"

#if OP_HAVE_BPF
#include "runtimes/ruby_walker.bpf.skel.h"
#endif
#include "sources/bpf/walker_skeleton.h"

enum symbol {
	EVALUATOR, /* from 3.3, these three are not exported */
	VM,
	FIBER,
	VERSION,    /* major, minor and 0 */
	PATCHLEVEL, /* -1 before a release */
	EXPORTED,   /* any function */
	OBJECT_CLASS,
	SYMBOLS,
};

static const char *const symbols[SYMBOLS + 1] = {
	[EVALUATOR] = "rb_vm_exec",       [VM] = "ruby_current_vm_ptr",
	[FIBER] = "ruby_current_ec",      [VERSION] = "ruby_api_version",
	[PATCHLEVEL] = "ruby_patchlevel", [EXPORTED] = "ruby_run_node",
	[OBJECT_CLASS] = "rb_cObject",
};

enum {
	LAYOUT_TAG = 'R' << 24 | 'b' << 16,
};

static enum op_build_verdict recognise(const struct op_found_symbol *found, struct op_build *build)
{
	uint32_t version[2];
	int32_t patchlevel;

	memcpy(version, found[VERSION].bytes, sizeof(version));
	memcpy(&patchlevel, found[PATCHLEVEL].bytes, sizeof(patchlevel));
	/*
	 * A program that uses libruby may have its own copy of the constant, which is 0 in the
	 * file.
	 */
	if (!version[0])
		return OP_BUILD_OTHER;
	const uint16_t *layout = op_ruby_layout(version[0], version[1]);
	const bool stripped = !found[EVALUATOR].address || !found[VM].address ||
	                      !found[FIBER].size || found[FIBER].address >= OP_RUBY_STRIPPED;
	const bool needs_symbols =
		stripped && layout && (!OP_WALK_X86 || (version[0] == 3 && version[1] < 3));

	snprintf(build->version, sizeof(build->version), "%u.%u%s", version[0], version[1],
	         patchlevel < 0  ? " (a pre-release)"
	         : needs_symbols ? " (stripped of its symbols)"
	                         : "");
	if (!layout || needs_symbols || patchlevel < 0)
		return OP_BUILD_UNKNOWN_LAYOUT;
	memcpy(build->target.offsets, layout, OP_RUBY_OFFSETS * sizeof(*layout));
	build->target.offsets[OP_RUBY_TLS_FIBER] =
		stripped ? OP_RUBY_STRIPPED : (uint16_t)found[FIBER].address;
	build->target.layout = LAYOUT_TAG | version[0] << 8 | version[1];
	build->target.cookie = found[stripped ? VERSION : VM].address;
	build->target.addresses[OP_RUBY_OBJECT_CLASS] = found[OBJECT_CLASS].address;
	if (stripped) {
		/* Another function places the file, and the walker tells where each entry is. */
		build->evaluator_address = found[EXPORTED].address;
		build->evaluator_offset = found[EXPORTED].code_offset;
		build->evaluator_size = 0;
	}
	return OP_BUILD_KNOWN;
}

static uint32_t walk_on_host(struct op_walk *walk)
{
	return op_ruby_walk(walk);
}

/* As in the backtraces of Ruby 3.4: `block in Parser#parse`. */
static void name_function(struct op_text *text, const struct op_function_texts *function)
{
	/*
	 * A class within one that has no name is called #<Class:0x...>::Inner. From 3.4 the code of
	 * an eval has a label that is no method's.
	 */
	const bool has_class = *function->scope && *function->scope != '#' &&
	                       !strstr(function->name, "<compiled>");
	const char *space = strrchr(function->name, ' ');
	const char *method = space && has_class ? space + 1 : function->name;
	const uint32_t column = (uint32_t)(function->variant >> OP_RUBY_COLUMN_SHIFT);
	struct op_function_texts shown = *function;
	char file[NAME_MAX + 1];

	snprintf(file, sizeof(file), "%s", basename(function->file));
	/* RubyGems has such paths as <internal:/usr/lib/ruby/kernel_require.rb>. */
	if (function->file[0] == '<' && file[0] != '<')
		file[strcspn(file, ">")] = '\0';
	shown.ambiguous = (function->ambiguous || !has_class) && function->first_line &&
	                  strcmp(function->name, "<main>") != 0 &&
	                  strcmp(function->name, "<top (required)>") != 0;
	if (has_class)
		op_text_printf(text, "%.*s%s%c", (int)(method - function->name), function->name,
		               function->scope,
		               function->variant & OP_RUBY_OF_SINGLETON ? '.' : '#');
	op_text_add(text, method);
	/* A chain of calls often has several blocks on one line. */
	if (column)
		op_text_printf(text, " (%s:%u:%u)", file, function->first_line, column);
	else
		op_name_add_file(text, file, &shown);
}

OP_BPF_WALKER(op_ruby_walker, ruby_walker);

const struct op_language op_ruby = {
	.name = "Ruby",
	.versions = "3.1 to 4.0",
	.file_names = (const char *const[]){ "ruby", "ruby[1-9]*", "libruby*", NULL },
	.script_ending = ".rb",
	.has_jit = true,
	.jit_only_pushes = true,
	.marker = "ruby_api_version",
	.symbols = symbols,
	.recognise = recognise,
	.walk = walk_on_host,
	.bpf = &op_ruby_walker,
	.name_function = name_function,
};
