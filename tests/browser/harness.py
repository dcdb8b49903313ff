"""A real JupyterLab under a URL prefix, as JupyterHub and Binder serve it, driven through Chromium.

It is an ordinary laptop's: a small window, the file browser open, default settings and no time limit stretched.
Type with `page.keyboard`, since `fill` sends no keys.
"""

import json
import os
import re
import secrets
import socket
import subprocess
import sys
import time
from ast import literal_eval
from contextlib import contextmanager
from pathlib import Path
from urllib.parse import urlsplit

import nbformat
from playwright.sync_api import expect, sync_playwright

ROOT = Path(__file__).parents[2]
PREFIX = "/user/ada/"
PATIENCE_S = 90  # a first run compiles kernels
LAPTOP, NARROW, HEIGHT = 1366, 1000, 768  # the window, in pixels
# What answering "No" to JupyterLab's offer of news stores. Every other setting is as it is installed.
SETTINGS = {"@jupyterlab/apputils-extension:notification": {"fetchNews": "false"}}
NOTEBOOK = "window.jupyterapp.shell.currentWidget"
SLOW_START = "Failed to initialize model"  # anywidget logs this on a busy machine, and our widgets then recover

# A widget holds a change back until the kernel has finished with its last one, so a later request can overtake it.
# `window.unanswered` has the widgets' messages that the kernel has yet to finish with.
FOLLOW_MESSAGES = f"""() => {{
    const {{ kernel }} = {NOTEBOOK}.sessionContext.session;
    window.unanswered = new Set();
    kernel.anyMessage.connect((_, {{ msg, direction }}) => {{
        if (direction === "send" && msg.header.msg_type === "comm_msg") window.unanswered.add(msg.header.msg_id);
    }});
    kernel.iopubMessage.connect((_, {{ content, parent_header }}) => {{
        if (content.execution_state === "idle") window.unanswered.delete(parent_header.msg_id);
    }});
}}"""
# Asked at every frame. A new size is noticed only in the frame after the change, so one quiet frame is not enough.
IS_AT_REST = """([root, quiet]) => {
    const isBusy = window.unanswered.size > 0 || root.querySelector("[aria-busy=true], [data-resizing]");
    quiet.frames = isBusy ? 0 : quiet.frames + 1;
    return quiet.frames > 3;
}"""
HOLD_MESSAGES = """() => {
    const { send } = WebSocket.prototype, held = [];
    WebSocket.prototype.send = function (data) { held.push(() => send.call(this, data)); };
    window.releaseMessages = () => {
        WebSocket.prototype.send = send;
        for (const each of held) each();
    };
}"""

expect.set_options(timeout=30_000)


@contextmanager
def serving(folder, module, *arguments, source=ROOT):
    """Run a Jupyter server with settings of its own, and give its port. Its kernels import the checkout `source`."""
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        port = probe.getsockname()[1]
    homes = "JUPYTER_CONFIG_DIR JUPYTER_RUNTIME_DIR JUPYTERLAB_SETTINGS_DIR JUPYTERLAB_WORKSPACES_DIR IPYTHONDIR"
    environment = os.environ | {name: str(folder / ".home" / name) for name in homes.split()}
    environment["PYTHONPATH"] = str(source)
    log = folder / f".{module}.log"
    command = [sys.executable, "-m", module, "--no-browser", f"--port={port}", *arguments]
    with log.open("w") as output:
        server = subprocess.Popen(command, cwd=folder, env=environment, stdout=output, stderr=subprocess.STDOUT)
    try:
        deadline = time.monotonic() + PATIENCE_S
        while f":{port}{PREFIX}" not in log.read_text():  # it says where it is once it listens
            assert server.poll() is None and time.monotonic() < deadline, log.read_text()
            time.sleep(0.1)
        yield port
    finally:
        server.terminate()
        server.wait(30)


@contextmanager
def browsing(chromium):
    with sync_playwright() as playwright, playwright.chromium.launch(executable_path=chromium) as browser:
        yield browser


def box_of(locator):
    """Its place on the page. An element has none if a redraw replaces it just as it is measured."""
    for _ in range(50):
        if box := locator.bounding_box():
            return box
        locator.page.wait_for_timeout(100)
    raise AssertionError(f"{locator} is not on the page")


