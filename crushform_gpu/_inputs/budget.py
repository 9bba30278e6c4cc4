"""How much memory a plan's scenes take, to size batches and to refuse what cannot fit before any work."""

import math
from typing import Any

import numpy as np

from crushform_gpu._arrays import Array
from crushform_gpu._errors import InputError
from crushform_gpu._inputs.plan import Plan
from crushform_gpu._settings.draws import Draw
from crushform_gpu.kernels import resources

MOST_FRAMES = 100_000
HIT_BYTES = 1000  # while it is applied, with its reports and its row of history

# [bytes] from the widths of the engine's tables, rounded up.
_PER_VEHICLE, _PER_PANE, _PER_PART, _PER_FIXTURE = 600, 80, 60, 350
_PER_VARIANT_UNIT, _PER_HIT, _PER_NODE, _PER_SHARD = 300, 250, 16, 100
_PAST_HIT, _PAST_EVENT = 400, 40
_FRAME_VEHICLE, _FRAME_TREE, _FRAME_DAMAGE, _FRAME_UNIT = 67, 50, 120, 100
_LOST_PARTS_SHARE = 0.25  # of a lattice, kept as the shapes of parts that came off
_CRASHES_PER_VEHICLE = 4
_SCALARS_PER_BODY, _SCALARS_PER_UNIT = 128, 36  # in the widest device table, contacts included
_MOST_SCALARS, _NODES_A_TILE = 1 << 30, 16


def _most_units(plan: Plan) -> tuple[int, int]:
    return max(len(kind.panes) for kind in plan.kinds), max(len(kind.parts) for kind in plan.kinds)


def lattice_bytes(plan: Plan) -> int:
    return _PER_NODE * max(math.prod(kind.layout.resolution) for kind in plan.kinds)


def undented_scene_bytes(plan: Plan) -> int:
    """Of the largest scene."""
    panes, parts = _most_units(plan)
    vehicle = _PER_VEHICLE + _PER_PANE * panes + _PER_PART * parts + _PER_HIT * len(plan.scenario.hit)
    fixtures = _PER_FIXTURE * (plan.tree_count + len(plan.scenario.wall))
    variant = _PER_VARIANT_UNIT * (panes + parts) * len(plan.kinds) * any(d.form != "sweep" for d in plan.setting_draws)
    return int(plan.scene_sizes.max()) * vehicle + fixtures + variant


def scripted_dents(plan: Plan) -> int:
    """The most vehicles of one scene that the scenario's own hits name."""
    size, log = int(plan.scene_sizes.max()), plan.assets.hit_log
    named = [hit.vehicle for hit in plan.scenario.hit]
    logged = np.zeros(0, int) if log is None else log.columns["vehicle"]
    if None in named or (logged < 0).any():
        return size
    return min(size, int(np.count_nonzero(np.bincount(logged))) + sum(len(vehicles or ()) for vehicles in named))


def least_bytes(plan: Plan, scene_count: int) -> int:
    """For that many scenes to start, and for the scripted dents of one."""
    return scene_count * undented_scene_bytes(plan) + scripted_dents(plan) * lattice_bytes(plan)


def require_memory(plan: Plan, scene_count: int) -> None:
    needed = least_bytes(plan, scene_count)
    what = f"{scene_count:,} scenes" if scene_count > 1 else "a scene"
    advice = "take fewer at once, as `crushform run` does" if scene_count > 1 else "split it into smaller scenes"
    resources.require(needed, f"{plan.where}: {what} of {plan.scene_sizes.max():,} vehicles", advice)


