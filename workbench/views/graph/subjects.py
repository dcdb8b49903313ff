"""What a graph view is of: a model, or the difference between two."""

from collections import Counter, defaultdict
from collections.abc import Collection, Hashable, Mapping, Sequence
from dataclasses import replace
from typing import Protocol, TypeAlias

from workbench.analysis.inspect.footprint import with_shapes
from workbench.analysis.inspect.trial import Trial
from workbench.authoring.diff import Diff, Difference
from workbench.backends.base import Step
from workbench.errors import InputError
from workbench.graph.modules import Modules
from workbench.graph.names import whole_name
from workbench.model import Model
from workbench.runtime.feeds import check_names
from workbench.runtime.plan import Plan
from workbench.runtime.profile import Profile
from workbench.views.graph.blocks import gather
from workbench.views.graph.colouring import Categories, Families, Quantity, from_mapping
from workbench.views.graph.diagram import Block, Box
from workbench.views.graph.executed import executed
from workbench.views.graph.panel import Panel, Row, box_panel, model_panel, module_panel, tidy
from workbench.views.graph.turns import mark_turns
from workbench.views.graph.written import Written
from workbench.views.inner_steps import likeness, steps_at_any_depth
from workbench.views.text import format_bytes, format_count, format_ns

Colouring: TypeAlias = Quantity | Categories | Families | None  # None is by family
BACKEND_COLOURS = {"cpu": "blue", "cuda": "green", "reference": "orange", "onnx": "red", "no kernel": None}


class Subject(Protocol):
    """`forms` and `colours` are what the user may choose from, the default first."""

    forms: Sequence[str]
    colours: list[str]

    def tree(self, form: str, grouping: str) -> Block: ...

    def colouring(self, colour: str, boxes: Sequence[Box]) -> Colouring: ...

    def panel(self, box: Box | None, node: str | None) -> Panel: ...

    def check_node(self, name: str | None) -> str | None:
        """The whole name of the source node or module that shows as `name`. Raise `InputError` if there is none."""

    def nodes_in(self, path: str) -> list[str]:
        """The names of a module's source nodes, in order."""

    def notable(self, box: Box) -> bool:
        """Whether the box should show from the start, not hidden in a block."""

    def words(self, box: Box) -> Sequence[str]:
        """What a search may find the box by."""


