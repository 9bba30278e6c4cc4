"""The World: a simulation that a program drives step by step."""

import os
import tempfile
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any, Literal, overload

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from crushform_gpu._arrays import Array, Columns, concatenate, take
from crushform_gpu._engine.inputs import requests
from crushform_gpu._engine.inputs.arguments import Arguments
from crushform_gpu._engine.inputs.requests import BoxDamage
from crushform_gpu._engine.simulation import Simulation
from crushform_gpu._engine.storage import saving
from crushform_gpu._errors import CrushformError, InputError, shown, unknown_name
from crushform_gpu._files import check_output
from crushform_gpu._inputs.checks import checked_plan
from crushform_gpu._inputs.population import Population
from crushform_gpu._inputs.scenario import Scenario
from crushform_gpu._runfile.opening import other_release, verified
from crushform_gpu._runfile.stored_plan import final_plan
from crushform_gpu._tables.columns import HISTORY_TABLES, TABLES, empty
from crushform_gpu._tables.reader import Reader, as_array
from crushform_gpu._tables.words import Event
from crushform_gpu.kernels import runtime

try:
    from pandas.api.internals import create_dataframe_from_blocks
except ImportError:  # it came with pandas 3
    create_dataframe_from_blocks = None

_PLACES = list(np.arange(len(TABLES["events"]))[:, None])
Numbers = ArrayLike | None
MAX_STEPS = (1 << 61) - 1  # in a world's life; the device counts them in two words
_WHOLE_FACE_CM = 1e4  # a press with no size covers any vehicle


