"""The systems put together, and the step."""

from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from crushform_gpu._arrays import Array, Columns, distinct, row_count, stable_order, take
from crushform_gpu._engine.crashes import Crashes
from crushform_gpu._engine.frames import Frames
from crushform_gpu._engine.glass import Glass
from crushform_gpu._engine.hinges import Hinges
from crushform_gpu._engine.hits import APPLIED, Hits, rounds
from crushform_gpu._engine.journal import Journal
from crushform_gpu._engine.lost_parts import LostParts
from crushform_gpu._engine.motion import Motion
from crushform_gpu._engine.neighbours import Neighbours
from crushform_gpu._engine.posing import Posing
from crushform_gpu._engine.script import Script
from crushform_gpu._engine.shards import Shards
from crushform_gpu._engine.skipped import AFTER_THE_END, NOT_CLOSING, Skipped
from crushform_gpu._engine.snapshot import Snapshot
from crushform_gpu._engine.stage import Stage
from crushform_gpu._engine.state import Stateful, marks
from crushform_gpu._engine.trees import Trees
from crushform_gpu._inputs.plan import Plan
from crushform_gpu._tables.words import Event
from crushform_gpu.kernels import runtime
from crushform_gpu.kernels.contacts import Contact, ContactCode
from crushform_gpu.kernels.rows import Body, Mode

_BRAKING_DELTA_V = 0.5  # [m/s] a driver drives on after a softer knock
_NO_CONTACTS = np.zeros((0, Contact.WIDTH), np.float32), np.zeros((0, ContactCode.WIDTH), np.int32)


