"""Which sizes of its inputs an export may leave open.

An export follows one path through the module's Python code. PyTorch notes what that path assumes of the sizes, such as
`batch <= 4`, but leaves those conditions out of the ONNX graph, which is then silently wrong where one fails. Many are
only about memory layout, and do not matter. So we try the export at a size that breaks each.
"""

from collections.abc import Callable, Iterator, Sequence
from typing import Any, TypeAlias

import torch
from torch.utils import _pytree as pytree

from workbench.formats.pytorch.calls import Call, Shapes

Axes: TypeAlias = list[list[int]]  # for each tensor of a call

_BATCHES = (*range(1, 66), 128, 256, 512, 1024)
_MOST_GROWTH = 16  # a trial with more times the example's elements is too dear, and counts as failed
_TOLERANCE = 1e-3  # of the largest value; both sides run PyTorch's kernels


class SizeError(Exception):
    """The export is not right at all the sizes that it leaves open."""


def with_other_batches(call: Call) -> list[Shapes]:
    """The call's shapes at other batch sizes. The batch is every first axis as long as the first tensor's."""
    batch = next((shape[0] for shape in call.shapes if shape), None)
    return [
        tuple((other, *shape[1:]) if shape[:1] == (batch,) else shape for shape in call.shapes)
        for other in (_BATCHES if batch else ())
    ]


def varying_axes(call: Call, others: Sequence[Shapes]) -> Axes:
    return [
        [axis for axis, size in enumerate(shape) if any(other[index][axis] != size for other in others)]
        for index, shape in enumerate(call.shapes)
    ]


def without_ones(call: Call, axes: Axes) -> Call:
    """An open size of 1 becomes 2, since PyTorch treats 1 as a special case and would often fix it."""
    shapes = tuple(
        tuple(max(size, 2) if axis in open_axes else size for axis, size in enumerate(shape))
        for shape, open_axes in zip(call.shapes, axes, strict=True)
    )
    return call if shapes == call.shapes else call.resized(shapes)


def check(program: Any, module: Any, call: Call, others: Sequence[Shapes]) -> None:
    """Raise `SizeError` unless the `ExportedProgram` can be trusted at the call's shapes and at the `others`."""
    inputs = [node.meta["val"] for node in program.graph.nodes if node.name in program.graph_signature.user_inputs]
    sizes = [size for tensor in inputs if isinstance(tensor, torch.Tensor) for size in tensor.shape]
    trials = {call.shapes: None}
    for holds in _conditions(program, sizes):
        broken = (shapes for shapes in others if not holds([size for shape in shapes for size in shape]))
        trials[next(broken, call.shapes)] = None
    for shapes in trials:
        if _elements(shapes) > _MOST_GROWTH * _elements(call.shapes) or not _agrees(
            program, module, call.resized(shapes)
        ):
            raise SizeError(f"the export differs from the module for inputs of {shapes}")


def _conditions(program: Any, sizes: Sequence[Any]) -> Iterator[Callable[[Sequence[int]], bool]]:
    """Each takes the sizes of all the inputs, in one row."""
    symbols = {size.node.expr: index for index, size in enumerate(sizes) if isinstance(size, torch.SymInt)}
    if not symbols:
        raise SizeError("the module fixes its sizes")

    def condition(formula: Any) -> Callable[[Sequence[int]], bool]:
        return lambda row: bool(formula.subs({symbol: row[index] for symbol, index in symbols.items()}))

    for index, size in enumerate(sizes):  # an open size may have been fixed, or tied to another
        if isinstance(size, torch.SymInt):
            yield lambda row, index=index, other=symbols[size.node.expr]: row[index] == row[other]  # type: ignore[misc]
        else:
            yield lambda row, index=index, size=size: row[index] == size  # type: ignore[misc]
    known = sizes[next(iter(symbols.values()))].node.shape_env
    formulas = [guard.expr for guard in known.guards]
    formulas += [each.expr for group in known.deferred_runtime_asserts.values() for each in group]
    for symbol, bounds in program.range_constraints.items():
        formulas += [symbol >= bounds.lower, *([symbol <= bounds.upper] if bounds.upper.is_Integer else [])]
    for formula in formulas:
        if formula.free_symbols <= symbols.keys():  # the rest are about sizes that depend on values
            yield condition(formula)


class _Unchecked(torch.fx.Interpreter):  # type: ignore[misc]
    """Runs a program without its assertions, as the ONNX graph does."""

    def run_node(self, node: Any) -> Any:
        is_check = any(word in str(node.target) for word in ("_assert", "sym_constrain_range", "_guards_fn"))
        return None if is_check and not node.users else super().run_node(node)


def _agrees(program: Any, module: Any, call: Call) -> bool:
    torch.default_generator.manual_seed(0)
    wanted = call.run(module)
    torch.default_generator.manual_seed(0)
    arguments = pytree.tree_leaves((call.args, call.kwargs))
    got = _Unchecked(program.module()).run(*arguments, enable_io_processing=False)
    declared = [node.meta["val"] for node in program.graph.output_node().args[0][-len(wanted) :]]
    return all(
        ours.shape == theirs.shape and ours.ndim == promised.ndim and _close(ours, theirs)
        for ours, theirs, promised in zip(got, wanted, declared, strict=True)
    )


def _close(ours: Any, theirs: Any) -> bool:
    if not theirs.is_floating_point() or not theirs.numel():
        return bool(torch.equal(ours, theirs))
    tolerance = max(_TOLERANCE, 8 * torch.finfo(theirs.dtype).eps) * float(theirs.nan_to_num(0, 0, 0).abs().max())
    return bool(torch.allclose(ours, theirs, rtol=0, atol=tolerance, equal_nan=True))


def _elements(shapes: Shapes) -> int:
    return sum(torch.Size(shape).numel() for shape in shapes)
