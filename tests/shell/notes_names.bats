# A note on missing names states the cause, and its hint brings them back.

load helpers
load note_helpers

has_name() {
	assert_between "$(user_share "$1")" 50 100 || fail "$(get profile/top)"
}

need_user_runs() {
	need_command fusermount3
	need_paranoid_2
	allow_user_mounts
	install -d -o "$NOBODY" out
}

# user_run CAPABILITIES ARGUMENT...: `opfs run` as a user who has those, into out/CAPABILITIES.txt.
user_run() {
	TMPDIR=$WORK/out "${AS_USER[@]}" "--inh-caps=$1" "--ambient-caps=$1" \
		"$OPFS" run -q -o "out/$1.txt" "${@:2}"
}

@test "another user's process takes CAP_SYS_PTRACE" {
	share_build
	without sys_ptrace
	remount "${WITHOUT[@]}"
	make_cgroup
	spawn in_cgroup "$CGROUP" "${AS_USER[@]}" "$WORKLOADS/alpha" 60000
	wait_for runs "$PID" alpha
	sample_cgroup() {
		configure "cgroup=$CGROUP_PATH" enable=1
		wait_for grep -qE '^# cpu-clock.*: [0-9]{3,} samples' "$MNT/profile/top"
		configure enable=0
	}
	sample_cgroup
	noted Unnamed "may not read /proc/PID of another user's process, or of a more privileged one; give it CAP_SYS_PTRACE"
	noted Cut CAP_SYS_PTRACE
	remount
	sample_cgroup
	has_name in_alpha
}

@test "a file that is reached only through such a process takes it too" {
	local contained

	mkdir hidden
	share_build
	# shellcheck disable=SC2016 # for the inner shell
	contained=(unshare --mount sh -c 'mount -t tmpfs none hidden && cp "$0" hidden && exec "$@"'
		"$WORKLOADS/alpha" "${AS_USER[@]}" hidden/alpha 300)
	without sys_ptrace
	remount "${WITHOUT[@]}"
	profile "${contained[@]}"
	noted Unnamed "in $WORK/hidden/alpha: the profiler may not read /proc/PID"
	remount
	profile "${contained[@]}"
	has_name in_alpha
}

@test "a file that the daemon may not read takes CAP_DAC_READ_SEARCH" {
	install -m 711 -o "$NOBODY" "$WORKLOADS/alpha" private
	without dac_override dac_read_search
	remount "${WITHOUT[@]}"
	profile ./private 200
	noted Unnamed "in $WORK/private: the profiler may not read the file; make it readable, or give the profiler CAP_DAC_READ_SEARCH."
	without dac_override
	remount "${WITHOUT[@]}"
	profile ./private 200
	has_name in_alpha
}

@test "a deleted library takes CAP_CHECKPOINT_RESTORE" {
	local capability

	need_user_runs
	for capability in -all +checkpoint_restore; do
		cp "$WORKLOADS/libalpha.so" gone.so
		rm -f ready
		spawn "${AS_USER[@]}" "$WORKLOADS/loader" later "$WORK/gone.so" >ready
		wait_for test -s ready
		rm gone.so
		# It lives on until its first samples have been drained.
		user_run "$capability" -e cpu-clock -p "$PID" \
			-- sh -c "kill -USR1 $PID; sleep 0.04; kill -STOP $PID; sleep 0.3; kill -CONT $PID
				while [ -e /proc/$PID/exe ]; do sleep 0.05; done"
	done
	noted Unnamed "in $WORK/gone.so: the file is no longer at its path, and the profiler may not open /proc/PID/map_files; give it CAP_CHECKPOINT_RESTORE" out/-all.txt
	assert_between "$(user_share in_alpha out/+checkpoint_restore.txt)" 50 100
}

@test "the kernel's names take CAP_SYSLOG" {
	need_user_runs
	(($(</proc/sys/kernel/kptr_restrict) < 2)) || skip "kptr_restrict hides them from all"
	user_run +perfmon -e cpu-clock -- "$WORKLOADS/kernelheavy" 200
	noted Unnamed "the kernel hides its addresses; give the profiler CAP_SYSLOG" out/+perfmon.txt
	user_run +perfmon,+syslog -e cpu-clock -- "$WORKLOADS/kernelheavy" 200
	not_noted "hides" out/+perfmon,+syslog.txt
	grep -E '\[kernel\] +[a-z_]' out/+perfmon,+syslog.txt
}

@test "the stacks of waits take CAP_PERFMON" {
	need_user_runs
	user_run -all -e off-cpu -- "$WORKLOADS/sleeper"
	noted "No stack" "kernel mode, which is not permitted; mount as root, or with CAP_PERFMON." out/-all.txt
	user_run +perfmon -e off-cpu -- "$WORKLOADS/sleeper"
	not_noted "not permitted" out/+perfmon.txt
	grep long_naps out/+perfmon.txt
}

@test "a task outside the daemon's pid namespace is called that" {
	need_root
	spawn "$WORKLOADS/alpha" 60000
	wait_for runs "$PID" alpha
	unshare --pid --fork --mount-proc "$OPFS" run -q -e cpu-clock -a -d 0.5 -o inside.txt
	noted Unnamed "outside the profiler's pid namespace; profile from the host's" inside.txt
	"$OPFS" run -q -e cpu-clock -a -d 0.5 -o outside.txt
	assert_between "$(self_samples in_alpha outside.txt)" 1 1e9
}

