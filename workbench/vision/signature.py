"""Which of a model's inputs takes the picture and in what form, found by type inference alone."""

import math
from collections.abc import Iterable
from dataclasses import dataclass, replace
from itertools import product
from typing import TypeAlias

from workbench import ops
from workbench.errors import InputError, ModelError, UnsupportedError
from workbench.graph.graph import Graph
from workbench.model import Model
from workbench.passes.specialise import specialise
from workbench.tensors.types import Array, Shape, TensorInfo
from workbench.vision.side_inputs import side_shape

OpenSize: TypeAlias = tuple[int | None, int | None]  # a height and a width, either of which may be open

TRIAL_SIZE = (256, 384)  # for open sides: a multiple of every likely stride, and not square
# Exporters often leave open a side that the model fixes after all: a line of text's height, or the traced size.
_USUAL_SIDES = (224, 256, 320, 384, 416, 448, 512, 518, 640, 300, 299, 227, 513)
IMPLIED_SIZES = ((48, None), (32, None), *((side, side) for side in _USUAL_SIDES))
MULTIPLES = (1, 2, 4, 8, 16, 32, 64)
FLAT_SIDE = 28  # a row of 784 numbers is taken for MNIST's pixels
# The axes that an input may have, the likeliest first, and the layout of the picture within. T is a count of frames or
# of views, which must be 1; P is all the pixels, row by row.
_LAYOUTS = {
    **{layout: layout for layout in ("NCHW", "NHWC", "HWC", "NHW", "CHW")},
    "NTCHW": "NCHW",
    "NCTHW": "NCHW",
    "NTHWC": "NHWC",
    "HW": "NHW",
    "NP": "NHW",
}


@dataclass(frozen=True)
class Signature:
    """`size` is `declared_size` with any side that the model implies. `outputs` have the shapes for `trial_size`."""

    name: str  # of the input that takes the picture
    axes: str
    channels: int
    declared_size: tuple[int | None, int | None]
    size: tuple[int | None, int | None]
    trial_size: tuple[int, int] = TRIAL_SIZE
    outputs: tuple[TensorInfo, ...] = ()
    multiple: int = 1  # that open sides must be of

    @property
    def layout(self) -> str:
        return _LAYOUTS[self.axes]

    def shape(self, size: tuple[int, int], axes: str) -> tuple[int, ...]:
        sides = {"N": 1, "T": 1, "C": self.channels, "H": size[0], "W": size[1], "P": math.prod(size)}
        return tuple(sides[axis] for axis in axes)

    def to_feed(self, tensor: Array) -> Array:
        """A tensor in `layout`, with the input's own axes."""
        return tensor.reshape(self.shape(self._size_of(tensor, self.layout), self.axes))

    def from_feed(self, feed: Array) -> Array:
        return feed.reshape(self.shape(self._size_of(feed, self.axes), self.layout))

    def _size_of(self, tensor: Array, axes: str) -> tuple[int, int]:
        return self.trial_size if "P" in axes else (tensor.shape[axes.index("H")], tensor.shape[axes.index("W")])


def find_signature(
    model: Model, info: TensorInfo, layout: str | None = None, asked: OpenSize = (None, None)
) -> Signature:
    """The first way to read `info` as a picture that the model's operators accept. The user `asked` for a size."""
    problem = None
    recorded = model.metadata.image.size
    sizes = [(None, None), *([recorded] if recorded else []), *IMPLIED_SIZES, asked]
    for (axes, channels), (height, width) in product(readings(model, info, layout), sizes):
        sides = {"H": FLAT_SIDE, "W": FLAT_SIDE} if "P" in axes else {}
        sides |= dict(zip(axes, info.shape or (), strict=False))  # type: ignore[arg-type]
        if sides.get("N") not in (None, 1):
            raise UnsupportedError(f"input {info} takes a fixed batch of pictures; a pipeline gives it one at a time")
        declared = sides.get("H"), sides.get("W")
        size = declared[0] or height, declared[1] or width
        try:
            signature = _try(model, Signature(info.name, axes, channels, declared, size), 0)
        except ModelError as error:
            problem = problem or error
        else:
            return replace(signature, multiple=_find_multiple(model, signature)) if None in size else signature
    if problem:
        raise InputError(
            f"input {info} takes no picture of 1 or 3 channels at any size that was tried ({problem}); pass the size"
            " that the model was made for, as in size=(300, 300), or give it a tensor with model.compile().run(x)"
        )
    raise InputError(
        f"input {info} does not take a picture of 1 or 3 channels{f' as {layout}' if layout else ''}; "
        "give the model a tensor with model.compile().run(x)"
    )


