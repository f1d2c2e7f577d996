# Where a uprobe may be set, and who pays for it. Each test probes a copy of its own.
load helpers

setup() {
	common_setup
	[[ -d /sys/bus/event_source/devices/uprobe ]] || skip "this kernel has no uprobes"
	mount_fs
	cp "$WORKLOADS/caller" .
}

# offset_of SYMBOL [BYTES]: that far into it, in the file `caller`.
offset_of() {
	printf '0x%x\n' $((0x$(nm caller | awk -v name="$1" '$3 == name { print $1 }') + ${2:-0}))
}

@test "an offset inside an instruction is refused, also in a stripped file" {
	local file second=4

	[[ $(uname -m) != x86_64 ]] || second=5
	strip -o stripped caller
	for file in caller stripped; do
		refused 0/event "uprobe:$WORK/$file:$(offset_of probed 1)" \
			"inside an instruction, which a probe would corrupt; write $(offset_of probed) or $(offset_of probed $second)"
		refused 0/event "uprobe:$WORK/$file:0" "offset 0x0: "
		counter 0 "uprobe:$WORK/$file:$(offset_of probed $second)"
		profile sh -c "echo call 1000 | ./$file"
		assert_eq "$(get 0/value)" 1000
	done
}

@test "an offset is checked again at enable, in the file that is there then" {
	[[ $(uname -m) == x86_64 ]] || skip "needs x86-64"
	counter 0 "uprobe:$WORK/caller:$(offset_of probed 5)"
	# The first instruction becomes one of ten bytes.
	printf '\x48\xb8' | dd of=caller bs=1 seek=$(($(offset_of probed))) conv=notrunc status=none
	refused enable 1 "cannot be decoded"
}
