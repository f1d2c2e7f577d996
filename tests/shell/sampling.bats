# Counts and rates are right, and each sample says who ran, where and when.
load helpers

setup() {
	common_setup
	mount_fs
}

# column N FILE: the distinct values of a column of samples.
column() {
	cut -f "$1" "$2" | sort -u | paste -sd ' '
}

# The rings wrap, so the daemon must not be kept waiting.
# bats test_tags=alone
@test "100,000 writes from four threads are 100,000 samples, whole and in time order" {
	watch_writer 0 1
	profile "$WORKLOADS/writer"
	assert_eq "$(get 0/value)" 100000
	samples >seen
	assert_eq "$(wc -l <seen)" 100000
	assert_eq "$(cut -f 5 seen | sort | uniq -c | awk '{ print $1 }' | xargs)" \
		"25000 25000 25000 25000"
	assert_eq "$(column 3,4,6,8,9,10 seen)" \
		"0	$PID	user	writer	$(realpath "$WORKLOADS/writer")	write_watched"
	assert_eq "$(grep -cP '^\d+\.\d{9}\t\d+\t0\t\d+\t\d+\tuser\t0x[0-9a-f]+\t' seen)" 100000
	LC_ALL=C sort -c -s -n -k 1,1 seen
	books_balance
}

@test "a count of 100 gives a sample for every 100 writes, and 0 only counts" {
	watch_writer 0 100
	watch_writer 1 0
	profile "$WORKLOADS/writer"
	samples >seen
	# Each thread may leave a period unfinished on each CPU.
	assert_between "$(wc -l <seen)" "1000 - 4 * $(nproc)" 1000
	assert_eq "$(column 3 seen)" 0
	assert_eq "$(get 0/value) $(get 1/value)" "100000 100000"
}

@test "eight counters run at once, each at its own period" {
	for n in {0..7}; do
		counter "$n" page-faults $((10 * (n + 1)))
	done
	profile "$WORKLOADS/faulter" 8000 0
	samples >seen
	assert_between "$(get 0/value)" 8000 8300
	for n in {0..7}; do
		assert_eq "$(get "$n/value")" "$(get 0/value)"
		due="$(get 0/value) / (10 * ($n + 1))"
		assert_between "$(cut -f 3 seen | grep -cx "$n")" "$due - $(nproc)" "$due"
	done
	books_balance
}

@test "cpu-clock at 999hz gives 999 samples for a second of CPU, on the monotonic clock" {
	counter 0 cpu-clock 999hz
	before=$(python3 -c 'import time; print(time.monotonic())')
	profile "$WORKLOADS/split" 1000
	samples >seen
	assert_sampled '.*' "$(wc -l <seen)" 999 5%
	assert_sampled '.*' "$(get 0/value)" 1e9 5%
	assert_between "$(head -n 1 seen | cut -f 1)" "$before" "$before + $SECONDS + 1"
	books_balance
}

@test "processes far shorter than the period get their due" {
	counter 0 cpu-clock 99hz
	# Twice, because chance alone moves 70 samples by a tenth on a busy machine.
	profile sh -c "'$WORKLOADS/shortlived' 200 3000; '$WORKLOADS/shortlived' 200 3000" >seconds
	assert_sampled '.*' "$(samples | wc -l)" "($(paste -sd + seconds)) * 99" 30%
}