class World(Reader):
    """Arguments are keywords, and broadcast as NumPy's do. A `scene` or `vehicle` that is left out means every one."""

    def __init__(self, scenario: Scenario, backend: str = "auto", *, scenes: ArrayLike | None = None) -> None:
        """With `scenes`, only those of the scenario's scenes run, and give what they would among the others."""
        if not isinstance(scenario, Scenario):
            raise InputError(f"a World takes a Scenario, not {shown(scenario)}; load_scenario reads one from a file")
        plan = checked_plan(scenario, backend)
        chosen = np.arange(plan.scene_count) if scenes is None else as_array("scenes", scenes)
        if not (chosen.size and chosen.dtype.kind in "iu" and chosen.min() >= 0 and chosen.max() < plan.scene_count):
            raise InputError(f"scenes must be one or more whole numbers from 0 to {plan.scene_count - 1}")
        self._adopt(Simulation(plan, chosen if scenes is None else np.unique(chosen), backend))

    def _adopt(self, simulation: Simulation) -> None:
        self._open: Simulation | None = simulation
        self._begun_by: dict[str, str] = {}
        simulation.damage.totals.keeps_recent = simulation.damage.history.keeps_last_call = True
        self._handlers: list[tuple[int, Callable[[pd.DataFrame], Any]]] = []
        words = simulation.setup.words
        self._categories = {
            name: (pd.CategoricalDtype(list(words[c.words])), np.int8 if len(words[c.words]) < 127 else np.int16)
            for name, c in TABLES["events"].items()
            if c.words
        }
        self._event_columns = pd.Index(list(TABLES["events"]))
        self._no_events = self._event_frame(empty("events"))

    @property
    def _simulation(self) -> Simulation:
        if self._open is None:
            raise CrushformError("this world is closed")
        runtime.refuse_forked_gpu()
        return self._open

    def close(self) -> None:
        """Free the world's memory, but for at most 128 MiB that the CPU backend keeps for the next world."""
        self._open, self._handlers = None, []

    @property
    def backend(self) -> str:
        return self._simulation.backend

    @property
    def time(self) -> float:
        """[s]"""
        return self._simulation.time

    @property
    def scenario(self) -> Scenario:
        return self._simulation.setup.plan.scenario

    @property
    def counts(self) -> dict[str, int]:
        """What a run's summary reports: vehicles, events by kind, and what was capped, cut or skipped."""
        return saving.counts_of(self._simulation)

    def step(self, count: int = 1) -> pd.DataFrame:
        """Make steps. Returns their events, those of the calls since the last step included, with categorical text."""
        simulation, blocks = self._simulation, []
        left = MAX_STEPS - simulation.state.step
        if not isinstance(count, int | np.integer) or not 0 <= count <= left:
            raise InputError(f"step takes a whole number of steps from 0 to {left:,}, not {shown(count)}")
        for events in simulation.advance(simulation.state.step + int(count), each_step=bool(self._handlers)):
            if events is not None:
                blocks.append(events)
                for kind, handler in tuple(self._handlers):
                    if (is_own := events["kind"] == kind).any():
                        handler(self._event_frame(take(events, is_own)))
        simulation.damage.totals.end_call()
        simulation.damage.history.end_call()
        return self._event_frame(concatenate(blocks)) if blocks else self._no_events.copy()

    def on(self, kind: str, handler: Callable[[pd.DataFrame], Any]) -> None:
        """After each step that has events of this kind, call the handler with their rows."""
        if not isinstance(kind, str) or kind not in Event.words():
            raise unknown_name("event kind", kind, Event.words())
        if not callable(handler):
            raise InputError(f"a handler must be callable, not {shown(handler)}")
        self._handlers.append((Event.words().index(kind), handler))

    def _event_frame(self, events: Columns) -> pd.DataFrame:
        columns: dict[str, Any] = {}
        for name, values in events.items():
            if name in self._categories:
                dtype, code_type = self._categories[name]
                columns[name] = pd.Categorical.from_codes(values.astype(code_type), dtype=dtype, validate=False)
            elif TABLES["events"][name].may_lack:
                columns[name] = pd.arrays.IntegerArray(values.copy(), values < 0)
            else:
                columns[name] = values.copy()
        if create_dataframe_from_blocks is None:
            return pd.DataFrame(columns, copy=False)
        # The constructor's checks take as long as a small world's step.
        blocks = [
            (own[None] if isinstance(own, np.ndarray) else own, place)
            for own, place in zip(columns.values(), _PLACES, strict=True)
        ]
        return create_dataframe_from_blocks(
            blocks, pd.RangeIndex.from_range(range(len(events["time"]))), self._event_columns.view()
        )

    def apply_hits(
        self,
        *,
        delta_v: ArrayLike,
        scene: Numbers = None,
        vehicle: Numbers = None,
        target: Numbers = None,
        x_cm: Numbers = None,
        y_cm: Numbers = None,
        z_cm: Numbers = None,
        x_m: Numbers = None,
        y_m: Numbers = None,
        z_m: Numbers = None,
        dx: Numbers = None,
        dy: Numbers = None,
        dz: Numbers = None,
        kind: ArrayLike = "impact",
        at: ArrayLike = "middle",
        spread_deg: Numbers = None,
        slide_x: Numbers = None,
        slide_y: Numbers = None,
        slide_z: Numbers = None,
        patch_width_cm: Numbers = None,
        patch_height_cm: Numbers = None,
        press_cm: Numbers = None,
    ) -> Array:
        """Apply hits now, in the order given, and say which were applied.

        The keywords are a hit log's columns. With x_m, y_m, z_m the point, direction and slide are in world space.
        """
        return self._hit(self._arguments(locals(), "delta_v", "kind", "at"))

    def press(
        self,
        *,
        depth_cm: ArrayLike,
        scene: Numbers = None,
        vehicle: Numbers = None,
        target: Numbers = None,
        x_cm: Numbers = None,
        y_cm: Numbers = None,
        z_cm: Numbers = None,
        dx: Numbers = None,
        dy: Numbers = None,
        dz: Numbers = None,
        patch_width_cm: ArrayLike = _WHOLE_FACE_CM,
        patch_height_cm: ArrayLike = _WHOLE_FACE_CM,
    ) -> Array:
        """Press a patch, by default the whole face, flat to a depth that no per-hit cap limits."""
        return self._hit(self._arguments(locals() | {"kind": "impact", "at": "middle"}, "depth_cm"))

    def _arguments(self, keywords: dict[str, Any], *required: str, gathers: bool = False) -> Arguments:
        """From a method's `locals()`, taken before it has any of its own."""
        keywords = {name: value for name, value in keywords.items() if name != "self"}
        return Arguments(self._population, keywords, required, gathers and self.backend == "cuda")

    def _hit(self, given: Arguments) -> Array:
        return given.shaped(self._simulation.submit("apply_hits", requests.hit_rows(self._simulation, given)))

    def hit_pane_near(
        self,
        *,
        radius_cm: ArrayLike,
        breaks: ArrayLike = False,
        scene: Numbers = None,
        vehicle: Numbers = None,
        x_cm: Numbers = None,
        y_cm: Numbers = None,
        z_cm: Numbers = None,
        x_m: Numbers = None,
        y_m: Numbers = None,
        z_m: Numbers = None,
    ) -> Array:
        """Crack, or break, the nearest pane within the radius of a point. Says where that changed anything."""
        given = self._arguments(locals(), "radius_cm")
        return given.shaped(self._simulation.submit("hit_pane_near", requests.pane_rows(self._simulation, given)))

    def damage_in_box(
        self, *, min_cm: ArrayLike, max_cm: ArrayLike, scene: Numbers = None, vehicle: Numbers = None
    ) -> BoxDamage:
        """The max and mean displacement of the nodes that rest in a box, whose corners (..., 3) are in body space."""
        corners = {"min_cm": as_array("min_cm", min_cm), "max_cm": as_array("max_cm", max_cm)}
        if any(corner.shape[-1:] != (3,) for corner in corners.values()):
            raise InputError("min_cm and max_cm each take x, y and z")
        axes = {f"{name}[{n}]": corner[..., n] for name, corner in corners.items() for n in range(3)}
        given = self._arguments({"scene": scene, "vehicle": vehicle, **axes})
        return requests.damage_in_boxes(self._simulation, given)

    def repair(self, *, scene: Numbers = None, vehicle: Numbers = None) -> None:
        """Clear dents and scratches, restore glass and parts, and remove shards. Dirt stays."""
        self._simulation.submit("repair", self._arguments(locals()).rows({}))

    def wash(self, *, scene: Numbers = None, vehicle: Numbers = None) -> None:
        """Clear dirt."""
        self._simulation.submit("wash", self._arguments(locals()).rows({}))

    def drive(
        self,
        *,
        scene: Numbers = None,
        vehicle: Numbers = None,
        throttle: Numbers = None,
        brake: Numbers = None,
        steer: Numbers = None,
    ) -> None:
        """Set throttle (-1 to 1), brake (0 to 1) and steer (-1 to 1, left above 0). One left out stays as it is."""
        given = self._arguments(locals(), gathers=True)
        self._simulation.submit("drive", requests.drive_rows(self._simulation, given, vehicle is not None))

    def set_poses(
        self,
        *,
        scene: Numbers = None,
        vehicle: Numbers = None,
        x_m: Numbers = None,
        y_m: Numbers = None,
        yaw_deg: Numbers = None,
        vx: Numbers = None,
        vy: Numbers = None,
        present: ArrayLike = True,
        length_m: Numbers = None,
        width_m: Numbers = None,
        mass_kg: Numbers = None,
    ) -> None:
        """Move vehicles' box centres. The next step finds the crashes of posed ones on the way from their last poses.

        A driven vehicle is simply put there, at rest unless `vx` and `vy` are given.
        """
        given = self._arguments(locals(), "present", gathers=True)
        self._simulation.submit("set_poses", requests.pose_rows(self._simulation, given))

    def collide(self, *, vehicle: ArrayLike, other: ArrayLike, scene: Numbers = None) -> None:
        """Take a simulator's word that these posed vehicles have just collided. The next step makes the hits, once."""
        given = self._arguments(locals(), "vehicle", "other")
        self._simulation.submit("collide", requests.collision_rows(self._simulation, given))

    def reset(self, *, scene: Numbers = None, seed: Numbers = None) -> None:
        """Start these scenes afresh, their scripted inputs too. The clock, the history and the other scenes go on.

        With a `seed`, or one for each, they are drawn as in a scenario with that seed. Without, they are drawn as last.
        """
        rows = requests.reset_rows(self._simulation, self._local_scenes(scene), scene, seed)
        self._simulation.submit("reset", rows)
        self._simulation.damage.totals.forget_recent(rows["body"])

    def table(self, name: str, *, scene: Numbers = None) -> pd.DataFrame:
        """One of the tables as it is now, of every scene or of some. With no history, `hits` is the last call's."""
        return self._table(_name("table", name), None, scene)

    @overload
    def array(self, name: str, *, on_device: Literal[False] = False) -> Array: ...

    @overload
    def array(self, name: str, *, on_device: bool) -> Any: ...

    def array(self, name: str, *, on_device: bool = False) -> Any:
        """(scenes, vehicles): a numeric column of `damage` or `vehicles`, or `step_delta_v`, summed over the last call.

        `on_device` leaves it on a CUDA GPU, as a DLPack and CUDA-array tensor. Other backends give NumPy's.
        """
        name = _name("array", name)
        if on_device and self.backend == "cuda":
            return self._simulation.device_arrays.array(name, lambda: self.array(name))
        return self._simulation.damage.totals.last_call_delta_v() if name == "step_delta_v" else self._array(name, None)

    def displacement(self, *, scene: int = 0, vehicle: int = 0) -> Array:
        """[cm] (nx, ny, nz, 3) how far each node has moved."""
        return self._one_lattice(scene, vehicle, None)[..., :3]

    def scratch(self, *, scene: int = 0, vehicle: int = 0) -> Array:
        """(nx, ny, nz) each node's paint wear, 0 to 1."""
        return self._one_lattice(scene, vehicle, None)[..., 3]

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write a run file that `open_run` reads and `load_world` goes on from. It replaces any file there."""
        check_output(Path(path), force=True)
        saving.save(self._simulation, Path(path), with_state=True, attributes=self._begun_by)

    def __reduce__(self) -> tuple[Callable[[bytes, str], "World"], tuple[bytes, str]]:
        """A pickle or a copy holds what `save` writes."""
        with tempfile.TemporaryDirectory() as folder:
            self.save(path := Path(folder, "world.h5"))
            return _unpickled, (path.read_bytes(), self.backend)

    @property
    def _population(self) -> Population:
        return self._simulation.setup.population

    @property
    def _words(self) -> Mapping[str, tuple[str, ...]]:
        return self._simulation.setup.words

    def _stored(
        self, table: str, time: float | None, scenes: Array | None, only: tuple[str, ...] | None = None
    ) -> Columns:
        simulation = self._simulation
        if table not in HISTORY_TABLES:
            local = np.arange(len(self._population.scenes)) if scenes is None else self._population.local(scenes)
            blocks = simulation.snapshot.blocks(table, local, only)
            return concatenate([{name: block[name] for name in only or block} for block in blocks])
        if table == "events":
            rows = concatenate(simulation.events.blocks())
        else:
            rows = simulation.damage.history.shown() if table == "hits" else simulation.skipped.rows()
        return rows if scenes is None else take(rows, np.isin(rows["scene"], scenes))

    def _lattice(self, body: int, time: float | None) -> Array:
        layout = self._simulation.setup.plan.kinds[self._population.kind[body]].layout
        return self._simulation.lattices.read(np.array([body]), layout.resolution)[0]


def _name(what: str, name: object) -> str:
    if not isinstance(name, str):
        raise InputError(f"{what} takes one name, not {shown(name)}")
    return name


def load_world(path: str | os.PathLike[str], backend: str = "auto") -> World:
    """The world that `World.save` wrote, exactly as it was. Handlers are not saved."""
    with verified(Path(path)) as file:
        simulation = saving.restore(file, final_plan(file), backend)
        begun_by = other_release(file.attrs)
    world = World.__new__(World)
    world._adopt(simulation)
    world._begun_by = begun_by
    return world


def _unpickled(saved: bytes, backend: str) -> World:
    """Pickles name this function, so it stays where it is."""
    with tempfile.TemporaryDirectory() as folder:
        (path := Path(folder, "world.h5")).write_bytes(saved)
        return load_world(path, runtime.start_like(backend))
