# The event off-cpu: waits, weighted by how long they took.
load helpers

setup() {
	common_setup
	mount_fs
	counter 0 off-cpu
	configure backtrace_depth=64
}

is_asleep() {
	runs "$1" sleep && [[ $(cut -d' ' -f3 "/proc/$1/stat") == S ]]
}

# profile_sleeper: sets long and short to the microseconds that its sleeps took, and running to those
# in which it was on a CPU. Those may be part of the sleeps, but not of any wait.
profile_sleeper() {
	counter 1 cpu-clock 0
	profile "$WORKLOADS/sleeper" >took
	read -r long short <took
	running=$(($(get 1/value) / 1000))
}

@test "3 long sleeps and 50 short ones are weighted by their time, not their number" {
	profile_sleeper
	assert_within "$(folded_sum ';main;long_naps;')" "$long - $running" 2% "$long"
	assert_within "$(folded_sum ';main;short_naps;')" "$short - $running" 5% "$short"
	assert_within "$(folded_sum .)" "$(get 0/value) / 1000" 1%
	# However busy the machine, this much of it was spent asleep; more if a hypervisor woke it late.
	read -r _ asleep < <(part_times long_naps)
	assert_within "$(($(folded_sum ';long_naps;') - $(folded_sum ';long_naps;.*runnable')))" \
		"300000 - $running" 10% "$asleep / 1000"
	books_balance
}

@test "waiting for a CPU is told apart from being blocked" {
	spawn taskset -c 0 "$WORKLOADS/split" 60000
	profile taskset -c 0 "$WORKLOADS/split" 300
	runnable=$(folded_sum ';main;(hot|warm|cold);.*\[runnable\] ')
	assert_between "$runnable" 100000 1e9
	assert_between "$(($(folded_sum .) - $(folded_sum '\[runnable\] ')))" 0 "$runnable / 4"
}

@test "the wait for a CPU that follows a wake-up is runnable too" {
	if ! grep -q '^sched:sched_wakeup	' "$MNT/events" ||
		[[ $(readlink /proc/self/ns/pid) != 'pid:[4026531836]' ]]; then
		skip "needs the scheduler's tracepoints, and the first pid namespace"
	fi
	spawn taskset -c 0 "$WORKLOADS/split" 60000
	profile taskset -c 0 chrt --batch 0 "$WORKLOADS/sleeper" >/dev/null
	assert_between "$(folded_sum 'short_naps;.*nanosleep.*\[runnable\] ')" 1000 1e9
}

@test "a wait that outlasts a rotation, or the run, is split there and not lost" {
	start_profile sleep 600
	wait_for is_asleep "$PID"
	sleep 0.2
	configure rotate=1
	sleep 0.1
	configure enable=0
	before=$(folded_sum nanosleep "$MNT/previous/folded")
	assert_between "$before" 200000 1e9
	assert_between "$(folded_sum nanosleep)" 100000 1e9
	assert_within "$(($(folded_sum .) + $(folded_sum . "$MNT/previous/folded")))" "$(get 0/value) / 1000" 1%
	books_balance
}

@test "a thread that sleeps through the run has its stack and all of the time, while it runs too" {
	spawn sleep 600
	wait_for is_asleep "$PID"
	configure "pids=$PID" enable=1
	sleep 0.3
	wait_for grep -q nanosleep "$MNT/profile/folded"
	configure enable=0
	assert_between "$(folded_sum nanosleep)" 300000 1e9
	assert_eq "$(folded_sum nanosleep)" "$(folded_sum .)"
	run -1 grep -E '^# No stack' "$MNT/profile/top"
	books_balance
}

@test "a process that has exited is not waiting, also in a cgroup" {
	make_cgroup
	configure "cgroup=$CGROUP_PATH" enable=1
	start=$EPOCHREALTIME
	(in_cgroup "$CGROUP" sleep 0.1)
	lived=$((${EPOCHREALTIME/[.,]/} - ${start/[.,]/}))
	sleep 0.5
	configure enable=0
	# The timer of a sleep starts a little before the thread leaves its CPU.
	assert_between "$(folded_sum '^sleep;')" 98000 "$lived"
}

@test "with a count of 0 it sums the time and keeps no samples" {
	configure 0/count=0
	profile_sleeper
	assert_between "$(get 0/value)" "($long + $short - $running) * 970" 1e12
	assert_eq "$(samples)" ""
}

@test "with kernel 0, stacks have the user's functions and one [kernel] frame" {
	configure 0/kernel=0
	profile_sleeper
	assert_within "$(folded_sum ';long_naps;.*;\[kernel\][ ;]')" "$long - $running" 2% "$long"
	run -1 grep schedule "$MNT/profile/folded"
}

@test "what it cannot measure is refused" {
	configure cpus=0
	refused enable 1 "write all to cpus"
	configure cpus=all
	counter 1 off-cpu
	refused enable 1 "only one"
}
