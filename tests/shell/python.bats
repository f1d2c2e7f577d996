# Python's functions in profiles, with the system's interpreter. matrix/python.bats has the others.
load helpers
load note_helpers
load stack_helpers
load python_helpers

PYTHON=/usr/bin/python3
# Without BPF, a loaded machine cuts a tenth of the stacks, several in a row. The shares of the rest
# then vary by a point in 800 ms, and by half of that in this time.
READERS_MS=3200

setup() {
	common_setup
	need_command "$PYTHON"
}

# bats test_tags=no-sanitizer
@test "the layout of the system's Python agrees with its headers" {
	layout_is_right "$PYTHON" "3.$(python_minor "$PYTHON")"
}

@test "a running Python shows its functions, files and lines, in every format" {
	local line

	mount_for_stacks 1999hz
	attach_to_split "$PYTHON" 800
	is_python_split
	split_is_whole
	not_noted 'native frames only'
	assert_contains "$(grep -v '^#' "$MNT/profile/top" | head -n 1)" 'hot (split.py)'
	line=$(line_of 'hot line' split.py)
	assert_contains "$(grep -v '^#' "$MNT/profile/lines" | head -n 1)" "split.py:$line"
	assert_contains "$(grep -v '^#' "$MNT/profile/images" | head -n 1)" "$SCRIPTS/split.py"
	assert_contains "$(get profile/source)" 'total += number * number  # hot line'
	assert_contains "$(get profile/flamegraph.svg)" '&lt;module&gt; (split.py)'
	assert_contains "$(gzip -dc "$MNT/profile/pprof" | strings)" 'warm (split.py)'
	assert_contains "$(get snapshot)" "$SCRIPTS/split.py"$'\t''cold (split.py)'
	books_balance
}

@test "threads, generators, tasks, callbacks, children and any script have their names" {
	mount_for_stacks 1999hz
	profile_script "$PYTHON" "$SCRIPTS/scenes.py" 30
	scenes_are_named "$PYTHON"
}

@test "a property's getter and setter have a row each, and the same name whichever ran" {
	cat >box.py <<-'END'
		class Box:
		    @property
		    def size(self): sum(range(5000000))
		    @size.setter
		    def size(self, _): sum(range(5000000))
		    def other(self): sum(range(5000000))
		if __name__ == '__main__':
		    for _ in range(3): Box().size = Box().size or Box().other()
	END
	mount_for_stacks 1999hz
	profile "$PYTHON" box.py
	has_stack 'size \(box.py:2\)'
	has_stack 'size \(box.py:4\)'
	has_stack 'other \(box.py(:6)?\)'
	profile "$PYTHON" -c 'import box; [box.Box().size for _ in range(3)]'
	has_stack 'size \(box.py:2\)'
}

# twice NAME OWNER MODE: a file whose second f is named by its line only if the file is read.
twice() {
	echo $'def f(): pass\ndef f(): mmap.mmap(-1, 1 << 20).write(bytes(1 << 20))\nf()' >"$1.py"
	chown "$2" "$1.py"
	chmod "$3" "$1.py"
}

