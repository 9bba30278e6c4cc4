"""Which vehicles a picture frames, which it draws, and the points that must be in it."""

import logging

import numpy as np
from scipy.sparse.csgraph import connected_components

from crushform_gpu._arrays import Array, Columns, take
from crushform_gpu._runfile.run import Run
from crushform_gpu._views.geometry import heading
from crushform_gpu._views.rows import bodies_of, rows_of, vectors, worst_first

MAX_DRAWN = 48
_FRAMED_WITHIN_M = 30.0  # of the worst vehicle
_LONGEST_GAP_M = 12.0  # between the middles of vehicles in one picture
_POSE = ("x_m", "y_m", "yaw_deg", "present", "scale_x", "scale_y", "scale_z")


def present_poses(run: Run, bodies: Array, time: float | None) -> Columns:
    poses = rows_of(run, "vehicles", bodies, time, _POSE)
    return take(poses, poses["present"])


def framed_bodies(run: Run, scene: int, times: Array) -> tuple[Array, float]:
    """The worst vehicle first, then the damaged ones near it; and the last of the times at which it is present.

    With no damage it is the vehicles around the first. There are none if no vehicle is ever present.
    """
    bodies = bodies_of(run, scene, None)
    damaged = worst_first(run, bodies, float(times[-1]))
    for candidates in (damaged[:1], damaged, bodies):
        for time in times[::-1].tolist() if len(candidates) else ():
            poses = present_poses(run, candidates, time)
            if len(poses["body"]):
                lead = candidates[np.isin(candidates, poses["body"])][0]
                return _cluster(present_poses(run, damaged if lead in damaged else bodies, time), lead), time
    return bodies[:0], float(times[-1])


def _cluster(poses: Columns, lead: int) -> Array:
    """The lead, then the bodies near it that a chain of short gaps joins to it."""
    places = vectors(poses, "x_m y_m")
    distance = np.linalg.norm(places - places[poses["body"] == lead], axis=-1)
    order = np.lexsort([poses["body"] != lead, distance])[:MAX_DRAWN]
    order = order[distance[order] <= _FRAMED_WITHIN_M]
    _, group = connected_components(np.linalg.norm(places[order] - places[order, None], axis=-1) <= _LONGEST_GAP_M)
    return poses["body"][order[group == group[0]]]


def drawn_bodies(run: Run, bodies: Array, time: float, origin_m: Array, reach_m: float, warn: bool) -> Array:
    poses = present_poses(run, bodies, time)
    distance = np.linalg.norm(vectors(poses, "x_m y_m") - origin_m[:2], axis=-1)
    count = np.count_nonzero(distance <= reach_m)
    if count > MAX_DRAWN and warn:
        logging.getLogger("crushform_gpu").warning("drew the nearest %d of %d vehicles around", MAX_DRAWN, count)
    return poses["body"][np.argsort(distance)[: min(count, MAX_DRAWN)]]


def box_corners(run: Run, poses: Columns) -> Array:
    """[m] (n, 8, 3) on the map. The first four go round the footprint."""
    picks = np.array([(x, y, z) for z in (0, 1) for x, y in ((0, 0), (1, 0), (1, 1), (0, 1))])
    corners = np.zeros((len(poses["body"]), 8, 3))
    for row, scale in enumerate(vectors(poses, "scale_x scale_y scale_z")):
        bounds = run._plan.kinds[run._population.kind[poses["body"][row]]].model.bounds_cm
        place = (poses["x_m"][row], poses["y_m"][row], 0)
        corners[row] = (bounds[picks, range(3)] * scale / 100) @ heading(poses["yaw_deg"][row]) + place
    return corners
