import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

TESTS = """
import pytest

def test_in_the_body(): pytest.skip("no corpus")

@pytest.mark.skipif(True, reason="no browser")
def test_by_a_marker(): pass

@pytest.mark.hardware
def test_a_device(): pytest.skip("no GPU")
"""


@pytest.mark.slow
@pytest.mark.parametrize(("ci", "summary"), [("", "4 skipped"), ("true", "1 failed, 1 skipped, 2 errors")])
def test_in_ci_only_tests_of_hardware_may_skip(tmp_path, ci, summary):
    shutil.copy(Path(__file__).parents[1] / "conftest.py", tmp_path)
    (tmp_path / "test_some.py").write_text(TESTS)
    (tmp_path / "test_whole.py").write_text("import pytest\npytest.importorskip('an_absent_module')")
    command = [sys.executable, "-m", "pytest", "-o", "markers=hardware", "--continue-on-collection-errors"]
    done = subprocess.run(command, cwd=tmp_path, env=os.environ | {"CI": ci}, capture_output=True, text=True)
    assert f" {summary} in " in done.stdout.splitlines()[-1], done.stdout
