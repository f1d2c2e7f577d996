# opfs push when all goes well. slow/opfs_push.bats has the failures.
load helpers
load push_helpers

@test "every sample reaches the server once, with labels and the token" {
	start_mock
	printf 'sesame\r\n' >token
	start_push "$URL" --name shop --label env=test --token-file token --tenant team-a
	wait_for answered 200 3
	finish_push 0
	nothing_missed_or_repeated
	assert_eq "$(cut -f 2,7,8 requests | sort -u)" "shop{host=$HOSTNAME,env=test}"$'\tBearer sesame\tteam-a'
	assert_between "$(head -n 1 requests | cut -f 3)" "$EPOCHSECONDS - 100" "$EPOCHSECONDS"
	run -1 grep sesame log push.prom
}

@test "SIGTERM sends the last interval, and a cgroup is a label" {
	start_mock
	make_cgroup
	spawn in_cgroup "$CGROUP" "$WORKLOADS/split" 60000
	OPFS_TOKEN=sesame spawn "$OPFS" push --cgroup "$CGROUP_PATH" --user me -i 1000 "$URL/" 2>log
	wait_for grep -q profiling log
	run -1 grep -a sesame "/proc/$(pgrep -P "$PID")/environ"
	kill -TERM "$PID"
	reap "$PID"
	assert_eq "$(cut -f 1,2,7 requests)" \
		$'200\t'"oprofilefs{host=$HOSTNAME,cgroup=$CGROUP_PATH}"$'\t'"Basic $(printf me:sesame | base64)"
}

@test "events never share a sample type, and the first keeps its own" {
	local type

	start_mock
	spawn_held "$WORKLOADS/faulter" 1 2000 10
	push_process "$PID" -e page-faults:u,page-faults:k "$URL"
	wait_for grep -q profiling log
	release "$TARGET"
	wait_for has_ended "$TARGET"
	finish_push 0
	assert_eq "$(cut -f 9 requests | sort -u | xargs)" "page_faults page_faults_1 page_faults_2"
	for type in page_faults_{1,2}; do
		assert_eq "$(awk -F '\t' -v type="$type" '$9 == type { sum += $5 } END { print sum }' requests)" \
			"$(metric "events_total{counter=\"${type##*_}\"")"
	done
	: >requests
	"$OPFS" push -p $$ -d 0.1 -e cpu-clock,faults,task-clock "$URL"
	assert_eq "$(cut -f 9 requests | xargs)" "cpu faults cpu_2"
}

@test "the manual's pattern takes the files of one event" {
	local ending

	ending=$(sed -n 's/^opfs report .*T12\([^ ]*\) .*/\1/p' "$ROOT/docs/fleet.md")
	"$OPFS" push -p $$ -d 0.1 -e cpu-clock,wall out
	# shellcheck disable=SC2086 # a pattern
	assert_contains "$("$OPFS" report out/oprofilefs-$ending)" cpu-clock
}

@test "a directory gets every sample once" {
	start_push out
	wait_for compgen -G 'out/*.pb.gz'
	sleep 0.2
	finish_push 0
	assert_eq "$(python3 "$ROOT/tests/shell/pprof_reader.py" count out/*)" "$(metric events_total)"
	assert_eq "$(find out -type f | wc -l)" "$(fate sent)"
}

@test "a directory keeps the newest intervals, and all that is not ours" {
	mkdir out
	touch out/oprofilefs-{20200101T000000.000Z,notes}.pb.gz out/other-20200101T000000.000Z.pb.gz
	"$OPFS" push -p $$ -d 0.35 -i 0.1 --keep 1 out
	assert_eq "$(find out -type f | wc -l)" 3
	[[ -e out/oprofilefs-notes.pb.gz && -e out/other-20200101T000000.000Z.pb.gz ]]
	[[ ! -e out/oprofilefs-20200101T000000.000Z.pb.gz ]]
}

@test "a run of whole intervals has no further one" {
	"$OPFS" push -p $$ -d 0.6 -i 0.3 out
	assert_between "$(find out -type f | wc -l)" 1 2
}

@test "a secret on the command line is refused, and not repeated" {
	start_mock
	for secret in "${URL/\/\//\/\/me:sesame@}" "$URL/?token=sesame" "$URL --token sesame" \
		"$URL --token=sesame" "$URL --password=sesame" "$URL --user me:sesame" "$URL --token-file sesame"; do
		# shellcheck disable=SC2086
		run ! "$OPFS" push -d 0.1 $secret
		[[ $output == opfs:* && $output != *sesame* ]]
	done
	run -2 "$OPFS" push "${URL#http://}"
	[[ ! -s requests ]]
}
