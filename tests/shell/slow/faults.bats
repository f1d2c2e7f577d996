# Short forms of the fault sweep and the soak; docs/testing.md has the full ones.

export TEST_TIMEOUT=900
load ../helpers

faults() {
	need_root
	findmnt -t cgroup2 >/dev/null || skip "needs cgroup v2"
	OPFS_WORKLOADS=$WORKLOADS "$ROOT/tests/faults/$1" "${@:2}"
}

@test "a sample of the allocations and system calls fail in turn" {
	faults sweep --build "$BUILD" --sample 30
}

@test "a target that cannot be read or stored loses no sample in silence" {
	faults sweep --build "$BUILD" --match 'read_task|op_tasks_adopt|op_live_read' flat
}

@test "each system call that the daemon imports is swept, or cannot fail" {
	local harmless='clock_gettime|close|getegid|geteuid|getgid|getpid|getrlimit|gettid|getuid'
	harmless+='|kill|madvise|munmap|sched_yield|setsid|shutdown|tgkill|umount2|uname'

	need_command nm
	echo '#include <sys/syscall.h>' | cc -E -dM - | sed -n 's/^#define SYS_\([^ ]*\) .*/\1/p' >all
	sed -n 's/^CALL(\([^,]*\),.*/\1/p' "$ROOT/tests/faults/calls.h" | sed 's/64$//' >swept
	nm -uD "$OPROFILEFS" | sed 's/.* //; s/@.*//; s/64$//' | grep -xFf all >imported
	grep -qx mmap imported
	assert_eq "$(grep -vxFf swept imported | grep -vxE "$harmless")" ''
}

@test "a short soak ends with the books balanced" {
	faults soak 10 "$BUILD"
}
