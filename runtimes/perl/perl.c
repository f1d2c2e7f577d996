/* Perl: tells its versions apart, and names its subs. */
#include <stdio.h>

#include "runtimes/language.h"
#include "runtimes/perl/walk.h"

#if OP_HAVE_BPF
#include "runtimes/perl_walker.bpf.skel.h"
#endif
#include "sources/bpf/walker_skeleton.h"

enum symbol {
	EVALUATOR,
	VERSION,
	OPTIONS, /* those of the build that extensions must agree with */
	FIRST_INTERPRETER,
	THREAD_KEY,
	SYMBOLS,
};

static const char *const symbols[SYMBOLS + 1] = {
	[EVALUATOR] = "Perl_runops_standard", [VERSION] = "PL_version",
	[OPTIONS] = "PL_bincompat_options",   [FIRST_INTERPRETER] = "PL_curinterp",
	[THREAD_KEY] = "PL_thr_key",
};

enum {
	LAYOUT_TAG = 'P' << 24 | 'l' << 16,
};

static bool has_option(const struct op_found_symbol *options, const char *option)
{
	const size_t size = strnlen((const char *)options->bytes, sizeof(options->bytes));

	return memmem(options->bytes, size, option, strlen(option));
}

static enum op_build_verdict recognise(const struct op_found_symbol *found, struct op_build *build)
{
	const uint32_t minor = found[VERSION].bytes[0];
	const uint16_t *layout = op_perl_layout(minor);
	const bool threads = has_option(&found[OPTIONS], " USE_ITHREADS") &&
	                     found[THREAD_KEY].address && found[FIRST_INTERPRETER].address;

	if (!found[EVALUATOR].address || !found[VERSION].address)
		return OP_BUILD_OTHER;
	snprintf(build->version, sizeof(build->version), "5.%u%s", minor,
	         threads ? "" : " (without threads)");
	if (!layout || !threads)
		return OP_BUILD_UNKNOWN_LAYOUT;
	memcpy(build->target.offsets, layout, OP_PERL_OFFSETS * sizeof(*layout));
	build->target.layout = LAYOUT_TAG | minor;
	build->target.cookie = found[FIRST_INTERPRETER].address;
	build->target.addresses[OP_PERL_THREAD_KEY] = found[THREAD_KEY].address;
	return OP_BUILD_KNOWN;
}

static uint32_t walk_on_host(struct op_walk *walk)
{
	return op_perl_walk(walk);
}

static void name_function(struct op_text *text, const struct op_function_texts *function)
{
	struct op_function_texts shown = *function;

	if (*function->scope)
		op_text_printf(text, "%s::", function->scope);
	op_text_add(text, function->name);
	shown.ambiguous |= !strcmp(function->name, "__ANON__") || !strcmp(function->name, "BEGIN");
	shown.ambiguous &= function->first_line != 0;
	op_name_add_file(text, basename(function->file), &shown);
}

OP_BPF_WALKER(op_perl_walker, perl_walker);

const struct op_language op_perl = {
	.name = "Perl",
	.versions = "5.32 to 5.44",
	.file_names = (const char *const[]){ "perl", "perl5*", "libperl.so*", NULL },
	.script_ending = ".pl",
	.reenters = true,
	.marker = "PL_curinterp",
	.symbols = symbols,
	.recognise = recognise,
	.walk = walk_on_host,
	.bpf = &op_perl_walker,
	.name_function = name_function,
};
