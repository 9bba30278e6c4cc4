"""Where each scene's walls and trees stand."""

from typing import Any

import numpy as np

from crushform_gpu._arrays import Array
from crushform_gpu._hashing import mix
from crushform_gpu._inputs.plan import Plan, grid_offsets, labelled_numbers
from crushform_gpu._inputs.scenario import Tree, Wall
from crushform_gpu._settings.draws import FARTHEST


def _number(plan: Plan, label: str, value: Any, scenes: Array, count: int = 1) -> Array:
    """(scenes, count). Each of an entry's things draws its own."""
    if not isinstance(value, dict):
        return np.broadcast_to(value, (len(scenes), count))
    key = mix(plan.scene_keys(scenes)[:, None], np.arange(count))
    drawn = plan.sweeps.number(label, value, scenes.repeat(count), key.ravel())
    return drawn.reshape(-1, count).clip(-FARTHEST, FARTHEST)


def _places(plan: Plan, prefix: str, entry: Wall | Tree, key: str, scenes: Array, count: int = 1) -> Array:
    """[m] (scenes, count, 2)."""
    stated = enumerate(getattr(entry, key))
    return np.stack([_number(plan, f"{prefix}.{key}[{axis}]", value, scenes, count) for axis, value in stated], axis=-1)


def ends_of_wall(plan: Plan, number: int, scenes: Array) -> Array:
    """[m] (scenes, 2 ends, 2)."""
    wall = plan.scenario.wall[number]
    return np.concatenate([_places(plan, f"wall[{number}]", wall, key, scenes) for key in ("from_m", "to_m")], axis=1)


def wall_ends(plan: Plan, scenes: Array) -> Array:
    """[m] (scenes, walls, 2 ends, 2)."""
    ends = [ends_of_wall(plan, number, scenes) for number in range(len(plan.scenario.wall))]
    return np.stack(ends, axis=1) if ends else np.zeros((len(scenes), 0, 2, 2))


def tree_feet(plan: Plan, scenes: Array) -> Array:
    """[m] (scenes, trees, 2)."""
    feet = [
        _places(plan, f"tree[{number}]", tree, "position_m", scenes, tree.count) + grid_offsets(tree, tree.spacing_m)
        for number, tree in enumerate(plan.scenario.tree)
    ]
    return np.concatenate([np.zeros((len(scenes), 0, 2)), *feet], axis=1)


def drawn_places(plan: Plan, scenes: Array) -> dict[str, Array]:
    """By label, the numbers of walls and of single trees that vary."""
    entries: list[tuple[str, Wall | Tree]] = [(f"wall[{n}]", wall) for n, wall in enumerate(plan.scenario.wall)]
    entries += [(f"tree[{n}]", tree) for n, tree in enumerate(plan.scenario.tree) if tree.count == 1]
    return {
        label: _number(plan, label, value, scenes)[:, 0]
        for prefix, entry in entries
        for label, value in labelled_numbers(prefix, entry).items()
        if isinstance(value, dict)
    }
