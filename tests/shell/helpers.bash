# What every shell test shares. Start a file with `load helpers` (`load ../helpers` in slow/).
#
# Each test runs in a mount namespace of its own, under a timeout, in an empty directory, $WORK.
# A file that defines setup() or teardown() calls common_setup first, or common_teardown last.
# The teardown ends what the test started, and fails it if a daemon crashed or a sanitizer spoke.
#
#   OPFS_BUILD      the build directory (build/)
#   OPFS_WORKLOADS  where the workloads are, for a build whose own are unfit (sanitizers)
#   TEST_TIMEOUT    seconds for each test (120); a file may set it before `load`

# shellcheck disable=SC2034 # the tests use these
ROOT=$(cd "${BASH_SOURCE[0]%/*}/../.." && pwd)
BUILD=$(realpath -m "${OPFS_BUILD:-$ROOT/build}")
WORKLOADS=${OPFS_WORKLOADS:-$BUILD/tests/workloads}
OPROFILEFS=$BUILD/fs/oprofilefs
OPFS=$BUILD/cli/opfs
SHARED=$ROOT/../shared
NOBODY=65534
# A prefix that runs a command as an ordinary user, without a process between.
AS_USER=(setpriv "--reuid=$NOBODY" "--regid=$NOBODY" --clear-groups)

# bats runs a process for each file and one for each test, and both load this file. Each starts
# again, isolated, after taking back the directory that it would otherwise make twice.
isolate() {
	local limit command wrapper=()

	[[ ${OPFS_ISOLATED-} != "${0##*/}" ]] || return 0
	case ${0##*/} in
	bats-exec-file)
		rm -rf "$BATS_FILE_TMPDIR" "$BATS_FILE_TMPDIR"-*.source_file
		limit=3600
		;;
	bats-exec-test)
		rmdir "$BATS_TEST_TMPDIR"
		limit=${TEST_TIMEOUT:-120}
		;;
	*) return 0 ;;
	esac
	((EUID != 0)) || wrapper=(unshare --mount --propagation private)
	mapfile -d '' command <"/proc/$$/cmdline"
	OPFS_ISOLATED=${0##*/} exec timeout --verbose -k 20 "$limit" "${wrapper[@]}" "${command[@]}" \
		</dev/null >&3 2>&3
}
isolate
bats_require_minimum_version 1.5.0

setup() {
	common_setup
}

teardown() {
	common_teardown
}

common_setup() {
	WORK=$(mktemp -d "${TMPDIR:-/tmp}/opfs-test.XXXXXX")
	MNT=$WORK/mnt
	LOGS=$WORK/.logs
	DAEMONS=() SPAWNED=() CGROUPS=()
	chmod 755 "$WORK"
	mkdir -m 1777 "$LOGS"
	cd "$WORK" || return
	export WORKLOAD_TIMES=$LOGS/times
	install -m 666 /dev/null "$WORKLOAD_TIMES"
	export ASAN_OPTIONS="log_path=$LOGS/sanitizer:${ASAN_OPTIONS-}"
	export TSAN_OPTIONS="log_path=$LOGS/sanitizer:${TSAN_OPTIONS-}"
	export UBSAN_OPTIONS="log_path=$LOGS/sanitizer:print_stacktrace=1:${UBSAN_OPTIONS-}"
}

