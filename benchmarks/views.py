"""How quick and how light the views are, in a real JupyterLab. Needs Chromium on PATH and the `test` extra.

    python -m benchmarks.views [graph] [explore]

Times are taken in the page, from the key press or the click to the first frame that shows the result.
"""

import json
import shutil
import sys
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory

from tests.browser.harness import NOTEBOOK, browsing, jupyterlab

MODEL = "hf://microsoft/resnet-50"

# Do `act`, and give the milliseconds until a frame has been painted in which `done` holds.
TIMED = """async () => {{
    const started = performance.now(), frame = () => new Promise(requestAnimationFrame);
    {act};
    while (!({done})) await frame();
    await frame();
    await frame();
    return performance.now() - started;
}}"""


def graph(lab):
    """From running the cell to the picture, for a loaded model of 5,004 nodes."""
    lab.show("from tests.graph_view import models; wb.show(models.residual(1))")
    for label, scoped, blocks in [("named", True, "auto"), ("unnamed", False, "auto"), ("no blocks", False, "none")]:
        lab.execute(f"model = models.residual(834, {scoped})")
        code, times = json.dumps(f"wb.show(model, blocks={blocks!r})"), []
        for _ in range(3):
            lab.command("notebook:clear-all-cell-outputs")
            act = f"{NOTEBOOK}.content.widgets[0].model.sharedModel.setSource({code});"
            act += "window.jupyterapp.commands.execute('notebook:run-all-cells')"
            times.append(lab.page.evaluate(TIMED.format(act=act, done="document.querySelector('.wb-box')")) / 1000)
        yield f"first picture of 5,004 nodes, {label}", median(times), 2, "s"


def explore(lab):
    """Clicks on every ninth node of ResNet-50, then the kernel's peak memory and the size of the saved notebook."""
    widget = lab.show(f"explorer = wb.explore({MODEL!r}); explorer")
    lab.execute("explorer.graph.unfold_all()")
    times = []
    for name, result in lab.value("[(node.name, node.outputs[0]) for node in explorer.model.source.nodes[::9]]"):
        box = f'.wb-box[data-tip="{name}"]'
        widget.locator(box).wait_for(state="attached")
        act = f"document.querySelector('{box}').dispatchEvent(new MouseEvent('click', {{bubbles: true}}))"
        texts = "[...document.querySelectorAll('.wb-panes > :not([hidden]) svg text')]"
        done = f"{texts}.some((text) => text.textContent.endsWith({json.dumps(result[-30:])}))"
        times.append(lab.page.evaluate(TIMED.format(act=act, done=done)))
    yield "click to activations, median", median(times), 300, "ms"
    yield "click to activations, slowest", max(times), 300, "ms"
    lab.execute("import json, ipywidgets, workbench.machine")
    peak = lab.value("workbench.machine.peak_memory()")
    yield "kernel's peak memory", peak / 1e6, 1000, "MB"
    lab.command("docmanager:save")
    saved = (lab.folder / "test.ipynb").stat().st_size
    yield "saved notebook", saved / 1e6, 2, "MB"
    state = lab.value("len(json.dumps(ipywidgets.Widget.get_manager_state()))")
    yield "saved notebook, with widget state", (saved + state) / 1e6, 2, "MB"


def main(names):
    missed = False
    with browsing(shutil.which("chromium") or shutil.which("chromium-browser")) as browser:
        for measure in (graph, explore):
            if names and measure.__name__ not in names:
                continue
            with TemporaryDirectory() as folder, jupyterlab(browser, Path(folder)) as lab:
                for label, value, limit, unit in measure(lab):
                    print(f"{label:44}{value:8.3g} {unit:3}{'under' if value < limit else 'OVER'} {limit}", flush=True)
                    missed |= value >= limit
    return int(missed)


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
