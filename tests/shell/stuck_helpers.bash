# What the tests of `stacks` share. Load it after helpers. They read the file ./shown.

# get_stuck COMMAND...: starts it, and waits until it says "ready". Sets PID.
get_stuck() {
	spawn "$@" >stuck.out
	wait_for grep -qs ready stuck.out
}

# look_until COUNT PATTERN [COMMAND...]: reads the stacks of $PID until that many lines match.
look_until() {
	wait_for has_lines "$@" || fail "$(<shown)"
}

has_lines() {
	if (($# > 2)); then "${@:3}"; else "$OPFS" stacks -p "$PID"; fi >shown &&
		(($(grep -cE -e "$2" shown) == $1))
}

# heading_of NAME: what a thread is said to be doing.
heading_of() {
	sed -n "s/^pid [0-9]* tid [0-9]* $1: //p" shown
}

tid_of() {
	awk -v name="$1:" '$1 == "pid" && $5 == name { print $4 }' shown
}

# frames_of NAME [PATTERN]: the frames of the first thread of that name, joined by semicolons.
frames_of() {
	awk -v RS= -v name=" $1: " 'index($0, name) { print; exit }' shown | sed -n 's/^    //p' |
		grep -E -e "${2-}" | paste -sd ';'
}

# line_of COMMENT: FILE:LINE of the line of stuck.c that has this comment.
line_of() {
	echo "stuck.c:$(grep -nF "/* $1 */" "$ROOT/tests/workloads/stuck.c" | cut -d : -f 1)"
}

# is_a_ring COUNT: each of that many tellers waits for the next, at the right lines.
is_a_ring() {
	local i

	for ((i = 0; i < $1; i++)); do
		assert_eq "$(heading_of "w$i")" \
			"blocked in futex, on a mutex held by tid $(tid_of "w$(((i + 1) % $1))") (deadlock)"
		assert_eq "$(frames_of "w$i" 'stuck\.c|cut')" \
			"take $(line_of 'in take');transfer $(line_of 'in transfer');teller $(line_of 'in teller')"
	done
	assert_eq "$(heading_of late0)" \
		"blocked in futex, on a mutex held by tid $(tid_of w0) (behind a deadlock)"
}
