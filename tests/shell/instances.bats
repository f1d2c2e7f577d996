# Instances: profilers side by side.
load helpers

@test "instances have their own settings, errors, runs and profiles" {
	mount_fs
	mkdir "$MNT"/instances/{a,b}
	assert_eq "$(cd "$MNT/limits" && echo *)" "a b"
	test ! -e "$MNT/instances/a/instances"
	within a counter 0 cpu-clock 2999hz
	within a configure 0/kernel=0
	within b counter 0 page-faults 1
	within a refused duration junk
	holds instances/b/error ""
	holds error ""
	holds 0/count auto

	within b configure "pids=$$" enable=1
	within a profile "$WORKLOADS/split" 400
	holds instances/b/enable 1
	holds enable 0
	assert_share hot "$(within a user_share hot)" 60 3
	within a configure reset=1
	holds instances/a/0/count auto
	holds instances/b/enable 1
}

@test "rmdir is refused while an instance runs or is open, and takes its limits along" {
	mount_fs
	mkdir "$MNT/instances/a"
	within a counter 0 cpu-clock
	within a configure enable=1
	run ! rmdir "$MNT/instances/a"
	assert_contains "$output$(get error)" "busy"
	within a configure enable=0
	exec {held}<"$MNT/instances/a/README"
	run ! rmdir "$MNT/instances/a"
	assert_contains "$(get error)" open
	exec {held}<&-
	test -e "$MNT/limits/a/cgroup"
	rmdir "$MNT/instances/a"
	test ! -e "$MNT/limits/a"
	mkdir "$MNT/instances/a"
	holds instances/a/0/enabled 0
	holds limits/a/cgroup ""
}

@test "bad names, and one instance too many, are refused by name" {
	mount_fs
	run ! mkdir "$MNT/instances/a b"
	assert_contains "$(get error)" "letters, digits"
	run ! mkdir "$MNT/instances/$(printf 'x%.0s' {1..65})"
	run ! mkdir "$MNT/limits/a"
	run ! mkdir "$MNT/0/a"
	mkdir "$MNT"/instances/{1..1024}
	run ! mkdir "$MNT/instances/more"
	assert_contains "$(get error)" "1024 instances"
	assert_eq "$(find "$MNT/instances" -mindepth 1 -maxdepth 1 | sort -u | wc -l)" 1024
}

# Each has a thread of high priority that reads every process's forks and mappings.
# bats test_tags=alone
@test "100 instances run at once, and each counts the same" {
	mount_fs
	mkdir "$MNT"/instances/{1..100}
	spawn_held "$WORKLOADS/writer" 1 10
	for instance in "$MNT"/instances/*; do
		echo page-faults >"$instance/0/event"
		echo "$PID" >"$instance/pids"
		echo 1000 >"$instance/cpu_buffer_size"
		echo 1 | tee "$instance"/{0/count,0/enabled,start_on_exec,enable} >/dev/null
	done
	assert_eq "$(cat "$MNT"/instances/*/enable | grep -c 1)" 100
	release "$PID"
	reap "$PID"
	echo 0 | tee "$MNT"/instances/*/enable >/dev/null
	faults=$(get instances/1/0/value)
	assert_between "$faults" 20 1000
	assert_eq "$(cat "$MNT"/instances/*/{0/value,stats/sample_buffered} | sort -u)" "$faults"
}

# bats test_tags=alone
@test "an instance that floods and stalls costs another nothing" {
	mount_fs
	mkdir "$MNT"/instances/{flood,calm}
	within flood watch_writer 0 1
	within flood configure buffer_size=100 cpu_buffer_size=1 backtrace_depth=16
	exec {stalled}<"$MNT/instances/flood/buffer"
	within flood start_profile "$WORKLOADS/writer" 4 1000000000
	flooder=$PID

	within calm counter 0 cpu-clock
	within calm profile "$WORKLOADS/split" 300
	end_process "$flooder"
	within flood configure enable=0
	exec {stalled}<&-
	assert_between "$(within flood samples_lost)" 1000 1e12
	assert_eq "$(within calm samples_lost)" 0
	assert_sampled '.*' "$(within calm get stats/sample_buffered)" 300 10%
}

@test "a restart brings back the instances of a configuration file" {
	make_cgroup
	cat >conf <<-END
		instances/web/backtrace_depth=8
		limits/web/owner=$NOBODY:$NOBODY
		limits/web/cgroup=$CGROUP_PATH/later
		instances/always/enable=1
		instances/always/0/event=cpu-clock
		instances/always/0/enabled=1
	END
	mount_fs config=conf
	holds instances/web/backtrace_depth 8
	assert_eq "$(stat -c %u:%g "$MNT/instances/web/0/event")" "$NOBODY:$NOBODY"
	wait_for holds instances/always/enable 1
	within web counter 0 cpu-clock
	within web refused enable 1 "does not exist"
	mkdir "$CGROUP/later"
	within web configure enable=1
	unmount_fs

	echo 'limits/web/max_rate=lots' >>conf
	run ! "$OPROFILEFS" -o config=conf "$MNT"
	assert_contains "$output" "line 7: limits/web/max_rate"
}
