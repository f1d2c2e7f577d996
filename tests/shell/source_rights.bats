# What a report may tell beside the samples: source files, and command lines.
load helpers
load view_helpers

setup() {
	common_setup
	need_root
	need_command cc
	mount_fs
}

# build_namer FILE...: ./namer, whose debug information puts its hot lines in those files. With an
# argument, it soon exits.
build_namer() {
	{
		echo 'int main(int argc) { for (volatile int i, n = 0; argc < 2 || n < 300; n++) {'
		printf '#line 1 "%s"\nfor (i = 0; i < 99999; i++) continue;\n' "$@"
		echo '} }'
	} >namer.c
	cc -g -o namer namer.c
}

has_lines_in() {
	local lines name

	lines=$(<"$MNT/profile/lines")
	for name; do
		[[ $lines == *"${name##*/}:1"* ]] || return
	done
}

# profile_namer [LAUNCHER...]: until each of FILES has samples.
profile_namer() {
	spawn "$@" ./namer
	wait_for grep -qx namer "/proc/$PID/comm"
	counter 0 cpu-clock 4999hz
	configure "pids=$PID" enable=1
	wait_for has_lines_in "${FILES[@]}"
	wait_for grep -q '\./namer$' "$MNT/profile/processes"
	configure enable=0
	end_process "$PID"
}

# The files whose text is in standard input.
texts() {
	gzip -dcf | grep -aoE 'text of [a-z]+' | cut -d ' ' -f 3 | sort -u | xargs
}

# bats test_tags=no-sanitizer
@test "source reads only what its reader could, and keeps nothing for the next" {
	cp "$ROOT/tests/workloads/phases.c" .
	echo '__attribute__((destructor)) static void stay(void) { puts("done"); fflush(0); pause(); }' >>phases.c
	build_phases
	make_cgroup
	make_confined app owner=4242:4242
	MNT=$MNT/instances/app
	counter 0 page-faults 1
	configure backtrace_depth=8 backtrace_mode=fp enable=1
	spawn in_cgroup "$CGROUP" ./phases faults >said
	wait_for grep -q 'done' said
	wait_for grep -q 'phases faults$' "$MNT/profile/processes"
	configure enable=0
	as_holder() { setpriv --reuid=4242 --regid=4242 "$@" cat "$MNT/profile/function=copy/source"; }
	root_reads() { "$@" cat "$MNT/profile/function=copy/source"; }

	assert_contains "$(as_holder --clear-groups)" "in copy */"
	chown 4343:4343 phases.c
	chmod 640 phases.c
	assert_contains "$(root_reads)" "in copy */"
	assert_contains "$(as_holder --clear-groups)" "phases.c is not readable by you"
	assert_contains "$(as_holder --groups=4343)" "in copy */"
	zgrep -q 'in copy' "$MNT/profile/detail=source/pprof"
	assert_eq "$(setpriv --reuid=4242 --regid=4242 --clear-groups cat "$MNT/profile/detail=source/pprof" |
		zgrep -c 'in copy')" 0
	assert_eq "$(zgrep -c 'in copy' "$MNT/profile/pprof")" 0
	assert_eq "$(zgrep -c 'Host: ' "$MNT/profile/pprof")" 0

	# Root without the capabilities that override modes, and root with another view of the files.
	chown 0:0 "$MNT"
	assert_contains "$(root_reads setpriv --bounding-set=-dac_override,-dac_read_search)" "is not readable by you"
	yes '/* another view */' | head -n 200 >other.c
	assert_contains "$(root_reads unshare -m sh -c 'mount --bind other.c phases.c; exec "$@"' -)" "another view"

	# In another root, a link cannot lead out of it.
	mkdir -p "jail$PWD"
	in_jail() {
		python3 -c 'import os, sys
os.chdir(sys.argv[1])
os.chroot(sys.argv[2])
os.write(1, os.read(os.open("profile/function=copy/source", os.O_RDONLY), 1 << 16))' "$MNT" "$PWD/jail"
	}
	assert_contains "$(in_jail)" "phases.c is missing"
	ln -s "../../../../../../../..$PWD/other.c" "jail$PWD/phases.c"
	assert_contains "$(in_jail)" "phases.c is missing"
	cp other.c "jail$PWD"
	assert_contains "$(in_jail)" "another view"

	# What a program could name to harm root: a private file, a pipe, the kernel's files, our own.
	yes secret | head -n 200 >private
	chmod 600 private
	mkfifo pipe
	for target in private pipe /proc/version "$MNT/profile/source"; do
		ln -sf "$target" phases.c
		assert_contains "$(root_reads timeout 20)" "phases.c is not read: it does not look like a source file"
	done
}

