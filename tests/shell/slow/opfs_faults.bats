# System calls of opfs fail in turn. It must then do its work or say why not, and leave nothing.
# shellcheck disable=SC2034 # helpers reads it
TEST_TIMEOUT=600
load ../helpers

setup() {
	common_setup
	need_root
	need_command strace
}

# Prints the name and turn of each call to fail: the first and last few of each name. Left out are the
# loader's calls, and those that cannot fail so.
trials() {
	awk -F '(' '!/^[a-z]/ { next }
		NR == FNR { all[$1]++; next }
		{ turn = ++turns[$1] }
		/^fcntl\(0, F_GETFD/ { started = 1 }
		!started || $1 ~ /^(brk|close|exit_group|futex|get[a-z]*id|kill|rt_sig.*)$/ { next }
		++taken[$1] <= 3 || turn > all[$1] - 5 { print $1, turn }' calls calls
}

# sweep CHECK ARGUMENT...: CHECK gets each trial's exit status. Its messages are in `said`.
sweep() {
	local call turn status trials=0

	strace -qq -o calls "$OPFS" "${@:2}" >/dev/null 2>said
	"$1" 0
	while read -r -u 5 call turn; do
		status=0
		timeout 60 strace -qq -o /dev/null -e "inject=$call:error=ENOMEM:when=$turn" \
			"$OPFS" "${@:2}" >/dev/null 2>said || status=$?
		((status < 124 || status == 125 || status == 126)) && { ((status == 0)) || grep -q '^opfs: ' said; } &&
			"$1" "$status" || fail "$call $turn: status $status: $(<said)" || return
		trials=$((trials + 1))
	done 5< <(trials)
	assert_between "$trials" 20 1000
}

profile_is_whole_or_absent() {
	(($1 != 0)) || grep -q '^oprofilefs_running 0' out/a.prom || return
	rm -f out/a.prom
	[[ -z $(ls -A out) ]]
}

@test "run" {
	mkdir out
	sweep profile_is_whole_or_absent run -e cpu-clock:u --depth 0 -q -o out/a.prom true
}

loaded_all_or_none() {
	assert_eq "$(get backtrace_depth) $(get 0/count)" "$( (($1)) && echo 0 auto || echo 5 70000)" &&
		configure reset=1
}

@test "load" {
	mount_fs
	printf 'backtrace_depth=5\n0/count=70000\n' >new
	sweep loaded_all_or_none load --mount "$MNT" new
}

shared_all_or_none() {
	if [[ -e conf ]]; then
		holds limits/web/owner "$NOBODY:$NOBODY" && rm conf && rmdir "$MNT/instances/web"
	else
		(($1 != 0)) && [[ ! -e $MNT/instances/web ]]
	fi
}

@test "share" {
	mount_fs
	make_cgroup
	sweep shared_all_or_none share web --mount "$MNT" --cgroup "$CGROUP" --user "$NOBODY" --config conf
}
