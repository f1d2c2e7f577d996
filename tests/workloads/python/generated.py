"""usage: generated.py MS: makes, calls and frees functions that each live for microseconds.

Function f_N is in the file <N>, and at line N % 7 + 2 calls leaf_K, where K is N % 7.
"""

import sys
import time

LEAVES = {}
for kind in range(7):
    exec(f"def leaf_{kind}():\n for _ in range(8000): pass", LEAVES)


def main():
    number = 0
    while time.thread_time_ns() < int(sys.argv[1]) * 1_000_000:
        number += 1
        names = dict(LEAVES)
        source = f"def f_{number}():\n" + "\n" * (number % 7) + f" leaf_{number % 7}()"
        exec(compile(source, f"<{number}>", "exec"), names)
        names.pop(f"f_{number}")()


main()
