"""Collision logs, alone and with FCD, on files built here."""

import gzip
from pathlib import Path
from typing import Any

import numpy as np
import pytest

from crushform_gpu._errors import InputError
from crushform_gpu._traffic.compile import compile_traffic
from crushform_gpu._traffic.scene import Skip, TrafficScene
from crushform_gpu._traffic.spec import Traffic, traffic_from_files

CAR = '<routes><vType id="car" length="4" width="2"/></routes>'
# `a` drives east and `b` north. The front of `a` meets the left side of `b` at 9.9 s.
T_BONE = {
    "time": "10.00",
    "type": "junction",
    "collider": "a",
    "victim": "b",
    "colliderType": "car",
    "victimType": "car",
    "colliderSpeed": "10",
    "victimSpeed": "5",
    "colliderFront": "0,0",
    "colliderBack": "-4,0",
    "victimFront": "0,2",
    "victimBack": "0,-2",
}
OLD_LAYOUT = {name: value for name, value in T_BONE.items() if not name.endswith(("Front", "Back"))}
REAR = T_BONE | {"type": "collision", "victimFront": "3.5,0", "victimBack": "-0.5,0"}


def xml(*rows: dict[str, str]) -> str:
    elements = ("<collision " + " ".join(f'{name}="{value}"' for name, value in row.items()) + "/>" for row in rows)
    return "\n".join(["<collisions>", *elements, "</collisions>"])


def t_bone_fcd(last_step: int = 110, b_ahead_m: float = 0.0) -> str:
    steps = (
        f'<timestep time="{step / 10}">'
        f'<vehicle id="b" x="0" y="{2 + b_ahead_m + (step - 100) / 2}" angle="0" type="car" speed="5"/>'
        f'<vehicle id="a" x="{step - 100}" y="0" angle="90" type="car" speed="10"/>'
        '<vehicle id="parked" x="500" y="0" angle="90" type="car" speed="0"/></timestep>'
        for step in range(80, last_step + 1)
    )
    return "\n".join(["<fcd-export>", *steps, "</fcd-export>"])


def compiled(folder: Path, log: str | bytes, fcd: str | bytes = "", routes: str = CAR, **more: Any) -> TrafficScene:
    files = {"collisions": log, "tracks": fcd, "routes": routes}
    for name, content in files.items():
        (folder / name).write_bytes(content.encode() if isinstance(content, str) else content)
    spec = Traffic(**{name: name for name, content in files.items() if content}, **more)
    (scene,) = compile_traffic(spec, folder, with_poses=False)
    return scene


def assert_is_the_t_bone(scene: TrafficScene) -> None:
    crashes = scene.crashes
    assert scene.vehicles["name"][crashes["vehicle"]].tolist() == [["a", "b"]]
    np.testing.assert_allclose(crashes["time"], [9.9], atol=1e-4)
    np.testing.assert_allclose(crashes["position_m"], [[[-3, 0], [0, -0.5]]], atol=1e-3)
    np.testing.assert_allclose(crashes["yaw_deg"], [[0, 90]], atol=1e-6)
    np.testing.assert_allclose(crashes["velocity"], [[[10, 0], [0, 5]]], atol=1e-6)
    np.testing.assert_allclose(crashes["normal"], [[1, 0]], atol=1e-6)


def test_a_row_is_rewound_to_first_touch(tmp_path: Path) -> None:
    scene = compiled(tmp_path, xml(T_BONE))
    assert_is_the_t_bone(scene)
    assert (scene.source, len(scene.poses["time"]), len(scene.skipped["line"])) == ("collisions", 0, 0)


@pytest.mark.parametrize("prefix", ["collision_", ""])
def test_gzipped_csv_with_clock_times_reads_the_same(tmp_path: Path, prefix: str) -> None:
    row = T_BONE | {"time": "00:00:10.00", "victimFront": "0,2,7.5"}
    text = ";".join(prefix + name for name in row) + "\n" + ";".join(row.values())
    assert_is_the_t_bone(compiled(tmp_path, gzip.compress(text.encode())))


def test_a_head_on_crash_logged_for_both_parties_counts_once(tmp_path: Path) -> None:
    one = T_BONE | {"type": "frontal", "victimFront": "-1.5,0", "victimBack": "2.5,0"}
    other = {
        name.replace("collider", "victim") if "collider" in name else name.replace("victim", "collider"): value
        for name, value in one.items()
    }
    scene = compiled(tmp_path, xml(one, other))
    np.testing.assert_allclose(scene.crashes["time"], [9.9])
    assert (scene.skipped["line"].tolist(), scene.skipped["reason"].tolist()) == ([3], [Skip.REPEAT])


