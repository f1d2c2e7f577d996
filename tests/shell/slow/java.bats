# Java's frames, from the JVM of the distribution. matrix/java.bats has the other versions.
# shellcheck disable=SC2016 # names of Java classes
load ../helpers
load ../note_helpers
load ../stack_helpers
load ../java_helpers

setup() {
	common_setup
	build_java_workloads
}

has_no_reader() {
	! reader_pid
}

@test "each kind of Java frame lies between its native ones, with its line" {
	mount_for_stacks
	profile java -cp "$CLASSES" Frames 40
	frames_are_right
	assert_contains "$(grep -m 1 -F '[java]' "$MNT/profile/lines")" \
		"Frames.java:$(grep -n 'the hot line' "$ROOT/tests/workloads/java/Frames.java" | cut -d : -f 1)"
}

@test "a routine of the JVM lies under no inlined method but its caller" {
	mount_for_stacks
	leaves_are_right java
}

@test "a running JVM is read by a worker without privileges, which holds up nothing when it stalls" {
	local reader

	start_split java -cp "$CLASSES" Split
	mount_for_stacks 250000
	attach_for 3000
	split_is_right
	wait_for has_no_reader

	configure backtrace_depth=0
	attach_for 2000
	assert_near "$(user_share Split.heavy)" 60 8

	configure backtrace_depth=64 enable=1
	# Samples can come before the worker has started and confined itself, but not its answers.
	wait_for grep -q 'Split\.work' "$MNT/profile/folded"
	reader=$(reader_pid)
	assert_contains "$(<"/proc/$reader/status")" $'Seccomp:\t2'
	assert_contains "$(<"/proc/$reader/status")" $'CapPrm:\t0000000000000000'
	assert_contains "$(<"/proc/$reader/status")" $'Uid:\t65535'
	kill -STOP "$reader"
	wait_for grep -q 'could not be read in time' "$MNT/profile/top"
	kill -KILL "$reader"
	wait_for grep -q 'lacks its Java frames: the worker .* was killed' "$MNT/profile/top"
	configure enable=0
	books_balance
}

# interpreted_shows PATTERN: profiles a process that becomes a JVM, until a stack matches.
interpreted_shows() {
	start_profile env java -Xint -cp "$CLASSES" Split
	wait_for grep -qE "$1" "$MNT/profile/folded"
	end_process "$PID"
	configure enable=0
}

@test "without call graphs and in fp mode, BPF gives interpreted methods their names" {
	mount_for_stacks "$PERIOD" backtrace_depth=0
	interpreted_shows '^java;Split\.light '
	configure backtrace_depth=64 backtrace_mode=fp
	interpreted_shows '^java;[^[].*call_helper;Split\.main;.*;Split\.work;Split\.light '
}

@test "a confined instance has Java's frames, within its memory for names" {
	make_cgroup
	mount_fs
	make_confined app
	start_split in_cgroup "$CGROUP" java -cp "$CLASSES" Split
	within app counter 0 cpu-clock 999hz
	within app configure backtrace_depth=64
	within app attach_for 1000
	within app stacks_match 95 "${JAVA_MAIN}Split\.main;.*Split\.work"

	configure limits/app/max_symbol_memory=24M
	within app attach_for 100
	within app noted Warning "lacks its Java frames: this instance's memory for names is used up"
}

@test "an ordinary user has Java's frames in their own command" {
	need_command fusermount3
	need_user_profiling
	allow_user_mounts
	"${AS_USER[@]}" "$OPFS" run -o - --report folded -- java -cp "$CLASSES" Split platform 6000 >stacks
	assert_between "$(folded_sum 'call_helper;Split\.main;.*;Split\.work;Split\.heavy' stacks)" 50 5000
	"${AS_USER[@]}" "$OPFS" run --depth 0 -o - --report folded -- java -Xint -cp "$CLASSES" Split platform 400 >flat
	assert_between "$(folded_sum 'java;Split\.heavy' flat)" 10 5000
}

@test "a .data file has a JVM's frames and lines once it has gone" {
	local view

	need_root
	"$OPFS" run -q -e cpu-clock -o run.data -o run.pb.gz -- java -cp "$CLASSES" Frames 10
	for view in folded lines; do
		"$OPFS" report --report "$view" run.data | sed '/^#/d' >played
		grep -q 'Frames\.spin' played
		"$OPFS" report --report "$view" run.pb.gz | sed '/^#/d' | diff - played
	done
}

@test "a class that is loaded again with other lines has those" {
	local body='for (int i = 0; i < 15000000; i++) sum = (sum * 3 + i) % 1000003; } }' line

	for line in 2 12; do
		mkdir "$line"
		{
			echo 'public class Moved implements Runnable { static long sum; public void run() {'
			yes '' | head -n $((line - 2))
			echo "$body"
		} >"$line/Moved.java"
		javac "$line/Moved.java"
	done
	cat >Reload.java <<-'EOF'
		public class Reload extends ClassLoader {
			static Runnable load(String folder) throws Exception {
				byte[] code = java.nio.file.Files.readAllBytes(java.nio.file.Paths.get(folder, "Moved.class"));
				return (Runnable) new Reload().defineClass("Moved", code, 0, code.length).getConstructor().newInstance();
			}
			static void early() throws Exception { load("2").run(); }
			static void late() throws Exception { load("12").run(); }
			public static void main(String[] arguments) throws Exception {
				for (int i = 0; i < 6; i++) { early(); System.gc(); late(); System.gc(); }
			}
		}
	EOF
	javac Reload.java
	mount_for_stacks
	profile java Reload
	assert_eq "$(get profile/function=Reload.early/lines | grep -o 'Moved.java:1\?2 ' | sort -u | xargs)" Moved.java:2
	assert_eq "$(get profile/function=Reload.late/lines | grep -o 'Moved.java:1\?2 ' | sort -u | xargs)" Moved.java:12
}
