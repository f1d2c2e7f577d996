# What the tests of notes share. Load it after helpers.

# noted TOPIC PART [FILE]: the heaviest note on the topic in `top`, or in FILE, has PART.
noted() {
	local report

	report=$(<"${3:-$MNT/profile/top}")
	assert_contains "$(grep -m 1 "^# $1: " <<<"$report")" "$2" || fail "$(grep '^#' <<<"$report")"
}

# not_noted PATTERN [FILE]: no note matches the extended regular expression.
not_noted() {
	local report

	report=$(<"${2:-$MNT/profile/top}")
	! grep -E "^#.*($1)" <<<"$report" >&2 || fail "a note has: $1"
}

# remount [PREFIX...]: a new daemon, run through the prefix, with a clock on user mode and stacks.
remount() {
	[[ -z ${DAEMON-} ]] || unmount_fs
	# shellcheck disable=SC2034 # mount_fs reads it
	MOUNT_WITH=("$@")
	mount_fs
	counter 0 cpu-clock 400000
	configure backtrace_depth=1024 0/kernel=0
}

# without CAPABILITY...: sets WITHOUT to a prefix that drops them for good.
without() {
	local list

	list=$(printf ',-%s' "$@")
	# shellcheck disable=SC2034 # the tests use it
	WITHOUT=(setpriv "--bounding-set=${list#,}" "--inh-caps=${list#,}")
}
