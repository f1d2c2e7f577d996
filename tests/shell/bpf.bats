# With backtrace_bytes at auto, BPF copies the stack that is in use; without BPF, the copy grows.

load helpers
load stack_helpers

IN_WORK='(^|;)work$'
WHOLE='^[^[][^;]*;(.*;)?(main|thread_main);'

setup_file() {
	cat >"$BATS_FILE_TMPDIR/frames.c" <<-'END'
		/* frames KB TOUCH MS [thread|faults]: works under a frame of KB kB, touched or not. */
		#include <pthread.h>
		#include <stdlib.h>
		#include <string.h>
		#include <sys/mman.h>
		#include <time.h>
		#include <unistd.h>
		static char **words;
		static void work(void) { while (clock() < atol(words[3]) * 1000) for (volatile int i = 0; i < 99999; i++); }
		#define LEVEL(name, size, next) static void name(void) { \
			char frame[size << 10]; memset(frame, 1, atoi(words[2]) ? sizeof(frame) : 1); next(); }
		LEVEL(of_40, 40, work) LEVEL(of_200, 200, work) LEVEL(of_300, 300, work)
		static void *thread_main(void *unused) {
			(atoi(words[1]) == 40 ? of_40 : atoi(words[1]) == 200 ? of_200 : of_300)();
			return unused;
		}
		static void fault(char *page) {
			for (int i = 0; i < 2000; i++) {
				page[i * getpagesize()] = 1;
				for (volatile int j = 0; j < 4000; j++); /* for the clock to see */
			}
		}
		int main(int count, char **arguments) {
			pthread_t thread;
			words = arguments;
			if (count < 5) return thread_main(0) != 0;
			if (*words[4] == 'f') {
				char *pages = mmap(0, 2000 * getpagesize(), 3, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
				madvise(pages, 2000 * getpagesize(), MADV_NOHUGEPAGE);
				return fault(pages), 0;
			}
			return pthread_create(&thread, 0, thread_main, 0) || pthread_join(thread, 0);
		}
	END
	cc -fomit-frame-pointer -fno-stack-clash-protection -pthread -o "$BATS_FILE_TMPDIR/frames" \
		"$BATS_FILE_TMPDIR/frames.c"
}

setup() {
	common_setup
	need_root
	cp "$BATS_FILE_TMPDIR/frames" .
}

bpf_programs() {
	find "/proc/$DAEMON/fd" -lname 'anon_inode:bpf-prog' | wc -l
}

@test "stacks of 200 kB are whole, in any thread, also across untouched pages" {
	local count arguments

	for count in 999hz 1000000; do
		# Room for all of the copies, however long the daemon is kept from the CPU.
		mount_for_stacks "$count" cpu_buffer_size=2000
		for arguments in "200 1 90" "200 0 90" "200 1 90 thread"; do
			# shellcheck disable=SC2086 # several words
			profile ./frames $arguments
			stacks_match 100 "$WHOLE(thread_main;)?of_200;work$" "$IN_WORK"
			assert_eq "$(samples_lost)" 0
			books_balance
		done
		unmount_fs
	done
}

@test "a stack past 256 kB is cut, and says so" {
	mount_for_stacks 999hz cpu_buffer_size=2000
	profile ./frames 300 1 90
	stacks_match 100 '^\[cut\];of_300;work$' "$IN_WORK"
	assert_contains "$(get profile/top)" "past the most bytes that can be copied"
}

@test "a daemon in a pid namespace copies the stacks of its own and of nested processes" {
	need_unwinding
	unshare -fp --mount-proc "$OPFS" run -q -F 199 -o out.folded -- \
		sh -c './frames 200 1 100; unshare -fp ./frames 40 1 100'
	assert_between "$(folded_sum ';main;thread_main;of_200;work ' out.folded)" 8 60
	assert_between "$(folded_sum ';main;thread_main;of_40;work ' out.folded)" 8 60
	assert_eq "$(folded_sum 'cut.*;work ' out.folded)" 0
}

@test "a flat profile, or one with a set backtrace_bytes, loads no program" {
	mount_for_stacks 999hz backtrace_bytes=8192 runtime_frames=off 0/kernel=0
	configure "pids=$$" enable=1
	assert_eq "$(bpf_programs)" 0
	configure enable=0 backtrace_bytes=auto backtrace_depth=0 runtime_frames=auto enable=1
	assert_eq "$(bpf_programs)" 0
	configure enable=0
	counter 0 cpu-clock 1000000 # on each task
	configure enable=1
	assert_eq "$(bpf_programs)" 0
	configure enable=0 backtrace_depth=8 enable=1
	assert_eq "$(bpf_programs)" 1
	configure enable=0
	assert_eq "$(bpf_programs)" 0
}

@test "a small ring costs stacks before it costs samples" {
	mount_for_stacks 1000000 cpu_buffer_size=16
	profile ./frames 300 1 60
	assert_eq "$(samples_lost)" 0
	assert_contains "$(get profile/top)" "the ring was nearly full"
}

