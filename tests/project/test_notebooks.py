import re
import symtable
from collections import Counter
from pathlib import Path

import nbformat
import pytest
from nbclient import NotebookClient
from nbformat.v4 import new_code_cell, new_notebook

from workbench.lessons.exercises import JUDGES

ROOT = Path(__file__).parents[2]
LESSONS = sorted((ROOT / "notebooks").glob("[0-9]*.ipynb"))
WIDGET = "application/vnd.jupyter.widget-view+json"
SOLUTION = re.compile(r"<details><summary>[^<]+</summary>\n\n```python\n(.*?)\n```\n.*</details>", re.DOTALL)
# Run after a cell that shows sliders, where `_` is their widget.
TO_BOTH_ENDS = "for end in -1, 0:\n    _.set(**{name: values[end] for name, values in _._choices.items()})"
each_lesson = pytest.mark.parametrize("path", LESSONS, ids=lambda path: path.stem)


def cells_of(path, kind=None):
    return [cell for cell in nbformat.read(path, as_version=4).cells if kind in (None, cell.cell_type)]


def tagged(cell, tag):
    return tag in cell.metadata.get("tags", ())


def execute(cells, folder):
    resources = {"metadata": {"path": str(folder)}}
    client = NotebookClient(new_notebook(cells=cells), timeout=300, store_widget_state=False, resources=resources)
    return client.execute().cells


def pictures(cell):
    return [out.data for out in cell.outputs if {"image/png", "image/jpeg"} & set(out.get("data", ()))]


def as_a_student(path):
    """The code cells, with each slider moved, and each exercise run again with its folded solution.

    The solutions are run once more at the end, as by a student who began with Run All.
    """
    cells = cells_of(path)
    solutions = []
    for cell, after in zip(cells, [*cells[1:], None], strict=True):
        if cell.cell_type == "code":
            yield cell
            last_line = cell.source.splitlines()[-1]
            if last_line.startswith("play("):
                yield new_code_cell(TO_BOTH_ENDS)
            if tagged(cell, "exercise"):
                solutions.append(f"{SOLUTION.fullmatch(after.source)[1]}\n{last_line}")
                yield new_code_cell(solutions[-1], metadata={"tags": ["solved"]})
    for source in solutions:
        yield new_code_cell(source, metadata={"tags": ["solved"]})


def test_there_are_ten_and_every_exercise_is_set_once():
    assert [int(path.name[:2]) for path in LESSONS] == list(range(1, 11))
    checks = [cell for path in LESSONS for cell in cells_of(path, "code") if "check(" in cell.source]
    assert all(tagged(cell, "exercise") for cell in checks)
    assert sorted(re.search(r'check\("(.+?)"', cell.source)[1] for cell in checks) == sorted(JUDGES)


@each_lesson
def test_no_cell_rebinds_a_name_of_another(path):
    """So after Run All, every exercise and every slider still finds what it was written for."""
    tables = (symtable.symtable(cell.source, path.name, "exec") for cell in cells_of(path, "code"))
    bound = Counter(each.get_name() for table in tables for each in table.get_symbols() if each.is_local())
    assert [name for name, cells in bound.items() if cells > 1] == []


def test_the_tour_lists_every_lesson_and_each_leads_to_the_next():
    endings = [cells_of(path, "markdown")[-1].source for path in LESSONS]
    for ending, following in zip(endings, LESSONS[1:], strict=False):
        assert f"({following.name})" in ending and f"({following.name})" in endings[0]


def test_the_stranger_of_lesson_8_is_sure_and_wrong_until_it_is_mended(tmp_path, monkeypatch):
    """The lesson is lost if a pipeline learns to guess this model's range."""
    monkeypatch.chdir(tmp_path)
    names = {}
    for cell in cells_of(LESSONS[7], "code")[:4]:
        exec(cell.source, names)
    best = names["pipeline"]("practice/pictures/7/7.png").best
    assert best.label != "7" and best.score > 0.9


@each_lesson
def test_the_saved_form_is_small_and_shows_pictures_without_a_kernel(path):
    text = path.read_text("utf-8")
    assert len(text) < 450_000
    assert "application/vnd.jupyter.widget" not in text, "run `make notebooks`"
    cells = cells_of(path, "code")
    assert [cell.execution_count for cell in cells] == list(range(1, len(cells) + 1)), "run `make notebooks`"
    assert sum(len(pictures(cell)) for cell in cells) >= 3
    links = re.findall(r"\]\(([^)]+)\)", "".join(cell.source for cell in cells_of(path, "markdown")))
    assert links and all((path.parent / link).exists() for link in links)


@pytest.mark.slow
@each_lesson
def test_it_runs_offline_and_its_solutions_pass(path, tmp_path, monkeypatch):
    monkeypatch.setenv("HF_HUB_OFFLINE", "1")
    monkeypatch.setenv("HF_HUB_CACHE", str(tmp_path / "empty"))
    saved, solved = {cell.id: cell for cell in cells_of(path, "code")}, 0
    for cell in execute(list(as_a_student(path)), tmp_path):
        printed = {out.name: out.text for out in cell.outputs if out.output_type == "stream"}
        assert "stderr" not in printed
        if tagged(cell, "needs-network"):
            assert "out of reach" in printed["stdout"]
        elif tagged(cell, "exercise") or tagged(cell, "solved"):
            verdict = cell.outputs[-1].data["text/plain"]
            assert verdict.startswith("Right." if tagged(cell, "solved") else "Your turn."), cell.source
            solved += tagged(cell, "solved")
        elif cell.id in saved:
            widgets = [out for out in cell.outputs if WIDGET in out.get("data", ())]
            assert len(widgets) == len(pictures(cell)) == len(pictures(saved[cell.id])), cell.source
    assert solved >= 6


@pytest.mark.slow
def test_the_marked_cells_show_resnet_50_when_it_can_be_fetched(hub, tmp_path):
    cells = []
    for first, *rest in (cells_of(path, "code") for path in LESSONS):
        if marked := [cell for cell in rest if tagged(cell, "needs-network")]:
            cells += [new_code_cell(first.source), *(new_code_cell(cell.source) for cell in marked)]
    assert [len(pictures(cell)) for cell in execute(cells, tmp_path)] == [0, 1, 0, 1]