def readings(model: Model, info: TensorInfo, layout: str | None = None) -> list[tuple[str, int]]:
    """The axes and channel counts that the input's shape allows, the likeliest first."""
    if info.dtype.kind not in "iuf":
        return []
    wanted = layout or info.layout
    allowed = []
    for axes in (axes for axes, within in _LAYOUTS.items() if wanted in (None, within)):
        shape = (None,) * len(axes) if info.shape is None else info.shape
        if len(shape) == len(axes) and _is_credible(model, info, declared := dict(zip(axes, shape, strict=True))):
            allowed += [(axes, count, declared) for count in (3, 1) if declared.get("C", 1) in (None, count)]
    allowed.sort(key=lambda reading: reading[2].get("C", 1) is None)
    return [(axes, count) for axes, count, _ in allowed]


def sized_graph(model: Model, signature: Signature) -> Graph:
    """The graph for a picture of the trial size. Raises ModelError if that does not fit."""
    size = signature.trial_size
    shapes = [
        signature.shape(size, signature.axes) if info.name == signature.name else side_shape(info, size)
        for info in model.inputs
    ]
    return specialise(model.graph, shapes)


def map_layout(shape: Shape | None, input_size: tuple[int, int], any_proportions: bool = False) -> str | None:
    """The axes of an output that is a map over the input, with the input's proportions; None if it is no such map."""
    sizes = tuple(1 if size is None else size for size in shape or ())
    skews = {}
    for layout, slack in _map_layouts(sizes):
        axes = dict(zip(layout, sizes, strict=True))
        if axes.get("N", 1) == axes.get("T", 1) == 1 and 0 not in sizes and min(axes["H"], axes["W"]) > 3:
            ratios = axes["H"] / input_size[0], axes["W"] / input_size[1]
            if (skew := max(ratios) / min(ratios)) < slack or (any_proportions and layout[0] == "N"):
                skews[layout] = skew
    return min(skews, key=skews.__getitem__, default=None)


def _map_layouts(sizes: tuple[int, ...]) -> Iterable[tuple[str, float]]:
    """Each layout of this rank, and how far from the input's proportions it may be. Few axes are more often a table."""
    slacks = {"NCHW": 1.25, "NHWC": 1.25, "NTCHW": 1.25, "NHW": 1.03, "CHW": 1.01, "HWC": 1.01, "HW": 1.01}
    return ((layout, slack) for layout, slack in slacks.items() if len(layout) == len(sizes))


def _is_credible(model: Model, info: TensorInfo, declared: dict[str, int | None]) -> bool:
    """An input with no axis for channels may as well be a table of numbers, or of tokens."""
    if declared.get("T", 1) not in (None, 1):
        return False
    if "P" in declared:
        return declared["P"] == FLAT_SIDE**2 and info.dtype != "int64"
    if "C" in declared:
        return True
    if "N" in declared:
        return declared["N"] in (None, 1)
    convolves = any(isinstance(node.op, ops.Conv) and len(node.op.strides) == 2 for node in model.graph.nodes)
    return convolves and declared["H"] != 1 and declared["W"] != FLAT_SIDE**2 and info.dtype != "int64"


def _try(model: Model, signature: Signature, extra: int) -> Signature:
    """The signature with each open side `extra` pixels above the trial size. Raises ModelError if that does not fit."""
    height, width = (side or trial + extra for side, trial in zip(signature.size, TRIAL_SIZE, strict=True))
    signature = replace(signature, trial_size=(height, width))
    sized = sized_graph(model, signature)
    outputs = (
        replace(info, shape=_filled(output.shape, info.shape))
        for info, output in zip(model.outputs, sized.outputs, strict=True)
    )
    return replace(signature, outputs=tuple(outputs))


def _filled(inferred: Shape | None, declared: Shape | None) -> Shape | None:
    """A size that depends on the data cannot be inferred, but a model may pad its results to one that it declares."""
    if inferred is None or declared is None or len(inferred) != len(declared):
        return declared if inferred is None else inferred
    return tuple(given if size is None else size for size, given in zip(inferred, declared, strict=True))


def _find_multiple(model: Model, signature: Signature) -> int:
    """The least step in size at which the branches of the model still meet, and its maps still cover the input."""
    if recorded := model.metadata.image.multiple:
        return recorded
    workable = []
    for multiple in MULTIPLES:
        try:
            other = _try(model, signature, multiple)
        except ModelError:
            continue
        if _zooms(other) == _zooms(signature):
            return multiple
        workable.append(multiple)
    return workable[0] if workable else 2 * MULTIPLES[-1]


def _zooms(signature: Signature) -> list[float]:
    return [
        (shape[layout.index(axis)] or 0) / side
        for shape in (output.shape or () for output in signature.outputs)
        if (layout := map_layout(shape, signature.trial_size))
        for axis, side in zip("HW", signature.trial_size, strict=True)
    ]
