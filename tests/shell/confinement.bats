# A confined instance: what its holder gets, and each guard on what they do not.
# shellcheck disable=SC2016 # scripts for inner shells
load helpers

setup() {
	common_setup
	need_command busybox
	make_cgroup
	mount_fs
	TOP=$MNT
	mkdir "$MNT/instances/app" "$CGROUP/tenant" "$CGROUP/secretgroup"
	configure "limits/app/cgroup=$CGROUP_PATH/tenant"
	MNT=$TOP/instances/app
}

limit() {
	MNT=$TOP/limits/app configure "$@"
}

# as_tenant COMMAND...: runs it to its end, in the cgroup.
as_tenant() {
	(in_cgroup "$CGROUP/tenant" "$@")
}

start_neighbour() {
	cp "$WORKLOADS/kernelheavy" secretprogram
	spawn in_cgroup "$CGROUP/secretgroup" ./secretprogram 60000
	NEIGHBOUR=$PID
}

# contain UID SCRIPT: in its own root, pid and mount namespaces, with no capabilities, and with
# perf_event_open denied. The instance is at /prof, the workloads at /app, and /out is ./out.
contain() {
	local part

	mkdir -p root/{app,dev,prof,proc,out} out
	touch root/dev/null
	mount --bind /dev/null root/dev/null
	chmod 777 out
	ln -f "$WORKLOAD_TIMES" out/times
	for part in /usr /bin /lib /lib64; do
		[[ ! -e $part || -e root$part ]] || { mkdir "root$part" && mount --bind "$part" "root$part"; }
	done
	mount --bind "$WORKLOADS" root/app
	mount --bind "$MNT" root/prof
	mount --bind out root/out
	WORKLOAD_TIMES=/out/times as_tenant timeout -s KILL 60 \
		unshare --pid --kill-child --mount --mount-proc --root=root --wd=/prof \
		setpriv "--reuid=$1" "--regid=$1" --clear-groups --bounding-set=-all --inh-caps=-all \
		/app/noperf busybox sh -ec "$2"
}

# Everything that the instance shows, in each format, as text.
everything() {
	local format

	find "$MNT" -type f ! -name buffer ! -name pprof ! -name events -exec cat {} +
	gzip -dc "$MNT/profile/pprof" | strings
	for format in perf oprofile text; do
		configure "buffer_format=$format"
		strings "$MNT/snapshot"
	done
	find "$MNT" -type l -printf '%l\n'
}

gets_own_flame_graph() {
	start_neighbour
	contain "$1" '
		grep -q "^CapEff:.0*$" /proc/self/status
		echo cpu-clock >0/event; echo 1 >0/enabled; echo 32 >backtrace_depth
		echo 1 >enable
		sh -c "echo \$\$ >/out/pid; exec /app/split 600"
		echo 0 >enable
		cat profile/flamegraph.svg >/out/graph.svg
		cat profile/top | cat >/out/top
		cat snapshot >/out/samples'
	assert_share hot "$(user_share hot out/top)" 60 3
	assert_share warm "$(user_share warm out/top)" 30 3
	assert_contains "$(<out/graph.svg)" '</svg>'
	cmp out/graph.svg "$MNT/profile/flamegraph.svg"
	assert_contains "$(get profile/folded)" ';main;hot '
	assert_eq "$(awk -F'\t' '$10 == "hot" { print $4, $5, $9 }' out/samples | sort -u)" \
		"$(<out/pid) $(<out/pid) /app/split"
	everything >all
	assert_contains "$(<all)" /app/split
	run -1 grep -aE "secret|$WORK|$WORKLOADS|${CGROUP_PATH#/}" all
}

@test "an unprivileged user in a container gets a flame graph of their own work alone" {
	chown -R "$NOBODY:$NOBODY" "$MNT"
	gets_own_flame_graph "$NOBODY"
}

@test "so does root in a container, with no capabilities" {
	gets_own_flame_graph 0
}

@test "a process that was in the container before the run has its own pid and paths" {
	contain 0 '
		/app/split 60000 &
		until grep -q split /proc/$!/comm; do :; done
		echo $! >/out/pid; echo $! >pids; cat pids >/out/shown
		echo 1 >0/enabled; echo 1 >enable
		until grep -q hot snapshot; do sleep 0.05; done
		kill $!
		cat buffer >/out/samples'
	cmp out/pid out/shown
	assert_eq "$(awk -F'\t' '$10 == "hot" { print $4, $9 }' out/samples | sort -u)" \
		"$(<out/pid) /app/split"
}

