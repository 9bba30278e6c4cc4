from pathlib import Path

import pytest

from crushform_gpu._errors import InputError
from crushform_gpu._text.names import snake_case
from crushform_gpu._text.toml_file import read_toml

SCENARIO = "# Prüfstand für die Tür, zweiter Versuch\nscenes = 3\n\n[settings]\nprofile.stiffness = 3.5\n"


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("MinDeltaV", "min_delta_v"),
        (" Min Delta V ", "min_delta_v"),
        ("MIN_DELTA_V", "min_delta_v"),
        ("min-delta-v", "min_delta_v"),
        ("HitMinDeltaVCmS", "hit_min_delta_v_cm_s"),
        ("c1_mm", "c1_mm"),
        ("C1_MM", "c1_mm"),
        ("colliderFrontX", "collider_front_x"),
    ],
)
def test_snake_case(name: str, expected: str) -> None:
    assert snake_case(name) == expected


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-16-le", "cp1252"])
@pytest.mark.parametrize("line_end", ["\n", "\r\n", "\r"])
def test_toml_reads_however_it_was_saved(tmp_path: Path, encoding: str, line_end: str) -> None:
    path = tmp_path / "scenario.toml"
    path.write_bytes(SCENARIO.replace("\n", line_end).encode(encoding))
    assert read_toml(path) == {"scenes": 3, "settings": {"profile": {"stiffness": 3.5}}}


@pytest.mark.parametrize("text", ["", "a=1", "a=[[1,2],[3,4]]\nb={c=[-1,-2]}\n"])
def test_tiny_toml_files_read(tmp_path: Path, text: str) -> None:
    path = tmp_path / "tiny.toml"
    path.write_text(text)
    assert ("a" in read_toml(path)) == bool(text)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("seed = 1\nstiffness = 3,5\n", r"line 2: 3,5 has a decimal comma; write 3\.5"),
        ("My crash test\nseed = 1\n", "line 1: .*title"),
        ("Min Delta V = 3\n", "line 1: .*not one word"),
        ("model = sedan\n", "line 1: .*quotes"),
        ('hits = "C:\\Users\\me\\hits.csv"\n', "line 1: .*backslash"),
        ("seed = 1\nseed = 2\n", "line 2: not valid TOML"),
        ("seed = [1,\n2", "line 2: not valid TOML"),
    ],
)
def test_bad_toml_names_line_and_cause(tmp_path: Path, text: str, message: str) -> None:
    path = tmp_path / "bad.toml"
    path.write_text(text)
    with pytest.raises(InputError, match=f"bad.toml, {message}"):
        read_toml(path)


def test_missing_file_and_folder_are_named(tmp_path: Path) -> None:
    with pytest.raises(InputError, match=r"gone\.toml: no such file"):
        read_toml(tmp_path / "gone.toml")
    with pytest.raises(InputError, match="folder"):
        read_toml(tmp_path)
