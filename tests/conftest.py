import os
import shutil
import signal
import sys
from pathlib import Path

import numpy as np
import pytest
from hypothesis import HealthCheck, settings

# The runtimes that serve as oracles report their use over the network unless told not to.
os.environ["ORT_DISABLE_TELEMETRY"] = os.environ["HF_HUB_DISABLE_TELEMETRY"] = "1"
sys.modules["openvino.tools.ovc"] = sys.modules["openvino_telemetry"] = None

settings.register_profile(
    "seeded", derandomize=True, database=None, deadline=None, max_examples=40, suppress_health_check=list(HealthCheck)
)
settings.load_profile("seeded")

# All their tests are slow, through their number, the kernels that they compile or the libraries that they import.
SLOW_FILES = (
    "browser",
    "browser/*",
    "cpu/test_*kernels.py",
    "cpu/test_quantized_models.py",
    "cuda",
    "cuda/*",
    "evaluation/test_cluster.py",
    "evaluation/test_metrics.py",
    "formats/export/test_forms.py",
    "formats/onnx/test_conformance.py",
    "formats/openvino/test_lowerings.py",
    "formats/tflite/test_operators.py",
    "lessons/test_exercises.py",
    "project/test_notebooks.py",
    "quantization/test_compare.py",
    "quantization/test_quantize.py",
)


def is_slow(path):
    return any(path.match(f"tests/{pattern}") for pattern in SLOW_FILES)


def pytest_ignore_collect(collection_path, config):
    """Importing those files would be a good part of a quick run."""
    return (config.option.markexpr == "not slow" and is_slow(collection_path)) or None


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    """Give each file's tests to one xdist worker, and all the browser's too, so that they share their fixtures."""
    for item in items:
        if is_slow(item.path) or "corpus" in item.fixturenames:
            item.add_marker(pytest.mark.slow)
        item.add_marker(pytest.mark.xdist_group("browser" if "browser" in item.fixturenames else item.module.__name__))


@pytest.hookimpl(wrapper=True)
def pytest_make_collect_report():
    return _fail_skip_in_ci((yield))


@pytest.hookimpl(wrapper=True, tryfirst=True)
def pytest_runtest_makereport(item):
    report = yield
    return report if item.get_closest_marker("hardware") or hasattr(report, "wasxfail") else _fail_skip_in_ci(report)


def _fail_skip_in_ci(report):
    if report.skipped and os.environ.get("CI"):
        report.outcome, report.longrepr = "failed", f"In CI only tests marked `hardware` may skip. {report.longrepr[2]}"
    return report


def missing(what):
    """Skip on a developer's machine; in CI, where everything is installed, fail."""
    (pytest.fail if os.environ.get("CI") else pytest.skip)(what)


@pytest.fixture(scope="session")
def corpus():
    """The folder of trained models and photos, which are other people's and so are not in this repository."""
    folder = os.environ.get("WORKBENCH_CORPUS")
    if not folder or not Path(folder, "models").is_dir():
        missing("WORKBENCH_CORPUS does not name the model corpus")
    return Path(folder)


@pytest.fixture(scope="session")
def chromium():
    path = shutil.which("chromium") or shutil.which("chromium-browser")
    if path is None:
        missing("Chromium is not on PATH")
    return path


@pytest.fixture(scope="session")
def hub():
    """Asked for by tests that download from huggingface.co."""
    from huggingface_hub import hf_hub_download

    try:
        hf_hub_download("microsoft/resnet-50", "config.json")
    except OSError as problem:
        missing(f"huggingface.co cannot be reached: {problem}")


@pytest.fixture(autouse=True)
def without_the_torch_extra(request, monkeypatch):
    """Only tests/pytorch may use it, so the other tests do the same whether or not it is installed."""
    if request.path.parent.name != "pytorch":
        monkeypatch.setitem(sys.modules, "onnxscript", None)


@pytest.fixture
def rng():
    return np.random.default_rng(0)


@pytest.fixture
def ctrl_c():
    """A process that a shell starts in the background ignores SIGINT."""
    before = signal.signal(signal.SIGINT, signal.default_int_handler)
    yield
    signal.signal(signal.SIGINT, before)
