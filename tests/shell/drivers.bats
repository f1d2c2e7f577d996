# PMUs as Intel's driver presents them: constructed sysfs files, with tests/workloads/fakepmu.c in
# place of the driver. Every hardware event counts nanoseconds.
load helpers
load driver_helpers

setup() {
	common_setup
	use_fake_driver
}

# add_hybrid CPU: CPU 0 is the big core, and this one, if any, the small core.
add_hybrid() {
	taskset -c "${1:-0}" true || skip "needs two CPUs"
	add_pmu cpu_core 4 "${GENERIC[@]}"
	add_pmu cpu_atom 10 "${GENERIC[@]}"
	echo 0 >"$DEVICES/cpu_core/cpus"
	echo "$1" >"$DEVICES/cpu_atom/cpus"
}

# count_of EVENT FILE: in a summary.
count_of() {
	awk -v event="$1" '$1 ~ /^[0-9]+$/ && $2 == event { print $1 }' "$2"
}

pmus_of() {
	sed -n 's/^pmu=//p' "$MNT/$1/attr" | xargs
}

@test "cycles is the default where it can be sampled" {
	add_pmu cpu 4 "${GENERIC[@]}"
	mount_fs
	assert_eq "$(get 0/event)" cycles
	opfs run -o top.txt "$WORKLOADS/split" 200
	assert_contains "$(head -n 1 top.txt)" cycles
	unmount_fs
	mount_fs legacy
	assert_eq "$(get cpu_type)" i386/arch_perfmon
}

@test "a PMU whose events are all unavailable leaves the default to the clock" {
	add_pmu cpu 4
	mount_fs
	assert_eq "$(get 0/event)" cpu-clock
	opfs run -o top.txt "$WORKLOADS/split" 200
	assert_contains "$(head -n 1 top.txt)" cpu-clock
	assert_between "$(self_samples hot top.txt)" 1 100000
	opfs stat -o counts true
	assert_between "$(count_of page-faults counts)" 1 100000
	run ! opfs run -e cycles true
	assert_contains "$output" "cannot count cycles; use cpu-clock"
	unmount_fs
	mount_fs legacy
	assert_eq "$(get cpu_type)" timer
}

@test "a PMU that cannot sample leaves the default to the clock, and still counts" {
	add_pmu cpu 4 "${GENERIC[@]}"
	MOUNT_WITH+=(FAKEPMU_NO_INTERRUPT=1)
	opfs run -o top.txt "$WORKLOADS/split" 200
	assert_contains "$(head -n 1 top.txt)" cpu-clock
	opfs stat -o counts "$WORKLOADS/split" 50
	assert_between "$(count_of cycles counts)" 1e7 1e11
	opfs list | cut -f 1 >names
	grep -qx cycles names
	run -1 grep -x bus-cycles names
}

@test "a hybrid CPU without small cores lists, counts and samples" {
	add_hybrid ""
	opfs list | cut -f 1 >names
	grep -qx cycles names
	grep -qx L1-dcache-load-misses names
	opfs stat -o counts taskset -c 0 "$WORKLOADS/split" 50
	assert_between "$(count_of instructions counts)" 1e7 1e11
	run -1 grep cpu_atom counts
	mount_fs
	assert_eq "$(get 0/event) $(get 0/valid) $(pmus_of 0)" "cycles 1 cpu_core"
	counter 0 cpu_atom/cycles/
	refused enable 1 "cpu_atom, which has no CPU online"
}

@test "an event that the small cores lack counts on the big ones" {
	add_hybrid 1
	mount_fs
	counter 0 L1-dcache-load-misses 0
	counter 1 L1-dcache-loads 0
	assert_eq "$(get 0/valid) $(pmus_of 0), $(pmus_of 1)" "1 cpu_core, cpu_atom cpu_core"
	grep -qP '^L1-dcache-load-misses\t' "$MNT/events"
	profile taskset -c 0 "$WORKLOADS/split" 50
	assert_between "$(get 0/value)" 1e7 1e11
	opfs run -e L1-dcache-load-misses -o top.txt taskset -c 0 "$WORKLOADS/split" 200
	assert_between "$(self_samples hot top.txt)" 1 100000
}

