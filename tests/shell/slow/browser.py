"""Works a flame graph in headless Chromium, with real mouse and key events. page.py builds on it.

usage: browser.py FILE.svg STEP...

  click NAME       the widest box of that name, lowest first
  hover NAME       the same
  press ID         the element with that id
  type TEXT        into whatever has the focus
  key KEY          such as Escape or /
  width NAME       prints the widest box's share of the graph's width, in percent
  count SELECTOR   prints how many elements match
  text ID          prints that element's text
  screenshot FILE  as PNG

It fails if the page throws an exception or asks for any other file.
"""
import base64
import contextlib
import fcntl
import json
import os
import pathlib
import subprocess
import sys
import tempfile

FLAGS = """--headless --disable-gpu --disable-quic --no-first-run --disable-background-networking
    --disable-component-update --disable-sync --remote-debugging-pipe --window-size=1300,800
    """.split() + ["--host-resolver-rules=MAP * ~NOTFOUND"]

WIDEST = """[...document.querySelectorAll("#boxes g")]
    .filter(g => [" in ", " ("].some(end => g.firstChild.textContent.startsWith(%s + end)))
    .map(g => g.querySelector("rect"))
    .reduce((a, b) => b.width.baseVal.value > a.width.baseVal.value + 0.01 ? b : a)"""
KEY_CODES = {"Escape": 27, "/": 191}


class Browser:
    def __init__(self, profile):
        commands, replies = os.pipe(), os.pipe()
        # Chromium reads descriptor 3 and writes 4.
        theirs = [fcntl.fcntl(fd, fcntl.F_DUPFD_CLOEXEC, 10) for fd in (commands[0], replies[1])]
        flags = FLAGS + (["--no-sandbox"] if os.geteuid() == 0 else [])
        self.process = subprocess.Popen(
            ["chromium", *flags, f"--user-data-dir={profile}", "about:blank"],
            stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL, close_fds=False,
            preexec_fn=lambda: [os.dup2(fd, 3 + i) for i, fd in enumerate(theirs)])
        for fd in [*theirs, commands[0], replies[1]]:
            os.close(fd)
        self.commands, self.replies = commands[1], replies[0]
        self.unread, self.serial, self.session, self.events = b"", 0, {}, []

    def receive(self):
        while b"\0" not in self.unread:
            more = os.read(self.replies, 1 << 20)
            if not more:
                sys.exit("Chromium has gone")
            self.unread += more
        message, self.unread = self.unread.split(b"\0", 1)
        message = json.loads(message)
        if "method" in message:
            self.events.append(message)
        return message

    def call(self, method, **params):
        self.serial += 1
        command = {"id": self.serial, "method": method, "params": params, **self.session}
        os.write(self.commands, json.dumps(command).encode() + b"\0")
        while (reply := self.receive()).get("id") != self.serial:
            pass
        if "error" in reply or "exceptionDetails" in reply["result"]:
            sys.exit(f"{method} failed: {reply}")
        return reply["result"]

    def seen(self, method):
        return [event["params"] for event in self.events if event["method"] == method]

    def open(self, url):
        target = self.call("Target.createTarget", url="about:blank")
        self.session = self.call("Target.attachToTarget", flatten=True, **target)
        for domain in "Page", "Runtime", "Network":
            self.call(f"{domain}.enable")
        self.events.clear()
        self.call("Page.navigate", url=url)
        while not self.seen("Page.loadEventFired"):
            self.receive()

    def check_conduct(self, url):
        asked = [sent["request"]["url"] for sent in self.seen("Network.requestWillBeSent")]
        faults = self.seen("Runtime.exceptionThrown") + [other for other in asked if other != url]
        if faults:
            sys.exit(f"the page misbehaved: {faults}")

    def evaluate(self, expression):
        result = self.call("Runtime.evaluate", expression=expression, returnByValue=True,
                           awaitPromise=True)
        return result["result"].get("value")

    def point(self, element, click):
        x, y = self.evaluate(f"""(element => {{
            if (element.closest("#boxes"))
                element.scrollIntoView({{ block: "center" }});
            const place = element.getBoundingClientRect();
            return [place.x + place.width / 2, place.y + place.height / 2];
        }})({element})""")
        for kind in ["mouseMoved", "mousePressed", "mouseReleased"][:3 if click else 1]:
            self.call("Input.dispatchMouseEvent", type=kind, x=x, y=y, clickCount=1,
                      button="none" if kind == "mouseMoved" else "left")

    def step(self, verb, operand):
        box = WIDEST % json.dumps(operand)
        element = f"document.getElementById({json.dumps(operand)})"
        if verb in ("click", "hover", "press"):
            self.point(element if verb == "press" else box, verb != "hover")
        elif verb == "type":
            self.call("Input.insertText", text=operand)
        elif verb == "key":
            for kind in "rawKeyDown", "keyUp":
                self.call("Input.dispatchKeyEvent", type=kind, key=operand,
                          windowsVirtualKeyCode=KEY_CODES[operand])
        elif verb == "width":
            widths = [self.evaluate(f"{of}.width.baseVal.value") for of in (box, WIDEST % '"all"')]
            print(f"{100 * widths[0] / widths[1]:.2f}")
        elif verb == "count":
            print(self.evaluate(f"document.querySelectorAll({json.dumps(operand)}).length"))
        elif verb == "text":
            print(self.evaluate(f"{element}.textContent"))
        elif verb == "screenshot":
            image = self.call("Page.captureScreenshot")["data"]
            pathlib.Path(operand).write_bytes(base64.b64decode(image))
        else:
            sys.exit(f"unknown step '{verb}'")


@contextlib.contextmanager
def running(kind=Browser):
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as profile:
        browser = kind(profile)
        try:
            yield browser
        finally:
            os.close(browser.commands)
            browser.process.terminate()
            browser.process.wait()


def main(path, *steps):
    url = pathlib.Path(path).resolve().as_uri()
    with running() as browser:
        browser.open(url)
        for verb, operand in zip(steps[::2], steps[1::2]):
            browser.step(verb, operand)
    browser.check_conduct(url)


if __name__ == "__main__":
    main(*sys.argv[1:])
