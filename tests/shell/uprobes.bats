# Where a uprobe may be set, and who pays for it. Each test probes a copy of its own.
load helpers

setup() {
	common_setup
	[[ -d /sys/bus/event_source/devices/uprobe ]] || skip "this kernel has no uprobes"
	mount_fs
	cp "$WORKLOADS/caller" .
}

# offset_of SYMBOL [BYTES]: that far into it, in the file `caller`.
offset_of() {
	printf '0x%x\n' $((0x$(nm caller | awk -v name="$1" '$3 == name { print $1 }') + ${2:-0}))
}

@test "an offset inside an instruction is refused, also in a stripped file" {
	local file second=4

	[[ $(uname -m) != x86_64 ]] || second=5
	strip -o stripped caller
	for file in caller stripped; do
		refused 0/event "uprobe:$WORK/$file:$(offset_of probed 1)" \
			"inside an instruction, which a probe would corrupt; write $(offset_of probed) or $(offset_of probed $second)"
		refused 0/event "uprobe:$WORK/$file:0" "offset 0x0: "
		counter 0 "uprobe:$WORK/$file:$(offset_of probed $second)"
		profile sh -c "echo call 1000 | ./$file"
		assert_eq "$(get 0/value)" 1000
	done
}

@test "an offset is checked again at enable, in the file that is there then" {
	need_x86_64
	counter 0 "uprobe:$WORK/caller:$(offset_of probed 5)"
	# The first instruction becomes one of ten bytes.
	printf '\x48\xb8' | dd of=caller bs=1 seek=$(($(offset_of probed))) conv=notrunc status=none
	refused enable 1 "cannot be decoded"
}

# start_caller NAME [PREFIX...]: a caller that `ask NAME` talks to, on one CPU, where the kernel
# switches straight between a parent and its child. Sets PID.
start_caller() {
	local fd

	mkfifo "$1.in" "$1.out"
	# shellcheck disable=SC2016,SC2034 # for the inner shell; it keeps the FIFO open
	exec {fd}<>"$1.in" {fd}<>"$1.out"
	# shellcheck disable=SC2016 # for the inner shell
	spawn "${@:2}" sh -c 'exec taskset -c 0 ./caller <"$0.in" >"$0.out"' "$1"
	ask "$1" "call 0" >/dev/null
}

# ask NAME LINE...: prints the answers.
ask() {
	local line answer

	for line in "${@:2}"; do
		echo "$line" >"$1.in"
		read -r -t 60 answer <"$1.out" || fail "$1 did not answer $line" || return
		echo "$answer"
	done
}

is_patched() {
	[[ $(ask "$1" patched) == 1 ]]
}

need_narrow_uprobes() {
	printf '%s\n' 6.12 "$(uname -r)" | sort -CV || skip "needs Linux 6.12"
}

# definitions: this daemon's lines of uprobe_events.
definitions() {
	mkdir -p tracefs
	mountpoint -q tracefs || mount -t tracefs none tracefs
	grep "^p:oprofilefs/pid${1:-$DAEMON}_" tracefs/uprobe_events || true
}

# Makes 4,500 calls, in a thread, a child and grandchildren, and between them.
work() {
	ask "$1" "call 100" "thread 100" "fork 100" "family 100" "call 100" >/dev/null
}

# Counter 0 counts, and counter 1 samples each call.
spares_bystanders() {
	counter 0 "uprobe:$WORK/caller:probed" 0
	counter 1 "uprobe:$WORK/caller:probed"
	start_caller earlier
	configure enable=1
	start_caller later
	assert_eq "$(ask target patched) $(ask earlier patched) $(ask later patched)" "1 0 0"
	work earlier
	work target
	work later
	configure enable=0
	assert_eq "$(get 0/value) $(get 1/value)" "4500 4500"
	assert_eq "$(($(samples | cut -f 10 | grep -cx probed) + $(samples_lost)))" 4500
	books_balance
	assert_eq "$(ask target patched)$(definitions)" 0
	run -1 grep -E 'uprobes missed|uprobes may|a uprobe' "$MNT/summary"
}

@test "with pids, only the targets are patched, and their threads and children count" {
	need_narrow_uprobes
	start_caller target
	configure "pids=$PID"
	spares_bystanders
}

@test "with a cgroup, only its tasks are patched, and their threads and children count" {
	need_narrow_uprobes
	make_cgroup
	mkdir "$CGROUP/below"
	start_caller target in_cgroup "$CGROUP/below"
	configure "cgroup=$CGROUP_PATH"
	spares_bystanders
}

@test "a command keeps its uprobe when its children exit, whatever the file is called" {
	local round

	mv caller "a #b"
	counter 0 "uprobe:$WORK/a #b:probed" 0
	printf '%s\n' "family 10" "call 10" "fork 10" "thread 10" "call 10" >script
	for round in 1 2 3 4 5; do
		profile taskset -c 0 sh -c '"./a #b" <script >/dev/null'
		assert_eq "$round: $(get 0/value)" "$round: 450"
	done
}

@test "with children at none, a uprobe counts in threads and not in children" {
	start_caller target
	counter 0 "uprobe:$WORK/caller:probed" 0
	configure "pids=$PID" children=none enable=1
	work target
	configure enable=0
	assert_eq "$(get 0/value)" 300
}

