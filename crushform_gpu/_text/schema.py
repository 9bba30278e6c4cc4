"""The base of every table that users write: frozen, any letter case, no unknown keys, refusals that name the key."""

from typing import Any

from pydantic import BaseModel, ConfigDict, ValidationError, model_validator

from crushform_gpu._errors import InputError, unknown_name
from crushform_gpu._text.names import snake_case

_TOP_LEVEL_KEYS = ("scenes", "duration", "seed", "hits")  # TOML gives them to the table above, if there is one


class Schema(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False, defer_build=True)

    def __init__(self, /, **data: Any) -> None:
        try:
            super().__init__(**data)
        except ValidationError as error:
            raise refusal(error, "") from None

    @model_validator(mode="before")
    @classmethod
    def _known_keys(cls, data: Any) -> Any:
        if not isinstance(data, dict):
            return data
        clean: dict[str, Any] = {}
        for key, value in data.items():
            name = snake_case(str(key))
            if name not in cls.model_fields and name in _TOP_LEVEL_KEYS:
                raise InputError(f"unknown key {key!r} here; a scenario's own {name} goes above its first [table]")
            if name not in cls.model_fields:
                raise unknown_name("key", key, cls.model_fields)
            if name in clean:
                raise InputError(f"{name!r} is given twice")
            value = list(value) if isinstance(value, range) else value
            clean[name] = value.tolist() if hasattr(value, "tolist") else value
        return clean


def refusal(error: ValidationError, where: str) -> InputError:
    """The first of pydantic's complaints, as one line."""
    first = error.errors()[0]
    path = "".join(f"[{part}]" if isinstance(part, int) else f".{part}" for part in first["loc"]).lstrip(".")
    if first["type"] == "value_error":
        cause = str(first["ctx"]["error"])
    elif first["type"] == "missing":
        cause = "this is required"
    elif first["type"] == "list_type" and isinstance(first["input"], dict):
        cause = f"this is a list of tables; write [[{path}]], with two brackets"
    elif first["type"] == "model_type" and isinstance(first["input"], list):
        cause = f"there is only one such table; write [{path}], with one bracket"
    else:
        cause = f"{first['msg']}, not {first['input']!r}"
    return InputError(": ".join(part for part in (where, path, cause) if part))