common_teardown() {
	local failed=0 pid cgroup target

	[[ -n ${WORK-} ]] || return 0
	cd /
	for pid in "${SPAWNED[@]}"; do
		kill -KILL "$pid" 2>/dev/null || true
	done
	for pid in "${DAEMONS[@]}"; do
		unmount_fs "$pid" || failed=1
	done
	for pid in "${SPAWNED[@]}"; do
		wait "$pid" 2>/dev/null || true
	done
	for cgroup in "${CGROUPS[@]}"; do
		remove_cgroup "$cgroup" || failed=1
	done
	if compgen -G "$LOGS/sanitizer*" >/dev/null; then
		cat "$LOGS"/sanitizer*
		failed=1
	fi
	[[ ! -s $LOGS/daemon ]] || sed 's/^/daemon: /' "$LOGS/daemon"
	! grep -sqE 'Sanitizer|runtime error:' "$LOGS/daemon" || failed=1
	awk -v work="$WORK/" 'index($5, work) == 1 { print $5 }' /proc/self/mountinfo | tac |
		while read -r target; do
			umount --lazy --no-canonicalize "$(printf %b "${target//\\/\\0}")" || true
		done
	rm -rf --one-file-system "$WORK"
	((failed == 0)) || BATS_TEST_RETRIES=0
	return "$failed"
}

# ---- Checks

fail() {
	echo "$*" >&2
	return 1
}

# assert_eq GOT WANTED
assert_eq() {
	[[ $1 == "$2" ]] || fail "got '$1', wanted '$2'"
}

# assert_contains TEXT PART
assert_contains() {
	[[ $1 == *"$2"* ]] || fail "no '$2' in: $1"
}

# assert_between GOT LEAST MOST; the bounds are awk expressions.
assert_between() {
	[[ $1 =~ ^-?[0-9]+(\.[0-9]+)?$ ]] || fail "got '$1', wanted a number" || return
	awk "BEGIN { exit !($1 >= ($2) && $1 <= ($3)) }" || fail "got $1, wanted from $2 to $3"
}

# assert_within GOT WANTED MARGIN [MOST]: for a figure that is only rounded. A margin such as 5% is
# relative, and one such as 2 absolute. With MOST, anything from WANTED to that is wanted.
assert_within() {
	local least=$2 most=${4:-$2}

	if [[ $3 == *% ]]; then
		assert_between "$1" "($least) * (1 - ${3%\%} / 100)" "($most) * (1 + ${3%\%} / 100)"
	else
		assert_between "$1" "($least) - $3" "($most) + $3"
	fi
}

# assert_near GOT WANTED MARGIN [MOST]: the same for a sampled figure, and for no other. Chance can
# move one past any margin, so after a miss the test says so and gets one more try.
assert_near() {
	assert_within "$@" && return
	echo "# $1 is not within $3 of $2${4:+ to $4}, in: $BATS_TEST_DESCRIPTION" >&3
	BATS_TEST_RETRIES=1
	return 1
}

# part_times PARTS: the CPU time and the elapsed time, in ns, that workloads have logged since the
# last start_profile for the parts that match a regular expression. The elapsed time leaves out
# waits for a CPU, so a part that only computes has more of it only by what a hypervisor stole.
part_times() {
	awk -v parts="^($1)$" '$1 ~ parts { cpu += $2; elapsed += $3 > $2 ? $3 : $2 }
		END { if (!cpu) exit 1; printf "%.0f %.0f\n", cpu, elapsed }' "$WORKLOAD_TIMES" ||
		fail "no workload has logged the part $1"
}

# assert_sampled PARTS GOT WANTED MARGIN: as assert_near, for a clock's figure that is WANTED for
# the parts' CPU time. A clock may see any of the time that was stolen from them, too.
assert_sampled() {
	local cpu elapsed

	read -r cpu elapsed < <(part_times "$1") || return
	assert_near "$2" "$3" "$4" "($3) * $elapsed / $cpu"
}

# assert_share PART GOT WANTED MARGIN: the same for a part's percentage of all the parts.
assert_share() {
	local cpu elapsed all_cpu all_elapsed here elsewhere

	read -r cpu elapsed < <(part_times "$1") || return
	read -r all_cpu all_elapsed < <(part_times '.*')
	here="$((elapsed - cpu)) / $all_cpu"
	elsewhere="$((all_elapsed - all_cpu - (elapsed - cpu))) / $all_cpu"
	assert_near "$2" "$3 / (1 + $elsewhere)" "$4" "($3 + 100 * $here) / (1 + $here)"
}

# wait_for COMMAND...: until it succeeds, for WAIT_LIMIT (30) seconds at most.
wait_for() {
	local deadline=$((SECONDS + ${WAIT_LIMIT:-30})) pause=0.005

	until "$@"; do
		((SECONDS < deadline)) || fail "gave up waiting for: $*" || return
		sleep "$pause"
		pause=0.03
	done
}

# ---- What a test may need; each skips, saying why

need_root() {
	((EUID == 0)) || skip "needs root"
}

need_command() {
	command -v "$1" >/dev/null || skip "needs $1"
}

need_shared() {
	[[ -e $SHARED/$1 ]] || skip "needs ../shared/$1"
}

need_x86_64() {
	[[ $HOSTTYPE == x86_64 ]] || skip "needs x86-64"
}

need_cpus_0_and_1() {
	{ taskset -c 0 true && taskset -c 1 true; } || skip "needs CPUs 0 and 1"
}

need_user_profiling() {
	(($(</proc/sys/kernel/perf_event_paranoid) <= 2)) ||
		skip "perf_event_paranoid keeps ordinary users out"
}

# need_paranoid_2: an ordinary user may profile the user mode of their own processes, and no more.
need_paranoid_2() {
	(($(</proc/sys/kernel/perf_event_paranoid) == 2)) || skip "needs perf_event_paranoid at 2"
}

# ---- Processes

# spawn COMMAND...: starts it in the background, until the teardown at most. Sets PID.
spawn() {
	"$@" 3>&- <&0 &
	PID=$!
	SPAWNED+=("$PID")
}

exec_when_released() {
	read -r _ <"$1"
	exec "${@:2}"
}

# spawn_held COMMAND...: as spawn, but the process calls exec only at `release PID`.
spawn_held() {
	local gate=$WORK/.gate.$RANDOM$RANDOM

	mkfifo "$gate"
	spawn exec_when_released "$gate" "$@"
	GATES[PID]=$gate
}

release() {
	echo >"${GATES[$1]}"
}

# reap PID: waits for a spawned process or a daemon, and gives its status.
reap() {
	local status=0 i

	wait "$1" 2>/dev/null || status=$?
	for i in "${!SPAWNED[@]}"; do
		[[ ${SPAWNED[i]} != "$1" ]] || unset 'SPAWNED[i]'
	done
	for i in "${!DAEMONS[@]}"; do
		[[ ${DAEMONS[i]} != "$1" ]] || unset 'DAEMONS[i]'
	done
	return "$status"
}

# end_process PID [SIGNAL]
end_process() {
	kill "-${2:-KILL}" "$1" 2>/dev/null || true
	reap "$1" || true
}

has_ended() {
	local stat

	! read -r stat 2>/dev/null <"/proc/$1/stat" || [[ ${stat##*) } == Z* ]]
}

has_stopped() {
	! grep -sqE '^State:.[RS]' "/proc/$1"/task/*/status
}

# stop_process PID: its threads run on after SIGSTOP, until one of them gets a CPU and takes it.
stop_process() {
	kill -STOP "$1"
	wait_for has_stopped "$1"
}

# runs PID COMM: the process has come through its exec.
runs() {
	[[ $(<"/proc/$1/comm") == "$2" ]]
}

# ---- Cgroups

# make_cgroup: sets CGROUP to a new directory of the unified hierarchy, and CGROUP_PATH to its
# path within the hierarchy. The teardown removes it with all that is in it.
make_cgroup() {
	local top

	need_root
	top=$(findmnt -nft cgroup2 -o TARGET) || skip "needs cgroup v2"
	CGROUP=$(mktemp -d "$top/opfs-test.XXXXXX")
	chmod 755 "$CGROUP"
	CGROUP_PATH=${CGROUP#"$top"}
	CGROUPS+=("$CGROUP")
}

# in_cgroup DIRECTORY COMMAND...: replaces the shell, so use it through spawn or in ( ).
in_cgroup() {
	echo "$BASHPID" >"$1/cgroup.procs" && exec "${@:2}"
}

remove_cgroup() {
	[[ -d $1 ]] || return 0
	echo 1 >"$1/cgroup.kill"
	wait_for grep -qx 'populated 0' "$1/cgroup.events" && find "$1" -depth -type d -delete
}

# ---- The mount

# mount_fs [OPTIONS]: mounts on $MNT, with the array MOUNT_WITH before the command. Sets DAEMON.
# shellcheck disable=SC2120 # the tests pass options
mount_fs() {
	local ready=$WORK/.ready.$RANDOM$RANDOM

	need_root
	mkfifo "$ready"
	"${MOUNT_WITH[@]}" "$OPROFILEFS" -f -o "ready_fd=3${1:+,$1}" "$MNT" \
		3>"$ready" >>"$LOGS/daemon" 2>&1 &
	DAEMON=$!
	DAEMONS+=("$DAEMON")
	[[ $(head -c 1 "$ready" | wc -c) == 1 ]] && return
	reap "$DAEMON" || true
	fail "the mount failed: $(<"$LOGS/daemon")"
}

# mount_as_user: as mount_fs, by an ordinary user.
mount_as_user() {
	allow_user_mounts
	install -d -o "$NOBODY" "$MNT"
	MOUNT_WITH=("${AS_USER[@]}")
	mount_fs
}

# mount_by_descriptor PREFIX...: as mount_fs, for a daemon that the prefix leaves unable to mount.
mount_by_descriptor() {
	mkdir -p "$MNT"
	exec 7<>/dev/fuse
	mount -i -t fuse -o fd=7,rootmode=40000,user_id=0,group_id=0 oprofilefs "$MNT"
	MOUNT_WITH=("$@")
	MNT=/dev/fd/7 mount_fs
	exec 7>&-
}

# unmount_fs [PID]: ends the daemon by SIGTERM. Fails unless it exits with 0.
unmount_fs() {
	local pid=${1:-$DAEMON}

	kill -TERM "$pid" 2>/dev/null || true
	wait_for has_ended "$pid" || kill -KILL "$pid"
	reap "$pid" || fail "the daemon ended with status $?"
}

# open_events: the daemon's perf_event descriptors, one a line.
open_events() {
	find "/proc/$DAEMON/fd" -lname '*perf_event*'
}

# allow_user_mounts: shares the build, and gives this namespace a /dev/fuse that anyone may open.
allow_user_mounts() {
	share_build
	mkdir "$WORK/.dev"
	mount -t tmpfs -o mode=755 none "$WORK/.dev"
	mknod -m 666 "$WORK/.dev/fuse" c 10 229
	mount --bind "$WORK/.dev/fuse" /dev/fuse
}

# share_build: makes $OPROFILEFS, $OPFS and $WORKLOADS reachable by any user, wherever they are.
share_build() {
	need_root
	mkdir "$WORK/.build" "$WORK/.workloads"
	mount --bind "$BUILD" "$WORK/.build"
	mount --bind "$WORKLOADS" "$WORK/.workloads"
	OPROFILEFS=$WORK/.build/fs/oprofilefs OPFS=$WORK/.build/cli/opfs WORKLOADS=$WORK/.workloads
}

# mount_tracefs: at its usual place, unless it is there.
mount_tracefs() {
	[[ -d /sys/kernel/tracing/events ]] || mount -t tracefs none /sys/kernel/tracing
}

# ---- The files. Paths are below $MNT.

# within NAME HELPER...: runs a helper on that instance's files.
within() {
	MNT=$MNT/instances/$1 "${@:2}"
}

no_instances() {
	[[ -z $(ls "$MNT/instances") ]]
}

get() {
	cat "$MNT/$1"
}

# holds PATH VALUE
holds() {
	[[ $(<"$MNT/$1") == "$2" ]]
}

# configure PATH=VALUE...
configure() {
	local setting

	for setting; do
		printf '%s\n' "${setting#*=}" >"$MNT/${setting%%=*}" ||
			fail "$setting was refused: $(get error)" || return
	done
}

# make_confined NAME [LIMIT=VALUE...]: a new instance that is confined to $CGROUP.
make_confined() {
	local limits=("cgroup=$CGROUP_PATH" "${@:2}")

	mkdir "$MNT/instances/$1"
	configure "${limits[@]/#/limits/$1/}"
}

# refused PATH VALUE [PART]: the write fails, and the file's line in `error` has PART.
refused() {
	local line

	if printf '%s\n' "$2" 2>/dev/null >"$MNT/$1"; then
		fail "$1 took '$2'" || return
	fi
	line=$(grep -a "^$1: " "$MNT/error") || fail "no line for $1 in error: $(get error)" || return
	assert_contains "$line" "${3-}"
}

# counter N EVENT [COUNT]: sets up and enables a counter.
counter() {
	configure "$1/event=$2" "$1/count=${3:-auto}" "$1/enabled=1"
}

# start_profile COMMAND...: starts a run over the command and its children, from its exec. Sets PID.
start_profile() {
	: >"$WORKLOAD_TIMES"
	spawn_held "$@"
	configure "pids=$PID" start_on_exec=1 enable=1 || return
	release "$PID"
}

# profile COMMAND...: the same, to its end.
profile() {
	start_profile "$@" || return
	reap "$PID" || fail "$1 ended with status $?" || return
	configure enable=0
}

# samples: drains the buffer of an ended run, without its comment lines.
samples() {
	sed '/^#/d' "$MNT/buffer"
}

# self_share SYMBOL [FILE]: its self%, without the sign, in a `top` report; 0 if it has no row.
self_share() {
	awk -v symbol="$1" '!/^#/ && $NF == symbol { share += $1 } END { print share + 0 }' \
		"${2:-$MNT/profile/top}"
}

# user_share SYMBOL [FILE]: the same among the samples of user mode. The kernel's share of a program
# that only computes is not its own: it grows with its neighbours' interrupts and context switches.
user_share() {
	awk -v symbol="$1" '/^#/ || $4 == "[kernel]" { next } { all += $3 } $NF == symbol { part += $3 }
		END { printf "%.2f\n", all ? 100 * part / all : 0 }' "${2:-$MNT/profile/top}"
}

# self_samples SYMBOL [FILE]: the samples in its rows.
self_samples() {
	awk -v symbol="$1" '!/^#/ && $NF == symbol { sum += $3 } END { print sum + 0 }' \
		"${2:-$MNT/profile/top}"
}

# column_sum FILE: of the samples in a blank-aligned report.
column_sum() {
	awk '!/^#/ { sum += $3 } END { print sum + 0 }' "$1"
}

# folded_sum PATTERN [FILE]: of the lines that match in a `folded` report.
folded_sum() {
	PATTERN=$1 awk '$0 ~ ENVIRON["PATTERN"] { sum += $NF } END { printf "%.0f\n", sum }' \
		"${2:-$MNT/profile/folded}"
}

# stat_sum NAME: the sum of stats/cpu*/NAME.
stat_sum() {
	awk '{ sum += $1 } END { printf "%.0f\n", sum }' "$MNT"/stats/cpu[0-9]*/"$1"
}

# has_samples LEAST
has_samples() {
	(($(stat_sum sample_received) >= $1))
}

samples_lost() {
	echo $(($(stat_sum sample_lost_overflow) + $(get stats/event_lost_overflow)))
}

# books_balance: every sample of the ended run is delivered, buffered or counted as lost.
books_balance() {
	local kept=$(($(get stats/sample_delivered) + $(get stats/sample_buffered)))

	assert_eq "$((kept + $(samples_lost)))" "$(stat_sum sample_received)" ||
		{ grep -r '' "$MNT/stats" >&2 && false; }
}

# writer_event: a breakpoint on the variable of the `writer` workload.
writer_event() {
	echo "mem:$("$WORKLOADS/writer" --address):w"
}

# watch_writer N COUNT: makes it the event of counter N.
watch_writer() {
	counter "$1" "$(writer_event)" "$2"
}

# is_reading PID: it has `buffer` open, and is asleep.
is_reading() {
	[[ $(readlink "/proc/$1"/fd/* 2>/dev/null) == *"$MNT/buffer"* && $(<"/proc/$1/stat") == *") S "* ]]
}

# lost_in FILE: the sum of the losses that a text stream tells of.
lost_in() {
	awk '/^# lost / { sum += $3 } END { print sum + 0 }' "$1"
}
