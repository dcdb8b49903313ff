"""What a run returns."""

from collections.abc import Iterator, Mapping, Sequence
from typing import overload

import numpy as np

from workbench.errors import InputError
from workbench.graph.signature import aliases_of
from workbench.tensors.types import Array, describe
from workbench.wording import both_names


class Outputs(Sequence[Array]):
    """The model's results, by position or by name. They are the caller's: no later run changes them."""

    def __init__(self, names: Sequence[str], arrays: list[Array], aliases: Mapping[str, str] | None = None) -> None:
        self.names = tuple(names)
        self._arrays = arrays
        self._aliases = aliases or {}

    @overload
    def __getitem__(self, key: int | str) -> Array: ...
    @overload
    def __getitem__(self, key: slice) -> list[Array]: ...
    def __getitem__(self, key: int | str | slice) -> Array | list[Array]:
        if not isinstance(key, str):
            return self._arrays[key]
        if key not in self:
            known = [
                alias or name for name, alias in zip(self.names, aliases_of(self.names, self._aliases), strict=True)
            ]
            raise InputError(f"there is no output {key!r}; the outputs are {known}")
        return self._arrays[self.names.index(key if key in self.names else self._aliases[key])]

    def __contains__(self, name: object) -> bool:
        return isinstance(name, str) and (name in self.names or self._aliases.get(name) in self.names)

    def __len__(self) -> int:
        return len(self._arrays)

    def __iter__(self) -> Iterator[Array]:
        return iter(self._arrays)

    def __repr__(self) -> str:
        kinds = (describe(y.dtype, y.shape) if isinstance(y, np.ndarray) else type(y).__name__ for y in self)
        names = map(both_names, self.names, aliases_of(self.names, self._aliases))
        return f"Outputs({', '.join(f'{name}: {kind}' for name, kind in zip(names, kinds, strict=True))})"
