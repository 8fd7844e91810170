"""Headless Chromium, driven through its DevTools protocol on a pair of pipes."""

import base64
import json
import os
import select
import subprocess
import time
from contextlib import contextmanager
from pathlib import Path

PATIENCE = 120


def wait_for(look):
    """The first true result of `look`."""
    deadline = time.monotonic() + PATIENCE
    while not (found := look()):
        assert time.monotonic() < deadline, "it never happened"
        time.sleep(0.05)
    return found


class Browser:
    def __init__(self, process):
        self.process, self.unread, self.sent, self.session = process, b"", 0, {}
        target = self.send("Target.createTarget", url="about:blank")
        self.session = self.send("Target.attachToTarget", **target, flatten=True)

    def receive(self):
        while b"\0" not in self.unread:
            assert select.select([self.process.stdout], [], [], PATIENCE)[0], "Chromium is silent"
            piece = self.process.stdout.read(1 << 20)
            assert piece, "Chromium has ended"
            self.unread += piece
        message, self.unread = self.unread.split(b"\0", 1)
        return json.loads(message)

    def send(self, method, **params):
        """The result, which is empty if the page was replaced meanwhile."""
        self.sent += 1
        message = {"id": self.sent, "method": method, "params": params, **self.session}
        self.process.stdin.write(json.dumps(message).encode() + b"\0")
        while (reply := self.receive()).get("id") != self.sent:
            pass
        return reply.get("result", {})

    def value(self, expression):
        reply = self.send(
            "Runtime.evaluate", expression=expression, returnByValue=True, awaitPromise=True
        )
        return reply.get("result", {}).get("value")

    def open(self, url):
        self.send("Page.navigate", url=url)

    def wait_for_text(self, text):
        look = "document.readyState === 'complete' ? document.body.innerText : ''"
        wait_for(lambda: text in (self.value(look) or ""))

    def click(self, selector, count=1):
        """Presses the mouse on the first match, as soon as there is one."""
        middle = f"""{{
            const target = document.querySelector({json.dumps(selector)});
            target.scrollIntoView({{block: 'center'}});
            const box = target.getBoundingClientRect();
            document.readyState === 'complete' && [box.x + box.width / 2, box.y + box.height / 2]
        }}"""
        x, y = wait_for(lambda: self.value(middle))
        for kind in ("mousePressed", "mouseReleased"):
            self.send(
                "Input.dispatchMouseEvent", type=kind, x=x, y=y, button="left", clickCount=count
            )

    def type(self, selector, text):
        self.click(selector)
        self.value("document.activeElement.select()")
        self.send("Input.insertText", text=text)

    def look(self, name, width, scheme):
        """Whether the page fits such a screen. SCREENSHOTS names a folder for pictures of it."""
        screen = {"width": width, "height": 900, "deviceScaleFactor": 1, "mobile": False}
        self.send("Emulation.setDeviceMetricsOverride", **screen)
        feature = {"name": "prefers-color-scheme", "value": scheme}
        self.send("Emulation.setEmulatedMedia", features=[feature])
        if folder := os.environ.get("SCREENSHOTS"):
            image = self.send("Page.captureScreenshot", captureBeyondViewport=True)["data"]
            Path(folder, f"{name}-{width}-{scheme}.png").write_bytes(base64.b64decode(image))
        return self.value("document.documentElement.scrollWidth <= innerWidth")


@contextmanager
def chromium(profile):
    command = [
        *("sh", "-c", 'exec "$@" 3<&0 4>&1 </dev/null >/dev/null 2>&1', "sh"),
        *("chromium", "--headless", "--disable-gpu", "--disable-quic", "--no-first-run"),
        *("--disable-background-networking", "--disable-component-update", "--disable-sync"),
        *("--no-proxy-server", "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"),
        *("--remote-debugging-pipe", f"--user-data-dir={profile}"),
        *(["--no-sandbox"] if os.geteuid() == 0 else []),
    ]
    pipe = subprocess.PIPE
    with subprocess.Popen(command, stdin=pipe, stdout=pipe, bufsize=0) as process:
        try:
            yield Browser(process)
        finally:
            process.terminate()
