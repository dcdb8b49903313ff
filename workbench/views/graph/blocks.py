"""Gathering boxes into blocks, by their modules or by the graph's structure.

A block is always an unbroken run of an order in which the boxes can be computed, so folding one never makes a cycle.
"""

import math
import re
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import accumulate, groupby, pairwise
from typing import TypeAlias

from workbench.graph.source import Module, common_modules, is_pytorch_stack
from workbench.views.graph.diagram import CONTAINERS, Block, Box, Frame, Item
from workbench.views.graph.repeats import with_repeats_folded

GROUPINGS = ("auto", "names", "structure", "none")
SMALL_GRAPH = 30  # boxes, which need no blocks
LONG_RUN = 16  # items, more of which in one block are gathered further
LONG_MODULE = 60  # boxes in a row that are in no submodule, more of which are gathered by structure
MAX_DEPTH = 12

Scopes: TypeAlias = Mapping[Item, tuple[Module, ...]]


def gather(boxes: Sequence[Box], grouping: str = "auto", title: str = "") -> Block:
    """The tree of a graph's boxes. `"auto"` goes by modules, and by structure wherever they leave a long run.

    PyTorch's modules are followed exactly. Scopes in names are often a converter's, so `"auto"` leaves out those that
    only add clutter. A branch or a loop is a block in every grouping, and so is each of its bodies.
    """
    members = defaultdict(list)
    for box in boxes:
        members[box.within].append(box)
    is_pytorch = any(is_pytorch_stack(box.scope) for box in boxes)

    def contents(frame: Frame | None) -> list[Item]:
        inner = [whole(box) if box.frames else box for box in members[frame] if not box.is_end]
        inputs, outputs = ([box for box in members[frame] if box.kind == kind] for kind in ("input", "output"))
        return [*inputs, *_grouped(inner, grouping, is_pytorch, frame.holder.scope if frame else ()), *outputs]

    def whole(holder: Box) -> Block:
        name = holder.name.rpartition("/")[2]
        kind = "" if name == holder.title else name
        if len(holder.frames) == 1:
            frame = holder.frames[0]
            title = f"{holder.title} {frame.role}".strip()
            return Block(title, [*contents(frame), holder], kind=kind, holder=holder, frame=frame)
        bodies = [Block(frame.role, contents(frame), frame=frame) for frame in holder.frames if members[frame]]
        return Block(holder.title, [*bodies, holder], kind=kind, holder=holder)

    root = Block(title, contents(None))
    _label(root)
    return root


def _grouped(items: Sequence[Item], grouping: str, is_pytorch: bool, around: tuple[Module, ...]) -> Sequence[Item]:
    """The nodes of a model, or of a body that is in the modules `around`. A branch or a loop is one item of them."""
    is_large = sum(len(item.boxes) for item in items) > SMALL_GRAPH
    if grouping == "names" or (grouping == "auto" and (is_pytorch or is_large)):
        items = _ordered(items)
        scopes = _scopes(items, around)
        if grouping == "auto" and not is_pytorch:
            items = _by_scopes(items, scopes, 0)
        else:
            items = _by_modules(items, scopes, 0, is_tidied=grouping == "auto")
    elif grouping == "structure":
        items = _by_structure(items)
    while len(items) == 1 and isinstance(only := items[0], Block) and only.count == 1 and only.holder is None:
        items = only.children  # a frame around all says nothing
    return items


def _label(root: Block) -> None:
    """Give each block the shape of what leaves it, or the number of results if there are several."""
    place = {box: index for index, box in enumerate(root.boxes)}
    last_read = {source: index for box, index in place.items() for source in box.sources}
    for _, block in root.walk():
        if isinstance(block, Block):
            shapes = [box.shape for box in block.boxes if last_read.get(box, 0) > place[block.boxes[-1]]]
            block.shape = f"{len(shapes)} tensors" if len(shapes) > 1 else "".join(shapes)


