"""The row `jvm`: what profiling a warm JVM at 999hz costs, beside the JVM's own CPU time.

ASYNC_PROFILER may name a libasyncProfiler.so, which is then measured in the same way.
"""

import os
import shutil
import subprocess
import time
from pathlib import Path

import turns
from measure import ROOT, Failure

WARM_UP = 12  # of its CPU time


def with_async_profiler(target):
    """It works in the JVM's own threads, so all of its cost is slow-down."""
    def command(text):
        subprocess.run(["jcmd", str(target), "JVMTI.agent_load", os.environ["ASYNC_PROFILER"],
                        f'"{text}"'], check=True, stdout=subprocess.DEVNULL)

    command("start,event=cpu-clock,interval=1001001")
    time.sleep(turns.SETTLE)
    slowed = turns.slowdowns(turns.clocks_of([target]), [])
    command(f"stop,collapsed,file={Path.cwd()}/peer.folded")
    if "Steady.round" not in Path("peer.folded").read_text():
        raise Failure("async-profiler's profile has no Java frames")
    return slowed


def row_jvm(bench):
    if not shutil.which("javac"):
        raise Failure("javac is not installed")
    subprocess.run(["javac", "-d", ".", ROOT / "tests/workloads/java/Steady.java"], check=True)
    peers = {"async-profiler": with_async_profiler} if "ASYNC_PROFILER" in os.environ else {}
    with turns.warmed_up(["java", "-XX:+UseSerialGC", "Steady"], WARM_UP) as java:
        turns.row(bench, "A warm JVM", java, "Steady.round", peers)
