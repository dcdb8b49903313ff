"""OpenVINO as an engine."""

import re
import sys
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import replace
from datetime import timedelta
from functools import partial
from typing import Any

import ml_dtypes
import numpy as np

from workbench.errors import InputError, UnsupportedError
from workbench.runtime.others.engine import Call, Compiled, Engine, Feeds, Kernel, Timed, watched
from workbench.runtime.others.network import Network
from workbench.tensors.types import Array, Shape, TensorType

_TELEMETRY = "openvino_telemetry"
_OURS_TO_SET = {"INFERENCE_NUM_THREADS": "pass threads=", "PERF_COUNT": "call session.profile"}
_PRECISIONS = {"f32": "float32", "f16": "float16", "bf16": "bfloat16", "u8": "int8", "i8": "int8", "i32": "int32"}
# OpenVINO makes up names such as "Add_15", as exporters do. A mark tells the two apart, even in a longer name.
_MARK = re.compile(r"<node (\d+)>")


class OpenVino(Engine):
    """`options` has "device", and the properties that `compile_model` takes."""

    name = "openvino"
    fixes_sizes = True

    def __init__(self, threads: int, options: Mapping[str, Any]) -> None:
        super().__init__(threads, options)
        with _without_telemetry():
            self._core = self.library().Core()
        given = dict(options)
        self._device = str(given.pop("device", "CPU"))
        for key in given.keys() & _OURS_TO_SET.keys():
            raise InputError(f"runtime_options cannot set {key}; {_OURS_TO_SET[key]}")
        # Left alone, it computes in 16 bits wherever the processor can, and ties its threads to cores.
        self._properties: dict[str, Any] = {"INFERENCE_PRECISION_HINT": "f32"} if self._device in ("CPU", "GPU") else {}
        if self._device == "CPU":
            self._properties |= {"INFERENCE_NUM_THREADS": threads, "ENABLE_CPU_PINNING": False}
        self._properties |= given

    def compile(self, network: Network, shapes: Sequence[Shape | None] | None) -> Compiled:
        return _Request(self._compiled(network, shapes, self._properties))

    def time(self, network: Network, shapes: Sequence[Shape | None] | None, feeds: Feeds, runs: int) -> Timed:
        compiled = self._compiled(network, shapes, self._properties | {"PERF_COUNT": True})
        request = _Request(compiled)
        seen = []
        readings = []
        for _ in range(runs):
            seen.append(watched(partial(request, feeds)))
            readings.append(request.mean_times_us())
        operations = compiled.get_runtime_model().get_ordered_ops()
        by_name = _kernels(operations, network)
        computing = _computing(operations)
        names = [name for name in by_name if name in computing or any(each.get(name) for each in readings)]
        kernels = [by_name[name] for name in names]
        means = np.array([[each.get(name, 0) for name in names] for each in readings], np.int64)
        durations = 1000 * (times_from_means(means) if self._device == "CPU" else means)
        timed = []
        for run, times in zip(seen, durations, strict=True):
            starts = run.start_ns + np.cumsum(times) - times  # it tells no starts, so each follows the one before
            calls = list(map(Call, kernels, starts.tolist(), times.tolist()))
            timed.append(run._replace(calls=calls, duration_ns=max(run.duration_ns, int(times.sum()))))
        return Timed(kernels, timed)

    def _compiled(self, network: Network, shapes: Sequence[Shape | None] | None, properties: dict[str, Any]) -> Any:
        nodes = network.graph.nodes
        marked = tuple(replace(node, name=f"<node {at}>") for at, node in enumerate(nodes))
        with (
            replace(network, graph=replace(network.graph, nodes=marked)).file(shapes) as path,
            self.reported(UnsupportedError, f"cannot compile {network.graph.name!r}"),
        ):
            try:
                return self._core.compile_model(self._core.read_model(path), self._device, properties)
            except Exception as problem:
                lines = _unmarked(str(problem), network).splitlines()
                raise RuntimeError("\n".join(x for x in lines if x and not x.startswith("Exception from"))) from problem


