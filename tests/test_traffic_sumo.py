"""What SUMO's options and route files do to its output, on files built here."""

from pathlib import Path
from typing import Any

import numpy as np
import pytest
from test_traffic_collisions import REAR, T_BONE, compiled, t_bone_fcd, xml
from test_traffic_forms import fcd_frame, of_tracks

from crushform_gpu._errors import InputError
from crushform_gpu._traffic.scene import Skip, TrafficScene
from crushform_gpu._traffic.vehicle_types import Catalogue

OPTIONS = '<sumoConfiguration><processing><collision.stoptime value="{}"/></processing></sumoConfiguration>'
STOPPED = REAR | {"colliderSpeed": "0.3", "victimSpeed": "7.7"}
SIDE = REAR | {"type": "side", "victimSpeed": "10", "victimFront": "1,0", "victimBack": "-3,0"}


def fcd(*rows: tuple[Any, ...], columns: str = "id x y angle speed lane") -> str:
    """CSV from rows of the time and the columns."""
    header = ["timestep_time", *("vehicle_" + name for name in columns.split())]
    return "".join(";".join(map(str, row)) + "\n" for row in (header, *sorted(rows, key=lambda row: row[0])))


def closing_speeds(scene: TrafficScene) -> list[float]:
    velocity = scene.crashes["velocity"]
    return np.sum((velocity[:, 0] - velocity[:, 1]) * scene.crashes["normal"], axis=1).round(2).tolist()


@pytest.mark.parametrize(
    "log",
    [
        f"<!-- {OPTIONS.format(10)} -->" + xml(STOPPED),
        xml(STOPPED | {"colliderSpeed": "7.7"}).replace("\n", f"<metadata>{OPTIONS.format('0:00:10')}</metadata>", 1),
        xml(STOPPED),
    ],
    ids=["comment", "metadata", "not stated"],
)
def test_a_stopped_collider_still_hits_with_its_front(
    tmp_path: Path, caplog: pytest.LogCaptureFixture, log: str
) -> None:
    scene = compiled(tmp_path, log)
    np.testing.assert_allclose(scene.crashes["normal"], [[1, 0]], atol=1e-9)
    np.testing.assert_allclose(scene.crashes["position_m"], [[[-2.5, 0], [1.5, 0]]], atol=1e-9)
    assert (closing_speeds(scene), scene.crashes["time"].tolist()) == ([1], [10])
    assert "--collision.stoptime" in caplog.text


def test_one_slow_collider_among_fast_ones_is_not_taken_for_a_stop(
    tmp_path: Path, caplog: pytest.LogCaptureFixture
) -> None:
    scene = compiled(tmp_path, xml(STOPPED, REAR | {"victim": "c"}, REAR | {"victim": "d"}))
    assert closing_speeds(scene).count(5) == 2
    assert not caplog.text


@pytest.mark.parametrize("window", [1, 50_000])
@pytest.mark.parametrize("with_log", [True, False])
@pytest.mark.parametrize(
    ("step", "places", "speed"),
    [(0.1, (-5.6, -3.6, -1.6, 0.4, 0.43), 0.3), (1, (-50, -30, -10, 1, 1), 0)],
    ids=["slowed", "set back"],
)
def test_fcd_gives_the_speed_before_a_stop(
    tmp_path: Path,
    monkeypatch: pytest.MonkeyPatch,
    caplog: pytest.LogCaptureFixture,
    window: int,
    with_log: bool,
    step: float,
    places: tuple[float, ...],
    speed: float,
) -> None:
    monkeypatch.setattr("crushform_gpu._traffic.fcd.WINDOW_SAMPLES", window)
    monkeypatch.setattr("crushform_gpu._text.csv_table.CHUNK_CHARACTERS", 50 * window)
    rows = [(10 + (n - 3) * step, "a", x, 0, 90, 20 if n < 3 else speed, "car") for n, x in enumerate(places)]
    rows += [(10 + (n - 3) * step, "b", 4 + 2 * (n - 3) * step, 0, 90, 2, "car") for n in range(5)]
    log = f"<!-- {OPTIONS.format(10)} -->" + xml(STOPPED) if with_log else ""
    scene = compiled(tmp_path, log, fcd(*rows, columns="id x y angle speed type"))
    assert closing_speeds(scene) == [18]
    np.testing.assert_allclose(scene.crashes["normal"], [[1, 0]], atol=1e-9)
    assert "stoptime" not in caplog.text


