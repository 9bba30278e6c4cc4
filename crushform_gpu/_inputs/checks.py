"""What must hold between a plan's settings and inputs, checked for every scene before any work."""

import copy
import logging
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

from crushform_gpu._arrays import Array
from crushform_gpu._errors import InputError, at_key, shown, unknown_name
from crushform_gpu._inputs.fixtures import ends_of_wall
from crushform_gpu._inputs.kinds import SHARD_SLOTS, Kind, Values
from crushform_gpu._inputs.names import check_names
from crushform_gpu._inputs.plan import Plan, grid_columns
from crushform_gpu._inputs.scenario import LONGEST_WALL_M, MAX_DELTA_V, MAX_SECONDS, WALL_LENGTHS, Scenario, anchored
from crushform_gpu._settings.draws import Draw, varies
from crushform_gpu._settings.layers import matches
from crushform_gpu._settings.registry import SETTINGS, SHARD_MOTION
from crushform_gpu._text.names import name_key

GRAVITY = 9.81  # [m/s^2]
LONGEST_GRID_M = 3.4e10  # the map has 2^31 cells of 16 m each way
_log = logging.getLogger("crushform_gpu")

# The first must exceed the second, or with True may also equal it.
_ORDERED = (
    ("glass.break_delta_v", "glass.crack_delta_v", False),
    ("glass.max_crack_radius_cm", "glass.min_crack_radius_cm", True),
    ("glass.shard_max_size_cm", "glass.shard_min_size_cm", True),
)


def checked_plan(scenario: Scenario, backend: str = "auto") -> Plan:
    """Kernels read a log's tracks, so a scenario with any starts the backend."""
    if scenario.traffic and scenario.traffic.tracks:
        from crushform_gpu.kernels import runtime

        runtime.start(backend)
    plan = Plan(anchored(scenario, Path()))
    check_names(plan)
    _check_draws(plan)
    _warn_of_unused_draws(plan)
    _check_unit_patterns(plan)
    _check_shard_systems(plan)
    for kind in plan.kinds:
        _check_kind(plan, kind)
    for species in plan.species:
        _check_species(plan, species.values, f"{plan.where}: species {species.name!r}")
    _check_numbers(plan)
    _check_grids(plan)
    _check_walls(plan)
    _check_hit_log(plan)
    for mesh in plan.shard_meshes:
        with at_key(plan.where, "glass.shard_meshes"):
            plan.assets.prop("shard", mesh)
    for warning in dict.fromkeys(warning for kind in plan.kinds for warning in _warnings(plan, kind)):
        _log.warning(warning)
    return plan


def check_seeds(plan: Plan, scenes: Array, seeds: Array) -> None:
    """Refuse seeds with which these scenes would draw a setting or a wall that a scenario may not have."""
    redrawn = copy.copy(plan)
    redrawn.seeds = plan.with_seeds(scenes, seeds)
    _check_walls(redrawn)
    if plan.setting_draws:
        _check_draws(redrawn)
        for kind in plan.kinds:
            _check_kind(redrawn, kind)
        for species in plan.species:
            _check_species(redrawn, species.values, f"{plan.where}: species {species.name!r}")


def target_number(plan: Plan, name: str, where: str = "") -> int:
    """The index of a target in the plan's list, in any spelling."""
    if name in plan.target_names:
        return plan.target_names.index(name)
    keys = [name_key(target) for target in plan.target_names]
    if name_key(name) not in keys:
        raise unknown_name("target", name, plan.target_names, where)
    return keys.index(name_key(name))


def node_limits(kind: Kind) -> tuple[Array, Array]:
    """(nx, ny, nz) each: the zones' stiffness, and their cap [cm] (infinite outside them)."""
    stiffness, cap = np.ones(kind.layout.resolution), np.full(kind.layout.resolution, np.inf)
    for zone in kind.values["profile.stiffness_zones"]:
        nodes = tuple(kind.layout.nodes_in_box(zone["box"]).T)
        stiffness[nodes] = zone["stiffness"]
        cap[nodes] = np.inf if zone["max_depth"] is None else zone["max_depth"]
    return stiffness, cap


def _all_values(plan: Plan, value: Any) -> Array:
    return plan.in_scenes(value, np.arange(plan.scene_count if isinstance(value, Draw) else 1))


def _require(holds: Array, where: str, message: str, *numbers: Array) -> None:
    """Refuse the first scene for which `holds` is false, with its `numbers` put into the message."""
    if not holds.all():
        scene = int(np.argmin(holds))
        figures = (f"{np.broadcast_to(number, holds.shape)[scene]:g}" for number in numbers)
        raise InputError(f"{where}: {message.format(*figures)}{f' (in scene {scene})' if len(holds) > 1 else ''}")


