# For the views, live and saved. They are tested on page faults, whose counts are exact.

# build_phases [NAME]: compiles ./phases.c, a copy that a test may change, into ./NAME.
build_phases() {
	[[ -e phases.c ]] || cp "$ROOT/tests/workloads/phases.c" .
	cc -O0 -g -fno-omit-frame-pointer -D_GNU_SOURCE "-I$ROOT" -pthread -o "${1:-phases}" phases.c
}

fault_phases() {
	counter 0 page-faults 1
	configure backtrace_depth=32 backtrace_mode=fp cpu_buffer_size=4096 0/precise=1
	profile "${1:-./phases}" faults
}

# outline FILE: the samples and the indented function of each row of `tree` or `callers`.
outline() {
	awk '/^# self%/ { at = index($0, "symbol") } !/^#/ { print $3 " " substr($0, at) }' "$1"
}

# line_shares FILE PATTERN: self% and total% of the first such line of `source`.
line_shares() {
	awk -v part="$2" 'index($0, part) { print $1, $2; exit }' "$1"
}

# peak_of FILE: the range of time that a `timeline` names as its peak.
peak_of() {
	sed -n 's/^# Peak: time=\([^ ]*\) .*/\1/p' "$1"
}
