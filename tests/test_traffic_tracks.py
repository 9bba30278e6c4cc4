"""Crashes found along tracks: FCD and track tables, on files built here."""

from collections.abc import Iterable
from itertools import combinations
from pathlib import Path
from typing import Any

import numpy as np
import pytest

from crushform_gpu._errors import InputError
from crushform_gpu._traffic.compile import compile_traffic
from crushform_gpu._traffic.scene import TrafficScene
from crushform_gpu._traffic.spec import Traffic

HEADER = "track_id,time,x,y,yaw_deg,length,width"
PARKED = [("wall", 0, 0, 0, 0), ("wall", 100, 0, 0, 0)]


def compiled(folder: Path, text: str, *, with_poses: bool = False, **more: Any) -> list[TrafficScene]:
    (folder / "tracks.txt").write_text(text)
    return compile_traffic(Traffic(tracks="tracks.txt", **more), folder, with_poses=with_poses)


def table(rows: Iterable[tuple[Any, ...]]) -> str:
    """Cars of 4 m by 2 m, from rows of (id, time, x, y, yaw_deg)."""
    return "\n".join([HEADER, *(",".join(map(str, (*row, 4, 2))) for row in rows)])


def fcd(rows: Iterable[tuple[Any, ...]]) -> str:
    """SUMO's default cars, 5 m by 1.8 m, from rows of (time, id, x, y, angle, speed)."""
    steps = (
        f'<timestep time="{time}"><vehicle id="{name}" x="{x}" y="{y}" angle="{angle}" speed="{speed}"'
        ' type="DEFAULT_VEHTYPE"/><person id="p" x="0" y="0" angle="0"/></timestep>'
        for time, name, x, y, angle, speed in rows
    )
    return "\n".join(["<fcd-export>", *steps, "</fcd-export>"])


def test_nothing_tunnels_between_samples(tmp_path: Path) -> None:
    (scene,) = compiled(tmp_path, table([*PARKED, ("car", 1, 0, -43, 90), ("car", 2, 0, 37, 90)]))
    np.testing.assert_allclose(scene.crashes["time"], [1.5], atol=1e-5)
    np.testing.assert_allclose(scene.crashes["position_m"], [[[0, 0], [0, -3]]], atol=1e-3)
    np.testing.assert_allclose(scene.crashes["velocity"], [[[0, 0], [0, 80]]])
    np.testing.assert_allclose(scene.crashes["normal"], [[0, -1]], atol=1e-9)


def test_appearing_overlapped_is_no_crash_but_a_pair_that_parts_can_crash_again(tmp_path: Path) -> None:
    path = [3, 2, 5, 3.5, 4.02, 3, 6, 3]  # 4.02 is too close to count as having parted
    (scene,) = compiled(tmp_path, table([*PARKED, *(("car", time, x, 0, 0) for time, x in enumerate(path))]))
    np.testing.assert_allclose(scene.crashes["time"], [2 + 2 / 3, 6 + 2 / 3], atol=1e-4)


def test_a_vehicle_that_is_away_touches_nothing_and_is_posed_absent(tmp_path: Path) -> None:
    rows = [("car", time, x, 0, 0) for time, x in [(0, -12), (1, -11), (2, -10), (50, 10), (51, 11), (52, 12)]]
    (scene,) = compiled(tmp_path, table([*PARKED, *rows]), with_poses=True)
    assert len(scene.crashes["time"]) == 0
    of_car = scene.poses["vehicle"] == 1
    assert scene.poses["time"][of_car].tolist() == [0, 1, 2, 2.5, 50, 51, 52, 52.5]
    assert scene.poses["present"][of_car].tolist() == [True, True, True, False] * 2
    assert scene.vehicles["distance_m"].tolist() == [0, 4]
    (scene,) = compiled(tmp_path, table([*PARKED, *rows]))
    assert (scene.poses["time"].tolist(), scene.poses["present"].tolist()) == ([52, 100], [True, True])
    assert scene.poses["velocity"].tolist() == [[1, 0], [0, 0]]


def corners_inside(one: np.ndarray, other: np.ndarray) -> np.ndarray:
    """For poses (n, 3) of x, y and yaw [rad]: whether a corner of one 4 m by 2 m box is inside the other."""
    corners = (one[:, :1] + 1j * one[:, 1:2]) + np.exp(1j * one[:, 2:]) * np.array([2 + 1j, 2 - 1j, -2 + 1j, -2 - 1j])
    local = (corners - (other[:, :1] + 1j * other[:, 1:2])) * np.exp(-1j * other[:, 2:])
    return ((np.abs(local.real) < 2) & (np.abs(local.imag) < 1)).any(axis=1)


