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

# shellcheck disable=SC2034 # for the tests
GO_CALLBACKS=("$GO_SOURCES"/goroutines_{cgo,callback,caller}.go)
GO_TO_C='main\._Cfunc_c_calls_back[^;]*;(runtime\.cgocall[^;]*;)+'
GO_FROM_C='exported;crosscall2;runtime\.cgocallback;(runtime\.cgocallbackg[^;]*;)+_cgoexp[^;]*;main\.exported'

# check_go_callbacks PROGRAM: with BPF. One of the C functions has data in its frame pointer.
check_go_callbacks() {
	local c='c_calls_back;c_bare'
	local through="${GO_TO_C}runtime\.asmcgocall;(_cgo_[^;]*;)?$c;$GO_FROM_C"

	profile "$1" callback 100
	stacks_match 95 "$GO_MAIN;[^;]*;$through;main\.compute" 'main\.compute'
	profile "$1" nested 400
	stacks_match 95 "$GO_MAIN;[^;]*;$through;([^;]*;)?$through;main\.compute" 'main\.compute'
	stacks_match 95 "$GO_MAIN;[^;]*;$through;main\.trace" 'runtime\.callers\.func1'
	stacks_match 95 "$GO_MAIN;[^;]*;$through;main\.clock" 'main\.clock'
	profile "$1" thread 100
	stacks_match 95 "^[^;]*clone3?;start_thread;c_thread;$c;$GO_FROM_C" 'main\.compute'
}

# check_go_callbacks_plain PROGRAM: without BPF, where the C code's stack is not copied.
check_go_callbacks_plain() {
	configure backtrace_bytes=16384
	profile "$1" callback 100
	stacks_match 95 "$GO_MAIN;[^;]*;$GO_TO_C\[unknown\];c_bare;$GO_FROM_C" 'main\.compute'
	profile "$1" thread 100
	stacks_match 95 "^\[cut\];c_bare;$GO_FROM_C" 'main\.compute'
	profile "$1" framed 100
	stacks_match 95 "$GO_MAIN;.*;runtime\.asmcgocall;(_cgo_[^;]*;)?c_framed;$GO_FROM_C" 'main\.compute'
	# The frame pointer that C has saved goes stale if the callback moves the goroutine's stack.
	configure backtrace_bytes=auto backtrace_mode=fp
	profile "$1" framed 100
	stacks_match 95 "^\[cut\];runtime\.asmcgocall;(_cgo_[^;]*;)?c_framed;exported;" 'main\.compute'
	configure backtrace_mode=auto
}

# check_go_fault PROGRAM: with BPF, in the handler and in the panic that it starts.
check_go_fault() {
	local load="$GO_MAIN;main\.fault;main\.survive;main\.load"

	profile "$1" fault 1000
	stacks_match 95 "$load;runtime\.sigpanic;" 'runtime\.gopanic'
	stacks_match 90 "$load;" '__restore_rt|runtime\.sig(return|tramp)'
}
