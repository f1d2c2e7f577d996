"""The row `inline`: a report with inlined frames, beside perf script --inline on one recording."""

import subprocess
from pathlib import Path

from measure import DAEMON, ROOT, Cost, Failure, run_step

RECORD = r"""seq -f 'the %g matching words ended' 400000 |
perf record -q -o matcher.data -e cpu-clock -F 999 --call-graph dwarf -m 2M ./matcher '[a-z]+(ing|ed)\b'
"""
REPLAY = """set -e
"$0" -o replay=matcher.data mount
trap 'umount mount' EXIT
echo 256 > mount/backtrace_depth
echo 1 > mount/enable
while read -r running < mount/enable; [ "$running" = 1 ]; do sleep 0.05; done
cat mount/profile/folded
"""
SIDES = (["sh", "-c", REPLAY, DAEMON],
         ["perf", "script", "-i", "matcher.data", "--inline", "-F", "comm,ip,sym"])


def cpu_of(command):
    cost = Cost()
    run_step(cost, command, "answer", False)
    # g++ leaves no copy of this function that is not inlined.
    if "_M_search_from_first" not in Path("answer").read_text(errors="replace"):
        raise Failure(f"{command[0]} found no inlined frames")
    return cost.cpu


def row_inline(bench):
    subprocess.run(["g++", "-O2", "-g", "-o", "matcher", ROOT / "tests/bench/compile.cc"], check=True)
    subprocess.run(["sh", "-c", RECORD], stdout=subprocess.DEVNULL, check=True)
    Path("mount").mkdir(exist_ok=True)
    pairs = [[cpu_of(side) for side in SIDES] for _ in range(bench.options.runs)]
    bench.ratio("A recording of optimised C++ to `folded`, beside `perf script --inline`: CPU", pairs,
                (1e3, "ms"), 0.1)