@test "source shows no file that the program which names it could not read" {
	share_build
	mkdir -m 700 closed home
	mkdir closed/below
	for file in public.c secret.c closed/below/behind.c closed/linked.c home/own.c; do
		echo "text of $(basename "$file" .c)" >"$file"
	done
	chmod 600 secret.c home/own.c
	chown -R 4242 home
	ln -s closed/linked.c linked.c
	FILES=("$WORK"/{public,secret,closed/below/behind,linked,home/own}.c)
	build_namer "${FILES[@]}"

	profile_namer setpriv --reuid=4242 --regid=4242 --clear-groups
	for report in source detail=source/pprof detail=source/report.html; do
		assert_eq "$(texts <"$MNT/profile/$report")" "own public"
	done
	assert_contains "$(get profile/source)" "secret.c is not read: it is private"

	# A saved profile cannot be believed about its users.
	cat "$MNT/profile/pprof" >run.pb.gz
	assert_eq "$("$OPFS" report --report source run.pb.gz | texts)" public
	assert_eq "$("$OPFS" report --report source --trust-paths run.pb.gz | texts)" "behind linked own public secret"
	as_user() { setpriv --reuid=4242 --regid=4242 --clear-groups "$OPFS" report -q "$@" run.pb.gz; }
	assert_eq "$(as_user --report source | texts)" "own public"
	as_user --source -o home/again.pb.gz
	assert_eq "$(texts <home/again.pb.gz)" public

	profile_namer
	assert_eq "$(get profile/source | texts)" "behind linked own public secret"

	# Being root in a container gives no right to the host's files.
	mkdir jail
	cc -g -static -o jail/namer namer.c
	profile_namer chroot jail
	assert_eq "$(get profile/source | texts)" public
}

# unseen COMMAND...: profiles the whole machine, while the daemon is stopped until COMMAND has gone.
unseen() {
	counter 0 cpu-clock 999hz
	configure enable=1
	stop_process "$DAEMON"
	"$@"
	kill -CONT "$DAEMON"
	configure enable=0
}

@test "the whole machine's command lines need no look at their processes" {
	FILES=("$WORK/public.c")
	build_namer "${FILES[@]}"
	long=$(printf 'é%.0s' {1..300})
	# shellcheck disable=SC2016 # for the inner shell
	unseen sh -c './namer one "two words" & ./namer "$0" & ./namer "$1" & wait' "$long" $'a\tb\nc'
	assert_eq "$(get profile/processes | grep -o '\./namer .*' | grep -v '&' | LC_ALL=C sort)" \
		"$(printf './namer %s\n' 'a\tb\nc' 'one two words' "$(printf 'é%.0s' {1..58})...")"
}

@test "nor do their users, whose rights count only in the daemon's root" {
	mkdir -m 700 home jail
	for file in public.c secret.c home/own.c; do
		echo "text of $(basename "$file" .c)" >"$file"
	done
	chmod 600 secret.c home/own.c
	chown -R 4242 home
	FILES=("$WORK"/{public,secret,home/own}.c)
	build_namer "${FILES[@]}"

	unseen setpriv --reuid=4242 --regid=4242 --clear-groups ./namer briefly
	assert_eq "$(get profile/process=namer/source | texts)" "own public"
	cp namer plain
	chmod u+s namer
	unseen setpriv --reuid=4242 --regid=4242 --clear-groups ./namer briefly
	assert_eq "$(get profile/process=namer/source | texts)" "own public"
	unseen ./plain briefly
	assert_eq "$(get profile/process=plain/source | texts)" "own public secret"

	# Its path in the jail leads to the same file outside, so that it has names.
	cc -g -static -o jailed namer.c
	mkdir -p "jail$PWD"
	ln jailed "jail$PWD"
	unseen chroot jail "$PWD/jailed" briefly
	assert_contains "$(get profile/processes)" "jailed briefly"
	assert_eq "$(get profile/process=jailed/source | texts)" public
}

# The last word of each of namer's command lines in `processes`, the busiest first.
namer_commands() {
	get profile/processes | awk '$5 == "namer" { print $NF }'
}

