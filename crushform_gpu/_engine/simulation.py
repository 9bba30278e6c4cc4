"""The systems put together, and the step."""

from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from crushform_gpu._arrays import Array, Columns, distinct, marks, row_count, stable_order, take
from crushform_gpu._engine.damage import APPLIED, Damage
from crushform_gpu._engine.device.bodies import Bodies, logged_parties
from crushform_gpu._engine.device.broad_phase import BroadPhase
from crushform_gpu._engine.device.collisions import LOGGED_AT_ONCE, Collisions
from crushform_gpu._engine.device.denting import Denting
from crushform_gpu._engine.device.exchange import Exchange, Phase
from crushform_gpu._engine.device.lattices import Lattices
from crushform_gpu._engine.device.overlaps import may_overlap, refuse_overlaps
from crushform_gpu._engine.device.parts import Parts
from crushform_gpu._engine.device.shards import Shards
from crushform_gpu._engine.growth import Growth
from crushform_gpu._engine.inputs.device_rows import DeviceRows
from crushform_gpu._engine.inputs.journal import Journal
from crushform_gpu._engine.inputs.script import Script
from crushform_gpu._engine.inputs.skipped import AFTER_THE_END, NOT_CLOSING, Skipped
from crushform_gpu._engine.results.device_arrays import DeviceArrays
from crushform_gpu._engine.results.events import Events
from crushform_gpu._engine.results.frames import Frames
from crushform_gpu._engine.results.snapshot import Snapshot
from crushform_gpu._engine.setup.setup import Setup
from crushform_gpu._engine.units.glass import Glass
from crushform_gpu._engine.units.hinges import Hinges
from crushform_gpu._engine.units.trees import Trees
from crushform_gpu._errors import CrushformError
from crushform_gpu._inputs.budget import require_memory
from crushform_gpu._inputs.plan import Plan
from crushform_gpu.kernels import runtime
from crushform_gpu.kernels.motion import advance
from crushform_gpu.kernels.state import State

_SCRIPT_ONLY = {"time", "step", "scene", "vehicle", "line"}  # columns of a scripted hit that are not the hit's own


