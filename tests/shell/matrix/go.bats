# Each layout of Go's table and of its stack switches, in each way of linking.

export TEST_TIMEOUT=600 # each version compiles its standard library twice
load ../helpers
load ../conda_helpers
load ../stack_helpers
load ../go_helpers

check_version() {
	conda_prefix "go-nocgo=$1"
	export GO=$CONDA/bin/go
	mount_for_stacks "$PERIOD" 0/kernel=0 inline_frames=1
	export CGO_ENABLED=1 CC=cc
	build_go plain -ldflags='-s -w'
	check_go_names ./plain
	check_go_stacks ./plain
	build_go pie -buildmode=pie -ldflags='-s -w -linkmode=internal'
	check_go_names ./pie
	build_go external -buildmode=pie -ldflags='-w' "${GO_CALLBACKS[@]}"
	check_go_foreign ./external
	check_go_copy ./external
	check_go_callbacks ./external
	check_go_callbacks_plain ./external
	check_go_fault ./external
	strip external
	check_go_names ./external
}

@test "Go 1.18" { check_version 1.18; }
@test "Go 1.20" { check_version 1.20; }
@test "Go 1.21" { check_version 1.21; }
@test "Go 1.24" { check_version 1.24; }
@test "Go 1.26" { check_version 1.26; }

@test "Go in a shared library has its goroutines' callers" {
	need_command go
	cat >export.go <<-'END'
		package main
		import "C"
		//export run
		func run() { main() }
	END
	cp "$GO_SOURCES/goroutines.go" .
	GO_SOURCES=$PWD build_go libgo.so -buildmode=c-shared "$PWD/export.go"
	cc -o program -x c - -L. -lgo -Wl,-rpath,"$PWD" <<<'void run(void); int main(void) { run(); }'
	mount_for_stacks "$PERIOD" 0/kernel=0 inline_frames=1
	profile ./program grow 600
	stacks_match 98 "$GO_GROWING" 'runtime\.copystack'
}

# guest_matches NAME LEAST PATTERN [AMONG]: as stacks_match, for a profile that the guest has shown.
guest_matches() {
	mkdir -p shown/profile
	sed -n "s/^@ $1 //p" log >shown/profile/folded
	MNT=shown stacks_match "${@:2}"
}

@test "arm64: Go, stripped or with cgo, and assembly without rules in a large file" {
	need_command qemu-system-aarch64
	need_command aarch64-linux-gnu-gcc
	need_command go
	mkdir programs
	GOARCH=arm64 CGO_ENABLED=1 CC=aarch64-linux-gnu-gcc build_go programs/goroutines \
		-ldflags='-w -extldflags=-static' "$GO_SOURCES/goroutines_cgo.go"
	GOARCH=arm64 CGO_ENABLED=0 build_go programs/stripped -ldflags='-s -w'
	aarch64-linux-gnu-gcc -O1 -static -o programs/bare -x c - <<-'END'
		void outer(long);
		__asm__(".text; outer: stp x29, x30, [sp, -16]!; mov x29, sp; bl leaf; ldp x29, x30, [sp], 16; ret;"
			"leaf: subs x0, x0, 1; b.ne leaf; ret");
		__attribute__((noinline)) void caller(void) { for (int i = 0; i < 20; i++) outer(500000); }
		int main(void) { caller(); return 0; }
	END
	GUEST_FILES=$PWD/programs "$ROOT/tests/guest/run" arm64 "$ROOT/tests/guest/arm64-go.sh" >log
	guest_matches compute 60 "$GO_MAIN;main\.compute;main\.twice;main\.mix"
	guest_matches allocate 98 '^runtime\.(goexit|mstart|mcall|morestack|rt0_go)(;|$)'
	guest_matches trace 99 "$GO_MAIN;main\.trace;runtime\.Callers;.*runtime\.systemstack" 'runtime\.callers\.func1'
	guest_matches clock 98 "$GO_MAIN;main\.clock;time\.Now" 'time\.Now'
	guest_matches grow 98 "$GO_GROWING" 'runtime\.copystack'
	guest_matches foreign 100 "$GO_MAIN;main\.foreign;main\._Cfunc_c_outer[^;]*;.*;c_outer;c_inner" 'c_inner'
	guest_matches bare 100 '^_start;.*;main;caller;outer;leaf$' 'leaf$'
}
