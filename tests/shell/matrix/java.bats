# Java's frames on each version and collector, in javac and in a server.
# shellcheck disable=SC2153 # java_helpers sets CLASSES
export TEST_TIMEOUT=900
load ../helpers
load ../conda_helpers
load ../note_helpers
load ../stack_helpers
load ../java_helpers

setup() {
	common_setup
	build_java_workloads
	mount_for_stacks 500000
}

# Versions that conda-forge lacks are tested where Debian's are installed.
INSTALLED=()
for version in 26 27; do
	[[ ! -x /usr/lib/jvm/java-$version-openjdk-amd64/bin/javac ]] || INSTALLED+=("$version")
done

# jdk VERSION: sets JDK to its directory.
jdk() {
	echo "JDK $1"
	if (($1 > 25)); then
		JDK=/usr/lib/jvm/java-$1-openjdk-amd64
		[[ -d $JDK ]] || skip "needs openjdk-$1-jdk-headless"
		return
	fi
	conda_prefix "openjdk=$1"
	JDK=$CONDA/lib/jvm
	[[ -d $JDK ]] || JDK=$CONDA
}

judge() {
	get profile/folded >folded
	python3 "$BATS_TEST_DIRNAME/java_profile.py" "$1" "$2" folded "${@:3}" >&3
}

version_is_right() {
	jdk "$1"
	start_split "$JDK/bin/java" -cp "$CLASSES" Split
	attach_for 3000
	end_process "$PID"
	split_is_right
	profile "$JDK/bin/java" -cp "$CLASSES" Frames 50
	frames_are_right
	leaves_are_right "$JDK/bin/java"
}

@test "JDK 11" { version_is_right 11; }
@test "JDK 17" { version_is_right 17; }
@test "JDK 21" { version_is_right 21; }
@test "JDK 25" { version_is_right 25; }
@test "JDK 26" { version_is_right 26; }
@test "JDK 27" { version_is_right 27; }

@test "a virtual thread's frames lie on its carrier's" {
	for version in 21 25 "${INSTALLED[@]}"; do
		jdk "$version"
		start_split "$JDK/bin/java" -cp "$CLASSES" Split virtual
		attach_for 2000
		end_process "$PID"
		split_is_right "$JAVA_MAIN.*ForkJoinWorkerThread\.run;.*Continuation\.enter"
	done
}

# parked_is_right JAVA_OPTION...
parked_is_right() {
	local root="$JAVA_MAIN.*Continuation\.enterSpecial;.*Continuation\.enter;.*;Parked\.work;" left right

	echo "with $*"
	left="Parked\.left;$(printf 'Parked.descend;%.0s' {1..60})Parked\.underLeft"
	right="Parked\.right;$(printf 'Parked.descend;%.0s' {1..70})Parked\.underRight"
	profile "$JDK/bin/java" -Xmx32m "$@" -cp "$CLASSES" Parked 1500
	stacks_match 100 "$root($left|$right)|\[unknown\]" '^[^[].*Parked\.under[A-Za-z]*;Parked\.spin'
	stacks_match 90 "$root($left|$right)" 'Parked\.(under|spin)'
}

@test "a virtual thread that has waited has the very callers that it left in the heap" {
	for version in 21 25 "${INSTALLED[@]}"; do
		jdk "$version"
		for option in -XX:+Use{G1,Serial,Parallel,Shenandoah}GC -Xint -XX:-UseCompressedOops; do
			parked_is_right "$option"
		done
	done
	parked_is_right -XX:+UseCompactObjectHeaders
	configure backtrace_mode=fp
	parked_is_right
}

@test "under ZGC, a virtual thread's stack is cut where it goes on in the heap" {
	jdk 21
	profile "$JDK/bin/java" -XX:+UseZGC -cp "$CLASSES" Parked 1000
	stacks_match 90 '^\[cut\];(Parked\.descend;)*Parked\.under' 'Parked\.spin'
	noted Cut "a collector other than ZGC"
}

@test "each collector, and each compiler alone" {
	for version in 25 "${INSTALLED[@]}"; do
		jdk "$version"
		for option in -XX:+Use{Serial,Parallel,Z,Shenandoah}GC -XX:TieredStopAtLevel=1 -XX:-TieredCompilation -Xint; do
			echo "with $option"
			profile "$JDK/bin/java" "$option" -XX:+UnlockDiagnosticVMOptions -XX:+DebugNonSafepoints -cp "$CLASSES" Frames 50
			frames_are_right
		done
	done
}

