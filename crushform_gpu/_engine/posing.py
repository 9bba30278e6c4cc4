"""Vehicles that something else moves: another simulator through `set_poses`, or a traffic log."""

import numpy as np

from crushform_gpu._arrays import Array, Columns, take
from crushform_gpu._engine.bodies import rows_at, yaws
from crushform_gpu._engine.motion import solve_apart
from crushform_gpu._engine.stage import Stage
from crushform_gpu._engine.state import Stateful
from crushform_gpu.kernels.contacts import Contact, ContactCode, find_contacts
from crushform_gpu.kernels.memory import download, zeros
from crushform_gpu.kernels.rows import Body, BodyCode, Mode, Shape
from crushform_gpu.kernels.trunks import Trunk

LONGEST_PATH_M = 200.0  # a longer move is a jump: the vehicle appears at its end
_LOGGED_OVERLAP_M = 0.005  # a logged crash's boxes, which just touch, are moved this far into each other


class Posing(Stateful):
    STATE = ("posed_at", "swept_at", "has_velocity", "has_paths")

    def __init__(self, stage: Stage) -> None:
        self._stage = stage
        count = stage.population.count if any(fleet.posed for fleet in stage.plan.scenario.fleet) else 0
        self.posed_at = np.full(count, -1, np.int64)  # the step of each one's newest pose
        self.swept_at = np.full(count, -1, np.int64)  # of the pose that its path starts from; -1: it has just appeared
        self.has_velocity = np.zeros(count, bool)  # one that appears without a velocity is not taken to be at rest
        self.has_paths = False

    def set_poses(self, poses: Columns) -> None:
        """Rows of distinct bodies: position_m, yaw_deg, velocity (NaN: by the move), present, size_m (NaN: kept)."""
        stage, bodies = self._stage, self._stage.bodies
        gone = poses["body"][~poses["present"]]
        bodies.set_mode(gone, Mode.ABSENT)
        bodies.rows.write(gone, Body.velocity, np.zeros((1, 3)))
        bodies.rows.write(gone, Body.path, np.zeros((1, 3)))
        poses = take(poses, poses["present"])
        body = poses["body"]
        self._resize(body, poses["size_m"])
        is_next = body[self.posed_at[body] < stage.step]  # a second pose in one step replaces the first
        self.swept_at[is_next] = self.posed_at[is_next]
        before = bodies.poses(body, swept=False)
        turn = (np.radians(poses["yaw_deg"]) - yaws(before["heading"]) + np.pi) % (2 * np.pi) - np.pi
        path = np.column_stack([poses["position_m"] - before["position_m"], turn])
        appears = (
            (bodies.mode[body] == Mode.ABSENT) | (self.swept_at[body] < 0) | (np.hypot(*path[:, :2].T) > LONGEST_PATH_M)
        )
        self.swept_at[body[appears]], self.posed_at[body] = -1, stage.step
        path[appears] = 0
        path[np.abs(path) < 1e-6] = 0  # the same pose again, as float32 holds it
        bodies.put(body[appears], poses["position_m"][appears], poses["yaw_deg"][appears])
        seconds = (stage.step - self.swept_at[body])[:, None] * stage.plan.step_seconds
        motion = path / seconds
        motion[:, :2] = np.where(np.isnan(poses["velocity"]), motion[:, :2], poses["velocity"])
        was = np.column_stack([before["velocity"], before["spin"]])
        is_known = self.has_velocity[body] & ~appears
        self.has_velocity[body] = ~appears | ~np.isnan(poses["velocity"][:, 0])
        bodies.rows.write(body, Body.pull, (motion - was) / seconds * is_known[:, None])
        bodies.rows.write(body, Body.velocity, motion)
        bodies.rows.write(body, Body.path, path)
        bodies.set_mode(body, Mode.POSED)
        self.has_paths = True

    def excuse_newcomers(self, codes: Array) -> None:
        """Appearing is no hit, even in another's way: make these contacts of a newcomer count as later touches."""
        if self.has_paths and len(codes):
            parties = codes[:, :2]
            vehicles = np.where(parties < len(self.posed_at), parties, parties[:, :1])
            is_new = (self.posed_at[vehicles] == self._stage.step) & (self.swept_at[vehicles] < 0)
            codes[is_new.any(axis=1), ContactCode.is_posed] = 2

    def _resize(self, body: Array, size_m: Array) -> None:
        if np.isnan(size_m).all():
            return
        bodies = self._stage.bodies
        scale = bodies.scale(body)
        wanted = size_m * 50 / bodies.box_cm[self._stage.population.kind[body], 1, :2]
        scale[:, :2] = np.where(np.isnan(size_m), scale[:, :2], wanted)
        bodies.shapes.write(body, Shape.scale, scale)
        bodies.rows.write(body, Body.half, bodies.build(body, scale))

    def show_logged(self, poses: Columns) -> None:
        """Rows of body, position_m, yaw_deg, velocity, present, and distance_m driven since its last row.

        A later row of a body wins.
        """
        bodies = self._stage.bodies
        _, last, which = np.unique(poses["body"][::-1], return_index=True, return_inverse=True)
        driven = np.bincount(which, poses["distance_m"][::-1])
        poses = take(poses, len(which) - 1 - last)
        shown = take(poses, poses["present"])
        bodies.put(shown["body"], shown["position_m"], shown["yaw_deg"])
        bodies.rows.write(shown["body"], Body.velocity, shown["velocity"])
        body, values = poses["body"], self._stage.values
        gathered = driven / 1000 * values.at("vehicle.dirt_per_km", body) * values.at("vehicle.dirt_and_dents", body)
        bodies.rows.write(body, Body.dirt, np.minimum(bodies.rows.column(body, Body.dirt) + gathered, 1))
        bodies.set_mode(shown["body"], Mode.LOGGED)
        bodies.set_mode(poses["body"][~poses["present"]], Mode.ABSENT)

    def solve_logged(self, crashes: Columns) -> tuple[Array, Array]:
        """The crashes of a log, as its rows give them at first touch: which of them push at all, and their contacts."""
        stage, count = self._stage, len(crashes["body"])
        body, position = crashes["body"].ravel(), crashes["position_m"] - crashes["position_m"][:, :1]
        position[:, 1] -= crashes["normal"] * _LOGGED_OVERLAP_M
        placed, codes = rows_at(position.reshape(-1, 2), crashes["yaw_deg"].ravel())
        rows = stage.bodies.rows.read(body)
        rows[:, : Body.half] = placed[:, : Body.half]
        rows[:, Body.velocity : Body.velocity + 2] = crashes["velocity"].reshape(-1, 2)
        codes[:, BodyCode.mode], codes[:, BodyCode.definition] = Mode.AWAKE, stage.values.definition[body]
        on_device = zeros((count, Contact.WIDTH)), zeros((count, ContactCode.WIDTH), np.int32)
        counter = zeros((2,), np.int32)
        find_contacts(
            np.arange(2 * count, dtype=np.int32).reshape(-1, 2), count, rows, codes, stage.definitions.rows,
            zeros((1, Trunk.WIDTH)), 0, *on_device, counter, zeros((1, 1), np.int32), zeros((2,), np.int32), False,
        )  # fmt: skip
        contacts, found = (download(table)[: download(counter)[0]] for table in on_device)
        order = np.argsort(found[:, ContactCode.a])
        contacts, parties = contacts[order], found[order, :2].ravel()
        if len(contacts):
            solve_apart(stage, contacts, rows[parties], codes[parties])
        pushes = contacts[:, Contact.impulse] > 0
        return parties[::2][pushes] // 2, contacts[pushes]

    def forget(self, bodies: Array) -> None:
        if len(self.posed_at):
            self.posed_at[bodies] = self.swept_at[bodies] = -1
