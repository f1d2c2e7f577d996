# Notes on the stacks of Java.

load ../helpers
load ../note_helpers
load ../stack_helpers

setup() {
	common_setup
	need_unwinding
	remount
}

teardown() {
	[[ -z ${PID-} ]] || rm -f "/tmp/perf-$PID.map"
	common_teardown
}

@test "Java's compiled code keeps a frame pointer only when it is told to" {
	local options=(-XX:+UnlockDiagnosticVMOptions -XX:+DumpPerfMapAtExit -XX:-Inline)

	need_command javac
	need_x86_64
	cat >Hot.java <<-'END'
		public class Hot {
			static long spin(long x) { for (int i = 0; i < 10000; i++) x = x * 31 + (x >> 7); return x; }
			static long turn(long x) { return spin(x) + x; }
			public static void main(String[] arguments) {
				long x = 1;
				for (int i = 0; i < 60000; i++) x = turn(x);
				System.out.println(x);
			}
		}
	END
	javac Hot.java
	configure runtime_frames=off
	profile java "${options[@]}" Hot
	noted Cut "JIT code has no unwind tables, and this keeps no frame pointer; Java's does with -XX:+PreserveFramePointer, and Ruby's with --yjit-perf=fp"
	rm "/tmp/perf-$PID.map"
	profile java "${options[@]}" -XX:+PreserveFramePointer Hot
	stacks_match 95 '^[^;]+;[^;]+;(.*;)?JavaCalls::call_helper;' 'Hot\.spin[^;]*$'
	assert_between "$(stack_share '^\[cut\]' 'Hot\.spin[^;]*$')" 0 5
}
