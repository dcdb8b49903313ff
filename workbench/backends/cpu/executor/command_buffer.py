"""Parameter records laid out in memory, as native code reads them."""

from array import array
from collections.abc import Sequence
from typing import cast

import numpy as np

from workbench.backends.cpu.jit.compiler import Kernel
from workbench.backends.cpu.jit.helpers import compile_kernels
from workbench.backends.cpu.jit.params import NULL, WORD, BoundKernel, NotFiniteFlag, Params, Word
from workbench.backends.memory import View
from workbench.tensors.layout import address_of
from workbench.tensors.types import Array


class CommandBuffer:
    """Some records and all that they refer to, in one array of int64. Any kernel among them is compiled now.

    `words` begins with the records, side by side. Where a word holds an address in the arena, an input or an output,
    only a run knows it: `fixups` has a row of (the word's address, the slot, the offset) for each. `not_finite` is
    the word that a `NotFiniteFlag` stands for.
    """

    def __init__(self, records: Sequence[Params], also_compile: Sequence[Kernel] = ()) -> None:
        self.not_finite = array("q", [0])
        self._numbers: list[int] = []
        # Each of these is by the position of the word that will hold the address.
        self._kernels: dict[int, Kernel] = {}
        self._tables: dict[int, int] = {}  # to the position of the table's first word
        self._views: dict[int, View] = {}
        self._arrays: dict[int, Array] = {}
        self._append([word for record in records for word in (NULL, *record.words)])
        compile_kernels([*also_compile, *self._kernels.values()])
        self.words = np.array(self._numbers, np.int64)
        self.address = address_of(self.words)
        self.fixups = self._fill_in_addresses()

    def _append(self, words: Sequence[Word]) -> int:
        """Add a table and all that it refers to, and return its position."""
        start = len(self._numbers)
        self._numbers += [word if isinstance(word, int) else NULL for word in words]
        for at, word in enumerate(words, start):
            if isinstance(word, int):
                continue
            if isinstance(word, View):
                self._views[at] = word
            elif isinstance(word, np.ndarray):
                self._arrays[at] = word
            elif isinstance(word, NotFiniteFlag):
                self._numbers[at] = self.not_finite.buffer_info()[0]
            elif isinstance(word, BoundKernel):
                self._tables[at] = self._append([NULL, *word.params.words])
                self._kernels[self._tables[at]] = cast(Kernel, word.kernel)
            else:
                self._tables[at] = self._append(word)
        return start

    def _fill_in_addresses(self) -> Array:
        """Write those that are known now, and return the fixups for the others."""
        fixups = []
        for at, kernel in self._kernels.items():
            self.words[at] = kernel.address
        for at, position in self._tables.items():
            self.words[at] = self.address + WORD * position
        for at, table in self._arrays.items():
            self.words[at] = address_of(table)
        for at, view in self._views.items():
            if view.buffer.array is None:
                fixups.append((self.address + WORD * at, view.buffer.slot, view.buffer.offset + view.offset))
            else:
                self.words[at] = address_of(view.buffer.array) + view.offset
        return np.array(fixups, np.int64).reshape(-1, 3)
