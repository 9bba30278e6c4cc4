"""Rows that are appended in blocks, and are not copied as more come."""

from collections.abc import Callable

import numpy as np

from crushform_gpu._arrays import Array, Columns, concatenate, row_count, take
from crushform_gpu._engine.stored import Saved, Stored

_SMALL_BLOCK = 256  # rows


class Ledger:
    def __init__(self) -> None:
        self.blocks: list[Columns] = []
        self._appended = 0  # rows

    @property
    def widest_column_bytes(self) -> int:
        """Of all the rows that have been appended."""
        columns = self.blocks[0].values() if self.blocks else ()
        return self._appended * max((column[:1].nbytes for column in columns), default=0)

    def append(self, block: Columns) -> None:
        self._appended += row_count(block)
        if self.blocks and row_count(self.blocks[-1]) + row_count(block) <= _SMALL_BLOCK:
            self.blocks[-1] = concatenate([self.blocks[-1], block])
        elif row_count(block):
            self.blocks.append(block)

    def rows(self) -> Columns:
        """With no blocks there are no columns either."""
        return concatenate(self.blocks) if self.blocks else {}

    def drop(self, unwanted: Callable[[Columns], Array]) -> None:
        blocks, self.blocks = self.blocks, []
        for block in blocks:
            marks = unwanted(block)
            self.append(take(block, ~marks) if marks.any() else block)

    def saved(self, prefix: str) -> Saved:
        """A column at a time, so that saving never holds a second copy of all of them."""
        for name in self.blocks[0] if self.blocks else ():
            yield f"{prefix}/{name}", np.concatenate([block[name] for block in self.blocks])

    def restore(self, stored: Stored, name: str) -> None:
        self.blocks = []
        self.append(stored.columns(name))
