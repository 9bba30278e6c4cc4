"""Shipped scenarios give what release 7614ef7 gave. Run with that release on the path, this file stores its answers."""

import tempfile
from pathlib import Path

import numpy as np
import pytest

import crushform_gpu as cf

ANSWERS = Path(__file__).parent / "stored/first-release.npz"
SCENES = {"gauntlet": 6, "barrier": None, "t-bone": None, "roadside": None, "pileup": 200}
TOTALS = ("vehicle_hit", "pane_broken", "part_swinging", "part_stop_hit", "part_detached", "shards_thrown")


def answers(name, folder, backend):
    scenario = cf.load_scenario(name)
    cf.run(scenario.replace(scenes=SCENES[name] or scenario.scenes), folder / f"{name}.h5", backend=backend)
    with cf.open_run(folder / f"{name}.h5") as run:
        if name == "pileup":
            totals = [*(run.counts[total] for total in TOTALS), *run.table("hits")[["delta_v", "depth_cm"]].sum()]
            return {"pileup/totals": np.array(totals, float)}
        events = run.table("events")[["scene", "time", "vehicle", "tree", "kind", "unit", "cause"]]
        vehicles = run.table("damage")[["scene", "vehicle"]].to_numpy()[:6]
        lattices = [run.displacement(scene=scene, vehicle=vehicle).ravel() for scene, vehicle in vehicles]
        rows = events.to_csv(index=False, float_format="%.4f").splitlines()
        return {f"{name}/events": np.array(rows, bytes), f"{name}/lattices": np.concatenate(lattices)}


@pytest.mark.parametrize("name", ["gauntlet", "barrier", pytest.param("t-bone", marks=pytest.mark.cuda), "roadside"])
def test_events_and_lattices(name, tmp_path, backend):
    found, stored = answers(name, tmp_path, backend), np.load(ANSWERS)
    assert found[f"{name}/events"].tolist() == stored[f"{name}/events"].tolist()
    assert np.abs(found[f"{name}/lattices"] - stored[f"{name}/lattices"]).max() < 0.01


def test_pileups_totals(tmp_path, backend):
    key = "pileup/totals"
    assert answers("pileup", tmp_path, backend)[key] == pytest.approx(np.load(ANSWERS)[key], rel=0.02)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        every = [answers(name, Path(scratch), "cpu") for name in SCENES]
    np.savez_compressed(ANSWERS, **{key: values for own in every for key, values in own.items()})
