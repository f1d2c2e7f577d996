# What the tests of stacks share. Load it after helpers.

# By rate, whole CPUs are sampled, and on a busy machine other programs' stacks fill the queue in
# which ours wait for their index.
PERIOD=400000

need_unwinding() {
	[[ $HOSTTYPE == x86_64 || $HOSTTYPE == aarch64 ]] || skip "needs x86-64 or arm64"
}

# mount_for_stacks [COUNT] [PATH=VALUE...]
mount_for_stacks() {
	need_unwinding
	mount_fs
	counter 0 cpu-clock "${1:-$PERIOD}"
	configure backtrace_depth=1024 inline_frames=0 "${@:2}"
}

# stack_share PATTERN [AMONG]: the percentage of samples whose stack, outermost first and joined
# by `;`, matches an extended regular expression; of all samples, or those that match AMONG.
# Those of interrupts are left out: one may spend 30 ms on freeing another test's rings.
stack_share() {
	PATTERN=$1 AMONG=${2-} awk '
		/^#/ || /;asm_(sysvec_|common_interrupt)/ { next }
		{ count = $NF; sub(/^[^;]*;/, ""); sub(/ [0-9]+$/, "") }
		$0 ~ ENVIRON["AMONG"] { all += count; if ($0 ~ ENVIRON["PATTERN"]) found += count }
		END { if (all < 20) print "only " all + 0 " samples"; else printf "%.2f\n", 100 * found / all }
	' "$MNT/profile/folded"
}

# fail_with_stacks PATTERN: shows the heaviest stacks, of which too few matched.
fail_with_stacks() {
	echo "for $1 in:" >&2
	awk '{ print $NF, substr($0, 1, 600) }' "$MNT/profile/folded" | sort -rn | head -n 20 >&2
	false
}

# stacks_match LEAST PATTERN [AMONG]
stacks_match() {
	assert_between "$(stack_share "${@:2}")" "$1" 100 || fail_with_stacks "$2"
}

# entry_pattern PROGRAM: matches a stack that begins at its entry point, or at the loader's.
entry_pattern() {
	local path entry type offset address size loader

	path=$(realpath "$1")
	entry=$(readelf -h "$path" | awk '/Entry point/ { print $NF }')
	while read -r type offset address _ size _; do
		[[ $type != LOAD ]] || ((entry < address || entry >= address + size)) || break
	done < <(readelf -lW "$path")
	loader='_dl_start_user|\[ld-[^;]*'
	printf '^(_start|\\[%s\\+0x%x\\]|%s)(;|$)' "${path##*/}" $((entry - address + offset)) "$loader"
}
