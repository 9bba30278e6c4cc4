"""Track tables as data sets and simulators write them: their conventions, and their rows that are no vehicles."""

from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pytest
from test_traffic_forms import as_parquet, of_tracks

from crushform_gpu._errors import InputError
from crushform_gpu._traffic.compile import compile_traffic
from crushform_gpu._traffic.scene import TrafficScene
from crushform_gpu._traffic.spec import Traffic, traffic_from_files


def track(name: Any, x: float, y: float, speed: float, yaw_deg: float = 0, rate: int = 10, **more: Any) -> pd.DataFrame:
    """Two seconds of a car of 4 m by 2 m, from (x, y) straight on."""
    time, yaw = np.arange(2 * rate + 1) / rate, np.radians(yaw_deg)
    places = {"x": x + speed * time * np.cos(yaw), "y": y + speed * time * np.sin(yaw)}
    return pd.DataFrame({"id": name, "time": time, **places, "yaw": yaw, "length": 4.0, "width": 2.0} | more)


def shunt(yaw_deg: float = 0, rate: int = 10) -> pd.DataFrame:
    """Car 1, at 15 m/s, runs into the back of car 2, at 5 m/s, after 1.05 s."""
    ahead = 14.5 * np.cos(np.radians(yaw_deg)), 14.5 * np.sin(np.radians(yaw_deg))
    tracks = track(1, 10, 20, 15, yaw_deg, rate), track(2, 10 + ahead[0], 20 + ahead[1], 5, yaw_deg, rate)
    return pd.concat(tracks, ignore_index=True)


def read(folder: Path, *frames: pd.DataFrame, **more: Any) -> TrafficScene:
    return of_tracks(folder, pd.concat(frames).to_csv(index=False), **more)


def assert_is_the_shunt(scene: TrafficScene, yaw_deg: float = 0) -> None:
    forward = np.array([np.cos(np.radians(yaw_deg)), np.sin(np.radians(yaw_deg))])
    assert scene.vehicles["name"].tolist() == ["1", "2"]
    np.testing.assert_allclose(scene.crashes["time"], [1.05], atol=1e-4)
    np.testing.assert_allclose(scene.crashes["yaw_deg"], [[yaw_deg] * 2], atol=1e-6)
    np.testing.assert_allclose(
        scene.crashes["position_m"][0], np.outer([15.75, 19.75], forward) + np.array([10, 20]), atol=1e-3
    )
    np.testing.assert_allclose(scene.crashes["velocity"][0], np.outer([15, 5], forward), atol=1e-6)


@pytest.mark.parametrize("yaw_deg", [-6.2, -3.14, 0.5, 1, 3, 3.14, 45, 170])
def test_the_angles_unit_follows_from_the_travel(
    tmp_path: Path, caplog: pytest.LogCaptureFixture, yaw_deg: float
) -> None:
    assert_is_the_shunt(read(tmp_path, shunt(yaw_deg).assign(yaw=yaw_deg)), yaw_deg)
    assert "'yaw' is read as degrees" in caplog.text
    assert_is_the_shunt(read(tmp_path, shunt(yaw_deg)), yaw_deg)
    assert "'yaw' is read as radians" in caplog.text


def test_radians_may_be_unwound_noisy_or_of_a_car_that_reverses(tmp_path: Path) -> None:
    assert_is_the_shunt(read(tmp_path, shunt(30).assign(yaw=np.radians(750))), 30)
    noisy = track(1, 5, 0, 10, yaw=np.random.default_rng(1).normal(0, 0.03, 21))
    scene = read(tmp_path, noisy, track(2, 0, 50, 0, 90), track(3, 0, 99, -5, 180))
    np.testing.assert_allclose(scene.poses["yaw_deg"][-2:], [90, 180])


def test_a_stated_unit_is_neither_guessed_nor_overruled(tmp_path: Path, caplog: pytest.LogCaptureFixture) -> None:
    scene = read(tmp_path, shunt(1).assign(yaw=1), columns={"angle_unit": "rad"})
    assert scene.poses["yaw_deg"][0] == pytest.approx(np.degrees(1))
    assert ("is read as" in caplog.text, "often disagrees" in caplog.text) == (False, True)


def test_bearings_are_known_by_the_travel(tmp_path: Path, caplog: pytest.LogCaptureFixture) -> None:
    assert_is_the_shunt(read(tmp_path, shunt(10).assign(yaw=80)), 10)
    assert "compass bearing" in caplog.text


def test_a_standing_car_without_a_heading_is_named(tmp_path: Path, caplog: pytest.LogCaptureFixture) -> None:
    read(tmp_path, track("still", 5, 9, 0).rename(columns={"yaw": "dir"}))
    assert "no heading column is found" in caplog.text
    assert "('still') are given yaw 0" in caplog.text


