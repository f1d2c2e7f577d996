# opfs push against a server that fails in every way, and its metrics in a real Prometheus.
load ../helpers
load ../push_helpers

certificate() {
	need_command openssl
	openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -days 1 -subj "/CN=$1" \
		-addext "subjectAltName=IP:$2" -keyout "$1.key" -out "$1.crt" 2>/dev/null
}

at_least() {
	[[ -s push.prom ]] && (($("${@:2}") >= $1))
}

@test "a server that is down, then busy, gets everything once it recovers" {
	touch down
	start_mock 503 429
	start_push "$URL"
	wait_for at_least 1 metric push_retries_total
	rm down
	wait_for answered 200 1
	finish_push 0
	nothing_missed_or_repeated
	assert_eq "$(head -n 3 requests | cut -f 6 | uniq | wc -l)" 1
	grep -q "HTTP 503: the mock's reason" log
	# The pauses grow.
	awk '/trying again/ { pause[n++] = $(NF - 1) } END { exit !(n >= 3 && pause[n - 1] > pause[0]) }' log
}

@test "Retry-After is obeyed" {
	start_mock 429
	start_push "$URL"
	wait_for grep -q 'HTTP 429.*trying again in 1.0 s' log
	finish_push 0
}

@test "a profile that is refused time after time is given up, and the next ones go" {
	start_mock 429 429 429 500 500 500 429
	start_push "$URL" -i 1
	wait_for answered 200 2
	finish_push 1
	assert_eq "$(fate rejected) $(fate dropped) $(metric push_retries_total)" "1 0 6"
	assert_eq "$(head -n 8 requests | cut -f 6 | uniq -c | awk '{ print $1 }' | xargs)" "7 1"
	assert_eq "$(($(stored_samples .) + $(head -n 1 requests | cut -f 5)))" "$(metric events_total)"
	grep -q "is rejected: 7 tries failed: HTTP 429" log
}

@test "a part that fails is sent again alone, and one that is rejected costs only itself" {
	start_mock 200 503 422
	push_command --call-graph fp -i 1000 -- "$WORKLOADS/faulter" 36000 18000 36000
	finish_push 1
	assert_eq "$(cut -f 1 requests | xargs)" "200 503 422 200"
	assert_eq "$(($(stored_samples .) + $(grep ^422 requests | cut -f 5)))" "$(metric events_total)"
	grep -q "is rejected: HTTP 422: .*; 2 of its 3 parts were stored" log
	assert_eq "$(fate sent) $(fate rejected)" "0 1"
}

@test "a full queue drops the oldest, and counts it" {
	touch down
	start_mock
	start_push "$URL" --queue 3
	wait_for at_least 2 fate dropped
	assert_eq "$(metric push_queued_profiles)" 3
	# Once the server is up, the oldest may be on its way while a later one is dropped.
	local last_dropped
	last_dropped=$(sed -nE 's/.* from (....)(..)(..)T(..)(..)(..)(.*) is dropped.*/\1-\2-\3T\4:\5:\6\7/p' log | tail -n 1)
	rm down
	wait_for answered 200 1
	finish_push 1
	assert_eq "$(grep -c 'is dropped: the queue is full' log)" "$(fate dropped)"
	assert_eq "$(grep -c ^200 requests)" "$(fate sent)"
	assert_between "$(head -n 1 requests | cut -f 6)" "$(date -d "$last_dropped" +%s%N)" 1e19
}

@test "what got no answer is not sent again, and what is rejected holds nothing up" {
	start_mock hang close 422
	start_push "$URL" --timeout 2
	wait_for answered 200 1
	finish_push 1
	assert_eq "$(fate unconfirmed) $(fate rejected) $(fate dropped)" "2 1 0"
	assert_eq "$(cut -f 6 requests | sort | uniq -d)" ""
	assert_eq "$(awk -F '\t' '{ sum += $5 } END { print sum }' requests)" "$(metric events_total)"
	grep -q 'timed out' log
}

