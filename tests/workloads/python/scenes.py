"""usage: scenes.py MS: spends that much CPU time in each of many ways to run a function."""

import asyncio
import ctypes
import os
import sys
import threading
import time

SCENE_NS = int(sys.argv[1]) * 1_000_000


def spin(nanoseconds=SCENE_NS):
    end = time.thread_time_ns() + nanoseconds
    while time.thread_time_ns() < end:
        for _ in range(5000):
            pass


class Parser:
    def parse(self):
        spin()


class Other:
    def parse(self):
        spin()


class Made:
    def __init__(self, nanoseconds):
        if nanoseconds:
            spin(nanoseconds)


def make():
    for turn in range(100):
        Made(SCENE_NS * (turn == 99))


def produce():
    for _ in range(10):
        yield spin(SCENE_NS // 10)


def consume():
    return list(produce())


async def step():
    await asyncio.sleep(0)
    spin(SCENE_NS // 2)


async def task():
    await step()


async def tasks():
    await asyncio.gather(task(), task())


def compare(_left, _right):
    spin()
    return 0


def sort_in_c():
    callback = ctypes.CFUNCTYPE(ctypes.c_int, ctypes.c_void_p, ctypes.c_void_p)(compare)
    ctypes.CDLL(None).qsort((ctypes.c_int * 2)(), 2, 4, callback)


def read_random():
    end = time.thread_time_ns() + SCENE_NS
    with open("/dev/urandom", "rb", 0) as source:
        while time.thread_time_ns() < end:
            source.read(1 << 18)


def descend(levels):
    return descend(levels - 1) if levels else spin()


def in_thread():
    spin()


def in_child():
    spin()
    os._exit(0)


def größe():
    计算()


def 计算():
    𠮷()


def 𠮷():
    spin()


def main():
    if not os.fork():
        in_child()
    os.wait()
    thread = threading.Thread(target=in_thread)
    thread.start()
    thread.join()
    Parser().parse()
    Other().parse()
    make()
    consume()
    asyncio.run(tasks())
    sort_in_c()
    read_random()
    descend(60)
    größe()
    (lambda: spin())()


main()
