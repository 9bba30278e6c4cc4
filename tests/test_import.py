"""What the importer makes of a vehicle, and the command around it."""

import itertools
import logging
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from mesh_builders import (
    GLASS,
    across,
    box,
    flank,
    gltf_of,
    in_file_space,
    sheets,
    toy_car,
    write_dae,
    write_obj,
    write_plain,
)

from crushform_gpu._cli.import_command import import_mesh
from crushform_gpu._errors import InputError
from crushform_gpu._importer.findings import Overrides
from crushform_gpu._importer.survey import survey
from crushform_gpu._inputs.model_file import load_model
from crushform_gpu._models.model import Material
from crushform_gpu._models.pieces import Piece

SAMPLES = Path(__file__).parents[2] / "shared" / "vehicles"
needs_samples = pytest.mark.skipif(not SAMPLES.is_dir(), reason="the sample vehicles in ../shared are absent")
AXES = [sign + axis for sign in "+-" for axis in "xyz"]
POSES = [(forward, up) for forward, up in itertools.product(AXES, AXES) if forward[1] != up[1]]
DOORS = [f"door_{end}_{side}" for end in ("front", "rear") for side in ("left", "right")]
PANES = ["rear_window", *(door.replace("door", "window") for door in DOORS), "windshield"]
PARTS = ["bumper_front", "bumper_rear", *DOORS, "hood", "trunk"]
SIZE_CM = (440, 200, 145)


def write_glb(path, pieces):
    return gltf_of(pieces).write(path)


def surveyed(tmp_path, pieces, **given):
    return survey(write_glb(tmp_path / "car.glb", in_file_space(pieces)), Overrides(**given))


def names(units):
    return [unit.name for unit in units]


def part_vertices(model, name):
    index = names(model.parts).index(name)
    return np.concatenate([mesh.vertices for mesh in model.meshes if mesh.part == index])


def opening_direction(model, name):
    hinge = model.parts[names(model.parts).index(name)].hinge
    velocity = np.cross(hinge.axis, part_vertices(model, name).mean(axis=0) - hinge.pin)
    return velocity / np.linalg.norm(velocity)


def carriers(model):
    return {pane.name: model.parts[pane.part].name for pane in model.panes if pane.part >= 0}


@pytest.mark.parametrize(
    ("suffix", "write", "pose", "unit_cm"),
    [
        ("glb", write_glb, ("-x", "+y"), 100.0),
        ("glb", write_glb, ("+y", "+z"), 1.0),
        ("obj", write_obj, ("-y", "+z"), 0.1),
        ("dae", lambda path, pieces: write_dae(path, pieces, meter=0.0254), ("+y", "+z"), 2.54),
        ("dae", lambda path, pieces: write_dae(path, pieces, meter=0.1), ("-z", "+y"), 10.0),
    ],
)
def test_units_are_found_and_named_as_on_the_sedan(tmp_path, suffix, write, pose, unit_cm):
    model = survey(write(tmp_path / f"car.{suffix}", in_file_space(toy_car(), *pose, unit_cm))).model
    np.testing.assert_allclose(model.size_cm, SIZE_CM, atol=0.1)
    assert (names(model.panes), names(model.parts)) == (PANES, PARTS)
    assert carriers(model) == {door.replace("door", "window"): door for door in DOORS}
    assert [pane.glass for pane in model.panes] == ["tempered"] * 5 + ["laminated"]
    assert sum(mesh.vertices[:, 2].min() < 1 for mesh in model.meshes if mesh.tags == ("wheel",)) == 4


