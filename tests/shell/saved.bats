# Saved profiles: pprof files in opfs report, opfs diff and -o replay=.
load helpers
load report_helpers
load view_helpers

setup() {
	common_setup
	need_command cc
}

# rejects PART COMMAND...
rejects() {
	local said

	said=$("${@:2}" 2>&1) && fail "it passed: $said"
	assert_contains "$said" "$1"
}

@test "a saved profile gives every view as it was live, without the program" {
	local views=(top processes threads images cgroups lines memory tree callers source timeline folded
		function=copy/callers thread=reader/time=0-/top)

	build_phases
	mount_fs
	fault_phases
	cat "$MNT/profile/detail=source/pprof" >run.pb.gz
	cat "$MNT/profile/pprof" >plain.pb.gz
	cat "$MNT/profile/function=parse/pprof" >part.pb.gz
	cat "$MNT/profile/function=parse/top" >part
	for i in "${!views[@]}"; do
		cat "$MNT/profile/${views[i]}" >"live$i"
	done
	assert_contains "$(<live6)" "[anon]"
	unmount_fs
	rm phases phases.c

	mount_fs replay=run.pb.gz
	configure backtrace_depth=64 enable=1
	assert_eq "$(get buffer)$(get 0/event)" page-faults
	for i in "${!views[@]}"; do
		diff "live$i" "$MNT/profile/${views[i]}"
		[[ ${views[i]} == */* ]] || "$OPFS" report --report "${views[i]}" run.pb.gz | diff "live$i" -
	done
	refused pids "$$" "fixes this"
	"$OPFS" report --only function=copy --report callers run.pb.gz | diff live12 -
	"$OPFS" report part.pb.gz | diff part -
	assert_contains "$("$OPFS" report --report source plain.pb.gz)" "phases.c is missing"
	assert_contains "$(get summary)" "Host: $(uname -n)"

	# Saved again, unpacked, piped or summed.
	"$OPFS" report -q -o again.pb.gz -o page.html run.pb.gz
	assert_eq "$(zgrep -c 'the real call' again.pb.gz page.html | xargs)" "again.pb.gz:0 page.html:0"
	gzip -dc again.pb.gz | "$OPFS" report --report timeline - | diff live10 -
	"$OPFS" report --only function=copy run.pb.gz plain.pb.gz part.pb.gz >sum
	assert_eq "$(column_sum sum)" 1300
	assert_contains "$(<sum)" "Narrowed: to function=parse (part.pb.gz)"
	cp part.pb.gz twin.pb.gz
	"$OPFS" report part.pb.gz twin.pb.gz part.pb.gz >sum
	assert_eq "$(grep -o 'Narrowed: .*' sum)" "Narrowed: to function=parse (part.pb.gz and others)"
}

@test "a sum has one note for each cause of a gap, with its share of the whole" {
	local name faults wanted

	for name in one other; do
		strip -o "$name" "$WORKLOADS/faulter"
	done
	"$OPFS" run -q -e page-faults:u -c 1 --depth 0 -o named.pb.gz -- "$WORKLOADS/faulter" 4000 0
	"$OPFS" run -q -e page-faults:u -c 1 --depth 0 -o other.pb.gz -- ./other 1000 0
	for faults in 500 2000; do
		"$OPFS" run -q -e page-faults:u -c 1 --depth 0 -o "one$faults.pb.gz" -- ./one "$faults" 0
	done
	"$OPFS" report -q -o sum.txt -o again.pb.gz ./*.pb.gz
	wanted=$(awk '!/^#/ { all += $3; if ($5 ~ /^\[/) unnamed += $3 } END { print 100 * unnamed / all }' sum.txt)
	assert_between "$wanted" 40 50
	grep 'the file is stripped' sum.txt >note
	assert_eq "$(wc -l <note)" 1
	assert_contains "$(<note)" "of the profile, as in $WORK/one"
	assert_within "$(grep -oE '[0-9.]+%' note | tr -d %)" "$wanted" 0.1
	"$OPFS" report again.pb.gz again.pb.gz | grep 'the file is stripped' | diff note -
}

@test "opfs diff names first the function that became 20% slower, in another build" {
	build_phases old
	sed -i '1i\\n\n' phases.c
	build_phases new
	"$OPFS" run -q -e cpu-clock -F 4999 --depth 0 -o old.pb.gz -- ./old mix 100
	"$OPFS" run -q -e cpu-clock -F 4999 --depth 0 -o new.pb.gz -- ./new mix 120
	"$OPFS" diff old.pb.gz new.pb.gz >changes
	# The mark follows from this figure, which chance can move.
	assert_near "$(awk '$NF == "changing" { print $1 + 0 }' changes)" 30 12
	assert_eq "$(awk '$NF == "changing" { print $3 }' changes)" '!'
	# So can the rank: a long interrupt takes as much from another function.
	assert_near "$(awk '!/^#/ && ++rank && $NF == "changing" { print rank }' changes)" 1 0
	assert_eq "$("$OPFS" diff old.pb.gz old.pb.gz | awk '!/^#/ { print $3 }' | sort -u)" "~"
	"$OPFS" diff -q -o diff.svg old.pb.gz new.pb.gz
	assert_contains "$(svg_titles diff.svg)" "changing in new, self +"
	assert_contains "$("$OPFS" report --report summary new.pb.gz)" "./new mix 120"
}

@test "the command is as it was typed, also if it is short or a wrapper" {
	printf '#!/bin/sh\nexec sleep 0.05\n' >wrapper
	chmod +x wrapper
	for typed in "/bin/true a b" "-- ./wrapper -- wrapper $(printf 'x%.0s' {1..200})"; do
		# shellcheck disable=SC2086 # its words
		"$OPFS" run -q -e cpu-clock --only without=/bin/true -o run.pb.gz $typed
		assert_eq "$("$OPFS" report --report summary run.pb.gz | sed -n 's/^Command: //p')" "${typed#-- }"
	done
}

@test "an event is compared and summed under any spelling, and never with another" {
	local event sum=0

	need_root
	for event in page-faults Page-Faults faults minor-faults faults:u faults:k; do
		"$OPFS" run -q -c 1 --depth 0 -e "$event" -o "$event.pb.gz" -- true
	done
	for event in page-faults Page-Faults faults; do
		"$OPFS" diff page-faults.pb.gz "$event.pb.gz"
		sum=$((sum + $(python3 "$ROOT/tests/shell/pprof_reader.py" count "$event.pb.gz")))
	done
	assert_contains "$("$OPFS" report {page-faults,Page-Faults,faults}.pb.gz)" "page-faults: $sum samples"
	rejects "measures minor-faults" "$OPFS" report faults.pb.gz minor-faults.pb.gz
	rejects "in user mode, but faults:k.pb.gz measures faults in kernel mode" "$OPFS" diff faults:[u].pb.gz faults:k.pb.gz

	mount_fs
	counter 0 page-faults:u 1
	profile true
	cat "$MNT/profile/pprof" >modified.pb.gz
	"$OPFS" diff modified.pb.gz faults:u.pb.gz
	rejects "measures page-faults:u" "$OPFS" diff modified.pb.gz faults.pb.gz
}

@test "two events of one run are compared, but not summed" {
	need_root
	"$OPFS" run -q -e cpu-clock,task-clock,cpu-clock:u -o a.pb.gz -- true
	"$OPFS" run -q -e task-clock -o b.pb.gz -- true
	"$OPFS" diff a.pb.gz a.1.pb.gz
	"$OPFS" report a.pb.gz b.pb.gz
	rejects "measures task-clock of the same run" "$OPFS" report a.pb.gz a.1.pb.gz
	rejects "in user mode of the same run" "$OPFS" report a.pb.gz a.2.pb.gz
}

@test "opfs run narrows, and bad input is refused by name" {
	"$OPFS" run -e page-faults -c 1 --call-graph fp --set cpu_buffer_size=4096 -o faults.pb.gz -o - \
		--only "image=$(realpath "$WORKLOADS/phases")" --only function=render --report threads \
		-- "$WORKLOADS/phases" faults >rows
	assert_eq "$(awk '!/^#/ { print $3, $NF }' rows)" "200 writer"
	rejects "one of the keys" "$OPFS" run --only colour=red -- touch ran
	[[ ! -e ran ]]
	rejects "FROM-TO" "$OPFS" report --only time=1 faults.pb.gz
	"$OPFS" run -q -e cpu-clock -o time.pb.gz -- true
	rejects "faults.pb.gz measures page-faults, but time.pb.gz measures cpu-clock" "$OPFS" diff faults.pb.gz time.pb.gz

	head -c -20 faults.pb.gz >cut.pb.gz
	{ head -c -8 faults.pb.gz && printf 'crc!' && tail -c 4 faults.pb.gz; } >flipped.pb.gz
	cat faults.pb.gz faults.pb.gz >joined.pb.gz
	truncate -s 513M huge.pb.gz
	: >empty.pb.gz
	for bad in "cut:cut short" "flipped:damaged" "joined:more follows" "huge:too large" "empty:empty" "missing:cannot open"; do
		rejects "${bad#*:}" "$OPFS" report "${bad%:*}.pb.gz"
	done
	rejects "rows: not a pprof file" "$OPFS" report rows
	rejects "cut.pb.gz: cut short" "$OPROFILEFS" -o replay=cut.pb.gz "$MNT"
}