@test "a type of core is left out only for lack of the event" {
	add_hybrid 1
	mount_fs
	counter 0 cycles:ppp
	assert_eq "$(get 0/valid) $(pmus_of 0)" "0 cpu_atom cpu_core"
	refused enable 1 "lower precise"
	counter 0 bus-cycles
	refused enable 1 "cannot count bus-cycles"
	counter 0 cpu_atom/L1-dcache-load-misses/
	refused enable 1 "cannot count cpu_atom/L1-dcache-load-misses/"
}

@test "perf's names can be given to one type of core" {
	add_hybrid 1
	mount_fs
	configure 0/event=cpu_atom/cycles/u 1/event=cpu_core/L1-dcache-load-misses/ \
		2/event=cpu_core/cycles,cmask=2/
	assert_eq "$(cd "$MNT" && grep -hE '^(pmu|type|config)=' [012]/attr | xargs)" \
		"$(echo pmu=cpu_atom type=0 config=0xa00000000 pmu=cpu_core type=3 \
			config=0x400010000 pmu=cpu_core type=4 config=0x200003c | xargs)"
	refused 0/event cpu_core/LLC-loads,cmask=2/ "LLC-loads takes no other terms"
	refused 0/event cpu_core/page-faults/ "unknown term"
	opfs stat -e cpu_core/cycles/,cpu_atom/cycles/ -o counts taskset -c 1 "$WORKLOADS/split" 200
	assert_between "$(count_of cpu_atom/cycles/ counts)" 1e8 1e11
	assert_between "$(count_of cpu_core/cycles/ counts)" 0 "$(count_of cpu_atom/cycles/ counts) / 4"
}

@test "the cores that an event leaves out are named, and only like counts are divided" {
	add_hybrid 1
	opfs stat -e L1-dcache-load-misses,L1-dcache-loads -o counts taskset -c 0 "$WORKLOADS/split" 20
	assert_eq "$(grep -c 'Left out: the CPUs of cpu_atom' counts)" 1
	run -1 grep 'of L1 data loads' counts
	opfs stat -e L1-dcache-load-misses,cpu_core/L1-dcache-loads/ -o counts \
		taskset -c 0 "$WORKLOADS/split" 20
	grep 'of L1 data loads' counts
	opfs stat -e task-clock,cpu_core/cycles/,cpu_core/instructions/ -o counts \
		taskset -c 0 "$WORKLOADS/split" 20
	grep 'instructions per cycle' counts
	run -1 grep GHz counts
}

# weight_of N: the sum of the periods of the counter's buffered samples.
weight_of() {
	awk -F '\t' -v counter="$1" '!/^#/ && $3 == counter && match($0, /period=[0-9]+/) {
		sum += substr($0, RSTART + 7, RLENGTH - 7) } END { printf "%.0f\n", sum }' "$MNT/snapshot"
}

@test "an event with one possible counter is sampled, and its value comes from the samples" {
	add_pmu cpu 4 "${GENERIC[@]}"
	mount_fs
	counter 0 ref-cycles
	profile "$WORKLOADS/split" 200
	assert_between "$(get 0/value)" 1e7 1e11
	assert_eq "$(get 0/value)" "$(weight_of 0)"
	assert_contains "$(get summary)" "Estimated: "
	run -1 grep -iE 'not counted|multiplexed' "$MNT/summary" "$MNT/profile/top"

	# The hint.
	counter 0 ref-cycles 1000000
	profile "$WORKLOADS/split" 200
	assert_between "$(get 0/value)" 1e7 1e11
	run -1 grep -iE 'not counted|multiplexed|estimated' "$MNT/summary"
}

