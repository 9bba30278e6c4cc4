"""A scenario's `[traffic]` table."""

from collections.abc import Sequence
from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import BeforeValidator, Field, model_validator

from crushform_gpu._errors import unknown_name
from crushform_gpu._text.names import snake_case
from crushform_gpu._text.schema import Schema

MAX_VEHICLE_SIZE_M = 1000.0  # a long train
MASS_RANGE_KG = (1e-30, 1e30)  # a mass and its inverse fit in float32
_REFERENCES = (
    *("centre", "center", "front", "rear", "rear_axle", "front_left", "front_right", "rear_left", "rear_right"),
    *("top_left", "top_right", "bottom_left", "bottom_right"),
)


def _as_paths(value: Any) -> Any:
    paths = value if isinstance(value, list | tuple) else [value]
    return tuple(str(path) if isinstance(path, Path) else path for path in paths)


def _lower(value: Any) -> Any:
    return value.strip().lower() if isinstance(value, str) else value


def _as_reference(value: Any) -> Any:
    if isinstance(value, str):
        name = snake_case(value).replace("upper", "top").replace("lower", "bottom")
        if name not in _REFERENCES:
            raise unknown_name("reference point", value, _REFERENCES)
        return name
    offset = tuple(value) if isinstance(value, list | tuple) else (value, 0.0)
    if len(offset) != 2 or not all(type(part) in (int, float) and abs(part) <= MAX_VEHICLE_SIZE_M for part in offset):
        raise ValueError("give a point's name, or its metres from the box's centre as [ahead, left]")
    return offset


Paths = Annotated[tuple[Annotated[str, Field(min_length=1)], ...], BeforeValidator(_as_paths)]
Size = Annotated[float, Field(gt=0, le=MAX_VEHICLE_SIZE_M)]
AnyCase = BeforeValidator(_lower)


class VehicleType(Schema):
    """What the user says of one of the log's vehicle types. It overrules the log and the route files."""

    model: str | None = None
    mass_kg: Annotated[float, Field(ge=MASS_RANGE_KG[0], le=MASS_RANGE_KG[1])] | None = None
    length_m: Size | None = None
    width_m: Size | None = None


class TrackColumns(Schema):
    """Which column of a track table holds what, and in which units. What is not stated is found or guessed."""

    id: str | None = None
    time: str | None = None
    x: str | None = None
    y: str | None = None
    heading: str | None = None
    vx: str | None = None
    vy: str | None = None
    speed: str | None = None
    length: str | None = None
    width: str | None = None
    type: str | None = None
    scene: str | None = None
    valid: str | None = None

    time_unit: Annotated[Literal["s", "ms", "us", "ns"], AnyCase] | None = None
    frame_rate: Annotated[float, Field(gt=0)] | None = None  # [1/s] for a time column that counts frames
    length_unit: Annotated[Literal["m", "cm", "mm", "ft"], AnyCase] | None = None
    speed_unit: Annotated[Literal["m/s", "km/h", "mph", "ft/s"], AnyCase] | None = None
    angle_unit: Annotated[Literal["deg", "rad"], AnyCase] | None = None
    # `math` turns from +x towards +y, `compass` from +y towards +x.
    angle_convention: Annotated[Literal["math", "compass"], AnyCase] | None = None
    reference: Annotated[str | tuple[float, float], BeforeValidator(_as_reference)] | None = None
    flip_y: bool | None = None  # for left-handed maps and image coordinates

    @model_validator(mode="after")
    def _one_clock(self) -> Self:
        if self.time_unit and self.frame_rate:
            raise ValueError("give time_unit or frame_rate, not both")
        return self


class Traffic(Schema):
    """Logs to play, a scene each. Paths may be globs, and are relative to the scenario file."""

    collisions: Paths = ()
    tracks: Paths = ()
    routes: Paths = ()
    columns: TrackColumns | None = None
    types: dict[str, VehicleType] = Field(default_factory=dict)

    @model_validator(mode="after")
    def _has_logs(self) -> Self:
        if not self.collisions and not self.tracks:
            raise ValueError("name a log under collisions or tracks")
        if self.columns and not self.tracks:
            raise ValueError("columns describes track tables, but tracks names none")
        return self


def traffic_from_files(paths: Sequence[Path], routes: Sequence[Path]) -> Traffic:
    """Sort files into collision logs, tracks and routes by their content."""
    # Imported here, because a scenario without traffic should not pay for the readers.
    from crushform_gpu._traffic.files import sort_files

    collisions, tracks, found_routes = sort_files(paths)
    all_routes = [*found_routes, *(path.absolute() for path in routes)]
    return Traffic(collisions=_as_paths(collisions), tracks=_as_paths(tracks), routes=_as_paths(all_routes))
