"""What convolutions and matrix products share in making their layers."""

from collections.abc import Sequence
from dataclasses import replace

from workbench.backends.cpu.encodings import BFLOAT16_PAIRS
from workbench.backends.cpu.fusion.epilogue import AsPixels, match_epilogue
from workbench.backends.cpu.fusion.patterns import EPILOGUE
from workbench.backends.cpu.isa import BFLOAT16_DOTS, LANES
from workbench.backends.cpu.operators.builder import CpuStepBuilder
from workbench.backends.cpu.tiling.layers import Epilogue, GemmConv
from workbench.backends.instructions import Instruction
from workbench.graph.graph import Node


def fuse_epilogue(
    builder: CpuStepBuilder,
    leader: Node,
    following: Sequence[Node],
    as_pixels: AsPixels,
    first: Sequence[Instruction] = (),
) -> Epilogue:
    """The epilogue of the `leader`. If an elementwise node is left out, its step will say why."""
    epilogue, missed = match_epilogue(builder.memory, leader.output, following, as_pixels, first)
    if missed is not None:
        fused = [leader, *epilogue.nodes]
        builder.missed(EPILOGUE, fused[-1], following[len(epilogue.nodes)], missed)
    return epilogue


def with_bfloat16_dots(layer: GemmConv) -> GemmConv:
    """For bfloat16 weights: the layer that rounds its input too, if the processor has dot products of such pairs."""
    has_pairs = layer.groups == 1 and layer.depth % 2 == 0 and layer.depth >= LANES
    if layer.precision == "bfloat16" and BFLOAT16_DOTS and has_pairs:
        return replace(layer, reads=BFLOAT16_PAIRS, precision="float32")
    return layer
