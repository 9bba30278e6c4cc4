import logging
from pathlib import Path

import numpy as np
import pytest

from crushform_gpu._errors import InputError
from crushform_gpu._inputs.hit_log import HitLog, read_hit_log

POINT = "time,delta_v,x_cm,y_cm,z_cm,dx,dy,dz"


def read(tmp_path: Path, text: str) -> HitLog:
    path = tmp_path / "hits.csv"
    path.write_text(text)
    return read_hit_log(path)


def test_absent_columns_take_their_defaults_and_no_memory(tmp_path: Path) -> None:
    log = read(tmp_path, "time,target,delta_v\n2,hood,8\n\n0.5, Windshield ,3.5\n1,hood,0\n")
    columns = log.columns
    assert (log.targets, log.kinds) == (("hood", "Windshield"), ("impact",))
    assert columns["line"].tolist() == [2, 4, 5]
    assert columns["time"].tolist() == [2, 0.5, 1]
    assert columns["target"].tolist() == [0, 1, 0]
    assert columns["scene"].tolist() == columns["vehicle"].tolist() == [-1, -1, -1]
    assert columns["point"].shape == (3, 3)
    assert columns["point"].strides[0] == 0


def test_every_column_is_read(tmp_path: Path) -> None:
    log = read(
        tmp_path,
        f"{POINT},scene,vehicle,target,kind,at,spread_deg,slide_y,patch_width_cm,patch_height_cm,press_cm\n"
        "1,5,230,0,50,-2,0,0,3,1,unused,,random,,4,100,40,12\n"
        "2,6,,,,,,,0,2.0,body,Bullet,RANDOM,30,,,,\n",
    )
    assert (log.targets, log.kinds) == (("body",), ("impact", "bullet"))
    assert {name: (column.dtype.name, column.tolist()) for name, column in log.columns.items()} == {
        "line": ("int32", [2, 3]),
        "time": ("float64", [1, 2]),
        "scene": ("int32", [3, 0]),
        "vehicle": ("int32", [1, 2]),
        "delta_v": ("float32", [5, 6]),
        "target": ("int16", [-1, 0]),
        "kind": ("int16", [0, 1]),
        "random": ("bool", [False, True]),
        "spread_deg": ("float32", [0, 30]),
        "point": ("float32", [[230, 0, 50], [0, 0, 0]]),
        "direction": ("float32", [[-2, 0, 0], [0, 0, 0]]),
        "slide": ("float32", [[0, 4, 0], [0, 0, 0]]),
        "patch": ("float32", [[100, 40], [0, 0]]),
        "press_cm": ("float32", [12, 0]),
    }


def test_a_log_of_no_hits_is_empty(tmp_path: Path) -> None:
    assert read(tmp_path, f"{POINT}\n").columns["direction"].shape == (0, 3)


def test_names_keep_their_numbers_across_chunks(tmp_path: Path, monkeypatch: pytest.MonkeyPatch) -> None:
    monkeypatch.setattr("crushform_gpu._text.csv_table.CHUNK_CHARACTERS", 30)
    names = ["front", "rear", "roof", "rear", "left", "front"] * 5
    log = read(tmp_path, "time,delta_v,target\n" + "".join(f"1,2,{name}\n" for name in names))
    assert np.array(log.targets)[log.columns["target"]].tolist() == names


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("time,delta_v,target\n1,nan,hood", "line 2: delta_v is 'nan'"),
        ("time,delta_v,target\n1,2,hood\ninf,2,hood", "line 3: time is 'inf'"),
        ("time,delta_v,target\n1,1e60,hood", "line 2: .*too large"),
        ("time,delta_v,target\n-1,2,hood", "line 2: time is -1; .*negative"),
        ("time,delta_v,target\n1,,hood", "line 2: delta_v is blank"),
        ("time,delta_v,target\n1,2,", "line 2: .*neither a target nor a point"),
        ("time,delta_v,target,scene\n1,2,hood,1.5", "line 2: scene is 1.5; .*whole"),
        ("time,delta_v,target,vehicle\n1,2,hood,", "line 2: vehicle is blank"),
        ("time,delta_v,target,spread_deg\n1,2,hood,91", "line 2: .*0 to 90"),
        ("time,delta_v,target,at\n1,2,hood,randon", "line 2: .*did you mean 'random'"),
        ("time,delta_v,target,patch_width_cm,patch_height_cm\n1,2,hood,50,", "line 2: a patch needs both"),
        (f"{POINT}\n1,2,0,0,0,0,0,0", "line 2: the direction .* is zero"),
        (f"{POINT},target\n1,2,0,0,,1,0,0,hood", "line 2: z_cm is blank"),
        ("time,delta_v,x_cm,y_cm,z_cm\n1,2,0,0,0", "line 1: there is no column 'dx'"),
        ("time,delta_v\n1,2", "line 1: .*needs the column 'target'"),
        ("time,delta_vv,target\n1,2,hood", "line 1: there is no column 'delta_v'; is 'delta_vv' meant"),
    ],
)
def test_bad_rows_name_file_line_and_cause(tmp_path: Path, text: str, message: str) -> None:
    with pytest.raises(InputError, match=f"hits.csv, {message}"):
        read(tmp_path, text)


def test_other_columns_give_a_notice_but_our_own_do_not(tmp_path: Path, caplog: pytest.LogCaptureFixture) -> None:
    with caplog.at_level(logging.WARNING, "crushform_gpu"):
        read(tmp_path, "time,delta_v,target,name,depth_cm,capped,side,clock,x_m,y_m,crash,other\n1,2,hood\n")
        assert not caplog.messages
        read(tmp_path, "time,delta_v,target,vehical,driver\n1,2,hood,3,Ann\n")
    assert caplog.messages[0].endswith("ignoring the columns 'vehical' (did you mean 'vehicle'?), 'driver'")
