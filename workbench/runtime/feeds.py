"""Check what the caller gives against what the model takes, and say how to mend a mismatch."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any, TypeAlias, TypeVar

import numpy as np
from numpy.typing import ArrayLike

from workbench.errors import InputError
from workbench.graph.graph import Value
from workbench.tensors.types import Array, DType, Shape, describe, fits, is_float
from workbench.wording import did_you_mean, suggestion

T = TypeVar("T")
Feed: TypeAlias = ArrayLike | Mapping[str, ArrayLike]


def arrays_of(feed: Feed, inputs: Sequence[Value]) -> list[Array]:
    """One array for each input, in the model's order, of the right dtype and an allowed shape."""
    if not isinstance(feed, (dict, Mapping)):  # the test for a dict is much the quicker
        if len(inputs) != 1:
            raise InputError(f"the model has {len(inputs)} inputs; pass a dict with {_listed(inputs)}")
        return [_checked(inputs[0], feed)]
    arrays = [_checked(x, feed[x.name]) for x in inputs if x.name in feed]
    if not len(feed) == len(arrays) == len(inputs):
        named = by_tensor_name(feed, inputs)
        if missing := [x for x in inputs if x.name not in named]:
            raise InputError(f"no value was given for {_listed(missing)}")
        return [_checked(x, named[x.name]) for x in inputs]
    return arrays


def shapes_of(shapes: Mapping[str, Sequence[int]], inputs: Sequence[Value]) -> list[Shape | None]:
    """The shape of each input: the one given, else the model's own."""
    if not isinstance(shapes, Mapping):
        raise InputError(f"shapes must be a dict from input name to shape; the inputs are {_listed(inputs)}")
    shapes = by_tensor_name(shapes, inputs)
    result = []
    for x in inputs:
        shape = tuple(shapes[x.name]) if x.name in shapes else x.shape
        if x.name in shapes and shape is not None:
            if not all(isinstance(size, int | np.integer) and size >= 0 for size in shape):
                raise InputError(f"the shape of input {x.name!r} must be whole numbers, not {shape}")
            shape = tuple(map(int, shapes[x.name]))
            if not fits(shape, x.shape):
                raise _mismatch(x, x.dtype, shape)
        result.append(shape)
    return result


def by_tensor_name(given: Mapping[str, T], inputs: Sequence[Value]) -> dict[str, T]:
    """What is given for some of the inputs, each under its name or its alias."""
    aliases = {x.alias: x.name for x in inputs if x.alias}
    check_names(given, [*aliases, *(x.name for x in inputs)], "input")
    return without_aliases(given, aliases)


def without_aliases(given: Mapping[str, T], aliases: Mapping[str, str]) -> dict[str, T]:
    """The same, with a tensor's name in place of each alias."""
    for alias, name in aliases.items():
        if alias in given and name in given:
            raise InputError(f"{alias!r} and {name!r} are the same tensor; give only one of them")
    return {aliases.get(name, name): item for name, item in given.items()}


def check_names(names: Iterable[str], allowed: Iterable[str], what: str) -> None:
    known = dict.fromkeys(allowed)
    for name in names:
        if name not in known:
            hint = suggestion(known) if len(known) <= 8 else did_you_mean(name, known, most=3)
            raise InputError(f"the model has no {what} {name!r}.{hint}")


def _checked(x: Value, given: Any) -> Array:
    if type(given) is np.ndarray and given.shape == x.type.shape and given.dtype == x.type.dtype:
        return given
    if x.dtype.hasobject:
        return given  # type: ignore[no-any-return]
    try:
        array = np.asarray(given)
    except (ValueError, TypeError) as problem:
        raise InputError(f"input {x.name!r} needs {x.type} but got something that is no array: {problem}") from problem
    if array.dtype.kind in "OSU":
        hint = "To run a picture, use wb.Pipeline(model)(image)."
        raise InputError(f"input {x.name!r} needs {x.type} but got a {type(given).__name__}.\n{hint}")
    if array.dtype != x.dtype and converts(array, x.dtype, typed=hasattr(given, "dtype")):
        array = array.astype(x.dtype)
    if array.dtype != x.dtype or (array.shape != x.shape and not fits(array.shape, x.shape)):
        raise _mismatch(x, array.dtype, array.shape)
    return array


def converts(array: Array, dtype: DType, typed: bool) -> bool:
    """Whether the numbers keep their meaning as `dtype`. Bytes for a float input do not: they are unscaled pixels."""
    if is_float(dtype):
        # A PIL image, a bytearray or a list of uint8 arrays has no dtype either, but Python's integers are wide.
        return is_float(array.dtype) or (not typed and array.dtype in (int, bool))
    if array.dtype.kind not in "iu" or dtype.kind not in "iu" or array.itemsize == dtype.itemsize == 1:
        return False
    return np.array_equal(array.astype(dtype), array)


def _mismatch(x: Value, dtype: DType, shape: Shape) -> InputError:
    lines = [f"input {x.name!r} needs {x.type} but got {describe(dtype, shape)}."]
    if not fits(shape, x.shape):
        lines.append(_shape_hint(shape, x.dims))
    if dtype != x.dtype and is_float(x.dtype) and dtype.kind in "iu":
        lines.append("If these are pixels, scale them as the model expects (often x / 255); wb.Pipeline can do that.")
    elif dtype != x.dtype and x.type.quant is not None:
        lines.append(f"The input is quantized, with {x.type.quant}; wb.Pipeline can convert a picture.")
    elif dtype != x.dtype:
        lines.append(f"If the values are right, convert them with x.astype({x.dtype.name!r}).")
    return InputError("\n".join(lines))


def _shape_hint(shape: Shape, wanted: Shape) -> str:
    if fits((1, *shape), wanted):
        return "The batch axis seems to be missing; try x[None]."
    if shape[:1] == (1,) and fits(shape[1:], wanted):
        return "The model takes no batch axis; try x[0]."
    batched, prefix = ((1, *shape), "x[None]") if len(shape) == 3 else (shape, "x")
    for perm, place in (((0, 2, 3, 1), "first"), ((0, 3, 1, 2), "last")):
        if len(batched) == 4 and fits(tuple(batched[axis] for axis in perm), wanted):
            return f"The channels seem to come {place}; try {prefix}.transpose{perm}."
    if fits((1, *shape[1:]), wanted):
        return "The model's batch size is fixed at 1; run the items one at a time."
    return "Resize or reshape it; for a picture, wb.Pipeline does that."


def _listed(inputs: Sequence[Value]) -> str:
    return ", ".join(f"{x.alias!r}: {x.type}" if x.alias else repr(x) for x in inputs) or "nothing in it"
