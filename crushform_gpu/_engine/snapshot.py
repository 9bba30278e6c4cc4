"""The state tables as they are now, as coded rows."""

from collections.abc import Iterator

import numpy as np

from crushform_gpu._arrays import Array, Columns
from crushform_gpu._engine.bodies import yaws
from crushform_gpu._engine.glass import Glass
from crushform_gpu._engine.hinges import Hinges
from crushform_gpu._engine.hits import Hits
from crushform_gpu._engine.shards import Shards
from crushform_gpu._engine.stage import Stage
from crushform_gpu._engine.state import marks
from crushform_gpu._engine.trees import Trees
from crushform_gpu._models.layout import Layout
from crushform_gpu._models.model import SIDES
from crushform_gpu._tables.columns import CRUSH_COLUMNS, TABLES, ZONE_COLUMNS, empty, spread, typed
from crushform_gpu._tables.reader import unit_rows
from crushform_gpu._tables.words import CRACK_STYLES, Attachment, Level
from crushform_gpu.kernels.panes import CRACK_WIDTH, MAX_CRACKS
from crushform_gpu.kernels.rows import Body, Mode, Part
from crushform_gpu.kernels.skin import STATIONS, measure_crush

_BODIES_A_BLOCK = 1 << 15
_LATTICE_BYTES_A_BLOCK = 1 << 23