@test "a pid that runs one program twice has a row for each command line" {
	echo '#include <stdlib.h>
		#include <unistd.h>
		int main(int argc, char **argv) {
			for (volatile long i = 0, end = 1000000L * atoi(argv[1]); i < end; i++) continue;
			return argc > 3 && execl(*argv, *argv, argv[2], "second", NULL);
		}' | cc -x c -o namer -
	unseen ./namer 30 300 first
	assert_eq "$(namer_commands | xargs)" "second first"

	# With pids it is read from /proc, where a late look finds the second line for both.
	spawn_held ./namer 30 1000000 first
	configure "pids=$PID" enable=1
	stop_process "$DAEMON"
	release "$PID"
	wait_for grep -qa second "/proc/$PID/cmdline"
	kill -CONT "$DAEMON"
	wait_for grep -q 'second$' "$MNT/profile/processes"
	configure enable=0
	assert_eq "$(namer_commands | LC_ALL=C sort | xargs)" "- second"
}

@test "an interval that has ended keeps its command lines, and the next reads them afresh" {
	echo '#include <signal.h>
		static char *title;
		static void retitle(int number) { *title = 66; }
		int main(int argc, char **argv) {
			title = argv[1];
			for (signal(SIGUSR1, retitle);;) continue;
		}' | cc -x c -o namer -
	counter 0 cpu-clock 999hz
	spawn ./namer A
	configure "pids=$PID" enable=1
	wait_for has_samples 400
	configure rotate=1
	kill -USR1 "$PID"
	wait_for grep -q 'namer B$' "$MNT/profile/processes"
	assert_contains "$(get previous/processes)" "namer A"
}

@test "a pid that is used again has the command line of each process" {
	mkdir one two
	cp "$WORKLOADS/alpha" one/namer
	cp "$WORKLOADS/omega" two/namer
	unseen "$WORKLOADS/loader" one-pid one/namer two/namer
	assert_eq "$(namer_commands | sort | xargs)" "one/namer two/namer"
}

@test "source gives a user namespace's root no more than its user has" {
	echo 'text of secret' >secret.c
	chmod 600 secret.c
	echo 'text of public' >public.c
	FILES=("$WORK"/{public,secret}.c)
	build_namer "${FILES[@]}"
	make_cgroup
	make_confined app owner=4242:4242
	MNT=$MNT/instances/app
	profile_namer in_cgroup "$CGROUP"
	assert_eq "$(get profile/source | texts)" "public secret"
	setpriv --reuid=4242 --regid=4242 --clear-groups unshare -r cat "$MNT/profile/source" >seen
	assert_eq "$(texts <seen)" public
	assert_contains "$(<seen)" "secret.c is not readable by you"
}

# bats test_tags=no-sanitizer
@test "source gives up on a filesystem that does not answer" {
	mkdir stalled
	spawn "$BUILD/tests/faults/stallfs" "$WORKLOADS/split" "$WORK/gate" stalled >held
	wait_for test -x stalled/program
	FILES=("$WORK/stalled/slow.c")
	build_namer "${FILES[@]}"
	profile_namer
	echo -1 >gate
	seen=$(timeout 60 cat "$MNT/profile/source") || true
	rm gate
	assert_contains "$seen" "slow.c is not read: a filesystem does not answer"
	assert_contains "$(get profile/source)" "slow.c is missing"
}

@test "a confined instance does not read the command line of a process that has left" {
	make_cgroup
	outside=$CGROUP
	make_cgroup
	make_confined app
	MNT=$MNT/instances/app
	counter 0 page-faults 1
	configure enable=1
	mkfifo gate
	stop_process "$DAEMON"
	# It leaves and becomes another command of the same name, before its samples are drained.
	# shellcheck disable=SC2016 # for the inner shell
	spawn in_cgroup "$CGROUP" sh -c 'echo $$ >"$0/cgroup.procs"; exec sh -c "read _ <gate" "out$1"' "$outside" side
	wait_for grep -qa outside "/proc/$PID/cmdline"
	kill -CONT "$DAEMON"
	spawn in_cgroup "$CGROUP" sleep 1000
	wait_for grep -q 'sleep 1000$' "$MNT/profile/processes"
	configure enable=0
	assert_contains "$(get profile/processes)" " sh "
	assert_eq "$(get profile/processes | grep -c outside)" 0
}

@test "source warns of a script that has changed since its process started, whatever its mtime" {
	need_command python3
	printf 'print(flush=True)\nwhile True: pass\n' | tee next.py >script.py
	spawn python3 script.py >ready
	wait_for test -s ready
	counter 0 cpu-clock 999hz
	configure backtrace_depth=16 "pids=$PID" enable=1
	wait_for grep -q 'script.py$' "$MNT/profile/source"
	configure enable=0
	sleep 0.03
	mv next.py script.py
	configure enable=1
	wait_for grep -q 'script.py was touched after its process started' "$MNT/profile/source"
}
