"""The row `node`: what profiling a warm node at 999hz costs, beside node's own CPU time."""

import shutil
from pathlib import Path

import turns
from measure import ROOT, Failure

WARM_UP = 6  # of its CPU time


def row_node(bench):
    if not shutil.which("node") or not Path("/usr/share/nodejs/acorn").exists():
        raise Failure("nodejs or node-acorn is not installed")
    with turns.warmed_up(["node", ROOT / "tests/workloads/node/steady.js"], WARM_UP) as node:
        turns.row(bench, "A warm node", node, "round (steady.js")