@test "--resend sends it again" {
	start_mock close
	start_push "$URL" --resend
	wait_for answered 200 1
	finish_push 0
	nothing_missed_or_repeated
}

@test "the end waits for one time-out at most, and counts what is left" {
	touch down
	start_mock
	start_push "$URL" --timeout 0.3
	wait_for at_least 2 metric push_queued_profiles
	finish_push 1
	assert_between "$(fate dropped)" 3 120
	assert_eq "$(fate sent) $(metric push_queued_profiles)" "0 0"
}

@test "a renewed token is taken up, and no answer puts one in the log" {
	echo 401 >answer
	echo sesame-old >token
	start_mock echo
	start_push "$URL" --token-file token
	wait_for answered 401 1
	echo sesame-new >token
	rm answer
	wait_for answered 200 1
	finish_push 0
	nothing_missed_or_repeated
	assert_eq "$(tail -n 1 requests | cut -f 7)" "Bearer sesame-new"
	run -1 grep sesame log
}

@test "TLS: only a trusted server with the right name gets anything" {
	certificate server 127.0.0.1
	certificate client 127.0.0.1
	start_mock --tls server.crt server.key --client-ca client.crt
	local once=("$OPFS" push -p $$ -d 0.01 --cert client.crt --key client.key)
	run -1 "${once[@]}" --timeout 3 "${URL/http/https}"
	assert_contains "$output" "certificate"
	run -1 "${once[@]}" --timeout 3 --ca-file server.crt "https://localhost:$(<port)"
	assert_contains "$output" "host name"
	[[ ! -s requests ]]
	"${once[@]}" --ca-file server.crt "${URL/http/https}"
	answered 200 1
}

@test "a full disk and a daemon that dies are counted" {
	mkdir out
	mount -t tmpfs -o size=4k none out
	start_push out
	wait_for grep -q 'is dropped: cannot write .*No space left' log
	kill -KILL "$(pgrep -P "$PUSH")"
	wait_for has_ended "$PUSH"
	finish_push 1
	grep -q 'daemon has ended' log
	assert_eq "$(fate sent)" "$(find out -type f | wc -l)"
}

free_port() {
	python3 -c 'import socket; s = socket.socket(); s.bind(("127.0.0.1", 0)); print(s.getsockname()[1])'
}

# answers ADDRESS QUERY VALUE
answers() {
	promtool query instant "http://$1" "$2" 2>&1 | grep -q "=> $3 @"
}

@test "Prometheus scrapes the metrics through node_exporter, and answers with the right count" {
	need_command prometheus
	need_command prometheus-node-exporter
	local exporter server
	exporter=127.0.0.1:$(free_port) server=127.0.0.1:$(free_port)
	unset http_proxy HTTP_PROXY
	mkdir text
	spawn prometheus-node-exporter --web.listen-address="$exporter" --collector.disable-defaults \
		--collector.textfile --collector.textfile.directory=text 2>exporter.log
	echo "scrape_configs: [{job_name: node, scrape_interval: 1s, static_configs: [{targets: ['$exporter']}]}]" >config
	spawn prometheus --config.file=config --storage.tsdb.path=data --web.listen-address="$server" 2>server.log

	spawn_held "$WORKLOADS/writer" 4 12000
	local writer=$PID
	spawn "$OPFS" push -p "$writer" -e "$(writer_event)" -c 100 \
		--set start_on_exec=1 -i 1000 --metrics text/oprofilefs.prom out 2>log
	wait_for grep -q profiling log
	release "$writer"
	reap "$writer"
	reap "$PID"
	promtool check metrics <text/oprofilefs.prom
	WAIT_LIMIT=60 wait_for answers "$server" 'oprofilefs_events_total{counter="0"}' 12000
	answers "$server" 'oprofilefs_push_profiles_total{result="sent"}' 1
	answers "$server" node_textfile_scrape_error 0
}
