# Notes on the stacks of Go and Java.

load ../helpers
load ../note_helpers
load ../stack_helpers

GOROUTINE='^runtime\.goexit[^;]*;runtime\.main;main\.main;main\.spin$'

setup() {
	common_setup
	need_unwinding
	remount
}

teardown() {
	[[ -z ${PID-} ]] || rm -f "/tmp/perf-$PID.map"
	common_teardown
}

# build_go NAME [FLAG...]: a program that computes, or with an argument works on the system stack.
build_go() {
	need_command go
	cat >main.go <<-'END'
		package main

		import ("os"; "runtime")

		//go:noinline
		func spin(x int) int {
			for i := 0; i < 1000; i++ { x = x*31 + x>>7 }
			return x
		}

		func main() {
			var callers [16]uintptr
			for i := 0; i < 200000; i++ {
				if len(os.Args) > 1 { runtime.Callers(0, callers[:]) } else { spin(i) }
			}
		}
	END
	GOCACHE=$BATS_FILE_TMPDIR/go GO111MODULE=off go build -o "$1" "${@:2}" main.go
}

@test "Go's switch to the system stack is named, with no hint" {
	build_go program
	profile ./program switch
	noted Cut "in $WORK/program: Go's runtime switched stacks, which the unwinder does not follow."
	not_noted "backtrace_bytes|frame-pointer"
}

@test "Go in fp mode is not told to build with frame pointers" {
	build_go program
	configure backtrace_mode=fp
	profile ./program
	noted Cut "do not confirm its frame pointers, so they are not followed; leave backtrace_mode at auto."
	configure backtrace_mode=auto
	profile ./program
	stacks_match 99 "$GOROUTINE" 'main\.spin$'
}

@test "a stripped Go program is whole once it is built with its symbols" {
	build_go stripped -ldflags=-s
	profile ./stripped
	noted Cut "in $WORK/stripped: the Go program is stripped"
	build_go program
	profile ./program
	stacks_match 99 "$GOROUTINE" 'main\.spin$'
}

@test "Java's compiled code keeps a frame pointer only when it is told to" {
	local options=(-XX:+UnlockDiagnosticVMOptions -XX:+DumpPerfMapAtExit -XX:-Inline)

	need_command javac
	[[ $HOSTTYPE == x86_64 ]] || skip "needs x86-64"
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
	profile java "${options[@]}" Hot
	noted Cut "JIT code has no unwind tables, and this keeps no frame pointer; Java does with -XX:+PreserveFramePointer."
	rm "/tmp/perf-$PID.map"
	profile java "${options[@]}" -XX:+PreserveFramePointer Hot
	stacks_match 95 '^[^;]+;[^;]+;(.*;)?JavaCalls::call_helper;' 'Hot\.spin[^;]*$'
	assert_between "$(stack_share '^\[cut\]' 'Hot\.spin[^;]*$')" 0 5
}
