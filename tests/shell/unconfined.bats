# An instance that is not confined sees the whole machine: who may use it, and who may not.
# shellcheck disable=SC2016 # scripts for inner shells
load helpers

OWN_PIDS=(unshare --mount --pid --fork --mount-proc)
HOST_PIDS=(unshare --mount)
NO_CAPS=(setpriv --bounding-set=-all --inh-caps=-all)
# Some of what Docker leaves to root, with the capability that overrides modes.
DOCKER_CAPS=(setpriv "--bounding-set=-all,+chown,+dac_override,+fowner,+setuid,+setgid,+setfcap")

setup() {
	common_setup
	mount_fs
	mkdir prof
}

# What `docker run -v` does when its source is missing; then a run, to give the instance secrets.
make_as_engine() {
	mkdir -p "$MNT/instances/web"
	within web watch_writer 0 1
	within web configure buffer_format=oprofile
	within web profile "$WORKLOADS/writer" 1 50
	within web refused 0/event secretword
	ls -lR "$MNT/instances/web" >/dev/null
}

# Tries each kind of request on ./prof and on inherited descriptors, and prints those that worked.
attempts() {
	cat <<'END'
import os, select

def polled(fd):
    poll = select.poll()
    poll.register(fd, select.POLLIN)
    if poll.poll(0) == [(fd, select.POLLERR)]:
        raise PermissionError

for attempt in '''
    os.listdir("prof")
    os.stat("prof/summary")
    os.stat("prof/0/profile/top")
    open("prof/error").read()
    open("prof/snapshot", "rb").read()
    open("prof/backtrace_depth", "w")
    os.readlink("prof/profile")
    os.truncate("prof/cpus", 0)
    os.listdir(4)
    os.stat("summary", dir_fd=4)
    os.fstat(5)
    os.read(5, 100)
    os.read(6, 100)
    polled(6)
    os.write(7, b"1\\n")
'''.split("\n")[1:-1]:
    try:
        eval(attempt)
        print(attempt.strip())
    except PermissionError:
        pass
END
}

# attempt_in PREFIX...: binds the instance from within $NAMESPACES, as a runtime does, and attempts.
attempt_in() {
	local web=$MNT/instances/web

	"${NAMESPACES[@]}" sh -ec 'mount --bind mnt/instances/web prof; exec "$@"' - "$@" \
		python3 -c "$(attempts)" 4<"$web" 5<"$web/summary" 6<"$web/buffer" 7>"$web/dump"
}

gets_nothing() {
	run -0 attempt_in "$@"
	assert_eq "$output" ""
	holds instances/web/stats/sample_buffered 50
}

@test "a container with its own pids gets nothing from an instance that the host made" {
	make_as_engine
	NAMESPACES=("${OWN_PIDS[@]}")
	gets_nothing "${NO_CAPS[@]}"
	gets_nothing "${DOCKER_CAPS[@]}"
	gets_nothing env
	assert_contains "$(get error)" "instances/web: refused"
	rmdir "$MNT/instances/web"
	holds error ""
}

@test "nor does one that shares the host's pids, even with a user namespace of its own" {
	make_as_engine
	NAMESPACES=("${HOST_PIDS[@]}")
	gets_nothing "${NO_CAPS[@]}"
	gets_nothing "${DOCKER_CAPS[@]}"
	gets_nothing "${DOCKER_CAPS[@]}" unshare --map-root-user
	NAMESPACES=(env)
	gets_nothing "${NO_CAPS[@]}"
}

@test "nor from one that a configuration file made" {
	unmount_fs
	echo instances/web/backtrace_depth=0 >conf
	mount_fs "config=$WORK/conf"
	make_as_engine
	NAMESPACES=("${HOST_PIDS[@]}")
	gets_nothing "${NO_CAPS[@]}"
}

@test "root's script in a private mount namespace gets everything" {
	make_as_engine
	NAMESPACES=("${HOST_PIDS[@]}")
	run -0 attempt_in env
	assert_eq "${#lines[@]}" 15
}

@test "the systemd unit's capabilities are enough to tell the two apart" {
	unmount_fs
	kept=$(sed -n 's/^CapabilityBoundingSet=//p' "$ROOT/packaging/oprofilefs.service.in" | xargs)
	kept=${kept//CAP_/,+}
	# shellcheck disable=SC2034 # for mount_fs
	MOUNT_WITH=(setpriv "--bounding-set=-all$(tr -d ' ' <<<"${kept,,}")")
	mount_fs
	make_as_engine
	NAMESPACES=("${HOST_PIDS[@]}")
	gets_nothing "${DOCKER_CAPS[@]}"
}

@test "root can hand a descriptor to another user on the host" {
	make_as_engine
	"${AS_USER[@]}" cat <"$MNT/instances/web/summary" >seen
	get instances/web/summary | cmp - seen
}

@test "following the refusal's advice gives the container a confined instance" {
	make_cgroup
	make_as_engine
	mount --bind "$MNT/instances/web" prof
	run ! "${OWN_PIDS[@]}" "${NO_CAPS[@]}" cat prof/error
	assert_contains "$(get error)" "write limits/web/cgroup"
	configure "limits/web/cgroup=$CGROUP_PATH"
	run -0 "${OWN_PIDS[@]}" "${NO_CAPS[@]}" cat prof/error prof/snapshot prof/enable
	assert_eq "$output" 0
}

@test "a container that has the top uses the instances that it made, and its successors do not" {
	for namespaces in "${OWN_PIDS[*]}" "${HOST_PIDS[*]}"; do
		read -ra NAMESPACES <<<"$namespaces"
		"${NAMESPACES[@]}" "${NO_CAPS[@]}" sh -ec 'cd "$0"; mkdir own; echo 7 >own/backtrace_depth
			grep -qx 7 own/backtrace_depth' "$MNT/instances"
		holds instances/own/backtrace_depth 7
		# These are apt to get the inode numbers of the first one's namespaces.
		make_cgroup
		for _ in {1..10}; do
			run ! in_cgroup "$CGROUP" "${NAMESPACES[@]}" "${NO_CAPS[@]}" cat "$MNT/instances/own/enable"
			assert_contains "$output" "Permission denied"
			sleep 0.02
		done
		rmdir "$MNT/instances/own"
	done
	"${OWN_PIDS[@]}" "${NO_CAPS[@]}" "$OPFS" run --mount "$MNT" -e "$(writer_event)" -c 1 -o - -- \
		"$WORKLOADS/writer" 1 30 >seen
	assert_eq "$(self_samples write_watched seen)" 30
}

@test "a daemon in a container serves that container, and no other" {
	unmount_fs
	mkfifo ready
	spawn unshare --pid --fork --kill-child --mount-proc sh -ec '"$0" "$1"; mkdir "$1/instances/a"
		echo 7 >"$1/instances/a/backtrace_depth"; cat "$1/instances/a/backtrace_depth" >ready
		exec sleep 600' "$OPROFILEFS" "$MNT"
	assert_eq "$(<ready)" 7
	MNT=/proc/$PID/root$MNT
	mkdir "$MNT/instances/b"
	for name in a b; do
		run ! cat "$MNT/instances/$name/enable"
		assert_contains "$(grep "^instances/$name" "$MNT/error")" "outside the daemon's pid namespace"
	done
}

@test "an ordinary user uses the instances of their own mount" {
	unmount_fs
	mount_as_user
	run -0 "${AS_USER[@]}" sh -ec 'cd "$0"; mkdir a; echo 7 >a/backtrace_depth; cat a/backtrace_depth' \
		"$MNT/instances"
	assert_eq "$output" 7
}