def test_a_unit_in_brackets_counts(tmp_path: Path) -> None:
    frame = shunt(2).assign(speed=np.repeat([54, 18], 21), yaw=2)
    frame[["x", "y", "length", "width"]] *= 100
    units = {"time": "s", "yaw": "deg", "speed": "km/h", "id": "-"}
    assert_is_the_shunt(read(tmp_path, frame.rename(columns=lambda name: f"{name} [{units.get(name, 'cm')}]")), 2)


@pytest.mark.parametrize(
    ("reference", "offset"),
    [
        ("front_left", (-1, 2)),
        ("Rear Right", (1, -2)),
        ("rear_axle", (0, -1.12)),
        ("upper_left", (-1, 2)),
        ("bottom_left", (-1, -2)),
        ([-1.4, 0.5], (-0.5, -1.4)),
        (-1.4, (0, -1.4)),
    ],
)
def test_the_reference_may_be_a_corner_or_an_offset(
    tmp_path: Path, reference: Any, offset: tuple[float, float]
) -> None:
    frame = shunt(90)
    frame[["x", "y"]] += np.array(offset)
    assert_is_the_shunt(read(tmp_path, frame, columns={"reference": reference}), 90)


@pytest.mark.parametrize(("reference", "message"), [("top_lft", "did you mean 'top_left'"), ([1, 2, 3], "ahead, left")])
def test_an_unknown_reference_is_refused(reference: Any, message: str) -> None:
    with pytest.raises(InputError, match=message):
        Traffic(tracks="a", columns={"reference": reference})


@pytest.mark.parametrize(
    "size",
    [
        {"length": 2.5, "width": 15},
        {"length": 1.9, "width": 4.2},
        {"length": None, "width": 4.2},
        {"length": 15, "width": 6},
    ],
)
def test_a_car_that_is_too_wide_is_refused_unless_the_user_says_so(tmp_path: Path, size: dict[str, Any]) -> None:
    frame = track("wide", 5, 9, 10, type="load", **size)
    with pytest.raises(InputError, match=f"line 2: vehicle 'wide' is {size['width']} m wide"):
        read(tmp_path, frame)
    assert read(tmp_path, frame, types={"load": {"width_m": size["width"]}}).vehicles["width_m"] == [size["width"]]


def test_highd_is_read_with_its_meta_tables(tmp_path: Path, caplog: pytest.LogCaptureFixture) -> None:
    frame = shunt(rate=20)
    corners = {"x": frame["x"] - 2, "y": -frame["y"] - 1, "width": 4, "height": 2}
    more = {"xVelocity": np.repeat([15, 5], 41), "yVelocity": 0, "laneId": 5}
    frame = pd.DataFrame({"frame": (frame["time"] * 20).round(), "id": frame["id"], **corners, **more})
    frame.to_csv(tmp_path / "01_tracks.csv", index=False)
    (tmp_path / "01_recordingMeta.csv").write_text("id,frameRate,upperLaneMarkings\n1,20,8.51;12.59\n")
    (tmp_path / "01_tracksMeta.csv").write_text("id,width,height,initialFrame,class\n1,4,2,0,Car\n2,4,2,0,Truck\n")
    types = {"Truck": {"mass_kg": 3000}}
    for spec in (traffic_from_files([tmp_path / "*.csv"], []), Traffic(tracks="*.csv", types=types)):
        (scene,) = compile_traffic(spec, tmp_path, with_poses=False)
        assert_is_the_shunt(scene)
    np.testing.assert_equal(scene.vehicles["mass_kg"], [np.nan, 3000])
    assert 'layout of highD, as with traffic.columns = { length = "width"' in caplog.text
    alone = read(tmp_path, frame, columns={"reference": "centre", "flip_y": False})
    assert (alone.poses["position_m"][0].tolist(), alone.poses["time"][-1]) == ([8, -21], 40 / 25)


@pytest.mark.parametrize("has_meta", [True, False])
def test_ind_has_degrees_and_no_sizes_for_walkers_and_cyclists(tmp_path: Path, has_meta: bool) -> None:
    others = (track(name, 50, y, speed, 90, 25, length=0, width=0) for name, y, speed in ((3, 0, 1), (4, 30, 6)))
    frame = pd.concat([shunt(2, 25), *others])
    frame = frame.assign(frame=(frame.pop("time") * 25).round(), trackLifetime=0, heading=np.degrees(frame.pop("yaw")))
    if has_meta:
        (tmp_path / "07_tracksMeta.csv").write_text("trackId,class\n1,car\n2,car\n3,pedestrian\n4,motorcycle\n")
    frame = frame.rename(columns={"id": "trackId", "x": "xCenter", "y": "yCenter"})
    scene = of_tracks(tmp_path, frame.to_csv(index=False), "07_tracks.csv")
    assert scene.vehicles["name"].tolist() == ["1", "2", "4"]
    assert scene.vehicles["length_m"].tolist() == [4, 4, 2.2 if has_meta else 1.6]
    np.testing.assert_allclose(scene.crashes["time"], [1.05], atol=1e-4)


