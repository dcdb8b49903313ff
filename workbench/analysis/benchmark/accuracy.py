"""How near a run's outputs are to those expected. Mean bias is as MindSpore Lite has it, so that figures compare."""

from collections.abc import Mapping
from dataclasses import dataclass
from statistics import fmean

import numpy as np

from workbench.errors import InputError
from workbench.tensors.mismatches import count_mismatches
from workbench.tensors.types import FLOAT32, Array, describe

DEFAULT_MAX_BIAS = 0.5


@dataclass(frozen=True)
class OutputAccuracy:
    """`bias` is in percent. A NaN or an infinity that only one side has makes it infinite, and `cosine` 0."""

    name: str
    bias: float
    cosine: float
    mismatches: int
    size: int


@dataclass(frozen=True, repr=False)
class Accuracy:
    """`bias` and `cosine` are plain means over the outputs, whatever their sizes."""

    outputs: tuple[OutputAccuracy, ...]
    tolerance: float

    @property
    def bias(self) -> float:
        return fmean(output.bias for output in self.outputs)

    @property
    def cosine(self) -> float:
        return fmean(output.cosine for output in self.outputs)

    @property
    def mismatches(self) -> int:
        return sum(output.mismatches for output in self.outputs)

    def failures(
        self, max_bias: float | None = None, min_cosine: float | None = None, max_mismatches: int | None = None
    ) -> list[str]:
        """A sentence for each limit that is broken. With none given, the bias may be 0.5 percent."""
        if max_bias is None and min_cosine is None and max_mismatches is None:
            max_bias = DEFAULT_MAX_BIAS
        found = [
            f"output {y.name!r} and its reference differ in NaN or infinity" for y in self.outputs if y.bias == np.inf
        ]
        if max_bias is not None and not self.bias <= max_bias:
            found.append(f"the mean bias is {self.bias:.6g}%, above {max_bias:g}%")
        if min_cosine is not None and not self.cosine >= min_cosine:
            found.append(f"the cosine similarity is {self.cosine:.7g}, below {min_cosine:.7g}")
        if max_mismatches is not None and self.mismatches > max_mismatches:
            found.append(
                f"{self.mismatches} of the elements are off by over {self.tolerance:g}, above {max_mismatches}"
            )
        return found

    def __repr__(self) -> str:
        whole = OutputAccuracy("", self.bias, self.cosine, self.mismatches, sum(y.size for y in self.outputs))
        rows = [(repr(y.name), y) for y in self.outputs] + [("all outputs", whole)] * (len(self.outputs) > 1)
        return "\n".join(
            f"{label}: mean bias {y.bias:.6g}%, cosine {y.cosine:.7f}, "
            f"{y.mismatches} of {y.size} off by over {self.tolerance:g}"
            for label, y in rows
        )


def measure_accuracy(outputs: Mapping[str, Array], expected: Mapping[str, Array], tolerance: float) -> Accuracy:
    """Of each output in `expected`. Shapes may differ by leading and trailing 1s, and dtypes need not agree."""
    return Accuracy(tuple(_measure(name, outputs[name], want, tolerance) for name, want in expected.items()), tolerance)


def mean_bias(got: Array, want: Array) -> float:
    """The mean relative error, in percent, of the elements that are off, and of those alone.

    Where zero is expected, the absolute error stands in for the relative one.
    """
    error = np.abs(got - want)
    size = np.abs(want)
    near_zero = size < np.finfo(np.float32).eps
    counted = np.where(near_zero, error > 1e-5, error > 1e-8 + 1e-5 * size)
    return 100 * float(np.mean((error / np.where(near_zero, 1, size))[counted])) if counted.any() else 0.0


def cosine_similarity(got: Array, want: Array) -> float:
    """Zeros have no direction: they score 1 against zeros, and 0 against anything else."""
    norms = np.linalg.norm(got) * np.linalg.norm(want)
    return float(np.clip(np.vdot(got, want) / norms, -1, 1)) if norms else float(np.array_equal(got, want))


def _measure(name: str, got: Array, want: Array, tolerance: float) -> OutputAccuracy:
    if not all(isinstance(each, np.ndarray) and np.can_cast(each.dtype, np.float64) for each in (got, want)):
        raise InputError(f"output {name!r} cannot be checked, as it or its reference is not a tensor of real numbers")
    if _core(got.shape) != _core(want.shape):
        shapes = f"{describe(got.dtype, got.shape)}, but {describe(want.dtype, want.shape)}"
        raise InputError(f"output {name!r} is {shapes} was expected")
    if got.dtype == FLOAT32:  # the "0.1" of a text file means the float32 nearest to it
        want = want.astype(FLOAT32)
    common = got.dtype if got.dtype == want.dtype else np.dtype(np.float64)
    got = got.astype(common).ravel()
    want = want.astype(common).ravel()
    mismatches = count_mismatches(got, want, tolerance)
    finite = np.isfinite(got) & np.isfinite(want)
    if count_mismatches(got[~finite], want[~finite]):
        return OutputAccuracy(name, np.inf, 0.0, mismatches, got.size)
    pair = got[finite].astype(np.float64), want[finite].astype(np.float64)
    return OutputAccuracy(name, mean_bias(*pair), cosine_similarity(*pair), mismatches, got.size)


def _core(shape: tuple[int, ...]) -> tuple[int, ...]:
    """Without the 1s at either end."""
    long = [axis for axis, size in enumerate(shape) if size != 1]
    return shape[long[0] : long[-1] + 1] if long else ()