def _ordered(items: Sequence[Item]) -> list[Item]:
    """An order of computing that stays in one scope for as long as it can, and otherwise follows the file."""
    place = {box: index for index, item in enumerate(items) for box in item.boxes}
    scopes = [item.boxes[-1].scope for item in items]
    waiting = [0] * len(items)
    readers = defaultdict(list)
    for box, index in place.items():
        for source in box.sources:
            if place.get(source, index) != index:
                waiting[index] += 1
                readers[place[source]].append(index)
    ready = [index for index in reversed(range(len(items))) if not waiting[index]]
    order = list[int]()
    while ready:
        best = 0
        if len(ready) > 1:
            scope = scopes[order[-1]] if order else ()
            newest = range(max(0, len(ready) - 32), len(ready))
            best = max(newest, key=lambda at: (len(common_modules(scope, scopes[ready[at]])), -ready[at]))
        order.append(ready.pop(best))
        for reader in readers[order[-1]]:
            waiting[reader] -= 1
            if not waiting[reader]:
                ready.append(reader)
    return [items[index] for index in order]


def _scopes(items: Sequence[Item], around: tuple[Module, ...]) -> Scopes:
    """A box with no scope, such as a step that only copies, joins the scope that surrounds it."""
    scopes = [item.boxes[-1].scope for item in items]
    before = _filled(scopes)
    after = _filled(scopes[::-1])
    found = (common_modules(a, b) for a, b in zip(before, reversed(after), strict=True))
    own = (tuple(module for module in scope if module.path and module not in around) for scope in found)
    return {item: scope[:MAX_DEPTH] for item, scope in zip(items, own, strict=True)}


def _filled(scopes: Sequence[tuple[Module, ...]]) -> list[tuple[Module, ...]]:
    """Each scope, or where there is none, the last one before it."""
    last: tuple[Module, ...] = ()
    return [last := scope or last for scope in scopes]


def _runs(items: Sequence[Item], scopes: Scopes, depth: int) -> Iterator[tuple[Module | None, list[Item]]]:
    """The stretches that are in one module at this depth, or in none."""
    for path, group in groupby(items, lambda item: [module.path for module in scopes[item][depth : depth + 1]]):
        run = list(group)
        yield scopes[run[0]][depth] if path else None, run


def _by_modules(members: Sequence[Item], scopes: Scopes, depth: int, is_tidied: bool) -> Sequence[Item]:
    """A block for each module of several boxes. `is_tidied`, a long stretch that is in none is gathered too."""
    items: list[Item] = []
    for module, run in _runs(members, scopes, depth):
        if module is not None and len(run) > 1:
            items.append(_block_of(module, _by_modules(run, scopes, depth + 1, is_tidied)))
        else:
            items += _by_structure(run) if is_tidied and len(run) > LONG_MODULE else run
    return with_repeats_folded(items)


def _by_scopes(members: Sequence[Item], scopes: Scopes, depth: int) -> Sequence[Item]:
    items: list[Item] = []
    for module, run in _runs(members, scopes, depth):
        if module is None or len(run) == 1:
            items += run
            continue
        children = run if len(run) <= LONG_RUN else _by_scopes(run, scopes, depth + 1)
        if 0.9 * len(members) < len(run) < len(members):  # a frame around nearly everything is only clutter
            items += children
        else:
            items.append(_block_of(module, children))
    loose = sum(isinstance(item, Box) for item in items)
    return _by_structure(items) if loose > SMALL_GRAPH else _staged(items)


def _block_of(module: Module, children: Sequence[Item]) -> Block:
    """One frame serves for a module and its only submodule, under the name that tells more."""
    only = children[0]
    if len(children) > 1 or not isinstance(only, Block):
        return Block(module.path, children, modules=(module.path,), kind=module.type)
    modules = (module.path, *only.modules)
    if only.modules and (module.type in CONTAINERS or only.is_leaf):
        return replace(only, modules=modules)
    if module.type in CONTAINERS and only.count > 1:
        return replace(only, title=module.path, modules=modules)
    inside = children if only.count > 1 else only.children
    return Block(module.path, inside, modules=modules, kind=module.type)


