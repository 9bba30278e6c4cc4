import gzip
from pathlib import Path

import numpy as np
import pytest

from crushform_gpu._errors import InputError
from crushform_gpu._text import csv_table
from crushform_gpu._text.csv_table import open_table, read_columns

CLEAN = "time,delta_v,target\n0.5,1234.5,hood\n1.125,-3,rear door\n"
SEMICOLONS = CLEAN.replace(",", ";").replace(".", ",")
SAVED_FORMS = {
    "clean": CLEAN.encode(),
    "gzip": gzip.compress(CLEAN.encode(), mtime=0),
    "byte-order mark and CRLF": CLEAN.replace("\n", "\r\n").encode("utf-8-sig"),
    "CR": CLEAN.replace("\n", "\r").encode(),
    "UTF-16 with tabs": CLEAN.replace(",", "\t").encode("utf-16"),
    "code page and title": ("Prüfstand für Türen; März\n\n" + SEMICOLONS).encode("cp1252"),
    "sep line": ("sep=;\n" + SEMICOLONS).encode(),
    "title that names a column": ("Hits, time, and so on\n" + CLEAN).encode(),
    "case and padding": b' TIME , Delta V ,Target\n 0.5 , 1234.5 , hood \n1.125, -3, "rear door"',
    "NULs after a word": CLEAN.replace("hood", "hood\0").encode(),
    "empty rows": b",,\ntime,delta_v,target\n\n0.5,1234.5,hood\n,,\n  \n1.125,-3,rear door\n\n",
    "trailing delimiters and notes": b"# time,delta_v,target\n0.5,1234.5,hood,,\n# a note\n1.125,-3,rear door,\n",
    "quoted decimal commas": b'time,delta_v,target\n"0,5","1.234,5",hood\n"1,125",-3,rear door\n',
    "thousands marks": b'time,delta_v,target\n0.5,"1,234.5",hood\n1.125,-3,rear door\n',
    "typographic numbers": "time;delta_v;target\n+0,5;1\u00a0234,5;hood\n1,125;\u22123;rear door\n".encode(),
}


def read(tmp_path: Path, content: bytes | str) -> dict[str, list[object]]:
    path = tmp_path / "table.csv"
    path.write_bytes(content.encode() if isinstance(content, str) else content)
    return {name: column.tolist() for name, column in read_columns(path, ["time", "delta_v"], ["target"]).items()}


@pytest.mark.parametrize("form", SAVED_FORMS)
def test_saved_forms_read_as_the_clean_file(tmp_path: Path, form: str) -> None:
    table = read(tmp_path, SAVED_FORMS[form])
    assert (table["time"], table["delta_v"], table["target"]) == ([0.5, 1.125], [1234.5, -3], ["hood", "rear door"])


@pytest.mark.parametrize("chunk", [1, 7, 1000])
def test_lines_count_titles_gaps_and_cells_that_span_lines(
    tmp_path: Path, monkeypatch: pytest.MonkeyPatch, chunk: int
) -> None:
    monkeypatch.setattr(csv_table, "CHUNK_CHARACTERS", chunk)
    table = read(tmp_path, 'Title\n\ntime,delta_v,target\n1,1,a\n\n2,2,"b\nc"\n3,3\n4,4,d')
    assert table["line"] == [4, 6, 8, 9]
    assert table["target"] == ["a", "b\nc", "", "d"]


def test_floats_round_trip_exactly(tmp_path: Path) -> None:
    values = (np.random.default_rng(0).normal(size=500) * 10.0 ** np.arange(-250, 250)).tolist()
    text = "time,delta_v,target\n" + "".join(f"{value!r},0,a\n" for value in values)
    assert read(tmp_path, text)["time"] == values
    assert read(tmp_path, text.replace(",", ";").replace(".", ","))["time"] == values


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("time;delta_v;target\n0,5;1.234;a", "line 2: delta_v is '1.234', which may mean 1.234 or 1234"),
        ('time,delta_v,target\n1,"1,234",a', "line 2: delta_v is '1,234', which may mean 1.234 or 1234"),
        ("time,delta_v,target\n1,3,5,a", "line 2: 4 cells, but the header has 3; is a comma a decimal mark"),
        ("time,delta_v,target\n1,8 m/s,a", "line 2: delta_v is '8 m/s', which is not a finite number"),
        ('time,delta_v,target\n1,2,"a\n3,4,b\n', "line 2: a quote .* is never closed"),
        (CLEAN + CLEAN, "line 4: .*repeats the header"),
        ("time,Time,delta_v,target\n", "line 1: the column 'time' appears twice"),
        ("1,2,a\n", "no header"),
        ("\n", "empty"),
        (gzip.compress(CLEAN.encode(), mtime=0)[:-12], "cut short"),
    ],
)
def test_unclear_tables_are_refused_with_the_cause(tmp_path: Path, content: bytes | str, message: str) -> None:
    with pytest.raises(InputError, match=f"table.csv.*{message}"):
        read(tmp_path, content)


def test_too_many_rows_are_refused_before_any_is_parsed(tmp_path: Path) -> None:
    path = tmp_path / "table.csv"
    path.write_text("time,target\n" + "never parsed,a\n" * 11)
    with pytest.raises(InputError, match="limit of 10 rows"):
        next(open_table(path, ["time"]).chunks(["time"], max_rows=10))
