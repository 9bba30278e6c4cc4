"""The rows that the Python API's calls ask for."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from crushform_gpu._arrays import Array, Columns, take
from crushform_gpu._engine.geometry import poses, unturned
from crushform_gpu._engine.inputs.arguments import Arguments, last_of_each
from crushform_gpu._engine.inputs.device_rows import DeviceRows, gathered
from crushform_gpu._engine.inputs.script import within_float32
from crushform_gpu._engine.simulation import Simulation
from crushform_gpu._errors import InputError, shown, unknown_name
from crushform_gpu._inputs.checks import check_seeds, target_number
from crushform_gpu._inputs.names import require_text
from crushform_gpu._inputs.population import DRIVEN, LOGGED, POSED
from crushform_gpu._inputs.scenario import MAX_DELTA_V
from crushform_gpu._tables.reader import as_array
from crushform_gpu._text.names import MAX_NAMES, snake_case
from crushform_gpu.kernels.gathering import CONTROL_NAMES

_BODY_POINT, _WORLD_POINT, _DIRECTION = ("x_cm", "y_cm", "z_cm"), ("x_m", "y_m", "z_m"), ("dx", "dy", "dz")
LIMITS: dict[str, tuple[float, float]] = {
    **dict.fromkeys(("x_m", "y_m", "yaw_deg"), (-1e8, 1e8)),
    **dict.fromkeys(("vx", "vy"), (-1e4, 1e4)),
    **dict.fromkeys(("length_m", "width_m"), (0.1, 1000)),
    **dict.fromkeys(("present", "brake"), (0, 1)),
    **dict.fromkeys(("throttle", "steer"), (-1, 1)),
    "mass_kg": (0, 1e7),
}


class BoxDamage(NamedTuple):
    """What `World.damage_in_box` gives, each in the shape of its scenes and vehicles."""

    max: Array  # as a share of profile.max_displacement
    mean: Array
    max_cm: Array
    mean_cm: Array
    deepest_cm: Array  # (..., 3) the deepest node's rest position; NaN where nothing in the box has moved


def body_point(simulation: Simulation, given: Arguments) -> tuple[Array, Array | None]:
    """[cm] the point in body space; and each body's heading, if it was given in world space."""
    if given.has(*_BODY_POINT) == given.has(*_WORLD_POINT):
        raise InputError("give one place: x_cm, y_cm, z_cm on the body, x_m, y_m, z_m in the world, or a hit's target")
    if given.has(*_BODY_POINT):
        return given.vector(*_BODY_POINT), None
    position, heading = poses(simulation.state.bodies.read(given.bodies.clip(0)))
    offset = given.vector(*_WORLD_POINT, dtype=float) - np.pad(position, ((0, 0), (0, 1)))
    return (unturned(offset, heading) * 100).astype(np.float32), heading


def hit_rows(simulation: Simulation, given: Arguments) -> Columns:
    known, new_kinds = simulation.setup.words["hit_kind"], dict[str, int]()  # learnt once the whole call is accepted

    def kind_code(word: str) -> int:
        kind = word if word in known else snake_case(word) or "impact"
        if kind in known:
            return known.index(kind)
        if (code := new_kinds.setdefault(kind, len(known) + len(new_kinds))) >= MAX_NAMES:
            raise InputError(f"a world takes at most {MAX_NAMES:,} kinds of hit")
        require_text([kind], "kinds of hit", "kind")
        return code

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
        rows["target"] = given.coded("target", lambda name: target_number(simulation.setup.plan, name))
    elif given.has("target"):
        raise InputError("give either a target, or a point and a direction; not both")
    else:
        rows["point"], heading = body_point(simulation, given)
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
    simulation.setup.words["hit_kind"] += tuple(new_kinds)
    return given.rows(within_float32(rows))


def pane_rows(simulation: Simulation, given: Arguments) -> Columns:
    rows = {"point": body_point(simulation, given)[0], "radius_cm": given.number("radius_cm", 0)}
    return given.rows(rows | {"breaks": given.number("breaks", 0, 1) > 0})


def _refuse(simulation: Simulation, wrong: Array, advice: str) -> None:
    if len(wrong):
        raise InputError(
            f"vehicle {simulation.setup.population.vehicle[wrong[0]]} "
            f"of scene {simulation.setup.population.scene[wrong[0]]} {advice}"
        )


def _places(given: Arguments) -> Columns:
    return {"place": np.arange(len(given.bodies), dtype=np.int32)}


def _for_the_engine(simulation: Simulation, given: Arguments, rows: Columns) -> Columns | DeviceRows:
    if given.is_on_device and len(rows["body"]):
        return gathered(simulation.state, given.for_the_device(LIMITS), LIMITS, given.shape, rows)
    return rows


