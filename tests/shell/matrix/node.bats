# JavaScript's frames on each version of node, in each tier, and in tsc.
export TEST_TIMEOUT=900
load ../helpers
load ../conda_helpers
load ../note_helpers
load ../stack_helpers
load ../java_helpers
load ../node_helpers

setup() {
	common_setup
	use_node_workloads
	mount_for_stacks 1999hz
}

# use_node VERSION: sets NODE to its program.
use_node() {
	conda_prefix "nodejs=$1"
	NODE=$CONDA/bin/node
}

version_is_right() {
	use_node "$1"
	start_split "$NODE" "$SCRIPTS/split.js"
	attach_for 3000
	end_process "$PID"
	node_split_is_right
	cat shares >&3
	profile "$NODE" "$SCRIPTS/frames.js" 100
	node_frames_are_right
	later_nodes_are_right "$NODE"
}

@test "node 18" { version_is_right 18; }
@test "node 20" { version_is_right 20; }
@test "node 22" { version_is_right 22; }
@test "node 24" { version_is_right 24; }
@test "node 25" { version_is_right 25; }
@test "node 26" { version_is_right 26; }

tiers_are_right() {
	local tier no_maglev=()

	use_node "$1"
	(($1 < 24)) || no_maglev=(--no-maglev)
	for tier in --no-sparkplug --always-sparkplug; do
		profile "$NODE" --no-opt "$tier" "${no_maglev[@]}" "$SCRIPTS/frames.js" 50
		node_frames_are_right
	done
}

@test "node 18's interpreter and baseline code" { tiers_are_right 18; }
@test "node 20's interpreter and baseline code" { tiers_are_right 20; }
@test "node 22's interpreter and baseline code" { tiers_are_right 22; }
@test "node 24's interpreter and baseline code" { tiers_are_right 24; }
@test "node 26's interpreter and baseline code" { tiers_are_right 26; }

@test "Maglev's code has its inlined functions" {
	for version in 24 26; do
		use_node "$version"
		profile "$NODE" --no-turbofan "$SCRIPTS/frames.js" 50
		node_frames_are_right
	done
}

@test "the functions that start node have names, though their closures soon move" {
	use_node 24
	profile "$NODE" "$SCRIPTS/split.js" 500
	assert_between "$(stack_share '\[unknown\]' 'BuiltinLoader::CompileFunction')" 0 15
}

@test "a worker thread has its frames" {
	use_node 24
	start_split "$NODE" "$SCRIPTS/split.js" 600000 worker
	attach_for 3000
	node_split_is_right
}

@test "a flat profile names the functions of each tier" {
	configure backtrace_depth=0
	for version in 18 22 26; do
		use_node "$version"
		for tier in --opt '--no-opt --no-maglev --always-sparkplug' --jitless; do
			[[ $version != 18 ]] || tier=${tier/ --no-maglev/}
			# shellcheck disable=SC2086 # several options
			profile env "$NODE" $tier "$SCRIPTS/split.js" 800
			assert_near "$(stack_share "^heavy$AT" '^(heavy|medium|light) ')" 60 8
		done
	done
}

churn_has_no_wrong_name() {
	use_node "$1"
	node_churn_is_right "$NODE"
}

@test "node 18's fresh closures under constant collection" { churn_has_no_wrong_name 18; }
@test "node 20's fresh closures under constant collection" { churn_has_no_wrong_name 20; }
@test "node 22's fresh closures under constant collection" { churn_has_no_wrong_name 22; }
@test "node 24's fresh closures under constant collection" { churn_has_no_wrong_name 24; }
@test "node 26's fresh closures under constant collection" { churn_has_no_wrong_name 26; }

tsc_is_right() {
	local tsc=/usr/share/nodejs/typescript/lib/tsc.js

	[[ -e $tsc ]] || skip "needs node-typescript"
	use_node "$1"
	cp /usr/share/nodejs/acorn/dist/acorn.js .
	counter 0 cpu-clock 999hz
	counter 1 signal:signal_deliver 1
	configure buffer_size=100000
	# tsc finds fault with the types of this JavaScript.
	profile sh -c '"$@" >/dev/null || true' - "$NODE" --cpu-prof --cpu-prof-name=tsc.cpuprofile \
		"$tsc" --allowJs --checkJs --target es5 --outDir out acorn.js
	samples >sampled
	python3 "$BATS_TEST_DIRNAME/node_profile.py" sampled tsc.cpuprofile >&3
}

@test "tsc in node 20 has whole stacks, which agree with node's own profiler" { tsc_is_right 20; }
@test "tsc in node 24 has whole stacks, which agree with node's own profiler" { tsc_is_right 24; }

@test "an unknown version is named in a note, and left to perf maps" {
	use_node 16
	profile "$NODE" --perf-basic-prof --no-turbo-inlining "$SCRIPTS/split.js" 1000
	assert_contains "$(get profile/top)" "JavaScript frames are read only from the V8 of node 18, 20, 22, 24, 25 and 26 on x86-64, not from V8 9.4;"
	assert_near "$(stack_share '\*heavy' 'heavy|medium|light')" 60 10
}
