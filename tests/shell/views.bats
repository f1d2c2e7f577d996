# threads, tree, callers, source, timeline and diff, and narrowing, against known answers.
load helpers
load report_helpers
load view_helpers

setup() {
	common_setup
	need_command cc
	mount_fs
	PROFILE=$MNT/profile
}

# Sums folded stacks by thread and the workload's real functions: `buffer` has no inlined frames.
our_frames() {
	awk '{
		count = split($1, frames, ";")
		stack = frames[1]
		for (i = 2; i <= count; i++)
			if (frames[i] ~ /^(main|run_thread|parse|render|copy)$/) stack = stack ";" frames[i]
		sum[stack] += $NF
	} END { for (stack in sum) print stack, sum[stack] }' | sort
}

# by_hand CONDITION: the stacks of the samples in ./stream for which awk finds it true.
by_hand() {
	awk -F '\t' "!/^#/ && ($1)" stream >kept
	[[ -s kept ]] || fail "no sample has $1"
	stacks_of kept | our_frames
}

narrowed() {
	sed '/^#/d' "$PROFILE/$1/folded" | our_frames
}

@test "threads, tree, callers and source give the workload's own numbers" {
	build_phases
	fault_phases
	ours=$PROFILE/function=touch
	assert_eq "$(awk '!/^#/ { print $3, $5, $6 }' "$ours/threads")" "400 $PID reader
200 $PID writer"
	assert_eq "$(outline "$ours/function=run_thread/tree")" "600 run_thread
400   parse
300     copy
300       touch
100     touch
200   render
200     copy
200       touch"
	assert_eq "$(outline "$PROFILE/function=copy/callers" | grep -E '^[0-9]+ {1,3}[a-z]')" "500 copy
300   parse
200   render"
	assert_eq "$(outline "$PROFILE/callers" | head -n 3)" "600 touch
500   copy
300     parse"
	cat "$ours/function=parse/source" >source
	assert_eq "$(line_shares source 'the inlined call')" "25.00% 25.00%"
	assert_eq "$(line_shares source 'the real call')" "0.00% 75.00%"
	assert_eq "$(line_shares "$ours/source" 'the store')" "100.00% 100.00%"
	assert_eq "$(grep -c 'newer\|missing' source)" 0

	touch -d '+1 minute' phases.c
	assert_contains "$(<"$ours/source")" "phases.c is newer than the program"
	rm phases.c
	assert_contains "$(<"$ours/source")" "phases.c is missing"
}

# shellcheck disable=SC2016 # awk's fields
@test "a narrowed profile is what filtering buffer by hand gives" {
	fault_phases "$WORKLOADS/phases"
	cat "$MNT/buffer" >stream
	writer=$(awk '$NF == "writer" { print $4 }' "$PROFILE/threads")
	diff <(narrowed function=copy) <(by_hand '$NF ~ /;copy(;|$)/')
	diff <(narrowed 'function=p?r*e/without=copy') <(by_hand '$NF ~ /;parse(;|$)/ && $NF !~ /;copy/')
	diff <(narrowed thread=reader) <(by_hand '$8 == "reader"')
	diff <(narrowed "thread=$writer") <(by_hand "\$5 == $writer")
	diff <(narrowed "process=$PID/process=phases/cgroup=\\x2f") <(by_hand 1)
	diff <(narrowed image=phases/thread=writer) <(by_hand '$8 == "writer" && $NF ~ /run_thread/')

	# The threads are 50 ms apart, so a slice lies between them.
	start=$(awk '!/^#/ && $4 { print $1; exit }' "$PROFILE/function=render/timeline")
	diff <(narrowed "function=copy/time=$start-") <(by_hand '$NF ~ /;render;copy/')
	diff <(narrowed "time=-$start/function=copy") <(by_hand '$NF ~ /;parse;copy/')
	assert_contains "$(<"$PROFILE/function=copy/top")" "Narrowed: to function=copy, which is $(
		awk '$NF == "copy" { print $2 }' "$PROFILE/top") of the whole"
}

