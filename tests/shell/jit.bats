# JIT code is named as of each sample's time, from a perf map or a jitdump file.

load helpers

# A sample near a replacement may be [unknown], so each script has at most its own, and most of it.
has_each_script() {
	assert_near "$(self_samples script0)" 110 0 "150 * 1.3"
	assert_near "$(self_samples script1)" 25 0 "50 * 1.4"
	assert_near "$(self_samples script2)" 65 0 "100 * 1.3"
}

# has_named SYMBOL SAMPLES
has_named() {
	(($(self_samples "$1") >= $2))
}

@test "a reused address keeps its old name for old samples, in each format" {
	local format depth

	mount_fs
	counter 0 cpu-clock 1000000
	for format in map:0 map:16 dump:0 late:16; do
		depth=${format#*:}
		configure "backtrace_depth=$depth"
		profile "$WORKLOADS/jitter" "${format%:*}" 150 50 100
		has_each_script
		rm -f "/tmp/perf-$PID.map"
	done
}

@test "a JVM that is not HotSpot is named in a warning" {
	local library

	need_x86_64
	need_command cc
	mount_fs
	counter 0 cpu-clock 1000000
	for library in libj9vm29.so=OpenJ9 "libjvm.so=a JVM without HotSpot's tables"; do
		cc -shared -fPIC -xc - -o "$WORK/${library%=*}" <<<'void JNI_CreateJavaVM(void) {}'
		start_profile env "LD_PRELOAD=$WORK/${library%=*}" sh -c 'while :; do :; done'
		wait_for grep -q "Java frames are read only from .*, not from ${library#*=};" "$MNT/profile/top"
		end_process "$PID"
		configure enable=0
	done
}

@test "a program that only has a runtime's name is left to its perf map" {
	mount_fs
	counter 0 cpu-clock 1000000
	configure backtrace_depth=16
	cp "$WORKLOADS/jitter" "$WORK/node"
	profile "$WORK/node" map 150 50 100
	rm -f "/tmp/perf-$PID.map"
	has_each_script
}

@test "a running process's jitdump file is found by its mapping, also once it is deleted" {
	need_root
	mount_fs
	spawn "$WORKLOADS/jitter" dump 10 60000
	wait_for grep -qs script1 "jit-$PID.dump"
	rm "jit-$PID.dump"
	counter 0 cpu-clock 1000000
	configure "pids=$PID" enable=1
	# Among the first few samples, one in the kernel would be too large a share.
	wait_for has_named script1 30
	configure enable=0
	assert_between "$(user_share script1)" 70 100
}

@test "a perf map names nothing in the program after an exec, nor the next one's in the one before" {
	local loader=$WORKLOADS/loader

	mount_fs
	counter 0 cpu-clock 1000000
	profile setarch -R "$loader" jit old exec "$loader" jit -
	rm "/tmp/perf-$PID.map"
	assert_near "$(self_samples old)" 100 30
	assert_near "$(self_samples '[unknown]')" 100 30

	# The daemon first reads the map when the second program has written it anew.
	# shellcheck disable=SC2016 # for the inner shell
	spawn_held setarch -R "$loader" jit old exec /bin/sh -c 'rm "/tmp/perf-$$.map"; exec "$0" jit new pause' "$loader" >ready
	configure "pids=$PID" enable=1
	stop_process "$DAEMON"
	release "$PID"
	wait_for test -s ready
	kill -CONT "$DAEMON"
	configure enable=0
	assert_near "$(self_samples new)" 100 30
	rm "/tmp/perf-$PID.map"
}
