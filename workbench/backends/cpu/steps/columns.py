"""A chain on an image so wide that a few of its rows overflow L2 runs on upright slices of it, one after another."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

from workbench.backends.builder import ceil_div, round_up
from workbench.backends.cpu.segment import Launch, together
from workbench.backends.cpu.steps.encodings import Strides
from workbench.backends.cpu.steps.layers import Layer
from workbench.backends.cpu.steps.schedule import Schedule, schedule
from workbench.backends.memory import Memory, View

NARROWEST = 32  # columns of the result; below this, too much is computed twice at the slices' edges
SHORTEST = 64  # rows of the source; a shorter image gains too little to be worth the planning


@dataclass(frozen=True)
class Sliced:
    """Like a `Schedule`, for slices of `width` columns of the result."""

    layers: Sequence[Layer]
    source_shape: Sequence[int]
    source: Strides
    threads: int
    width: int

    @cached_property
    def cycles(self) -> float:
        """The processor fetches short rows ahead less well."""
        return 1.08 * self._slice(0)[0].cycles * self.layers[-1].shape[1] / self.width

    def launch(self, memory: Memory, source: View, target: View) -> Launch:
        launches = []
        for first in range(0, target.shape[2], self.width):
            plan, columns = self._slice(first)
            part = target.sliced({2: slice(first, first + self.width)})
            launches.append(plan.launch(memory, source.sliced({2: columns}), part))
        return together(launches)

    def _slice(self, begin: int) -> tuple[Schedule, slice]:
        """The schedule for the slice that starts at this column of the result, and the source's columns for it."""
        images, height, width, depth = self.source_shape
        end, cropped = min(begin + self.width, self.layers[-1].shape[1]), list[Layer]()
        widths = [width, *(layer.shape[1] for layer in self.layers[:-1])]
        for layer, given in zip(self.layers[::-1], widths[::-1], strict=True):
            start = begin * layer.window.strides[1] - layer.pads[1]
            cropped.insert(0, layer.cropped(begin, end, max(-start, 0)))
            begin, end = max(start, 0), min(start + layer.reach(1, end - begin), given)
        return schedule(cropped, (images, height, end - begin, depth), self.source, self.threads), slice(begin, end)


def schedule_or_slice(
    layers: Sequence[Layer], shape: Sequence[int], source: Strides, threads: int
) -> Schedule | Sliced:
    whole, width = schedule(layers, shape, source, threads), layers[-1].shape[1]
    if whole.crowding <= 1 or shape[1] < SHORTEST or len(whole.layers) == 1 or not all(map(_can_crop, layers)):
        return whole
    narrow = round_up(ceil_div(width, 1 + int(whole.crowding)), 8)
    if not NARROWEST <= narrow < width:
        return whole
    sliced = Sliced(layers, shape, source, threads, narrow)
    return sliced if sliced.cycles < whole.cycles else whole


def _can_crop(layer: Layer) -> bool:
    """Every window must meet its input, and a program's operands must be the same at every pixel."""
    varying = any(x and x.strides[1] and x.shape[1] > 1 for x in (action.operand for action in layer.tail.rest))
    return not varying and all(0 <= pad < layer.window.spans[1] for pad in layer.window.pads((0, 0))[1])
