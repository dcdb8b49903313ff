"""Which source nodes `keep_float=` means."""

from collections.abc import Iterable
from fnmatch import fnmatchcase

from workbench import ops
from workbench.errors import InputError
from workbench.graph.modules import Modules
from workbench.graph.names import whole_name
from workbench.model import Model
from workbench.wording import did_you_mean


def kept_nodes(model: Model, given: str | Iterable[str]) -> list[str]:
    """An entry is a node's name, a module's path or class, an operator type, or a pattern of names or paths."""
    nodes = model.source.nodes
    names = {node.name for node in nodes}
    modules = Modules(model.source)
    adds = [node for node in model.graph.nodes if isinstance(node.op, ops.Add)]
    sums = {node.origin[-1] for node in adds if all(x.constant is None for x in node.inputs)}
    sum_types = {node.op_type for node in nodes if node.name in sums}
    kept: list[str] = []
    for entry in [given] if isinstance(given, str) else given:
        if not isinstance(entry, str):
            raise InputError(f"keep_float takes names as text, not a {type(entry).__name__}")
        if (name := whole_name(entry, names)) in names and entry not in modules:
            kept.append(name)
            continue
        found = [node.name for node in modules.nodes(entry)]
        found += [node.name for node in nodes if fnmatchcase(node.name, entry)]
        typed = [node for node in nodes if node.op_type.lower() == entry.lower()]
        # "Add" means the sums of two activations. A bias would take its whole layer with it.
        found += [node.name for node in typed if node.name in sums or node.op_type not in sum_types]
        if not found:
            known = [*names, *modules.types, *modules.types.values(), *(node.op_type for node in nodes)]
            hint = did_you_mean(entry, sorted(set(filter(None, known))))
            raise InputError(f"keep_float: the model has no node, module or operator type {entry!r}.{hint}")
        kept += found
    return list(dict.fromkeys(kept))
