# A machine of its own for `opfs legacy`, whose paths are fixed: private mount and pid namespaces,
# with an empty /dev, /root, /run, /tmp and /var/lib. Load it after helpers.

# The first process of that machine. Its arguments are directories to keep in sight.
sandbox_init() {
	local dir fd kept=()

	set -e
	for dir; do
		exec {fd}<"$dir"
		kept+=("$fd")
	done
	for dir in /root /run /tmp /var/lib /dev; do
		mount -t tmpfs -o mode=755 none "$dir"
	done
	mknod -m 666 /dev/null c 1 3
	mknod -m 666 /dev/zero c 1 5
	mknod -m 666 /dev/fuse c 10 229
	for fd in "${kept[@]}"; do
		mkdir -p "$1"
		mount --bind --no-canonicalize "/proc/self/fd/$fd" "$1"
		shift
	done
	: >sandbox.ready
	# Waiting also reaps the daemons.
	sleep infinity &
	wait
}

# make_sandbox [DIRECTORY...]: sets MNT to its /dev/oprofile. The teardown ends all that is in it.
make_sandbox() {
	need_root
	spawn unshare --mount --pid --fork --mount-proc --kill-child \
		bash -c "$(declare -f sandbox_init); sandbox_init \"\$@\"" init \
		"$ROOT" "$BUILD" "$WORKLOADS" "$WORK" "$@"
	SANDBOX=$PID
	wait_for test -e sandbox.ready
	# shellcheck disable=SC2034 # the helpers use it
	MNT=/proc/$SANDBOX/root/dev/oprofile
}

inside() {
	nsenter "--mount=/proc/$SANDBOX/ns/mnt" "--pid=/proc/$SANDBOX/ns/pid_for_children" \
		"--wdns=$WORK" -- "$@" 3>&-
}

legacy() {
	inside "$OPFS" legacy "$@"
}

mounts_in_sandbox() {
	awk '$2 == "/dev/oprofile" { mounts++ } END { print mounts + 0 }' "/proc/$SANDBOX/mounts"
}

# kernel_address SYMBOL: in hex, without 0x.
kernel_address() {
	awk -v name="$1" '$3 == name { print $1; exit }' /proc/kallsyms
}

need_kernel_symbols() {
	[[ $(kernel_address _stext) == *[1-9a-f]* ]] || skip "needs the addresses in /proc/kallsyms"
}
