# Short forms of the fault sweep and the soak; docs/testing.md has the full ones.

export TEST_TIMEOUT=900
load ../helpers

need_cgroups() {
	findmnt -t cgroup2 >/dev/null || skip "needs cgroup v2"
}

faults() {
	need_root
	need_cgroups
	OPFS_WORKLOADS=$WORKLOADS "$ROOT/tests/faults/$1" "${@:2}"
}

@test "a sample of the allocations and system calls fail in turn" {
	need_root
	need_cgroups
	run faults sweep --build "$BUILD" --sample 30
	grep -e --seed <<<"$output" | sed 's/^/# /' >&3
	assert_eq "$status" 0
}

@test "a target that cannot be read or stored loses no sample in silence" {
	faults sweep --build "$BUILD" --match 'read_task|op_tasks_scan_proc|op_live_read' flat
}

# A sanitizer's runtime defines these calls itself.
# bats test_tags=no-sanitizer
@test "each system call that the daemon imports is swept, or cannot fail" {
	local harmless='clock_getres|clock_gettime|close|getegid|geteuid|getgid|getpid|getrlimit|gettid'
	harmless+='|getuid|kill|madvise|munmap|sched_yield|setsid|shutdown|tgkill|timerfd_settime|umount2'
	harmless+='|time|timer_delete|timer_settime|uname'

	need_command nm
	echo '#include <sys/syscall.h>' | cc -E -dM - | sed -n 's/^#define SYS_\([^ ]*\) .*/\1/p' >all
	sed -n 's/^CALL(\([^,]*\),.*/\1/p' "$ROOT/tests/faults/calls.h" | sed 's/64$//' >swept
	nm -uD "$OPROFILEFS" | sed 's/.* //; s/@.*//; s/64$//' | grep -xFf all >imported
	grep -qx mmap imported
	assert_eq "$(grep -vxFf swept imported | grep -vxE "$harmless")" ''
}

@test "a short soak ends with the books balanced, and with nothing growing" {
	faults soak 20 "$BUILD"
}

# With a sanitizer, a short soak does not judge memory.
# bats test_tags=no-sanitizer
@test "a short soak finds a daemon whose memory grows" {
	need_root
	need_cgroups
	cc -shared -fPIC -o leak.so -x c - <<-'END'
		#include <pthread.h>
		#include <signal.h>
		#include <stdlib.h>
		#include <string.h>
		#include <unistd.h>
		static void *leak(void *block) {
			for (;; usleep(100000))
				block = memset(malloc(600000), 1, 600000);
		}
		__attribute__((constructor)) static void start(void) {
			sigset_t all, before;
			pthread_t thread;
			unsetenv("LD_PRELOAD");
			sigfillset(&all);
			pthread_sigmask(SIG_SETMASK, &all, &before);
			pthread_create(&thread, NULL, leak, NULL);
			pthread_sigmask(SIG_SETMASK, &before, NULL);
		}
	END
	mkdir fs
	printf '#!/bin/sh\nLD_PRELOAD=%s exec %s "$@"\n' "$WORK/leak.so" "$OPROFILEFS" >fs/oprofilefs
	chmod +x fs/oprofilefs
	run -1 faults soak 10 "$WORK"
	assert_contains "$output" "these keep growing: MiB"
}
