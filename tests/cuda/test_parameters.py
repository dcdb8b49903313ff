"""A wrong, missing or mistyped kernel parameter fails as the step is built, before any device is involved."""

import re
from dataclasses import replace

import numpy as np
import pytest

import workbench as wb
from tests.graphs import Sketch
from workbench import ops
from workbench.backends.memory import HOST, Buffer, Memory, View
from workbench.tensors.types import FLOAT32, INT64


def view(dtype=FLOAT32, nbytes=64, device="cuda"):
    return View(Buffer(nbytes, "x", device=device), dtype, (4,), (dtype.itemsize,))


def build_step():
    """The real step for a Relu."""
    from workbench.backends.cuda.operators import emit_first
    from workbench.backends.cuda.operators.builder import CudaStepBuilder

    s = Sketch()
    x = s.input(2, 8)
    graph = s.graph(s.add(ops.Relu(), x))
    builder = CudaStepBuilder(Memory(graph, {}, "cuda"), multiprocessors=1)
    builder.memory.place(x)
    emit_first(builder, graph.nodes)
    return builder.steps[0]


def with_field(record, path, value):
    name, _, rest = path.partition(".")
    return record._replace(**{name: with_field(getattr(record, name), rest, value) if rest else value})


@pytest.mark.parametrize(
    ("path", "value", "error", "message"),
    [
        ("source.address", 4096, TypeError, "must be a View, not 4096"),
        ("source.address", None, TypeError, "must be a View, not None"),
        ("source.address", np.zeros(4, FLOAT32), TypeError, "must be a View"),
        ("source.address", view(INT64), TypeError, "must have elements of 32 bits"),
        ("source.address", view(device=HOST), TypeError, "must be on the device"),
        ("source.row", 8.0, TypeError, "must be int, not 8.0"),
        ("source.row", view(), TypeError, "must be int, not 'x'"),
        ("source.row", None, TypeError, "must be int, not None"),
        ("source.row", True, TypeError, "must be int, not True"),
        ("source.wide", 4, TypeError, "must be bool, not 4"),
        ("parts", 2**31, OverflowError, "is 2,147,483,648, which does not fit"),
        ("parts", np.int64(-(2**31) - 1), OverflowError, "is -2,147,483,649, which does not fit"),
        ("grid.rows.magic", -1, OverflowError, "is -1, which does not fit"),
        ("grid.rows", 2, TypeError, "must be Divisor, not int"),
        ("grid.rows", (2, 1, 1), TypeError, "must be Divisor, not tuple"),
        ("epilogue.operands", (), TypeError, "must have 3 items, not 0"),
    ],
)
def test_a_bad_value_is_refused_by_name(path, value, error, message):
    (launch,) = build_step().work
    with pytest.raises(error, match=re.escape(f"elementwise.{path} {message}")):
        replace(launch, parameters=with_field(launch.parameters, path, value))


def test_the_items_of_a_tuple_are_checked():
    (launch,) = build_step().work
    first, *others = launch.parameters.epilogue.instructions
    parameters = with_field(launch.parameters, "epilogue.instructions", (*others, first._replace(a="1")))
    with pytest.raises(TypeError, match=re.escape("elementwise.epilogue.instructions[5].a must be float, not '1'")):
        replace(launch, parameters=parameters)


def test_the_record_of_another_kernel_is_refused():
    from workbench.backends.cuda.kernels.resample import resample

    (launch,) = build_step().work
    with pytest.raises(TypeError, match="resample must be ResampleParams, not ElementwiseParams"):
        replace(launch, kernel=resample)


def test_no_field_can_be_left_out():
    """A record with a default would let a forgotten field pass."""
    from tests.cuda.test_without_a_gpu import all_kernels
    from workbench.backends.cuda.parameters import SCALARS, fields

    kinds = [kernel.record for kernel in all_kernels()]
    for kind in kinds:
        kinds += [field for field in fields(kind).values() if field not in SCALARS]
        if isinstance(kind, type) and hasattr(kind, "_fields"):
            with pytest.raises(TypeError, match=f"missing {len(kind._fields)} required"):
                kind()


@pytest.mark.parametrize(("blocks", "threads"), [(0, 32), (1, 0), (1, 257)])
def test_a_grid_that_the_kernel_was_not_compiled_for_is_refused(blocks, threads):
    (launch,) = build_step().work
    with pytest.raises(ValueError, match=f"elementwise cannot run on {blocks} blocks of {threads} threads"):
        replace(launch, blocks=blocks, threads=threads)


def test_memory_past_the_reach_of_int32_is_the_input_s_fault():
    (launch,) = build_step().work
    with pytest.raises(wb.InputError, match="use a smaller batch"):
        replace(launch, parameters=with_field(launch.parameters, "source.address", view(nbytes=2**33)))


def test_an_operator_s_mistake_stops_the_building_of_its_step(monkeypatch):
    from workbench.backends.cuda.operands import tensor

    def with_a_float_stride(view):
        return tensor(view)._replace(channel=view.strides[3] / 4)

    monkeypatch.setattr("workbench.backends.cuda.operators.elementwise.tensor", with_a_float_stride)
    with pytest.raises(TypeError, match=re.escape("elementwise.source.channel must be int, not 1.0")):
        build_step()