@pytest.mark.parametrize(
    ("changes", "victim_is_left", "is_guessed"),
    [
        ({}, True, True),
        ({"colliderSpeed": "12"}, False, True),
        ({"victimFront": "1,-1", "victimBack": "-3,-1"}, False, False),
    ],
)
def test_a_side_row_is_a_light_side_swipe(
    tmp_path: Path, caplog: pytest.LogCaptureFixture, changes: dict[str, str], victim_is_left: bool, is_guessed: bool
) -> None:
    scene = compiled(tmp_path, xml(SIDE | changes))
    side = 1 if victim_is_left else -1
    np.testing.assert_allclose(scene.crashes["normal"], [[0, side]], atol=1e-9)
    np.testing.assert_allclose(np.diff(scene.crashes["position_m"][0], axis=0), [[1, 2 * side]], atol=1e-9)
    assert closing_speeds(scene) == [1]
    assert ("from which side" in caplog.text) == is_guessed


def test_a_side_row_with_a_gap_is_no_crash(tmp_path: Path) -> None:
    scene = compiled(tmp_path, xml(SIDE | {"victimFront": "5,0", "victimBack": "1,0"}))
    assert scene.skipped["reason"].tolist() == [Skip.NO_CONTACT]


@pytest.mark.parametrize("side", [1, -1])
def test_tracks_that_end_before_a_side_row_show_its_side(
    tmp_path: Path, caplog: pytest.LogCaptureFixture, side: int
) -> None:
    cars = (("a", 0, -3.2 * side), ("b", 1, 0))
    rows = [(n / 10, name, x + n - 100, y, 90, 10, "e_0") for n in range(95, 100) for name, x, y in cars]
    np.testing.assert_allclose(compiled(tmp_path, xml(SIDE), fcd(*rows)).crashes["normal"], [[0, side]], atol=1e-9)
    assert not caplog.text


def test_a_log_is_moved_onto_fcd_in_utm(tmp_path: Path, caplog: pytest.LogCaptureFixture) -> None:
    frame = fcd_frame().query("timestep_time < 9.85")
    frame = frame.assign(vehicle_x=frame["vehicle_x"] + 5e5, vehicle_y=frame["vehicle_y"] + 5.4e6)
    scene = compiled(tmp_path, xml(T_BONE), frame.to_csv(index=False))
    np.testing.assert_allclose(scene.crashes["position_m"] - (5e5, 5.4e6), [[[-3, 0], [0, -0.5]]], atol=1e-3)
    assert "--fcd-output.utm" in caplog.text


def parking(name: str, arrives: int, leaves: int, lane: str = "e_0") -> list[tuple[Any, ...]]:
    """Drives up to x = 100, is parked 3.2 m to the right from `arrives` to `leaves`, and drives on."""
    return [
        (
            time,
            name,
            100 + 2 * (min(time - arrives + 1, 0) + max(time - leaves, 0)),
            -3.2 * parked,
            90,
            2 - 2 * parked,
            lane,
        )
        for time in range(30)
        for parked in [arrives <= time <= leaves]
    ]


@pytest.mark.parametrize("window", [1, 50_000])
@pytest.mark.parametrize("lane", ["e_0", ""])
def test_cars_parked_off_the_road_touch_nothing(
    tmp_path: Path, monkeypatch: pytest.MonkeyPatch, window: int, lane: str
) -> None:
    monkeypatch.setattr("crushform_gpu._traffic.fcd.WINDOW_SAMPLES", window)
    monkeypatch.setattr("crushform_gpu._text.csv_table.CHUNK_CHARACTERS", 50 * window)
    rows = [*parking("a", 3, 25), *parking("b", 9, 15)]
    if lane:  # another road runs over the spot where they stand
        rows += [(time, "c", 98, 10 * (12 - time) - 0.5, 180, 10, "f_0") for time in range(10, 15)]
    text = (
        fcd(*rows) if lane else fcd(*((*row[:6], "DEFAULT_VEHTYPE") for row in rows), columns="id x y angle speed type")
    )
    scene = of_tracks(tmp_path, text)
    assert (len(scene.crashes["time"]), len(scene.skipped["time"])) == (0, 0)
    assert scene.poses["position_m"][scene.poses["time"] == 12][:2].tolist() == [[97.5, -3.2]] * 2


