# An ordinary user mounts through fusermount3, and profiles their own processes.
# shellcheck disable=SC2034 # mount_fs reads MOUNT_WITH
load helpers

setup() {
	common_setup
	need_command fusermount3
	need_user_profiling
	PARANOID=$(</proc/sys/kernel/perf_event_paranoid)
	allow_user_mounts
	install -d -o "$NOBODY" "$MNT"
	MOUNT_WITH=("${AS_USER[@]}")
}

# Runs a script as the user, in the mount: not even root may enter it.
user() {
	# shellcheck disable=SC2016 # for the inner shell
	"${AS_USER[@]}" bash -ec 'cd "$0"; trap "cat error >&2" ERR; eval "$1"' "$MNT" "$1"
}

# user_profile EVENT COUNT COMMAND: as `profile`.
user_profile() {
	user "echo $1 >0/event; echo $2 >0/count; echo 1 >0/enabled; echo 1 >start_on_exec
		(echo \$BASHPID >pids; echo 1 >enable; exec $3)
		echo 0 >enable"
}

# A neighbour that often preempts the program adds kernel time to it, of which a user gets no samples.
# bats test_tags=alone
@test "a user profiles their own program, with names, and unmounts" {
	mount_fs
	user_profile cpu-clock 999hz "$WORKLOADS/split 500"
	user 'cat profile/top' >top
	assert_share hot "$(user_share hot top)" 60 3
	assert_sampled '.*' "$(user 'grep -vc "^#" buffer')" 500 5%
	"${AS_USER[@]}" fusermount3 -u "$MNT"
	reap "$DAEMON"
}

@test "a user's counts are exact, and SIGTERM removes their mount" {
	mount_fs
	user_profile "$(writer_event)" 1 "$WORKLOADS/writer 4 20000"
	assert_eq "$(user 'cat 0/value; grep -vc "^#" buffer' | xargs)" "20000 20000"
	unmount_fs
	run -1 grep " $MNT " /proc/self/mountinfo
}

@test "what a user may not see is refused, with the reason" {
	((PARANOID == 2)) || skip "perf_event_paranoid allows users more than is usual"
	mount_fs
	assert_eq "$(user 'cat 0/kernel')" 0
	run ! user 'echo cpu-clock >0/event; echo 1 >0/enabled; echo 1 >enable'
	assert_contains "$output" perf_event_paranoid
	run ! user "echo $$ >pids; echo 1 >enable"
	assert_contains "$output" "$$"
	run ! user 'echo $$ >pids; echo 1 >0/kernel; echo 1 >enable'
	assert_contains "$output" perf_event_paranoid
}

@test "with ulimit -l 0, it works with the rings that it can have" {
	# The kernel's own allowance is for each user, and the tests beside this one use up nobody's.
	AS_USER=(setpriv --reuid=daemon --regid=daemon --clear-groups)
	chown daemon "$MNT"
	MOUNT_WITH=(prlimit --memlock=0 "${AS_USER[@]}")
	mount_fs
	user 'echo 32 >backtrace_depth'
	user_profile cpu-clock 999hz "$WORKLOADS/split 200"
	assert_contains "$(user 'cat profile/folded')" 'main;hot '

	run ! user 'echo 10000 >cpu_buffer_size; echo $$ >pids; echo 1 >enable'
	assert_contains "$output" 'ulimit -l'
}

@test "other users cannot enter root's mount" {
	unset MOUNT_WITH
	chown 0 "$MNT"
	mount_fs
	for command in 'cat buffer' 'cat snapshot' 'cat profile/top' 'cat 0/event' 'echo 1 >0/enabled'; do
		run ! user "$command"
		assert_contains "$output" "Permission denied"
	done
}
