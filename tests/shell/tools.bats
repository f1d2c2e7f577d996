# tools/run and tools/lint.
load helpers

setup() {
	common_setup
	need_root
	[[ $BUILD == "$ROOT/build" ]] || skip "the tools use build/"
}

# Without the build that comes first, which must not run beside other tests.
@test "tools/run shows its steps, samples, top and a page, with the command's status" {
	run -3 "$ROOT/tools/run" --mounting sh -c 'exit 3'
	# Not through a shell, whose start could take the few samples that are shown.
	run -0 "$ROOT/tools/run" --mounting "$WORKLOADS/split" 200
	assert_contains "$output" '$ echo 1 > enable'
	assert_contains "$output" "	split	$(realpath "$WORKLOADS/split")	hot	"
	grep -qE '^ *[0-9.]+% +[0-9.]+% +[0-9]+ +split +warm$' <<<"$output"
	[[ $output != *'# counter'* ]]
	grep -qF '["warm",' "${lines[-1]#Open in a browser: }"
	run -1 grep "/oprofile " /proc/self/mountinfo
}

@test "tools/run names a command that does not exist" {
	run -1 "$ROOT/tools/run" no-such-program
	assert_contains "$output" no-such-program
}

# compile SOURCE...: leaves the objects and the compile_commands.json that a build would.
compile() {
	local source object separator='['

	for source; do
		object=build/${source##*/}.o
		cc -I. -c "$source" -o "$object"
		printf '%s{"directory": "%s", "file": "%s", "output": "%s", "command": "cc -I. -c %s"}' \
			"$separator" "$WORK" "$source" "$object" "$source"
		separator=,
	done >build/compile_commands.json
	echo ']' >>build/compile_commands.json
}

@test "tools/lint finds files that use each other in a circle, through calls or data" {
	mkdir tools base build
	cp "$ROOT/tools/lint" tools
	cp "$ROOT"/.clang-{format,tidy} .
	printf 'int b(void);\nint depth;\n\nint a(void)\n{\n\treturn b();\n}\n' >base/a.c
	printf 'int c(void);\n\nint b(void)\n{\n\treturn c();\n}\n' >base/b.c
	printf 'int c(void)\n{\n\treturn 0;\n}\n' >base/c.c
	compile base/?.c
	tools/lint base/?.c
	printf 'extern int depth;\n\nint c(void)\n{\n\treturn depth;\n}\n' >base/c.c
	compile base/?.c
	run -1 tools/lint base/a.c
	assert_contains "$output" 'is in a circle: -> base/b.c (b) -> base/c.c (c) -> base/a.c (depth)'
	rm build/a.c.o
	run -1 tools/lint base/a.c
	assert_contains "$output" 'has no object file'
}

@test "the lint's include rules and header filter know every folder of C" {
	local folder filter

	filter=$(sed -n "s/^HeaderFilterRegex: '\(.*\)'$/\1/p" "$ROOT/.clang-tidy")
	[[ $filter ]]
	for folder in "$ROOT"/*/meson.build; do
		[[ $(find "${folder%/*}" -name '*.h') ]] || continue
		folder=$(basename "${folder%/*}")
		[[ ../$folder/a.h =~ $filter ]]
		[[ $folder == tests ]] || grep -q "^    \"$folder\": \[" "$ROOT/tools/lint"
	done
}

@test "tools/lint finds a wrong include, a null pointer and a bad format, also in a header" {
	mkdir tools base fs build
	cp "$ROOT/tools/lint" tools
	cp "$ROOT"/.clang-{format,tidy} .
	echo '#define PLACE (&local)' >base/a.h
	printf '#include "base/a.h"\n\nint f(int local)\n{\n\treturn *PLACE;\n}\n' >base/a.c
	compile base/a.c
	tools/lint base/a.c base/a.h
	touch fs/b.h
	printf '#include "fs/b.h"\n#define  PLACE ((int *)0)\n' >base/a.h
	run -1 tools/lint base/a.c base/a.h
	assert_contains "$output" 'base/ may not use fs/'
	assert_contains "$output" 'not ok 2 clang-format'
	assert_contains "$output" 'NullDereference'
}

@test "tools/lint finds wrong types in Python and JavaScript, and markup made of text" {
	mkdir tools build
	cp "$ROOT/tools/lint" tools
	cp "$ROOT/.eslintrc.json" .
	echo '[]' >build/compile_commands.json
	printf 'def f(a: int) -> str:\n    return a\n' >tools/a.py
	printf 'window.onload = a => document.body.innerHTML = a.nothing;\n' >tools/a.js
	run -1 tools/lint tools/a.py tools/a.js
	assert_contains "$output" 'Incompatible return value type'
	assert_contains "$output" 'Names from programs must stay text'
	assert_contains "$output" "Property 'nothing' does not exist"
}

@test "in CI a skip is a failure, unless its reason is listed" {
	printf '%s\n' 'ok 1 a' 'ok 2 b # skip needs root' 'ok 3 c # skip this machine has no IBS' \
		'ok 4 d # skip' >results
	CI='' "$ROOT/tools/lib/judge-skips" <results >judged
	diff results judged
	CI=true "$ROOT/tools/lib/judge-skips" <results >judged
	printf '%s\n' 'ok 1 a' 'not ok 2 b (may not skip in CI: needs root)' \
		'ok 3 c # skip this machine has no IBS' 'not ok 4 d (may not skip in CI: )' | diff judged -
}
