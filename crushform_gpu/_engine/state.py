"""Mutable state, listed in one place: each system names its own, and a checkpoint walks the names."""

from collections.abc import Callable, Iterator
from itertools import pairwise
from typing import Any, ClassVar

import numpy as np

from crushform_gpu._arrays import Array, Columns, concatenate, row_count, take
from crushform_gpu.kernels.memory import Table

_SMALL_BLOCK = 256  # rows


class Stateful:
    """STATE names attributes: numbers, arrays, dicts of arrays, device tables, or other Statefuls.

    The names are keys in checkpoints, so renaming one needs a migration.
    """

    STATE: ClassVar[tuple[str, ...]] = ()

    def state(self, prefix: str = "") -> Iterator[tuple[str, Array]]:
        """Each piece under its path, one at a time, so that saving never holds a second copy of all of it."""
        for name in self.STATE:
            value = getattr(self, name)
            if isinstance(value, Stateful):
                yield from value.state(f"{prefix}{name}/")
            elif isinstance(value, dict):
                yield from ((f"{prefix}{name}/{key}", np.asarray(item)) for key, item in value.items())
            else:
                yield prefix + name, value.to_numpy() if isinstance(value, Table) else np.asarray(value)

    def restore(self, saved: Any) -> None:
        """From nested mappings whose leaves give arrays by `[()]`, as HDF5 groups do."""
        for name in self.STATE:
            value = getattr(self, name)
            if isinstance(value, Stateful):
                value.restore(saved.get(name, {}))
            elif isinstance(value, dict):
                stored = saved.get(name, {})
                value.clear()
                value.update({key: stored[key][()] for key in stored})
            elif isinstance(value, Table):
                value.load(saved[name][()])
            else:
                stored = saved[name][()]
                setattr(self, name, stored if isinstance(value, np.ndarray) else type(value)(stored))


class Ledger(Stateful):
    """Rows that are appended in blocks, and are not copied as more come."""

    def __init__(self) -> None:
        self.blocks: list[Columns] = []

    def __len__(self) -> int:
        return sum(map(row_count, self.blocks))

    def append(self, block: Columns) -> None:
        if self.blocks and row_count(self.blocks[-1]) + row_count(block) <= _SMALL_BLOCK:
            self.blocks[-1] = concatenate([self.blocks[-1], block])
        elif row_count(block):
            self.blocks.append(block)

    def rows(self, wanted: Callable[[Columns], Array] | None = None) -> Columns:
        """All, or those that `wanted` marks in each block. With no blocks there are no columns either."""
        blocks = self.blocks if wanted is None else [take(block, wanted(block)) for block in self.blocks]
        return concatenate(blocks) if blocks else {}

    def drop(self, unwanted: Callable[[Columns], Array]) -> None:
        blocks, self.blocks = self.blocks, []
        for block in blocks:
            marks = unwanted(block)
            self.append(take(block, ~marks) if marks.any() else block)

    def drain(self) -> Columns:
        rows, self.blocks = self.rows(), []
        return rows

    def state(self, prefix: str = "") -> Iterator[tuple[str, Array]]:
        for name in self.blocks[0] if self.blocks else ():
            yield prefix + name, np.concatenate([block[name] for block in self.blocks])

    def restore(self, saved: Any) -> None:
        self.blocks = [{name: saved[name][()] for name in saved}] if len(saved) else []


class Timers(Stateful):
    """Rows of numbers, each due at a step."""

    def __init__(self) -> None:
        self._due: dict[int, list[Array]] = {}

    def add(self, due: Array, *columns: Any) -> None:
        if not len(due):
            return
        rows = np.empty((len(due), len(columns)))
        for number, column in enumerate(columns):
            rows[:, number] = column
        if due.min() != due.max():
            order = np.argsort(due, kind="stable")
            due, rows = due[order], rows.take(order, axis=0)
        edges = [0, *(np.flatnonzero(due[1:] != due[:-1]) + 1).tolist(), len(due)]
        for start, end in pairwise(edges):
            self._due.setdefault(int(due[start]), []).append(rows[start:end])

    def pop(self, step: int) -> Array | None:
        """(columns, n) float64, in the order added."""
        blocks = self._due.pop(step, None)
        return None if blocks is None else np.concatenate(blocks).T

    def next_due(self) -> int | None:
        return min(self._due, default=None)

    def state(self, prefix: str = "") -> Iterator[tuple[str, Array]]:
        if self._due:
            yield prefix + "due", np.concatenate([np.full(len(b), due) for due, bs in self._due.items() for b in bs])
            yield prefix + "rows", np.concatenate([block for blocks in self._due.values() for block in blocks])

    def restore(self, saved: Any) -> None:
        self._due = {}
        if len(saved):
            self.add(saved["due"][()], *saved["rows"][()].T)


def marks(count: int, chosen: Array) -> Array:
    """A mask of that length. Untouched zero pages cost nothing, so this is cheap even for a huge fleet."""
    mask = np.zeros(count, bool)
    mask[chosen] = True
    return mask
