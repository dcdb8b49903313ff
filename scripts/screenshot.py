"""Make docs/explore.png: `wb.explore` of ResNet-50, in JupyterLab in a laptop's window of 1366 x 768.

    python -m scripts.screenshot

It needs Chromium and the `test` extra.
The photo is the US Navy's portrait of Grace Hopper, which is in the public domain.
"""

import shutil
from io import BytesIO
from pathlib import Path
from tempfile import TemporaryDirectory

import PIL.Image

from tests.browser.harness import ROOT, browsing, jupyterlab

CELL = 'explorer = wb.explore("hf://microsoft/resnet-50", wb.samples.photo()); explorer'
CLICKS = """
explorer.selected = "resnet.encoder.stages.0.layers.0.layer.0.activation"
explorer.tensors.scale_each = True
"""


def main():
    with (
        TemporaryDirectory() as folder,
        browsing(shutil.which("chromium") or shutil.which("chromium-browser")) as browser,
        jupyterlab(browser, Path(folder), scale=1.25) as lab,
    ):
        lab.page.wait_for_timeout(3000)  # until the browser is idle, or it would slow the runs that the timeline shows
        widget = lab.show(CELL)
        lab.execute(CLICKS)
        widget.locator(".wb-panes svg image:visible").first.wait_for()
        lab.page.wait_for_timeout(2500)  # each part is drawn again once it knows its width
        picture = PIL.Image.open(BytesIO(lab.page.screenshot())).convert("RGB")
    picture.save(ROOT / "docs" / "explore.png", optimize=True)


if __name__ == "__main__":
    main()
