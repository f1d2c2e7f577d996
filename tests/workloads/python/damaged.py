"""usage: damaged.py MS: spins that long under each kind of damage to its own frames, and without.

For CPython 3.11, whose offsets it has.
"""

import ctypes
import sys
import time

FRAME_OBJECT_FRAME, FRAME_CODE, FRAME_PREVIOUS, CODE_NAME = 24, 32, 48, 128


def word(address):
    return ctypes.c_uint64.from_address(address)


def spin():
    end = time.thread_time_ns() + int(sys.argv[1]) * 1_000_000
    while time.thread_time_ns() < end:
        for _ in range(5000):
            pass


def spin_with(field, value):
    before, field.value = field.value, value
    spin()
    field.value = before


def nameless():
    spin_with(word(id(nameless.__code__) + CODE_NAME), 8)


def sound():
    spin()


def main():
    frame = word(id(sys._getframe()) + FRAME_OBJECT_FRAME).value
    spin_with(word(frame + FRAME_PREVIOUS), frame)
    spin_with(word(frame + FRAME_PREVIOUS), 1 << 63)
    spin_with(word(frame + FRAME_CODE), id(sys.argv))
    nameless()
    sound()


main()
