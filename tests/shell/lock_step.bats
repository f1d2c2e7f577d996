# A rate keeps its mean, and does not fall into step with a program that has a period of its own.
# shellcheck disable=SC2016 # scripts for inner shells
load helpers

# in_mount SCRIPT [ARGUMENT...]: runs it in $MNT, as the user who mounted.
in_mount() {
	"${MOUNT_WITH[@]}" env -C "$MNT" bash -ec "$1" bash "${@:2}"
}

# stays_out_of_step SCRIPT: the script starts a run, and then its arguments.
stays_out_of_step() {
	local count rate period quarter rest

	in_mount 'echo 0 >inline_frames'
	while read -r count rate period; do
		in_mount "echo cpu-clock >0/event; echo $count >0/count; echo 1 >0/enabled; $1" \
			"$WORKLOADS/periodic" "$period" $((800000 / rate)) >share
		in_mount 'echo 0 >enable; cat profile/top' >top
		in_mount 'grep -v "^#" buffer' >seen
		quarter=$(self_samples quarter top) rest=$(self_samples rest top)
		assert_near $((100 * quarter / (quarter + rest))) "$(<share)" 7
		# 800 are due for the time that the workload got; the count also has what was stolen. On a
		# shared CPU, chance decides whose each sample is, which spreads them by up to 3.5%.
		assert_near "$(wc -l <seen)" 800 13% "$(in_mount 'cat 0/value') * $rate / 1e9"
		assert_eq "$(grep -o 'period=[0-9]*' seen | sort -u)" "period=$((1000000000 / rate))"
	done <<-END
		auto 999 1001001
		4000hz 4000 250000
		4000hz 4000 500000
		4000hz 4000 125000
	END
}

AS_PROCESS='echo $$ >pids; echo 1 >start_on_exec; echo 1 >enable; exec "$@"'
IN_CGROUP='echo 1 >enable; echo $$ >"$CGROUP/cgroup.procs"; exec "$@"'

@test "a rate does not lock on to a process" {
	mount_fs
	stays_out_of_step "$AS_PROCESS"
}

@test "a rate does not lock on to a cgroup" {
	make_cgroup
	export CGROUP
	mount_fs
	configure "cgroup=$CGROUP_PATH"
	stays_out_of_step "$IN_CGROUP"
}

@test "a rate does not lock on in a confined instance" {
	make_cgroup
	export CGROUP
	mount_fs
	make_confined app max_rate=4000
	within app stays_out_of_step "$IN_CGROUP"
}

@test "a rate does not lock on to an ordinary user's process, whose events are inherited" {
	need_command fusermount3
	need_paranoid_2
	mount_as_user
	stays_out_of_step "$AS_PROCESS"
	assert_contains "$(in_mount 'cat summary')" "Whole CPUs may not be sampled"
}

# A timer pulls a loop into step even if their periods are a few percent apart. With two timers
# that never change, one interval follows over half of the samples.
no_period_lasts() {
	counter 0 cpu-clock 999hz
	configure cpus=0 backtrace_depth=0 enable=1
	wait_for has_samples 3000
	configure enable=0
	samples >seen
	awk '{ time[NR] = $1 * 1e5 }
		END {
			for (i = 1; i < NR - 3; i++)
				for (j = i + 1; j <= i + 3; j++) bins[int(time[j] - time[i])]++
			for (bin = 150; bin < 300; bin++)
				if (bins[bin] + bins[bin + 1] > most) most = bins[bin] + bins[bin + 1]
			print int(100 * most / NR)
		}' seen >commonest
	assert_between "$(<commonest)" 1 33
}

@test "a rate keeps no period for long" {
	need_root
	mount_fs
	spawn taskset -c 0 "$WORKLOADS/split" 60000
	no_period_lasts
}

@test "a cgroup's rate keeps no period for long" {
	make_cgroup
	mount_fs
	spawn in_cgroup "$CGROUP" taskset -c 0 "$WORKLOADS/split" 60000
	configure "cgroup=$CGROUP_PATH"
	no_period_lasts
}

@test "a fixed count keeps its period" {
	mount_fs
	counter 0 cpu-clock 1000000
	configure cpus=0
	spawn taskset -c 0 "$WORKLOADS/split" 60000
	configure duration=0.5 enable=1
	wait_for holds enable 0
	# The median of the intervals between samples, in microseconds.
	samples | awk 'NR > 1 { printf "%.0f\n", ($1 - last) * 1e6 } { last = $1 }' | sort -n >steps
	assert_near "$(sed -n "$(($(wc -l <steps) / 2))p" steps)" 1000 1%
}
