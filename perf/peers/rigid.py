"""The same vehicles as plain boxes, with no tyres and no damage, in MuJoCo and in Pymunk."""

import os

import mujoco
import numpy as np
import pandas as pd
import pymunk
from mujoco import rollout

from crushform_gpu._arrays import Array

# Planar joints, no ground and no gravity: the least that MuJoCo has to do for two boxes to crash.
_BODY = """<body><joint type="slide" axis="1 0 0"/><joint type="slide" axis="0 1 0"/><joint type="hinge" axis="0 0 1"/>
<geom type="box" size="2.3 0.9 {half_height}" mass="1500" friction="0.3 0 0" solref="0.04 1"/></body>"""
_SCENE = """<mujoco><size memory="64K"/><option timestep="{step}" gravity="0 0 0" tolerance="1e-4">
<flag energy="disable" sensor="disable" actuation="disable" limit="disable" equality="disable" frictionloss="disable"/>
</option><worldbody>{bodies}</worldbody></mujoco>"""


class MujocoScenes:
    def __init__(self, vehicles: pd.DataFrame, step_seconds: float, steps: int) -> None:
        # Tall boxes, so that the shortest way out of an overlap is never up.
        bodies = "".join(_BODY.format(half_height=height) for height in (3, 3.1))
        self._model = mujoco.MjModel.from_xml_string(_SCENE.format(step=step_seconds, bodies=bodies))
        self._data = [mujoco.MjData(self._model) for _ in range(os.cpu_count() or 1)]
        self._pool, self._steps = rollout.Rollout(nthread=len(self._data)), steps
        poses = np.column_stack([vehicles.x_m, vehicles.y_m, np.radians(vehicles.yaw_deg)]).reshape(-1, 6)
        speeds = np.column_stack([vehicles.vx, vehicles.vy, np.zeros(len(vehicles))]).reshape(-1, 6)
        self._start = np.column_stack([np.zeros(len(poses)), poses, speeds])
        self._states = np.ones((len(poses), steps, self._start.shape[1]))

    def run(self) -> None:
        self._pool.rollout(self._model, self._data, self._start, nstep=self._steps, state=self._states)

    def velocities(self) -> Array:
        return self._states[:, -1, 7:].reshape(-1, 3)[:, :2]


class PymunkScene:
    def __init__(self, vehicles: pd.DataFrame, sizes_m: Array, step_seconds: float, steps: int, hashed: bool) -> None:
        self._space, self._step_seconds, self._steps = pymunk.Space(threaded=True), step_seconds, steps
        self._space.threads, self._space.sleep_time_threshold, self._space.idle_speed_threshold = 2, 0.25, 0.02
        self._space.collision_slop = 0.005
        if hashed:
            self._space.use_spatial_hash(8.0, 10 * len(vehicles))
        self._bodies = []
        for vehicle, size in zip(vehicles.itertuples(), sizes_m.tolist(), strict=True):
            body = pymunk.Body(vehicle.mass_kg, pymunk.moment_for_box(vehicle.mass_kg, size))
            body.position, body.velocity = (vehicle.x_m, vehicle.y_m), (vehicle.vx, vehicle.vy)
            body.angle = np.radians(vehicle.yaw_deg)
            box = pymunk.Poly.create_box(body, size)
            box.friction, box.elasticity = 0.3**0.5, 0.1**0.5  # a contact takes the product of its two shapes'
            self._space.add(body, box)
            self._bodies.append(body)

    def run(self) -> None:
        for _ in range(self._steps):
            self._space.step(self._step_seconds)

    def velocities(self) -> Array:
        return np.array([tuple(body.velocity) for body in self._bodies])
