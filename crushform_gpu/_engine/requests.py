"""The rows that the Python API's calls ask for."""

from typing import NamedTuple

import numpy as np

from crushform_gpu._arrays import Array, Columns
from crushform_gpu._engine.arguments import Arguments, last_of_each
from crushform_gpu._engine.bodies import unturned
from crushform_gpu._engine.script import tamed
from crushform_gpu._engine.stage import Stage
from crushform_gpu._errors import InputError, unknown_name
from crushform_gpu._inputs.checks import target_number
from crushform_gpu._inputs.population import DRIVEN, POSED
from crushform_gpu._inputs.scenario import MAX_DELTA_V
from crushform_gpu._text.text import snake_case
from crushform_gpu.kernels.boxes import query_boxes

_BODY_POINT, _WORLD_POINT, _DIRECTION = ("x_cm", "y_cm", "z_cm"), ("x_m", "y_m", "z_m"), ("dx", "dy", "dz")
_MOST_KINDS, _LONGEST_KIND = 256, 64  # so that the names fit in an HDF5 enum


class BoxDamage(NamedTuple):
    """What `World.damage_in_box` gives, each in the shape of its scenes and vehicles."""

    max: Array  # as a share of profile.max_displacement
    mean: Array
    max_cm: Array
    mean_cm: Array
    deepest_cm: Array  # (..., 3) the deepest node's rest position; NaN where nothing in the box has moved


def body_point(stage: Stage, given: Arguments) -> tuple[Array, Array | None]:
    """[cm] the point in body space; and each body's heading, if it was given in world space."""
    if given.has(*_BODY_POINT) == given.has(*_WORLD_POINT):
        raise InputError("give one place: x_cm, y_cm, z_cm on the body, x_m, y_m, z_m in the world, or a hit's target")
    if given.has(*_BODY_POINT):
        return given.vector(*_BODY_POINT), None
    pose = stage.bodies.poses(given.bodies.clip(0))
    offset = given.vector(*_WORLD_POINT, dtype=float) - np.pad(pose["position_m"], ((0, 0), (0, 1)))
    return (unturned(offset, pose["heading"]) * 100).astype(np.float32), pose["heading"]


def hit_rows(stage: Stage, given: Arguments) -> Columns:
    kinds = list(stage.words["hit_kind"])  # the world learns new ones only once the whole call is accepted

    def kind_code(word: str) -> int:
        kind = word if word in kinds else snake_case(word) or "impact"
        if kind not in kinds:
            if len(kinds) >= _MOST_KINDS or len(kind.encode()) > _LONGEST_KIND:
                raise InputError(f"a world takes at most {_MOST_KINDS} kinds of hit, of {_LONGEST_KIND} letters each")
            kinds.append(kind)
        return kinds.index(kind)

    def is_random(word: str) -> bool:
        if snake_case(word) not in ("middle", "random"):
            raise unknown_name("place", word, ("middle", "random"), "at")
        return snake_case(word) == "random"

    rows = {"delta_v": given.number("delta_v", 0, MAX_DELTA_V), "random": given.coded("at", is_random)}
    rows["spread_deg"] = given.number("spread_deg", 0, 90)
    if any(given.has(name) for name in ("slide_x", "slide_y", "slide_z")):
        rows["slide"] = given.vector("slide_x", "slide_y", "slide_z")
    if given.has("patch_width_cm", "patch_height_cm"):
        rows["patch"] = given.vector("patch_width_cm", "patch_height_cm", low=0)
        if ((rows["patch"][:, 0] > 0) != (rows["patch"][:, 1] > 0)).any():
            raise InputError("a patch needs both patch_width_cm and patch_height_cm above 0")
    for name in ("depth_cm", "press_cm"):  # as `press` and as a hit log call it
        if given.has(name):
            rows["press_cm"] = given.number(name, 0, 1e4)
    if given.has("target") and not (given.has(*_BODY_POINT) or given.has(*_WORLD_POINT) or given.has(*_DIRECTION)):
        rows["target"] = given.coded("target", lambda name: target_number(stage.plan, name))
    elif given.has("target"):
        raise InputError("give either a target, or a point and a direction; not both")
    else:
        rows["point"], heading = body_point(stage, given)
        if not given.has(*_DIRECTION):
            raise InputError("a hit at a point needs its direction: dx, dy, dz")
        rows["direction"] = given.vector(*_DIRECTION, low=-1e38, high=1e38)
        x, y, z = rows["direction"].T
        if ((x == 0) & (y == 0) & (z == 0)).any():
            raise InputError("the direction dx, dy, dz is zero")
        if rows["random"].any():
            raise InputError('at="random" needs a target')
        if heading is not None:
            rows |= {name: unturned(rows[name], heading) for name in rows.keys() & {"direction", "slide"}}
    rows["kind"] = given.coded("kind", kind_code)
    stage.words["hit_kind"] = tuple(kinds)
    return given.rows(tamed(rows))


