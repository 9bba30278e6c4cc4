"""A TOML file, with its usual slips explained."""

import re
import tomllib
from pathlib import Path
from typing import Any

from crushform_gpu._errors import InputError
from crushform_gpu._text.text import open_text

_TOML_POSITION = re.compile(r" \(at (?:line (\d+), column \d+|end of document)\)$")
_DECIMAL_COMMA = re.compile(r"=\s*([+-]?\d+,\d+)\s*(?:$|#|,|\})")
_WINDOWS_PATH = re.compile(r'=\s*\[?\s*"[^"]*\\')


def read_toml(path: Path) -> dict[str, Any]:
    with open_text(path) as stream:
        lines = stream.read().split("\n")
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
    if "\xa0" in line:
        return f"{line!r} has a no-break space; type an ordinary one"
    if _WINDOWS_PATH.search(line):
        return f"{line!r} has a backslash inside double quotes; write the path with / or in single quotes"
    if parser_message == "Invalid value" and re.search(r"=\s*[A-Za-z]", line):
        return f"the value in {line!r} is a bare word; put text in quotes, and write true and false in lower case"
    return f"not valid TOML: {parser_message[0].lower()}{parser_message[1:]}" + (f" in {line!r}" if line else "")
