# Attaching to many threads, and to threads that are being born: each is counted, once.
# shellcheck disable=SC2034 # mount_fs reads MOUNT_WITH
load helpers
load thread_helpers

# in_mount SCRIPT: as whoever mounted, since not even root may enter a user's mount.
in_mount() {
	# shellcheck disable=SC2016 # for the inner shell
	"${RUN_AS[@]}" bash -ec 'cd "$0"; trap "cat error >&2" ERR; eval "$1"' "$MNT" "$1"
}

# counts_churn MODE COUNT [ARGUMENT...]: every task that lives at the end must have its two writes
# counted.
counts_churn() {
	start_watched churn "$1" "${@:3}"
	sleep 0.05
	in_mount "echo $EVENT >0/event; echo $2 >0/count; echo 1 >0/enabled; echo $PID >pids
		echo 1 >enable"
	# A task that is born just then may start late, as docs/files.md says.
	in_mount 'for _ in 1 2 3; do echo 1 >dump; done'
	go
	in_mount 'echo 0 >enable; cat summary' >summary
	[[ $(<summary) != *"kept appearing"* ]] || fail "$(<summary)"
	assert_between "$(wc -l <printed)" 1 100000
	assert_eq "$1 $(in_mount 'cat 0/value')" "$1 $((2 * $(wc -l <printed)))"
	(($2 == 0)) && return
	in_mount 'cat buffer' >seen
	assert_eq "$(grep -v "^#" seen | cut -f 5 | sort | uniq -c |
		awk '$1 == 2' | wc -l)" "$(wc -l <printed)" || fail "$1: $(head -n 20 seen summary)"
}

counts_all_churn() {
	for mode in threads relay processes; do
		counts_churn "$mode" 1
		counts_churn "$mode" 0
	done
}

@test "tasks that keep being born are each counted once" {
	mount_fs
	counts_all_churn
}

@test "the same holds for a user, who cannot watch forks on whole CPUs" {
	need_command fusermount3
	need_user_profiling
	mount_as_user
	RUN_AS=("${AS_USER[@]}")
	counts_all_churn
}

@test "the same holds when the events fill several descriptor tables" {
	MOUNT_WITH=(prlimit "--nofile=$((128 * $(nproc --all)))")
	mount_fs
	counts_all_churn
}

@test "the child of a slow fork that is under way as the run starts is counted" {
	mount_fs
	for _ in {1..12}; do
		counts_churn processes 0 5000 5000 30000
	done
}

@test "300 threads are counted under a limit of fewer descriptors, which are all given back" {
	(($(nproc --all) <= 16)) || skip "the rings alone take too many descriptors"
	counts_crowd 300 256
}

@test "a run that only counts opens each event once a thread, not on every CPU" {
	mount_fs
	start_watched crowd 100 10
	wait_for has_threads 101
	counter 0 "$EVENT" 0
	counter 1 page-faults 0
	counter 2 task-clock 0
	configure "pids=$PID" enable=1
	# A fourth tells when the thread has gone, and each CPU has a ring.
	assert_between "$(open_events | wc -l)" "4 * 101" "4 * 101 + $(nproc --all)"
	go
	wait_for holds enable 0
	holds 0/value 1000
}

@test "a run that only counts keeps to cpus" {
	need_cpus_0_and_1
	mount_fs
	watch_writer 0 0
	configure cpus=1
	profile sh -c "taskset -c 0 '$WORKLOADS/writer' 1 100; taskset -c 1 '$WORKLOADS/writer' 1 20"
	holds 0/value 20
}