@test "a sandboxed walker scans source, opened with the rights of a process that lives or has gone" {
	local state worker

	# Its code claims to be from files that it never opens.
	cat >claims.py <<-'END'
		import mmap, os, sys, time
		def warm_up(): mmap.mmap(-1, 1 << 16).write(bytes(1 << 16))
		def run(state):
		    while not os.path.exists(state):
		        if state == 'live': warm_up()
		        time.sleep(0.01)
		    for name in 'own', 'group', 'denied', 'secret':
		        exec(compile(open('public.py').read(), f'{os.getcwd()}/{state}_{name}.py', 'exec'))
		run('live')
		run('gone')
	END
	twice public 0:0 644
	for state in live gone; do
		twice "${state}_own" "$NOBODY:0" 600
		twice "${state}_group" 0:4242 640
		twice "${state}_denied" 0:4242 604
		twice "${state}_secret" 0:0 600
	done
	mount_for_stacks
	counter 0 page-faults 16
	start_profile setpriv "--reuid=$NOBODY" "--regid=$NOBODY" --groups=4242 "$PYTHON" -S claims.py
	wait_for grep -q ';warm_up (claims.py)' "$MNT/profile/folded"
	touch live
	wait_for grep -q 'f (live_secret.py' "$MNT/profile/folded"
	worker=$(pgrep -P "$DAEMON" -x oprofilefs-walk)
	grep -q '^Seccomp:.2' "/proc/$worker/status"
	run -1 grep '^Uid:.0' "/proc/$worker/status"
	stop_process "$DAEMON"
	touch gone
	reap "$PID"
	kill -CONT "$DAEMON"
	configure enable=0
	for state in live gone; do
		has_stack ";f \\(${state}_own.py:2\\)"
		has_stack ";f \\(${state}_group.py:2\\)"
		has_stack ";f \\(${state}_denied.py\\)"
		has_stack ";f \\(${state}_secret.py\\)"
	done
	wait_for test ! -e "/proc/$worker"
}

@test "generated functions that are freed at once never get a wrong name" {
	mount_for_stacks 1999hz
	profile "$PYTHON" "$SCRIPTS/generated.py" 300
	generated_are_named
}

@test "a function that is compiled again in the same place has its new lines" {
	local line

	cat >again.py <<-'END'
		for gap in range(8):
		    exec('def f():\n' + ' a = len("")\n' * 99 + '\n' * gap + ' sum(range(5000000))')
		    f()
		    del f
	END
	mount_for_stacks 1999hz
	profile_script "$PYTHON" again.py
	for line in {101..108}; do
		assert_contains "$(get profile/lines)" "<string>:$line"
	done
}

@test "the end of a long script has its lines" {
	need_user_profiling
	allow_user_mounts
	long_scripts_have_lines "$PYTHON"
}

@test "a note tells of code that lies beyond the longest line table" {
	{ yes 'a = 1' | head -n 20000; echo 'sum(range(30000000))'; } >huge.py
	mount_for_stacks
	profile_script "$PYTHON" huge.py
	noted "No lines" "the runtime has no line for the code" "$MNT/profile/lines"
	assert_contains "$(get profile/lines)" "huge.py:0 "
}

@test "runtime_frames keeps the interpreter's own frames, or only those" {
	mount_for_stacks 1999hz runtime_frames=all
	profile_script "$PYTHON" "$SCRIPTS/split.py" 100
	has_stack ";$EVALUATOR"';<module> \(split.py\);main \(split.py\);hot \(split.py\)'
	configure runtime_frames=off
	profile "$PYTHON" "$SCRIPTS/split.py" 100
	has_stack ";PyEval_EvalCode;$EVALUATOR"
	assert_eq "$(folded_sum 'split.py|\[cut\];_start')" 0
}

@test "with no callers, or only frame pointers, a profile still goes by function" {
	mount_for_stacks 1999hz backtrace_depth=0
	attach_to_split "$PYTHON" 200
	has_stack '^[^;]*;hot \(split.py\) [0-9]+$'
	configure backtrace_depth=64 backtrace_mode=fp
	attach_to_split "$PYTHON" 200
	has_stack '<module> \(split.py\);main \(split.py\);hot \(split.py\)'
	configure backtrace_depth=1 backtrace_mode=auto
	attach_to_split "$PYTHON" 200
	has_stack '^[^;]*;\[cut\];main \(split.py\);hot \(split.py\) [0-9]+$'
}

@test "a process has its frames after an exec of another Python, and none after that of a program" {
	local script="import os, sys; sum(i for i in range(10**6)); os.execv(sys.argv[1], sys.argv[1:])"

	mount_for_stacks 1999hz
	profile_script "$PYTHON" -c "$script" "$PYTHON" -c "$script #" "$WORKLOADS/split" 100
	has_stack '<module> \(<string>\);<genexpr> \(<string>:1\)'
	has_stack '^split;_start;.*;main;hot[; ]'
	assert_eq "$(folded_sum '<string>.*;hot[; ]')" 0
}

