# Values as people and programs write them, and what happens to those that are refused.
load helpers

setup() {
	common_setup
	mount_fs
}

# takes PATH FORMAT SHOWN: after printf FORMAT, the file reads SHOWN.
takes() {
	# shellcheck disable=SC2059 # the escapes are the point
	printf "$2" >"$MNT/$1" || fail "$1 refused '$2': $(get error)"
	assert_eq "$(<"$MNT/$1")" "$3"
}

# Every setting, as PATH:VALUE.
settings() {
	(cd "$MNT" && find . -type f -perm -u=rw ! -name enable ! -name dump ! -name reset \
		! -name rotate ! -path './stats/*' -printf '%P\n' | sort | xargs grep -H '')
}

@test "the defaults are those of the manual" {
	settings >all
	for default in {0..7}/{enabled:0,count:auto,kernel:1,user:1,precise:0} {1..7}/event:0 \
		duration:0 {pids,cgroup,cpus}:all enable_{kernel,user}:1 backtrace_{depth,spinlocks}:0 \
		{backtrace_mode,cpu_buffer_size,buffer_watershed}:auto buffer_size:524288 \
		buffer_overwrite:0 buffer_format:text; do
		grep -qxF "$default" all || fail "no $default in: $(grep "^${default%:*}:" all)"
	done
	assert_eq "$(get enable)$(get error)" 0
	assert_eq "$(get pointer_size)" $(($(getconf LONG_BIT) / 8))
	assert_eq "$(get 0/enabled | od -An -c | xargs -0 printf %s | tr -d ' \n')" '0\n'
	grep -q '^cpu-clock	.' "$MNT/events"
}

@test "what a file shows can be written back to it, and reset makes all as new" {
	settings >new
	configure 0/event=page-faults 0/count=99hz 1/count=0x10 2/event=mem:0x404040:w 3/precise=max \
		4/unit_mask=0x3f duration=2.50 "pids=$$" cpus=0 cgroup=/ buffer_size=7 backtrace_mode=fp
	settings >changed
	run ! cmp new changed
	for wanted in new changed; do
		mapfile -t lines < <(sed 's/:/=/' "$wanted")
		configure "${lines[@]}"
		settings | diff - "$wanted"
	done
	configure 0/enabled=1 enable=1
	refused duration 1
	configure reset=1
	settings | diff - new
	assert_eq "$(get enable) $(get 0/value) $(stat_sum sample_received) $(get error)" "0 0 0 "
}

@test "blanks, CR LF, a BOM, hex and letter case make no difference" {
	for typed in '10' '010\n' '0xA\n' '0Xa' ' \t10 \n' '10\r\n' '\xef\xbb\xbf10\r\n' '10\n\n' \
		'10\xc2\xa0'; do
		configure backtrace_depth=0
		takes backtrace_depth "$typed" 10
	done
	# In one write: bash would send the empty line by itself, and that is `echo $UNSET`.
	configure backtrace_depth=0
	env printf '\n10\n' >"$MNT/backtrace_depth"
	holds backtrace_depth 10
	for pair in on:1 OFF:0 Yes:1 no:0 TRUE:1 false:0; do
		takes 0/enabled "${pair%:*}\r\n" "${pair#*:}"
	done
	takes backtrace_mode 'DWARF\r\n' dwarf
	takes buffer_format ' Perf ' perf
	takes 0/count '99HZ\r\n' 99hz
	takes 0/count 'Auto' auto
	takes 0/event '\xef\xbb\xbfpage-faults\r\n' page-faults
	takes duration '2.50\r\n' 2.5
	takes cpus '\xef\xbb\xbf0\r\n' 0
	takes cpus 'ALL\r\n' all
	assert_eq "$(get error)" ""
}

@test "bash, dash, busybox and the usual tools can all write a value, and see a refusal" {
	depth=0
	cd "$MNT"
	for shell in bash dash 'busybox sh'; do
		for command in 'echo N >F' 'printf N >F' 'printf "N\n" >>F' '/bin/echo N >F' \
			'echo N | tee F' 'echo N | busybox tee F' 'echo N | cat >F' \
			'echo N | dd of=F bs=1' 'echo N | busybox dd of=F bs=1' \
			'echo N >../value && cp ../value F'; do
			command=${command/F/backtrace_depth}
			depth=$((depth + 11))
			$shell -c "${command/N/$depth}" >/dev/null 2>&1 || fail "$shell: $command failed"
			holds backtrace_depth "$depth" || fail "$shell: $command left $(get backtrace_depth)"
			! $shell -c "${command/N/junk}" >/dev/null 2>&1 || fail "$shell: $command took junk"
			holds backtrace_depth "$depth" || fail "$shell: junk by $command changed the value"
		done
		# shellcheck disable=SC2016 # for the inner shell
		assert_eq "$($shell -c 'while read -r v; do echo "<$v>"; done <backtrace_depth')" "<$depth>"
	done
}

