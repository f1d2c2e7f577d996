# Every sample is delivered, buffered or counted as lost, and the stream tells of each loss.
load helpers

WRITES=20000

setup() {
	common_setup
	mount_fs
	watch_writer 0 1
}

start_writer() {
	spawn_held "$WORKLOADS/writer" 4 "$WRITES"
	WRITER=$PID
	configure "pids=$WRITER" start_on_exec=1 enable=1
}

# all_told FILE: the drained stream, with some loss, accounts for every write.
all_told() {
	assert_between "$(lost_in "$1")" 1 $((WRITES - 1))
	assert_eq "$(lost_in "$1")" "$(samples_lost)"
	assert_eq "$(grep -vc '^#' "$1")" "$(get stats/sample_delivered)"
	assert_eq "$(stat_sum sample_received) $(get stats/sample_buffered)" "$WRITES 0"
	books_balance
}

@test "with no reader, a full buffer keeps the oldest and the profile keeps all" {
	configure buffer_size=100
	profile "$WORKLOADS/writer" 4 "$WRITES"
	assert_eq "$(get stats/sample_buffered) $(get stats/event_lost_overflow)" "100 19900"
	books_balance
	assert_contains "$(get profile/top)" " $WRITES "
	cat "$MNT/buffer" >seen
	assert_contains "$(tail -n 1 seen)" "# lost 19900"
	all_told seen
}

@test "a flight recorder keeps the newest, and snapshot drains nothing" {
	configure buffer_size=100 buffer_overwrite=1
	profile sh -c "'$WORKLOADS/writer' 1 19900; echo \$\$ >last; exec '$WORKLOADS/writer' 1 100"
	assert_eq "$(get snapshot | grep -v '^#' | cut -f 4 | uniq -c | xargs)" "100 $(<last)"
	get snapshot | grep -v '^#' >shown
	assert_eq "$(get stats/sample_delivered)" 0
	books_balance
	cat "$MNT/buffer" >seen
	grep -v '^#' seen | cmp - shown
	assert_eq "$(lost_in seen)" "$(samples_lost)"
}

@test "a stalled reader costs samples, and is told how many" {
	configure buffer_size=100
	start_writer
	spawn cat "$MNT/buffer" >seen
	wait_for is_reading "$PID"
	kill -STOP "$PID"
	release "$WRITER"
	wait_for holds enable 0
	books_balance
	kill -CONT "$PID"
	reap "$PID"
	all_told seen
}

@test "a ring that overflows at the very end of the run is counted exactly" {
	configure cpu_buffer_size=16
	start_writer
	stop_process "$DAEMON"
	release "$WRITER"
	reap "$WRITER"
	kill -CONT "$DAEMON"
	cat "$MNT/buffer" >seen
	assert_eq "$(get stats/event_lost_overflow)" 0
	all_told seen
}

@test "with both buffers tiny and a slow reader, the books balance" {
	configure cpu_buffer_size=16 buffer_size=8
	start_writer
	release "$WRITER"
	dd if="$MNT/buffer" of=seen bs=100 status=none
	all_told seen
}

@test "with no buffer at all, the books balance and the profile is whole" {
	configure buffer_size=0
	profile "$WORKLOADS/writer" 4 "$WRITES"
	assert_eq "$(samples | wc -l)" 0
	assert_contains "$(get profile/top)" " $WRITES "
	books_balance
}

@test "with no buffer, repeated samples are summed for their own stack and CPU" {
	counter 0 page-faults 1
	configure buffer_size=0 backtrace_depth=8 backtrace_mode=fp
	last=$(($(nproc) - 1))
	profile sh -c "taskset -c 0 '$WORKLOADS/faulter' 4000 10000 1 &
		taskset -c $last '$WORKLOADS/faulter' 6000 10000 1; wait"
	assert_eq "$(samples_lost)" "$(get 0/value)"
	assert_eq "$(folded_sum ';touch ')" 10000
	assert_eq "$(folded_sum '\[cut\]')" "$(stat_sum backtrace_aborted)"
	assert_between "$(get stats/cpu0/sample_received)" 4000 11000
	assert_between "$(get "stats/cpu$last/sample_received")" 6000 11000
	books_balance
}

@test "a new run discards the last one's samples and losses" {
	configure buffer_size=100
	profile "$WORKLOADS/writer" 1 1000
	profile "$WORKLOADS/writer" 1 10
	cat "$MNT/buffer" >seen
	assert_eq "$(grep -vc '^#' seen) $(lost_in seen) $(samples_lost)" "10 0 0"
	assert_eq "$(get 0/value) $(stat_sum sample_received)" "10 10"
}
