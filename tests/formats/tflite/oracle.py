"""One-operator TFLite models, and LiteRT's answers for them."""

from dataclasses import dataclass

import numpy as np
from ai_edge_litert.interpreter import Interpreter, OpResolverType

import workbench as wb
from scripts.fixtures.tflite_writer import Writer


@dataclass
class Tensor:
    """An input of the model, unless it is `constant`. A result has no `data`."""

    data: np.ndarray | None = None
    quant: tuple | None = None
    constant: bool = False
    dtype: str = "float32"
    shape: tuple = ()


class Case:
    """An operand that is an array is a weight, and one that is a list or a number is an int32 constant."""

    def __init__(self, op_type, *operands, table="", results=("float32",), **options):
        self.op_type, self.table, self.options = op_type, table, options
        self.operands = [_as_tensor(operand) for operand in operands]
        self.results = [Tensor(dtype=result) if isinstance(result, str) else result for result in results]
        self.inputs = [x.data for x in self.operands if x and not x.constant]

    def __repr__(self):
        return self.op_type

    def file(self, open_sizes=False):
        """With `open_sizes`, all of an input's sizes but the last are left open."""
        writer, operands = Writer(), []
        for x in self.operands:
            if x is None:
                operands.append(-1)
            elif x.constant:
                operands.append(writer.weight(x.data, quant=x.quant))
            else:
                shape = (*[-1] * (x.data.ndim - 1), *x.data.shape[-1:]) if open_sizes else x.data.shape
                operands.append(writer.input(x.data.dtype, shape, quant=x.quant))
        results = [writer.tensor(y.dtype, y.shape, quant=y.quant) for y in self.results]
        writer.operator(self.op_type, operands, results, self.table, **self.options)
        return writer.finish(results)


def _as_tensor(operand):
    if operand is None or isinstance(operand, Tensor):
        return operand
    return Tensor(np.asarray(operand, None if isinstance(operand, np.ndarray | np.generic) else np.int32), None, True)


def litert(data, inputs, kernels="BUILTIN_REF"):
    interpreter = Interpreter(model_content=data, num_threads=1, experimental_op_resolver_type=OpResolverType[kernels])
    for port, x in zip(interpreter.get_input_details(), inputs, strict=True):
        if tuple(port["shape"]) != x.shape:
            interpreter.resize_tensor_input(port["index"], x.shape)
    interpreter.allocate_tensors()
    for port, x in zip(interpreter.get_input_details(), inputs, strict=True):
        interpreter.set_tensor(port["index"], x)
    interpreter.invoke()
    return [interpreter.get_tensor(port["index"]) for port in interpreter.get_output_details()]


def ours(data, inputs):
    model = wb.load(data)
    feed = {info.name: x for info, x in zip(model.inputs, inputs, strict=True)}
    return list(model.compile(backends=["reference"]).run(feed))


def assert_same(got, want, steps=0):
    """Floats may differ by the order of a few additions, and integers by `steps`."""
    for mine, theirs in zip(got, want, strict=True):
        assert (mine.dtype, mine.shape) == (theirs.dtype, theirs.shape)
        if theirs.dtype.kind == "f":
            np.testing.assert_allclose(mine, theirs, rtol=1e-4, atol=1e-5)
        else:
            np.testing.assert_allclose(mine.astype(np.int64), theirs.astype(np.int64), rtol=0, atol=steps)
