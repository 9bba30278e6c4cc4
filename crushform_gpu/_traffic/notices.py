"""What the readers guessed or left out, said once however many files it is true of."""

import logging
from pathlib import Path

from crushform_gpu._errors import shown
from crushform_gpu._text.cut_rows import OnCut

_log = logging.getLogger("crushform_gpu")


class Notices:
    def __init__(self) -> None:
        self.cut_files: set[Path] = set()
        self._paths: dict[str, dict[Path, None]] = {}

    def add(self, path: Path, text: str) -> None:
        self._paths.setdefault(text, {})[path] = None

    def on_cut(self, path: Path) -> OnCut:
        def note(line: int) -> None:
            self.cut_files.add(path)
            self.add(path, f"it is cut short at line {line}; its whole rows are read, and any later crash is missing")

        return note

    def give(self) -> None:
        for text, (path, *others) in self._paths.items():
            _log.warning("%s%s: %s", path, f" and {len(others)} more" if others else "", text)


def listed(names: list[str]) -> str:
    """The first few names, for a message."""
    return ", ".join(shown(name) if name else "(unnamed)" for name in names[:10]) + ", ..." * (len(names) > 10)
