"""Make the pictures in docs/guides, by running each guide's own code.

    python -m scripts.guide_pictures [NAME...]

The guide NAME.md saves NAME.png, which is made smaller here. They need the extras `test` and `torch`, and ResNet-50
from huggingface.co. `slow` shows times, so make it on a quiet machine.
"""

import os
import subprocess
import sys
from pathlib import Path
from tempfile import TemporaryDirectory

from PIL import Image

from tests.project.test_docs import ROOT, script_of

GUIDES = ROOT / "docs" / "guides"
WIDTH = 1200


def make(name: str) -> None:
    script = script_of((GUIDES / f"{name}.md").read_text("utf-8"))
    with TemporaryDirectory() as folder:
        subprocess.run(
            [sys.executable, "-c", script], cwd=folder, env=os.environ | {"PYTHONPATH": str(ROOT)}, check=True
        )
        picture = Image.open(Path(folder, f"{name}.png")).convert("RGB")
    picture.thumbnail((WIDTH, picture.height), Image.Resampling.LANCZOS)
    picture.quantize(256, Image.Quantize.MAXCOVERAGE, kmeans=1).save(GUIDES / f"{name}.png", optimize=True)


if __name__ == "__main__":
    for guide in sys.argv[1:] or [page.stem for page in GUIDES.glob("*.md")]:
        make(guide)
