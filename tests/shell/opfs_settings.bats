# opfs save and opfs load.
load helpers

setup() {
	common_setup
	mount_fs
	counter 2 page-faults 50
	configure backtrace_depth=9 "pids=1 $$" cpus=0 duration=2.5
	"$OPFS" save --mount "$MNT" saved
}

unchanged() {
	"$OPFS" save --mount "$MNT" | diff saved -
}

@test "save lists settings and no actions, and load brings them all back" {
	grep -qx 2/event=page-faults saved
	grep -qx duration=2.5 saved
	run -1 grep -E '^(enable|dump|reset|rotate|error|stats/.*|./value|cpu_type)=' saved
	configure reset=1
	holds backtrace_depth 0
	"$OPFS" load --mount "$MNT" saved
	unchanged
	mkdir "$MNT/instances/a"
	sed 's/=/ = /; s/$/\r/; 1s/^/\xef\xbb\xbf# a note\n/' saved | "$OPFS" load --mount "$MNT/instances/a" -
	MNT=$MNT/instances/a unchanged
}

@test "a target that has failed closed is saved and loaded closed" {
	: >"$MNT/pids"
	"$OPFS" save --mount "$MNT" saved
	configure reset=1
	"$OPFS" load --mount "$MNT" saved
	holds pids none
}

@test "one bad line loads nothing, and is named" {
	local line cause

	while IFS='|' read -r line cause; do
		printf 'backtrace_depth=3\n2/count=7\n%s\n' "$line" >new
		run -1 "$OPFS" load --mount "$MNT" new
		assert_contains "$output" "line 3"
		assert_contains "$output" "$cause"
		unchanged
	done <<-EOF
		buffer_size=lots|not a whole number
		cpus=first|cpus
		duration=5 # a note|comments are part of a value
		backtrace_dept=1|not a setting
		reset=1|not a setting
		0/value=1|not a setting
		../saved=1|not a path inside
		0/enabled 1|no '='
		2/count=8|another value on line 2
	EOF
	: >empty
	run -1 "$OPFS" load --mount "$MNT" empty
}

@test "enable goes last, and a run that cannot start or is going on loads nothing" {
	printf 'enable=1\n2/enabled=0\n' >new
	run -1 "$OPFS" load --mount "$MNT" new
	assert_contains "$output" "line 1: enable: "
	unchanged
	printf 'enable=1\nduration=0\n' | "$OPFS" load --mount "$MNT"
	holds enable 1
	holds duration 0
	"$OPFS" save --mount "$MNT" saved
	printf 'buffer_format=perf\nbacktrace_depth=1\n' >new
	run -1 "$OPFS" load --mount "$MNT" new
	unchanged
}

@test "a process, cgroup or uprobe that has gone outlasts a failed load, a load and a loan" {
	local line

	make_cgroup
	mkdir "$MNT/instances/a" "$CGROUP/gone"
	MNT=$MNT/instances/a
	cp "$WORKLOADS/split" gone
	spawn sleep 600
	configure "pids=$PID $$" "cgroup=$CGROUP_PATH/gone" "1/event=uprobe:$WORK/gone:hot"
	end_process "$PID"
	rmdir "$CGROUP/gone"
	rm gone
	"$OPFS" save --mount "$MNT" saved
	for line in 0/count=x enable=1; do
		printf 'pids=all\ncgroup=all\n1/event=faults\n%s\n' "$line" >new
		run -1 "$OPFS" load --mount "$MNT" new
		assert_contains "$output" "line 4"
		unchanged
	done
	"$OPFS" load --mount "$MNT" saved
	unchanged
	"$OPFS" run -q --mount "$MNT" -o top.txt true
	unchanged

	counter 0 page-faults 1
	refused enable 1 "no such cgroup"
	configure cgroup=all enable=1 enable=0
	assert_contains "$(get summary)" "1 of the processes in pids had gone"
	configure reset=1
	run -1 "$OPFS" load --mount "$MNT" saved
}

@test "a load that fails in another pid namespace leaves the same processes" {
	need_root
	printf 'pids=all\n2/enabled=0\nenable=1\n' >new
	run -1 unshare -pf "$OPFS" load --mount "$MNT" new
	unchanged
	configure enable=1 enable=0
	run -1 grep "had gone" "$MNT/summary"
}

@test "the daemon takes saved settings at mount" {
	unmount_fs
	mount_fs "config=$WORK/saved"
	unchanged
}
