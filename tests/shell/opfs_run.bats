# opfs run and opfs stat: the answers, the untouched command, and nothing left behind.
# shellcheck disable=SC2154,SC2016 # bats sets $stderr; commands expand their own variables
load helpers

setup() {
	common_setup
	need_root
}

as_user() {
	allow_user_mounts
	mkdir -m 1777 tmp
	export TMPDIR=$WORK/tmp
	AS=("${AS_USER[@]}")
}

# Starts opfs on a command that runs until it is ended. Sets PID, COMMAND and HELPERS.
start_on_sleep() {
	spawn "${AS[@]}" "$OPFS" run "$@" -- sleep 100
	wait_for pgrep -xP "$PID" sleep >/dev/null
	COMMAND=$(pgrep -xP "$PID" sleep)
	SPAWNED+=("$COMMAND")
	mapfile -t HELPERS < <(pgrep -P "$PID" | grep -vx "$COMMAND")
}

leaves_nothing_after_sigkill() {
	local mounts
	mounts=$(</proc/self/mountinfo)

	start_on_sleep
	assert_eq "$(ps -o comm= "${HELPERS[@]}")" oprofilefs
	assert_eq "$(</proc/self/mountinfo)" "$mounts"
	end_process "$PID"
	wait_for has_ended "${HELPERS[0]}"
	run ! has_ended "$COMMAND"
}

@test "run profiles a command with its children, into every format at once" {
	run -0 --separate-stderr "$OPFS" run -g -F 1999 --call-graph auto,2048 --set cpu_buffer_size=4096 \
		-o a.txt -o a.svg -o a.pb.gz -o a.folded -o a.tsv \
		-o a.prom -- sh -c '"$0" 400; true' "$WORKLOADS/split"
	assert_eq "$output" ""
	assert_contains "$stderr" "wrote a.svg"
	assert_contains "$stderr" "# cpu-clock at 1"
	assert_share hot "$(user_share hot a.txt)" 60 4
	assert_share warm "$(user_share warm a.txt)" 30 4
	grep -q '^split;.*;main;hot ' a.folded
	grep -q '<svg' a.svg
	zgrep -q warm a.pb.gz
	local count
	count=$(folded_sum . a.folded)
	assert_sampled '.*' "$count" 800 15%
	assert_eq "$(grep -cv '^#' a.tsv)" "$count"
	grep -qx "oprofilefs_samples_received_total $count" a.prom
}

@test "run counts from the first instruction, and nothing of its own" {
	"$OPFS" run -q -e "$(writer_event),page-faults" -c 1 --depth 0 -o a.folded \
		-- "$WORKLOADS/writer" 2 500
	assert_eq "$(<a.folded)" "writer;write_watched 500"
	grep -q '^writer;' a.1.folded
	run -1 grep -v '^writer;' a.1.folded
}

@test "stat prints counts, and takes perf's modifiers" {
	run -0 "$OPFS" stat -e "$(writer_event)" -- "$WORKLOADS/writer" 2 700
	grep -qE '^ *700 +mem:' <<<"$output"
	run -0 "$OPFS" stat true
	assert_contains "$output" task-clock
	assert_contains "$output" context-switches
	"$OPFS" stat -q -e page-faults:u,page-faults:k -o a.prom -- true
	grep -q '^oprofilefs_events_total{counter="0",event="page-faults",mode="user"} [1-9]' a.prom
	grep -q '^oprofilefs_events_total{counter="1",event="page-faults",mode="kernel"}' a.prom
}

@test "the command's input, output and exit status are its own" {
	run -7 --separate-stderr "$OPFS" run -- sh -c 'cat; exit 7' <<<"some input"
	assert_eq "$output" "some input"
	assert_contains "$stderr" "# cpu-clock"
	run -143 "$OPFS" run -- sh -c 'kill -TERM $$'
	run -127 "$OPFS" run -- ./missing
	assert_eq "$output" "opfs: cannot run ./missing: No such file or directory"
	run -126 "$OPFS" stat -- /etc/passwd
}

