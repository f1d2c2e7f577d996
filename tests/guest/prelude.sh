# shellcheck shell=sh
# What the guests' scripts share. They run in /dev/oprofile, and stop at the first failure.
trap '[ $? = 0 ] || cat error' EXIT

# say NAME VALUE...: a result for the host to judge.
say() {
	echo "@ $*"
}

# show NAME FILE: a result of many lines.
show() {
	sed "s/^/@ $1 /" "$2"
}

# counter N EVENT COUNT
counter() {
	echo "$2" >"$1/event"
	echo "$3" >"$1/count"
	echo 1 >"$1/enabled"
}

# profile COMMAND...: one run over the command, from its exec.
profile() {
	mkfifo /tmp/gate
	(read -r _ </tmp/gate && exec "$@") &
	echo $! >pids
	echo 1 >start_on_exec
	echo 1 >enable
	echo >/tmp/gate
	wait $!
	echo 0 >enable
	rm /tmp/gate
}

# tally COLUMN VALUE: how many of the buffered samples have it.
tally() {
	awk -F '\t' -v column="$1" -v value="$2" '!/^#/ && $column == value { n++ }
		END { print n + 0 }' snapshot
}

# total NAME: the sum of stats/cpu*/NAME.
total() {
	awk '{ sum += $1 } END { print sum }' stats/cpu[0-9]*/"$1"
}
