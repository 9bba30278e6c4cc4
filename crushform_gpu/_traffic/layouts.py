"""The track tables of well-known data sets and tools, each told by its columns."""

import os
from collections.abc import Collection
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from crushform_gpu._errors import InputError
from crushform_gpu._text.csv_table import open_table, read_columns
from crushform_gpu._text.names import name_key


@dataclass(frozen=True)
class Layout:
    """`settings` are keys of `traffic.columns`, and count where the user states no other."""

    name: str = ""
    has: tuple[str, ...] = ()
    lacks: tuple[str, ...] = ()
    settings: dict[str, Any] = field(default_factory=dict)
    has_meta: bool = False  # NN_tracksMeta.csv and NN_recordingMeta.csv lie beside NN_tracks.csv
    upright_boxes: bool = False  # its length and width run along x and y, however the vehicle turns
    not_vehicles: tuple[str, ...] = ()  # types that mean something else in other tables
    sizeless_type: str = ""  # of an untyped track that has no size and is too fast for a pedestrian
    rate_varies: bool = False  # from file to file, so its speeds are asked for the frame rate
    has_run_up: bool = False  # it may log a run-up before time 0


PLAIN = Layout()
ESMINI_LOGGER = Layout("esmini's csv_logger", settings={"angle_unit": "rad"}, has_run_up=True)
_LAYOUTS = (
    Layout(
        "highD",
        has=("frame", "id", "x", "y", "width", "height", "xVelocity", "laneId"),
        lacks=("length",),
        settings={"length": "width", "width": "height", "reference": "top_left", "flip_y": True, "frame_rate": 25},
        has_meta=True,
        upright_boxes=True,
    ),
    Layout(
        "inD, rounD, exiD and uniD",
        has=("trackId", "frame", "trackLifetime", "xCenter", "yCenter"),
        settings={"angle_unit": "deg", "frame_rate": 25},
        has_meta=True,
        sizeless_type="bicycle",
    ),
    Layout(
        "Argoverse 2",
        has=("track_id", "object_type", "timestep", "position_x", "position_y"),
        settings={"angle_unit": "rad", "frame_rate": 10},
        not_vehicles=("unknown", "static", "background", "construction"),
    ),
    Layout(
        "esmini's dat2csv",
        has=("time", "id", "x", "y", "h", "p", "r"),
        settings={"heading": "h", "type": "name", "angle_unit": "rad", "reference": "rear_axle"},
        has_run_up=True,
    ),
    Layout(
        "a CommonRoad export",
        has=("time_step", "orientation"),
        settings={"angle_unit": "rad", "frame_rate": 10},
        rate_varies=True,
    ),
)
# Without single letters, of which a table may have both the small and the capital.
TELLING_COLUMNS = tuple(name for layout in _LAYOUTS for name in layout.has if len(name) > 1)


def layout_of(names: Collection[str]) -> Layout:
    keys = set(map(name_key, names))
    fitting = (one for one in _LAYOUTS if keys.issuperset(map(name_key, one.has)) and keys.isdisjoint(one.lacks))
    return next(fitting, PLAIN)


def frame_rate_beside(path: Path) -> float | None:
    if not (meta := _beside(path, "recordingMeta")):
        return None
    rate = float(read_columns(meta, ["frameRate"])["frameRate"][0])
    if not rate > 0:
        raise InputError(f"{meta}: frameRate is {rate:g}; it must be above 0")
    return rate


def classes_beside(path: Path) -> dict[str, str]:
    """Each track's class, by its id."""
    if not (meta := _beside(path, "tracksMeta")):
        return {}
    key = "trackId" if "trackId" in open_table(meta, ("trackId", "id", "class")).names else "id"
    columns = read_columns(meta, [], [key, "class"])
    return dict(zip(columns[key], columns["class"], strict=True))


def _beside(path: Path, role: str) -> Path | None:
    start, found, _ = path.name.rpartition("tracks")
    places = (path.with_name(f"{start}{role}.csv{packed}") for packed in ("", ".gz"))
    # Path's own raises for a name that has grown too long.
    return next((place for place in places if os.path.isfile(place)), None) if found else None  # noqa: PTH113