def test_parts_open_away_from_the_body_and_the_link_covers_the_hood(tmp_path):
    model = surveyed(tmp_path, toy_car()).model
    for door in DOORS:
        outwards = 1 if door.endswith("left") else -1
        assert outwards * part_vertices(model, door)[:, 1].min() > 70
        assert outwards * opening_direction(model, door)[1] > 0.9
    assert min(opening_direction(model, lid)[2] for lid in ("hood", "trunk")) > 0.9
    assert max(opening_direction(model, bumper)[2] for bumper in ("bumper_front", "bumper_rear")) < -0.9
    assert [np.sign(mount.pin[1]) for mount in model.parts[0].mounts] == [1, -1]
    assert part_vertices(model, "door_front_left")[:, 1].max() == pytest.approx(100)  # its mirror
    low, high = np.array(model.panes[-1].settings["glass"]["crush_link_box"])
    assert (low < (130, 0, 91)).all()
    assert (high > (130, 0, 91)).all()


@pytest.mark.parametrize("number", range(len(POSES)))
def test_a_nameless_mesh_is_stood_up_from_any_pose_and_unit(tmp_path, number):
    unit_cm, suffix = (100.0, 1.0, 0.1, 2.54, 30.48)[number % 5], ("stl", "ply", "off")[number % 3]
    draft = survey(write_plain(tmp_path / f"x.{suffix}", in_file_space(toy_car(), *POSES[number], unit_cm)))
    assert (draft.table["forward"], draft.table["up"]) == POSES[number]
    np.testing.assert_allclose(draft.model.size_cm, SIZE_CM, atol=0.1)
    assert len(draft.table["tags"]["wheel"]) == 4
    assert {"forward", "unit"} <= {finding.key for finding in draft.findings if finding.is_guess}


@pytest.mark.parametrize(("up", "yaw_deg"), [("+y", 30), ("-z", -20)])
def test_a_vehicle_that_stands_askew_is_straightened(tmp_path, up, yaw_deg):
    model = survey(write_glb(tmp_path / "car.glb", in_file_space(toy_car(), "+x", up, yaw_deg=yaw_deg))).model
    np.testing.assert_allclose(model.size_cm, SIZE_CM, rtol=0.02)
    assert names(model.panes) == PANES


def test_game_scale_asks_for_the_length_and_flags_overrule(tmp_path):
    path = write_glb(tmp_path / "car.glb", in_file_space(toy_car(), unit_cm=200.0))
    with pytest.raises(InputError, match="--length-m"):
        load_model(str(path))
    draft = survey(path, Overrides(forward="-z", length_m=4.4, mass_kg=900))
    np.testing.assert_allclose(draft.model.size_cm, SIZE_CM, atol=0.1)
    assert (draft.table["forward"], draft.model.mass_kg) == ("-z", 900)


def test_a_forward_axis_across_the_body_is_obeyed_with_a_warning(tmp_path, caplog):
    path = write_glb(tmp_path / "car.glb", in_file_space(toy_car(), "+x", "+z"))
    survey(path, Overrides(forward="+x", up="+z", unit="m"))
    assert "wider" not in caplog.text
    assert survey(path, Overrides(forward="+y", up="+z", unit="m")).table["forward"] == "+y"
    assert "wider than it is long" in caplog.text


def test_proxies_coarse_copies_floors_and_strays_are_left_out(tmp_path):
    around = (-260, -130, -20), (260, 130, 180)
    clutter = [
        box("Cube.002", *around, extras={"data": "collision"}),
        box("UCX_body_01", *around),
        box("body_LOD1", *around),
        box("Plane", (-900, -900, -1), (900, 900, 0)),
        box("Cube", (3000, 0, 0), (3050, 50, 50)),
    ]
    draft = surveyed(tmp_path, [replace(piece, nodes=("car_LOD0",)) for piece in toy_car()] + clutter)
    assert draft.table["ignore"] == [piece.name for piece in clutter]
    np.testing.assert_allclose(draft.model.size_cm, SIZE_CM, atol=0.1)


def test_names_on_parent_nodes_count_but_not_the_name_of_the_whole_car(tmp_path):
    pieces = [
        replace(
            piece,
            name=f"Object_{index}",
            nodes=("4-door hatch", piece.name.replace("clear", "Windows")),
            material=Material(),
        )
        for index, piece in enumerate(toy_car())
    ]
    model = surveyed(tmp_path, pieces).model
    assert (names(model.panes), names(model.parts)) == (PANES, PARTS)