@test "no target reaches outside the cgroup, or tells what is there" {
	start_neighbour
	refused pids "$NEIGHBOUR" "no process has pid"
	refused cgroup ../secretgroup "'..'"
	refused cgroup 'web /' "ends in a blank"
	refused cgroup "$CGROUP_PATH/secretgroup" "no such cgroup"
	refused cgroup "$CGROUP/secretgroup" "no such cgroup"
	counter 0 cpu-clock
	for target in all / /sys/fs/cgroup; do
		configure pids=all "cgroup=$target" cpus=all enable=1
		sleep 0.1
		configure enable=0
		assert_eq "$(stat_sum sample_received) $(get 0/value)" "0 0"
	done
}

@test "a process that leaves the cgroup is neither sampled nor counted" {
	spawn in_cgroup "$CGROUP/tenant" "$WORKLOADS/split" 60000
	wait_for runs "$PID" split
	counter 0 cpu-clock 1000000
	configure "pids=$PID" enable=1
	wait_for grep -q hot "$MNT/snapshot"
	echo "$PID" >"$CGROUP/secretgroup/cgroup.procs"
	configure dump=1
	before="$(get 0/value) $(get stats/sample_buffered)"
	sleep 0.2
	configure enable=0
	assert_eq "$(get 0/value) $(get stats/sample_buffered)" "$before"
}

@test "cgroups are named from the instance's own" {
	mkdir "$CGROUP/tenant/worker"
	counter 0 cpu-clock
	configure cgroup=worker enable=1
	(in_cgroup "$CGROUP/tenant/worker" "$WORKLOADS/split" 50)
	configure enable=0
	assert_eq "$(awk '!/^#/ { print $NF }' "$MNT/profile/cgroups")" /worker
}

@test "code appears as file offsets, and data addresses not at all" {
	limit kernel=1
	counter 0 cpu-clock
	counter 1 page-faults 10
	configure 1/precise=1 backtrace_depth=16 enable=1
	as_tenant "$WORKLOADS/kernelheavy" 200
	configure enable=0
	assert_between "$(grep -c '	kernel	' "$MNT/snapshot")" 50 1e6
	# No file here is 256 MB long, and nothing is mapped that low.
	everything >all
	run -1 grep -aE '0x[0-9a-f]{8}|addr=' all
	gzip -dc "$MNT/profile/pprof" >pprof
	kernel_address=$'\xff\xff\xff\xff'
	LC_ALL=C run -1 grep -ac "$kernel_address" pprof
	configure buffer_format=oprofile
	"$OPFS" decode <"$MNT/snapshot" >decoded
	assert_contains "$(<decoded)" 0x
	run -1 grep -E '0x(ffff|7f|5[56])[0-9a-f]{8}' decoded
	if command -v perf >/dev/null; then
		configure buffer_format=perf
		perf script -i - -F ip --show-mmap-events <"$MNT/snapshot" >printed
		# A build id may begin as an address does.
		run -1 grep -E '(ffffffff[89a-f]|\b7f|\b5[56])[0-9a-f]{7}' <(sed -E 's/<[0-9a-f]{40}>//' printed)
	fi
}

@test "kernel time is one [kernel] frame above the user's stack, unless names are allowed" {
	counter 0 cpu-clock
	configure backtrace_depth=32 enable=1
	as_tenant "$WORKLOADS/kernelheavy" 400
	configure enable=0
	assert_share in_kernel "$(self_share '[kernel]')" 80 8
	assert_contains "$(get profile/folded)" ';main;'
	assert_eq "$(awk -F'\t' '$6 == "kernel" { print $7, $10 }' "$MNT/snapshot" | sort -u)" \
		"0x0 [kernel]"
	run -1 grep -E '\[kernel\];|syscall_64|el0_svc' "$MNT/profile/folded"

	limit kernel=1
	configure enable=1
	as_tenant "$WORKLOADS/kernelheavy" 100
	configure enable=0
	grep -qiE 'syscall|el0_svc' "$MNT/profile/folded"
	# Taking the names away again takes what had them.
	limit kernel=0
	assert_eq "$(get snapshot)" ""
}

