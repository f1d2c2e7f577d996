"""usage: split.py MS [READY]: spends 60%, 30% and 10% of that CPU time in hot, warm and cold.

It makes the file READY once it runs, and logs each part's time as the workloads in C do.
"""

import os
import sys
import time


def hot(count):
    total = 0
    for number in range(count):
        total += number * number  # hot line
    return total


def warm(count):
    total = 0
    for number in range(count):
        total += number * number
    return total


def cold(count):
    total = 0
    for number in range(count):
        total += number * number
    return total


def main():
    spent = {hot: 0, warm: 0, cold: 0}
    if len(sys.argv) > 2:
        open(sys.argv[2], "w").close()
    while sum(spent.values()) < int(sys.argv[1]) * 1_000_000:
        for part, count in ((hot, 240_000), (warm, 120_000), (cold, 40_000)):
            began = time.thread_time_ns()
            for _ in range(count // 40_000):
                part(40_000)  # call line
            spent[part] += time.thread_time_ns() - began
    with open(os.environ.get("WORKLOAD_TIMES", os.devnull), "a") as log:
        for part, cpu in spent.items():
            print(part.__name__, cpu, cpu, file=log)


main()
