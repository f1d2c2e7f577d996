# Names that need other languages or filesystems, and filesystems that stall.
# shellcheck disable=SC2016 # inner shells expand these
export TEST_TIMEOUT=300 # one test downloads a Python

load ../helpers
load ../conda_helpers
load ../name_helpers

teardown() {
	[[ -z ${SERVER-} ]] || kill -CONT "$SERVER"
	[[ -z ${PID-} ]] || rm -f "/tmp/perf-$PID.map"
	common_teardown
}

@test "Rust names are demangled, in both manglings" {
	rustc --version || skip "needs rustc"
	cat >spin.rs <<-'END'
		pub struct Wheel<T>(T);
		impl<T> Wheel<T> {
		    #[inline(never)]
		    pub fn turn(&self) { for i in 0..1_000_000_000u64 { unsafe { std::ptr::read_volatile(&i) }; } }
		}
		fn main() { Wheel(1u8).turn() }
	END
	rustc -O -o usual spin.rs
	rustc -O -C symbol-mangling-version=v0 -o v0 spin.rs
	profile sh -c './usual && ./v0'
	ran usual "$WORK/usual" '<?spin::Wheel<(T|u8)>>?::turn'
	ran v0 "$WORK/v0" '<spin::Wheel<u8>>::turn'
}

@test "without runtime_frames, Java methods have names from the map that is written at exit" {
	need_command javac
	cat >Hot.java <<-'END'
		public class Hot {
			static long spin(long x) { for (int i = 0; i < 1000000; i++) x = x * 31 + (x >> 7); return x; }
			public static void main(String[] arguments) {
				long x = 1;
				for (int i = 0; i < 400; i++) x = spin(x);
				System.out.println(x);
			}
		}
	END
	javac Hot.java
	configure runtime_frames=off
	profile java -XX:+UnlockDiagnosticVMOptions -XX:+DumpPerfMapAtExit Hot
	ran java '\[anon\]' '.*Hot\.(spin|main).*'
}

@test "Python functions have names in stacks" {
	local python

	# -X perf came with Python 3.12, which Debian 12 lacks.
	if ! python=$(python3 -c 'import sys; sys.activate_stack_trampoline; print(sys.executable)'); then
		conda_prefix python=3.12
		python=$CONDA/bin/python3
	fi
	cat >hot.py <<-'END'
		import time
		def hot():
		    while time.process_time() < 0.3:
		        sum(range(10000))
		hot()
	END
	configure backtrace_depth=64 0/count=1000000
	profile "$python" -X perf hot.py
	assert_between "$(samples | grep -c "stack=.*py::hot:$WORK/hot.py")" 150 1000
}

@test "btrfs snapshots that share an inode number keep their own names" {
	need_command mkfs.btrfs
	truncate -s 120M disk.img
	mkfs.btrfs -q disk.img
	mkdir disk
	mount -o loop disk.img disk || skip "needs btrfs and loop devices"
	btrfs -q subvolume create disk/one
	make_root disk/one
	cp "$WORKLOADS"/{loader,libalpha.so} disk/one
	btrfs -q subvolume snapshot disk/one disk/two
	cp "$WORKLOADS/libomega.so" disk/two/libalpha.so
	assert_eq "$(stat -c %i disk/one/libalpha.so)" "$(stat -c %i disk/two/libalpha.so)"

	profile sh -c 'for root in one two; do chroot disk/$root /loader by-turns /libalpha.so; done'
	ran loader /libalpha.so in_alpha
	ran loader /libalpha.so in_omega

	# Those older than the run are read together, and must not share what looks like one file.
	spawn_ready chroot disk/one /loader later /libalpha.so
	local first=$PID
	spawn_ready chroot disk/two /loader later /libalpha.so
	configure "pids=$first $PID" start_on_exec=0 enable=1
	kill -USR1 "$first"
	reap "$first"
	finish_paused "$PID"
	ran loader /libalpha.so in_alpha
	ran loader /libalpha.so in_omega
}

# ticks_of PID: its time in user mode, in hundredths of a second.
ticks_of() {
	cut -d ' ' -f 14 "/proc/$1/stat"
}

has_ticks() {
	(($(ticks_of "$1") >= $2))
}

@test "a stalled filesystem holds up no other names, nor the stop, nor the exit" {
	need_command bindfs
	# To look for leaks, LeakSanitizer would wait for the stalled thread.
	unmount_fs
	ASAN_OPTIONS=$ASAN_OPTIONS:detect_leaks=0 mount_fs
	counter 0 cpu-clock 999hz
	mkdir real stalled
	cp "$WORKLOADS/alpha" real
	spawn bindfs -f -o attr_timeout=0,entry_timeout=0 real stalled
	SERVER=$PID
	wait_for test -e stalled/alpha
	spawn stalled/alpha 60000
	local stuck=$PID ticks
	wait_for has_ticks "$stuck" 5
	kill -STOP "$SERVER"

	spawn_held "$WORKLOADS/omega"
	configure "pids=$stuck $PID" backtrace_depth=16 enable=1
	ticks=$(ticks_of "$stuck")
	release "$PID"
	reap "$PID"
	# On a busier CPU than omega's, alpha has not yet done as much.
	wait_for has_ticks "$stuck" $((ticks + 10))
	configure enable=0
	ran omega '.*/omega' in_omega
	ran alpha "$WORK/stalled/alpha" '\[unknown\]'
	assert_contains "$(get profile/top)" "did not answer"
	unmount_fs
}

@test "the daemon profiles itself" {
	configure "pids=$DAEMON" 0/count=9999hz backtrace_depth=32 enable=1
	wait_for has_run '.*' '.*/oprofilefs' '[a-z].*'
	configure enable=0
}
