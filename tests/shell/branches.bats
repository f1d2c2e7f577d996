# Branch stacks: those of recordings beside perf's view of them, and live ones from a stand-in.
load helpers
load driver_helpers

# Each prints a line a sample: its branches as FROM/TO/P, joined by commas.
perf_branches() {
	perf script -G -F brstack -i "$1" 2>/dev/null |
		sed -E 's|(/[PM-])/[^ ]*|\1|g; s/^ +| +$//g; s/ +/,/g'
}

our_branches() {
	awk '!/^#/ { print match($0, /\tbranches=[^\t]*/) ? substr($0, RSTART + 10, RLENGTH - 10) : "" }' \
		"$MNT/snapshot"
}

# Each prints how often a branch was taken and mispredicted, for the branches between two files.
perf_ranking() {
	perf report -b -n --stdio -t , -w 8,8,200,200,8 --sort dso_from,dso_to,mispredict -i "$1" 2>/dev/null |
		awk -F ' *, *' '!/^#/ && NF && $3 !~ /^\[/ && $4 !~ /^\[/ {
			taken[$3 " " $4] += $2; missed[$3 " " $4] += $5 ~ /^Y/ ? $2 : 0
		} END { for (pair in taken) print pair, taken[pair], missed[pair] }' | sort
}

our_ranking() {
	awk '!/^#/ && $4 !~ /^\[/ && $5 !~ /^\[/ {
		sub(/\+0x.*/, "", $4); sub(/\+0x.*/, "", $5)
		taken[$4 " " $5] += $3; missed[$4 " " $5] += int($2 * $3 / 100 + 0.5)
	} END { for (pair in taken) print pair, taken[pair], missed[pair] }' "$1" | sort
}

@test "the branches of recordings are what perf script and perf report -b give, also once saved" {
	local file

	need_shared recordings
	need_command perf
	for file in "$SHARED"/recordings/perf.data.{branch-4.14,callgraph_and_branch-3.4}; do
		mount_fs "replay=$file"
		configure backtrace_depth=64 enable=1 enable=0
		assert_contains "$(get 0/branches)" any
		perf_branches "$file" | sort >theirs
		diff <(our_branches | sort) theirs
		assert_eq "$(column_sum "$MNT/profile/branches")" "$(tr , '\n' <theirs | grep -vc '^0x0/0x0/\|^$')"
		perf_ranking "$file" >ranking
		[[ -s ranking ]]
		diff <(our_ranking "$MNT/profile/branches") ranking
		configure buffer_format=perf
		get snapshot >again.data
		diff <(perf_branches again.data | sort) theirs
		diff <(perf_ranking again.data) ranking
		unmount_fs
	done
}

@test "branches takes perf's words, and is refused where there is no branch stack" {
	mount_fs pmu=skl
	configure 0/branches=any_ret,CALL,u
	assert_eq "$(get 0/branches)" call,return,u
	assert_contains "$(get 0/attr)" branch_sample_type=0x2021
	configure 0/branches=k
	assert_eq "$(get 0/branches)" any,k
	refused 0/branches calls "not a kind of branch"
	counter 0 cpu-clock
	refused enable 1 "cpu-clock has no branch stack"
	unmount_fs
	mount_fs pmu=amd64_fam17h_zen2
	configure 0/branches=any
	assert_contains "$(get 0/attr)" "keeps no branch stack"
	unmount_fs

	use_fake_driver
	add_pmu cpu 4 "${GENERIC[@]}"
	run -125 opfs run -b true
	assert_contains "$output" "may keep no branch stack"
}

# branch_row FUNCTIONS FILE: its share mispredicted, and how often it was taken.
branch_row() {
	grep -E " $1( |$)" "$2" | awk '{ print $2, $3 }'
}

@test "live branches have names, narrow with their samples, and are saved for perf" {
	need_command perf
	use_fake_driver FAKEPMU_BRANCHES=1
	add_pmu cpu 4 "${GENERIC[@]}"
	opfs run -q -j any,u -c 1 --depth 0 --report branches --only function=fault -o ours.txt \
		-- "$WORKLOADS/brancher"
	assert_eq "$(branch_row 'source brancher.c:[0-9]+ -> target' ours.txt)" "0.00% 100"
	assert_eq "$(grep '\[kernel\].* -> target' ours.txt | awk '{ print $2, $3 }')" "100.00% 100"
	opfs run -q -b -c 1 --depth 0 -o run.data -o run.pb.gz -- "$WORKLOADS/brancher"
	assert_eq "$(perf script -F brstacksym -i run.data | grep -c 'source+0x0/target+0x0/P')" 100
	"$OPFS" report --report branches run.pb.gz >saved
	assert_eq "$(branch_row 'source brancher.c:[0-9]+ -> target' saved)" "0.00% 100"
	run -1 grep -w target < <("$OPFS" report run.pb.gz)
}

@test "a confined instance gets branches as file offsets, and none of the kernel's" {
	local offsets

	need_command perf
	use_fake_driver FAKEPMU_BRANCHES=1
	add_pmu cpu 4 "${GENERIC[@]}"
	make_cgroup
	mount_fs
	make_confined app events=hardware kernel=1
	MNT=$MNT/instances/app
	refused 0/branches any,k "user mode only"
	counter 0 cycles 1
	configure 0/branches=any
	assert_contains "$(get 0/attr)" branch_sample_type=0x9
	configure enable=1
	(in_cgroup "$CGROUP" "$WORKLOADS/brancher")
	configure enable=0
	read -ra offsets < <(nm "$WORKLOADS/brancher" | awk '/ t (source|target)$/ { printf "0x%s ", $1 } END { print "" }')
	assert_eq "$(our_branches |
		grep -cx "$(printf '%#x/%#x/P,0x0/%#x/M' "${offsets[@]}" "${offsets[1]}")")" 100
	run -1 grep -E '0x[0-9a-f]{8}' "$MNT"/{snapshot,profile/branches}
	configure buffer_format=perf
	get snapshot >run.data
	assert_eq "$(perf script -F brstacksym -i run.data | grep -c 'source+0x0/target+0x0/P')" 100
	run -1 grep -E '0x(ffff|7f|5[56])[0-9a-f]{10}/' < <(perf_branches run.data)
}
