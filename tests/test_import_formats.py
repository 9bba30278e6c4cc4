"""Each mesh format's traps, on small files."""

import base64
from dataclasses import replace

import DracoPy
import numpy as np
import pytest
from mesh_builders import CUBE, PNG, Gltf, box, gltf_of, write_dae, write_obj

from crushform_gpu._errors import InputError
from crushform_gpu._models.mesh_reading import read_mesh_file
from crushform_gpu._models.model import Material
from crushform_gpu._models.pieces import MAX_TRIANGLES, bounds_of
from crushform_gpu._models.refine import face_normals


def read(gltf, tmp_path):
    return read_mesh_file(gltf.write(tmp_path / "car.glb")).pieces


def test_quantized_positions_are_normalized_and_may_be_padded(tmp_path):
    gltf = Gltf()
    primitive = gltf.primitive(CUBE)
    padded = np.column_stack([CUBE.vertices * 32767, np.zeros(8)]).astype("int16")
    entry = {"componentType": 5122, "count": 8, "type": "VEC3", "normalized": True}
    view = gltf.view(padded.tobytes(), byteStride=8)
    primitive["attributes"]["POSITION"] = gltf.add("accessors", bufferView=view, **entry)
    gltf.node(primitive, scale=[2.2, 0.7, 0.9])
    gltf.tree["extensionsRequired"] = ["KHR_mesh_quantization"]
    np.testing.assert_allclose(read(gltf, tmp_path)[0].vertices, CUBE.vertices * (2.2, 0.7, 0.9))


def test_draco_is_decoded(tmp_path):
    gltf = Gltf()
    position = gltf.add("accessors", componentType=5126, count=8, type="VEC3")
    indices = gltf.add("accessors", componentType=5123, count=36, type="SCALAR")
    draco = {"bufferView": gltf.view(DracoPy.encode(CUBE.vertices * 2, CUBE.faces)), "attributes": {"POSITION": 0}}
    gltf.node(
        {"attributes": {"POSITION": position}, "indices": indices, "extensions": {"KHR_draco_mesh_compression": draco}}
    )
    gltf.tree["extensionsRequired"] = ["KHR_draco_mesh_compression"]
    (piece,) = read(gltf, tmp_path)
    assert len(piece.faces) == 12
    np.testing.assert_allclose(bounds_of([piece]), [[-2] * 3, [2] * 3], atol=1e-3)


def test_meshopt_is_refused_by_name_with_a_way_out(tmp_path):
    gltf = gltf_of([CUBE])
    gltf.tree["extensionsRequired"] = ["EXT_meshopt_compression"]
    with pytest.raises(InputError, match=r"EXT_meshopt_compression.*gltf-transform"):
        read(gltf, tmp_path)


def test_instances_are_placed_and_a_mirrored_one_still_faces_outwards(tmp_path):
    gltf = Gltf()
    quarter_turn = [0, 0, np.sqrt(0.5), np.sqrt(0.5)]
    axle = gltf.node(name="axle", translation=[0, 0, 5], rotation=quarter_turn)
    gltf.node(gltf.primitive(CUBE), parent=axle, name="wheel", translation=[3, 0, 0])
    gltf.node(parent=axle, mesh=0, name="wheel", translation=[-3, 0, 0], scale=[-1, 1, 1])
    copies = {"attributes": {"TRANSLATION": gltf.accessor([[10, 0, 0], [20, 0, 0]])}}
    gltf.node(mesh=0, name="bolt", extensions={"EXT_mesh_gpu_instancing": copies})
    pieces = read(gltf, tmp_path)
    assert [piece.name for piece in pieces] == ["wheel~1", "wheel~2", "bolt~1", "bolt~2"]
    centres = [piece.vertices.mean(axis=0) for piece in pieces]
    np.testing.assert_allclose(centres, [[0, 3, 5], [0, -3, 5], [10, 0, 0], [20, 0, 0]], atol=1e-9)
    for piece, centre in zip(pieces, centres, strict=True):
        assert ((face_normals(piece) * (piece.vertices[piece.faces[:, 0]] - centre)).sum(axis=1) > 0).all()


