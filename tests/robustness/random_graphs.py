"""Random graphs, on which every backend must give the operators' own meaning, with the passes and without."""

import math
import random
from contextlib import nullcontext
from unittest.mock import patch

import numpy as np

from tests.cpu.guarded import guarded
from tests.graphs import TOLERANCES, Sketch, assert_close
from workbench import ops
from workbench.errors import ModelError
from workbench.tensors.types import Quant

CHANNELS = [1, 2, 3, 4, 8, 16, 17, 33, 64]
UNARY = [
    *(ops.Relu(), ops.Relu(), ops.Clip(0.0, 6.0), ops.Clip(-0.5, 0.3), ops.LeakyRelu(0.1), ops.Sigmoid(), ops.Tanh()),
    *(ops.HardSwish(), ops.HardSigmoid(0.2), ops.Silu(), ops.Gelu(), ops.Abs(), ops.Neg(), ops.Identity(), ops.Atan()),
]
BINARY = [ops.Add(), ops.Add(), ops.Mul(), ops.Mul(), ops.Sub(), ops.Max(), ops.Min(), ops.PRelu()]
STEP = 1 / 16  # of the quantized graphs


class Grower(Sketch):
    """Knows every value as it goes, and keeps only those of a modest size, so that errors cannot grow."""

    def __init__(self, seed, quantized):
        super().__init__(seed)
        self.dice, self.quantized, self.arrays = random.Random(seed), quantized, {}
        self.pick, self.pool = self.dice.choice, []
        area = [self.pick([1, 2, 5, 8, 12, 19]) for _ in range(2)]
        shape = self.pick([1, 1, 1, 3]), self.pick(CHANNELS), *area
        for _ in range(self.pick([1, 1, 2])):
            x = self.input(*shape)
            self.arrays[x] = self.feed[x.name]
            self.pool.append(self.stored(x))

    def add_many(self, op, *inputs):
        results = super().add_many(op, *inputs)
        if node := results[0].producer:
            arrays = [self.arrays[x] if x.constant is None else x.data for x in node.inputs]
            self.arrays.update(zip(results, op.apply(arrays, [y.dtype for y in results]), strict=True))
        return results

    def grow(self):
        x = self.pool[-1] if self.dice.random() < 0.7 else self.pick(self.pool)
        images = [self.conv] * 5 + [self.pooled, self.transposed_conv, self.batch_norm, self.resized, self.shuffled]
        others = [self.unary] * 3 + [self.binary] * 3 + [self.gated, self.dense, self.joined, self.moved, self.moved]
        try:
            y = self.pick([*images * (x.rank == 4), *others, self.along_axis])(x)
        except ModelError:  # the sizes that were drawn do not fit
            return
        if y.rank and y.type.size < 50_000 and np.abs(self.arrays[y]).max(initial=0) < 30:
            self.pool.append(self.stored(y))

    def stored(self, y):
        if not self.quantized:
            return y
        dtype, zero = self.pick([("int8", 0), ("int8", -20), ("uint8", 128)])
        quant = Quant.of(STEP, zero)
        return self.add(ops.Dequantize(quant), self.add(ops.Quantize(quant, np.dtype(dtype)), y))

    def weights(self, *shape, terms):
        """Their sum over `terms` inputs is about as large as one input."""
        scale = 1 / math.sqrt(terms or 1)
        if not self.quantized:
            return self.random(*shape, scale=scale)
        steps = self.constant(self.rng.integers(-127, 128, shape), np.int8)
        return self.add(ops.Dequantize(Quant.of(scale / 100)), steps)

    def bias(self, count):
        return [self.random(count)] * self.pick([0, 1])

    def window(self):
        kernel = self.pick([(1, 1), (1, 1), (3, 3), (3, 3), (2, 2), (5, 5), (1, 3)])
        strides, dilations = self.pick([(1, 1)] * 4 + [(2, 2), (1, 2)]), self.pick([(1, 1)] * 6 + [(2, 1)])
        pads = tuple((self.dice.randrange(size), self.dice.randrange(size)) for size in kernel)
        return kernel, strides, dilations, self.pick(["same_upper", "same_lower", pads])

    def conv(self, x):
        (kernel, *window), channels = self.window(), x.sizes[1]
        groups = self.pick([1, 1, channels or 1, 2 - channels % 2])
        filters = groups * (self.pick(CHANNELS) if groups <= 2 else self.pick([1, 1, 2]))
        weights = self.weights(filters, channels // groups, *kernel, terms=channels // groups * math.prod(kernel))
        return self.add(ops.Conv(*window, groups), x, weights, *self.bias(filters))

    def transposed_conv(self, x):
        (kernel, *window), channels, filters = self.window(), x.sizes[1], self.pick(CHANNELS)
        weights = self.weights(channels, filters, *kernel, terms=channels * math.prod(kernel))
        return self.add(ops.ConvTranspose(*window), x, weights, *self.bias(filters))

    def pooled(self, x):
        ceil, counted = self.pick([False, True]), self.pick([False, True])
        return self.add(
            self.pick([ops.MaxPool(*self.window(), ceil), ops.AveragePool(*self.window(), ceil, counted)]), x
        )

    def batch_norm(self, x):
        statistics = self.random(4, x.sizes[1])
        return self.add(ops.BatchNorm(1e-3), x, *statistics[:3], np.abs(statistics[3]) + 1)

    def resized(self, x):
        op = ops.Resize(self.pick(["nearest", "linear"]), self.pick(["half_pixel", "align_corners"]), axes=(2, 3))
        return self.add(op, x, [self.pick([size * 2, size, 7]) if size else 0 for size in x.sizes[2:]])

    def shuffled(self, x):
        return self.add(self.pick([ops.DepthToSpace, ops.SpaceToDepth])(2, self.pick([False, True])), x)

    def unary(self, x):
        return self.add(self.pick(UNARY), x)

    def binary(self, x):
        constant = self.random(*(self.pick([1, size]) for size in x.sizes[self.dice.randrange(x.rank + 1) :]))
        channelwise = self.random(*x.sizes[1:2], *[1] * (x.rank - 2))
        other = self.pick([constant, channelwise, *[y for y in self.pool if y.shape == x.shape][-3:]])
        return self.add(self.pick(BINARY), *self.pick([(x, other), (x, other), (other, x)]))

    def gated(self, x):
        gate = self.add(ops.ReduceMean(), x, list(range(2, x.rank))) if x.rank > 2 and self.pick([0, 1]) else x
        return self.add(ops.Mul(), x, self.add(self.pick([ops.Sigmoid(), ops.HardSigmoid(1 / 6)]), gate))

    def dense(self, x):
        if x.rank > 1 and x.type.size * x.sizes[-2] < 10**6 and self.dice.random() < 0.3:
            turned = self.add(ops.Transpose((*range(x.rank - 2), x.rank - 1, x.rank - 2)), x)
            return self.add(ops.MatMul(), x, turned)
        return self.add(ops.MatMul(), x, self.weights(x.sizes[-1], self.pick(CHANNELS), terms=x.sizes[-1]))

    def joined(self, x):
        axis = self.pick([min(1, x.rank - 1), self.dice.randrange(x.rank)])
        rest = (*x.sizes[:axis], *x.sizes[axis + 1 :])
        alike = [y for y in self.pool if y.rank == x.rank and (*y.sizes[:axis], *y.sizes[axis + 1 :]) == rest]
        return self.add(ops.Concat(axis), *self.dice.choices(alike, k=self.pick([0, 1, 2])), x)

    def moved(self, x):
        axis, size = self.pick(list(enumerate(x.sizes)))
        match self.dice.randrange(8):
            case 0 | 1:
                return self.add(ops.Transpose(tuple(self.dice.sample(range(x.rank), x.rank))), x)
            case 2:
                merged = [*x.sizes[:axis], math.prod(x.sizes[axis : axis + 2]), *x.sizes[axis + 2 :]]
                return self.add(ops.Reshape(True), x, self.pick([merged, [*x.sizes[:axis], 1, *x.sizes[axis:]][-5:]]))
            case 3:
                start, end, step = self.pick([(1, size, 1), (0, size, 2), (size, -size - 1, -1), (0, size // 2, 1)])
                return self.add(ops.Slice(), x, [start], [end], [axis], [step])
            case 4:
                return self.pick(self.add_many(ops.Split(axis, 2), x))
            case 5:
                pads = [self.pick([0, 1, 2]) * (at % x.rank >= x.rank - 2) for at in range(2 * x.rank)]
                mode = self.pick(["constant", "constant", "reflect", "edge"]) if x.type.size else "constant"
                return self.add(ops.Pad(mode), x, pads, self.pick([0.0, 0.0, 1.5]))
            case 6:
                return self.add(ops.Gather(axis), x, [self.dice.randrange(-size, size) for _ in range(min(size, 3))])
        return self.add(ops.Tile(), x, [1 + (at == axis) for at in range(x.rank)])

    def along_axis(self, x):
        axis, keep = self.dice.randrange(x.rank), self.pick([False, True])
        if self.pick([False, True]):
            return self.add(self.pick([ops.Softmax(axis), ops.LogSoftmax(axis), ops.Normalize(axis, 0.1)]), x)
        axes = sorted({axis, self.dice.randrange(x.rank)})
        return self.add(self.pick([ops.ReduceMean, ops.ReduceMax, ops.ReduceSum])(keep), x, axes)


def check(seed):
    """Returns the steps that the cpu backend planned."""
    sketch, steps = Grower(seed, quantized=seed % 5 == 0), []
    for _ in range(sketch.pick([3, 8, 16])):
        sketch.grow()
    outputs = [sketch.pool[-1], *sketch.dice.choices(sketch.pool, k=sketch.pick([0, 0, 1, 3]))]
    largest = max(np.abs(sketch.arrays[y]).max(initial=1) for y in sketch.pool)
    for backends, passes in ((["cpu", "reference"], True), (["cpu", "reference"], False), (["reference"], True)):
        with (
            nullcontext() if passes else patch("workbench.runtime.planning.planner.optimise", lambda graph: graph),
            patch("workbench.runtime.arena.working_memory", guarded),
            sketch.session(*outputs, backends=backends, threads=1 + seed % 3) as session,
        ):
            steps += [step for step in session.plan.steps if step.backend == "cpu"]
            for got, y in zip(session.run(sketch.feed), outputs, strict=True):
                want = sketch.arrays[y]
                if sketch.quantized:  # a sum that falls on the other side of a half moves later results by some steps
                    assert got.shape == want.shape and np.sum(~(abs(got - want) < 4.5 * STEP)) <= 0.02 * want.size
                else:
                    assert_close(got / largest, want / largest, TOLERANCES["winograd"])
    return steps
