# A run of real length.
load ../helpers
load ../view_helpers

@test "a spike of 200 ms in a minute is found from timeline alone" {
	"$OPFS" run -q -e cpu-clock -o run.pb.gz -o timeline.txt --report timeline -- "$WORKLOADS/phases" spike 60
	assert_between "$(grep -vc '^#' timeline.txt)" 500 1000
	read -r seconds _ _ _ _ function < <(grep -v '^#' timeline.txt | sort -k 3,3gr)
	assert_eq "$function" spike
	assert_between "$seconds" 29.9 35
	"$OPFS" report --only "time=$(peak_of timeline.txt)" run.pb.gz >peak
	assert_between "$(self_share spike peak)" 85 100
	echo "# $(grep Peak timeline.txt)" >&3
}
