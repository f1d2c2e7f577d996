# OProfile 0.9.9's own tools, sampling the whole machine. OPROFILE_PREFIX is where it is installed.

load helpers
load legacy

setup() {
	common_setup
	[[ -n ${OPROFILE_PREFIX-} ]] || skip "needs OPROFILE_PREFIX, the prefix of OProfile 0.9.9"
	PATH=$OPROFILE_PREFIX/bin:$PATH
	make_sandbox "$OPROFILE_PREFIX"
}

# counted SYMBOL [COLUMN]: its samples in ./report, from opreport -l.
counted() {
	awk -v symbol="$1" -v column="${2:-1}" '$NF == symbol { sum += $column } END { print sum + 0 }' report
}

# logged TEXT: the number after it in oprofiled's last statistics.
logged() {
	inside grep -F "Nr. $1: " /var/lib/oprofile/samples/oprofiled.log | awk 'END { print $NF }'
}

nothing_was_lost() {
	assert_eq "$(samples_lost)" 0
	assert_eq "$(logged 'lost samples (no kernel/user)')" 0
	assert_eq "$(logged 'incomplete code structs')" 0
	assert_eq "$(logged 'samples lost due to sample file open failure')" 0
}

@test "opcontrol starts, dumps, resets and ends; opreport and opannotate agree with our profile" {
	run -0 legacy --timer opcontrol --start --no-vmlinux
	assert_contains "$output" 'Profiler running.'
	assert_contains "$(legacy opcontrol --status)" 'Daemon running'
	inside "$WORKLOADS/split" 2000
	legacy opcontrol --dump
	legacy opreport -l "$WORKLOADS/split" >report
	total=$(($(counted hot) + $(counted warm) + $(counted cold)))
	assert_sampled '.*' "$total" 1998 10%
	for expected in hot=60 warm=30 cold=10; do
		assert_share "${expected%=*}" "$(counted "${expected%=*}" 2)" "${expected#*=}" 2
		assert_eq "$(counted "${expected%=*}")" "$(self_samples "${expected%=*}")"
	done

	# The samples lie on the lines of the loops, as in our own `lines`.
	legacy opannotate --source "$WORKLOADS/split" >annotated
	awk '$4 == "split" && sub(/.*split\.c:/, "", $5) { sum[$5] += $3 }
		END { for (line in sum) print line, sum[line] }' "$MNT/profile/lines" >lines
	[[ -s lines ]]
	while read -r line samples; do
		text=$(sed -n "${line}p" "$ROOT/tests/workloads/split.c")
		grep -F ":$text" annotated | awk '{ print $1 }' | grep -qx "$samples"
	done <lines

	legacy opcontrol --reset
	run ! legacy opreport -l "$WORKLOADS/split"
	: >"$WORKLOAD_TIMES"
	inside "$WORKLOADS/split" 200
	legacy opcontrol --shutdown
	legacy opreport -l "$WORKLOADS/split" >report
	assert_sampled hot "$(counted hot)" 120 25%
	assert_contains "$(legacy opcontrol --status)" 'Daemon not running'
	nothing_was_lost

	assert_eq "$(mounts_in_sandbox)" 1
	legacy opcontrol --deinit
	legacy opreport >/dev/null
	assert_eq "$(mounts_in_sandbox)" 0
}

