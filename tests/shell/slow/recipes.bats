# The commands of docs/recipes.md, as they stand there.
load ../helpers

setup() {
	common_setup
	need_root
	PATH=${OPFS%/*}:${OPROFILEFS%/*}:$PATH
}

# follow HEADING [N]: runs the recipe's Nth block of commands (the first), into the file `seen`.
follow() {
	awk -v heading="## $1" -v wanted="${2:-1}" '
		/^## / { inside = $0 == heading }
		/^```$/ { printing = 0 }
		printing
		inside && /^```sh$/ { printing = ++blocks == wanted }' "$ROOT/docs/recipes.md" >recipe
	[[ -s recipe ]] || fail "no recipe '$1'" || return
	PID=${PID-} sh -e recipe >seen 2>&1 3>&- || fail "$(<seen)"
}

# app WORKLOAD [ARGUMENT...]
app() {
	printf '#!/bin/sh\nexec %s\n' "${*@Q}" >app
	chmod +x app
}

@test "every recipe has a test" {
	local heading

	while read -r _ heading; do
		grep -qF "follow '$heading'" "$BATS_TEST_FILENAME" || fail "nothing follows '$heading'"
	done < <(grep '^## ' "$ROOT/docs/recipes.md")
}

@test "a slow command" {
	app "$WORKLOADS/split" 200
	follow 'A slow command'
	assert_near "$(user_share hot seen)" 60 8
	grep -q 'warm' flame.svg
}

@test "who calls this, and which line" {
	app "$WORKLOADS/phases" faults
	follow 'Who calls this, and which line?'
	grep -q '^# Narrowed: to function=copy' seen
	grep -q '^# Narrowed: to function=parse' seen
}

# On a shared CPU the peak is a slice or two, where a few samples of the kernel are a large share.
# bats test_tags=alone
@test "what happened during the spike" {
	app "$WORKLOADS/phases" spike 1
	follow 'Which thread, and what happened during the spike?'
	assert_between "$(self_share spike seen)" 80 100
}

@test "what changed" {
	app "$WORKLOADS/phases" mix 10
	mv app old-app
	app "$WORKLOADS/phases" mix 100
	follow 'What changed?'
	assert_eq "$(awk '$3 == "!" { print $NF; exit }' seen)" changing
	grep -q 'changing in phases, self +' diff.svg
}

@test "a running service" {
	spawn "$WORKLOADS/split" 60000
	follow 'A running service'
	grep -qE ' split +(hot|warm|cold)$' service.txt
	zgrep -q main service.pb.gz
}

@test "a whole machine" {
	spawn "$WORKLOADS/split" 60000
	follow 'A whole machine'
	grep -E " $PID " seen | grep split
}

@test "page faults" {
	app "$WORKLOADS/faulter" 3000 0 10
	follow 'Page faults'
	assert_between "$(awk '$2 == "page-faults" && !/^#/ { gsub(",", ""); print $1 }' seen)" 3000 4000
	assert_eq "$(self_samples touch seen)" 3000
}

# bats test_tags=alone
@test "who writes this variable" {
	cp "$WORKLOADS/writer" app
	follow 'Who writes this variable?'
	assert_eq "$(awk '/writer\.c:/ { sum += $3 } END { print sum }' seen)" 100000
	assert_within "$(folded_sum ';write_watched [0-9]+$' seen)" 1000 1%
}

is_seen_deadlocked() {
	follow 'Why is it stuck?' && head -n 1 seen | grep -q 'on a mutex held by tid .* (deadlock)$'
}

@test "why is it stuck" {
	spawn "$WORKLOADS/stuck" plain 2
	wait_for is_seen_deadlocked
}

@test "why is it waiting" {
	app sleep 0.2
	follow 'Why is it waiting?'
	assert_contains "$(grep -m 1 -E '^ *[0-9.]+%' seen)" " sleep "
}

@test "a flight recorder" {
	spawn "$WORKLOADS/split" 60000
	follow 'A flight recorder'
	wait_for grep -q 'main;hot' recorder/snapshot
	follow 'A flight recorder' 2
	grep -q 'main;hot' incident.tsv
	[[ ! -e recorder/enable ]]
}
