# opfs stacks beside gdb, and beside the dumps of JIT runtimes.
load ../helpers
load ../stuck_helpers

setup() {
	common_setup
	need_root
	need_x86_64
}

@test "a deadlock is at the lines that gdb gives" {
	need_command gdb
	get_stuck "$WORKLOADS/stuck" plain 3
	look_until 4 'deadlock\)$'
	gdb -nx -batch -iex 'set debuginfod enabled off' -p "$PID" -ex 'thread apply all bt' >gdb.out 2>&1
	for name in w0 w1 w2 late0; do
		assert_eq "$(frames_of "$name" 'stuck\.c')" "$(awk -v RS= "/LWP $(tid_of "$name")\\) \"/" gdb.out |
			sed -nE 's/^#[0-9]+ +(0x[0-9a-f]+ in )?([a-z_]+) .*\/(stuck\.c:[0-9]+)$/\2 \3/p' | paste -sd ';')"
	done
}

@test "a hung Java program is at the lines of the JVM's thread dump" {
	need_command javac
	javac -J-XX:TieredStopAtLevel=1 -d . "$ROOT/tests/workloads/java/Hung.java"
	get_stuck java -cp . Hung
	look_until 4 '^    (InterpreterRuntime::monitorenter|Hung.spin|JVM_Sleep(Nanos)?) '
	kill -QUIT "$PID"
	wait_for grep -q 'Found 1 deadlock' stuck.out
	for name in w0 w1 spinner; do
		assert_eq "$(frames_of "$name" '\.java:|cut')" "$(awk -v RS= "/^\"$name\" #/" stuck.out |
			sed -nE 's/^\tat ([^(]*)\((.*\/)?(.*\.java:[0-9]+)\)$/\1 \3/p' | paste -sd ';')"
	done
}

@test "a hung node program is at the lines of V8's own stack trace" {
	need_command node
	for scene in wait spin; do
		get_stuck node "$ROOT/tests/workloads/node/hung.js" "$scene"
		look_until 1 "^    $scene hung.js"
		assert_eq "$(frames_of "$(<"/proc/$PID/comm")" '(hung\.js|timers):' | sed -E 's/(^|;)report [^;]*;/\1/')" \
			"$(sed -nE '/ report /d; s/^    at ([A-Za-z]*\.)?([A-Za-z]+) .*\((\/.*\/)?(.*):[0-9]+\)$/\2 \4/p' \
				stuck.out | paste -sd ';')"
		end_process "$PID"
	done
}

@test "wall names the JIT frames of a wait that began before the run" {
	need_command node
	get_stuck node "$ROOT/tests/workloads/node/hung.js" wait
	look_until 1 '^    wait hung.js'
	node=$PID
	# This one holds up the first snapshot, so that node's reader starts late.
	get_stuck "$WORKLOADS/stuck" stalled
	wait_for sh -c "grep -qs futex /proc/$PID/task/*/wchan"
	"$OPFS" run -q -e wall -p "$node,$PID" -d 3 -o wall.folded
	assert_contains "$(grep AtomicsWait wall.folded)" ';handle (hung.js:15);wait (hung.js:7);'
}

@test "a process whose memory stalls still has states and kernel frames, and holds up no other" {
	mount_fs
	get_stuck "$WORKLOADS/stuck" plain 2
	healthy=$PID
	get_stuck "$WORKLOADS/stuck" stalled
	configure "pids=$PID $healthy"
	look_until 1 "^# 2 threads: no user frames, as the process's memory did not answer" get stacks
	assert_contains "$(awk -v RS= "/pid $PID tid [0-9]* w0: blocked in futex\n/" shown)" \
		$'[kernel]\n    [cut]'
	assert_eq "$(grep -c '(deadlock)' shown)" 2
}
