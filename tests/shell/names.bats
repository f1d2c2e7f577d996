# Where names come from: debug files, the vDSO, the kernel, BPF and perf map files.
# shellcheck disable=SC2016,SC2034 # inner shells expand these, and the helpers read those

load helpers
load name_helpers

# strip_to PROGRAM DEBUG_FILE: makes `v`, which has only the dynamic symbols.
strip_to() {
	mkdir -p "$(dirname "$2")"
	objcopy --only-keep-debug "$WORKLOADS/$1" "$2"
	strip -o v "$WORKLOADS/$1"
}

build_id_path() {
	readelf -n "$1" | sed -nE 's|.*Build ID: (..)(.*)|.build-id/\1/\2.debug|p'
}

# A prefix that runs a command in new pid and mount namespaces, with an empty /tmp.
IN_OWN_TMP=(unshare --mount --pid --fork sh -c 'mount -t tmpfs none /tmp && cd / && exec "$@"' sh)

# The map files of this test's processes, which would stay in the machine's /tmp.
teardown() {
	[[ -z ${PID-} ]] || rm -f "/tmp/perf-$PID.map"
	common_teardown
}

@test "a debug link gives names and lines, and one that does not match is passed over" {
	strip_to alpha .debug/v.debug
	objcopy --add-gnu-debuglink=.debug/v.debug v
	objcopy --only-keep-debug "$WORKLOADS/omega" v.debug
	profile ./v
	ran v "$WORK/v" in_alpha
	assert_contains "$(get profile/lines)" named.c:
}

@test "with no debug file to trust, stripped code is grouped by function" {
	strip_to alpha secret
	mkdir .debug
	cp secret v.debug
	objcopy --add-gnu-debuglink=v.debug v
	# A user's program must not lead to a file that only root may read, nor wait for a FIFO.
	chown "$NOBODY" v
	chmod 600 secret
	ln -sf secret v.debug
	mkfifo .debug/v.debug
	profile ./v
	ran v "$WORK/v" "\\[v\\+0x$(nm secret | sed -n 's/^0*\(.*\) t in_alpha$/\1/p')\\]"
}

@test "a debug link into the daemon's own mount holds up nothing" {
	strip_to alpha .debug/v.debug
	objcopy --add-gnu-debuglink=.debug/v.debug v
	ln -s "$MNT/0/profile/top" v.debug
	# The link is followed only once the report has samples, which need those very names.
	profile "$WORKLOADS/omega"
	assert_between "$(user_share in_omega)" 80 100
	indexer=$(pgrep -P "$DAEMON")
	kill -STOP "$indexer"
	profile ./v
	kill -CONT "$indexer"
	assert_between "$(user_share in_alpha)" 80 100
}

@test "a debug file is found by build id, in the process's root and in ours" {
	make_root root
	strip_to alpha "root/usr/lib/debug/$(build_id_path "$WORKLOADS/alpha")"
	mv v root/v
	profile chroot root /v 300
	ran v /v in_alpha

	[[ -d /usr/lib/debug ]] || skip "needs /usr/lib/debug"
	strip_to omega "debug/$(build_id_path "$WORKLOADS/omega")"
	mount --bind debug /usr/lib/debug
	mv v root/v
	profile chroot root /v 300
	ran v /v in_omega
}

@test "MiniDebugInfo gives names" {
	strip_to alpha mini
	strip --strip-debug mini
	xz mini
	objcopy --add-section .gnu_debugdata=mini.xz v
	profile ./v
	ran v "$WORK/v" in_alpha
}

@test "stripped gzip has a row for each function, not for each address" {
	head -c 3000000 /dev/urandom | base64 >text
	profile gzip -9 text
	assert_between "$(grep -c ' \[gzip+0x[0-9a-f]*\]$' "$MNT/profile/top")" 2 30
	never_ran gzip '.*/gzip' '\[unknown\]'
}

@test "vDSO functions have names" {
	counter 0 cpu-clock 9999hz
	profile "$WORKLOADS/loader" vdso
	ran loader '\[vdso\]' '.*clock_gettime.*'
	never_ran loader '\[vdso\]' '\[unknown\]'
}

