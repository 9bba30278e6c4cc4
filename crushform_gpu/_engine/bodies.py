"""Where vehicles, walls and trunks are. The host speaks float64 metres; the device keeps a cell and an offset."""

import numpy as np

from crushform_gpu._arrays import Array, Columns
from crushform_gpu._engine.state import Stateful
from crushform_gpu._engine.values import Values
from crushform_gpu._inputs.population import DRIVEN, Population
from crushform_gpu.kernels.memory import Table
from crushform_gpu.kernels.rows import CELL_M, Body, BodyCode, Mode, Shape, Vehicle

WALL_THICKNESS_M = 0.002  # contacts are swept, so a wall can be the line that the scenario gives
_CHUNK = 1 << 16  # bodies placed at a time, which bounds the temporaries


class Bodies(Stateful):
    """Rows: every vehicle, then each scene's walls and trees."""

    STATE = ("rows", "codes", "vehicles", "shapes", "mode")

    def __init__(self, population: Population, values: Values) -> None:
        self._population, self._values = population, values
        plan = population.plan
        self.wall_count = len(plan.scenario.wall)
        self.fixture_count = self.wall_count + plan.tree_count  # in each scene
        self.count = population.count + len(population.scenes) * self.fixture_count
        self.rows = Table(self.count, Body.WIDTH)
        self.codes = Table(self.count, BodyCode.WIDTH, np.int32)
        self.vehicles = Table(population.count, Vehicle.WIDTH, np.int32)
        self.shapes = Table(population.count, Shape.WIDTH)
        self.mode = np.zeros(population.count, np.int8)  # the host's copy, for vehicles
        self.role = np.zeros(population.count, np.int8)
        self.box_cm = np.array([kind.model.bounds_cm for kind in plan.kinds])
        self.place_at_start(np.arange(population.count, dtype=np.int32))
        self._place_walls()

    def place_at_start(self, bodies: Array) -> None:
        for first in range(0, len(bodies), _CHUNK):
            self._place_at_start(bodies[first : first + _CHUNK])

    def _place_at_start(self, bodies: Array) -> None:
        population, start = self._population, self._population.start(bodies)
        rows, codes = rows_at(start["position_m"], start["yaw_deg"])
        rows[:, Body.velocity : Body.velocity + 2] = rows[:, Body.heading : Body.heading + 2] * start["speed"][:, None]
        rows[:, Body.throttle : Body.steer + 1] = start["controls"]
        rows[:, Body.half : Body.inverse_inertia + 1] = self.build(bodies, start["scale"], start["mass_kg"])
        is_astir = (start["speed"] != 0) | (start["controls"][:, 0] != 0)
        self.role[bodies] = start["role"]
        self.mode[bodies] = np.where(start["role"] == DRIVEN, np.where(is_astir, Mode.AWAKE, Mode.ASLEEP), Mode.ABSENT)
        definition = self._values.definition[bodies]
        codes[:, BodyCode.mode : BodyCode.definition + 1] = np.stack(
            [self.mode[bodies], population.local_scene[bodies], definition], 1
        )
        self.rows.write(bodies, 0, rows)
        self.codes.write(bodies, 0, codes[:, : BodyCode.is_listed])
        counts = np.zeros_like(definition)
        self.vehicles.write(
            bodies, 0, np.stack([definition, population.keys(bodies).view(np.int32), counts, counts], 1)
        )
        self.shapes.write(bodies, 0, np.pad(start["scale"], ((0, 0), (0, Shape.WIDTH - 3))))

    def build(self, bodies: Array, scale: Array, logged_mass: Array | float = np.nan) -> Array:
        """The columns from Body.half to Body.inverse_inertia of whole vehicles at a scale."""
        kind = self._population.kind[bodies]
        half = self.box_cm[kind, 1, :2] * scale[:, :2] / 100
        mass = np.array([kind.model.mass_kg for kind in self._population.plan.kinds])[kind] * scale.prod(axis=1)
        stated = self._values.at("vehicle.mass_kg", bodies)
        mass = np.where(np.isnan(logged_mass), np.where(stated > 0, stated, mass), logged_mass)
        return np.column_stack([half, np.zeros_like(half), 1 / mass, 3 / (mass * (half**2).sum(axis=1))])

    def _place_walls(self) -> None:
        if not self.wall_count:
            return
        ends = np.array([(wall.from_m, wall.to_m) for wall in self._population.plan.scenario.wall])
        along = ends[:, 1] - ends[:, 0]
        rows, codes = rows_at(ends.mean(axis=1), np.degrees(np.arctan2(along[:, 1], along[:, 0])))
        rows[:, Body.half], rows[:, Body.half + 1] = np.hypot(*along.T) / 2, WALL_THICKNESS_M / 2
        codes[:, BodyCode.mode] = Mode.WALL
        scene, wall = np.divmod(np.arange(len(self._population.scenes) * self.wall_count), self.wall_count)
        placed = codes[wall]
        placed[:, BodyCode.scene] = scene
        self.rows.write(self.fixture(scene, wall), 0, rows[wall])
        self.codes.write(self.fixture(scene, wall), 0, placed)

    def fixture(self, local_scene: Array, number: Array) -> Array:
        """The row of a scene's wall, or of its tree counted after the walls."""
        return (self._population.count + local_scene * self.fixture_count + number).astype(np.int32)

    def set_mode(self, bodies: Array, mode: Mode) -> None:
        self.mode[bodies] = mode
        self.codes.write(bodies, BodyCode.mode, mode)

    def put(self, bodies: Array, position_m: Array, yaw_deg: Array) -> None:
        rows, codes = rows_at(position_m, yaw_deg)
        self.rows.write(bodies, Body.offset, rows[:, : Body.velocity])
        self.codes.write(bodies, BodyCode.cell, codes[:, :2])

    def scale(self, bodies: Array) -> Array:
        return self.shapes.read(bodies, Shape.scale, 3)

    def poses(self, bodies: Array, swept: bool = True) -> Columns:
        """position_m, heading, velocity and spin [radians/s]. Unless `swept`, as before a posed move."""
        rows = self.rows.read(bodies)
        position = self.codes.read(bodies, BodyCode.cell, 2) * CELL_M + rows[:, Body.offset : Body.offset + 2]
        heading = rows[:, Body.heading : Body.heading + 2]
        path = rows[:, Body.path : Body.path + 3]
        if swept and path.any():
            position, heading = position + path[:, :2], turned(heading, headings(path[:, 2]))
        velocity = rows[:, Body.velocity : Body.velocity + 2]
        return {"position_m": position, "heading": heading, "velocity": velocity, "spin": rows[:, Body.spin]}


