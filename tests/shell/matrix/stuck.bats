# opfs stacks where CI's machines may not allow the set-up.
load ../helpers
load ../stuck_helpers

@test "a real-time thread that runs is sampled" {
	need_root
	(($(nproc) > 1)) || skip "needs two CPUs"
	get_stuck "$WORKLOADS/stuck" mixed
	look_until 1 'spinner0: running'
	chrt --fifo --pid 1 "$(tid_of spinner0)" || skip "real-time scheduling is not permitted"
	"$OPFS" stacks -p "$PID" >shown
	end_process "$PID"
	assert_eq "$(heading_of spinner0)" running
	assert_contains "$(frames_of spinner0)" ';spinner stuck.c:'
}
