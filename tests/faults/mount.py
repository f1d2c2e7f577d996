"""A daemon on a private mount, and the checks that the fault sweep and the soak share."""

import contextlib
import errno
import os
import select
import shutil
import signal
import subprocess
import sys
import tempfile
import time
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
WORKLOADS = Path(os.environ.get("OPFS_WORKLOADS", ROOT / "build/tests/workloads"))
PATIENCE = 60  # seconds after which the daemon is taken to hang
REPORTS = ["top", "processes", "images", "cgroups", "lines", "memory", "folded", "flamegraph.svg",
           "pprof"]


class Fault(Exception):
    """The daemon did what it never may."""


def require(condition, complaint):
    if not condition:
        raise Fault(complaint)


def isolate():
    """Starts this program again in a mount namespace of its own."""
    if os.geteuid() != 0:
        sys.exit(f"{sys.argv[0]}: run it as root")
    if os.environ.get("OPFS_ISOLATED") != sys.argv[0]:
        os.environ["OPFS_ISOLATED"] = sys.argv[0]
        os.execvp("unshare", ["unshare", "--mount", "--propagation", "private", sys.executable,
                              *sys.argv])
    signal.signal(signal.SIGTERM, signal.default_int_handler)


class Instance:
    """The files of one profiler. A refusal is an OSError."""

    def __init__(self, path):
        self.path = path

    def read(self, name):
        return (self.path / name).read_bytes()

    def get(self, name):
        return self.read(name).decode().strip()

    def set(self, name, value):
        file = os.open(self.path / name, os.O_WRONLY | os.O_TRUNC)
        try:
            os.write(file, f"{value}\n".encode())
        finally:
            os.close(file)

    def configure(self, settings):
        for name, value in settings.items():
            self.set(name, value)

    def per_cpu(self, name):
        cpus = [cpu for cpu in os.listdir(self.path / "stats") if cpu.startswith("cpu")]
        return sum(int(self.get(f"stats/{cpu}/{name}")) for cpu in cpus)

    def check_books(self):
        """Returns the samples of the ended run, each of which must be accounted for."""
        received = self.per_cpu("sample_received")
        fates = {name: int(self.get(f"stats/{name}"))
                 for name in ["sample_delivered", "sample_buffered", "event_lost_overflow"]}
        fates["sample_lost_overflow"] = self.per_cpu("sample_lost_overflow")
        require(received == sum(fates.values()), f"received {received} samples, but {fates}")
        return received


class Daemon(Instance):
    """Use it in a `with` statement, which leaves nothing behind."""

    def __init__(self, program):
        self.program = program
        self.work = Path(tempfile.mkdtemp(prefix="opfs-faults."))
        self.process = None
        super().__init__(self.work / "mnt")

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.kill()
        if self.is_mounted():
            subprocess.run(["umount", "--lazy", "--no-canonicalize", self.path], check=True)
        shutil.rmtree(self.work)

    def start(self, options=(), environment=None):
        """False if it gave up, in which case it must have said why."""
        ready, theirs = os.pipe()
        with open(self.work / "log", "wb") as log, open(ready, "rb", buffering=0) as pipe:
            self.process = subprocess.Popen(
                [self.program, "-f", "-o", ",".join([f"ready_fd={theirs}", *options]), self.path],
                stdin=subprocess.DEVNULL, stdout=log, stderr=log, pass_fds=[theirs],
                env=os.environ | {"ASAN_OPTIONS": "", "TSAN_OPTIONS": "",
                                  "UBSAN_OPTIONS": "print_stacktrace=1"} | (environment or {}))
            os.close(theirs)
            require(select.select([pipe], [], [], PATIENCE)[0], "it hangs before it mounts")
            if pipe.read(1) or self.is_mounted():
                return True
        self.reap(gave_up=True)
        return False

    def stop(self, may_give_up=False):
        self.process.terminate()
        self.reap(gave_up=None if may_give_up else False)

    def reap(self, gave_up):
        """`gave_up` says whether it should end with an error; None allows either."""
        try:
            status = self.process.wait(PATIENCE)
        except subprocess.TimeoutExpired:
            raise Fault("it does not exit") from None
        log = self.log()
        require("Sanitizer" not in log and "runtime error:" not in log, "a sanitizer spoke")
        require("leaked descriptor" not in log, "it leaks")
        require(status >= 0 and gave_up in (None, status != 0), f"it ended with status {status}")
        require(status == 0 or log, "it failed without a word")

    def kill(self):
        if self.process:
            self.process.kill()
            self.process.wait()

    def log(self):
        return (self.work / "log").read_text(errors="replace")

    def is_mounted(self):
        return f" {self.path} " in Path("/proc/thread-self/mountinfo").read_text(errors="replace")

    def proc(self, name):
        return Path(f"/proc/{self.process.pid}/{name}")

    def descriptors(self):
        targets = []
        for link in self.proc("fd").iterdir():
            try:
                targets.append(os.readlink(link))
            except FileNotFoundError:
                pass
        return sorted(targets)

    def holds_events(self):
        return ("anon_inode:[perf_event]" in self.descriptors()
                or "[perf_event]" in self.proc("maps").read_text(errors="replace"))

    def workers(self):
        """The process that forks the workers, and those."""
        family = [self.process.pid]
        for pid in family:
            with contextlib.suppress(FileNotFoundError, ProcessLookupError):
                for thread in os.listdir(f"/proc/{pid}/task"):
                    children = Path(f"/proc/{pid}/task/{thread}/children").read_text()
                    family += map(int, children.split())
        return family[1:]


class Cgroup:
    """A new cgroup, for a `with` statement, which ends all that is left in it."""

    def __enter__(self):
        top = subprocess.run(["findmnt", "-nft", "cgroup2", "-o", "TARGET"], check=True,
                             capture_output=True, text=True).stdout.strip()
        self.path = Path(tempfile.mkdtemp(prefix="opfs-faults.", dir=top))
        return self

    def __exit__(self, *_):
        (self.path / "cgroup.kill").write_text("1")
        wait_for(lambda: "populated 0" in (self.path / "cgroup.events").read_text())
        self.path.rmdir()

    def command(self, *words):
        return ["sh", "-c", 'echo $$ >"$0/cgroup.procs" && exec "$@"', self.path, *words]


def wait_for(condition, seconds=PATIENCE):
    deadline = time.monotonic() + seconds
    while not condition():
        if time.monotonic() > deadline:
            return False
        time.sleep(0.01)
    return True


def try_rmdir(path):
    """The daemon may hear of a close only after close() has returned."""
    try:
        path.rmdir()
    except OSError as error:
        if error.errno != errno.EBUSY:
            raise
        return False
    return True
