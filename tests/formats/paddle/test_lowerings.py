from pathlib import Path

import pytest

import workbench as wb
from tests.formats.recorded import assert_gives_recorded_outputs, unpack, write

CASES = unpack(Path(__file__).with_name("recorded.tar.xz"))


@pytest.mark.parametrize("case", [case for case in CASES if not case.startswith("unsupported/")])
def test_gives_what_paddle_gave(case, tmp_path):
    assert_gives_recorded_outputs(wb.load(write(CASES[case], tmp_path)), CASES[case])