@test "the command's signals, limits, descriptors, environment and namespaces are its own" {
	local probe='
		$| = 1; open S, "/proc/self/status"; print grep /^(Sig(Blk|Ign)|Umask|Cap|NoNew|Cpus)/, <S>; close S;
		print getpgrp, map({ "$_=" . readlink . "\n" } glob("/proc/self/{ns/*,fd/[0-24-9],cwd}"));
		print map({ "$_=$ENV{$_}\n" } grep { $_ ne "_" } sort keys %ENV);
		print `cat /proc/self/limits /proc/self/cgroup`'
	probe() (
		ulimit -Sn 200
		env --ignore-signal=CHLD,USR1 --block-signal=USR2 "$@" perl -e "$probe" 7</dev/null <&- >seen 2>err
		cat seen
	)
	need_command perl
	probe >plain
	grep -q 'SigIgn:.*[1-9]' plain
	probe "$OPFS" run -- | diff plain -
	grep -q '^# cpu-clock' err
}

@test "a signal to opfs reaches the command, and the report still comes" {
	start_on_sleep -o a.txt
	kill -TERM "$PID"
	local status=0
	reap "$PID" || status=$?
	assert_eq "$status" 143
	grep -q '^# cpu-clock' a.txt
	has_ended "${HELPERS[0]}"
}

@test "a refusal is explained, and the command does not run" {
	run -125 "$OPFS" run -e cpu-clok -- touch ran
	assert_contains "$output" "did you mean 'cpu-clock'"
	run -125 "$OPFS" run -c 5 -e cpu-clock -- touch ran
	assert_contains "$output" 10000
	run -125 "$OPFS" run -p '' -- touch ran
	assert_contains "$output" pids
	run -125 "$OPFS" run -o nowhere/a.svg -- touch ran
	assert_contains "$output" "cannot write nowhere/a.svg"
	run -125 "$OPFS" run --mount . -- touch ran
	assert_contains "$output" "not a mount of oprofilefs"
	for bad in '-o a.png' '-F fast' '-F 9 -c 9' '-d 0' '-d 5s' '-p 1 -p 2' '--report x' --bogus \
		'-e 1,2,3,4,5,6,7,8,9' '--set ../x=1'; do
		# shellcheck disable=SC2086
		run -2 "$OPFS" run $bad -- touch ran
	done
	run -2 "$OPFS" run
	[[ ! -e ran ]]
}

@test "a full disk costs neither the old file nor the report" {
	mkdir small
	mount -t tmpfs -o size=4k none small
	echo old >small/a.svg
	run -125 "$OPFS" run -o small/a.svg -- "$WORKLOADS/split" 30
	assert_contains "$output" "No space left"
	assert_contains "$output" " hot"
	assert_eq "$(cat small/a.svg; ls -A small)" $'old\na.svg'
}

@test "a target is profiled for a time, until it has gone, or until Ctrl-C" {
	make_cgroup
	spawn in_cgroup "$CGROUP" "$WORKLOADS/split" 60000
	local busy=$PID
	wait_for runs "$busy" split
	"$OPFS" run --cgroup "$CGROUP_PATH" --depth 0 -d 0.3 --report processes >timed
	grep -q "split" timed
	"$OPFS" run -a --depth 0 --report processes -o - -- "$WORKLOADS/kernelheavy" 50 >all
	grep -q "kernelheavy" all
	spawn "$OPFS" run -p "$busy" -o stopped.tsv -o stopped.txt
	wait_for grep -qs hot stopped.tsv
	kill -INT "$PID"
	reap "$PID"
	grep -q ' hot$' stopped.txt
	spawn "$OPFS" run -p "$busy" -o gone.tsv
	wait_for grep -qs hot gone.tsv
	end_process "$busy"
	reap "$PID"
}

@test "a terminal gets a progress line, and Ctrl-C there gives the report" {
	need_command script
	spawn "$WORKLOADS/split" 60000
	{ wait_for grep -qs 'samples; Ctrl-C stops' screen && printf '\003' && wait_for grep -q '# cpu-clock' screen; } |
		script -qefc "exec '$OPFS' run -p $PID" screen >/dev/null
	grep -q '# cpu-clock' screen
}

@test "the private mount is in no namespace, and SIGKILL leaves nothing" {
	leaves_nothing_after_sigkill
}

