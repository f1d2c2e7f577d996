"""usage: paused.py SECONDS: spins ten calls deep, and prints for how many seconds it was held up.

That is the sum of the gaps in its readings of the clock, less its waits for a CPU.
"""

import sys
import time

GAP_NS = 2000


def waited():
    with open("/proc/self/schedstat") as file:
        return int(file.read().split()[1])


def spin(seconds):
    print(flush=True)
    paused = waited()
    last = time.monotonic_ns()
    end = last + seconds * 1e9
    while last < end:
        now = time.monotonic_ns()
        if now - last > GAP_NS:
            paused += now - last
        last = now
    return paused - waited()


def make_caller(callee, level):
    names = {"callee": callee}
    exec(f"def level_{level}(seconds): return callee(seconds)", names)
    return names[f"level_{level}"]


outermost = spin
for depth in range(8):
    outermost = make_caller(outermost, depth)
print(outermost(float(sys.argv[1])) / 1e9)
