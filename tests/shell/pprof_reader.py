"""usage: pprof_reader.py count|rows PPROF...

Reads gzipped profile.proto, and fails on a reference to something that the file lacks. `count`
prints the number of samples. `rows` prints each row as tab-separated process, thread, cgroup,
stack (outermost first, joined by semicolons), samples and weight.
"""

import collections
import gzip
import sys
from pathlib import Path

Row = collections.namedtuple("Row", "labels stack values")


def varint(data, at):
    value = shift = 0
    while True:
        value |= (data[at] & 0x7F) << shift
        at, shift = at + 1, shift + 7
        if data[at - 1] < 0x80:
            return value, at


def packed(data):
    at = 0
    while at < len(data):
        value, at = varint(data, at)
        yield value


def fields(data):
    """Each field number's values."""
    found = collections.defaultdict(list)
    at = 0
    while at < len(data):
        key, at = varint(data, at)
        value, at = varint(data, at)
        if key & 7 == 2:
            value, at = data[at:at + value], at + value
        found[key >> 3].append(value)
    return found


def one(message, number):
    return message[number][-1] if message[number] else 0


class Profile:
    def __init__(self, gzipped):
        plain = gzip.decompress(gzipped)
        profile = fields(plain)
        strings = [value.decode() for value in profile[6]]
        if strings[0]:
            raise ValueError("string 0 is not empty")
        mappings = {one(item, 1): strings[one(item, 5)] for item in map(fields, profile[3])}
        functions = {one(item, 1): strings[one(item, 2)] for item in map(fields, profile[5])}
        locations = {}
        for location in map(fields, profile[4]):
            if one(location, 2) not in (0, *mappings):
                raise ValueError("a location has no mapping")
            locations[one(location, 1)] = [functions[one(fields(line), 1)] for line in location[4]]
        self.size = len(plain)
        self.time = one(profile, 9)
        self.types = [strings[one(fields(value), 1)] for value in profile[1]]
        self.comments = [strings[index] for index in profile[13]]
        self.rows = []
        for sample in map(fields, profile[2]):
            labels = {strings[one(label, 1)]: strings[one(label, 2)]
                      for label in map(fields, sample[3]) if one(label, 2)}
            stack = [name for id in packed(one(sample, 1) or b"") for name in locations[id]]
            self.rows.append(Row(labels, stack[::-1], list(packed(one(sample, 2)))))
        self.samples = sum(row.values[0] for row in self.rows)


def show(row):
    labels = (row.labels.get(key, "-") for key in ("process", "thread", "cgroup"))
    return "\t".join([*labels, ";".join(row.stack), *map(str, row.values)])


if __name__ == "__main__":
    profiles = [Profile(Path(path).read_bytes()) for path in sys.argv[2:]]
    if sys.argv[1] == "count":
        print(sum(profile.samples for profile in profiles))
    else:
        sys.stdout.writelines(f"{show(row)}\n" for profile in profiles for row in profile.rows)
