"""Write docs/operators.md from the tables of lowerings and from what each backend says of an example of each operator.

python -m scripts.operator_page            # from the repository's root
python -m scripts.operator_page --check    # only say whether the page is current
"""

import sys
import textwrap
from collections import defaultdict
from importlib import import_module
from pathlib import Path

import onnx

from tests.formats.export.forms import EXAMPLES, graph_of
from workbench.backends import BACKENDS, backend_named
from workbench.formats import FORMATS
from workbench.passes import optimise

PAGE = Path(__file__).resolve().parent.parent / "docs" / "operators.md"
TITLES = {
    "mindspore": "MindSpore Lite",
    "onnx": "ONNX",
    "openvino": "OpenVINO IR",
    "paddle": "PaddlePaddle",
    "tensorflow": "TensorFlow",
    "tflite": "TFLite",
}
OPENING = """\
# Supported operators

`python -m scripts.operator_page` writes this page from the code, and a test fails when it is out of date.

A file's operators are *lowered* to a small set of ours, and each of ours runs on the first backend that takes it. A
model with other operators still loads and displays, and `compile` lists all that cannot run. To add one, see
[Extending](extending.md#an-operator).

## By format

These operators have a lowering. It may still refuse an attribute value, and then says which.
"""
LONG_TAIL = """\
The other operators of the standard, and the nodes that a lowering refuses, are offered to the `onnx` backend. It hands
them to the onnx package's Python evaluator, which is slow, and declines those that the evaluator lacks:"""
BY_BACKEND = """\
## By backend

These are our own operators. `reference` runs all of them, and all can be saved as ONNX. A star means that the backend
takes only some of the examples in `tests/formats/export/forms.py`. What it declines goes to the next backend, and the
plan gives the reason.
"""


def listed(names, starred=()):
    marked = (f"`{name}`" + "\\*" * (name in starred) for name in sorted(names, key=str.lower))
    return textwrap.fill(", ".join(marked), 120, break_on_hyphens=False)


def formats():
    for folder in sorted(FORMATS):
        if dialect := getattr(import_module(f"workbench.formats.{folder}"), "DIALECT", None):
            yield f"### {TITLES.get(folder, folder)} ({len(dialect.lowerings)})\n\n{listed(dialect.lowerings)}\n"
        if folder == "onnx":
            standard = {schema.name for schema in onnx.defs.get_all_schemas() if not schema.domain}
            yield f"{LONG_TAIL}\n\n{listed(standard - dialect.lowerings.keys())}\n"


def answers_of(backend_name):
    """For each operator, whether the backend takes each of its examples."""
    backend = backend_named(backend_name, threads=1)
    answers = defaultdict(list)
    for op, *operands in EXAMPLES:
        graph = optimise(graph_of(op, operands)[0])
        answers[op.name].append(all(backend.decline(node) is None for node in backend.prepare(graph).nodes))
    backend.close()
    return answers


def backends():
    left = answers_of("reference")
    assert all(map(all, left.values())), "the page says that `reference` runs every operator"
    # The onnx backend takes source nodes, not our operators.
    for backend in sorted(BACKENDS.keys() - {"onnx", "reference"}):
        taken = {name: answers for name, answers in answers_of(backend).items() if any(answers)}
        partly = {name for name, answers in taken.items() if not all(answers)}
        yield f"### `{backend}`\n\n{listed(taken, partly)}\n"
        left = {name: answers for name, answers in left.items() if name not in taken}
    yield f"### Only `reference`\n\n{listed(left)}\n"


def main(arguments):
    text = "\n".join([OPENING, *formats(), BY_BACKEND, *backends()])
    if arguments != ["--check"]:
        PAGE.write_text(text, encoding="utf-8")
    elif PAGE.read_text(encoding="utf-8") != text:
        sys.exit("docs/operators.md is out of date; run python -m scripts.operator_page")


if __name__ == "__main__":
    main(sys.argv[1:])