class Tab:
    """A page that notes in `problems` each console error, and each request that would leave this machine."""

    def __init__(self, browser, width=LAPTOP, height=HEIGHT, scale=1):
        self.page = browser.new_page(viewport={"width": width, "height": height}, device_scale_factor=scale)
        self.page.set_default_timeout(PATIENCE_S * 1000)
        self.problems = []
        self.page.on("pageerror", lambda error: self.problems.append(f"{error}\n{error.stack}"))
        self.page.on("console", self._note)
        self.page.on("dialog", lambda dialog: dialog.accept())  # a reload asks only if there are unsaved changes
        self.page.on("websocket", lambda link: urlsplit(link.url).hostname == "127.0.0.1" or self._left(link.url))
        self.page.route(re.compile(r"^https?://(?!127\.0\.0\.1:)"), self._refuse)

    def resize(self, width):
        self.page.set_viewport_size({"width": width, "height": HEIGHT})

    @contextmanager
    def throttled(self, times):
        """Make the page's scripts that many times slower."""
        tools = self.page.context.new_cdp_session(self.page)
        tools.send("Emulation.setCPUThrottlingRate", {"rate": times})
        try:
            yield
        finally:
            tools.send("Emulation.setCPUThrottlingRate", {"rate": 1})
            tools.detach()

    def forgive(self, *texts):
        """Forget the console errors that have one of these texts."""
        self.problems[:] = [problem for problem in self.problems if not any(text in problem for text in texts)]

    def _note(self, message):
        if message.type == "error":
            self.problems.append(f"{message.text} ({message.location['url']})")

    def _left(self, url):
        self.problems.append(f"a request left localhost: {url}")

    def _refuse(self, route):
        self._left(route.request.url)
        route.abort()


class Lab(Tab):
    """A notebook of one cell, whose kernel has `np` and `wb`, can import `tests`, and works in `folder`."""

    def open(self, folder, url):
        self.folder = folder
        self.page.goto(url)
        self._start()

    def restart(self):
        """Restart the kernel, leaving the page as it is."""
        self.page.evaluate(f"{NOTEBOOK}.sessionContext.restartKernel()")

    def reopen(self):
        """Load the page again, with the notebook as it was last saved."""
        self.page.reload()
        self._start()

    def _start(self):
        ready = f"window.jupyterapp && {NOTEBOOK}?.sessionContext?.session?.kernel?.connectionStatus === 'connected'"
        self.page.wait_for_function(ready)
        self.page.evaluate("window.jupyterapp.restored.then(() => {})")
        self.page.evaluate(FOLLOW_MESSAGES)
        self.execute("import sys, numpy as np, workbench as wb")

    def scroll_to(self, index):
        """Bring a cell into view, and give its locator."""
        self.page.evaluate(f"index => {NOTEBOOK}.content.scrollToItem(index, 'start')", index)
        return self.page.locator(f'.jp-Cell[data-windowed-list-index="{index}"]')

    def show(self, code, *later_cells):
        """Run `code` as the first cell, and give the locator of the first widget that it displays, once at rest."""
        self.run(code, *later_cells)
        widget = self.page.locator(".jp-OutputArea .wb").first
        expect(widget).to_be_visible()
        self.wait_for_parts(widget)
        return widget

    def run(self, code, *later_cells):
        self.set_cells(code, *later_cells)
        self.command("notebook:run-cell")
        for output in self.outputs():
            assert output["output_type"] != "error", "\n".join(output["traceback"])

    def wait_for_answers(self):
        """Wait until Python has answered all that the widgets have told it."""
        self.page.wait_for_function("window.unanswered.size === 0")

    @contextmanager
    def answers_held(self):
        """Python hears nothing until the block ends, as over a slow network. Its answers have come after that."""
        self.wait_for_answers()
        self.page.evaluate(HOLD_MESSAGES)
        try:
            yield
        finally:
            self.page.evaluate("window.releaseMessages()")
        self.wait_for_answers()

    def wait_for_parts(self, widget):
        """Wait until a widget and those within it are on the page, and Python has laid them out for their sizes."""
        self.page.wait_for_function(IS_AT_REST, arg=[widget.element_handle(), {"frames": 0}])

    def set_cells(self, *sources):
        """Replace the notebook's cells, and go to the first."""
        script = f"""sources => {{
            const {{ content }} = {NOTEBOOK}, shared = content.model.sharedModel, before = shared.cells.length;
            const cell = (source) => ({{ cell_type: "code", source, metadata: {{ trusted: true }} }});
            shared.insertCells(0, sources.map(cell));
            shared.deleteCellRange(sources.length, sources.length + before);
            content.activeCellIndex = 0;
            return content.scrollToItem(0);
        }}"""
        self.page.evaluate(script, list(sources))

    def cells(self):
        """Each cell's type and source, and which is active: what a stray key would change."""
        script = f"""() => {{
            const {{ widgets, activeCellIndex }} = {NOTEBOOK}.content;
            return [widgets.map(({{ model }}) => [model.type, model.sharedModel.getSource()]), activeCellIndex];
        }}"""
        return self.page.evaluate(script)

    def outputs(self):
        """The cell's outputs, as they would be saved."""
        return self.page.evaluate(f"{NOTEBOOK}.content.widgets[0].model.toJSON().outputs")

    def execute(self, code):
        """Run statements in the kernel, leaving the cell as it is."""
        self._request({"code": code})

    def value(self, expression):
        """The value in the kernel of an expression, whose `repr` is a Python literal."""
        request = {"code": "", "silent": True, "user_expressions": {"it": f"repr({expression})"}}
        result = self._request(request)["user_expressions"]["it"]
        assert result["status"] == "ok", "\n".join(result["traceback"])
        return literal_eval(literal_eval(result["data"]["text/plain"]))

    def wait_until(self, condition):
        """Wait for an expression to be true in the kernel, which hears of clicks a little after they happen."""
        deadline = time.monotonic() + 30
        while not self.value(f"bool({condition})"):
            assert time.monotonic() < deadline, f"never true: {condition}"
            self.page.wait_for_timeout(50)

    def command(self, name, **arguments):
        self.page.evaluate(
            "([name, a]) => window.jupyterapp.commands.execute(name, a).then(() => {})", [name, arguments]
        )

    def set_theme(self, name):
        """`"Light"` or `"Dark"`."""
        self.command("apputils:change-theme", theme=f"JupyterLab {name}")
        expect(self.page.locator("body")).to_have_attribute("data-jp-theme-name", f"JupyterLab {name}")
        expect(self.page.locator("#jupyterlab-splash")).to_have_count(0)

    def _request(self, content):
        self.wait_for_answers()
        script = f"async c => (await {NOTEBOOK}.sessionContext.session.kernel.requestExecute(c).done).content"
        reply = self.page.evaluate(script, content | {"store_history": False})
        assert reply["status"] == "ok", "\n".join(reply["traceback"])
        return reply


