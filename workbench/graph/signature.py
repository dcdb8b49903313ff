"""The author's names for a model's inputs and outputs, where the file keeps them apart from its tensors' names."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field


@dataclass(frozen=True)
class Signature:
    """One way to call a model, as TensorFlow's converter records it. `others` are the keys of the file's further ones.

    `inputs` and `outputs` lead from each *alias*, such as "image", to a tensor, such as "serving_default_image:0".
    """

    key: str = ""
    inputs: Mapping[str, str] = field(default_factory=dict)
    outputs: Mapping[str, str] = field(default_factory=dict)
    others: tuple[str, ...] = ()

    def tensor(self, alias: str) -> str:
        """The tensor that an alias means: the output, if an input has that alias too. Any other name stays as it is."""
        return self.outputs.get(alias) or self.inputs.get(alias, alias)

    def input_alias(self, tensor: str) -> str:
        return alias_of(tensor, self.inputs)

    def output_alias(self, tensor: str) -> str:
        return alias_of(tensor, self.outputs)


def alias_of(tensor: str, aliases: Mapping[str, str]) -> str:
    """The author's name for a tensor, or "" if it has only the file's."""
    return aliases_of([tensor], aliases)[0]


def aliases_of(tensors: Sequence[str], aliases: Mapping[str, str]) -> list[str]:
    """The same for a list of outputs. One tensor may be several of them, each under its own alias."""
    left = {tensor: [alias for alias, name in aliases.items() if name == tensor] for tensor in tensors}
    return [left[tensor].pop(0) if left[tensor] else "" for tensor in tensors]
