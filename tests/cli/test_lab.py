from pathlib import Path

import pytest

TOUR = Path(__file__).parents[2] / "notebooks" / "01-tour.ipynb"


def test_notebooks_are_copied_and_edits_are_kept(command):
    assert "Copied 01-tour.ipynb" in command("lab", "--copy-only").out
    copy = Path("workbench-notebooks", TOUR.name)
    assert copy.read_bytes() == TOUR.read_bytes()
    copy.write_text("my edits")
    assert "Kept your 01-tour.ipynb" in command("lab", "--copy-only").out
    assert copy.read_text() == "my edits"


def test_the_folder_can_be_named(command):
    assert command("lab", "cours/été [1]", "--copy-only").status == 0
    assert Path("cours/été [1]", TOUR.name).is_file()


def test_a_file_in_the_folders_place_is_explained(command):
    Path("notes").write_text("mine")
    done = command("lab", "notes", "--copy-only")
    assert done.status == 1
    assert "it is a file; name another folder" in done.err


@pytest.mark.slow
def test_jupyterlab_is_started_on_the_tour_with_the_users_options(command, monkeypatch):
    started = []
    monkeypatch.setattr("jupyterlab.labapp.LabApp.launch_instance", started.extend)
    assert command("lab", "--", "--port=8900").status == 0
    assert f"--ServerApp.root_dir={Path('workbench-notebooks').absolute()}" in started
    assert "--LabApp.default_url=/lab/tree/01-tour.ipynb" in started
    assert started[-1] == "--port=8900"