@test "damaged frames cost their samples' Python frames, with a note, and nothing else" {
	(($(python_minor "$PYTHON") == 11)) || skip "needs Python 3.11"
	mount_for_stacks 1999hz
	profile "$PYTHON" "$SCRIPTS/damaged.py" 50
	has_stack 'main \(damaged.py\);sound \(damaged.py\);spin '
	has_stack 'main \(damaged.py\);\[unknown\];spin_with \(damaged.py\);spin '
	assert_eq "$(folded_sum 'main \(damaged.py\);spin_with \(damaged.py\);spin ')" 0
	assert_near "$(stack_share '^\[cut\];.*_PyEval_EvalFrameDefault' 'spin|^\[cut\]')" 60 10
	noted Cut 'the interpreter was changing its frames, or they were damaged'
	books_balance
}

# bats test_tags=no-sanitizer
@test "a program that embeds Python keeps its own functions, linked either way" {
	local version config linked

	version=3.$(python_minor "$PYTHON")
	config=$("$PYTHON" -c 'import sysconfig; print(sysconfig.get_config_var("LIBPL"))')
	[[ -e $config/libpython$version.a ]] || skip "needs Python's headers"
	cat >host.c <<-'END'
		#include <Python.h>
		__attribute__((noinline)) int run_plugin(const char *text)
		{
			return PyRun_SimpleString(text) + (PyCode_Type.tp_flags == 0);
		}
		int main(int argc, char **argv) { Py_Initialize(); return run_plugin(argv[1]); }
	END
	cc -I "/usr/include/python$version" host.c -o shared "-lpython$version"
	cc -I "/usr/include/python$version" host.c -o static -no-pie "$config/libpython$version.a" \
		-lm -lz -lexpat || skip "needs a static libpython that is whole"
	mount_for_stacks 1999hz
	for linked in shared static; do
		profile "./$linked" $'import time\ndef plugin():
			while time.thread_time() < 0.5: sum(range(9999))\nplugin()'
		has_stack ';main;run_plugin;.*<module> \(<string>\);plugin \(<string>\)'
		assert_eq "$(folded_sum '^[^;]*;_start;.*;_PyEval_EvalFrameDefault')" 0
		assert_eq "$(programs_at_start sh -c ". ./count || ./$linked")" \
			$(($(programs_at_start sh count) + 1))
	done
}

@test "a version that is not known gets native frames, and a note that names it" {
	(($(python_minor "$PYTHON") >= 11)) || skip "needs Python 3.11"
	"$PYTHON" - "$(realpath "$PYTHON")" <<-'END'
		import os, re, subprocess, sys
		listing = subprocess.check_output(["objdump", "-TF", "-h", sys.argv[1]], text=True)
		start, offset = re.search(r"\.rodata +\w+ +(\w+) +\w+ +(\w+)", listing).groups()
		address = re.search(r"^(\w+) .* Py_Version$", listing, re.M)[1]
		program = bytearray(open(sys.argv[1], "rb").read())
		program[int(address, 16) - int(start, 16) + int(offset, 16) + 2] = 99
		open(os.open(os.path.basename(sys.argv[1]), os.O_WRONLY | os.O_CREAT), "wb").write(program)
	END
	mount_for_stacks 1999hz
	profile ./python3.* "$SCRIPTS/split.py" 100
	noted Warning 'The layout of Python 3.99 is not known, so it has native frames only'
	has_stack "^[^;]*;_start;.*;PyEval_EvalCode;$EVALUATOR"
	assert_eq "$(folded_sum 'split.py')" 0
}

