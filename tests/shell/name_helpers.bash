# For the tests of names. Each piece of work in them takes 100 ms, or about 100 samples.

setup() {
	common_setup
	mount_fs
	counter 0 cpu-clock 999hz
}

# count_samples COMM IMAGE SYMBOL: each is a regular expression for the whole field.
count_samples() {
	COMM="^($1)\$" IMAGE="^($2)\$" SYMBOL="^($3)\$" awk -F '\t' '
		!/^#/ && $8 ~ ENVIRON["COMM"] && $9 ~ ENVIRON["IMAGE"] && $10 ~ ENVIRON["SYMBOL"] { n++ }
		END { print n + 0 }' "$MNT/snapshot"
}

show_samples() {
	cut -f 8-10 "$MNT/snapshot" | sort | uniq -c | sort -rn | head -20 >&2
	grep '^#' "$MNT/profile/top" >&2
}

has_run() {
	(($(count_samples "$@") >= 50))
}

# ran COMM IMAGE SYMBOL: a piece of work's samples have these names.
ran() {
	has_run "$@" || { show_samples && fail "too few samples of: $*"; }
}

never_ran() {
	(($(count_samples "$@") == 0)) || { show_samples && fail "samples of: $*"; }
}

# spawn_ready COMMAND...: starts a workload that pauses, and waits until it has. Sets PID.
spawn_ready() {
	spawn "$@" >"$WORK/ready"
	wait_for test -s "$WORK/ready"
}

# finish_paused PID: lets it go on, and ends the run when it has exited.
finish_paused() {
	kill -USR1 "$1"
	reap "$1"
	configure enable=0
}

# profile_paused PID: a run over the rest of its life.
profile_paused() {
	configure "pids=$1" enable=1
	finish_paused "$1"
}

# make_root DIRECTORY: a root in which the workloads run.
make_root() {
	local library

	mkdir -p "$1/tmp"
	for library in $(ldd "$WORKLOADS/loader" | grep -o '/[^ ]*'); do
		install -D "$library" "$1$library"
	done
}

# is_pinned PATH: the daemon holds the file open.
is_pinned() {
	[[ $(readlink "/proc/$DAEMON"/fd/* 2>/dev/null) == *"$1"* ]]
}
