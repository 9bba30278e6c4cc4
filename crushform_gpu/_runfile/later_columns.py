"""The columns that files of format 1 lack."""

from collections.abc import Callable

from crushform_gpu._arrays import Array
from crushform_gpu._settings.registry import SETTINGS
from crushform_gpu._tables.columns import SCRAPE_COLUMNS, blanks
from crushform_gpu._tables.injury import InjuryCurves

LATER_COLUMNS = {
    "hits": ("total_delta_v", "pdof_deg", "speed", "other_speed", "scrape_side", *SCRAPE_COLUMNS),
    "parts": ("jammed",),
    "damage": ("injury_risk",),
}


def read_column(table: str, name: str, is_stored: bool, read: Callable[[str], Array]) -> Array:
    """`read` gives the wanted rows of a stored column."""
    if is_stored or name not in LATER_COLUMNS.get(table, ()):
        return read(name)
    if name == "injury_risk":  # of the hardest hit, which is all that such a file knows
        curves = InjuryCurves([SETTINGS["profile.injury_curves"].default])
        return curves.risk(0, read("side").astype(int) - 1, read("max_delta_v"))
    return blanks(table, name, len(read("scene")))
