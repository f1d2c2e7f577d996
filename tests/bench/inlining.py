"""The row `inline`: a report with inlined frames, beside perf script --inline."""

import subprocess

from measure import ROOT, Failure, Job, ours, perf, run

INLINED = "_M_handle_"  # the regex matcher's steps, most of which g++ inlines


def perf_inline(job, command):
    steps, read = perf(job, command)
    return [steps[0], ["perf", "script", "--inline", "-F", "comm,ip,sym"]], read


def row_inline(bench):
    subprocess.run(["g++", "-O2", "-g", "-o", "matcher", ROOT / "tests/bench/compile.cc"], check=True)
    job = Job(["sh", "-c", r"seq -f 'the %g matching words ended' 400000 | ./matcher '[a-z]+(ing|ed)\b' >&2"],
              "folded", "dwarf", hz=999)
    pairs = []
    for _ in range(bench.options.runs):
        costs = run(ours, job), run(perf_inline, job)
        for cost in costs:
            if not any(INLINED in stack and "operator" in stack for stack in cost.found):
                raise Failure("an answer has no inlined frames")
        pairs.append([cost.cpu for cost in costs])
    bench.ratio("Optimised C++ with inlined frames, beside `perf script --inline`: CPU", pairs,
                (1e3, "ms"), 0.1)
