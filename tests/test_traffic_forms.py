"""The forms in which a log comes: Parquet, without a header, with commas, and cut off anywhere."""

import gzip
import io
import zlib
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as parquet
import pytest
from test_traffic_collisions import T_BONE, assert_is_the_t_bone, compiled, t_bone_fcd, xml

from crushform_gpu._errors import InputError
from crushform_gpu._traffic.compile import compile_traffic
from crushform_gpu._traffic.scene import TrafficScene
from crushform_gpu._traffic.spec import Traffic, traffic_from_files

# As SUMO writes it: every attribute, in its order, with two decimals.
ROW = {"time": "10.00", "type": "junction", "lane": ":c_0_0", "pos": "4.00"} | T_BONE
ROW |= {name: "{:.2f},{:.2f}".format(*map(float, ROW[name].split(","))) for name in list(ROW)[-4:]}
LATER = ROW | {"time": "20.00", "victim": "c", "victimFront": "0.00,-12.25", "victimBack": "0.00,-16.25"}
LATER |= {"colliderFront": "0.00,-14.25", "colliderBack": "-4.00,-14.25"}


def csv(*rows: dict[str, str], delimiter: str = ";", header: bool = True) -> str:
    lines = [["collision_" + name for name in rows[0]]] * header + [list(row.values()) for row in rows]
    return "".join(delimiter.join(line) + "\n" for line in lines)


def fcd_frame() -> pd.DataFrame:
    """The T-bone's tracks in SUMO's default columns."""
    rows = [
        (step / 10, name, x, y, angle, "car", speed, 0.0, "e_0", None, 0.0)
        for step in range(80, 111)
        for name, x, y, angle, speed in (("a", step - 100.0, 0.0, 90.0, 10.0), ("b", 0.0, step / 2 - 48, 0.0, 5.0))
    ]
    names = ("id", "x", "y", "angle", "type", "speed", "pos", "lane", "edge", "slope")
    return pd.DataFrame(rows, columns=["timestep_time", *("vehicle_" + name for name in names)])


def as_parquet(frame: pd.DataFrame, *, named: bool = True) -> bytes:
    table, stream = pa.Table.from_pandas(frame, preserve_index=False), io.BytesIO()
    parquet.write_table(table if named else table.rename_columns([""] * table.num_columns), stream, row_group_size=9)
    return stream.getvalue()


def of_tracks(folder: Path, content: bytes | str, name: str = "tracks", **more: Any) -> TrafficScene:
    (folder / name).write_bytes(content.encode() if isinstance(content, str) else content)
    (scene,) = compile_traffic(Traffic(tracks=name, **more), folder, with_poses=True)
    return scene


def cut_gzip(data: bytes) -> bytes:
    """As a writer leaves it that is killed after a flush."""
    packer = zlib.compressobj(wbits=31)
    return packer.compress(data) + packer.flush(zlib.Z_SYNC_FLUSH)


@pytest.mark.parametrize("named", [True, False])
def test_parquet_gives_the_same_crash(tmp_path: Path, monkeypatch: pytest.MonkeyPatch, named: bool) -> None:
    monkeypatch.setattr("crushform_gpu._text.parquet_table.BATCH_ROWS", 7)
    log = pd.DataFrame([ROW]).astype({"victimSpeed": "float32"}).add_prefix("collision_")
    stopped = log.assign(collision_colliderSpeed=0.0, collision_victimSpeed=0.0)
    assert_is_the_t_bone(compiled(tmp_path, as_parquet(log, named=named)))
    assert_is_the_t_bone(compiled(tmp_path, as_parquet(stopped, named=named), as_parquet(fcd_frame(), named=named)))


def test_parquet_files_are_paired_by_name_and_one_without_columns_has_no_collisions(tmp_path: Path) -> None:
    (tmp_path / "one.collisions.xml").write_text(xml(T_BONE))
    (tmp_path / "two.collisions.parquet").write_bytes(as_parquet(pd.DataFrame()))
    for run in ("one", "two"):
        (tmp_path / f"{run}.fcd.parquet").write_bytes(as_parquet(fcd_frame()))
    scenes = compile_traffic(traffic_from_files([tmp_path / "*"], []), tmp_path, with_poses=False)
    assert [(len(scene.crashes["time"]), len(scene.vehicles["name"])) for scene in scenes] == [(1, 2), (0, 2)]


