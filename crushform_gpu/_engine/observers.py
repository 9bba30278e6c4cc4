"""Observers: who is near a place, and who is looking at it."""

import numpy as np

from crushform_gpu._arrays import Array
from crushform_gpu._engine.bodies import headings, turned
from crushform_gpu._engine.stage import Stage
from crushform_gpu.kernels.rows import Mode


def observe(stage: Stage, local_scene: Array, place_m: Array) -> tuple[Array, Array]:
    """For places in scenes: the distance [m] to the nearest observer (infinite with none), and whether one looks."""
    nearest, is_seen = np.full(len(place_m), np.inf), np.zeros(len(place_m), bool)
    for observer in stage.plan.scenario.observer:
        position = np.broadcast_to(observer.position_m, place_m.shape)
        heading = np.broadcast_to(headings(np.radians(observer.yaw_deg)), place_m.shape)
        is_there = np.ones(len(place_m), bool)
        if observer.vehicle is not None:
            is_there = observer.vehicle < stage.population.sizes[local_scene]
            body = stage.population.starts[local_scene] + observer.vehicle * is_there
            is_there &= stage.bodies.mode[body] != Mode.ABSENT
            pose = stage.bodies.poses(body)
            position, heading = pose["position_m"] + turned(position, pose["heading"]), turned(heading, pose["heading"])
        away = place_m - position
        distance = np.hypot(*away.T)
        nearest = np.where(is_there, np.minimum(nearest, distance), nearest)
        least_cosine = np.cos(np.radians(observer.fov_deg / 2)) - 1e-9
        is_seen |= is_there & (observer.fov_deg > 0) & ((away * heading).sum(axis=1) >= distance * least_cosine)
    return nearest, is_seen
