# What the tests of Java share. Load it after helpers, note_helpers and stack_helpers.
# shellcheck disable=SC2016 # names of Java classes

# The frames of libc and the JVM under a program's main method, and under any thread's.
JAVA_MAIN='^[^[;]+;(.*;)?JavaCalls::call_helper;'

# build_java_workloads: compiles them once for a file's tests, and sets CLASSES.
build_java_workloads() {
	need_x86_64
	need_command javac
	[[ -d $BATS_FILE_TMPDIR/classes ]] ||
		javac -J-XX:TieredStopAtLevel=1 --release 11 -d "$BATS_FILE_TMPDIR/classes" \
			"$ROOT"/tests/workloads/java/{Churn,Frames,Leaves,Parked,Split}.java
	CLASSES=$WORK/classes
	cp -r "$BATS_FILE_TMPDIR/classes" "$CLASSES"
}

# start_split COMMAND...: runs Split by this command, until its methods are compiled. Sets PID.
start_split() {
	spawn "$@" >split.out
	wait_for grep -q ready split.out
}

# reader_pid: the daemon's worker that reads a JVM. Fails if there is none.
reader_pid() {
	pgrep -P "$DAEMON" -f oprofilefs-reader
}

# attach_for SAMPLES: profiles $PID.
attach_for() {
	configure "pids=$PID" start_on_exec=0 enable=1
	wait_for has_samples "$1"
	configure enable=0
}

# split_is_right [ROOT]: Split's three methods have their shares, in whole stacks.
split_is_right() {
	local part

	stacks_match 98 "${1:-$JAVA_MAIN}.*;Split\.work(;|$)" 'Split\.'
	for part in heavy=60 medium=30 light=10; do
		assert_near "$(stack_share "Split\.work;Split\.${part%=*}(;|$)" 'Split\.')" "${part#*=}" 3
	done
}

# frames_are_right: each part of Frames is under its callers.
frames_are_right() {
	local main="${JAVA_MAIN}Frames\.main;" lambda='Frames\.repeat;Frames\$\$Lambda[$0-9]*\.applyAsLong;'
	local part="$main$lambda"'Frames\.lambda\$main\$[0-9];'

	stacks_match 90 "${part}Frames\.overloaded\((int|String\[\])\)(;|$)" 'Frames\.overloaded'
	stacks_match 90 "$part$(printf 'Frames.recurse;%.0s' {0..40})Frames\.spin" 'Frames\.recurse;Frames\.spin'
	stacks_match 90 "${part}Frames\.fibonacci" 'Frames\.fibonacci'
	stacks_match 90 "${part}Frames\.deflate;(java\.util\.zip\.Deflater\.[^;]*;)+Java_java_util_zip" 'Java_java_util_zip_Deflater_deflate'
	stacks_match 90 "$main${lambda}Frames\.allocate" 'Frames\.allocate'
	stacks_match 90 "${main}Frames\.deoptimised;Frames\.invalidate;${lambda}Frames\.spin" 'Frames\.invalidate;.*spin'
	stacks_match 90 "$main(.*;)?JavaCalls::call_helper;Frames[$]Initialised\.<clinit>;" '<clinit>;Frames\.repeat'
	assert_between "$(stack_share '^\[cut\]|\[unknown\]' 'Frames\.|^\[cut\];\[unknown\]')" 0 5 ||
		fail "$(grep '^#' "$MNT/profile/top")"
}

# profile_leaves JAVA [OPTION...]: profiles Leaves, once it is compiled.
profile_leaves() {
	start_split "$@" -Xbatch -XX:CompileCommand=dontinline,Leaves::{apart,work} -cp "$CLASSES" Leaves
	attach_for 3000
	end_process "$PID"
}

# leaves_are_right JAVA: routines have names, and none lies under a method that did not call it.
leaves_are_right() {
	local callers="${JAVA_MAIN}Leaves\.main;Leaves\.work;" name
	local routines='\[(dpow|.*arraycopy|updateBytesCRC32)\]|os::javaTimeNanos'

	profile_leaves "$1"
	stacks_match 95 "$callers($routines)" "Leaves.*($routines)"
	for name in dpow jbyte_disjoint_arraycopy updateBytesCRC32; do
		stacks_match 0.1 "${callers}\[$name\]"
	done
	assert_between "$(stack_share '^\[cut\]')" 0 1
	stacks_match 95 "$callers(SharedRuntime::[df]rem|[^;]*fmod)" 'SharedRuntime::[df]rem|fmod'
	profile_leaves "$1" -XX:+UnlockDiagnosticVMOptions -XX:+DebugNonSafepoints
	stacks_match 95 "${callers}Leaves\.power;\[dpow\]" 'Leaves.*\[dpow\]'
	stacks_match 95 "${callers}\[[a-z_]*arraycopy\]" 'Leaves.*arraycopy\]'
}

# generations_are_right PREFIX N: no sample of a thread such as Gen7 has a frame of another
# generation, and one in N at least has one of its own. PREFIX matches what stands before Gen there.
generations_are_right() {
	local all named wrong

	read -r all named wrong < <(samples | awk -v frame="$1Gen[0-9]+" '
		match($0, /\tGen[0-9]+\t/) {
			own = substr($0, RSTART + 1, RLENGTH - 2); all++; seen = 0
			for (rest = $0; match(rest, frame); rest = substr(rest, RSTART + RLENGTH)) {
				seen = 1
				if (substr(rest, RSTART, RLENGTH) !~ (own "$")) { if (wrong++ < 3) print >"/dev/stderr"; break }
			}
			named += seen
		}
		END { print all + 0, named + 0, wrong + 0 }')
	echo "# $all samples, $named in generated code, $wrong wrong" >&3
	assert_eq "$wrong" 0
	assert_between "$named" "$all / $2" "$all"
}

# churn_is_right: no sample names a class other than its thread's, and most name that.
churn_is_right() {
	generations_are_right 'Churn[$]' 20
}
