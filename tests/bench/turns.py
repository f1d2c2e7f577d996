"""What profiling a warm runtime at 999hz costs: the target's slow-down, and our CPU time.

A virtual machine's speed drifts by more than the slow-down. So the profiler stays attached, and
its clocks are switched on and off in short turns, each of which is compared with its neighbours.
The target logs a line for each round of its work: its start, end and CPU time, in nanoseconds.
"""

import ctypes
import fcntl
import os
import signal
import subprocess
import time
from bisect import bisect
from contextlib import contextmanager
from math import sqrt
from pathlib import Path
from statistics import fmean, median, stdev

from measure import OPFS, Failure

LOG = "rounds"
TURN = 0.05
TURNS = 100  # for each of --runs
SETTLE = 3
PERF_SETTLE = 2
WINDOW = 2
CALM = 0.1  # the most that a turn's neighbours may differ by
DISTURBED = 1.3  # times the quickest round nearby
TRIMMED = 0.2  # of the turns at each end, which a collection or the hypervisor has held up
SYS_PIDFD_GETFD = 438
PERF_EVENT_IOC_ENABLE = 0x2400
PERF_EVENT_IOC_DISABLE = 0x2401


def cpu_of(pid):
    """In seconds, by the clock that clock_getcpuclockid would give."""
    return time.clock_gettime(~pid << 3 | 2)


def tree_of(pid):
    children = [int(child) for task in Path(f"/proc/{pid}/task").iterdir()
                for child in (task / "children").read_text().split()]
    return [pid] + [member for child in children for member in tree_of(child)]


def tree_cpu(pid):
    """With that of the children that have ended."""
    def reaped(member):
        fields = Path(f"/proc/{member}/stat").read_text().rpartition(")")[2].split()
        return (int(fields[13]) + int(fields[14])) / os.sysconf("SC_CLK_TCK")

    return sum(cpu_of(member) + reaped(member) for member in tree_of(pid))


def events_of(pids):
    """Copies the descriptors of their perf events."""
    libc = ctypes.CDLL(None)
    events = []
    for pid in pids:
        pidfd = os.pidfd_open(pid)
        for link in Path(f"/proc/{pid}/fd").iterdir():
            if os.path.realpath(link).endswith("[perf_event]"):
                events.append(libc.syscall(SYS_PIDFD_GETFD, pidfd, int(link.name), 0))
        os.close(pidfd)
    return events


def clocks_of(pids):
    """The same, for those that have counted something."""
    clocks = []
    for event in events_of(pids):
        if any(os.read(event, 64)[:8]):
            clocks.append(event)
        else:
            os.close(event)
    if not clocks:
        raise Failure("the profiler has no clock that runs")
    return clocks


def switch(clocks, processes, on):
    for clock in clocks:
        fcntl.ioctl(clock, PERF_EVENT_IOC_ENABLE if on else PERF_EVENT_IOC_DISABLE)
    for pid in processes:
        os.kill(pid, signal.SIGCONT if on else signal.SIGSTOP)


def slowdowns(clocks, processes):
    """For each turn with the profiler, by how much a round took longer than in its neighbours."""
    turns = []
    try:
        for turn in range(TURNS + 1):
            switch(clocks, processes, turn % 2)
            began = time.monotonic_ns()
            time.sleep(TURN)
            turns.append((began, time.monotonic_ns()))
    finally:
        switch(clocks, processes, True)
        for clock in clocks:
            os.close(clock)
    lines = Path(LOG).read_text().split("\n")[:-1]
    starts, ends, used = zip(*(map(int, line.split()) for line in lines))

    rounds = [used[bisect(starts, began):bisect(ends, ended)] for began, ended in turns]
    costs = map(undisturbed_means, zip(rounds[::2], rounds[1::2], rounds[2::2]))
    return [2 * on / (before + after) - 1 for before, on, after in costs
            if before and on and after and abs(before / after - 1) < CALM]


def undisturbed_means(turns):
    """Each turn's mean round, or None. While the host shares a core, a round takes much longer."""
    limit = DISTURBED * min(sum(turns, ()), default=0)
    kept = ([cost for cost in turn if cost < limit] for turn in turns)
    return [fmean(turn) if turn else None for turn in kept]


def estimate(values):
    """The trimmed mean, and half of its 95% confidence interval."""
    if len(values) < TURNS / 10:
        raise Failure("the machine is too busy: few turns had neighbours that agree")
    cut = int(len(values) * TRIMMED)
    kept = sorted(values)[cut:-cut]
    spread = stdev(kept + [kept[0], kept[-1]] * cut)
    # Neighbours share a turn without the profiler, which adds up to a third to the variance.
    return fmean(kept), 1.96 * spread * sqrt(len(values) * 4 / 3) / len(kept)


@contextmanager
def attached(*command):
    with subprocess.Popen(list(map(str, command))) as profiler:
        try:
            yield profiler.pid
        finally:
            profiler.send_signal(signal.SIGINT)


def with_ours(target, function):
    """Returns the slow-downs, our share of CPU time, and our CPU time until we had settled."""
    with attached(OPFS, "run", "-q", "-p", target, "-o", "ours.folded") as opfs:
        time.sleep(SETTLE)
        own, theirs = tree_cpu(opfs), cpu_of(target)
        time.sleep(WINDOW)
        share = (tree_cpu(opfs) - own) / (cpu_of(target) - theirs)
        # opfs itself only waits, and is this program's child, whose stops would be reported.
        processes = tree_of(opfs)[1:]
        slowed = slowdowns(clocks_of(processes), processes)
    if function not in Path("ours.folded").read_text():
        raise Failure(f"the profile has no frame of {function}")
    return slowed, share, own


def with_bare_clock(target):
    """The least that any sampling costs: the timer's interrupts, with no stack."""
    with attached("perf", "record", "-q", "-B", "-N", "--no-bpf-event", "-e", "cpu-clock",
                  "-F", 999, "-p", target, "-o", "bare.data") as perf:
        time.sleep(PERF_SETTLE)
        return slowdowns(clocks_of([perf]), [])


@contextmanager
def warmed_up(command, seconds):
    with subprocess.Popen([*command, LOG]) as target:
        try:
            while cpu_of(target.pid) < seconds and target.poll() is None:
                time.sleep(0.1)
            yield target.pid
        finally:
            target.kill()


def row(bench, name, target, function, peers=None):
    """`peers` has, by name, functions like with_bare_clock."""
    peers = {"a bare clock": with_bare_clock, **(peers or {})}
    turns = {peer: [] for peer in peers}
    runs = []
    for _ in range(bench.options.runs):
        runs.append(with_ours(target, function))
        for peer, measure in peers.items():
            turns[peer] += measure(target)
    slowed, shares, attaching = zip(*runs)
    slowdown, error = estimate(sum(slowed, []))
    # A target that seems faster when profiled is noise, which must not pay for our CPU time.
    total = max(slowdown, 0) + median(shares)
    bench.line(f"{name} at 999hz: its slow-down and our CPU, beside its CPU",
               f"{total:.1%}: {slowdown:.1%} ± {error:.1%}, and {median(shares):.1%} "
               f"({min(shares):.1%}–{max(shares):.1%})",
               "; ".join("{}: {:.1%} ± {:.1%}".format(peer, *estimate(turns[peer])) for peer in peers),
               "", "≤ 5%", total <= 0.05)
    bench.line(f"The same: our CPU in the first {SETTLE} s",
               f"{1e3 * median(attaching):.0f} ms ({1e3 * min(attaching):.0f}–"
               f"{1e3 * max(attaching):.0f})", "", "", "", True)
