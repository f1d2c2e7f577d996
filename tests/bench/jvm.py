"""The row `jvm`: what profiling a warm JVM at 999hz costs, beside the JVM's own CPU time.

ASYNC_PROFILER may name a libasyncProfiler.so, which is then measured in the same way.
"""

import os
import shutil
import signal
import subprocess
import time
from pathlib import Path
from statistics import median

from measure import OPFS, ROOT, Failure

SECONDS = 2
WARM_UP = 12  # of its CPU time
SETTLE = 1


def cpu_of(pid):
    """In seconds, by the clock that clock_getcpuclockid would give."""
    return time.clock_gettime(~pid << 3 | 2)


def tree_cpu(pid):
    children = [int(child) for task in Path(f"/proc/{pid}/task").iterdir()
                for child in (task / "children").read_text().split()]
    return cpu_of(pid) + sum(map(tree_cpu, children))


def window(target, profiler=None):
    """The CPU time of the target and of the profiler, for each round of the target's work."""
    def reading():
        return (int.from_bytes(Path("rounds").read_bytes(), "big"), cpu_of(target),
                tree_cpu(profiler) if profiler else 0)

    before = reading()
    time.sleep(SECONDS)
    rounds, *used = (now - then for now, then in zip(reading(), before))
    return [seconds / rounds for seconds in used]


def with_ours(target, settle=SETTLE, function="Steady.round"):
    with subprocess.Popen([OPFS, "run", "-q", "-p", str(target), "-o", "ours.folded"]) as opfs:
        time.sleep(settle)
        cost = window(target, opfs.pid)
        opfs.send_signal(signal.SIGINT)
    if function not in Path("ours.folded").read_text():
        raise Failure(f"the profile has no frame of {function}")
    return cost


def with_async_profiler(target):
    def command(text):
        subprocess.run(["jcmd", str(target), "JVMTI.agent_load", os.environ["ASYNC_PROFILER"],
                        f'"{text}"'], check=True, stdout=subprocess.DEVNULL)

    command("start,event=cpu,interval=1001001")
    time.sleep(SETTLE)
    cost = window(target)
    command(f"stop,collapsed,file={Path.cwd()}/peer.folded")
    if "Steady.round" not in Path("peer.folded").read_text():
        raise Failure("async-profiler's profile has no Java frames")
    return cost


def row_jvm(bench):
    if not shutil.which("javac"):
        raise Failure("javac is not installed")
    subprocess.run(["javac", "-d", ".", ROOT / "tests/workloads/java/Steady.java"], check=True)
    sides = [with_ours] + [with_async_profiler] * ("ASYNC_PROFILER" in os.environ)
    costs = {side: [] for side in sides}
    with subprocess.Popen(["java", "-XX:+UseSerialGC", "Steady", "rounds"]) as java:
        try:
            while cpu_of(java.pid) < WARM_UP and java.poll() is None:
                time.sleep(0.1)
            before = window(java.pid)[0]
            for side in sides * bench.options.runs:
                slowed, own = side(java.pid)
                after = window(java.pid)[0]
                alone, before = (before + after) / 2, after
                costs[side].append((slowed / alone - 1, own / alone))
        finally:
            java.kill()
    parts = {side: [median(part) for part in zip(*found)] for side, found in costs.items()}
    # A JVM that seems faster when profiled is noise, which must not pay for our CPU time.
    total = {side: max(slowed, 0) + own for side, (slowed, own) in parts.items()}
    slowed, own = parts[with_ours]
    peer = f"{total[with_async_profiler]:.1%} (async-profiler)" if len(sides) > 1 else ""
    bench.line("A warm JVM at 999hz: its slow-down and our CPU, beside its CPU",
               f"{total[with_ours]:.1%} ({slowed:.1%} and {own:.1%})", peer, "", "≤ 5%",
               total[with_ours] <= 0.05)
