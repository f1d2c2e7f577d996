# `buffer` and the generated files, as the usual programs read them.
# shellcheck disable=SC2016 # scripts for inner shells
load helpers

setup() {
	common_setup
	mount_fs
}

# record WRITES: an ended run with this many samples.
record() {
	watch_writer 0 1
	profile "$WORKLOADS/writer" 1 "$1"
}

@test "every way to read buffer gets the same bytes" {
	loop='while IFS= read -r line; do printf "%s\n" "$line"; done <buffer'
	for command in 'cat buffer' 'busybox cat buffer' 'busybox cat buffer | cat' 'tee <buffer' \
		'busybox tee <buffer' 'dd if=buffer bs=1' 'busybox dd if=buffer bs=1' 'dd if=buffer bs=7' \
		'dd if=buffer bs=4M' 'cp buffer /dev/stdout' 'tail -n +1 buffer' "grep '' buffer" \
		"bash -c '$loop'" "dash -c '$loop'" "busybox sh -c '$loop'"; do
		record 10
		get snapshot >wanted
		assert_eq "$(grep -vc '^#' wanted)" 10
		(cd "$MNT" && sh -c "$command") >seen 2>errors || fail "$command: $(<errors)"
		diff wanted seen || fail "by: $command"
	done
}

@test "the header numbers the run, and ties its samples to the wall clock" {
	local before time epoch

	record 1
	before=$EPOCHREALTIME
	record 1
	get buffer >seen
	read -r time epoch < <(sed -n 's/^# run 2: time=\(.*\) epoch=/\1 /p' seen)
	assert_between "$(awk -v shift="$epoch" -v start="$time" \
		'!/^#/ { printf "%d", ($1 - start + shift - '"$before"') * 1e6 }' seen)" \
		0 "($EPOCHREALTIME - $before) * 1e6"
}

@test "busybox cat buffer | wc -l counts every line of a long stream" {
	record 20000
	shown=$(get snapshot | wc -l)
	assert_between "$shown" 20000 20020
	assert_eq "$(busybox cat "$MNT/buffer" | busybox wc -l)" "$shown"
}

@test "a read larger than the kernel's largest request does not wait with data in hand" {
	watch_writer 0 1
	spawn_held sh -c "'$WORKLOADS/writer' 1 20000; echo >written; exec sleep 600"
	configure "pids=$PID" enable=1
	release "$PID"
	wait_for test -s written
	configure dump=1
	for _ in 1 2; do
		timeout 20 dd if="$MNT/buffer" bs=64M count=1 status=none >seen
		[[ $(get stats/sample_buffered) != 0 ]] || break
	done
	test -s seen
}

@test "what one reader leaves, the next gets, from a whole record" {
	record 1000
	get snapshot | grep -v '^#' >wanted
	dd if="$MNT/buffer" of=first bs=1000 count=3 status=none
	samples >second
	{
		head -n "$(wc -l <first)" first | grep -v '^#'
		cat second
	} | diff - wanted
	assert_eq "$(get stats/sample_delivered)" 1000
	books_balance
}

@test "a reader that comes before the first run waits for it, and holds up nothing" {
	spawn cat "$MNT/buffer" >seen
	reader=$PID
	wait_for is_reading "$reader"
	run ! cat "$MNT/buffer"
	assert_contains "$output" busy
	ls -lR "$MNT" >/dev/null
	get snapshot
	record 100
	reap "$reader"
	assert_eq "$(grep -vc '^#' seen)" 100
}

# read_early COMMAND...: starts a reader of buffer before a run of $WRITES, and waits for its end.
read_early() {
	local reader

	spawn "$@" >seen
	reader=$PID
	wait_for is_reading "$reader"
	record "$WRITES"
	reap "$reader"
	assert_eq "$(grep -vc '^#' seen)" "$WRITES"
}

@test "a reader that comes before enable gets that run, every time" {
	polling='import os, select, sys
fd = os.open(sys.argv[1], os.O_RDONLY | os.O_NONBLOCK)
while True:
    try:
        if not os.write(1, os.read(fd, 65536)):
            break
    except BlockingIOError:
        select.select([fd], [], [])'
	for WRITES in 204 407 0 612; do
		read_early cat "$MNT/buffer"
	done
	WRITES=11 read_early busybox cat "$MNT/buffer"
	WRITES=12 read_early python3 -c "$polling" "$MNT/buffer"
	exec {buffer}<"$MNT/buffer"
	for WRITES in 13 14; do
		read_early cat <&"$buffer"
	done
}

