"""Runs a profiler from a cold start to its answer, and measures all of its processes."""

import ctypes
import os
import re
import shlex
import subprocess
import time
from collections import Counter
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
BUILD = Path(os.environ.get("OPFS_BUILD", ROOT / "build")).resolve()
OPFS = BUILD / "cli/opfs"
DAEMON = BUILD / "fs/oprofilefs"
BENCH = BUILD / "tests/bench"
WORKLOADS = BUILD / "tests/workloads"
PR_SET_CHILD_SUBREAPER = 36
# Without build ids, and without a thread that follows BPF programs.
CHEAPEST_PERF_FLAGS = "-B -N --no-bpf-event"


class Failure(Exception):
    """A run went wrong, so that its figures mean nothing."""


@dataclass
class Job:
    """What both profilers are asked for."""
    command: list
    answer: str = "top"  # or folded, or stream
    stacks: str = "flat"  # or fp, or dwarf
    hz: int = 0  # cpu-clock at this rate; 0 samples every page fault
    same_copy: bool = False  # copy as much of each stack as perf does
    perf_copy: int = 8192  # perf's default, in bytes
    metered: bool = True
    discard: bool = False  # the answer, which is too long to store for nothing


@dataclass
class Cost:
    cpu: float = 0  # seconds, without the workload's
    wall: float = 0
    memory: int = 0  # bytes
    written: int = 0  # bytes written to disk, beside the answer
    work_cpu: float = 0
    work_wall: float = 0
    found: Counter = field(default_factory=Counter)  # samples by stack, outermost frame first


def adopt_orphans():
    """A daemon's cost then comes back to this process, like any child's."""
    ctypes.CDLL(None).prctl(PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0)


def proc_fields(pid, task=None):
    try:
        text = Path(f"/proc/{pid}/task/{task or pid}/status").read_text(errors="replace")
    except OSError:
        return {}
    return dict(re.findall(r"^(\w+):\s*(\S*)", text, re.M))


def unseen_index_bytes(daemon):
    """What no resident size shows: indexes that are being written, and their untouched pages."""
    try:
        mapped = re.findall(r"memfd:oprofilefs-index.*\nSize: *(\d+) kB(?:\n.*)+?\nRss: *(\d+)",
                            Path(f"/proc/{daemon}/smaps").read_text())
        files = list(Path(f"/proc/{daemon}/fd").iterdir())
    except OSError:
        return 0
    total = 1024 * sum(int(size) - int(resident) for size, resident in mapped)
    for file in files:
        with suppress(OSError):
            total += file.stat().st_size if "oprofilefs-index" in os.readlink(file) else 0
    return total


class Family:
    """The living descendants of a process, without the workload."""

    def __init__(self, ancestor):
        self.ours = {ancestor: True}
        self.ancestor = ancestor

    def is_ours(self, pid):
        if pid not in self.ours:
            parent = int(proc_fields(pid).get("PPid", 0))
            self.ours[pid] = bool(parent) and self.is_ours(parent) and \
                proc_fields(parent).get("Name") != "metered"
        return self.ours[pid]

    def members(self):
        pids = (int(name) for name in os.listdir("/proc") if name.isdigit())
        found = {pid: proc_fields(pid) for pid in pids if pid != self.ancestor and self.is_ours(pid)}
        return {pid: fields for pid, fields in found.items() if fields.get("Name") != "metered"}

    def memory(self):
        return sum(1024 * int(fields.get("VmHWM", 0)) +
                   (unseen_index_bytes(pid) if fields.get("Name") == DAEMON.name else 0)
                   for pid, fields in self.members().items())


def run_step(cost, command, output, watch_memory):
    """Runs one command, and waits for all that it starts."""
    family = Family(os.getpid())
    started = time.monotonic()
    with open(output, "wb") as out, open("errors", "wb") as errors:
        process = subprocess.Popen(command, stdin=subprocess.DEVNULL, stdout=out, stderr=errors)
    while True:
        try:
            pid, status, usage = os.wait4(-1, os.WNOHANG if watch_memory else 0)
        except ChildProcessError:
            break
        if not pid:
            cost.memory = max(cost.memory, family.memory())
            time.sleep(0.001)
            continue
        cost.cpu += usage.ru_utime + usage.ru_stime
        cost.written += 512 * usage.ru_oublock
        if pid == process.pid:
            process.returncode = status
            cost.wall += time.monotonic() - started
    if process.returncode:
        raise Failure(f"{shlex.join(map(str, command))}: {Path('errors').read_text().strip()}")


