# mount.oprofilefs, through mount(8) and the fstab line of the manual.
load helpers

setup() {
	common_setup
	need_root
	mkdir sbin
	ln -s "$BUILD/cli/mount.oprofilefs" sbin
	mount -t overlay -o "lowerdir=$WORK/sbin:$(realpath /sbin)" none /sbin
}

@test "the manual's fstab line mounts once, with our options, and umount ends the daemon" {
	echo backtrace_depth=7 >conf
	grep '^oprofilefs /dev/oprofile oprofilefs' "$ROOT/docs/install.md" |
		sed "s|/dev/oprofile|$MNT|; s|/etc/oprofilefs.conf|$WORK/conf|" >fstab
	mount --fstab fstab --all 3>&-
	mount --fstab fstab --all 3>&-
	local daemon
	daemon=$(pgrep -f -- "oprofilefs .*$MNT\$")
	SPAWNED+=("$daemon")
	assert_eq "$(grep -c " $MNT " /proc/self/mountinfo)" 1
	holds backtrace_depth 7
	umount "$MNT"
	wait_for has_ended "$daemon"
}

@test "a bad option fails the mount with its cause" {
	run -32 mount -t oprofilefs -o noatime,bogus none "$MNT"
	assert_contains "$output" bogus
	run -1 mount -t oprofilefs -o ro none "$MNT"
	assert_contains "$output" "use rw"
	mount -f -t oprofilefs none "$MNT"
	run -1 grep " $MNT " /proc/self/mountinfo
}
