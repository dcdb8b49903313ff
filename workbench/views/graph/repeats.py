"""Folding a run of like blocks, such as a transformer's layers, into one with a count."""

import math
import re
from collections.abc import Hashable, Sequence
from itertools import pairwise

from workbench.views.graph.diagram import Block, Item

LEAST_UNLISTED = 3  # `conv1` and `conv2` are two layers; `blocks.0` and `blocks.1` are one, repeated
MOST_AT_ONCE = 32


def with_repeats_folded(items: Sequence[Item]) -> list[Item]:
    """Each run of blocks that are alike, and of which each feeds the next, becomes one block."""
    if not items:
        return []
    likenesses = list(map(_likeness, items))
    breaks = [
        at
        for at in range(1, len(items))
        if likenesses[at] is None or likenesses[at] != likenesses[at - 1] or not _feeds(items[at - 1], items[at])
    ]
    folded: list[Item] = []
    for start, end in pairwise([0, *breaks, len(items)]):
        run = [item for item in items[start:end] if isinstance(item, Block)]
        is_repeat = len(run) >= LEAST_UNLISTED or (len(run) == 2 and re.search(r"(^|\.)\d+$", run[0].title))
        folded += [_repeat(run)] if is_repeat else items[start:end]
    return folded


def _likeness(item: Item) -> Hashable:
    """Equal for blocks with one class, the same layers, weights' shapes and activations, and the same result's shape.

    Exporters share work between blocks, and windows or masks vary, so what only moves data may differ. So may the
    arithmetic, if the class is known.
    """
    if not isinstance(item, Block) or item.count > 1:
        return None
    ignored = ("shape", "arithmetic") if item.kind else ("shape",)
    work = [box for box in item.boxes if box.family not in ignored]
    parts = tuple((box.title, *box.tags, *(box.lines if box.family == "layer" else ())) for box in work)
    is_layered = any(box.family == "layer" for box in work)
    return (re.sub(r"\d+$", "", item.title), item.kind, parts, item.boxes[-1].shape) if is_layered else None


def _feeds(first: Item, second: Item) -> bool:
    return any(first.boxes[-1] in box.sources for box in second.boxes)


def _repeat(run: Sequence[Block]) -> Block:
    """Titled as in `blocks.0 to 11`. A very long run unfolds into shorter ones."""
    size = 10 ** math.ceil(math.log10(len(run) / MOST_AT_ONCE)) if len(run) > MOST_AT_ONCE else 1
    parts = [run[at : at + size] for at in range(0, len(run), size)]
    children = [_repeat(part) if len(part) > 1 else part[0] for part in parts]
    first = run[0]
    number = re.search(r"\d+$", run[-1].title)
    title = f"{first.title} to {number[0]}" if number and first.title != run[-1].title else first.title
    return Block(title, children, kind=first.kind, count=len(run))
