# Other readers of perf's formats: a perf with larger attributes than Debian's, and samply.
export TEST_TIMEOUT=900
load ../helpers
load ../conda_helpers

setup() {
	common_setup
	need_root
	"$OPFS" run -q -e cpu-clock -o run.data -o run.tsv -- "$WORKLOADS/split" 200
}

@test "perf 6.3 reads the file and the stream, with two events" {
	conda_prefix linux-perf=6.3
	export HOME=$WORK DEBUGINFOD_URLS=
	assert_eq "$("$CONDA/bin/perf" script -i run.data -G -F ip,sym | grep -cw hot)" \
		"$(cut -f 10 run.tsv | grep -cx hot)"
	"$CONDA/bin/perf" diff run.data run.data | grep -qw hot
	mount_fs
	counter 0 cpu-clock
	counter 1 page-faults 1
	configure buffer_format=perf
	profile "$WORKLOADS/split" 50
	"$CONDA/bin/perf" script -i - -F event <"$MNT/buffer" >events
	assert_eq "$(sort -u events | xargs)" "cpu-clock: page-faults:"
	assert_eq "$(wc -l <events)" "$(get stats/sample_delivered)"
}

@test "samply imports every sample, with the program's build id" {
	conda_prefix samply
	HOME=$WORK "$CONDA/bin/samply" import --save-only -o profile.json run.data
	assert_eq "$(python3 -c 'import json
print(sum(thread["samples"]["length"] for thread in json.load(open("profile.json"))["threads"]))')" \
		"$(grep -vc '^#' run.tsv)"
	grep -q "$(readelf -n "$WORKLOADS/split" | awk '/Build ID/ { print $3 }')" profile.json
}