class Simulation(Stateful):
    """Some or all of a plan's scenes. Step n does what is stamped n: inputs, timers, its frame, then motion."""

    STATE = (
        "stage",
        "shards",
        "glass",
        "hinges",
        "hits",
        "trees",
        "crashes",
        "posing",
        "script",
        "skipped",
        "journal",
        "frames",
    )

    def __init__(self, plan: Plan, scenes: Array | None = None, backend: str = "auto") -> None:
        self.backend = runtime.start(backend)
        self.stage = stage = Stage(plan, np.arange(plan.scene_count) if scenes is None else scenes)
        self.neighbours = Neighbours(stage)
        self.shards = Shards(stage)
        self.glass = Glass(stage, self.shards)
        self.hinges = Hinges(stage, LostParts(stage, self.neighbours))
        self.hits = Hits(stage, self.glass, self.hinges)
        self.trees = Trees(stage, self.neighbours, self.hinges.lost)
        self.motion = Motion(stage, self.neighbours, self.trees)
        self.crashes = Crashes(stage, self.trees)
        self.posing = Posing(stage)
        self.script = Script(stage)
        self.skipped = Skipped(stage)
        self.journal = Journal(stage)
        self.snapshot = Snapshot(stage, self.hits, self.glass, self.hinges, self.shards, self.trees)
        self.frames = Frames(stage, self.snapshot, self.hinges.lost)
        if not self.neighbours.are_none and _may_overlap(plan):
            self.motion.refuse_overlaps()
        self._derive()

    def _derive(self) -> None:
        self.neighbours.begin()
        self.motion.count_modes()
        if self.motion.awake_count:  # so that the first step is no slower than the others
            self.neighbours.refresh()

    def state(self, prefix: str = "") -> Iterator[tuple[str, Array]]:
        yield from super().state(prefix)
        yield prefix + "hit_kinds", np.frombuffer("\n".join(self.stage.words["hit_kind"]).encode(), np.uint8)

    def restore(self, saved: Any) -> None:
        """All but the lattices, which the caller writes with `stage.lattices.write`."""
        super().restore(saved)
        self.stage.words["hit_kind"] = tuple(saved["hit_kinds"][()].tobytes().decode().split("\n"))
        self._derive()

    def advance(self, until_step: int) -> Iterator[Columns | None]:
        """Make steps up to that one, jumping over those in which nothing would happen. Yields each one's events."""
        stage = self.stage
        while stage.step < until_step:
            if not self._is_busy():
                stage.step = self._next_due(until_step)
                if stage.step == until_step:
                    return
            self._begin_step()
            self._move()
            events = stage.events.flush(stage.time)
            stage.step += 1
            yield events

    def end(self) -> None:
        """End a run: crashes under way, and inputs and timers of its last moment, count; later ones are reported."""
        self._begin_step()
        if hits := self.crashes.cut_short():
            self._crash(hits)
        self.stage.events.flush(self.stage.time)
        for rows in self.script.never_due():
            self.skipped.add(rows, AFTER_THE_END)

    def _is_busy(self) -> bool:
        lost = self.hinges.lost
        return bool(
            self.stage.events.mark()
            or self.motion.awake_count
            or self.posing.has_paths
            or self.crashes.are_pending
            or len(self.hinges.moving)
            or len(self.trees.armed)
            or self.shards.waiting.blocks
            or self.hits.fresh_dents.blocks
            or lost.has_news
        )

    def _next_due(self, limit: int) -> int:
        timers = (
            self.hinges.deferred,
            self.hits.auto_repairs,
            self.shards.impacts,
            self.trees.passings,
            self.trees.respawns,
        )
        dues = [self.script.next_due(), self.frames.next_due(), *(timer.next_due() for timer in timers)]
        return min([limit, *(due for due in dues if due is not None)])

    def _begin_step(self) -> None:
        self.hinges.apply_deferred()
        self.shards.report_impacts()
        self.trees.run_timers()
        if len(due := self.hits.due_for_repair()):
            self.repair({"body": due})
        for name, rows in self.script.due():
            self._play(name, rows)
        self.frames.record_if_due()

    def _move(self) -> None:
        if self.hits.fresh_dents.blocks:
            self.motion.fit_boxes(self._take_fresh_dents())
        has_moved = bool(self.motion.awake_count or self.posing.has_paths)
        contacts = self.motion.solve_contacts() if has_moved else _NO_CONTACTS
        self.posing.excuse_newcomers(contacts[1])
        hits = self.crashes.update(*contacts)
        if has_moved:
            self.posing.has_paths = False
            if len(woke := self.motion.advance()):
                self.hinges.wake(woke)
        if hits:
            self._crash(hits)
            if self.hits.fresh_dents.blocks:
                self.motion.close_up(self._take_fresh_dents())
        self.trees.lean()
        self.hinges.swing()
        self.hinges.lost.let_go(has_moved)
        self.shards.throw_waiting()

    def _take_fresh_dents(self) -> Array:
        self.hinges.lost.has_news = True
        return self.hits.fresh_dents.drain()["body"]

    def _crash(self, hits: Columns) -> None:
        stage, body = self.stage, hits["body"]
        self.hits.apply(hits)
        brakes = (hits["delta_v"] > _BRAKING_DELTA_V) & stage.values.at("vehicle.brakes_after_crash", body)
        stage.bodies.rows.write(body[brakes], Body.throttle, [[0, 1]])

    def _play(self, name: str, rows: Columns) -> None:
        if name == "hits":
            verdicts = self.hits.apply(
                {key: rows[key] for key in rows.keys() - {"time", "step", "scene", "vehicle", "line"}}
            )
            if (is_skipped := verdicts != APPLIED).any():
                self.skipped.add(take(rows, is_skipped), verdicts[is_skipped])
        elif name == "crashes":
            self._play_crashes(take(rows, stable_order(rows["scene"])))
        elif name == "poses":
            self.posing.show_logged(rows)
            self.hinges.wake(distinct(rows["body"]))
        else:
            getattr(self, name)({"body": rows["body"]})

    def _play_crashes(self, crashes: Columns) -> None:
        parties = {
            name: crashes[name].reshape(-1, *crashes[name].shape[2:])
            for name in ("body", "position_m", "yaw_deg", "velocity")
        }
        self.posing.show_logged(
            parties | {"present": np.ones(len(parties["body"]), bool), "distance_m": np.zeros(len(parties["body"]))}
        )
        pushing, contacts = self.posing.solve_logged(crashes)
        if len(pushing):
            self.hits.apply(self.crashes.hits_of(crashes["body"][pushing], contacts[:, Contact.impulse], contacts))
        if len(pushing) < row_count(crashes):
            self.skipped.add(take(crashes, ~marks(row_count(crashes), pushing)), NOT_CLOSING)

    def submit(self, operation: str, rows: Columns) -> Any:
        """Journal and do one of the operations below. Each takes rows with a `body`."""
        if not row_count(rows):
            return np.zeros(0, bool)
        self.journal.add(operation, rows)
        do: Callable[[Columns], Any] = getattr(self, operation)
        return do(rows)

    def apply_hits(self, hits: Columns) -> Array:
        return self.hits.apply(hits) == APPLIED

    def hit_pane_near(self, rows: Columns) -> Array:
        changed = np.zeros(row_count(rows), bool)
        for chosen in rounds(rows["body"]):
            own = take(rows, chosen)
            changed[chosen] = self.glass.hit_near(own["body"], own["point"], own["radius_cm"], own["breaks"])
        self.hits.note_damage(rows["body"][changed])
        return changed

    def repair(self, rows: Columns, announce: bool = True) -> None:
        stage, bodies = self.stage, distinct(rows["body"])
        bodies = bodies[self.snapshot.are_damaged(bodies)]
        if announce:
            stage.events.emit(Event.REPAIRED, bodies)
        stage.epoch[bodies] += 1
        stage.repairs[bodies] += 1
        self.hits.clear(bodies)
        self.glass.restore_panes(bodies, announce)
        self.hinges.reattach(bodies, announce)
        self.shards.remove(bodies)
        if not self.neighbours.are_none:  # their collision boxes grow back
            self.neighbours.enlist(bodies)
            # One that has moved may have come to rest against something, and must make room for itself.
            self._wake(bodies, Body.still)

    def wash(self, rows: Columns) -> None:
        self.stage.bodies.rows.write(rows["body"], Body.dirt, 0)

    def drive(self, rows: Columns) -> None:
        bodies = self.stage.bodies
        for control in rows.keys() - {"body"}:
            bodies.rows.write(rows["body"], getattr(Body, control), rows[control])
        self._wake(rows["body"], Body.throttle)

    def _wake(self, chosen: Array, column: int) -> None:
        """Wake the sleepers among these that have anything in that Body column."""
        bodies = self.stage.bodies
        asleep = chosen[bodies.mode[chosen] == Mode.ASLEEP]
        if len(woken := asleep[bodies.rows.column(asleep, column) != 0]):
            bodies.set_mode(woken, Mode.AWAKE)
            bodies.rows.write(woken, Body.still, 0)
            self._stir(woken)

    def set_poses(self, rows: Columns) -> None:
        self.posing.set_poses(rows)
        self.crashes.forget(rows["body"][~rows["present"]])
        self._stir(rows["body"])

    def reset(self, rows: Columns) -> None:
        """Rows of every body of some scenes."""
        stage, bodies = self.stage, rows["body"]
        scenes = distinct(stage.population.local_scene[bodies])
        self.repair(rows, announce=False)
        stage.repairs[bodies] = 0
        stage.bodies.place_at_start(bodies)
        is_reset = marks(stage.population.count, bodies)
        self.hits.fresh_dents.drop(lambda block: is_reset[block["body"]])  # their boxes are new already
        self.crashes.forget(bodies)
        self.posing.forget(bodies)
        self.trees.reset(scenes)
        self.script.restart(scenes)
        self._stir(bodies)

    def _stir(self, bodies: Array) -> None:
        self.neighbours.enlist(bodies)
        self.motion.count_modes()
        self.hinges.wake(bodies)
        self.hinges.lost.has_news = True


def _may_overlap(plan: Plan) -> bool:
    """One fleet on its own default grid cannot, and so need not compile the contact kernels to find out."""
    driven = [fleet for fleet in plan.scenario.fleet if not fleet.posed]
    if len(driven) != 1 or plan.scenario.wall or plan.scenario.tree:
        return bool(driven)
    return driven[0].spacing_m is not None or any(
        isinstance(v, dict) for v in (*driven[0].position_m, *driven[0].scale)
    )
