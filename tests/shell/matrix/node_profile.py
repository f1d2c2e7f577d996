"""Judges a profile of node: `node_profile.py SAMPLES CPUPROFILE`.

SAMPLES is a `buffer` with a clock as counter 0, and the delivery of signals as counter 1. Of the
clock's stacks with JavaScript, 98% must reach their root, and 98% of those frames have a name.

`node --cpu-prof` samples in a signal handler, so each of its ticks is compared with our sample of
that very signal. The two profiles as a whole are not alike:

- V8 also adds a sample at each deoptimisation. In tsc these are over a quarter of all, and make its
  hottest functions.
- V8 shows no inlined function in the innermost frame, and in node 24 none in Maglev's code. So its
  stack must be ours, with frames left out.
- In node 20, some of its stacks have an inlined caller that cannot be one, such as bindJSDoc above
  bindContainer, which it never calls. So frames are counted, not whole stacks.
"""

import json
import re
import sys
from bisect import bisect
from collections import Counter
from itertools import accumulate
from pathlib import Path

from java_profile import Stacks, samples_of

Stack = tuple[str, ...]
Timed = list[tuple[float, Stack]]
FUNCTION = re.compile(r".* \((\S+\.js|node:[^:]+)(:\d+)*\)$")
# V8's profiler names anonymous functions in its own way, so functions are compared by their lines.
IN_TSC = re.compile(r".* \(tsc\.js:(\d+)\)$")
GAPS = {"[unknown]", "[cut]"}
HANDLER_MICROSECONDS = 100


def lines_of(frames: Stack) -> Stack:
    return tuple(found[1] for frame in frames if (found := IN_TSC.match(frame)))


def read_samples(path: str, counter: str) -> Timed:
    rows = (line.split("\t") for line in Path(path).read_text().splitlines() if line[0] != "#")
    return [(float(row[0]) * 1e6, tuple(row[-1].removeprefix("stack=").split(";")))
            for row in rows if row[2] == counter]


def read_cpuprofile(path: str) -> Timed:
    profile = json.loads(Path(path).read_text())
    nodes = {node["id"]: node for node in profile["nodes"]}
    lines: dict[int, Stack] = {}
    pending: list[tuple[int, Stack]] = [(profile["nodes"][0]["id"], ())]
    while pending:
        key, outer = pending.pop()
        frame = nodes[key]["callFrame"]
        in_tsc = frame["url"].endswith("tsc.js") and frame["lineNumber"] > 0
        lines[key] = outer + (str(frame["lineNumber"] + 1),) * in_tsc
        pending += [(child, lines[key]) for child in nodes[key].get("children", [])]
    return sorted((profile["startTime"] + elapsed, lines[key])
                  for elapsed, key in zip(accumulate(profile["timeDeltas"]), profile["samples"]))


def pair(signals: Timed, theirs: Timed) -> list[tuple[Stack, Stack]]:
    """V8's profiler gives some ticks no stack, such as the collector's."""
    pairs = []
    for time, frames in signals:
        at = bisect(theirs, (time - 1, ()))
        if (at < len(theirs) and theirs[at][0] < time + HANDLER_MICROSECONDS and theirs[at][1]
                and not GAPS & set(frames)):
            pairs.append((lines_of(frames), theirs[at][1]))
    return pairs


def frames_within(part: Stack, whole: Stack) -> int:
    """The length of their longest common subsequence."""
    row = [0] * (len(whole) + 1)
    for line in part:
        above, row = row, [0]
        for at, other in enumerate(whole):
            row.append(above[at] + 1 if line == other else max(above[at + 1], row[at]))
    return row[-1]


def agrees(pairs: list[tuple[Stack, Stack]]) -> bool:
    ours: Stacks = Counter(mine for mine, _ in pairs)
    theirs: Stacks = Counter(other for _, other in pairs)
    within = (100 * sum(frames_within(other, mine) for mine, other in pairs)
              / sum(len(other) for _, other in pairs))
    totals = samples_of(ours, False)
    apart = 100 * max(abs(totals[line] - count)
                      for line, count in samples_of(theirs, False).most_common(30)) / len(pairs)
    hottest = dict(samples_of(ours, True).most_common(30))
    common = sum(line in hottest for line, _ in samples_of(theirs, True).most_common(10))
    print(f"# at {len(pairs)} ticks, {within:.2f}% of V8's frames are among ours, the 30 largest "
          f"totals are within {apart:.1f} points, and {common} of the 10 hottest are among our 30")
    return len(pairs) >= 500 and within >= 99 and apart <= 8 and common >= 6


def main() -> bool:
    stacks = Counter(frames for _, frames in read_samples(sys.argv[1], "0")
                     if any(map(FUNCTION.match, frames)) or GAPS & set(frames))
    whole = 100 * sum(n for frames, n in stacks.items() if "[cut]" not in frames) / stacks.total()
    known = sum(n for frames, n in stacks.items() for frame in frames if FUNCTION.match(frame))
    named = 100 * known / (known + sum(n * frames.count("[unknown]") for frames, n in stacks.items()))
    print(f"# of {stacks.total()} stacks, {whole:.2f}% are whole, with {named:.2f}% of frames named")
    pairs = pair(read_samples(sys.argv[1], "1"), read_cpuprofile(sys.argv[2]))
    return agrees(pairs) and whole >= 98 and named >= 98


if __name__ == "__main__":
    sys.exit(not main())