@test "a clock loses no sample inside other BPF code, on a task or on whole CPUs" {
	local count

	mount_for_stacks 999hz cpu_buffer_size=2000
	for count in 1000000 999hz; do
		counter 0 cpu-clock "$count"
		profile "$WORKLOADS/bpfrunner" --maps
		# With a program on the event, the kernel would drop every one of these.
		assert_between "$(folded_sum ';main;.*;array_map_update_elem')" 20 1e9
		assert_eq "$(samples_lost)" 0
	done
}

@test "hits that the kernel drops inside other BPF code are all counted, under that cause" {
	local lost address top

	cat >watched.c <<-'END'
		#include <pthread.h>
		#include <sys/prctl.h>
		volatile char pages[50][1 << 16];
		struct { char below[1 << 15], byte, above[(1 << 15) - 1]; } __attribute__((aligned(64))) stack;
		static void *work(void *unused) {
			*(volatile char *)__builtin_alloca(1 << 15) = 0;
			for (int i = 0; i < 50; i++) pages[i][0] = *(volatile char *)&stack.byte;
			pages[0][1 << 15] = 0; /* no later hit shows this drop */
			return 0;
		}
		int main(void) {
			pthread_attr_t attr;
			pthread_t thread;
			pthread_attr_init(&attr);
			pthread_attr_setstack(&attr, &stack, sizeof(stack));
			for (int i = 0; i < sizeof(stack); i += 4096) ((char *)&stack)[i + 1] = 0;
			prctl(PR_SET_THP_DISABLE, 1, 0, 0, 0);
			return pthread_create(&thread, &attr, work, 0) || pthread_join(thread, 0);
		}
	END
	cc -no-pie -pthread -o watched watched.c
	# At each page fault, the program that copies the stack runs into the breakpoint.
	printf -v address 0x%x $((0x$(nm watched | awk '$3 == "stack" { print $1 }') + 32768))
	mount_for_stacks 1 "0/event=mem:$address/1:rw" cpu_buffer_size=1000
	counter 1 page-faults 1
	profile taskset -c 0 ./watched
	lost=$(samples_lost)
	assert_between "$lost" 49 1e9
	assert_eq "$(($(folded_sum .) + lost))" "$(get 0/value)"
	assert_contains "$(get summary)" "of the samples ($lost) were dropped by the kernel"
	run -1 grep overflowed "$MNT/summary"

	# A run that copies no stack has only its counts to go by. Here another run's program is the cause.
	top=$MNT
	mkdir "$top/instances/flat"
	spawn_held taskset -c 0 ./watched
	configure 0/enabled=0 "pids=$PID" enable=1
	MNT=$top/instances/flat
	counter 0 "mem:$address/1:rw" 1
	configure "pids=$PID" start_on_exec=1 enable=1
	release "$PID"
	reap "$PID"
	configure enable=0
	lost=$(samples_lost)
	assert_between "$lost" 49 1e9
	assert_eq "$(($(samples | wc -l) + lost))" "$(get 0/value)"
	assert_contains "$(get summary)" "of the samples ($lost) were dropped by the kernel"
	MNT=$top
}

# To free its rings takes tens of milliseconds from whatever is running.
# bats test_tags=alone
@test "a clock that interrupts the program of a page fault costs neither its stack" {
	mount_for_stacks 20000 cpu_buffer_size=20000
	counter 1 page-faults 1
	profile ./frames 40 1 20 faults
	assert_eq "$(samples_lost)" 0
	stacks_match 100 "${WHOLE}fault$" '(^|;)fault$'
	assert_eq "$(folded_sum ';main;fault ' "$MNT/1/profile/folded")" 2000
}

@test "without BPF the copy grows, as for an ordinary user" {
	local count

	need_command fusermount3
	allow_user_mounts
	chmod 755 .
	for count in 999hz 1000000; do
		"${AS_USER[@]}" "$OPFS" run -q -o "/dev/stdout" --report folded -e cpu-clock:u \
			"$([[ $count == *hz ]] && echo -F999 || echo "-c$count")" -- ./frames 40 1 600 >out.folded
		assert_near "$(folded_sum ';main;thread_main;of_40;work ' out.folded)" 100 0 700
		assert_near "$(folded_sum . out.folded)" 600 10%
	done
}

@test "a tracepoint's copy grows, and no event is missed or taken twice" {
	mount_tracefs
	mount_for_stacks 1 0/event=syscalls:sys_enter_clock_gettime cpu_buffer_size=1000
	profile ./frames 40 1 1000
	# For a moment two events sample, and a full ring then counts the losses of both.
	assert_between "$(get 0/value)" "$(folded_sum .) - 1" "$(folded_sum .) + $(samples_lost) + 1"
	assert_between "$(folded_sum ';main;thread_main;of_40;work;')" 100 1e9
}

# bats test_tags=alone
@test "idle CPUs give no samples, and no losses" {
	mount_for_stacks 999hz duration=0.3
	configure enable=1
	wait_for holds enable 0
	assert_eq "$(folded_sum '^swapper;')" 0
	assert_eq "$(samples_lost)" 0
}
