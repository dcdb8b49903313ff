"""`wb.Builder`: the common layers, each a line or two over `Draft.op`."""

from collections.abc import Sequence
from typing import Any, Literal, TypeAlias

import numpy as np
from numpy.typing import DTypeLike

from workbench.authoring.draft import Draft
from workbench.authoring.tensor import Operand, Tensor
from workbench.errors import ModelError, require
from workbench.ops.resize import Coordinates, Rounding

Sizes: TypeAlias = int | Sequence[int]  # one number for all spatial axes, or one for each
Pads: TypeAlias = Sizes | Literal["same", "same_lower", "valid"]  # a list may also be all starts, then all ends
AUTO_PADS = {"same": "SAME_UPPER", "same_lower": "SAME_LOWER", "valid": "VALID"}


class Builder(Draft):
    """Writes a model in Python. Each node is checked as it is added.

        b = wb.Builder("edges")
        x = b.input("image", [None, 1, None, None])
        y = b.relu(b.conv(x, weights, pads=1, name="sobel") * 0.25)
        model = b.build(y.named("edges"))

    Images are channels first. `name` names a node and its result. An array or a number can stand for a constant, and a
    quantized tensor is dequantized before any arithmetic on it. `op` adds any other ONNX operator.
    """

    def conv(
        self, x: Tensor, weights: Operand, bias: "Operand | None" = None, *,
        strides: Sizes = 1, pads: Pads = 0, dilations: Sizes = 1, groups: int = 1, name: str = "",
    ) -> Tensor:  # fmt: skip
        """The weights are [filters, channels / groups, ...kernel]."""
        inputs = self._layer(x, weights, bias)
        window = _window(_spatial_axes(inputs[1]), strides, pads, dilations)
        return self._add("Conv", inputs, window | {"group": groups}, name)

    def conv_transpose(
        self, x: Tensor, weights: Operand, bias: "Operand | None" = None, *,
        strides: Sizes = 1, pads: Pads = 0, dilations: Sizes = 1, groups: int = 1, output_padding: Sizes = 0,
        name: str = "",
    ) -> Tensor:  # fmt: skip
        """The weights are [channels, filters / groups, ...kernel]."""
        inputs = self._layer(x, weights, bias)
        count = _spatial_axes(inputs[1])
        window = _window(count, strides, pads, dilations) | {"output_padding": _each(output_padding, count)}
        return self._add("ConvTranspose", inputs, window | {"group": groups}, name)

    def dense(self, x: Tensor, weights: Operand, bias: "Operand | None" = None, *, name: str = "") -> Tensor:
        """`x @ weights + bias`, so the weights are [inputs, outputs]."""
        x, matrix, *rest = self._layer(x, weights, bias)
        if not rest:
            return self.op("MatMul", x, matrix, name=name)
        if len(x.shape or ()) == 2:
            return self.op("Gemm", x, matrix, *rest, name=name)
        return self.op("Add", x @ matrix, *rest, name=name)

    def max_pool(
        self,
        x: Tensor,
        kernel: Sizes,
        *,
        strides: Sizes | None = None,
        pads: Pads = 0,
        ceil: bool = False,
        name: str = "",
    ) -> Tensor:
        """The strides are the kernel's sizes unless given."""
        return self._add("MaxPool", self.alike(x), _pool(x, kernel, strides, pads, ceil), name)

    def average_pool(
        self, x: Tensor, kernel: Sizes, *,
        strides: Sizes | None = None, pads: Pads = 0, ceil: bool = False, count_padding: bool = False, name: str = "",
    ) -> Tensor:  # fmt: skip
        """The strides are the kernel's sizes unless given."""
        window = _pool(x, kernel, strides, pads, ceil)
        return self._add("AveragePool", self.alike(x), window | {"count_include_pad": count_padding}, name)

    def global_average_pool(self, x: Tensor, *, name: str = "") -> Tensor:
        """The mean of each channel: [N, C, ...] to [N, C, 1, ...]."""
        return self.op("GlobalAveragePool", *self.alike(x), name=name)

    def batch_norm(
        self, x: Tensor, scale: Operand, bias: Operand, mean: Operand, variance: Operand, *,
        epsilon: float = 1e-5, name: str = "",
    ) -> Tensor:  # fmt: skip
        """`(x - mean) / sqrt(variance + epsilon) * scale + bias`, with one of each for every channel."""
        return self.op("BatchNormalization", *self.alike(x, scale, bias, mean, variance), epsilon=epsilon, name=name)

    def layer_norm(
        self,
        x: Tensor,
        scale: Operand,
        bias: "Operand | None" = None,
        *,
        axis: int = -1,
        epsilon: float = 1e-5,
        name: str = "",
    ) -> Tensor:
        """Over `axis` and all later axes."""
        return self.op("LayerNormalization", *self._layer(x, scale, bias), axis=axis, epsilon=epsilon, name=name)

    def relu(self, x: Tensor, *, name: str = "") -> Tensor:
        """`max(x, 0)`."""
        return self.op("Relu", *self.alike(x), name=name)

    def leaky_relu(self, x: Tensor, alpha: float = 0.01, *, name: str = "") -> Tensor:
        """`x` where it is positive, and `alpha * x` elsewhere."""
        return self.op("LeakyRelu", *self.alike(x), alpha=float(alpha), name=name)

    def clip(self, x: Tensor, low: float, high: float, *, name: str = "") -> Tensor:
        """`x` kept within `low` and `high`; 0 and 6 make ReLU6."""
        return self.op("Clip", *self.alike(x, low, high), name=name)

    def sigmoid(self, x: Tensor, *, name: str = "") -> Tensor:
        """`1 / (1 + exp(-x))`."""
        return self.op("Sigmoid", *self.alike(x), name=name)

    def tanh(self, x: Tensor, *, name: str = "") -> Tensor:
        """The hyperbolic tangent."""
        return self.op("Tanh", *self.alike(x), name=name)

    def gelu(self, x: Tensor, *, name: str = "") -> Tensor:
        """The exact form, with `erf`."""
        return self.op("Gelu", *self.alike(x), name=name)

    def exp(self, x: Tensor, *, name: str = "") -> Tensor:
        """`e ** x`."""
        return self.op("Exp", *self.alike(x), name=name)

    def softmax(self, x: Tensor, axis: int = -1, *, name: str = "") -> Tensor:
        """Exponentials, scaled to sum to one along `axis`."""
        return self.op("Softmax", *self.alike(x), axis=axis, name=name)

    def sum(self, x: Tensor, axes: Sizes | None = None, *, keepdims: bool = False, name: str = "") -> Tensor:
        """Over the given axes, or over all."""
        return self._reduce("ReduceSum", x, axes, keepdims, name)

    def mean(self, x: Tensor, axes: Sizes | None = None, *, keepdims: bool = False, name: str = "") -> Tensor:
        """Over the given axes, or over all."""
        return self._reduce("ReduceMean", x, axes, keepdims, name)

    def cast(self, x: Tensor, dtype: DTypeLike, *, name: str = "") -> Tensor:
        """The values as another dtype, with no scaling. To round by a scale, use `quantize`."""
        return self.op("Cast", *self.alike(x), to=self.constant(0, dtype).dtype, name=name)

    def reshape(self, x: Tensor, shape: Sequence[int] | Tensor, *, name: str = "") -> Tensor:
        """-1 takes what is left over, and 0 keeps the input's size on that axis."""
        return self.op("Reshape", x, shape, name=name)

    def flatten(self, x: Tensor, *, name: str = "") -> Tensor:
        """[N, ...] to [N, everything else]."""
        return self.op("Flatten", x, axis=1, name=name)

    def transpose(self, x: Tensor, perm: Sequence[int], *, name: str = "") -> Tensor:
        """Axis i of the result is axis `perm[i]` of `x`, as in NumPy."""
        return self.op("Transpose", x, perm=perm, name=name)

    def concat(self, parts: Sequence[Operand], axis: int, *, name: str = "") -> Tensor:
        """Join along an axis that the parts already have."""
        return self.op("Concat", *self.alike(*parts), axis=axis, name=name)

    def split(self, x: Tensor, parts: Sizes, axis: int, *, name: str = "") -> list[Tensor]:
        """Into a number of equal parts, or into parts of the listed lengths."""
        if isinstance(parts, int):
            return self.op("Split", x, axis=axis, num_outputs=parts, outputs=parts, name=name)
        return self.op("Split", x, parts, axis=axis, outputs=len(parts), name=name)

    def pad(
        self, x: Tensor, widths: Sequence[tuple[int, int]],
        mode: Literal["constant", "reflect", "edge", "wrap"] = "constant", *, value: float = 0, name: str = "",
    ) -> Tensor:  # fmt: skip
        """`widths` has (before, after) for every axis."""
        require(all(np.shape(width) == (2,) for width in widths), f"widths {widths} must be (before, after) pairs")
        x, fill = self.alike(x, value)
        return self.op("Pad", x, [width[end] for end in (0, 1) for width in widths], fill, mode=mode, name=name)

    def resize(
        self, x: Tensor, *, size: Sizes | None = None, scale: float | Sequence[float] | None = None,
        mode: Literal["nearest", "linear", "cubic"] = "nearest", coordinates: Coordinates = "half_pixel",
        rounding: Rounding = "round_prefer_floor", name: str = "",
    ) -> Tensor:  # fmt: skip
        """Resample the spatial axes, to a `size` or by a `scale`."""
        require((size is None) != (scale is None), "resize needs either size= or scale=")
        count = _spatial_axes(x)
        scales = None if scale is None else self.constant(_each(scale, count), "float32")
        sizes = None if size is None else self.constant(_each(size, count), "int64")
        how: dict[str, Any] = {"mode": mode, "coordinate_transformation_mode": coordinates, "nearest_mode": rounding}
        return self._add("Resize", [*self.alike(x), None, scales, sizes], how | {"axes": range(2, 2 + count)}, name)

    def strided_slice(
        self, x: Tensor, begin: Sequence[int], end: Sequence[int], strides: Sequence[int], *,
        begin_mask: int = 0, end_mask: int = 0, shrink_mask: int = 0, name: str = "",
    ) -> Tensor:  # fmt: skip
        """`x[begin:end:strides]` on every axis, as TensorFlow and Arm NN spell it.

        Bit i of a mask stands for axis i. It leaves out the begin or the end, or drops the axis, which must then hold
        one element.
        """
        where = f"strided slice{f' {name!r}' if name else ''} of {x}"
        fit = len(begin) == len(end) == len(strides) == len(x.shape or ())
        require(fit, f"{where}: begin, end and strides must each have one number for every axis")
        key: list[int | slice] = []
        for axis, (start, stop, step) in enumerate(zip(begin, end, strides, strict=True)):
            from_edge, to_edge, shrink = (mask >> axis & 1 for mask in (begin_mask, end_mask, shrink_mask))
            require(step != 0, f"{where}: the stride on axis {axis} is zero")
            if shrink and (abs(stop - start) > 1 or step < 0):
                raise ModelError(
                    f"{where}: shrink_mask drops axis {axis}, which must then take one element, going forwards, "
                    f"but it takes {start}:{stop}:{step}; use {start}:{start + 1}:1 or clear that bit"
                )
            first = None if from_edge else start
            last = None if to_edge else stop
            key.append((first or 0) if shrink else slice(first, last, step))
        y = x[tuple(key)]
        return y.named(name) if name else y

    def _add(self, op_type: str, inputs: Sequence[Tensor | None], attributes: dict[str, Any], name: str) -> Tensor:
        return self.op(op_type, *inputs, name=name, outputs=1, **attributes)[0]

    def _layer(self, x: Tensor, weights: Operand, bias: "Operand | None") -> list[Tensor]:
        return self.alike(x, weights) if bias is None else self.alike(x, weights, bias)

    def _reduce(self, op_type: str, x: Tensor, axes: Sizes | None, keepdims: bool, name: str) -> Tensor:
        listed = None if axes is None else _each(axes, 1)
        return self.op(op_type, *self.alike(x), listed, keepdims=keepdims, name=name)


def _spatial_axes(x: Tensor) -> int:
    require(len(x.shape or ()) > 2, f"{x} must have at least three axes")
    return x.value.rank - 2


def _each(given: Any, count: int) -> list[Any]:
    return list(given) if np.ndim(given) else [given] * count


def _window(count: int, strides: Sizes, pads: Pads, dilations: Sizes) -> dict[str, Any]:
    window = {"strides": _each(strides, count), "dilations": _each(dilations, count)}
    if isinstance(pads, str):
        require(pads in AUTO_PADS, f"pads={pads!r} must be numbers or one of {', '.join(map(repr, AUTO_PADS))}")
        return {**window, "auto_pad": AUTO_PADS[pads]}
    sides = _each(pads, count)
    return {**window, "pads": sides * 2 if len(sides) == count else sides}


def _pool(x: Tensor, kernel: Sizes, strides: Sizes | None, pads: Pads, ceil: bool) -> dict[str, Any]:
    count = _spatial_axes(x)
    window = _window(count, kernel if strides is None else strides, pads, 1)
    return {"kernel_shape": _each(kernel, count), **window, "ceil_mode": ceil}
