"""A TOML file, with its usual slips explained."""

import re
import sys
import tomllib
from pathlib import Path
from typing import Any

from crushform_gpu._errors import InputError
from crushform_gpu._text.text import open_text

MAX_CHARACTERS = 100_000_000
MAX_DEPTH = 64
_SHOWN_CHARACTERS = 200
_TOO_LARGE = f"is larger than the limit of {sys.float_info.max:.1e}"
_KEY_PART = r"""[ \t]*+(?:[\w-]++|"(?:[^"\\\n]|\\.)*+"|'[^'\n]*+')[ \t]*+"""
# tomllib needs memory by the square of a dotted key's parts, so such a key must not reach it.
_LONG_KEY = re.compile(rf"(?:^|[\[{{,])(?:{_KEY_PART}\.){{{MAX_DEPTH + 1}}}", re.M)
_TOML_POSITION = re.compile(r" \(at (?:line (\d+), column \d+|end of document)\)$")
_DECIMAL_COMMA = re.compile(r"=\s*([+-]?\d+,\d+)\s*(?:$|#|,|\})")
_WINDOWS_PATH = re.compile(r'=\s*\[?\s*"[^"]*\\')


def read_toml(path: Path) -> dict[str, Any]:
    with open_text(path) as stream:
        text = stream.read(MAX_CHARACTERS + 1)
    if len(text) > MAX_CHARACTERS:
        raise InputError(f"{path}: more than the limit of {MAX_CHARACTERS:,} characters for a TOML file")
    try:
        return parse_toml(text, str(path))
    except tomllib.TOMLDecodeError as error:
        lines = text.split("\n")
        position = _TOML_POSITION.search(str(error))
        number = int(position[1]) if position and position[1] else len(lines)
        line, message = (
            part if len(part) <= _SHOWN_CHARACTERS else f"{part[:_SHOWN_CHARACTERS]}..."
            for part in (lines[number - 1].strip(), _TOML_POSITION.sub("", str(error)))
        )
        raise InputError(f"{path}, line {number}: {_explain(line, message)}") from None


def parse_toml(text: str, where: str) -> dict[str, Any]:
    """Text past a limit is an InputError, and text that is not TOML a TOMLDecodeError."""
    too_deep = InputError(f"{where}: tables and arrays are nested deeper than the limit of {MAX_DEPTH}")
    if _LONG_KEY.search(text):
        raise too_deep
    try:
        table = tomllib.loads(text)
    except tomllib.TOMLDecodeError:
        raise
    except RecursionError:
        raise too_deep from None
    except ValueError:  # Python's own limit on the digits of an integer
        raise InputError(f"{where}: a number {_TOO_LARGE}") from None
    waiting: list[tuple[str, Any, int]] = [("", table, 0)]
    while waiting:
        key, value, depth = waiting.pop()
        if isinstance(value, dict | list) and depth > MAX_DEPTH:
            raise too_deep
        if isinstance(value, dict):
            waiting += ((name, inner, depth + 1) for name, inner in value.items())
        elif isinstance(value, list):
            waiting += ((key, inner, depth + 1) for inner in value)
        elif isinstance(value, int) and abs(value) > sys.float_info.max:
            raise InputError(f"{where}: the number under {key[:_SHOWN_CHARACTERS]!r} {_TOO_LARGE}")
    return table


def _explain(line: str, parser_message: str) -> str:
    if comma := _DECIMAL_COMMA.search(line):
        return f"{comma[1]} has a decimal comma; write {comma[1].replace(',', '.')}"
    if parser_message.startswith("Expected '='") and "=" not in line:
        return f"{line!r} is not `key = value`; if it is a title or a note, start the line with #"
    if parser_message.startswith("Expected '='"):
        return f"the key in {line!r} is not one word; join its words with _ or put it in quotes"
    if re.search("[\u201c\u201d\u201e\u2018\u2019]", line):
        return f'{line!r} has curly quotes; use straight ones (")'
    if "\xa0" in line:
        return f"{line!r} has a no-break space; type an ordinary one"
    if _WINDOWS_PATH.search(line):
        return f"{line!r} has a backslash inside double quotes; write the path with / or in single quotes"
    if parser_message == "Invalid value" and re.search(r"=\s*[A-Za-z]", line):
        return f"the value in {line!r} is a bare word; put text in quotes, and write true and false in lower case"
    return f"not valid TOML: {parser_message[0].lower()}{parser_message[1:]}" + (f" in {line!r}" if line else "")
