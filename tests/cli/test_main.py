import subprocess
import sys
import tomllib
from pathlib import Path

import pytest

from workbench.cli import app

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
