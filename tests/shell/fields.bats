# The fields of tracepoints, and their filters.
load helpers

OPENAT=syscalls:sys_enter_openat

# values NAME: a field's values in ./text, in order.
values() {
	grep -o "	field\.$1=[^	]*" text | cut -d = -f 2-
}

# row VALUE FILE: its samples and where they came from.
row() {
	VALUE=$1 awk '!/^#/ && $NF == ENVIRON["VALUE"] { print $3, $4 }' "$2"
}

@test "a system call's paths are those that strace sees, ranked and narrowed on" {
	need_command strace
	mount_fs
	counter 0 "$OPENAT"
	configure backtrace_depth=32
	profile "$WORKLOADS/opener"
	samples >text
	strace -qq -s 4096 -e trace=openat -o traced "$WORKLOADS/opener"
	diff <(values filename) <(sed -E 's/^[^,]*, NULL.*/0x0/; s/^[^"]*"(.*)", O_.*/\1/' traced)
	assert_eq "$(values dfd | uniq)" -100
	assert_eq "$(cd "$MNT/profile/fields" && echo *)" "dfd filename flags mode"
	assert_eq "$(row /opener/settings "$MNT/profile/fields/filename")" "40 read_settings,reload"
	assert_eq "$(row /opener/settings "$MNT/profile/function=reload/fields/filename")" "10 reload"
	assert_eq "$(folded_sum ';main;reload;' "$MNT/profile/field.filename=?opener?settings/folded")" 10
	assert_eq "$(column_sum "$MNT/profile/field.filename=*a\\tb*/top")" 1
	assert_eq "$(column_sum "$MNT/profile/field.dfd=-100/processes")" "$(wc -l <text)"
	assert_contains "$(get profile/field.filename=setings/top)" "the nearest is '/opener/settings'"
	books_balance
}

open_forever() {
	while :; do : <"$0"; done
}

@test "a bystander's paths are in no output, and stay out of the rings" {
	make_cgroup
	mount_fs
	counter 0 "$OPENAT"
	configure backtrace_depth=0 cpu_buffer_size=2048
	: >bystanders-secret
	spawn taskset -c 0 bash -c "$(declare -f open_forever); open_forever" ./bystanders-secret
	profile taskset -c 0 "$WORKLOADS/opener"
	get snapshot >seen
	configure pids=all start_on_exec=0 "cgroup=$CGROUP_PATH" buffer_format=perf enable=1
	# A ring that got them would overflow meanwhile.
	stop_process "$DAEMON"
	sleep 0.5
	(in_cgroup "$CGROUP" taskset -c 0 "$WORKLOADS/opener")
	kill -CONT "$DAEMON"
	configure enable=0
	assert_eq "$(samples_lost)" 0
	assert_contains "$(get profile/fields/filename)" /opener/untouched
	cat "$MNT/buffer" >>seen
	assert_eq "$(grep -ao /opener/settings seen | wc -l)" 80
	run -1 grep -a secret seen
}

@test "fields go through perf, a replay and a saved profile" {
	need_root
	need_command perf
	"$OPFS" run -q -e "$OPENAT,sched:sched_process_exit" -o run.data -o run.tsv -o run.pb.gz \
		-- "$WORKLOADS/opener"
	perf script -G -F event,trace -i run.data >printed
	assert_eq "$(grep -c 'dfd=-100 filename=/opener/settings flags=0 ' printed)" 40
	grep 'sched_process_exit: .*comm=opener pid=' printed
	"$OPFS" report --report fields/filename --only function=reload run.pb.gz >saved
	assert_eq "$(row /opener/settings saved)" "10 reload"
	mount_fs replay=run.data
	configure enable=1
	diff <(samples | grep -o '	field\.[^	]*') <(grep -o '	field\.[^	]*' run.tsv)
}

@test "opfs reports a field for the events that have it" {
	need_root
	"$OPFS" run -q -e "sched:sched_process_exit,$OPENAT" --report fields/filename -o rows.txt \
		-- "$WORKLOADS/opener"
	assert_eq "$(row /opener/settings rows.txt)" "40 read_settings,reload"
	run ! "$OPFS" run -e "$OPENAT" --report fields/path -- true
	assert_contains "$output" "no event has a field 'path'"
}

@test "the fields of perf's own recordings are what perf script prints" {
	local output

	need_root
	need_command perf
	mount_tracefs
	for output in run.data -; do
		perf record -q -N -B --no-bpf-event -e sched:sched_process_exec -o "$output" \
			-- sh -c '/bin/true; /bin/true' >piped.data
		[[ $output != - ]] || mv piped.data run.data
		mount_fs replay=run.data
		configure enable=1
		samples | cut -f 11- | sed 's/field\.//g; y/\t/ /' >text
		assert_eq "$(wc -l <text)" 3
		diff text <(perf script -F trace -i - <run.data 2>/dev/null | grep . || perf script -F trace -i run.data)
		unmount_fs
	done
}

