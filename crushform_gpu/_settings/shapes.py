"""The types of the settings that are not plain numbers, switches or words."""

import math
from typing import Annotated, Any, Literal, get_args

from pydantic import AfterValidator, BaseModel, BeforeValidator, ConfigDict, Field, model_validator

from crushform_gpu._text.text import snake_case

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


Box = Annotated[tuple[Point, Point], AfterValidator(_ordered)]
OptionalBox = Annotated[Box | None, BeforeValidator(lambda value: value or None)]
Resolution = Annotated[tuple[int, int, int], AfterValidator(_tiled)]
HitResponses = dict[str, Annotated[Literal["cracked", "broken"], BeforeValidator(_word)]]
BlockingTypes = list[Annotated[Literal["vehicle", "pawn", "physics_body"], BeforeValidator(_word)]]


class _Table(BaseModel):
    model_config = ConfigDict(extra="forbid", allow_inf_nan=False)

    @model_validator(mode="before")
    @classmethod
    def _any_case(cls, data: Any) -> Any:
        return {snake_case(key): value for key, value in data.items()} if isinstance(data, dict) else data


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