def test_a_rigged_mesh_follows_its_joints_and_not_its_node(tmp_path):
    gltf = Gltf()
    primitive = gltf.primitive(CUBE)
    primitive["attributes"]["JOINTS_0"] = gltf.accessor(np.zeros((8, 4)), "uint16")
    primitive["attributes"]["WEIGHTS_0"] = gltf.accessor(np.tile([1, 0, 0, 0], (8, 1)))
    binds = gltf.accessor(np.diag([2, 2, 2, 1]).reshape(1, 16))
    skin = gltf.add("skins", joints=[gltf.node(translation=[0, 4, 0])], inverseBindMatrices=binds)
    gltf.node(primitive, skin=skin, scale=[100, 100, 100])
    np.testing.assert_allclose(read(gltf, tmp_path)[0].vertices, CUBE.vertices * 2 + (0, 4, 0))


def test_strips_and_fans_become_triangles_and_lines_are_left_out(tmp_path):
    gltf = Gltf()
    strip = gltf.accessor([[0, 0, 0], [1, 0, 0], [0, 1, 0], [1, 1, 0]])
    fan = gltf.accessor([[0, 0, 0], [1, 0, 0], [1, 1, 0], [0, 1, 0]])
    gltf.node(*({"attributes": {"POSITION": at}, "mode": mode} for at, mode in ((strip, 5), (fan, 6), (fan, 1))))
    assert [face_normals(piece).sum(axis=0).tolist() for piece in read(gltf, tmp_path)] == [[0, 0, 1]] * 2


def test_materials_textures_and_uvs_are_kept(tmp_path):
    uv = CUBE.vertices[:, :2] / 4 + 0.3
    gltf = gltf_of([replace(CUBE, uv=uv, material=Material("paint", (0.1, 0.2, 0.3, 1.0), texture=PNG)), CUBE])
    gltf.tree["materials"][0]["pbrMetallicRoughness"] |= {"metallicFactor": 0.25, "roughnessFactor": 0.5}
    gltf.tree["materials"][1]["extensions"] = {"KHR_materials_transmission": {"transmissionFactor": 1}}
    paint, glass = read(gltf, tmp_path)
    assert paint.material == Material("paint", (0.1, 0.2, 0.3, 1.0), 0.25, 0.5, PNG)
    np.testing.assert_allclose(paint.uv, uv, atol=1e-6)
    assert glass.material.color[3] < 0.5


def test_buffers_come_from_the_file_or_beside_it_and_never_from_a_url(tmp_path):
    gltf, path = gltf_of([replace(CUBE, material=Material(texture=PNG))]), tmp_path / "car.gltf"
    gltf.tree["images"][0] = {"uri": "https://example.invalid/paint.png"}
    (tmp_path / "my car.bin").write_bytes(gltf.binary)
    for uri in ("my%20car.bin", "data:application/octet-stream;base64," + base64.b64encode(gltf.binary).decode()):
        (piece,) = read_mesh_file(gltf.write(path, uri)).pieces
        assert len(piece.faces) == 12
        assert piece.material.texture is None
    with pytest.raises(InputError, match="nothing is fetched from a network"):
        read_mesh_file(gltf.write(path, "https://example.invalid/car.bin"))