def pane_rows(stage: Stage, given: Arguments) -> Columns:
    rows = {"point": body_point(stage, given)[0], "radius_cm": given.number("radius_cm", 0)}
    return given.rows(rows | {"breaks": given.number("breaks", 0, 1) > 0})


def _require_role(stage: Stage, bodies: Array, role: int, advice: str) -> None:
    if len(wrong := bodies[stage.bodies.role[bodies] != role]):
        raise InputError(
            f"vehicle {stage.population.vehicle[wrong[0]]} of scene {stage.population.scene[wrong[0]]} {advice}"
        )


def drive_rows(stage: Stage, given: Arguments, named_vehicles: bool) -> Columns:
    limits = {"throttle": -1, "brake": 0, "steer": -1}
    rows = last_of_each(
        given.rows({name: given.number(name, low, 1) for name, low in limits.items() if given.has(name)})
    )
    is_driven = stage.bodies.role[rows["body"]] == DRIVEN
    if not named_vehicles and is_driven.any():
        return {name: column[is_driven] for name, column in rows.items()}
    _require_role(stage, rows["body"], DRIVEN, "is posed from outside, so it cannot be driven")
    return rows


def pose_rows(stage: Stage, given: Arguments) -> Columns:
    present = given.number("present", 0, 1) > 0
    if present.any() and not given.has("x_m", "y_m", "yaw_deg"):
        raise InputError("a vehicle that is present needs x_m, y_m and yaw_deg")
    given.has("vx", "vy")
    rows = {
        "present": present,
        "position_m": given.vector("x_m", "y_m", dtype=float, where=present),
        "yaw_deg": given.number("yaw_deg", dtype=float, where=present),
        "velocity": given.vector("vx", "vy", low=-1e4, high=1e4, default=np.nan, where=present),
        "size_m": given.vector("length_m", "width_m", low=0.1, high=1000, default=np.nan, where=present),
    }
    rows = last_of_each(given.rows(rows))
    _require_role(stage, rows["body"], POSED, "is not posed; make its fleet with posed=True")
    return rows


def damage_in_boxes(stage: Stage, given: Arguments) -> BoxDamage:
    rows = given.rows(
        {"box": np.stack([given.vector(*(f"{end}_cm[{n}]" for n in range(3))) for end in ("min", "max")], axis=1)}
    )
    if (rows["box"][:, 0] > rows["box"][:, 1]).any():
        raise InputError("min_cm must not exceed max_cm on any axis")
    body, found = rows["body"], np.zeros((len(rows["body"]), 5), np.float32)
    scale, deepest = stage.bodies.scale(body), np.full((len(body), 3), np.nan)
    for number, kind in enumerate(stage.plan.kinds):
        own = np.flatnonzero(stage.population.kind[body] == number)
        ranges = kind.layout.index_box(rows["box"][own] / scale[own, None]).reshape(-1, 6)
        for page, places, starts in stage.lattices.by_page(body[own]):
            readings = np.empty((len(places), 5), np.float32)
            query_boxes(page.data, starts, ranges[places], readings, *page.resolution[1:])
            found[own[places]] = readings
        moved = own[found[own, 0] > 0]
        deepest[moved] = (kind.layout.bounds_cm[0] + found[moved, 2:] * kind.layout.cell_cm) * scale[moved]
    limit = stage.values.at("profile.max_displacement", body)
    results: list[Array] = [found[:, 0] / limit, found[:, 1] / limit, found[:, 0], found[:, 1], deepest]
    return BoxDamage(*map(given.shaped, results))
