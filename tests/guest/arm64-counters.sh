# shellcheck shell=sh
# On one emulated CPU with a PMU. tests/shell/slow/arm64.bats judges the results.
say model "$(cat cpu_type 0/event | xargs)"
show events events | grep -v Tracepoint

counter 0 cycles 100000
profile split 200
say cycles "$(cat 0/value)" "$(tally 3 0)"
show top profile/top

# The same work in both modes, then in each.
for modes in 1:1 1:0 0:1; do
	echo "${modes%:*}" >0/user
	echo "${modes#*:}" >0/kernel
	profile kernelheavy 50
	say "modes-$modes" "$(cat 0/value)" "$(tally 6 user)" "$(tally 6 kernel)"
done

# The daemon stands still while a tiny ring overflows.
echo 1 >reset
counter 0 cycles 50000
echo 16 >cpu_buffer_size
daemon=$(pidof oprofilefs)
profile sh -c "kill -STOP $daemon; split 100; kill -CONT $daemon"
say loss "$(cat 0/value)" "$(tally 3 0)" "$(total sample_lost_overflow)" "$(total sample_received)"
say loss-notices "$(awk '/^# lost/ { n += $3 } END { print n + 0 }' buffer)"

# Eight events on six counters. Each instruction is a cycle, so all should count alike.
echo 1 >reset
counter 0 instructions 0
profile split 300
say alone "$(cat 0/value)"
event=0
for spelling in instructions r8 0x8 inst_retired INST_RETIRED:u:k cpu/event=8/ 8 instructions; do
	counter $event $spelling 0
	event=$((event + 1))
done
profile split 300
say shared "$(cat [0-7]/value | xargs)"
show shared-summary summary

echo 1 >reset
counter 0 instructions 0
counter 1 task-clock 0
mkfifo /tmp/hogging
bystander hog sh -c 'echo >/tmp/hogging; exec sleep 1000' &
hog=$!
read -r _ </tmp/hogging
profile split 20
show starved-summary summary
say starved "$(cat 0/value)"

# Only the cycle counter is left, and at a rate the CPU's sampling event takes it.
echo 1 >reset
counter 0 cycles 999hz
profile split 300
kill $hog
show estimated-summary summary
say estimated "$(cat 0/value)"

# Eight sampling events on six counters.
echo 1 >reset
for event in 0 1 2 3 4 5 6 7; do
	counter $event instructions 100hz
done
profile split 300
show samplers-summary summary

# Far more interrupts than the kernel allows in a tick.
echo 1 >reset
echo 750 >/proc/sys/kernel/perf_event_max_sample_rate
counter 0 cycles 100000
profile split 50
say throttled "$(cat stats/throttled)"
show throttled-summary summary
say lowered "$(echo auto >0/count && grep sample_freq 0/attr)"
echo 100000 >/proc/sys/kernel/perf_event_max_sample_rate

# These programs have no frame pointers.
echo 1 >reset
counter 0 page-faults 1
echo 64 >backtrace_depth
profile faulter 500 2000 16
show stacks profile/folded
counter 0 cycles 200000
profile kernelheavy 40
show joined-stacks profile/folded

# A group. This kernel cannot read one in inherited events, so a copy of it counts the whole CPU.
echo 1 >reset
counter 0 cycles 100000
counter 1 instructions 0
echo 0 >1/leader
# QEMU loses the interrupt of an overflow inside a context switch (docs/testing.md).
echo 0 >0/kernel
echo 0 >1/kernel
split 100000 &
neighbour=$!
profile split 100
kill $neighbour
say group "$(cat 0/value 1/value | xargs)" "$(tally 3 0)"
show group-top profile/top
echo all >pids
echo 0 >start_on_exec
echo 0 >0/count
for event in 1 2 3 4 5 6 7; do
	counter $event instructions 0
	echo 0 >$event/leader
done
(echo 1 >enable) 2>/dev/null || show too-large error

# Nor does it copy paths.
echo 1 >reset
counter 0 syscalls:sys_enter_openat 1
echo 16 >backtrace_depth
profile opener
show paths profile/fields/filename
echo 'filename ~ "*/settings"' >0/filter
profile opener
say filtered "$(cat 0/value)"

opfs check >/tmp/check || say check-status $?
show check /tmp/check
LD_PRELOAD=/bin/miscount.so opfs check >/tmp/check || say falsified-status $?
show falsified /tmp/check
