# Recordings, through the mount, beside what perf script prints for them.

load helpers

# A line a sample, sorted: time cpu event pid tid pc, then any addr, weight and data source.
# perf's words for a data source are turned into ours.
perf_samples() {
	local fields=time,event,pid,tid,ip extra

	for extra in cpu,addr,weight,data_src addr,weight,data_src cpu ''; do
		perf script --ns -G -F "$fields${extra:+,$extra}" -i "$1" >printed 2>perf.log && break
	done
	awk '{
		split($1, task, "/")
		at = $2 ~ /^\[/ ? 3 : 2
		line = $at " " (at == 3 ? substr($2, 2) + 0 : 0) " " $(at + 1) " "
		gsub(/: /, " ", line)
		line = line task[1] " " task[2] " 0x" $NF
		if (split($0, source, "|") > 1) {
			words = tolower(substr(source[2], 4))
			sub(/^LVL (.* or )?/, "", source[3])
			sub(/\/MAB/, "", source[3])
			sub(/^TLB/, "tlb", source[5])
			sub(/ or /, "/", source[5])
			words = words "," source[3] ",snoop " tolower(substr(source[4], 5)) "," source[5]
			gsub(/ /, "-", words)
			words = words (source[6] == "LCK Yes" ? ",locked" : "")
			line = line " addr=0x" $(at + 2) " weight=" $(NF - 1) " data_src=" words
		}
		print line
	}' printed | sort
}

# The same, from the text in ./text and the counters' events.
our_samples() {
	cat "$MNT"/[0-7]/event | awk -F '\t' 'NR == FNR { event[NR - 1] = $0; next } {
		line = $1 " " $2 " " event[$3] " " $4 " " $5 " " $7
		for (i = 11; i <= NF; i++)
			if ($i ~ /^(addr|weight|data_src)=/)
				line = line " " $i
		print line
	}' - text | sort
}

# play FILE: leaves its samples in ./text.
play() {
	mount_fs "replay=$1"
	configure backtrace_depth=128 enable=1
	samples >text
	books_balance
	cut -f 1 text | sort -cn
}

# agrees_with_perf FILE [SED]: SED edits perf's lines.
agrees_with_perf() {
	need_command perf
	play "$1"
	[[ -s text ]]
	diff <(perf_samples "$1" | sed "${2-}") <(our_samples) | head -n 20 >differences
	assert_eq "$(<differences)" ''
}

# shared_recording NAME SAMPLES LOST [SED]
shared_recording() {
	need_shared "recordings/$1"
	agrees_with_perf "$SHARED/recordings/$1" "${4-}"
	assert_eq "$(wc -l <text)" "$2"
	assert_eq "$(samples_lost)" "$3"
}

record() {
	need_root
	need_command perf
	perf record -q --no-bpf-event --no-buildid-cache "$@"
}

# mount_is_refused FILE CAUSE
mount_is_refused() {
	need_root
	run -1 timeout 60 "$OPROFILEFS" -f -o "replay=$1" "$MNT"
	assert_contains "$output" "$1: "
	assert_contains "$output" "$2"
	run ! mountpoint -q "$MNT"
}

@test "PEBS load latency: addresses, weights and data sources" {
	shared_recording perf.data.weight_struct 14 0
	assert_contains "$(head -n 1 text)" $'addr=0x55ffba5cda08\tweight=225\tdata_src=load,LFB-hit,'
	assert_contains "$(get 0/attr)" 'config=0x1cd'
	assert_contains "$(get 0/profile/memory)" 'LFB'
}

@test "Haswell precise events, with samples that the hardware dropped" {
	shared_recording perf.data.lost_samples-4.4 191 2
	assert_eq "$(grep -c 'exact=1' text)" 191
}

@test "a hybrid CPU" {
	shared_recording perf.data.hybrid_topology 7 0
}

@test "call chains" {
	shared_recording perf.data.callgraph-3.8 1768 0
	assert_eq "$(grep -c 'stack=' text)" 1768
	assert_eq "$(folded_sum .)" 1768
}

@test "throttling" {
	shared_recording perf.data.throttle-3.8 14980 0
	assert_eq "$(get stats/throttled)" 68
	assert_eq "$(($(get 0/value) + $(get 1/value)))" $((14980 * 10000))
}

@test "forks and exits" {
	shared_recording perf.data.forkexit-3.8 10335 0
}

@test "a 32-bit machine, with six events" {
	shared_recording perf.data.i686-3.4 703 0
}

@test "simpleperf on arm64, with losses" {
	# perf does not read simpleperf's names for events.
	shared_recording perf_with_interpreter_frames.data 4032 240 's/ cycles\(:HG\)\? / cpu-cycles /'
}

