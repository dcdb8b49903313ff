"""Names from other people's files stay plain text, wherever Python prints them."""

import json
import os
import sys

import numpy as np
import pytest

import workbench as wb
from workbench.runtime.table import Column, Table
from workbench.wording import printable

ODD = "\x1b[31m\x9b\r\x08\N{RIGHT-TO-LEFT OVERRIDE}\N{LEFT-TO-RIGHT ISOLATE}"
X = np.ones((1, 3, 8, 8), np.float32)


def classifier(name, weight=1):
    b = wb.Builder("net" + name)
    x = b.conv(b.input("x" + name, X.shape), np.full((3, 3, 1, 1), weight, np.float32), name="conv" + name)
    return b.build(b.reshape(b.global_average_pool(x), [1, 3]).named("y" + name))


def test_what_is_kept_and_what_is_not():
    for name in ("café 猫", "می\N{ZERO WIDTH NON-JOINER}رود", "👩\N{ZERO WIDTH JOINER}🔬"):
        assert printable(name) == name
    assert printable("a\nb\x1b[0m\N{RIGHT-TO-LEFT OVERRIDE}\udce9") == "a b�[0m��"


def test_nothing_that_is_printed_can_steer_the_terminal():
    model = classifier(ODD)
    pipeline = wb.Pipeline(model, labels=["cat" + ODD, "dog", "bird"], backends=["reference"])
    session = pipeline.session
    profile = session.profile(X, runs=1)
    printed = []
    outputs = session.run(X, after=wb.print_tensors(write=printed.append))
    things = [
        *(model, model.inputs, pipeline, session, session.plan, session.plan.steps, outputs, *printed),
        *(profile, profile.explain(), profile.report(), profile.by_node(), profile.by_type(), profile.sequence()),
        pipeline(np.zeros((8, 8, 3), np.uint8)),
        wb.diff(model, classifier("", 2), names=True),
        wb.compare(session, classifier(ODD, 2).compile(backends=["reference"]), X),
        wb.ModelError(f"node {ODD} is damaged"),
    ]
    for thing in things:
        assert not set(ODD) - set("[31m") & set(str(thing) + repr(thing)), type(thing)


def test_a_file_name_that_is_not_utf8_breaks_no_table(tmp_path):
    table = Table("Files", [Column("file", "File")], [{"file": "caf\udce9.png"}])
    assert str(table).encode().endswith("caf�.png".encode())
    table.to_csv(tmp_path / "ours.csv")
    table.to_pandas().to_csv(tmp_path / "pandas.csv", index=False)
    for name in ("ours.csv", "pandas.csv"):
        assert (tmp_path / name).read_text().split() == ["file", r"caf\udce9.png"]
    json.dumps(wb.show(table).get_state(), ensure_ascii=False, default=str).encode()


@pytest.mark.skipif(sys.platform != "linux", reason="other systems refuse such a name")
def test_a_model_in_such_a_file_can_be_profiled_drawn_and_saved(tmp_path):
    path = tmp_path / os.fsdecode(b"caf\xe9.onnx")
    classifier("").save(path)
    model = wb.load(path)
    assert model.name == "caf�"
    model.save(tmp_path / "again.onnx")
    wb.show(model).save(tmp_path / "graph.svg")
    model.compile(backends=["reference"]).profile(X, runs=1).save(tmp_path / "profile.txt")
