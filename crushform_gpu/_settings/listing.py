"""The registry as programs, terminals and the manual show it."""

import json
from typing import Any

from crushform_gpu._settings.registry import GROUPS, SETTINGS


def as_records() -> list[dict[str, Any]]:
    keys = ("name", "default", "unit", "range", "meaning", "reference", "per_scene")
    return [{key: getattr(setting, key) for key in keys} for setting in SETTINGS.values()]


def _written(value: Any) -> str:
    return "unset" if value is None else f"{value:g}" if isinstance(value, float) else json.dumps(value)


def as_text() -> str:
    return "\n".join(
        f"{setting.name} = {_written(setting.default)} {setting.unit}".rstrip()
        + f"\n    {setting.meaning} Range: {setting.range}."
        + (f" In the plugin: {setting.reference}." if setting.reference else "")
        for setting in SETTINGS.values()
    )


def as_markdown() -> str:
    lines = []
    for group in GROUPS:
        lines += ["", f"## {group}", "", "| Key | Default | Unit | Range | Meaning | In the plugin |", "|---" * 6 + "|"]
        for setting in SETTINGS.values():
            if setting.group == group:
                key = f"`{setting.name.partition('.')[2]}`" + ("†" if setting.fixed else "")
                cells = (
                    key,
                    f"`{_written(setting.default)}`",
                    setting.unit,
                    setting.range,
                    setting.meaning,
                    setting.reference,
                )
                lines.append(f"| {' | '.join(cells)} |")
    return "\n".join(lines[1:])
