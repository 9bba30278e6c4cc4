"""A name in any case and spacing."""

import re
import unicodedata

MAX_NAMES = 32_000  # of one sort; with the few that every run has, their codes fit in 16 bits
_WORD_BOUNDARY = re.compile(r"(?<=[a-z0-9])(?=[A-Z])|(?<=[A-Z])(?=[A-Z][a-z])")


def snake_case(name: str) -> str:
    """`MinDeltaV`, ` Min Delta V `, `MIN_DELTA_V` and `min-delta-v` all give `min_delta_v`."""
    return re.sub(r"[\s_-]+", "_", _WORD_BOUNDARY.sub("_", unicodedata.normalize("NFKC", name))).strip("_").lower()


def name_key(name: str) -> str:
    """What is left of a name without its case and spacing: `deltaV` and `DELTA_V` have the same key."""
    return re.sub(r"[\s_-]+", "", name).lower()
