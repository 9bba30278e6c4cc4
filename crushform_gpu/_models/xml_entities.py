"""The check that a mesh's XML passes before a library that would expand entities sees it."""

import io
from pathlib import Path

from defusedxml import DefusedXmlException
from defusedxml.ElementTree import iterparse

from crushform_gpu._errors import InputError


def refuse_entities(content: bytes, path: Path) -> None:
    try:
        # Entities can be declared only before the root element, so its start is far enough to read.
        next(iterparse(io.BytesIO(content), events=("start",)))
    except DefusedXmlException:
        raise InputError(f"{path}: it declares XML entities, which are not expanded; remove its DOCTYPE") from None
