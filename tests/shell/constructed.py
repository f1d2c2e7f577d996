"""usage: constructed.py ibs|stores|ids

Writes a recording in perf's pipe format, of samples that no public recording holds. Their values
are made up; their layout is the kernel's. The stores lie in no mapping.
"""

import struct
import sys

IP, TID, TIME, ADDR, CPU, RAW, DATA_SRC, IDENTIFIER = (1 << n for n in (0, 1, 2, 3, 7, 10, 15, 16))
COMMON = IDENTIFIER | IP | TID | TIME | CPU
RECORD_MMAP, RECORD_SAMPLE, RECORD_ATTR, RECORD_FEATURE = 1, 9, 64, 80
USER, EXACT = 2, 1 << 14
PMU_MAPPINGS = 16
RAW_TYPE, FETCH_TYPE, OP_TYPE = 4, 10, 11


def record(kind, body, misc=0):
    body += bytes(-len(body) % 8)
    return struct.pack("<IHH", kind, misc, 8 + len(body)) + body


def event(identifier, kind, config, fields, precise=0):
    attr = struct.pack("<IIQQQQQ", kind, 128, config, 65536, COMMON | fields, 0, precise << 15)
    return record(RECORD_ATTR, attr.ljust(128, b"\0") + struct.pack("<Q", identifier))


def sample(identifier, pc, time, address=None, rest=b"", task=(42, 42)):
    body = struct.pack("<QQIIQ", identifier, pc, *task, time)
    body += b"" if address is None else struct.pack("<Q", address)
    return record(RECORD_SAMPLE, body + struct.pack("<II", 0, 0) + rest, USER | EXACT)


def registers(*values):
    return struct.pack(f"<II{len(values)}Q", 4 + 8 * len(values), 0x3FF, *values)


def ibs():
    units = struct.pack("<QI", PMU_MAPPINGS, 2)
    for kind, name in (FETCH_TYPE, b"ibs_fetch"), (OP_TYPE, b"ibs_op"):
        units += struct.pack("<II64s", kind, 64, name)
    # Valid, complete, missed the instruction cache, has a physical address; 37 cycles.
    fetch_control = 1 << 49 | 1 << 50 | 1 << 51 | 1 << 52 | 37 << 32
    # A load that missed for 211 cycles, with both addresses valid.
    data3 = 211 << 32 | 1 << 18 | 1 << 17 | 1 << 7 | 1
    return [
        record(RECORD_FEATURE, units),
        event(1, FETCH_TYPE, 0, RAW),
        event(2, OP_TYPE, 0, RAW),
        record(RECORD_MMAP, struct.pack("<IIQQQ", 42, 42, 0x500400000, 0x10000, 0) + b"/made/up\0",
               USER),
        sample(1, 0x500401000, 1000, rest=registers(fetch_control, 0x500401000, 0x607001000, 9)),
        sample(2, 0x500402000, 2000, rest=registers(
            0x60000, 0x500402000, 0x00FA0005, 0x3, data3, 0x7FFD00001008, 0x809000008, 9)),
    ]


def ids():
    released = 2**32 - 1
    tasks = [(42, 42)] + 2 * [(42, released)] + 4 * [(released, released)] + 8 * [(0, 0)]
    return [event(1, RAW_TYPE, 0, 0)] + [
        sample(1, 0x1000, 1000 + at, task=task) for at, task in enumerate(tasks)]


def stores():
    store, level_1, hit, miss = 0x4, 0x8 << 5, 0x2 << 5, 0x4 << 5
    return [
        event(1, RAW_TYPE, 0x82D0, ADDR | DATA_SRC, precise=2),
        sample(1, 0x401000, 1000, 0x601000, struct.pack("<Q", store | level_1 | hit)),
        sample(1, 0x401004, 2000, 0x602000, struct.pack("<Q", store | level_1 | miss)),
    ]


if __name__ == "__main__":
    records = {"ibs": ibs, "stores": stores, "ids": ids}[sys.argv[1]]()
    sys.stdout.buffer.write(b"PERFILE2" + struct.pack("<Q", 16) + b"".join(records))
