# What opfs legacy gives a command. These need no OProfile.

load helpers
load legacy

setup() {
	common_setup
	make_sandbox
}

# fake_daemon SCRIPT: a bin/oprofiled.
fake_daemon() {
	mkdir bin
	printf '#!/bin/sh\n%s\n' "$1" >bin/oprofiled
	chmod +x bin/oprofiled
}

@test "the mount is made once, lasts, and is listed where opcontrol looks" {
	legacy --timer true &
	legacy --timer true
	wait $!
	assert_eq "$(mounts_in_sandbox)" 1
	assert_eq "$(legacy grep -w oprofilefs /proc/filesystems)" $'nodev\toprofilefs'
	assert_eq "$(legacy sh -c 'echo "a b" | grep -o "a b"')" 'a b'
	run -1 legacy --software true
	assert_contains "$output" 'mounted in timer mode'
	legacy sh -ec 'umount /dev/oprofile; grep -q oprofilefs /proc/filesystems'
	assert_eq "$(get cpu_type)" timer
	run -7 legacy sh -c 'exit 7'
	run -127 legacy ophelp
	assert_contains "$output" 'put its directory in PATH or OPDIR'
}

@test "another kind of mount is left alone, and a user is told to be root" {
	run -1 inside "${AS_USER[@]}" /proc/self/fd/7 legacy true 7<"$OPFS"
	assert_contains "$output" 'be root'
	inside "$OPROFILEFS" /dev/oprofile
	run -1 legacy true
	assert_contains "$output" 'mounted without -o legacy'
	assert_eq "$(mounts_in_sandbox)" 1
}

@test "oprofiled alone gets lookup_dcookie" {
	need_command /usr/bin/python3
	[[ $(uname -m) == x86_64 ]] || skip "knows the system calls' numbers for x86-64 only"
	cat >lookup.py <<-'EOF'
		import ctypes, errno, os, sys
		libc = ctypes.CDLL(None, use_errno=True)
		def look_up(cookie, size):
		    path = ctypes.create_string_buffer(size)
		    length = libc.syscall(212, ctypes.c_ulong(cookie), path, ctypes.c_size_t(size))
		    return errno.errorcode[ctypes.get_errno()] if length < 0 else (path.value.decode(), length)
		buffer = os.open("/dev/oprofile/buffer", os.O_RDONLY)
		os.system(f"echo 1 >/dev/oprofile/enable; {sys.argv[1]} 30; echo 0 >/dev/oprofile/enable")
		os.read(buffer, 1 << 20)
		wanted = (os.path.realpath(sys.argv[1]), len(os.path.realpath(sys.argv[1])) + 1)
		cookies = [int(name, 16) for name in os.listdir("/dev/oprofile/cookies")]
		[cookie] = [cookie for cookie in cookies if look_up(cookie, wanted[1]) == wanted]
		print(look_up(cookie, wanted[1] - 1), look_up(cookie + 1, 99), libc.syscall(39) == os.getpid())
	EOF
	fake_daemon "exec /usr/bin/python3 lookup.py '$WORKLOADS/split'"
	assert_eq "$(OPDIR=bin legacy --timer sh -c "echo \${LD_PRELOAD-none}; \$OPDIR/oprofiled" | xargs)" \
		'none ERANGE EINVAL True'
}

@test "the kernel's symbols are a file, and its range follows KASLR" {
	need_kernel_symbols
	need_command objdump
	legacy objdump -t /run/opfs/vmlinux >symbols
	assert_eq "$(awk '$NF == "schedule" { print $1 }' symbols)" "$(kernel_address schedule)"
	assert_eq "$(inside stat -Lc %a /run/opfs/vmlinux)" 600
	fake_daemon "echo \$* \$GLIBC_TUNABLES"
	start=$(kernel_address _stext) end=$(kernel_address _etext)
	linked=$(printf %x,%x $((0x$start - 0x1e00000)) $((0x$end - 0x1e00000)))
	assert_eq "$(legacy bin/oprofiled "--kernel-range=$linked")" "--kernel-range=$start,$end"
	run -0 legacy bin/oprofiled --kernel-range=1000,2000 --ext-feature=ibs:op
	assert_contains "$output" "not the size of the running kernel's code"
	assert_contains "$output" '--kernel-range=1000,2000 --ext-feature=ibs:op glibc.malloc.'
}

@test "oprofiled gets the kernel's range, and its command line does not show it" {
	fake_daemon "echo \$1; tr '\\0' ' ' </proc/\$\$/cmdline"
	run -0 --separate-stderr legacy bin/oprofiled --kernel-range=1000,2000
	assert_eq "${lines[0]}" --kernel-range=1000,2000
	assert_contains "${lines[1]}" --kernel-range=xxxxxxxxx
}
