# -o legacy: the original driver's files, and the life of its buffer.

load helpers

ESC=ffffffffffffffff

teardown() {
	[[ ! -v BUFFER ]] || exec {BUFFER}<&-
	common_teardown
}

open_buffer() {
	exec {BUFFER}<"$MNT/buffer"
}

close_buffer() {
	exec {BUFFER}<&-
	wait_for holds enable 0
}

# read_once FILE [BYTES]: a single read(2).
read_once() {
	dd "bs=${2:-$((8 * $(get buffer_size)))}" count=1 "of=$1" status=none <&"$BUFFER"
}

read_would_block() {
	run -124 timeout 0.3 dd bs=1M count=1 of=/dev/null iflag=nonblock status=none <&"$BUFFER"
}

# count_faults: every page fault in user mode becomes a sample, so a test that needs all of its own
# to fit in the buffers runs alone.
count_faults() {
	configure 0/event=0x1002 0/count=1 0/user=1 0/enabled=1
}

# read_rest PREFIX: a file for each read, until one is empty.
read_rest() {
	local i

	for ((i = 0; ; i++)); do
		echo >"$MNT/dump"
		read_once "$1.$i"
		[[ -s $1.$i ]] || break
	done
}

# samples_of PID FILE...: each file must make sense alone.
samples_of() {
	local file

	for file in "${@:2}"; do
		"$OPFS" decode --mount "$MNT" "$file" >decoded || return
		awk -F '\t' -v pid="$1" '$3 == pid' decoded
	done
}

# The most that any one address has: the faults in touch().
most_at_one_address() {
	awk -F '\t' '{ if (++count[$6] > most) most = count[$6] } END { print most + 0 }'
}

@test "the files have the original defaults, and cpu_type has no newline" {
	mount_fs legacy=timer
	cd "$MNT"
	assert_eq "$(cat enable buffer_size buffer_watershed cpu_buffer_size backtrace_depth pointer_size | xargs)" \
		'0 131072 32768 8192 0 8'
	cmp cpu_type <(printf timer)
	run ! compgen -G '[0-9]*'
	[[ ! -e instances && ! -e buffer_format ]]
	assert_eq "$(cat stats/{event_lost_overflow,sample_lost_no_mm,sample_lost_no_mapping,bt_lost_no_mapping} \
		stats/cpu0/{sample_received,sample_lost_overflow,backtrace_aborted,sample_invalid_eip} | xargs)" \
		'0 0 0 0 0 0 0 0'
	run ! cat dump
	assert_contains "$output" 'Invalid argument'
}

@test "each CPU gets a type that the tools know, and its own files" {
	while read -r options type counters more; do
		mount_fs "$options"
		assert_eq "$(get cpu_type)" "$type"
		assert_eq "$(find "$MNT" -maxdepth 1 -name '[0-9]*' | wc -l)" "$counters"
		assert_eq "$(find "$MNT" -maxdepth 1 \( -name mmcr0 -o -name ibs_op \) -printf %f)" "$more"
		unmount_fs
	done <<-EOF
		legacy=software x86-64/generic 4
		legacy,pmu=hsw i386/haswell 8
		legacy,pmu=skl i386/arch_perfmon 8
		legacy,pmu=amd64_fam10h_barcelona x86-64/family10 4 ibs_op
		legacy,pmu=amd64_fam19h_zen3 x86-64/generic 4 ibs_op
		legacy,pmu=power9 ppc64/ibm-compat-v1 4 mmcr0
		legacy,pmu=power7 timer 0
		legacy=timer,pmu=hsw timer 0
	EOF
	run ! "$OPROFILEFS" -o legacy=cycles "$MNT"
	assert_contains "$output" 'use timer or software'
}

@test "numbers are read as in C and shown in decimal, and junk is refused" {
	mount_fs legacy,pmu=hsw
	assert_eq "$(cat "$MNT"/1/{enabled,event,count,unit_mask,kernel,user,extra} | xargs)" '0 0 0 0 0 0 0'
	configure 1/event=0xc0 1/count=0100000 1/unit_mask=0x01 1/extra=0x10800000 1/user=2
	assert_eq "$(cat "$MNT"/1/{event,count,unit_mask,user} | xargs)" '192 32768 1 1'
	grep -qx config=0x108001c0 "$MNT/1/attr"
	for junk in cycles 12x -1 +1 08 0x 1.5 ''; do
		for file in 1/event 1/count 1/user buffer_size enable; do
			refused "$file" "$junk" 'not a number'
		done
	done
	refused 1/count 18446744073709551617 'out of range'
	refused buffer_size 0 'out of range'
	assert_eq "$(cat "$MNT"/1/{event,count,user} "$MNT/buffer_size" | xargs)" '192 32768 1 131072'
}

