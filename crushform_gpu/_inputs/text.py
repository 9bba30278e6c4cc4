"""Text as people save it: any encoding, any spelling of a name, and TOML with its usual slips explained."""

import re
import tomllib
from pathlib import Path
from typing import Any

import charset_normalizer

from crushform_gpu._errors import InputError

_WORD_BOUNDARY = re.compile(r"(?<=[a-z0-9])(?=[A-Z])|(?<=[A-Z])(?=[A-Z][a-z])")
_TOML_POSITION = re.compile(r" \(at (?:line (\d+), column \d+|end of document)\)$")
_DECIMAL_COMMA = re.compile(r"=\s*([+-]?\d+,\d+)\s*(?:$|#|,|\})")
_WINDOWS_PATH = re.compile(r'=\s*\[?\s*"[^"]*\\')


def snake_case(name: str) -> str:
    """`MinDeltaV`, ` Min Delta V `, `MIN_DELTA_V` and `min-delta-v` all give `min_delta_v`."""
    return re.sub(r"[\s_-]+", "_", _WORD_BOUNDARY.sub("_", name)).strip("_").lower()


def unreadable(path: Path, error: Exception) -> InputError:
    """The refusal of a file that could not be opened or unpacked."""
    if isinstance(error, FileNotFoundError):
        return InputError(f"{path}: no such file")
    if path.is_dir():
        return InputError(f"{path}: this is a folder, not a file")
    return InputError(f"{path}: cannot be read: {getattr(error, 'strerror', None) or error}")


def decode(data: bytes, path: Path) -> charset_normalizer.CharsetMatch:
    """The text of `data` (`str(match)`) and its `encoding`."""
    match = charset_normalizer.from_bytes(data, preemptive_behaviour=False).best()
    if match is None:
        raise InputError(f"{path}: this is not a text file; save it as plain text in UTF-8")
    return match


def read_toml(path: Path) -> dict[str, Any]:
    try:
        data = path.read_bytes()
    except OSError as error:
        raise unreadable(path, error) from None
    lines = re.split(r"\r\n|\r|\n", str(decode(data, path)))
    try:
        return tomllib.loads("\n".join(lines))
    except tomllib.TOMLDecodeError as error:
        position = _TOML_POSITION.search(str(error))
        number = int(position[1]) if position and position[1] else len(lines)
        cause = _explain(lines[number - 1].strip(), _TOML_POSITION.sub("", str(error)))
        raise InputError(f"{path}, line {number}: {cause}") from None


def _explain(line: str, parser_message: str) -> str:
    if comma := _DECIMAL_COMMA.search(line):
        return f"{comma[1]} has a decimal comma; write {comma[1].replace(',', '.')}"
    if parser_message.startswith("Expected '='") and "=" not in line:
        return f"{line!r} is not `key = value`; if it is a title or a note, start the line with #"
    if parser_message.startswith("Expected '='"):
        return f"the key in {line!r} is not one word; join its words with _ or put it in quotes"
    if re.search("[\u201c\u201d\u201e\u2018\u2019]", line):
        return f'{line!r} has curly quotes; use straight ones (")'
    if _WINDOWS_PATH.search(line):
        return f"{line!r} has a backslash inside double quotes; write the path with / or in single quotes"
    if parser_message == "Invalid value" and re.search(r"=\s*[A-Za-z]", line):
        return f"the value in {line!r} is a bare word; put text in quotes, and write true and false in lower case"
    return f"not valid TOML: {parser_message[0].lower()}{parser_message[1:]}" + (f" in {line!r}" if line else "")