def test_a_parquet_track_table_may_hold_timestamps_categories_and_flags(tmp_path: Path) -> None:
    frame = pd.DataFrame({"id": [7, 7, 7], "x": [1, 2, 50], "y": [0.5] * 3, "valid": [True, True, False]})
    frame = frame.assign(time=pd.to_datetime([1000, 1100, 1200], unit="ms"), type=pd.Categorical(["bus"] * 3))
    scene = of_tracks(tmp_path, as_parquet(frame.assign(unread=[[1, 2]] * 3)))
    assert (scene.vehicles["name"].tolist(), scene.vehicles["model"].tolist()) == (["7"], ["bus"])
    np.testing.assert_allclose(scene.poses["time"], [1, 1.1])


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (as_parquet(fcd_frame())[:-20], "Parquet file is cut short"),
        (as_parquet(fcd_frame().iloc[:, :6], named=False), "no names; .*--output.column-header none"),
        (as_parquet(pd.DataFrame({"id": [1], "time": [0], "x": [[1.0]], "y": [0]})), "'x' holds list"),
        (as_parquet(fcd_frame().assign(vehicle_x=np.inf)), "line 1: vehicle_x is 'inf'"),
        (fcd_frame().iloc[:, :6].to_csv(header=False, index=False), "no header .*--output.column-header none"),
        ("\n" * 40, "only empty lines.*--output.column-header none"),
        ('<?xml version="1.0"?>\n<!-- generated', "cut short before its first element"),
        (gzip.compress(b"time,id,x,y")[:11], "gzip data is cut short"),
    ],
    ids=range(8),
)
def test_what_cannot_be_read_is_refused_with_the_cause(tmp_path: Path, content: bytes | str, message: str) -> None:
    with pytest.raises(InputError, match=message):
        of_tracks(tmp_path, content)


def test_too_many_parquet_rows_are_refused(tmp_path: Path, monkeypatch: pytest.MonkeyPatch) -> None:
    monkeypatch.setattr("crushform_gpu._traffic.fcd.MAX_FCD_ROWS", 10)
    with pytest.raises(InputError, match="limit of 10 rows"):
        of_tracks(tmp_path, as_parquet(fcd_frame()))


@pytest.mark.parametrize("delimiter", [";", ","])
def test_csv_without_a_header_is_read_in_the_default_order(
    tmp_path: Path, caplog: pytest.LogCaptureFixture, delimiter: str
) -> None:
    fcd = fcd_frame().to_csv(sep=delimiter, header=False, index=False)
    scene = compiled(tmp_path, csv(ROW, delimiter=delimiter, header=False), fcd)
    assert_is_the_t_bone(scene)
    np.testing.assert_allclose(scene.vehicles["distance_m"], [30, 15])
    assert "no header, so its columns are taken in SUMO's default order" in caplog.text


@pytest.mark.parametrize("saved_with", [",", "\t"])
@pytest.mark.parametrize("with_z", [(), (0, 1, 2, 3), (0,), (1, 2), (0, 2, 3)])
def test_commas_may_part_both_the_cells_and_a_point(tmp_path: Path, with_z: tuple[int, ...], saved_with: str) -> None:
    row = ROW | {name: ROW[name] + ",40.25" for index, name in enumerate(list(ROW)[-4:]) if index in with_z}
    assert_is_the_t_bone(compiled(tmp_path, csv(row, delimiter=",").replace(",", saved_with)))


def test_points_that_a_spreadsheet_has_quoted_read_the_same(tmp_path: Path) -> None:
    assert_is_the_t_bone(compiled(tmp_path, pd.DataFrame([ROW]).to_csv(index=False)))


