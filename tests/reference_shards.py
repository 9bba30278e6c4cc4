"""Plain float64 statements of where panes are, which one a hit reaches, and how a shard flies."""

from functools import cache

import numpy as np
from scipy.interpolate import RegularGridInterpolator
from scipy.spatial.transform import Rotation
from trimesh.triangles import closest_point

import crushform_gpu as cf
from crushform_gpu._inputs.plan import Plan

GRAVITY = 9.81
LEAST_BOUNCE_SPEED = 0.25
TEMPERED = ("rear_window", "window_front_left", "window_front_right", "window_rear_left", "window_rear_right")
PANES = (*TEMPERED, "windshield")
POINT, DIRECTION = ["x_cm", "y_cm", "z_cm"], ["dx", "dy", "dz"]
# The sedan's glass is then judged by hits alone.
RIGID = {"profile.dents": False}


@cache
def sedan():
    """The sedan's `model` and `layout`."""
    return Plan(cf.Scenario(fleet=[cf.Fleet()])).kinds[0]


def unit(world, table, name):
    """A pane's or a part's rows, one for each vehicle."""
    rows = world.table(table)
    return rows[rows[table.removesuffix("s")] == name].reset_index(drop=True)


def keywords(names, vectors):
    return dict(zip(names, np.moveaxis(np.asarray(vectors, float), -1, 0), strict=True))


def pane_triangles(name):
    """[cm] (n, 3, 3) on the closed, undented sedan."""
    model = sedan().model
    number = [pane.name for pane in model.panes].index(name)
    return np.concatenate([mesh.vertices[mesh.faces] for mesh in model.meshes if mesh.pane == number]).astype(float)


def quartered(triangles):
    middles = (triangles + np.roll(triangles, -1, axis=1)) / 2
    corners = [np.stack([triangles[:, n], middles[:, n], middles[:, n - 1]], axis=1) for n in range(3)]
    return np.concatenate([middles, *corners])


def dented(points, displacement):
    """How far the lattice moves points of the unscaled sedan."""
    layout = sedan().layout
    axes = [np.linspace(*layout.bounds_cm[:, axis], layout.resolution[axis]) for axis in range(3)]
    return RegularGridInterpolator(axes, displacement.astype(float))(points)


def swung(points, part, angle_deg, scale=1.0):
    hinge = next(each.hinge for each in sedan().model.parts if each.name == part)
    pin = np.array(hinge.pin) * scale
    return pin + (points - pin) @ Rotation.from_rotvec(np.radians(angle_deg) * np.array(hinge.axis)).as_matrix().T


def in_world(points_cm, position_m, yaw_deg):
    return points_cm / 100 @ Rotation.from_euler("z", yaw_deg, degrees=True).as_matrix().T + [*position_m, 0]


def distances(points, triangles):
    """From each point to the nearest of the triangles, of which only those with near centres are tried."""
    near = np.linalg.norm(points[:, None] - triangles.mean(axis=1), axis=-1).argsort(axis=1)[:, :24]
    repeated = np.repeat(points, near.shape[1], axis=0)
    found = closest_point(triangles[near.ravel()], repeated)
    return np.linalg.norm(found - repeated, axis=1).reshape(near.shape).min(axis=1)


def pane_distances(points, reach_cm):
    """(points, PANES): the distance to each pane whose widened box holds the point, else infinity."""
    found = np.full((len(points), len(PANES)), np.inf)
    for number, name in enumerate(PANES):
        triangles = pane_triangles(name)
        low, high = triangles.min(axis=(0, 1)) - reach_cm, triangles.max(axis=(0, 1)) + reach_cm
        inside = ((points >= low) & (points <= high)).all(axis=1)
        found[inside, number] = distances(points[inside], triangles)
    return found


def clock_of(direction):
    """The hour that a push comes from, seen from above: 12 is ahead and 3 the right."""
    bearing = np.degrees(np.arctan2(direction[:, 1], -direction[:, 0]))
    hour = (np.rint(bearing / 30).astype(int) - 1) % 12 + 1
    return np.where(np.hypot(*direction[:, :2].T) > 0.1, hour, 0)


def fly(position, velocity, lying, bounce, friction, seconds, step=2e-4):
    """Small steps of gravity, bounces with Coulomb friction, and sliding.

    Returns the place and velocity at the end, and every impact as (shard, time, falling speed).
    """
    position, velocity = np.array(position, float), np.array(velocity, float)
    is_down, impacts = np.zeros(len(position), bool), []
    for count in range(round(seconds / step)):
        position += velocity * step
        position[~is_down, 2] -= GRAVITY / 2 * step**2
        velocity[~is_down, 2] -= GRAVITY * step
        lost = friction * GRAVITY * step * is_down
        lands = ~is_down & (position[:, 2] <= lying) & (velocity[:, 2] < 0)
        if lands.any():
            sunk = np.where(lands, lying - position[:, 2], 0)
            falling = np.sqrt(np.maximum(velocity[:, 2] ** 2 - 2 * GRAVITY * sunk, 0))
            rising = np.where(falling * bounce < LEAST_BOUNCE_SPEED, 0, falling * bounce)
            impacts += [(shard, (count + 1) * step, falling[shard]) for shard in np.flatnonzero(lands)]
            lost = np.where(lands, friction * (falling + rising), lost)
            position[lands, 2], velocity[lands, 2] = lying[lands], rising[lands]
            is_down |= lands & (rising == 0)
        speed = np.hypot(*velocity[:, :2].T)
        velocity[:, :2] *= (np.maximum(speed - lost, 0) / np.maximum(speed, 1e-30))[:, None]
    return position, velocity, impacts
