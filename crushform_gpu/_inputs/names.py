"""The names that a run file will have to hold, checked before any work."""

from collections.abc import Collection, Iterable
from pathlib import Path

from crushform_gpu._errors import InputError, shown
from crushform_gpu._inputs.plan import Plan
from crushform_gpu._text.names import MAX_NAMES


def check_names(plan: Plan) -> None:
    tables = [values for kind in plan.kinds for values in (kind.values, *kind.panes, *kind.parts)]
    tables += [species.values for species in plan.species]
    coded: dict[str, Collection[str]] = {
        "kinds of hit": plan.hit_kinds,
        "feedback tags": {tag for values in tables for name, tag in values.items() if name.endswith("_feedback_tag")},
        "names of panes, parts and species": {*plan.unit_names, *(species.name for species in plan.species)},
        "names of models": {kind.model.name for kind in plan.kinds},
        "shard meshes": plan.shard_meshes,
    }
    for sort, names in coded.items():
        if len(names) > MAX_NAMES:
            raise InputError(f"{plan.where}: {len(names):,} {sort} are over the limit of {MAX_NAMES:,}")
        require_text(names, sort, plan.where)
    require_text((fleet.name or "" for fleet in plan.scenario.fleet), "names of fleets", plan.where)
    require_text((draw.label for draw in plan.setting_draws), "settings that vary", plan.where)
    if hit_log := plan.assets.hit_log:
        require_text([Path(hit_log.source).name], "names of files", plan.where)
    for log in plan.assets.traffic:
        for column in ("name", "model"):
            require_text(set(log.vehicles[column]), f"vehicles' {column}s", log.source)


def require_text(names: Iterable[str], sort: str, where: str) -> None:
    for name in names:
        try:
            name.encode()
        except UnicodeEncodeError:
            raise InputError(
                f"{where}: {shown(name)}, among the {sort}, cannot be stored as UTF-8: "
                "it holds half of a surrogate pair, or a file name's byte of another encoding"
            ) from None
