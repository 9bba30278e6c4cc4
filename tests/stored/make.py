"""Writes this release's sample files. Run it once for a new format version; never rewrite an older version's files."""

import json
import os
import tempfile
from pathlib import Path

import numpy as np
import trimesh

import crushform_gpu as cf
from crushform_gpu._runfile.datasets import FORMAT_VERSION
from crushform_gpu._tables.columns import TABLE_NAMES

MODEL = """
mesh = "cart.glb"
forward = "+x"
up = "+z"
unit = "m"
mass_kg = 1200
max_edge_cm = 0
[panes.window]
meshes = ["window"]
part = "door"
[parts.door]
meshes = ["door"]
pin_cm = [50, 90, 60]
axis = [0, 0, -1]
"""
SCENARIO = """
scenes = 2
duration = 1.5
hits = "hits.csv"
[settings]
profile.resolution = [8, 4, 4]
profile.stiffness = { uniform = [2, 4] }
tree.mesh = "cart.glb"
[[fleet]]
model = "cart.toml"
speed = 15
[[fleet]]
model = "cart.toml"
position_m = [0, 10]
[[tree]]
species = "pole"
position_m = [5, 0]
[record]
interval = 0.5
"""
HITS = "time,vehicle,target,delta_v\n0.1,1,window,12\n0.2,1,door,18\n0.9,1,door,18\n1.0,1,door,18\n1.1,1,left,0.1\n"


def contents(reader):
    """What a later release must still read."""
    tables = {name: reader.table(name).to_json(orient="split", double_precision=4) for name in TABLE_NAMES}
    return {name: json.loads(table) for name, table in tables.items()} | {
        "displacement": np.round(reader.displacement(scene=1, vehicle=1).astype(float), 3).tolist()
    }


def main():
    folder = Path(__file__).resolve().parent / f"version_{FORMAT_VERSION}"
    folder.mkdir()
    boxes = {
        "body": [[-2, -0.88, 0], [2, 0.88, 1.4]],
        "door": [[-0.5, 0.88, 0.3], [0.5, 0.9, 0.9]],
        "window": [[-0.5, 0.88, 0.9], [0.5, 0.89, 1.3]],
    }
    trimesh.Scene({name: trimesh.creation.box(bounds=box) for name, box in boxes.items()}).export(folder / "cart.glb")
    for name, text in (("cart.toml", MODEL), ("scenario.toml", SCENARIO), ("hits.csv", HITS)):
        (folder / name).write_text(text)
    # A run file records where its inputs were, so they are run from a folder that says nothing.
    with tempfile.TemporaryDirectory() as scratch:
        for source in folder.iterdir():
            (Path(scratch) / source.name).write_bytes(source.read_bytes())
        os.chdir(scratch)
        scenario = cf.load_scenario("scenario.toml")
        cf.run(scenario, folder / "run.h5", backend="cpu")
        with cf.World(scenario, "cpu") as world:
            world.apply_hits(scene=0, vehicle=1, target="roof", delta_v=6)
            world.step(30)
            world.save(folder / "checkpoint.h5")
            world.step(60)
            resumed = contents(world)["events"]
    with cf.open_run(folder / "run.h5") as run:
        (folder / "expected.json").write_text(json.dumps({"run": contents(run), "resumed": resumed}) + "\n")


if __name__ == "__main__":
    main()
