"""A TFLite file's signatures. Each names a subgraph, and gives its inputs and outputs the author's names."""

from collections.abc import Sequence
from typing import Any

from workbench.errors import InputError
from workbench.formats.flatbuffer import pick
from workbench.graph.signature import Signature
from workbench.wording import some

_UNSIGNED: dict[str, Any] = {"key": "", "subgraph": 0, "inputs": [], "outputs": []}


def choose(signatures: Sequence[dict[str, Any]], key: str | None) -> dict[str, Any]:
    """The signature that the user named. By default it is that of the first subgraph, which LiteRT's `invoke` runs."""
    if key is None:
        return next((each for each in signatures if each["subgraph"] == 0), _UNSIGNED)
    for each in signatures:
        if each["key"] == key:
            return each
    if not signatures:
        raise InputError("the file has no signatures, so leave out signature=")
    raise InputError(f"the file has no signature {key!r}; it has {some([each['key'] for each in signatures], 12)}")


def read_signature(
    chosen: dict[str, Any], signatures: Sequence[dict[str, Any]], subgraph: dict[str, Any], names: Sequence[str]
) -> Signature:
    """`names` are those of the tensors of the chosen signature's `subgraph`."""
    others = tuple(each["key"] for each in signatures if each is not chosen)
    inputs = _aliases(chosen["inputs"], subgraph["inputs"], names)
    outputs = _aliases(chosen["outputs"], subgraph["outputs"], names)
    return Signature(chosen["key"], inputs, outputs, others)


def _aliases(entries: Sequence[dict[str, Any]], ends: Sequence[int], names: Sequence[str]) -> dict[str, str]:
    """An alias that is already the name of one of these ends is left out, so that no name has two meanings."""
    taken = {"", *(pick(names, index, "tensor") for index in ends)}
    return {
        each["name"]: names[each["tensor"]] for each in entries if each["tensor"] in ends and each["name"] not in taken
    }
