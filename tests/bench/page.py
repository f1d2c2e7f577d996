"""The row `page`: how soon report.html shows 100,000 distinct stacks, and how soon it answers."""

import shutil
import subprocess
import sys
from pathlib import Path
from statistics import median

from measure import OPFS, ROOT, WORKLOADS, Failure

sys.path.append(str(ROOT / "tests/shell/slow"))
from browser import running
from page_driver import Page

STACKS = 100_000
# Each is timed from its event until the next frame has been drawn.
ACTIONS = {
    "invert": "inverted.click()",
    "turn back": "document.getElementById('top-down').click()",
    "zoom": "document.querySelectorAll('.box')[12].click()",
    "choose": "functions.rows[2].click()",
    "search": "search.value = 'north'; search.dispatchEvent(new Event('input'))",
    "narrow": "timeline.dispatchEvent(new KeyboardEvent('keydown', { key: 'ArrowRight' }))",
    "widen": "filters.firstChild.click()",
}
TIMED = """new Promise(done => {
    const start = performance.now();
    %s;
    requestAnimationFrame(() => setTimeout(() => done(performance.now() - start)));
})"""


def row_page(bench):
    if not shutil.which("chromium"):
        raise Failure("chromium is not installed")
    subprocess.run([OPFS, "run", "-q", "-e", "page-faults", "-c", "1", "--call-graph", "fp", "--set",
                    f"cpu_buffer_size={STACKS + 1000}", "-o", "page.html", "-o", "page.folded", "--",
                    WORKLOADS / "faulter", str(STACKS), "0", str(STACKS)], check=True)
    stacks = Path("page.folded").read_text().count(";touch ")
    if stacks != STACKS:
        raise Failure(f"the profile has {stacks} stacks")
    opened, answers = [], {name: [] for name in ACTIONS}
    with running(Page) as page:
        for _ in range(bench.options.runs):
            page.load("page.html")
            opened.append(page.evaluate("performance.now()"))
            if page.texts("#functions .name")[:1] != ["touch"]:
                raise Failure("the page does not show the profile")
            for name, action in ACTIONS.items():
                answers[name].append(page.evaluate(TIMED % action))
            page.check_conduct(page.url)
    size = Path("page.html").stat().st_size / 1e6
    slowest = max(answers, key=lambda name: median(answers[name]))
    bench.line(f"`report.html` with {STACKS:,} distinct stacks, {size:.1f} MB: opens in",
               f"{median(opened):,.0f} ms", "", "", "≤ 2,000 ms", median(opened) <= 2000)
    bench.line(f"The same: its slowest answer ({slowest})", f"{median(answers[slowest]):,.0f} ms", "", "",
               "≤ 250 ms", median(answers[slowest]) <= 250)