@test "with pids, a uprobe takes a rate" {
	counter 0 "uprobe:$WORK/caller:probed" 100hz
	profile sh -c 'echo call 20000 | ./caller'
	assert_eq "$(get 0/value)" 20000
	assert_between "$(samples | wc -l)" 1 19999
}

@test "a task counts only while it is in the cgroup, and once, with or without pids" {
	local pids

	make_cgroup
	mkdir "$CGROUP/in" "$CGROUP/out"
	start_caller target in_cgroup "$CGROUP/in"
	counter 0 "uprobe:$WORK/caller:probed" 0
	for pids in all "$PID"; do
		configure "cgroup=$CGROUP_PATH/in" "pids=$pids" enable=1
		ask target "call 1"
		echo "$PID" >"$CGROUP/out/cgroup.procs"
		work target
		echo "$PID" >"$CGROUP/in/cgroup.procs"
		work target
		configure enable=0
		assert_eq "$(get 0/value)" 4501
		run -1 grep -E 'uprobes missed|uprobes may' "$MNT/summary"
	done
}

@test "a task that enters the cgroup is probed from then on, and the report says so" {
	need_narrow_uprobes
	make_cgroup
	start_caller target
	counter 0 "uprobe:$WORK/caller:probed" 0
	configure "cgroup=$CGROUP_PATH" enable=1
	echo "$PID" >"$CGROUP/cgroup.procs"
	wait_for is_patched target
	configure dump=1
	work target
	configure enable=0
	assert_eq "$(get 0/value)" 4500
	assert_contains "$(get summary)" "Tasks entered the cgroup during the run"

	configure enable=1
	work target
	configure enable=0
	assert_eq "$(get 0/value)" 4500
	run -1 grep entered "$MNT/summary"
}

@test "a task that enters the cgroup and exits before it can be probed is told of" {
	need_narrow_uprobes
	make_cgroup
	counter 0 "uprobe:$WORK/caller:probed" 0
	configure "cgroup=$CGROUP_PATH" enable=1
	stop_process "$DAEMON"
	(in_cgroup "$CGROUP" ./caller <<<"call 10")
	kill -CONT "$DAEMON"
	configure enable=0
	assert_contains "$(get summary)" "uprobes missed their first calls"
}

@test "the events of tasks that have passed through the cgroup are closed, and their counts kept" {
	local n first

	need_narrow_uprobes
	make_cgroup
	counter 0 "uprobe:$WORK/caller:probed" 0
	configure "cgroup=$CGROUP_PATH" enable=1
	for n in {1..20}; do
		start_caller "visitor$n" in_cgroup "$CGROUP"
		wait_for is_patched "visitor$n"
		configure dump=1
		ask "visitor$n" "call 10"
		end_process "$PID"
		first=${first:-$(open_events | wc -l)}
	done
	assert_between "$(open_events | wc -l)" 1 "3 * $first"
	configure enable=0
	assert_eq "$(get 0/value)" 200
}

@test "an instruction that the kernel cannot probe is refused, not counted as 0" {
	need_x86_64
	# hlt
	printf '\xf4' | dd of=caller bs=1 seek=$(($(offset_of probed))) conv=notrunc status=none
	counter 0 "uprobe:$WORK/caller:probed"
	spawn sleep 60
	configure "pids=$PID"
	refused enable 1 "cannot be probed"
	assert_eq "$(definitions)" ""
}

# But for those that other tests define meanwhile.
tracepoints() {
	get events | grep -P '\tTracepoint$' | grep -v ^optest:
}

@test "events lists each tracepoint once while probes come and go" {
	local i

	start_caller target
	counter 0 "uprobe:$WORK/caller:probed" 0
	configure "pids=$PID"
	mount_tracefs
	tracepoints >before
	sort before | uniq -d | diff /dev/null -
	assert_eq "$(grep -c ^sched: before)" "$(find /sys/kernel/tracing/events/sched -name id | wc -l)"
	# shellcheck disable=SC2016 # for the inner shell
	spawn sh -c 'while [ ! -e enough ]; do echo 1 >"$0" && echo 0 >"$0" || exit; done' "$MNT/enable"
	for ((i = 0; i < 40; i++)); do
		tracepoints | diff before -
	done
	touch enough
	reap "$PID"
}

# A daemon that starts removes nothing while any other holds the lock on uprobe_events.
# bats test_tags=alone
@test "a killed daemon's uprobe is gone from its target, and the next daemon removes its definition" {
	local living=$DAEMON killed

	start_caller target
	counter 0 "uprobe:$WORK/caller:probed" 0
	configure "pids=$PID" enable=1
	run -1 grep oprofilefs: "$MNT/events"

	mkdir second third
	MNT=$WORK/second mount_fs
	killed=$DAEMON
	MNT=$WORK/second counter 0 "uprobe:$WORK/caller:probed" 0
	MNT=$WORK/second configure "pids=$PID" enable=1
	assert_eq "$(definitions "$killed" | wc -l)" 1
	end_process "$killed"
	MNT=$WORK/third mount_fs
	assert_eq "$(definitions "$killed" | wc -l) $(definitions "$living" | wc -l)" "0 1"

	work target
	configure dump=1
	assert_eq "$(get 0/value)" 4500
	unmount_fs "$living"
	assert_eq "$(ask target patched)$(definitions "$living")" 0
}
