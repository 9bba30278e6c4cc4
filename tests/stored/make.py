"""Writes the sample files that this release's format version lacks. It never rewrites one."""

import contextlib
import json
import os
import shutil
import signal
import tempfile
from pathlib import Path
from unittest import mock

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

# At step BUSY_STEP every system is in the middle of something. The vehicles are far apart, so errors do not grow.
BUSY_STEP, BUSY_LAST_STEP = 30, 180
BUSY = """
scenes = 5
duration = 3.0
profile = "default"
fleet = [
    { name = "fells_tree", model = "cart.toml", speed = 15 },
    { name = "bends_pole", model = "cart.toml", position_m = [0, 10], speed = 15, profile = "field" },
    { name = "door_swings", model = "cart.toml", position_m = [0, 20] },
    { name = "door_fallen", model = "cart.toml", position_m = [0, 30] },
    { name = "door_held", model = "cart.toml", position_m = [0, 40] },
    { name = "holds_door", model = "cart.toml", position_m = [0, 41.9], throttle = 1 },
    { name = "door_deferred", model = "cart.toml", position_m = [0, 50] },
    { name = "pane_waits", model = "cart.toml", position_m = [0, 60], count = 3 },
    { name = "crashing", model = "cart.toml", position_m = [2.6, -20], yaw_deg = 20, speed = 12, profile = "field" },
    { name = "posed", model = "cart.toml", posed = true, count = 2 },
    { name = "crosses_trunk", model = "cart.toml", position_m = [8, 12], yaw_deg = -90, speed = 5 },
]
wall = [{ from_m = [10, -30], to_m = [10, -10] }]
tree = [{ species = "tree", position_m = [4.1, 0] }, { species = "pole", position_m = [4.1, 10] }]
hit = [
    { time = 0.1, vehicle = 2, target = "door", delta_v = 5 },
    { time = 0.2, vehicle = 2, target = "window", delta_v = 13, press_cm = 1 },
    { time = 0.1, vehicle = [3, 4], target = "door", delta_v = 4, press_cm = 45 },
    { time = 0.3, vehicle = 5, target = "window", delta_v = 6.5, press_cm = 1 },
    { time = 0.46, vehicle = 6, target = "door", delta_v = 7 },
    { time = 0.48, vehicle = [7, 8, 9], target = "window", delta_v = 13, press_cm = 1 },
    { time = 0.05, vehicle = 1, target = "left", delta_v = 14, patch_width_cm = 200, patch_height_cm = 90 },
    { time = 1.0, vehicle = 2, target = "front", at = "random", delta_v = 9 },
]
[settings]
profile.resolution = [8, 4, 4]
profile.stiffness = { uniform = [2.9, 3.1] }
glass.shards_per_tile = 2
tree.mesh = "cart.glb"
tree.respawn_delay_seconds = 2.0
tree.respawn_blocking_object_types = []
world.collision_defer_frames = 5
world.auto_repair_delay = 2.75
[traffic]
tracks = "tracks.csv"
types.car = { model = "cart.toml", length_m = 4, width_m = 1.8 }
[record]
interval = 0.4
scenes = [0, 3, 4]
"""
# A stopped run is tied to the absolute paths of its meshes, so this one has only shipped ones.
BUSY_RUN = (
    BUSY.replace('tree.mesh = "cart.glb"\n', "")
    .replace("cart.toml", "sedan")
    .replace('target = "door"', 'target = "door_front_left"')
    .replace('target = "window"', 'target = "window_front_left"')
    .replace("[4.1, ", "[4.4, ")
    .replace("[2.6, -20]", "[2.3, -20]")
)
TRACKS = "id,time,x,y,yaw_deg,type\n" + "".join(
    f"east,{n / 5},{n * 1.0 - 6.3:.1f},-60,0,car\nwest,{n / 5},{3 - n * 0.4:.1f},-60,180,car\n" for n in range(6)
)


def as_json(table, digits):
    return json.loads(table.to_json(orient="split", double_precision=digits))


def contents(reader):
    """What a later release must still read."""
    return {name: as_json(reader.table(name), 4) for name in TABLE_NAMES} | {
        "displacement": np.round(reader.displacement(scene=1, vehicle=1).astype(float), 3).tolist()
    }


def busy_contents(reader, **when):
    """What a later release must reach too. The lattice is that of the crash that was open."""
    names = ("events", "hits", "vehicles", "panes", "cracks", "parts", "trees", "damage")
    shards = reader.table("shards", **when)
    tables = {name: reader.table(name, **when) for name in names}
    tables["panes"] = tables["panes"].query("level != 'intact'")
    tables["parts"] = tables["parts"].query("state != 'attached'")
    return {name: as_json(table, 5) for name, table in tables.items()} | {
        "shard_count": len(shards),
        "shards": as_json(shards[::8], 5),
        "displacement": np.round(reader.displacement(scene=3, vehicle=10, **when).astype(float), 4).tolist(),
    }


