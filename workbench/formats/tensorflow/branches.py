"""TensorFlow 1's `if`: a `Switch` sends a tensor down one of two branches, and a `Merge` takes the one that arrives.

Frozen Keras models are full of them, all set by a constant that says "not training".
"""

from collections.abc import Iterable, Iterator
from dataclasses import replace

import numpy as np

from workbench.graph.source import SourceNode

_KEEP_FLAGS = {"Identity", "PlaceholderWithDefault", "Squeeze", "Switch", "LogicalNot"}


def live_nodes(nodes: Iterable[SourceNode]) -> Iterator[SourceNode]:
    """Of nodes in order, those that constant switches let run, less their control inputs and outputs (`^name`).

    Apart from this, control inputs only order side effects, of which inference has none. A constant switch and its
    merge are left with one input each.
    """
    flags = dict[str, bool]()
    dead = set[str]()
    for node in nodes:
        inputs = [name for name in node.inputs if name not in dead and not name.startswith("^")]
        if not (inputs if node.op_type == "Merge" else dead.isdisjoint(node.inputs)):
            dead.update(node.outputs)
            continue
        outputs = [name for name in node.outputs if not name.startswith("^")]
        value = node.attributes.get("value")
        if node.op_type == "Switch" and len(inputs) == 2 and inputs[1] in flags:
            taken = outputs.pop(flags[inputs.pop()])
            dead.update(outputs)
            outputs = [taken]
        if node.op_type == "Const" and isinstance(value, np.ndarray) and value.dtype == bool and value.size == 1:
            flags[node.name] = bool(value)
        elif node.op_type in _KEEP_FLAGS and len(inputs) == 1 and inputs[0] in flags:
            flags[outputs[0]] = flags[inputs[0]] != (node.op_type == "LogicalNot")
        yield replace(node, inputs=tuple(inputs), outputs=tuple(outputs))
