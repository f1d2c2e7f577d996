"""The whole machine at 99hz with stacks, while every CPU compiles, compresses and interprets."""

import os
import signal
import subprocess
import time
from pathlib import Path

from measure import DAEMON, ROOT, Family, proc_fields

LOAD = """while :; do
	g++ -O2 -c -o /dev/null "$0"
	head -c 4000000 "$(command -v perf)" | xz > /dev/null
	python3 -c 'import json; [json.loads(json.dumps(list(range(999)))) for _ in range(9999)]'
done"""
INTERVALS = 10
IDLE_SECONDS = 10
PINNED_SECONDS = 60  # a stopped daemon wakes to let go of the files that it pinned


def put(**settings):
    for name, value in settings.items():
        Path("mount", name).write_text(f"{value}\n")


def cpu_seconds(pids):
    """With the children that they have waited for."""
    stats = (Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split() for pid in pids)
    return sum(int(ticks) for stat in stats for ticks in stat[11:15]) / os.sysconf("SC_CLK_TCK")


def switches(pids):
    tasks = (proc_fields(pid, task) for pid in pids for task in os.listdir(f"/proc/{pid}/task"))
    return sum(int(task[kind + "voluntary_ctxt_switches"]) for task in tasks for kind in ("", "non"))


def watch(daemon, seconds):
    """Rotates and fetches a pprof after each interval, as `opfs push` does."""
    family = Family(daemon)
    started = time.monotonic()
    levels, peak = [], 0
    for interval in range(1, INTERVALS + 1):
        while time.monotonic() < started + seconds * interval / INTERVALS:
            time.sleep(0.1)
            own = 1024 * int(proc_fields(daemon)["VmRSS"])
            peak = max(peak, own + family.memory("VmRSS"))
        levels.append(own)
        put(rotate=1)
        Path("mount/previous/pprof").read_bytes()
    put(enable=0)
    received, lost = (sum(int(file.read_text()) for file in Path("mount/stats").glob(f"cpu*/{name}"))
                      for name in ("sample_received", "sample_lost_overflow"))
    time.sleep(PINNED_SECONDS + 2)
    pids = [daemon, *family.members()]
    share = cpu_seconds(pids) / seconds / len(os.sched_getaffinity(0))
    before = switches(pids)
    time.sleep(IDLE_SECONDS)
    return {"share": share, "peak": peak, "levels": levels, "received": received, "lost": lost,
            "wakeups": switches([daemon, *family.members()]) - before}


def always_on(seconds):
    ready, told = os.pipe()
    daemon = subprocess.Popen([DAEMON, "-f", "-o", f"ready_fd={told}", "mount"], pass_fds=[told])
    os.close(told)
    load = [subprocess.Popen(["sh", "-c", LOAD, ROOT / "tests/bench/compile.cc"],
                             start_new_session=True) for _ in os.sched_getaffinity(0)]
    try:
        os.read(ready, 1)
        put(**{"0/event": "cpu-clock", "0/count": "99hz", "0/enabled": 1},
            backtrace_depth=256, buffer_size=0, enable=1)
        return watch(daemon.pid, seconds)
    finally:
        for process in load:
            os.killpg(process.pid, signal.SIGKILL)
        daemon.terminate()
        for process in [daemon, *load]:
            process.wait()