def test_gaskets_are_not_glass_and_a_steering_wheel_is_no_wheel(tmp_path):
    extra = [
        sheets("WindowGasket", flank(-125, 62, 77, 93, 137)),
        sheets("strip", flank(-125, 62, -77, 93, 137), material=Material("window_trim")),
        box("Wheel", (40, 20, 70), (45, 55, 105)),
    ]
    model = surveyed(tmp_path, toy_car() + extra).model
    assert names(model.panes) == PANES
    assert [(mesh.pane, mesh.tags) for mesh in model.meshes[-3:]] == [(-1, ())] * 3


def test_two_skins_make_one_pane_and_a_band_of_glass_makes_four(tmp_path):
    inner = sheets("inner", across(109, 92, 61, 140), material=GLASS)
    model = surveyed(tmp_path, [*toy_car(), inner]).model
    assert names(model.panes) == PANES
    assert sum(mesh.pane == PANES.index("windshield") for mesh in model.meshes) == 2

    walls = [across(62, 95, 62, 140), across(-130, 95, -130, 140), *(flank(-130, 62, y, 95, 140) for y in (70, -70))]
    pieces = [piece for piece in toy_car() if piece.name != "clear"] + [sheets("band", *walls, material=GLASS)]
    assert names(surveyed(tmp_path, pieces).model.panes) == [PANES[0], *PANES[1:3], PANES[-1]]


def test_doors_in_one_mesh_are_parted_and_an_origin_at_the_hinge_is_the_pin(tmp_path):
    doors = [piece for piece in toy_car() if piece.name.startswith("Door")]
    others = [piece for piece in toy_car() if not piece.name.startswith("Door")]
    faces = np.concatenate([door.faces + 8 * index for index, door in enumerate(doors)])
    joined = Piece("doors", np.concatenate([door.vertices for door in doors]), faces)
    assert names(surveyed(tmp_path, [*others, joined]).model.parts) == PARTS

    model = surveyed(tmp_path, [*others, replace(doors[0], pivot=np.array([-24.0, 88.0, 60.0]))]).model
    assert model.parts[2].hinge.pin[:2] == pytest.approx((-24, 88))
    assert opening_direction(model, "door_front_left")[1] > 0.9


def test_a_bare_box_loads_directly_fine_enough_to_dent_and_says_what_was_guessed(tmp_path, caplog):
    write_plain(tmp_path / "crate.stl", [box("", (0, 0, 0), (4.4, 1.8, 1.4))])
    with caplog.at_level(logging.WARNING, "crushform_gpu"):
        model = load_model("crate.stl", tmp_path)
    assert (model.name, model.panes, model.parts) == ("crate", (), ())
    assert len(model.meshes[0].faces) > 1000
    assert "forward: +x" in caplog.text


def test_the_command_writes_a_file_that_loads_as_the_mesh_does(tmp_path, capsys):
    awkward = 'Tyre "L" [1]*\n\\é'
    pieces = [replace(piece, name=awkward) if piece.name == "TyreL" else piece for piece in toy_car()]
    mesh, output = write_glb(tmp_path / "car.glb", in_file_space(pieces)), tmp_path / "models" / "car.toml"
    output.parent.mkdir()
    import_mesh(mesh, output)
    found, guessed = capsys.readouterr().out.split("Only guessed:")
    assert "panes.windshield" in guessed
    assert "parts.hood" in found
    assert 'mesh = "../car.glb"' in output.read_text()
    written, direct = load_model(str(output)), load_model(str(mesh))
    assert (written.panes, written.parts, written.mass_kg) == (direct.panes, direct.parts, direct.mass_kg)
    assert [(m.name, m.tags, m.part) for m in written.meshes] == [(m.name, m.tags, m.part) for m in direct.meshes]


