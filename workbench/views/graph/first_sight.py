"""Which blocks are unfolded when a graph opens. A repeated block never is: its count says what is in it."""

from collections.abc import Callable, Sequence

from workbench.graph.source import is_pytorch_stack
from workbench.views.graph.blocks import SMALL_GRAPH
from workbench.views.graph.diagram import CONTAINERS, Block, Item

FIRST_SIGHT = 36  # the most items that show before the user unfolds anything, unless some must
LARGE_PART = 0.3  # of the layers; a PyTorch module with more would hide too much


def first_unfolded(root: Block) -> set[Block]:
    """Level by level, while all that shows is easily taken in."""
    is_pytorch = any(is_pytorch_stack(box.scope) for box in root.boxes)
    choose: Callable[[Block, list[Block]], list[Block]] = _large_modules if is_pytorch else lambda _, blocks: blocks
    unfolded = set[Block]()
    items: Sequence[Item] = root.children
    while blocks := set(choose(root, [item for item in items if isinstance(item, Block) and item.count == 1])):
        opened = [
            each for item in items for each in (item.children if isinstance(item, Block) and item in blocks else [item])
        ]
        if len(opened) > FIRST_SIGHT and len(blocks) < len(items):  # with only blocks in sight, nothing is
            break
        unfolded.update(blocks)
        items = opened
    return unfolded


def _large_modules(root: Block, blocks: list[Block]) -> list[Block]:
    """As a paper draws a network: the large parts and their like are open, and so are plain lists of blocks."""
    blocks = [block for block in blocks if not block.is_leaf]
    if len(root.boxes) <= SMALL_GRAPH:
        return blocks
    most = LARGE_PART * _layers(root)
    large = [block for block in blocks if _layers(block) > most]
    kinds = {block.kind for block in large}.difference(CONTAINERS)
    return [block for block in blocks if block in large or block.kind in kinds or _is_list(block)]


def _layers(block: Block) -> int:
    return sum(box.family == "layer" for box in block.boxes)


def _is_list(block: Block) -> bool:
    """Whether it is a container of blocks, or little more than one repeated block."""
    inner = [child for child in block.children if isinstance(child, Block) and not child.is_leaf]
    if len(block.children) <= 3 and any(child.count > 1 for child in inner):
        return True
    return block.kind in CONTAINERS and len(inner) == len(block.children)
