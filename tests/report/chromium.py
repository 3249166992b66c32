"""Headless Chromium, driven over the DevTools pipe: no driver, and no port."""

import json
import os
import select
import signal
import subprocess
import time
from contextlib import contextmanager

import pytest

BROWSER = pytest.StashKey()
PATIENCE = 60  # seconds

FLAGS = [
    "--headless",
    "--disable-gpu",
    "--disable-quic",
    "--no-first-run",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
    "--no-proxy-server",
    "--host-resolver-rules=MAP * ~NOTFOUND",
    "--remote-debugging-pipe",
]


class Chromium:
    def __init__(self, program, profile):
        flags = [*FLAGS, f"--user-data-dir={profile}"]
        if hasattr(os, "geteuid") and os.geteuid() == 0:
            flags.append("--no-sandbox")  # it will not start as root otherwise
        # Chromium reads commands from descriptor 3, and answers on 4.
        self.process = subprocess.Popen(
            ["sh", "-c", 'exec "$@" 3<&0 4>&1 </dev/null >/dev/null 2>&1', "sh", program, *flags],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            bufsize=0,
            start_new_session=True,
        )
        self.events, self._unread, self._calls, self._tab = [], b"", 0, {}
        self._new_tab()

    def _new_tab(self):
        self._tab = {}
        target = self.call("Target.createTarget", url="about:blank")
        self._tab = self.call("Target.attachToTarget", flatten=True, **target)
        for domain in ("Page", "Runtime", "Network", "Log"):
            self.call(f"{domain}.enable")
        return self._tab

    @contextmanager
    def second_tab(self):
        """Gives a function that goes to the other tab."""
        tabs = [self._tab, self._new_tab()]

        def switch():
            self._tab = tabs[self._tab is tabs[0]]
            self.call("Page.bringToFront")

        try:
            yield switch
        finally:
            self._tab = tabs[1]
            self.call("Page.close")
            self._tab = tabs[0]

    @contextmanager
    def printing(self):
        self.call("Emulation.setEmulatedMedia", media="print")
        try:
            yield
        finally:
            self.call("Emulation.setEmulatedMedia", media="")

    def close(self):
        os.killpg(self.process.pid, signal.SIGKILL)
        self.process.communicate()

    def call(self, method, **params):
        self._calls += 1
        message = {"id": self._calls, "method": method, "params": params, **self._tab}
        self.process.stdin.write(json.dumps(message).encode() + b"\0")
        answer = self._wait(lambda each: each.get("id") == self._calls)
        assert "error" not in answer, answer
        return answer["result"]

    def _wait(self, wanted):
        deadline = time.monotonic() + PATIENCE
        while not (found := [event for event in self.events if wanted(event)]):
            left = max(deadline - time.monotonic(), 0)
            assert select.select([self.process.stdout], [], [], left)[0], "Chromium is silent"
            chunk = self.process.stdout.read(1 << 20)
            assert chunk, "Chromium has exited"
            *messages, self._unread = (self._unread + chunk).split(b"\0")
            self.events += map(json.loads, messages)
        return found[0]

    def open(self, path, width=1280, height=900):
        size = {"width": width, "height": height, "deviceScaleFactor": 1, "mobile": False}
        self.call("Emulation.setDeviceMetricsOverride", **size)
        self.events.clear()
        self.call("Page.navigate", url=path.as_uri())
        self._wait(lambda event: event.get("method") == "Page.loadEventFired")

    def run(self, script):
        answer = self.call("Runtime.evaluate", expression=script, returnByValue=True)
        assert "exceptionDetails" not in answer, answer
        return answer["result"].get("value")

    def texts(self, selector):
        return self.run(f"[...document.querySelectorAll({selector!r})].map(e => e.textContent)")

    def click(self, selector):
        self.run(f"document.querySelector({selector!r}).click()")

    def until(self, script):
        """Wait for what another tab, or the loading of a page, is to bring about."""
        deadline = time.monotonic() + PATIENCE
        while not self.run(script):
            assert time.monotonic() < deadline, script
            time.sleep(0.02)

    def follow(self, selector):
        self.events.clear()
        self.click(selector)
        self._wait(lambda event: event.get("method") == "Page.loadEventFired")

    def press_enter(self, selector):
        self.run(f"document.querySelector({selector!r}).focus()")
        key = {"key": "Enter", "code": "Enter", "windowsVirtualKeyCode": 13}
        self.call("Input.dispatchKeyEvent", type="keyDown", text="\r", **key)
        self.call("Input.dispatchKeyEvent", type="keyUp", **key)

    def visible(self, selector):
        found = f"[...document.querySelectorAll({selector!r})]"
        return self.run(f"{found}.filter(e => e.checkVisibility()).map(e => e.innerText)")

    def download(self, selector, folder):
        """Click, and give the one file that this saves in the new `folder`."""
        folder.mkdir()
        self.call("Page.setDownloadBehavior", behavior="allow", downloadPath=str(folder))
        self.events.clear()
        self.click(selector)
        self._wait(lambda event: event.get("params", {}).get("state") == "completed")
        (file,) = folder.iterdir()
        return file

    def seen(self, method):
        """The events of one kind since the page was opened."""
        return [event["params"] for event in self.events if event.get("method") == method]