def _by_structure(items: Sequence[Item], depth: int = 0) -> Sequence[Item]:
    """Cut where a single result carries everything on, which leaves residual blocks and forks whole."""
    pieces = [items[start:end] for start, end in pairwise([0, *_narrows(items), len(items)])]
    units: list[list[Item]] = []
    has_layers = any(map(_has_layer, items))
    for piece in pieces:
        if units and has_layers and not any(map(_has_layer, piece)) and len(units[-1]) < SMALL_GRAPH:
            units[-1] += piece  # what follows a layer, such as its normalisation and activation, belongs to it
        else:
            units.append(list(piece))
    if len(units) <= 1 or depth == MAX_DEPTH:
        return _staged(items)
    gathered: list[Item] = []
    for unit in units:
        children = _by_structure(unit, depth + 1) if len(unit) > SMALL_GRAPH else unit
        gathered += [Block(_title(unit), children)] if len(unit) > 2 else unit
    return _staged(gathered)


def _narrows(items: Sequence[Item]) -> list[int]:
    """The places that at most one result crosses, not counting skips over much of the graph, as in a U-Net."""
    place = {box: index for index, item in enumerate(items) for box in item.boxes}
    spans: dict[Box, tuple[int, int]] = {}
    far = max(SMALL_GRAPH, len(items) // 6)
    for box, index in place.items():
        for source in box.sources:
            start = spans[source][0] if source in spans else place.get(source, index - 1)
            if index - start <= far:
                spans[source] = start, index
    change = [0] * (len(items) + 1)
    for start, end in spans.values():
        change[start + 1] += 1
        change[end + 1] -= 1
    return [index for index, crossing in enumerate(accumulate(change[:-1])) if index and crossing <= 1]


def _staged(items: Sequence[Item]) -> Sequence[Item]:
    """A long run gathered into stages, in each of which the results keep much the same shape."""
    items = with_repeats_folded(items)
    if len(items) <= LONG_RUN:
        return items
    # A picture's sizes are its third axis and one next to it, whether the channels come first or last.
    runs = [list(run) for _, run in groupby(items, lambda item: re.findall(r"[\d?]+", item.boxes[-1].shape)[2:3])]
    if not 1 < len(runs) <= len(items) / 2:
        return _batched(items)
    stages: list[Item] = []
    number = 0
    for run in runs:
        number += len(run) > 1
        stages += [Block(f"Stage {number}", _batched(run))] if len(run) > 1 else run
    return _batched(stages)


def _batched(items: Sequence[Item]) -> Sequence[Item]:
    """The last resort for a very long run: parts of equal length."""
    if len(items) <= SMALL_GRAPH:
        return items
    size = max(10, 10 ** math.ceil(math.log10(len(items) / SMALL_GRAPH)))

    def part(start: int, end: int, step: int) -> list[Item]:
        if step == 1:
            return list(items[start:end])
        spans = [(at, min(at + step, end)) for at in range(start, end, step)]
        return [Block(f"Parts {a + 1} to {b}", part(a, b, step // 10)) if b - a > 1 else items[a] for a, b in spans]

    return part(0, len(items), size)


def _has_layer(item: Item) -> bool:
    return any(box.family == "layer" for box in item.boxes)


def _title(unit: Sequence[Item]) -> str:
    boxes = [box for item in unit for box in item.boxes]
    layers = [box for box in boxes if box.family == "layer"]
    joins = [box for box in boxes if len(box.sources) > 1]
    if len(layers) > 1 and joins and "add" in _words(joins[-1]):
        return "Residual block"
    return "Branching block" if len(layers) > 2 and joins else f"{(layers or boxes)[0].title} block"


def _words(box: Box) -> str:
    return " ".join([box.title, *(title for title, _ in box.tags)]).lower()
