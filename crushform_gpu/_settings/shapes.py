"""The types of the settings that are not plain numbers, switches or words."""

import math
import re
from typing import Annotated, Any, Literal, get_args

from pydantic import AfterValidator, BaseModel, BeforeValidator, ConfigDict, Field, model_validator

from crushform_gpu._settings.unreal import mirrored_box
from crushform_gpu._text.names import snake_case

MAX_NODES = 1 << 18

Coordinate = Annotated[float, Field(ge=-1e5, le=1e5)]
Point = tuple[Coordinate, Coordinate, Coordinate]


def _ordered(box: tuple[Point, Point]) -> tuple[Point, Point]:
    if any(low > high for low, high in zip(*box, strict=True)):
        raise ValueError("the first corner must be the least on every axis")
    return box


def _tiled(resolution: tuple[int, int, int]) -> tuple[int, int, int]:
    if any(count < 4 or count % 4 for count in resolution):
        raise ValueError("each axis must be a multiple of 4")
    if math.prod(resolution) > MAX_NODES:
        raise ValueError(f"a lattice has at most {MAX_NODES:,} nodes")
    return resolution


def _word(value: Any) -> Any:
    """Unreal spells its object types ECC_Vehicle and so on."""
    return snake_case(value).removeprefix("ecc_") if isinstance(value, str) else value


def _in_our_axes(box: Any) -> Any:
    """Two corners in a list are in our axes. A table is Unreal's box, in its axes: `{ Min, Max, IsValid }`."""
    if not isinstance(box, dict) or not box:
        return box or None
    unreal = _UnrealBox.model_validate(box)
    return mirrored_box(_ordered((unreal.min, unreal.max))) if unreal.is_valid else None


def _vector(point: Any) -> Any:
    axes = {key.lower(): value for key, value in point.items()} if isinstance(point, dict) else {}
    return [axes[axis] for axis in "xyz"] if set(axes) == set("xyz") else point


def _shard_mesh(name: str) -> str:
    return re.sub(r"(?i)^SM_CF_GlassShard_0([1-6])$", r"shard_\1", name)


def _words(value: Any) -> Any:
    return value.split(",") if isinstance(value, str) else value


_Corners = Annotated[tuple[Point, Point], AfterValidator(_ordered)]
Box = Annotated[_Corners, BeforeValidator(_in_our_axes)]
OptionalBox = Annotated[_Corners | None, BeforeValidator(_in_our_axes)]
ShardMeshes = list[Annotated[str, AfterValidator(_shard_mesh)]] | None
Resolution = Annotated[tuple[int, int, int], AfterValidator(_tiled)]
HitResponses = dict[str, Annotated[Literal["cracked", "broken"], BeforeValidator(_word)]]
_ObjectType = Annotated[Literal["vehicle", "pawn", "physics_body"], BeforeValidator(_word)]
BlockingTypes = Annotated[list[_ObjectType], BeforeValidator(_words)]


class _Table(BaseModel):
    model_config = ConfigDict(extra="forbid", allow_inf_nan=False)

    @model_validator(mode="before")
    @classmethod
    def _any_case(cls, data: Any) -> Any:
        return {snake_case(key): value for key, value in data.items()} if isinstance(data, dict) else data


class _UnrealBox(_Table):
    min: Annotated[Point, BeforeValidator(_vector)]
    max: Annotated[Point, BeforeValidator(_vector)]
    is_valid: bool = True


class StiffnessZone(_Table):
    box: Box
    stiffness: float = Field(1.0, ge=0, le=100)
    max_depth: float | None = Field(None, ge=0)


class FaceCrush(_Table):
    stiffness: float = Field(1.0, ge=0, le=100)
    extra_delta_v: float = Field(0.0, ge=0, le=100)
    narrowing: float = Field(0.0, ge=-1, le=1)
    off_centre: float = Field(0.0, ge=-3, le=3)


class Chance(_Table):
    base: float = Field(ge=-100, le=100)
    per_delta_v: float = Field(0.0, ge=0, le=100)
    per_aside: float = Field(0.0, ge=-100, le=100)


class InjuryCurve(_Table):
    base: float = Field(ge=-100, le=100)
    per_root_delta_v: float = Field(ge=0, le=100)


_Face = Literal["front", "rear", "side"]
_Outcome = Literal[
    "windshield_damaged", "windshield_holed", "side_window_broken", "rear_window_broken", "door_jammed", "door_opened"
]
FACES: tuple[str, ...] = get_args(_Face)
OUTCOMES: tuple[str, ...] = get_args(_Outcome)
StiffnessZones = list[StiffnessZone]
InjuryCurves = Annotated[dict[Annotated[_Face, BeforeValidator(_word)], InjuryCurve], Field(min_length=1)]
CrushByFace = dict[Annotated[_Face, BeforeValidator(_word)], FaceCrush]
Chances = dict[Annotated[_Outcome, BeforeValidator(_word)], dict[Annotated[_Face, BeforeValidator(_word)], Chance]]
