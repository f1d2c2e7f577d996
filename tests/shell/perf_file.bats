# The .data files of opfs run: perf's tools read them, and they replay with the names of their run.
load helpers

setup() {
	common_setup
	need_root
	export HOME=$WORK DEBUGINFOD_URLS=
}

# replay FILE [DEPTH]: leaves its samples in `played`.
replay() {
	mount_fs "replay=$WORK/$1"
	configure "backtrace_depth=${2:-256}" enable=1
	samples >played
}

# assert_played FILE: the replay had the samples of this text stream.
assert_played() {
	assert_between "$(wc -l <played)" 20 1e6
	diff <(sed '/^#/d' "$1") played
}

@test "perf diff, perf report --time and perf script read the file" {
	need_command perf
	# Without BPF, which loses a sample now and then; perf would warn of that.
	local plain=(--set runtime_frames=off --set backtrace_bytes=8192)

	"$OPFS" run -q "${plain[@]}" -e cpu-clock -o old.data -o old.tsv -- "$WORKLOADS/split" 200
	"$OPFS" run -q "${plain[@]}" -e cpu-clock -e page-faults -o new.data -- "$WORKLOADS/split" 50
	perf diff old.data new.data >changes 2>errors
	grep -qE '^ +[0-9.]+% +[-+][0-9.]+% +split +\[\.\] hot$' changes
	# cold() has the last tenth of the CPU time, and hot() the first six.
	first_cold=$(awk -F '\t' '$10 == "cold" { print $1; exit }' old.tsv)
	perf report -i old.data --stdio -g none --time "$first_cold," >late 2>>errors
	assert_eq "$(awk '!/^#/ && $NF ~ /^(hot|cold)$/ { print $NF }' late)" cold
	perf report -i old.data --stdio -g none --time 50%/1 2>>errors | grep -q '\] hot'
	assert_eq "$(perf script -i old.data -F tod 2>>errors | grep -c "^ *$(date +%Y)-")" \
		"$(grep -vc '^#' old.tsv)"
	assert_eq "$(perf evlist -i new.data 2>>errors | xargs)" "cpu-clock page-faults"
	assert_eq "$(<errors)" ""
}

@test "a replay has the run's names, lines and origin after the program is rebuilt" {
	cp "$WORKLOADS/split" app
	"$OPFS" run -q -e cpu-clock -o run.data -o run.tsv -o run.txt --report lines -- ./app 100
	cp "$WORKLOADS/alpha" app
	replay run.data
	assert_played run.tsv
	grep -q ';main;hot' played
	diff <(sed '/^#/d' run.txt) <(get profile/lines | sed '/^#/d')
	page=$(get profile/report.html)
	assert_contains "$page" "\"command\":\"./app 100\",\"host\":\"$(uname -n)\""
	assert_within "$(sed -n 's/^"startMs":\([0-9]*\).*/\1/p' <<<"$page")" "${EPOCHSECONDS}000" 100000

	cp run.data 'a,b.data'
	diff <(sed '/^#/d' run.txt) <("$OPFS" report --report lines 'a,b.data' | sed '/^#/d')
	assert_eq "$("$OPFS" diff run.data run.data | awk '!/^#/ { print $3 }' | sort -u)" "~"
	run -1 "$OPFS" report --sample-type cycles run.data
	assert_contains "$output" "no event 'cycles'; it has cpu-clock"
	head -c 5000 run.data >cut.data
	run -1 "$OPFS" report cut.data
	assert_contains "$output" "cut short"

	configure backtrace_depth=1 enable=1
	samples | grep -q $'\thot\t.*stack=\\[cut\\];main;hot'
}

@test "JIT code replays by name, also from a map that is written after its samples were saved" {
	spawn "$OPFS" run -q -e cpu-clock -o run.data -o run.tsv -- \
		sh -c "echo \$\$ >pid; exec '$WORKLOADS/loader' jit early - pause" >ready
	wait_for test -s ready
	wait_for grep -qs $'\\[anon\\]\t\\[unknown\\]' run.tsv
	map=/tmp/perf-$(<pid).map
	printf '%x 80 late\n' $(($(cut -d ' ' -f 1 "$map") + 256)) >>"$map"
	kill -USR1 "$(<pid)"
	reap "$PID"
	rm "$map"
	replay run.data
	assert_eq "$(awk -F '\t' '$9 == "[anon]" { print $10 }' played | uniq | xargs)" "early late"
}

@test "a replay finds names that the run lacked in a file of the same build" {
	strip -o app "$WORKLOADS/split"
	"$OPFS" run -q -e cpu-clock -o run.data -o run.tsv -- ./app 50
	run -1 grep -w hot run.tsv
	rm app
	cp "$WORKLOADS/split" app
	replay run.data
	grep -q ';main;hot' played
}

@test "a run that is killed leaves a stream that replays, and a pipe gets the stream" {
	spawn "$OPFS" run -q -e cpu-clock -o run.data -- \
		sh -c "echo \$\$ >pid; '$WORKLOADS/split' 400; exec sleep 1000"
	wait_for grep -qas cold run.data
	kill -KILL "$PID"
	end_process "$(<pid)"
	replay run.data
	grep -q ';main;hot' played
	unmount_fs

	mkfifo pipe.data
	spawn sh -c 'cat pipe.data >piped'
	"$OPFS" run -q -e cpu-clock -o pipe.data -o run.tsv -- "$WORKLOADS/split" 50
	reap "$PID"
	replay piped
	assert_played run.tsv
}

@test "names that are damaged are refused, and so is a second file of one kind" {
	"$OPFS" run -q -e cpu-clock -o run.data -- "$WORKLOADS/split" 20
	# The count of the first stack's frames.
	at=$(grep -obUaP 'OPFS\x05\0\0\0' run.data | head -n 1 | cut -d : -f 1)
	printf '\xff\xff' | dd of=run.data bs=1 seek=$((at + 8)) conv=notrunc status=none
	mkdir -p "$MNT"
	run -1 timeout 20 "$OPROFILEFS" -f -o "replay=$WORK/run.data" "$MNT"
	assert_contains "$output" "its names are malformed"
	run -2 "$OPFS" run -o a.data -o b.data -- true
	assert_contains "$output" "only one .data file"
}