# shellcheck disable=SC2016 # awk's fields
@test "time= cuts where the timestamps of buffer do" {
	counter 0 cpu-clock 4999hz
	profile "$WORKLOADS/split" 200
	samples | cut -f 1 >stamps
	# A loaded machine may start the program late, so the cuts begin at its first sample.
	first=$(awk '!/^#/ && $4 { print $1; exit }' "$PROFILE/timeline")
	mapfile -t ends < <(awk -v first="$first" 'BEGIN { for (i = 1; i <= 18; i++) print first + i / 100 }')
	for end in "${ends[@]}"; do
		echo "$end $(column_sum "$PROFILE/time=-$end/top")"
	done >counts
	# Each cut lies between two samples, which bounds the run's start. One start must fit them all.
	read -r cuts earliest latest < <(awk 'NR == FNR { at[NR] = $1; count = NR; next }
		$2 && $2 < count {
			if (!cuts || at[$2] - $1 > earliest) earliest = at[$2] - $1
			if (!cuts++ || at[$2 + 1] - $1 < latest) latest = at[$2 + 1] - $1
		} END { printf "%d %.9f %.9f\n", cuts, earliest, latest }' stamps counts)
	assert_between "$cuts" 2 18
	assert_between "$latest" "$earliest" 1e12
	assert_eq "$(column_sum "$PROFILE/time=${ends[4]}-${ends[14]}/top")" \
		"$(awk -v start="$earliest" -v from="${ends[4]}" -v to="${ends[14]}" \
			'$1 - start > from + 1e-8 && $1 - start < to + 1e-8' stamps | wc -l)"
}

@test "narrowing is never listed, names a near miss, and explains a bad key" {
	fault_phases "$WORKLOADS/phases"
	assert_contains "$(<"$PROFILE/function=prase/top")" "no function matches 'prase'; the nearest is 'parse'"
	assert_eq "$(column_sum "$PROFILE/function=prase/top")" 0
	assert_contains "$(<"$PROFILE/without=cpy/top")" "Warning: no function matches 'cpy'"
	assert_contains "$(<"$PROFILE/thread=reader/memory")" "Empty: data addresses are not kept"
	assert_eq "$(ls "$PROFILE/function=copy")" "$(ls "$PROFILE/")"
	for bad in "colour=red:one of the keys" "time=2-1:must end after" "time=soon:FROM-TO" "thread=:needs a value"; do
		[[ ! -e $PROFILE/${bad%:*} ]]
		assert_contains "$(get error)" "${bad#*:}"
	done
	[[ -e $PROFILE$(printf '/without=%d' {1..16})/top && ! -e $PROFILE$(printf '/without=%d' {1..17}) ]]

	# Only so many names are remembered, but an open file and a name used again both work.
	exec {held}<"$PROFILE/function=render/top"
	for i in {1..300}; do [[ -d $PROFILE/thread=$i ]]; done
	assert_eq "$(column_sum - <&"$held")" 200
	exec {held}<&-
	assert_contains "$(<"$PROFILE/function=prase/top")" "function=prase"
}

@test "diff compares with the last interval, and exact counts have no noise" {
	counter 0 page-faults 1
	configure backtrace_depth=32 backtrace_mode=fp cpu_buffer_size=4096
	mkfifo gate
	# shellcheck disable=SC2016 # for the inner shell
	start_profile sh -c '"$0" faults; touch half; read -r _ <gate; "$0" faults; "$0" faults' "$WORKLOADS/phases"
	assert_contains "$(<"$PROFILE/diff")" "No base: "
	wait_for test -e half
	configure rotate=1
	echo >gate
	reap "$PID"
	configure enable=0
	assert_eq "$(grep -v -m 1 '^#' "$PROFILE/diff" | xargs)" "+600 +100.0% ! 600 1200 +600 phases touch"
	assert_eq "$(grep -v -m 1 '^#' "$PROFILE/function=render/diff" | xargs)" "+200 +100.0% ! 200 400 +200 phases touch"
	assert_contains "$(svg_titles "$PROFILE/diff.svg")" "touch in phases, self +600 (+100.0%)"
	# Time goes on from the start of the run.
	assert_between "$(awk '!/^#/ { print $1; exit }' "$PROFILE/timeline")" 0.09 1e4
}

@test "time and thread ids give way before stacks, and the header says so" {
	counter 0 page-faults 1
	configure backtrace_depth=32 backtrace_mode=fp cpu_buffer_size=4096 profile_memory=8K
	profile "$WORKLOADS/faulter" 100 0 1
	for report in timeline threads time=0-1/top thread=1/top; do
		assert_contains "$(<"$PROFILE/$report")" "thread ids and time gave way to stacks"
	done
}

@test "processes tells backends of one name apart" {
	spawn "$WORKLOADS/phases" title 'db: alice SELECT'
	first=$PID
	spawn "$WORKLOADS/phases" title $'db: bob\e[2J'
	wait_for grep -qa '^db: alice' "/proc/$first/cmdline"
	wait_for grep -qa '^db: bob' "/proc/$PID/cmdline"
	counter 0 cpu-clock 4999hz
	configure "pids=$first $PID" enable=1
	wait_for grep -qE " $first +phases +db: alice SELECT$" "$PROFILE/processes"
	wait_for grep -qE " $PID +phases +db: bob\\\\x1b\[2J$" "$PROFILE/processes"
	assert_eq "$(awk '!/^#/ { print $4 }' "$PROFILE/process=*alice*/processes")" "$first"
}