def test_argoverse_keeps_the_future_and_leaves_out_the_scenery(tmp_path: Path) -> None:
    scenery = ("pedestrian", "static", "background", "construction", "riderless_bicycle", "unknown")
    others = [track(name, 15, 20, 0, type=name) for name in scenery] + [track("m", 0, 90, 9, type="motorcyclist")]
    frame = pd.concat([shunt().assign(type="vehicle"), *others]).drop(columns=["length", "width"])
    frame = frame.assign(observed=frame["time"] < 0.5, timestep=(frame.pop("time") * 10).round().astype(int))
    frame = frame.astype({"id": str}).assign(scenario_id="s", start_timestamp=3.1e17, object_category=1)
    names = {"id": "track_id", "type": "object_type", "x": "position_x", "y": "position_y", "yaw": "heading"}
    scene = of_tracks(tmp_path, as_parquet(frame.rename(columns=names)))
    assert (scene.vehicles["name"].tolist(), scene.vehicles["length_m"].tolist()) == (["1", "2", "m"], [5, 5, 2.2])
    np.testing.assert_allclose(scene.crashes["time"], [0.95], atol=1e-4)


def test_esminis_dat2csv_gives_the_rear_axle(tmp_path: Path) -> None:
    lines = [
        "Version: 2, OpenDRIVE: a.xodr, 3DModel: ",
        "time, id, name, x, y, z, h, p, r, speed, wheel_angle, wheel_rot",
    ]
    for time in np.arange(-0.5, 3, 0.5):
        entities = (("Ego", 10 * time - 21.4, 0, 0), ("Target", 0, -1.4, np.pi / 2), ("Ego_ghost", 10 * time - 9, 0, 0))
        lines += [f"{time}, {n}, {name}, {x}, {y}, 0, {h}, 0, 0, 0, 0, 0" for n, (name, x, y, h) in enumerate(entities)]
    scene = of_tracks(tmp_path, "\n".join(lines))
    np.testing.assert_allclose(scene.crashes["position_m"], [[[-3.4, 0], [0, 0]]], atol=1e-3)
    np.testing.assert_allclose(scene.crashes["yaw_deg"], [[0, 90]], atol=1e-6)


def test_esminis_csv_logger_has_a_block_for_each_entity_that_is_there(
    tmp_path: Path, caplog: pytest.LogCaptureFixture
) -> None:
    block = "Entity_Name [-]|Entity_ID [-]|bb_x [m]|bb_y [m]|bb_length [m]|bb_width [m]|World_Position_X [m]"
    block += "|World_Position_Y [m]|lane_offset[m]|World_Heading_Angle [rad]|collision_ids"
    header = "Index [-], TimeStamp [s], " + "".join(f"#1 {name}, " for name in block.split("|"))
    lines = ["esmini GIT REV: N/A", "Scenario File Name: a.xosc", "Number of Vehicles: 1", header]
    for index, (time, rows) in enumerate(shunt(90).groupby("time")):
        there = rows[(rows["id"] == 1) & (time < 1.5) | (rows["id"] == 2) & (time > 0.5)]
        blocks = (
            f"{n}, {n}, 1.3, 0.1, 4, 2, {x + 0.1}, {y - 1.3}, 0, {h}, , "
            for n, _, x, y, h, *_ in there.itertuples(False)
        )
        lines.append(f"{index}, {time}, " + "".join(blocks))
    text = "\n".join(lines)
    assert_is_the_shunt(of_tracks(tmp_path, text), 90)
    assert not caplog.text
    assert of_tracks(tmp_path, text[:-30]).poses["time"][-1] == 1.9
    assert "cut short" in caplog.text


@pytest.mark.parametrize("rate", [10, 25])
def test_a_commonroad_export_is_timed_by_its_speeds(
    tmp_path: Path, caplog: pytest.LogCaptureFixture, rate: int
) -> None:
    frame = shunt(20, rate).rename(columns={"id": "obstacle_id", "yaw": "orientation"})
    frame = frame.assign(time_step=(frame.pop("time") * rate).round(), velocity=np.repeat([15, 5], 2 * rate + 1))
    assert_is_the_shunt(read(tmp_path, frame), 20)
    assert f"{rate} steps a second, as its speeds show" in caplog.text


