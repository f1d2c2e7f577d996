# The reports in the tools that they are made for: Chromium, pprof and promtool.
load ../helpers
load ../report_helpers

setup() {
	common_setup
	mount_fs
	export HOME=$WORK
}

browse() {
	need_command chromium
	cat "$MNT/profile/flamegraph.svg" >graph.svg
	python3 "$BATS_TEST_DIRNAME/browser.py" graph.svg "$@" >seen
	mapfile -t SEEN <seen
}

pprof() {
	go tool pprof -symbolize=none "$@" "$MNT/profile/pprof"
}

@test "the flame graph zooms, searches and tells what is under the pointer" {
	need_command chromium
	split_run 500
	browse width hot hover warm text details click warm width warm press reset width warm \
		key / type '^(hot|cold)$' text matched count '[fill="#e879f9"]' key Escape text matched
	assert_share hot "${SEEN[0]}" 60 2
	assert_contains "${SEEN[1]}" "warm in split ("
	assert_eq "${SEEN[2]}" 100.00
	assert_share warm "${SEEN[3]}" 30 2
	assert_within "${SEEN[4]//[^0-9.]/}" \
		"$(total_share "$MNT/profile/top" hot) + $(total_share "$MNT/profile/top" cold)" 0.02
	assert_eq "${SEEN[5]}/${SEEN[6]}" 2/
}

@test "at 100,000 stacks it draws little, searches everything and zooms to one sample" {
	need_command chromium
	counter 0 page-faults 1
	configure backtrace_depth=32 backtrace_mode=fp buffer_size=0 cpu_buffer_size=101000 inline_frames=0
	profile "$WORKLOADS/faulter" 100000 0 100000
	assert_eq "$(grep -c ';touch 1$' "$MNT/profile/folded")" 100000
	browse count '#boxes g' press search type touch text matched \
		click north click 'narrower frames' hover touch text details
	assert_between "${SEEN[0]}" 100 6000
	assert_eq "${SEEN[1]}" "Matched: $(printf %.2f "$(self_share touch)")%"
	assert_contains "${SEEN[2]}" "touch in faulter (1 sample,"
}

@test "odd names are text in the browser and in pprof" {
	local name part=0

	need_command go
	odd_run
	browse hover '\x01<&"' text details press search type '<&"' text matched
	assert_contains "${SEEN[0]}" '\x01<&" in odd ('
	assert_near "${SEEN[1]//[^0-9.]/}" 100 5
	pprof -tags >tags
	for name in 'a b' 'x;y' '[z]' 'new\nline\x1b[2J' 'fourteen-bytes\xe2'; do
		assert_share $((part++)) "$(grep -F ": $name" tags | sed 's/.*( *\([0-9.]*\)%).*/\1/')" 20 2
	done
}

@test "go tool pprof shows top's shares, with build ids, time and labels" {
	need_command go
	split_run 500
	pprof -top -nodefraction=0 >listing
	awk '$2 ~ /%$/ { print $2, $5, $6 }' listing >shares
	is_split total_share shares
	for function in hot warm cold; do
		assert_within "$(self_share "$function" shares)" "$(self_share "$function")" 0.06
	done
	id=$(readelf -n "$WORKLOADS/split" | awk '/Build ID/ { print $3 }')
	assert_eq "$(head -n 2 listing | xargs)" "File: split Build ID: $id"
	assert_contains "$(<listing)" "Type: cpu"
	assert_contains "$(<listing)" "Duration: "
	assert_contains "$(grep '^Time: ' listing)" "$(date +%Y)"
	pprof -raw >raw
	assert_contains "$(<raw)" "samples/count cpu/nanoseconds"
	assert_contains "$(<raw)" "process:[split]"
	assert_contains "$(<raw)" "pid:[$PID]"
	assert_contains "$(<raw)" "cgroup:[/"
}

@test "go tool pprof opens an empty profile, and shows why it is empty" {
	need_command go
	assert_contains "$(pprof -comments)" "Empty: there has been no run"
}

@test "metrics passes promtool before, during and after a run" {
	need_command promtool
	promtool check metrics <"$MNT/metrics"
	counter 0 cpu-clock
	counter 1 page-faults 0
	counter 2 page-faults 1
	configure "pids=$$" enable=1
	promtool check metrics <"$MNT/metrics"
	configure enable=0
	promtool check metrics <"$MNT/metrics"
	assert_contains "$(get metrics)" \
		"oprofilefs_events_total{counter=\"1\",event=\"page-faults\",mode=\"all\"} $(get 1/value)"
}
