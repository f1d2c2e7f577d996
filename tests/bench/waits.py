"""The row `waits`: the throughput of a redis with one client, under wall and off-cpu."""

import subprocess
import time
from pathlib import Path

from measure import OPFS, Failure

REQUESTS = 50_000
SOCKET = "redis.socket"


def seconds_per_request():
    command = ["redis-benchmark", "-s", SOCKET, "-c", "1", "-n", str(REQUESTS), "-t", "get", "--csv"]
    return 1 / float(subprocess.check_output(command, text=True).splitlines()[-1].split('"')[3])


def profiled(event, pid):
    command = [OPFS, "run", "-q", "-e", event, "-o", "answer.folded", "-p", str(pid)]
    with subprocess.Popen(command) as profiler:
        time.sleep(0.7)
        took = seconds_per_request()
        profiler.terminate()
    if "aeMain" not in Path("answer.folded").read_text():
        raise Failure(f"{event} found none of redis's stacks")
    return took


def row_waits(bench):
    command = ["redis-server", "--port", "0", "--unixsocket", SOCKET, "--save", ""]
    with subprocess.Popen(command, stdout=subprocess.DEVNULL) as server:
        try:
            while not Path(SOCKET).exists():
                if server.poll() is not None:
                    raise Failure("redis-server did not start")
                time.sleep(0.05)
            for event in ("wall", "off-cpu"):
                pairs = [(profiled(event, server.pid), seconds_per_request())
                         for _ in range(bench.options.runs)]
                bench.ratio(f"redis with one client under `{event}`, beside no profiler: time a request",
                            pairs, (1e6, "µs"), 1.11)
        finally:
            server.terminate()
