"""Dense layers that multiply in bfloat16, on processors that have dot products of it."""

from dataclasses import replace

from workbench.backends.cpu import simd
from workbench.backends.cpu.isa import BFLOAT16_DOTS, LANES
from workbench.backends.cpu.jit import Routine
from workbench.backends.cpu.kernels import channelwise
from workbench.backends.cpu.steps.encodings import Encoding, Strides
from workbench.backends.cpu.steps.layers import Dense, Fetch

PAIRS = Encoding(simd.BFLOAT16_PAIRS)


def with_dot_products(layer: Dense) -> Dense:
    """The layer with its input rounded too, if it asks for bfloat16 and its channels come in enough pairs."""
    suits = layer.precision == "bfloat16" and layer.groups == 1 and layer.depth % 2 == 0 and layer.depth >= LANES
    return replace(layer, reads=PAIRS, precision="float32") if suits and BFLOAT16_DOTS else layer


class Round(Fetch):
    """The stage that stores floats as bfloat16."""

    def routine(self, source: Strides, target: Strides, rows: int) -> Routine:
        plane = channelwise.round_to_bfloat16(source_row=source.pixel, target_row=target.pixel)
        return channelwise.fetch(plane=plane, source_row=source.row, target_row=target.row, width=self.shape[1])
