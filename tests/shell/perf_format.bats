# buffer_format=perf, read by perf itself and by replay.
load helpers
load report_helpers

setup() {
	common_setup
	mount_fs
	export HOME=$WORK DEBUGINFOD_URLS=
}

# Leaves the run's samples both as `text` and as `stream`.
save_both() {
	cat "$MNT/snapshot" >text
	configure buffer_format=perf
	cat "$MNT/buffer" >stream
}

# replays_the_same [SETTING...]
replays_the_same() {
	unmount_fs
	mount_fs "replay=$WORK/stream"
	configure "$@" enable=1
	diff <(sed '/^#/d' text) <(samples)
}

@test "perf report and perf script read it, with stacks and names" {
	need_command perf
	configure 0/kernel=0
	split_run 600
	save_both
	perf report -i - --stdio -g none <stream >listing 2>errors
	awk '!/^#/ && NF { print $1, $1, $NF }' listing >shares
	is_split total_share shares
	assert_within "$(self_share hot shares)" \
		"100 * $(cut -f 10 text | grep -cx hot) / $(grep -vc '^#' text)" 0.02
	assert_contains "$(<listing)" "of event 'cpu-clock'"

	perf script -i - --ns -F comm,pid,tid,cpu,time,ip,sym <stream >printed 2>>errors
	assert_eq "$(<errors)" ""
	assert_eq "$(grep -c '^split ' printed)" "$(grep -c $'\tsplit\t' text)"
	assert_eq "$(awk -v RS= '/ hot\n.* main\n/' ORS='\0' printed | tr -cd '\0' | wc -c)" \
		"$(grep -c ';main;hot' text)"
	replays_the_same backtrace_depth=64
}

@test "perf names kernel frames, and shows where a stack is cut" {
	need_command perf
	counter 0 cpu-clock 1999hz
	configure backtrace_depth=2
	profile "$WORKLOADS/kernelheavy" 100
	save_both
	perf script -i - -F ip,sym <stream >printed
	busiest=$(awk '$4 == "[kernel]" { print $5; exit }' "$MNT/profile/top")
	assert_eq "$(awk -v RS= -v name="$busiest" '$2 == name { n++ } END { print n }' printed)" \
		"$(cut -f 10 text | grep -cx "$busiest")"
	assert_eq "$(grep -c ' \[cut\]$' printed)" "$(grep -c 'stack=\[cut\]' text)"
	replays_the_same backtrace_depth=2
}

@test "names stay right across rename, fork and exec to the same addresses" {
	need_command perf
	counter 0 cpu-clock 1999hz
	configure 0/kernel=0
	profile setarch -R "$WORKLOADS/renamer" "$WORKLOADS/split" 400
	save_both
	wanted='as_started|as_renamed|as_child|hot|warm|cold'
	perf script -i - -F comm,tid,ip,sym <stream | awk '{ print $1, $2, $4 }' |
		grep -E " ($wanted)$" >printed
	awk -F '\t' '{ print $8, $5, $10 }' text | grep -E " ($wanted)$" | diff - printed
	assert_eq "$(sort -u printed | wc -l)" 6
	replays_the_same
}

@test "two counters, data addresses and losses survive" {
	need_command perf
	watch_writer 0 1
	counter 1 page-faults 1
	configure 0/precise=1 1/precise=1 buffer_size=300
	profile "$WORKLOADS/writer" 2 1000
	save_both
	perf script -i - --show-lost-events -F event,addr <stream >printed
	assert_eq "$(grep -c "mem:.* $("$WORKLOADS/writer" --address | cut -c 3-)$" printed)" \
		"$(cut -f 3 text | grep -cx 0)"
	assert_contains "$(tail -n 1 printed)" "lost $(lost_in text)"
	replays_the_same
	assert_eq "$(samples_lost)" "$(lost_in text)"
}