def test_the_triangle_limit_is_judged_from_the_header(tmp_path):
    gltf = gltf_of([CUBE])
    gltf.tree["accessors"][1]["count"] = 3 * (MAX_TRIANGLES // 2 + 1)
    gltf.node(mesh=0)
    (tmp_path / "car.ply").write_text(f"ply\nformat ascii 1.0\nelement face {MAX_TRIANGLES + 1}\nend_header\n")
    dae = write_dae(tmp_path / "car.dae", [CUBE])
    dae.write_text(dae.read_text().replace('count="12"', f'count="{MAX_TRIANGLES + 1}"'))
    for path in (gltf.write(tmp_path / "car.glb"), tmp_path / "car.ply", dae):
        with pytest.raises(InputError, match="over the limit of 5,000,000"):
            read_mesh_file(path)


def test_a_loop_of_nodes_and_a_nan_are_refused(tmp_path):
    gltf = gltf_of([CUBE])
    gltf.tree["nodes"][0]["children"] = [0]
    with pytest.raises(InputError, match="its own ancestor"):
        read(gltf, tmp_path)
    with pytest.raises(InputError, match="'cube' has a coordinate that is NaN"):
        read(gltf_of([replace(CUBE, vertices=CUBE.vertices * np.nan)]), tmp_path)


def test_obj_keeps_groups_opacity_and_relative_indices(tmp_path):
    glass = box("Side Glass", (5, 5, 5), (6, 6, 6), material=Material("tint", (1, 1, 1, 0.1)))
    path = write_obj(tmp_path / "car.obj", [CUBE, glass])
    first, second = read_mesh_file(path).pieces
    assert (first.name, second.name, second.material.color[3]) == ("cube", "Side Glass", 0.1)
    np.testing.assert_array_equal(first.vertices, CUBE.vertices)
    np.testing.assert_array_equal(second.vertices, glass.vertices)
    path.with_suffix(".mtl").unlink()
    assert read_mesh_file(path).pieces[1].material.name == "tint1"


def test_obj_textures_are_found_by_name_and_a_concave_face_is_not_filled_in(tmp_path):
    outline = [(0, 0), (1, 0), (1, 2), (2, 2), (2, 0), (3, 0), (3, 3), (0, 3)]  # an arch of area 7
    lines = [f"v {x} {y} 0\r\nvt {x / 3} {y / 3}" for x, y in outline]
    face = "f " + " ".join(f"{corner}/{corner}" for corner in range(1, 9))
    (tmp_path / "car.obj").write_text("\r\n".join(["mtllib car.mtl", *lines, "usemtl paint", face]))
    (tmp_path / "car.mtl").write_text("newmtl paint\nTr 0.25\nmap_Kd C:\\art\\paint.png")
    (tmp_path / "paint.png").write_bytes(PNG)
    (piece,) = read_mesh_file(tmp_path / "car.obj").pieces
    assert np.abs(face_normals(piece)).sum() == 7
    assert (piece.material.texture, piece.material.color[3]) == (PNG, 0.75)
    np.testing.assert_allclose(piece.uv, piece.vertices[:, :2] / 3)


@pytest.mark.parametrize("lost_materials", [False, True])
def test_dae_gives_its_unit_names_and_transforms(tmp_path, lost_materials):
    glass = replace(CUBE, name="pane", material=Material("tint", (1, 1, 1, 0.5)))
    content = read_mesh_file(write_dae(tmp_path / "car.dae", [glass], meter=0.0254, lost_materials=lost_materials))
    assert (content.up, content.unit_cm) == ("+z", pytest.approx(2.54))
    (piece,) = content.pieces
    assert (piece.name, piece.material.color[3]) == ("pane", 1.0 if lost_materials else 0.5)
    np.testing.assert_allclose(piece.vertices, CUBE.vertices + np.array([7, 0, 0]))


def test_dae_entities_and_references_to_other_files_are_refused(tmp_path):
    named = replace(CUBE, name="&name;")
    path = write_dae(tmp_path / "car.dae", [named], prologue='<!DOCTYPE COLLADA [<!ENTITY name "door">]>')
    with pytest.raises(InputError, match="XML entities"):
        read_mesh_file(path)
    path.write_text(write_dae(path, [CUBE]).read_text().replace('url="#g0"', 'url="wheel.dae#g0"'))
    with pytest.raises(InputError, match=r"wheel\.dae"):
        read_mesh_file(path)


@pytest.mark.parametrize(
    ("name", "content", "cause"),
    [
        ("car.glb", b"", "empty"),
        ("car.glb", b"glTF\x02\0\0\0\xff\xff\0\0\0\0\0\0", "cut short"),
        ("car.glb", b"version https://git-lfs.github.com/spec/v1\n", "Git LFS pointer"),
        ("car.gltf", b"{}", "'asset' is missing"),
        ("car.stl", bytes(80) + b"\x09\0\0\0" + bytes(70), "cut short"),
        ("car.obj", b"v 0 0 0\nv 1 0 0\n", "no triangles"),
        ("car.obj", b"v 0 0 0\nv 1,5 0 0\n", "line 2"),
        ("car.obj", b"v 0 0 0\nf 1 2 3\n", "vertex 3"),
        ("car.dae", b"<COLLADA", "not a readable DAE"),
        ("car.ply", b"nonsense", "not a readable PLY"),
        ("car.fbx", b"Kaydara", "export it as one of .glb"),
    ],
)
def test_an_unreadable_file_is_refused_with_its_cause(tmp_path, name, content, cause):
    (tmp_path / name).write_bytes(content)
    with pytest.raises(InputError, match=f"{name}.*{cause}"):
        read_mesh_file(tmp_path / name)
