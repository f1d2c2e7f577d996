# Go's names and stacks, with the distribution's compiler. matrix/go.bats has the other versions.

load ../helpers
load ../stack_helpers
load ../go_helpers

setup() {
	common_setup
	need_command go
	mount_for_stacks "$PERIOD" 0/kernel=0 inline_frames=1
}

@test "a stripped Go program has its names, and whole stacks across the runtime's switches" {
	build_go program -ldflags='-s -w'
	check_go_names ./program
	check_go_stacks ./program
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
	need_x86_64
	need_root
	grep -q OP_HAVE_BPF=1 "$BUILD/compile_commands.json" || skip "needs a build with BPF"
	build_go program "$GO_SOURCES/goroutines_cgo.go"
	check_go_copy ./program
}
