"""Judges a profile of Java: `java_profile.py WHOLE NAMED FOLDED [JFR_TEXT]`.

At least WHOLE percent of the stacks with Java frames must reach their root, and NAMED percent of
those frames have a name. The methods must agree with those that `jfr print` gave for the same run.
"""

import re
import sys
from collections import Counter
from pathlib import Path

Stacks = Counter[tuple[str, ...]]
METHOD = re.compile(r"([a-z]\w*\.)+[A-Z][\w$]*\.[\w$<>]+|Service\.\w+")
# JFR leaves out the methods of hidden classes.
HIDDEN = re.compile(r"\$\$Lambda|LambdaForm\$|\$Holder\.")
COMPILE = "com.sun.tools.javac.main.JavaCompiler.compile"


def read_folded(path: str) -> Stacks:
    stacks: Stacks = Counter()
    for line in Path(path).read_text().splitlines():
        if not line.startswith("#"):
            frames, count = line.rsplit(" ", 1)
            stacks[tuple(frames.split(";")[1:])] += int(count)
    return stacks


def methods_of(frames: tuple[str, ...]) -> tuple[str, ...]:
    return tuple(found[0] for frame in frames
                 if (found := METHOD.match(frame)) and not HIDDEN.search(frame))


def read_jfr(path: str) -> Stacks:
    return Counter(methods_of(tuple(line.strip() for line in reversed(text.splitlines())))
                   for text in re.findall(r"stackTrace = \[\n(.*?)\n  \]", Path(path).read_text(), re.S))


def samples_of(stacks: Stacks, only_leaf: bool) -> Counter[str]:
    found: Counter[str] = Counter()
    for frames, count in stacks.items():
        for method in set(frames[-1:] if only_leaf else frames):
            found[method] += count
    return found


def agrees(ours: Stacks, theirs: Stacks) -> bool:
    """Compares javac's own work. JFR samples only Java code, so other leaves are left out."""
    theirs = Counter({frames: count for frames, count in theirs.items() if COMPILE in frames})
    in_java: Stacks = Counter()
    for frames, count in ours.items():
        if METHOD.match(frames[-1]) and COMPILE in methods_of(frames):
            in_java[methods_of(frames)] += count
    mine, jfr = samples_of(in_java, False), samples_of(theirs, False)
    apart = 100 * max(abs(mine[method] / in_java.total() - count / theirs.total())
                      for method, count in jfr.most_common(30))
    hottest = dict(samples_of(in_java, True).most_common(30))
    common = sum(method in hottest for method, _ in samples_of(theirs, True).most_common(10))
    print(f"# of JFR's {theirs.total()} samples, the 30 largest totals are within {apart:.1f} "
          f"points, and {common} of the 10 hottest methods are among our 30")
    return apart <= 8 and common >= 6


def main() -> bool:
    stacks = Counter({frames: count for frames, count in read_folded(sys.argv[3]).items()
                      if methods_of(frames) or "[unknown]" in frames})
    whole = 100 * sum(n for frames, n in stacks.items() if "[cut]" not in frames) / stacks.total()
    known = sum(n * len(methods_of(frames)) for frames, n in stacks.items())
    named = 100 * known / (known + sum(n * frames.count("[unknown]") for frames, n in stacks.items()))
    print(f"# of {stacks.total()} stacks, {whole:.2f}% are whole, with {named:.2f}% of frames named")
    return (whole >= float(sys.argv[1]) and named >= float(sys.argv[2]) and
            (len(sys.argv) < 5 or agrees(stacks, read_jfr(sys.argv[4]))))


if __name__ == "__main__":
    sys.exit(not main())
