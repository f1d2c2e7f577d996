# Mounting and ending: the daemon leaves no process, event or mount behind.
load helpers

is_mounted() {
	grep -q " $MNT " /proc/self/mountinfo
}

# Starts a run with named stacks, so that all that the daemon ever starts is going. Sets FAMILY.
start_busy_run() {
	spawn "$WORKLOADS/split" 60000
	counter 0 cpu-clock
	configure backtrace_depth=8 "pids=$PID" enable=1
	wait_for grep -q 'main;hot' "$MNT/snapshot"
	mapfile -t FAMILY < <(echo "$DAEMON" && pgrep -P "$DAEMON")
}

# Events belong to descriptors, so they end with the processes.
nothing_is_left() {
	local pid

	for pid in "${FAMILY[@]}"; do
		wait_for has_ended "$pid"
	done
	run ! is_mounted
}

@test "mounting makes the directory, and returns once the mount answers" {
	need_root
	MNT=$WORK/new/place
	# The daemon must let go of this pipe, too.
	assert_eq "$("$OPROFILEFS" "$MNT" 2>&1 3>&-)" ""
	DAEMON=$(pgrep --ns $$ --nslist mnt -nx oprofilefs)
	SPAWNED+=("$DAEMON")
	holds enable 0
	umount "$MNT"
	wait_for has_ended "$DAEMON"
}

@test "a mount that cannot be made fails with the cause" {
	need_root
	touch file
	run ! "$OPROFILEFS" file/below
	assert_contains "$output" "Not a directory"
	run ! "$OPROFILEFS" -o nonsense "$MNT"
	assert_contains "$output" nonsense
	run ! "$OPROFILEFS"
	assert_contains "${output,,}" usage
	run ! is_mounted
}

@test "SIGTERM during a run gives the reader its end of file, and leaves nothing" {
	mount_fs
	start_busy_run
	spawn cat "$MNT/buffer" >seen
	wait_for grep -q hot seen
	unmount_fs
	reap "$PID"
	assert_eq "$(tail -c 1 seen)" ""
	nothing_is_left
}

@test "umount during a run leaves nothing" {
	mount_fs
	start_busy_run
	umount "$MNT"
	nothing_is_left
	reap "$DAEMON"
}

@test "a stopped run holds no event" {
	mount_fs
	start_busy_run
	test -n "$(open_events)"
	configure enable=0
	assert_eq "$(open_events)" ""
	run -1 grep perf_event "/proc/$DAEMON/maps"
}

@test "after SIGKILL no worker is left, and mounting over the dead mount works" {
	mount_fs
	start_busy_run
	end_process "$DAEMON"
	run ! cat "$MNT/enable"
	mount_fs
	holds enable 0
	unmount_fs
	nothing_is_left
}

@test "the daemon lasts as long as its last mount" {
	mount_fs
	mkdir bound
	mount --bind "$MNT/0" bound
	umount "$MNT"
	assert_eq "$(<bound/count)" auto
	umount bound
	wait_for has_ended "$DAEMON"
	reap "$DAEMON"
}

@test "a path into the daemon's own mount does not hang it" {
	mount_fs
	run ! configure "cgroup=$MNT/0" 0/enabled=1 enable=1
	run ! configure cgroup=all "0/event=uprobe:$MNT/README:main" 0/enabled=1 enable=1
	holds enable 0
}

@test "the daemon can profile itself" {
	mount_fs
	counter 0 cpu-clock 9999hz
	configure backtrace_depth=8 "pids=$DAEMON" enable=1
	wait_for grep -q "	$DAEMON	" "$MNT/snapshot"
	configure enable=0
	books_balance
}