@test "a second reader of a drained run ends by itself, whether it blocks or polls" {
	record 10
	assert_eq "$(samples | wc -l)" 10
	run -0 timeout 30 cat "$MNT/buffer"
	assert_eq "$output" ""
	python3 - "$MNT/buffer" <<'END'
import os, select, sys

fd = os.open(sys.argv[1], os.O_RDONLY | os.O_NONBLOCK)
epoll = select.epoll()
epoll.register(fd, select.EPOLLIN)
assert epoll.poll(30)
assert os.read(fd, 100) == os.read(fd, 100) == b""
END
}

@test "a reader of a drained run waits while settings are written, but not for rotations" {
	record 10
	get buffer >/dev/null
	spawn cat "$MNT/buffer" >seen
	reader=$PID
	wait_for is_reading "$reader"
	for _ in {1..15}; do
		configure backtrace_depth=0
		sleep 0.2
	done
	record 20
	reap "$reader"
	assert_eq "$(grep -vc '^#' seen)" 20
	ends_during_rotations() {
		configure rotate=1 dump=1 && has_ended "$PID"
	}
	spawn cat "$MNT/buffer"
	wait_for ends_during_rotations
}

@test "after a run, tools that trust the size get all of buffer, in every format" {
	configure backtrace_depth=8 backtrace_mode=fp
	for format in text perf oprofile; do
		configure "buffer_format=$format"
		for command in 'tar -cf - buffer | tar -xOf -' 'busybox tar -cf - buffer | tar -xOf -' \
			'tar -b 4096 -cf - buffer | tar -ixOf -' 'busybox cp buffer ../copy && cat ../copy' 'head -c "$(stat -c %s buffer)" buffer'; do
			record 6000
			get snapshot >wanted
			(cd "$MNT" && bash -o pipefail -c "$command") >seen 2>errors || fail "$command: $(<errors)"
			assert_eq "$(<errors)" ""
			cmp wanted seen || fail "$format, by: $command"
			assert_eq "$(get stats/sample_delivered)" 6000
		done
	done
}

@test "the size of buffer follows its format, its losses, and what has been read" {
	configure buffer_size=1000
	record 3000
	for format in text perf oprofile text; do
		configure "buffer_format=$format"
		for _ in 1 2; do
			assert_eq "$(stat -c %s "$MNT/buffer")" "$(get snapshot | wc -c)"
			dd if="$MNT/buffer" of=/dev/null bs=2000 count=1 status=none
		done
	done
	assert_eq "$(stat -c %s "$MNT/buffer")" "$(get buffer | wc -c)"
}

@test "tar gets all of a run that was rotated many times" {
	watch_writer 0 1
	configure backtrace_depth=8 backtrace_mode=fp
	spawn_held sh -c 'for _ in $(seq 60); do "$0" 1 40; sleep 0.01; done' "$WORKLOADS/writer"
	configure "pids=$PID" enable=1
	release "$PID"
	until has_ended "$PID"; do
		configure rotate=1
	done
	configure enable=0
	get snapshot >wanted
	tar -b 2048 -C "$MNT" -cf archive buffer
	tar -xOf archive | cmp - wanted
	assert_eq "$(get stats/sample_delivered)" 2400
	books_balance
}

@test "during a run, tar takes no sample from buffer" {
	watch_writer 0 1
	spawn_held sh -c "'$WORKLOADS/writer' 1 500; echo >written; exec sleep 600"
	configure "pids=$PID" enable=1
	release "$PID"
	wait_for test -s written
	for format in perf oprofile text; do
		configure "buffer_format=$format" dump=1
		tar -C "$MNT" -cf archive buffer
		busybox tar -C "$MNT" -cf archive buffer
		assert_eq "$(get stats/sample_buffered)" 500
	done
	configure enable=0
	assert_eq "$(samples | wc -l)" 500
}

@test "a blocked cat obeys Ctrl-C and SIGKILL, and frees the file" {
	for signal in INT KILL; do
		spawn env --default-signal=INT cat "$MNT/buffer"
		wait_for is_reading "$PID"
		kill "-$signal" "$PID"
		wait_for has_ended "$PID"
		status=0
		reap "$PID" || status=$?
		assert_eq "$(kill -l "$status")" "$signal"
	done
	record 100
	assert_eq "$(samples | wc -l)" 100
}

# spawn_cat: as that of coreutils 9.10, it takes EINTR for an error.
spawn_cat() {
	spawn perl -e 'open my $in, "<", shift or die; my $bytes;
		syswrite STDOUT, $bytes while sysread($in, $bytes, 65536) // die "$!"' "$MNT/buffer" >seen
	reader=$PID
}

stop_and_continue() {
	for _ in 1 2 3; do
		wait_for is_reading "$reader"
		stop_process "$reader"
		kill -CONT "$reader"
	done
}

