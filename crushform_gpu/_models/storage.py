"""A Model inside an HDF5 group, so that a run file stands alone.

    (attributes)   model_format = 1
    description    JSON: the name, mass and heights, and the meshes, materials, panes and parts in order
    vertices       (n, 3) float32, cm: every mesh's, joined
    faces          (m, 3) int32, each counted from its own mesh's first vertex
    uv             (k, 2) float32, for the meshes that have them
    textures/<i>   uint8: a PNG or JPEG file

Names live in the JSON because HDF5 names cannot hold every character. Keys are spelled out here, so that renaming a
field of Model does not change the format.
"""

import json
from typing import Any

import h5py
import numpy as np

from crushform_gpu._arrays import Array
from crushform_gpu._errors import InputError
from crushform_gpu._models.model import Material, Mesh, Model, Mount, Pane, Part

MODEL_FORMAT = 1


def write_model(group: h5py.Group, model: Model) -> None:
    materials = {material: index for index, material in enumerate(dict.fromkeys(m.material for m in model.meshes))}
    textures = list(dict.fromkeys(material.texture for material in materials if material.texture is not None))
    description = {
        "name": model.name,
        "mass_kg": float(model.mass_kg),
        "bumper_height_cm": float(model.bumper_height_cm),
        "sill_height_cm": float(model.sill_height_cm),
        "settings": model.settings,
        "meshes": [
            {
                "name": mesh.name,
                "vertex_count": len(mesh.vertices),
                "face_count": len(mesh.faces),
                "has_uv": mesh.uv is not None,
                "material": materials[mesh.material],
                "tags": mesh.tags,
                "pane": int(mesh.pane),
                "part": int(mesh.part),
            }
            for mesh in model.meshes
        ],
        "materials": [
            {
                "name": material.name,
                "color": [float(channel) for channel in material.color],
                "metallic": float(material.metallic),
                "roughness": float(material.roughness),
                "texture": None if material.texture is None else textures.index(material.texture),
            }
            for material in materials
        ],
        "panes": [
            {"name": pane.name, "glass": pane.glass, "part": int(pane.part), "settings": pane.settings}
            for pane in model.panes
        ],
        "parts": [
            {
                "name": part.name,
                "hinge": _mount_entry(part.hinge),
                "mounts": [_mount_entry(mount) for mount in part.mounts],
                "settings": part.settings,
            }
            for part in model.parts
        ],
    }
    group.attrs["model_format"] = MODEL_FORMAT
    group["description"] = json.dumps(description)
    _write_rows(group, "vertices", [mesh.vertices for mesh in model.meshes], np.empty((0, 3), np.float32), "cm")
    _write_rows(group, "faces", [mesh.faces for mesh in model.meshes], np.empty((0, 3), np.int32), "1")
    uvs = [mesh.uv for mesh in model.meshes if mesh.uv is not None]
    _write_rows(group, "uv", uvs, np.empty((0, 2), np.float32), "1")
    for index, texture in enumerate(textures):
        group.create_dataset(f"textures/{index}", data=np.frombuffer(texture, np.uint8), fletcher32=True)


def read_model(group: h5py.Group) -> Model:
    version = group.attrs.get("model_format")
    if version != MODEL_FORMAT:
        raise InputError(f"{group.file.filename}: {group.name} has model format {version}; only {MODEL_FORMAT} is read")
    description = json.loads(group["description"][()])
    entries = description["meshes"]
    textures = {int(index): texture[()].tobytes() for index, texture in group.get("textures", {}).items()}
    materials = [
        Material(
            entry["name"], tuple(entry["color"]), entry["metallic"], entry["roughness"], textures.get(entry["texture"])
        )
        for entry in description["materials"]
    ]
    vertices = _read_rows(group["vertices"], [entry["vertex_count"] for entry in entries])
    faces = _read_rows(group["faces"], [entry["face_count"] for entry in entries])
    uvs = _read_rows(group["uv"], [entry["vertex_count"] * entry["has_uv"] for entry in entries])
    return Model(
        name=description["name"],
        mass_kg=description["mass_kg"],
        meshes=tuple(
            Mesh(
                name=entry["name"],
                vertices=vertices[index],
                faces=faces[index],
                material=materials[entry["material"]],
                uv=uvs[index] if entry["has_uv"] else None,
                tags=tuple(entry["tags"]),
                pane=entry["pane"],
                part=entry["part"],
            )
            for index, entry in enumerate(entries)
        ),
        panes=tuple(Pane(pane["name"], pane["glass"], pane["part"], pane["settings"]) for pane in description["panes"]),
        parts=tuple(
            Part(part["name"], _mount(part["hinge"]), tuple(map(_mount, part["mounts"])), part["settings"])
            for part in description["parts"]
        ),
        settings=description["settings"],
        bumper_height_cm=description["bumper_height_cm"],
        sill_height_cm=description["sill_height_cm"],
    )


def _mount_entry(mount: Mount) -> dict[str, Any]:
    return {"pin_cm": [*map(float, mount.pin)], "axis": [*map(float, mount.axis)], "open_angle": mount.open_angle}


def _mount(entry: dict[str, Any]) -> Mount:
    return Mount(tuple(entry["pin_cm"]), tuple(entry["axis"]), entry["open_angle"])


def _write_rows(group: h5py.Group, name: str, blocks: list[Array], empty: Array, units: str) -> None:
    rows = np.concatenate([empty, *blocks], dtype=empty.dtype)
    dataset = group.create_dataset(
        name, data=rows, compression="gzip", compression_opts=1, shuffle=True, fletcher32=True
    )
    dataset.attrs["units"] = units


def _read_rows(dataset: h5py.Dataset, counts: list[int]) -> list[Array]:
    return np.split(dataset[()], np.cumsum(counts)[:-1])
