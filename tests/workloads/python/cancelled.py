"""usage: cancelled.py [FILE]: works in a task that is being cancelled, or holds FILE there."""

import asyncio
import os
import sys
import time


def clean_up():
    end = time.thread_time() + 0.1
    for path in sys.argv[1:]:
        open(path, "w").close()
        while os.path.exists(path):
            time.sleep(0.05)
    while time.thread_time() < end:
        sum(range(10000))


async def inner():
    try:
        await asyncio.sleep(60)
    finally:
        clean_up()


async def middle():
    await inner()


async def handler():
    await middle()


async def main():
    task = asyncio.ensure_future(handler())
    await asyncio.sleep(0)
    task.cancel()
    await asyncio.wait([task])


asyncio.run(main())
