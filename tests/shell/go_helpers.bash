# What the tests of Go share. Load it after helpers and stack_helpers. GO is the compiler to use.

GO_SOURCES=${BASH_SOURCE[0]%/*}/../workloads
GO_MAIN='^runtime\.goexit;runtime\.main;main\.main'
# From a signal handler only frame pointers lead on, and morestack keeps none.
GO_GROWING='^runtime\.goexit;main\.grow\.func1;(main\.descend;)+runtime\.morestack|runtime\.sigtramp'

# build_go NAME [ARGUMENT...]: goroutines.go, after any flags and further sources.
build_go() {
	GOCACHE=${XDG_CACHE_HOME:-$HOME/.cache}/oprofilefs-tests/go-build GO111MODULE=off GOFLAGS='' \
		"${GO:-go}" build -o "$1" "${@:2}" "$GO_SOURCES/goroutines.go"
}

check_go_names() {
	local name

	profile "$1" compute 100
	stacks_match 60 "$GO_MAIN;main\.compute;main\.twice;main\.mix"
	for name in mix twice compute; do
		grep -F "goroutines.go:$(grep -n "the line of $name" "$GO_SOURCES/goroutines.go" | cut -d : -f 1)" \
			"$MNT/profile/lines"
	done
}

# check_go_stacks PROGRAM: at each of the runtime's stack switches.
check_go_stacks() {
	profile "$1" allocate 400
	stacks_match 98 '^runtime\.(goexit|mstart|mcall|morestack|rt0_go)(;|$)'
	profile "$1" trace 100
	stacks_match 99 "$GO_MAIN;main\.trace;runtime\.Callers;runtime\.callers;runtime\.systemstack" \
		'runtime\.callers\.func1'
	profile "$1" grow 100
	stacks_match 98 '(^\[cut\]|^runtime\.goexit;main\.grow.*|;main\.main;.*);runtime\.morestack' 'runtime\.copystack'
	profile "$1" clock 100
	stacks_match 98 "$GO_MAIN;main\.clock;time\.Now" 'time\.Now'
}

check_go_foreign() {
	profile "$1" foreign 100
	stacks_match 100 "$GO_MAIN;main\.foreign;main\._Cfunc_c_outer[^;]*;.*;c_outer;c_inner" 'c_inner'
}

# check_go_copy PROGRAM: where no frame pointer leads back, from the first sample on.
check_go_copy() {
	profile "$1" clobber 100
	stacks_match 100 "$GO_MAIN;main\.clobber;.*;runtime\.cgocall;runtime\.asmcgocall;" ';c_clobber$'
	profile "$1" grow 200
	stacks_match 98 "$GO_GROWING" 'runtime\.copystack'
}