@test "ulimit -f is not blamed on the file" {
	remount prlimit --fsize=512
	profile "$WORKLOADS/alpha"
	noted Unnamed "limit on file size; start it with a higher RLIMIT_FSIZE (ulimit -f)."
	noted Cut "ulimit -f"
	not_noted "damaged|too large"
	remount prlimit --fsize=$((64 << 20))
	profile "$WORKLOADS/alpha"
	has_name in_alpha
}

# A sanitizer's memory is past any limit.
# bats test_tags=no-sanitizer
@test "a file that does not fit under ulimit -v is not blamed" {
	cp "$WORKLOADS/alpha" large
	truncate -s 3G large
	remount prlimit --as=$((2 << 30))
	profile ./large
	noted Unnamed "in $WORK/large: the profiler ran into its limit on memory; start it with a higher RLIMIT_AS"
	remount prlimit --as=$((8 << 30))
	profile ./large
	has_name in_alpha
}

# A sanitizer's memory is past any limit.
# bats test_tags=no-sanitizer
@test "nor is a stripped file, when its debug file does not fit" {
	objcopy --only-keep-debug "$WORKLOADS/alpha" v.debug
	objcopy --strip-all --add-gnu-debuglink=v.debug "$WORKLOADS/alpha" v
	truncate -s 3G v.debug
	remount prlimit --as=$((2 << 30))
	profile ./v
	noted Unnamed "in $WORK/v: the profiler ran into its limit on memory"
	remount prlimit --as=$((8 << 30))
	profile ./v
	has_name in_alpha
}

# A sanitizer's memory is past any limit.
# bats test_tags=no-sanitizer
@test "no room for a thread under ulimit -v is not called a queue of files" {
	# A thread's stack is as large as this limit: the run's fits, and no second one.
	remount prlimit --stack=$((1 << 30)) --as=$((1900 << 20))
	profile "$WORKLOADS/alpha"
	noted Unnamed "could not start a thread to read files; raise its limit on tasks (ulimit -u, pids.max) or on memory (ulimit -v)."
	remount prlimit --stack=$((1 << 30)) --as=$((64 << 30))
	profile "$WORKLOADS/alpha"
	has_name in_alpha
}

# Every run that follows whole CPUs would get the records of these mappings.
# bats test_tags=alone
@test "the budget for tasks, once used up, is named" {
	make_cgroup
	mount_fs
	make_confined app max_memory=16M
	spawn in_cgroup "$CGROUP" /usr/bin/python3 -uSc '
import mmap
maps = [mmap.mmap(-1, 4096, prot=mmap.PROT_READ | mmap.PROT_EXEC) for _ in range(40000)]
print("ready")
while True: pass' >ready
	wait_for test -s ready
	# On a loaded machine, reading so many mappings takes longer than the first samples wait.
	has_read_mappings() {
		configure rotate=1 && get previous/top >early &&
			grep -qE '^# cpu-clock.*: [1-9][0-9]* samples' early && ! grep -q 'not yet been read' early
	}
	sample_app() {
		counter 0 cpu-clock 999hz
		configure buffer_size=0 runtime_frames=off enable=1
		wait_for has_read_mappings
		wait_for grep -qE '^# cpu-clock.*: [0-9]{3,} samples' "$MNT/profile/top"
		configure enable=0
	}
	within app sample_app
	within app noted Unnamed "memory for tasks and mappings was used up; raise its limit max_memory."
	noted Warning "1024 KiB for tasks and mappings were used up" "$MNT/instances/app/profile/processes"
	configure limits/app/max_memory=256M
	within app sample_app
	within app not_noted "used up|no mapping"
	grep -E '^ *(9[0-9]|100)\.[0-9]+%.* /usr/bin/python3' "$MNT/instances/app/profile/images"
}

@test "stripped files are named, heaviest first, and their debug symbols help" {
	local name

	remount
	objcopy --only-keep-debug "$WORKLOADS/alpha" alpha.debug
	for name in a b $'c\n#' d e; do
		objcopy --strip-all --add-gnu-debuglink=alpha.debug "$WORKLOADS/alpha" "$name"
	done
	mv alpha.debug aside
	profile sh -c './b 200; ./c?# 120; ./a 60; ./d 10; ./e 10'
	noted Unnamed "in $WORK/b, $WORK/c\\n#, $WORK/a and "
	noted Unnamed " more files: the file is stripped; install its debug symbols"
	noted "No lines" "in $WORK/b, " "$MNT/profile/lines"
	noted "No lines" "no line table covers the code; build with -g, or install debug symbols." "$MNT/profile/lines"
	mv aside alpha.debug
	profile ./b
	has_name in_alpha
	assert_contains "$(get profile/lines)" named.c:
}

@test "previous/ asks for a rotate once there has been a run" {
	remount
	noted Empty "there has been no run" "$MNT/previous/top"
	profile "$WORKLOADS/alpha"
	noted Empty "there has been no rotate in this run; write 1 to rotate" "$MNT/previous/top"
	configure rotate=1
	assert_between "$(user_share in_alpha "$MNT/previous/top")" 50 100
}
