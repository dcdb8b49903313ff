"""What can be learnt of a model before it has seen the user's picture: from its file, its graph and a trial run."""

import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import cached_property
from typing import Any, TypeVar

import numpy as np

from workbench.model import Model
from workbench.tensors.types import Array, Shape
from workbench.vision.class_names import Classes, can_line_up
from workbench.vision.evidence.outputs import Output
from workbench.vision.evidence.trial import Trial
from workbench.vision.feeding import Feeder
from workbench.vision.signature import sized_graph

T = TypeVar("T")


class Evidence:
    """`labels` are the user's, or else the file's. Shapes are those for a picture of `size`."""

    def __init__(self, model: Model, feeder: Feeder, labels: Sequence[str]) -> None:
        self.model = model
        self.feeder = feeder
        self.labels = tuple(labels)
        self.signature = feeder.signature
        self.size = self.signature.trial_size
        self.graph = sized_graph(model, self.signature)
        self.trial = Trial(model, feeder)
        has_maps = model.metadata.task in ("depth", "segmentation")
        self.outputs = [
            Output(index, info, value, self.graph, self.size, has_maps or info.name == "predicted_depth")
            for index, (info, value) in enumerate(zip(self.signature.outputs, self.graph.outputs, strict=True))
        ]
        if all(output.shape[-1:] in ((), (None,)) and output.info.shape != () for output in self.outputs):
            self.outputs = [self._with_tried_shape(output) for output in self.outputs]
        self._findings: dict[str, Any] = {}

    @property
    def properties(self) -> Mapping[str, str]:
        return self.model.metadata.properties

    def labels_suit(self, count: int, background: bool = False) -> bool:
        return can_line_up(self.labels, Classes(count, background))

    def input_named(self, pattern: re.Pattern[str]) -> str | None:
        return next((info.name for info in self.model.inputs if pattern.fullmatch(info.name)), None)

    def name_with(self, pattern: str, output: Output) -> str | None:
        """The name of the output or else of the model, if it holds the pattern."""
        names = (output.name, self.model.name)
        return next((name for name in names if re.search(pattern, name, re.IGNORECASE)), None)

    def remember(self, topic: str, work_out: Callable[[], T]) -> T:
        """For a finding that several heads need, so that it is worked out once."""
        if topic not in self._findings:
            self._findings[topic] = work_out()
        return self._findings[topic]  # type: ignore[no-any-return]

    def tried(self, output: Output) -> Array | None:
        """The output's real values for a sample picture, or None if the model cannot run."""
        return None if self._tried is None else self._tried[output.index]

    def _with_tried_shape(self, output: Output) -> Output:
        """Where inference loses track of the sizes, a run shows them. The count of objects found stays open."""
        tried = self.tried(output)
        if not isinstance(tried, np.ndarray):
            return output
        shape: Shape = tried.shape
        if output.is_selection:
            has_no_batch = all(len(each.shape) <= 2 for each in self.outputs)
            is_table = output.is_real and tried.ndim >= (2 if has_no_batch else 3)
            shape = (*[None] * (tried.ndim - 1), tried.shape[-1] if is_table else None)
        return replace(output, info=replace(output.info, shape=shape))

    @cached_property
    def _tried(self) -> list[Array] | None:
        return self.trial.outputs()
