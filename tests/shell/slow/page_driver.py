"""Works report.html in headless Chromium, with real mouse and key events."""
import base64
import json
import pathlib

from browser import Browser

KEY_CODES = {"Enter": 13, "Escape": 27, "ArrowLeft": 37, "ArrowUp": 38, "ArrowRight": 39,
             "ArrowDown": 40}
SHIFT = 8


class Page(Browser):
    def load(self, path, view=""):
        """Opens the file in a new tab."""
        self.session = {}
        self.url = pathlib.Path(path).resolve().as_uri()
        self.open(self.url + view)
        self.settle()

    def settle(self):
        """Waits until what has changed is drawn."""
        self.evaluate("new Promise(done => requestAnimationFrame(() => setTimeout(done)))")

    def texts(self, selector):
        return self.evaluate(f"[...document.querySelectorAll({json.dumps(selector)})]"
                             ".map(element => element.textContent)")

    def text(self, selector):
        return "".join(self.texts(selector))

    def rows(self, selector):
        return self.evaluate(f"[...document.querySelectorAll({json.dumps(selector + ' tr')})]"
                             ".map(row => [...row.children].map(cell => cell.textContent))")

    def place(self, selector, text=""):
        """Scrolls to the widest match that starts with the text. Gives x, y, width and height."""
        return self.evaluate(f"""(() => {{
            const element = [...document.querySelectorAll({json.dumps(selector)})]
                .filter(element => element.textContent.startsWith({json.dumps(text)}))
                .reduce((a, b) => b.clientWidth > a.clientWidth ? b : a);
            element.scrollIntoView({{ block: "center" }});
            const {{ x, y, width, height }} = element.getBoundingClientRect();
            return [x, y, width, height];
        }})()""")

    def mouse(self, kind, x, y, button="left"):
        self.call("Input.dispatchMouseEvent", type=f"mouse{kind}", x=x, y=y, button=button,
                  clickCount=1)

    def hover(self, selector, text=""):
        x, y, width, height = self.place(selector, text)
        self.mouse("Moved", x + width / 2, y + height / 2, "none")
        return x + width / 2, y + height / 2

    def click(self, selector, text=""):
        x, y = self.hover(selector, text)
        self.mouse("Pressed", x, y)
        self.mouse("Released", x, y)

    def drag(self, start, end):
        """Across the timeline, between two shares of its width."""
        x, y, width, _ = self.place(".track svg")
        for kind, share in ("Pressed", start), ("Moved", end), ("Released", end):
            self.mouse(kind, x + share * width, y + 10)

    def keys(self, *keys, modifiers=0):
        for key in keys:
            for kind in "rawKeyDown", "keyUp":
                self.call("Input.dispatchKeyEvent", type=kind, key=key, modifiers=modifiers,
                          windowsVirtualKeyCode=KEY_CODES.get(key, 0))

    def search(self, text):
        self.keys("/")
        self.call("Input.insertText", text=text)

    def back(self):
        self.evaluate("new Promise(done => {"
                      "addEventListener('hashchange', () => setTimeout(done)); history.back(); })")

    def emulate(self, width, height, scheme):
        self.call("Emulation.setDeviceMetricsOverride", width=width, height=height,
                  deviceScaleFactor=1, mobile=False)
        # The page hears of a change at some later frame, and an earlier listener hears first.
        self.evaluate(f"""(() => {{
            window.query = matchMedia("(prefers-color-scheme: {scheme})");
            window.told = query.matches || new Promise(done => query.onchange = () => done(true));
        }})()""")
        self.call("Emulation.setEmulatedMedia",
                  features=[{"name": "prefers-color-scheme", "value": scheme}])
        self.evaluate("told")
        self.settle()

    def screenshot(self, path):
        pathlib.Path(path).write_bytes(base64.b64decode(self.call("Page.captureScreenshot")["data"]))
