"""Square crashes give what release 7614ef7 gave. Run with that release on the path, this file stores its answers."""

import tempfile
from pathlib import Path

import numpy as np
import pytest

import crushform_gpu as cf

ANSWERS = Path(__file__).parent / "stored/first-release.npz"
SCENES = {"gauntlet": 6, "barrier": None, "t-bone": None, "roadside": None}
CLOSENESS = {"t-bone": 0.3}  # [cm] that release pressed a layer of its cells to no thickness


def answers(name, folder, backend):
    scenario = cf.load_scenario(name)
    cf.run(scenario.replace(scenes=SCENES[name] or scenario.scenes), folder / f"{name}.h5", backend=backend)
    with cf.open_run(folder / f"{name}.h5") as run:
        events = run.table("events")[["scene", "time", "vehicle", "tree", "kind", "unit", "cause"]]
        vehicles = run.table("damage")[["scene", "vehicle"]].to_numpy()[:6]
        lattices = [run.displacement(scene=scene, vehicle=vehicle).ravel() for scene, vehicle in vehicles]
        rows = events.to_csv(index=False, float_format="%.4f").splitlines()
        return {f"{name}/events": np.array(rows, bytes), f"{name}/lattices": np.concatenate(lattices)}


def of_hits_and_trees(events):
    """Panes and parts differ, since that release judged them by nodes outside the body."""
    return [row for row in events.tolist() if b",vehicle_hit," in row or b",tree_" in row]


@pytest.mark.parametrize("name", ["gauntlet", "barrier", pytest.param("t-bone", marks=pytest.mark.cuda), "roadside"])
def test_hits_and_lattices(name, tmp_path, backend):
    found, stored = answers(name, tmp_path, backend), np.load(ANSWERS)
    assert of_hits_and_trees(found[f"{name}/events"]) == of_hits_and_trees(stored[f"{name}/events"]) != []
    assert np.abs(found[f"{name}/lattices"] - stored[f"{name}/lattices"]).max() < CLOSENESS.get(name, 0.01)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        every = [answers(name, Path(scratch), "cpu") for name in SCENES]
    np.savez_compressed(ANSWERS, **{key: values for own in every for key, values in own.items()})
