import re
import subprocess
import sys
from pathlib import Path

ROOT = Path(__file__).parents[2]


def test_the_authoring_page_runs(tmp_path):
    blocks = re.findall(r"```python\n(.*?)```", (ROOT / "docs" / "authoring.md").read_text(encoding="utf-8"), re.DOTALL)
    assert len(blocks) >= 7
    done = subprocess.run([sys.executable, "-c", "\n".join(blocks)], cwd=tmp_path, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    assert "node 'stem' (Conv): padding is ((1, 1), (1, 1)) in the first model" in done.stdout


def test_the_operator_page_is_current():
    # In a process of its own, which no test has registered an operator in.
    command = [sys.executable, "-m", "scripts.operator_page", "--check"]
    done = subprocess.run(command, cwd=ROOT, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
