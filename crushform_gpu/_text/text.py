"""A file as text, in whatever encoding it was saved."""

import io
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TextIO

import charset_normalizer

from crushform_gpu._errors import InputError
from crushform_gpu._text.streams import open_bytes

_SAMPLE_BYTES = 1 << 16


@contextmanager
def open_text(path: Path, *, may_be_cut: bool = False) -> Iterator[TextIO]:
    """A file's text as a stream, with plain line ends and no byte-order mark."""
    with open_bytes(path, may_be_cut=may_be_cut) as stream:
        sample = stream.read(_SAMPLE_BYTES)
        if len(sample) == _SAMPLE_BYTES or may_be_cut:
            while sample[-1:] >= b"\x80":  # end between characters, of UTF-8 and of UTF-16
                sample = sample[:-2]
        matches = charset_normalizer.from_bytes(sample, preemptive_behaviour=False)
        # Text is hardly ever valid UTF-8 by chance, though a few names can score better in a code page.
        match = next((match for match in matches if match.encoding == "utf_8"), matches.best())
        if match is None:
            raise InputError(f"{path}: this is not a text file; save it as plain text in UTF-8")
        stream.seek(0)
        # Past the sample, a stray byte in a name or a note must not stop the reading.
        encoding = "utf_8_sig" if match.encoding in ("ascii", "utf_8") else match.encoding
        yield io.TextIOWrapper(stream, encoding, errors="backslashreplace")
