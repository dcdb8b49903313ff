"""How much of a layer's error rounding can explain."""

from collections.abc import Callable, Sequence

import ml_dtypes
import numpy as np

from workbench.analysis.compare.distance import Distance
from workbench.analysis.compare.kinds import NORMS, PRODUCTS, kind_of
from workbench.analysis.compare.layers import Layer
from workbench.analysis.compare.networks import Network
from workbench.tensors.types import FLOAT32, Array

# In float32, a layer whose error is under its floor needs no closer look.
FLOOR = 1e-5  # libraries add in different orders, and have their own polynomials for exp and erf
_FLOOR_OF_NORMS = 2e-6  # their arithmetic is short and exact, and a wrong epsilon moves them very little
_FLOOR_OF_SAMPLING = 2e-4  # a coordinate or an angle of some hundreds is rounded before it is used
_SAMPLING = frozenset({"resize", "gridsample", "sin", "cos"})
_CEILING = 1e-2  # more is a difference, however badly the layer is conditioned
_NUDGE = 2.0**-16  # enough to change how every sum rounds, while its square is less than one rounding
_MARGIN = 3  # times the measured noise
_NARROW_ROUNDINGS = 4  # times the spacing of a 16-bit type


class Tolerance:
    """`narrowest` names the least exact floating-point type that sets the networks apart.

    `at_outputs` is more than the rounding of all the layers usually builds up to.
    """

    def __init__(self, networks: Sequence[Network]) -> None:
        first, second = networks
        types = {"float32", *first.computes_in, *second.computes_in, *({*first.stores_in} ^ {*second.stores_in})}
        self.narrowest = max(types, key=_spacing)
        self._narrow_floor = 0 if self.narrowest == "float32" else _NARROW_ROUNDINGS * _spacing(self.narrowest)
        self.at_outputs = max(1e-3, 10 * self._narrow_floor)

    def floor(self, layer: Layer) -> float:
        kinds = {kind_of(node) for nodes in layer.nodes for node in nodes}
        if kinds & _SAMPLING:
            return max(self._narrow_floor, _FLOOR_OF_SAMPLING)
        return max(self._narrow_floor, _FLOOR_OF_NORMS if kinds & NORMS and not kinds & PRODUCTS else FLOOR)

    def is_exceeded(
        self, layer: Layer, error: float, run: Callable[[Sequence[Array]], Array] | None, inputs: Sequence[Array]
    ) -> bool:
        """`run` computes the layer from `inputs`, or is None if its result is rounded to integers."""
        floor = self.floor(layer)
        if error <= floor or error > _CEILING or run is None:
            return error > floor
        return error > floor + _MARGIN * _noise(run, inputs)


def _noise(run: Callable[[Sequence[Array]], Array], inputs: Sequence[Array]) -> float:
    """The layer's own rounding error on these inputs, which is large where big numbers cancel.

    The inputs are nudged up and down by the same amounts. In exact arithmetic, the mean of those two results would be
    the result itself.
    """
    rng = np.random.default_rng(0)
    nudges = [_NUDGE * rng.standard_normal(x.shape, np.float32) if x.dtype == FLOAT32 else None for x in inputs]

    def nudged(sign: int) -> Array:
        return run([x if by is None else x * (1 + sign * by) for x, by in zip(inputs, nudges, strict=True)])

    up = nudged(1)
    down = nudged(-1)
    if up.shape != down.shape:
        return 0
    return float(Distance.between(run(inputs), (up.astype(np.float64) + down) / 2))


def _spacing(dtype: str) -> float:
    return float(ml_dtypes.finfo(np.dtype(dtype)).eps)  # type: ignore[no-untyped-call]