def most_scenes_indexed(plan: Plan) -> int:
    """How many scenes keep every device table within 2^30 numbers. Lattices are in banks, but not their directories."""
    bodies = int(plan.scene_sizes.max()) + plan.tree_count + len(plan.scenario.wall)
    panes, parts = _most_units(plan)
    directories = lattice_bytes(plan) // _PER_NODE // _NODES_A_TILE * (3 + parts)  # its own, and each lost part's
    width = max(_SCALARS_PER_BODY, _SCALARS_PER_UNIT * max(panes, parts), directories)
    return max(1, _MOST_SCALARS // (max(bodies, len(plan.kinds)) * width))


def frame_count(plan: Plan, steps: int) -> int:
    interval = plan.scenario.record.interval
    return 0 if interval is None else int(steps / max(1, interval / plan.step_seconds) + 1e-6) + 1


def frame_bytes(plan: Plan, scenes: Any, vehicles: Any, damaged: Any, shards: Any) -> Any:
    """Of one frame, without its lattices. The counts may be arrays."""
    units = sum(_most_units(plan))
    undamaged = vehicles * _FRAME_VEHICLE + scenes * plan.tree_count * _FRAME_TREE
    return undamaged + damaged * (_FRAME_DAMAGE + units * _FRAME_UNIT) + shards * _PER_SHARD


def _sizes(plan: Plan) -> Array:
    return np.resize(plan.scene_sizes, plan.scene_count)


def least_frame_bytes(plan: Plan, steps: int) -> int:
    """What the frames take even if nothing is damaged."""
    if not (frames := frame_count(plan, steps)):
        return 0
    recorded = plan.scenario.record.scenes
    sizes = _sizes(plan) if recorded is None else _sizes(plan)[np.unique(recorded).astype(int)]
    return frames * int(frame_bytes(plan, len(sizes), int(sizes.sum()), 0, 0))


def require_frames(plan: Plan, steps: int, scene_count: int = 1) -> None:
    """Refuse more frames than a run may have, or than memory can hold for that many scenes at once."""
    frames, advice = frame_count(plan, steps), "choose a longer interval, or a shorter span of time"
    if frames > MOST_FRAMES:
        raise InputError(
            f"{plan.where}: record.interval gives {frames:,} frames, and the limit is {MOST_FRAMES:,}; {advice}"
        )
    if frames:
        each = frame_bytes(plan, 1, int(plan.scene_sizes.max()), 0, 0)
        resources.require(frames * scene_count * each, f"{plan.where}: {frames:,} frames", advice)


def _scripted_hits(plan: Plan, sizes: Array) -> Array:
    """How many hits the scenario and its hit log give each scene."""
    hits = np.zeros(plan.scene_count)
    for hit in plan.scenario.hit:
        scenes = slice(None) if hit.scene is None else np.array(hit.scene, int)
        hits[scenes] += sizes[scenes] if hit.vehicle is None else len(hit.vehicle)
    if log := plan.assets.hit_log:
        for_all = log.columns["vehicle"] < 0
        for rows, each in ((for_all, sizes), (~for_all, 1)):
            counts = np.bincount(log.columns["scene"][rows] + 1, minlength=plan.scene_count + 1)
            hits += (counts[0] + counts[1:]) * each  # scene -1 is every one
    return hits


def _crash_hits(plan: Plan, sizes: Array) -> Array:
    logged = np.resize([2 * len(log.crashes["time"]) for log in plan.assets.traffic] or 0, plan.scene_count)
    scenario = plan.scenario
    has_obstacles = plan.scene_sizes.max() > 1 or scenario.wall or scenario.tree
    can_crash = has_obstacles and any(fleet.speed or fleet.throttle for fleet in scenario.fleet)
    return logged + sizes * _CRASHES_PER_VEHICLE * bool(can_crash)


def _live_shards(plan: Plan, struck: Array) -> Array | int:
    if plan.values["world.judge_only"]:
        return 0

    def values(setting: Any) -> Any:
        return plan.in_scenes(setting, np.arange(plan.scene_count)) if isinstance(setting, Draw) else setting

    each = max(
        sum(
            np.max(values(pane["glass.max_shard_tiles"]) * values(pane["glass.shards_per_tile"])) for pane in kind.panes
        )
        for kind in plan.kinds
    )
    thrown, cap = (
        struck * each * values(plan.values["shards.shard_scale"]),
        values(plan.values["shards.max_live_shards"]),
    )
    return np.where(cap > 0, np.minimum(thrown, cap), thrown)


def worst_case_bytes(plan: Plan) -> tuple[Array, Array]:
    """Each scene's host and device memory, if every vehicle that can be struck is dented and loses all its glass."""
    record, sizes, units = plan.scenario.record, _sizes(plan), sum(_most_units(plan))
    hits = _scripted_hits(plan, sizes) + _crash_hits(plan, sizes)
    struck, lattice, undented = np.minimum(hits, sizes), lattice_bytes(plan), undented_scene_bytes(plan)
    shards = _live_shards(plan, struck)
    host = undented / 2 + struck * lattice * _LOST_PARTS_SHARE + shards * _PER_SHARD
    if record.history:
        host += hits * _PAST_HIT + struck * 2 * units * _PAST_EVENT
    if frames := frame_count(plan, plan.last_step):
        frame = frame_bytes(plan, 1, sizes, struck, shards)
        recorded = slice(None) if record.scenes is None else np.array(record.scenes, int)
        host[recorded] += (frames * frame + np.minimum(hits, frames * struck) * lattice)[recorded]
    return host, undented / 2 + struck * lattice
