# What finds names is divided: a tenant or a user who runs over a limit loses only their own names.
# shellcheck disable=SC2016 # scripts for inner shells
load helpers
load name_helpers

setup() {
	common_setup
	make_cgroup
	share_build
	# On a loaded machine too, nothing but its own limits is to hold the daemon back.
	# shellcheck disable=SC2034 # for mount_fs
	MOUNT_WITH=(setsid nice -n -20 prlimit --nofile=1024)
	mount_fs
	[[ ! -e /proc/$DAEMON/autogroup ]] || echo -20 >"/proc/$DAEMON/autogroup"
	MAPS=$(mktemp -d /tmp/opfs-maps.XXXXXX)
	chmod 755 "$MAPS"
	counter 0 cpu-clock 999hz
	for name in hog neighbour; do
		mkdir "$MNT/instances/$name" "$CGROUP/$name"
		configure "limits/$name/cgroup=$CGROUP_PATH/$name"
		within "$name" counter 0 cpu-clock 999hz
	done
}

teardown() {
	[[ -z ${MAPS-} ]] || rm -rf "$MAPS" "${LINKS[@]}"
	common_teardown
}

# make_map NAME MEGABYTES [UID]: a perf map of code that nobody runs.
make_map() {
	yes "1000 10 $(printf '%0991d' 0)" | head -n "$(($2 * 1000))" >"$MAPS/$1"
	chown "${3:-0}" "$MAPS/$1"
}

# run_jit TENANT MAP FUNCTION [PREFIX...]: runs JIT code in a process whose perf map starts as MAP.
run_jit() {
	spawn_held "${@:4}" "$WORKLOADS/loader" jit "$3"
	echo "$PID" >"$CGROUP/$1/cgroup.procs"
	LINKS+=("/tmp/perf-$PID.map")
	ln -f "$MAPS/$2" "/tmp/perf-$PID.map"
	release "$PID"
	reap "$PID"
}

# spawn_deleted TENANT: starts a process that has a library loaded, whose pin is all that is left
# of it once the process has gone. It runs the library at SIGUSR1. Sets PID.
spawn_deleted() {
	cp "$WORKLOADS/libalpha.so" doomed.so
	spawn_ready in_cgroup "$CGROUP/$1" "$WORKLOADS/loader" later "$WORK/doomed.so"
	wait_for is_pinned doomed.so
	rm doomed.so ready
}

count_pins() {
	find "/proc/$DAEMON/fd" -lname "*$1*" 2>/dev/null | wc -l
}

# hoard TENANT [PREFIX...]: maps more files than the daemon can pin, and lets it see them all.
hoard() {
	local last

	spawn_ready in_cgroup "$CGROUP/$1" "${@:2}" "$WORKLOADS/hog" files 1000
	# Files that are still queued can push one out before it is seen.
	for last in last{1..5}; do
		cp "$WORKLOADS/hog" "$last"
		spawn in_cgroup "$CGROUP/$1" "${@:2}" "./$last" files 0
		WAIT_LIMIT=6 wait_for is_pinned "$WORK/$last" || continue
		wait_for is_hoarded
		return
	done
	fail "none was seen pinned"
}

is_hoarded() {
	(($(count_pins hoarded) >= 100))
}

@test "a tenant's perf maps cost it its own names, and it is told why" {
	make_map large 100
	within hog configure enable=1
	within neighbour configure enable=1
	for _ in 1 2 3 4; do
		run_jit hog large greedy
	done
	within hog configure enable=0
	assert_contains "$(within hog get profile/top)" "raise its limit max_symbol_memory"
	within hog ran loader '\[anon\]' '\[unknown\]'
	configure limits/neighbour/max_symbol_memory=512M
	run_jit neighbour large modest
	within neighbour configure enable=0
	within neighbour ran loader '\[anon\]' modest
}

@test "a tenant's indexes count against max_symbol_memory, and raising it brings the names" {
	need_command cc
	seq -f "$(printf 'f%0200d' 0)%g" 5000 |
		awk '{ print ".text\n.type " $0 ",%function\n" $0 ": nop\n.size " $0 ",.-" $0 }' >many.s
	cc -shared -fPIC -D_GNU_SOURCE -DNAME=in_large -I"$ROOT" -Wa,--noexecstack -o large.so \
		"$ROOT/tests/workloads/named.c" many.s
	configure limits/hog/max_symbol_memory=1M
	for name in hog neighbour; do
		within "$name" configure enable=1
		(in_cgroup "$CGROUP/$name" "$WORKLOADS/loader" by-turns "$WORK/large.so")
		within "$name" configure enable=0
	done
	within neighbour ran loader '.*/large.so' in_large
	within hog ran loader '.*/large.so' '\[unknown\]'
	assert_contains "$(within hog get profile/top)" "raise its limit max_symbol_memory"
	configure limits/hog/max_symbol_memory=16M
	wait_for within hog has_run loader '.*/large.so' in_large
}

