# children chooses which descendants of pids count.
# shellcheck disable=SC2016 # scripts for inner shells
load helpers

setup() {
	common_setup
	mount_fs
}

# start_family [PREFIX...]: a master with a child and a grandchild that are older than the run. At
# `go` it starts a new child, and each runs WORK with a power of ten of its own: the grandchild
# 1000, the child 100, the new child 10 and the master 1.
start_family() {
	rm -f gate ready
	mkfifo gate
	spawn "$@" bash -c 'exec <gate
		( (touch ready; read -r _; exec $0 1000) <&0 & read -r _; wait; exec $0 100) <&0 &
		read -r _; $0 10; wait; exec $0 1' "${WORK_OF:-$WORKLOADS/writer 1}"
	exec {GATE}>gate
	wait_for test -e ready
}

go() {
	exec {GATE}>&-
	reap "$PID"
}

@test "all, new and none count and sample exactly their descendants" {
	holds children all
	for count in 1 0; do
		for case in all:1111 new:11 none:1; do
			start_family
			watch_writer 0 "$count"
			configure "children=${case%:*}" "pids=$PID" enable=1
			"$WORKLOADS/writer" 1 7
			go
			wait_for holds enable 0
			assert_eq "${case%:*}:$(get 0/value)" "$case"
			((count == 0)) || assert_eq "${case%:*}:$(samples | grep -c write_watched)" "$case"
		done
	done
	refused children some "all"
}

@test "a child that is also in pids is counted once, and none keeps threads" {
	watch_writer 0 1
	start_family
	configure "pids=$(pgrep -P "$PID") $PID" enable=1
	go
	assert_eq "$(samples | wc -l) $(get 0/value)" "1111 1111"
	configure children=none
	profile "$WORKLOADS/writer" 4 100
	assert_eq "$(samples | wc -l) $(get 0/value)" "100 100"
}

# The family of start_family, each of whose members becomes a program named after its number.
start_busy_family() {
	for number in 1 10 100 1000; do
		cp "$WORKLOADS/split" "work$number"
	done
	printf '#!/bin/sh\nexec ./work$1 60\n' >work
	chmod +x work
	WORK_OF=./work start_family "$@"
}

workers_seen() {
	awk '!/^#/ { for (i = 1; i <= NF; i++) if ($i ~ /^work[0-9]+$/) print substr($i, 5) }' \
		"$MNT/profile/processes" | sort -nu | paste -s -d +
}

samples_by_rate() {
	counter 0 cpu-clock
	for case in all:1+10+100+1000 new:1+10 none:1; do
		start_busy_family "$@"
		configure "children=${case%:*}" "pids=$PID" enable=1
		go
		wait_for holds enable 0
		assert_eq "${case%:*}:$(workers_seen)" "$case"
	done
}

@test "samples of a rate, which are taken on whole CPUs, follow the same choice" {
	samples_by_rate
}

confine() {
	make_cgroup
	mkdir "$MNT/instances/app" "$CGROUP/tenant"
	configure "limits/app/cgroup=$CGROUP_PATH/tenant"
	MNT=$MNT/instances/app
}

@test "so do those of a confined instance" {
	confine
	samples_by_rate in_cgroup "$CGROUP/tenant"
}

@test "a descendant outside the cgroup is not counted, and does not keep the run going" {
	make_cgroup
	watch_writer 0 0
	start_family in_cgroup "$CGROUP"
	pgrep -P "$PID" >"${CGROUP%/*}/cgroup.procs"
	configure "cgroup=$CGROUP_PATH" "pids=$PID" enable=1
	go
	wait_for holds enable 0
	holds 0/value 1011

	confine
	counter 0 cpu-clock
	spawn in_cgroup "$CGROUP/tenant" sh -c 'sleep 600 & wait'
	wait_for pgrep -P "$PID" >child
	cat child >"$CGROUP/cgroup.procs"
	configure "pids=$PID" enable=1
	end_process "$PID"
	wait_for holds enable 0
}

@test "the daemon is not its ancestors' child" {
	counter 0 cpu-clock 10000hz
	configure "pids=$$" enable=1
	for _ in {1..50}; do
		cat "$MNT/profile/top" >/dev/null
	done
	configure enable=0
	assert_eq "$(samples | awk -F '\t' -v daemon="$DAEMON" '$4 == daemon' | wc -l)" 0
	assert_between "$(get stats/sample_delivered)" 1 1e9
}

@test "a child that writes pids counts, whatever its name, unless it adds -self" {
	local word wanted

	cp "$(command -v bash)" opfs
	counter 0 page-faults 1
	for word in "" -self; do
		./opfs -c 'echo "$PPID $1" >"$0/pids"; echo 1 >"$0/enable"
			printf -v _ %1000000s; echo 0 >"$0/enable"; echo $$ >child' "$MNT" "$word"
		wanted=$([[ $word ]] && echo 0 || echo 1)
		assert_eq "$(samples | cut -f 4 | sort -u | grep -cx "$(<child)")" "$wanted"
		holds pids "$BASHPID${word:+ -$(<child)}"
	done
}

