"""Whether a last line without a line end is a whole row, or was cut off while it was written."""

import re
from collections.abc import Callable, Sequence
from typing import TypeAlias

OnCut: TypeAlias = Callable[[int], None]  # takes the line at which a file stops
_MIN_EXAMPLES = 5  # fewer rows show no habit


def looks_cut(row: list[str], earlier: list[list[str]], width: int) -> bool:
    """It has fewer cells than the header and the rows before it, or its last cell is a stump beside theirs."""
    if len(row) < min([width, *map(len, earlier)]):
        return True
    cell, examples = row[-1].strip(), [other[len(row) - 1].strip() for other in earlier if len(other) >= len(row)]
    if len(examples) < _MIN_EXAMPLES or cell in examples:
        return False
    if re.fullmatch(r"([+-]?[\d.,]*[eE])?[+-]?", cell) or (cell[0].isalpha() and _starts_another(cell, examples)):
        return any(examples)
    return lacks_decimals(cell, examples)


def lacks_decimals(cell: str, examples: Sequence[str]) -> bool:
    """A number with no decimals where all others have some, or with fewer than the count that they all have."""
    own, counts = _decimals(cell), set(map(_decimals, examples))
    return own < min(counts) and (own == 0 or len(counts) == 1)


def _decimals(cell: str) -> int:
    return len(found[1]) if (found := re.search(r"[.,](\d+)$", cell)) else 0


def _starts_another(cell: str, examples: Sequence[str]) -> bool:
    return any(example.startswith(cell) for example in examples)
