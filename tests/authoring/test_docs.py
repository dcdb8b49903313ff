import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]


@pytest.mark.slow
def test_the_operator_page_is_current():
    # In a process of its own, which no test has registered an operator in.
    command = [sys.executable, "-m", "scripts.operator_page", "--check"]
    done = subprocess.run(command, cwd=ROOT, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