@test "off-cpu works, and shows no kernel function" {
	counter 0 off-cpu
	configure backtrace_depth=32 enable=1
	as_tenant "$WORKLOADS/sleeper" >/dev/null
	configure enable=0
	grep -q ';main;long_naps;.*;\[kernel\] ' "$MNT/profile/folded"
	run -1 grep -E 'schedule|bats|bash;.*wait' "$MNT/profile/folded"
}

@test "wall has the tenant's sleeping threads, and neither a neighbour nor a kernel function" {
	spawn "$WORKLOADS/waiter" service 600 >/dev/null
	spawn in_cgroup "$CGROUP/tenant" sleep 600
	wait_for runs "$PID" sleep
	wait_for grep -q '^State:.S' "/proc/$PID/status"
	counter 0 wall
	configure backtrace_depth=32 duration=0.2 enable=1
	wait_for holds enable 0
	assert_between "$(folded_sum '^sleep;.*nanosleep.*;\[kernel\];\[blocked\] ')" 190000 1e9
	grep -qE '% +[0-9]+  sleep ' "$MNT/profile/top"
	run -1 grep -E 'waiter|locker|hrtimer|syscall_64' "$MNT/profile/folded"
}

@test "events outside the limit are refused, and not listed" {
	for event in cycles r00c0 0xc0 mem:0x404040:w sched:sched_switch "uprobe:$WORKLOADS/split:hot" \
		uprobe:/no/such/file:main no:such_tracepoint msr/tsc/; do
		refused 0/event "$event" "limit on events"
	done
	run -1 grep -E '^(sched:|msr/|mem:|uprobe)' "$MNT/events"
	grep -q '^off-cpu	' "$MNT/events"

	limit events=hardware
	configure 0/event=cycles 0/enabled=1
	refused 1/event sched:sched_switch "limit on events"
	refused 1/event msr/tsc/ "limit on events"
	limit events=software
	holds 0/valid 0
	refused enable 1 "limit on events"
}

@test "a rate past the limit is refused by name: written, summed, or as it happens" {
	limit max_rate=1000
	refused 0/count 1001hz max_rate
	counter 0 cpu-clock 100000
	refused enable 1 max_rate
	counter 0 cpu-clock 600hz
	counter 1 task-clock 600hz
	refused enable 1 max_rate

	configure 1/enabled=0
	counter 0 page-faults 1
	configure enable=1
	spawn in_cgroup "$CGROUP/tenant" "$WORKLOADS/faulter" 10000000
	wait_for holds enable 0
	assert_contains "$(get error)" max_rate
	assert_contains "$(get summary)" max_rate
}

@test "the rate is that of the busiest CPU, and of samples that are passed over too" {
	limit max_rate=1000
	counter 0 page-faults 1
	configure enable=1
	as_tenant taskset -c 0 "$WORKLOADS/faulter" 1600 0
	wait_for holds enable 0
	assert_contains "$(get error)" max_rate

	spawn in_cgroup "$CGROUP/tenant" sleep 600
	wait_for runs "$PID" sleep
	configure "pids=$PID" enable=1
	as_tenant "$WORKLOADS/faulter" 5000 0
	wait_for holds enable 0
	assert_contains "$(get error)" max_rate

	limit max_rate=100
	counter 0 off-cpu 0
	configure pids=all enable=1
	spawn in_cgroup "$CGROUP/tenant" bash -c 'while :; do read -rt 0.0001 <> <(:); done'
	wait_for holds enable 0
	assert_contains "$(get error)" max_rate
}

@test "memory past the limit is refused by name" {
	limit max_memory=16M
	refused buffer_size 1000000 max_memory
	refused profile_memory 17M max_memory
	counter 0 cpu-clock
	refused enable 1 max_memory
	configure buffer_size=1000 cpu_buffer_size=400000
	refused enable 1 max_memory
	configure cpu_buffer_size=auto backtrace_depth=32 enable=1
}

@test "a report past the limit on memory is refused by name" {
	limit max_memory=16M max_rate=1000000
	counter 0 page-faults 1
	configure buffer_size=20000 enable=1
	as_tenant "$WORKLOADS/faulter" 20000
	configure enable=0
	run ! get snapshot
	assert_contains "$(get error)" max_memory
	assert_between "$(samples | wc -l)" 15000 20000
}