@test "a tenant that maps many files takes no pin from a neighbour" {
	within hog configure enable=1
	within neighbour configure enable=1
	spawn_deleted neighbour
	local victim=$PID

	hoard hog
	assert_between "$(count_pins hoarded)" 100 256
	is_pinned doomed.so
	within neighbour finish_paused "$victim"
	within neighbour ran loader '.*/doomed.so' in_alpha
}

@test "in a run of the whole machine, one user's perf maps leave room for another's" {
	make_map greedy 100 "$NOBODY"
	make_map modest 100
	configure "cgroup=$CGROUP_PATH" enable=1
	for _ in 1 2 3 4 5 6 7 8; do
		run_jit hog greedy greedy "${AS_USER[@]}"
	done
	configure dump=1
	assert_contains "$(get profile/top)" "perf maps of this process's user is used up"
	run_jit neighbour modest modest
	configure enable=0
	ran loader '\[anon\]' modest
}

@test "in a run of the whole machine, the user with the most pins loses them" {
	configure "cgroup=$CGROUP_PATH" enable=1
	spawn_deleted neighbour
	local victim=$PID

	hoard hog "${AS_USER[@]}"
	is_pinned doomed.so
	finish_paused "$victim"
	ran loader '.*/doomed.so' in_alpha
}

is_throttled() {
	grep -q 'share of the CPU for following forks and mappings' "$MNT/summary"
}

# The CPU time of the daemon's runs, in hundredths of a second.
drain_time() {
	cat "/proc/$DAEMON"/task/*/stat | awk '$2 == "(drain)" { sum += $14 + $15 } END { print sum }'
}

# is_within_share MICROSECONDS: since then, draining has had at most a quarter of the time, the
# burst, and a second for samples.
is_within_share() {
	(($(drain_time) <= (${EPOCHREALTIME/./} - $1) / 10000 / 4 + 200))
}

# Every run that follows whole CPUs would get the records of this storm.
# bats test_tags=alone
@test "a storm of forks and mappings is held to the tenant's share of the CPU, and it is told" {
	local began=${EPOCHREALTIME/./}

	within hog configure enable=1
	within neighbour configure enable=1
	spawn in_cgroup "$CGROUP/hog" "$WORKLOADS/hog" storm
	WAIT_LIMIT=60 wait_for within hog is_throttled
	(in_cgroup "$CGROUP/neighbour" "$WORKLOADS/alpha" 1000)
	# A long pass overdraws the share, and the run then waits that off, while the storm goes on.
	WAIT_LIMIT=30 wait_for is_within_share "$began"
	assert_between "$(drain_time)" 100 1e6
	end_process "$PID"
	within hog configure enable=0
	within hog books_balance
	within neighbour configure enable=0
	within neighbour ran alpha '.*/alpha' in_alpha
	run -1 within neighbour is_throttled
}

has_no_children() {
	! pgrep -P "$DAEMON"
}

@test "a tenant has workers of its own, which nobody cannot signal, and which end with it" {
	within hog configure enable=1
	(in_cgroup "$CGROUP/hog" "$WORKLOADS/alpha")
	within hog configure enable=0
	within hog ran alpha '.*/alpha' in_alpha
	run -1 "${AS_USER[@]}" sh -c 'kill -0 "$0"' "$(pgrep -P "$DAEMON")"
	assert_contains "$output" "not permitted"
	rmdir "$MNT/instances/hog"
	wait_for has_no_children
}

@test "data addresses past their share of profile_memory are marked, and raising it names them" {
	counter 0 page-faults 1
	configure 0/precise=1 profile_memory=1M cpu_buffer_size=8192
	profile "$WORKLOADS/hog" addresses 2000
	get profile/memory >small
	grep '^# Over limit: .* raise profile_memory' small
	grep -E ' hog +\[over limit\]$' small
	configure profile_memory=auto
	profile "$WORKLOADS/hog" addresses 2000
	get profile/memory >large
	grep -E ' 100 .* hog +late$' large
	run -1 grep -i 'over limit' large
}
