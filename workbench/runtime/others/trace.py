"""ONNX Runtime's trace: a JSON list of events, in microseconds, each written when it ends."""

import re
from bisect import bisect_right
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from typing import Any, TypeAlias

import numpy as np
from onnx import TensorProto, helper

from workbench.runtime.others import LAUNCH_ONLY
from workbench.runtime.others.engine import Call, Kernel, Timed, TimedRun
from workbench.runtime.others.network import Network
from workbench.tensors.types import Shape, TensorType, fits

Record: TypeAlias = Mapping[str, Any]

_KERNEL = "_kernel_time"
_ON_HOST = ("CPU", "Dnnl", "Xnnpack", "ACL", "")  # providers whose kernels have ended when they return
_BLOCKED = re.compile(r"(.+?)(_bn|_mul)?_nchwc(_token)?(_\d+)?")  # named after the tensor that it writes
_SUFFIX = re.compile(r"/|_(?!\d+$)")  # where an optimiser may have added to a name; exporters add "_1" themselves
_FOLLOWS = re.compile("ReorderOutput|MemcpyToHost|gemm_output_reshape")  # serves the kernel before it, not the next


def read_trace(records: Sequence[Record], network: Network) -> Timed:
    """The kernels that ran, in order, and their calls in each run."""
    names = _Names(network)
    runs = sorted((record for record in records if record.get("name") == "model_run"), key=lambda record: record["ts"])
    if not runs:
        raise ValueError("it holds no whole run")
    on_device = _device_events(records)
    kernels: dict[tuple[str, str], Kernel] = {}
    latest: dict[Kernel, Record] = {}
    calls: list[list[Call]] = [[] for _ in runs]
    for run, record in _in_runs(_outermost(records), runs):
        key = record["name"], str(record["args"].get("node_index"))
        device_events = on_device.get(id(record))
        if key not in kernels:
            kernels[key] = _kernel(record, names, has_device_times=bool(on_device))
            latest[kernels[key]] = record
        events = device_events or [record]
        duration_ns = sum(_ns(event["dur"]) for event in events)
        calls[run].append(Call(kernels[key], _ns(events[0]["ts"]), duration_ns, bool(device_events)))
    if not kernels:
        raise ValueError("it holds no kernel")
    _find_neighbours(latest)
    timed = [TimedRun(_ns(run["ts"]), _ns(run["dur"]), each) for run, each in zip(runs, calls, strict=True)]
    return Timed(list(kernels.values()), timed)


def threads_in(records: Sequence[Record]) -> int:
    pools = (record["args"].get("thread_scheduling_stats") for record in filter(_is_kernel, records))
    return 1 + max((len(pool.get("sub_threads", ())) for pool in pools if isinstance(pool, dict)), default=0)


def compile_ns_in(records: Sequence[Record]) -> int:
    return sum(_ns(record["dur"]) for record in records if record.get("name") == "session_initialization")


def input_shapes_in(records: Sequence[Record], network: Network) -> list[Shape | None]:
    """An input whose sizes are open has those of the first tensor in the trace that fits it, if it has a rank."""
    read = [kind for record in filter(_is_kernel, records) for kind in _types(record, "input")[:1]]
    shapes = []
    for name in network.graph.inputs:
        declared = network.graph.tensors[name].type
        fitting = (x.shape for x in read if x.dtype == declared.dtype and fits(x.dims, declared.shape))
        shapes.append(next(fitting, declared.shape) if declared.shape is not None else None)
    return shapes


class _Names:
    """Finds the node that a kernel is named after."""

    def __init__(self, network: Network) -> None:
        nodes = network.graph.nodes
        self._nodes = {node.name for node in nodes}
        self._makers = {name: node.name for node in nodes for name in node.outputs}
        self._by_index = [node for node in nodes if node.op_type != "Constant"]  # it makes weights of those

    def node_of(self, name: str, op_type: str, index: str) -> str | None:
        if name == f"{op_type}_{index}":  # which is also what it calls a node that has no name
            node = self._by_index[int(index)] if int(index) < len(self._by_index) else None
            is_unnamed = node is not None and re.fullmatch(rf"{re.escape(node.op_type)}_\d+", node.name)
            return node.name if node and is_unnamed and node.op_type == op_type else None
        if name in self._nodes:
            return name
        if (blocked := _BLOCKED.fullmatch(name)) and blocked[1] in self._makers:
            return self._makers[blocked[1]]
        name = name.removeprefix("fused ")
        stems = [name, *(name[: suffix.start()] for suffix in reversed(list(_SUFFIX.finditer(name))))]
        return next((stem for stem in stems if stem in self._nodes and stem != op_type), None)


