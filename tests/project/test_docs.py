"""The Python blocks of each page run in order, as one script in an empty folder.

A file or folder of the corpus that the code names in quotes, such as "parrot.jpg", is put there first.
"""

import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
BLOCK = re.compile(r"^```python\n(.*?)^```", re.DOTALL | re.MULTILINE)
PAGES = [
    page for page in [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))] if BLOCK.search(page.read_text("utf-8"))
]
PRINTS = {"authoring.md": "node 'stem' (Conv): padding is ((1, 1), (1, 1)) in the first model"}


def script_of(text):
    """The code alone, each line at its place in the page, so that a traceback's numbers are the page's."""
    script = ""
    for block in BLOCK.finditer(text):
        script += "\n" * (text.count("\n", 0, block.start(1)) - script.count("\n")) + block[1]
    return script


def provide(names, corpus, folder):
    """Copy what has one of these names, with the files that differ from it only in their ending."""
    for found in [*corpus.glob("images/*"), *corpus.glob("models/*/*")]:
        if found.name in names and found.is_dir():
            shutil.copytree(found, folder / found.name)
        elif found.name in names:
            for part in found.parent.glob(f"{found.stem}.*"):
                shutil.copyfile(part, folder / part.name)


@pytest.mark.slow
@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_the_code_runs(page, corpus, tmp_path, request):
    script = script_of(page.read_text("utf-8"))
    if "hf://" in script:
        request.getfixturevalue("hub")
    provide(re.findall(r'"([\w.-]+)/?"', script), corpus, tmp_path)
    (tmp_path / page.name).write_text(script, "utf-8")
    done = subprocess.run([sys.executable, page.name], cwd=tmp_path, capture_output=True, text=True, timeout=600)
    assert done.returncode == 0, done.stderr
    if page.name in PRINTS:
        assert PRINTS[page.name] in done.stdout
