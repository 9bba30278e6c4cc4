"""On the CPU, a closed world's tiles are kept for the next, as a first touch of memory can cost more than its dent.

A tile is written whole when it is taken, so only tile 0 has to be cleared.
"""

import weakref

from crushform_gpu._arrays import Array
from crushform_gpu.kernels.lattice import TILE, Bank
from crushform_gpu.kernels.tables import Table

MOST_TILES = (128 << 20) // (4 * TILE)  # a bank that has touched more goes back to the system
_kept: dict[str, Array] = {}  # one at most; threads may race for it


def take_over(bank: Bank, rows: int) -> None:
    """Give a bank that has no tiles yet the kept ones, if they are enough."""
    kept = _kept.pop("tiles", None)
    if kept is not None and len(kept) >= rows:
        kept[:TILE] = 0
        bank.tiles.lend(kept)


def release() -> None:
    _kept.clear()


def keep_after(owner: object, bank: Bank, tiles_used: Table) -> None:
    weakref.finalize(owner, _keep, bank, tiles_used).atexit = False


def _keep(bank: Bank, tiles_used: Table) -> None:
    # A repair lowers the count, but leaves its tiles' numbers on the stack.
    had_more = tiles_used.host[bank.number] > MOST_TILES or bank.free.host[MOST_TILES : MOST_TILES + 1].any()
    if bank.free.rows and not had_more:
        _kept["tiles"] = bank.tiles.host