def _kernel(record: Record, names: _Names, has_device_times: bool) -> Kernel:
    args = record["args"]
    name = record["name"].removesuffix(_KERNEL)
    op_type = str(args["op_name"])
    node = names.node_of(name, op_type, str(args.get("node_index")))
    provider = str(args.get("provider", "")).removesuffix("ExecutionProvider")
    title = f"{op_type} NCHWc" if "_nchwc" in name else op_type
    title += f" on {provider}" if provider not in ("CPU", "") else ""
    notes = () if provider in _ON_HOST or has_device_times else (LAUNCH_ONLY,)
    results = _types(record, "output")
    dtypes = [kind.dtype.name for kind in (*_types(record, "input")[:2], *results)]
    is_integer = "Quantize" not in op_type.removesuffix("QuantizeMatMul") and not {"uint8", "int8"}.isdisjoint(
        dtypes[:2]
    )
    precision = "int8" if is_integer else next(iter(dtypes), "unknown")
    return Kernel(name, op_type, title, [node] if node else [], next(iter(results), None), precision, notes)


def _is_kernel(record: Record) -> bool:
    return record.get("cat") == "Node" and record["name"].endswith(_KERNEL)


def _outermost(records: Sequence[Record]) -> list[Record]:
    """The kernels in order of their start, without those in the body of an If or a Loop, whose time holds theirs."""
    by_thread: dict[object, list[Record]] = defaultdict(list)
    for record in filter(_is_kernel, records):
        kept = by_thread[record.get("tid")]
        while kept and kept[-1]["ts"] >= record["ts"] and record["args"]["op_name"] in ("If", "Loop", "Scan"):
            kept.pop()
        kept.append(record)
    return sorted((record for kept in by_thread.values() for record in kept), key=lambda record: record["ts"])


def _in_runs(kernels: Sequence[Record], runs: Sequence[Record]) -> Iterator[tuple[int, Record]]:
    """Each with the number of its run. Several threads may have been running the session at once."""
    numbers: dict[object, list[int]] = defaultdict(list)
    for number, run in enumerate(runs):
        numbers[run.get("tid")].append(number)
    for record in kernels:
        candidates = numbers.get(record.get("tid")) or range(len(runs))
        at = bisect_right(candidates, record["ts"], key=lambda number: runs[number]["ts"]) - 1
        if at >= 0 and record["ts"] <= runs[candidates[at]]["ts"] + runs[candidates[at]]["dur"]:
            yield candidates[at], record


def _device_events(records: Sequence[Record]) -> dict[int, list[Record]]:
    """What a GPU's own profiler saw, by the `id` of the host's event. It comes straight after that in the file."""
    found = defaultdict(list)
    parent = None
    for record in records:
        if _is_kernel(record):
            parent = record
        elif record.get("cat") == "Kernel" and parent and record["args"].get("parent_name") == parent["name"]:
            found[id(parent)].append(record)
    return dict(found)


def _find_neighbours(records: Mapping[Kernel, Record]) -> None:
    """A trace has no wires. But kernels run depth first, so the nearest with a tensor of the same type is the one."""
    writers: dict[TensorType, Kernel] = {}
    for kernel, record in records.items():
        kernel.neighbours += [writers[kind] for kind in _types(record, "input")[:1] if kind in writers]
        writers |= dict.fromkeys(_types(record, "output"), kernel)
    readers: dict[TensorType, Kernel] = {}
    for kernel, record in reversed([*records.items()]):
        if kernel.result in readers:
            place = len(kernel.neighbours) if _FOLLOWS.match(kernel.op_type) or _FOLLOWS.match(kernel.name) else 0
            kernel.neighbours.insert(place, readers[kernel.result])
        readers |= dict.fromkeys(_types(record, "input"), kernel)


def _types(record: Record, side: str) -> list[TensorType]:
    """Older versions record none."""
    kinds = []
    for tensor in record["args"].get(f"{side}_type_shape") or ():
        for name, sizes in tensor.items():
            with suppress(ValueError):  # a type that NumPy lacks
                dtype = helper.tensor_dtype_to_np_dtype(TensorProto.DataType.Value(name.upper()))
                kinds.append(TensorType.of(np.dtype(dtype), list(map(int, sizes))))
    return kinds


def _ns(microseconds: float) -> int:
    if not microseconds >= 0:
        raise ValueError("a time is negative")
    return round(1000 * microseconds)
