# System calls of the indexing worker fail in turn. Names are then right, or said to be missing.
# shellcheck disable=SC2034 # helpers reads it
TEST_TIMEOUT=600
load ../helpers

FAULTS=500

setup() {
	common_setup
	need_root
	need_command strace
	mount_fs
	profile_anew
	INDEXER=$(pgrep -P "$DAEMON")
}

# A copy is another file, and needs a worker.
profile_anew() {
	local copy

	copy=$(mktemp "$WORK/copy.XXXXXX") && cp "$WORKLOADS/faulter" "$copy" && chmod 755 "$copy" &&
		counter 0 page-faults 1 && configure 0/kernel=0 backtrace_depth=64 backtrace_bytes=1024 &&
		profile "$copy" "$FAULTS" 0 && get profile/top >report
}

# The indexer itself ends when it cannot receive, and the daemon starts another.
tracer_is() {
	has_ended "$INDEXER" || grep -qxP "TracerPid:\t$1" "/proc/$INDEXER/status"
}

# traced OPTION...: profile_anew, with strace on the indexer and its workers.
traced() {
	local tracer

	spawn strace -qq -f -o calls -p "$INDEXER" "$@"
	tracer=$PID
	wait_for tracer_is "$tracer" && profile_anew && end_process "$tracer"
}

# Prints the name and turn of each call that some worker makes.
trials() {
	awk -F '[ (]+' -v parent="$INDEXER" '$1 != parent && $2 ~ /^[a-z]/ &&
		$2 !~ /^(close|exit_group|getppid|set_robust_list|munmap|sigaltstack)$/ {
			print $2, ++turns[$1, $2] }' calls | sort -u
}

@test "a worker's failed call costs at most names, and the report says so" {
	local call turn named=0 unnamed=0

	traced
	trials >wanted
	while read -r -u 5 call turn; do
		traced -e "trace=$call" -e "inject=$call:error=ENOMEM:when=$turn"
		if [[ $(self_samples touch report) == "$FAULTS" ]]; then
			# A worker that could not limit or confine itself must not have read the file.
			[[ $call != timer_* && $call$turn != prctl[23] ]] || fail "$call $turn was ignored"
			named=$((named + 1))
		else
			assert_between "$(awk '$4 ~ /^copy/ && $5 == "[unknown]" { print $3 }' report)" \
				"$FAULTS" "$FAULTS + 20" || fail "$call $turn: $(<report)"
			grep -q '^# Unnamed: ' report || fail "$call $turn: $(<report)"
			! grep -E '^# Unnamed: .*/copy.*(damaged|stripped|limit on memory or size)' report || fail "$call $turn"
			unnamed=$((unnamed + 1))
		fi
		profile_anew
		assert_eq "$(self_samples touch report)" "$FAULTS"
		INDEXER=$(pgrep -P "$DAEMON")
	done 5<wanted
	echo "# $named trials kept their names, and $unnamed lost them" >&3
	assert_between "$unnamed" 10 1000
}
