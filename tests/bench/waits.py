"""The row `waits`: the throughput of a redis with one client, under wall and off-cpu.

A request's time depends on where the two processes run, and a virtual machine's speed drifts. So
both are pinned, as is the daemon, and each short turn with the profiler is
compared with its two neighbours without. A run's first tenth of a second is slower with any event,
so a turn that is not timed comes first.
"""

import os
import subprocess
import time
from contextlib import contextmanager
from math import sqrt
from pathlib import Path
from statistics import median

from measure import BUILD, DAEMON, Failure

SOCKET = "redis.socket"
MOUNT = Path("waits.mount")
TURN = 0.1
TURNS = 9  # for each of --runs
MOST = 1.11
MOST_POINTS = 2


@contextmanager
def running(*command):
    with subprocess.Popen(list(map(str, command)), stdout=subprocess.DEVNULL) as process:
        try:
            yield process
        finally:
            process.terminate()


def wait_for(path, process):
    while not Path(path).exists():
        if process.poll() is not None:
            raise Failure(f"{process.args[0]} did not start")
        time.sleep(0.02)


def configure(settings):
    for name, value in settings.items():
        (MOUNT / name).write_text(f"{value}\n")


def seconds_per_request(cpu, requests):
    command = ["taskset", "-c", str(cpu), "redis-benchmark", "-s", SOCKET, "-c", "1",
               "-n", str(requests), "-t", "get", "--csv"]
    return 1 / float(subprocess.check_output(command, text=True).splitlines()[-1].split('"')[3])


def profiled(daemon, event, pid, cpu, requests):
    """Returns a request's time, and the daemon's CPU time for it."""
    clock = ~daemon.pid << 3 | 2  # as from clock_getcpuclockid
    configure({"0/event": event, "pids": pid, "enable": 1})
    seconds_per_request(cpu, requests)
    before = time.clock_gettime(clock)
    took = seconds_per_request(cpu, requests)
    configure({"dump": 1})
    used = time.clock_gettime(clock) - before
    configure({"enable": 0})
    return took, used / requests


def median_with_range(values):
    """The range is the median's 95% confidence interval, by the ranks of the values."""
    ranked = sorted(values)
    outside = max(0, int((len(ranked) - 1.96 * sqrt(len(ranked))) / 2 + 0.5) - 1)
    return f"{median(ranked):.3f} ({ranked[outside]:.3f}–{ranked[-1 - outside]:.3f})"


def compare(bench, work, daemon, event, pid, cpu):
    requests = int(TURN / seconds_per_request(cpu, 1000))
    profiled(daemon, event, pid, cpu, requests)  # the daemon indexes the files
    bare = [seconds_per_request(cpu, requests)]
    turns = []
    for _ in range(TURNS * bench.options.runs):
        turns.append(profiled(daemon, event, pid, cpu, requests))
        bare.append(seconds_per_request(cpu, requests))
    took, used = zip(*turns)
    ratios = [2 * mine / (before + after) for mine, before, after in zip(took, bare, bare[1:])]
    bench.line(f"redis with one client {work}, beside no profiler: time a request",
               f"{1e6 * median(took):.1f} µs; the daemon's CPU is {1e6 * median(used):.1f} µs",
               f"{1e6 * median(bare):.1f} µs", median_with_range(ratios), f"≤ {MOST}",
               median(ratios) <= MOST)


def share_error():
    """Returns by how many points wall misses a caller's share of short waits that are sampled."""
    command = [BUILD / "cli/opfs", "run", "-q", "-e", "wall", "-o", "waits.folded", "--",
               BUILD / "tests/workloads/waiter", "brief", "3"]
    quick, slow, _ = map(int, subprocess.check_output(command, text=True).split()[-3:])
    lines = Path("waits.folded").read_text().splitlines()
    found = [sum(int(line.split()[-1]) for line in lines if f";{name};" in line)
             for name in ("quick", "slow")]
    return abs(100 * found[1] / sum(found) - 100 * slow / (quick + slow))


def row_waits(bench):
    errors = [share_error() for _ in range(bench.options.runs)]
    bench.line("Sleeps of 20 and 200 µs for 3 s under `wall`: a caller's share is off by",
               f"{median(errors):.1f} points ({min(errors):.1f}–{max(errors):.1f})", "", "",
               f"≤ {MOST_POINTS}", median(errors) <= MOST_POINTS)
    first, *others = sorted(os.sched_getaffinity(0))
    places = {"on its CPU": first, **({"on another CPU": others[-1]} if others else {})}
    MOUNT.mkdir(exist_ok=True)
    with (running("taskset", "-c", first, "redis-server", "--port", 0, "--unixsocket", SOCKET,
                  "--save", "") as server,
          running("sleep", "infinity") as sleeper,
          running("taskset", "-c", [first, *others][-1], DAEMON, "-f", MOUNT) as daemon):
        wait_for(SOCKET, server)
        wait_for(MOUNT / "enable", daemon)
        configure({"0/enabled": 1, "backtrace_depth": 256, "buffer_size": 0})
        for place, cpu in places.items():
            for event in ("wall", "off-cpu"):
                compare(bench, f"{place}, under `{event}`", daemon, event, server.pid, cpu)
                if "aeMain" not in (MOUNT / "profile/folded").read_text():
                    raise Failure(f"{event} found none of redis's stacks")
            compare(bench, f"{place}, while `wall` follows another process", daemon, "wall",
                    sleeper.pid, cpu)
