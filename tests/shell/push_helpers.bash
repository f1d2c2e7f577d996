# What the tests of opfs push share. Load it after helpers.

MOCK=$ROOT/tests/shell/ingest_mock.py

setup() {
	common_setup
	need_root
	need_command python3
	unset OPFS_TOKEN
}

# start_mock [ARGUMENT...]: sets URL.
start_mock() {
	touch requests stored
	spawn python3 "$MOCK" "$@"
	wait_for test -s port
	[[ -e down ]] || wait_for test -e listening
	# shellcheck disable=SC2034 # for the tests
	URL=http://127.0.0.1:$(<port)
}

# start_push ARGUMENT...: pushes every page fault of a process that keeps faulting. Sets PUSH, TARGET.
start_push() {
	spawn "$WORKLOADS/faulter" 1000000 2000 10
	push_process "$PID" "$@"
}

# push_process PID ARGUMENT...: the same for a process of the test's own.
push_process() {
	TARGET=$1
	spawn "$OPFS" push -p "$TARGET" -e page-faults -c 1 --depth 0 -i 0.1 --metrics push.prom "${@:2}" 2>log
	PUSH=$PID
}

# finish_push STATUS: ends the run by ending its target.
finish_push() {
	local status=0

	end_process "$TARGET"
	reap "$PUSH" || status=$?
	cat log
	assert_eq "$status" "$1"
}

# metric NAME: its value in the metrics file; NAME is the start of a line, after oprofilefs_.
metric() {
	awk -v name="oprofilefs_$1" 'index($0, name) == 1 { print $NF }' push.prom
}

fate() {
	metric "push_profiles_total{result=\"$1\"}"
}

# answered ANSWER N: the mock has given this answer at least N times.
answered() {
	(($(grep -c "^$1" requests) >= $2))
}

# stored_samples PATTERN: in the rows that the server has kept, and that match.
stored_samples() {
	grep -P -- "$1" stored | awk -F '\t' '{ sum += $5 } END { print sum + 0 }'
}

# push_command OPTION... -- COMMAND...: pushes each page fault of a command, from its exec to its end.
push_command() {
	local options=()

	while [[ $1 != -- ]]; do
		options+=("$1")
		shift
	done
	spawn_held "${@:2}"
	TARGET=$PID
	spawn "$OPFS" push -p "$TARGET" --set start_on_exec=1 -e page-faults -c 1 --timeout 60 \
		--metrics push.prom "${options[@]}" "$URL" 2>log
	PUSH=$PID
	wait_for grep -q profiling log
	release "$TARGET"
	reap "$TARGET"
}

# Every fault that the kernel counted reached the server once, in intervals that join up.
nothing_missed_or_repeated() {
	assert_between "$(metric events_total)" 1 1e9
	assert_eq "$(awk -F '\t' '$1 == 200 { sum += $5 } END { print sum }' requests)" "$(metric events_total)"
	assert_eq "$(stored_samples .)" "$(metric events_total)"
	assert_eq "$(grep -c ^200 requests)" "$(fate sent)"
	awk -F '\t' '$1 == 200 { if (seen[$6]++ || (until && $3 != until)) exit 1; until = $4 }' requests
}
