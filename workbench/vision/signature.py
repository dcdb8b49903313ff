"""What a model's inputs and outputs look like when it is given a picture, found by type inference alone."""

from dataclasses import dataclass, replace
from itertools import product

from workbench.errors import InputError, ModelError, UnsupportedError
from workbench.model import Model
from workbench.passes.specialise import specialise
from workbench.tensors.types import Shape, TensorInfo

TRIAL_SIZE = (256, 384)  # for open sides: a multiple of every likely stride, and not square
# Exporters often leave open a side that the model fixes after all: a line of text's height, or a classifier's size.
IMPLIED_SIZES = ((None, None), (48, None), (32, None), (224, 224))
MULTIPLES = (1, 2, 4, 8, 16, 32, 64)


@dataclass(frozen=True)
class Signature:
    """`size` is `declared_size` with any side that the model implies. `outputs` have the shapes for `trial_size`."""

    name: str  # of the input that takes the picture
    layout: str
    channels: int
    declared_size: tuple[int | None, int | None]
    size: tuple[int | None, int | None]
    trial_size: tuple[int, int] = TRIAL_SIZE
    outputs: tuple[TensorInfo, ...] = ()
    multiple: int = 1  # that open sides must be of


def find_signature(model: Model, info: TensorInfo, layout: str | None = None) -> Signature:
    """The first way to read `info` as a picture that the model's operators accept."""
    problem = None
    for (axes, channels), (height, width) in product(readings(info, layout), IMPLIED_SIZES):
        sides = dict(zip(axes, info.shape or (), strict=False))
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
    cause = f" ({problem})" if problem else ""
    raise InputError(
        f"input {info} does not take a picture of 1 or 3 channels{f' as {layout}' if layout else ''}{cause}; "
        "give the model a tensor with model.compile().run(x)"
    )


def readings(info: TensorInfo, layout: str | None = None) -> list[tuple[str, int]]:
    """The layouts and channel counts that the input's shape allows, the likeliest first."""
    layouts = [layout] if layout else [info.layout] if info.layout else ["NCHW", "NHWC", "HWC", "NHW", "CHW"]
    if info.dtype.kind not in "iuf":
        return []
    allowed = []
    for axes in layouts:
        shape = (None,) * len(axes) if info.shape is None else info.shape
        if len(shape) == len(axes):
            declared = dict(zip(axes, shape, strict=True))
            if axes != "NHW" or declared["N"] in (None, 1):
                allowed += [(axes, count, declared) for count in (3, 1) if declared.get("C", 1) in (None, count)]
    allowed.sort(key=lambda reading: reading[2].get("C", 1) is None)
    return [(axes, count) for axes, count, _ in allowed]


def map_layout(shape: Shape | None, input_size: tuple[int, int]) -> str | None:
    """The axes of an output that is a map over the input, with the input's proportions; None if it is no such map."""
    sizes = tuple(1 if size is None else size for size in shape or ())
    skews = {}
    for layout, slack in (("NCHW", 1.25), ("NHWC", 1.25), ("NHW", 1.01)):  # three axes are more often a table
        axes = dict(zip(layout, sizes, strict=False))
        if len(layout) == len(sizes) and axes["N"] == 1 and 0 not in sizes and min(axes["H"], axes["W"]) > 3:
            ratios = axes["H"] / input_size[0], axes["W"] / input_size[1]
            if (skew := max(ratios) / min(ratios)) < slack:
                skews[layout] = skew
    return min(skews, key=skews.__getitem__, default=None)


def _try(model: Model, signature: Signature, extra: int) -> Signature:
    """The signature with each open side `extra` pixels above the trial size. Raises ModelError if that does not fit."""
    height, width = (side or trial + extra for side, trial in zip(signature.size, TRIAL_SIZE, strict=True))
    shape = tuple({"N": 1, "C": signature.channels, "H": height, "W": width}[axis] for axis in signature.layout)
    sized = specialise(model.graph, [shape if info.name == signature.name else info.shape for info in model.inputs])
    outputs = (replace(info, shape=output.shape) for info, output in zip(model.outputs, sized.outputs, strict=True))
    return replace(signature, trial_size=(height, width), outputs=tuple(outputs))


def _find_multiple(model: Model, signature: Signature) -> int:
    """The least step in size at which the branches of the model still meet, and its maps still cover the input."""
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
