"""What a vehicle model is. Everything is in body space: cm, x forward, y left, z up, origin on the ground."""

from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, TypeAlias

import numpy as np

from crushform_gpu._arrays import Array

Vector: TypeAlias = tuple[float, float, float]

SIDES = ("front", "rear", "left", "right", "roof")
NO_UNIT = -1
WHEEL_TAG = "wheel"


@dataclass(frozen=True)
class Material:
    name: str = ""
    color: tuple[float, float, float, float] = (0.6, 0.6, 0.6, 1.0)  # linear RGBA, 0 to 1, as in glTF
    metallic: float = 0.0
    roughness: float = 0.6
    texture: bytes | None = None  # the base colour image, PNG or JPEG


@dataclass(frozen=True, eq=False)
class Mesh:
    """One named piece with one material."""

    name: str
    vertices: Array  # [cm] (n, 3) float32
    faces: Array  # (m, 3) int32
    material: Material = Material()
    uv: Array | None = None  # (n, 2) float32, with trimesh's origin: bottom left
    tags: tuple[str, ...] = ()
    pane: int = NO_UNIT  # index into Model.panes
    part: int = NO_UNIT  # index into Model.parts of the part that it moves with; a door's window has both


@dataclass(frozen=True)
class Pane:
    name: str
    glass: str = "tempered"  # a shipped preset, or the absolute path of a preset file
    part: int = NO_UNIT  # the part that carries it
    settings: dict[str, Any] = field(default_factory=dict)  # as written: {"glass": {"crush_link_box": ...}}


@dataclass(frozen=True)
class Mount:
    """A pin to swing on. Turning about `axis` by the right-hand rule opens the part."""

    pin: Vector  # [cm]
    axis: Vector  # unit length
    open_angle: float | None = None  # [degrees] None: the part's hinge.open_angle


@dataclass(frozen=True)
class Part:
    name: str
    hinge: Mount
    mounts: tuple[Mount, ...] = ()
    settings: dict[str, Any] = field(default_factory=dict)  # as written: {"hinge": {"part_mass": 22}}


@dataclass(frozen=True, eq=False)
class Model:
    name: str
    mass_kg: float
    meshes: tuple[Mesh, ...]
    panes: tuple[Pane, ...] = ()  # sorted by name
    parts: tuple[Part, ...] = ()  # sorted by name
    settings: dict[str, Any] = field(default_factory=dict)  # the model file's [settings], as written
    bumper_height_cm: float = 50.0  # where the ends' crush is measured
    sill_height_cm: float = 35.0  # where the sides' crush is measured

    @cached_property
    def bounds_cm(self) -> Array:
        """(2, 3): the least and the greatest corner of the body's box."""
        corners = np.array([(mesh.vertices.min(axis=0), mesh.vertices.max(axis=0)) for mesh in self.meshes], float)
        return np.array([corners[:, 0].min(axis=0), corners[:, 1].max(axis=0)])

    @property
    def size_cm(self) -> Array:
        """(3,): length, width, height."""
        return self.bounds_cm[1] - self.bounds_cm[0]
