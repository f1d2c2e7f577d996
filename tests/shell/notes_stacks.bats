# A note on cut stacks states the cause, and its hint makes them whole.

load helpers
load note_helpers
load stack_helpers

IN_WORK='(^|;)work$'

setup() {
	common_setup
	need_unwinding
	remount
}

is_whole() {
	stacks_match 100 '^[^;]+;(.*;)?main;' "$IN_WORK"
	assert_eq "$(stack_share '^\[cut\]' "$IN_WORK")" 0.00
}

@test "a stack deeper than backtrace_depth" {
	configure backtrace_depth=4
	profile "$WORKLOADS/stacks" recursion 60 20
	noted Cut ": the stack is too deep; raise backtrace_depth."
	configure backtrace_depth=64
	profile "$WORKLOADS/stacks" recursion 60 20
	is_whole
}

@test "a stack longer than the copy, and then than the largest copy" {
	configure backtrace_bytes=1024
	profile "$WORKLOADS/stacks" recursion 60 20
	noted Cut "past the bytes that were copied; raise backtrace_bytes, up to 61440."
	configure backtrace_bytes=61440
	profile "$WORKLOADS/stacks" recursion 60 20
	is_whole

	cat >huge.c <<-'END'
		#include <time.h>
		static void work(void) { while (clock() < 60000) for (volatile int i = 0; i < 99999; i++); }
		static void huge(void) { volatile char frame[100000]; for (int i = 0; i < 100000; i++) frame[i] = 0; work(); }
		int main(void) { huge(); }
	END
	# Room for all of these large samples to wait for the new program's unwind tables.
	configure cpu_buffer_size=200
	cc -fomit-frame-pointer -o huge huge.c
	profile ./huge
	noted Cut "in $WORK/huge: the stack goes on past the most bytes that can be copied; build with -fno-omit-frame-pointer"
	cc -fno-omit-frame-pointer -o framed huge.c
	profile ./framed
	is_whole
}

@test "deep recursion with frame pointers ends at perf_event_max_stack" {
	local sysctl=/proc/sys/kernel/perf_event_max_stack mode

	(($(<$sysctl) == 127)) || skip "needs the default perf_event_max_stack"
	configure backtrace_bytes=16384
	profile "$WORKLOADS/stacks-fp" recursion 60 200
	noted Cut "only kernel.perf_event_max_stack frames; raise that"
	not_noted "with -fno-omit"

	# The daemon asks for as many frames as this file says, so the machine's value can stay.
	configure backtrace_bytes=1024
	for mode in auto fp; do
		echo 32 >limit
		mount --bind limit $sysctl
		configure backtrace_mode=$mode
		profile "$WORKLOADS/stacks-fp" recursion 60 50
		noted Cut "only kernel.perf_event_max_stack frames"
		umount $sysctl
		profile "$WORKLOADS/stacks-fp" recursion 60 50
		is_whole
		not_noted perf_event_max_stack
	done
}

@test "fp mode on code without frame pointers, and in a signal handler" {
	configure backtrace_mode=fp
	profile "$WORKLOADS/stacks" recursion 60 5
	noted Cut "$WORKLOADS/stacks"
	noted Cut ": the code keeps no frame pointer; build with -fno-omit-frame-pointer, or leave backtrace_mode at auto."
	profile "$WORKLOADS/stacks-fp" recursion 60 5
	is_whole
	profile "$WORKLOADS/stacks-fp" signal 60
	noted Cut "do not lead out of a signal handler; leave backtrace_mode at auto."
	configure backtrace_mode=auto
	profile "$WORKLOADS/stacks-fp" signal 60
	is_whole
	profile "$WORKLOADS/stacks" recursion 60 5
	is_whole
}

@test "code with no unwind tables, whose instructions hide its caller too" {
	[[ $HOSTTYPE == x86_64 ]] || skip "the C library's frame pointer leads to the root here"
	cat >bare.c <<-'END'
		#include <time.h>
		void work(void);
		void *kept;
		__asm__(".text; .globl work; work: mov %rsp, kept(%rip); and $-64, %rsp; mov $99999, %ecx;"
		        "1: dec %ecx; jnz 1b; mov kept(%rip), %rsp; ret");
		int main(void) { while (clock() < 60000) work(); }
	END
	cc -o bare bare.c
	profile ./bare
	noted Cut "in $WORK/bare: the code has no unwind tables, and neither its instructions nor"
}

@test "a handler on a stack of its own has no hint" {
	profile "$WORKLOADS/stacks" altstack 60
	noted Cut ": a signal handler ran on a stack of its own, and only that one was copied."
}

@test "a stack that is cut for want of descriptors names that limit" {
	spawn_held "$WORKLOADS/stacks" recursion 60 5
	configure "pids=$PID" start_on_exec=1 enable=1
	prlimit --pid "$DAEMON" --nofile=3:
	release "$PID"
	reap "$PID"
	configure enable=0
	noted Cut "ran out of descriptors; raise its RLIMIT_NOFILE (ulimit -n)."
	prlimit --pid "$DAEMON" --nofile=1024:
	profile "$WORKLOADS/stacks" recursion 60 5
	is_whole
}

@test "a stack that is cut for want of memory for indexes names that limit" {
	seq -f "$(printf 'f%0200d' 0)%g" 5000 |
		awk '{ print ".text\n.type " $0 ",%function\n" $0 ": nop\n.size " $0 ",.-" $0 }' >many.s
	cc -O2 -fomit-frame-pointer -D_GNU_SOURCE -I"$ROOT" -Wa,--noexecstack -o large \
		"$ROOT/tests/workloads/stacks.c" many.s
	make_cgroup
	mkdir "$MNT/instances/app"
	sample_app() {
		counter 0 cpu-clock 999hz
		configure backtrace_depth=64 0/kernel=0 enable=1
		(in_cgroup "$CGROUP" ./large recursion 100 5)
		configure enable=0
	}
	configure "limits/app/cgroup=$CGROUP_PATH" limits/app/max_symbol_memory=1M
	within app sample_app
	within app noted Cut "memory for symbol tables is used up; raise its limit max_symbol_memory."
	configure limits/app/max_symbol_memory=64M
	within app sample_app
	within app is_whole
}

@test "samples that cannot wait for a slow worker do so with a larger cpu_buffer_size" {
	local indexer

	# profile_slowly PROGRAM: the indexer stands still until the program has made its samples.
	profile_slowly() {
		cp "$WORKLOADS/stacks" "$1"
		kill -STOP "$indexer"
		start_profile "./$1" recursion 250 200
		reap "$PID"
		kill -CONT "$indexer"
		configure enable=0
	}
	configure backtrace_bytes=61440
	profile "$WORKLOADS/stacks" recursion 20 5
	indexer=$(pgrep -P "$DAEMON")
	profile_slowly first
	noted Cut "in $WORK/first"
	noted Cut "the file's unwind tables were not ready in time; samples wait longer, up to 5 s, with a higher cpu_buffer_size"
	configure cpu_buffer_size=1000
	profile_slowly second
	is_whole
}

@test "a flame graph without callers names backtrace_depth" {
	configure backtrace_depth=0
	profile "$WORKLOADS/stacks" recursion 60 5
	assert_contains "$(get profile/flamegraph.svg)" "No callers: backtrace_depth was 0; write 128 to it"
	configure backtrace_depth=128
	profile "$WORKLOADS/stacks" recursion 60 5
	is_whole
	run -1 grep -c "No callers" "$MNT/profile/flamegraph.svg"
}
