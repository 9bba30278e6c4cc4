"""A table of settings as Python gives it, made into what a TOML file could hold, and so a run file too."""

from collections.abc import Collection, Mapping
from contextlib import suppress
from decimal import Decimal
from numbers import Real
from typing import Annotated, Any

from pydantic import BeforeValidator

from crushform_gpu._errors import InputError, shown
from crushform_gpu._text.schema import as_builtin
from crushform_gpu._text.toml_file import MAX_DEPTH


def _plain(given: Any, depth: int = 0) -> Any:
    if depth > MAX_DEPTH:
        raise InputError(f"tables and lists are nested deeper than the limit of {MAX_DEPTH}")
    match value := as_builtin(given):
        case None | str() | int() | float():
            return value
        case Real() | Decimal():
            with suppress(OverflowError, ValueError):
                return float(value)
        case Mapping():
            if others := [key for key in value if not isinstance(key, str)]:
                raise InputError(f"a key is text, not {shown(others[0])}")
            return {key: _plain(item, depth + 1) for key, item in value.items()}
        case tuple():
            return tuple(_plain(item, depth + 1) for item in value)
        case Collection() if not isinstance(value, bytes | bytearray):
            items = [_plain(item, depth + 1) for item in value]
            return sorted(items, key=shown) if isinstance(value, set | frozenset) else items
    raise InputError(f"{shown(value)} is not a value that a setting takes: a number, text, a list or a table")


SettingsTable = Annotated[dict[str, Any], BeforeValidator(_plain)]
