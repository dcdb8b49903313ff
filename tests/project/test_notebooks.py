import json
from pathlib import Path

import nbformat
import pytest
from nbclient import NotebookClient

ROOT = Path(__file__).parents[2]
TOUR = ROOT / "notebooks" / "01-tour.ipynb"
NOTEBOOKS = sorted((ROOT / "notebooks").glob("*.ipynb"))
WIDGET = "application/vnd.jupyter.widget-view+json"
each_notebook = pytest.mark.parametrize("path", NOTEBOOKS, ids=lambda path: path.stem)


def code_cells(path):
    return [cell for cell in nbformat.read(path, as_version=4).cells if cell.cell_type == "code"]


def needs_network(cell):
    return "needs-network" in cell.metadata.get("tags", ())


def execute(cells, folder):
    notebook = nbformat.v4.new_notebook(cells=cells)
    resources = {"metadata": {"path": str(folder)}}
    return NotebookClient(notebook, timeout=300, store_widget_state=False, resources=resources).execute().cells


def pictures(cell):
    return [out.data for out in cell.outputs if {"image/png", "image/jpeg"} & set(out.get("data", ()))]


@each_notebook
def test_the_saved_form_is_small_and_shows_pictures_without_a_kernel(path):
    text = path.read_text("utf-8")
    assert len(text) < 1_000_000
    assert "application/vnd.jupyter.widget" not in text, "run `make notebooks`"
    cells = code_cells(path)
    assert [cell.execution_count for cell in cells] == list(range(1, len(cells) + 1)), "run `make notebooks`"
    assert any(map(pictures, cells))


@pytest.mark.slow
@each_notebook
def test_it_runs_offline(path, tmp_path, monkeypatch):
    monkeypatch.setenv("HF_HUB_OFFLINE", "1")
    monkeypatch.setenv("HF_HUB_CACHE", str(tmp_path / "empty"))
    for saved, ran in zip(code_cells(path), execute(code_cells(path), tmp_path), strict=True):
        printed = {out.name: out.text for out in ran.outputs if out.output_type == "stream"}
        assert "stderr" not in printed
        if needs_network(ran):
            assert "out of reach" in printed["stdout"]
        else:
            assert [WIDGET in data for data in pictures(ran)] == [True] * len(pictures(saved)), ran.source


@pytest.mark.slow
def test_the_tour_shows_resnet_50_when_it_can_be_fetched(hub, tmp_path):
    first, *rest = code_cells(TOUR)
    _, fetching = execute([first, *filter(needs_network, rest)], tmp_path)
    assert len(pictures(fetching)) == 1


def test_binder_starts_on_the_tour():
    workspace = json.loads((ROOT / "binder" / "workspace.json").read_text("utf-8"))["data"]
    current = workspace["layout-restorer:data"]["main"]["current"]
    assert ROOT / workspace[current]["data"]["path"] == TOUR