@pytest.mark.parametrize("batch", [7, 50_000])
@pytest.mark.parametrize(("shift_m", "start"), [(0, 0), (5e6, 1.7e9)])
def test_first_touches_agree_with_fine_stepping(
    tmp_path: Path, monkeypatch: pytest.MonkeyPatch, batch: int, shift_m: float, start: float
) -> None:
    monkeypatch.setattr("crushform_gpu._traffic.tracks.SWEEP_SEGMENTS", batch)
    monkeypatch.setattr("crushform_gpu._traffic.neighbours._MAX_PIECES", 2 * batch)
    random, count = np.random.default_rng(4), 12
    fine_time = np.arange(0, 4, 0.0005)
    rows, fine = [], []
    for car in range(count):  # from a ring through its middle, turning, each sampled at its own times
        time = np.concatenate([[0], np.sort(random.uniform(0.1, 3.9, 6)), [4]])
        bearing, speed = 2 * np.pi * car / count, random.uniform(8, 14)
        place = (20 - speed * time + 1j * random.uniform(-3, 3)) * np.exp(1j * bearing)
        yaw = bearing + np.pi + random.uniform(-0.4, 0.4) * time
        rows += zip([car] * 8, time + start, place.real + shift_m, place.imag - shift_m, np.degrees(yaw), strict=True)
        fine.append(np.stack([np.interp(fine_time, time, part) for part in (place.real, place.imag, yaw)], axis=1))
    expected = {}
    for one, other in combinations(range(count), 2):
        touching = corners_inside(fine[one], fine[other]) | corners_inside(fine[other], fine[one])
        if touching.any():
            expected[one, other] = fine_time[touching.argmax()]
    (scene,) = compiled(tmp_path, table(rows))
    found = dict(zip(map(tuple, scene.crashes["vehicle"].tolist()), scene.crashes["time"] - start, strict=True))
    assert len(expected) > 20
    assert len(scene.crashes["time"]) == len(expected)
    assert found == pytest.approx(expected, abs=0.005)


def test_a_logged_velocity_counts_only_where_the_positions_bear_it_out(tmp_path: Path) -> None:
    text = "track_id,timestamp_ms,agent_type,x,y,vx,vy,psi_rad,length,width\n" + "".join(
        f"1,{step}00,car,{step},0,10.2,0,0,4,2\n2,{step}00,car,{21 - step},0,10,0,3.14159265,4,2\n"
        f"P1,{step}00,pedestrian/bicycle,5,0,0,0,,,\n"
        for step in range(1, 12)
    )
    (scene,) = compiled(tmp_path, text)
    assert scene.vehicles["name"].tolist() == ["1", "2"]
    np.testing.assert_allclose(scene.crashes["time"], [0.85], atol=1e-5)
    np.testing.assert_allclose(scene.crashes["velocity"], [[[10.2, 0], [-10, 0]]])


def test_a_column_map_states_names_units_and_conventions(tmp_path: Path) -> None:
    text = "Take;Car;Frame;East;North;Bearing;L;W\n" + "".join(
        f"{take};a;{frame};{100 * frame};0;90;400;200\n{take};b;{frame};{gap};0;270;400;200\n"
        for take, gap in (("first", 450), ("second", 5000))
        for frame in range(10)
    )
    columns = {"scene": "take", "id": "car", "time": "frame", "x": "east", "y": "north", "heading": "bearing"}
    columns |= {"length": "L", "width": "W", "length_unit": "cm", "angle_convention": "compass", "reference": "front"}
    first, second = compiled(tmp_path, text, columns=columns | {"frame_rate": 10})
    assert (first.source, len(second.crashes["time"])) == ("tracks.txt#first", 0)
    np.testing.assert_allclose(first.crashes["time"], [0.45], atol=1e-5)
    np.testing.assert_allclose(first.crashes["position_m"], [[[2.5, 0], [6.5, 0]]], atol=1e-3)


def test_without_a_heading_vehicles_face_the_way_they_drive(tmp_path: Path) -> None:
    text = "id,t,x,y\n" + "".join(f"a,{time},0,{min(time, 2) * 5}\n" for time in range(5))
    assert compiled(tmp_path, text, with_poses=True)[0].poses["yaw_deg"].tolist() == [90] * 5
    assert compiled(tmp_path, text, columns={"flip_y": True})[0].poses["yaw_deg"].tolist() == [-90]


def test_a_heading_across_the_direction_of_travel_gives_a_notice(
    tmp_path: Path, caplog: pytest.LogCaptureFixture
) -> None:
    compiled(tmp_path, table(("car", time, 10 * time, 0, 90) for time in range(5)))
    assert "check angle_unit, angle_convention" in caplog.text


@pytest.mark.parametrize(
    ("text", "columns", "message"),
    [
        ("id,time,lon,lat\n1,0,13.4,52.5", None, "longitude and latitude"),
        ("id,time,east,y\n1,0,0,0", None, "line 1: .*traffic.columns.x"),
        ("id,time,east,y\n1,0,0,0", {"x": "eats"}, "did you mean 'east'"),
        ("id,frame,x,y\n1,0,0,0", None, "frame_rate"),
        ("id,timestamp,x,y\n1,0,0,0\n1,100,1,0", None, "time_unit"),
        ("id,timestamp,x,y\n1,1700000000000,0,0", None, "line 2: .*time_unit"),
        ("id,time,x,y\n1,0,0,0\n1,inf,9,0", None, "line 3: time is blank or not finite"),
        ("id,time,x,y\n1,0,0,0\n1,0,9,0", None, "line 3: vehicle '1' is in another place at the same time on line 2"),
        ("time,target,delta_v\n1,hood,3", None, "this is a hit log"),
        (fcd((time, "a", 13.4 + time * 1e-4, 52.5, 90, 10) for time in range(5)), None, "longitude and latitude"),
        ('<fcd-export><timestep time="0"><vehicle id="a" x="0" y="0"/></timestep></fcd-export>', None, "angle"),
    ],
)
def test_bad_tracks_are_refused_with_the_cause(tmp_path: Path, text: str, columns: Any, message: str) -> None:
    with pytest.raises(InputError, match=f"tracks.txt.*{message}"):
        compiled(tmp_path, text, columns=columns)