@test "tracepoints, uprobes and off-cpu show in perf with their names and stacks" {
	need_command perf
	# A probe in a copy traps no other test's program.
	cp "$WORKLOADS/split" .
	counter 0 "uprobe:$WORK/split:warm"
	counter 1 sched:sched_process_exit
	counter 2 off-cpu
	make_cgroup
	# A task that enters the cgroup later gets its probe a moment late.
	spawn_held sh -c "sleep 0.02; ./split 10"
	echo "$PID" >"$CGROUP/cgroup.procs"
	configure backtrace_depth=64 "cgroup=$CGROUP_PATH" enable=1
	release "$PID"
	reap "$PID"
	configure enable=0
	save_both
	perf script -i - <stream | awk -v RS= '{ $1 = $1; print }' >printed
	grep -q ' uprobe:.*:warm: .* warm+.* main+' printed
	grep -qw 'sched:sched_process_exit: .* do_exit' printed
	grep -q '^sleep .* off-cpu: .* schedule+.*nanosleep' printed
}

@test "BPF programs that follow one another at one address keep their own names" {
	need_command perf
	[[ $(</proc/sys/net/core/bpf_jit_kallsyms) == 1 ]] || skip "needs net.core.bpf_jit_kallsyms"
	counter 0 cpu-clock 4999hz
	profile "$WORKLOADS/bpfrunner" one two three four >/dev/null
	save_both
	cut -f 10 text | grep ^bpf_prog_ >wanted
	perf script -i - -F ip,sym <stream | grep -ow 'bpf_prog_.*' | diff wanted -
	perf report -i - --stdio -n --sort sym <stream | awk '$NF ~ /^bpf_prog_/ { sum[$NF] += $2 }
		END { for (name in sum) print sum[name], name }' | sort -k 2 >reported
	assert_eq "$(xargs <reported)" "$(sort wanted | uniq -c | xargs)"
	replays_the_same
}

@test "perf script prints a sample while the run goes on, and report has no warning" {
	need_command perf
	cp "$WORKLOADS/split" .
	counter 0 "uprobe:$WORK/split:warm"
	make_cgroup
	spawn_held ./split 1
	target=$PID
	echo "$target" >"$CGROUP/cgroup.procs"
	configure buffer_format=perf "cgroup=$CGROUP_PATH" enable=1
	spawn sh -c "tee stream <'$MNT/buffer' | stdbuf -oL perf script -i - >printed"
	release "$target"
	wait_for grep -qs ' warm+' printed
	configure enable=0
	reap "$PID"
	assert_eq "$(perf report -i - --stdio <stream 2>&1 >/dev/null)" ""
}

@test "a confined instance's stream has names, and no address of the kernel or the process" {
	need_command perf
	make_cgroup
	make_confined a kernel=1
	local MNT=$MNT/instances/a
	counter 0 cpu-clock
	configure 0/kernel=1 backtrace_depth=64 enable=1
	(in_cgroup "$CGROUP" "$WORKLOADS/kernelheavy" 100)
	configure enable=0
	save_both
	perf script -i - -F ip,sym <stream >printed
	assert_eq "$(grep -c ' vfs_read$' printed)" "$(grep -c '[=;]vfs_read\b' text)"
	assert_eq "$(grep -c ' in_user$' printed)" "$(grep -c ';in_user\b' text)"
	grep -q ' vfs_read$' printed
	# No word is in the kernel's text, or where programs and libraries are loaded.
	od -An -v -tx8 -w8 stream >words
	assert_eq "$(grep -cE '^ (ffffffff[89a-e]|0000(55|56|7f)....[0-9a-f]{3}000$)' words)" 0
}

@test "a run with no samples is a whole stream" {
	need_command perf
	counter 0 major-faults 1000000
	profile true
	save_both
	assert_eq "$(perf script -i - <stream 2>&1)" ""
	replays_the_same
}

# play FILE: replays a recording, and saves it again.
play() {
	unmount_fs
	mount_fs "replay=$1"
	configure enable=1
	wait_for holds enable 0
	save_both
}

@test "IBS registers come through whole" {
	python3 "$BATS_TEST_DIRNAME/constructed.py" ibs >recording
	play "$WORK/recording"
	assert_contains "$(<text)" "ibs_fetch_ctl="
	assert_contains "$(<text)" "ibs_op_data3="
	replays_the_same
}

@test "a recording with PEBS fields comes through whole" {
	need_shared recordings/perf.data.weight_struct
	play "$SHARED/recordings/perf.data.weight_struct"
	assert_contains "$(<text)" "data_src=load,"
	replays_the_same
}
