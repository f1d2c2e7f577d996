# A confined instance's requests get a quarter of one CPU.
# shellcheck disable=SC2016 # scripts for inner shells
load helpers

# Other load must not hold the daemon to its share for it. A nice value counts only within an
# autogroup, so this prefix, followed by a nice value, runs a command in one of its own.
FAVOURED=(setsid sh -c '! test -e /proc/self/autogroup || echo "$0" >/proc/self/autogroup
	exec nice -n "$0" "$@"')

setup() {
	common_setup
	make_cgroup
	(($(nice -n -20 nice) < 0)) || skip "needs CAP_SYS_NICE"
	# shellcheck disable=SC2034 # mount_fs reads it
	MOUNT_WITH=("${FAVOURED[@]}" -20 setpriv --pdeathsig TERM)
	mount_fs
	TOP=$MNT
	MNT=$TOP/instances/app
	mkdir "$MNT"
	MNT=$TOP configure "limits/app/cgroup=$CGROUP_PATH" "limits/app/owner=$NOBODY:$NOBODY"
}

# record PAGES: an ended run with about this many samples, with stacks, within max_rate.
record() {
	counter 0 page-faults 1
	MNT=$TOP configure limits/app/max_rate=10000000
	configure backtrace_depth=20 backtrace_mode=fp enable=1
	(in_cgroup "$CGROUP" "$WORKLOADS/faulter" "$1" 0)
	configure enable=0
}

# flood LOOPS COMMAND: repeats it in the instance, as its owner, in several processes.
flood() {
	for _ in $(seq "$1"); do
		spawn "${FAVOURED[@]}" -10 "${AS_USER[@]}" --pdeathsig KILL \
			bash -c 'cd "$0"; while :; do eval "$1"; done' "$MNT" "$2" >/dev/null
	done
}

daemon_ms() {
	awk -v hz="$(getconf CLK_TCK)" '{ printf "%.0f\n", ($14 + $15) * 1000 / hz }' "/proc/$DAEMON/stat"
}

now_ms() {
	awk '{ printf "%.0f\n", $1 * 1000 }' /proc/uptime
}

# Allows for the burst, for work that is charged only once it is done, and for the clocks' ticks.
keeps_to_share() {
	local began before used

	began=$(now_ms) before=$(daemon_ms)
	sleep 3
	used=$(($(daemon_ms) - before))
	assert_between "$used" 10 "($(now_ms) - $began) / 4 + 250 + 200"
}

@test "eight loops of reports keep to the share" {
	record 4000
	configure enable=1
	(in_cgroup "$CGROUP" "$WORKLOADS/faulter" 4000 0)
	flood 4 'cat snapshot'
	flood 4 'cat profile/flamegraph.svg'
	keeps_to_share
}

@test "so do small requests, and a report still gets its turn among them" {
	record 1000
	flood 4 'read -r _ <enable; echo *; test -e nothing'
	flood 4 'echo 5 >backtrace_depth'
	keeps_to_share
	for _ in 1 2 3; do
		assert_contains "$(timeout 60 cat "$MNT/profile/top")" faulter
	done
}

@test "so does any user who only passes through the top" {
	# Lookups of one name wait for each other in the kernel, so each loop has its own.
	for name in {1..16}; do
		spawn "${FAVOURED[@]}" -10 "${AS_USER[@]}" --pdeathsig KILL /usr/bin/python3 -c 'import os, sys
print(flush=True)
while True:
    os.access(sys.argv[1], os.F_OK)' "$TOP/instances/$name" >started
		wait_for test -s started
	done
	keeps_to_share
}

@test "requests that have had to wait lose nothing, and are refused as ever" {
	record 3000
	get snapshot >wanted
	flood 8 'read -r _ <enable'
	keeps_to_share
	dd if="$MNT/buffer" bs=4093 status=none | cmp - wanted
	books_balance
	run ! dd if=/dev/zero of="$MNT/cpus" bs=1M count=1
	assert_contains "$output" "File too large"
}

@test "a flooded instance can be taken back and removed, and the daemon ends with requests waiting" {
	# Once no daemon holds them back, loops of this priority would starve the machine.
	flood 8 "read -r _ <enable || test -e /proc/$DAEMON || exit" 2>/dev/null
	keeps_to_share
	"$OPFS" share app --mount "$TOP" --remove
	assert_eq "$(ls "$TOP/instances")" ""
	unmount_fs
}
