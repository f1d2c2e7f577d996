# Python's frames at events that are counted exactly: tracepoints and uprobes.
load helpers
load note_helpers
load stack_helpers

PYTHON=/usr/bin/python3

setup() {
	common_setup
	need_root
	need_command "$PYTHON"
	mount_tracefs
	# Both functions call write with the same C stack, so only their frames tell them apart.
	cat >calls.py <<-'END'
		import os, sys
		def one(): os.write(null, b'1')
		def two(): os.write(null, b'22')
		null = os.open('/dev/null', os.O_WRONLY)
		os.close(os.open('ready', os.O_CREAT))
		open('go').read()
		for _ in range(100): one(); two(); two(); os.getppid()
	END
	mkfifo go
}

teardown() {
	common_teardown
	[[ -z ${DEFINED-} ]] || echo "-:$DEFINED" >>/sys/kernel/tracing/uprobe_events
}

# run_calls SETTING...: attaches to calls.py before it makes its calls. A sample of a thread that is
# preempted before its walk may lack frames.
run_calls() {
	local first=(chrt --fifo 1)

	"${first[@]}" true 2>/dev/null || first=(nice -n -20)
	rm -f ready
	spawn "${first[@]}" "$PYTHON" -S calls.py
	wait_for test -e ready
	configure "pids=$PID" "$@" enable=1
	: >go
	reap "$PID"
	configure enable=0
}

# calls COUNTER FUNCTION
calls() {
	folded_sum ";<module> \(calls.py\);$2 \(calls.py\)[; ]" "$MNT/$1/profile/folded"
}

# A probe in this copy touches no other test.
own_python() {
	cp "$(realpath "$PYTHON")" .
	PYTHON=$PWD/$(basename "$(realpath "$PYTHON")")
}

libc() {
	ldd "$PYTHON" | awk '$1 ~ /^libc\.so/ { print $3 }'
}

# A thread that is preempted between a tracepoint's sample and its walk has no frames for it.
# bats test_tags=alone
@test "each sample of a tracepoint or a uprobe has its own frames, whatever the filter or count" {
	mount_for_stacks 1 0/event=syscalls:sys_enter_write cpu_buffer_size=2000
	counter 1 syscalls:sys_exit_write 1
	configure "1/filter=ret == 1"
	counter 2 "uprobe:$(libc):write" 1
	counter 3 cpu-clock 50000
	run_calls
	assert_eq "$(calls 0 one) $(calls 0 two) $(get 0/value)" "100 200 300"
	assert_eq "$(calls 1 one) $(calls 1 two) $(get 1/value)" "100 0 100"
	assert_eq "$(calls 2 one) $(calls 2 two) $(get 2/value)" "100 200 300"
	assert_eq "$(samples_lost)" 0
	not_noted 'native frames only'
	books_balance

	# Each CPU counts its own period.
	taskset -pc 0 "$BASHPID" >/dev/null
	run_calls 0/count=3 2/count=3
	assert_eq "$(calls 0 one) $(calls 0 two) $(calls 2 one) $(calls 2 two)" "0 100 0 100"
}

# A start waits only a second for the interpreters of the whole machine to be examined.
# bats test_tags=alone
@test "a uprobe of the whole machine has them too" {
	own_python
	mount_for_stacks 1 "0/event=uprobe:$PYTHON:_Py_write" cpu_buffer_size=2000
	run_calls pids=all
	assert_eq "$(calls 0 one) $(calls 0 two)" "100 200"
}

@test "a probe that someone else has defined cannot have them, and says so" {
	local offset

	own_python
	offset=$(objdump -dF --disassemble=_Py_write "$PYTHON" |
		sed -n 's/.*<_Py_write[^+>]*> (File Offset: \(.*\)):$/\1/p')
	DEFINED=optest/write$$
	echo "p:$DEFINED $PYTHON:$offset" >>/sys/kernel/tracing/uprobe_events
	mount_for_stacks 1 "0/event=${DEFINED/\//:}"
	run_calls
	assert_eq "$(get 0/value)" 300
	noted Warning 'Python has native frames only: a BPF program could cost hits of a probe'
}

@test "a wait for the GIL is one for a lock" {
	cat >busy.py <<'PYTHON'
import threading

def spin():
    for _ in range(5_000_000):
        pass

for _ in range(4):
    threading.Thread(target=spin).start()
PYTHON
	"$OPFS" run -q -e wall --only 'function=spin (busy.py)' -o top.txt -- /usr/bin/python3 busy.py
	assert_between "$(awk '$4 == "lock" && $6 == "spin" { print $1 + 0 }' top.txt)" 10 100
}
