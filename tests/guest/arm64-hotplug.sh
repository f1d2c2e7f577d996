# shellcheck shell=sh
# On four emulated CPUs. tests/shell/slow/arm64.bats judges the results.

# online CPU 0|1
online() {
	echo "$2" >"/sys/devices/system/cpu/cpu$1/online"
}

# work NAME CPU...: 20 ms on each, under a name that tells its samples from all others.
work() {
	ln -sf /bin/split "/tmp/$1"
	name=$1
	shift
	for cpu; do
		taskset -c "$cpu" "/tmp/$name" 20
	done
}

report() {
	awk -F '\t' -v run="$1" '$10 ~ /^(hot|warm|cold)$/ { n[$8 " " $2]++ }
		END { for (key in n) print "@", run, key, n[key] }' snapshot
}

story() {
	work before 0 2 3
	online 1 1
	sleep 1
	work joined 1
	online 2 0
	work without 0 1 3
	online 2 1
	sleep 1
	work returned 2
	online 3 0
	online 3 1
	sleep 1
	work bounced 3
}

for target in all $$; do
	online 1 0
	say online "$(cat /sys/devices/system/cpu/online)"
	echo 1 >reset
	counter 0 cpu-clock 200000
	counter 1 cycles 0
	echo "$target" >pids
	echo 1 >enable
	story
	echo 0 >enable
	report "$([ "$target" = all ] && echo machine || echo process)"
done
