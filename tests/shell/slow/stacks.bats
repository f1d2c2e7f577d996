# Stacks of real programs at length, and beside perf's.

load ../helpers
load ../stack_helpers

write_source() {
	need_command g++
	cat >source.cc <<-'END'
		#include <algorithm>
		#include <map>
		#include <string>
		#include <vector>
		int main(int count, char **words)
		{
			std::vector<std::string> all(words, words + count);
			std::map<std::string, int> seen;
			std::stable_sort(all.begin(), all.end());
			for (auto &word : all)
				seen[word]++;
			return seen.size();
		}
	END
}

# profile_apart COMMAND...: as profile, in a cgroup. Without one a rate samples whole CPUs, and other
# programs' stacks fill the rings, and the queue in which ours wait for their index.
profile_apart() {
	make_cgroup
	spawn_held "$@"
	echo "$PID" >"$CGROUP/cgroup.procs"
	configure "cgroup=$CGROUP_PATH" "pids=$PID" start_on_exec=1 enable=1
	release "$PID"
	reap "$PID"
	configure enable=0
}

unwound_by_perf() {
	perf script -i "$1" --no-inline --max-stack 1024 --ns -F time,ip,sym,dso 2>/dev/null
}

# A line a sample: its time, then its user frames' addresses, innermost first.
user_chains() {
	awk '/^\t/ { if (length($1) < 16) printf " %s", $1; next } NF { printf "\n%s", $1 }' | tail -n +2
}

@test "python3, xz and gzip reach their entry points, kernel time included" {
	# Python's own frames would be cut until its walker is loaded.
	mount_for_stacks 999hz runtime_frames=off
	head -c 3000000 /usr/bin/python3 >input
	profile_apart /usr/bin/python3 -c '
import json, re
for i in range(100000): re.sub("[0-9]+", lambda m: str(len(m[0])), json.dumps({"a": [i, 2.5]}))'
	stacks_match 98 "$(entry_pattern /usr/bin/python3)"
	profile_apart xz -T1 -k input
	stacks_match 98 "$(entry_pattern "$(command -v xz)")"
	profile_apart gzip -k -9 input
	stacks_match 98 "$(entry_pattern "$(command -v gzip)")"
}

# It takes stacks on whole CPUs, and may lose none.
# bats test_tags=alone
@test "a compile on every CPU loses no samples, and has as many whole stacks as perf gets" {
	local ours theirs

	need_command perf
	write_source
	mount_for_stacks 999hz
	# shellcheck disable=SC2016 # for the inner shell
	profile sh -c 'for i in $(seq "$(nproc)"); do g++ -O2 -S source.cc -o /dev/null & done; wait'
	assert_eq "$(samples_lost)" 0
	books_balance
	ours=$(stack_share '^(_start|\[[^;]*\]);__libc_start_main')
	perf record -q --no-bpf-event -N -e cpu-clock -F 999 --call-graph dwarf -m 32M -o perf.data \
		g++ -O2 -S source.cc -o /dev/null
	# perf often stops just short of the entry point, so the start code is enough.
	theirs=$(unwound_by_perf perf.data |
		awk 'BEGIN { RS = "" } { all++; whole += /__libc_start|\/ld-/ } END { print 100 * whole / all }')
	echo "# whole stacks: $ours%, and $theirs% with perf" >&3
	assert_between "$theirs" 30 "$ours"
}

@test "perf unwinds the same recorded samples to the same addresses" {
	local all frames wrong

	need_command perf
	need_unwinding
	write_source
	# shellcheck disable=SC2016 # for the inner shell
	perf record -q --no-bpf-event -N -e cpu-clock:u -F 999 --call-graph dwarf -m 32M -o perf.data \
		sh -c 'g++ -O2 -S source.cc -o /dev/null; "$0" qsort 200' "$WORKLOADS/stacks"
	mount_fs "replay=$WORK/perf.data"
	configure backtrace_depth=1024 buffer_format=perf enable=1
	get buffer >ours.data
	# Where perf loses its way it guesses, so only the stacks that it gets to the start code count.
	unwound_by_perf perf.data | awk 'BEGIN { RS = "" } /__libc_start/' | user_chains >theirs
	unwound_by_perf - <ours.data | user_chains >ours
	# perf shows a caller at the byte before the return address, and may stop sooner than we do.
	read -r all frames wrong < <(python3 - <<-'END'
		def chains(path):
		    return {w[0]: [int(a, 16) for a in w[1:]] for w in map(str.split, open(path))}
		ours, theirs = chains("ours"), chains("theirs")
		pairs = [(ours[time], theirs[time]) for time in theirs]
		wrong = [p for p in pairs if len(p[0]) < len(p[1]) or any(not 0 <= a - b <= 1 for a, b in zip(*p))]
		print(len(pairs), sum(len(b) for a, b in pairs), len(wrong))
	END
	)
	echo "# $all samples: $frames frames compared, $wrong samples at odds" >&3
	assert_between "$all" 100 1e9
	assert_between "$frames" "8 * $all" 1e9
	assert_between "$wrong" 0 "0.005 * $all"
}

@test "clang++ -O2 has whole stacks by default, and loses no samples" {
	need_command clang++
	need_root
	write_source
	mount_for_stacks 999hz
	# The first run leaves the indexes of clang's libraries, which are large.
	profile_apart clang++ -O2 -S source.cc -o /dev/null
	profile_apart clang++ -O2 -S source.cc -o /dev/null
	assert_eq "$(samples_lost)" 0
	assert_between "$(stack_share '^\[cut\]')" 0 2
}