@test "a copy in a virtual environment that only its container sees has its frames" {
	mkdir private
	mount_for_stacks 1999hz
	# shellcheck disable=SC2016 # for the inner shell
	spawn unshare --mount --pid --kill-child sh -ec 'mount -t tmpfs none private
		"$1" -m venv --without-pip --copies private/env
		exec private/env/bin/python "$2" 60000 ready' sh "$PYTHON" "$SCRIPTS/split.py"
	wait_for test -e ready
	configure "pids=$PID" enable=1
	# A start waits only a second for the interpreter to be examined.
	wait_for grep -q ';hot (split.py)' "$MNT/profile/folded"
	configure rotate=1
	wait_for grep -q ';hot (split.py) [0-9]\{3\}' "$MNT/profile/folded"
	configure enable=0
	split_is_whole
}

@test "a confined instance has the frames of its own cgroup, in a pid namespace, and no others" {
	make_cgroup
	mount_fs
	make_confined app
	MNT=$MNT/instances/app
	spawn "$PYTHON" "$SCRIPTS/generated.py" 60000
	counter 0 cpu-clock 499hz
	configure backtrace_depth=64 enable=1
	(in_cgroup "$CGROUP" unshare --pid --fork "$PYTHON" "$SCRIPTS/split.py" 300)
	end_process "$PID"
	configure enable=0
	has_stack '<module> \(split.py\);main \(split.py\);hot \(split.py\)'
	run -1 grep -a 'generated\|leaf_' "$MNT/profile/folded" "$MNT/snapshot"
}

# programs_at_start COMMAND...: how many BPF programs the daemon has when the command calls `count`.
programs_at_start() {
	# shellcheck disable=SC2016 # for the inner shells
	echo 'for pid in $(pgrep -P "$(cat opfs.pid)"); do ls -l /proc/$pid/fd; done 2>&1 | grep -c bpf-prog' >count
	# shellcheck disable=SC2016
	PATH=$PWD/bin:$PATH sh -c 'echo $$ >opfs.pid; exec "$@"' sh "$OPFS" run -q -o report.txt -- "$@"
}