def run(profiler, job, watch_memory=False):
    """Watching memory disturbs the timing, so it is done in runs of its own."""
    command = [*([BENCH / "metered", "meter"] if job.metered else []), *job.command]
    steps, read_answer = profiler(job, list(map(str, command)))
    cost = Cost()
    Path("perf.data").unlink(missing_ok=True)
    Path("answer").write_text("")
    for step in steps:
        run_step(cost, step, os.devnull if job.discard else "answer", watch_memory)
    if job.metered:
        cost.work_cpu, cost.work_wall = map(float, Path("meter").read_text().split())
        cost.cpu -= cost.work_cpu
    cost.written = max(0, cost.written - os.path.getsize("answer"))
    with open("answer", errors="replace") as answer:
        for stack, samples in read_answer(answer):
            cost.found[stack] += int(samples)
    return cost


def matches(pattern):
    """A reader of answers that have a line for each stack or function."""
    def read(lines):
        for match in filter(None, map(re.compile(pattern).match, lines)):
            yield match["stack"], match.groupdict().get("samples", 1)
    return read


def perf_stacks(lines):
    for sample in lines.read().split("\n\n")[:-1]:
        frames = [line.split(None, 1)[-1] for line in sample.strip().split("\n")[1:]]
        yield ";".join(reversed(frames)), 1


def perf(job, command):
    record = ["perf", "record", "-q", *shlex.split(os.getenv("PERF_FLAGS", CHEAPEST_PERF_FLAGS))]
    record += ["-e", "cpu-clock", "-F", str(job.hz)] if job.hz else ["-e", "page-faults", "-c", "1"]
    record += {"flat": [], "fp": ["-g"],
               "dwarf": ["--call-graph", f"dwarf,{job.perf_copy}"]}[job.stacks]
    # Its usual ring holds 60 copied stacks, and loses samples at the rates asked for here.
    record += ["-m", str(256 * job.perf_copy // 4096)] if job.stacks == "dwarf" else []
    report = ["perf", "report", "--stdio", "--no-children", "--no-inline", "-n"]
    script = ["perf", "script", "--no-inline"]
    if job.stacks == "dwarf":
        answer = script + ["-F", "comm,ip,sym"], perf_stacks
    elif job.answer == "folded":
        answer = (report + ["--sort", "sym", "-g", "folded,0,caller,count"],
                  matches(r"(?P<samples>\d+) (?P<stack>.*)"))
    elif job.answer == "stream":
        answer = script, matches(r".* [0-9a-f]+ (?P<stack>[^ +]+)\S* \(")
    else:
        answer = (report + ["--sort", "dso,sym", "-g", "none"],
                  matches(r" *[\d.]+% +(?P<samples>\d+) .*? \[.\] (?P<stack>\S+)"))
    return [record + ["--", *command], answer[0]], answer[1]


# The way that the README shows, from a shell.
THROUGH_BUFFER = """set -e
"$0" mount
trap 'umount mount' EXIT
for setting in $1; do echo "${setting#*=}" > "mount/${setting%%=*}"; done
shift
cat mount/buffer &
sh -ec 'echo $$ > mount/pids; echo 1 > mount/enable; exec "$@"' - "$@" || kill $!
wait $!
read -r delivered < mount/stats/sample_delivered
echo "$delivered" > delivered
"""


def ours(job, command):
    if job.answer == "stream":
        settings = "0/event=page-faults 0/count=1 0/enabled=1 start_on_exec=1"
        if job.stacks != "flat":
            settings += f" backtrace_depth=256 backtrace_mode={job.stacks} backtrace_bytes=8192"
        read = matches(r"(?:[^\t#]*\t){7}[^\t]*\t[^\t]*\t(?P<stack>[^\t\n]*)")
        return ([["sh", "-c", THROUGH_BUFFER, DAEMON, settings, *command]],
                (lambda _: [("touch", Path("delivered").read_text())]) if job.discard else read)
    step = [OPFS, "run", "-q", "-o", "-", "--report", job.answer]
    step += ["-e", "cpu-clock", "-F", str(job.hz)] if job.hz else ["-e", "page-faults", "-c", "1"]
    step += ["--set", "inline_frames=0"]
    step += {"flat": ["--depth", "0"], "fp": ["--call-graph", "fp"],
             "dwarf": ["--call-graph", "dwarf,8192"] if job.same_copy else []}[job.stacks]
    folded = r"[^;]*;(?P<stack>.*) (?P<samples>\d+)$"
    top = r" *[\d.]+% +[\d.]+% +(?P<samples>\d+) +\S+ +(?P<stack>.*)"
    return [step + ["--", *command]], matches(folded if job.answer == "folded" else top)


def bare(job, command):
    """It names nothing, so all its samples count as the workload's."""
    return [[BENCH / "bare", job.stacks, *command]], lambda lines: [("touch", lines.read())]