def test_repeats_count_once_and_a_pair_that_parted_crashes_again(tmp_path: Path) -> None:
    deeper = REAR | {"time": "10.30", "colliderFront": "3,0", "colliderBack": "-1,0"}
    deeper |= {"victimFront": "5,0", "victimBack": "1,0"}
    scene = compiled(tmp_path, xml(REAR, deeper, REAR | {"time": "1700000000.00"}))
    np.testing.assert_allclose(scene.crashes["time"], [9.9, 1699999999.9], rtol=0, atol=1e-5)
    assert scene.vehicles["name"].tolist() == ["a", "b"]
    assert scene.skipped["reason"].tolist() == [Skip.REPEAT]


def test_rows_without_a_crash_are_explained_and_list_no_vehicle(tmp_path: Path) -> None:
    rows = {
        Skip.NO_CONTACT: REAR | {"victim": "c", "victimFront": "6,0", "victimBack": "2,0"},
        Skip.PEDESTRIAN: T_BONE | {"victim": "p", "victimType": "t7", "victimBack": "0,2"},
        Skip.NO_COORDINATES: OLD_LAYOUT | {"victim": "d"},
        Skip.NOT_CLOSING: REAR | {"victim": "e", "victimSpeed": "10"},
    }
    scene = compiled(tmp_path, xml(*rows.values(), T_BONE))
    assert_is_the_t_bone(scene)
    assert scene.skipped["reason"].tolist() == list(rows)
    assert scene.skipped["line"].tolist() == [2, 3, 4, 5]
    assert scene.vehicles["name"].tolist() == ["a", "b"]


@pytest.mark.parametrize("log", ["<collisions/>", "\n"])
def test_a_run_without_collisions_is_an_empty_scene(tmp_path: Path, log: str) -> None:
    scene = compiled(tmp_path, log)
    assert (len(scene.vehicles["name"]), scene.crashes["position_m"].shape) == (0, (0, 2, 2))


def test_fcd_supplies_the_motion_and_the_other_vehicles(tmp_path: Path) -> None:
    stopped = T_BONE | {"colliderSpeed": "0", "victimSpeed": "0"}
    scene = compiled(tmp_path, xml(stopped, stopped | {"time": "10.20"}), t_bone_fcd())
    assert_is_the_t_bone(scene)
    assert scene.skipped["reason"].tolist() == [Skip.REPEAT]
    assert scene.vehicles["name"].tolist() == ["a", "b", "parked"]
    np.testing.assert_allclose(scene.vehicles["distance_m"], [30, 15, 0])


@pytest.mark.parametrize("row", [T_BONE, OLD_LAYOUT])
@pytest.mark.parametrize("last_step", [110, 98], ids=["driven through", "removed before the touch"])
def test_either_layout_crashes_however_the_tracks_end(tmp_path: Path, row: dict[str, str], last_step: int) -> None:
    assert_is_the_t_bone(compiled(tmp_path, xml(row), t_bone_fcd(last_step)))


def test_an_old_row_whose_tracks_never_touch_is_no_contact(tmp_path: Path) -> None:
    assert compiled(tmp_path, xml(OLD_LAYOUT), t_bone_fcd(b_ahead_m=9)).skipped["reason"].tolist() == [Skip.NO_CONTACT]


@pytest.mark.parametrize(("kind", "crashes"), [("collision", 0), ("junction", 1)])
def test_an_old_row_that_stops_just_short_counts_only_at_a_junction(tmp_path: Path, kind: str, crashes: int) -> None:
    scene = compiled(tmp_path, xml(OLD_LAYOUT | {"type": kind, "colliderSpeed": "2"}), t_bone_fcd(last_step=98))
    assert len(scene.crashes["time"]) == crashes


def test_types_come_from_the_user_then_the_routes_then_the_class(tmp_path: Path) -> None:
    routes = (
        '<additional><vTypeDistribution id="mix"><vType id="car" length="4" width="2" mass="900"/>'
        '<vType id="line7" vClass="bus"/></vTypeDistribution><vType id="parcel" vClass="delivery"/></additional>'
    )
    others = [T_BONE | {"victim": name, "victimType": name + "@x"} for name in ("line7", "parcel")]
    types = {"delivery": {"model": "mine.glb", "Mass Kg": 2500, "width_m": 2.0}}
    vehicles = compiled(tmp_path, xml(*others), routes=routes, types=types).vehicles
    assert vehicles["model"].tolist() == ["sedan", "bus", "mine.glb"]
    assert (vehicles["length_m"].tolist(), vehicles["width_m"].tolist()) == ([4, 12, 6.5], [2, 2.5, 2])
    np.testing.assert_equal(vehicles["mass_kg"], [900, np.nan, 2500])