@test "other users are kept out" {
	mount_fs legacy
	for command in 'cat buffer' 'echo 1 >dump' 'echo 1 >enable' 'ls cookies' 'cat stats/cpu0/sample_received'; do
		run ! "${AS_USER[@]}" sh -c "cd '$MNT' && $command"
		assert_contains "$output" 'Permission denied'
	done
}

@test "a run lasts only while buffer is open, and so do its data and cookies" {
	mount_fs legacy=timer
	refused enable 1 'buffer is not open'
	configure buffer_watershed=131072
	run ! cat "$MNT/buffer"
	assert_contains "$output" 'Invalid argument'
	configure buffer_watershed=32768
	open_buffer
	run ! cat "$MNT/buffer"
	assert_contains "$output" 'busy'
	configure enable=5 enable=1
	holds enable 1
	refused backtrace_depth 2 'frozen'
	"$WORKLOADS/split" 50
	configure dump=anything
	read_once words
	readlink "$MNT"/cookies/* | grep -qx "$(realpath "$WORKLOADS/split")"
	"$WORKLOADS/split" 50
	close_buffer
	assert_eq "$(ls "$MNT/cookies")" ''
	open_buffer
	configure dump=1
	read_once words
	[[ ! -s words ]]
}

@test "a read sleeps until a dump or a stop, may be empty, and outlives a signal" {
	mount_fs legacy=timer
	configure buffer_size=4000000
	open_buffer
	read_would_block
	configure dump=1
	read_once words
	[[ ! -s words ]]
	configure enable=1
	spawn "$WORKLOADS/split" 100
	first=$PID
	reap "$PID"
	read_would_block
	# What a stopped run left is still there after the next.
	configure enable=0 enable=1
	read_once words
	assert_sampled '.*' "$(samples_of "$first" words | wc -l)" 100 30%
	assert_eq "$(od -An -N16 -tx8 words | xargs)" "$ESC 0000000000000002"
	assert_eq "$(tail -c 24 words | od -An -N16 -tx8 | xargs)" "$ESC 0000000000000002"
	spawn read_once last
	configure enable=0
	reap "$PID"
	read_would_block
}

# bats test_tags=alone
@test "a dump and a stop last until a slow reader has dealt with everything" {
	need_command python3
	mount_fs legacy=timer
	configure buffer_size=16384 buffer_watershed=1 backtrace_depth=32
	open_buffer
	spawn python3 -c 'import os, time
os.close(os.open("started", os.O_CREAT))
while True:
    words = os.read(0, 131072)
    time.sleep(0.03)
    os.write(1, words)' <&"$BUFFER" >words
	reader=$PID
	wait_for test -e started
	configure enable=1
	for ending in dump=1 enable=0; do
		spawn "$WORKLOADS/split" 100
		reap "$PID"
		configure "$ending"
		cp words seen
		assert_eq "$(samples_of "$PID" seen | wc -l)" \
			"$(awk -v pid="$PID" '!/^#/ && $4 == pid { sum += $3 } END { print sum }' "$MNT/profile/processes")"
	done
	end_process "$reader"
}

# bats test_tags=alone
@test "settings count from when buffer was opened" {
	mount_fs legacy=software
	count_faults
	configure buffer_size=4000000 cpu_buffer_size=200000
	open_buffer
	configure 0/event=0x1000 0/count=1000000 buffer_size=64 enable=1
	spawn "$WORKLOADS/faulter" 1000
	reap "$PID"
	configure enable=0
	read_once words 32000000
	assert_eq "$(samples_of "$PID" words | most_at_one_address)" 1000
}

# Too slow with a sanitizer.
# bats test_tags=no-sanitizer,alone
@test "one read carries megabytes, and small ones lose nothing" {
	mount_fs legacy=software
	count_faults
	configure buffer_size=8000000 cpu_buffer_size=200000
	open_buffer
	configure enable=1
	spawn "$WORKLOADS/faulter" 80000 0
	reap "$PID"
	configure dump=1
	read_once words
	assert_eq "$(samples_of "$PID" words | most_at_one_address)" 80000
	spawn "$WORKLOADS/faulter" 500
	reap "$PID"
	configure enable=0
	read_once head 13
	read_once rest
	cat head rest >words
	assert_eq "$(samples_of "$PID" words | most_at_one_address)" 500
}

# bats test_tags=alone
@test "the watershed wakes a reader, and every read stands alone within buffer_size words" {
	mount_fs legacy=software
	count_faults
	# Room for all the faults of a sanitizer's workers too. Ours fill more than one read.
	configure buffer_size=800000 buffer_watershed=799000 backtrace_depth=32
	open_buffer
	configure enable=1
	cp "$WORKLOADS/faulter" ours
	spawn ./ours 24000 16000
	read_once words.first
	reap "$PID"
	configure enable=0
	read_rest words
	[[ -s words.first && -s words.0 ]]
	assert_eq "$(find . -name 'words.*' -size +6400000c)" ''
	samples_of "$PID" words.* >decoded.all
	# Other programs' faults may crowd the rings, but the words have all that came out of those.
	kept=$(awk '$4 == "ours" && $5 == "touch" { print $3 }' "$MNT/profile/top")
	assert_between "$kept" "24000 - $(stat_sum sample_lost_overflow)" 24000
	assert_between "$kept" 100 24000
	holds stats/event_lost_overflow 0
	assert_eq "$(most_at_one_address <decoded.all)" "$kept"
}

@test "words that do not fit are counted, until the next run" {
	mount_fs legacy=software
	count_faults
	configure buffer_size=256 buffer_watershed=1
	open_buffer
	configure enable=1
	"$WORKLOADS/faulter" 1000
	configure enable=0
	assert_eq "$(get stats/event_lost_overflow)" \
		$((2 * ($(stat_sum sample_received) - $(stat_sum sample_lost_overflow)) - 256))
	configure backtrace_depth=100
	refused enable 1 'raise buffer_size to 545'
	close_buffer
	configure 0/event=0x1006 0/count=1000000 backtrace_depth=0
	open_buffer
	configure enable=1
	holds stats/event_lost_overflow 0
}

# bats test_tags=alone
@test "profiles start afresh before profile_memory runs out, and the words go on" {
	mount_fs legacy=software
	count_faults
	configure buffer_size=8000000 backtrace_depth=16 profile_memory=1M
	open_buffer
	configure enable=1
	# More distinct stacks than a quarter of that memory holds.
	spawn "$WORKLOADS/faulter" 5000 5000 5000
	reap "$PID"
	configure dump=1 dump=1
	# Other programs' faults may crowd the rings for some of these, but not for all.
	cp "$WORKLOADS/faulter" late
	for _ in {1..20}; do
		./late 64
	done
	configure enable=0
	profiled=$(column_sum "$MNT/profile/images")
	assert_between "$profiled" 0 "$(stat_sum sample_received) - $(stat_sum sample_lost_overflow) - 1"
	read_rest words
	for file in words.*; do
		"$OPFS" decode --mount "$MNT" "$file"
	done | sed '/^#/d' >decoded.all
	# The words have no place for a sample in no known mapping.
	unmapped=$(($(get stats/sample_lost_no_mapping) + $(get stats/sample_lost_no_mm)))
	kept=$(($(stat_sum sample_received) - $(stat_sum sample_lost_overflow)))
	assert_between "$(wc -l <decoded.all)" "$kept - $unmapped" "$kept"
	assert_eq "$(awk -F '\t' '$7 ~ /\/late$/ { $6 = $3 " " $6; print }' OFS='\t' decoded.all |
		most_at_one_address)" 64
}

@test "every software event that the tools are offered runs, and no other" {
	mount_fs legacy=software
	configure 0/count=1000000 0/user=1 0/kernel=1 0/enabled=1
	while read -r number name; do
		configure "0/event=$number"
		open_buffer
		configure enable=1 enable=0
		assert_contains "$(get summary)" "$(tr A-Z_ a-z- <<<"$name")"
		close_buffer
	done < <(sed -n 's/^event:\([^ ]*\) .* name:\([^ ]*\) .*/\1 \2/p' "$BUILD/cli/legacy/x86-64/generic/events")
	[[ -v BUFFER ]]
	configure 0/event=0x76
	open_buffer
	refused enable 1 '118 is not a software event'
}

@test "a change of kernel modules is announced once" {
	need_root
	mount -t tmpfs none /sys/module
	mount_fs legacy=timer
	open_buffer
	configure enable=1
	mkdir /sys/module/loaded
	for code in 6 2; do
		"$WORKLOADS/split" 20
		configure dump=1
		read_once words
		assert_eq "$(od -An -N16 -tx8 words | xargs)" "$ESC 000000000000000$code"
	done
}
