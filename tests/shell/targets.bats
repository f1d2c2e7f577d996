# pids, cgroup and cpus choose what is sampled: all of it, once, and nothing else.
load helpers

setup() {
	common_setup
	mount_fs
}

# start_crowd THREADS WRITES: its threads write once `go` is called. Watches them on counter 0.
start_crowd() {
	local address

	mkfifo input output
	# shellcheck disable=SC2016 # for the inner shell
	spawn sh -c 'exec "$@" <input >output' - "$WORKLOADS/crowd" "$@"
	exec {INPUT}>input
	read -r address <output
	counter 0 "mem:$address:w" 1
}

go() {
	exec {INPUT}>&-
	reap "$PID"
}

has_threads() {
	grep -qx "Threads:.$1" "/proc/$PID/status"
}

@test "threads older than the run are counted, also after the first has exited" {
	start_crowd 8 1000
	wait_for has_threads 9
	configure "pids=$PID" enable=1
	go
	samples >seen
	assert_eq "$(get 0/value) $(wc -l <seen)" "8000 8000"
	LC_ALL=C sort -c -s -n -k 1,1 seen
}

@test "threads born while the run starts are counted once and on every CPU" {
	start_crowd 300 20
	configure "pids=$PID" enable=1
	go
	assert_eq "$(samples | cut -f 5 | sort | uniq -c | awk '$1 == 20' | wc -l)" 300
	assert_eq "$(get 0/value)" 6000
}

@test "with 200 threads and a tiny ring, what is kept and what is lost add up" {
	start_crowd 200 100
	wait_for has_threads 201
	configure cpu_buffer_size=16 "pids=$PID" enable=1
	stop_process "$DAEMON"
	go
	kill -CONT "$DAEMON"
	cat "$MNT/buffer" >seen
	assert_between "$(lost_in seen)" 1 19999
	assert_eq $(($(grep -vc '^#' seen) + $(lost_in seen))) 20000
	assert_eq "$(get 0/value) $(stat_sum sample_received)" "20000 20000"
	assert_contains "$(get summary)" lost
	books_balance
}

@test "the run lasts until the last child of a target has gone, and sees no other process" {
	watch_writer 0 1
	mkfifo later
	spawn_held sh -c "{ read -r _ <later; '$WORKLOADS/writer' 1 100; } & exit"
	configure "pids=$PID" enable=1
	release "$PID"
	reap "$PID"
	"$WORKLOADS/writer" 1 7
	configure dump=1
	holds enable 1
	echo >later
	assert_eq "$(samples | grep -c write_watched)" 100
	holds enable 0
}

@test "a run that only counts ends with its target, also after a quiet time with no buffer" {
	counter 0 page-faults 0
	configure buffer_size=0
	local before=$EPOCHREALTIME began ended gone
	start_profile sleep 100
	began=$EPOCHREALTIME
	sleep 0.5
	configure dump=1
	ended=$EPOCHREALTIME
	end_process "$PID"
	gone=$EPOCHREALTIME
	wait_for holds enable 0
	assert_within "$(awk '$1 ~ /run_duration_seconds/ { print $2 }' "$MNT/metrics")" \
		"$ended - $began" 0.3 "$gone - $before"
}

@test "a process that is named twice is counted once" {
	watch_writer 0 1
	spawn_held "$WORKLOADS/writer" 1 100
	configure "pids=$PID $PID" start_on_exec=1 enable=1
	release "$PID"
	assert_eq "$(samples | wc -l) $(get 0/value)" "100 100"
}

@test "a cgroup covers those below it, and pids narrows it" {
	make_cgroup
	mkdir "$CGROUP/below"
	watch_writer 0 1
	configure "cgroup=$CGROUP_PATH" enable=1
	(in_cgroup "$CGROUP" "$WORKLOADS/writer" 1 100)
	(in_cgroup "$CGROUP/below" "$WORKLOADS/writer" 1 20)
	"$WORKLOADS/writer" 1 3
	configure enable=0
	assert_eq "$(samples | grep -c write_watched)" 120

	configure "cgroup=$CGROUP"
	spawn_held "$WORKLOADS/writer" 1 100
	inside=$PID
	echo "$inside" >"$CGROUP/cgroup.procs"
	spawn_held "$WORKLOADS/writer" 1 20
	configure "pids=$inside,$PID" enable=1
	(in_cgroup "$CGROUP" "$WORKLOADS/writer" 1 3)
	release "$inside"
	release "$PID"
	assert_eq "$(samples | grep -c write_watched)" 100
}

@test "cpus keeps to its CPUs" {
	need_cpus_0_and_1
	watch_writer 0 1
	configure cpus=1
	profile sh -c "taskset -c 0 '$WORKLOADS/writer' 1 100; taskset -c 1 '$WORKLOADS/writer' 1 20"
	assert_eq "$(samples | grep write_watched | cut -f 2 | uniq -c | xargs)" "20 1"
}

has_samples_on_cpu_1() {
	(($(cut -f 2 "$MNT/snapshot" | grep -cx 1) >= 20))
}