class Snapshot:
    def __init__(self, stage: Stage, hits: Hits, glass: Glass, hinges: Hinges, shards: Shards, trees: Trees) -> None:
        self._stage, self._hits, self._glass = stage, hits, glass
        self._hinges, self._shards, self._trees = hinges, shards, trees
        # Each lattice's max and zones, kept until it changes: a training loop asks for them at every step.
        self._zones = np.zeros((stage.population.count, 1 + len(SIDES), 2), np.float32)
        self._zones_version = np.zeros(stage.population.count, np.int32)

    def are_damaged(self, bodies: Array) -> Array:
        has_glass = self._glass.level.reshape(-1, self._stage.pane_slots)[bodies].any(axis=1)
        return (self._hits.count[bodies] > 0) | has_glass

    def blocks(self, table: str, local_scenes: Array, only: tuple[str, ...] | None = None) -> Iterator[Columns]:
        """A table's rows for these scenes, a bounded block at a time. Of undamaged vehicles only `vehicles` has any."""
        yield empty(table)
        if table == "trees":
            yield self._trees.table(local_scenes)
            return
        bodies = self._stage.population.in_scenes(local_scenes)
        if table != "vehicles":
            bodies = bodies[self.are_damaged(bodies)]
        if table == "shards":
            yield from self._shards.rows(bodies)
            return
        for first in range(0, len(bodies), _BODIES_A_BLOCK):
            block = bodies[first : first + _BODIES_A_BLOCK]
            yield typed(table, self._damage(block, only) if table == "damage" else getattr(self, f"_{table}")(block))

    def lattices(self, bodies: Array) -> Iterator[tuple[Layout, Columns]]:
        """Rows of scene, vehicle, displacement and scratch, layout by layout, a bounded block at a time."""
        stage, kinds = self._stage, self._stage.plan.kinds
        for layout in dict.fromkeys(kind.layout for kind in kinds):
            own = bodies[np.array([kind.layout is layout for kind in kinds])[stage.population.kind[bodies]]]
            count = max(1, _LATTICE_BYTES_A_BLOCK // layout.nodes.size // 4)
            for block in (own[first : first + count] for first in range(0, len(own), count)):
                displacement = stage.lattices.read(block, layout.resolution, range(3))
                scratch = stage.lattices.read(block, layout.resolution, range(3, 4))[..., 0]
                yield layout, self._owners(block) | {"displacement": displacement, "scratch": scratch}

    def _owners(self, bodies: Array) -> Columns:
        return {"scene": self._stage.population.scene[bodies], "vehicle": self._stage.population.vehicle[bodies]}

    def _vehicles(self, bodies: Array) -> Columns:
        stage, pose = self._stage, self._stage.bodies.poses(bodies)
        models = np.array([stage.words["model"].index(kind.model.name) for kind in stage.plan.kinds])
        columns = self._owners(bodies) | {"model": models[stage.population.kind[bodies]]}
        columns |= spread("x_m y_m", pose["position_m"]) | spread("vx vy", pose["velocity"])
        columns |= {"yaw_deg": np.degrees(yaws(pose["heading"])), "yaw_rate_deg_s": np.degrees(pose["spin"])}
        columns |= {
            "dirt": stage.bodies.rows.column(bodies, Body.dirt),
            "present": stage.bodies.mode[bodies] != Mode.ABSENT,
        }
        columns["mass_kg"] = (1 / stage.bodies.rows.column(bodies, Body.inverse_mass).astype(float)).round(2)
        return columns | spread("scale_x scale_y scale_z", stage.bodies.scale(bodies))

    def _panes(self, bodies: Array) -> Columns:
        stage, glass = self._stage, self._glass
        owner, pane, name = unit_rows(stage.population, bodies, "panes", stage.words["unit"])
        rows = bodies[owner] * stage.pane_slots + pane
        cracks = np.zeros(len(rows), np.int16)
        marked = np.flatnonzero(glass.level[rows])
        cracks[marked] = (glass.cracks.read(rows[marked])[:, 3::CRACK_WIDTH] > 0).sum(axis=1)
        readings = stage.read_boxes(bodies, stage.boxes.frames, stage.pane_slots)[owner, pane]
        columns = {"pane": name, "level": glass.level[rows], "cause": glass.cause[rows], "cracks": cracks}
        return self._owners(bodies[owner]) | columns | spread("max_cm mean_cm", readings)

    def _cracks(self, bodies: Array) -> Columns:
        stage = self._stage
        rows = stage.unit_rows(bodies, stage.pane_slots)
        rows = rows[self._glass.level[rows] > 0]
        cracks = self._glass.cracks.read(rows).reshape(-1, MAX_CRACKS, CRACK_WIDTH)
        which, number = np.nonzero(cracks[..., 3])
        (body, pane), kept = np.divmod(rows[which], stage.pane_slots), cracks[which, number]
        style = stage.values.at(
            "glass.crack_style", body, pane, lambda values: CRACK_STYLES.index(values["glass.crack_style"])
        )
        columns = {
            "pane": stage.unit_code("panes", body, pane),
            "crack": number,
            "radius_cm": kept[:, 3],
            "style": style,
        }
        return self._owners(body) | columns | spread("x_cm y_cm z_cm", kept[:, :3] * stage.bodies.scale(body))

    def _parts(self, bodies: Array) -> Columns:
        stage, hinges = self._stage, self._hinges
        owner, part, name = unit_rows(stage.population, bodies, "parts", stage.words["unit"])
        rows = bodies[owner] * stage.part_slots + part
        readings, swing = stage.read_boxes(bodies, stage.boxes.parts, 2 * stage.part_slots), stage.parts.read(rows)
        columns = {key: np.full(len(rows), column.blank, column.dtype) for key, column in TABLES["parts"].items()}
        columns |= self._owners(bodies[owner]) | {
            "part": name,
            "state": hinges.attachment[rows],
            "cause": hinges.cause[rows],
        }
        columns |= {"angle_deg": np.degrees(swing[:, Part.angle]), "mount": swing[:, Part.mount]}
        columns |= spread("max_cm mean_cm", readings[owner, part]) | {
            "pin_cm": readings[owner, stage.part_slots + part, 0]
        }
        for lost in hinges.lost.whereabouts(marks(stage.population.count, bodies)):
            found = (
                {"phase": lost["phase"]}
                | spread("x_m y_m z_m", lost["position_m"])
                | spread("qw qx qy qz", lost["rotation"])
            )
            places = np.searchsorted(rows, lost["row"])
            for key, values in (found | spread("centre_x_cm centre_y_cm centre_z_cm", lost["centre_cm"])).items():
                columns[key][places] = values
        return columns

    def _damage(self, bodies: Array, only: tuple[str, ...] | None) -> Columns:
        stage, hits = self._stage, self._hits
        wanted = set(only or TABLES["damage"])
        side, clock = np.divmod(hits.hardest[bodies], 16)
        columns = {
            key: np.broadcast_to(np.zeros((), column.dtype), len(bodies)) for key, column in TABLES["damage"].items()
        }
        columns |= self._owners(bodies) | {"hits": hits.count[bodies], "max_delta_v": hits.max_delta_v[bodies]}
        columns |= {"side": side, "clock": clock}
        level, attachment = (
            self._glass.level.reshape(-1, stage.pane_slots),
            self._hinges.attachment.reshape(-1, stage.part_slots),
        )
        for key, states, state in (
            ("panes_cracked", level, Level.CRACKED),
            ("panes_broken", level, Level.BROKEN),
            ("parts_swinging", attachment, Attachment.SWINGING),
            ("parts_detached", attachment, Attachment.DETACHED),
        ):
            if key in wanted:
                columns[key] = (states[bodies] == state).sum(axis=1)
        if wanted & {"max_dent_cm", *ZONE_COLUMNS}:
            stale = bodies[self._zones_version[bodies] != stage.version[bodies]]
            self._zones[stale] = stage.read_boxes(stale, stage.boxes.zones, 1 + len(SIDES))
            self._zones_version[stale] = stage.version[stale]
            zones = self._zones[bodies].reshape(len(bodies), -1)
            columns |= {"max_dent_cm": zones[:, 0]} | spread(ZONE_COLUMNS, zones[:, 2:])
        if wanted & set(CRUSH_COLUMNS):
            columns |= spread(CRUSH_COLUMNS, self._crush(bodies, side - 1))
        return columns

    def _crush(self, bodies: Array, side: Array) -> Array:
        """C1 to C6 of each body's side. The roof has no stations, so they are 0 there."""
        stage, crush = self._stage, np.zeros((len(bodies), STATIONS), np.float32)
        upright = np.flatnonzero((side >= 0) & (side < SIDES.index("roof")))
        asked = np.stack([bodies[upright], side[upright]], axis=1).astype(np.int32)
        for page, places, starts in stage.lattices.by_page(bodies[upright]):
            found = np.empty((len(places), STATIONS), np.float32)
            measure_crush(
                page.data,
                starts,
                asked[places],
                found,
                stage.bodies.vehicles.data,
                stage.definitions.rows,
                stage.definitions.profiles,
            )
            crush[upright[places]] = found
        return crush
