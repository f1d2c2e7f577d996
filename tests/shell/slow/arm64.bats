# The real daemon on an emulated arm64 PMU. The scripts in tests/guest/ act, and these tests judge.
load ../helpers

setup_file() {
	local script=$ROOT/tests/guest/arm64 first

	grep -qx ID=debian /etc/os-release || skip "needs Debian's arm64 packages"
	need_command qemu-system-aarch64
	need_command aarch64-linux-gnu-gcc
	"$ROOT/tests/guest/run" arm64 "$script-counters.sh" >"$BATS_FILE_TMPDIR/counters" 2>&1 3>&- &
	first=$!
	"$ROOT/tests/guest/run" arm64 "$script-hotplug.sh" 4 >"$BATS_FILE_TMPDIR/hotplug" 2>&1 || true
	wait "$first" || true
}

# result NAME: what a guest said under that name.
result() {
	sed -n "s/^@ $1 //p" "$BATS_FILE_TMPDIR"/{counters,hotplug}
}

# has_overflows SAMPLES VALUE PERIOD: each process may leave a period unfinished, and a few
# overflows are taken as one, since this PMU's interrupt can be masked.
has_overflows() {
	assert_between "$1" "$2 / $3 - 8" "$2 / $3 + 3"
}

@test "both guests run their scripts to the end" {
	local guest

	for guest in counters hotplug; do
		grep -qx 'guest: status 0' "$BATS_FILE_TMPDIR/$guest" ||
			fail "$(tail -n 20 "$BATS_FILE_TMPDIR/$guest")"
	done
}

@test "the model is Arm's, and events lists only what this PMU counts" {
	assert_eq "$(result model)" "arm/armv8-pmuv3 cycles"
	result events | cut -f 1 >names
	grep -qx instructions names
	grep -qx armv8_pmuv3/inst_retired/ names
	run -1 grep -x cache-misses names
}

@test "there is an overflow sample for every count of cycles, where the cycles went" {
	local value samples

	read -r value samples < <(result cycles)
	assert_within "$value" 200000000 3%
	has_overflows "$samples" "$value" 100000
	result top >shares
	assert_within "$(self_share hot shares)" 60 2
	assert_within "$(self_share cold shares)" 10 2
}

@test "a mode that is left out is not counted, and takes no samples from the other" {
	local all user kernel value in_user in_kernel

	read -r all user kernel < <(result modes-1:1)
	has_overflows "$((user + kernel))" "$all" 100000
	assert_within "$kernel" "4 * $user" 20%
	read -r value in_user in_kernel < <(result modes-1:0)
	assert_eq "$in_kernel" 0
	has_overflows "$in_user" "$value" 100000
	assert_within "$in_user" "$user" 10%
	read -r value in_user in_kernel < <(result modes-0:1)
	# An overflow while interrupts are masked is taken only on the way back to user mode.
	assert_between "$in_user" 0 6
	has_overflows "$((in_kernel + in_user))" "$value" 100000
	assert_within "$in_kernel" "$kernel" 10%
}

@test "what a tiny ring drops is counted, and told" {
	local value kept lost received

	read -r value kept lost received < <(result loss)
	assert_between "$lost" "$kept" "$received"
	assert_eq "$((kept + lost))" "$received"
	has_overflows "$received" "$value" 50000
	assert_eq "$(result loss-notices)" "$lost"
}

@test "eight events share six counters, and are scaled to what one counts alone" {
	local value share

	assert_eq "$(result shared | wc -w)" 8
	for value in $(result shared); do
		assert_within "$value" "$(result alone)" 2%
	done
	result shared-summary | sed -n 's/.*(ran \([0-9.]*\)% of the time).*/\1/p' >shares
	assert_eq "$(wc -l <shares)" 8
	while read -r share; do
		assert_within "$share" 75 5
	done <shares
}

@test "an event that never got a counter is reported, not shown as zero" {
	assert_eq "$(result starved)" "not counted"
	result starved-summary | grep -E '<not counted> +instructions'
	result starved-summary | grep -E '[1-9][0-9.]* ms +task-clock'
}

@test "a sampled event with no second counter has its value from the samples" {
	assert_within "$(result estimated)" 300000000 5%
	assert_contains "$(result estimated-summary)" "Estimated: "
	run -1 grep -iE 'not counted|multiplexed' < <(result estimated-summary)
}

@test "sampling events that take turns tell their share of the time" {
	local share

	result samplers-summary | sed -n 's/.*(ran \([0-9.]*\)% of the time).*/\1/p' >shares
	assert_eq "$(wc -l <shares)" 8
	while read -r share; do
		assert_within "$share" 75 5
	done <shares
}

@test "throttling is counted, and a hint given" {
	assert_between "$(result throttled)" 5 20
	assert_contains "$(result throttled-summary)" perf_event_max_sample_rate
}

@test "auto keeps within a rate limit that has been lowered" {
	assert_eq "$(result lowered)" sample_freq=750
}

@test "stacks without frame pointers reach the entry point, from user mode and from the kernel" {
	result stacks >folded
	assert_eq "$(awk '/^faulter;_start;.*;main;.*;touch / { n += $NF } END { print n }' folded)" 500
	assert_eq "$(grep ';touch ' folded | sed 's/.*;main;//' | awk -F ';' '{ print NF }' | uniq)" 13
	assert_between "$(result joined-stacks |
		awk '/;_start;.*;main;in_kernel;.*read.*;vfs_read;/ { n += $NF } END { print n }')" 140 180
}

@test "a group of cycles and instructions counts its target alone, at one instruction a cycle" {
	local cycles instructions samples

	read -r cycles instructions samples < <(result group)
	assert_within "$instructions" "$cycles" 0.1%
	assert_between "$cycles" 93000000 110000000
	result group-top >shares
	assert_eq "$(awk '$NF == "hot" || $NF == "cold" { print $5 }' shares | xargs)" "1.00 1.00"
	assert_within "$((samples * 100000))" "$cycles" 2%
}

@test "a group of more events than counters is refused, naming the one too many" {
	assert_contains "$(result too-large)" "counter 7: instructions does not fit in the group of counter 0"
}

@test "paths are text where only BPF can read them, also in a page that is not in memory" {
	result paths >rows
	grep -E ' 40  read_settings,reload +/opener/settings$' rows
	grep -E ' 1  open_odd_paths +/opener/untouched$' rows
	grep -E ' /opener/x{991}$' rows
	assert_eq "$(result filtered)" 40
}

@test "opfs check passes on this PMU, and fails when its counts are falsified" {
	assert_eq "$(result check-status)" ""
	# The emulator has none of these three.
	assert_eq "$(result check | sed '1d; /^ok /d' | cut -c 1-22 | xargs)" \
		"no branches no precise samples no branch stacks"
	assert_eq "$(result falsified-status)" 1
	result falsified | grep -E '^WRONG instructions +606'
}

# 20 ms at a sample in 200 us, on each CPU that the story names.
check_story() {
	local row

	assert_eq "$(result online | uniq)" 0,2-3
	for row in "before "{0,2,3} "joined 1" "without "{0,1,3} "returned 2" "bounced 3"; do
		assert_within "$(result "$1 $row")" 100 15 || fail "$1 $row"
	done
}

@test "CPUs 0,2-3 are sampled, then the one that joins, and those that leave and return" {
	check_story machine
}

@test "a process is followed onto CPUs that join and return" {
	check_story process
}
