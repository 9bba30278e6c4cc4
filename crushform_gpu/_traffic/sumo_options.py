"""The options of the run that wrote a file, which SUMO puts at the top of its XML as a comment or as metadata."""

import re
from pathlib import Path

from crushform_gpu._text.clock import clock_seconds
from crushform_gpu._text.text import open_text

_HEAD_CHARACTERS = 1 << 18


class SumoOptions:
    def __init__(self, path: Path) -> None:
        with open_text(path, may_be_cut=True) as stream:
            head = stream.read(_HEAD_CHARACTERS)
        start = re.search(r"<\w*[cC]onfiguration\b", head)
        end = start and re.compile(r"</\w*[cC]onfiguration>").search(head, start.end())
        self.are_stated = end is not None
        stated = head[start.end() : end.start()] if start and end else ""
        self._values = dict(re.findall(r"""<([\w.-]+)\s+value\s*=\s*["']([^"']*)""", stated))

    def is_on(self, name: str) -> bool:
        return self._values.get(name, "").lower() in ("true", "1", "yes", "on", "x", "t")

    def seconds(self, name: str, default: float) -> float:
        try:
            return clock_seconds(self._values.get(name, ""))
        except ValueError:
            return default
