"""A live PyTorch module as one side of a comparison. It is run and watched, and never exported.

Every function that it calls on an activation becomes a node of a graph. So an activation that works in place, a module
that runs twice and the arithmetic between modules are all seen. This file imports PyTorch.
"""

from collections import Counter
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple, TypeAlias

import numpy as np
import torch
from torch.utils import _pytree as pytree
from torch.utils.weak import WeakIdKeyDictionary

from workbench import ops
from workbench.analysis.compare.distance import Distance
from workbench.analysis.compare.kinds import Called
from workbench.analysis.compare.networks import Network
from workbench.errors import InputError
from workbench.formats.pytorch import blame
from workbench.formats.pytorch.borrowing import borrowed
from workbench.formats.pytorch.calls import Call, results
from workbench.graph.constant import LazyConstant
from workbench.graph.graph import Graph, Node, Op, Value, needed
from workbench.graph.source import Module
from workbench.tensors.types import Array, TensorInfo, TensorType

Listener: TypeAlias = Callable[[Value, Any], None]  # hears each result, before anything can overwrite it
_SIZES_ONLY = ("new_", "zeros_like", "ones_like", "full_like", "empty_like")  # they do not read their tensor's numbers


class Live(Network):
    """The graph is that of the run on `example`. `layout` is that of its pictures, if the other network has another."""

    def __init__(self, module: Any, example: Any, layout: str | None) -> None:
        self.given = module
        self.name = getattr(module, "original_name", type(module).__name__)
        self._call = Call.of(module, example)
        self._layout = layout
        watcher, outputs = self._watch(self._call, lambda *_: None)
        self._modules = watcher.modules
        self._nodes = watcher.nodes
        self._given = watcher.inputs
        self.tensors = {x.name: x for node in watcher.nodes for x in node.outputs} | watcher.inputs | outputs
        self.inputs = [self._info(name) for name in watcher.inputs]
        self.computes_in = {str(x.dtype).removeprefix("torch.") for x in self._call.tensors if x.is_floating_point()}
        self.stores_in = {"float32", *self.computes_in}
        self._keep_outputs(list(outputs))

    def arrays_of(self, example: Any) -> list[Array]:
        tensors = Call.of(self.given, example).tensors
        if len(tensors) != len(self.inputs):
            raise InputError(f"the first input has {len(self.inputs)} tensors, and this one has {len(tensors)}")
        return [_array(tensor) for tensor in tensors]

    def choose_outputs(self, arrays: Sequence[Array], wanted: Mapping[str, Array]) -> None:
        """An export often keeps only some of a module's outputs. Keep those that are named or valued as `wanted` is."""
        own = self.run(arrays)
        chosen = []
        for name, array in wanted.items():
            gaps = {key: float(Distance.between(array, y)) for key, y in own.items() if key not in chosen}
            chosen.append(name if name in gaps else min(gaps, key=gaps.__getitem__))
        self._keep_outputs(chosen)

    def run(self, arrays: Sequence[Array]) -> dict[str, Array]:
        with self._running():
            return {name: _array(y) for name, y in results(self._call_with(arrays).run(self.given)).items()}

    def record(self, arrays: Sequence[Array], values: Collection[Value]) -> dict[Value, Array]:
        wanted = {value.name: value for value in values}
        found = {}

        def keep(value: Value, tensor: Any) -> None:
            if value.name in wanted:
                found[wanted[value.name]] = _array(tensor)

        self._watch(self._call_with(arrays), keep)
        return found

    def survey(self, arrays: Sequence[Array], values: Sequence[Value]) -> Iterator[tuple[Value, Array]]:
        found = self.record(arrays, values)
        while found:
            yield found.popitem()

    def module_of(self, node: Node) -> Module:
        return self._modules[node]

    def traits(self) -> dict[str, str]:
        return {"name": f"{self.name} in PyTorch"}

    def _keep_outputs(self, names: Sequence[str]) -> None:
        outputs = tuple(self.tensors[name] for name in names)
        self.outputs = [self._info(name) for name in names]
        self.graph = Graph(needed(self._nodes, outputs), tuple(self._given.values()), outputs, tuple(names))

    def _info(self, name: str) -> TensorInfo:
        value = self.tensors[name]
        return TensorInfo(name, value.shape, value.dtype, self._layout if value.rank == 4 else None)

    def _call_with(self, arrays: Sequence[Array]) -> Call:
        remaining = iter(arrays)
        return self._call.map(lambda like: torch.from_numpy(np.array(next(remaining))).to(like))

    def _watch(self, call: Call, listen: Listener) -> tuple["_Watcher", dict[str, Value]]:
        """Run the module. Gives what was seen, and the value of each output."""
        with self._running():
            watcher = _Watcher(self.given, listen)
            call = call.map(torch.clone)
            for name, tensor in zip(call.names(self.given), call.tensors, strict=True):
                watcher.add_input(name, tensor)
            with watcher:
                output = self.given(*call.args, **call.kwargs)
            outputs = {name: watcher.add_output(name, tensor) for name, tensor in results(output).items()}
        if not outputs:
            raise InputError(f"the module returns no tensor, but {type(output).__name__}, so it cannot be compared")
        return watcher, outputs

    @contextmanager
    def _running(self) -> Iterator[None]:
        """Hooks that are added in this block go when it ends. In inference mode, writes would not be counted."""
        with torch.inference_mode(False), torch.no_grad(), borrowed(self.given):
            try:
                yield
            except Exception as problem:
                reason = blame.describe(problem, self.given)
                raise InputError(f"PyTorch cannot run the module on this input: {reason}") from problem


class _Seen(NamedTuple):
    """A tensor's value in the graph, and how often it had been written to then."""

    value: Value
    version: int