def rear_end_rows() -> list[tuple[Any, ...]]:
    """`a` reaches the back of `b` at 2.55 s, and drives through it."""
    cars = (("a", 0, 20), ("b", 30.5, 10))
    return [(step / 10, name, x + speed * step / 10, 0, 90, speed) for step in range(50) for name, x, speed in cars]


@pytest.mark.parametrize("order", ["by time", "by vehicle"])
def test_fcd_gives_the_same_scene_in_small_windows(tmp_path: Path, monkeypatch: pytest.MonkeyPatch, order: str) -> None:
    rows = rear_end_rows()
    (whole,) = compiled(tmp_path, fcd(rows), with_poses=True)
    np.testing.assert_allclose(whole.crashes["time"], [2.55], atol=1e-5)
    np.testing.assert_allclose(whole.crashes["position_m"], [[[48.5, 0], [53.5, 0]]], atol=1e-3)
    monkeypatch.setattr("crushform_gpu._traffic.fcd.WINDOW_SAMPLES", 3)
    monkeypatch.setattr("crushform_gpu._traffic.xml_rows._BLOCK_CHARACTERS", 500)
    rows.sort(key=lambda row: row[0] if order == "by time" else row[1])
    (streamed,) = compiled(tmp_path, fcd(rows), with_poses=True)
    for name in ("crashes", "poses"):
        for column, values in getattr(whole, name).items():
            np.testing.assert_allclose(getattr(streamed, name)[column], values, atol=1e-9)
    np.testing.assert_allclose(streamed.vehicles["distance_m"], [98, 49])


def test_fcd_speeds_that_contradict_the_positions_are_set_aside(tmp_path: Path) -> None:
    (scene,) = compiled(tmp_path, fcd((*row[:5], 1) for row in rear_end_rows()))
    np.testing.assert_allclose(scene.crashes["velocity"], [[[20, 0], [10, 0]]], atol=1e-9)


@pytest.mark.parametrize("first", ["vehicle", "person"])
def test_csv_fcd_leaves_out_persons_and_empty_steps(tmp_path: Path, first: str) -> None:
    names = ("id", "x", "y", "angle", "speed", "type", "lane", "edge")
    lines = [";".join(["timestep_time", *(f"{first}_{name}" for name in names)]), "0;;;;;;;;"]
    for time, *cells in rear_end_rows():
        lines += [";".join(map(str, [time, *cells, "t1", "e_0", ""])), f"{time};p;20;0;0;0;t2;;e"]
    (scene,) = compiled(tmp_path, "\n".join(lines))
    assert scene.vehicles["name"].tolist() == ["a", "b"]
    np.testing.assert_allclose(scene.crashes["time"], [2.55], atol=1e-5)


def test_without_routes_fcd_shows_a_length_where_vehicles_depart(tmp_path: Path) -> None:
    lines = ["time;id;x;y;angle;type;pos;lane", "0;a;0;0;0;small;4.30;e_0", "0;b;9;0;0;small;4.30;f_0"]
    lines += ["0;c;19;0;0;placed;20;g_0", "0;d;29;0;0;placed;20;h_0"]
    assert compiled(tmp_path, "\n".join(lines))[0].vehicles["length_m"].tolist() == [4.2, 4.2, 5, 5]


@pytest.mark.parametrize(("landing_m", "landing_speed"), [(90, 5), (28, 13.9)])
def test_a_teleport_hits_nothing_on_its_way(tmp_path: Path, landing_m: float, landing_speed: float) -> None:
    places = [(0, 5), (5, 5), (10, 5), (landing_m, landing_speed), (landing_m + landing_speed, landing_speed)]
    rows = [row for time, (x, v) in enumerate(places) for row in ((time, "a", x, 0, 90, v), (time, "b", 20, 0, 90, 0))]
    (scene,) = compiled(tmp_path, fcd(rows))
    assert len(scene.crashes["time"]) == 0
    np.testing.assert_allclose(scene.vehicles["distance_m"], [10 + landing_speed, 0])


def test_a_lane_change_within_one_step_is_a_gentle_side_swipe(tmp_path: Path) -> None:
    rows = [
        row
        for step in range(10)
        for row in ((step / 10, "a", step, 3.2 * (step >= 5), 90, 10), (step / 10, "b", step + 1, 3.2, 90, 10))
    ]
    (scene,) = compiled(tmp_path, fcd(rows))
    np.testing.assert_allclose(scene.crashes["velocity"], [[[10, 1], [10, 0]]], atol=1e-6)
