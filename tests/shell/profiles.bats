# The files of N/profile/: right, agreeing with each other and with buffer, and honest about gaps.
load helpers
load report_helpers

REPORTS=(top processes images cgroups lines memory folded flamegraph.svg pprof)

setup() {
	common_setup
	mount_fs
	PROFILE=$MNT/0/profile
}

# says REPORT PART
says() {
	assert_contains "$(zcat -f "$PROFILE/$1" | tr -d '\0')" "$2"
}

# fault_run FAULTS STACKS: page faults in touch(), each one sampled, with room for all of them.
fault_run() {
	counter 0 page-faults 1
	configure backtrace_depth=32 backtrace_mode=fp "cpu_buffer_size=$(($1 + 1000))"
	profile "$WORKLOADS/faulter" "$1" 0 "$2"
}

@test "60/30/10 shows in every format, and all agree with buffer" {
	split_run 1000
	cat "$MNT/buffer" >stream
	taken=$(grep -vc '^#' stream)
	svg_titles "$PROFILE/flamegraph.svg" >titles

	is_split total_share "$PROFILE/top"
	is_split folded_share "$PROFILE/folded"
	is_split svg_share titles
	assert_within "$(self_share hot "$PROFILE/lines")" "$(self_share hot)" 0.1
	assert_contains "$(grep -m 1 ' hot$' "$PROFILE/lines")" "split.c:"
	assert_contains "$(head -n 1 titles)" "cpu-clock at 1999hz: $taken samples"

	for report in top processes images cgroups lines; do
		assert_eq "$report $(column_sum "$PROFILE/$report")" "$report $taken"
	done
	# The stream has only the real functions.
	configure inline_frames=0
	diff <(sed '/^#/d' "$PROFILE/folded" | sort) <(stacks_of stream)
	diff <(awk '!/^#/ && (n = $3) { $1 = $2 = $3 = $4 = ""; sum[substr($0, 5)] += n }
		END { for (f in sum) print f, sum[f] }' "$PROFILE/top" | sort) \
		<(awk -F '\t' '!/^#/ { sum[$10]++ } END { for (f in sum) print f, sum[f] }' stream | sort)
	assert_eq "$(awk '!/^#/ && $5 == "split" { print $4 }' "$PROFILE/processes")" "$PID"
	assert_near "$(user_share "$(realpath "$WORKLOADS/split")" "$PROFILE/images")" 100 5
	assert_contains "$(get summary)" "$taken samples"
	assert_contains "$(get metrics)" "oprofilefs_samples_delivered_total $taken"
}

@test "a varying period gives the shares of the events, not of the samples" {
	counter 0 page-faults 999hz
	cp "$WORKLOADS/faulter" slow
	cp "$WORKLOADS/faulter" quick
	profile sh -c './quick 30000 0 1; ./slow 1000 5000 1'
	samples >stream
	assert_between "$(cut -f 11 stream | sort -u | wc -l)" 3 1e6
	share=$(awk -F '\t' '{ sub(/period=/, "", $11); all += $11 } $8 == "quick" { part += $11 }
		END { print 100 * part / all }' stream)
	assert_within "$(awk '$5 == "quick" { print $1 + 0 }' "$PROFILE/processes")" "$share" 0.01
	assert_within "$(folded_share "$PROFILE/folded" quick)" "$share" "(0.01 + 100 / $(wc -l <stream))"
	assert_eq "$(folded_sum . "$PROFILE/folded")" "$(column_sum "$PROFILE/top")"
}

@test "profiles are complete when buffer overflows" {
	configure buffer_size=100
	fault_run 5000 500
	assert_eq "$(self_samples touch "$PROFILE/top")" 5000
	assert_eq "$(grep -c ';touch 10$' "$PROFILE/folded")" 500
	assert_contains "$(get summary)" "are in the profiles but not in buffer"
}

@test "past profile_memory, callers go to [over limit] and self time stays exact" {
	configure profile_memory=1M buffer_size=0
	fault_run 20000 20000
	assert_eq "$(self_samples touch "$PROFILE/top")" 20000
	assert_between "$(folded_share "$PROFILE/folded" "[over limit]")" 50 90
	for report in top flamegraph.svg pprof; do
		says "$report" "raise profile_memory"
	done
}

has_faulted() {
	(($(<"$MNT/0/value") > 500))
}

@test "rotating during a run loses no sample and counts none twice" {
	counter 0 page-faults 1
	configure cpu_buffer_size=20000
	# The second half waits for the first rotate, however late that is.
	# shellcheck disable=SC2016 # for the inner shell
	start_profile sh -c '"$0" 4000 20000; until [ -e rotated ]; do sleep 0.05; done
		exec "$0" 4000 20000' "$WORKLOADS/faulter"
	wait_for has_faulted
	until has_ended "$PID"; do
		configure rotate=1
		: >rotated
		cat "$MNT/previous/top" >>tops
	done
	configure enable=0
	cat "$PROFILE/top" >>tops
	assert_eq "$(self_samples touch tops) $(column_sum tops)" "8000 $(stat_sum sample_received)"
	assert_between "$(grep -c ' touch$' tops)" 2 8000
	assert_eq "$(samples | cut -f 10 | grep -cx touch)" 8000
	assert_contains "$(get summary)" "page-faults: $(stat_sum sample_received) samples"
	assert_contains "$(get summary)" "has the $(column_sum "$PROFILE/top") since the last rotate"
	run -1 grep Empty "$MNT/summary"
}

shows_hot() {
	grep -q ' hot$' "$PROFILE/top"
}

has_more_than() {
	(($(column_sum "$PROFILE/top") > $1))
}

@test "every report can be read during a run, and grows" {
	counter 0 cpu-clock 1999hz
	spawn "$WORKLOADS/split" 100000
	configure backtrace_depth=64 "pids=$PID" enable=1
	wait_for shows_hot
	before=$(column_sum "$PROFILE/top")
	for report in "${REPORTS[@]}"; do
		cat "$PROFILE/$report" >"$report"
	done
	wait_for has_more_than "$before"
	assert_contains "$(head -n 1 top)" " so far"
	assert_contains "$(svg_titles flamegraph.svg)" "hot in split"
	gzip -t <pprof
	assert_eq "$(get enable) $(get stats/sample_delivered)" "1 0"
}

@test "odd thread names and symbols stay one frame of text" {
	odd_run
	svg_titles "$PROFILE/flamegraph.svg" >titles
	part=0
	for name in 'a b' 'x\x3by' '[z]' 'new\nline\x1b[2J' 'fourteen-bytes\xe2'; do
		assert_share $((part++)) "$(folded_share "$PROFILE/folded" "$name")" 20 2
		grep -qF "${name/\\x3b/;} (" titles
	done
	assert_near "$(folded_share "$PROFILE/folded" '\x01<&"')" 100 5
	grep -qF '\x01<&" in odd (' titles
	says pprof 'fourteen-bytes\xe2'
	cat "$MNT/buffer" >stream
	assert_eq "$(awk -F '\t' '!/^#/ && $NF !~ /^stack=/' stream)" ""
	cat stream "$PROFILE"/{top,processes,lines,folded,flamegraph.svg} "$MNT/summary" >all
	iconv -f UTF-8 -t UTF-16 all >/dev/null
	assert_eq "$(LC_ALL=C tr -d '\t\n -~\200-\377' <all | wc -c)" 0
}

@test "without kernel mode, every report says how much of the time it covers" {
	counter 0 cpu-clock 1999hz
	configure 0/kernel=0
	profile "$WORKLOADS/kernelheavy" 400
	covered=$(sed -n 's/.*the profile covers \([0-9]*\)% of the CPU time.*/\1/p' "$PROFILE/top")
	# 20% of the time, give or take 4, as a share of the CPU time that was counted.
	assert_sampled in_user "$(column_sum "$PROFILE/top")" 160 20%
	assert_sampled '.*' "$(get 0/value)" 4e8 5%
	cpu=$(awk '/^oprofilefs_cpu_seconds_total/ { print $2 }' "$MNT/metrics")
	assert_within "$covered" "100 * $(column_sum "$PROFILE/top") / 1999 / $cpu" 0.51
	for report in "${REPORTS[@]}" ../../summary; do
		says "$report" "Left out: kernel mode, so the profile covers $covered%"
	done
}

@test "every empty report says why" {
	for report in "${REPORTS[@]}"; do
		says "$report" "Empty: there has been no run"
	done
	counter 0 major-faults 1000000
	profile true
	for report in "${REPORTS[@]}"; do
		says "$report" "Empty: the "
	done
	svg_titles "$PROFILE/flamegraph.svg"
	assert_eq "$(folded_sum . "$PROFILE/folded")" 0
}

@test "memory names the variable that was written" {
	watch_writer 0 1
	configure 0/precise=1
	profile "$WORKLOADS/writer" 2 500
	assert_eq "$(awk '!/^#/ { print $1, $3, $6, $7 }' "$PROFILE/memory")" "100.00% 500 writer watched"
}

@test "cgroups shows where a process ran" {
	make_cgroup
	counter 0 page-faults 1
	profile sh -c "echo \$\$ >'$CGROUP/cgroup.procs'; exec '$WORKLOADS/faulter' 500 0"
	assert_between "$(awk -v path="$CGROUP_PATH" '$4 == path { print $3 }' "$PROFILE/cgroups")" 500 999
}

@test "a cgroup whose path is too long does not hide those beside it" {
	make_cgroup
	local deep=$CGROUP long
	long=$(printf %0240d 0)
	for _ in {1..16}; do deep+=/$long; done
	mkdir -p "$deep"/short{1..8}
	(cd "$deep" && mkdir "$long"{1..8})
	counter 0 page-faults 1
	# shellcheck disable=SC2016 # for the inner shell
	profile sh -c 'for each; do echo $$ >"$each/cgroup.procs"; "$0" 10 0; done' \
		"$WORKLOADS/faulter" "$deep"/short*
	assert_eq "$(grep -c '/short.$' "$PROFILE/cgroups")" 8
}

@test "busybox, tar and a static web server get whole files" {
	fault_run 2000 2000
	mkdir unpacked
	tar -C "$PROFILE" -cf - . | tar -C unpacked -xf -
	spawn python3 -u -m http.server -b 127.0.0.1 -d "$PROFILE" 0 >server.log 2>&1
	wait_for grep -q 'port [0-9]* ' server.log
	port=$(sed -n 's/.* port \([0-9]*\) .*/\1/p' server.log)
	for report in "${REPORTS[@]}"; do
		cat "$PROFILE/$report" >wanted
		cmp "unpacked/$report" wanted
		busybox cat "$PROFILE/$report" | cmp - wanted
		busybox wget -Y off -qO- "http://127.0.0.1:$port/$report" | cmp - wanted
	done
}