class _Watcher(torch.overrides.TorchFunctionMode):  # type: ignore[misc]
    """Builds the graph of one run. A result is named by its module, its function and a count of such calls."""

    def __init__(self, module: Any, listen: Listener) -> None:
        super().__init__()
        self.nodes: list[Node] = []
        self.modules: dict[Node, Module] = {}
        self.inputs: dict[str, Value] = {}
        self._listen = listen
        self._stack = [Module("", type(module).__name__)]
        self._seen = WeakIdKeyDictionary()
        self._last_writes: dict[int, Value] = {}  # by the address of the storage
        self._counts: Counter[str] = Counter()
        for path, part in module.named_modules():
            if path and not isinstance(part, torch.jit.ScriptModule):  # those take no hooks
                part.register_forward_pre_hook(partial(self._enter, Module(path, type(part).__name__)), prepend=True)
                part.register_forward_hook(self._leave, always_call=True)

    def add_input(self, name: str, tensor: Any) -> None:
        self.inputs[name] = Value(_type_of(tensor), name=name)
        self._seen[tensor] = _Seen(self.inputs[name], tensor._version)

    def add_output(self, name: str, tensor: Any) -> Value:
        """What a scripted module or an extension made was not seen, and may depend on anything."""
        if tensor in self._seen:
            return self._value_of(tensor)
        last = [y for node in self.nodes[-1:] for y in node.outputs]
        return self._add(Called("forward"), [*self.inputs.values(), *last], [tensor])[0]

    def __torch_function__(self, function: Any, _: Any, args: Any = (), kwargs: Any = None) -> Any:
        kwargs = kwargs or {}
        name = getattr(function, "__name__", "call").strip("_")
        tensors = _tensors_in((args, kwargs))
        if name.startswith(_SIZES_ONLY) or not any(tensor in self._seen for tensor in tensors):
            return function(*args, **kwargs)
        inputs = [self._value_of(tensor) for tensor in tensors]
        versions = [_version(tensor) for tensor in tensors]
        result = function(*args, **kwargs)
        written = [tensor for tensor, version in zip(tensors, versions, strict=True) if _version(tensor) != version]
        made = [y for y in _tensors_in(result) if not any(y is tensor for tensor in tensors)]
        if made or written:
            op: Op = Called(name, kwargs.get("eps"))
            if function is torch.nn.functional.batch_norm and (statistics := _statistics(*args, **kwargs)):
                op = ops.BatchNorm(kwargs["eps"])
                inputs = [inputs[0], *map(_weight, statistics)]
            for tensor, value in zip(written, self._add(op, inputs, written + made), strict=False):
                self._note_write(tensor, value)
        return result

    def _enter(self, module: Module, *_: Any) -> None:
        self._stack.append(module)

    def _leave(self, *_: Any) -> None:
        self._stack.pop()

    def _add(self, op: Op, inputs: Sequence[Value], tensors: Sequence[Any]) -> tuple[Value, ...]:
        module = self._stack[-1]
        place = f"{module.path}/{op.name}"
        self._counts[place] += 1
        node = Node(op, tuple(inputs), origin=(f"{place}#{self._counts[place]}",))
        node.outputs = tuple(Value(_type_of(y), node, name=f"{node.origin[0]}:{at}") for at, y in enumerate(tensors))
        self.nodes.append(node)
        self.modules[node] = module
        for tensor, value in zip(tensors, node.outputs, strict=True):
            self._seen[tensor] = _Seen(value, _version(tensor))
            self._listen(value, tensor)
        return node.outputs

    def _note_write(self, tensor: Any, value: Value) -> None:
        self._last_writes[tensor.untyped_storage().data_ptr()] = value
        if tensor._base is not None and tensor._base not in self._seen:  # such as zeros, which now hold an activation
            self._seen[tensor._base] = _Seen(value, -1)

    def _value_of(self, tensor: Any) -> Value:
        """A tensor that was written to through a view of it has a new value."""
        if tensor not in self._seen:
            return _weight(tensor)
        seen: _Seen = self._seen[tensor]
        if seen.version == _version(tensor):
            return seen.value
        write = self._last_writes.get(tensor.untyped_storage().data_ptr(), seen.value)
        return self._add(Called("identity"), [seen.value, write], [tensor])[0]


def _tensors_in(values: Any) -> list[Any]:
    leaves = pytree.tree_leaves(values)
    return [leaf for leaf in leaves if isinstance(leaf, torch.Tensor) and leaf.layout == torch.strided]


def _version(tensor: Any) -> int:
    return 0 if tensor.is_inference() else int(tensor._version)


def _statistics(_: Any, mean: Any, variance: Any, weight: Any = None, bias: Any = None, **__: Any) -> list[Any]:
    """From the arguments of PyTorch's `batch_norm` to those of ours; none if it has no running statistics."""
    if mean is None:
        return []
    scale = torch.ones_like(mean) if weight is None else weight
    return [scale, torch.zeros_like(mean) if bias is None else bias, mean, variance]


def _weight(tensor: Any) -> Value:
    kind = replace(_type_of(tensor), shape=tuple(tensor.shape))
    return Value(kind, constant=LazyConstant(partial(_array, tensor), object(), depth=0, waiting=0))


def _type_of(tensor: Any) -> TensorType:
    """The sizes are open, since the next input may have others."""
    return TensorType(_array(torch.empty(0, dtype=tensor.dtype)).dtype, (None,) * tensor.ndim)


def _array(tensor: Any) -> Array:
    """A copy. Narrow floats are widened, which is exact."""
    is_narrow = tensor.is_floating_point() and tensor.element_size() < 4
    return np.array((tensor.float() if is_narrow else tensor).numpy(force=True), order="C")
