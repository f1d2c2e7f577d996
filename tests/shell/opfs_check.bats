# opfs check. tests/shell/slow/arm64.bats runs it on a PMU.
load helpers

@test "check passes here, with exact counts" {
	need_root
	run -0 "$OPFS" check
	assert_contains "$output" "ok    software events  98 of 98 page faults"
	assert_contains "$output" "ok    tracepoints      100 filtered calls with their path: 100 counted"
	assert_eq "$(grep -c '^ok' <<<"$output")" "$(grep -vc '^opfs \|^no .*\(hardware\|branch\|precise\)' <<<"$output")"
}

@test "check fails when counts are falsified" {
	need_root
	ASAN_OPTIONS+=:verify_asan_link_order=0
	LD_PRELOAD=$WORKLOADS/libmiscount.so run -1 "$OPFS" check
	assert_contains "$output" "WRONG breakpoints      100 writes: 10"
	assert_contains "$output" "WRONG software events  98 of 98 page faults sampled"
}

@test "check gives the cause and the way out of what is not permitted" {
	need_root
	run -1 "$WORKLOADS/noperf" "$OPFS" check
	grep -E '^no +cpu-clock +.*perf_event.*; ' <<<"$output"
}
