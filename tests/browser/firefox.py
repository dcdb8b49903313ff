"""JupyterLab in a stock Firefox, through WebDriver BiDi. Playwright drives only a Firefox of its own making."""

import json
import re
import subprocess
import time
from contextlib import closing, contextmanager

import websocket

from tests.browser.harness import HEIGHT, LAPTOP, PATIENCE_S, Lab, lab_server

ENTER, ARROW_DOWN = "\ue007", "\ue015"  # WebDriver's codes


class Page:
    """The few methods of Playwright's page that `Lab` needs, and a real pointer and keys."""

    def __init__(self, link):
        self.link, self.sent, self.problems = link, 0, []
        self.call("session.new", capabilities={})
        self.call("session.subscribe", events=["log.entryAdded"])
        self.context = self.call("browsingContext.create", type="tab")["context"]
        self.call("browsingContext.setViewport", context=self.context, viewport={"width": LAPTOP, "height": HEIGHT})

    def call(self, method, **params):
        self.sent += 1
        self.link.send(json.dumps({"id": self.sent, "method": method, "params": params}))
        while (reply := json.loads(self.link.recv())).get("id") != self.sent:
            if reply["params"]["level"] == "error":
                self.problems.append(reply["params"]["text"])
        assert reply["type"] == "success", reply
        return reply["result"]

    def goto(self, url):
        self.call("browsingContext.navigate", context=self.context, url=url, wait="complete")

    def evaluate(self, script, argument=None):
        expression = f"""(async (it) => JSON.stringify(
            (await (typeof it === "function" ? it({json.dumps(argument)}) : it)) ?? null))({script})"""
        reply = self.call("script.evaluate", expression=expression, target={"context": self.context}, awaitPromise=True)
        assert reply["type"] == "success", reply
        return json.loads(reply["result"]["value"])

    def wait_for_function(self, script):
        deadline = time.monotonic() + PATIENCE_S
        while not self.evaluate(f"Boolean({script})"):
            assert time.monotonic() < deadline, f"never true: {script}"
            self.wait_for_timeout(100)

    def wait_for_timeout(self, milliseconds):
        time.sleep(milliseconds / 1000)

    def click(self, selector):
        self.wait_for_function(element := f"document.querySelector({json.dumps(selector)})")
        box = self.evaluate(f"{element}.getBoundingClientRect()")
        move = {"type": "pointerMove", "x": int(box["x"] + box["width"] / 2), "y": int(box["y"] + box["height"] / 3)}
        self._act("pointer", [move, {"type": "pointerDown", "button": 0}, {"type": "pointerUp", "button": 0}])

    def type(self, keys):
        self._act("key", [{"type": kind, "value": key} for key in keys for kind in ("keyDown", "keyUp")])

    def _act(self, device, actions):
        self.call(
            "input.performActions", context=self.context, actions=[{"type": device, "id": device, "actions": actions}]
        )


class FirefoxLab(Lab):
    def __init__(self, page):
        self.page, self.problems = page, page.problems


@contextmanager
def firefox_lab(firefox, folder):
    profile, log = folder / ".firefox", folder / "firefox.log"
    profile.mkdir()
    command = [firefox, "--headless", "--no-remote", "--profile", profile, "--remote-debugging-port=0"]
    with log.open("w") as output:
        process = subprocess.Popen(command, stdout=output, stderr=subprocess.STDOUT)
    try:
        deadline = time.monotonic() + PATIENCE_S
        while not (address := re.search(r"ws://127\.0\.0\.1:\d+(?=\s)", log.read_text())):
            assert process.poll() is None and time.monotonic() < deadline, log.read_text()
            time.sleep(0.1)
        link = websocket.create_connection(f"{address[0]}/session", PATIENCE_S, suppress_origin=True)
        with closing(link), lab_server(folder) as url:
            lab = FirefoxLab(Page(link))
            lab.open(folder, url)
            yield lab
    finally:
        process.terminate()
        process.wait(30)