class Simulation:
    """Some or all of a plan's scenes. Step n does what is stamped n: timers, inputs, its frame, then motion."""

    def __init__(self, plan: Plan, scenes: Array | None = None, backend: str = "auto") -> None:
        self.backend = runtime.start(backend)
        require_memory(plan, plan.scene_count if scenes is None else len(scenes))
        self.setup = setup = Setup(plan, np.arange(plan.scene_count) if scenes is None else scenes)
        spare_bodies = 2 * LOGGED_AT_ONCE * bool(plan.assets.traffic)
        self.state = state = State(setup.constants, len(setup.population.scenes), spare_bodies)
        self.exchange = exchange = Exchange(state)
        self.bodies = Bodies(setup, state, exchange)
        self.lattices = lattices = Lattices(setup, state, exchange)
        self.denting = Denting(setup, state, exchange, lattices)
        self.broad_phase = BroadPhase(setup.constants, state, exchange)
        self.collisions = Collisions(setup, state, exchange, self.denting)
        self.parts, self.shards = Parts(setup, state, exchange, lattices), Shards(setup, state, exchange, lattices)
        self.events = events = Events(setup, state)
        self.glass, self.hinges = Glass(setup, state, events, self.shards), Hinges(setup, state, events, self.parts)
        self.trees = Trees(setup, state, exchange, events)
        units = self.glass, self.hinges, self.trees
        self.damage = Damage(setup, state, exchange, lattices, self.denting, events, self.shards, *units)
        self.script, self.skipped, self.journal = Script(setup, state), Skipped(setup), Journal(setup, state)
        self.snapshot = Snapshot(setup, state, lattices, self.parts, self.shards, self.damage, *units)
        self.device_arrays = DeviceArrays(setup, state, lattices, self.damage.totals)
        self.frames = Frames(setup, state, self.snapshot)
        self._growth = Growth(
            setup, exchange, self.broad_phase, self.collisions, self.damage, self.frames, events.history, self.journal
        )
        self.is_whole = True  # until memory runs out in the middle of a step or a call
        self._is_stirred = False  # something has been done to it since the last step
        if setup.constants.has_neighbours and may_overlap(plan):
            refuse_overlaps(setup, state, self.broad_phase)
        self.begin()

    def begin(self, is_restored: bool = False) -> None:
        """List the vehicles that move and their first pairs, so that the first step is no slower than the rest."""
        self.broad_phase.list_vehicles()
        self.exchange.run(self.broad_phase.if_stale() if self.exchange.counts.awake else [])
        self._is_stirred = is_restored

    @property
    def time(self) -> float:
        return self.setup.seconds(self.state.step)

    def advance(self, until_step: int, each_step: bool = False) -> Iterator[Columns | None]:
        """Make steps up to that one, jumping over those in which nothing would happen, and yield after each.

        Events are yielded many steps' at a time, unless they are wanted after `each_step`.
        """
        state, events = self.state, self.events
        while state.step < until_step:
            if not self._is_busy():
                state.step = self._next_due(until_step)
                if state.step == until_step:
                    if events.are_pending:
                        yield events.flush()
                    return
            inputs = self._admit_step()
            try:
                self._begin_step(*inputs)
                self._move()
            except MemoryError:
                self.is_whole = False
                raise
            state.step += 1
            yield events.flush() if each_step or events.are_many or state.step == until_step else None

    def end(self) -> None:
        """End a run: crashes under way, and inputs and timers of its last moment, count; later ones are reported."""
        self._begin_step(*self._admit_step())
        if self.exchange.counts.open_crashes:
            self.damage.run([self.collisions.open_crashes(cuts_short=True), self.collisions.hits()], has_crashed=True)
        self.catch_up()
        self.events.flush()
        for rows in self.script.never_due():
            self.skipped.add(rows, AFTER_THE_END)

    def catch_up(self) -> None:
        """Fetch what the device has yet to report, as before its counts are read."""
        if self.exchange.is_behind:
            self.damage.run([])

    def _is_busy(self) -> bool:
        counts = self.exchange.counts
        on_device = counts.awake or counts.open_crashes or counts.moving_parts or counts.armed or counts.waiting
        return bool(on_device or self._is_stirred or self.bodies.has_paths)

    def _next_due(self, limit: int) -> int:
        timers = self.hinges, self.damage.auto_repairs, self.shards, self.trees.passings, self.trees.respawns
        dues = [timer.next_due() for timer in (*timers, self.script, self.frames)]
        return min([limit, *(due for due in dues if due is not None)])

    def _require_whole(self) -> None:
        if not self.is_whole:
            raise CrushformError("memory ran out in the middle of a step or a call, so this world cannot go on")

    def _admit_step(self) -> tuple[list[tuple[str, Columns]], bool]:
        """Its scripted inputs, and whether it has a frame. A step that is refused here has changed nothing."""
        self._require_whole()
        due, has_frame = list(self.script.due()), self.frames.next_due() == self.state.step
        self._growth.before_step(due, has_frame)
        return due, has_frame

    def _begin_step(self, due: list[tuple[str, Columns]], has_frame: bool) -> None:
        step = self.state.step
        self.hinges.apply_deferred()
        self.damage.impacts_turn = self.events.next_turn()
        self.shards.report_impacts()
        self.trees.let_vehicles_through()
        if (trunks := self.trees.respawns.pop(step)) is not None:
            self.damage.run([*self.broad_phase.if_stale(), Phase(lambda: self.trees.check_spots(trunks))])
        if (vehicles := self.damage.auto_repairs.pop(step)) is not None:
            self.damage.repair(vehicles)
        for name, rows in due:
            self._play(name, rows)
            self._is_stirred = True
        if has_frame:
            self.frames.record()

    def _move(self) -> None:
        """One list of launches and one wait. Python then answers, and what it launches needs no wait of its own."""
        c, counts, collisions = self.setup.constants, self.exchange.counts, self.collisions
        moves = bool(counts.awake or self.bodies.has_paths or collisions.has_claims)
        phases = self.broad_phase.if_stale() if moves or counts.held or counts.moving_parts else []
        if c.has_neighbours and (moves or counts.open_crashes):
            phases.append(collisions.contacts() if moves else collisions.open_crashes(cuts_short=False))
        if moves:
            phases.append(Phase(lambda: advance(c, self.state)))
        if c.has_neighbours and (moves or counts.open_crashes):
            phases.append(collisions.hits())
            if self.hinges.may_change_at_once:  # a part that a crash loosens swings in the same step
                self.damage.run(phases, has_crashed=True)
                phases = []
        if moves or counts.armed or counts.moving_parts or (self._is_stirred and self.parts.may_swing):
            phases.append(Phase(self._swing_and_lean))
        if moves:
            phases += self.broad_phase.after_motion()
        if phases or self.exchange.is_behind:
            self.damage.run(phases, has_crashed=True)
            self.broad_phase.park_sleepers()
        self.parts.end_step()
        self.bodies.has_paths = self._is_stirred = False
        self.shards.throw()

    def _swing_and_lean(self) -> None:
        self.trees.lean()
        self.parts.swing()

    def _play(self, name: str, rows: Columns) -> None:
        if name == "hits":
            verdicts = self.damage.apply({key: rows[key] for key in rows.keys() - _SCRIPT_ONLY})
            if (is_skipped := verdicts != APPLIED).any():
                self.skipped.add(take(rows, is_skipped), verdicts[is_skipped])
        elif name == "crashes":
            self._play_crashes(take(rows, stable_order(rows["scene"])))
        elif name == "poses":
            self.bodies.show_logged(rows, wakes_parts=True)
        else:
            self._operations()[name]({"body": rows["body"]})

    def _play_crashes(self, crashes: Columns) -> None:
        names = ("body", "position_m", "yaw_deg", "velocity")
        parties = {name: crashes[name].reshape(-1, *crashes[name].shape[2:]) for name in names}
        count = len(parties["body"])
        self.bodies.show_logged(parties | {"present": np.ones(count, bool), "distance_m": np.zeros(count)}, False)
        for first in range(0, row_count(crashes), LOGGED_AT_ONCE):
            own = take(crashes, slice(first, first + LOGGED_AT_ONCE))
            self.collisions.solve_logged(logged_parties(own))
            hits, _ = self.damage.run([self.collisions.hits(is_logged=True)])
            if not (pushes := marks(row_count(own), hits["crash"][:, 0])).all():
                self.skipped.add(take(own, ~pushes), NOT_CLOSING)

    def _operations(self) -> dict[str, Callable[[Columns], Any]]:
        """By the names that a journal stores. Each takes rows with a `body`."""
        return {
            "apply_hits": lambda rows: self.damage.apply(rows) == APPLIED,
            "hit_pane_near": self.damage.hit_panes_near,
            "repair": lambda rows: self.damage.repair(rows["body"]),
            "wash": lambda rows: self.bodies.wash(rows["body"]),
            "drive": self.bodies.drive,
            "set_poses": self.bodies.set_poses,
            "collide": self.collisions.claim,
            "reset": self._reset,
        }

    def submit(self, operation: str, rows: Columns | DeviceRows) -> Any:
        """Journal and do one of the operations."""
        self._require_whole()
        if isinstance(rows, DeviceRows):
            return self._submit_from_device(operation, rows)
        if not row_count(rows):
            return np.zeros(0, bool)
        if operation == "apply_hits":
            self._growth.before_hits(rows["body"])
            self.denting.reserve(min(row_count(rows), self.denting.batch))  # a full GPU fails here, with nothing done
        self.journal.add(operation, rows)
        self._is_stirred = True
        try:
            return self._operations()[operation](rows)
        except MemoryError:
            self.is_whole = False
            raise

    def _submit_from_device(self, operation: str, rows: DeviceRows) -> None:
        self.journal.add(operation, rows._replace(sources=[]))
        self._is_stirred = True
        self.exchange.borrow(rows.sources)
        if operation == "drive":
            self.bodies.control(rows.table, rows.table.rows, rows.given)
        else:
            self.bodies.pose(rows.table, rows.table.rows)

    def _reset(self, rows: Columns) -> None:
        """Every vehicle of some scenes, perhaps with its scene's new `seed`."""
        vehicles = rows["body"]
        scenes = distinct(self.setup.population.local_scene[vehicles])
        self.damage.repair(vehicles, announce=False)
        if "seed" in rows:
            self.setup.plan.seeds = self.setup.plan.with_seeds(self.setup.population.scene[vehicles], rows["seed"])
            self._redraw(scenes)
        self.bodies.start(vehicles)
        self.collisions.forget_claims(vehicles)
        self.trees.reset(scenes)
        self.script.restart(scenes)

    def _redraw(self, local_scenes: Array) -> None:
        """All that a seed decides, but for the vehicles' starts."""
        plan = self.setup.plan
        if has_new_settings := any(draw.form != "sweep" for draw in plan.setting_draws):
            self.setup.redraw_settings()
            for system in (self.bodies, self.glass, self.hinges, self.shards, self.damage):
                system.read_settings()
        if plan.has_random("wall", "tree") or (has_new_settings and plan.tree_count):
            self.bodies.redraw_fixtures(local_scenes)
        if plan.has_random("hit", "repair", "wash"):
            self.script.draw()
