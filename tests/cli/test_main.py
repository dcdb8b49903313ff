import io
import subprocess
import sys
import tomllib
from pathlib import Path

import pytest

import workbench as wb
from workbench.cli import app, main

ROOT = Path(__file__).parents[2]
COMMANDS = [each.name or each.callback.__name__ for each in app.registered_commands]


def test_the_module_prints_the_version_without_loading_numpy():
    command = [sys.executable, "-X", "importtime", "-m", "workbench", "--version"]
    done = subprocess.run(command, capture_output=True, text=True, check=True)
    version = tomllib.loads((ROOT / "pyproject.toml").read_text("utf-8"))["project"]["version"]
    assert done.stdout == f"nn-workbench {version}\n"
    imported = {line.rpartition("|")[2].strip() for line in done.stderr.splitlines()}
    assert "typer" in imported
    assert imported.isdisjoint({"numpy", "numba", "onnx", "matplotlib", "jupyterlab"})


@pytest.mark.parametrize("name", COMMANDS)
def test_each_command_has_help(command, name):
    done = command(name, "--help")
    assert done.status == 0
    assert f"workbench {name}" in done.out


def test_an_error_is_a_message_and_a_status(command):
    done = command("info", "[/bold]:smile:.onnx")
    assert (done.status, done.out) == (1, "")
    assert done.err.startswith("error: '[/bold]:smile:.onnx' does not exist")
    assert done.err.count("\n") == 1


def test_a_mistyped_command_has_another_status(command):
    done = command("[/walk]")
    assert done.status == 2
    assert "[/walk]" in done.err


def test_a_name_that_the_outputs_encoding_lacks_is_escaped(tmp_path, monkeypatch):
    """A pipe has this encoding on Windows in western Europe and America."""
    b = wb.Builder()
    b.build(b.relu(b.input("é猫", [1]))).save(tmp_path / "m.onnx")
    monkeypatch.setattr(sys, "stdout", io.TextIOWrapper(pipe := io.BytesIO(), "cp1252"))
    with pytest.raises(SystemExit) as ended:
        main(["info", str(tmp_path / "m.onnx")])
    assert ended.value.code == 0 and b"\xe9\\u732b" in pipe.getvalue()
