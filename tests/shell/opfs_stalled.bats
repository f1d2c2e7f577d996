# opfs ends when it is told to, though the daemon has stopped answering.
load helpers
load push_helpers

teardown() {
	[[ -z ${STOPPED-} ]] || kill -CONT "$STOPPED" 2>/dev/null || true
	common_teardown
}

# stop PID
stop() {
	STOPPED=$1
	stop_process "$1"
}

private_daemon() {
	pgrep -x -P "$1" oprofilefs
}

# is_waiting PID: it sleeps in poll, so the daemon holds no request of it: no signal ends that wait.
is_waiting() {
	[[ $(readlink "/proc/$1"/fd/* 2>/dev/null) == */buffer* && $(<"/proc/$1/wchan") == *poll* ]]
}

# stops_idle PID...: stops the daemon, unless one of these has a request on its way just then.
stops_idle() {
	local pid

	stop "$DAEMON"
	for pid; do
		if ! is_waiting "$pid"; then
			kill -CONT "$DAEMON"
			return 1
		fi
	done
}

# term_ends PID STATUS
term_ends() {
	local status=0

	kill -TERM "$1"
	wait_for has_ended "$1"
	reap "$1" || status=$?
	cat log
	assert_eq "$status" "$2"
	grep -q 'has not answered for 5 s' log
}

@test "run passes TERM on, kills its own daemon and ends" {
	spawn "$OPFS" run -o out.tsv -- sh -c 'echo $$ >pid; exec sleep 1000' 2>log
	wait_for test -s pid
	stop "$(private_daemon "$PID")"
	term_ends "$PID" 125
	has_ended "$STOPPED"
	has_ended "$(<pid)"
}

@test "push kills its own daemon, and still sends what it has queued" {
	touch down
	start_mock
	start_push "$URL"
	wait_for grep -q '[2-9] queued' log
	stop "$(private_daemon "$PUSH")"
	rm down
	term_ends "$PUSH" 1
	has_ended "$STOPPED"
	assert_between "$(fate sent)" 2 120
	assert_eq "$(grep -c ^200 requests)" "$(fate sent)"
}

@test "run and push leave another's daemon alone, and their instances go when it wakes" {
	local runner pusher

	mount_fs
	spawn "$OPFS" run --mount "$MNT" -o out.tsv -- sh -c 'echo $$ >pid; exec sleep 1000' 2>log
	runner=$PID
	spawn "$OPFS" push --mount "$MNT" -p $$ -i 1000 out 2>push.log
	pusher=$PID
	wait_for test -s pid
	wait_for stops_idle "$runner" "$pusher"
	kill -TERM "$pusher"
	term_ends "$runner" 125
	has_ended "$(<pid)"
	mv push.log log
	wait_for has_ended "$pusher"
	reap "$pusher" || assert_eq $? 1
	grep -q 'has not answered' log
	kill -CONT "$DAEMON"
	wait_for no_instances
}

@test "a daemon that is silent from the start does not hold run, and the command never starts" {
	mount_fs
	stop "$DAEMON"
	spawn "$OPFS" run --mount "$MNT" -- touch ran 2>log
	wait_for grep -q '^Threads:.2' "/proc/$PID/status"
	term_ends "$PID" 125
	[[ ! -e ran ]]
}

@test "a command that outlasts TERM by far still gets its profile" {
	spawn "$OPFS" run -o out.folded -- \
		bash -c 'trap "sleep 6; exit 7" TERM; touch started; while :; do sleep 0.05; done' 2>log
	wait_for test -e started
	kill -TERM "$PID"
	reap "$PID" || assert_eq $? 7
	[[ -e out.folded ]]
}
