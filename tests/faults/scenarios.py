"""What the fault sweep has a daemon do.

A scenario's `use` stops at the first refusal, which is an OSError. Whatever it is given without
an error must be right, or say what it misses. With `strict`, nothing may be missing.
"""

import errno
import functools
import gzip
import os
import subprocess
import xml.dom.minidom

from mount import REPORTS, ROOT, WORKLOADS, Cgroup, Daemon, Instance, require, try_rmdir, wait_for

FAULTS = 300


def start(daemon, instance):
    """A run starts whole, or not at all and with a reason."""
    try:
        instance.set("enable", 1)
    except OSError as error:
        # The request may have failed before it came to the instance.
        require(b"enable: " in instance.read("error") or error.errno == errno.ENOMEM,
                f"enable failed with no line in error: {error}")
        require(instance.get("enable") == "0", "enable failed, but reads 1")
        require(wait_for(lambda: not daemon.holds_events(), 10), "enable failed with events open")
        raise


def profile(daemon, instance, command, by_pid=True):
    """One run over a command that is already running when it starts."""
    with subprocess.Popen(["sh", "-c", 'echo; read _ && exec "$@"', "sh", *command],
                          stdin=subprocess.PIPE, stdout=subprocess.PIPE) as target:
        target.stdout.readline()
        if by_pid:
            instance.set("pids", target.pid)
        start(daemon, instance)
        target.communicate(b"\n")
    instance.set("dump", 1)
    instance.set("enable", 0)
    instance.check_books()


def drain(instance):
    """The lines of `buffer`, which must be those that `stats/` counts as delivered."""
    text = instance.read("buffer")
    lines = [line for line in text.splitlines() if not line.startswith(b"#")]
    require(all(line.count(b"\t") >= 9 for line in lines), "buffer has a broken line")
    require(len(lines) == int(instance.get("stats/sample_delivered")),
            f"buffer gave {len(lines)} samples, not those counted as delivered")
    instance.check_books()
    return lines


def read_reports(instance, folder):
    reports = {name: instance.read(f"{folder}/{name}") for name in REPORTS}
    require(all(text.endswith(b"\n") for name, text in reports.items() if text and name != "pprof"),
            "a report is cut short")
    require(is_whole(xml.dom.minidom.parseString, reports["flamegraph.svg"]), "the SVG is broken")
    require(is_whole(gzip.decompress, reports["pprof"]), "pprof is broken")
    return reports


def is_whole(parse, data):
    try:
        return bool(parse(data))
    except Exception:
        return False


def faulter(name="faulter"):
    return [WORKLOADS / name, str(FAULTS), "0", "20"]


class Scenario:
    @property
    def name(self):
        return type(self).__name__.lower()

    def options(self, work):
        return []

    def tidy(self, daemon):
        daemon.set("reset", 1)
        for name in os.listdir(daemon.path / "instances"):
            require(wait_for(functools.partial(try_rmdir, daemon.path / "instances" / name), 10),
                    "an instance stays busy")


class Files(Scenario):
    """Settings from a file and by hand, and each file that needs no run."""

    def options(self, work):
        (work / "config").write_text("backtrace_depth=8\ninstances/kept/cpus=0\n")
        return [f"config={work}/config"]

    def use(self, daemon, strict):
        for name, value in [("1/event", "page-faults"), ("cpus", "0"), ("duration", "2.5"),
                            ("pids", "1"), ("2/event", f"uprobe:{WORKLOADS}/split:hot")]:
            old = daemon.get(name)
            try:
                daemon.set(name, value)
            except OSError:
                require(daemon.get(name) in (old, "none"), f"a refused write changed {name}")
                raise
            require(daemon.get(name) == value, f"{name} took {value}, and does not show it")
        try:
            daemon.set("3/event", "cpu-clokc")
        except OSError:
            require(not strict or "cpu-clock" in daemon.get("error"), "no advice in error")
        for name in ["1/valid", "2/attr", "events", "README", "summary", "metrics",
                     "0/profile/top"]:
            require(daemon.read(name).endswith(b"\n"), f"{name} is cut short")
        os.listdir(daemon.path / "stats")


class Flat(Scenario):
    """One process, read as text."""

    def use(self, daemon, strict):
        daemon.configure({"0/event": "page-faults", "0/count": 1, "0/enabled": 1,
                          "1/event": "cpu-clock", "1/enabled": 1})
        profile(daemon, daemon, faulter())
        daemon.read("snapshot")
        lines = drain(daemon)
        faults = sum(line.split(b"\t")[2] == b"0" for line in lines)
        if faults != int(daemon.get("0/value")):
            lost = daemon.check_books() > len(lines)
            require(not strict and (lost or "Warning" in daemon.get("summary")),
                    f"{faults} samples of {daemon.get('0/value')} faults, and no word of it")
        named = sum(b"\ttouch" in line for line in lines)
        require(named >= FAULTS or not strict, "names are missing")


