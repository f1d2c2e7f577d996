"""The row `stacks`: how long opfs stacks takes over a process with thousands of threads."""

import subprocess
import time
from statistics import median

from measure import OPFS, WORKLOADS, Failure

THREADS = 5000


def row_stacks(bench):
    seconds = []
    with subprocess.Popen([WORKLOADS / "stuck", "crowd", str(THREADS)], stdout=subprocess.PIPE) as target:
        try:
            target.stdout.readline()
            # The first look warms the page cache, while the last threads go to sleep.
            for _ in range(bench.options.runs + 1):
                began = time.monotonic()
                shown = subprocess.run([OPFS, "stacks", "-p", str(target.pid)], stdout=subprocess.PIPE,
                                       text=True).stdout
                seconds.append(time.monotonic() - began)
        finally:
            target.kill()
    if shown.count(": blocked in pause\n") != THREADS + 1 or "sleeper stuck.c:" not in shown or \
            "[cut]" in shown:
        raise Failure("some threads lack their stacks")
    timed = seconds[1:]
    bench.line(f"`opfs stacks` of {THREADS:,} threads: wall time",
               f"{median(timed) * 1e3:.0f} ms ({min(timed) * 1e3:.0f}–{max(timed) * 1e3:.0f})", "", "",
               "< 1 s", median(timed) < 1)
