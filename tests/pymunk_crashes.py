"""Crashes that Pymunk resolves, as a simulator would report them: poses at a low rate, and the true speed changes."""

import numpy as np
import pandas as pd
import pymunk

LENGTH_M, WIDTH_M = 4.6, 1.8


def _car(space, mass, position, yaw, speed):
    body = pymunk.Body(mass, pymunk.moment_for_box(mass, (LENGTH_M, WIDTH_M)))
    body.position, body.angle = tuple(position), yaw
    body.velocity = speed * np.cos(yaw), speed * np.sin(yaw)
    shape = pymunk.Poly.create_box(body, (LENGTH_M, WIDTH_M))
    shape.elasticity, shape.friction = 0.1**0.5, 0.3**0.5  # ours; Pymunk multiplies the two shapes'
    space.add(body, shape)
    return body


def _crash(rng, rate, substeps, blow_seconds):
    """Rear-end, head-on, side or oblique, aimed to meet between 0.5 and 0.7 s."""
    yaw = rng.choice([0, np.pi, np.pi / 2, rng.uniform(0, 2 * np.pi)])
    speeds = np.array([rng.uniform(6, 30), rng.uniform(0, 20)])
    speeds[1] = rng.uniform(0, speeds[0] - 4) if np.cos(yaw) > 0.7 else speeds[1]
    velocity = np.array([[speeds[0], 0], speeds[1] * np.array([np.cos(yaw), np.sin(yaw)])])
    relative = velocity[0] - velocity[1]
    along = relative / np.linalg.norm(relative)
    meeting = along * 5 + np.array([-along[1], along[0]]) * rng.uniform(-1.3, 1.3)
    masses, space = rng.uniform(1000, 2200, 2), pymunk.Space()
    cars = [
        _car(space, masses[0], (0, 0), 0, speeds[0]),
        _car(space, masses[1], meeting + relative * rng.uniform(0.5, 0.7), yaw, speeds[1]),
    ]
    rows, states = [], []
    for step in range(round(1.6 * rate) * substeps + 1):
        states.append([car.velocity for car in cars])
        if step % substeps == 0:
            rows += [
                (step / substeps / rate, n, *car.position, np.degrees(car.angle), *car.velocity, masses[n])
                for n, car in enumerate(cars)
            ]
        space.step(1 / rate / substeps)
    changes = np.linalg.norm(np.diff(states, axis=0), axis=2)
    before = (changes[:, 0] > 0.01).argmax()
    after = before + max(1, round(blow_seconds * rate * substeps))
    return rows, np.linalg.norm(np.subtract(states[after], states[before]), axis=1), changes.sum(axis=0)


def crashes(count, seed=0, rate=10, substeps=24, blow_seconds=0.05):
    """A table of poses, a scene a crash; and (count, 2), each car's change of velocity in its blow, and in all."""
    rng = np.random.default_rng(seed)
    poses, first, summed = zip(*(_crash(rng, rate, substeps, blow_seconds) for _ in range(count)), strict=True)
    columns = ["time", "id", "x", "y", "yaw_deg", "vx", "vy", "mass_kg"]
    tables = [pd.DataFrame(rows, columns=columns).assign(scene=scene) for scene, rows in enumerate(poses)]
    table = pd.concat(tables, ignore_index=True).assign(length=LENGTH_M, width=WIDTH_M)
    return table, np.array(first), np.array(summed)