@pytest.mark.parametrize("pack", [bytes, cut_gzip])
@pytest.mark.parametrize("log", [xml(ROW, LATER), csv(ROW, LATER), csv(ROW, LATER, delimiter=",")], ids=range(3))
def test_a_collision_log_cut_anywhere_in_a_row_keeps_the_rows_before(
    tmp_path: Path, caplog: pytest.LogCaptureFixture, log: str, pack: Any
) -> None:
    start = log.rindex("\n", 0, log.index("20.00")) + 1
    end = log.index("\n", start)
    for cut in [*range(start + 1, end - 30, 13), *range(end - 30, end)]:
        caplog.clear()
        assert_is_the_t_bone(compiled(tmp_path, pack(log[:cut].encode())))
        assert caplog.text.count("cut short at line 3") == 1
    assert len(compiled(tmp_path, pack(log[: end + 1].encode())).crashes["time"]) == 2


@pytest.mark.parametrize("delimiter", [";", ","])
def test_a_whole_last_row_needs_no_line_end(tmp_path: Path, caplog: pytest.LogCaptureFixture, delimiter: str) -> None:
    assert len(compiled(tmp_path, csv(ROW, LATER, delimiter=delimiter).strip()).crashes["time"]) == 2
    assert not caplog.text


@pytest.mark.parametrize("pack", [bytes, cut_gzip])
@pytest.mark.parametrize("last_column", ["y", "type", "valid"])
def test_a_table_cut_anywhere_in_its_last_row_never_reads_the_stump(
    tmp_path: Path, caplog: pytest.LogCaptureFixture, pack: Any, last_column: str
) -> None:
    frame = pd.DataFrame({"id": 12, "time": range(10), "x": np.arange(10) * 3.5, "y": -125.25, "type": "truck"})
    frame = frame.assign(valid=True)
    text = frame[[*frame.columns.drop(last_column), last_column]].to_csv(index=False, lineterminator="\n").strip()
    for cut in range(text.rindex("\n") + 2, len(text)):
        caplog.clear()
        poses = of_tracks(tmp_path, pack(text[:cut].encode())).poses
        assert poses["position_m"][-1].tolist() == [28, -125.25]
        assert "cut short at line 11" in caplog.text
    assert of_tracks(tmp_path, text).poses["position_m"][-1].tolist() == [31.5, -125.25]


@pytest.mark.parametrize("fcd", [t_bone_fcd(), fcd_frame().to_csv(index=False)], ids=["xml", "csv"])
def test_fcd_cut_in_its_gzip_stream_keeps_its_crash(tmp_path: Path, caplog: pytest.LogCaptureFixture, fcd: str) -> None:
    for lost in (1, 8, 20):
        caplog.clear()
        scene = of_tracks(tmp_path, gzip.compress(fcd.encode())[:-lost], types={"car": {"length_m": 4, "width_m": 2}})
        np.testing.assert_allclose(scene.crashes["time"], [9.9], atol=1e-4)
        assert caplog.text.count("cut short") == (0 if fcd.startswith("<") and lost <= 8 else 1)


def test_a_log_stands_on_its_own_where_its_fcd_is_cut_off_before_the_parties_appear(tmp_path: Path) -> None:
    assert_is_the_t_bone(compiled(tmp_path, xml(T_BONE), t_bone_fcd()[:50]))


def test_a_log_cut_in_its_header_is_not_taken_for_one_without_collisions(
    tmp_path: Path, caplog: pytest.LogCaptureFixture
) -> None:
    assert len(compiled(tmp_path, csv(ROW)[:150]).crashes["time"]) == 0
    assert "cut short" in caplog.text


def test_a_cut_within_a_letter_leaves_the_names_as_they_are(tmp_path: Path) -> None:
    log = xml(T_BONE | {"victim": "Müller"}, T_BONE | {"victim": "ü"}).encode()
    assert compiled(tmp_path, log[: log.rindex("ü".encode()) + 1]).vehicles["name"].tolist() == ["a", "Müller"]


def test_a_route_file_must_be_whole(tmp_path: Path) -> None:
    with pytest.raises(InputError, match=r"routes, line 1: .*cut short"):
        compiled(tmp_path, xml(T_BONE), routes='<routes><vType id="car" len')
