"""The rows of tools/bench, and its main program."""

import argparse
import os
import platform
import re
import subprocess
import sys
import tempfile
from collections import Counter
from dataclasses import replace
from pathlib import Path
from statistics import median

import always_on
import churn
import fields
import inlining
import jvm
import node
import page
import python_cost
import waits
import stuck
from measure import (BENCH, CHEAPEST_PERF_FLAGS, ROOT, WORKLOADS, Failure, Job, adopt_orphans, bare,
                     ours, perf, run)

MB = 1e6
TRIES = 3
CPUS = len(os.sched_getaffinity(0))
COMPILE = ["g++", "-O2", "-c", "-o", "/dev/null", ROOT / "tests/bench/compile.cc"]
UNITS = {"cpu": (1e3, "ms"), "wall": (1e3, "ms"), "work_cpu": (1e3, "ms"), "memory": (1 / MB, "MB")}


def faulter(faults, rate, stacks=2000, name="faulter"):
    return [WORKLOADS / name, faults, rate, stacks]


def faults_found(cost):
    """The workload's own faults, by their stack from main() on. Start-up varies by a few."""
    found = Counter()
    for stack, samples in cost.found.items():
        if stack.endswith("touch"):
            found[re.sub(r".*;main;", "", stack)] += samples
    return found


def kept_all(job, cost):
    if job.hz:
        return cost.found.total() > 0.9 * job.hz * cost.work_cpu or not job.metered
    return faults_found(cost).total() >= job.command[1]


def whole_run(profiler, job, watch_memory=False):
    """A run that lost samples did less work, so it is tried again."""
    for _ in range(TRIES):
        cost = run(profiler, job, watch_memory)
        if kept_all(job, cost) or (job.discard and profiler is perf):
            return cost
    raise Failure(f"{profiler.__name__} kept only {cost.found.total()} samples, {TRIES} times")


def rooted(cost):
    whole = re.compile(r"(^|;)(_start|__libc_start_(call_)?main[^;]*);")
    return sum(n for stack, n in cost.found.items() if whole.search(stack)) / cost.found.total()


def same_answer(job, mine, theirs):
    found = faults_found(mine), faults_found(theirs)
    differing = ((found[0] - found[1]) + (found[1] - found[0])).total()
    # A page that the kernel moves faults once more.
    if not job.hz and not job.discard and differing > max(job.command[1] / 10_000, 5):
        raise Failure(f"the answers differ in {differing} samples")
    if job.hz and job.stacks == "dwarf" and rooted(mine) < rooted(theirs) - 0.01:
        raise Failure(f"{rooted(mine):.1%} of stacks are whole, and {rooted(theirs):.1%} of perf's")


