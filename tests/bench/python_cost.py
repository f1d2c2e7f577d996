"""The row `python`: what attaching to a Python program at 999hz costs, beside py-spy."""

import os
import pwd
import subprocess
from pathlib import Path

from measure import OPFS, ROOT, Failure

SECONDS = 8
TARGET = ["/usr/bin/python3", ROOT / "tests/workloads/python/paused.py"]


def find_py_spy():
    """From conda-forge, in the tests' cache. HOME is the benchmark's scratch folder by now."""
    script = 'need_command() { :; }; . "$0"; conda_prefix py-spy >&2 && echo "$CONDA/bin/py-spy"'
    found = subprocess.run(["bash", "-c", script, ROOT / "tests/shell/conda_helpers.bash"],
                           env={**os.environ, "HOME": pwd.getpwuid(os.getuid()).pw_dir},
                           stdout=subprocess.PIPE, text=True)
    if found.returncode:
        raise Failure("py-spy could not be installed with micromamba")
    return found.stdout.strip()


def cost(profiler, seconds):
    """The CPU time of the profiler's processes plus the time that the target was held up."""
    with subprocess.Popen([*TARGET, str(seconds)], stdout=subprocess.PIPE, text=True) as target:
        target.stdout.readline()
        if not profiler:
            return float(target.stdout.read())
        Path("answer.folded").write_text("")
        with subprocess.Popen([*profiler, str(target.pid)], stdout=subprocess.DEVNULL) as process:
            paused = float(target.stdout.read())
            target.wait()
            usage = os.wait4(process.pid, 0)[2]
    if "level_7 (<string>" not in Path("answer.folded").read_text():
        raise Failure(f"{profiler[0]} found no Python frames")
    return usage.ru_utime + usage.ru_stime + paused


def row_python(bench):
    ours = [OPFS, "run", "-q", "-e", "cpu-clock", "-F", "999", "-o", "answer.folded", "-p"]
    theirs = [find_py_spy(), "record", "-r", "999", "-f", "raw", "-o", "answer.folded", "-p"]
    pairs = []
    for _ in range(bench.options.runs):
        unprofiled = cost(None, SECONDS / 4) * 4
        pairs.append(tuple(cost(side, SECONDS) - unprofiled for side in (ours, theirs)))
    bench.ratio(f"Python for {SECONDS} s at 999hz, beside py-spy: CPU plus the program's pauses", pairs,
                (1e3, "ms"), 0.2)