@test "perf's file format, with names by build id" {
	record -e cpu-clock -e page-faults -F 999 --sample-cpu -o perf.data "$WORKLOADS/split" 300
	agrees_with_perf perf.data
	assert_share hot "$(user_share hot)" 60 5
}

@test "perf record -z, as a file and as a pipe" {
	# A small ring makes many pieces, with records across their ends.
	record -z --buildid-mmap -m 16 -e cpu-clock -F 4999 --sample-cpu -g -o perf.data "$WORKLOADS/split" 300
	agrees_with_perf perf.data
	assert_share hot "$(user_share hot)" 60 5
	unmount_fs
	record -z -e cpu-clock -F 999 --sample-cpu -o - "$WORKLOADS/split" 100 >pipe.data
	agrees_with_perf pipe.data
}

@test "a program without a build id has names for as long as its file is unchanged" {
	objcopy --remove-section .note.gnu.build-id "$WORKLOADS/split" program
	record -e cpu-clock -F 999 -o perf.data ./program 200
	mount_fs "replay=$WORK/perf.data"
	configure buffer_size=0 enable=1 enable=0
	assert_share hot "$(user_share hot)" 60 6
	unmount_fs
	sleep 0.02 # past a tick of the files' clock
	cat "$WORKLOADS/stacks" >program
	mount_fs "replay=$WORK/perf.data"
	configure buffer_size=0 enable=1 enable=0
	assert_between "$(user_share '[unknown]')" 90 100
	assert_contains "$(get profile/top)" "no build id"
}

@test "perf's pipe format, with tracepoints' formats in the stream" {
	record -e cpu-clock -e sched:sched_process_exit --sample-cpu --buildid-mmap -o - \
		"$WORKLOADS/shortlived" 5 3000 2>/dev/null >perf.data
	agrees_with_perf perf.data
	assert_eq "$(get 1/value)" 6
	assert_contains "$(get profile/top)" brief
}

@test "a program that was rebuilt since gives no names" {
	cp "$WORKLOADS/split" program
	record -e cpu-clock -o perf.data ./program 50
	cp "$WORKLOADS/kernelheavy" program
	play perf.data
	assert_eq "$(awk -F '\t' '$9 ~ /program$/ { print $10 }' text | sort -u)" '[unknown]'
}

@test "stacks without frame pointers are unwound" {
	record -e page-faults:u -c 1 -m 1024 --call-graph dwarf,2048 -o perf.data \
		"$WORKLOADS/faulter-nofp" 200 0 10
	play perf.data
	assert_eq "$(grep -c 'stack=_start;.*;main;.*;touch' text)" 200
}

@test "a saved buffer plays back as it was" {
	mount_fs
	counter 0 cpu-clock 999hz
	counter 1 page-faults 1
	configure backtrace_depth=64
	profile "$WORKLOADS/split" 100
	sed '/^#/d' "$MNT/snapshot" >live
	sort "$MNT/profile/folded" >folded
	configure buffer_format=perf
	cat "$MNT/buffer" >saved
	unmount_fs
	play saved
	diff <(cut -f 1-9 live) <(cut -f 1-9 text)
	grep -q ';main;hot ' folded
	diff <(grep ';hot ' folded) <(sort "$MNT/profile/folded" | grep ';hot ')
}

@test "each run plays all of it, however small the buffers" {
	record -e page-faults -c 1 -m 1024 -o perf.data "$WORKLOADS/faulter" 5000 0
	play perf.data
	mv text first
	configure cpu_buffer_size=16 enable=1 enable=0
	samples | diff first -
	configure buffer_size=100 enable=1 enable=0
	books_balance
	assert_eq "$(stat_sum sample_received)" "$(wc -l <first)"
}

@test "a file that is not a whole recording is refused, with the cause" {
	record -e cpu-clock -o perf.data true
	head -c 600 perf.data >short
	gzip -k perf.data
	mkfifo fifo
	mount_is_refused short 'cut short'
	mount_is_refused perf.data.gz 'gzip -d'
	mount_is_refused "$WORKLOADS/split" 'not a perf.data'
	mount_is_refused fifo 'this is a pipe'
	mount_is_refused /dev/zero 'this is a device'
	mount_is_refused "$WORK" 'this is a directory'
	mount_is_refused missing 'No such file'
}

@test "more events than counters are refused" {
	record -e "$(printf 'page-faults,%.0s' {1..8})cpu-clock" -o perf.data true
	mount_is_refused perf.data 'has 9 events'
}

@test "a recording that shrinks is an error, and the mount lives on" {
	record -e cpu-clock -o perf.data "$WORKLOADS/split" 20
	mount_fs replay=perf.data
	truncate -s 600 perf.data
	refused enable 1 'has changed'
	holds enable 0
}
