"""A graph as boxes, before anything has a place."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Literal, TypeAlias

from workbench.backends.base import Step
from workbench.graph.source import Body, Module
from workbench.views.inner_steps import role_of
from workbench.wording import plural

CONTAINERS = ("", "Sequential", "ModuleList", "ModuleDict")  # classes that say nothing of what is in them


@dataclass(eq=False)
class Frame:
    """One body of the branch or the loop whose box is `holder`. A profile tells its `turns`: how often it ran.

    One side of a branch `is_ruled_out` if the model's constants and sizes always choose the other.
    """

    role: str
    holder: "Box" = field(repr=False)
    repeats: bool
    turns: int | None = None
    is_ruled_out: bool = False

    @property
    def is_side(self) -> bool:
        """Whether it is one of a branch's two. A body that neither is nor repeats only spells out its node."""
        return not self.repeats and len(self.holder.frames) > 1

    @property
    def is_idle(self) -> bool:
        return self.is_ruled_out or self.turns == 0

    @property
    def how_often(self) -> str:
        """In words, or "" if that is not known."""
        if self.is_idle:
            return "never runs" if self.is_ruled_out else "did not run"
        if self.turns is None or (self.turns == 1 and not self.repeats and not self.is_side):
            return ""
        if self.repeats:
            return plural(self.turns, "turn")
        return "ran" if self.turns == 1 else f"ran {self.turns:,} times"

    @classmethod
    def of(cls, body: Body, holder: "Box") -> "Frame":
        return cls(role_of(body), holder, body.repeats)


@dataclass(eq=False)
class Box:
    """A source node, a step, or an input or output of the model or of a body.

    `nodes` names the source nodes that it stands for: first its own, then those folded or fused into it. `sources` are
    the boxes that feed it, and `shape` labels what leaves it. `tags` are the titles and families of what it also does.
    `problem` says why it cannot run. `scope` has the modules that it runs in, and `label` the path of the one that it
    is the whole of. It may be `within` a body. That of a branch or a loop has `frames`, and comes after all that is in
    them.
    """

    kind: Literal["node", "step", "input", "output"]
    name: str
    title: str
    family: str = "other"
    nodes: list[str] = field(default_factory=list)
    sources: list["Box"] = field(default_factory=list)
    shape: str = ""
    lines: list[str] = field(default_factory=list)
    tags: list[tuple[str, str]] = field(default_factory=list)
    scope: tuple[Module, ...] = ()
    label: str = ""
    step: Step | None = None
    problem: str = ""
    within: Frame | None = None
    frames: list[Frame] = field(default_factory=list)

    @property
    def is_end(self) -> bool:
        return self.kind in ("input", "output")

    @property
    def is_idle(self) -> bool:
        """Whether it is in a body that did not run."""
        return self.within is not None and self.within.is_idle

    @property
    def only_moves(self) -> bool:
        """Whether it is a step that only moves data about for its node."""
        return self.step is not None and not self.step.ops

    @property
    def boxes(self) -> list["Box"]:
        return [self]


@dataclass(eq=False)
class Block:
    """Boxes and blocks that fold into one. Each child comes after those that feed it.

    `modules` has the paths of the modules that it stands for, outermost first, and `kind` is a class. With a `count`,
    its children are that many like blocks of that class. It may instead be the whole of a branch or a loop, whose
    box is its `holder` and its last child; or a body, and so have a `frame`; or both, where there is only one body.
    """

    title: str
    children: Sequence["Item"]
    shape: str = ""  # labels what leaves it
    modules: tuple[str, ...] = ()
    kind: str = ""
    count: int = 1
    holder: Box | None = None
    frame: Frame | None = None

    @property
    def names(self) -> tuple[str, ...]:
        """What is selected while it is in focus: a module, a branch or a loop."""
        return tuple(self.holder.nodes[:1]) if self.holder else self.modules

    @property
    def is_idle(self) -> bool:
        return self.frame.is_idle if self.frame else self.boxes[-1].is_idle

    @cached_property
    def boxes(self) -> list[Box]:
        return [box for child in self.children for box in child.boxes]

    @property
    def is_leaf(self) -> bool:
        """Whether it is a module with no submodules."""
        return bool(self.modules) and all(m.path == self.modules[-1] for box in self.boxes for m in box.scope[-1:])

    def walk(self) -> Iterator[tuple["Block", "Item"]]:
        """Everything inside, each with its parent, and before its own children."""
        for child in self.children:
            yield self, child
            if isinstance(child, Block):
                yield from child.walk()


Item: TypeAlias = Box | Block


def dearest_run(boxes: Iterable[Box], costs: Mapping[Box, float]) -> float:
    """The sum of the boxes' costs, in which a branch counts only for its dearer side."""
    sums = defaultdict[Frame | None, float](float)
    for box in boxes:
        inner = [sums.pop(frame, 0) for frame in box.frames]
        is_branch = any(frame.is_side for frame in box.frames)
        sums[box.within] += costs.get(box, 0) + (max(inner) if is_branch else sum(inner))
    return sum(sums.values())
