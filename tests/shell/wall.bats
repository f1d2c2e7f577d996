# The event wall, and what it shares with off-cpu: who waits, for what, and which stacks are taken.
load helpers

setup() {
	common_setup
	need_root
	mount_fs
	counter 0 wall
	configure backtrace_depth=64
}

# self_of SYMBOL STATE [FILE]: that row's self% in top, or 0.
self_of() {
	awk -v symbol="$1" -v state="$2" '$4 == state && $6 == symbol { self = $1 + 0 } END { print self + 0 }' \
		"${3:-$MNT/profile/top}"
}

has_threads() {
	(($(grep -lE '^State:.S' /proc/"$1"/task/*/status | wc -l) == $2))
}

@test "a service that is attached in mid-wait has every thread's time, by who waits for what" {
	spawn "$WORKLOADS/waiter" service 600 >/dev/null
	wait_for has_threads "$PID" 4
	configure "pids=$PID" children=none duration=1 enable=1
	wait_for holds enable 0
	local elapsed=$(($(get 0/value) / 4000)) thread margin

	assert_between "$elapsed" 1000000 1e7
	for thread in waiter locker reader parent; do
		assert_within "$(folded_sum "^$thread;")" "$elapsed" 2
	done
	# A run that ends late has more of one of the two, and so does a wake-up that waits for a CPU.
	margin=$((20000 + $(folded_sum '^waiter;.*\[runnable\] ')))
	((margin <= 150000)) || margin=150000
	assert_within "$(folded_sum ';call_db;')" 790000 "$margin" "$elapsed - 210000"
	assert_within "$(folded_sum ';call_cache;')" 210000 "$margin" "$elapsed - 790000"
	assert_within "$(self_of wait_for_lock lock)" 25 0.1
	assert_within "$(self_of wait_for_peer network)" 25 0.1
	assert_within "$(self_of wait_for_child child)" 25 0.1
	assert_between "$(self_of pause_for sleep)" 20 25
	assert_within "$(folded_sum '\[blocked\] ' "$MNT/profile/thread=locker/time=0.2-0.5/folded")" 300000 1
	assert_within "$(folded_sum . "$MNT/profile/function=?blocked?/folded")" "$(folded_sum '\[blocked\] ')" 10
	assert_contains "$(get profile/flamegraph.svg)" '>blocked</text>'

	# Every view gives a wait's self time to the same function.
	local self view
	self=$(self_of wait_for_lock lock)
	for view in tree callers; do
		assert_within "$(awk '$5 == "wait_for_lock" { print $1 + 0 }' "$MNT/profile/$view")" "$self" 0
		assert_eq "$(awk '$5 == "wait_for_lock" { print $1 }' "$MNT/profile/function=wait_for_lock/$view")" 100.00%
	done
	assert_eq "$(awk '$4 == "[kernel]" && $1 + 0 > 10' "$MNT/profile/tree")" ""
	assert_within "$(sed -n 's/^# wait_for_lock in .*: \(.*\)% self.*/\1/p' "$MNT/profile/source")" "$self" 0

	cp "$MNT/profile/pprof" saved.pb.gz
	"$OPFS" report saved.pb.gz >saved.txt
	assert_eq "$(grep -v '^#' saved.txt)" "$(grep -v '^#' "$MNT/profile/top")"
	books_balance

	configure duration=0.1 enable=1
	wait_for holds enable 0
	"$OPFS" diff saved.pb.gz "$MNT/profile/pprof" >diff.txt
	# The four threads' waits have shrunk alike, so they come in any order.
	assert_contains "$(grep -v '^#' diff.txt | head -4)" wait_for_lock
}

@test "running and runnable time add up to the elapsed time, also in a replay" {
	spawn env WORKLOAD_TIMES=/dev/null taskset -c 0 "$WORKLOADS/split" 60000
	"$OPFS" run -q -e wall -o run.folded -o run.data --report top -o top.txt -- taskset -c 0 "$WORKLOADS/split" 200
	local cpu elapsed runnable

	read -r cpu elapsed < <(part_times 'hot|warm|cold')
	runnable=$(folded_sum ';(hot|warm|cold);.*\[runnable\] ' run.folded)
	assert_between "$runnable" 50000 1e9
	assert_within "$(($(folded_sum ';main;(hot|warm|cold)[; ]' run.folded) - runnable))" "$cpu / 1000" 10% "$elapsed / 1000"
	assert_between "$(folded_sum . run.folded)" 1 "$(sed -nE '1s/.* in ([0-9.]+) s.*/\1/p' top.txt) * 1e6 + 1000"

	"$OPFS" report --report folded run.data >replayed.folded
	assert_within "$(folded_sum . replayed.folded)" "$(folded_sum . run.folded)" 1
	assert_within "$(folded_sum 'runnable' replayed.folded)" "$(folded_sum runnable run.folded)" 100
}

# Its neighbour fills the ring while the daemon is stopped. Then it has the CPU, and never switches.
# bats test_tags=alone
@test "a thread whose return was lost counts as running from its next sample" {
	need_cpus_0_and_1
	taskset -apc 0 "$DAEMON" >/dev/null
	taskset -pc 0 "$BASHPID" >/dev/null
	mkfifo first gate quiet
	spawn taskset -c 1 "$WORKLOADS/churn" threads 1 100 <>quiet >/dev/null
	local neighbour=$PID

	spawn taskset -c 1 chrt -f 1 sh -c ': <first; read -r _ <gate; while :; do :; done'
	wait_for runs "$PID" sh
	configure "pids=$PID,$neighbour" backtrace_depth=0 cpu_buffer_size=1 enable=1
	: >first
	sleep 0.05
	stop_process "$DAEMON"
	sleep 0.3
	echo >gate
	sleep 0.02
	kill -CONT "$DAEMON"
	sleep 0.3
	configure enable=0
	assert_between "$(samples_lost)" 1 1e9
	assert_between "$(($(folded_sum '^sh;') - $(folded_sum '^sh;.*\[(blocked|runnable)\] ')))" 150000 1e9
}

assert_brief_waits() {
	counter 0 off-cpu
	profile "$WORKLOADS/waiter" brief 1 >took
	local quick slow stall found

	read -r quick slow stall < <(tail -1 took)
	found=$(folded_sum ';(quick|slow);')
	assert_within "$((100 * $(folded_sum ';slow;') / found))" "100 * $slow / ($quick + $slow)" 10
	assert_within "$(folded_sum ';stall;')" "$stall" 2%
	assert_within "$(folded_sum .)" "$(get 0/value) / 1000" 2
	books_balance
}

# These three tests make storms of context switches, and need every record of their own.
# bats test_tags=alone
@test "where only some stacks are taken, short waits keep their shares and a long one its stack" {
	assert_brief_waits
}

# bats test_tags=no-sanitizer,alone
@test "they do beside another counter too, where every switch has its record" {
	counter 1 page-faults 0
	assert_brief_waits
}

# bats test_tags=alone
@test "a thread whose waits are summed has as much time as one that sleeps, in each interval" {
	local busy folded

	spawn "$WORKLOADS/waiter" brief 600 >/dev/null
	busy=$PID
	wait_for runs "$busy" waiter
	spawn sleep 600
	wait_for runs "$PID" sleep
	configure "pids=$busy,$PID" enable=1
	wait_for grep -q ';slow;' "$MNT/profile/folded"
	configure rotate=1
	wait_for grep -q ';slow;' "$MNT/profile/folded"
	configure enable=0
	# Each line is rounded to a microsecond.
	for folded in "$MNT/previous/folded" "$MNT/profile/folded"; do
		assert_within "$(folded_sum '^waiter;' "$folded")" "$(folded_sum '^sleep;' "$folded")" "$(wc -l <"$folded")"
	done
	books_balance
}

@test "a run has its target's children, lasts as long as they do, and has nobody else" {
	local children

	mkfifo go end
	for children in all none; do
		spawn sh -c 'read -r _ <go; cat end & exit'
		wait_for runs "$PID" sh
		configure "pids=$PID" "children=$children" enable=1
		echo >go
		wait "$PID"
		[[ $children == all ]] || wait_for holds enable 0
		[[ $children == none ]] || wait_for grep -q '^cat;.*blocked' "$MNT/profile/folded"
		[[ $children == none ]] || holds enable 1
		echo >end
		wait_for holds enable 0
		assert_eq "$(sed '/^#/d; s/;.*//' "$MNT/profile/folded" | sort -u | xargs)" \
			"$([[ $children == all ]] && echo cat sh || echo sh)"
	done
}

@test "a thread that calls exec stops counting under its old id" {
	# shellcheck disable=SC2016 # for the inner shell
	profile sh -c '"$0/loader" from-thread "$0/alpha"; sleep 2' "$WORKLOADS"
	assert_between "$(($(folded_sum ';in_loader') - $(folded_sum ';in_loader.*\[runnable\] ')))" 50000 1000000
}

@test "a thread that leaves the cgroup stops counting, whether it runs or waits" {
	local outside busy

	make_cgroup
	outside=$CGROUP
	make_cgroup
	spawn in_cgroup "$CGROUP" sh -c 'while :; do :; done'
	busy=$PID
	spawn in_cgroup "$CGROUP" sleep 1000
	wait_for runs "$PID" sleep
	configure "cgroup=$CGROUP_PATH" enable=1
	wait_for has_samples 20
	echo "$busy" >"$outside/cgroup.procs"
	echo "$PID" >"$outside/cgroup.procs"
	configure rotate=1
	sleep 0.3
	configure enable=0
	assert_between "$(folded_sum '^sleep;' "$MNT/previous/folded")" 1 1e9
	assert_eq "$(folded_sum .)" 0
}

@test "one that comes back counts under the name that it took outside" {
	local outside

	make_cgroup
	outside=$CGROUP
	make_cgroup
	configure "cgroup=$CGROUP_PATH" enable=1
	# shellcheck disable=SC2016 # for the inner shell
	spawn in_cgroup "$CGROUP" sh -c 'echo $$ >"$0/cgroup.procs"; sleep 0.3; printf renamed >/proc/self/comm
		echo $$ >"$1/cgroup.procs"; while :; do :; done' "$outside" "$CGROUP"
	wait_for grep -q '^renamed;' "$MNT/profile/folded"
}

@test "a wait goes on under the name that another thread gives" {
	need_command cc
	echo '#define _GNU_SOURCE
		#include <pthread.h>
		#include <unistd.h>
		static void *rest(void *unused) { return (void *)(long)pause(); }
		int main(void) {
			pthread_t thread;
			pthread_create(&thread, NULL, rest, NULL);
			usleep(100000);
			pthread_setname_np(thread, "named");
			return usleep(500000);
		}' | cc -x c -o pool - -pthread
	profile ./pool
	assert_between "$(folded_sum '^named;')" 450000 1e7
}

@test "with kernel 0 the kind of a wait comes from the C library" {
	spawn "$WORKLOADS/waiter" service 600 >/dev/null
	wait_for has_threads "$PID" 4
	configure 0/kernel=0 "pids=$PID" children=none duration=0.1 enable=1
	wait_for holds enable 0
	assert_within "$(self_of wait_for_lock lock)" 25 1
	assert_within "$(self_of wait_for_peer network)" 25 1
	run -1 grep -E 'do_syscall|el0_svc' "$MNT/profile/folded"
}

@test "without callers, a warning says how to see who waits" {
	profile sleep 0.01
	run -1 grep 'Without callers' "$MNT/profile/top"
	configure backtrace_depth=0
	profile sleep 0.01
	assert_contains "$(get profile/top)" "write 64 to backtrace_depth"
}

@test "what wall cannot measure is refused" {
	counter 1 off-cpu
	refused enable 1 "has wall already"
	configure 1/enabled=0 0/event=wall:u
	refused enable 1 "leave out :u and :k"
}
