# Tracepoints, uprobes, the list of events, and real counters where this machine has them.
load helpers

setup() {
	common_setup
	# Tests have a mount namespace of their own.
	while ((EUID == 0)) && mountpoint -q /sys/kernel/tracing; do
		umount /sys/kernel/tracing
	done
	mount_fs
}

need_event() {
	grep -qP "^\Q$1\E\t" "$MNT/events" || skip "this machine cannot count $1"
}

need_uprobes() {
	[[ -d /sys/bus/event_source/devices/uprobe ]] || skip "this kernel has no uprobes"
}

need_pmu() {
	[[ $(get cpu_type) != timer ]] || skip "this machine has no hardware PMU"
}

@test "a tracepoint counts 1,000 calls as 1,000, and no tracefs is left mounted" {
	local before

	grep -qw tracefs /proc/filesystems || skip "this kernel has no tracefs"
	before=$(<"/proc/$DAEMON/mountinfo")
	counter 0 syscalls:sys_enter_write
	profile dd if=/dev/zero of=/dev/null bs=1 count=1000 status=none
	assert_eq "$(get 0/value)" 1000
	assert_eq "$(samples | cut -f 4,8 | uniq -c | xargs)" "1000 $PID dd"
	assert_eq "$(<"/proc/$DAEMON/mountinfo")" "$before"
	refused 0/event sched:sched_swich "did you mean 'sched:sched_switch'?"
}

@test "an event of the kernel's own is refused without kernel mode, where it would read 0" {
	need_event sched:sched_switch
	counter 0 sched:sched_switch
	configure 0/kernel=0
	refused enable 1 "only in kernel mode"
}

@test "a uprobe counts 1,000 calls as 1,000, in a program and in a library" {
	local libc

	need_uprobes
	counter 0 "uprobe:$WORKLOADS/faulter:touch"
	profile "$WORKLOADS/faulter" 1000 0
	assert_eq "$(get 0/value)" 1000
	assert_eq "$(samples | cut -f 6,10 | uniq -c | xargs)" "1000 user touch"

	libc=$(ldd /bin/dd | awk '/libc\.so/ { print $3 }')
	counter 0 "uprobe:$libc:write" 10
	profile taskset -c 0 dd if=/dev/zero of=/dev/null bs=1 count=1000 status=none
	assert_eq "$(get 0/value) $(samples | wc -l)" "1000 100"
}

@test "a target under a uprobe can fork, and another process's calls are not counted" {
	need_uprobes
	counter 0 "uprobe:$WORKLOADS/faulter:touch" 0
	counter 1 "uprobe:$WORKLOADS/faulter:touch" 100
	# shellcheck disable=SC2016 # for the inner shell
	start_profile taskset -c 0 sh -ec '"$0" 600 0; "$0" 400 0' "$WORKLOADS/faulter"
	"$WORKLOADS/faulter" 500 0
	reap "$PID"
	configure enable=0
	assert_eq "$(get 0/value) $(get 1/value)" "1000 1000"
	assert_eq "$(samples | cut -f 3,10 | uniq -c | xargs)" "10 1 touch"
	books_balance
}

@test "a uprobe on what is not a function is refused with the cause" {
	need_uprobes
	mkfifo fifo
	echo text >text
	refused 0/event "uprobe:$WORKLOADS/faulter:no_such_function" no_such_function
	refused 0/event "uprobe:$WORK/missing:main" "No such file"
	refused 0/event "uprobe:$WORK/fifo:main" "not a program"
	refused 0/event "uprobe:$WORK/text:main" ELF
	refused 0/event uprobe:faulter:main "absolute path"
}

@test "an ordinary user is told what tracepoints and uprobes need, and offered neither" {
	need_command fusermount3
	need_uprobes
	need_paranoid_2
	unmount_fs
	mount_as_user
	# shellcheck disable=SC2016 # for the inner shell
	run -0 "${AS_USER[@]}" bash -ec 'cd "$0"; cut -f 1 events
		for event; do echo "$event" >0/event; grep problem= 0/attr; done' \
		"$MNT" sched:sched_switch "uprobe:$WORKLOADS/faulter:touch" context-switches
	assert_contains "$output" $'\npage-faults\n'
	assert_contains "$output" "problem=tracepoints need access to tracefs"
	assert_contains "$output" "problem=uprobes need CAP_SYS_ADMIN"
	assert_contains "$output" "problem=context-switches happens only in kernel mode"
	[[ $output != *$'\n'sched:* && $output != *$'\n'context-switches* ]]
}

@test "each line of events is a name that is valid, a tab and a description" {
	local name

	get events >listed
	assert_eq "$(grep -cvP '^[^\t ]+\t[^\t]+$' listed)" 0
	grep -q ^page-faults listed
	while read -r name _; do
		configure "0/event=$name"
		holds 0/valid 1 || fail "$name: $(get 0/attr)"
	done < <(head -n 16 listed)
}

@test "without a PMU a hardware event is decoded, not listed, and refused at enable" {
	[[ $(get cpu_type) == timer ]] || skip "this machine has a hardware PMU"
	run -1 grep ^cycles "$MNT/events"
	counter 0 r108000c0
	assert_eq "$(get 0/valid)" 0
	assert_contains "$(get 0/attr)" config=0x108000c0
	refused enable 1 "use cpu-clock"
	for event in cycles cycles:upp; do
		counter 0 "$event"
		assert_contains "$(get 0/attr)" problem=
		refused enable 1 "use cpu-clock"
		assert_contains "$(get error)" PMU
		assert_eq "$(get 0/valid) $(get enable) $(get 0/event)" "0 0 $event"
	done
}

@test "on real counters, there is a sample for every count of cycles" {
	need_pmu
	counter 0 cycles 1000003
	profile taskset -c 0 "$WORKLOADS/split" 500
	assert_near "$(samples | wc -l)" "$(get 0/value) / 1000003" 3%
	assert_near "$(user_share hot)" 60 5
	books_balance
}

@test "on real counters, the two modes add up, also among more events than counters" {
	local number

	need_pmu
	for number in 0 1 2 3 4 5; do
		counter "$number" instructions 0
	done
	configure 0/kernel=0 1/user=0
	profile "$WORKLOADS/split" 500
	assert_near "$(($(get 0/value) + $(get 1/value)))" "$(get 5/value)" 10%
	assert_between "$(get 1/value)" 1 "$(get 0/value) / 5"
}

@test "on real PEBS, a load has an address, a latency and a source" {
	need_pmu
	[[ $(get cpu_type) == i386/* ]] || skip "this CPU is not Intel's"
	configure 0/event=mem-loads
	holds 0/valid 1 || skip "this machine offers no PEBS"
	counter 0 mem-loads 1009
	profile "$WORKLOADS/faulter" 50000 0
	assert_between "$(samples | grep addr=0x | grep weight= | grep -c data_src=)" 1 1e9
}

@test "on real IBS, ops come with their registers" {
	[[ -d $MNT/ibs_op ]] || skip "this machine has no IBS"
	configure ibs_op/enable=1
	profile "$WORKLOADS/split" 300
	assert_between "$(samples | grep -c 'hot.*ibs_op_data=0x')" 100 1e9
}