@test "a 32-bit program has its names, and not those of the 64-bit vDSO" {
	cat >small.c <<-'END'
		static __attribute__((noinline)) void in_small(void *gate)
		{
			for (int i = 0, call; i < 400000; i++) {
				for (volatile int j = 0; j < 500; j++) ;
				__asm__ volatile("call *%2" : "=a"(call) : "0"(20), "r"(gate));
			}
		}
		void start(long *stack)
		{
			long *at = stack + stack[0] + 2;
			while (*at++) ;
			while (*at != 32) at += 2;
			in_small((void *)at[1]);
			__asm__ volatile("int $0x80" : : "a"(1), "b"(0));
		}
		__asm__(".globl _start; _start: push %esp; call start");
	END
	cc -m32 -O1 -nostdlib -static -fno-pie -fno-stack-protector -o small small.c ||
		skip "needs a compiler for 32-bit x86"
	counter 0 cpu-clock 9999hz
	profile ./small || skip "needs a kernel that runs 32-bit programs"
	ran small "$WORK/small" in_small
	ran small '\[vdso\]' '\[unknown\]'
	never_ran small '\[vdso\]' '[^[].*|\[vdso.*'
}

# Whether the kernel is known to take the program that names its addresses.
can_ask_kernel() {
	zgrep -sqx CONFIG_BPF_EVENTS=y /proc/config.gz "/boot/config-$(uname -r)" &&
		! grep -sq '\[confidentiality' /sys/kernel/security/lockdown
}

@test "kernel functions have the names of /proc/kallsyms, with and without BPF" {
	local without

	for without in '' --bounding-set=-bpf,-sys_admin; do
		if [[ -n $without ]]; then
			unmount_fs
			mount_by_descriptor setpriv "$without"
			counter 0 cpu-clock 999hz
		fi
		profile dd if=/dev/urandom of=/dev/null bs=1M count=60 status=none
		ran dd '\[kernel\]' '[a-z_].*'
		samples | awk -F '\t' '$6 == "kernel" { print substr($7, 3), "~", $10 }' >sampled
		# Past the kernel's own code, another test's BPF program may have run and be gone by now.
		grep -v ' __pfx_' /proc/kallsyms | LC_ALL=C sort - sampled | awk '
			$3 == "_etext" { past = 1 }
			past && $2 == "~" && $3 ~ /^bpf_prog_/ { next }
			$2 != "~" { if ($1 "" != address) names = " "; address = $1 ""; names = names $3 " " }
			$2 == "~" && !index(names, " " $3 " ") { print $0, "is not among" names; wrong = 1 }
			END { exit wrong }'
		[[ -n $without ]] || ! can_ask_kernel ||
			test -n "$(find "/proc/$DAEMON/fd" -lname '*bpf-prog')"
	done
}

# The pipe makes a storm of context switches.
# bats test_tags=alone
@test "backtrace_spinlocks charges a lock's time to its caller" {
	local locks='_raw_(spin|read|write)_(un)?lock.*'
	local busy_pipe='dd if=/dev/zero bs=1 count=30000 status=none | cat >/dev/null'

	grep -qE " T $locks" /proc/kallsyms || skip "needs a kernel with lock functions"
	counter 0 cpu-clock 9999hz
	a_sample_falls_in_a_lock() {
		profile sh -c "$busy_pipe" && (($(count_samples dd '\[kernel\]' "$locks") > 0))
	}
	wait_for a_sample_falls_in_a_lock
	configure backtrace_spinlocks=1
	profile sh -c "$busy_pipe"
	ran dd '\[kernel\]' '.*'
	never_ran dd '.*' "$locks"
}

@test "BPF programs have names after they are unloaded, even those older than the run" {
	[[ $(</proc/sys/net/core/bpf_jit_kallsyms) == 1 ]] || skip "needs net.core.bpf_jit_kallsyms"
	mkfifo go
	exec 7<>go
	spawn_ready "$WORKLOADS/bpfrunner" older newer newest <go
	configure "pids=$PID" enable=1
	echo >go
	reap "$PID"
	configure enable=0
	ran bpfrunner '\[kernel\]' 'bpf_prog_[0-9a-f]*_older'
	ran bpfrunner '\[kernel\]' 'bpf_prog_[0-9a-f]*_newer'
	ran bpfrunner '\[kernel\]' 'bpf_prog_[0-9a-f]*_newest'
}

