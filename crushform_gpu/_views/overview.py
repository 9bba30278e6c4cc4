"""`crushform info`: the facts of a run or a model, and the same in words."""

from textwrap import wrap
from typing import Any

import numpy as np

from crushform_gpu._arrays import Columns
from crushform_gpu._files import usable_path
from crushform_gpu._labels.classes import BODY, PART_CLASSES
from crushform_gpu._labels.part_labels import BY_REGION, part_labels
from crushform_gpu._models.model import Model
from crushform_gpu._runfile.opening import is_hdf5
from crushform_gpu._runfile.run import Run
from crushform_gpu._runfile.summary import count_lines, counted, population_line
from crushform_gpu._tables.columns import TABLES
from crushform_gpu._views.rows import UNIT_COUNTS, damage_of, name_of, ranked

_WORST_COLUMNS = ("hits", "max_delta_v", "max_dent_cm", *UNIT_COUNTS)
_END_STATES = {
    "vehicles_damaged": "vehicle damaged",
    "panes_cracked": "pane cracked",
    "panes_broken": "pane broken",
    "parts_jammed": "door jammed",
    "parts_swinging": "part loose",
    "parts_detached": "part off",
}


def names_a_model(reference: str) -> bool:
    """A file is a run unless its suffix says otherwise. A bare word that is no file is a shipped model."""
    path = usable_path(reference)
    if path.suffix.lower() in (".h5", ".hdf5") or (path.is_file() and is_hdf5(path)):
        return False
    from crushform_gpu._models.mesh_reading import MESH_SUFFIXES

    return path.suffix.lower() in (".toml", *MESH_SUFFIXES) or not (path.suffix or path.is_file())


def model_facts(model: Model) -> dict[str, Any]:
    labels = part_labels(model)
    by_mesh = sorted(set(labels.faces.tolist()) - {BY_REGION, BODY})
    by_region = sorted({number for region in labels.regions for number in region.classes})
    return {
        "name": model.name,
        "size_cm": model.size_cm.round(2).tolist(),
        "mass_kg": float(model.mass_kg),
        "meshes": len(model.meshes),
        "vertices": sum(len(mesh.vertices) for mesh in model.meshes),
        "faces": sum(len(mesh.faces) for mesh in model.meshes),
        "panes": [pane.name for pane in model.panes],
        "parts": [part.name for part in model.parts],
        "classes_by_mesh": [PART_CLASSES[number] for number in by_mesh],
        "classes_by_region": [PART_CLASSES[number] for number in by_region],
    }


def model_text(facts: dict[str, Any]) -> str:
    return _listing(
        {
            "model": [facts["name"]],
            "size": [" x ".join(f"{length:.0f}" for length in facts["size_cm"]) + f" cm, {facts['mass_kg']:,.0f} kg"],
            "meshes": [f"{facts['meshes']:,}, with {facts['vertices']:,} vertices and {facts['faces']:,} faces"],
            "panes": facts["panes"] or ["none"],
            "parts": facts["parts"] or ["none"],
            "classes": [
                line
                for way in ("mesh", "region")
                for line in wrap(f"by {way}: {', '.join(facts[f'classes_by_{way}']) or 'none'}", 100)
            ],
        }
    )


def fleet_damage(run: Run) -> Columns:
    """`damage_of` every vehicle, at the end."""
    return damage_of(run, np.arange(run._population.count), None)


def end_states(damage: Columns) -> dict[str, int]:
    """What is so at the end. A run's `counts` are of events, and so include what was repaired or got worse."""
    return {"vehicles_damaged": int(damage["is_damaged"].sum())} | {key: int(damage[key].sum()) for key in UNIT_COUNTS}


def worst_vehicles(run: Run, count: int) -> list[dict[str, Any]]:
    population, worst = run._population, ranked(fleet_damage(run))
    return [
        {"scene": int(population.scene[body]), "vehicle": int(population.vehicle[body]), "name": name_of(run, body)}
        | {name: round(worst[name][row].item(), 2) for name in _WORST_COLUMNS}
        | {"injury_risk": round(worst["injury_risk"][row].item(), 4)}
        for row, body in enumerate(worst["body"][:count].tolist())
    ]


def run_facts(run: Run) -> dict[str, Any]:
    file, population, models = run._file, run._population, dict[str, int]()
    for kind, count in zip(run._plan.kinds, np.bincount(population.kind, minlength=len(run._plan.kinds)), strict=True):
        models[kind.model.name] = models.get(kind.model.name, 0) + int(count)
    groups = {name: file[name if name in ("events", "hits") else f"final/{name}"] for name in TABLES}
    return {
        "file": file.filename,
        "bytes": file.source.size,
        "format_version": int(file.attrs["format_version"]),
        "version": str(file.attrs["version"]),
        "scenario": run.scenario.source,
        "backend": run.backend,
        "device": str(file.attrs["device"]),
        "seed": int(file.attrs["seed"]),
        "time": run.time,
        "scenes": len(population.scenes),
        "vehicles": population.count,
        "models": models,
        "history": run.scenario.record.history,
        "frames": len(run.times),
        "frame_span": run.times[[0, -1]].tolist() if len(run.times) else [],
        "frame_scenes": file["frames/scenes"][()].tolist(),
        "counts": run.counts,
        "stored_rows": {name: len(group["scene"]) for name, group in groups.items()},
        "at_end": end_states(fleet_damage(run)),
        "worst": worst_vehicles(run, 5),
    }


def run_text(facts: dict[str, Any]) -> str:
    frames = "none: only the end is kept"
    if facts["frames"]:
        scenes, (first, last) = facts["frame_scenes"], facts["frame_span"]
        listed = ", ".join(map(str, scenes[:10])) + (f" and {len(scenes) - 10:,} more" if len(scenes) > 10 else "")
        frames = f"{facts['frames']:,} from {first:g} to {last:g} s, of scenes {listed}"
    models = ", ".join(f"{count:,} {name}" for name, count in facts["models"].items() if count)
    worst = [
        "scene {scene} vehicle {vehicle} ({name}): {max_dent_cm:.0f} cm, {max_delta_v:.1f} m/s, ".format(**row)
        + f"{counted(row['panes_broken'], 'pane broken')}, {counted(row['parts_detached'], 'part off')}, "
        + f"injury risk {row['injury_risk']:.1%}"
        for row in facts["worst"]
    ]
    at_end = [counted(facts["at_end"][key], words) for key, words in _END_STATES.items() if facts["at_end"][key]]
    return _listing(
        {
            "run": [f"{facts['file']} ({facts['bytes'] / 1e6:,.1f} MB, format {facts['format_version']})"],
            "scenario": [f"{facts['scenario'] or 'without a scenario file'}, seed {facts['seed']}"],
            "ran": [f"{facts['time']:g} s on {facts['backend']} ({facts['device']})"],
            "fleet": [f"{population_line(facts)}: {models or 'none'}"],
            "frames": [frames],
            "happened": count_lines(facts["counts"]),
            "at end": [", ".join(at_end) or "no damage"],
            "worst": worst or ["no vehicle is damaged"],
            "rows": [", ".join(f"{count:,} {name}" for name, count in facts["stored_rows"].items() if count)],
        }
    )


def _listing(entries: dict[str, list[str]]) -> str:
    """Names come from users' files, so they may not carry a terminal's control codes."""
    lines = (f"{'' if n else label:<10}{line}" for label, lines in entries.items() for n, line in enumerate(lines))
    return "\n".join("".join(letter if letter.isprintable() else "?" for letter in line) for line in lines)
