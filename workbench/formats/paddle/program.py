"""What the readers of Paddle's two kinds of graph file give."""

from dataclasses import dataclass, field

from workbench.formats.paddle.dialect import PaddleNode
from workbench.tensors.types import TensorType


@dataclass
class Program:
    """A graph without the values of its weights. `inputs` and `outputs` pair each name with its place."""

    format: str
    nodes: list[PaddleNode] = field(default_factory=list)
    types: dict[str, TensorType] = field(default_factory=dict)
    weights: set[str] = field(default_factory=set)
    inputs: list[tuple[int, str]] = field(default_factory=list)
    outputs: list[tuple[int, str]] = field(default_factory=list)
    properties: dict[str, str] = field(default_factory=dict)