def write_notebook(path, *cells):
    kernel = {"name": "python3", "display_name": "Python 3", "language": "python"}
    cells = [nbformat.v4.new_code_cell(cell) for cell in cells]
    nbformat.write(nbformat.v4.new_notebook(cells=cells, metadata={"kernelspec": kernel}), path)


@contextmanager
def lab_server(folder, source=ROOT):
    """Start JupyterLab in `folder`, and give the address of an empty notebook."""
    write_notebook(folder / "test.ipynb", "")
    for plugin, values in SETTINGS.items():
        path = folder / ".home" / "JUPYTERLAB_SETTINGS_DIR" / f"{plugin.replace(':', '/')}.jupyterlab-settings"
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(json.dumps(values))
    token = secrets.token_hex()
    arguments = [
        *("--ip=127.0.0.1", "--allow-root", "--expose-app-in-browser", "--ServerApp.port_retries=0"),
        *(f"--ServerApp.base_url={PREFIX}", f"--IdentityProvider.token={token}"),
        *("--LabApp.news_url=", "--LabApp.extension_manager=readonly"),
        "--LabApp.check_for_updates_class=jupyterlab.NeverCheckForUpdate",
    ]
    with serving(folder, "jupyterlab", *arguments, source=source) as port:
        yield f"http://127.0.0.1:{port}{PREFIX}lab/tree/test.ipynb?token={token}"


@contextmanager
def jupyterlab(browser, folder, source=ROOT, **window):
    """Start a server in `folder`, and give its `Lab`. `window` is as `Tab` takes it."""
    with lab_server(folder, source) as url:
        lab = Lab(browser, **window)
        try:
            lab.open(folder, url)
            yield lab
        finally:
            lab.page.close()