@pytest.mark.parametrize(
    ("column", "good", "bad"),
    [("valid", True, False), ("Is Valid", 1, 0), ("is_padding", "no", "yes"), ("present", 1.0, None), ("ok", "T", "F")],
)
def test_rows_flagged_as_invalid_may_hold_anything(tmp_path: Path, column: str, good: Any, bad: Any) -> None:
    junk = track(3, 12, 20, 1, yaw=-1e4, length=-5, time=-1).assign(**{column: bad})
    columns = {"valid": "ok"} if column == "ok" else None
    assert_is_the_shunt(read(tmp_path, shunt(30).assign(**{column: good}), junk, columns=columns), 30)


def test_a_flag_column_that_is_empty_flags_nothing(tmp_path: Path) -> None:
    assert_is_the_shunt(read(tmp_path, shunt().assign(valid=None)))


def test_a_flag_that_is_neither_true_nor_false_is_refused(tmp_path: Path) -> None:
    with pytest.raises(InputError, match="line 2: valid is 'maybe'"):
        read(tmp_path, shunt().assign(valid="maybe"))


@pytest.mark.parametrize("filler", [-10000, -11000, 9999, -1, 0, 1e30, np.nan, np.inf])
@pytest.mark.parametrize("filled", [["x", "y"], ["x", "y", "yaw", "length", "width"]], ids=["place", "all"])
def test_padding_without_a_flag_is_known_by_its_values(
    tmp_path: Path, caplog: pytest.LogCaptureFixture, filler: float, filled: list[str]
) -> None:
    frame = pd.concat([shunt(30), track(3, 0, 0, 0), track(4, 0, 0, 0)], ignore_index=True)
    frame.loc[(frame["id"] > 2) | frame["time"].isin([0, 0.1, 0.5, 2]), filled] = filler
    assert_is_the_shunt(read(tmp_path, frame), 30)
    assert "only padding, are left out (50)" in caplog.text


def test_a_car_may_stand_at_the_origin_or_drive_through_it(tmp_path: Path) -> None:
    standing = track("still", 0, 0, 0)
    standing.loc[20, ["x", "y"]] = -10000
    scene = read(tmp_path, standing, track("car", -20, 0, 20), track("far", 1000, 1000, 0))
    np.testing.assert_allclose(scene.crashes["time"], [0.8], atol=1e-4)
    assert np.bincount(scene.poses["vehicle"][scene.poses["present"]]).tolist() == [20, 21, 21]


@pytest.mark.parametrize(
    ("facts", "is_vehicle"),
    [
        *(({"type": name}, False) for name in ("TYPE_PEDESTRIAN", "walker.pedestrian.0001", "TrafficCone", "animal")),
        *(
            ({"type": name}, False)
            for name in ("movable_object.barrier", "static.prop.bin", "human.pedestrian.adult", "sign")
        ),
        *(({"type": name}, True) for name in ("vehicle.construction", "static_car", "background", "human")),
        ({"type": "construction", "length": 0.4, "width": 0.4}, False),
        ({"type": "2", "length": 0.9, "width": 0.85}, False),
        ({"type": "", "length": 0, "width": 0}, False),
        ({"type": "", "length": None, "width": None}, False),
        ({"type": "car", "length": 0, "width": 0}, True),
        ({"type": "3", "length": 1.7, "width": 0.7}, True),
    ],
    ids=str,
)
def test_tracks_that_are_no_vehicles_are_left_out_aloud(
    tmp_path: Path, caplog: pytest.LogCaptureFixture, facts: dict[str, Any], is_vehicle: bool
) -> None:
    scene = read(tmp_path, shunt().assign(type="car"), track(3, 90, 0, 1.2, 90, **facts))
    assert (len(scene.vehicles["name"]), "left out" in caplog.text) == (2 + is_vehicle, not is_vehicle)


def test_model_cars_and_types_that_the_user_names_are_vehicles(tmp_path: Path) -> None:
    assert len(read(tmp_path, shunt().assign(length=0.5, width=0.3)).vehicles["name"]) == 2
    assert_is_the_shunt(read(tmp_path, shunt().assign(type="barrier"), types={"barrier": {"mass_kg": 900}}))


def test_a_notice_that_holds_for_many_files_is_given_once(tmp_path: Path, caplog: pytest.LogCaptureFixture) -> None:
    for name in "abc":
        shunt(30).to_csv(tmp_path / f"{name}.csv", index=False)
    compile_traffic(Traffic(tracks="*.csv"), tmp_path, with_poses=False)
    assert len(caplog.records) == 1
    assert "a.csv and 2 more: 'yaw' is read as radians" in caplog.text
