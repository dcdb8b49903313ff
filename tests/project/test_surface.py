"""The public surface is what docs/api.md and `workbench --help` list, and surface.txt pins it.

A line may be added to that file, but not changed or removed. To rewrite it: python -m tests.project.test_surface
"""

import inspect
import re
from pathlib import Path
from pkgutil import resolve_name

import typer.main

import workbench as wb
from workbench.cli import app
from workbench.widgets.show import WIDGETS

PINNED = Path(__file__).with_name("surface.txt")
PAGE = (Path(__file__).parents[2] / "docs" / "api.md").read_text("utf-8")
# By class, under workbench. Those of the builder and of the predictions have pages of their own.
MEMBERS = {
    "model:Model": "inputs outputs name metadata source compile save",
    "tensors.types:TensorInfo": "name alias shape dtype layout quant",
    "runtime.session:Session": "run trace gradients profile plan bind buffer backends runtime threads close",
    "runtime.plan:Plan": "steps arena_bytes fates",
    "backends.base:Step": "name backend kernel precision layout macs reads writes origin notes",
    "runtime.call:Call": "run profile",
    "runtime.buffers:SessionBuffer": "map",
    "vision.pipeline:Pipeline": "model session task head labels preprocessing preprocess run decode edit save"
    " explain occlusion stream",
    "runtime.profile:Profile": "events plan run_ns counters explain by_node by_type by_module sequence report save"
    " load",
    "runtime.table:Table": "rows total column to_csv to_pandas",
    "analysis.benchmark.measure:Benchmark": "run_ns min_ns median_ns p90_ns max_ns mean_ns prepare_ns first_ns"
    " arena_bytes peak_bytes outputs profile accuracy to_dict",
    "analysis.compare.comparison:Comparison": "error outputs layers first ranked verdict table advise keep_in_float",
    "analysis.compare.advice:Advice": "nodes model error error_before met culprit run_ns quantized_ns float_ns",
    "analysis.evaluation:Evaluation": "figures classes confusion problems notes mistakes disagreements rows to_pandas"
    " load",
    "authoring.diff:Diff": "equal message differences",
    "widgets.base:Widget": "selected save draw",
}
OTHER_MEMBERS = {
    "authoring.builder:Builder": "input constant op quantize dequantize build "
    + " ".join(name for name in vars(wb.Builder) if not name.startswith("_")),
    "authoring.tensor:Tensor": "name shape dtype quant named",
    "runtime.recorder:Event": "name kind run lane parent step start_ns duration_ns off_core_ns",
    "vision:Prediction": "image tensor preprocessing outputs values labels notes received feeds head evidence heat"
    " frame annotated",
    "vision.frames.frame:Frame": "item path number time duration",
    "vision.frames.stream:Stream": "problems close",
    "vision:Classification": "of best top scores heat multi_label",
    "vision:Detections": "of boxes with_thresholds",
    "vision.results:Box": "class_index label score corners mask points point_scores angle outline",
    "vision:Depth": "of map",
    "vision:Embedding": "of vector patches",
    "vision:Segmentation": "of classes shares",
    "vision:Keypoints": "of points scores edges",
    "vision:Picture": "of result before",
    "vision:Text": "of text score characters",
    "vision:Custom": "value",
}
MADE_BY_USERS = ("Builder", "Pipeline", "vision.Preprocessing")


def names():
    for name in wb.__all__:
        thing = getattr(wb, name)
        yield name, thing
        if inspect.ismodule(thing):
            yield from ((f"{name}.{inner}", getattr(thing, inner)) for inner in thing.__all__)


def members():
    """A plain attribute comes as None, once it is seen that the class sets it."""
    for path, listed in (MEMBERS | OTHER_MEMBERS).items():
        owner = resolve_name(f"workbench.{path}")
        for name in listed.split():
            found = inspect.getattr_static(owner, name, None)
            if found is None:
                source = "".join(inspect.getsource(kind) for kind in owner.__mro__ if "workbench" in kind.__module__)
                assert re.search(rf"^    {name}:|self\.{name}\b.* = ", source, re.MULTILINE), f"{path}.{name}"
            is_code = hasattr(found, "__get__") and not inspect.ismemberdescriptor(found) and name != "selected"
            yield f"{owner.__name__}.{name}", getattr(owner, name) if is_code else None


def parameters(function, skipped=0):
    """Without annotations, whose spelling differs between versions of Python and NumPy."""
    signature = inspect.signature(function)
    plain = [each.replace(annotation=each.empty) for each in signature.parameters.values() if each.name != "self"]
    return str(inspect.Signature(plain[skipped:]))


def surface():
    for name, thing in (*names(), *members()):
        is_called = inspect.isfunction(thing) or inspect.ismethod(thing) or name in MADE_BY_USERS
        yield name + (parameters(thing) if is_called else "")
    yield from (f"extend.simd.{name}" for name in wb.extend.simd.__all__)
    for kind, maker in WIDGETS.values():
        yield f"show of {kind}: {parameters(resolve_name(f'workbench.widgets.{maker}'), skipped=1)}"
    for name, command in typer.main.get_command(app).commands.items():
        for each in command.params:
            yield f"workbench {name} {' '.join(each.opts) if each.opts[0].startswith('-') else each.metavar}"


def test_it_is_as_pinned():
    assert sorted(surface()) == PINNED.read_text("utf-8").splitlines()


def test_every_name_has_a_docstring_of_its_own():
    def has_one(thing):
        made_up = inspect.isclass(thing) and (thing.__doc__ or "").startswith(f"{thing.__name__}(")  # by dataclass
        return thing.__doc__ and not made_up

    assert [name for name, thing in (*names(), *members()) if thing is not None and not has_one(thing)] == []


def test_the_api_page_has_every_name():
    words = set(re.findall(r"\w+", " ".join(re.findall(r"`([^`\n]+)`", PAGE))))
    wanted = {name.rpartition(".")[2] for name, _ in names()} | set(" ".join(MEMBERS.values()).split())
    assert wanted - words == set()


if __name__ == "__main__":
    PINNED.write_text("\n".join(sorted(surface())) + "\n", "utf-8")
