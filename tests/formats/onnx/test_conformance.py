"""The onnx package's node cases, and the corpus's edge cases.

passing.txt lists the node cases that must pass, and only grows. Those marked `onnx` may use that backend. Any other
case passes or is refused. To bring the list up to date: python -m tests.formats.onnx.test_conformance
"""

import json
import warnings
from pathlib import Path

import numpy as np
import onnx
import pytest
from onnx import numpy_helper

import workbench as wb
from tests.formats.onnx.oracle import assert_same

PASSING = Path(__file__).with_name("passing.txt")
RANDOM = ("bernoulli", "random", "training_dropout")

# A 16-bit case's answer was rounded at each node, and ours only at the end: two units in the last place.
HALF_RTOL = {"float16": 2**-8, "bfloat16": 2**-6}


def array(value):
    return numpy_helper.to_array(value) if isinstance(value, onnx.TensorProto) else np.asarray(value)


def run_case(source, data_sets, rtol, atol, backends=None):
    """The backends that gave the right answer."""
    model = wb.load(source)
    session = model.compile(backends=backends, threads=1)
    for inputs, outputs in data_sets:
        got = session.run({info.name: array(x) for info, x in zip(model.inputs, inputs, strict=True)})
        for ours, theirs in zip(got, map(array, outputs), strict=True):
            assert_same([np.asarray(ours)], [theirs], max(rtol, HALF_RTOL.get(theirs.dtype.name, 0)), atol)
    return {step.backend for step in session.plan.steps}


def node_results():
    """For each case: "" if it passes, "onnx" if it does so with that backend, "refused", or what went wrong."""
    from onnx.backend.test.loader import load_model_tests

    with warnings.catch_warnings(action="ignore"):  # the cases overflow on purpose
        for case in load_model_tests(kind="node"):
            ends = [*case.model.graph.input, *case.model.graph.output]
            if any(word in case.name for word in RANDOM) or not all(end.type.HasField("tensor_type") for end in ends):
                continue
            try:
                used = run_case(case.model.SerializeToString(), case.data_sets, case.rtol, max(case.atol, 1e-5))
                yield case.name, "onnx" if "onnx" in used else ""
            except wb.UnsupportedError:
                yield case.name, "refused"
            except Exception as problem:
                yield case.name, repr(problem)


@pytest.mark.slow
def test_node_cases_pass_or_are_refused():
    listed = dict(line.partition(" ")[::2] for line in PASSING.read_text().splitlines())
    results = dict(node_results())
    assert listed.keys() <= results.keys()
    allowed = {name: ("", listed[name]) if name in listed else ("", "onnx", "refused") for name in results}
    assert {name: result for name, result in results.items() if result not in allowed[name]} == {}


@pytest.mark.parametrize("backends", [None, ["reference"]], ids=["default", "reference"])
def test_edge_cases(corpus, backends):
    folder = corpus / "edge-cases"
    cases = json.loads((folder / "manifest.json").read_text())["cases"]
    assert cases

    def tensors(data_set, side):
        return [onnx.load_tensor(data_set / f"{side}_{i}.pb") for i, _ in enumerate(data_set.glob(f"{side}_*.pb"))]

    for name, about in cases.items():
        data = [(tensors(each, "input"), tensors(each, "output")) for each in (folder / name).glob("test_data_set_*")]
        assert len(data) == about["data_sets"], name
        try:
            assert "onnx" not in run_case(folder / name / "model.onnx", data, about["rtol"], about["atol"], backends)
        except Exception as problem:
            problem.add_note(f"in edge case {name}")
            raise


if __name__ == "__main__":
    passed = sorted(f"{name} {result}".strip() for name, result in node_results() if result in ("", "onnx"))
    PASSING.write_text("\n".join(passed) + "\n")
