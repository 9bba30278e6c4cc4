"""Bytes to text: a file in Unicode is always read rightly, and one in a code page if it has a few words to go by."""

import gzip
import os

import pytest
from hypothesis import given
from hypothesis import strategies as st

from crushform_gpu._errors import InputError
from crushform_gpu._text.text import open_text

UNICODE = ("utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32")


def table(*ids, rows=0):
    names = [*ids, *(f"veh{row}" for row in range(rows))]
    return "id,time,x\n" + "".join(f"{name},{row / 10},{row * 7 % 500}.25\n" for row, name in enumerate(names))


@pytest.fixture(scope="module")
def read(tmp_path_factory):
    path = tmp_path_factory.mktemp("text") / "file"

    def go(content, **options):
        path.write_bytes(content)
        with open_text(path, **options) as stream:
            return stream.read()

    return go


@given(st.lists(st.text(st.characters(categories=["L", "N", "S"]), min_size=1, max_size=6), min_size=1, max_size=3))
def test_any_few_ids_are_read_as_written(read, ids):
    for encoding in UNICODE:
        assert read(table(*ids, rows=3).encode(encoding)) == table(*ids, rows=3)


@pytest.mark.parametrize("name", ["é", "Łódź", "żółty", "90°", "a+AGEAYgBj-", "~{ab~}"])
def test_one_id_in_utf_8_is_not_taken_for_another_encoding(read, name):
    assert read(table(name).encode()) == table(name)


@pytest.mark.parametrize(
    ("encoding", "ids"),
    [
        ("cp1252", "Müller Anhänger Fußgänger"),
        ("cp1252", "véhicule piéton arrière"),
        ("cp1251", "автобус грузовик трамвай"),
        ("cp932", "乗用車 トラック タクシー"),
        ("gbk", "公交车 出租车 货车"),
    ],
)
def test_code_pages(read, encoding, ids):
    assert read(table(*ids.split()).encode(encoding)) == table(*ids.split())


@pytest.mark.parametrize("encoding", UNICODE)
@pytest.mark.parametrize("shift", range(4))
def test_a_long_file_may_have_a_character_across_any_place(read, encoding, shift):
    text = table("a" * shift, *["\U0001f697" * 20] * 1000)
    assert read(text.encode(encoding)) == text


@pytest.mark.parametrize("encoding", UNICODE[:-1])  # no program writes its log in UTF-32
def test_a_cut_in_mid_character_spoils_only_that_character(read, encoding):
    content = (table("Łódź", "Tür") + "車").encode(encoding)[:-1]
    for saved in (content, gzip.compress(content)[:-8]):
        assert read(saved, may_be_cut=True).startswith(table("Łódź", "Tür"))


@pytest.mark.parametrize("first", ["a", "Tür"])
def test_late_accents_and_stray_bytes(read, first):
    head = table(first, rows=5000)
    assert read(f"{head}Köln\n".encode() + b"T\xfcr\n") == f"{head}Köln\nT\\xfcr\n"


def test_what_is_not_text_is_refused(read):
    with pytest.raises(InputError, match="file: this is not a text file"):
        read(b"\x89PNG\r\n\x1a\n" + bytes(range(256)))


@pytest.mark.skipif(not hasattr(os, "mkfifo"), reason="no named pipes")
def test_a_pipe_is_refused_without_waiting(tmp_path):
    os.mkfifo(tmp_path / "pipe")
    with pytest.raises(InputError, match="this is a pipe"), open_text(tmp_path / "pipe"):
        pass
