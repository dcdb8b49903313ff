"""A graph as boxes, before anything has a place."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Literal, TypeAlias

from workbench.backends.base import Step
from workbench.graph.source import Module

CONTAINERS = ("", "Sequential", "ModuleList", "ModuleDict")  # classes that say nothing of what is in them


@dataclass(eq=False)
class Box:
    """A source node, a step, or an input or output of the model.

    `nodes` names the source nodes that it stands for: first its own, then those folded or fused into it. `sources` are
    the boxes that feed it, and `shape` labels what leaves it. `tags` are the titles and families of what it also does.
    `problem` says why it cannot run. `scope` has the modules that it runs in, and `label` the path of the one that it
    is the whole of.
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
    its children are that many like blocks of that class.
    """

    title: str
    children: Sequence["Item"]
    shape: str = ""  # labels what leaves it
    modules: tuple[str, ...] = ()
    kind: str = ""
    count: int = 1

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
