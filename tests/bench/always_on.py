"""The rows `always*`: the whole machine at 99hz with stacks, while it is busy."""

import ctypes
import os
import re
import subprocess
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path

import loads
from measure import DAEMON, Failure, proc_fields, unseen_index_bytes
from turns import tree_cpu, tree_of

MB = 1e6
INTERVALS = 10
IDLE_SECONDS = 10
PINNED_SECONDS = 60  # a stopped daemon wakes to let go of the files that it pinned
SYS_BPF = {"x86_64": 321, "aarch64": 280}[os.uname().machine]
BPF_ENABLE_STATS = 32


def put(**settings):
    for name, value in settings.items():
        Path("mount", name).write_text(f"{value}\n")


def again_if_one_exits(measure, daemon):
    while True:
        try:
            return measure(daemon.pid)
        except OSError:
            if daemon.poll() is not None:
                raise Failure("the daemon has ended") from None


def switches(daemon):
    tasks = (proc_fields(pid, task) for pid in tree_of(daemon)
             for task in os.listdir(f"/proc/{pid}/task"))
    return sum(int(task[kind + "voluntary_ctxt_switches"]) for task in tasks for kind in ("", "non"))


def memory(daemon):
    """All of it, and the part that is pages of mapped files."""
    statuses = list(map(proc_fields, tree_of(daemon)))
    resident, of_files = (1024 * sum(int(status.get(field, 0)) for status in statuses)
                          for field in ("VmRSS", "RssFile"))
    return resident + unseen_index_bytes(daemon), of_files


def bpf_seconds(daemon):
    """A program's time includes that of the walkers which it calls.

    Those that look up the kernel's names are in no link. They run in the daemon's own time.
    """
    infos = [dict(re.findall(r"^(\w+):\s*(\S+)", file.read_text(), re.M))
             for file in Path(f"/proc/{daemon}/fdinfo").iterdir()]
    linked = {info["prog_id"] for info in infos if "link_id" in info}
    return sum(int(info["run_time_ns"]) for info in infos
               if "run_time_ns" in info and info["prog_id"] in linked) / 1e9


@contextmanager
def timing_bpf():
    """The kernel times every BPF program while this descriptor is open."""
    stats = ctypes.CDLL(None).syscall(SYS_BPF, BPF_ENABLE_STATS, bytes(4), 4)
    if stats < 0:
        raise Failure("the kernel does not time BPF programs")
    try:
        yield
    finally:
        os.close(stats)


@contextmanager
def mounted():
    Path("mount").mkdir(exist_ok=True)
    ready, told = os.pipe()
    with subprocess.Popen([DAEMON, "-f", "-o", f"ready_fd={told}", "mount"],
                          pass_fds=[told]) as daemon:
        os.close(told)
        os.read(ready, 1)
        os.close(ready)
        try:
            yield daemon
        finally:
            daemon.terminate()


def fetch_at(when):
    """As `opfs push` does."""
    time.sleep(max(when - time.monotonic(), 0))
    put(rotate=1)
    Path("mount/previous/pprof").read_bytes()


def peak_until(fetch, daemon):
    peak = again_if_one_exits(memory, daemon)
    while not fetch.done():
        time.sleep(0.1)
        peak = max(peak, again_if_one_exits(memory, daemon))
    fetch.result()
    return peak


def watch(daemon, seconds, expected):
    put(**{"0/event": "cpu-clock", "0/count": "99hz", "0/enabled": 1},
        backtrace_depth=256, buffer_size=0, enable=1)
    started = time.monotonic()
    with ThreadPoolExecutor() as pool:
        peaks = [peak_until(pool.submit(fetch_at, started + seconds * (n + 1) / INTERVALS), daemon)
                 for n in range(INTERVALS)]
    cpu, bpf = (again_if_one_exits(measure, daemon) / seconds / os.cpu_count()
                for measure in (tree_cpu, bpf_seconds))
    folded = Path("mount/previous/folded").read_text()
    put(enable=0)
    for function in expected:
        if not re.search(function, folded):
            raise Failure(f"the last profile has no frame like {function}")
    received, lost = (sum(int(file.read_text()) for file in Path("mount/stats").glob(f"cpu*/{name}"))
                      for name in ("sample_received", "sample_lost_overflow"))
    return {"cpu": cpu, "bpf": bpf, "peaks": peaks, "received": received, "lost": lost}


def report(bench, daemon, name, load, most, expected):
    minutes = bench.options.minutes
    with load(), timing_bpf():
        seen = watch(daemon, 60 * minutes, expected)
    share, peaks = seen["cpu"] + seen["bpf"], [resident for resident, _ in seen["peaks"]]
    peak, of_files = max(seen["peaks"])
    bench.line(f"Always on, {name}, {minutes:g} minutes, {seen['received']:,} samples, "
               f"{seen['lost']} lost: share of the machine's CPU",
               f"{share:.3%}, of which BPF {seen['bpf']:.3%}", "", "", f"≤ {most:.2%}", share <= most)
    bench.line("The same: peak memory", f"{peak / MB:.1f} MB, of which mapped files {of_files / MB:.1f}",
               "", "", "≤ 64 MB", peak <= 64 * MB)
    # The first tenth has the indexing of all that runs, which would hide later growth.
    bench.line("The same: in each tenth", ", ".join(f"{peak / MB:.0f}" for peak in peaks) + " MB",
               "", "", "level", max(peaks[5:]) <= 1.1 * max(peaks[1:5]))


def row_always(bench):
    with mounted() as daemon:
        report(bench, daemon, "four services", loads.services, 0.0025,
               [r";listing\b", r";Service\.doGet", "parserOnHeadersComplete", r";main\.list"])
        time.sleep(PINNED_SECONDS + 2)
        before = switches(daemon.pid)
        time.sleep(IDLE_SECONDS)
        wakeups = switches(daemon.pid) - before
    bench.line(f"The same: wake-ups in {IDLE_SECONDS} s, a minute after stopping", wakeups, "", "",
               "0", wakeups == 0)


def row_always_build(bench):
    with mounted() as daemon:
        report(bench, daemon, "a parallel build", loads.build, 0.005, ["toplev::main"])


def row_always_overlay(bench):
    for name, load in (("an overlay", loads.build_on_overlay),
                       ("an overlay of two filesystems", loads.build_on_mixed_overlay)):
        with mounted() as daemon:
            report(bench, daemon, f"that build on {name}", load, 0.005, ["toplev::main"])


def row_always_replicas(bench):
    with mounted() as daemon:
        report(bench, daemon, "ten containers of node", loads.replicas, 0.0025,
               ["parserOnHeadersComplete"])


def row_always_scripts(bench):
    with mounted() as daemon:
        report(bench, daemon, "short scripts", loads.scripts, 0.005,
               ["_find_and_load", "node::LoadEnvironment"])
