# JavaScript's frames, from the node of the system. matrix/node.bats has the other versions.
load ../helpers
load ../note_helpers
load ../stack_helpers
load ../java_helpers
load ../node_helpers

setup() {
	common_setup
	need_command node
	use_node_workloads
}

@test "each kind of JavaScript frame lies between its native ones, with its line" {
	mount_for_stacks
	profile node "$SCRIPTS/frames.js" 80
	node_frames_are_right
}

@test "so it does in a node whose reader is told where the last found V8's tables" {
	mount_for_stacks
	later_nodes_are_right node
}

@test "a reader ends with its process, and so leaves room for the next" {
	mount_for_stacks
	configure "pids=$BASHPID" start_on_exec=0 enable=1
	spawn node "$SCRIPTS/split.js"
	wait_for grep -q 'light (split.js:16)' "$MNT/profile/top"
	grep -q memfd:oprofilefs-reader "/proc/$DAEMON/maps"
	end_process "$PID"
	configure dump=1
	run -1 grep memfd:oprofilefs-reader "/proc/$DAEMON/maps"
}

@test "a function that has been collected never has the name of the next in its place" {
	mount_for_stacks 500000
	node_churn_is_right node
}

@test "with a pid and nothing else, a profile goes by interpreted functions" {
	spawn node --jitless "$SCRIPTS/split.js"
	wait_for grep -qE '/(node|libnode\.so)' "/proc/$PID/maps"
	mount_fs
	configure 0/enabled=1 "pids=$PID" enable=1
	wait_for grep -q 'light (split.js:16)' "$MNT/profile/top"
	configure enable=0
}

@test "a confined instance has the frames of a running node's worker thread" {
	make_cgroup
	mount_fs
	make_confined app
	start_split in_cgroup "$CGROUP" node "$SCRIPTS/split.js" 600000 worker
	within app counter 0 cpu-clock 999hz
	within app configure backtrace_depth=128
	within app attach_for 500
	within app stacks_match 90 "${NODE_ROOT}main$AT;work$AT;(heavy|medium|light)$AT" 'split\.js'
}

# chains_went WORDS: whether the clocks that were opened had the chain of user frames, in turn.
chains_went() {
	[[ $(sed -nE '/PERF_SAMPLE_CALLCHAIN/{s/.*exclude_callchain_user=1.*/without/p;t;s/.*/with/p}' opened |
		uniq | xargs) == "$1"* ]]
}

@test "the kernel's chain is left out while node is alone, and is back for its child" {
	need_command strace
	mount_for_stacks 999hz
	start_split node -e 'fs.writeSync(1, "ready"); while (!fs.existsSync("go"));
		child_process.spawnSync("true"); for (;;);'
	configure "pids=$PID" start_on_exec=0
	spawn strace -fv -e trace=perf_event_open -o opened -p "$DAEMON" 2>traced
	wait_for grep -q attached traced
	configure enable=1
	wait_for chains_went "with without"
	touch go
	wait_for chains_went "with without with"
	configure enable=0
	books_balance
}

@test "an ordinary user has JavaScript's frames in their own command" {
	need_command fusermount3
	need_user_profiling
	allow_user_mounts
	"${AS_USER[@]}" "$OPFS" run -o - --report folded -- node "$SCRIPTS/split.js" 1200 >stacks
	assert_between "$(folded_sum 'main .split.js:[0-9]+.;work .*;heavy .split.js' stacks)" 50 5000
}

@test "a note covers WebAssembly that is only a caller" {
	cat >wasm.js <<-'END'
		function spin() { for (let i = 0; i < 500000; i++) globalThis.sum ^= i; }
		// Its export f calls its import m.i.
		const bytes = Buffer.from('0061736d01000000010401600000020701016d01690000' +
			'03020100070501016600010a0601040010000b', 'hex');
		const { f } = new WebAssembly.Instance(new WebAssembly.Module(bytes), { m: { i: spin } }).exports;
		while (process.cpuUsage().user < 600000) f();
	END
	"$OPFS" run -q -o top.txt -- node wasm.js
	assert_between "$(sed -n 's/^# Unknown caller: \([0-9.]*\)%.*--perf-basic-prof.*/\1/p' top.txt)" 50 100
}
