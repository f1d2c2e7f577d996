"""usage: nested.py [FILE]: works in subinterpreters, and then holds FILE there.

The main thread makes two. Another thread runs the first, and then it runs the second itself.
"""

import importlib
import os
import sys
import threading

interpreters = importlib.import_module(
    "_interpreters" if sys.version_info >= (3, 13) else "_xxsubinterpreters")
WORK = """
import os, time
def inside(then):
    end = time.thread_time() + 0.1
    while time.thread_time() < end:
        sum(range(10000))
    exec(then)
"""
HOLD = f"""
for path in {sys.argv[1:]}:
    open(path, "w").close()
    while os.path.exists(path):
        time.sleep(0.05)
"""


def lent():
    then = f"os.write({worked[1]}, b'.'); os.read({ended[0]}, 1)"
    interpreters.run_string(first, f"{WORK}inside({then!r})")


def own():
    interpreters.run_string(second, f"{WORK}inside({HOLD!r})")


first, second = interpreters.create(), interpreters.create()
worked, ended = os.pipe(), os.pipe()
thread = threading.Thread(target=lent)
thread.start()
os.read(worked[0], 1)
own()
os.write(ended[1], b".")
thread.join()
interpreters.destroy(first)
interpreters.destroy(second)