@test "a cat that is stopped and continued before a run loses nothing" {
	spawn_cat
	stop_and_continue
	wait_for is_reading "$reader"
	stop_process "$reader"
	record 100
	kill -CONT "$reader"
	reap "$reader"
	assert_eq "$(grep -v '^#$' seen | head -n 2 | cut -d : -f 1 | xargs)" '# oprofilefs text 1 # run 1'
	assert_eq "$(grep -vc '^#' seen)" 100
}

@test "nor does one during a run" {
	local format

	watch_writer 0 1
	for format in text perf; do
		spawn_held "$WORKLOADS/writer" 1 100
		local writer=$PID

		configure "buffer_format=$format" "pids=$writer" start_on_exec=1 enable=1
		spawn_cat
		stop_and_continue
		release "$writer"
		reap "$reader"
		mv seen "$format"
	done
	assert_eq "$(head -n 1 text) $(grep -vc '^#' text)" '# oprofilefs text 1 100'
	assert_contains "$("$OPFS" report perf)" ': 100 samples'
}

@test "a reader that is stopped and gets no run takes no line from the next on its descriptor" {
	record 1
	samples >/dev/null
	exec {fd}<"$MNT/buffer"
	spawn cat <&"$fd" >/dev/null
	# It waits for two seconds, unless this machine is slower than that.
	sleep 0.2
	kill -STOP "$PID" && wait_for has_stopped "$PID" && kill -CONT "$PID"
	reap "$PID"
	record 1
	assert_eq "$(cat <&"$fd" | sed -n 1p)" '# oprofilefs text 1'
	exec {fd}<&-
}

@test "a reader with a handler gets EINTR, and no bytes" {
	spawn perl -e '$SIG{TSTP} = sub {}; open my $in, "<", shift or die;
		exit !(!defined sysread($in, my $bytes, 65536) && $!{EINTR})' "$MNT/buffer"
	wait_for is_reading "$PID"
	kill -TSTP "$PID"
	reap "$PID"
}

@test "opening buffer straight after closing it is never refused" {
	python3 -c 'import os, sys
for _ in range(3000):
    os.close(os.open(sys.argv[1], os.O_RDONLY))' "$MNT/buffer"
}

@test "O_NONBLOCK, poll and epoll work, also after a poll of another file" {
	watch_writer 0 1
	spawn_held sh -c "'$WORKLOADS/writer' 1 5; exec sleep 600"
	configure "pids=$PID" enable=1
	cd "$MNT"
	python3 - "${GATES[PID]}" <<'END'
import os, select, sys

def drain(fd):
    data = b""
    try:
        while chunk := os.read(fd, 65536):
            data += chunk
    except BlockingIOError:
        return data
    raise AssertionError("end of file during a run")

select.select([open("summary")], [], [], 0)
fd = os.open("buffer", os.O_RDONLY)
os.set_blocking(fd, False)
assert b"write_watched" not in drain(fd)
assert select.select([fd], [], [], 0.05)[0] == []
epoll = select.epoll()
epoll.register(fd, select.EPOLLIN)
with open(sys.argv[1], "w") as gate:
    print(file=gate)
seen = b""
while seen.count(b"write_watched") < 5:
    assert epoll.poll(30)
    seen += drain(fd)
with open("enable", "w") as enable:
    enable.write("0")
assert epoll.poll(30)
while os.read(fd, 65536):
    pass
END
}

# The list in `events` shifts whenever another test defines a probe.
# bats test_tags=alone
@test "tools that trust the size get whole reports and settings" {
	counter 0 page-faults 1
	configure backtrace_depth=20 backtrace_mode=fp
	profile "$WORKLOADS/faulter" 2000 0
	for file in 0/profile/folded summary events README 0/event; do
		get "$file" >wanted
		assert_eq "$(stat -c %s "$MNT/$file")" "$(wc -c <wanted)"
		busybox cat "$MNT/$file" | cmp - wanted
		tar -C "$MNT" -cf - "$file" | tar -xOf - | cmp - wanted
		assert_eq "$(tail -n 1 "$MNT/$file")" "$(tail -n 1 wanted)"
		cp "$MNT/$file" copy
		cmp copy wanted
		rm -f copy
	done
	python3 -c 'import shutil, sys; shutil.copyfile(*sys.argv[1:])' "$MNT/profile/folded" copy
	get profile/folded | cmp - copy
	assert_between "$(wc -c <copy)" 100000 1e7
}

@test "an open report does not change under its reader" {
	record 100
	get profile/top >wanted
	exec {top}<"$MNT/profile/top"
	dd bs=10 count=1 status=none <&"$top" >seen
	record 7
	cat <&"$top" >>seen
	cmp seen wanted
}

@test "grep -r over the mount ends, and drains no file but buffer" {
	record 100
	timeout 60 grep -rs --exclude=buffer nothing-holds-this "$MNT" || (($? != 124))
	assert_eq "$(samples | wc -l)" 100
}