@test "a filter decides what counts, and a bad one is refused with the kernel's reason" {
	mount_fs
	counter 0 syscalls:sys_enter_write
	local cause="Field not found; the fields of syscalls:sys_enter_write are fd, buf, count"

	configure '0/filter=size > 1'
	holds 0/valid 0
	assert_contains "$(get 0/attr)" "$cause"
	refused enable 1 "$cause"
	for command in run stat; do
		run -125 "$OPFS" "$command" -e syscalls:sys_enter_write --filter 'size > 1' -- touch ran
		assert_contains "$output" "$cause"
		[[ ! -e ran ]]
	done
	configure '0/filter=count == 3'
	profile sh -c 'echo a; echo bb; (echo cc); echo ddd'
	assert_eq "$(get 0/value)" 2
	samples >text
	assert_eq "$(values count | xargs)" "3 3"
	# What a process writes is in no output. Times and addresses could spell a shorter word.
	configure buffer_format=perf '0/filter=count == 10'
	profile sh -c 'echo ZQXJZQXJZ'
	assert_eq "$(get 0/value)" 1
	run -1 grep -ac ZQXJZ "$MNT/buffer"

	configure 0/event=sched:sched_switch pids=all start_on_exec=0
	assert_eq "$(get 0/valid)" 0
	refused enable 1 "counter 0: the kernel refuses the filter: Field not found"
	configure 0/event=page-faults
	refused enable 1 "is not a tracepoint"
	configure 0/filter=
	assert_eq "$(get 0/valid)" 1
	mount_tracefs
	run -1 compgen -G "/sys/kernel/tracing/instances/oprofilefs-$DAEMON-*"
}

@test "a filter may come before its event, and outlast it" {
	mount_fs
	configure 0/event=syscalls:sys_enter_write '0/filter=fd == 2' 0/event=sched:sched_switch
	"$OPFS" save --mount "$MNT" saved
	"$OPFS" load --mount "$MNT" saved
	printf '0/filter=prev_pid == 1\n0/count=x\n' >new
	run -1 "$OPFS" load --mount "$MNT" new
	"$OPFS" save --mount "$MNT" | diff saved -
	printf '0/filter=count == 3\n0/event=syscalls:sys_enter_write\n' | "$OPFS" load --mount "$MNT"
	holds 0/valid 1
	unmount_fs
	mount_fs "config=$WORK/saved"
	holds 0/filter 'fd == 2'
}

@test "a filter compares a path as text, with or without .ustring" {
	local filter

	mount_fs
	counter 0 "$OPENAT" 0
	for filter in 'filename ~ "*/settings"' 'filename.ustring == "/opener/settings"' \
		"flags==0&&(filename=='/opener/settings'||filename~\"filename ~ 'x'\")"; do
		configure "0/filter=$filter"
		profile "$WORKLOADS/opener"
		assert_eq "$(get 0/value)" 40
	done
}

# filters_as_shown CALL FIELD NUMBER...: each comparison keeps the values that the shell's keeps.
filters_as_shown() {
	local field=$2 number operator value all holds

	configure 0/filter=
	counter 0 "syscalls:sys_enter_$1"
	profile "$WORKLOADS/seeker" edges
	samples >text
	all=$(values "$field")
	assert_eq "$(wc -l <text)" 45
	for number in "${@:3}"; do
		for operator in '==' '!=' '<' '<=' '>' '>=' '&'; do
			configure "0/filter=$field $operator $number"
			profile "$WORKLOADS/seeker" edges
			samples >text
			assert_eq "$field $operator $number: $(values "$field" | xargs)" \
				"$field $operator $number: $(for value in $all; do
					holds="$value $operator $number"
					if ((holds)); then echo "$value"; fi
				done | xargs)"
		done
	done
}

@test "a filter compares a system call's arguments as reports show them" {
	mount_fs
	configure backtrace_depth=0 runtime_frames=off
	filters_as_shown getpgid pid -2147483648 -100 0 1000 2147483647
	filters_as_shown lseek whence 5 4294967196
	filters_as_shown lseek offset -5 0 1000
	configure '0/filter=!offset<0&&!(whence!=5||offset==-1)||offset==-0x64&&whence==0'
	profile "$WORKLOADS/seeker" edges
	samples >text
	assert_eq "$(values offset | xargs), $(values whence | xargs)" "-100, 0"
}

