"""Loop and Scan.

onnx.reference takes a Loop with no condition for one that never runs, and stacks its results on the wrong axis. Its
Scan lacks directions and axes.
"""

import itertools
from collections.abc import Sequence
from typing import Any

import numpy as np
from onnx.reference.op_run import OpRun

from workbench.ops.onnx_node import tensor_type
from workbench.tensors.types import Array


class _Repeating(OpRun):
    body: Any

    def need_context(self) -> bool:
        return True

    def step(self, context: dict[str, Any], inputs: Sequence[Any]) -> list[Any]:
        return list(self.body.run(None, context | dict(zip(self.body.input_names, inputs, strict=True))))

    def stack(self, history: Sequence[Sequence[Array]], first: int) -> list[Array]:
        """Join the steps' results along a new first axis. They are the body's outputs from `first` on."""
        if history:
            return [np.stack(results) for results in zip(*history, strict=True)]
        types = [tensor_type(kind) for kind in self.body.output_types[first:]]
        return [np.empty((0, *(size or 0 for size in kind.shape or ())), kind.dtype) for kind in types]


class Loop(_Repeating):
    def _run(self, *inputs: Any, context: dict[str, Any], **_: Any) -> tuple[Any, ...]:
        limit, condition, *state = (*inputs, None) if len(inputs) == 1 else inputs
        going = np.array(True) if condition is None else condition
        history = []
        for index in itertools.count() if limit is None else range(limit.item()):
            if not going.item():
                break
            results = self.step(context, [np.array(index, np.int64), going, *state])
            going = results[0]
            state = results[1 : 1 + len(state)]
            history.append(results[1 + len(state) :])
        return (*state, *self.stack(history, 1 + len(state)))


class Scan(_Repeating):
    def _run(self, *inputs: Any, context: dict[str, Any], num_scan_inputs: int, **options: Any) -> tuple[Any, ...]:
        if self.run_params["opsets"][""] < 9:
            raise NotImplementedError("the Scan of opset 8, which has a batch axis, is not implemented")

        def layouts(side: str, count: int) -> list[tuple[int, int]]:
            """The axis and the step of each scanned tensor."""
            axes, backward = (options.get(f"scan_{side}_{name}") or [0] * count for name in ("axes", "directions"))
            return [(axis, -1 if back else 1) for axis, back in zip(axes, backward, strict=True)]

        state = inputs[:-num_scan_inputs]
        sources = inputs[-num_scan_inputs:]
        history = []
        pairs = zip(sources, layouts("input", len(sources)), strict=True)
        for items in zip(*(np.moveaxis(x, axis, 0)[::step] for x, (axis, step) in pairs), strict=True):
            results = self.step(context, [*state, *map(np.asarray, items)])
            state = tuple(results[: len(state)])
            history.append(results[len(state) :])
        stacks = self.stack(history, len(state))
        pairs = zip(stacks, layouts("output", len(stacks)), strict=True)
        return (*state, *(np.moveaxis(y[::step], 0, axis) for y, (axis, step) in pairs))
