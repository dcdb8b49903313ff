"""Local response normalisation, as in AlexNet."""

from workbench import ops
from workbench.graph.builder import GraphBuilder
from workbench.graph.graph import Value


def local_response(b: GraphBuilder, x: Value, reach: tuple[int, int], alpha: float, beta: float, bias: float) -> Value:
    """x[N, C, ...] / (bias + alpha * s) ** beta, where s sums the squares from `reach` channels before to after.

    A format whose `alpha` multiplies the mean of the squares divides it by the window's size first.
    """
    size = sum(reach) + 1
    squares = b.add(ops.Reshape(), b.add(ops.Mul(), x, x), [0, 0, -1])
    pool = ops.AveragePool((size, 1), (1, 1), (1, 1), (reach, (0, 0)), count_padding=True)
    means = b.add(ops.Reshape(), b.add(pool, b.add(ops.Unsqueeze(), squares, [1])), b.add(ops.Shape(), x))
    divisor = b.add(ops.Add(), b.add(ops.Mul(), means, alpha * size), bias)
    return b.add(ops.Mul(), x, b.add(ops.Pow(), divisor, -beta))
