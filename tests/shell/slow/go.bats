# Go's names and stacks, with the distribution's compiler. matrix/go.bats has the other versions.

load ../helpers
load ../note_helpers
load ../stack_helpers
load ../go_helpers

setup() {
	common_setup
	need_command go
	mount_for_stacks "$PERIOD" 0/kernel=0 inline_frames=1
}

need_go_copy() {
	need_x86_64
	need_root
	grep -q OP_HAVE_BPF=1 "$BUILD/compile_commands.json" || skip "needs a build with BPF"
}

@test "a stripped Go program has its names, and whole stacks across the runtime's switches" {
	build_go program -ldflags='-s -w'
	check_go_names ./program
	check_go_stacks ./program
}

@test "inlined calls that cannot be read leave a note" {
	build_go program -ldflags='-s -w'
	sed -i 's/\x00main\.mix\x00/\x00\x00ain.mix\x00/' program
	profile ./program compute 100
	noted 'No inlining' "Go's table of inlined calls"
	stacks_match 60 "$GO_MAIN;main\.compute\$"
}

@test "Go in fp mode reaches the goroutine's root" {
	build_go program
	configure backtrace_mode=fp
	profile ./program trace 400
	stacks_match 95 "$GO_MAIN;main\.trace"
}

@test "C code that Go calls is below its Go caller" {
	build_go program "$GO_SOURCES/goroutines_cgo.go"
	check_go_foreign ./program
	check_go_names ./program
}

@test "a goroutine's callers are copied while its thread is on the system stack" {
	need_go_copy
	build_go program "$GO_SOURCES/goroutines_cgo.go"
	check_go_copy ./program
}

@test "a callback from C has its callers in C, and those in Go" {
	need_go_copy
	build_go program "${GO_CALLBACKS[@]}"
	check_go_callbacks ./program
}

@test "without BPF, a callback from C has its callers in Go" {
	need_x86_64
	build_go program "${GO_CALLBACKS[@]}"
	check_go_callbacks_plain ./program
}

@test "a Go function that faults is below its caller, and above the handler and the panic" {
	need_go_copy
	build_go program
	check_go_fault ./program
}
