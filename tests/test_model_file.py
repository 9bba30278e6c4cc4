"""Model files, and models stored in HDF5."""

import subprocess
import sys
from dataclasses import fields, replace

import h5py
import numpy as np
import pytest
import trimesh
from mesh_builders import PNG, box, gltf_of, in_file_space, toy_car

from crushform_gpu._errors import InputError
from crushform_gpu._inputs.model_file import load_model, shipped_models
from crushform_gpu._models.model import Material, Mount, Pane
from crushform_gpu._models.storage import read_model, write_model

HEAD = 'mesh = "car.glb"\nforward = "+z"\nup = "+y"\nunit = "m"\n'
HINGE = "pin_cm = [80, 88, 60]\naxis = [0, 0, -2]\n"
DOOR = f'[parts.door]\nmeshes = ["DoorFL"]\n{HINGE}'
FULL = f"""{HEAD}
mass_kg = 1234
bumper_height_cm = 44
split = ["clear"]
ignore = ["wing mirror ?", "clear#9"]
[tags]
wheel = ["Tyre*"]
left = "TyreL"
[settings]
profile.stiffness = 4
[panes.windshield]
meshes = ["clear#1"]
glass = "laminated"
settings.glass.crush_link_box = [[100, -70, 70], [165, 70, 102.5]]
[panes.side]
meshes = ["clear#3"]
glass = "thin.toml"
part = "door"
{DOOR}settings.hinge.part_mass = 22
mounts = [{{ pin_cm = [0, 88, 60], axis = [1, 0, 0], open_angle = 10 }}]
"""


@pytest.fixture
def load(tmp_path):
    def load(text, pieces=None):
        gltf_of(in_file_space(pieces or toy_car())).write(tmp_path / "car.glb")
        (tmp_path / "thin.toml").write_text("[glass]")
        (tmp_path / "toy.toml").write_text(text)
        return load_model("toy.toml", tmp_path)

    return load


def test_every_key_reaches_the_model(load, tmp_path):
    model = load(FULL)
    assert (model.name, model.mass_kg, model.bumper_height_cm) == ("toy", 1234, 44)
    assert model.settings == {"profile": {"stiffness": 4}}
    np.testing.assert_allclose(model.bounds_cm, [[-220, -88, 0], [220, 88, 145]], atol=1e-3)
    assert model.panes == (
        Pane("side", str(tmp_path / "thin.toml"), part=0),
        Pane("windshield", "laminated", settings={"glass": {"crush_link_box": [[100, -70, 70], [165, 70, 102.5]]}}),
    )
    (door,) = model.parts
    assert (door.hinge, door.mounts) == (Mount((80, 88, 60), (0, 0, -1)), (Mount((0, 88, 60), (1, 0, 0), 10),))
    assert door.settings == {"hinge": {"part_mass": 22}}
    meshes = {mesh.name: mesh for mesh in model.meshes}
    assert [(meshes[name].pane, meshes[name].part) for name in ("clear#1", "clear#3", "DoorFL")] == [
        (1, -1),
        (0, 0),
        (-1, 0),
    ]
    assert (meshes["TyreL~2"].tags, meshes["TyreR~1"].tags) == (("left", "wheel"), ("wheel",))
    assert meshes["DoorFL"].vertices[:, 1].min() == pytest.approx(85)
    assert (meshes["DoorFL"].vertices.dtype, meshes["DoorFL"].faces.dtype) == (np.float32, np.int32)


def test_letter_case_does_not_matter_and_a_length_replaces_the_unit(load):
    model = load(
        'Mesh = "car.glb"\nFORWARD = "Z"\nUp = "+Y"\nLengthM = 8.8\nName = "Big"\n[Panes.a]\nMeshes = ["clear"]'
    )
    assert (model.name, model.panes) == ("Big", (Pane("a"),))
    np.testing.assert_allclose(model.size_cm, (880, 400, 290), rtol=1e-5)


def test_an_exact_name_matches_only_itself(load):
    pieces = [box(name, (0, 0, 0), (400, 180, 140)) for name in ("door[1]", "door1", "a*", "ab")]
    model = load(f'{HEAD}max_edge_cm = 0\n[tags]\nx = ["door[1]", "a*"]', pieces)
    assert [mesh.name for mesh in model.meshes if mesh.tags] == ["door[1]", "a*"]
    assert [len(mesh.faces) for mesh in model.meshes] == [12] * 4