def _require_order(plan: Plan, values: Values, where: str, greater: str, lesser: str, may_equal: bool) -> None:
    high, low = _all_values(plan, values[greater]), _all_values(plan, values[lesser])
    message = f"{greater} ({{}}) must {'not be under' if may_equal else 'exceed'} {lesser} ({{}})"
    _require(high >= low if may_equal else high > low, where, message, high, low)


def _check_draws(plan: Plan) -> None:
    for draw in plan.setting_draws:
        setting = next(setting for name, setting in SETTINGS.items() if draw.label.endswith(name))
        values = _all_values(plan, draw)
        _require(
            setting.allows(values), plan.where, f"{setting.name} is drawn as {{}}; it must be {setting.range}", values
        )


def _warn_of_unused_draws(plan: Plan) -> None:
    tables = [plan.values, *(species.values for species in plan.species)]
    tables += [values for kind in plan.kinds for values in (kind.values, *kind.panes, *kind.parts)]
    used = {value for values in tables for value in values.values() if isinstance(value, Draw)}
    for draw in plan.setting_draws:
        if draw not in used:
            _log.warning(f"{plan.where}: {draw.label} varies, but it is overruled or nothing in the scenario uses it")


def _check_unit_patterns(plan: Plan) -> None:
    scopes = [(plan.shared, plan.kinds), (plan.overrides, plan.kinds)]
    scopes += [
        (layer, [plan.kinds[n] for n in kinds])
        for layer, kinds in zip(plan.fleet_layers, plan.fleet_kinds, strict=True)
    ]
    for layer, kinds in scopes:
        for pattern, values in layer.units.items():
            for group in {SETTINGS[name].group for name in values} or {"hinge"}:
                names = {u.name for k in kinds for u in (k.model.panes if group == "glass" else k.model.parts)}
                if not any(matches(name, pattern) for name in names):
                    raise unknown_name("pane" if group == "glass" else "part", pattern, names, layer.where)


def _check_shard_systems(plan: Plan) -> None:
    systems = plan.values["shards.systems"]
    motion = {setting.name.partition(".")[2]: setting for setting in SHARD_MOTION}
    for name, values in systems.items():
        for key, value in values.items():
            if key not in motion:
                raise unknown_name("key", key, motion, f"{plan.where}: shards.systems.{name}")
            motion[key].check(value, f"{plan.where}: shards.systems.{name}")
    named = [pane["glass.shard_system"] for kind in plan.kinds for pane in kind.panes]
    for name in (plan.values["shards.default_glass_shard_system"], *named):
        if name and name not in systems:
            raise unknown_name("shard system", name, systems, plan.where)


def _check_kind(plan: Plan, kind: Kind) -> None:
    for pane, values in zip(kind.model.panes, kind.panes, strict=True):
        if "impact" in map(name_key, values["glass.hit_responses"]):
            raise InputError(
                f"{plan.where}: glass.hit_responses takes kinds of point damage; an impact goes by its delta_v"
            )
        for greater, lesser, may_equal in _ORDERED:
            _require_order(plan, values, f"{plan.where}: {kind.model.name}'s {pane.name}", greater, lesser, may_equal)


def _check_species(plan: Plan, values: Values, where: str) -> None:
    limit = "release" if values["tree.yield_mode"] == "fell_and_fall" else "stop"
    _require_order(plan, values, where, f"tree.{limit}_angle_degrees", "tree.yield_angle_degrees", False)
    spring = _all_values(plan, values["tree.drive_position_strength"])
    needed = _all_values(plan, values["tree.mass_kg"]) * GRAVITY * values["tree.height_m"] / 2 * 1e4
    message = "tree.drive_position_strength ({}) is too weak to hold the trunk up; it must exceed {}"
    _require(spring > needed, where, message, spring, needed)
    with at_key(where, "tree.mesh"):
        plan.assets.prop("trunk", values["tree.mesh"])


def _check_numbers(plan: Plan) -> None:
    scenario = plan.scenario
    limits = {"scene": plan.scene_count, "vehicle": int(plan.scene_sizes.max())}
    named = [("record.scenes", "scene", scenario.record.scenes)]
    named += [
        (f"observer[{n}]", "vehicle", [o.vehicle]) for n, o in enumerate(scenario.observer) if o.vehicle is not None
    ]
    for table in ("hit", "repair", "wash"):
        for n, entry in enumerate(getattr(scenario, table)):
            named += [(f"{table}[{n}]", "scene", entry.scene), (f"{table}[{n}]", "vehicle", entry.vehicle)]
    for key, what, numbers in named:
        if numbers and max(numbers) >= limits[what]:
            raise InputError(f"{plan.where}: {key}: {no_such(what, max(numbers), limits[what])}")
    for n, hit in enumerate(scenario.hit):
        if hit.target is not None:
            target_number(plan, hit.target, f"{plan.where}: hit[{n}]")


