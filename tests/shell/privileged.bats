# The kernel takes a task's events away when it runs a program that gains privileges.
load helpers

setup() {
	common_setup
	install -g daemon -m 2755 "$(command -v env)" set_id
	[[ $(./set_id id -g) != "$(id -g)" ]] || skip "this filesystem ignores the set-group-ID bit"
}

# later COMMAND: a script that runs it once the profiler has surely attached again.
later() {
	echo "sleep 0.5; $1; true"
}

# has_own_stacks OPTION...: most of a privileged program's profile is in its three parts, under main.
has_own_stacks() {
	install -g daemon -m 2755 "$WORKLOADS/split" privileged
	"$OPFS" run "$@" --only process=privileged -o run.folded -- ./privileged 300
	assert_between "$(folded_sum ';main;(hot|warm|cold)' run.folded)" "0.8 * $(folded_sum . run.folded) + 1" 1e9 ||
		fail "$(<run.folded)"
}

@test "root counts what such a program starts, once, also if it is the only target" {
	local writer="$WORKLOADS/writer 2 1000"

	"$OPFS" run -q -e "$(writer_event)" --depth 0 -o alone.txt -- ./set_id sh -c "$(later "$writer")"
	assert_eq "$(awk '$NF == "write_watched" { print $3 }' alone.txt)" 1000
	assert_contains "$(<alone.txt)" "privileged program, such as sudo, whose first moment is missing"

	# An older child has kept its events.
	"$OPFS" run -q -e "$(writer_event)" --depth 0 -o both.txt -- \
		sh -c "($(later "$writer")) & exec ./set_id ./set_id sh -c '$(later "$writer; sleep 0.5")'"
	assert_eq "$(awk '$NF == "write_watched" { print $3 }' both.txt)" 2000
}

@test "its own functions have names, on a CPU and under wall" {
	has_own_stacks -e cpu-clock
	has_own_stacks -e wall
}

# Other tests' stacks would fill the queue in which ours wait for their index.
# bats test_tags=alone
@test "they have them on the whole machine too" {
	has_own_stacks -e wall -a
}

@test "a user is told that it is left out, and an ordinary program has no such note" {
	need_command fusermount3
	need_user_profiling
	allow_user_mounts
	assert_contains "$("${AS_USER[@]}" "$OPFS" run -- ./set_id sleep 0.1 2>&1)" \
		"privileged program, such as sudo, which is left out"
	run -0 "$OPFS" run -- sh -c 'seq 300 | xargs -n 1 -P 4 true'
	[[ $output != *privileged* ]]
}

@test "opfs stat says how much of the command's time it has not counted" {
	assert_contains "$("$OPFS" stat -- ./set_id "$WORKLOADS/split" 200 2>&1)" "the counts cover only"
	run -0 "$OPFS" stat -- "$WORKLOADS/split" 200
	[[ $output != *"cover only"* ]]
}

@test "short programs beside it keep their names" {
	"$OPFS" run -q -e "$(writer_event)" --depth 0 -o top.txt -- sh -c \
		"for i in 1 2 3 4 5; do (sleep 0.02; exec $WORKLOADS/writer 1 10) & ./set_id true; wait; done"
	assert_eq "$(awk '$NF == "write_watched" { print $3 }' top.txt)" 50
}

@test "a child that is left out stays out when its parent runs one" {
	mkfifo gate
	spawn sh -c "$WORKLOADS/split 60000 & echo \$! >child; read -r _ <gate; exec ./set_id sleep 0.3"
	wait_for test -s child
	SPAWNED+=("$(<child)")
	mount_fs
	counter 0 cpu-clock 999hz
	configure "pids=$PID -$(<child)" enable=1
	echo >gate
	wait_for has_ended "$PID"
	configure enable=0
	run -1 grep split "$MNT/profile/processes"
}