@test "-self stays with its process when another writes pids back, and harms nothing once it has gone" {
	local child

	mkfifo gate
	counter 0 page-faults 1
	spawn bash -c 'echo "$PPID -self" >"$0/pids"; : >written; read -r _ <gate
		printf -v _ %1000000s; : >faulted; exec sleep 600' "$MNT"
	child=$PID
	wait_for test -e written
	"$OPFS" save --mount "$MNT" saved
	configure "pids=$(get pids)" enable=1
	echo >gate
	wait_for test -e faulted
	configure enable=0
	samples | cut -f 4 | sort -u >seen
	grep -qx "$BASHPID" seen
	run -1 grep -x "$child" seen

	refused pids "$BASHPID -$child -1" "only one process"
	refused pids "$BASHPID -$child -self" "only one process"
	refused pids "$BASHPID $child -$child" "both listed and left out"
	refused pids -1 "write its ancestor's pid first"
	refused pids "$BASHPID -x" "'-x' is not a pid"
	end_process "$child"
	"$OPFS" load --mount "$MNT" saved
	holds pids "$BASHPID -$child"
	configure enable=1
}

@test "= holds for a list that comes in several writes" {
	{ echo "=$BASHPID"; echo 4194300; } >"$MNT/pids"
	holds pids "$BASHPID 4194300"
}

@test "a confined instance shows -self only for a writer in its cgroup" {
	make_cgroup
	make_confined app
	spawn in_cgroup "$CGROUP" sleep 600
	wait_for runs "$PID" sleep
	within app configure "pids=$PID -self"
	within app holds pids "$PID"
	(in_cgroup "$CGROUP" sh -c 'echo "$1 -self" >"$0"; echo $$ >child' "$MNT/instances/app/pids" "$PID")
	within app holds pids "$PID -$(<child)"
}

@test "opfs that was started by its target ends when that does, whatever its name" {
	mkfifo gate
	cp "$OPFS" renamed
	spawn sh -c '"$0" run --mount "$1" -p $$ -o top.txt & echo $! >opfs; read -r _ <gate' ./renamed "$MNT"
	wait_for sh -c 'grep -sqx 1 "$0"/instances/*/enable' "$MNT"
	wait_for test -s opfs
	SPAWNED+=("$(<opfs)")
	echo >gate
	wait_for has_ended "$(<opfs)"
	grep -q cpu-clock top.txt || grep -q cycles top.txt
}

@test "a user is told of a child that is not theirs, and gets the rest" {
	need_command fusermount3
	need_user_profiling
	allow_user_mounts
	spawn sh -c 'sleep 600 & echo $! >child; exec "$@" sleep 600' - "${AS_USER[@]}"
	wait_for runs "$PID" sleep
	SPAWNED+=("$(<child)")
	run -0 "${AS_USER[@]}" "$OPFS" stat -p "$PID" -d 0.1
	assert_contains "$output" "children may not be profiled"
	run -0 "${AS_USER[@]}" "$OPFS" stat -p "$PID" -d 0.1 --children new
	[[ $output != *"may not be profiled"* ]]
}

@test "opfs takes existing children unless --children says otherwise" {
	spawn sh -c '"$0" 60000 & echo $! >child; wait' "$WORKLOADS/split"
	wait_for test -s child
	SPAWNED+=("$(<child)")
	wait_for runs "$(<child)" split
	"$OPFS" run -p "$PID" -d 0.5 >top
	# On a busy machine, all the time that it gets may fall between two turns of hot.
	assert_between $(($(self_samples hot top) + $(self_samples warm top))) 1 1000
	"$OPFS" run -p "$PID" -d 0.2 --children new >top
	assert_eq "$(column_sum top)" 0
	"$OPFS" run --children none -o top.txt -- sh -c '"$0" 100; true' "$WORKLOADS/split"
	assert_eq "$(self_samples hot top.txt)" 0
	run -2 "$OPFS" run -a --children none
}

@test "opfs says so when a command's children outlive the profile, and only then" {
	local note="outlived the profile" leave='sleep 600 <&- >&- 2>&- 3>&- & echo $! >>left'

	run -0 "$OPFS" run -- sh -c "$leave"
	assert_contains "$output" "$note"
	run -0 "$OPFS" stat -- sh -c "$leave"
	assert_contains "$output" "$note"
	run -0 "$OPFS" run --children none -- sh -c "$leave"
	[[ $output != *"$note"* ]]
	xargs kill <left
	run -0 "$OPFS" run -- sh -c 'sleep 0.1 & wait'
	[[ $output != *"$note"* ]]
	run -0 "$OPFS" run -d 0.05 -- sh -c 'sleep 1; true'
	[[ $output != *"$note"* ]]

	confine
	run -0 in_cgroup "$CGROUP/tenant" "$OPFS" run --mount "$MNT" -- sh -c "$leave"
	assert_contains "$output" "$note"
	run -0 in_cgroup "$CGROUP/tenant" "$OPFS" run --mount "$MNT" -- sh -c 'sleep 0.1 & wait'
	[[ $output != *"$note"* ]]
}
