"""How all of a model's inputs are filled for one picture."""

import math
from collections.abc import Mapping
from dataclasses import replace

from workbench import ops
from workbench.errors import InputError
from workbench.model import Model
from workbench.runtime.feeds import without_aliases
from workbench.tensors.types import Array, TensorInfo
from workbench.vision.preprocessing import Preprocessing
from workbench.vision.side_inputs import is_side_input, side_input
from workbench.vision.signature import OpenSize, find_signature, readings


class Feeder:
    """Each input is given by the user, follows from the picture's size, or takes the picture.

    Of those that take the picture, the smallest is the `main` one, and decides how.
    """

    def __init__(
        self, model: Model, given: Mapping[str, Array], layout: str | None = None, size: OpenSize = (None, None)
    ) -> None:
        given = without_aliases(given, model.source.signature.inputs)
        names = [info.name for info in model.inputs]
        if unknown := [name for name in given if name not in names]:
            raise InputError(f"the model has no input {unknown[0]!r}; its inputs are {', '.join(map(repr, names))}")
        rest = [info for info in model.inputs if info.name not in given]
        self.given = given
        self._sides = [info for info in rest if is_side_input(info)]
        main, *self._enlargements = _picture_inputs(model, [info for info in rest if not is_side_input(info)])
        self.main = _with_scale(model, main)
        self.signature = find_signature(model, self.main, layout, size)

    def feeds(self, pixels: Array, preprocessing: Preprocessing) -> dict[str, Array]:
        feeds = {**self.given, self.main.name: self.signature.to_feed(preprocessing(pixels))}
        feeds |= {info.name: side_input(info, preprocessing.place(pixels.shape)) for info in self._sides}
        for info in self._enlargements:  # such as the plain enlargement that a super-resolution model improves on
            size = tuple((info.shape or ())[self.signature.axes.index(axis)] for axis in "HW")
            enlarge = preprocessing.edit(size=size, fit="stretch", interpolation="bicubic")
            feeds[info.name] = self.signature.to_feed(enlarge(preprocessing.fitted(pixels)))
        return feeds

    def check_fits(self, preprocessing: Preprocessing) -> None:
        info = self.main
        signature = self.signature
        if len(preprocessing.channels) != signature.channels:
            raise InputError(
                f"input {info} has {signature.channels} channel(s), so it cannot be {preprocessing.channels}"
            )
        if preprocessing.layout != signature.layout:
            raise InputError(f"input {info} is {signature.layout}, so it cannot be {preprocessing.layout}")
        sides = zip(signature.declared_size, preprocessing.size, strict=True)
        if any(fixed not in (None, side) for fixed, side in sides):
            raise InputError(f"input {info} has a fixed size, so it cannot be {preprocessing.size}")
        if None not in signature.declared_size and preprocessing.follows_picture:
            raise InputError(f"input {info} has a fixed size, so it cannot follow the picture by {preprocessing.fit!r}")


def _picture_inputs(model: Model, inputs: list[TensorInfo]) -> list[TensorInfo]:
    if not inputs:
        raise InputError("the model has no input left for the picture")
    main, *others = sorted(inputs, key=lambda info: _rank_as_picture(model, info))
    for info in others:
        reading = readings(model, info)[:1]
        if None in (info.shape or (None,))[1:] or not reading or reading != readings(model, main)[:1]:
            raise InputError(f"the model also needs input {info}; pass inputs={{{info.name!r}: array}}")
    return [main, *others]


def _rank_as_picture(model: Model, info: TensorInfo) -> tuple[bool, bool, bool, int]:
    """Lowest for the input that is likeliest the picture: in colour, and not just a few numbers."""
    found = readings(model, info)
    if not found:
        return True, True, True, 0
    axes, channels = found[0]
    sides = [size for axis, size in zip(axes, info.shape or (), strict=False) if axis in "HW" and size]
    return False, min(sides, default=8) < 5, channels != 3, math.prod(sides)


def _with_scale(model: Model, info: TensorInfo) -> TensorInfo:
    """In ONNX an integer input has no scale of its own: the node that first reads it has."""
    value = model.graph.tensors[info.name]
    while info.quant is None and (node := model.graph.sole_reader(value)):
        if isinstance(node.op, ops.Dequantize) and node.op.quant.axis is None:
            return replace(info, quant=node.op.quant)
        if not node.op.rearranges:
            break
        value = node.output
    return info
