"""Headless Firefox, driven over WebDriver BiDi. Playwright can drive only its own build of Firefox."""

import json
import os
import shutil
import socket
import subprocess
from contextlib import contextmanager, suppress
from itertools import count

from tests.support.receivers import eventually

FIREFOX = shutil.which("firefox-esr") or shutil.which("firefox")
# The browser must reach nothing but the test's own servers, to which it uses no proxy.
PREFERENCES = {
    "network.proxy.type": 1,
    "network.proxy.http": "127.0.0.1",
    "network.proxy.ssl": "127.0.0.1",
    "network.proxy.failover_direct": False,
    "network.proxy.allow_bypass": False,
    "network.dns.disabled": True,
    "network.trr.mode": 5,
    "network.captive-portal-service.enabled": False,
    "network.connectivity-service.enabled": False,
    "app.update.disabledForTesting": True,
    "app.normandy.enabled": False,
    "browser.region.network.url": "",
    "browser.newtabpage.enabled": False,
    "browser.safebrowsing.malware.enabled": False,
    "browser.safebrowsing.phishing.enabled": False,
    "datareporting.healthreport.uploadEnabled": False,
    "datareporting.policy.dataSubmissionEnabled": False,
    "datareporting.usage.uploadEnabled": False,
    "toolkit.telemetry.enabled": False,
    "toolkit.telemetry.unified": False,
    "dom.push.connection.enabled": False,
    "extensions.update.enabled": False,
    "extensions.systemAddon.update.enabled": False,
    "media.gmp-manager.updateEnabled": False,
    "fission.autostart": False,
    "dom.ipc.processPrelaunch.enabled": False,
}


class Tab:
    """`passwords` answers the browser's sign-in prompts in turn. After the last, a prompt is cancelled."""

    def __init__(self, connection):
        self._connection, self._ids = connection, count(1)
        self.passwords, self.errors = [], []
        self.call("session.new", capabilities={})
        self.call("session.subscribe", events=["log.entryAdded", "network.authRequired"])
        self.call("network.addIntercept", phases=["authRequired"])
        self._context = self.call("browsingContext.getTree")["contexts"][0]["context"]
        self.resize(1280, 900)

    def _send(self, method, **params):
        self._connection.send(
            json.dumps({"id": (own := next(self._ids)), "method": method, "params": params})
        )
        return own

    def call(self, method, **params):
        own = self._send(method, **params)
        while (message := json.loads(self._connection.recv(90))).get("id") != own:
            if message["type"] == "event":
                self._handle(message["method"], message["params"])
        if message["type"] == "error":
            raise RuntimeError(f"{method}: {message['message']}")
        return message["result"]

    def _handle(self, event, params):
        if event == "network.authRequired":
            answer = {"action": "cancel"}
            if self.passwords:
                credentials = {"type": "password", "username": "me", "password": self.passwords.pop(0)}
                answer = {"action": "provideCredentials", "credentials": credentials}
            self._send("network.continueWithAuth", request=params["request"]["request"], **answer)
        elif params["type"] == "javascript" and params["level"] == "error":
            self.errors.append(params["text"])

    def resize(self, width, height):
        size = {"width": width, "height": height}
        self.call("browsingContext.setViewport", context=self._context, viewport=size)

    def goto(self, url):
        self.call("browsingContext.navigate", context=self._context, url=url, wait="complete")

    def _evaluate(self, expression):
        target = {"context": self._context}
        return self.call("script.evaluate", expression=expression, target=target, awaitPromise=True)

    def evaluate(self, expression):
        found = self._evaluate(f"JSON.stringify(({expression}) ?? null)")
        assert found["type"] == "success", found
        return json.loads(found["result"]["value"])

    def shows(self, selector, text):
        """Waits until the first match of the selector shows the text, on this page or the next."""

        def is_shown():
            with suppress(RuntimeError):  # the page is being replaced
                found = f"document.readyState == 'complete' && document.querySelector({json.dumps(selector)})"
                return text in (self.evaluate(f"({found})?.innerText") or "")

        eventually(is_shown)

    def click(self, selector):
        element = f"document.querySelector({json.dumps(selector)})"
        self._evaluate(f"{element}.scrollIntoView({{block: 'center'}})")
        origin = {"type": "element", "element": {"sharedId": self._evaluate(element)["result"]["sharedId"]}}
        presses = [{"type": name, "button": 0} for name in ("pointerDown", "pointerUp")]
        self._perform("pointer", [{"type": "pointerMove", "x": 0, "y": 0, "origin": origin}, *presses])

    def type(self, selector, text):
        self.click(selector)
        self._perform("key", [{"type": name, "value": key} for key in text for name in ("keyDown", "keyUp")])

    def _perform(self, device, actions):
        source = {"type": device, "id": device, "actions": actions}
        self.call("input.performActions", context=self._context, actions=[source])


@contextmanager
def firefox(folder):
    """Gives a tab. A script error fails the test."""
    from websockets.sync.client import connect

    folder.mkdir()
    with socket.socket() as proxy:
        proxy.bind(("127.0.0.1", 0))  # It never listens, so every request through it is refused.
        ports = dict.fromkeys(("network.proxy.http_port", "network.proxy.ssl_port"), proxy.getsockname()[1])
        lines = (f"user_pref({json.dumps(k)}, {json.dumps(v)});\n" for k, v in (PREFERENCES | ports).items())
        (folder / "user.js").write_text("".join(lines))
        command = [FIREFOX, "--headless", "--no-remote", "--profile", folder, "--remote-debugging-port", "0"]
        environment = {"PATH": os.environ["PATH"], "HOME": str(folder), "MOZ_CRASHREPORTER_DISABLE": "1"}
        with (
            (folder / "log").open("wb") as log,
            subprocess.Popen(command, env=environment, stdout=log, stderr=log) as process,
        ):

            def port():
                assert process.poll() is None, (folder / "log").read_text()[-2000:]
                with suppress(OSError, ValueError):
                    return json.loads((folder / "WebDriverBiDiServer.json").read_text())["ws_port"]

            try:
                address = f"ws://127.0.0.1:{eventually(port, 90)}/session"
                with connect(address, proxy=None, max_size=None, ping_interval=None) as connection:
                    yield (tab := Tab(connection))
                assert not tab.errors
            finally:
                process.kill()