class Bench:
    def __init__(self, options):
        self.options = options
        self.short = 0

    def line(self, work, mine, beside, ratio, target, holds):
        self.short += not holds
        print(f"| {work} | {mine} | {beside} | {ratio} | {target} | {'yes' if holds else '**no**'} |",
              flush=True)

    def ratio(self, work, pairs, unit, most):
        """`pairs` holds our figure and the other side's, from runs made one after the other."""
        ratios = [mine / beside for mine, beside in pairs]
        sides = [f"{median(side) * unit[0]:,.1f} {unit[1]}" for side in zip(*pairs)]
        self.line(work, *sides, f"{median(ratios):.3f} ({min(ratios):.3f}–{max(ratios):.3f})",
                  f"≤ {most}", median(ratios) <= most)

    def pairs(self, job, count, watch_memory=False):
        found = []
        for turn in range(count):
            order = (ours, perf) if turn % 2 else (perf, ours)
            costs = {profiler: whole_run(profiler, job, watch_memory) for profiler in order}
            same_answer(job, costs[ours], costs[perf])
            found.append((costs[ours], costs[perf]))
        return found

    def compare(self, work, job, repeats=1, **targets):
        """The first run watches memory, and warms the page cache for the rest."""
        watched = self.pairs(job, 1, watch_memory=True)
        timed = self.pairs(replace(job, discard=job.answer == "stream"), repeats * self.options.runs)
        for figure, most in targets.items():
            runs = watched if figure == "memory" else timed
            name = {"cpu": "CPU", "wall": "wall time", "work_cpu": "the program's CPU"}
            self.ratio(f"{work}: {name.get(figure, figure)}",
                       [(getattr(mine, figure), getattr(theirs, figure)) for mine, theirs in runs],
                       UNITS[figure], most)
        return timed

    def row_flat(self):
        for faults in (100_000, 1_000_000):
            self.compare(f"{faults:,} flat samples to `top`", Job(faulter(faults, faults // 5)),
                         cpu=0.1, memory=0.5)

    def row_stream(self):
        for faults in (100_000, 1_000_000):
            self.compare(f"{faults:,} through `cat buffer`",
                         Job(faulter(faults, faults // 5), "stream"), cpu=0.1)

    def row_fp(self):
        self.compare("100,000 frame-pointer stacks to `folded`",
                     Job(faulter(100_000, 20_000), "folded", "fp"), cpu=0.1)

    def row_dwarf(self):
        job = Job(faulter(5000, 2000, name="faulter-nofp"), "folded", "dwarf")
        timed = self.compare("5,000 stacks without frame pointers", job, cpu=0.1, memory=0.5)
        written = [max(cost.written for cost in side) for side in zip(*timed)]
        # The answer's last page, and those of the two small files that this program reads back.
        self.line("The same: written to disk", *(f"{side / MB:.1f} MB" for side in written), "",
                  "nothing", written[0] < 64 * 1024)

    def real_program(self, work, command, **options):
        job = Job(command, "folded", "dwarf", hz=999, **options)
        timed = self.compare(f"{work}, with stacks", job, cpu=0.1, memory=0.5)
        shares = [median(map(rooted, side)) for side in zip(*timed)]
        self.line(f"The same: whole stacks, of {timed[0][0].found.total():,}",
                  *(f"{share:.1%}" for share in shares), "", "no fewer", shares[0] >= shares[1])

    def row_compile(self):
        self.real_program("A `g++ -O2` compile", COMPILE)

    def row_clang(self):
        # With 8 KiB, under 1% of perf's stacks are whole; with 32 KiB, 70%.
        self.real_program("A `clang++ -O2` compile", ["clang++", *COMPILE[1:]], perf_copy=48 << 10)

    def row_script(self):
        self.real_program("A Python script", ["/usr/bin/python3", ROOT / "tests/bench/script.py"])

    def row_start(self):
        def default_run(job, command):
            step, read = ours(job, command)
            return [[step[0][0], "run", "-o", "-", "--", *command]], read

        job = Job(["true"], hz=999, metered=False)
        pairs = [(run(default_run, job).wall, run(perf, job).wall)
                 for _ in range(3 * self.options.runs + 1)]
        self.ratio("`opfs run true`: wall time", pairs[1:], UNITS["wall"], 0.1)

    def row_further(self):
        for stacks, few, name in (("flat", 100_000, "faulter"), ("fp", 100_000, "faulter"),
                                  ("dwarf", 5000, "faulter-nofp")):
            # Both last as long, so that what is paid by the second cancels out.
            jobs = [Job(faulter(faults, faults // 5, name=name), "top", stacks, same_copy=True)
                    for faults in (few, 10 * few)]

            def further(profiler):
                small, large = (whole_run(profiler, job).cpu for job in jobs)
                return (large - small) / (9 * few)

            self.ratio(f"Each further sample, {stacks}, beside the bare reader",
                       [(further(ours), further(bare)) for _ in range(self.options.runs)],
                       (1e9, "ns"), 10)

    def row_slowdown(self):
        for work, job in (
                ("each fault, flat", Job(faulter(200_000, 0))),
                ("each fault, fp", Job(faulter(200_000, 0), "folded", "fp")),
                ("each fault, dwarf", Job(faulter(10_000, 5000), "folded", "dwarf", same_copy=True)),
                ("9999hz, fp", Job(faulter(400_000, 0), "folded", "fp", hz=9999))):
            self.compare(f"Slow-down, {work}", job, repeats=2, work_cpu=1)

    def highest_rate(self, profiler, stacks, rate):
        """Doubles the rate until samples are lost twice, or the program can go no faster."""
        best = 0
        while True:
            streams = profiler is ours or stacks == "flat"
            job = Job(faulter(rate, rate), "stream" if streams else "folded", stacks)
            runs = (run(profiler, job) for _ in range(2))
            cost = next((cost for cost in runs if kept_all(job, cost)), None)
            if not cost:
                return best, ""
            best = max(best, rate / cost.work_wall)
            if cost.work_wall > 1.2:
                return best, ", the program's own limit"
            rate *= 2

    def row_rate(self):
        for stacks, first in (("flat", 100_000), ("fp", 50_000), ("dwarf", 5000)):
            mine, theirs = (self.highest_rate(side, stacks, first) for side in (ours, perf))
            self.line(f"Highest rate with no loss, {stacks}",
                      *(f"{rate:,.0f}/s{note}" for rate, note in (mine, theirs)), "", "no lower",
                      bool(mine[1]) or mine[0] >= 0.95 * theirs[0])

    def row_scaling(self):
        for what, usual, job in (
                ("samples", 100_000, lambda n: Job(faulter(n, 150_000))),
                ("processes", 1000, lambda n: Job([WORKLOADS / "shortlived", n, 300], "folded",
                                                  "dwarf", hz=999)),
                ("mappings", 5000, lambda n: Job([BENCH / "mapper", n])),
                ("distinct stacks", 10_000, lambda n: Job(faulter(n, 100_000, n), "folded", "fp"))):
            pairs = [tuple(whole_run(ours, job(n)).cpu for n in (10 * usual, usual))
                     for _ in range(self.options.runs)]
            self.ratio(f"{10 * usual:,} {what}, beside {usual:,}: CPU", pairs, UNITS["cpu"], 10)

    def row_cpus(self):
        for work, stacks, program in (
                ("g++, flat", "flat", COMPILE),
                ("14 deep, fp", "fp", faulter(600_000, 0)),
                ("14 deep, unwound", "auto", faulter(600_000, 0, name="faulter-nofp")),
                ("g++, unwound", "auto", COMPILE)):
            command = [BENCH / "manycpus", "256", stacks, *map(str, program)]
            runs = [list(map(float, subprocess.check_output(command).split()))
                    for _ in range(self.options.runs)]
            rates = [entered / seconds for entered, _, _, seconds in runs]
            cut, lost = (max(figures[i] / figures[0] for figures in runs) for i in (1, 2))
            self.line(f"256 simulated CPUs, {work}: samples a second of one thread",
                      f"{median(rates):,.0f} ({min(rates):,.0f}–{max(rates):,.0f})",
                      f"{cut:.1%} cut, {lost:.1%} lost", "", f"≥ {256 * 999:,}, none lost",
                      median(rates) >= 256 * 999 and lost == 0)

    def row_fields(self):
        fields.row_fields(self)

    def row_inline(self):
        inlining.row_inline(self)

    def row_jvm(self):
        jvm.row_jvm(self)

    def row_node(self):
        node.row_node(self)

    def row_page(self):
        page.row_page(self)

    def row_python(self):
        python_cost.row_python(self)

    def row_stacks(self):
        stuck.row_stacks(self)

    def row_waits(self):
        waits.row_waits(self)

    def row_churn(self):
        churn.row_churn(self)

    def row_always(self):
        always_on.row_always(self)

    def row_always_build(self):
        always_on.row_always_build(self)

    def row_always_overlay(self):
        always_on.row_always_overlay(self)

    def row_always_replicas(self):
        always_on.row_always_replicas(self)

    def row_always_scripts(self):
        always_on.row_always_scripts(self)


def describe_machine():
    model = re.search(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text())
    version = subprocess.run(["perf", "--version"], capture_output=True, text=True).stdout.strip()
    return (f"{CPUS} CPUs, {model[1] if model else platform.machine()}; Linux {platform.release()}; "
            f"{version}; load {os.getloadavg()[0]:.1f}")


def main():
    rows = [name[4:] for name in vars(Bench) if name.startswith("row_")]
    parser = argparse.ArgumentParser(
        prog="tools/bench", description="Runs perf and oprofilefs in turn on the same workloads, "
        "and prints the median of their ratios, with its range. Fails if a run went wrong. "
        f"PERF_FLAGS replaces perf record's {CHEAPEST_PERF_FLAGS}.")
    parser.add_argument("rows", nargs="*", metavar="ROW", help=f"of {', '.join(rows)} (all)")
    parser.add_argument("--runs", type=int, default=5, help="timed runs of each side (5)")
    parser.add_argument("--minutes", type=float, default=10, help="of each 'always' row (10)")
    options = parser.parse_args()
    if set(options.rows) - set(rows) or options.runs < 1 or options.minutes <= 0:
        parser.error(f"the rows are {', '.join(rows)}; runs and minutes must be above 0")
    bench = Bench(options)
    failed = 0
    adopt_orphans()
    print(describe_machine(), "\n\n| Work | oprofilefs | Beside | Ratio | Target | Met |\n" +
          "|---" * 6 + "|", flush=True)
    with tempfile.TemporaryDirectory(dir="/var/tmp") as scratch:
        os.chdir(scratch)
        os.environ["PERF_BUILDID_DIR"] = os.environ["HOME"] = scratch
        for row in options.rows or rows:
            try:
                getattr(bench, "row_" + row)()
            except Failure as failure:
                failed += 1
                print(f"| {row} went wrong: {failure} | | | | | |", flush=True)
    print(f"\n{bench.short} short of the target, {failed} went wrong; load {os.getloadavg()[0]:.1f}")
    return failed > 0


if __name__ == "__main__":
    sys.exit(main())
