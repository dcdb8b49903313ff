"""The stages between a model's file and its plan, each as a graph before and a graph after."""

from collections import Counter
from collections.abc import Callable, Hashable, Mapping, Sequence
from dataclasses import dataclass

from workbench.graph.graph import Graph, Node, Value
from workbench.model import Model
from workbench.passes import PASSES
from workbench.passes.specialise import specialise
from workbench.views.graph.blocks import gather
from workbench.views.graph.colouring import Categories
from workbench.views.graph.diagram import Block, Box
from workbench.views.graph.executed import executed
from workbench.views.graph.families import family_of
from workbench.views.graph.panel import Panel, Row, tidy
from workbench.views.graph.subjects import Colouring, ModelSubject, known_name
from workbench.views.graph.written import Written, constant_lines
from workbench.views.text import format_shape
from workbench.wording import plural

# What each stage does, for a reader who has not seen its code.
ABOUT = {
    "lower": "Spell the file's operators in a small set of our own, whatever the format.",
    "specialise": "Fill in the input's sizes, and work out whatever follows from them alone.",
    "fix_sizes_in_loops": "If a loop's turns can be counted ahead, fix the sizes that are the same in all of them.",
    "join_after_loops": "If a loop grows a tensor by a piece in each turn, join all the pieces once, after it.",
    "widen_floats": "If the model computes with 16-bit floats, compute with 32-bit ones instead.",
    "simplify": "Drop nodes that do nothing, and spell a batch normalisation as a Mul and an Add.",
    "cancel_transposes": "Move each Transpose down the graph until it meets one that undoes it, and drop both.",
    "use_integers": "If the model is quantized to 8 bits, let its layers compute with those integers.",
    "use_dynamic_integers": "If the model quantizes its tensors while it runs, multiply those as integers too.",
    "recognise_functions": "Where several nodes spell out one known function, put one node in their place.",
    "fold_into_weights": "Move a Mul or an Add of whole channels, or a padding, into the convolution beside it.",
    "plan": "Choose the kernels, and join neighbouring nodes into one step where that saves trips to memory.",
}


@dataclass(frozen=True)
class Side:
    """A graph in one of its forms. `nodes` has our own node behind each box, if it is in our operators."""

    boxes: list[Box]
    unit: str
    count: int
    operators: Counter[str]
    panel: Callable[[Box], Panel]
    nodes: Mapping[Box, Node]


class Stage:
    """A subject for the graph view. Between two graphs of our own operators, what differs is marked."""

    forms: Sequence[str] = ("written",)

    def __init__(self, model: Model, name: str, about: str, before: Side, after: Side) -> None:
        self.model = model
        self.name = name
        self.about = about
        self.before = before
        self.after = after
        self.changes = _changes(before.nodes, after.nodes) if before.nodes and after.nodes else {}
        self.colours = ["change", "type"] if self.changes else ["type"]

    @property
    def is_idle(self) -> bool:
        before, after = ([box.shape for box in side.boxes] for side in (self.before, self.after))
        return self.before.unit == self.after.unit and not self.changes and before == after

    @property
    def outcome(self) -> str:
        before, after = (plural(side.count, side.unit) for side in (self.before, self.after))
        if self.is_idle:
            return f"Nothing to do in these {before}."
        return f"Still {after}." if before == after else f"From {before} to {after}."

    def tree(self, form: str, grouping: str) -> Block:
        return Block("", [gather(self.before.boxes, grouping, "Before"), gather(self.after.boxes, grouping, "After")])

    def colouring(self, colour: str, boxes: Sequence[Box]) -> Colouring:
        colours = {"removed": "red", "added": "blue", "changed": "yellow"}
        return Categories("Differences", self.changes, colours) if colour == "change" else None

    def panel(self, box: Box | None, node: str | None) -> Panel:
        if box is not None:
            return (self.before if box in self.before.boxes else self.after).panel(box)
        before = self.before.operators
        after = self.after.operators
        if self.before.unit != self.after.unit:
            sides = {"Before": before, "After": after}
            sections = {title: [Row(name, str(n)) for name, n in counts.items()] for title, counts in sides.items()}
        else:
            counts = [(name, before[name], after[name]) for name in before | after]
            sections = {
                "Operators": [Row(name, f"{a} \N{RIGHTWARDS ARROW} {b}" if a != b else str(a)) for name, a, b in counts]
            }
        old = {(each.origin, note) for each in self.before.nodes.values() for note in each.notes}
        declined = [
            Row(each.op.name, note, node=box.name)
            for box, each in self.after.nodes.items()
            for note in each.notes
            if (each.origin, note) not in old
        ]
        return Panel(self.name, sections=tidy({"Passed over": declined, **sections}))

    def check_node(self, name: str | None) -> str | None:
        return known_name(name, {node.name for node in self.model.source.all_nodes})

    def nodes_in(self, path: str) -> list[str]:
        return []

    def notable(self, box: Box) -> bool:
        return box in self.changes

    def words(self, box: Box) -> Sequence[str]:
        return [box.name, box.title, *box.nodes]


