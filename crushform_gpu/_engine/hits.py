"""From hits to dents and to the units' state machines."""

from collections.abc import Iterator

import numpy as np

from crushform_gpu._arrays import Array, Columns, rank_in_run, stable_order, take
from crushform_gpu._engine.glass import Glass
from crushform_gpu._engine.hinges import Hinges
from crushform_gpu._engine.hit_history import HitHistory
from crushform_gpu._engine.stage import Stage
from crushform_gpu._engine.state import Ledger, Stateful, Timers
from crushform_gpu._tables.words import Cause, Event
from crushform_gpu.kernels.aim import aim_hits
from crushform_gpu.kernels.boxes import Crossing
from crushform_gpu.kernels.dent import dent_by_nodes, dent_by_tiles
from crushform_gpu.kernels.dent_plan import Dent
from crushform_gpu.kernels.memory import Scratch, Table
from crushform_gpu.kernels.rows import Hit, HitCode, Outcome, Shape
from crushform_gpu.kernels.runtime import LANES, on_cpu

MOST_HITS_A_LAUNCH = 1 << 17
APPLIED = Outcome.DENTS  # as a verdict; the other outcomes are reasons why not
_LOUDEST_HIT = 20.0  # [m/s] an intensity of 1
# Where a batch's columns go.
_FLOATS = {"point": Hit.point, "direction": Hit.direction, "slide": Hit.slide, "patch": Hit.patch}
_FLOATS |= {"delta_v": Hit.delta_v, "press_cm": Hit.press, "spread_deg": Hit.spread}
_CODES = {"body": HitCode.body, "target": HitCode.target, "random": HitCode.is_random, "kind": HitCode.kind}


def rounds(bodies: Array) -> Iterator[Array | slice]:
    """Split rows so that no body comes twice in a round, bodies ascend, and each body's rows keep their order."""
    if (bodies[1:] > bodies[:-1]).all():
        yield from (slice(first, first + MOST_HITS_A_LAUNCH) for first in range(0, len(bodies), MOST_HITS_A_LAUNCH))
        return
    order = stable_order(bodies)
    rank = rank_in_run(bodies.take(order))
    for rows in np.split(order.take(stable_order(rank)), np.cumsum(np.bincount(rank))[:-1]) if rank.any() else [order]:
        yield from (rows[first : first + MOST_HITS_A_LAUNCH] for first in range(0, len(rows), MOST_HITS_A_LAUNCH))


