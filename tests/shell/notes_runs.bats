# Notes on what a run left out: each hint, once followed, fills the gap.

load helpers
load note_helpers

setup() {
	common_setup
	remount
}

@test "a counter that was not in the run, or only counted" {
	profile "$WORKLOADS/alpha" 20
	noted Empty "this counter was not in the run; write 1 to 1/enabled" "$MNT/1/profile/top"
	counter 1 cpu-clock 0
	profile "$WORKLOADS/alpha" 20
	noted Empty "this counter only counts; write auto to 1/count" "$MNT/1/profile/top"
	configure 1/count=auto
	profile "$WORKLOADS/alpha"
	assert_between "$(user_share in_alpha "$MNT/1/profile/top")" 50 100
}

@test "a period that is longer than the run" {
	configure 0/count=100000000000
	profile "$WORKLOADS/alpha" 20
	noted Empty "did too little to be sampled; run for longer, or sample more often with 0/count."
	configure 0/count=400000
	profile "$WORKLOADS/alpha" 20
	not_noted Empty
}

@test "samples without data addresses" {
	counter 0 page-faults 1
	profile "$WORKLOADS/alpha" 1
	noted Empty "no data addresses" "$MNT/profile/memory"
	configure 0/precise=1
	profile "$WORKLOADS/alpha" 1
	grep -F '[stack]' "$MNT/profile/memory"
}

@test "kernel mode that is left out" {
	profile "$WORKLOADS/kernelheavy" 100
	noted "Left out" "write 1 to 0/kernel and enable_kernel."
	configure 0/kernel=1 enable_kernel=1
	profile "$WORKLOADS/kernelheavy" 100
	not_noted "Left out"
	grep -F '[kernel]' "$MNT/profile/images"
}

@test "rings that overflow while the daemon stands still" {
	profile_unattended() {
		spawn_held "$WORKLOADS/writer" 1 20000
		configure "pids=$PID" start_on_exec=1 enable=1
		stop_process "$DAEMON"
		release "$PID"
		reap "$PID"
		kill -CONT "$DAEMON"
		configure enable=0
	}
	watch_writer 0 1
	configure backtrace_depth=0 cpu_buffer_size=1024
	profile_unattended
	noted Lost "overflowed the per-CPU buffers; raise cpu_buffer_size"
	configure cpu_buffer_size=65536
	profile_unattended
	not_noted Lost
	assert_eq "$(column_sum "$MNT/profile/top")" 20000
}
