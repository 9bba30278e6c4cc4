"""A tree and a lamp pole, each 6 m tall with its foot at the origin. In cm, z up."""

import numpy as np
import trimesh

from crushform_gpu._models.model import Material
from crushform_gpu.meshes.gltf import Piece
from crushform_gpu.meshes.sheet import Sheet
from crushform_gpu.meshes.solids import block, tube

HEIGHT_CM = 600.0
BARK = Material("bark", (0.12, 0.07, 0.035, 1.0), 0.0, 0.95)
LEAVES = Material("leaves", (0.06, 0.2, 0.035, 1.0), 0.0, 0.9)
STEEL = Material("steel", (0.36, 0.38, 0.4, 1.0), 0.6, 0.45)
LAMP = Material("lamp", (0.9, 0.88, 0.75, 1.0), 0.0, 0.3)
FOLIAGE = (  # x, y, z, radius
    (0, 0, 490, 110),
    (85, 20, 410, 95),
    (-70, 60, 420, 90),
    (-40, -80, 400, 95),
    (20, 90, 360, 75),
    (55, -65, 350, 75),
    (-90, -5, 345, 70),
)


def _upright(radius_by_height: dict[float, float]) -> Sheet:
    return tube(np.array([(0, 0, z) for z in radius_by_height], float), list(radius_by_height.values()), 16)


def tree() -> list[Piece]:
    ball = trimesh.creation.icosphere(subdivisions=2)
    clumps = []
    for index, (*centre, radius) in enumerate(FOLIAGE):
        lumps = 1 + 0.1 * np.sin(7 * ball.vertices + 2 * index + np.roll(5 * ball.vertices, 1, axis=1)).mean(axis=1)
        clumps.append(Sheet(np.array(ball.vertices * radius * lumps[:, None] + centre), np.array(ball.faces)))
    crown = Sheet.joined(clumps)
    crown = crown.moved((0, 0, HEIGHT_CM - crown.vertices[:, 2].max()))
    return [Piece("trunk", _upright({0: 20, 150: 20, 300: 16, 480: 8}), BARK), Piece("crown", crown, LEAVES)]


def pole() -> list[Piece]:
    angle = np.radians(np.linspace(0, 80, 7))
    bend = np.stack([50 * (1 - np.cos(angle)), 0 * angle, 530 + 50 * np.sin(angle)], axis=1)
    arm = tube(np.concatenate([bend, [(115, 0, 592)]]), np.linspace(5.5, 3.5, len(bend) + 1), 10)
    housing = block((105, 170), (-14, 14), (587, HEIGHT_CM), step=70, rounding=5)
    return [
        Piece("trunk", _upright({0: 10, 120: 10, 135: 8.5, 535: 6}), STEEL),
        Piece("arm", Sheet.joined([arm, housing]), STEEL),
        Piece("lamp", block((120, 164), (-10, 10), (582, 590), step=70, rounding=3), LAMP),
    ]
