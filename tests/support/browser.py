"""Headless Chromium, driven through its DevTools pipe, for looking at local files."""

import base64
import json
import os
import select
import subprocess
from pathlib import Path

TIMEOUT_SECONDS = 120
FLAGS = [
    "--headless",
    "--remote-debugging-pipe",
    "--no-sandbox",  # containers seldom allow one
    "--hide-scrollbars",
    "--disable-gpu",
    "--disable-lcd-text",
    "--disable-dev-shm-usage",
    "--disable-background-networking",
    "--disable-component-update",
    "--host-resolver-rules=MAP * ~NOTFOUND",
    "--no-proxy-server",
    "--no-first-run",
]


class Browser:
    """One tab. `complaints` and `requests` are those since the last `open`."""

    def __init__(self, profile):
        # Chromium reads descriptor 3 and writes 4.
        script = 'exec chromium "$@" 3<&0 4>&1 </dev/null >/dev/null 2>&1'
        self._process = subprocess.Popen(
            ["sh", "-c", script, "sh", *FLAGS, f"--user-data-dir={profile}"],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            bufsize=0,
        )
        self._unread, self._count, self._events, self._session = b"", 0, [], {}
        target = self._call("Target.createTarget", url="about:blank")
        self._session = self._call("Target.attachToTarget", **target, flatten=True)
        for domain in ("Page", "Runtime", "Log", "Network"):
            self._call(f"{domain}.enable")

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self._process.communicate(timeout=TIMEOUT_SECONDS)  # it ends when its pipe closes

    def _receive(self):
        while b"\0" not in self._unread:
            ready, _, _ = select.select([self._process.stdout], [], [], TIMEOUT_SECONDS)
            piece = os.read(self._process.stdout.fileno(), 1 << 20) if ready else b""
            assert piece, "Chromium does not answer; `make tools` installs it"
            self._unread += piece
        text, self._unread = self._unread.split(b"\0", 1)
        message = json.loads(text)
        if "method" in message:
            self._events.append(message)
        return message

    def _call(self, method, **params):
        self._count += 1
        request = {"id": self._count, "method": method, "params": params, **self._session}
        self._process.stdin.write(json.dumps(request).encode() + b"\0")
        while (message := self._receive()).get("id") != self._count:
            pass
        assert "error" not in message, message
        return message["result"]

    def _seen(self, *methods):
        return [event["params"] for event in self._events if event["method"] in methods]

    def open(self, path, scripts=True, scheme="light", size=(1100, 800)):
        width, height = size
        self._call(
            "Emulation.setDeviceMetricsOverride",
            width=width,
            height=height,
            deviceScaleFactor=1,
            mobile=False,
        )
        preference = {"name": "prefers-color-scheme", "value": scheme}
        self._call("Emulation.setEmulatedMedia", features=[preference])
        self._call("Emulation.setScriptExecutionDisabled", value=not scripts)
        self._events.clear()
        self._call("Page.navigate", url=Path(path).resolve().as_uri())
        while not self._seen("Page.loadEventFired"):
            self._receive()

    @property
    def complaints(self):
        return self._seen("Log.entryAdded", "Runtime.exceptionThrown", "Runtime.consoleAPICalled")

    @property
    def requests(self):
        return [event["request"]["url"] for event in self._seen("Network.requestWillBeSent")]

    def evaluate(self, expression):
        answer = self._call("Runtime.evaluate", expression=expression, returnByValue=True)
        assert "exceptionDetails" not in answer, answer
        return answer["result"].get("value")

    def each(self, selector, expression="e.textContent"):
        """The expression for each element `e` that matches."""
        elements = f"document.querySelectorAll({json.dumps(selector)})"
        return self.evaluate(f"Array.from({elements}, e => {expression})")

    def _mouse(self, selector, *events):
        place = "(e.scrollIntoView({block: 'center'}), e.getBoundingClientRect().toJSON())"
        (box,) = self.each(selector, place)
        middle = {"x": box["x"] + box["width"] / 2, "y": box["y"] + box["height"] / 2}
        for kind in events:
            button = {} if kind == "mouseMoved" else {"button": "left", "clickCount": 1}
            self._call("Input.dispatchMouseEvent", type=kind, **middle, **button)

    def point_at(self, selector):
        """With the mouse, in the middle of the one element that matches."""
        self._mouse(selector, "mouseMoved")

    def click(self, selector):
        self._mouse(selector, "mouseMoved", "mousePressed", "mouseReleased")

    def type(self, selector, text):
        self.click(selector)
        self._call("Input.insertText", text=text)

    def screenshot(self):
        """The window, as the bytes of a PNG file."""
        return base64.b64decode(self._call("Page.captureScreenshot")["data"])
