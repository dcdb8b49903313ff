"""`workbench info`: what is in a model. The figures are those of the graph view's side panel."""

from collections import defaultdict
from collections.abc import Iterable
from typing import TYPE_CHECKING

from workbench.cli.arguments import ModelName, Shapes, Weights, load_model, parse_shapes
from workbench.cli.terminal import say, section
from workbench.wording import some

if TYPE_CHECKING:
    from workbench.model import Model
    from workbench.tensors.types import TensorInfo
    from workbench.views.graph.panel import Row


def info(name: ModelName, shapes: Shapes = None, weights: Weights = None) -> None:
    """Describe a model: its inputs, outputs, size and operators, and what of it cannot run."""
    from workbench.views.graph.subjects import ModelSubject

    model = load_model(name, weights)
    subject = ModelSubject(model, parse_shapes(shapes, model) if shapes else None)
    panel = subject.panel(None, None).sections
    rows = {title: [(row.label, row.value) for row in each] for title, each in panel.items()}
    size = dict(rows["Size"])
    say(f"{model.name}: {model.source.format}", "bold")
    if (signature := model.source.signature).others:
        say(f"This is signature {signature.key!r}. Add #KEY to the file's name to open {some(signature.others, 12)}.")
    section("Inputs", map(_end, model.inputs))
    section("Outputs", map(_end, model.outputs))
    section("Size", (size | {"MACs": _macs(size.get("MACs", "0"), model, subject.written.model)}).items())
    section("Operators", rows.get("Operators", ()))
    section("Properties", rows.get("Properties", ()))
    section("Cannot run", _problems(panel.get("Cannot run", ())), "bold red")


def _end(info: "TensorInfo") -> tuple[str, str]:
    from workbench.tensors.types import describe

    name = f"{info.alias} ({info.name})" if info.alias else info.name
    return name, "  ".join(map(str, filter(None, [describe(info.dtype, info.shape), info.layout, info.quant])))


def _macs(count: str, model: "Model", sized: "Model") -> str:
    """The count, with the input sizes that it holds for."""
    from workbench.views.text import format_shape

    if any(info.shape is None or None in info.shape for info in sized.inputs):
        return "unknown while input sizes are open; give them with --shape"
    chosen = [new for old, new in zip(model.inputs, sized.inputs, strict=True) if old.shape != new.shape]
    return " ".join([count, *(f"with {info.name} at {format_shape(info.shape)}" for info in chosen)])


def _problems(rows: Iterable["Row"]) -> list[tuple[str, str]]:
    """One line for all the nodes of an operator that have the same trouble."""
    nodes = defaultdict(list)
    for row in rows:
        nodes[row.label, row.value].append(row.node or "")
    return [(operator, f"{reason} ({some(names)})") for (operator, reason), names in nodes.items()]