def test_subdivision_keeps_the_shape_closed_and_the_uvs_in_place(load):
    crate = box("crate", (-200, -90, 0), (200, 90, 140))
    (mesh,) = load(f"{HEAD}max_edge_cm = 20", [replace(crate, uv=crate.vertices[:, ::2] / 256)]).meshes
    solid = trimesh.Trimesh(mesh.vertices, mesh.faces, process=False)
    assert 10 < solid.edges_unique_length.max() <= 20
    assert solid.is_watertight
    assert solid.volume == pytest.approx(400 * 180 * 140)
    np.testing.assert_allclose(mesh.uv, mesh.vertices[:, ::2] / 256, atol=1e-5)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (f"{HEAD}mas_kg = 1", "unknown key 'mas_kg'; did you mean 'mass_kg'"),
        (f"{HEAD}{DOOR}mount = []", "parts.door: unknown key 'mount'; did you mean 'mounts'"),
        (f"{HEAD}mass_kg = nan", "mass_kg: .*finite"),
        (f"{HEAD}mass_kg = 0", "mass_kg: .*greater than 0"),
        (f"{HEAD}mass_kg = true", "mass_kg: .*number"),
        (f"{HEAD}mass_kg = 1\nMassKg = 2", "given twice"),
        (f"{HEAD}sill_height_cm = 350", "sill_height_cm: 350 is above the roof"),
        (f"{HEAD}length_m = 4", "not both"),
        (f'{HEAD}name = "a/b"', "name: "),
        (HEAD.replace('unit = "m"', ""), "either unit or length_m"),
        (HEAD.replace('"m"', '"mm"'), "unit: it makes the vehicle 0.0044"),
        (HEAD.replace('up = "+y"', ""), "up: this key is required"),
        (HEAD.replace("+y", "-z"), "different axes"),
        (HEAD.replace("car.glb", "cat.glb"), "mesh: .*did you mean 'car.glb'"),
        (f'{HEAD}ignore = ["*"]', "ignore: it leaves out every mesh"),
        (f'{HEAD}[tags]\nlid = ["hood"]', "tags.lid: 'hood' matches no mesh; did you mean 'Hood'"),
        (f'{HEAD}[panes.a]\nmeshes = ["clear"]\n[panes.b]\nmeshes = ["c*"]', "panes.b.meshes: .*already in a"),
        (f'{HEAD}[panes.a]\nmeshes = ["clear"]\nglass = "temperd"', "panes.a.glass: .*'tempered'"),
        (f'{HEAD}[panes.a]\nmeshes = ["clear"]\nglass = "lost.toml"', "panes.a.glass: there is no file"),
        (f'{HEAD}{DOOR}[panes.a]\nmeshes = ["clear"]\npart = "dor"', "panes.a.part: .*'door'"),
        (f'{HEAD}{DOOR}[panes.door]\nmeshes = ["clear"]', "parts.door: .*already the name"),
        (f'{HEAD}{DOOR}[panes.a]\nmeshes = ["DoorFL"]', "parts.door.meshes: all of them are panes"),
        (f'{HEAD}[panes.roof]\nmeshes = ["clear"]', "panes.roof: .*already the name"),
        (HEAD + DOOR.replace("parts.door", "parts.body"), "parts.body: .*already the name"),
        (HEAD + DOOR.replace("-2", "0"), "parts.door.axis: it is zero"),
        (HEAD + DOOR.replace("80, ", ""), "parts.door.pin_cm: it must be three numbers"),
        (HEAD + DOOR.replace("80, ", "8000, "), "parts.door.pin_cm: .*far outside"),
        (HEAD + DOOR + f"[[parts.door.mounts]]\n{HINGE}" * 9, "parts.door.mounts: 9 are over the limit of 8"),
        (HEAD + "".join(f'[panes.p{n}]\nmeshes = ["x"]\n' for n in range(65)), "panes: 65 are over the limit of 64"),
    ],
    ids=lambda value: "" if "\n" in value else value,
)
def test_a_bad_file_is_refused_with_its_name_key_and_cause(load, text, message):
    with pytest.raises(InputError, match=f"toy.toml: .*{message}"):
        load(text)


def test_unknown_models_are_refused_with_the_nearest(tmp_path):
    with pytest.raises(InputError, match="unknown model 'sedna'; did you mean 'sedan'"):
        load_model("sedna")
    with pytest.raises(InputError, match=r"car\.toml: no such file"):
        load_model("car.toml", tmp_path)


def test_shipped_models_load_and_store_without_the_slow_libraries():
    assert shipped_models() == ["bus", "sedan", "van"]
    code = (
        "import sys, crushform_gpu._models.storage\n"
        "from crushform_gpu._inputs.model_file import load_model, shipped_models\n"
        "print([load_model(name).name for name in shipped_models()], {'trimesh', 'taichi', 'scipy'} & set(sys.modules))"
    )
    output = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True).stdout
    assert output.strip() == "['bus', 'sedan', 'van'] set()"


@pytest.mark.parametrize("is_textured", [False, True])
def test_a_stored_model_comes_back_the_same(load, tmp_path, is_textured):
    model = load(FULL)
    if is_textured:
        first = model.meshes[0]
        first = replace(first, name="../\0é", uv=first.vertices[:, :2], material=Material("paint", texture=PNG))
        model = replace(model, meshes=(*model.meshes[1:], first))
    with h5py.File(tmp_path / "run.h5", "w") as file:
        write_model(file.create_group("model"), model)
    with h5py.File(tmp_path / "run.h5") as file:
        assert file["model/vertices"].attrs["units"] == "cm"
        stored = read_model(file["model"])
    for before, after in zip((model, *model.meshes), (stored, *stored.meshes), strict=True):
        for field in fields(before):
            expected, value = getattr(before, field.name), getattr(after, field.name)
            if isinstance(expected, np.ndarray):
                np.testing.assert_array_equal(value, expected, strict=True)
            elif field.name != "meshes":
                assert value == expected
