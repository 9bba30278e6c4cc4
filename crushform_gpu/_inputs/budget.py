"""How much memory a plan's scenes take, to refuse what cannot fit before any work."""

import math

import numpy as np
import psutil

from crushform_gpu._errors import InputError
from crushform_gpu._inputs.plan import Plan

# [bytes] from the widths of the engine's tables, rounded up.
_PER_VEHICLE, _PER_PANE, _PER_PART, _PER_FIXTURE, _PER_VARIANT_UNIT, _PER_HIT, _PER_NODE = (
    500,
    80,
    40,
    350,
    300,
    250,
    16,
)


def lattice_bytes(plan: Plan) -> int:
    return _PER_NODE * max(math.prod(kind.layout.resolution) for kind in plan.kinds)


def undented_scene_bytes(plan: Plan) -> int:
    """Of the largest scene."""
    panes, parts = (max(len(getattr(kind, units)) for kind in plan.kinds) for units in ("panes", "parts"))
    vehicle = _PER_VEHICLE + _PER_PANE * panes + _PER_PART * parts + _PER_HIT * len(plan.scenario.hit)
    fixtures = _PER_FIXTURE * (plan.tree_count + len(plan.scenario.wall))
    variant = _PER_VARIANT_UNIT * (panes + parts) * len(plan.kinds) * any(d.form != "sweep" for d in plan.setting_draws)
    return int(plan.cast_sizes.max()) * vehicle + fixtures + variant


def scripted_dents(plan: Plan) -> int:
    """The most vehicles of one scene that the scenario's own hits name."""
    size, log = int(plan.cast_sizes.max()), plan.assets.hit_log
    named = [hit.vehicle for hit in plan.scenario.hit]
    logged = np.zeros(0, int) if log is None else log.columns["vehicle"]
    if None in named or (logged < 0).any():
        return size
    return min(size, np.count_nonzero(np.bincount(logged)) + sum(len(vehicles or ()) for vehicles in named))


def require_memory(plan: Plan, scene_count: int) -> None:
    """Refuse that many scenes at once if they cannot start, or if the scripted dents of a single one cannot fit."""
    needed = scene_count * undented_scene_bytes(plan) + scripted_dents(plan) * lattice_bytes(plan)
    if needed > (free := psutil.virtual_memory().available):
        what = f"{scene_count:,} scenes" if scene_count > 1 else "a scene"
        raise InputError(
            f"{plan.where}: {what} of {plan.cast_sizes.max():,} vehicles would need {needed / 2**30:.1f} GiB of memory, "
            f"and {free / 2**30:.1f} GiB is free; `crushform run` takes many smaller scenes in batches"
        )
