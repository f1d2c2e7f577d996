"""The row `churn`: how much a program that makes many side-band records is disturbed.

A virtual machine's speed drifts by more than the difference. So copies of the program take short
turns: one under each profiler, and one alone. A profiler is switched off between its turns, since
its events on whole CPUs would cost the other copies too. Shares are compared with those of a fourth
copy under `perf record -a`, as perf's timers on tasks never sample a short thread.
"""

import os
import subprocess
import time
from collections import Counter
from contextlib import ExitStack
from math import sqrt
from pathlib import Path
from statistics import median, quantiles

import turns
from measure import BENCH, OPFS, Failure, perf_stacks

TURNS = 35  # for each of --runs
SETTLE = 0.005
# perf has no name for a thread in the last part of its exit.
COMMS = "churner,:-1"
PERF = ["perf", "record", "-q", "-B", "-N", "--no-bpf-event", "-e", "cpu-clock", "-F", "999", "-g"]


class Copy:
    def __init__(self, profiler, kind):
        self.process = subprocess.Popen([*profiler, BENCH / "churner", kind], text=True, bufsize=1,
                                        stdin=subprocess.PIPE, stdout=subprocess.PIPE)
        self.work()
        self.switch(False)

    def switch(self, on):
        """A profiler may replace its events, and a copy of a descriptor would keep the old one."""
        events = turns.events_of(turns.tree_of(self.process.pid))
        turns.switch(events, [], on)
        for event in events:
            os.close(event)

    def work(self):
        print(file=self.process.stdin)
        answer = self.process.stdout.readline()
        if not answer:
            raise Failure(f"{self.process.args[0]} has ended")
        return float(answer)

    def turn(self):
        """Returns the program's CPU time."""
        self.switch(True)
        used = self.work()
        self.switch(False)
        time.sleep(SETTLE)
        return used

    def end(self):
        self.process.communicate()


def share_of_work(stacks):
    """Returns it and its variance. `stacks` has pairs of a stack and its samples."""
    samples = Counter()
    for stack, count in stacks:
        samples["work" in stack.split(";")] += int(count)
    if not samples[True]:
        raise Failure("a profile has no sample of work()")
    share = samples[True] / samples.total()
    return share, share * (1 - share) / samples.total()


def measure(kind, count):
    """Returns the CPU times of each turn, and the shares of work(): ours first, then perf's."""
    profilers = ([OPFS, "run", "-q", "-o", "churn.folded", "--"],
                 [*PERF, "-o", "tasks.data", "--"], [], [*PERF, "-o", "perf.data", "-a", "--"])
    with ExitStack() as stack:
        copies = []
        for profiler in profilers:
            copies.append(Copy(profiler, kind))
            stack.callback(copies[-1].end)
        times = []
        for turn in range(count):
            taken = {copy: copy.turn() for copy in copies[::1 if turn % 2 else -1]}
            times.append([taken[copy] for copy in copies])
    folded = Path("churn.folded").read_text().splitlines()
    with subprocess.Popen(["perf", "script", "-i", "perf.data", "--no-inline", "--comms", COMMS,
                           "-F", "comm,ip,sym"], text=True, stdout=subprocess.PIPE) as script:
        return times, (share_of_work(line.rsplit(" ", 1) for line in folded),
                       share_of_work(perf_stacks(script.stdout)))


def spread(values):
    low, middle, high = quantiles(values)
    return f"{middle:.3f} ({low:.3f}–{high:.3f})"


def row_churn(bench):
    for kind in ("mappings", "threads", "processes"):
        times, shares = measure(kind, TURNS * bench.options.runs)
        (mine, theirs), variances = zip(*shares)
        ratios = [ours / perf for ours, perf, *_ in times]
        bench.line(f"A program that churns {kind}: its CPU, beside that with no profiler",
                   *(spread([turn[side] / turn[2] for turn in times]) for side in (0, 1)),
                   spread(ratios), "≤ 1.05", median(ratios) <= 1.05)
        bench.line("The same: the share of its real work", f"{mine:.1%}", f"{theirs:.1%}",
                   f"{100 * (mine - theirs):+.1f} ± {196 * sqrt(sum(variances)):.1f} points",
                   "within 3", abs(mine - theirs) <= 0.03)
