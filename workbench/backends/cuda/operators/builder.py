"""How a step of the cuda backend is added to a plan."""

from collections.abc import Sequence

import numpy as np

from workbench.backends.builder import Pairs, StepBuilder
from workbench.backends.cuda.launch import Launch
from workbench.backends.cuda.operators.copies import copy_launches
from workbench.backends.cuda.operators.resample import resample_launch
from workbench.backends.cuda.parameters import FLOAT_BYTES
from workbench.backends.memory import Memory, View
from workbench.graph.graph import Node
from workbench.tensors.types import Array


class CudaStepBuilder(StepBuilder):
    """The `work` of each of its steps is a tuple of launches, for a GPU with so many `multiprocessors`."""

    def __init__(self, memory: Memory, multiprocessors: int) -> None:
        super().__init__(memory)
        self.multiprocessors = multiprocessors

    def add(
        self, kernel: str, launches: Sequence[Launch], target: View, nodes: Sequence[Node], *, arithmetic: bool = True
    ) -> None:
        """Add a step that writes `target`. What it reads is found in its parameters, so nothing can be forgotten."""
        used = [view for launch in launches for view in launch.views()]
        self.append("cuda", kernel, tuple(launches), used, target, nodes, arithmetic=arithmetic)

    def copy(self, kernel: str, pairs: Pairs, target: View, nodes: Sequence[Node], *, arithmetic: bool = True) -> None:
        launches = [launch for source, part in pairs for launch in copy_launches(source, part)]
        self.add(kernel, launches, target, nodes, arithmetic=arithmetic)

    def take(self, x: View, length: int, indices: View | Array, target: View, block: int, node: Node) -> None:
        """Picking is resampling with one tap, whose weight is 1."""
        assert isinstance(indices, np.ndarray)  # the backend declines indices that are not constant
        source = _as_rows(x, length, block)
        result = _as_rows(target, indices.size, block)
        rows = (indices % length)[:, None]
        launch = resample_launch(self.memory, source, result, {1: (rows, np.ones(rows.shape))})
        self.add("gather", [launch], target, [node])


def _as_rows(view: View, rows: int, row_bytes: int) -> View:
    """A view that has no gaps, as images of so many rows and one column."""
    image_bytes = rows * row_bytes
    shape = (view.nbytes // image_bytes, rows, 1, row_bytes // FLOAT_BYTES)
    return view.restrided(shape, (image_bytes, row_bytes, 0, FLOAT_BYTES))
