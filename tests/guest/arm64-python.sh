# shellcheck shell=sh
# Python's frames on arm64. It needs GUEST_PACKAGES=python3-minimal.
cat >/tmp/app.py <<'END'
def hot():
    for _ in range(60_000): pass
def warm():
    for _ in range(30_000): pass
def cold():
    for _ in range(10_000): pass
def main():
    open("/tmp/ready", "w")
    for _ in range(60):
        hot(); warm(); cold()
main()
END

counter 0 cycles 1999hz
echo 64 >backtrace_depth
python3 -S /tmp/app.py &
until [ -e /tmp/ready ]; do sleep 0.01; done
echo $! >pids
echo 1 >enable
wait $!
echo 0 >enable
show folded profile/folded

# Each kind of hook, on an older kernel than the host's.
cat >/tmp/calls.py <<-'END'
	import os
	def one(): os.write(null, b'1')
	def two(): os.write(null, b'22')
	null = os.open('/dev/null', os.O_WRONLY)
	sum(range(3000000))
	for _ in range(20): one(); two(); two()
	def spin(): sum(range(3000000))
	spin()
END
[ -d /sys/kernel/tracing/events ] || mount -t tracefs none /sys/kernel/tracing
counter 0 syscalls:sys_enter_write 1
counter 1 uprobe:/usr/bin/python3.11:_Py_write 1
counter 2 cpu-clock 1000000
profile /usr/bin/python3.11 -S /tmp/calls.py
show tracepoint 0/profile/folded
show uprobe 1/profile/folded
show clock 2/profile/folded
show summary summary
