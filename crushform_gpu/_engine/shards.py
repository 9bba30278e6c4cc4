"""Which broken panes throw shards, when and how many; and where those shards are at a time."""

from collections.abc import Iterator

import numpy as np

from crushform_gpu._arrays import Array, Columns, concatenate, ranges, rank_in_run, row_count, stable_order, take
from crushform_gpu._engine.bodies import turned
from crushform_gpu._engine.observers import observe
from crushform_gpu._engine.shard_definitions import ShardDefinitions
from crushform_gpu._engine.stage import Stage
from crushform_gpu._engine.state import Ledger, Stateful, Timers, marks
from crushform_gpu._hashing import mix
from crushform_gpu._tables.columns import spread, typed
from crushform_gpu._tables.words import Event
from crushform_gpu.kernels.flight import GONE, Flight, Ground, Pose, settle
from crushform_gpu.kernels.hashing import SHARDS
from crushform_gpu.kernels.memory import Table
from crushform_gpu.kernels.rows import Pane
from crushform_gpu.kernels.runtime import on_cpu
from crushform_gpu.kernels.shards import Burst, BurstCode, foresee_impacts, spawn_shards

_BLOCK_SHARDS = 1 << 19  # thrown or evaluated in one launch
_GPU_THREADS_PER_BURST = 4
_FIRST_REPORTS = 8  # room for a burst's impacts; one that fills it is foreseen again with more
_LOUDEST_IMPACT = 6.0  # [m/s] an intensity of 1