class ModelSubject:
    """A model with given input shapes. Its plan and its timings come from a `Trial`, if a view needs them."""

    forms: Sequence[str] = ("written", "executed")

    def __init__(
        self, model: Model, shapes: Mapping[str, Sequence[int]] | None = None, profile: Profile | None = None
    ) -> None:
        if profile is not None:
            if not isinstance(profile, Profile) or not profile.is_of(model.source):
                raise InputError("profile= must be a profile of this model, from model.compile().profile(x)")
            if profile.plan is not None:
                shapes = {x.name: x.type.sizes for x in profile.plan.graph.inputs if x.type.is_static}
        self.written = Written(with_shapes(model, _usual_shapes(model) if shapes is None else shapes))
        self.colours = ["type", "time", "macs", "memory", "backend"]
        self._given: dict[str, Mapping[str, object]] = {}
        self._is_timed = profile is not None
        self._trial = Trial(self.written.model, profile)

    def add_colour(self, title: str, values: Mapping[str, object]) -> None:
        """Offer a colouring by the user's numbers or words, by the name of a source node, its result or a module."""
        written = self.written
        known = {**written.nodes, **written.values}
        paths = [written.modules.checked(name, known, "node or tensor") for name in values if name not in known]
        by_node = {node: values[path] for path in sorted(paths, key=len) for node in self.nodes_in(path)}
        for name in filter(known.__contains__, values):
            maker = written.nodes.get(name) or written.makers.get(name)
            by_node[maker.name if maker else name] = values[name]
        from_mapping(title, by_node, [])
        self._given[title] = by_node
        self.colours += [title] * (title not in self.colours)

    def drop_colour(self, title: str) -> None:
        if self._given.pop(title, None) is not None:
            self.colours.remove(title)

    def take_colours(self, other: "ModelSubject") -> None:
        """Offer the colourings that were added to another subject of the same model."""
        for title, values in other._given.items():
            if title not in self.colours:
                self._given[title] = values
                self.colours.append(title)

    def tree(self, form: str, grouping: str) -> Block:
        boxes = self.written.boxes if form == "written" else executed(self.written, self.plan())
        mark_turns(boxes, self._trial.known_profile)
        return gather(boxes, grouping)

    def colouring(self, colour: str, boxes: Sequence[Box]) -> Colouring:
        if colour in self._given:
            return from_mapping(colour, self._given[colour], boxes)
        boxes = [box for box in boxes if box.kind in ("node", "step")]
        if colour == "time":
            return Quantity("Time", self._time(boxes), format_ns)
        if colour == "backend":
            return Categories("Backend", self._backends(boxes), BACKEND_COLOURS)
        if colour == "macs":
            self._trial.check_sizes("count MACs")
            steps = profile.steps if (profile := self._trial.known_profile) else ()
            found = _by_box(boxes, {step: step.macs for step in steps})  # for sizes that only a run can tell
            macs = {box: n for box in boxes if (n := self._macs(box) or found.get(box, 0))}
            return Quantity("MACs", macs, format_count, of_one_run=True)
        if colour == "memory":
            self._trial.check_sizes("measure memory")
            return Quantity("Results and weights", {box: self._bytes(box) for box in boxes}, format_bytes)
        return Families(Quantity("Time", self._time(boxes), format_ns)) if self._is_timed else None

    def panel(self, box: Box | None, node: str | None) -> Panel:
        if box is None and node is None:
            macs = None if self._trial.open_inputs else self.written.total_macs(self.written.nodes)
            return model_panel(self.written, macs)
        if node is not None and node not in self.written.nodes:
            return module_panel(self.written, node, self._trial.known_profile)
        return box_panel(self.written, box, node, self._trial.known_plan, self._trial.known_profile)

    def check_node(self, name: str | None) -> str | None:
        return known_name(name, self.written.nodes, modules=self.written.modules)

    def nodes_in(self, path: str) -> list[str]:
        return [node.name for node in self.written.modules.nodes(path)]

    def notable(self, box: Box) -> bool:
        return bool(box.problem)

    def words(self, box: Box) -> Sequence[str]:
        return _words(self.written, box)

    def plan(self) -> Plan:
        return self._trial.plan()

    def _time(self, boxes: Sequence[Box]) -> dict[Box, float]:
        """As in the profile's tables: medians, and a fused step's whole time at the node that gives it its name."""
        profile = self._trial.profile()
        mark_turns(boxes, profile)
        return _by_box(boxes, profile.step_medians)

    def _backends(self, boxes: Sequence[Box]) -> dict[Box, str]:
        steps = sorted(
            steps_at_any_depth(self.plan()), key=lambda step: bool(step.ops)
        )  # a step that only moves data yields
        ran = {name: step.backend for step in steps for name in step.origin}
        return {box: box.step.backend if box.step else ran.get(box.name, "no kernel") for box in boxes}

    def _macs(self, box: Box) -> int:
        """In a run, if a profile says how often the box ran; and otherwise each time that it does."""
        macs = box.step.macs if box.step else sum(map(self.written.macs, box.nodes))
        return macs if box.within is None or box.within.turns is None else round(macs * box.within.turns)

    def _bytes(self, box: Box) -> int:
        if box.step:
            weights = (view for view in box.step.reads if view.buffer.role == "constant")
            return sum(min(view.nbytes, view.buffer.nbytes) for view in (*box.step.writes, *weights))
        written = self.written
        node = self.written.nodes[box.name]
        values = [*(written.values[name] for name in node.outputs if name in written.values), *written.weights(node)]
        return sum(value.type.nbytes for value in values if value.type.is_static)