def rows_at(position_m: Array, yaw_deg: Array) -> tuple[Array, Array]:
    """Empty Body and BodyCode rows at these poses."""
    rows, codes = np.zeros((len(yaw_deg), Body.WIDTH), np.float32), np.zeros((len(yaw_deg), BodyCode.WIDTH), np.int32)
    codes[:, BodyCode.cell : BodyCode.cell + 2], rows[:, Body.offset : Body.offset + 2] = np.divmod(position_m, CELL_M)
    rows[:, Body.heading : Body.heading + 2] = headings(np.radians(yaw_deg)).round(12)
    return rows, codes


def headings(yaw: Array) -> Array:
    return np.stack([np.cos(yaw), np.sin(yaw)], axis=-1)


def yaws(heading: Array) -> Array:
    """[radians]"""
    return np.arctan2(heading[..., 1], heading[..., 0], dtype=float)


def turned(vectors: Array, heading: Array) -> Array:
    """From body axes to the world's. A third component stays as it is."""
    x, y, cosine, sine = vectors[..., 0], vectors[..., 1], heading[..., 0], heading[..., 1]
    level = np.stack([cosine * x - sine * y, sine * x + cosine * y], axis=-1)
    return level if vectors.shape[-1] == 2 else np.concatenate([level, vectors[..., 2:]], axis=-1)


def unturned(vectors: Array, heading: Array) -> Array:
    return turned(vectors, heading * np.array([1, -1], heading.dtype))
