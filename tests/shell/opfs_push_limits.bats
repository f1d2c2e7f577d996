# opfs push within the default limits of Pyroscope, which the mock enforces.
load helpers
load push_helpers

# A thread takes 3000 names in turn, and a page fault under each. The process keeps its name.
RENAMING='
import mmap, threading, time
def rename():
    pages = mmap.mmap(-1, 3000 * mmap.PAGESIZE)
    for i in range(3000):
        with open("/proc/thread-self/comm", "w") as comm:
            comm.write(f"worker-{i}")
        pages[i * mmap.PAGESIZE] = 1
        time.sleep(0.0002)
threading.Thread(target=rename).start()'

label_sets() {
	cut -f 1-3 stored | sort -u | wc -l
}

@test "a profile over the burst size is stored whole, and each stack once" {
	start_mock
	# The rings have room for every fault, however long the daemon waits for a CPU.
	push_command --call-graph fp --set cpu_buffer_size=51000 -i 1000 -- \
		"$WORKLOADS/faulter" 50000 18000 50000
	finish_push 0
	assert_eq "$(cut -f 1 requests | sort -u) $(fate sent)" "200 1"
	assert_between "$(wc -l <requests)" 4 6
	assert_eq "$(stored_samples .)" "$(metric events_total)"
	assert_eq "$(stored_samples '^faulter\tfaulter\t.*;main(;descend;(north|east|south|west)){12};descend;touch\t1\t')" 50000
	assert_eq "$(cut -f 4 stored | grep ';touch$' | sort -u | wc -l)" 50000
}

@test "a flood of thread names stays within the series, and costs no sample and no process name" {
	start_mock --max-series 500
	push_command --depth 0 -i 0.2 -- python3 -c "$RENAMING"
	finish_push 0
	nothing_missed_or_repeated
	assert_between "$(label_sets)" 100 250
	assert_between "$(stored_samples '^python[^\t]*\t\[other\]\t')" 2750 1e9
	assert_eq "$(stored_samples '^\[other\]')" 0
	assert_eq "$(grep -c 'some labels read \[other\]' log)" 1
}

@test "--series raises the share, and a server at its limit is not sent the same samples again" {
	start_mock
	push_command --depth 0 -i 1000 --series 20000 -- python3 -c "$RENAMING"
	finish_push 1
	assert_eq "$(cut -f 1 requests) $(label_sets)" "429 2500"
	grep -q 'is rejected: .*lower --series' log
	run -2 "$OPFS" push --series 31 "$URL"
}

@test "a cgroup whose path is too long for a label does not cost the profile" {
	start_mock
	make_cgroup
	local name deep
	printf -v name 'x%.0s' {1..250}
	deep=$CGROUP$(printf "/$name%.0s" {1..9})
	mkdir -p "$deep"
	spawn in_cgroup "$deep" "$WORKLOADS/faulter" 1000000 2000 10
	wait_for runs "$PID" faulter
	push_process "$PID" "$URL"
	wait_for test -s stored
	finish_push 0
	nothing_missed_or_repeated
}

@test "the default event is cpu-clock, also where the mount's is cycles" {
	start_mock
	mount_fs pmu=hsw
	assert_eq "$(get 0/event)" cycles
	"$OPFS" push --mount "$MNT" -p $$ -d 0.1 "$URL"
	assert_eq "$(cut -f 1,9 requests)" $'200\tcpu'
}
