"""binder/, short of building an image, which needs a Docker engine."""

import asyncio
import json
import os
import secrets
import shutil
import socket
import subprocess
import sys
import time
from pathlib import Path
from tempfile import TemporaryDirectory
from urllib.request import urlopen

import pytest
import rattler
import yaml

from tests.systems import needs_linux

pytestmark = [pytest.mark.slow, needs_linux("what Binder runs on")]

ROOT = Path(__file__).parents[2]
TOUR = "notebooks/01-tour.ipynb"
NOBODY = 65534


def test_repo2docker_installs_our_environment_and_runs_our_scripts():
    command = [sys.executable, "-m", "repo2docker", "--no-build", "--user-name=ada", "--user-id=1000", ROOT]
    dockerfile = subprocess.run(command, capture_output=True, text=True, check=True).stdout
    steps = ['--file "binder/environment.yml"', "RUN ./binder/postBuild", 'R2D_ENTRYPOINT="${REPO_DIR}/binder/start"']
    places = [dockerfile.index(step) for step in steps]
    assert places == sorted(places)
    assert dockerfile[: places[1]].rpartition("\nUSER ")[2].startswith("${NB_USER}")


async def create_environment(prefix, cache):
    """Install binder/environment.yml, with the conda project's library, so that no conda need be on PATH."""
    wanted = yaml.safe_load((ROOT / "binder" / "environment.yml").read_text())
    machine = rattler.VirtualPackage.detect()
    packages = await rattler.solve(wanted["channels"], wanted["dependencies"], virtual_packages=machine)
    await rattler.install(packages, prefix, cache_dir=cache, show_progress=False)


class Image:
    """What repo2docker would leave: the repository as a user's home, and a conda environment."""

    def __init__(self, folder):
        self.home, self.prefix = folder / "home", folder / "environment"
        self.home.mkdir()
        # Of the lessons, the first fetches a model and the eighth writes files. The others would only add a minute.
        left_out = shutil.ignore_patterns("__pycache__", "practice", "0[2-79]-*.ipynb", "10-*.ipynb")
        for name in "binder", "notebooks", "workbench":
            shutil.copytree(ROOT / name, self.home / name, ignore=left_out)
        for name in "pyproject.toml", "README.md", "LICENSE":
            shutil.copy(ROOT / name, self.home)
        asyncio.run(create_environment(self.prefix, folder / "packages"))
        self.user = {"user": NOBODY, "group": NOBODY, "extra_groups": []} if os.geteuid() == 0 else {}
        for path in [folder, *folder.rglob("*")] if self.user else ():
            os.chown(path, NOBODY, NOBODY, follow_symlinks=False)
        # How to reach the package indexes is kept; all that leads to this checkout, or to our own caches, is not.
        ours = ("PYTHON", "NUMBA_", "XDG_", "JUPYTER", "IPYTHON", "CONDA_", "MAMBA_", "MPL", "VIRTUAL_ENV", "HF_HOME")
        self.environment = {name: value for name, value in os.environ.items() if not name.startswith(ours)}
        self.environment.pop("HF_HUB_CACHE", None)
        self.environment |= {"HOME": str(self.home), "PATH": f"{self.prefix}/bin:/usr/bin:/bin", "TMPDIR": str(folder)}

    def start(self, *command, **options):
        return subprocess.Popen(command, cwd=self.home, env=self.environment, text=True, **self.user, **options)

    def run(self, *command):
        process = self.start(*command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT)
        printed, _ = process.communicate()
        assert process.returncode == 0, printed[-4000:]
        return printed

    def kernels(self):
        return sorted(self.home.glob(".cache/nn-workbench/kernels-*/*"))


@pytest.fixture(scope="module")
def image(hub):
    with TemporaryDirectory() as folder:  # pytest's own folders are closed to other users
        image = Image(Path(folder))
        image.run("binder/postBuild")
        image.environment["HF_HUB_OFFLINE"] = "1"
        yield image


def test_it_is_built_by_an_ordinary_user_from_the_repositorys_source(image):
    printed = image.run("python", "-I", "-c", "import os, workbench; print(os.geteuid() != 0, workbench.__file__)")
    assert printed == f"True {image.home}/workbench/__init__.py\n"
    assert not (image.home / "notebooks" / "practice").exists()


def test_at_launch_the_tour_has_its_model_and_compiles_nothing(image):
    before, core = image.kernels(), str(min(os.sched_getaffinity(0)))
    assert len(before) > 10
    image.run("taskset", "--cpu-list", core, "binder/start", "jupyter", "execute", "--output=ran", TOUR)
    assert image.kernels() == before
    assert "out of reach" not in (image.home / "notebooks" / "ran.ipynb").read_text("utf-8")


@pytest.mark.hardware
def test_the_kernels_are_for_any_processor_with_avx2(image):
    if "avx2" not in Path("/proc/cpuinfo").read_text():
        pytest.skip("this processor has no AVX2")
    code = "from workbench.backends.cpu import isa; print(isa.CPU_NAME, isa.LANES)"
    assert image.run("binder/start", "python", "-c", code).endswith("haswell 8\n")


def test_the_server_opens_on_the_tour_and_has_the_explorer_page(image):
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port, token = probe.getsockname()[1], secrets.token_hex()

    def get(path):
        with urlopen(f"http://127.0.0.1:{port}/{path}?token={token}", timeout=120) as answer:
            return answer.read().decode()

    options = ["--ip=127.0.0.1", f"--port={port}", "--ServerApp.port_retries=0", f"--IdentityProvider.token={token}"]
    log = image.prefix.with_name("server.log")
    with log.open("w") as output:
        server = image.start("binder/start", "jupyter", "lab", "--no-browser", *options, stdout=output, stderr=output)
    try:
        deadline = time.monotonic() + 120
        while f":{port}/lab" not in log.read_text():
            assert server.poll() is None and time.monotonic() < deadline, log.read_text()
            time.sleep(0.2)
        workspace = json.loads(get("lab/api/workspaces/default"))["data"]
        assert workspace[workspace["layout-restorer:data"]["main"]["current"]]["data"]["path"] == TOUR
        schema = json.loads(get("lab/api/settings/@jupyterlab/notebook-extension:tracker"))["schema"]
        assert schema["properties"]["kernelShutdown"]["default"] is True
        page = get("voila/render/notebooks/explorer.ipynb")
        assert "application/vnd.jupyter.widget-view+json" in page and "wb.explore" not in page
    finally:
        server.terminate()
        server.wait(60)
