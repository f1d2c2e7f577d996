"""Judges a profile of node: `node_profile.py FOLDED CPUPROFILE`.

At least 98% of the stacks with JavaScript must reach their root, and 98% of those frames have a
name. The functions must agree with those that `node --cpu-prof` gave for the same run.
"""

import json
import re
import sys
from collections import Counter
from pathlib import Path

from java_profile import Stacks, read_folded, samples_of

FUNCTION = re.compile(r".* \((\S+\.js|node:[^:]+)(:\d+)*\)$")
# V8's profiler names anonymous functions in its own way, so functions are compared by their lines.
IN_TSC = re.compile(r".* \(tsc\.js:(\d+)\)$")


def lines_of(frames: tuple[str, ...]) -> tuple[str, ...]:
    return tuple(found[1] for frame in frames if (found := IN_TSC.match(frame)))


def read_cpuprofile(path: str) -> Stacks:
    profile = json.loads(Path(path).read_text())
    nodes = {node["id"]: node for node in profile["nodes"]}
    lines: dict[int, tuple[str, ...]] = {}
    pending: list[tuple[int, tuple[str, ...]]] = [(profile["nodes"][0]["id"], ())]
    while pending:
        key, outer = pending.pop()
        frame = nodes[key]["callFrame"]
        in_tsc = frame["url"].endswith("tsc.js") and frame["lineNumber"] > 0
        lines[key] = outer + (str(frame["lineNumber"] + 1),) * in_tsc
        pending += [(child, lines[key]) for child in nodes[key].get("children", [])]
    return Counter(lines[key] for key in profile["samples"] if lines[key])


def agrees(stacks: Stacks, theirs: Stacks) -> bool:
    """V8's profiler gives the collector no callers."""
    ours: Stacks = Counter()
    for frames, count in stacks.items():
        if lines_of(frames) and not any("Heap::CollectGarbage" in frame for frame in frames):
            ours[lines_of(frames)] += count
    mine = samples_of(ours, False)
    apart = 100 * max(abs(mine[line] / ours.total() - count / theirs.total())
                      for line, count in samples_of(theirs, False).most_common(30))
    hottest = dict(samples_of(ours, True).most_common(30))
    common = sum(line in hottest for line, _ in samples_of(theirs, True).most_common(10))
    print(f"# of V8's {theirs.total()} samples, the 30 largest totals are within {apart:.1f} "
          f"points, and {common} of the 10 hottest functions are among our 30")
    return apart <= 8 and common >= 6


def main() -> bool:
    stacks = Counter({frames: count for frames, count in read_folded(sys.argv[1]).items()
                      if any(map(FUNCTION.match, frames)) or {"[unknown]", "[cut]"} & set(frames)})
    whole = 100 * sum(n for frames, n in stacks.items() if "[cut]" not in frames) / stacks.total()
    known = sum(n for frames, n in stacks.items() for frame in frames if FUNCTION.match(frame))
    named = 100 * known / (known + sum(n * frames.count("[unknown]") for frames, n in stacks.items()))
    print(f"# of {stacks.total()} stacks, {whole:.2f}% are whole, with {named:.2f}% of frames named")
    return agrees(stacks, read_cpuprofile(sys.argv[2])) and whole >= 98 and named >= 98


if __name__ == "__main__":
    sys.exit(not main())