class Hits(Stateful):
    STATE = (
        "reported",
        "count",
        "max_delta_v",
        "hardest",
        "last_damage",
        "auto_repairs",
        "history",
        "fresh_dents",
        "felt",
    )

    def __init__(self, stage: Stage, glass: Glass, hinges: Hinges) -> None:
        self._stage, self._glass, self._hinges = stage, glass, hinges
        self._dents, self._crossings = Scratch(Dent.WIDTH), Scratch(Crossing.WIDTH)
        count = stage.population.count
        self.reported = Table(count, stage.boxes.judged, np.int32)  # the thresholds that each box has crossed
        self.count = np.zeros(count, np.int32)  # since the last repair, as are the next two
        self.max_delta_v = np.zeros(count, np.float32)
        self.hardest = np.zeros(count, np.int8)  # that hit's side code x 16 + its clock hour
        self.last_damage = np.zeros(count, np.int64)  # a step
        self.auto_repairs = Timers()  # body, the step of the damage
        self.history = HitHistory(stage)
        self.fresh_dents = Ledger()  # bodies whose collision boxes have yet to follow their dents
        self.felt = Ledger()  # body, delta_v of the hits since the caller last asked
        self.keeps_felt = False  # only a caller that asks turns this on
        self._repairs_itself = bool(stage.values.table("world.auto_repair_delay").any())
        self._has_neighbours = stage.bodies.count > len(stage.population.scenes)

    def apply(self, hits: Columns) -> Array:
        """Apply a batch in the order given. Returns each hit's verdict: APPLIED, or the Outcome that says why not.

        It has `body` and any of the keys of _FLOATS and _CODES; a contact's also has crash, other and other_kind.
        """
        verdicts = np.empty(len(hits["body"]), np.int8)
        for rows in rounds(hits["body"]):
            verdicts[rows] = self._apply_round(take(hits, rows))
        return verdicts

    def _apply_round(self, hits: Columns) -> Array:
        stage, body = self._stage, hits["body"]
        floats, codes, closed = self.aim(hits)
        is_applied = codes[HitCode.outcome] == Outcome.DENTS
        denting = np.flatnonzero(is_applied).astype(np.int32)
        crossings = self.dent(floats, codes, denting)
        announced = stage.events.mark()
        if len(on_glass := np.flatnonzero(codes[HitCode.pane] >= 0)):
            struck = {
                "body": body,
                "pane": codes[HitCode.pane],
                "delta_v": floats[Hit.delta_v],
                "kind": codes[HitCode.kind],
            }
            is_applied[on_glass] |= self._glass.judge_hits(
                take(struck, on_glass) | {"point": closed.take(on_glass, axis=1).T}
            )
        is_of_glass = crossings["box"] < stage.boxes.parts
        if is_of_glass.any():
            self._glass.judge_dents(take(crossings, is_of_glass))
        if not is_of_glass.all():
            self._hinges.judge_dents(take(crossings, ~is_of_glass))
        verdicts = np.where(is_applied, APPLIED, codes[HitCode.outcome])
        self.note_damage(body[is_applied])
        if "crash" not in hits and not is_applied.all():  # a crash is recorded however soft
            floats, codes = floats.compress(is_applied, axis=1), codes.compress(is_applied, axis=1)
        self._record(floats, codes, hits, announced)
        return verdicts

    def aim(self, hits: Columns) -> tuple[Array, Array, Array]:
        """The batch as Hit and HitCode rows, aimed; and each point on the closed model, (3, n)."""
        stage, definitions, count = self._stage, self._stage.definitions, len(hits["body"])
        floats, codes = np.zeros((Hit.WIDTH, count), np.float32), np.zeros((HitCode.WIDTH, count), np.int32)
        codes[HitCode.target] = -1
        for table, places in ((floats, _FLOATS), (codes, _CODES)):
            for name in places.keys() & hits.keys():
                column = hits[name].T if hits[name].ndim == 2 else hits[name][None]
                table[places[name] : places[name] + len(column)] = column
        closed = np.empty((3, count), np.float32)
        aim_hits(
            floats, codes, closed, stage.bodies.vehicles.data, stage.bodies.shapes.data, definitions.rows,
            definitions.targets, definitions.triangles, definitions.panes, definitions.maps, stage.parts.data,
            definitions.mounts, stage.part_slots, stage.bodies.rows.data, stage.bodies.codes.data,
        )  # fmt: skip
        return floats, codes, closed

    def dent(self, floats: Array, codes: Array, denting: Array) -> Columns:
        """Dent for the chosen hits. Returns the thresholds that their boxes crossed, by body and box."""
        stage, definitions = self._stage, self._stage.definitions
        bodies = codes[HitCode.body].take(denting)
        stage.lattices.allocate(bodies)
        stage.version[bodies] += 1
        crossings = self._crossings.reserve(len(denting) * stage.boxes.judged)
        shared = (
            floats, codes, self._dents.reserve(len(denting)), stage.bodies.vehicles.data, stage.bodies.shapes.data,
            definitions.rows, definitions.skin, stage.boxes.rows, stage.boxes.nodes, self.reported.data, crossings,
            self._crossings.counter,
        )  # fmt: skip
        for page, places, starts in stage.lattices.by_page(bodies):
            if on_cpu():
                tiles, nodes = page.data.reshape(-1, LANES), definitions.nodes
                dent_by_tiles(
                    page.data,
                    tiles,
                    nodes,
                    nodes.reshape(-1, LANES),
                    starts,
                    denting[places],
                    *shared,
                    stage.boxes.tiles,
                    stage.boxes.ranks,
                )
            else:
                dent_by_nodes(page.data, definitions.nodes, starts, denting[places], *shared)
        if self._has_neighbours:
            self.fresh_dents.append({"body": bodies[stage.values.at("profile.deform_collision", bodies)]})
        found = self._crossings.appended()
        found = found.take(
            stable_order((found[:, Crossing.hit].astype(np.int32) << 9) + found[:, Crossing.box].astype(np.int32)),
            axis=0,
        ).T
        whole = found.astype(np.int32, order="C")
        named = {
            "body": codes[HitCode.body].take(whole[Crossing.hit]),
            "max": found[Crossing.max],
            "mean": found[Crossing.mean],
        }
        return named | {name: whole[getattr(Crossing, name)] for name in ("box", "reached", "deepest")}

    def last_dents(self, count: int) -> Array:
        """The Dent rows of the latest launch, from which the benchmark works out its memory traffic."""
        return self._dents.first(count)

    def _record(self, floats: Array, codes: Array, hits: Columns, announced: int) -> None:
        stage, body, delta_v = self._stage, codes[HitCode.body], floats[Hit.delta_v]
        earlier = self.count.take(body)
        self.count[body] = earlier + 1
        is_impact = codes[HitCode.kind] == 0
        harder = np.flatnonzero(is_impact & ((delta_v > self.max_delta_v.take(body)) | (self.hardest.take(body) == 0)))
        self.max_delta_v[body[harder]] = delta_v[harder]
        self.hardest[body[harder]] = ((codes[HitCode.side] + 1) * 16 + codes[HitCode.clock])[harder]
        tag = stage.tag("vehicle.hit_feedback_tag", body) * stage.values.at("vehicle.impact_feedback", body)
        cause = Cause.HIT if is_impact.all() else np.where(is_impact, Cause.HIT, Cause.POINT_DAMAGE)
        stage.events.emit(
            Event.VEHICLE_HIT, body, 0, cause, delta_v, tag, delta_v / np.float32(_LOUDEST_HIT), before=announced
        )
        stage.tally["hits_applied"] += len(body)
        stage.tally["hits_capped"] += int(np.count_nonzero(codes[HitCode.capped]))
        if self.keeps_felt:
            self.felt.append({"body": body, "delta_v": delta_v * is_impact})
        self.history.add(floats, codes, {name: hits[name] for name in ("crash", "other", "other_kind") if name in hits})

    def note_damage(self, bodies: Array) -> None:
        if self._repairs_itself:
            stage = self._stage
            delay = stage.values.at("world.auto_repair_delay", bodies)
            self.last_damage[bodies] = stage.step
            self.auto_repairs.add(
                stage.step + stage.plan.steps_in(delay[delay > 0]).clip(1), bodies[delay > 0], stage.step
            )

    def due_for_repair(self) -> Array:
        due = self.auto_repairs.pop(self._stage.step)
        if due is None:
            return np.zeros(0, np.int32)
        bodies = due[0].astype(np.int32)
        return np.unique(bodies[self.last_damage[bodies] == due[1]])

    def clear(self, bodies: Array) -> None:
        """Take these bodies' dents away, and forget their hits."""
        stage = self._stage
        dented = bodies[stage.lattices.page[bodies] >= 0]
        stage.lattices.release(dented)
        stage.version[dented] += 1
        stage.bodies.shapes.write(dented, Shape.least, np.zeros((1, 6)))
        self.reported.clear(dented)
        self.count[bodies] = self.max_delta_v[bodies] = self.hardest[bodies] = 0
        self.last_damage[bodies] = -1
        if self._has_neighbours:
            self.fresh_dents.append({"body": dented})
