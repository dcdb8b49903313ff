"""A backbone's features: one vector, a table of tokens, or a small map with many channels."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from itertools import pairwise

from workbench import ops
from workbench.tensors.types import Array
from workbench.vision.evidence import Evidence
from workbench.vision.evidence.outputs import Ending, Output, has_feature_width, planes_of
from workbench.vision.heads.classifiers import IMAGENET_COUNTS
from workbench.vision.heads.head import Match, MisfitError, Strength
from workbench.vision.results import Embedding, Prediction

_NAME = re.compile("embed|feat|pool|hidden_state|token|descriptor", re.IGNORECASE)
_PATCH_SIDES = (16, 14, 32, 8, 4)
_MOST_SPECIAL_TOKENS = 9  # a class token and registers, which come before the patches
_NOT_FEATURES = (Ending.SOFTMAX, Ending.LOG_SOFTMAX, Ending.SIGMOID, Ending.ARG_MAX)


@dataclass(frozen=True)
class _Patches:
    """An output with features for each patch: a map in `layout`, or else tokens for patches of `side` pixels."""

    index: int
    layout: str | None = None
    side: int = 0
    rounds_up: bool = False  # whether a part of a patch, at the edge, counts as one

    def grid(self, size: tuple[int, int]) -> tuple[int, int]:
        rows, columns = (-(-length // self.side) if self.rounds_up else length // self.side for length in size)
        return rows, columns


def match_embedding(evidence: Evidence) -> Match | None:
    features = [each for each in evidence.outputs if each.is_real and each.ending not in _NOT_FEATURES]
    vectors = [each for each in features if (each.length or 0) > 1]
    vector = max(vectors, key=lambda each: ("embed" in each.name, bool(_NAME.search(each.name))), default=None)
    grids = [(each, found) for each in features if (found := _patches_of(evidence, each))]
    if vector is None and not grids:
        return None
    output = vector or grids[-1][0]  # the last of a backbone's maps is its deepest
    read = partial(_read, vector.index if vector else None, grids[-1][1] if grids else None)
    if _is_pyramid(evidence.outputs):
        return Match(Strength.GRAPH, "each of its maps is smaller and has more features than the one before", read)
    strength, why = _weigh(evidence, output)
    if len(evidence.outputs) > len(grids) + len(vectors) or len(vectors) > 1:
        strength = min(strength, Strength.GIVEN_THE_TASK)
    return Match(strength, why, read)


def _is_pyramid(outputs: Sequence[Output]) -> bool:
    """As a backbone's stages are. A detector's maps all have the same channels."""
    if len(outputs) < 3 or not all(each.map_layout for each in outputs) or outputs[-1].channels <= outputs[0].channels:
        return False
    return all(after.zoom < before.zoom and after.channels >= before.channels for before, after in pairwise(outputs))


def _weigh(evidence: Evidence, output: Output) -> tuple[Strength, str]:
    width = output.length or (output.channels if output.map_layout else output.shape[-1]) or 0
    if evidence.labels_suit(width) or width in IMAGENET_COUNTS or output.is_named_as_logits:
        return Strength.GIVEN_THE_TASK, f"{output.name!r} has {width} features"
    if _NAME.search(output.name) and (has_feature_width(width) or re.search("embed|hidden", output.name)):
        return Strength.NAMES, f"its output is named {output.name!r}"
    if output.ending is Ending.NORMALISATION and width >= 32:
        return Strength.GRAPH, output.made_by
    if not has_feature_width(width):
        return Strength.GIVEN_THE_TASK, f"{output.name!r} has {width} features"
    if output.ending in (Ending.POOLING, Ending.POSITIVE, Ending.TANH, Ending.ACTIVATION):
        return Strength.GRAPH, f"{output.made_by}, with no classifier after it"
    return Strength.SHAPES, f"{output.name!r} has {width} features, a usual width for a network"


def _patches_of(evidence: Evidence, output: Output) -> _Patches | None:
    if output.map_layout in ("NCHW", "NHWC"):
        return _Patches(output.index, output.map_layout) if output.zoom <= 1 / 4 and output.channels >= 16 else None
    if len(output.shape) != 3 or output.length or None in output.shape[1:] or (output.shape[2] or 0) < 32:
        return None
    first = next((node.op for node in evidence.graph.nodes if isinstance(node.op, ops.Conv)), None)
    sides = [*(first.strides[:1] if first else ()), *_PATCH_SIDES]
    for patches in (_Patches(output.index, None, side, up) for side in sides for up in (False, True)):
        rows, columns = patches.grid(evidence.size)
        if rows * columns > 1 and 0 <= (output.shape[1] or 0) - rows * columns <= _MOST_SPECIAL_TOKENS:
            return patches
    return None


def _read(vector: int | None, patches: _Patches | None, raw: Prediction) -> Embedding:
    """With no vector of its own, the picture has that of the class token, or else the mean of its patches."""
    if patches is None:
        return Embedding.of(raw, raw.values[vector or 0])
    special, grid = _split(raw, patches)
    own = special[0] if len(special) else grid.mean((0, 1))
    return Embedding.of(raw, own if vector is None else raw.values[vector], grid)


def _split(raw: Prediction, patches: _Patches) -> tuple[Array, Array]:
    """The special tokens, and the patches as [rows, columns, features]."""
    value = raw.values[patches.index]
    if patches.layout:
        return value[:0], planes_of(value, patches.layout).transpose(1, 2, 0)
    rows, columns = patches.grid(raw.placement.input_size)
    special = value.shape[1] - rows * columns
    if not 0 <= special <= _MOST_SPECIAL_TOKENS:
        raise MisfitError(f"{value.shape[1]} tokens do not lie on a grid of {rows} x {columns} patches")
    return value[0, :special], value[0, special:].reshape(rows, columns, -1)
