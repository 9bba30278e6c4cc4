"""The errors that users are meant to read."""

import difflib
import math
import re
import reprlib
from collections.abc import Iterable, Iterator
from contextlib import contextmanager

_LONGEST_VALUE, _LONGEST_MESSAGE = 120, 1000  # [characters]
_UNPRINTABLE = re.compile("[\x00-\x1f\x7f-\x9f\u2028\u2029\ud800-\udfff]")


class CrushformError(Exception):
    """A failure with a complete message: the command prints it without a traceback."""


class InputError(CrushformError, ValueError):
    """Bad input. The message names the file, the line or key, and what is wrong.

    It is one short line, whatever of the input it quotes.
    """

    def __init__(self, message: object = "", *more: object) -> None:
        line = _UNPRINTABLE.sub(lambda found: repr(found[0])[1:-1], _cut(str(message), _LONGEST_MESSAGE))
        super().__init__(_cut(line, _LONGEST_MESSAGE), *more)


def _cut(text: str, length: int) -> str:
    half = (length - 3) // 2
    return text if len(text) <= length else f"{text[:half]}...{text[-half:]}"


class _ShortRepr(reprlib.Repr):
    def __init__(self) -> None:
        super().__init__()
        self.maxlevel, self.maxstring, self.maxother = 4, _LONGEST_VALUE, _LONGEST_VALUE

    def repr_int(self, x: int, level: int) -> str:
        """Python refuses to print one of over 4,300 digits."""
        if abs(x) < 10**self.maxlong:
            return repr(x)
        exponent, fraction = divmod(round(math.log10(abs(x)), 6), 1)
        return f"{'-' * (x < 0)}{10**fraction:.3g}e+{exponent:.0f}"


def shown(value: object) -> str:
    """For a message: a short `repr` of a value of any size or depth."""
    return _cut(_ShortRepr().repr(value), _LONGEST_VALUE)


@contextmanager
def at_key(file: object, key: str) -> Iterator[None]:
    """Makes a refusal say which key of which file named the thing."""
    try:
        yield
    except InputError as error:
        raise InputError(": ".join(filter(None, (str(file), key, str(error))))) from None


def unknown_name(what: str, name: object, valid: Iterable[str], where: str = "") -> InputError:
    """The refusal of a name that is not among `valid`, with the nearest one that is."""
    names, written = sorted(valid), name if isinstance(name, str) else shown(name)
    nearest = difflib.get_close_matches(written[:_LONGEST_MESSAGE].lower(), names, n=1, cutoff=0.5)
    if nearest:
        hint = f"did you mean {shown(nearest[0])}?"
    else:
        hint = f"choose from {', '.join(names[:30])}{', ...' if len(names) > 30 else ''}" if names else "there are none"
    return InputError(f"{where + ': ' if where else ''}unknown {what} {shown(name)}; {hint}")
