"""How quick and how light the views are, in a real JupyterLab. Needs Chromium on PATH and the `test` extra.

    python -m benchmarks.views [graph] [explore] [attention] [--against CHECKOUT]

Times are taken in the page, from the key press or the click to the first frame that shows the result.
With `--against`, another checkout of this project is measured in the same run, and the ratios are given.
"""

import argparse
import json
import shutil
import sys
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory

from tests.browser.harness import NOTEBOOK, ROOT, browsing, jupyterlab

MODEL = "hf://microsoft/resnet-50"
TRANSFORMER = "hf://google/vit-base-patch16-224"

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
        for _ in range(5):
            lab.command("notebook:clear-all-cell-outputs")
            lab.execute("pass")  # which waits for the kernel to finish the last one
            act = f"{NOTEBOOK}.content.widgets[0].model.sharedModel.setSource({code});"
            act += "window.jupyterapp.commands.execute('notebook:run-all-cells')"
            times.append(lab.page.evaluate(TIMED.format(act=act, done="document.querySelector('.wb-box')")) / 1000)
        yield f"first picture of 5,004 nodes, {label}", median(times), 2, "s"


def click(lab, widget, name, result):
    """The milliseconds from a click on a node until the tensor `result` shows."""
    box = f'.wb-box[data-tip="{name}"]'
    widget.locator(box).wait_for(state="attached")
    act = f"document.querySelector('{box}').dispatchEvent(new MouseEvent('click', {{bubbles: true}}))"
    texts = "[...document.querySelectorAll('.wb-panes > :not([hidden]) svg text')]"
    done = f"{texts}.some((text) => text.textContent.endsWith({json.dumps(result[-30:])}))"
    return lab.page.evaluate(TIMED.format(act=act, done=done))


def explore(lab):
    """Clicks on every ninth node of ResNet-50, then the kernel's peak memory and the size of the saved notebook."""
    widget = lab.show(f"explorer = wb.explore({MODEL!r}); explorer")
    lab.execute("explorer.graph.unfold_all()")
    nodes = lab.value("[(node.name, node.outputs[0]) for node in explorer.model.source.nodes]")
    lab.wait_for_parts(widget)
    times = [click(lab, widget, name, result) for name, result in nodes[::9]]
    yield "click to activations, median", median(times), 300, "ms"
    yield "click to activations, slowest", max(times), 300, "ms"
    times = []
    for name, result in nodes[4::18]:
        lab.page.wait_for_timeout(800)  # long enough that the picture for the saved notebook is being painted
        times.append(click(lab, widget, name, result))
    yield "click to activations after a pause, median", median(times), 300, "ms"
    lab.execute("import json, ipywidgets, workbench.machine")
    peak = lab.value("workbench.machine.peak_memory()")
    yield "kernel's peak memory", peak / 1e6, 1000, "MB"
    lab.command("docmanager:save")
    saved = (lab.folder / "test.ipynb").stat().st_size
    yield "saved notebook", saved / 1e6, 2, "MB"
    state = lab.value("len(json.dumps(ipywidgets.Widget.get_manager_state()))")
    yield "saved notebook, with widget state", (saved + state) / 1e6, 2, "MB"


# Move the pointer over the patches, a step in each frame. Gives the milliseconds that each redrawing took, and those
# from each move to the next frame. Reading a pixel back makes the browser finish the drawing.
POINTING = """async (board) => {
    const frame = () => new Promise(requestAnimationFrame), title = board.querySelector(".wb-who");
    const box = board.querySelector("image").getBoundingClientRect(), canvas = board.querySelector("canvas");
    const times = [];
    for (let step = 0; step < 60; step++) {
        await frame();
        const [before, started] = [title.textContent, performance.now()];
        const clientX = box.left + box.width * (step % 10 + 0.5) / 10;
        const clientY = box.top + box.height * (step + 0.5) / 60;
        board.dispatchEvent(new PointerEvent("pointermove", { clientX, clientY }));
        canvas.getContext("2d").getImageData(0, 0, 1, 1);
        const drawn = performance.now();
        if (title.textContent === before) throw new Error("the patch did not change");
        await frame();
        times.push([drawn - started, performance.now() - started]);
    }
    return times;
}"""


def attention(lab):
    """Pointing at the patches of ViT-base, which redraws all 12 heads and their mean. A frame lasts 16.7 ms."""
    widget = lab.show(f"explorer = wb.explore({TRANSFORMER!r}); explorer.tab = 'attention'; explorer")
    drawing, waiting = zip(*widget.locator(".wb-gazing").evaluate(POINTING), strict=True)
    yield "redrawing for another patch, median", median(drawing), 16.7, "ms"
    yield "pointer to the next frame, slowest", max(waiting), 100, "ms"
    act = "const list = document.querySelector('[aria-label=Layer]'); window.figures = FIGURES;"
    act += "list.selectedIndex -= 1; list.dispatchEvent(new Event('change'))"
    script = TIMED.format(act=act, done="FIGURES !== window.figures")
    script = script.replace("FIGURES", "document.querySelector('.wb-figures').textContent")
    yield "another layer, median", median(lab.page.evaluate(script) for _ in range(5)), 300, "ms"


def measured(browser, measure, source):
    with TemporaryDirectory() as folder, jupyterlab(browser, Path(folder), source) as lab:
        assert Path(lab.value("wb.__file__")).is_relative_to(source), f"{source} is no checkout of this project"
        return list(measure(lab))


def main():
    measures = {"graph": graph, "explore": explore, "attention": attention}
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("names", nargs="*", metavar="graph | explore | attention")
    parser.add_argument("--against", type=Path, metavar="CHECKOUT")
    arguments = parser.parse_args()
    missed = False
    with browsing(shutil.which("chromium") or shutil.which("chromium-browser")) as browser:
        for name in arguments.names or measures:
            ours = measured(browser, measures[name], ROOT)
            theirs = arguments.against and measured(browser, measures[name], arguments.against.resolve())
            for row, (label, value, limit, unit) in enumerate(ours):
                line = f"{label:44}{value:8.3g} {unit:3}{'under' if value < limit else 'OVER':6}{limit:<6}"
                if theirs:
                    other = theirs[row][1]
                    line += f"{value / other:5.2f} times the other's {other:.3g}"
                print(line, flush=True)
                missed |= value >= limit
    return int(missed)


if __name__ == "__main__":
    sys.exit(main())