def test_without_routes_sizes_are_guessed_aloud(tmp_path: Path, caplog: pytest.LogCaptureFixture) -> None:
    long = T_BONE | {"victimType": "t2", "victimFront": "0,6", "victimBack": "0,-6"}
    vehicles = compiled(tmp_path, xml(long), routes="", types={"carr": {"mass_kg": 1}}).vehicles
    assert (vehicles["model"].tolist(), vehicles["length_m"].tolist()) == (["sedan", "bus"], [4, 12])
    assert "traffic.types.carr changes nothing: unknown vehicle type 'carr'; did you mean 'car'" in caplog.text
    assert "'car', 't2', so it is guessed" in caplog.text


@pytest.mark.parametrize(
    ("log", "message"),
    [
        (xml(OLD_LAYOUT), "no coordinates .* FCD"),
        (xml(T_BONE, T_BONE | {"victimSpeed": "5,5"}), "line 3: victimSpeed is '5,5'.*decimal point"),
        (xml(T_BONE | {"victimFront": "nan,2"}), "line 2: victimFront .* not a point"),
        (xml(T_BONE | {"time": "-1"}), "line 2: the time is negative"),
        (xml(T_BONE | {"victim": ""}), "line 2: the victim is not named"),
        (xml(T_BONE).replace("</collisions", "</routes"), "line 3: not valid XML: mismatched tag"),
        ('<!DOCTYPE collisions [<!ENTITY name "a">]>' + xml(T_BONE), "line 1: .*entities are not expanded"),
        ("<tripinfos/>", "root element is <tripinfos>"),
        (t_bone_fcd(), "this is an FCD file, but it is given as collisions"),
    ],
)
def test_bad_logs_are_refused_with_the_cause(tmp_path: Path, log: str, message: str) -> None:
    with pytest.raises(InputError, match=f"collisions.*{message}"):
        compiled(tmp_path, log)


def test_a_file_that_the_log_names_is_not_read(tmp_path: Path) -> None:
    (tmp_path / "defaults.dtd").write_text("not a valid DTD")
    doctype = f'<!DOCTYPE collisions SYSTEM "{tmp_path / "defaults.dtd"}">'
    assert_is_the_t_bone(compiled(tmp_path, doctype + xml(T_BONE)))


def test_fcd_of_another_run_is_refused(tmp_path: Path) -> None:
    with pytest.raises(InputError, match="same run"):
        compiled(tmp_path, xml(T_BONE | {"collider": "x", "victim": "y"}), t_bone_fcd())


def test_files_are_sorted_by_content_and_paired_by_name(tmp_path: Path) -> None:
    files = {"collisions_10.xml": xml(T_BONE), "collisions_2.xml": xml(T_BONE), "fcd_2.xml": t_bone_fcd(), "x": CAR}
    for name, content in files.items():
        (tmp_path / name).write_text(content)
    by_glob = Traffic(collisions="coll*.xml", tracks=["fcd_*.xml"], routes="x")
    for spec in (by_glob, traffic_from_files([tmp_path / "*"], [])):
        scenes = compile_traffic(spec, tmp_path, with_poses=False)
        assert [(scene.source, len(scene.vehicles["name"])) for scene in scenes] == [
            ("collisions_2.xml", 3),
            ("collisions_10.xml", 2),
        ]
    (tmp_path / "fcd_3.xml").write_text(t_bone_fcd())
    with pytest.raises(InputError, match=r"fcd_3\.xml: cannot tell which collision log"):
        traffic_from_files([tmp_path / "*"], [])
    with pytest.raises(InputError, match="no file matches"):
        compile_traffic(Traffic(collisions="run*.xml"), tmp_path, with_poses=False)


@pytest.mark.parametrize(
    "table",
    [
        {},
        {"collisions": "a", "colour": "red"},
        {"collisions": "a", "types": {"bus": {"mass_kg": float("nan")}}},
        {"collisions": "a", "columns": {"x": "east"}},
        {"tracks": "a", "columns": {"time_unit": "ms", "frame_rate": 25}},
    ],
)
def test_a_bad_traffic_table_is_refused(table: dict[str, Any]) -> None:
    with pytest.raises(ValueError, match="validation error"):
        Traffic.model_validate(table)
