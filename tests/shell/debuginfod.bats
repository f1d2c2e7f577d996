# Debug files that come late: from disk, and from debuginfod servers on loopback.
# bats file_tags=no-sanitizer
load helpers
load inline_helpers

# Makes a stripped `prog`, whose debug file is in served/.
build_stripped() {
	write_units
	mkdir served
	gcc -O2 -g a.c b.c main.c -o whole
	objcopy --only-keep-debug whole served/prog.debug
	objcopy -S --add-gnu-debuglink=served/prog.debug whole prog
	export DEBUGINFOD_CACHE_PATH=$WORK/cache no_proxy=127.0.0.1
}

# serve_file FILE: a server that answers every request with it, while `hold` does not exist.
serve_file() {
	spawn python3 "$ROOT/tests/shell/debuginfod_mock.py" "$1" >port
	wait_for test -s port
	DEBUGINFOD_URLS=http://127.0.0.1:$(<port)
	export DEBUGINFOD_URLS
}

is_named() {
	grep -q ' outer$' "$MNT/profile/top"
}

# has_own_socket PID: beside the daemon's, so it has come through its start and begun to ask.
has_own_socket() {
	[[ $(find "/proc/$1/fd" -lname 'socket:*' ! -name 0 2>/dev/null) ]]
}

profile_stripped() {
	mount_fs
	fault_counter
	profile ./prog
}

@test "a debug file that is installed after the run improves later reads" {
	build_stripped
	profile_stripped
	assert_contains "$(rows prog)" "[prog+0x"
	mv served/prog.debug .
	wait_for is_named
	units_are_named prog
}

@test "debuginfod supplies a debug file and its dwz file, after it has been down" {
	need_command debuginfod
	# It listens on every address, so it gets a network of its own, with only loopback.
	touch net
	unshare --net=net ip link set lo up
	build_stripped
	cp served/prog.debug twin
	dwz -m served/shared.debug -M /absent/shared.debug served/prog.debug twin
	export DEBUGINFOD_URLS=http://127.0.0.1:8002
	# shellcheck disable=SC2034 # mount_fs reads it
	MOUNT_WITH=(nsenter --net=net)
	profile_stripped
	assert_contains "$(rows prog)" "[prog+0x"
	DEBUGINFOD_URLS='' spawn nsenter --net=net debuginfod -d :memory: -c 1 -F served 2>server.log
	# The client remembers for ten minutes that a server lacked a file, as it does until its scan ends.
	wait_for nsenter --net=net sh -c "curl -sf $DEBUGINFOD_URLS/metrics | grep -q 'found_debuginfo_total.* 2'"
	wait_for is_named
	units_are_named prog
}

@test "a slow server holds up no report, and is asked without privileges" {
	local fetcher

	build_stripped
	touch hold
	serve_file served/prog.debug
	profile_stripped
	assert_contains "$(grep '^# Unnamed' "$MNT/profile/top")" "still being downloaded"
	fetcher=$(pgrep -n -P "$DAEMON" oprofilefs-debu)
	wait_for has_own_socket "$fetcher"
	assert_eq "$(awk '/^(Uid|CapEff|NoNewPrivs)/ { print $2 }' "/proc/$fetcher/status" | paste -sd ' ')" \
		"65533 0000000000000000 1"
	rm hold
	wait_for is_named
}

@test "a wrong file from a server gives no names, and is not kept" {
	build_stripped
	gcc -O1 -g a.c b.c main.c -o offered
	serve_file offered
	profile_stripped
	wait_for grep -sq "$(readelf -n prog | awk '/Build ID/ { print $3 }')" requests
	assert_contains "$(rows prog)" "[prog+0x"
	mv served/prog.debug offered
	wait_for is_named
	units_are_named prog
}

@test "a confined instance asks no server" {
	build_stripped
	serve_file served/prog.debug
	make_cgroup
	mount_fs
	make_confined app
	MNT=$MNT/instances/app
	counter 0 page-faults 10
	configure enable=1
	(in_cgroup "$CGROUP" ./prog)
	configure enable=0
	assert_contains "$(get profile/top)" "[prog+0x"
	[[ ! -e requests && ! -e cache ]]
}
