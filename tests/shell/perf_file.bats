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

@test "source warns of text that is newer than a recording's program" {
	need_command perf
	echo 'int main(void) { for (volatile long i = 0; i < 100000000; i++); }' >app.c
	touch -d '3 hours ago' app.c
	gcc -O1 -g -Wl,--build-id app.c -o app
	touch -d '2 hours ago' app
	perf record -q -e cpu-clock -o perf.data ./app
	"$OPFS" run -q -e cpu-clock -o own.data -- ./app
	for file in perf.data own.data; do
		"$OPFS" report --report source $file >text
		grep -q 'volatile long' text
		run -1 grep 'is newer' text
	done
	touch -d '1 hour ago' app.c
	assert_contains "$("$OPFS" report --report source perf.data)" "app.c is newer than the program"
	rm -r app .debug
	assert_contains "$("$OPFS" report --report source own.data)" "app.c is newer than the program"
}

@test "source warns of a script that was edited after a stream was saved" {
	need_command python3
	echo 'for i in range(5000000): pass' >script.py
	touch -d '1 hour ago' script.py
	mount_fs
	counter 0 cpu-clock 999hz
	configure backtrace_depth=16 buffer_format=perf
	profile python3 script.py
	cat "$MNT/buffer" >stream.data
	"$OPFS" report --report source stream.data >text
	grep -q 'for i in range' text
	run -1 grep 'script.py is newer' text
	touch script.py
	assert_contains "$("$OPFS" report --report source stream.data)" "script.py is newer than the program"
}

@test "spans of time replay where they lay, and the text stream tells where that was" {
	need_command perf
	# It begins with a long wait, and its running time is shared out late.
	cat >app.c <<-'END'
		#include <unistd.h>
		int main(void) {
			for (int round = 0; round < 4; round++) {
				for (int i = 0; i < (round ? 12 : 1); i++) usleep(round ? 4000 : 300000);
				for (volatile long i = 0; i < 50000000; i++);
			}
		}
	END
	gcc -O1 app.c -o app
	for event in off-cpu wall; do
		"$OPFS" run -q -e $event -o run.data -o run.pb.gz -o run.tsv -- ./app
		diff <("$OPFS" report --report timeline run.pb.gz | grep -v '^#' | head -n 50) \
			<("$OPFS" report --report timeline run.data | grep -v '^#' | head -n 50)
		for time in 0-0.1 0.1-0.3 0.3-0.4 0.4-; do
			diff <("$OPFS" report --report folded --only time=$time run.pb.gz | sort) \
				<("$OPFS" report --report folded --only time=$time run.data | sort)
		done
	done
	assert_eq "$(perf script -i run.data -F time | wc -l)" "$(grep -vc '^#' run.tsv)"
	replay run.data
	diff <(sed '/^#/d' run.tsv | sort) <(sort played)
	grep -q $'\theld=[0-9]*000000\t' run.tsv
}

@test "ids that the kernel no longer had are unknown, and 0 is the idle task's" {
	python3 "$ROOT/tests/shell/constructed.py" ids >ids.data
	"$OPFS" report -o ids.pb.gz -o ids.html ids.data
	for file in ids.data ids.pb.gz; do
		assert_eq "$("$OPFS" report --report processes $file | awk '!/^#/ { print $3, $4 }' | paste -sd ,)" \
			"8 0,4 -,3 42"
		assert_eq "$("$OPFS" report --report threads $file | awk '!/^#/ { print $3, $4, $5 }' | paste -sd ,)" \
			"8 - 0,4 - -,2 - 42,1 42 42"
		assert_contains "$("$OPFS" report --only process=0 $file)" ": 8 samples"
	done
	run -1 grep -c 4294967295 ids.html
	gzip -dc ids.pb.gz >ids.pb
	LC_ALL=C run -1 grep -caP '\x18\xff{4}\x0f' ids.pb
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

@test "a recording has its names without the program, with stacks or with none" {
	local depth

	for depth in 0 8; do
		cp "$WORKLOADS/split" program
		"$OPFS" run -q --depth "$depth" -o run.data -- ./program 100 >/dev/null
		rm program
		"$OPFS" report run.data >top
		assert_between "$(self_samples hot top)" 10 1e9
	done
}
