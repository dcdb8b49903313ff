import json
from pathlib import Path

import pytest

import workbench as wb
from tests.formats.recorded import assert_gives_recorded_outputs, unpack, write

CASES = unpack(Path(__file__).with_name("recorded.tar.xz"))


@pytest.mark.parametrize("case", [case for case in CASES if not case.startswith("unsupported/")])
def test_gives_what_paddle_gave(case, tmp_path):
    assert_gives_recorded_outputs(wb.load(write(CASES[case], tmp_path)), CASES[case])


def test_the_dropout_state_that_jit_save_declares_is_not_among_the_weights(tmp_path):
    files = dict(CASES["lstm/json"])
    root = json.loads(files["model.json"])
    operators = root["program"]["regions"][0]["blocks"][0]["ops"]
    state = {"%": 999, "TT": {"#": "0.t_dtensor", "D": [{"#": "0.t_ui8"}, [], "NCHW", [], 0]}}
    operators.insert(0, {"#": "p", "A": [0, 1, 1, "dropout_state__non_persistable"], "O": state, "OA": [0, 1, 0]})
    next(operator for operator in operators if operator["#"] == "1.rnn")["I"][4]["%"] = 999
    files["model.json"] = json.dumps(root).encode()
    assert_gives_recorded_outputs(wb.load(write(files, tmp_path)), files)
