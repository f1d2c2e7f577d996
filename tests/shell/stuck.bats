# The file `stacks` and opfs stacks: what threads are doing now.
# shellcheck disable=SC2016 # scripts for inner shells
load helpers
load stuck_helpers

setup() {
	common_setup
	need_root
}

switches() {
	grep -h ctxt_switches "/proc/$PID"/task/*/status
}

@test "deadlocks of one, two and three threads are named, and come first" {
	mount_fs
	for scene in 'stuck plain 1' 'stuck-nofp plain 2' 'stuck recursive 2' 'stuck robust 2' \
		'stuck plain 3'; do
		read -r program kind count <<<"$scene"
		get_stuck "$WORKLOADS/$program" "$kind" "$count"
		configure "pids=$PID"
		look_until $((count + 1)) 'deadlock\)$' get stacks
		is_a_ring "$count"
		assert_eq "$(head -n "$count" shown | grep -c '(deadlock)$')" "$count"
	done
	assert_contains "$(frames_of w0)" 'futex_wait [kernel];'
	look_until 1 'blocked in pause$' get stacks
	run -1 grep '^#\|\[cut\]' shown

	# No thread is even woken.
	before=$(switches)
	configure inline_frames=0
	get stacks >shown
	assert_eq "$(switches)" "$before"
	assert_eq "$(frames_of w0 'stuck\.c')" "transfer $(line_of 'in transfer');teller $(line_of 'in teller')"

	end_process "$PID"
	assert_eq "$(get stacks)" "# No threads: pid $PID has gone; write others to pids, or all."
}

@test "waits that time out are no deadlock" {
	get_stuck "$WORKLOADS/stuck" timed 2
	look_until 3 'on a mutex held by'
	run -1 grep deadlock shown
}

@test "a thread in state D, one that runs, a child, and a futex that only looks like a mutex" {
	get_stuck "$WORKLOADS/stuck" mixed
	look_until 4 'late0: blocked|mimic0: blocked|: blocked in vfork|^    spin stuck'
	assert_eq "$(heading_of late0)" "blocked in futex, on a mutex held by tid $PID"
	assert_eq "$(heading_of mimic0)" 'blocked in futex'
	assert_eq "$(heading_of spinner0)" running
	assert_eq "$(frames_of spinner0 'stuck\.c|cut' | sed 's/:[0-9]*//g')" 'spin stuck.c;spinner stuck.c'
	assert_eq "$(awk '$1 == "pid" { print $2 }' shown | sort -u | wc -l)" 2

	"$OPFS" stacks -p "$PID" --children none >shown
	assert_eq "$(heading_of spawner0)" 'blocked in vfork, uninterruptible (state D)'
	assert_eq "$(frames_of spawner0 'stuck\.c|cut')" "spawner $(line_of 'in spawner')"
}

# These threads are a storm of context switches.
# bats test_tags=alone
@test "threads that never stay anywhere get whole stacks that fit their system calls" {
	mount_fs
	get_stuck "$WORKLOADS/stuck" restless 3
	configure "pids=$PID"
	for _ in {1..10}; do
		get stacks
		echo
	done >shown
	assert_eq "$(grep -c '^pid' shown)" 40
	assert_between "$(grep -c 'moved while' shown)" 0 6
	assert_eq "$(awk -v RS= '/ f[0-9]: / && !/moved while/ && (!/fidget/ || /\[cut\]/ ||
		(/in clock_nanosleep/ && !/nap_in_a/) || (/in sched_yield/ && !/nap_in_b/))' shown)" ''
}

@test "an ordinary user gets what /proc allows, and is told the rest" {
	need_command fusermount3
	allow_user_mounts
	get_stuck "${AS_USER[@]}" "$WORKLOADS/stuck-nofp" plain 3
	if (($(cat /proc/sys/kernel/yama/ptrace_scope 2>/dev/null || echo 0) == 0)); then
		look_until 4 'deadlock\)$' "${AS_USER[@]}" "$OPFS" stacks -p "$PID"
		is_a_ring 3
		grep -q '^# Threads were read from /proc, .*BPF' shown

		get_stuck "${AS_USER[@]}" "$WORKLOADS/stuck" mixed
		look_until 1 '^# .*: cut short, .*frame pointer' "${AS_USER[@]}" "$OPFS" stacks -p "$PID"
		(($(</proc/sys/kernel/perf_event_paranoid) > 2)) ||
			look_until 1 '^    spinner stuck.c' "${AS_USER[@]}" "$OPFS" stacks -p "$PID"
		end_process "$PID"
	fi
	get_stuck "$WORKLOADS/stuck" plain 2
	look_until 4 ': blocked$' "${AS_USER[@]}" "$OPFS" stacks -p "$PID"
	grep -q '^# 4 threads: no stack, as the profiler may not read the process' shown
	run -1 grep '^    ' shown
}