def test_a_car_that_has_pulled_out_or_changed_lane_standing_can_be_hit(tmp_path: Path) -> None:
    for lane_after, first_y in (("e_0", 0), ("e_1", -3.2)):
        path = [(first_y, "e_0"), (-3.2, "e_0"), (-3.2, "e_0"), *[(0, lane_after)] * 5]
        rows = [(time, "a", 100, y, 90, 0, lane) for time, (y, lane) in enumerate(path)]
        rows += [(time, "b", 40 + 10 * time, 0, 90, 10, lane_after) for time in range(8)]
        assert closing_speeds(of_tracks(tmp_path, fcd(*rows))) == [10]


def test_a_car_that_moves_up_a_queue_between_samples_is_not_parked(tmp_path: Path) -> None:
    rows = [(time, "a", 93 + 7 * (time > 0), 0, 90, 0, "e_0") for time in (0, 4, 8)]
    rows += [(time, "b", 20 + 10 * time, 0, 90, 10, "e_0") for time in (0, 4, 8)]
    assert closing_speeds(of_tracks(tmp_path, fcd(*rows))) == [10]


def street(*more: Any) -> list[tuple[Any, ...]]:
    """A bus with a passenger drives through two persons who walk through each other. Each row ends with `more`'s."""
    movers = (("bus", 0, 10, 0), ("rider", 0, 10, 1), ("p.0", 30, 1.3, 1), ("p.1", 40, -1.3, 1))
    return [
        (time, name, x + speed * time, 0, 90 if speed > 0 else 270, abs(speed), *(pair[is_person] for pair in more))
        for time in range(10)
        for name, x, speed, is_person in movers
    ]


@pytest.mark.parametrize(
    ("column", "values", "routes", "is_guessed"),
    [
        ("lane", ("e_0", ""), "", False),
        ("edge", ("", "e"), "", False),
        ("tag", ("vehicle", "person"), "", False),
        ("type", ("DEFAULT_VEHTYPE", "DEFAULT_PEDTYPE"), "", False),
        ("slope", (0, 0), '<routes><trip id="bus"/><person id="rider"/><personFlow id="p"/></routes>', False),
        ("type", ("t1", "t2"), "", True),
        ("slope", (0, 0), "", True),
    ],
)
def test_persons_are_told_by_whatever_the_columns_hold(
    tmp_path: Path,
    monkeypatch: pytest.MonkeyPatch,
    caplog: pytest.LogCaptureFixture,
    column: str,
    values: tuple[Any, Any],
    routes: str,
    is_guessed: bool,
) -> None:
    monkeypatch.setattr("crushform_gpu._text.csv_table.CHUNK_CHARACTERS", 200)
    scene = compiled(tmp_path, "", fcd(*street(values), columns=f"id x y angle speed {column}"), routes)
    assert (scene.vehicles["name"].tolist(), len(scene.crashes["time"])) == (["bus"], 0)
    assert ("left out ('p.0', 'p.1', 'rider')" in caplog.text) == is_guessed


def test_a_person_may_share_a_vehicles_id_only_where_a_column_tells_them_apart(tmp_path: Path) -> None:
    rows = [(row[0], "0", *row[2:]) for row in street(("car", "DEFAULT_PEDTYPE")) if row[1] in ("bus", "p.0")]
    scene = of_tracks(tmp_path, fcd(*rows, columns="id x y angle speed type"))
    assert scene.vehicles["distance_m"].tolist() == [90]
    with pytest.raises(InputError, match=r"line 3: .*a person and a vehicle share an id"):
        of_tracks(tmp_path, fcd(*(row[:6] for row in rows), columns="id x y angle speed"))


def test_a_person_in_a_junction_is_a_pedestrian(tmp_path: Path) -> None:
    scene = compiled(tmp_path, xml(T_BONE | {"type": "junctionPedestrian"}))
    assert scene.skipped["reason"].tolist() == [Skip.PEDESTRIAN]


@pytest.mark.parametrize(
    "text",
    [
        fcd_frame().assign(vehicle_lane=None, vehicle_edge="e").to_csv(index=False),
        t_bone_fcd().replace("<vehicle ", '<vehicle edge="e" '),
        '<!-- <configuration><mesosim value="true"/></configuration> -->' + t_bone_fcd(),
    ],
    ids=["csv", "xml", "stated"],
)
def test_a_mesoscopic_run_has_vehicles_but_no_crashes(
    tmp_path: Path, caplog: pytest.LogCaptureFixture, text: str
) -> None:
    scene = of_tracks(tmp_path, text)
    assert ({"a", "b"} <= set(scene.vehicles["name"]), len(scene.crashes["time"])) == (True, 0)
    assert "mesoscopic" in caplog.text


