# The daemon with too few descriptors, and beside filesystems that do not answer.

load helpers

teardown() {
	rm -f "${WORK-/nonexistent}/gate"
	common_teardown
}

has_no_events() {
	[[ -z $(open_events) ]]
}

# Shows split as $WORK/stalled/program.
mount_stallfs() {
	need_root
	mkdir stalled
	spawn "$BUILD/tests/faults/stallfs" "$WORKLOADS/split" "$WORK/gate" stalled >held
	wait_for test -x stalled/program
	cat stalled/program >/dev/null
}

# stall [PID]: from now on it answers only that process.
stall() {
	echo "${1:--1}" >gate.new
	mv gate.new gate
}

has_jobs() {
	(($(cat "/proc/$DAEMON"/task/*/comm | grep -cx job) == $1))
}

# Every kind of request is answered, and other programs keep their names.
still_serves() {
	"$WORKLOADS/split" 100
	configure dump=1 enable=0
	[[ -s held ]]
	assert_contains "$(get profile/folded)" 'main;hot '
	samples >text
	grep -q $'/stalled/program\t\\[unknown\\]' text
	books_balance
	configure reset=1
}

@test "out of descriptors, a start names the limit and leaves nothing open" {
	mount_fs
	for n in 0 1 2; do
		counter "$n" page-faults 100
	done
	configure "pids=$$"
	local idle limit
	idle=$(find "/proc/$DAEMON/fd" -mindepth 1 | wc -l)
	for ((limit = idle; ; limit++)); do
		prlimit --pid "$DAEMON" "--nofile=$limit:"
		echo 1 2>/dev/null >"$MNT/enable" && break
		assert_contains "$(get error)" "ulimit -n), now $limit"
		holds enable 0
		wait_for has_no_events
	done
	assert_between "$limit" "$idle + 3" 10000
	configure enable=0
	books_balance
}

@test "descriptors that run out during a run cost names, and the summary names the limit" {
	mount_fs
	counter 0 cpu-clock 999hz
	spawn_held "$WORKLOADS/split" 200
	configure "pids=$PID" enable=1
	prlimit --pid "$DAEMON" --nofile=3:
	release "$PID"
	reap "$PID"
	configure enable=0
	assert_between "$(samples | wc -l)" 150 1000
	books_balance
	assert_contains "$(get summary)" 'ulimit -n'
	# LeakSanitizer needs some at the exit.
	prlimit --pid "$DAEMON" --nofile=1024:
}

@test "a program that was running before its filesystem stalled hangs nothing" {
	mount_stallfs
	mount_fs
	counter 0 cpu-clock 999hz
	spawn stalled/program 100000
	wait_for runs "$PID" program
	wait_for grep -q 'libc\.so' "/proc/$PID/maps"
	stall "$PID"
	configure "pids=$$" backtrace_depth=16
	echo "$PID" >>"$MNT/pids"
	configure enable=1
	wait_for has_samples 100
	still_serves
}

@test "a program that starts from a filesystem that answers nobody else hangs nothing" {
	mount_stallfs
	mount_fs
	counter 0 cpu-clock 999hz
	configure "pids=$$" backtrace_depth=16 enable=1
	spawn_held stalled/program 200
	stall "$PID"
	release "$PID"
	reap "$PID"
	still_serves
}

@test "a filesystem that stalls once its file is pinned holds up no reset and no new worker" {
	mount_stallfs
	mount_fs
	counter 0 cpu-clock 999hz
	profile stalled/program 100
	assert_share hot "$(user_share hot)" 60 20
	stall
	mkdir "$MNT/instances/other"
	within other counter 0 page-faults 1
	within other profile "$WORKLOADS/faulter" 1000 0
	assert_between "$(within other self_share touch)" 50 100
	configure reset=1
	counter 0 cpu-clock 999hz
	profile "$WORKLOADS/split" 100
	assert_share hot "$(user_share hot)" 60 20
}

@test "a layer of an overlay that stalls once its file is pinned holds up no sample" {
	mount_stallfs
	mkdir empty merged
	mount -t overlay -o lowerdir=stalled:empty,xino=on none merged || skip "needs overlayfs"
	mount_fs
	counter 0 cpu-clock 999hz
	configure "pids=$$" enable=1
	spawn merged/program 100000
	wait_for grep -q ' hot$' "$MNT/profile/top"
	spawn_held merged/program 200
	stall "$PID"
	release "$PID"
	reap "$PID"
	timeout 20 sh -c "echo 1 >'$MNT/dump' && echo 0 >'$MNT/enable'"
	rm gate
	samples | awk -F '\t' -v pid="$PID" '$4 == pid && $10 == "hot"' | grep -q .
}

@test "a uprobe on a stalled filesystem holds up no other request" {
	mount_stallfs
	mount_fs
	stall
	spawn sh -c "echo uprobe:$WORK/stalled/program:hot >$MNT/1/event"
	wait_for test -s held
	local writer=$PID
	mkdir "$MNT/instances/other"
	within other counter 0 cpu-clock 999hz
	within other profile "$WORKLOADS/split" 50
	assert_share hot "$(within other user_share hot)" 60 30
	rm gate
	reap "$writer"
	holds 1/event "uprobe:$WORK/stalled/program:hot"
}

@test "a writer that waits for a stalled filesystem dies when killed, and outlasts a handled signal" {
	mount_stallfs
	mount_fs
	stall
	local event=uprobe:$WORK/stalled/program:hot writers=() n
	for n in 1 2 3; do
		spawn bash -c "trap : USR1; echo $event >$MNT/$n/event"
		writers[n]=$PID
	done
	wait_for has_jobs 3
	# The kernel tells the daemon of a request's first signal only.
	kill -USR1 "${writers[1]}" "${writers[2]}"
	sleep 0.2
	end_process "${writers[2]}" KILL
	end_process "${writers[3]}" TERM
	# Had either lasted until its grace ran out, the first would have failed by now.
	rm gate
	reap "${writers[1]}"
	holds 1/event "$event"
	holds 2/event 0
	holds 3/event 0
}

# bats test_tags=alone
@test "the daemon samples its own every switch and fault while it is read" {
	mount_fs
	counter 0 context-switches 1
	counter 1 page-faults 1
	counter 2 cpu-clock 10000hz
	configure "pids=$DAEMON" backtrace_depth=64 enable=1
	spawn cat "$MNT/buffer" >text
	for _ in 1 2 3; do
		cat "$MNT"/[012]/profile/{top,pprof} >/dev/null
		configure dump=1 rotate=1
	done
	configure enable=0
	reap "$PID"
	grep -q $'/fs/oprofilefs\t[a-z]' text
	books_balance
}