@test "opreport -c gives the calls, and the kernel has names" {
	need_kernel_symbols
	legacy --timer opcontrol --start --vmlinux=/run/opfs/vmlinux --callgraph=32 --separate=kernel
	inside "$WORKLOADS/split" 500
	inside "$WORKLOADS/kernelheavy" 500
	legacy opcontrol --shutdown
	legacy opreport -c "$WORKLOADS/split" >calls
	# An entry lists callers, indented, then the function itself, then its callees.
	for name in hot warm cold; do
		read -r samples callers < <(awk -v name="$name" '/^-/ { callers = "" }
			/^ / { callers = callers $1 " " $NF } /^[0-9]/ && $NF == name { print callers }' calls)
		assert_eq "$callers" main
		assert_between "$samples" "$(folded_sum "^split;.*;main;$name ")" "$(folded_sum "^split;.*;main;${name}[; ]")"
	done

	legacy opreport -l "$WORKLOADS/kernelheavy" >report
	read -r samples symbol < <(awk '/vmlinux/ { print $1, $NF; exit }' report)
	assert_between "$samples" 100 500
	assert_eq "$samples" "$(folded_sum "^kernelheavy;.*;$symbol ")"
}

@test "a vmlinux that was linked at another address gives the same names, as under KASLR" {
	need_kernel_symbols
	need_command objcopy
	legacy --timer objcopy --change-addresses=-0x1e00000 /run/opfs/vmlinux linked
	legacy opcontrol --start "--vmlinux=$WORK/linked"
	inside "$WORKLOADS/kernelheavy" 300
	legacy opcontrol --shutdown
	legacy opreport -l "$WORK/linked" >report
	read -r samples symbol < <(awk '/^[0-9]/ { print $1, $NF; exit }' report)
	assert_between "$samples" 50 100000
	assert_eq "$samples" "$(self_samples "$symbol")"
}

# Too slow with a sanitizer.
# bats test_tags=no-sanitizer
@test "two counters at once are kept apart, and a run of many reads loses nothing" {
	legacy --software opcontrol --start --no-vmlinux --buffer-size=2000000 \
		--buffer-watershed=1999700 --cpu-buffer-size=200000 \
		--event=CPU_CLOCK:1000000 --event=PAGE_FAULTS:1:0:0:1
	inside "$WORKLOADS/split" 500
	inside "$WORKLOADS/faulter" 20000 5000
	legacy opcontrol --shutdown

	legacy opreport -l event:PAGE_FAULTS >report
	grep -q '^Counted PAGE_FAULTS events' report
	assert_eq "$(counted touch) $(counted hot)" '20000 0'
	legacy opreport -l event:CPU_CLOCK >report
	assert_sampled hot "$(counted hot)" 300 10%
	clock=$(grep -lx 4096 "$MNT"/[0-3]/event)
	top=${clock%/event}/profile/top
	assert_eq "$(counted hot) $(counted touch)" "$(self_samples hot "$top") $(self_samples touch "$top")"
	assert_between "$(logged 'sample dumps')" 10 100000
	nothing_was_lost
}

@test "a clock never stands in for cycles, and a script may start again after --deinit" {
	run ! legacy --software opcontrol --start --no-vmlinux
	assert_contains "$output" 'Cannot find event CPU_CLK_UNHALTED'
	legacy sh -ec 'opcontrol --deinit; test ! -e /dev/oprofile/enable; opcontrol --init'
	assert_eq "$(get legacy)" software
}

@test "opcontrol sets up the counters of other CPUs, IBS included" {
	inside "$OPROFILEFS" -o legacy,pmu=amd64_fam10h_barcelona /dev/oprofile
	legacy opcontrol --start-daemon --no-vmlinux --event=RETIRED_INSTRUCTIONS:500000:0:0:1 \
		--event=IBS_OP_ALL:100003:1
	attr=$(grep -lx config=0xc0 "$MNT"/[0-3]/attr)
	assert_eq "$(cat "${attr%attr}"{enabled,count,kernel,user} | xargs)" '1 500000 0 1'
	refused enable 1 'pmu='
	assert_eq "$(cat "$MNT"/ibs_op/{enable,max_count,dispatched_ops} | xargs)" '1 100000 1'
	legacy opcontrol --deinit

	inside "$OPROFILEFS" -o legacy,pmu=power9 /dev/oprofile
	legacy opcontrol --start-daemon --event=PM_CYC_GRP1:500000
	holds mmcr1 $((0xfaf41ef4))
	refused enable 1 'pmu='
}