@test "a keyword may come a byte at a time, and a letter that starts none is refused at once" {
	for pair in backtrace_mode:{fp,DWARF,auto} buffer_format:{oprofile,perf,text} children:{new,none,all}; do
		echo "${pair#*:}" | dd of="$MNT/${pair%:*}" bs=1 status=none
		pair=${pair,,}
		holds "${pair%:*}" "${pair#*:}"
	done
	run ! bash -c "printf t >'$MNT/children'"
	holds children all
}

@test "a value may come in two writes, with a child's exit between them" {
	{
		printf 1
		/bin/true
		printf '2\n'
	} >"$MNT/backtrace_depth"
	holds backtrace_depth 12
}

@test "emptying, truncating or touching a setting keeps its value" {
	configure backtrace_depth=12
	: >"$MNT/backtrace_depth"
	truncate -s 0 "$MNT/backtrace_depth"
	touch "$MNT/backtrace_depth"
	holds backtrace_depth 12
	refused backtrace_depth ''
	holds backtrace_depth 12
}

@test "junk, negative, overflowing and over-long values are refused, and change nothing" {
	settings >before
	long=$(printf '%020000d' 0 | tr 0 9)
	for file in 0/{enabled,event,count,unit_mask,extra,config1,kernel,user,precise} enable duration \
		dump reset rotate enable_{kernel,user} backtrace_{depth,mode,spinlocks} \
		buffer_{size,watershed,overwrite,format} cpu_buffer_size; do
		for value in junk -1 '1 2' 18446744073709551616 "$long"; do
			refused "$file" "$value" ';'
		done
	done
	settings | diff - before
	assert_eq "$(get error | cut -d : -f 1 | sort | uniq -d)" ""
	assert_between "$(get error | wc -L)" 40 1000
}

@test "an error is one line with file, value, cause and way out, until the file takes a value" {
	refused backtrace_depth 1025 1024
	assert_contains "$(get error)" 1025
	refused 0/event cpu-clok cpu-clock
	printf 'a\033b\0c\xff' >"$MNT/backtrace_mode" && false
	printf '1\0002' >"$MNT/buffer_size" && false
	assert_eq "$(get error | wc -l)" 4
	run -1 grep -aP '[^\x20-\x7e]' "$MNT/error"
	configure backtrace_depth=1024 backtrace_mode=fp buffer_size=1
	assert_eq "$(get error | cut -d : -f 1)" 0/event
	configure 0/event=cpu-clock
	assert_eq "$(get error)" ""
}

@test "a refusal has a fitting errno" {
	run ! /bin/sh -c "/bin/echo junk >'$MNT/backtrace_depth'"
	assert_contains "$output" "Invalid argument"
	run ! /bin/sh -c "/bin/echo 4194303 >'$MNT/pids'"
	assert_contains "$output" "No such process"
	run ! /bin/sh -c "/bin/echo 1 >'$MNT/0/value'"
	assert_contains "$output" "Permission denied"
	run ! /bin/sh -c "/bin/echo 1 >'$MNT/enabel'"
	test ! -e "$MNT/enabel"
}

@test "settings are frozen during a run, except buffer_format while buffer is closed" {
	refused enable 1 enabled
	counter 0 cpu-clock 9hz
	configure "pids=$$" enable=1 enable=1
	settings >before
	for setting in 0/count=5hz 1/enabled=1 pids=all cpus=0 buffer_size=5 duration=1; do
		run ! /bin/sh -c "/bin/echo ${setting#*=} >'$MNT/${setting%=*}'"
		assert_contains "$output" busy
	done
	settings | diff - before
	exec {buffer}<"$MNT/buffer"
	refused buffer_format perf
	exec {buffer}<&-
	configure buffer_format=perf enable=0 enable=0 0/count=5hz
}

@test "settings may be written in any order, and what depends on several is checked last" {
	configure 0/enabled=1 0/event=cpu-clock 0/unit_mask=1
	holds 0/valid 0
	refused enable 1 unit_mask
	configure 0/count=1 0/unit_mask=0 0/event=page-faults
	holds 0/valid 1
	configure "pids=$$" enable=1
}

@test "the example in README works" {
	mapfile -t steps < <(sed -n 's/^ \+\(\(echo\|cat\|head\|sleep\) .*\)/\1/p' "$MNT/README")
	assert_between "${#steps[@]}" 3 20
	assert_between "$(get README | wc -l)" 5 40
	spawn "$WORKLOADS/split" 60000
	cd "$MNT"
	run -0 bash -ec "sleep() { until grep -q split snapshot; do command sleep 0.05; done; }
		$(printf '%s\n' "${steps[@]}")"
	assert_contains "$output" split
}