@test "kernel and user exclude what they say, on a counter and for all" {
	counter 0 cpu-clock 999hz
	counter 1 cpu-clock 997hz
	counter 2 cpu-clock 991hz
	configure 1/kernel=0 2/user=0
	profile "$WORKLOADS/kernelheavy" 500
	samples | cut -f 3,6 >seen
	assert_sampled in_kernel "$(grep -c '^0.kernel' seen)" 400 10%
	assert_sampled in_user "$(grep -c '^0.user' seen)" 100 25%
	assert_sampled in_user "$(grep -c '^1.user' seen)" 100 25%
	assert_sampled in_kernel "$(grep -c '^2.kernel' seen)" 400 10%
	assert_eq "$(grep -c -e '^1.kernel' -e '^2.user' seen)" 0

	configure 1/enabled=0 2/enabled=0 enable_kernel=0
	profile "$WORKLOADS/kernelheavy" 50
	assert_eq "$(column 6 <(samples))" user
	configure enable_kernel=1 enable_user=0
	profile "$WORKLOADS/kernelheavy" 50
	assert_eq "$(column 6,9 <(samples))" "kernel	[kernel]"
	configure 0/kernel=0
	assert_eq "$(get 0/valid)" 0
	refused enable 1
}

@test "comm and image follow rename, fork and exec, and outlast exit" {
	counter 0 cpu-clock 999hz
	profile "$WORKLOADS/renamer" "$WORKLOADS/split" 40
	folder=$(realpath "$WORKLOADS")
	samples | awk -v pid="$PID" '$10 ~ /^(as_|hot)/ {
		print $10, $4 == pid ? "parent" : "child", $8, $9 }' | uniq >seen
	diff seen - <<-END
		as_started parent renamer $folder/renamer
		as_renamed parent second $folder/renamer
		as_child child second $folder/renamer
		hot parent split $folder/split
	END
}

@test "a process older than the run has its comm and image" {
	spawn "$WORKLOADS/split" 60000
	wait_for runs "$PID" split
	counter 0 cpu-clock 999hz
	configure 0/kernel=0 enable=1
	wait_for grep -q "	$PID	.*	hot" "$MNT/snapshot"
	end_process "$PID"
	configure enable=0
	samples | awk -v pid="$PID" '$4 == pid && $10 == "hot"' >seen
	assert_eq "$(column 8,9 seen)" "split	$(realpath "$WORKLOADS/split")"
}

@test "an idle CPU gives no samples" {
	counter 0 cpu-clock 999hz
	configure duration=0.2 enable=1
	assert_eq "$(samples | cut -f 4 | grep -cx 0)" 0
	holds enable 0
}

@test "a quiet ring reaches its reader while the run goes on, and at once after dump" {
	watch_writer 0 1
	spawn_held sh -c "'$WORKLOADS/writer' 1 3; echo >written; exec sleep 600"
	configure "pids=$PID" enable=1
	release "$PID"
	wait_for test -s written
	configure dump=1
	assert_eq "$(grep -c '	writer	' "$MNT/snapshot")" 3
	configure enable=0 pids=all enable=1
	spawn cat "$MNT/buffer" >seen
	"$WORKLOADS/writer" 1 1
	wait_for grep -q write_watched seen
	holds enable 1
}

# It takes all four of x86's breakpoints, and a run on a cgroup or on whole CPUs would hold one.
# bats test_tags=alone
@test "more breakpoints than the CPU has are refused, and nothing is left running" {
	[[ $(uname -m) == x86_64 ]] || skip "only x86 is known to have four breakpoints"
	for n in {0..4}; do
		counter "$n" "mem:$((0x1000 + 8 * n)):w"
	done
	spawn sleep 600
	configure "pids=$PID"
	refused enable 1 breakpoint
	assert_eq "$(open_events)" ""
	configure 4/enabled=0 enable=1
}

@test "rates that the kernel would refuse or quietly miss are refused" {
	rate=$(($(</proc/sys/kernel/perf_event_max_sample_rate) + 1))
	for count in 1000 "${rate}hz"; do
		run ! configure 0/event=cpu-clock "0/count=$count" 0/enabled=1 enable=1
		holds enable 0
	done
	assert_contains "$output" perf_event_max_sample_rate
}

@test "a depth beyond the kernel's own limit still runs" {
	counter 0 page-faults 1
	configure backtrace_depth=1024 backtrace_mode=fp
	profile "$WORKLOADS/faulter" 100 0
	assert_eq "$(samples | grep -cE 'main(;(north|east|south|west)){12};touch')" 100
}
