# Stacks of precise samples, whose interrupt comes later than the instruction that they report.
load helpers

setup() {
	common_setup
	need_x86_64
}

# mount_samples WORKLOAD
mount_samples() {
	# The workload copies the top of its stack, which must be that large.
	PADDING=$(printf %4096s "") "$WORKLOADS/$1" >recording
	mount_fs "replay=$WORK/recording"
	configure backtrace_depth=64
}

# stacks: of each sample in turn, from main on.
stacks() {
	samples | grep -o 'stack=[^[:space:]]*' | sed 's/^stack=_start;.*;main;/main;/'
}

EXPECTED='main;parent;child
main;parent
main;parent
main;[unknown];child
main;parent;[unknown];sibling
main;parent
main;parent;child'

@test "a precise sample gets its own callers, and none is made up" {
	mount_samples skid
	configure enable=1
	assert_eq "$(stacks)" "$EXPECTED"
}

@test "the same with frame pointers, from which any pc leads to the root" {
	mount_samples skid-fp
	configure enable=1
	assert_eq "$(stacks)" "$EXPECTED"
}

@test "such stacks come through the perf format unchanged" {
	mount_samples skid
	configure buffer_format=perf enable=1
	cat "$MNT/buffer" >again
	unmount_fs
	mount_fs "replay=$WORK/again"
	configure backtrace_depth=64 enable=1
	assert_eq "$(stacks)" "$EXPECTED"
}

@test "the mark of an unknown caller keeps within backtrace_depth" {
	mount_samples skid
	configure backtrace_depth=1 enable=1
	assert_eq "$(stacks | sed -n 4p)" "stack=[cut];[unknown];child"
}
