# A mount that fails says what it lacks, and works once it has that.

load helpers
load note_helpers

setup() {
	common_setup
	need_command fusermount3
	allow_user_mounts
	install -d -o "$NOBODY" "$MNT" scratch
	export TMPDIR=$WORK/scratch
}

# fails_for PART [PREFIX...]: both the daemon and a private mount give this cause.
fails_for() {
	run ! timeout 10 "${@:2}" "$OPROFILEFS" -f "$MNT"
	assert_contains "$output" "$1"
	run ! timeout 10 "${@:2}" "$OPFS" stat -e task-clock -- /bin/true
	assert_contains "$output" "$1"
}

# mounts [PREFIX...]
mounts() {
	# shellcheck disable=SC2034 # mount_fs reads it
	MOUNT_WITH=("$@")
	mount_fs
	assert_eq "$("$@" /bin/cat "$MNT/enable")" 0
}

@test "root without CAP_SYS_ADMIN" {
	chown 0 "$MNT" scratch
	without sys_admin
	fails_for "mounting takes CAP_SYS_ADMIN, which was dropped" "${WITHOUT[@]}"
	mounts setpriv --bounding-set=-all,+sys_admin
}

@test "a user without CAP_SYS_ADMIN in the bounding set" {
	fails_for "mounting takes CAP_SYS_ADMIN, which was dropped" "${AS_USER[@]}" --bounding-set=-sys_admin
	mounts "${AS_USER[@]}"
}

@test "a user under no_new_privs" {
	fails_for "no_new_privs is set, so fusermount3 cannot become root" "${AS_USER[@]}" --no-new-privs
	mounts "${AS_USER[@]}"
}

@test "a /dev/fuse that is closed to the user, or missing" {
	chmod 600 /dev/fuse
	fails_for "this user may not open /dev/fuse" "${AS_USER[@]}"
	chmod 666 /dev/fuse
	fails_for "there is no /dev/fuse" unshare --mount sh -c \
		'mount -t tmpfs none /dev && mknod -m 666 /dev/null c 1 3 && exec "$@"' sh
	mounts "${AS_USER[@]}"
}

@test "a fusermount3 that is not setuid, or missing" {
	local program

	program=$(realpath "$(command -v fusermount3)")
	install -m 755 "$program" plain
	mount --bind plain "$program"
	fails_for "fusermount3 is not setuid root" "${AS_USER[@]}"
	chmod 644 plain
	fails_for "which is not in PATH; install fuse3" "${AS_USER[@]}"
	umount --lazy "$program"
	mounts "${AS_USER[@]}"
}

@test "a directory that is not the user's" {
	chown 0 "$MNT"
	run ! "${AS_USER[@]}" "$OPROFILEFS" -f "$MNT"
	assert_contains "$output" "may not write to the directory; mount on one of your own"
	chown "$NOBODY" "$MNT"
	mounts "${AS_USER[@]}"
}
