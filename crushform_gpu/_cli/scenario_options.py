"""The arguments that name a scenario and change it."""

import copy
import re
import tomllib
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from crushform_gpu._errors import InputError, shown
from crushform_gpu._files import usable_path

if TYPE_CHECKING:
    from crushform_gpu._inputs.scenario import Scenario

Profile = Annotated[str | None, typer.Option(help="A dent profile for every vehicle: a preset or a .toml.")]
Assignments = Annotated[
    list[str] | None, typer.Option("--set", metavar="NAME=VALUE", help="Overrule a setting; may be repeated.")
]

_UNIT_KEY = re.compile(r"""units\.(?P<pattern>"[^"]*"|'[^']*'|.+)\.(?P<key>.+)""")
_QUOTES = re.compile("[\"']")


def scenario_from(inputs: list[str], routes: list[Path]) -> "Scenario":
    from crushform_gpu._inputs.scenario import Scenario, load_scenario
    from crushform_gpu._traffic.spec import traffic_from_files

    named = [
        name
        for name in inputs
        if Path(name).suffix.lower() == ".toml" or not (Path(name).suffix or usable_path(name).exists())
    ]
    if not named:
        return Scenario(traffic=traffic_from_files([Path(name) for name in inputs], routes))
    if len(inputs) > 1 or routes:
        raise InputError(
            f"{named[0]} is taken as a scenario, which runs alone; name its logs and routes under [traffic]"
        )
    return load_scenario(named[0])


def with_options(
    scenario: "Scenario", scenes: int | None, seed: int | None, profile: str | None, assignments: list[str]
) -> "Scenario":
    changes: dict[str, Any] = {key: value for key, value in (("scenes", scenes), ("seed", seed)) if value is not None}
    if profile is not None:
        changes |= {"profile": profile, "fleet": [{**dict(fleet), "profile": None} for fleet in scenario.fleet]}
    return scenario.replace(**changes, overrides=_overrides(scenario.overrides, assignments))


def _overrides(earlier: dict[str, Any], assignments: list[str]) -> dict[str, Any]:
    """`profile.stiffness=4`, or `units.door_*.hinge.open_angle=50`. A value is TOML, or else a bare word."""
    from crushform_gpu._settings.spellings import is_heading
    from crushform_gpu._text.toml_file import parse_toml

    overrides = copy.deepcopy(earlier)
    for assignment in assignments:
        name, equals, text = (part.strip() for part in assignment.partition("="))
        if not (name and equals):
            raise InputError(f"--set {shown(assignment)}: write NAME=VALUE, as in profile.stiffness=4")
        try:
            value = parse_toml(f"value = {text}", f"--set {name}")["value"]
        except tomllib.TOMLDecodeError:
            value = text
        if unit := _UNIT_KEY.fullmatch(name):
            pattern, key = unit["pattern"], unit["key"]
            rest, dot, heading = pattern.rpartition(".")  # a pattern may hold dots too
            if dot and is_heading(heading):
                pattern, key = rest, f"{heading}.{key}"
            table = overrides
            for outer in ("units", pattern.strip("\"'")):
                if not isinstance(table := table.setdefault(outer, {}), dict):
                    raise InputError(f"--set {name}: {shown(outer)} already has a value that is not a table")
            table[_QUOTES.sub("", key)] = value
        else:
            overrides[_QUOTES.sub("", name)] = value
    return overrides