def test_plain_column_names_are_fcd_only_if_the_angles_are_bearings(
    tmp_path: Path, caplog: pytest.LogCaptureFixture
) -> None:
    frame = fcd_frame().iloc[:, :7].rename(columns=lambda name: name.split("_")[1])
    scene = compiled(tmp_path, "", frame.to_csv(sep=";", index=False))
    np.testing.assert_allclose(scene.crashes["position_m"], [[[-3, 0], [0, -0.5]]], atol=1e-3)
    assert "front bumper" in caplog.text
    scene = compiled(tmp_path, "", frame.assign(angle=90 - frame["angle"]).to_csv(sep=";", index=False))
    np.testing.assert_allclose(scene.crashes["position_m"], [[[-3, 0], [0, 0.5]]], atol=1e-3)


def sizes_of(folder: Path, routes: str, *type_names: str, **more: Any) -> list[tuple[Any, ...]]:
    rows = (T_BONE | {"victim": f"v{n}", "victimType": name} for n, name in enumerate(type_names))
    vehicles = compiled(folder, xml(*rows), routes=f"<routes>{routes}</routes>", **more).vehicles
    columns = (np.nan_to_num(vehicles[name]) for name in ("length_m", "width_m", "mass_kg"))
    return list(zip(*columns, vehicles["model"], strict=True))[1:]


def test_a_type_copies_the_one_that_it_refers_to(tmp_path: Path, caplog: pytest.LogCaptureFixture) -> None:
    routes = """<vType id="car"/><vType id="big" vClass="truck" length="7" mass="9000"/>
        <vType id="slim" refId="big" width="2.1"/><vType id="short" refId="slim" length="6"/>
        <vType id="line" refId="big" vClass="bus"/><vType id="bike" refId="DEFAULT_BIKETYPE" length="3.2"/>
        <vType id="lost" refId="elsewhere"/><vType id="loop" refId="loop"/>"""
    assert sizes_of(tmp_path, routes, "short", "line", "bike", "lost", "loop") == [
        (6, 2.1, 9000, "van"),
        (7, 2.4, 9000, "bus"),
        (3.2, 0.65, 180, "sedan"),
        *[(5, 1.8, 0, "sedan")] * 2,
    ]
    assert "types 'loop', 'lost', so it is guessed" in caplog.text


def test_old_class_names_mean_the_new_and_may_key_the_users_types(tmp_path: Path) -> None:
    routes = '<vType id="t" vClass="transport"/><vType id="p" vClass="public_transport"/>'
    assert sizes_of(tmp_path, routes, "t", "p") == [(7.1, 2.4, 7500, "van"), (12, 2.5, 0, "bus")]
    types = {"transport": {"mass_kg": 1}, "bus": {"mass_kg": 2}}
    assert [size[2] for size in sizes_of(tmp_path, routes, "t", "p", types=types)] == [1, 2]


@pytest.mark.parametrize(
    "mix",
    [
        '<vTypeDistribution id="mix" vTypes="long small" probabilities="3 1"/>',
        '<vTypeDistribution id="mix"><vType refId="small"/><vType refId="long" probability="3"/></vTypeDistribution>',
    ],
)
def test_a_distribution_gives_the_member_that_fits_or_else_the_likeliest(
    tmp_path: Path, caplog: pytest.LogCaptureFixture, mix: str
) -> None:
    routes = f"""<routes><vType id="long" length="6" width="2.2"/><vType id="small" length="4" width="2"/>{mix}
        <vType id="unmixed" length="9" probability="99"/><flow id="a" type="mix"/><trip id="b" type="mix"/></routes>"""
    untyped = T_BONE | {"colliderType": "", "victimType": ""}
    assert compiled(tmp_path, xml(untyped), routes=routes).vehicles["width_m"].tolist() == [2, 2]
    assert not caplog.text
    tracks = fcd_frame().drop(columns="vehicle_type").to_csv(index=False)
    assert compiled(tmp_path, "", tracks, routes).vehicles["length_m"].tolist() == [6, 6]
    assert "type 'mix', so it is guessed" in caplog.text


def test_a_known_class_outranks_what_the_name_and_the_length_suggest() -> None:
    build = Catalogue([], {}).build("car7", 14.2, 2.5, vehicle_class="transport")
    assert (build.vehicle_class, build.model, build.width_m, build.mass_kg) == ("truck", "bus", 2.5, 15000)
