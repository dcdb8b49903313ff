"""From the arguments of `wb.compare` to two networks, and each input as either of them takes it."""

import inspect
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from os import PathLike
from typing import Any

import numpy as np

from workbench import ops
from workbench.analysis.compare.layers import Layer, paired_inputs
from workbench.analysis.compare.networks import Compiled, Network
from workbench.analysis.compare.replay import Feed
from workbench.analysis.compare.taps import A, B, Side, Tap, other_than
from workbench.analysis.pictures import pictures_in
from workbench.errors import InputError
from workbench.formats.pytorch import is_module
from workbench.model import Model, load
from workbench.runtime.session import Session
from workbench.tensors.types import Array, fits, is_float
from workbench.uninterrupted import import_whole
from workbench.vision.pipeline import Pipeline


@dataclass(frozen=True)
class Setup:
    """`pipelines` has both, if each network has its own preprocessing."""

    networks: Sequence[Network]
    inputs: tuple[Layer, ...]
    feeds: Sequence[Feed]
    pipelines: Sequence[Pipeline] = ()


def set_up(a: Any, b: Any, x: Any) -> Setup:
    for each in (a, b):
        if not isinstance(each, Model | Session | Pipeline) and not is_module(each):
            raise InputError(
                "wb.compare needs two models or sessions, pipelines or PyTorch modules,"
                f" not a {type(each).__name__}; see wb.load"
            )
    if is_module(a) and is_module(b):  # one has to run a layer at a time
        b = load(b, example=x[0] if isinstance(x, list) and x else x)
    given = (a, b)
    compiled = {
        side: Compiled(each.session if isinstance(each, Pipeline) else each)
        for side, each in zip((A, B), given, strict=True)
        if not is_module(each)
    }
    examples = _examples(given, x, len(next(iter(compiled.values())).inputs))
    if is_module(a) and A in examples:
        examples[A] = [_as_arguments(a, compiled[B], each) for each in examples[A]]
    networks = [compiled.get(side) or _live(given[side], side, compiled[other_than(side)], examples) for side in (A, B)]
    inputs = paired_inputs(networks)
    own = {side: [networks[side].arrays_of(each) for each in listing] for side, listing in examples.items()}
    if len(own) == 1:
        ((side, listing),) = own.items()
        own[other_than(side)] = [_converted(networks, inputs, side, arrays) for arrays in listing]
    feeds = list(zip(own[A], own[B], strict=True))
    for side, other in ((A, B), (B, A)):
        if len(networks[side].outputs) > len(networks[other].outputs):
            networks[side].choose_outputs(feeds[0][side], networks[other].run(feeds[0][other]))
    return Setup(networks, inputs, feeds, given if len(examples) == 2 else ())


def _examples(given: Sequence[Any], x: Any, input_count: int) -> dict[Side, list[Any]]:
    """The inputs, for each network that has its own: those with pipelines, or else the first."""
    pipelines = {side: given[side] for side in (A, B) if isinstance(given[side], Pipeline)}
    if isinstance(x, Iterator):
        x = [each.copy() if isinstance(each, np.ndarray) else each for each in x]  # a generator may reuse its buffer
    is_arguments = is_module(given[A]) and isinstance(x, tuple) and (input_count > 1 or not all(map(_is_input, x)))
    are_several = isinstance(x, list | tuple) and all(map(_is_input, x)) and not is_arguments
    items = list(x) if are_several else [x]
    if pipelines and (A in pipelines or not all(map(_is_tensors, items))):
        items = list(pictures_in(x))
        examples = {side: [each.preprocess(item).feeds for item in items] for side, each in pipelines.items()}
    elif isinstance(x, str | PathLike):
        raise InputError("pictures need preprocessing; pass wb.Pipeline(model) in place of the model")
    else:
        examples = {A: items}
    if not items:
        raise InputError("there are no inputs to compare the models on")
    return examples


def _is_input(item: object) -> bool:
    """Whether it is a whole input, and not a row of a nested list of numbers."""
    return isinstance(item, Mapping) or _is_array(item) or (isinstance(item, tuple) and any(map(_is_array, item)))


def _is_array(item: object) -> bool:
    return hasattr(item, "shape") and not np.isscalar(item)


def _is_tensors(item: Any) -> bool:
    """Whether it is ready to run, and so no picture."""
    if isinstance(item, np.ndarray):
        return is_float(item.dtype) or (item.ndim == 4 and len(item) == 1)
    return _is_input(item)


def _live(module: Any, side: Side, other: Compiled, examples: Mapping[Side, Sequence[Any]]) -> Network:
    """A module takes its pictures channels first, unless the user's own input shows otherwise."""
    is_last = [info.layout == "NHWC" for info in other.inputs]
    if side in examples:
        example = examples[side][0]
        is_turned = any(is_last) and not (_is_array(example) and fits(tuple(example.shape), other.inputs[0].shape))
    else:
        arrays = other.arrays_of(examples[other_than(side)][0])
        real = (Tap(x, info.quant).real(y) for x, info, y in zip(other.graph.inputs, other.inputs, arrays, strict=True))
        turned = [y.transpose(ops.TO_CHANNELS_FIRST.perm) if last else y for y, last in zip(real, is_last, strict=True)]
        example = _as_arguments(module, other, other.named(turned))
        is_turned = any(is_last)
    live: Network = import_whole("workbench.analysis.compare.live").Live(module, example, "NCHW" if is_turned else None)
    return live


def _as_arguments(module: Any, other: Compiled, example: Any) -> Any:
    """A dict by the model's names goes in the model's order, unless the module's `forward` has those names too."""
    names = [info.name for info in other.inputs]
    if not isinstance(example, Mapping) or set(example) != set(names):
        return example
    parameters = inspect.signature(module.forward).parameters if inspect.ismethod(module.forward) else {}
    return example if set(names) <= set(parameters) else tuple(example[name] for name in names)


def _converted(
    networks: Sequence[Network], inputs: Sequence[Layer], side: Side, arrays: Sequence[Array]
) -> list[Array]:
    """One network's input, as the other takes it."""
    other = other_than(side)
    given = dict(zip(networks[side].graph.inputs, arrays, strict=True))
    found = {}
    for layer in inputs:
        ours = layer.taps[side]
        theirs = layer.taps[other]
        array = given[ours.value]
        found[theirs.value] = array if ours.form == theirs.form else theirs.stored(ours.real(array))
    for info, value in zip(networks[other].inputs, networks[other].graph.inputs, strict=True):
        if not fits(found[value].shape, value.shape):
            shape = list(found[value].shape)
            raise InputError(f"the models cannot be compared: one is given {shape} where the other takes {info}")
    return [found[value] for value in networks[other].graph.inputs]