@test "root without BPF gets deadlocks from /proc, and a confined instance no kernel names" {
	make_cgroup
	mount_by_descriptor setpriv --bounding-set=-bpf,-sys_admin
	get_stuck in_cgroup "$CGROUP" "$WORKLOADS/stuck-nofp" plain 2
	configure "pids=$PID"
	look_until 3 'deadlock\)$' get stacks
	is_a_ring 2
	grep -q '^# Threads were read from /proc' shown
	grep -q '^    .*futex.* \[kernel\]' shown

	make_confined app
	get instances/app/stacks >shown
	is_a_ring 2
	assert_eq "$(grep -F '[kernel]' shown | sort -u)" '    [kernel]'
}

@test "a confined instance gets its own cgroup, by its own pids, without the kernel's names" {
	make_cgroup
	mount_fs
	mkdir "$MNT/instances/app" "$CGROUP"/{tenant,other}
	configure "limits/app/cgroup=$CGROUP_PATH/tenant"
	get_stuck in_cgroup "$CGROUP/other" "$WORKLOADS/stuck" crowd 1
	get_stuck in_cgroup "$CGROUP/tenant" unshare --pid --kill-child --mount-proc "$WORKLOADS/stuck" plain 2
	look_until 3 'deadlock\)$' get instances/app/stacks
	is_a_ring 2
	assert_eq "$(awk '$1 == "pid" && $5 != "unshare:" { print $2, $4, $5 }' shown | sort | xargs)" \
		'1 1 stuck: 1 2 w0: 1 3 w1: 1 4 late0:'
	assert_eq "$(grep -F '[kernel]' shown | sort -u)" '    [kernel]'

	configure limits/app/kernel=1
	get instances/app/stacks >shown
	assert_contains "$(frames_of w0)" 'futex_wait [kernel];'

	# The host sees the same holders by its own tids.
	configure "cgroup=$CGROUP_PATH/tenant"
	get stacks >shown
	is_a_ring 2
	[[ $(<"/proc/$(tid_of w1)/comm") == w1 ]]
}

# On a busy machine, a thread that spins may move during any one reading.
has_still_lines() {
	has_lines "$@" && ! grep -q moved shown
}

@test "a hung Python program is at the lines that faulthandler gives" {
	need_command /usr/bin/python3
	get_stuck /usr/bin/python3 "$ROOT/tests/workloads/python/hung.py"
	# After it has said "ready", main still needs the GIL to come to its last line.
	wait_for has_still_lines 3 '^    ((Teller.transfer|spin) hung.py|main hung.py:41$)' || fail "$(<shown)"
	kill -USR1 "$PID"
	wait_for grep -q '<module>' stuck.out
	diff <(sed -nE 's/^  File ".*\/(.*)", line ([0-9]+) in (.*)/\3 \1:\2/p; /^$/p' stuck.out |
		awk -v RS= '{ $1 = $1; print }' | sort -u) \
		<(sed -nE 's/^    ([A-Za-z]*\.)?(.* .*\.py:[0-9]+)$/\2/p; /^$/p' shown |
			awk -v RS= '{ $1 = $1; print }' | sort)
	run -1 grep -F '[cut]' shown
}

@test "a confined instance gets Python's frames from a worker" {
	need_command /usr/bin/python3
	make_cgroup
	mount_fs
	make_confined app
	get_stuck in_cgroup "$CGROUP" unshare --pid --kill-child /usr/bin/python3 \
		"$ROOT/tests/workloads/python/hung.py"
	look_until 3 '^    (Teller.transfer|spin|main) hung.py' get instances/app/stacks
	assert_eq "$(awk -v RS= '/Teller.transfer hung.py:21\n    Teller.run hung.py:25/' shown |
		grep -cE '^pid 1 tid [23] (python3|Thread-[12]): blocked in futex$')" 2
}

# silenced PID COMMAND...: to the command, these files wait as those of a process stuck in exec can.
silenced() {
	[[ -p never ]] || mkfifo never
	timeout 30 unshare --mount sh -c 'for file in stat auxv "task/$0/stat"; do
		mount --bind never "/proc/$0/$file" || exit; done; exec "$@"' "$@"
}

@test "a process whose files in /proc never answer holds up no other, and is shown" {
	make_cgroup
	get_stuck in_cgroup "$CGROUP" "$WORKLOADS/stuck" crowd 1
	silent=$PID
	get_stuck in_cgroup "$CGROUP" "$WORKLOADS/stuck" plain 2
	look_until 3 'deadlock\)$'
	silenced "$silent" "$OPFS" stacks -p "$PID" >shown
	is_a_ring 2
	silenced "$silent" "$OPFS" stacks --cgroup "$CGROUP_PATH" >shown
	is_a_ring 2
	assert_eq "$(heading_of s0)" 'blocked in pause'
}

@test "opfs stacks needs a target that exists" {
	run -2 "$OPFS" stacks
	assert_contains "$output" 'name the processes with -p'
	run -1 "$OPFS" stacks -p 2147483647
	assert_contains "$output" 'no process has pid 2147483647'
}
