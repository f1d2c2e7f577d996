# In a storm of forks, a run's events leave its tasks. It must go on as if they had not.
# shellcheck disable=SC2016 # scripts for inner shells
# bats file_tags=alone
load helpers

setup() {
	common_setup
	mount_fs
	counter 0 cpu-clock 999hz
	configure backtrace_depth=64
	for name in orphan older later bystander; do
		cp "$WORKLOADS/split" "$name"
	done
	mkfifo storm gate
}

# Starts threads until `calm`.
STORM="$WORKLOADS/churn threads 1 100 <storm >/dev/null"

# One of the tasks' events has no successor: their clock.
has_fewer_events() {
	(($(open_events 2>/dev/null | wc -l) < EVENTS))
}

# start_storm SETTING...: starts a run on $PID, and lets its storm blow until the events have left.
start_storm() {
	configure "$@" "pids=$PID" enable=1
	EVENTS=$(open_events | wc -l)
	exec {STORM_INPUT}>storm
	wait_for has_fewer_events
}

calm() {
	exec {STORM_INPUT}>&-
}

# By name alone, since their parents' command lines have these words too.
workers_seen() {
	awk '!/^#/ && $5 ~ /^(orphan|older|later|bystander)$/ { print $5 }' "$MNT/profile/processes" |
		sort -u | xargs
}

cgroup_ns() {
	awk '$1 == "usage_usec" { printf "%.0f\n", 1000 * $2 }' "$CGROUP/cpu.stat"
}

@test "targets keep their samples, names and time, an orphan too, and bystanders get none" {
	make_cgroup
	spawn in_cgroup "$CGROUP" sh -c 'read -r _ <gate; ( (read -r _ <gate; exec ./orphan 300) & )
		'"$STORM"'; ./later 300'
	wait_for runs "$PID" sh
	before=$(cgroup_ns)
	configure "pids=$PID" enable=1
	EVENTS=$(open_events | wc -l)
	echo >gate
	exec {STORM_INPUT}>storm
	wait_for has_fewer_events
	calm
	./bystander 300
	reap "$PID"
	sleep 0.2
	holds enable 1
	echo >gate
	wait_for holds enable 0
	assert_eq "$(workers_seen)" "later orphan"
	assert_near "$(get 0/value)" $(($(cgroup_ns) - before)) 5%
	assert_near "$(folded_sum '^orphan;.*main;(hot|warm|cold)')" 300 20%
	assert_near "$(folded_sum '^later;.*main;(hot|warm|cold)')" 300 20%
	books_balance
}

@test "new threads inherit nothing any more" {
	spawn sh -c "exec $STORM"
	start_storm
	configure rotate=1
	wait_for has_samples $(($(stat_sum sample_received) + 500))
	calm
	wait_for holds enable 0
	assert_between "$(folded_sum ';copy_process[; ]')" 1 1e9
	assert_eq "$(folded_sum ';(inherit_[a-z_]*|perf_event_alloc)[; .]')" 0
}

@test "a relay of processes, each of which outlives its parent, is followed to its end" {
	need_command perl
	spawn_held perl -e 'open my $go, "<", "storm"; fork and exit until -e "stop"; exec "./later", 100'
	configure "pids=$PID" start_on_exec=1 enable=1
	EVENTS=$(open_events | wc -l)
	release "$PID"
	: >storm
	wait_for has_fewer_events || { touch stop && false; }
	touch stop
	wait_for holds enable 0
	assert_eq "$(workers_seen)" later
}

@test "children at new and at none still leave out what they did" {
	need_command perl
	for case in all:"later older" new:later none:; do
		spawn sh -c '(read -r _ <gate; exec ./older 100) & exec perl -MIO::Handle -e "
			open my \$go, q(<), q(storm); \$go->blocking(0);
			until (defined sysread \$go, \$_, 1) { fork or exit; wait }
			system q(./later 100); wait"'
		wait_for runs "$PID" perl
		start_storm "children=${case%:*}"
		calm
		echo >gate
		reap "$PID"
		wait_for holds enable 0
		assert_eq "${case%:*}:$(workers_seen)" "$case"
	done
}

@test "the count keeps to cpus, and grows while a target stays on its CPU" {
	need_cpus_0_and_1
	spawn sh -c "$STORM"'; : >calm; read -r _ <gate; taskset -c 0 ./older 300
		: >ran; read -r _ <gate; exec taskset -c 1 ./later 60000'
	start_storm cpus=1
	calm
	wait_for test -e calm
	before=$(get 0/value)
	echo >gate
	wait_for test -e ran
	assert_between $(($(get 0/value) - before)) 0 150e6
	taskset -pc 0 "$BASHPID" >/dev/null
	echo >gate
	wait_for runs "$PID" later
	for _ in 1 2 3; do
		before=$(get 0/value)
		sleep 0.05
		assert_between $(($(get 0/value) - before)) 1 1e12
	done
}

has_sampled() {
	[[ $(workers_seen) == "$1" ]]
}

@test "a child that is born afterwards, on a CPU that is not seen online yet, has its samples" {
	need_cpus_0_and_1
	echo 0 | tee online >uevents
	mount --bind online /sys/devices/system/cpu/online
	mount --bind uevents /sys/kernel/uevent_seqnum
	spawn sh -c "$STORM"'; taskset -pc 1 $$ >/dev/null; ./later 60000 & echo $! >child; wait'
	start_storm
	# The tasks also have two events for each other CPU, and their doorbells leave first.
	EVENTS=$((EVENTS - 2 * ($(nproc --all) - 1)))
	wait_for has_fewer_events
	calm
	wait_for test -s child
	SPAWNED+=("$(<child)")
	wait_for runs "$(<child)" later
	echo 0-1 >online
	echo 1 >uevents
	wait_for has_sampled later
}

@test "a set-id program that starts afterwards loses nothing" {
	install -g daemon -m 2755 later privileged
	spawn sh -c "$STORM; exec ./privileged 200"
	start_storm
	calm
	reap "$PID"
	wait_for holds enable 0
	assert_near "$(folded_sum '^privileged;.*main;(hot|warm|cold)')" 200 20%
	run -1 grep 'privileged program' "$MNT/profile/top"
}

@test "events stay on the tasks if another counter needs them" {
	spawn sh -c "$STORM; : >calm; read -r _ <gate; $WORKLOADS/writer 2 1000"
	watch_writer 1 0
	configure "pids=$PID" enable=1
	exec {STORM_INPUT}>storm
	wait_for has_samples 500
	calm
	wait_for test -e calm
	before=$(get 1/value)
	echo >gate
	wait_for holds enable 0
	holds 1/value $((before + 1000))
}
