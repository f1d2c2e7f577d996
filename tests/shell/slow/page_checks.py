"""usage: page_checks.py PROFILE_DIRECTORY. page.bats makes the run, and the pages."""
import pathlib
import platform
import re
import sys
import time

from browser import running
from page_driver import SHIFT, Page

PROFILE = pathlib.Path(sys.argv[1])
HOSTILE = r'</script><!--<script>"\\<img/src/onerror=alert(1)>\x01'


def equal(found, wanted):
    assert found == wanted, f"found {found!r}, wanted {wanted!r}"


def share(text):
    return float(re.sub(r"[^\d.]", "", text) or 0)


def top(narrowing=""):
    """Self%, total% and samples, by image and function."""
    rows = [line.split(None, 4) for line in (PROFILE / narrowing / "top").read_text().splitlines()
            if not line.startswith("#")]
    return {(row[3], row[4]): (share(row[0]), share(row[1]), int(row[2])) for row in rows}


def assert_table_is_top(page, narrowing=""):
    page.evaluate("while (!more.hidden) more.click()")
    found = {(row[4], row[3]): (share(row[0]), share(row[1]), int(row[2] or 0))
             for row in page.rows("#functions tbody")}
    wanted = top(narrowing)
    assert wanted, f"{narrowing} is empty"
    # The page leaves a marker's image out.
    equal(sorted(name for _, name in found), sorted(name for _, name in wanted))
    for key in found.keys() & wanted.keys():
        assert all(abs(a - b) < 0.011 for a, b in zip(found[key], wanted[key])), \
            f"{key}: {found[key]}, and in {narrowing}/top {wanted[key]}"


def width(page, name):
    return 100 * page.place(".box", name)[2] / page.place(".box", "all")[2]


def chosen_time(page):
    return page.texts("#filters button")[0].removesuffix(" s").replace("–", "-")


def check_first_view(page):
    assert_table_is_top(page)
    assert page.text("#command").split()[0] == "sh", page.text("#command")
    for part in "cpu-clock at 1999hz", platform.node(), time.strftime("%Y"):
        assert part in page.text("#about"), page.text("#about")
    assert abs(width(page, "hot") - top()["split", "hot"][1]) < 0.1
    page.hover(".box", "warm")
    assert f"{top()['split', 'warm'][1]:.2f}%" in page.text("#tip"), page.text("#tip")


def check_narrowing(page):
    page.drag(0.1, 0.4)
    assert_table_is_top(page, f"time={chosen_time(page)}")
    page.back()
    equal(page.text("#filters"), "")
    page.click(".track button", "x;y")
    assert_table_is_top(page, "thread=x;y")
    page.keys("Escape")
    page.click("#functions .name", "hot")
    page.click("#without")
    assert_table_is_top(page, "without=hot")
    page.keys("w", "o")
    assert_table_is_top(page, "function=hot")
    page.keys("Escape", "Escape")
    equal(page.evaluate("location.hash"), "")


def check_graph_and_details(page):
    shares = top()
    page.click(".box", "warm")
    equal(round(width(page, "warm")), 100)
    equal(page.text("#details h2"), "warm")
    equal(page.rows(".callers"), [[f"{shares['split', 'warm'][1]:.2f}%", "main", "split"]])
    lines = [row for row in page.rows(".lines") if row[0] != "Self"]
    assert abs(sum(share(row[0]) for row in lines) - shares["split", "warm"][0]) < 0.05, lines
    page.click(".callers .name", "main")
    equal([row[1] for row in page.rows(".callees")][:3], ["hot", "warm", "cold"])
    page.click("#inverted")
    hottest = max(shares, key=shares.get)
    assert abs(share(page.evaluate("document.querySelectorAll('.box')[1].style.width")) -
               shares[hottest][0]) < 0.011
    equal(page.texts(".box")[1], hottest[1])
    page.keys("i", "Escape")