@test "opfs gives the cause when a report is refused" {
	limit max_memory=16M max_rate=1000000
	run ! in_cgroup "$CGROUP/tenant" "$OPFS" run --mount "$MNT" -e page-faults -c 1 \
		--set backtrace_mode=fp --set profile_memory=3M -o out.folded -- \
		"$WORKLOADS/faulter" 20000 40000 20000
	assert_contains "${lines[0]}" "0/profile/folded: over the 1048576 bytes"
}

@test "an event that counts the core's other thread is refused" {
	need_x86_64
	unmount_fs
	MNT=$TOP mount_fs pmu=hsw
	mkdir "$MNT"
	limit "cgroup=$CGROUP_PATH/tenant" events=hardware
	configure 0/event=r00003c
	holds 0/valid 1
	configure 0/event=r20003c
	assert_contains "$(get 0/attr)" "outside this instance's cgroup"
}

@test "blocked readers are capped" {
	need_command python3
	run -0 python3 - "$MNT/buffer" <<-'END'
		import os, queue, sys, threading
		fd, errors = os.open(sys.argv[1], os.O_RDONLY), queue.Queue()
		def read():
		    try:
		        os.read(fd, 1)
		    except OSError as error:
		        errors.put(error.strerror)
		for _ in range(65):
		    threading.Thread(target=read, daemon=True).start()
		print(errors.get(timeout=30), flush=True)
		os._exit(0)
	END
	assert_contains "$output" busy
}

@test "open files are capped by name, and that does not lock the limits" {
	for _ in {1..64}; do
		exec {fd}<"$MNT/enable"
		held+=("$fd")
	done
	run ! cat "$MNT/enable"
	limit max_rate=500
	for fd in "${held[@]}"; do
		exec {fd}<&-
	done
	assert_contains "$(get error)" "64 open files"
}

@test "tightening a limit, or removing the cgroup, ends the run; loosening does not" {
	limit kernel=1 events=hardware
	counter 0 cpu-clock
	for tighter in max_rate=5000 max_memory=200M events=software kernel=0; do
		configure enable=1
		limit "$tighter"
		wait_for holds enable 0
	done
	configure enable=1
	limit max_rate=6000 max_memory=300M
	configure dump=1
	holds enable 1
	rmdir "$CGROUP/tenant"
	wait_for holds enable 0
}

@test "nothing from before the confinement is readable after it, even through an open file" {
	start_neighbour
	mkdir "$TOP/instances/late"
	MNT=$TOP/instances/late
	counter 0 cpu-clock
	refused duration secretvalue
	configure "pids=$NEIGHBOUR" enable=1
	wait_for grep -q secretprogram "$MNT/snapshot"
	configure rotate=1 buffer_format=oprofile
	cat "$MNT/snapshot" >/dev/null
	assert_contains "$(ls -l "$MNT/cookies")" secretprogram
	exec {report}<"$MNT/previous/processes" {stream}<"$MNT/buffer"

	MNT=$TOP configure "limits/late/cgroup=$CGROUP_PATH/tenant"
	run ! cat <&"$report"
	run ! cat <&"$stream"
	exec {report}<&- {stream}<&-
	holds enable 0
	holds pids all
	everything >all
	run -1 grep -a secret all
}

@test "a confined instance stays confined, and only such a one can be handed over" {
	MNT=$TOP
	refused limits/app/cgroup "" "stays confined"
	refused limits/app/cgroup / "confines nothing"
	holds limits/app/cgroup "$CGROUP_PATH/tenant"
	holds instances/app/error ""
	mkdir "$MNT/instances/open"
	run ! chown -R "$NOBODY" "$MNT/instances/open"
	assert_contains "$(get error)" "not confined"
	refused limits/open/owner "$NOBODY" "not confined"
	for path in . enable limits/app limits/app/cgroup instances; do
		run ! chown "$NOBODY" "$MNT/$path"
	done
	run ! chmod 666 "$MNT/instances/app/enable"
	assert_eq "$(find "$MNT" ! -user 0)" ""
}

