# What the tests of PHP, Perl and Ruby share. Load it after stack_helpers and python_helpers, and
# then a language's own, which sets SCRIPTS, ENDING, and the patterns of these frames in split:
# TOP, from the script's top to main, and PART, with %s for a function's name.
# shellcheck disable=SC2153,SC2094 # a language's own sets PART; `folded` also names a report

# The frames from a program's start to its script: the C library's, and those of a small main().
PROGRAM_ROOT='^([^;[]*;|\[(libc|ruby|perl)[^;]*;)*'

# compare_layout LANGUAGE VERSION CC_ARGUMENT...: the table of offsets agrees with the headers.
compare_layout() {
	cc -w -D_GNU_SOURCE -I "$ROOT" "${@:3}" -ffunction-sections -fdata-sections -Wl,--gc-sections \
		-o layout "$ROOT/tests/shell/$1_layout.c" "$ROOT/runtimes/$1/layouts.c"
	assert_eq "$(./layout)" "$2"
}

# has_shares: hot, warm and cold have the shares that split logged, under its main.
has_shares() {
	shares_are_as_logged ";$TOP;$PART"
}

# attach_to COMMAND...: profiles split from the middle of its run to its end. The cgroup keeps other
# programs' stacks out of the queue in which ours wait for their index.
attach_to() {
	rm -f ready
	: >"$WORKLOAD_TIMES"
	make_cgroup
	spawn in_cgroup "$CGROUP" "$@" "$SCRIPTS/split.$ENDING" 700 ready
	attach_when_ready "cgroup=$CGROUP_PATH" "pids=$PID"
	# Readers would stand in for a walker that the kernel refuses.
	assert_eq "$(grep -hsx reader "/proc/$DAEMON"/task/*/comm)" ""
	reap "$PID"
	configure enable=0 cgroup=all
}

# split_is_right COMMAND...: its shares, whole stacks and hottest line.
split_is_right() {
	attach_to "$@"
	has_shares
	echo "whole: $(stack_share "$PROGRAM_ROOT$TOP" "split.$ENDING|\\[cut\\]")%"
	stacks_match 98 "$PROGRAM_ROOT$TOP" "split.$ENDING|\\[cut\\]"
	assert_contains "$(grep -v '^#' "$MNT/profile/lines" | head -n 1)" \
		"split.$ENDING:$(line_of 'hot line' "split.$ENDING")"
	assert_contains "$(grep -v '^#' "$MNT/profile/images" | head -n 1)" "$SCRIPTS/split.$ENDING"
	not_noted 'native frames only'
}

# generated_are_right [FOLDED]: in scenes, code that is made for line N + 1 calls leaf_N.
generated_are_right() {
	assert_between "$(folded_sum ':1(:[0-9]+)?\);[^;]*leaf_0 |:2(:[0-9]+)?\);[^;]*leaf_1 ' "$@")" 30 1e9
	assert_eq "$(folded_sum ':2(:[0-9]+)?\);[^;]*leaf_0 |:1(:[0-9]+)?\);[^;]*leaf_1 ' "$@")" 0
}

# run_scenes_as_user PROGRAM [ARGUMENT...]: writes `folded`, by the readers that need no BPF.
# LIBRARIES is the search path of a program from conda-forge.
run_scenes_as_user() {
	local program=$1 libraries

	need_user_profiling
	allow_user_mounts
	cp "$SCRIPTS/scenes.$ENDING" .
	if [[ -n ${CONDA-} ]]; then
		# Such programs find their libraries by absolute paths, which a user may not reach.
		mkdir prefix
		mount --rbind "$CONDA" prefix
		program=$PWD/prefix/${1#"$CONDA"/}
		libraries=${LIBRARIES-}
		libraries=${libraries//"$CONDA"/$PWD/prefix}
		export PERL5LIB=$libraries RUBYLIB=$libraries
	fi
	"${AS_USER[@]}" "$OPFS" run -q -F 1999 -o - --report folded -- \
		"$program" "${@:2}" "scenes.$ENDING" 40 >folded
	generated_are_right folded
}

# user_has_stack PATTERN
user_has_stack() {
	assert_between "$(folded_sum "$1" folded)" 10 1e9 || fail "for $1 in: $(cut -c -400 folded)"
}

# line_share MARK SCRIPT: the percentage of the profile whose stacks have the line with that text.
line_share() {
	awk -v at="/$2:$(line_of "$@")\$" '!/^#/ && $5 ~ at { sum += $2 } END { print sum + 0 }' \
		"$MNT/profile/lines"
}
