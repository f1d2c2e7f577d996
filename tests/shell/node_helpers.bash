# What the tests of node share. Load it after helpers, note_helpers, stack_helpers and java_helpers.

# The native frames under any of a thread's JavaScript.
NODE_ROOT='^[^[;][^;]*;.*v8::internal::Execution::[A-Za-z]*;(.*;)?'
# The file and line that follow a function's name.
AT=' \([^;]*\)'

# use_node_workloads: copies them to where any user can read them, which is then $SCRIPTS.
use_node_workloads() {
	need_x86_64
	SCRIPTS=$WORK/scripts
	cp -r "$ROOT/tests/workloads/node" "$SCRIPTS"
}

line_of() {
	grep -n -m 1 -F "$1" "$SCRIPTS/frames.js" | cut -d : -f 1
}

# node_split_is_right: split.js's three functions have their shares, in whole stacks.
node_split_is_right() {
	local part

	stacks_match 98 "$NODE_ROOT<module> \(split\.js\);main$AT(;|$)" 'split\.js'
	for part in heavy=60 medium=30 light=10; do
		echo "# ${part%=*}: $(stack_share "main$AT;work$AT;${part%=*}$AT" 'split\.js')" >>shares
		assert_near "$(stack_share "main$AT;work$AT;${part%=*}$AT" 'split\.js')" "${part#*=}" 3
	done
}

# node_frames_are_right: each part of frames.js is under its callers, with its line.
node_frames_are_right() {
	local main="$NODE_ROOT<module> \(frames\.js\);main$AT;repeat$AT;" spin lines

	spin="spin \(frames\.js:$(line_of 'function spin')\)"
	stacks_match 90 "$main<anonymous>$AT;$(printf 'recurse[^;]*;%.0s' {0..40})$spin" "recurse$AT;spin"
	stacks_match 90 "$main<anonymous>$AT;fibonacci$AT" fibonacci
	stacks_match 90 "$main<anonymous>$AT;Größe$AT;$spin" Größe
	stacks_match 90 "${main}table\.inferred$AT;$spin" inferred
	stacks_match 90 "${main}deflate$AT;.*processChunkSync \(node:zlib:[0-9]+\);.*;deflate" 'processChunkSync.*;deflate'
	stacks_match 90 "${main}match$AT;(.*;)?\[RegExp\]" 'frames\.js.*\[RegExp\]'
	stacks_match 90 "${main}sort$AT;\[ArrayPrototypeSort\];compare$AT;$spin" "compare$AT"
	stacks_match 90 "${main}nested$AT;.*Execution::Call;.*toJSON$AT;$spin" toJSON
	stacks_match 90 "^[^[;].*Microtask.*;resumed$AT;repeat$AT;<anonymous> \(other\.js:3\);$spin" other.js
	assert_between "$(stack_share '^\[cut\]|\[unknown\]' 'repeat .frames\.js|^\[cut\];\[unknown\]')" 0 10
	lines=$(get profile/lines)
	assert_contains "$(grep -m 1 -F 'spin (' <<<"$lines")" "frames.js:$(line_of 'the hot line')"
	assert_contains "$(grep -F 'repeat (' <<<"$lines" | sort -rn -k 2 | head -n 1)" "frames.js:$(line_of 'the calling line') "
}

# node_churn_is_right NODE: no sample names a generation other than its thread's, and many name that.
node_churn_is_right() {
	configure buffer_size=100000
	profile "$1" --expose-gc --allow-natives-syntax --max-semi-space-size=1 \
		--compact-on-every-full-gc "$SCRIPTS/churn.js" 200
	generations_are_right '[a-z]' 50
}

# later_nodes_are_right NODE: in one run, those that start after another have their builtins too.
later_nodes_are_right() {
	# shellcheck disable=SC2016 # for the inner shell
	profile sh -c '"$0" -e "for (const end = Date.now() + 300; Date.now() < end;);"; exec "$0" "$1" 80' \
		"$1" "$SCRIPTS/frames.js"
	node_frames_are_right
}
