# Time that a hypervisor steals is told apart from CPU time. /proc/stat is constructed.
load helpers

setup() {
	common_setup
	need_root
	cpu_times 0 0
	mount --bind stat /proc/stat
	mount_fs
	counter 0 cpu-clock 999hz
}

# cpu_times BUSY STOLEN [BUSY STOLEN]: the ticks that CPUs 0 and 1 have had since the test began.
cpu_times() {
	local line='%s %d 0 0 90000 500 0 0 %d 0 0\n'

	# shellcheck disable=SC2059 # one format for three lines
	printf "$line" 'cpu ' $((2000 + $1 + ${3-0})) $((600 + $2 + ${4-0})) \
		cpu0 $((1000 + $1)) $((300 + $2)) cpu1 $((1000 + ${3-0})) $((300 + ${4-0})) >stat
}

# run_split CPU_TIMES...: profiles a process, during whose run /proc/stat comes to read that.
run_split() {
	spawn_held taskset -c 0 "$WORKLOADS/split" 200
	configure "pids=$PID" start_on_exec=1 enable=1
	# The run reads the file as it ends, which it cannot do while the process is held.
	cpu_times "$@"
	release "$PID"
	reap "$PID"
	configure enable=0
}

# metric NAME: in milliseconds.
metric() {
	awk -v name="oprofilefs_$1_seconds_total{" 'index($1, name) == 1 { printf "%.3f\n", $2 * 1000 }' \
		"$MNT/metrics"
}

# summary_ms NAME
summary_ms() {
	awk -v name="$1" '$2 == "ms" && $3 == name { print $1 }' "$MNT/summary"
}

# title_ms WORDS: the time before these words in the first line of top.
title_ms() {
	head -n 1 "$MNT/profile/top" | grep -oE "[0-9.]+ m?s $1" | awk '{ print $1 * ($2 == "s" ? 1000 : 1) }'
}

# pprof_ms: the sum of the last value of every sample.
pprof_ms() {
	python3 - "$MNT/profile/pprof" <<'END'
import gzip, io, sys

def varint(data):
    byte = data.read(1)[0]
    return byte if byte < 128 else byte - 128 + (varint(data) << 7)

def fields(message, wanted):
    data = io.BytesIO(message)
    while data.tell() < len(message):
        key, value = varint(data), varint(data)
        if key & 7 == 2:
            value = data.read(value)
        if key >> 3 == wanted:
            yield value

total = 0
for sample in fields(gzip.open(sys.argv[1]).read(), 2):
    values = io.BytesIO(next(fields(sample, 2)))
    varint(values)
    total += varint(values)
print(f"{total / 1e6:.3f}")
END
}

@test "stolen time is apart from CPU time in summary, headers, pprof and metrics" {
	run_split 50 50
	counted="$(get 0/value) / 1e6"
	assert_within "$(metric event)" "$counted" 0.001
	assert_within "$(metric cpu)" "$counted / 2" 0.001
	assert_within "$(metric stolen)" "$counted / 2" 0.001
	assert_within "$(summary_ms cpu-clock)" "$counted / 2" 0.01
	assert_within "$(summary_ms stolen)" "$counted / 2" 0.01
	sampled="$(samples | wc -l) * 1.001"
	cpu=$(title_ms 'of CPU time')
	assert_within "$cpu" "($counted > $sampled ? $counted : $sampled) / 2" 0.6
	assert_within "$(title_ms stolen)" "$sampled - $cpu" 1.1
	assert_within "$(pprof_ms)" "$cpu" 0.6
	for report in summary profile/{top,folded,flamegraph.svg,pprof}; do
		assert_contains "$(zcat -f "$MNT/$report" | tr -d '\0')" "Stolen: the hypervisor took about 50% "
	done
}

@test "with nothing stolen but a tick, or before the run, all the time is CPU time" {
	run_split 20 1
	assert_eq "$(metric cpu) $(metric stolen)" "$(metric event) 0.000"
	assert_within "$(pprof_ms)" "$(samples | wc -l) * 1.001001" 0.01
	run -1 grep -i stolen "$MNT/summary" "$MNT/profile/top"
}

@test "only the sampled CPUs count" {
	configure cpus=0
	run_split 75 25 10 90
	assert_within "$(metric stolen)" "$(metric event) / 4" 0.002
}

@test "a clock that only counts is split too, and rates are per second of CPU time" {
	configure 0/count=0
	counter 1 page-faults 0
	run_split 70 30
	assert_within "$(summary_ms stolen)" "$(get 0/value) * 0.3 / 1e6" 0.01
	rate=$(awk '$2 == "page-faults" { print $4 * ($5 == "K" ? 1000 : 1) }' "$MNT/summary")
	assert_within "$rate" "$(get 1/value) / ($(get 0/value) * 0.7 / 1e9)" 0.1%
}

@test "each interval has its own share, and the totals never fall" {
	make_cgroup
	configure "cgroup=$CGROUP_PATH" enable=1
	(in_cgroup "$CGROUP" "$WORKLOADS/split" 50)
	cpu_times 200 0
	configure rotate=1
	first=$(metric cpu)
	(in_cgroup "$CGROUP" "$WORKLOADS/split" 50)
	cpu_times 220 180
	configure enable=0
	run -1 grep Stolen "$MNT/previous/top"
	assert_contains "$(get profile/top)" "took about 90% "
	assert_within "$(metric cpu)" "$first + ($(metric event) - $first) / 10" 0.01
}

@test "the whole machine has the machine's own figures, without idle time" {
	configure enable=1
	cpu_times 3 2 4 1
	configure enable=0
	assert_eq "$(metric cpu) $(metric stolen)" "70.000 30.000"
	configure enable=1
	cpu_times 4 3 4 1
	configure enable=0
	assert_eq "$(metric cpu) $(metric stolen)" "10.000 0.000"
}

@test "a confined instance learns a whole percentage of its own time, and no total of the machine's" {
	make_cgroup
	make_confined app
	MNT=$MNT/instances/app
	counter 0 cpu-clock
	configure enable=1
	cpu_times 7013 2971
	configure enable=0
	assert_eq "$(metric cpu) $(metric stolen)" "0.000 0.000"
	configure enable=1
	(in_cgroup "$CGROUP" "$WORKLOADS/split" 200)
	cpu_times 14026 5942
	configure enable=0
	assert_within "$(metric stolen)" "$(metric event) * 0.3" 0.002
}

@test "a /proc/stat that is empty, or whose figures fall, steals nothing" {
	cpu_times 0 500
	run_split 100 0
	assert_eq "$(metric stolen)" 0.000
	: >stat
	profile "$WORKLOADS/split" 20
	assert_eq "$(metric cpu) $(metric stolen)" "$(metric event) 0.000"
}
