"""No import shows a call such as `model.compile()`, so import-linter alone cannot keep views from running models."""

import ast
from pathlib import Path

import workbench.views

METHODS = {"compile", "run", "trace", "preprocess"}
CLASSES = {"Session", "Pipeline"}


def runs_a_model(node):
    match node:
        case ast.Attribute(attr="session"):
            return True
        case ast.Call(func=ast.Attribute(value=owner, attr=name)):
            return name in METHODS and ast.unparse(owner) != "re"
        case ast.Call(func=ast.Name(id=name)):
            return name in CLASSES
    return False


def offending_lines(text):
    return [node.lineno for node in ast.walk(ast.parse(text)) if runs_a_model(node)]


def test_no_view_compiles_or_runs_a_model():
    assert offending_lines("re.compile('a')\nmodel.compile()\nPipeline(model)\npipeline.session") == [2, 3, 4]
    paths = list(Path(workbench.views.__file__).parent.rglob("*.py"))
    assert paths
    assert [f"{path}:{line}" for path in paths for line in offending_lines(path.read_text("utf-8"))] == []