def stages_of(model: Model, shapes: Mapping[str, Sequence[int]] | None) -> list[Stage]:
    """Lowering, specialising, each pass in its order, and planning."""
    sized = ModelSubject(model, shapes)
    graph = model.graph.cut(model.source.outputs)
    plan = sized.plan()
    written = Written(model)

    def side(boxes: list[Box], unit: str, names: list[str]) -> Side:
        return Side(
            boxes, unit, len(names), Counter(names), lambda box: sized.panel(box, next(iter(box.nodes), None)), {}
        )

    source = side(written.boxes, "source node", [node.op_type for node in model.source.all_nodes])
    stages = [Stage(model, "lower", ABOUT["lower"], source, _side_of(graph))]
    sizes = [info.shape for info in sized.written.model.inputs]
    rewrites = {"specialise": lambda g: specialise(g, sizes)} | {each.__name__: each for each in PASSES}
    for name, rewrite in rewrites.items():
        before = graph
        graph = rewrite(graph)
        stages.append(Stage(model, name, ABOUT.get(name, ""), _side_of(before), _side_of(graph)))
    steps = side(executed(sized.written, plan), "step", [step.kernel for step in plan.steps])
    return [*stages, Stage(model, "plan", ABOUT["plan"], _side_of(graph), steps)]


def _side_of(graph: Graph) -> Side:
    boxes = [Box("input", x.name, x.name, shape=format_shape(x.shape)) for x in graph.inputs]
    made_by: dict[Value, Box] = dict(zip(graph.inputs, boxes, strict=True))
    nodes = {}
    for node in graph.nodes:
        family = family_of([node.op])
        sources = list(dict.fromkeys(made_by[x] for x in node.inputs if x in made_by))
        box = Box(
            "node", node.origin[0], node.op.name, family, [*node.origin], sources, format_shape(node.output.shape)
        )
        box.lines = constant_lines([x for x in node.inputs if x.constant is not None], family)
        made_by.update(dict.fromkeys(node.outputs, box))
        nodes[box] = node
    ends = zip(graph.output_names, graph.outputs, strict=True)
    boxes += [*nodes, *(Box("output", name, name, sources=[made_by[y]] if y in made_by else []) for name, y in ends)]

    def panel(box: Box) -> Panel:
        if (node := nodes.get(box)) is None:
            return Panel(box.kind.capitalize(), box.name)
        sections = {
            "Does the work of": [Row(name) for name in node.origin],
            "Attributes": [Row(key, str(value)[:240]) for key, value in node.op.attributes.items()],
            "Inputs": [Row(x.name or ("constant" if x.constant else "unnamed"), str(x.type)) for x in node.inputs],
        }
        return Panel(node.op.name, box.name, "\n".join(node.notes), tidy(sections))

    return Side(boxes, "node", len(nodes), Counter(box.title for box in nodes), panel, nodes)


def _changes(before: Mapping[Box, Node], after: Mapping[Box, Node]) -> dict[Box, str]:
    """A node is the same if its operator, origin and constants are, and changed if its kind and a source node are."""

    def identity(node: Node) -> Hashable:
        return repr(node.op), node.origin, tuple(id(x.constant) for x in node.inputs if x.constant is not None)

    def unmatched(side: Mapping[Box, Node], other: Mapping[Box, Node]) -> dict[Box, set[tuple[str, str]]]:
        spare = Counter(map(identity, other.values()))
        left = {}
        for box, node in side.items():
            spare[identity(node)] -= 1
            if spare[identity(node)] < 0:
                left[box] = {(node.op.name, name) for name in node.origin}
        return left

    gone = unmatched(before, after)
    new = unmatched(after, before)
    kept = set().union(*gone.values()) & set().union(*new.values())
    sides = ("removed", gone), ("added", new)
    return {box: "changed" if roles & kept else word for word, side in sides for box, roles in side.items()}