@test "an ordinary user can run and stat, and SIGKILL leaves nothing" {
	as_user
	"${AS[@]}" "$OPFS" run -o - --depth 0 -- "$WORKLOADS/split" 200 >seen
	assert_share hot "$(user_share hot seen)" 60 8
	run -0 "${AS[@]}" "$OPFS" stat -- true
	assert_contains "$output" page-faults
	leaves_nothing_after_sigkill
	assert_eq "$(ls -A tmp)" ""
}

@test "SIGKILL while fusermount3 is at work leaves nothing" {
	as_user
	mkdir bin
	printf '#!/bin/sh\n[ "$1" = -u ] || { touch "$TMPDIR/began"; read -r _ <%s/go; }\nexec %s "$@"\n' \
		"$WORK" "$(command -v fusermount3)" >bin/fusermount3
	chmod 755 bin/fusermount3
	mkfifo -m 666 go
	PATH=$WORK/bin:$PATH spawn "${AS[@]}" "$OPFS" run -- touch tmp/ran
	wait_for test -e tmp/began
	mapfile -t HELPERS < <(pgrep -P "$PID")
	end_process "$PID"
	echo >go
	for helper in "${HELPERS[@]}"; do
		wait_for has_ended "$helper"
	done
	assert_eq "$(ls -A tmp)" began
	run -1 grep "$WORK/tmp" /proc/self/mountinfo
}

@test "--mount uses an instance of its own, and removes it even after SIGKILL" {
	mount_fs
	counter 0 page-faults 7
	configure "pids=$$" enable=1
	"$OPFS" save --mount "$MNT" before
	"$OPFS" run --mount "$MNT" --depth 0 -o - -- "$WORKLOADS/split" 50 | grep ' hot$'
	no_instances
	start_on_sleep --mount "$MNT"
	run ! no_instances
	end_process "$PID"
	wait_for no_instances
	holds enable 1
	"$OPFS" save --mount "$MNT" | diff before -
}

@test "--mount leaves no instance when opfs's whole cgroup is killed" {
	mount_fs
	make_cgroup
	mkdir "$MNT/instances/lasting"
	spawn in_cgroup "$CGROUP" "$OPFS" run --mount "$MNT" -a
	wait_for sh -c "grep -sqx 1 '$MNT'/instances/*/enable"
	echo 1 >"$CGROUP/cgroup.kill"
	wait_for sh -c "test \"\$(ls '$MNT/instances')\" = lasting"
	assert_eq "$(open_events)" ""
}

@test "--mount on an instance borrows it, and puts its settings back even after SIGKILL" {
	mount_fs
	mkdir "$MNT/instances/a"
	MNT=$MNT/instances/a
	counter 3 page-faults 7
	"$OPFS" save --mount "$MNT" before
	"$OPFS" run --mount "$MNT" --depth 0 -o - -- "$WORKLOADS/split" 50 >seen
	grep -q ' hot$' seen
	run -1 grep page-faults seen
	"$OPFS" save --mount "$MNT" | diff before -
	start_on_sleep --mount "$MNT"
	run -125 "$OPFS" run --mount "$MNT" true
	assert_contains "$output" "another opfs is using"
	end_process "$PID"
	wait_for has_ended "${HELPERS[0]}"
	"$OPFS" save --mount "$MNT" | diff before -
	configure enable=1
	run -125 "$OPFS" run --mount "$MNT" true
	assert_contains "$output" "is in a run"
	holds enable 1
}

@test "only push loads libcurl" {
	run -0 ldd "$OPFS" "$OPROFILEFS"
	[[ $output == *libc.so* && $output != *libcurl* ]]
}

# The list of tracepoints shifts whenever another test defines a probe.
# bats test_tags=alone
@test "list gives the events, with a mount or without" {
	mount_fs
	assert_eq "$("$OPFS" list)" "$(get events)"
	assert_contains "$("$OPFS" list --mount "$MNT")" $'\npage-faults\t'
	run -1 "$OPFS" list --mount "$WORK"
	run -2 "$OPFS" list sched
}

@test "a start that is refused gives the cause alone" {
	run -125 "$OPFS" run -e cpu-clock -c 100 true
	assert_contains "$output" "opfs: counter 0: a clock's count is in nanoseconds"
}
