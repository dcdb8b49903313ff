"""The package as users get it: installed apart from the checkout. Only the README's example may use the network."""

import os
import shutil
import socket
import subprocess
import sys
from functools import partial
from pathlib import Path

import pytest

from tests.project.test_docs import BLOCK, TEXTS

pytestmark = pytest.mark.slow

ROOT = Path(__file__).parents[2]
REFUSED = 77
# Python imports this at start. It ends the process, since an exception might be caught and go unnoticed.
SITECUSTOMIZE = f"""
import os, sys
NETWORK = ("socket.connect", "socket.sendto", "socket.getaddrinfo", "socket.gethostbyname")
sys.addaudithook(lambda event, _: event in NETWORK and os._exit({REFUSED}))
"""


def pip(command, *arguments):
    """With the dependencies and the build backend that are already here, which takes seconds."""
    options = ["--quiet", "--disable-pip-version-check", "--no-deps", "--no-index", "--no-build-isolation"]
    done = subprocess.run([sys.executable, "-m", "pip", command, *options, *arguments], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr


@pytest.fixture(scope="module", params=["wheel", "git"])
def site(request, tmp_path_factory):
    """A folder in which the package is installed."""
    folder = tmp_path_factory.mktemp(request.param)
    if request.param == "wheel":
        pip("wheel", "--wheel-dir", folder, ROOT)
        (source,) = folder.glob("*.whl")
    elif shutil.which("git") and (ROOT / ".git").exists():
        source = f"git+{ROOT.as_uri()}"
    else:
        pytest.skip("this is not a git checkout, or git is not installed")
    pip("install", "--no-compile", "--target", folder / "site", source)
    return folder / "site"


def run(*command, folder, packages, status=0):
    environment = os.environ | {"PYTHONPATH": os.pathsep.join(map(str, packages))}
    done = subprocess.run(command, cwd=folder, env=environment, capture_output=True, text=True, timeout=300)
    assert done.returncode == status, done.stderr
    return done.stdout


@pytest.fixture
def offline(site, tmp_path):
    guard = tmp_path / "guard"
    guard.mkdir()
    (guard / "sitecustomize.py").write_text(SITECUSTOMIZE)
    return partial(run, folder=tmp_path, packages=[site, guard])


def test_the_network_is_really_refused(offline):
    with socket.create_server(("127.0.0.1", 0)) as server:
        offline(sys.executable, "-c", f"import socket; socket.socket().connect({server.getsockname()})", status=REFUSED)


def test_a_sample_runs_on_our_kernels_and_shows(site, offline, tmp_path):
    script = """
import workbench as wb
pipeline = wb.Pipeline(wb.samples.digit_classifier(), backends=["cpu"])
prediction = pipeline(wb.samples.digits().images[7])
wb.show(pipeline.model).save("graph.svg")
print(prediction.best.label, wb.__file__)
"""
    assert offline(sys.executable, "-c", script) == f"7 {site / 'workbench' / '__init__.py'}\n"
    assert "Conv" in (tmp_path / "graph.svg").read_text("utf-8")


@pytest.mark.usefixtures("hub")
def test_the_readmes_example_runs(site, tmp_path):
    example = next(code for language, code in BLOCK.findall(TEXTS["README.md"]) if language == "python")
    printed = run(sys.executable, "-c", f"{example}print(wb.__file__)", folder=tmp_path, packages=[site])
    assert "Conv" in printed and printed.endswith(f"{site / 'workbench' / '__init__.py'}\n")


def test_the_command_has_its_samples_and_notebooks(site, offline, tmp_path):
    assert offline(site / "bin" / "workbench", "run", "sample:digit_classifier").startswith("3 ")
    offline(site / "bin" / "workbench", "lab", "mine", "--copy-only")
    assert (tmp_path / "mine/01-tour.ipynb").read_bytes() == (site / "workbench/notebooks/01-tour.ipynb").read_bytes()


def test_nothing_else_is_installed_beside_the_package(site):
    installed = {path.name.partition("-")[0] for path in site.iterdir()}
    assert installed == {"bin", "nn_workbench", "workbench"}
    assert (site / "workbench" / "py.typed").exists()
