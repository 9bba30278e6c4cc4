"""The base of every table that users write: frozen, any letter case, no unknown keys, refusals that name the key."""

from collections.abc import Callable, Mapping
from typing import Any, ClassVar

from pydantic import BaseModel, ConfigDict, ValidationError, model_validator

from crushform_gpu._errors import InputError, shown, unknown_name
from crushform_gpu._text.names import snake_case

_LONGEST_RANGE = 1 << 24  # no list of scenes or vehicles is longer


class KeyTable(BaseModel):
    """A table of a file."""

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False, defer_build=True)
    top_level_keys: ClassVar[tuple[str, ...]] = ()  # TOML gives them to the table above, if there is one

    # It wraps, so as to come before a subclass's own __init__, which only takes keys that are text.
    @model_validator(mode="wrap")
    @classmethod
    def _known_keys(cls, data: Any, validate: Callable[[Any], Any]) -> Any:
        if not isinstance(data, Mapping):
            return validate(data)
        clean, known = dict[str, Any](), cls.model_fields
        for key, value in data.items():
            name = key if key in known or not isinstance(key, str) else snake_case(key)
            if name not in known and name in cls.top_level_keys:
                raise InputError(f"unknown key {shown(key)} here; a scenario's own {name} goes above its first [table]")
            if name not in known:
                raise unknown_name("key", key, known)
            if name in clean:
                raise InputError(f"the key {name!r} is given twice")
            clean[name] = as_builtin(value)
        return validate(clean)


class Schema(KeyTable):
    """A table of a scenario, which Python also makes from keywords."""

    top_level_keys = ("scenes", "duration", "seed", "hits")

    def __init__(self, /, **data: Any) -> None:
        try:
            super().__init__(**data)
        except ValidationError as error:
            raise refusal(error, "") from None


def as_builtin(value: Any) -> Any:
    """A range or an array as a list, and NumPy's numbers as Python's."""
    if isinstance(value, range):
        if value[_LONGEST_RANGE:]:
            raise InputError(f"a range holds at most {_LONGEST_RANGE:,} numbers")
        return list(value)
    return value.tolist() if hasattr(type(value), "tolist") else value


def refusal(error: ValidationError, where: object) -> InputError:
    """The first of pydantic's complaints, as one line."""
    first = error.errors()[0]
    path = "".join(f"[{part}]" if isinstance(part, int) else f".{part}" for part in first["loc"]).lstrip(".")
    match first["type"], first["input"]:
        case "value_error", _:
            cause = str(first["ctx"]["error"])
        case "missing", _:
            cause = "this key is required"
        case "too_long", list() | tuple() | dict() as items:
            cause = f"{len(items):,} are over the limit of {first['ctx']['max_length']}"
        case "list_type", dict():
            cause = f"this is a list of tables; write [[{path}]], with two brackets"
        case "model_type", list():
            cause = f"there is only one such table; write [{path}], with one bracket"
        case "model_type", given:
            cause = f"it must be a table of keys, not {shown(given)}"
        case "float_type", int() as number if not isinstance(number, bool):
            cause = f"{shown(number)} is too large for any number here"
        case _, given:
            cause = f"{first['msg'][0].lower()}{first['msg'][1:]}, not {shown(given)}"
    return InputError(": ".join(part for part in (str(where), path, cause) if part))
