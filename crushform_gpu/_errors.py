"""The errors that users are meant to read."""

import difflib
from collections.abc import Iterable


class CrushformError(Exception):
    """A failure with a complete message: the command prints it without a traceback."""


class InputError(CrushformError, ValueError):
    """Bad input. The message names the file, the line or key, and what is wrong."""


def unknown_name(what: str, name: object, valid: Iterable[str], where: str = "") -> InputError:
    """The refusal of a name that is not among `valid`, with the nearest one that is."""
    names = sorted(valid)
    nearest = difflib.get_close_matches(str(name).lower(), names, n=1, cutoff=0.5)
    if nearest:
        hint = f"did you mean {nearest[0]!r}?"
    else:
        hint = f"choose from {', '.join(names[:30])}{', ...' if len(names) > 30 else ''}" if names else "there are none"
    return InputError(f"{where + ': ' if where else ''}unknown {what} {name!r}; {hint}")
