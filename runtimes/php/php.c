/* PHP: tells its versions apart, and names its functions. */
#include <stdio.h>

#include "runtimes/language.h"
#include "runtimes/php/walk.h"

#if OP_HAVE_BPF
#include "runtimes/php_walker.bpf.skel.h"
#endif
#include "sources/bpf/walker_skeleton.h"

#define VERSION_PREFIX "X-Powered-By: PHP/"
#define BUILD_PREFIX "API20"

enum symbol {
	EVALUATOR,
	GLOBALS,
	THREAD_GLOBALS,
	BUILD_ID, /* API20220829,NTS: what extensions must agree with */
	VERSION,
	SYMBOLS,
};

static const char *const symbols[SYMBOLS + 1] = {
	[EVALUATOR] = "execute_ex",
	[GLOBALS] = "executor_globals",
	[THREAD_GLOBALS] = "executor_globals_id",
	[BUILD_ID] = OP_FIND_TEXT BUILD_PREFIX,
	[VERSION] = OP_FIND_TEXT VERSION_PREFIX,
};

static enum op_build_verdict recognise(const struct op_found_symbol *found, struct op_build *build)
{
	const char *version = (const char *)found[VERSION].bytes + strlen(VERSION_PREFIX);
	char id[32] = "";
	char number[16] = "";
	char *kind;

	if (!found[EVALUATOR].address || !(found[GLOBALS].address || found[THREAD_GLOBALS].address))
		return OP_BUILD_OTHER;
	memcpy(id, found[BUILD_ID].bytes, sizeof(id) - 1);
	memcpy(number, version, sizeof(number) - 1);
	number[strspn(number, "0123456789.")] = '\0';

	const uint32_t api = (uint32_t)strtoul(id + strlen("API"), &kind, 10);
	const uint16_t *layout = op_php_layout(api);

	snprintf(build->version, sizeof(build->version), "%s%s", *number ? number : "of no version",
	         !found[GLOBALS].address  ? " (thread-safe)"
	         : strstr(kind, ",debug") ? " (a debug build)"
	                                  : "");
	if (!layout || !found[GLOBALS].address || strcmp(kind, ",NTS") != 0)
		return OP_BUILD_UNKNOWN_LAYOUT;
	memcpy(build->target.offsets, layout, OP_PHP_OFFSETS * sizeof(*layout));
	build->target.layout = api;
	build->target.cookie = found[GLOBALS].address;
	build->target.addresses[OP_PHP_FILE_START] = 1; /* 0 would not be relocated */
	return OP_BUILD_KNOWN;
}

static uint32_t walk_on_host(struct op_walk *walk)
{
	return op_php_walk(walk, 0, 0);
}

static void name_function(struct op_text *text, const struct op_function_texts *function)
{
	/*
	 * The name of such a class goes on with its file, and a number that differs between runs.
	 */
	const char *anonymous = strstr(function->scope, "@anonymous");
	struct op_function_texts shown = *function;
	const bool closure = strstr(function->name, "{closure");

	if (anonymous)
		op_text_printf(text, "%.*s@anonymous::", (int)(anonymous - function->scope),
		               function->scope);
	else if (*function->scope)
		op_text_printf(text, "%s::", function->scope);
	op_text_add(text, closure ? "{closure}" : function->name);
	shown.ambiguous = closure || anonymous;
	if (*function->file)
		op_name_add_file(text, basename(function->file), &shown);
}

OP_BPF_WALKER(op_php_walker, php_walker);

const struct op_language op_php = {
	.name = "PHP",
	.versions = "8.0 to 8.6",
	.file_names = (const char *const[]){ "php", "php[5-9]*", "php-fpm*", "php-cgi*", "libphp*",
	                                     "mod_php*", NULL },
	.script_ending = ".php",
	.builtin_image = "[php]",
	.has_jit = true,
	.line_in_register = true,
	.marker = "executor_globals",
	.symbols = symbols,
	.recognise = recognise,
	.walk = walk_on_host,
	.bpf = &op_php_walker,
	.name_function = name_function,
};