class Shards(Stateful):
    """A burst is one pane's shards. Bursts are kept oldest first, and a block of flights goes with its last burst."""

    STATE = ("waiting", "bursts", "flights", "impacts", "burst_count")

    def __init__(self, stage: Stage) -> None:
        self._stage = stage
        self._definitions = ShardDefinitions(stage)
        self._is_on = not stage.plan.values["world.judge_only"]
        self.waiting = Ledger()  # body, pane, point, since (a step)
        self.bursts: Columns = {}  # number, body, pane, origin_m, block, first, count, start and end (steps)
        self.flights: dict[str, Array] = {}  # by the number of the block's first burst
        self.impacts = Timers()  # burst number, speed
        self.burst_count = 0

    def queue(self, bodies: Array, panes: Array, points: Array) -> None:
        if self._is_on:
            since = np.full(len(bodies), self._stage.step)
            self.waiting.append({"body": bodies, "pane": panes, "point": points.astype(np.float32), "since": since})

    def throw_waiting(self) -> None:
        """At the end of a step: start the panes whose turn it is."""
        if not self.waiting.blocks:
            return
        stage, queue = self._stage, self.waiting.drain()
        queue = take(
            queue,
            np.lexsort((queue["pane"], queue["body"], queue["since"], stage.population.local_scene[queue["body"]])),
        )
        queue["count"], queue["tiles"] = self._counts(queue)
        queue = take(queue, queue["count"] > 0)
        scene = stage.population.local_scene[queue["body"]]
        limit = stage.values.in_scenes("shards.shard_systems_per_frame", scene)
        must_wait = (limit > 0) & (rank_in_run(scene) >= limit)
        stage.tally["panes_kept_waiting"] += int((must_wait & (queue["since"] == stage.step)).sum())
        self.waiting.append(take({name: queue[name] for name in ("body", "pane", "point", "since")}, must_wait))
        new = self._within_cap(take(queue, ~must_wait))
        edges = np.flatnonzero(np.diff(np.cumsum(new["count"]) // _BLOCK_SHARDS)) + 1
        for rows in np.split(np.arange(row_count(new)), edges):
            if len(rows):
                self._throw(take(new, rows))

    def _counts(self, queue: Columns) -> tuple[Array, Array]:
        stage, body, pane = self._stage, queue["body"], queue["pane"]
        tiles = np.minimum(
            stage.of_kind(self._definitions.tiles[1], body, pane)[:, 1],
            stage.values.at("glass.max_shard_tiles", body, pane),
        )
        whole = (
            tiles
            * stage.values.at("glass.shards_per_tile", body, pane)
            * (stage.of_kind(self._definitions.mesh_count, body, pane) > 0)
        )
        count = np.floor(whole * stage.values.at("shards.shard_scale", body) + 0.5).astype(np.int32)
        if stage.plan.scenario.observer:
            box, pose = stage.of_kind(stage.definitions.pane_rows, body, pane), stage.bodies.poses(body)
            middle = (
                (box[:, Pane.low : Pane.low + 2] + box[:, Pane.high : Pane.high + 2])
                / 200
                * stage.bodies.scale(body)[:, :2]
            )
            distance, _ = observe(
                stage, stage.population.local_scene[body], pose["position_m"] + turned(middle, pose["heading"])
            )
            is_far = distance * 100 > stage.values.at("shards.debris_max_spawn_distance_cm", body)
            is_far &= np.isfinite(distance) & (count > 0)  # a scene whose observers are all absent has none
            stage.tally["panes_too_far"] += int(is_far.sum())
            count[is_far] = 0
        return count, tiles.astype(np.int32)

    def _within_cap(self, new: Columns) -> Columns:
        """Cut what exceeds a scene's cap, and release its oldest bursts to make room."""
        stage = self._stage
        cap = stage.values.at("shards.max_live_shards", new["body"]).astype(np.int64)
        if not cap.any():
            return new
        cut = np.where(cap > 0, np.maximum(new["count"] - cap, 0), 0)
        new["count"] = (new["count"] - cut).astype(np.int32)
        body, count, old = new["body"], new["count"], np.zeros(0, int)
        if self.bursts:
            is_throwing = marks(len(stage.population.scenes), stage.population.local_scene[body])
            old = np.flatnonzero(
                is_throwing[stage.population.local_scene[self.bursts["body"]]] & (self.bursts["end"] > stage.step + 1)
            )
            body, count = np.r_[self.bursts["body"][old], body], np.r_[self.bursts["count"][old], count]
        order = stable_order(stage.population.local_scene[body])[::-1]  # each scene's newest first
        running = np.cumsum(count[order])
        first = np.arange(len(order)) - rank_in_run(stage.population.local_scene[body[order]])
        limit = stage.values.at("shards.max_live_shards", body[order])
        is_released = np.zeros(len(order), bool)
        is_released[order] = (limit > 0) & (running - (running - count[order])[first] > limit)
        stage.tally["shards_cut"] += int(cut.sum() + count[is_released].sum())
        if len(old):
            self.bursts["end"][old[is_released[: len(old)]]] = stage.step + 1
        return take(new, ~is_released[len(old) :])

    def _throw(self, new: Columns) -> None:
        stage, body, pane, count = self._stage, new["body"], new["pane"], new["count"]
        shapes, definitions, pose = self._definitions, stage.definitions, stage.bodies.poses(body)
        ground, start = shapes.ground(body, pane), stage.step + 1

        def glass(key: str) -> Array:
            return stage.values.at(f"glass.{key}", body, pane)

        is_slab = stage.values.at("glass.is slab", body, pane, lambda values: values["glass.shard_shape"] == "slabs")
        bursts = np.column_stack([
            new["point"], pose["heading"], pose["velocity"], pose["spin"], glass("shard_tile_cm"),
            glass("shard_min_size_cm"), glass("shard_max_size_cm"), glass("shard_thickness_cm") * is_slab,
            shapes.motion("throw_speed", body, pane), np.radians(shapes.motion("spin_deg_s", body, pane)),
            ground[:, [Ground.collision_delay_seconds, Ground.bounce, Ground.friction, Ground.lifetime_seconds]],
            stage.values.at("shards.debris_min_impulse_per_kg", body) / 100,
            stage.plan.steps_in(stage.values.at("shards.debris_impact_cooldown_seconds", body)),
        ]).astype(np.float32, order="C")  # fmt: skip
        key = mix(mix(mix(stage.population.keys(body), SHARDS), pane), stage.repairs[body]).view(np.int32)
        first = np.cumsum(count) - count
        codes = np.column_stack([
            body, pane, key, stage.of_kind(shapes.tiles[1], body, pane), new["tiles"], first, count,
            stage.of_kind(shapes.mesh_count, body, pane),
        ]).astype(np.int32, order="C")  # fmt: skip
        assert bursts.shape[1] == Burst.WIDTH and codes.shape[1] == BurstCode.WIDTH
        flights = Table(int(count.sum()), Flight.WIDTH)
        for page, places, starts in stage.lattices.by_page(body, undented=True):
            spawn_shards(
                page.data, starts, bursts[places], codes[places], flights.data, stage.bodies.vehicles.data,
                stage.bodies.shapes.data, definitions.rows, definitions.panes, definitions.maps, shapes.tiles[0],
                stage.parts.data, definitions.mounts, stage.part_slots, 1 if on_cpu() else _GPU_THREADS_PER_BURST,
            )  # fmt: skip
        last_rest = self._foresee(bursts, codes, flights, start)
        life = np.minimum(
            last_rest + ground[:, Ground.rest_seconds] + ground[:, Ground.sink_seconds],
            ground[:, Ground.lifetime_seconds],
        )
        thrown = {
            "number": self.burst_count + np.arange(len(body)),
            "body": body,
            "pane": pane,
            "origin_m": pose["position_m"],
        }
        thrown |= {"block": np.full(len(body), self.burst_count), "first": first, "count": count}
        thrown |= {"start": np.full(len(body), start), "end": start + stage.plan.steps_in(life)}
        self._forget_ended()
        self.flights[str(self.burst_count)] = flights.to_numpy()
        self.burst_count += len(body)
        stage.tally["shards_thrown"] += int(count.sum())
        self.bursts.update(concatenate([self.bursts, thrown]) if self.bursts else thrown)

    def _foresee(self, bursts: Array, codes: Array, flights: Table, start: int) -> Array:
        """Set timers for the impacts that new bursts will report. Returns when each one's last shard rests [s]."""
        last_rest, rows, room = np.empty(len(bursts), np.float32), np.arange(len(bursts)), _FIRST_REPORTS
        while len(rows):
            rests, reports = np.empty(len(rows), np.float32), np.empty((len(rows), room, 2), np.float32)
            foresee_impacts(bursts[rows], codes[rows], flights.data, rests, reports, self._stage.plan.step_seconds)
            last_rest[rows], is_full = rests, reports[:, -1, 0] >= 0
            which, report = np.nonzero((reports[..., 0] >= 0) & ~is_full[:, None])
            step, speed = reports[which, report].T
            self.impacts.add(start + step.astype(np.int64), self.burst_count + rows[which], speed)
            rows, room = rows[is_full], room * 8
        return last_rest

    def _forget_ended(self) -> None:
        if self.bursts and (is_over := self.bursts["end"] <= self._stage.step).any():
            self.bursts.update(take(self.bursts, ~is_over))
            for block in set(self.flights) - set(map(str, np.unique(self.bursts["block"]))):
                del self.flights[block]

    def report_impacts(self) -> None:
        stage, due = self._stage, self.impacts.pop(self._stage.step)
        if self.flights and self.bursts["end"][-1] <= stage.step:  # nothing may be thrown again to clear them out
            self._forget_ended()
        if due is None or not row_count(self.bursts):
            return
        rows = np.searchsorted(self.bursts["number"], due[0]).clip(0, row_count(self.bursts) - 1)
        is_alive = (self.bursts["number"][rows] == due[0]) & (self.bursts["end"][rows] > stage.step)
        body, pane, speed = self.bursts["body"][rows[is_alive]], self.bursts["pane"][rows[is_alive]], due[1][is_alive]
        tag = stage.tag("glass.shard_feedback_tag", body, pane)
        stage.events.emit(
            Event.SHARD_IMPACT, body, stage.unit_code("panes", body, pane), 0, speed, tag, speed / _LOUDEST_IMPACT
        )

    def state(self, prefix: str = "") -> Iterator[tuple[str, Array]]:
        self._forget_ended()
        yield from super().state(prefix)

    def remove(self, bodies: Array) -> None:
        is_chosen = marks(self._stage.population.count, bodies)
        self.waiting.drop(lambda block: is_chosen[block["body"]])
        if self.bursts:
            self.bursts["end"][is_chosen[self.bursts["body"]]] = 0
            self._forget_ended()

    def rows(self, bodies: Array) -> Iterator[Columns]:
        """The `shards` table of these bodies, in blocks."""
        if not self.bursts:
            return
        stage = self._stage
        live = take(
            self.bursts, marks(stage.population.count, bodies)[self.bursts["body"]] & (self.bursts["end"] > stage.step)
        )
        live = take(live, stable_order(live["body"] * stage.pane_slots + live["pane"]))
        edges = np.flatnonzero(np.diff(np.cumsum(live["count"]) // _BLOCK_SHARDS)) + 1
        for rows in np.split(np.arange(row_count(live)), edges):
            if len(rows):
                yield self._evaluate(take(live, rows))

    def _evaluate(self, bursts: Columns) -> Columns:
        stage, body, pane, count = self._stage, bursts["body"], bursts["pane"], bursts["count"]
        flights, places = np.empty((count.sum(), Flight.WIDTH), np.float32), np.cumsum(count) - count
        for block in np.unique(bursts["block"]):
            own = np.flatnonzero(bursts["block"] == block)
            flights[ranges(places[own], count[own])] = self.flights[str(block)].take(
                ranges(bursts["first"][own], count[own]), axis=0
            )
        burst = np.repeat(np.arange(len(body)), count)
        ages = ((stage.step - bursts["start"]) * stage.plan.step_seconds).astype(np.float32)
        poses = np.empty((len(flights), Pose.WIDTH), np.float32)
        settle(flights, self._definitions.ground(body, pane).take(burst, axis=0), ages[burst], poses)
        if (is_gone := poses[:, Pose.state] == GONE).any():
            flights, poses, burst = flights[~is_gone], poses[~is_gone], burst[~is_gone]
        codes = stage.of_kind(self._definitions.mesh_codes, body, pane)
        columns = {"scene": stage.population.scene[body][burst], "vehicle": stage.population.vehicle[body][burst]}
        columns |= {
            "pane": stage.unit_code("panes", body, pane)[burst],
            "mesh": codes[burst, flights[:, Flight.mesh].astype(int)],
        }
        poses[:, Pose.spin : Pose.spin + 3] *= np.float32(180 / np.pi)
        columns |= spread("x_m y_m z_m vx vy vz qw qx qy qz spin_x spin_y spin_z state", poses)
        columns |= spread("x_m y_m", bursts["origin_m"].take(burst, axis=0) + poses[:, :2])
        return typed(
            "shards", columns | spread("scale_x scale_y scale_z", flights[:, Flight.half : Flight.half + 3] * 200)
        )
