"""usage: symbolizer_check.py PPROF PROGRAM [PLAIN]

Compares every location of PROGRAM in the profile with llvm-symbolizer's: each frame's file and
line, and each inlined function's name. PLAIN is the same program with DWARF that llvm can read.
Prints how many addresses there were, and how many had inlined frames.
"""

import gzip
import json
import os
import re
import subprocess
import sys
from pathlib import Path

from pprof_reader import fields, one


def output(*command, lines=()):
    return subprocess.run(command, input="".join(f"{line}\n" for line in lines), text=True,
                          stdout=subprocess.PIPE, check=True).stdout


def sampled(path, program):
    """Each file offset's frames, innermost first, as (function, file, line)."""
    profile = fields(gzip.decompress(Path(path).read_bytes()))
    strings = [value.decode() for value in profile[6]]
    mappings = {one(item, 1): strings[one(item, 5)] for item in map(fields, profile[3])}
    functions = {one(item, 1): (strings[one(item, 2)], strings[one(item, 4)])
                 for item in map(fields, profile[5])}
    return {one(location, 3): [(*functions[one(line, 1)], one(line, 2))
                               for line in map(fields, location[4])]
            for location in map(fields, profile[4])
            if mappings.get(one(location, 2)) == os.path.realpath(program)}


def llvm_frames(program, offsets):
    segment = re.search(r"LOAD +(\S+) (\S+) .* R E ", output("readelf", "-lW", program))
    bias = int(segment[2], 16) - int(segment[1], 16)
    answers = output("llvm-symbolizer", "--no-demangle", "--output-style=JSON", "-e", program,
                     lines=(hex(offset + bias) for offset in offsets))
    return [json.loads(answer)["Symbol"] for answer in answers.splitlines()]


def same_frame(ours, theirs, plain_name):
    name, file, line = ours
    if line != theirs["Line"]:
        return False
    if line and not os.path.normpath(theirs["FileName"]).endswith(file):
        return False
    return plain_name is None or plain_name.removeprefix("__GI_") in name


def differences(found, program):
    wanted = llvm_frames(program, found)
    names = sorted({frame["FunctionName"] for frames in wanted for frame in frames[:-1]})
    mangled = [name for name in names if re.match("_[ZR]", name)]
    plain = dict(zip(mangled, output("c++filt", "-p", "-i", "-r", lines=mangled).splitlines()))
    for (offset, ours), theirs in zip(found.items(), wanted, strict=True):
        # The last frame's name is its symbol's.
        plain_names = [plain.get(frame["FunctionName"], frame["FunctionName"]) for frame in theirs]
        plain_names[-1] = None
        if len(ours) != len(theirs) or not all(map(same_frame, ours, theirs, plain_names)):
            listed = [(name, frame["FileName"], frame["Line"]) for name, frame in zip(plain_names, theirs)]
            yield f"{offset:#x}: {ours}\n  llvm: {listed}"


if __name__ == "__main__":
    locations = sampled(sys.argv[1], sys.argv[2])
    wrong = list(differences(locations, sys.argv[-1]))
    if wrong:
        sys.exit("\n".join([f"{len(wrong)} of {len(locations)} addresses differ", *wrong[:2]]))
    print(len(locations), sum(len(frames) > 1 for frames in locations.values()))