@test "a perf map is read as it grows, serves a forked child, and outlives its process" {
	spawn_held "$WORKLOADS/loader" jit first pause 'second one' fork >ready
	configure "pids=$PID" enable=1
	release "$PID"
	wait_for has_run loader '\[anon\]' first
	wait_for test -s ready
	finish_paused "$PID"
	assert_sampled run_at "$(count_samples loader '\[anon\]' 'second one')" 200 25%
	echo "0 ffffffff another process" >"/tmp/perf-$PID.map"
	ran loader '\[anon\]' first
}

# Profiles JIT code up to a pause. Its perf map goes to ./map, through a link that is then removed.
sample_without_map() {
	spawn_held "$WORKLOADS/loader" jit first pause >ready
	ln -s "$WORK/map" "/tmp/perf-$PID.map"
	configure "pids=$PID" enable=1
	release "$PID"
	wait_for test -s ready
	rm "/tmp/perf-$PID.map"
}

@test "a perf map may hold junk, but not be too large" {
	sample_without_map
	configure dump=1
	local map=/tmp/perf-$PID.map entry
	entry=$(cut -d ' ' -f 1,2 map)
	{ head -c 200000 /dev/zero && printf '\njunk\n%s renamed\n' "$entry"; } >"$map"
	assert_between "$(user_share renamed)" 80 100
	truncate -s 1T "$map"
	assert_contains "$(get profile/top)" "past the limit"
}

@test "a perf map that is emptied and written again leaves old samples their names" {
	spawn_held "$WORKLOADS/loader" jit first second pause >ready
	configure "pids=$PID" enable=1
	release "$PID"
	wait_for test -s ready
	configure dump=1
	local map=/tmp/perf-$PID.map kept first second
	kept=$(grep second "$map")
	first=$(self_samples first) second=$(self_samples second)
	ran loader '\[anon\]' first
	ran loader '\[anon\]' second
	: >"$map"
	get profile/top >/dev/null
	echo "$kept" >>"$map"
	assert_eq "$(self_samples first) $(self_samples second)" "$first $second"
}

@test "with no buffer, an older process that works briefly after a quiet time has its names" {
	spawn_ready "$WORKLOADS/loader" jit pause brief brief brief
	configure 0/count=99hz buffer_size=0 "pids=$PID" enable=1
	sleep 0.5
	configure dump=1
	finish_paused "$PID"
	assert_between "$(user_share brief)" 50 100
}

top_has() {
	grep -q "$1" "$MNT/profile/top"
}

@test "names that turn up after a run has ended reach a report that was read before" {
	sample_without_map
	configure enable=0
	run ! top_has later
	sed 's/first/later/' map >"/tmp/perf-$PID.map"
	wait_for top_has later
}

@test "a FIFO, a link or another user's file is not taken for a perf map" {
	local plant

	for plant in 'mkfifo' 'ln -s /tmp/elsewhere' "install -o $NOBODY /dev/null"; do
		profile "${IN_OWN_TMP[@]}" sh -c "$plant"' /tmp/perf-1.map; exec /proc/self/fd/7 jit "$0" "$0" "$0"' \
			"$([[ $plant == mkfifo ]] && echo - || echo planted)" 7<"$WORKLOADS/loader"
		ran '.*' '\[anon\]' '\[unknown\]'
		assert_contains "$(get profile/top)" "not a regular file of the process's user"
	done
}

@test "node in its own namespaces has JavaScript names, or a hint that names the flag" {
	need_command node
	local script='function hot(n) { let x = 1; while (n--) x = (x * 31 + n) | 0; return x }
		while (process.cpuUsage().user < 300e3) hot(1e6)'

	configure runtime_frames=off
	profile "${IN_OWN_TMP[@]}" node --perf-basic-prof --no-logfile-per-isolate --logfile=/dev/null -e "$script"
	ran '(node|MainThread)' '\[anon\]' '.*hot.*'
	profile "${IN_OWN_TMP[@]}" node -e "$script"
	assert_contains "$(get profile/top)" --perf-basic-prof
}
