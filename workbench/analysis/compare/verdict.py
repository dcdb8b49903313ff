"""A comparison in a few sentences."""

import math
from collections.abc import Sequence

from workbench.analysis.compare.distance import format_error
from workbench.analysis.compare.findings import PREPROCESSING, LayerError
from workbench.analysis.compare.tolerance import Tolerance
from workbench.wording import brief, plural


def first_difference(differing: Sequence[LayerError]) -> str:
    """`differing` are the layers that differ by more than rounding, in order."""
    first, *later = differing
    if first.op_type == PREPROCESSING:
        sentences = ["The preprocessing differs.", first.cause]
    else:
        sentences = [f"The first difference is in {described(first)}.", first.cause]
    if math.isfinite(first.added):
        moves = f", and alone moves the output by {format_error(first.effect)}" if first.effect is not None else ""
        sentences.append(f"Its result is off by {format_error(first.added)}{moves}.")
    elif not first.cause:
        sentences.append("It gives other NaNs, infinities or sizes.")
    if not later:
        sentences.append("No other layer differs by more than rounding.")
    else:
        worst = max(later, key=lambda layer: layer.harm)
        count = f"{plural(len(later), 'later layer')} {'differ' if later[1:] else 'differs'} too"
        sentences.append(f"{count}{', most of all' if later[1:] else ':'} {described(worst)}.")
    return " ".join(filter(None, sentences))


def no_difference(layers: Sequence[LayerError], error: float, tolerance: Tolerance) -> str:
    if error > tolerance.at_outputs:
        return (
            "No layer differs by more than rounding when it runs by itself, and yet the outputs do."
            " Either the model magnifies rounding, as a sort or a threshold can, or layers go wrong when fused."
        )
    if tolerance.narrowest != "float32" and any(layer.harm for layer in layers):
        return f"No layer differs by more than rounding to {tolerance.narrowest}. {share_of_blame(layers)}"
    return "No layer differs by more than rounding." if error or any(x.added for x in layers) else "No layer differs."


def share_of_blame(layers: Sequence[LayerError]) -> str:
    """For where every layer differs a little. Independent errors add up by their squares."""
    worst = max(layers, key=lambda layer: (layer.harm, layer.added))
    name = repr(worst.label)
    if worst.effect is None:
        return f"{name} adds the most error, {format_error(worst.added)}."
    if math.isinf(worst.effect):
        return f"{name} gives other NaNs, infinities or sizes."
    share = worst.effect**2 / sum(layer.harm**2 for layer in layers)
    alone = f"alone moves the output by {format_error(worst.effect)}"
    if share > 0.5:
        return f"Most of the error comes from {name}, which {alone}."
    return f"No single culprit: the worst layer, {name}, {alone}, and has {share:.0%} of the blame."


def described(layer: LayerError) -> str:
    """As in "'layer1.0.bn1' (BatchNorm2d)". Where the class of its module is not known, the node is named too."""
    node = f"node {brief(layer.name)!r} ({layer.op_type})"
    if layer.module and layer.module_type:
        return f"{layer.module!r} ({layer.module_type})"
    return f"{layer.module!r}, at {node}" if layer.module else node