@test "a count of the moment before sampling began is not scaled to the whole run" {
	add_pmu cpu 4 "${GENERIC[@]}"
	mount_fs
	spawn "$WORKLOADS/split" 100000
	counter 0 ref-cycles
	configure "pids=$PID" enable=1
	wait_for has_samples 100
	configure enable=0
	assert_between "$(get 0/value)" 1e7 1e11
	assert_eq "$(get 0/value)" "$(weight_of 0)"
}

@test "samplers that take turns say so, and their values are scaled" {
	local number

	add_pmu cpu 4 "${GENERIC[@]}"
	mount_fs
	counter 0 cycles
	profile "$WORKLOADS/split" 100
	run -1 grep -iE 'not counted|multiplexed|estimated' "$MNT/summary"
	counter 1 instructions
	counter 2 branches
	counter 3 branch-misses
	profile "$WORKLOADS/split" 200
	assert_eq "$(grep -c '(ran 50.00% of the time)' "$MNT/summary")" 4
	for number in 0 1 2 3; do
		assert_between "$(get $number/value)" "1.999 * $(weight_of $number)" "2.001 * $(weight_of $number)"
		grep -q 'Multiplexed: .* 50.0*% of the time' "$MNT/$number/profile/top"
	done
}

@test "a precise event has whole stacks, and asks for the chain even with dwarf" {
	local mode

	add_pmu cpu 4 "${GENERIC[@]}"
	MOUNT_WITH+=(FAKEPMU_NEEDS_CHAIN=1)
	mount_fs
	counter 0 cycles:upp 1000000
	for mode in auto dwarf; do
		configure backtrace_depth=64 "backtrace_mode=$mode"
		profile "$WORKLOADS/split" 100
		assert_between "$(folded_sum '^split;_start;.*;main;hot ')" 1 1e12
		assert_eq "$(folded_sum ';hot ')" "$(folded_sum '^split;_start;.*;main;hot ')"
	done
}

# From Linux 6.16 only a group's leader logs throttling. This tracepoint counts nanoseconds, so that
# one hit overflows many times, and is throttled.
@test "throttling of mem-loads is counted behind the auxiliary leader" {
	local id

	mkdir tracing
	mount -t tracefs none tracing && id=$(<tracing/events/sched/sched_stat_runtime/id) ||
		skip "needs the tracepoint sched_stat_runtime"
	add_pmu cpu 4 "${GENERIC[@]}" mem-loads=event=0xcd,umask=0x1,ldlat=3 \
		mem-loads-aux=event=0x03,umask=0x82
	MOUNT_WITH+=("FAKEPMU_LOADS=$id")
	mount_fs
	counter 0 mem-loads 100
	configure runtime_frames=off # a tracepoint refuses the BPF program of a hardware event
	profile "$WORKLOADS/split" 200
	assert_between "$(get stats/throttled)" 1 1000
	assert_contains "$(get summary)" "Throttled: "
	# With several events, records are told apart by id.
	counter 1 page-faults 1
	profile "$WORKLOADS/split" 200
	assert_between "$(get stats/throttled)" 1 1000
	run -1 grep 'ended early' "$MNT/summary"
	books_balance
}

@test "a hardware event's rate keeps its mean and its weight, and does not lock on" {
	add_pmu cpu 4 "${GENERIC[@]}"
	mount_fs
	counter 0 cycles 4000hz
	configure inline_frames=0
	profile "$WORKLOADS/periodic" 250000 300 >share
	quarter=$(self_samples quarter) rest=$(self_samples rest)
	assert_near $((100 * quarter / (quarter + rest))) "$(<share)" 7
	samples >seen
	assert_near "$(wc -l <seen)" 1200 5% "$(get 0/value) / 250000"
	assert_within "$(grep -o 'period=[0-9]*' seen | sort -u | cut -d = -f 2)" 250000 2
}