def make_inputs():
    boxes = {
        "body": [[-2, -0.88, 0], [2, 0.88, 1.4]],
        "door": [[-0.5, 0.88, 0.3], [0.5, 0.9, 0.9]],
        "window": [[-0.5, 0.88, 0.9], [0.5, 0.89, 1.3]],
    }
    if not Path("cart.glb").exists():
        trimesh.Scene({name: trimesh.creation.box(bounds=box) for name, box in boxes.items()}).export("cart.glb")
    texts = {"cart.toml": MODEL, "scenario.toml": SCENARIO, "hits.csv": HITS}
    texts |= {"busy-world.toml": BUSY, "busy-run.toml": BUSY_RUN, "tracks.csv": TRACKS}
    for name, text in texts.items():
        if not Path(name).exists():
            Path(name).write_text(text)


def make_plain():
    scenario = cf.load_scenario("scenario.toml")
    cf.run(scenario, "run.h5", backend="cpu")
    with cf.World(scenario, "cpu") as world:
        world.apply_hits(scene=0, vehicle=1, target="roof", delta_v=6)
        world.step(30)
        world.save("checkpoint.h5")
        world.step(60)
        resumed = contents(world)["events"]
    with cf.open_run("run.h5") as run:
        return {"run": contents(run), "resumed": resumed}


def make_busy_world():
    # The file records its inputs' paths, so they are kept relative.
    with mock.patch("os.path.realpath", lambda path, **_: os.path.normpath(path)):
        world = cf.World(cf.load_scenario("busy-world.toml"), "cpu", scenes=[1, 3])
    with world:
        world.step(BUSY_STEP - 4 * 6)
        for x_m in (-5.5, -5.0, -4.5, -3.75):  # the last pose, which no step has swept yet, makes the two touch
            world.step(6)
            world.set_poses(vehicle=[[11, 12]], x_m=[[x_m, 0]], y_m=-40, yaw_deg=[[0, 180]])
        world.apply_hits(scene=3, vehicle=7, target="door", delta_v=7)
        world.apply_hits(scene=1, vehicle=0, target="window", delta_v=13, press_cm=1)
        world.save("busy-world.h5")
    with cf.load_world("busy-world.h5", "cpu") as world:
        expected = {"saved": busy_contents(world), "next_events": as_json(world.step(), 5)}
        expected["next_delta_v"] = world.array("step_delta_v").round(5).tolist()
        expected["later"] = {}
        for step in (60, 144, BUSY_LAST_STEP):
            world.step(step - round(world.time * 60))
            expected["later"][step] = busy_contents(world)
        return expected


def make_busy_run():
    """Scenes 0 and 1 are finished, 2 and 3 are at a checkpoint, and 4 is not begun."""
    scenario = cf.load_scenario("busy-run.toml")

    def stop_in_second_batch(share):
        if round((share * 5 - 2) / 2 * BUSY_LAST_STEP) == BUSY_STEP:
            signal.raise_signal(signal.SIGTERM)

    with contextlib.suppress(cf.CrushformError):
        cf.run(scenario, "busy.h5", backend="cpu", batch_scenes=2, progress=stop_in_second_batch)
    shutil.copytree("busy.h5.checkpoint", "resumed.h5.checkpoint")
    cf.run(scenario, "resumed.h5", backend="cpu", resume=True)
    with cf.open_run("resumed.h5") as run:
        frames = {f"{time:g}": busy_contents(run, time=time) for time in (0.4, 0.8, 2.4)}
        expected = {"frames": frames, "end": busy_contents(run)}
    Path("resumed.h5").unlink()
    return expected


def main():
    folder = Path(__file__).resolve().parent / f"version_{FORMAT_VERSION}"
    folder.mkdir(exist_ok=True)
    makers = {"expected.json": make_plain, "busy-world.json": make_busy_world, "busy-run.json": make_busy_run}
    # A run file records where its inputs were, so they are run from a folder that says nothing.
    with tempfile.TemporaryDirectory() as scratch, contextlib.chdir(scratch):
        shutil.copytree(folder, ".", dirs_exist_ok=True)
        make_inputs()
        for name, make in makers.items():
            if not Path(name).exists():
                Path(name).write_text(json.dumps(make(), separators=(",", ":")) + "\n")
        for made in Path().iterdir():
            if not (folder / made.name).exists():
                shutil.move(made, folder)


if __name__ == "__main__":
    main()
