"""The code blocks of each page run in order, as one script in an empty folder.

A file or folder of the corpus that the code names, such as "parrot.jpg", is put there first. The guides get
none, since their readers have none.
"""

import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
BLOCK = re.compile(r"^```(\w*)\n(.*?)^```", re.DOTALL | re.MULTILINE)
FILES = [ROOT / "README.md", ROOT / "CHANGELOG.md", *sorted(ROOT.glob("docs/**/*.md"))]
PAGES = {page.relative_to(ROOT).as_posix(): page for page in FILES}
TEXTS = {name: page.read_text("utf-8") for name, page in PAGES.items()}


def script_of(text):
    """The code alone, each line at its place in the page, so that a traceback's numbers are the page's."""
    script = "from tests.project.shell import shell"
    for block in BLOCK.finditer(text):
        language, code = block.groups()
        if language in ("sh", "powershell"):
            code = "".join(f"shell({line!r})\n" for line in code.splitlines())
        elif language == "console":
            sessions = (each.splitlines() for each in re.split(r"^\$ ", code, flags=re.MULTILINE)[1:])
            code = "".join(f"shell({line!r}, {shown!r})\n" + "\n" * len(shown) for line, *shown in sessions)
        elif language != "python":
            assert language == "text", f"a block of {language!r} would not be run"
            continue
        script += "\n" * (text.count("\n", 0, block.start(2)) - script.count("\n")) + code
    return script


def provide(names, corpus, folder):
    """Copy what has one of these names, with the files that differ from it only in their ending."""
    for found in [*corpus.glob("images/*"), *corpus.glob("models/*/*")]:
        if found.name in names and found.is_dir():
            shutil.copytree(found, folder / found.name)
        elif found.name in names:
            for part in found.parent.glob(f"{found.stem}.*"):
                shutil.copyfile(part, folder / part.name)


WITH_CODE = [name for name, text in TEXTS.items() if "\n" in script_of(text)]
# tests/pytorch runs these.
WITH_PYTORCH = [name for name in WITH_CODE if re.search(r"^import (torch|timm)", script_of(TEXTS[name]), re.MULTILINE)]


@pytest.mark.slow
@pytest.mark.parametrize("name", [name for name in WITH_CODE if name not in WITH_PYTORCH])
def test_the_code_runs(name, tmp_path, request, monkeypatch):
    run_page(name, tmp_path, request, monkeypatch)


def run_page(name, tmp_path, request, monkeypatch):
    script = script_of(TEXTS[name])
    if "hf://" in script:
        request.getfixturevalue("hub")
    if not name.startswith("docs/guides/"):
        provide(set(re.findall(r"[\w.-]+", script)), request.getfixturevalue("corpus"), tmp_path)
    path = tmp_path / PAGES[name].name
    path.write_text(script, "utf-8")
    monkeypatch.setenv("PYTHONPATH", str(ROOT))
    done = subprocess.run([sys.executable, path], cwd=tmp_path, capture_output=True, text=True, timeout=600)
    assert done.returncode == 0, done.stderr


def anchors(text):
    headings = re.findall(r"^#+ (.*)", BLOCK.sub("", text), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings}


@pytest.mark.parametrize("name", PAGES)
def test_links_lead_somewhere(name):
    for path, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", BLOCK.sub("", TEXTS[name])):
        target = PAGES[name].parent / (path or PAGES[name].name)
        assert target.exists(), path
        assert not anchor or anchor in anchors(target.read_text("utf-8")), f"{path}#{anchor}"


def test_the_index_links_to_every_page():
    linked = {f"docs/{path}" for path in re.findall(r"\]\((\w[\w/-]*\.md)", TEXTS["docs/README.md"])}
    assert linked == {name for name in PAGES if name.startswith("docs/")} - {"docs/README.md"}