@test "opfs run has the walker loaded before a command that leads to Python, and only then" {
	local plain

	need_root
	need_unwinding
	mkdir bin
	# Python is never run, so nothing but foresight can load its walker.
	cp /bin/sh bin/python3
	printf '#!/usr/bin/env python3\n. ./count\n' >bin/tool
	# shellcheck disable=SC2016 # for the script
	printf '#!/bin/sh\n. ./count\nexit 0\nexec "${TOOL:-tool}" "$@"\n' >bin/wrapper
	printf '#!/bin/sh\n# exec tool\n. ./count\nexit 0\ntool\n' >bin/other
	chmod +x bin/*
	plain=$(programs_at_start sh count)
	assert_eq "$(programs_at_start other)" "$plain"
	assert_eq "$(programs_at_start env A=1 wrapper)" $((plain + 1))
	# shellcheck disable=SC2016 # for the inner shell
	assert_eq "$(PROGRAM=$PYTHON programs_at_start sh -c '. ./count || "$PROGRAM"')" $((plain + 1))
}

@test "root without BPF walks in sandboxed workers, also for a pid namespace" {
	local worker workers=0

	mount_for_stacks
	unmount_fs
	without bpf sys_admin
	mount_by_descriptor "${WITHOUT[@]}"
	counter 0 cpu-clock 1999hz
	# Workers that do not answer cost only the frames, and that is told even with no callers.
	spawn "$PYTHON" "$SCRIPTS/split.py" 60000 ready
	wait_for test -e ready
	configure backtrace_depth=0 "pids=$PID" enable=1
	wait_for grep -q 'hot (split.py)' "$MNT/profile/top"
	for worker in $(pgrep -P "$DAEMON" -x oprofilefs-walk); do
		grep -q '^Seccomp:.2' "/proc/$worker/status"
		grep -q '^CapEff:.0*$' "/proc/$worker/status"
		run -1 grep '^Uid:.0' "/proc/$worker/status"
		kill -STOP "$worker"
		workers=$((workers + 1))
	done
	assert_between "$workers" 1 1e9
	wait_for grep -qE "^[^;]*;\\[cut\\];$EVALUATOR [0-9]{3}" "$MNT/profile/folded"
	configure enable=0
	noted Cut 'the thread may have run on before'
	wait_for sh -c "! pgrep -P $DAEMON -x oprofilefs-walk"
	end_process "$PID"

	configure backtrace_depth=64
	profile unshare --pid --fork "$PYTHON" "$SCRIPTS/split.py" "$READERS_MS"
	is_python_split
}

@test "an ordinary user's opfs run has the same frames, and none that is wrong" {
	need_user_profiling
	allow_user_mounts
	cp "$SCRIPTS"/{split,generated}.py .
	"${AS_USER[@]}" "$OPFS" run -q -F 1999 -o - --report=folded -- "$PYTHON" split.py "$READERS_MS" >folded
	is_python_split folded
	"${AS_USER[@]}" "$OPFS" run -q -F 1999 -o - --report=folded -- \
		sh -c "$PYTHON generated.py 300; true" >folded
	generated_are_named folded
}

@test "the coroutines of a cancelled task come after the code that throws into them" {
	need_user_profiling
	allow_user_mounts
	throws_are_placed "$PYTHON"
}

@test "a greenlet's stack starts at its own function" {
	greenlets_have_own_roots "$PYTHON"
}

@test "a subinterpreter's frames lie inside those of its caller, or their lack is marked" {
	need_user_profiling
	allow_user_mounts
	interpreters_are_nested "$PYTHON"
}

# bats test_tags=no-sanitizer
@test "where only an ancestor may read memory, opfs run has the frames of its command's children" {
	need_user_profiling
	allow_user_mounts
	cc -D_GNU_SOURCE -shared -fPIC -o yama.so "$ROOT/tests/shell/programs/yama.c"
	run -1 "${AS_USER[@]}" env "LD_PRELOAD=$PWD/yama.so" sh -c \
		"$PYTHON -c 'import os; open(f\"/proc/{os.getppid()}/mem\")' && true"
	assert_contains "$output" PermissionError
	# The exec leaves the first descriptor of its memory empty.
	cat >child.py <<-'END'
		import os, sys, time
		def work(end=time.process_time() + 0.2):
		    while time.process_time() < end: sum(range(10000))
		def before(): work(); os.execv(sys.executable, [sys.executable, 'child.py', 'again'])
		def after(): work()
		after() if sys.argv[1:] else before()
	END
	"${AS_USER[@]}" env "LD_PRELOAD=$PWD/yama.so" "$OPFS" run -q -F 1999 -o - --report=folded -- \
		sh -c "$PYTHON child.py; true" >folded
	grep -q ';before (child.py);work (child.py)' folded
	grep -q ';after (child.py);work (child.py)' folded
}

@test "a worker that an ordinary user may not read has a note with the cause" {
	need_user_profiling
	allow_user_mounts
	cat >server.py <<-'END'
		import ctypes, os
		sum(range(10**7))
		ctypes.CDLL(None).prctl(4, 0)
		os.wait() if os.fork() else sum(range(10**7))
	END
	"${AS_USER[@]}" "$OPFS" run -q -F 1999 -o - --report=top -- "$PYTHON" server.py >top
	assert_contains "$(tr -d '#' <top | tr -s ' \n' ' ')" "the interpreter's memory may not be read"
}

@test "a child has its frames before the daemon has seen its fork" {
	cat >forks.py <<-'END'
		import os, signal, time
		def job():
		    end = time.process_time() + 0.002
		    while time.process_time() < end: sum(range(1000))
		    os._exit(0)
		signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGUSR1])
		print(flush=True)
		signal.sigwait([signal.SIGUSR1])
		for _ in range(60): os.wait() if os.fork() else job()
	END
	mount_for_stacks 999hz
	spawn "$PYTHON" forks.py >ready
	wait_for test -s ready
	configure "pids=$PID" start_on_exec=0 enable=1
	stop_process "$DAEMON"
	kill -USR1 "$PID"
	reap "$PID"
	kill -CONT "$DAEMON"
	wait_for holds enable 0
	stacks_match 20 'job \(forks\.py\)' __libc_start_main
}
