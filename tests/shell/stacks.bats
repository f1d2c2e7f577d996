# Stacks are whole without frame pointers, and say so when they are not.

load helpers
load stack_helpers

# The C library's own functions have names only where its debug symbols are installed.
MAIN='^_start;__libc_start_main[^;]*;[^;]+;main'
CHAIN_MAIN='^(__libc_start_call_main|\[libc[^;]*);main'
IN_WORK='(^|;)work$'

@test "a qsort callback reaches the entry point, however the program was linked" {
	local program

	mount_for_stacks "$PERIOD" 0/kernel=0
	for program in "$WORKLOADS"/stacks{,-nopie,-static,-lld,-lld-nopie,-debugframe}; do
		[[ -x $program ]] || continue
		echo "$program"
		profile "$program" qsort 120
		stacks_match 100 "$MAIN;sort;(.*;)?qsort_r;(.*;)?compare(;|$)" ';compare(;|$)'
		stacks_match 98 "$(entry_pattern "$program")"
	done
}

@test "Debian's python3, xz and gzip reach their entry points" {
	# Python's own frames would cut the stacks that are taken while its walker loads.
	mount_for_stacks "$PERIOD" 0/kernel=0 runtime_frames=off
	head -c 600000 "$(realpath /usr/bin/python3)" >input
	profile /usr/bin/python3 -S -c '
import json, re
for i in range(5000): re.sub("[0-9]+", lambda m: str(len(m[0])), json.dumps({"a": [i, 2.5]}))'
	stacks_match 98 "$(entry_pattern /usr/bin/python3)"
	profile xz -T1 -k -1 input
	stacks_match 98 "$(entry_pattern "$(command -v xz)")"
	profile gzip -k -9 input
	stacks_match 98 "$(entry_pattern "$(command -v gzip)")"
}

# It takes all four of x86's breakpoints, and a run on a cgroup or on whole CPUs would hold one.
# bats test_tags=alone
@test "the start-up code that has no unwind entries is unwound" {
	local program=$WORKLOADS/stacks-nopie number=0 address name

	mount_for_stacks
	while read -r address _ name; do
		counter $((number++)) "mem:0x$address:x" 1
	done < <(nm "$program" | grep -E ' (_init|_fini|frame_dummy|__do_global_dtors_aux)$')
	profile "$program" big
	samples >hits
	for name in _init _fini frame_dummy __do_global_dtors_aux; do
		grep -E "stack=_start;__libc_start_main[^;]*;(.*;)?$name$" hits
	done
}

@test "recursion 200 deep is cut, with its share reported, or whole given the bytes" {
	mount_for_stacks "$PERIOD" backtrace_bytes=16384
	profile "$WORKLOADS/stacks" recursion 60 200
	stacks_match 100 '^\[cut\];(recurse;)+work$' "$IN_WORK"
	grep -E '^#.*[Cc]ut.*(9[0-9]|100)\.[0-9]+%.*backtrace_bytes' "$MNT/profile/top"
	configure backtrace_bytes=49152
	profile "$WORKLOADS/stacks" recursion 60 200
	stacks_match 100 "$MAIN;$(printf 'recurse;%.0s' {1..200})work$" "$IN_WORK"
}

@test "frame pointers carry a stack on where the copy runs out" {
	mount_for_stacks "$PERIOD" backtrace_bytes=16384
	profile "$WORKLOADS/stacks-fp" recursion 60 110
	stacks_match 100 "$CHAIN_MAIN;$(printf 'recurse;%.0s' {1..110})work$" "$IN_WORK"
	profile "$WORKLOADS/stacks-fp" big 60
	stacks_match 100 "$CHAIN_MAIN;big_frame;work$" "$IN_WORK"
	configure backtrace_mode=dwarf
	profile "$WORKLOADS/stacks-fp" big 60
	stacks_match 100 '^\[cut\];big_frame;work$' "$IN_WORK"
}

@test "a frame of 16 kB is cut, never a false root" {
	mount_for_stacks "$PERIOD" backtrace_bytes=16384
	profile "$WORKLOADS/stacks" big 60
	stacks_match 100 '^\[cut\];(main;)?big_frame;work$' "$IN_WORK"
	configure backtrace_bytes=32768
	profile "$WORKLOADS/stacks" big 60
	stacks_match 100 "$MAIN;big_frame;work$" "$IN_WORK"
}

@test "a signal handler shows what it interrupted" {
	local program

	mount_for_stacks
	for program in stacks stacks-static; do
		profile "$WORKLOADS/$program" signal 60
		stacks_match 100 "$MAIN;interrupted;[^;]+;handler;work$" "$IN_WORK"
	done
	profile "$WORKLOADS/stacks" altstack 60
	stacks_match 100 '^\[cut\];(main;)?interrupted;[^;]+;handler;work$' "$IN_WORK"
}

@test "so does the system call that returns from it" {
	local program

	echo '#include <signal.h>
		void handler(int number) {}
		int main(void) { signal(SIGUSR1, handler); for (int i = 0; i < 20; i++) raise(SIGUSR1); }' >raise.c
	need_command musl-gcc
	gcc raise.c -o shared
	gcc -static raise.c -o static
	musl-gcc -static raise.c -o musl
	for program in shared static musl; do
		"$OPFS" run -q -e syscalls:sys_enter_rt_sigreturn -o stacks.folded -- "./$program"
		assert_eq "$program: $(folded_sum ';main;[^;]*raise.*;(__restore_rt|\[[^;]*\+0x[^;]*)[; ]' stacks.folded)" "$program: 20"
	done
}

@test "the vDSO, threads and realigned frames are unwound" {
	mount_for_stacks
	profile "$WORKLOADS/stacks" vdso 100
	stacks_match 30 "$MAIN;read_clock;clock_gettime;(__vdso_|__kernel_)?clock_gettime(;|$)"
	# main() reads the clock too, now and then.
	stacks_match 100 "$MAIN;(read_clock;)?clock_gettime" 'clock_gettime;'
	stacks_match 90 "$MAIN;read_clock" 'clock_gettime;'
	profile "$WORKLOADS/stacks" thread 60
	stacks_match 100 '^[^;]+;[^;]+;thread_main;work$' "$IN_WORK"
	assert_eq "$(stack_share '^\[cut\]' "$IN_WORK")" 0.00
	profile "$WORKLOADS/stacks" realign 60
	stacks_match 100 "$MAIN;realigned;work$" "$IN_WORK"
}

@test "fp mode calls a stack whole only if it is" {
	mount_for_stacks "$PERIOD" backtrace_mode=fp
	profile "$WORKLOADS/stacks-fp" recursion 60 5
	stacks_match 100 "$CHAIN_MAIN(;recurse)(;recurse)(;recurse)(;recurse)(;recurse);work$" "$IN_WORK"
	profile "$WORKLOADS/stacks-fp" thread 60
	stacks_match 100 '^(start_thread|\[libc[^;]*);thread_main;work$' "$IN_WORK"
	profile "$WORKLOADS/stacks-fp" signal 60
	stacks_match 100 '^\[cut\];' "$IN_WORK"
	profile "$WORKLOADS/stacks" recursion 60 5
	stacks_match 100 '^\[cut\];' "$IN_WORK"
	assert_contains "$(get profile/top)" "leave backtrace_mode at auto"
}

@test "backtrace_depth keeps the innermost callers" {
	mount_for_stacks "$PERIOD" backtrace_depth=2
	profile "$WORKLOADS/stacks" recursion 60 5
	stacks_match 100 '^\[cut\];recurse;recurse;work$' "$IN_WORK"
}
