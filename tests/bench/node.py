"""The row `node`: what profiling a warm node at 999hz costs, beside node's own CPU time."""

import shutil
import subprocess
import time
from pathlib import Path
from statistics import median

from jvm import cpu_of, window, with_ours
from measure import ROOT, Failure

WARM_UP = 3  # of its CPU time
SETTLE = 3  # node's file is large, and is indexed first


def row_node(bench):
    if not shutil.which("node") or not Path("/usr/share/nodejs/acorn").exists():
        raise Failure("nodejs or node-acorn is not installed")
    costs = []
    with subprocess.Popen(["node", ROOT / "tests/workloads/node/steady.js", "rounds"]) as node:
        try:
            while cpu_of(node.pid) < WARM_UP and node.poll() is None:
                time.sleep(0.1)
            before = window(node.pid)[0]
            for _ in range(bench.options.runs):
                slowed, own = with_ours(node.pid, SETTLE, "round (steady.js")
                after = window(node.pid)[0]
                alone, before = (before + after) / 2, after
                costs.append((slowed / alone - 1, own / alone))
        finally:
            node.kill()
    slowed, own = (median(part) for part in zip(*costs))
    total = max(slowed, 0) + own
    bench.line("A warm node at 999hz: its slow-down and our CPU, beside its CPU",
               f"{total:.1%} ({slowed:.1%} and {own:.1%})", "", "", "≤ 5%", total <= 0.05)