class _Request:
    """Runs a compiled model."""

    def __init__(self, compiled: Any) -> None:
        self._request = compiled.create_infer_request()
        self._is_bfloat = [port.get_element_type().get_type_name() == "bf16" for port in compiled.outputs]

    def __call__(self, feeds: Feeds) -> list[Array]:
        self._request.infer(list(feeds.values()), share_inputs=True, share_outputs=True)
        arrays = [tensor.data.copy() for tensor in self._request.output_tensors]
        return [
            y.view(ml_dtypes.bfloat16) if is_bfloat else y for y, is_bfloat in zip(arrays, self._is_bfloat, strict=True)
        ]

    def mean_times_us(self) -> dict[str, int]:
        """By kernel. On the CPU, each is the mean of all the runs so far, rounded down."""
        return {each.node_name: each.real_time // timedelta(microseconds=1) for each in self._request.profiling_info}


def times_from_means(means: Array) -> Array:
    """The time of each run, from [runs, kernels] of the whole-number means up to each.

    After n runs, a mean leaves n possible totals. We take the one nearest to what a usual run would have added.
    """
    runs = len(means)
    usual = np.rint((runs * (means[-1] + 0.5) - 0.5 - means[0]) / max(runs - 1, 1)).astype(np.int64)
    times = np.empty_like(means)
    total = np.zeros_like(means[0])
    for count, mean in enumerate(means, 1):
        new_total = np.maximum(np.clip(total + usual, count * mean, count * mean + count - 1), total)
        times[count - 1] = new_total - total
        total = new_total
    return times


def _kernels(operations: Sequence[Any], network: Network) -> dict[str, Kernel]:
    """The operations of the graph that OpenVINO runs, by its names and in the order in which it runs them."""
    operations = sorted(operations, key=lambda op: int(_fact(op, "execOrder") or 0))
    nodes = network.graph.nodes
    makers = {name: node.name for node in nodes for name in node.outputs if name in network.graph.outputs}
    kernels = {}
    for op in operations:
        name = op.friendly_name
        op_type = _fact(op, "layerType")
        mentions = []
        for original in _fact(op, "originalLayersNames").split(",") if op_type != "Reorder" else ():
            mentions += [nodes[int(at)].name for at in _MARK.findall(original)]
            if (end := original.removesuffix("/sink_port_0")) in makers:  # a node that makes an output takes its name
                mentions.append(makers[end])
        precision = _fact(op, "runtimePrecision")
        notes = (f"OpenVINO runs it as {_fact(op, 'primitiveType')}",)
        kernels[name] = Kernel(
            _unmarked(name, network),
            op_type,
            op_type,
            mentions,
            _result(op),
            _PRECISIONS.get(precision, precision),
            notes,
        )
    for op in operations:
        readers = [port.get_node() for output in op.outputs() for port in output.get_target_inputs()]
        writers = [value.get_node() for value in op.input_values()]
        names = [*sorted(each.friendly_name for each in readers), *(each.friendly_name for each in writers)]
        kernels[op.friendly_name].neighbours = [kernels[name] for name in names if name in kernels]
    return kernels


def _computing(operations: Sequence[Any]) -> set[str]:
    """Those that compute in every run. OpenVINO calls one that takes under a microsecond "not run".

    Each of the `operations` comes after those that feed it.
    """
    after_input = set()
    names = set()
    for op in operations:
        op_type = _fact(op, "layerType")
        if op_type != "Input" and not any(value.get_node().friendly_name in after_input for value in op.input_values()):
            continue  # a constant, worked out once
        after_input.add(op.friendly_name)
        has_code = not _fact(op, "primitiveType").startswith(("unknown", "undef"))
        if has_code and op_type != "Reorder":  # a reorder between equal layouts is skipped
            names.add(op.friendly_name)
    return names


def _result(op: Any) -> TensorType | None:
    if not op.outputs() or not (shape := op.get_output_partial_shape(0)).is_static:
        return None
    element_type = op.get_output_element_type(0)
    return TensorType(np.dtype(element_type.to_dtype()), tuple(shape.to_shape())) if element_type.is_static() else None


def _fact(op: Any, key: str) -> str:
    facts = op.get_rt_info()
    return str(facts[key].astype(str)) if key in facts else ""


def _unmarked(text: str, network: Network) -> str:
    return _MARK.sub(lambda mark: network.graph.nodes[int(mark[1])].name, text)


@contextmanager
def _without_telemetry() -> Iterator[None]:
    """Importing OpenVINO reports that over the network. Without the package that sends it, it uses a stub instead."""
    modules: dict[str, Any] = sys.modules
    is_unused = _TELEMETRY not in modules
    if is_unused:
        modules[_TELEMETRY] = None
    try:
        yield
    finally:
        if is_unused:
            modules.pop(_TELEMETRY, None)
