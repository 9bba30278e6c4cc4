"""Settings as users write them, checked and flattened into layers that overrule each other."""

import copy
import os
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from fnmatch import fnmatchcase
from importlib.resources import files
from pathlib import Path
from typing import Any

from crushform_gpu._errors import InputError, shown, unknown_name
from crushform_gpu._files import usable_path
from crushform_gpu._settings.draws import Draw, check_varying, is_draw
from crushform_gpu._settings.registry import GROUPS, SETTINGS, SHARD_MOTION
from crushform_gpu._settings.setting import Setting
from crushform_gpu._settings.spellings import find_setting, is_heading, names_a_setting, names_meshes
from crushform_gpu._text.names import snake_case
from crushform_gpu._text.toml_file import read_toml

UNIT_GROUPS = ("glass", "hinge")
VEHICLE_GROUPS = ("profile", "vehicle", *UNIT_GROUPS)
PRESET_FOLDERS = {"profile": "profiles", "glass": "glass", "tree": "species"}


@dataclass(frozen=True)
class Layer:
    """Values by full name, each plain or a Draw; and the same for each pattern of unit names."""

    where: str = ""
    values: dict[str, Any] = field(default_factory=dict)
    units: dict[str, dict[str, Any]] = field(default_factory=dict)

    def of_groups(self, *groups: str) -> dict[str, Any]:
        return {name: value for name, value in self.values.items() if SETTINGS[name].group in groups}

    def for_unit(self, group: str, unit: str) -> dict[str, Any]:
        return {
            name: value
            for pattern, values in self.units.items()
            if matches(unit, pattern)
            for name, value in values.items()
            if SETTINGS[name].group == group
        }

    def draws(self) -> list[Draw]:
        tables = (self.values, *self.units.values())
        return [value for table in tables for value in table.values() if isinstance(value, Draw)]


def overruled(values: dict[str, Any], later: dict[str, Any]) -> dict[str, Any]:
    return values | {
        name: _by_face(values[name], own) if SETTINGS[name].by_face else own for name, own in later.items()
    }


def _by_face(table: dict[str, Any], later: dict[str, Any]) -> dict[str, Any]:
    """An empty table clears what it stands for, and one of numbers replaces it."""
    if not isinstance(next(iter(later.values()), None), dict):
        return later
    return table | {key: _by_face(table.get(key, {}), own) for key, own in later.items()}


def matches(unit: str, pattern: str) -> bool:
    return unit == pattern or fnmatchcase(unit.lower(), pattern.lower())


def read_layer(table: dict[str, Any], where: str, groups: tuple[str, ...] = GROUPS, label: str | None = None) -> Layer:
    """Check a settings table. Only `groups` may appear; draws only with a `label`, which prefixes their names."""
    plain = {key: value for key, value in table.items() if snake_case(key) != "units"}
    layer = Layer(where, _read_values(plain, where, groups, label))
    for value in (value for key, value in table.items() if key not in plain):
        if "hinge" not in groups or not isinstance(value, dict) or not all(isinstance(v, dict) for v in value.values()):
            raise InputError(f'{where}: units holds a vehicle\'s tables of settings, as in [settings.units."door_*"]')
        for pattern, inner in value.items():
            unit_label = None if label is None else f"{label}{pattern}:"
            layer.units[pattern] = _read_values(inner, f"{where}, units.{shown(pattern)}", UNIT_GROUPS, unit_label)
    return layer


def _read_values(table: dict[str, Any], where: str, groups: tuple[str, ...], label: str | None) -> dict[str, Any]:
    values: dict[str, Any] = {}
    for setting, value in _entries(table, where, groups):
        if setting.group not in groups:
            raise InputError(f"{where}: {setting.name} cannot be set here; only {', '.join(groups)} settings can")
        if setting.name in values:
            raise InputError(f"{where}: {setting.name} is given twice")
        if isinstance(value, dict) and (setting.is_number or (is_draw(value) and setting.default != {})):
            values[setting.name] = _read_draw(setting, value, where, label)
        else:
            values[setting.name] = setting.check(value, where)
    if systems := values.get("shards.systems"):
        values["shards.systems"] = {
            name: _system(own, f"{where}: shards.systems.{name}") for name, own in systems.items()
        }
    return values


