# Groups of counters, and the groups, repeats and intervals of opfs stat.
load helpers
load driver_helpers

# key_sum KEY: over the samples in ./text.
key_sum() {
	grep -o "	$1=[0-9]*" text | awk -F = '{ sum += $2 } END { print sum + 0 }'
}

# cell FUNCTION N FILE: the Nth column of a function's row.
cell() {
	awk -v symbol="$1" -v column="$2" '!/^#/ && $NF == symbol { print $column }' "$3"
}

# Each of 4 threads writes 1,000 times, on one CPU, beside a process that writes the same address.
check_breakpoint_group() {
	watch_writer 0 100
	watch_writer 1 0
	counter 2 page-faults 0
	configure 1/leader=0 2/leader=0
	spawn taskset -c 0 "$WORKLOADS/writer" 1 100000000000
	profile taskset -c 0 "$WORKLOADS/writer" 4 4000
	end_process "${SPAWNED[0]}"
	assert_eq "$(get 0/value) $(get 1/value)" "4000 4000"
	samples >text
}

@test "a member is read at each of its leader's samples, thread by thread" {
	mount_fs
	(($(uname -r | awk -F . '{ print $1 * 100 + $2 }') >= 612)) || skip "needs Linux 6.12"
	check_breakpoint_group
	assert_eq "$(wc -l <text)" 40
	# The two breakpoints fire in an order, so the member may lag by one.
	assert_eq "$(key_sum counter.0)" 4000
	assert_between "$(key_sum counter.1)" 3996 4000
	assert_eq "$(grep -cE 'counter\.1=(99|100)	' text)" 40
	assert_eq "$(cell write_watched 4 "$MNT/profile/top")" "$(key_sum counter.1)"
	assert_contains "$(get profile/top)" "samples  $(writer_event)  page-faults  image"
	assert_between "$(cell write_watched 4 "$MNT/profile/thread=$(tail -n 1 text | cut -f 5)/top")" 999 1000
	books_balance
}

@test "a group's last loss is counted while the children of its target live" {
	local depth

	mount_fs
	counter 0 page-faults 1
	counter 1 minor-faults 0
	configure 1/leader=0 cpu_buffer_size=16
	for depth in 0 16; do
		rm -f child
		configure "backtrace_depth=$depth" backtrace_bytes=1024
		# After its burst, the target and a child of it wait without a page fault.
		# shellcheck disable=SC2016 # for the inner shell
		start_profile bash -c 'sleep 30 & kill -STOP $0; "$1" 3000 0 1; echo $! >child; kill -STOP $$' \
			"$DAEMON" "$WORKLOADS/faulter"
		wait_for grep -q ') T ' "/proc/$PID/stat"
		kill -CONT "$DAEMON"
		configure enable=0
		kill -KILL "$(<child)" "$PID"
		assert_between "$(samples_lost)" 2000 4000
		assert_eq "$(stat_sum sample_received)" "$(get 0/value)"
	done
}

@test "a group that misses short tasks says so, also in one mode" {
	need_root
	# shellcheck disable=SC2016 # for the inner shell
	"$OPFS" run -q -e '{page-faults:u,minor-faults:u}:S' -c 150 -o top.txt -- \
		bash -c 'for ((i = 0; i < 100; i++)); do (:); done; "$0" 1000 0 1' "$WORKLOADS/faulter"
	assert_contains "$(<top.txt)" "Short: "
}

# Every page fault of the machine then passes through the rings.
# bats test_tags=alone
@test "before Linux 6.12 a member's counts are still the targets' alone" {
	use_fake_driver FAKEPMU_OLD_KERNEL=1
	mount_fs
	counter 0 page-faults 1
	counter 1 minor-faults 0
	configure 1/leader=0
	spawn taskset -c 0 "$WORKLOADS/faulter" 100000000 20000 1
	profile taskset -c 0 "$WORKLOADS/faulter" 800 8000 1
	samples | grep -w touch | tail -n +2 >text
	assert_eq "$(wc -l <text) $(key_sum counter.0)" "799 799"
	assert_between "$(key_sum counter.1)" 799 800
	assert_between "$(get 1/value)" 800 1100
}

@test "a group's counts go through perf, a replay and a saved profile" {
	need_root
	need_command perf
	"$OPFS" run -q -e '{page-faults,minor-faults}:S' -c 10 -o run.data -o run.pb.gz -o top.txt \
		-- "$WORKLOADS/faulter" 1000 0 4
	assert_between "$(cell touch 4 top.txt)" 980 1010
	assert_eq "$(perf script -G -F event,period,ip,sym -i run.data |
		awk '$2 ~ /^minor/ && $NF == "touch" { sum += $1 } END { print sum }')" "$(cell touch 4 top.txt)"
	assert_eq "$("$OPFS" report run.pb.gz | cell touch 4 -)" "$(cell touch 4 top.txt)"
	mount_fs replay=run.data
	configure enable=1 enable=0
	assert_eq "$(get 1/event) $(get 1/leader) $(get 1/count)" "minor-faults 0 0"
	assert_eq "$(cell touch 4 "$MNT/profile/top")" "$(cell touch 4 top.txt)"
}