class DiffSubject:
    """Two models side by side, with the nodes in which they differ marked."""

    forms: Sequence[str] = ("written",)

    def __init__(self, diff: Diff) -> None:
        self.diff = diff
        self.sides = (Written(diff.a), Written(diff.b))
        self.colours = ["change", "type"]
        self._side = {box: side for side in self.sides for box in side.boxes}
        self._found: dict[Box, list[Difference]] = defaultdict(list)
        first, second = ({name: box for box in side.boxes for name in box.nodes} for side in self.sides)
        for each in diff.differences:
            for box in {*(first[name] for name in each.a_nodes), *(second[name] for name in each.b_nodes)}:
                self._found[box].append(each)

    def tree(self, form: str, grouping: str) -> Block:
        titles = f"First: {self.diff.a.name}", f"Second: {self.diff.b.name}"
        return Block("", [gather(side.boxes, grouping, title) for side, title in zip(self.sides, titles, strict=True)])

    def colouring(self, colour: str, boxes: Sequence[Box]) -> Colouring:
        if colour == "type":
            return None
        kinds = {box: found[0].kind for box, found in self._found.items()}
        words = {box: kind if kind in ("added", "removed") else "changed" for box, kind in kinds.items()}
        title = "Differences" if words else self.diff.message.capitalize()
        return Categories(title, words, {"removed": "red", "added": "blue", "changed": "yellow"})

    def panel(self, box: Box | None, node: str | None) -> Panel:
        for side in self.sides[::-1]:
            if node is not None and node in side.modules and node not in side.nodes:
                return module_panel(side, node, None)
        if box is None:
            kinds = Counter(each.kind for each in self.diff.differences)
            summary = ", ".join(f"{count} {kind}" for kind, count in kinds.items()) or self.diff.message
            return Panel("Differences", summary, sections=tidy({"In order": _rows(self.diff.differences)}))
        panel = box_panel(self._side[box], box, node, None, None)
        return replace(panel, sections=tidy({"Differences": _rows(self._found.get(box, ()))}) | panel.sections)

    def check_node(self, name: str | None) -> str | None:
        return known_name(name, {name for side in self.sides for name in (*side.nodes, *side.modules.types)})

    def nodes_in(self, path: str) -> list[str]:
        return [node.name for side in self.sides for node in side.modules.nodes(path)]

    def notable(self, box: Box) -> bool:
        return box in self._found

    def words(self, box: Box) -> Sequence[str]:
        return _words(self._side[box], box)


def _by_box(boxes: Sequence[Box], amounts: Mapping[Step, float]) -> dict[Box, float]:
    """The sum, for each box, of some figure of a profile's steps."""
    homes: dict[Hashable, Box] = {name: box for box in boxes for name in box.nodes or [box.name]}
    homes |= {key: box for box in boxes if box.step for key in (box.step, likeness(box.step))}
    totals: dict[Box, float] = defaultdict(float)
    for step, amount in amounts.items():
        if home := homes.get(step) or homes.get(likeness(step)) or homes.get(step.name):
            totals[home] += amount
    return totals


def _rows(differences: Sequence[Difference]) -> list[Row]:
    return [Row(each.kind, each.message, next(iter(each.b_nodes + each.a_nodes), None)) for each in differences]


def _words(written: Written, box: Box) -> list[str]:
    nodes = [written.nodes[name] for name in box.nodes]
    tensors = [name for node in nodes for name in (*node.outputs, *filter(written.constants.__contains__, node.inputs))]
    modules = (module for node in nodes[:1] if box.label for module in (node.modules[-1], node.folded) if module)
    words = filter(None, (word for module in modules for word in module))
    return [box.name, box.title, *box.nodes, *(title for title, _ in box.tags), *tensors, *words]


def known_name(
    name: str | None, names: Collection[str], kind: str = "node", modules: Modules | None = None
) -> str | None:
    """The one of `names`, or the module's path, that `name` is or is short for. Any other is an `InputError`."""
    if name is None or name in names:
        return name
    name = whole_name(name, {*names, *(modules.types if modules else ())})
    if modules is None:
        check_names([name], names, kind)
    return name if modules is None or name in names else modules.checked(name, names, kind)


def _usual_shapes(model: Model) -> dict[str, tuple[int, ...]]:
    """One picture of the size that the model records, for each image input that this leaves with no open size."""
    usual = {"N": 1, **dict(zip("HW", model.metadata.image.size or (), strict=False))}
    shapes = {}
    for info in model.inputs:
        if info.layout and info.shape:
            sizes = [size or usual.get(axis) or 0 for axis, size in zip(info.layout, info.shape, strict=True)]
            shapes.update({info.name: tuple(sizes)} if all(sizes) else {})
    return shapes