class Stacks(Scenario):
    """Stacks without frame pointers, in every report and in perf's format."""

    def use(self, daemon, strict):
        daemon.configure({"0/event": "page-faults", "0/count": 1, "0/precise": 1, "0/enabled": 1,
                          "backtrace_depth": 64, "backtrace_bytes": 2048, "buffer_format": "perf"})
        profile(daemon, daemon, faulter("faulter-nofp"))
        daemon.set("rotate", 1)
        folded = read_reports(daemon, "0/previous")["folded"].splitlines()
        whole = sum(int(line.split()[-1]) for line in folded
                    if b";main;" in line and b";touch" in line)
        require(whole <= FAULTS and (whole == FAULTS or not strict), f"{whole} whole stacks")
        require(daemon.read("buffer").startswith(b"PERFILE2"), "the stream has no header")
        daemon.check_books()


class Waits(Scenario):
    """Time off the CPU, in a buffer that overflows, as words."""

    def use(self, daemon, strict):
        daemon.configure({"0/event": "off-cpu", "0/enabled": 1, "1/event": "page-faults",
                          "1/count": 1, "1/enabled": 1, "backtrace_depth": 2,
                          "backtrace_mode": "fp", "buffer_format": "oprofile", "buffer_size": 20,
                          "buffer_overwrite": 1})
        profile(daemon, daemon, ["sleep", "0.01"])
        daemon.read("buffer")
        require(daemon.check_books() or not strict, "there are no samples")


class Probe(Scenario):
    """A uprobe in one process."""

    def use(self, daemon, strict):
        daemon.configure({"0/event": f"uprobe:{WORKLOADS}/faulter:main", "0/count": 1,
                          "0/enabled": 1})
        profile(daemon, daemon, faulter())
        calls = len(drain(daemon))
        require(calls == 1 or not strict and not calls, f"main was called {calls} times")


class Machine(Scenario):
    """All processes."""

    def use(self, daemon, strict):
        daemon.configure({"0/event": "page-faults", "0/count": 50, "0/enabled": 1})
        profile(daemon, daemon, faulter(), by_pid=False)
        require(b"faulter" in daemon.read("0/profile/processes") or not strict, "it is missing")


class Storm(Scenario):
    """So many forks that the events leave the tasks, and then a program."""

    def use(self, daemon, strict):
        daemon.configure({"0/event": "cpu-clock", "0/enabled": 1})
        profile(daemon, daemon, ["sh", "-c", 'sleep 0.3 | "$0/churn" threads 1 100; "$0/split" 100',
                                 WORKLOADS])
        summary = daemon.get("summary")
        require(int(daemon.get("0/value")) > 100e6 or not strict and "Warning" in summary,
                "CPU time is missing, and no word of it")
        require(b"split" in daemon.read("0/profile/processes") or not strict, "it is missing")


class Confined(Scenario):
    """An instance that is made, confined and handed to a user."""

    def use(self, daemon, strict):
        instance = Instance(daemon.path / "instances/guest")
        with Cgroup() as cgroup:
            instance.path.mkdir()
            daemon.configure({"limits/guest/cgroup": cgroup.path,
                              "limits/guest/owner": "65534:65534"})
            instance.configure({"0/event": "page-faults", "0/count": 10, "0/enabled": 1,
                                "backtrace_depth": 8})
            profile(daemon, instance, cgroup.command(*faulter()), by_pid=False)
            lines = drain(instance)
            require(lines or not strict, "there are no samples")
            require(not any(b"\t0x7f" in line or b"\t0xffff" in line for line in lines),
                    "a confined instance shows addresses")
            instance.read("0/profile/top")


class Replay(Scenario):
    """A saved stream."""

    @functools.cached_property
    def saved(self):
        with Daemon(ROOT / "build/fs/oprofilefs") as daemon:
            require(daemon.start(), "the plain build does not mount")
            daemon.configure({"0/event": "page-faults", "0/count": 1, "0/enabled": 1,
                              "backtrace_depth": 8, "buffer_format": "perf"})
            profile(daemon, daemon, faulter())
            return daemon.read("buffer"), int(daemon.get("stats/sample_delivered"))

    def options(self, work):
        (work / "saved").write_bytes(self.saved[0])
        return [f"replay={work}/saved"]

    def use(self, daemon, strict):
        start(daemon, daemon)
        lines = drain(daemon)
        require(len(lines) == self.saved[1] or not strict, f"it played {len(lines)} samples")


SCENARIOS = [Files(), Flat(), Stacks(), Waits(), Confined(), Replay(), Probe(), Machine(),
             Storm()]
