"""The workload of the row `script`: parses, walks and serialises a module of the standard library."""

import argparse
import ast
import json
from collections import Counter
from pathlib import Path

ROUNDS = 60

source = Path(argparse.__file__).read_text()
for _ in range(ROUNDS):
    tree = ast.parse(source)
    kinds = Counter(type(node).__name__ for node in ast.walk(tree))
    json.dumps({"kinds": kinds, "text": ast.unparse(tree).split()}, indent=1)