def test_the_command_replaces_a_file_only_with_force_and_only_on_success(tmp_path):
    mesh, output = write_glb(tmp_path / "car.glb", in_file_space(toy_car())), tmp_path / "car.toml"
    output.write_text("mine")
    with pytest.raises(InputError, match="--force"):
        import_mesh(mesh, output)
    with pytest.raises(InputError, match="no such file"):
        import_mesh(tmp_path / "lost.glb", output, force=True)
    assert output.read_text() == "mine"
    import_mesh(mesh, output, mass_kg=1234, force=True)
    assert load_model(str(output)).mass_kg == 1234
    assert sorted(path.name for path in tmp_path.iterdir()) == ["car.glb", "car.toml"]


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ({"forward": "north"}, "--forward: unknown axis"),
        ({"forward": "+z", "up": "-z"}, "different axes"),
        ({"unit": "inches"}, "did you mean 'inch'"),
        ({"unit": "mm"}, "--unit: it makes the vehicle 0.0044"),
        ({"length_m": float("nan")}, "--length-m"),
        ({"length_m": 4.0, "unit": "m"}, "not both"),
        ({"mass_kg": -1.0}, "--mass-kg"),
    ],
)
def test_bad_flags_are_refused(tmp_path, flags, message):
    mesh = write_glb(tmp_path / "car.glb", in_file_space(toy_car()))
    with pytest.raises(InputError, match=message):
        import_mesh(mesh, tmp_path / "car.toml", **flags)


def test_the_shipped_sedan_is_recognised_from_its_mesh_alone():
    sedan, model = load_model("sedan"), survey(Path(__file__).parents[1] / "meshes" / "sedan.glb").model
    assert (names(model.panes), names(model.parts), carriers(model)) == (PANES, PARTS, carriers(sedan))
    assert [part.hinge.axis for part in model.parts] == [part.hinge.axis for part in sedan.parts]


@needs_samples
@pytest.mark.parametrize(
    ("file", "up", "forward", "length_cm", "panes", "parts"),
    [
        ("carconcept_quantized.glb", "+y", "+z", 436, PANES, [*DOORS[:2], "hood", "trunk"]),
        ("muscle_draco.glb", "+y", "+z", 472, PANES, []),
        ("CesiumMilkTruck.glb", "+y", "+x", 487, PANES[1:], []),
        ("sketchbook_car.glb", "+y", "+z", 400, [], DOORS),
        ("prius/Hybrid.obj", "+z", "-y", 462, PANES, []),
        ("pickup.dae", "+z", "+y", 566, [], []),
        ("ford_escape.stl", "+z", "+x", 443, [], []),
    ],
)
def test_sample_vehicles(tmp_path, file, up, forward, length_cm, panes, parts):
    length_m = 4.0 if file.startswith("sketchbook") else None
    draft = survey(SAMPLES / file, Overrides(length_m=length_m))
    model = draft.model
    assert (draft.table["up"], draft.table["forward"]) == (up, forward)
    assert model.size_cm[0] == pytest.approx(length_cm, rel=0.005)
    assert (names(model.panes), names(model.parts)) == (panes, parts)
    for door in set(DOORS) & set(parts):
        assert opening_direction(model, door)[1] * (1 if door.endswith("left") else -1) > 0.9
        assert not panes or carriers(model)[door.replace("door", "window")] == door

    # With every name and material gone, the shape alone must do.
    bare = [Piece("", mesh.vertices, mesh.faces) for mesh in model.meshes]
    table = survey(write_plain(tmp_path / "bare.ply", in_file_space(bare, "-x", "+y", 0.1))).table
    assert (table["forward"], table["up"], table["unit"]) == ("-x", "+y", "mm")


@needs_samples
@pytest.mark.parametrize(
    ("file", "way_out"), [("carconcept_meshopt.glb", "meshopt"), ("sketchbook_car.glb", "--length-m")]
)
def test_samples_that_are_refused(file, way_out):
    with pytest.raises(InputError, match=way_out):
        survey(SAMPLES / file)