@test "a filter that cannot hold for an argument is refused" {
	local filter=("$OPFS" run -e syscalls:sys_enter_lseek --filter)

	need_root
	run ! "${filter[@]}" 'fd == -1' -- true
	assert_contains "$output" "fd is from 0 to 4294967295, so it cannot be compared with -1"
	run ! "${filter[@]}" 'offset < 0x8000000000000000' -- true
	assert_contains "$output" "offset is from -9223372036854775808 to "
	run ! "${filter[@]}" "$(printf 'fd==0xffffffff||%.0s' {1..20})fd==1" -- true
	assert_contains "$output" "shorten it"
}

@test "a field with few values stays exact when the others run out of room, and those say so" {
	local note='Over limit: field.offset is not known for'

	mount_fs
	counter 0 syscalls:sys_enter_lseek
	configure backtrace_depth=0 profile_memory=512K
	profile "$WORKLOADS/seeker" pairs 7000
	assert_eq "$(samples_lost)" 0
	assert_eq "$(column_sum "$MNT/profile/field.fd=101/top")" 7000
	assert_eq "$(column_sum "$MNT/profile/field.whence=3/top")" 2000
	run -1 grep 'Over limit' "$MNT/profile/field.fd=101/top"
	assert_contains "$(get profile/field.offset=7/top)" "$note"
}

@test "narrowing by a field tells what share lacks it, also from a saved profile" {
	local note

	mount_fs
	counter 0 syscalls:sys_enter_lseek
	configure backtrace_depth=0 profile_memory=64K
	profile "$WORKLOADS/seeker" pairs 1000
	note=$(awk '/^[^#].*over limit]$/ { print $1 }' "$MNT/profile/fields/offset")
	note="Over limit: field.offset is not known for $note of the whole profile"
	assert_contains "$(get profile/field.offset=7/top)" "$note"
	assert_contains "$(get profile/field.offset=7/folded)" "$note"
	assert_contains "$(get profile/field.offset=999/top)" "no field.offset that was kept matches"
	assert_eq "$(column_sum "$MNT/profile/field.offset=*i*/top")" 0
	get profile/pprof >whole.pb.gz
	get profile/field.offset=7/pprof >part.pb.gz
	assert_contains "$("$OPFS" report --only field.offset=999 whole.pb.gz 2>&1)" "$note"
	assert_contains "$("$OPFS" report part.pb.gz)" "$note"
	run -1 grep 'is not known' "$MNT/profile/field.absent=1/top"
}

@test "a tracepoint that carries a count has one sample for each hit, with that as its period" {
	local options sum

	need_root
	for options in '' '--depth 0' '-c 1000' '-F 99'; do
		# shellcheck disable=SC2086 # several words
		"$OPFS" run -q -e sched:sched_stat_runtime $options -o run.tsv -o run.data \
			-o run.pb.gz -- "$WORKLOADS/sleeper"
		sed '/^#/d' run.tsv >text
		assert_eq "$(sort text | uniq -d | wc -l)" 0
		assert_between "$(wc -l <text)" 20 5000
		diff <(grep -oP '\tperiod=\K\d+' text) <(values runtime | grep -vx 1)
		sum=$(values runtime | awk '{ sum += $1 } END { printf "%.0f", sum }')
		"$OPFS" report run.pb.gz >top
		assert_contains "$(<top)" "$(wc -l <text) samples ($sum events)"
		run -1 grep Throttled top
	done
	mount_fs replay=run.data
	configure enable=1
	diff <(samples | grep -o '	period=[0-9]*') <(grep -o '	period=[0-9]*' text)
	"$OPFS" run -q -e "$OPENAT" -o run.tsv -- "$WORKLOADS/opener"
	run -1 grep period= run.tsv
}

@test "values that never repeat leave room for the others, and for stacks" {
	mount_fs
	counter 0 exceptions:page_fault_user
	[[ $(get 0/valid) == 1 ]] || skip "needs x86-64"
	configure backtrace_depth=32 backtrace_mode=fp buffer_size=0
	profile dd if=/dev/null of=/dev/null
	assert_contains "$(get profile/fields/address)" 0x
	configure profile_memory=64K
	profile awk 'BEGIN { for (i = 0; i < 50000; i++) kept[i] = sprintf("%100d", i) }'
	assert_contains "$(get profile/fields/address)" "# Over limit: a profile keeps"
	assert_eq "$(column_sum "$MNT/profile/fields/address")" "$(column_sum "$MNT/profile/top")"
	assert_eq "$(awk '!/^#/ { print $5 }' "$MNT/profile/processes")" awk
}

@test "a confined instance has no filter" {
	make_cgroup
	mount_fs
	make_confined app
	within app refused 0/filter 'fd == 1' "a confined instance has no tracepoints"
	within app configure 0/filter=
}