def _check_grids(plan: Plan) -> None:
    for table in ("fleet", "tree"):
        for number, entry in enumerate(getattr(plan.scenario, table)):
            columns, spacing = grid_columns(entry), entry.spacing_m or (0, 0)
            reach = max((min(entry.count, columns) - 1) * spacing[0], (entry.count - 1) // columns * spacing[1])
            if reach > LONGEST_GRID_M:
                raise InputError(
                    f"{plan.where}: {table}[{number}]: its grid is {reach:g} m long; the limit is {LONGEST_GRID_M:g}"
                )


def _check_walls(plan: Plan) -> None:
    for number, wall in enumerate(plan.scenario.wall):
        if varies(*wall.from_m, *wall.to_m):
            span = np.ptp(ends_of_wall(plan, number, np.arange(plan.scene_count)), axis=1).max(axis=1)
            _require((span > 0) & (span <= LONGEST_WALL_M), f"{plan.where}: wall[{number}]", WALL_LENGTHS)


def no_such(what: str, number: int, count: int) -> str:
    return f"unknown {what} {number}; " + (f"they are numbered 0 to {count - 1}" if count else "there are none")


def _check_hit_log(plan: Plan) -> None:
    log = plan.assets.hit_log
    if log is None:
        return
    rows = log.columns
    for number, name in enumerate(log.targets):
        if (lines := rows["line"][rows["target"] == number]).size:
            target_number(plan, name, f"{log.source}, line {lines[0]}")
    sizes = np.where(rows["scene"] < 0, plan.scene_sizes.max(), plan.scene_sizes[rows["scene"] % len(plan.scene_sizes)])
    for what, count in (("scene", np.broadcast_to(plan.scene_count, len(sizes))), ("vehicle", sizes)):
        if (bad := np.flatnonzero(rows[what] >= count)).size:
            row = bad[0]
            raise InputError(f"{log.source}, line {rows['line'][row]}: {no_such(what, rows[what][row], count[row])}")
    for column, limit in (("time", MAX_SECONDS), ("delta_v", MAX_DELTA_V)):
        if (bad := np.flatnonzero(rows[column] > limit)).size:
            raise InputError(f"{log.source}, line {rows['line'][bad[0]]}: {column} is past the limit of {limit:g}")


def _warnings(plan: Plan, kind: Kind) -> Iterator[str]:
    name = kind.model.name
    tags = {tag for mesh in kind.model.meshes for tag in mesh.tags}
    for tag in {*kind.values["profile.include_tags"], *kind.values["profile.exclude_tags"]} - tags:
        yield f"no mesh of {name} has the tag {shown(tag)}"
    for number, (pane, values) in enumerate(zip(kind.model.panes, kind.panes, strict=True)):
        if not kind.shard_meshes(number):
            yield f"{name}'s {pane.name} has no glass.shard_meshes, so it breaks without shards"
        elif len(set(values["glass.shard_meshes"] or ())) > SHARD_SLOTS:
            yield f"{name}'s {pane.name} has more than {SHARD_SLOTS} shard meshes; the rest reuse the first slots"
    if not (kind.values["profile.hinged_parts"] and kind.values["profile.dents"]):
        return
    cap = np.minimum(node_limits(kind)[1], _all_values(plan, kind.values["profile.max_displacement"]).min())
    for number, (part, values) in enumerate(zip(kind.model.parts, kind.parts, strict=True)):
        vertices = np.concatenate([m.vertices for m in kind.model.meshes if m.part == number and m.pane < 0])
        in_box = cap[tuple(kind.layout.nodes_in_box(np.array([vertices.min(axis=0), vertices.max(axis=0)])).T)]
        radius = _all_values(plan, values["hinge.pin_radius"]).min()
        near_pin = cap[tuple(kind.layout.nodes_near(np.array(part.hinge.pin), radius)[0].T)]
        for reading, deepest in (("mean", in_box.mean() if in_box.size else 0), ("pin", near_pin.max())):
            needed = _all_values(plan, values[f"hinge.detach_{reading}_threshold"]).max()
            if needed > deepest:
                yield (
                    f"{name}'s {part.name}: hinge.detach_{reading}_threshold needs a depth of {needed:g} cm, "
                    f"but profile.max_displacement and the zones allow {deepest:g} cm there"
                )
