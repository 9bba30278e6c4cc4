"""Plain float64 statements of the motion kernels' rules, and what the motion tests share."""

import numpy as np

import crushform_gpu as cf

GRAVITY = 9.81
SEDAN_KG, SEDAN_HALF_M = 1500.0, np.array([2.3, 0.9])
ON_ICE = {"vehicle.tyre_grip": 0, "vehicle.rolling_resistance": 0}
KEEPS_DRIVING = {"vehicle.brakes_after_crash": False}


def between(low, high):
    return {"uniform": [low, high]}


def wall_at(x_m, **keys):
    return [cf.Wall(from_m=(x_m, -500), to_m=(x_m, 500), **keys)]


def run_for(world, seconds):
    return world.step(round(seconds / world.scenario.settings.get("world.step_seconds", 1 / 60)))


def axes(yaw):
    """Rows: forward and left."""
    return np.array([[np.cos(yaw), np.sin(yaw)], [-np.sin(yaw), np.cos(yaw)]])


def corners(centre, yaw, half=SEDAN_HALF_M):
    return centre + (np.array([[1, 1], [1, -1], [-1, -1], [-1, 1]]) * half) @ axes(yaw)


def separation(first, second):
    """The widest gap between two rectangles' corners along any of their edges; under 0 where they overlap."""
    gaps = []
    for box in (first, second):
        for edge in (box[1] - box[0], box[2] - box[1]):
            own, other = (points @ edge / np.linalg.norm(edge) for points in (first, second))
            gaps.append(max(other.min() - own.max(), own.min() - other.max()))
    return max(gaps)


def first_touch(moving, way, still):
    """The share of its way at which a rectangle meets another, or None. Each corner is shot at each edge.

    Also the point, as the still one has it, and the normal from the moving one to the still one.
    """
    found = []
    for points, box, sign in ((moving, still, 1), (still, moving, -1)):
        for start, end in zip(box, np.roll(box, 1, axis=0), strict=True):
            rays = np.column_stack([sign * way, start - end])
            for corner in points if abs(np.linalg.det(rays)) > 1e-9 else ():
                share, along = np.linalg.solve(rays, start - corner)
                if 0 <= share <= 1 and 0 <= along <= 1:
                    normal = np.array([start[1] - end[1], end[0] - start[0]]) / np.linalg.norm(end - start)
                    found.append((share, corner + way * share * (sign > 0), normal * np.sign(normal @ way)))
    return min(found, key=lambda touch: touch[0], default=None)


def overlap(moving, still):
    """[m] of two sedans' poses (x, y, yaw), across the first one's heading."""
    own, other = (corners(pose[:2], pose[2]) @ axes(moving[2])[1] for pose in (moving, still))
    return min(own.max() - other.min(), other.max() - own.min())


def inertia(mass, half=SEDAN_HALF_M):
    return mass * (half**2).sum() / 3


def point_impulse(approach, normal, arms, masses, restitution):
    """[N s] of one frictionless contact between sedan-sized boxes."""
    give = sum(
        1 / mass + (arm[0] * normal[1] - arm[1] * normal[0]) ** 2 / inertia(mass)
        for arm, mass in zip(arms, masses, strict=True)
    )
    return (1 + restitution) * approach / give


def momentum_and_energy(vehicles):
    """By scene, from a `vehicles` table of sedan-sized boxes."""
    mass, velocity = vehicles.mass_kg.to_numpy(float), vehicles[["vx", "vy"]].to_numpy(float)
    energy = mass * (velocity**2).sum(axis=1) + inertia(mass) * np.radians(vehicles.yaw_rate_deg_s.to_numpy(float)) ** 2
    scenes = vehicles.scene.nunique()
    return (mass[:, None] * velocity).reshape(scenes, -1, 2).sum(axis=1), energy.reshape(scenes, -1).sum(axis=1) / 2


def trunk_period(mass, height, spring, damper):
    """[s] of a uniform rod on a spring [N m per radian] and a damper, under gravity."""
    moment = mass * height**2 / 3
    return 2 * np.pi / np.sqrt((spring - mass * GRAVITY * height / 2) / moment - (damper / (2 * moment)) ** 2)


def period_of(samples, step_seconds):
    """[s] from the times at which they cross zero."""
    samples = np.asarray(samples, float)
    before = np.flatnonzero(samples[:-1] * samples[1:] < 0)
    assert len(before) >= 3
    return 2 * np.diff(before + samples[before] / (samples[before] - samples[before + 1])).mean() * step_seconds
