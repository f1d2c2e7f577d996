# buffer_format=oprofile and opfs decode, beside the text format for the same recording.

load helpers

# A recording of our own: page faults with stacks on counter 0, and a clock on counter 1.
record() {
	mount_fs
	counter 0 page-faults 1
	counter 1 cpu-clock 4000hz
	configure backtrace_depth=32 backtrace_mode=fp buffer_format=perf
	profile sh -c "'$WORKLOADS/faulter' 100; '$WORKLOADS/kernelheavy' 10"
	get buffer >recording
	unmount_fs
}

# Both formats as: cpu counter pid tid mode, the part of the address that both have, and the image.
comparable() {
	awk -F '\t' -v at="$1" '!/^#/ {
		address = $(at + 5)
		image = $(at + 7) == "[vdso]" ? "[anon]" : $(at + 7)
		if ($(at + 4) == "kernel")
			image = "[kernel]"
		if (image ~ /^\//)
			address = substr("00" substr(address, 3), length(address) - 2)
		if (image != "[unknown]")
			print $at, $(at + 1), $(at + 2), $(at + 3), $(at + 4), address, image
	}' "$2"
}

# agrees_with_text RECORDING: leaves ./text, ./words and ./decoded.
agrees_with_text() {
	mount_fs "replay=$1"
	configure backtrace_depth=32 enable=1
	samples >text
	configure buffer_format=oprofile enable=1
	get buffer >words
	books_balance
	"$OPFS" decode --mount "$MNT" words >decoded
	[[ -s text ]]
	diff <(comparable 2 text) <(comparable 1 decoded) | head >differences
	assert_eq "$(<differences)" ''
	assert_eq "$(($(grep -vc '^#' decoded) + $(get stats/sample_lost_no_mapping) + $(get stats/sample_lost_no_mm)))" \
		"$(wc -l <text)"
}

@test "the words say what the text says, at every read size" {
	need_command python3
	need_command addr2line
	record
	agrees_with_text recording
	# In this program a file offset is an address, so the callers can be named.
	diff <(awk -F '\t' '$10 == "touch" && $3 == 0 { sub(/.*;main;/, "main;", $NF); print $NF }' text | tr ';' '\n') \
		<(grep -oP '^\d+\t0\t.*stack=.*?\K(;[^;]*/faulter\+0x\w+){14}$' decoded | grep -o '0x\w*' |
			addr2line -fie "$WORKLOADS/faulter" -a | awk '/^0x/ { if (NR > 1) print name; at = NR; next }
				(NR - at) % 2 { name = $0 } END { print name }')

	for size in 7 8 24 4096 1048576 3000000; do
		configure enable=1
		dd "if=$MNT/buffer" "bs=$size" status=none | cmp - words
	done
	configure enable=1
	python3 -c 'import itertools, os
for size in itertools.count(1):
    if not os.write(1, os.read(0, size)):
        break' <"$MNT/buffer" | cmp - words
}

@test "the words say what the text says, for recordings from other machines" {
	for name in callgraph-3.8 forkexit-3.8 i686-3.4; do
		need_shared "recordings/perf.data.$name"
		agrees_with_text "$SHARED/recordings/perf.data.$name"
		unmount_fs
	done
}

@test "a second reader's words make sense alone, and the two lose nothing" {
	record
	agrees_with_text recording
	configure enable=1
	dd "if=$MNT/buffer" bs=5003 count=1 of=first status=none
	"$OPFS" decode "$MNT/buffer" | sed 1d >second
	taken=$(($(wc -l <decoded) - $(wc -l <second)))
	tail -n "+$((taken + 1))" decoded | cmp - second
	run -1 --separate-stderr "$OPFS" decode --mount "$MNT" first
	# shellcheck disable=SC2154 # run sets it
	assert_contains "$stderr" 'ends inside a record'
	assert_eq "$(head -n "$taken" <<<"$output")" "$(head -n "$taken" decoded)"
}

@test "odd names stay text, and without its instance a stream still decodes" {
	mount_fs
	cp "$WORKLOADS/split" $'a;\tb\n'
	counter 0 cpu-clock
	configure buffer_format=oprofile
	profile $'./a;\tb\n' 30
	get snapshot >words
	"$OPFS" decode --mount "$MNT" <words | cut -f 8 | grep -qxF "$WORK/"'a\x3b\tb\n'
	mkdir -p elsewhere/cookies
	run -0 "$OPFS" decode --mount elsewhere words
	assert_contains "$output" '[cookie '
	assert_contains "$output" 'give --mount the instance'
	run -1 "$OPFS" decode "$MNT/README"
	assert_contains "$output" 'word 0: '
	run -1 "$OPFS" decode --mount . words
	assert_contains "$output" 'cannot open ./cookies'
}

@test "a confined instance's words hold no address but file offsets" {
	mount_fs
	make_cgroup
	make_confined a kernel=1
	MNT=$MNT/instances/a
	counter 0 cpu-clock
	configure buffer_format=oprofile backtrace_depth=16 enable=1
	(in_cgroup "$CGROUP" "$WORKLOADS/kernelheavy" 100)
	configure enable=0
	"$OPFS" decode "$MNT/buffer" >decoded
	grep -qP '\tkernel\t0x0\t' decoded
	grep -qP '/kernelheavy\+0x[1-9a-f]' decoded
	run -1 grep -E '0x[0-9a-f]{8}' decoded
}
