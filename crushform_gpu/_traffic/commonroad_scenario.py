"""The obstacles of a CommonRoad XML scenario as rows of tracks, read by commonroad-io."""

import math
import re
import warnings
from numbers import Real
from pathlib import Path
from typing import Any

import numpy as np
from defusedxml import ElementTree

from crushform_gpu._arrays import Array
from crushform_gpu._errors import InputError, shown
from crushform_gpu._text.rows import Rows, TextColumn
from crushform_gpu._text.text import open_text
from crushform_gpu._traffic.layouts import Layout
from crushform_gpu._traffic.notices import Notices, listed
from crushform_gpu._traffic.spec import TrackColumns
from crushform_gpu._traffic.track_source import TrackSource
from crushform_gpu._traffic.xml_rows import elements, number

MAX_CHARACTERS = 200_000_000  # the library holds the whole document in memory
_MAX_NUMBER = 1e30
# By tag. The library takes turns off an angle one at a time, and keeps a time as an integer of any size.
_MOST = {"orientation": 1e5, "hitchAngle": 1e5, "time": _MAX_NUMBER}
_OBSTACLES = ("obstacle", "staticObstacle", "dynamicObstacle")
_STATE = ("time", "x", "y", "heading", "speed")
_BOX = ("length", "width", "centre_x", "centre_y")
_STATIC = "static"  # the type of a static obstacle of unknown type, which is a vehicle only if its size says so


def open_commonroad(path: Path, notices: Notices) -> TrackSource:
    with open_text(path) as stream:
        text = stream.read(MAX_CHARACTERS + 1)
    if len(text) > MAX_CHARACTERS:
        raise InputError(f"{path}: more than the limit of {MAX_CHARACTERS:,} characters for a CommonRoad scenario")
    # This pass also refuses entities, before the library sees any.
    lines = {one.attributes.get("id"): one.line for one in elements(path) if one.tag in _OBSTACLES and one.depth == 1}
    document = re.sub(r"^\s*<\?xml.*?\?>", "", text, flags=re.S).encode()
    try:
        root = ElementTree.fromstring(document)
    except ElementTree.ParseError as error:  # unlike that pass, it heeds namespaces
        raise InputError(f"{path}: not valid XML: {error}") from None
    _check_sizes(root, path)
    turns = _shape_poses(root, path, lines)
    del root  # the library builds its own
    scenario, problems, boxes = _read(path, document)
    if problems.planning_problem_dict:
        notices.add(path, "the ego vehicle of a planning problem has no trajectory, so it is left out")
    obstacles = {obstacle.obstacle_id: obstacle for obstacle in scenario.obstacles}
    states = {name: _states(obstacles[name]) for name in sorted(boxes)}
    if unsure := [str(name) for name, own in states.items() if not len(own)]:
        notices.add(path, f"obstacles whose states are sets or intervals are left out ({listed(unsure)})")
    last_step = max([1, *(own[:, 0].max() for own in states.values() if len(own))])
    blocks, types = [np.zeros((0, len(_STATE) + len(_BOX)))], []
    for name, own in states.items():
        obstacle = obstacles[name]
        kind = obstacle.obstacle_type.value
        if obstacle.obstacle_role.value == "static" and len(own):
            own = np.array([[step, *own[0, 1:4], 0] for step in (0, last_step)])
            kind = _STATIC if kind == "unknown" else kind
        own[:, 1:4] += turns.get(str(name), 0)
        blocks.append(np.column_stack([own, np.tile(boxes[name], (len(own), 1))]))
        types.append(kind)
    numbers = dict(zip((*_STATE, *_BOX), np.concatenate(blocks).T, strict=True))
    codes = np.repeat(np.arange(len(states)), [len(block) for block in blocks[1:]])
    words = {"id": TextColumn(codes, list(map(str, states))), "type": TextColumn(codes, types)}
    line = np.array([lines.get(str(name), 0) for name in states], np.int32)[codes]
    settings = TrackColumns(frame_rate=1 / scenario.dt, angle_unit="rad", angle_convention="math")
    names = {name: name for name in (*numbers, *words)}
    return TrackSource(path, [Rows(path, line, numbers, words)], names, settings, Layout("CommonRoad"))


def _read(path: Path, document: bytes) -> tuple[Any, Any, dict[int, list[float]]]:
    """The scenario, its planning problems, and the box around each obstacle's shape."""
    try:
        from commonroad.common.file_reader import CommonRoadFileReader
        from commonroad.scenario.state import CustomState
    except ImportError:
        raise InputError(f'{path}: this needs the commonroad extra: pip install ".[commonroad]" in a clone') from None
    try:
        with warnings.catch_warnings(action="ignore"):  # of maps and scenario ids, which do not matter here
            scenario, problems = CommonRoadFileReader(document).open()
            origin = CustomState(time_step=0, position=np.zeros(2), orientation=0.0, hitch_angle=0.0)
            boxes = {}
            for obstacle in (*scenario.dynamic_obstacles, *scenario.static_obstacles):
                low, high = np.reshape(obstacle.obstacle_shape.compute_occupancy(origin).shapely_object.bounds, (2, 2))
                boxes[obstacle.obstacle_id] = [*(high - low), *(high + low) / 2]
    except Exception as error:  # the library checks little, so a bad file fails in it in any way
        raise InputError(f"{path}: commonroad-io cannot read it: {type(error).__name__}: {str(error)[-200:]}") from None
    if not 1 / _MAX_NUMBER < scenario.dt < _MAX_NUMBER:
        raise InputError(f"{path}: timeStepSize is {shown(scenario.dt)}; it must be above 0, in seconds")
    return scenario, problems, boxes


def _states(obstacle: Any) -> Array:
    """(n, 5) in the order of _STATE; none if a time or a place is not exact."""
    prediction = getattr(obstacle, "prediction", None)
    trajectory = getattr(prediction, "trajectory", None)
    states = [obstacle.initial_state, *(trajectory.state_list if trajectory else ())]
    is_exact = all(isinstance(one.time_step, Real) and isinstance(one.position, np.ndarray) for one in states)
    if not is_exact or (prediction is not None and trajectory is None):
        return np.zeros((0, len(_STATE)))
    return np.array(
        [[one.time_step, *one.position[:2], _exact(one, "orientation"), _speed(one)] for one in states], float
    )


def _exact(state: Any, name: str) -> float:
    value = getattr(state, name, None)
    return float(value) if isinstance(value, Real) else math.nan


def _speed(state: Any) -> float:
    """Where a state has a `velocity_y`, its `velocity` is only one part, so the positions give the speed."""
    return _exact(state, "velocity") if math.isnan(_exact(state, "velocity_y")) else math.nan


def _check_sizes(root: Any, path: Path) -> None:
    for tag, most in _MOST.items():
        for text in (text.strip() for element in root.iter(tag) for text in element.itertext()):
            try:
                size = abs(float(text))
            except ValueError:  # the library names what is no number
                continue
            if size > most:
                raise InputError(f"{path}: <{tag}> holds {shown(text)}, which is past the limit of {most:g}")


def _shape_poses(root: Any, path: Path, lines: dict[str | None, int]) -> dict[str, list[float]]:
    """The x, y and orientation that the format lets a rectangle have of its own, and that the library drops."""
    return {
        obstacle.get("id"): [
            number(shape.findtext(part) or "0", part, path, lines.get(obstacle.get("id"), 1))
            for part in ("center/x", "center/y", "orientation")
        ]
        for obstacle in root
        if obstacle.tag in _OBSTACLES and (shape := obstacle.find("shape/rectangle")) is not None
    }