def drive_rows(simulation: Simulation, given: Arguments, named_vehicles: bool) -> Columns | DeviceRows:
    if given.is_on_device:
        rows = _places(given)
    else:
        rows = {name: given.number(name, *LIMITS[name]) for name in CONTROL_NAMES if given.has(name)}
    rows = last_of_each(given.rows(rows))
    is_driven = simulation.bodies.role[rows["body"]] == DRIVEN
    if named_vehicles or not is_driven.any():
        _refuse(simulation, rows["body"][~is_driven], "is posed from outside, so it cannot be driven")
    return _for_the_engine(simulation, given, rows if is_driven.all() else take(rows, is_driven))


def pose_rows(simulation: Simulation, given: Arguments) -> Columns | DeviceRows:
    is_placed = given.is_on_device or (present := given.number("present", 0, 1) > 0).any()
    if is_placed and not given.has("x_m", "y_m", "yaw_deg"):
        raise InputError("a vehicle that is present needs x_m, y_m and yaw_deg")
    given.has("vx", "vy")
    rows = last_of_each(given.rows(_places(given) if given.is_on_device else _pose_columns(given, present)))
    if simulation.setup.plan.assets.traffic:
        _refuse(simulation, rows["body"][simulation.bodies.role[rows["body"]] == LOGGED], "goes where its log says")
    return _for_the_engine(simulation, given, rows)


def _pose_columns(given: Arguments, present: Array) -> Columns:
    where = None if present.all() else present

    def numbers(*names: str, **keys: Any) -> Array:
        low, high = LIMITS[names[0]]
        return given.vector(*names, low=low, high=high, where=where, **keys)

    columns = {
        "present": present,
        "position_m": numbers("x_m", "y_m", dtype=float),
        "yaw_deg": numbers("yaw_deg", dtype=float)[:, 0],
        "velocity": numbers("vx", "vy", default=np.nan),
        "size_m": numbers("length_m", "width_m", default=np.nan),
    }
    return columns | ({"mass_kg": numbers("mass_kg", default=np.nan)[:, 0]} if given.has("mass_kg") else {})


def collision_rows(simulation: Simulation, given: Arguments) -> Columns:
    population = simulation.setup.population
    rows = given.rows({"other": given.number("other", 0, 2**31, dtype=float)})
    others = population.select(population.scene[rows["body"]], rows["other"])
    _refuse(simulation, others[others == rows["body"]], "cannot collide with itself")
    both = np.concatenate([rows["body"], others])
    _refuse(simulation, both[simulation.bodies.role[both] != POSED], "is not posed; make its fleet with posed=True")
    return rows | {"other": population.vehicle[others]}


def reset_rows(simulation: Simulation, local_scenes: Array, scene: ArrayLike | None, seed: ArrayLike | None) -> Columns:
    population = simulation.setup.population
    rows = {"body": population.in_scenes(local_scenes)}
    if seed is None:
        return rows
    scenes = population.scenes if scene is None else as_array("scene", scene).astype(int)
    seeds = as_array("seed", seed)
    if seeds.size and not (seeds.dtype.kind in "iu" and seeds.min() >= 0 and seeds.max() < 1 << 63):
        raise InputError(f"seed takes whole numbers from 0 to 2^63 - 1, not {shown(seed)}")
    if seeds.ndim and seeds.shape != scenes.shape:
        raise InputError(f"seed is one number, or one for each scene; its shape is {seeds.shape}, not {scenes.shape}")
    check_seeds(population.plan, scenes, seeds)
    return rows | {"seed": population.plan.with_seeds(scenes, seeds)[population.scene[rows["body"]]]}


def damage_in_boxes(simulation: Simulation, given: Arguments) -> BoxDamage:
    rows = given.rows(
        {"box": np.stack([given.vector(*(f"{end}_cm[{n}]" for n in range(3))) for end in ("min", "max")], axis=1)}
    )
    if (rows["box"][:, 0] > rows["box"][:, 1]).any():
        raise InputError("min_cm must not exceed max_cm on any axis")
    setup, body = simulation.setup, rows["body"]
    scale, ranges = simulation.state.vehicles.read(body)["scale"], np.zeros((len(body), 2, 3), np.int32)
    layouts, kinds = [kind.layout for kind in setup.plan.kinds], setup.population.kind[body]
    for number, layout in enumerate(layouts):
        ranges[kinds == number] = layout.index_box(rows["box"][kinds == number] / scale[kinds == number, None])
    found = simulation.lattices.measure(body, ranges[:, 0], (ranges[:, 1] - ranges[:, 0] + 1).clip(0))
    first_node, cell = np.array([(layout.bounds_cm[0], layout.cell_cm) for layout in layouts])[kinds].swapaxes(0, 1)
    deepest = np.where(found["max"][:, None] > 0, (first_node + found["deepest"] * cell) * scale, np.nan)
    most, mean, limit = (
        found["max"].copy(),
        found["mean"].copy(),
        setup.settings.max_displacement[setup.definition[body]],
    )
    results: list[Array] = [most / limit, mean / limit, most, mean, deepest]
    return BoxDamage(*map(given.shaped, results))