@test "its owner enters neither the top, nor the limits, nor another's instance" {
	mkdir "$TOP/instances/other"
	MNT=$TOP configure "limits/other/cgroup=$CGROUP_PATH/secretgroup" limits/other/owner=1234
	chown -R "$NOBODY" "$MNT"
	ls -l "$TOP" >/dev/null
	assert_eq "$(find "$TOP/limits" ! -user 0)" ""
	"${AS_USER[@]}" cat "$MNT/enable"
	for path in enable summary 0/event limits/app/cgroup instances/other/enable; do
		run ! "${AS_USER[@]}" cat "$TOP/$path"
		run ! "${AS_USER[@]}" stat "$TOP/$path"
	done
	run ! "${AS_USER[@]}" ls "$TOP/instances"
	run ! "${AS_USER[@]}" mkdir "$TOP/instances/mine"
	run ! "${AS_USER[@]}" rmdir "$MNT"
}

@test "the last owner's open files go stale when an instance is handed on" {
	chown -R "$NOBODY" "$MNT"
	exec {kept}<"$MNT/enable"
	chown -R 1234 "$MNT"
	run ! cat <&"$kept"
	exec {kept}<&-
}

@test "stale files take up none of the limits, and do not keep an instance from being removed" {
	exec {stream}<"$MNT/buffer" {setting}>"$MNT/duration" {report}<"$MNT/summary"
	held=("$stream" "$setting" "$report")
	for _ in {1..61}; do
		exec {fd}<"$MNT/enable"
		held+=("$fd")
	done
	limit owner=1234
	configure buffer_format=perf
	rmdir "$MNT"
	run ! cat <&"$report"
	run ! read -rt 5 -u "$stream"
	for fd in "${held[@]}"; do
		exec {fd}<&-
	done
	MNT=$TOP holds enable 0
}

@test "a stale file does not reach the next owner's data through the page cache" {
	need_command python3
	exec {kept}<"$MNT/0/event"
	limit owner=1234
	configure 0/event=major-faults
	run -0 python3 - "$MNT/0/event" "$kept" <<-'END'
		import os, sys
		def cached(fd):
		    pipe = os.pipe()
		    try:
		        return os.read(pipe[0], os.sendfile(pipe[1], fd, 0, 100))
		    except OSError as error:
		        return error.strerror
		fd = os.open(sys.argv[1], os.O_RDONLY)
		print("new:", os.read(fd, 100))
		os.fstat(fd)
		cached(fd)
		print("old:", cached(int(sys.argv[2])))
	END
	exec {kept}<&-
	assert_contains "${lines[0]}" major-faults
	[[ ${lines[1]} == old:* && ${lines[1]} != *major-faults* ]]
}

@test "a link that an earlier owner has kept open tells no path" {
	need_command python3
	limit owner=1234
	counter 0 cpu-clock
	configure buffer_format=oprofile enable=1
	as_tenant "$WORKLOADS/split" 50
	configure enable=0
	cat "$MNT/snapshot" >/dev/null
	run -0 python3 - "$MNT"/cookies/* <<-'END'
		import os, sys
		link = os.open(sys.argv[1], os.O_PATH | os.O_NOFOLLOW)
		for uid in 1234, 1235:
		    os.seteuid(0)
		    os.seteuid(uid)
		    try:
		        print(os.readlink("", dir_fd=link)[0])
		    except OSError as error:
		        print(error.strerror)
	END
	assert_eq "${lines[*]}" "/ Permission denied"
}

@test "JIT code has its names, and no address" {
	counter 0 cpu-clock
	configure backtrace_depth=16 enable=1
	as_tenant unshare --pid --fork --mount sh -c \
		'mount -t tmpfs none /tmp; exec /proc/self/fd/7 jit made_here' 7<"$WORKLOADS/loader"
	configure enable=0
	assert_eq "$(awk -F'\t' '$9 == "[anon]" { print $7, $10 }' "$MNT/snapshot" | sort -u)" \
		"0x0 made_here"
	everything >all
	run -1 grep -aE '0x[0-9a-f]{8}' all
	configure buffer_format=oprofile
	"$OPFS" decode <"$MNT/snapshot" >decoded
	run -1 grep -E '0x[0-9a-f]{10}' <(sed 's/0x0*/0x/g' decoded)
}
