"""The row `fields`: a tracepoint's values by share, beside perf record and perf report."""

from measure import Failure, Job, matches, perf, run
from measure import ours as usual

WRITES = 100_000
EVENT = "syscalls:sys_enter_write"


def opfs_fields(job, command):
    opfs = usual(job, command)[0][0][0]
    step = [opfs, "run", "-e", EVENT, "--depth", "0", "--set", "cpu_buffer_size=131072",
            "--report", "fields/count", "-o", "-", "--", *command]
    return [step], matches(r" *[\d.]+% +[\d.]+% +(?P<samples>\d+) .* (?P<stack>\d+)$")


def perf_fields(job, command):
    record = perf(job, command)[0][0][:3] + ["-m", "16M", "-e", EVENT, "--", *command]
    report = ["perf", "report", "--stdio", "-n", "--sort", "count"]
    return [record, report], matches(r" *[\d.]+% +(?P<samples>\d+) +(?P<stack>\S+)")


def row_fields(bench):
    job = Job(["dd", "if=/dev/zero", "of=/dev/null", "bs=7", f"count={WRITES}", "status=none"])
    pairs = []
    for _ in range(bench.options.runs):
        costs = run(opfs_fields, job), run(perf_fields, job)
        mine, theirs = (max(cost.found.values(), default=0) for cost in costs)
        # perf may report one write more.
        if mine != WRITES or theirs - WRITES not in (0, 1):
            raise Failure(f"of {WRITES} writes, we have {mine} and perf has {theirs}")
        pairs.append([cost.cpu for cost in costs])
    bench.ratio(f"{WRITES:,} hits of a tracepoint, ranked by a field: CPU", pairs, (1e3, "ms"), 0.5)