@test "in fp mode a JVM has whole stacks, though its code keeps no frame pointer" {
	configure backtrace_mode=fp
	for version in 11 25 "${INSTALLED[@]}"; do
		jdk "$version"
		profile env "$JDK/bin/java" -cp "$CLASSES" Frames 50
		frames_are_right
	done
}

@test "no name is wrong while classes are unloaded, and a 5 MB code cache is reused" {
	local options=(-XX:ReservedCodeCacheSize=5m -XX:CompileThresholdScaling=0.1 -XX:+UseSerialGC -Xmx32m)

	configure buffer_size=100000
	for version in 11 17 21 25 "${INSTALLED[@]}"; do
		jdk "$version"
		for kept in 1 300; do
			profile "$JDK/bin/java" "${options[@]}" -cp "$CLASSES" Churn 800 "$kept"
			churn_is_right
		done
	done
}

@test "no name is wrong for classes that came and went after the last reading" {
	local reader

	configure buffer_size=100000
	for version in 11 25 "${INSTALLED[@]}"; do
		jdk "$version"
		for counters in + - + -; do
			start_profile "$JDK/bin/java" "-XX:${counters}UsePerfData" -XX:+UseSerialGC -Xmx32m -cp "$CLASSES" Churn 100000 1
			wait_for has_samples 2000
			reader=$(reader_pid)
			kill -STOP "$reader"
			sleep 0.08
			end_process "$PID"
			kill -CONT "$reader"
			configure enable=0
			churn_is_right
		done
	done
}

@test "without performance counters, new methods have their names, and none is wrong" {
	configure buffer_size=100000
	for version in 11 25 "${INSTALLED[@]}"; do
		jdk "$version"
		for collector in Serial G1; do
			profile "$JDK/bin/java" -XX:-UsePerfData "-XX:+Use${collector}GC" -Xmx32m -cp "$CLASSES" Churn 800 1
			churn_is_right
		done
		# Most of a JVM's start is in methods that run once.
		profile "$JDK/bin/javac" -J-XX:-UsePerfData -J-Xms1g -J-Xmn512m -d . "$ROOT/tests/workloads/java/Split.java"
		assert_between "$(stack_share '\[unknown\]' 'call_helper;')" 0 10
	done
}

@test "javac's stacks are whole, and its methods agree with JFR's" {
	need_command unzip
	jdk 21
	unzip -q "$JDK/lib/src.zip" 'java.base/java/util/regex/*' 'java.base/java/time/format/*'
	counter 0 cpu-clock 999hz
	javac -d "$CLASSES" "$ROOT/tests/workloads/java/Compile.java"
	# JFR samples by the wall clock, so in one pass it favours the phases that wait for a CPU.
	profile "$JDK/bin/java" -cp "$CLASSES" -XX:FlightRecorderOptions:stackdepth=1024 \
		'-XX:StartFlightRecording:filename=javac.jfr,settings=none,+jdk.ExecutionSample#enabled=true,+jdk.ExecutionSample#period=2ms' \
		Compile 4 -nowarn -proc:none -implicit:none --patch-module java.base=java.base -d out java.base/java/*/*/*.java
	"$JDK/bin/jfr" print --events jdk.ExecutionSample --stack-depth 1024 javac.jfr >jfr.txt
	judge 98 98 jfr.txt
}

@test "Jetty's stacks are whole under load" {
	local jars

	need_command wrk
	[[ -e /usr/share/java/jetty9-server.jar ]] || skip "needs libjetty9-java"
	jars=$(printf '%s:' /usr/share/java/{servlet-api,jetty9-{server,servlet,servlets,security,http,io,util,util-ajax}}.jar)
	javac -cp "$jars" -d "$CLASSES" "$ROOT/tests/workloads/java/Service.java"
	spawn java -cp "$jars$CLASSES" Service >port
	local server=$PID

	wait_for test -s port
	spawn wrk -t 1 -c 8 -d 100 -H 'Accept-Encoding: gzip' "http://127.0.0.1:$(<port)/items"
	counter 0 cpu-clock 999hz
	PID=$server attach_for 5000
	judge 95 98
	stacks_match 90 "$JAVA_MAIN.*QueuedThreadPool.*HeaderFilter\.doFilter;.*;Service\.doGet" 'Service\.doGet'
}

@test "an unknown version is named in a note, and left to perf maps" {
	jdk 8
	profile "$JDK/bin/java" -XX:+PrintFlagsFinal -XshowSettings -Xcomp -version
	assert_contains "$(get profile/top)" "Java frames are read only from HotSpot 11, 17, 21 and 25 to 27 on x86-64, not from JDK 8's HotSpot 25."
	assert_eq "$(folded_sum 'java\.lang\.')" 0
}
