# What the tests of attaching to threads share.
# shellcheck disable=SC2034 # mount_fs reads MOUNT_WITH

RUN_AS=()

# start_watched WORKLOAD ARGUMENT...: sets EVENT to a breakpoint on its variable. Its tasks write
# that once `go` is called, and what they print is then in the file `printed`.
start_watched() {
	local address

	rm -f input output
	mkfifo -m 666 input output
	# shellcheck disable=SC2016 # for the inner shell
	spawn "${RUN_AS[@]}" sh -c 'exec "$@" <input >output' - "$WORKLOADS/$1" "${@:2}"
	exec {INPUT}>input {OUTPUT}<output
	read -r address <&"$OUTPUT"
	EVENT=mem:$address:w
}

go() {
	exec {INPUT}>&-
	cat <&"$OUTPUT" >printed
	exec {OUTPUT}<&-
	reap "$PID"
}

has_threads() {
	(($(awk '$1 == "Threads:" { print $2 }' "/proc/$PID/status") >= $1))
}

holds_no_events() {
	[[ -z $(open_events) ]] && ! grep -sqx fd-table "/proc/$DAEMON"/task/*/comm
}

# counts_crowd THREADS LIMIT: samples and counts them, with that limit on descriptors, hard and soft.
counts_crowd() {
	MOUNT_WITH=(prlimit "--nofile=$2:$2")
	mount_fs
	start_watched crowd "$1" 4
	WAIT_LIMIT=90 wait_for has_threads $(($1 + 1))
	counter 0 "$EVENT" 1
	counter 1 "$EVENT" 0
	counter 2 cpu-clock
	configure "pids=$PID" enable=1
	# Half of the daemon's own table is left for other uses.
	assert_between "$(open_events | wc -l)" 1 "$2 / 2 + 8 * $(nproc --all)"
	go
	samples | awk -F '\t' '$3 == 0 { print $5 }' | sort | uniq -c | awk '{ print $1 }' >writes
	assert_eq "$(sort writes | uniq -c | xargs)" "$1 4"
	assert_eq "$(get 0/value) $(get 1/value)" "$((4 * $1)) $((4 * $1))"
	holds enable 0
	wait_for holds_no_events
}