@test "a process that called exec on a CPU before that was seen online has its new names" {
	need_cpus_0_and_1
	echo 0 | tee online >uevents
	mount --bind online /sys/devices/system/cpu/online
	mount --bind uevents /sys/kernel/uevent_seqnum
	make_cgroup
	counter 0 cpu-clock
	configure "cgroup=$CGROUP_PATH" enable=1
	# The two lie at the same addresses, so that no sample shows that something was missed.
	tee old new </bin/sh >/dev/null
	chmod +x old new
	# shellcheck disable=SC2016 # for the inner shell
	spawn in_cgroup "$CGROUP" taskset -c 0 setarch -R ./old -c \
		'taskset -pc 1 $$; exec ./new -c "while :; do :; done"' >/dev/null
	wait_for runs "$PID" new
	echo 0-1 >online
	echo 1 >uevents
	wait_for has_samples_on_cpu_1
	assert_eq "$(awk -F '\t' '$2 == 1 { print $8 }' "$MNT/snapshot" | sort -u)" new
}

@test "a target that is refused or emptied reads none, and enable fails" {
	counter 0 cpu-clock
	for bad in pids=junk pids=-1 pids=0 pids=4194305 "pids=$$ 99999999999999999999" \
		cgroup=/no/such/group cgroup=/../.. cpus=1-0 cpus=8192 cpus=junk; do
		file=${bad%%=*}
		refused "$file" "${bad#*=}"
		holds "$file" none
		refused enable 1 "$file"
		configure "$file=all"
	done
	for file in pids cgroup cpus; do
		: >"$MNT/$file"
		holds "$file" none
		refused enable 1 "$file"
		configure "$file=all"
		echo >"$MNT/$file" || true
		holds "$file" none
		configure "$file=all"
	done
	configure enable=1
}

@test "a target that has gone by the start is told of, and the rest are profiled" {
	counter 0 cpu-clock
	spawn sleep 600
	configure "pids=$$ $PID"
	end_process "$PID"
	configure enable=1 enable=0
	assert_contains "$(get summary)" "Counts for 1 process:"
	assert_contains "$(get summary)" "1 of the processes in pids had gone"
}

@test "a thread's id is refused, with its process's" {
	start_crowd 1 2
	wait_for has_threads 2
	refused pids "$(find "/proc/$PID/task" -mindepth 1 -maxdepth 1 ! -name "$PID" -printf %f)" \
		"write its process, $PID"
}

@test "a pid that has gone, or is a zombie, is refused by its number" {
	counter 0 cpu-clock
	spawn sleep 600
	configure "pids=$PID"
	end_process "$PID"
	refused enable 1 "$PID"
	refused pids "$PID" "$PID"

	spawn sh -c 'sleep 0.05 & echo $! >zombie; exec sleep 600'
	wait_for test -s zombie
	wait_for has_ended "$(<zombie)"
	run ! configure "pids=$(<zombie)" enable=1
	assert_contains "$output" "$(<zombie)"
}

@test "lists take any separator, writes on one open add up, and >> appends" {
	pids=()
	for _ in 1 2 3; do
		spawn sleep 600
		pids+=("$PID")
	done
	listed() {
		assert_eq "$(get pids | tr -s ', ' '\n' | sort | xargs)" \
			"$(printf '%s\n' "$@" | sort | xargs)"
	}
	printf '%s, %s\r\n%s\n' "${pids[@]}" >"$MNT/pids"
	listed "${pids[@]}"
	{
		/bin/echo "${pids[0]}"
		/bin/echo "${pids[1]}"
	} >"$MNT/pids"
	listed "${pids[@]:0:2}"
	echo "${pids[2]}" >>"$MNT/pids"
	listed "${pids[@]}"
	printf %s "${pids[0]}" >"$MNT/pids"
	printf %s "${pids[1]}" >>"$MNT/pids"
	listed "${pids[@]:0:2}"
}

@test "a list that arrives in pieces is not cut in the middle of a pid" {
	spawn sleep 600
	for _ in {1..3000}; do
		printf '%s ' "$PID"
	done >list
	dd if=list of="$MNT/pids" bs=4099 status=none
	holds pids "$PID"
}

@test "a pid written from another pid namespace is never taken for the host's" {
	# shellcheck disable=SC2016 # for the inner shell
	run unshare --pid --fork sh -c 'echo $$ >"$1/pids" && cat "$1/pids" >&2' - "$MNT"
	[[ $(get pids) != 1 ]] || fail "pid 1 of the namespace became the host's"
}

@test "a writer in a pid namespace names a process of one below it as it sees it" {
	watch_writer 0 1
	mkfifo gate
	# shellcheck disable=SC2016 # for the inner shells
	unshare --pid --fork --mount-proc bash -ec '
		unshare --pid --fork sh -c "read -r _ <gate; exec $2 1 70" &
		until pgrep -P $! >inner; do sleep 0.01; done
		cat inner >"$1/pids"
		echo 1 >"$1/enable"
		echo >gate
		wait' - "$MNT" "$WORKLOADS/writer"
	configure enable=0
	assert_eq "$(get 0/value)" 70
}

@test "a cgroup's count is not scaled, wherever it was running when an earlier run ended" {
	need_cpus_0_and_1
	make_cgroup
	spawn env WORKLOAD_TIMES=/dev/null "$WORKLOADS/split" 60000
	echo "$PID" >"$CGROUP/cgroup.procs"
	counter 0 cpu-clock 0
	configure "cgroup=$CGROUP_PATH" duration=0.2
	for cpu in 0 0 1 1 0; do
		taskset -cp "$cpu" "$PID" >/dev/null
		configure enable=1
		wait_for holds enable 0
		[[ $(get summary) != *"(ran "* ]] || fail "$(get summary)"
	done
}