def check_search_and_sorting(page):
    shares = top()
    page.search("^(hot|cold)$")
    assert abs(share(page.text("#matched")) - shares["split", "hot"][1] -
               shares["split", "cold"][1]) < 0.02
    equal(page.texts("#functions .name"), ["hot", "cold"])
    page.click("th button", "Function")
    equal(page.texts("#functions .name"), ["cold", "hot"])
    page.click("th button", "Function")
    equal(page.texts("#functions .name"), ["hot", "cold"])
    equal(page.texts(".box.match:not(.narrow)"), ["hot", "cold"])


def check_keys_and_link(page):
    page.keys("f", "ArrowDown", "ArrowDown")
    equal(page.text("#details h2"), "cold")
    page.keys("g", "ArrowDown", "Enter")
    equal((page.text("#details h2"), round(width(page, "split"))), ("split", 100))
    page.keys("t", "ArrowRight")
    page.keys(*["ArrowRight"] * 20, modifiers=SHIFT)
    assert chosen_time(page).startswith("0-"), chosen_time(page)
    before = page.text("main")
    page.check_conduct(page.url)
    page.load("page.html", page.evaluate("location.hash"))
    equal(page.text("main"), before)
    page.evaluate("location.hash = 'time=9.1&zoom=1e9.x&chosen=99999999&threads=-1&sort=%&colour=no'")
    page.settle()
    assert_table_is_top(page)


def check_themes_and_widths(page):
    background = "getComputedStyle(document.body).backgroundColor.match(/\\d+/)[0] < 128"
    for pixels, scheme in (360, "dark"), (900, "light"), (1400, "dark"):
        page.emulate(pixels, 800, scheme)
        equal(page.evaluate(background), scheme == "dark")
        assert page.evaluate("document.documentElement.scrollWidth") <= pixels
        assert page.texts(".lines td.number")
        equal(page.evaluate("""[...document.querySelectorAll("td.number:not(.samples)")]
            .filter(cell => {
                const text = cell.textContent;
                cell.textContent = "100.00%";
                const cut = cell.scrollWidth > cell.clientWidth;
                cell.textContent = text;
                return cut;
            }).length"""), 0)


def check_hostile_names(page):
    assert "<b>" not in pathlib.Path("page.html").read_text().replace("\\u003c", "<")
    page.search("onerror")
    page.click("#functions .name")
    equal(page.text("#details h2"), HOSTILE)
    equal(page.rows(".callers")[0][1], "__proto__")
    assert "<i>.c" in page.text("#details h3")
    assert any(re.fullmatch(r"\twhile .* // </script>\\t<b>", line) for line in page.texts(".lines .name"))
    assert r"new\nline\x1b[2J" in page.texts(".track span")
    equal(page.evaluate("[document.scripts.length, document.querySelectorAll('img, b').length]"), [2, 0])
    page.check_conduct(page.url)
    # Even an element that got in could load nothing.
    equal(page.evaluate("""new Promise(done => {
        addEventListener("securitypolicyviolation", event => done(event.effectiveDirective));
        new Image().src = "other.png";
    })"""), "img-src")


def check_states(page):
    page.evaluate("while (!more.hidden) more.click()")
    rows = [line.split(None, 5) for line in pathlib.Path("wall.txt").read_text().splitlines()
            if not line.startswith("#")]
    wanted = {(row[5], row[3]) for row in rows if int(row[2])}
    assert ("nap", "sleep") in wanted, wanted
    equal({(row[3], state.split()[0]) for row in page.rows("#functions tbody")
           for state in row[5].split(", ") if state}, wanted)


def main():
    with running(Page) as page:
        page.load("page.html")
        for check in (check_first_view, check_narrowing, check_graph_and_details,
                      check_search_and_sorting, check_keys_and_link, check_themes_and_widths):
            check(page)
        page.check_conduct(page.url)
        page.load("source.html")
        check_hostile_names(page)
        page.load("wall.html")
        check_states(page)
        page.load("empty.html")
        assert "there has been no run" in page.evaluate("document.body.innerText")
        page.check_conduct(page.url)
        page.load("cut.html")
        assert "cut short" in page.text("#about")


if __name__ == "__main__":
    main()
