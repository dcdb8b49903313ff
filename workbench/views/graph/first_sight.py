"""Which blocks are unfolded when a graph opens."""

from collections.abc import Sequence

from workbench.graph.source import is_pytorch_stack
from workbench.views.graph.blocks import SMALL_GRAPH
from workbench.views.graph.diagram import CONTAINERS, Block, Item

FIRST_SIGHT = 36  # the most items that show before the user unfolds anything, unless some must
LARGE_PART = 0.3  # of the layers; a PyTorch module with more would hide too much


def first_unfolded(root: Block) -> set[Block]:
    """Level by level, while all that shows is easily taken in."""
    is_pytorch = any(is_pytorch_stack(box.scope) for box in root.boxes)
    unfolded = set[Block]()
    items: Sequence[Item] = root.children
    while True:
        blocks = [item for item in items if isinstance(item, Block) and not _stays_one(root, item)]
        chosen = set(_large_modules(root, blocks) if is_pytorch else blocks)
        opened = [
            each for item in items for each in (item.children if isinstance(item, Block) and item in chosen else [item])
        ]
        # With only blocks in sight, nothing is.
        if not chosen or (len(opened) > FIRST_SIGHT and len(chosen) < len(items)):
            return unfolded
        unfolded.update(chosen)
        items = opened


def _stays_one(root: Block, block: Block) -> bool:
    """A repeated block does, unless it is the whole graph and has no class to tell what it is.

    So does a body that did not run. So, if it is a small part of a large graph, does a composite operator, or a branch
    or a loop with no layer.
    """
    if block.is_idle:
        return True
    if block.holder and len(root.boxes) > SMALL_GRAPH:
        only_spells_out = block.frame is not None and not block.frame.repeats
        return (only_spells_out or not _layers(block)) and len(block.boxes) < LARGE_PART * len(root.boxes)
    if block.count == 1:
        return False
    return bool(block.kind) or len(block.boxes) < sum(box.kind in ("node", "step") for box in root.boxes)


def _large_modules(root: Block, blocks: list[Block]) -> list[Block]:
    """As a paper draws a network: the large parts and their like are open, and so are plain lists of blocks."""
    blocks = [block for block in blocks if not block.is_leaf]
    if len(root.boxes) <= SMALL_GRAPH:
        return blocks
    most = LARGE_PART * _layers(root)
    large = [block for block in blocks if _layers(block) > most]
    kinds = {block.kind for block in large}.difference(CONTAINERS)
    return [block for block in blocks if block in large or block.count > 1 or block.kind in kinds or _is_list(block)]


def _layers(block: Block) -> int:
    return sum(box.family == "layer" for box in block.boxes)


def _is_list(block: Block) -> bool:
    """Whether it is a container of blocks, or little more than one repeated block."""
    inner = [child for child in block.children if isinstance(child, Block) and not child.is_leaf]
    if len(block.children) <= 3 and any(child.count > 1 for child in inner):
        return True
    return block.kind in CONTAINERS and len(inner) == len(block.children)
