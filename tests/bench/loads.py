"""What keeps every CPU busy while the machine is profiled."""

import os
import shutil
import signal
import socket
import subprocess
import tempfile
import time
from contextlib import ExitStack, contextmanager
from pathlib import Path

from measure import ROOT, Failure

JETTY = [Path(f"/usr/share/java/jetty9-{part}.jar") for part in
         ("server", "servlet", "servlets", "security", "http", "io", "util", "util-ajax")]
WARM_UP = 15
REPLICAS = 10
BUILD = """CC=gcc CXX=g++ meson setup "$1" "$0" && while ninja -C "$1"; do ninja -C "$1" clean; done"""
OVERLAY = """mkdir upper work
mount -t overlay -o lowerdir=/usr,upperdir=upper,workdir=work,xino=off none /usr
"""


@contextmanager
def running(*command, stdout=subprocess.DEVNULL, **options):
    with subprocess.Popen(list(map(str, command)), stdout=stdout, start_new_session=True,
                          **options) as process:
        try:
            yield process
            if process.poll() is not None:
                raise Failure(f"{command[0]} has ended early")
        finally:
            if process.poll() is None:
                os.killpg(process.pid, signal.SIGKILL)


def client(port):
    return running("wrk", "-t", 1, "-c", 4, "-d", "24h", f"http://127.0.0.1:{port}/list/100")


@contextmanager
def services():
    """Flask under gunicorn, Jetty, and the HTTP servers of node and Go, each with a wrk."""
    if not all(map(shutil.which, ("gunicorn", "javac", "node", "go", "wrk"))) or not JETTY[0].exists():
        raise Failure("it needs the packages of tools/packages/slow.txt and matrix.txt")
    classes = ":".join(map(str, [*JETTY, "/usr/share/java/servlet-api.jar", "."]))
    subprocess.run(["javac", "-cp", classes, "-d", ".", ROOT / "tests/workloads/java/Service.java"],
                   check=True)
    subprocess.run(["go", "build", "-o", "service", ROOT / "tests/workloads/service.go"], check=True)
    with ExitStack() as stack:
        listener = stack.enter_context(socket.create_server(("127.0.0.1", 0)))
        stack.enter_context(running(
            "gunicorn", "--chdir", ROOT / "tests/workloads/python", "--workers", 2, "--log-level",
            "error", "--bind", f"fd://{listener.fileno()}", "web:app", pass_fds=[listener.fileno()],
            env={**os.environ, "PYTHONDONTWRITEBYTECODE": "1"}))
        ports = [listener.getsockname()[1]]
        for command in (["java", "-cp", classes, "Service"],
                        ["node", ROOT / "tests/workloads/node/service.js"], ["./service"]):
            server = running(*command, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL)
            ports.append(int(stack.enter_context(server).stdout.readline()))
        for port in ports:
            stack.enter_context(client(port))
        time.sleep(WARM_UP)
        yield


@contextmanager
def build(prelude=""):
    """This project, over and over, with no compiler cache. ninja's jobs have groups of their own."""
    with tempfile.TemporaryDirectory(dir=".") as folder, running(
            "unshare", "--pid", "--fork", "--mount-proc", "sh", "-ec", prelude + BUILD, ROOT,
            "building", cwd=folder):
        yield


def build_on_overlay():
    """The same with /usr on an overlay, as in a container."""
    return build(OVERLAY)


def build_on_mixed_overlay():
    """With layers on two filesystems, an MMAP record does not tell which file it means."""
    return build("mkdir memory; mount -t tmpfs none memory; (cd memory\n" + OVERLAY + ")\n")


@contextmanager
def replicas():
    """node's service in ten containers of one image, each with a wrk."""
    with ExitStack() as stack:
        for _ in range(REPLICAS):
            server = running("unshare", "--mount", "sh", "-ec", OVERLAY + 'exec node "$0"',
                             ROOT / "tests/workloads/node/service.js", stdout=subprocess.PIPE,
                             cwd=stack.enter_context(tempfile.TemporaryDirectory(dir=".")))
            stack.enter_context(client(int(stack.enter_context(server).stdout.readline())))
        time.sleep(WARM_UP)
        yield


@contextmanager
def scripts():
    """node and Python, each started over and over for a moment's work."""
    with running("sh", "-c", "while node -e 1; do :; done"), \
            running("sh", "-c", "while /usr/bin/python3 -c 'import json, argparse'; do :; done"):
        yield
