"""The plan inside a run file: the scenario and everything that it names, so that the file stands alone."""

import json
from typing import Any

import h5py
import numpy as np

from crushform_gpu._errors import InputError
from crushform_gpu._inputs.assets import FIRST_TRAFFIC_PROFILE, Assets
from crushform_gpu._inputs.plan import Plan
from crushform_gpu._inputs.scenario import Scenario
from crushform_gpu._models.model import Model
from crushform_gpu._models.storage import read_model, write_model
from crushform_gpu._runfile.datasets import read_arrays, write_arrays
from crushform_gpu._settings.draws import Draw
from crushform_gpu._traffic.scene import TrafficScene

TRAFFIC_TABLES = ("vehicles", "crashes", "poses", "skipped")


def resolved_settings(plan: Plan) -> dict[str, Any]:
    kinds = [
        {
            "model": kind.model.name,
            "layout": kind.layout.name,
            "settings": kind.values,
            "panes": {pane.name: values for pane, values in zip(kind.model.panes, kind.panes, strict=True)},
            "parts": {part.name: values for part, values in zip(kind.model.parts, kind.parts, strict=True)},
        }
        for kind in plan.kinds
    ]
    return {
        "settings": plan.values,
        "kinds": kinds,
        "species": [{"name": s.name, "settings": s.values} for s in plan.species],
    }


def as_json(value: Draw | np.ndarray | np.generic) -> Any:
    return {value.form: value.numbers} if isinstance(value, Draw) else value.tolist()


def write_plan(file: h5py.File, plan: Plan) -> None:
    assets = plan.assets
    file["scenario"] = json.dumps(plan.scenario.model_dump(), default=as_json)
    file["settings"] = json.dumps(resolved_settings(plan), default=as_json)
    for layout in dict.fromkeys(kind.layout for kind in plan.kinds):
        nodes = file.create_dataset(f"layouts/{layout.name}/nodes", data=layout.nodes.astype("f4"), fletcher32=True)
        nodes.attrs["units"] = "cm"
    inputs = file.create_group("inputs")
    for number, model in enumerate(assets.models.values()):
        write_model(inputs.create_group(f"models/{number}"), model)
    for number, meshes in enumerate(assets.props.values()):
        write_model(inputs.create_group(f"props/{number}"), Model("prop", 0, meshes))
    index: dict[str, Any] = {"models": list(assets.models), "props": list(assets.props), "presets": assets.presets}
    index["traffic"] = [log.source for log in assets.traffic]
    index["traffic_profile"] = assets.traffic_profile
    if log := assets.hit_log:
        index["hit_log"] = {
            "targets": log.targets,
            "kinds": log.kinds,
            "source": log.source,
            "rows": len(log.columns["time"]),
        }
        # A column that the log lacks is one row, broadcast.
        columns = ((name, column if column.strides[0] else column[:1]) for name, column in log.columns.items())
        write_arrays(inputs.create_group("hit_log"), columns)
    for table in TRAFFIC_TABLES if assets.traffic else ():
        blocks = [getattr(scene, table) for scene in assets.traffic]
        index[f"traffic_{table}"] = [len(next(iter(block.values()))) for block in blocks]
        joined = ((name, np.concatenate([block[name] for block in blocks])) for name in blocks[0])
        write_arrays(inputs.create_group(f"traffic/{table}"), joined)
    inputs["index"] = json.dumps(index)


def final_plan(file: h5py.File, with_hit_log: bool = True) -> Plan:
    """The plan with the seeds that its scenes were last reset with."""
    plan = Plan(read_scenario(file), read_assets(file, with_hit_log=with_hit_log))
    if "final/scenes/seed" in file:
        plan.seeds = plan.with_seeds(file["final/scenes/scene"][()], file["final/scenes/seed"][()])
    return plan


def read_plan(file: h5py.File) -> Plan:
    return Plan(read_scenario(file), read_assets(file))


def read_scenario(file: h5py.File) -> Scenario:
    if "scenario" not in file and not file.attrs["complete"]:
        raise InputError(f"{file.filename} is part of an unfinished run; go on with `crushform run --resume`")
    return Scenario(**json.loads(file["scenario"][()]))


def read_assets(file: h5py.File, with_hit_log: bool = True) -> Assets:
    """Looking at a run does not need its hit log, which may be most of the file."""
    inputs = file["inputs"]
    index = json.loads(inputs["index"][()])
    assets = Assets(
        models={name: read_model(inputs[f"models/{n}"]) for n, name in enumerate(index["models"])},
        presets=index["presets"],
        traffic_profile=index.get("traffic_profile", FIRST_TRAFFIC_PROFILE),
        props={name: read_model(inputs[f"props/{n}"]).meshes for n, name in enumerate(index["props"])},
    )
    if with_hit_log and (log := index.get("hit_log")):
        from crushform_gpu._inputs.hit_log import HitLog

        columns = {
            name: np.broadcast_to(v, (log["rows"], *v.shape[1:])) for name, v in read_arrays(inputs["hit_log"]).items()
        }
        assets.hit_log = HitLog(columns, tuple(log["targets"]), tuple(log["kinds"]), log["source"])
    if index["traffic"]:
        tables = {}
        for table in TRAFFIC_TABLES:
            edges = np.cumsum(index[f"traffic_{table}"])[:-1]
            tables[table] = {name: np.split(v, edges) for name, v in read_arrays(inputs[f"traffic/{table}"]).items()}
        for n, source in enumerate(index["traffic"]):
            own = {table: {name: pieces[n] for name, pieces in columns.items()} for table, columns in tables.items()}
            assets.traffic.append(TrafficScene(source, **own))
    return assets