def _entries(
    table: dict[str, Any], where: str, groups: tuple[str, ...], above: str = ""
) -> Iterator[tuple[Setting, Any]]:
    """TOML makes nested tables of a dotted key, and they are joined again here."""
    for inner, value in table.items():
        key = above + inner
        is_table = isinstance(value, dict)
        is_misspelt_group = is_table and value and not (above or "::" in key or is_draw(value) or names_a_setting(key))
        if is_misspelt_group or (is_table and is_heading(key)):
            yield from _entries(value, where, groups, f"{key}.")
        elif snake_case(key) in GROUPS and not isinstance(value, bool):  # `glass = false` is the vehicle's switch
            hint = "; a preset is named by a fleet's own key `profile`" if snake_case(key) == "profile" else ""
            raise InputError(f"{where}: {key} is a group of settings; write {key}.<key> = <value>{hint}")
        else:
            yield find_setting(key, where, groups), value


def _system(values: dict[str, float], where: str) -> dict[str, float]:
    """A shard system's values under our keys. The plan's checks refuse any that is not one of motion."""
    settings = {key: find_setting(key, where, ("shards",)) for key in values if names_a_setting(key)}
    keys = {key: setting.name.partition(".")[2] for key, setting in settings.items() if setting in SHARD_MOTION}
    return {keys.get(key, key): value for key, value in values.items()}


def _read_draw(setting: Setting, table: dict[str, Any], where: str, label: str | None) -> Draw:
    if label is None:
        raise InputError(f"{where}: {setting.name} can be drawn or swept only in a scenario")
    if not setting.per_scene:
        raise InputError(f"{where}: {setting.name} cannot be drawn or swept: one run has one value of it")
    try:
        checked = check_varying(table)
    except InputError as error:
        raise InputError(f"{where}: {setting.name}: {error}") from None
    assert isinstance(checked, dict)
    draw = Draw.of(label + setting.name, checked)
    for number in draw.numbers[: 1 if draw.form == "normal" else None]:
        setting.check(number, where)
    return draw


def map_mesh_references(table: Any, change: Callable[[str], str], key: str = "") -> Any:
    """A copy of a settings table, as written, with `change` applied to each mesh that it names."""
    if isinstance(table, dict):
        return {inner: map_mesh_references(value, change, inner) for inner, value in table.items()}
    if not names_meshes(key):
        return copy.deepcopy(table)
    if isinstance(table, list):
        return [change(item) if isinstance(item, str) else item for item in table]
    return change(table) if isinstance(table, str) else table


def is_path(reference: str) -> bool:
    """Whether a reference names a file and not something shipped."""
    return bool(Path(reference).suffix) or "/" in reference or "\\" in reference


def path_from(base: Path, written: str) -> Path:
    """A path as it was typed on any system: ~ is the home folder, and a backslash parts folders."""
    if os.path.lexists(base / written):
        return base.resolve() / written
    path = Path(written.replace("\\", "/"))
    return path.expanduser() if path.parts[:1] == ("~",) else base.resolve() / path


def absolute(reference: str, base: Path) -> str:
    if not is_path(reference):
        return reference
    try:
        return os.path.realpath(path_from(base, reference))
    except ValueError:  # as for a NUL; what reads the file refuses it, and says which key named it
        return reference


def shipped_path(folder: str, what: str, name: str) -> Path:
    shipped = {path.stem: path for path in Path(str(files("crushform_gpu.presets") / folder)).glob("*.toml")}
    if name.strip().lower() not in shipped:
        raise unknown_name(what, name, shipped)
    return shipped[name.strip().lower()]


def read_preset(group: str, reference: str) -> dict[str, Any]:
    """The values of a shipped preset or a preset file, by full name."""
    what = {"tree": "species"}.get(group, f"{group} preset")
    path = usable_path(reference) if is_path(reference) else shipped_path(PRESET_FOLDERS[group], what, reference)
    table = map_mesh_references(read_toml(path), lambda mesh: absolute(mesh, path.parent))
    if not table:
        raise InputError(f"{path}: the file is empty; a preset holds {group} settings")
    return read_layer(table, str(path), (group,)).values