@test "perf's own groups replay with perf's counts" {
	need_root
	need_command perf
	perf record -q -N -B --no-bpf-event -o run.data -e '{page-faults,minor-faults}:S' -c 7 \
		-- "$WORKLOADS/faulter" 700 0 4
	mount_fs replay=run.data
	configure enable=1
	samples >text
	assert_eq "$(key_sum counter.1)" \
		"$(perf script -F event,period -i run.data | awk '$2 ~ /^minor/ { sum += $1 } END { print sum }')"
	assert_between "$(get 1/value)" 700 1000
}

@test "a recording's group of two sampling events is what perf shows" {
	local file=$SHARED/recordings/perf.data.group_desc-4.14

	need_shared recordings
	need_command perf
	mount_fs "replay=$file"
	configure enable=1 enable=0
	assert_eq "$(get 0/leader) $(get 1/leader)" "none 0"
	configure buffer_format=perf
	get snapshot >again.data
	assert_eq "$(perf script -F event,period,ip -i again.data)" "$(perf script -F event,period,ip -i "$file")"
	assert_contains "$(perf report --stdio --group -i again.data)" "{ $(get 0/event), $(get 1/event) }"
}

@test "a group that is invalid or does not fit is refused, naming the member" {
	local i

	mount_fs
	refused 1/leader 8 "write 0 to 7, or none"
	counter 1 page-faults 0
	configure 1/leader=0
	refused enable 1 "counter 1: its leader, counter 0, is not enabled"
	assert_eq "$(get 1/valid)" 0
	counter 0 off-cpu
	refused enable 1 "off-cpu cannot be in a group"
	counter 0 cpu-clock
	counter 2 minor-faults 0
	configure 2/leader=1
	refused enable 1 "counter 2: its leader, counter 1, is itself in the group of counter 0"
	unmount_fs

	use_fake_driver
	add_pmu cpu 4 "${GENERIC[@]}"
	mount_fs
	for i in 0=cycles 1=instructions 2=branches; do
		counter "${i%=*}" "${i#*=}" 0
		configure "${i%=*}/leader=0"
	done
	assert_eq "$(get 1/valid) $(get 2/valid)" "1 0"
	refused enable 1 "counter 2: branches does not fit in the group of counter 0"
	assert_eq "$(open_events)" ""
}

@test "top has the ratios of a group, and stat groups the events of each ratio" {
	use_fake_driver FAKEPMU_LOG="$WORK/joined"
	add_pmu cpu 4 "${GENERIC[@]}"
	opfs run -q -e '{cycles,instructions}:S' -o top.txt -- "$WORKLOADS/split" 100
	assert_contains "$(<top.txt)" "samples  instructions   IPC  image"
	assert_near "$(awk '!/^#/ { print $5; exit }' top.txt)" 1 0.02
	rm joined
	opfs stat -o summary.txt true
	assert_contains "$(<summary.txt)" "instructions per cycle"
	# instructions joins cycles, and branch-misses joins branches.
	assert_eq "$(sort -u joined | xargs)" "1>0 5>4"
}

@test "a confined instance gets its groups' counts" {
	make_cgroup
	mount_fs
	make_confined app
	MNT=$MNT/instances/app
	counter 0 page-faults 10
	counter 1 minor-faults 0
	configure 1/leader=0 enable=1
	spawn "$WORKLOADS/faulter" 100000000 20000 1
	(in_cgroup "$CGROUP" taskset -c 0 "$WORKLOADS/faulter" 800 8000 1)
	configure enable=0
	assert_between "$(cell touch 4 "$MNT/profile/top")" 780 820
}

@test "stat -r gives means and their errors, and stops at a command that fails" {
	need_root
	echo 0 >runs
	# 1,000, 2,000 and 3,000 writes: a standard error of 1000 / sqrt(3).
	# shellcheck disable=SC2016 # for the inner shell
	"$OPFS" stat -r 3 -e "$(writer_event)" -o means.txt -- \
		bash -c 'n=$(($(<runs) + 1000)); echo $n >runs; exec "$0" 1 $n' "$WORKLOADS/writer"
	grep -E '^ +2000 +mem:.* \( \+- 28\.87% \)$' means.txt
	run -3 "$OPFS" stat -r 5 -- sh -c 'exit 3'
	assert_contains "$output" "stopped after 1 of 5 runs"
	run -2 "$OPFS" stat -r 2 -a
	run -2 "$OPFS" stat -r 0 true
	run -2 "$OPFS" run -e '{a,{b}}' true
}

@test "the intervals of stat -I add up to the count" {
	need_root
	"$OPFS" stat -I 50 -e page-faults -- "$WORKLOADS/faulter" 2000 8000 2>out
	awk '$3 == "page-faults" && $1 ~ /\./ { print $2 }' out >intervals
	assert_between "$(wc -l <intervals)" 2 1000
	assert_eq "$(awk '{ sum += $1 } END { print sum }' intervals)" \
		"$(awk '$2 == "page-faults" { print $1 }' out)"
}
