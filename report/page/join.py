#!/usr/bin/env python3
"""usage: join.py PAGE.html STYLE.css MODULE.js...

Prints report.html, without its profile, as the bytes of a C array. The modules become one script,
in the order given, so their top-level names must differ. The page's content security policy allows
that script and that style by their hashes, and nothing else.
"""

import base64
import hashlib
import re
import sys
from pathlib import Path


def main(page: str, style: str, *modules: str) -> None:
    script = "".join(Path(module).read_text("utf-8") for module in modules)
    parts = {
        "STYLE": Path(style).read_text("utf-8"),
        "SCRIPT": re.sub(r"^import [^;]*;\n|^export ", "", script, flags=re.M),
    }
    for name, part in list(parts.items()):
        digest = hashlib.sha256(part.encode()).digest()
        parts[f"{name}_HASH"] = f"sha256-{base64.b64encode(digest).decode()}"
    joined = re.sub(r"@(\w+)@", lambda match: parts[match[1]], Path(page).read_text("utf-8"))
    print("".join(f"{byte}," for byte in joined.encode()))


if __name__ == "__main__":
    main(*sys.argv[1:])
