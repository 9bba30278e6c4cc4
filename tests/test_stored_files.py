"""What users stored with any release opens, whole, in this one."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import crushform_gpu as cf
from crushform_gpu._runfile.datasets import FORMAT_VERSION

pytestmark = pytest.mark.parametrize(
    "folder",
    [Path(__file__).parent / f"stored/version_{n}" for n in range(1, FORMAT_VERSION + 1)],
    ids=lambda p: p.name,
)


def expected(folder, key):
    return json.loads((folder / "expected.json").read_text())[key]


def assert_holds(table, stored):
    """A later release may add columns."""
    wanted = pd.DataFrame(stored["data"], columns=stored["columns"])
    found = pd.DataFrame(json.loads(table[stored["columns"]].to_json(orient="values")), columns=stored["columns"])
    pd.testing.assert_frame_equal(found, wanted, check_dtype=False, atol=1e-3)


def transitions(events):
    kept = events[events.kind.isin(["vehicle_hit", "pane_broken", "part_detached", "tree_yielded"])]
    return sorted(zip(kept.scene, kept.kind, kept.unit, strict=True))


def test_a_run_file_reads_as_it_did(folder):
    stored = expected(folder, "run")
    with cf.open_run(folder / "run.h5") as run:
        np.testing.assert_allclose(run.displacement(scene=1, vehicle=1), stored.pop("displacement"), atol=1e-3)
        for name, table in stored.items():
            assert_holds(run.table(name), table)
        assert run.table("panes", time=0.5).level.tolist() == ["intact", "broken"] * 2


def test_a_checkpoint_goes_on(folder, backend):
    stored = expected(folder, "resumed")
    with cf.load_world(folder / "checkpoint.h5", backend) as world:
        assert world.time == 0.5
        world.step(60)
        assert transitions(world.table("events")) == transitions(
            pd.DataFrame(stored["data"], columns=stored["columns"])
        )


def test_a_scenario_with_its_model_and_hit_log_still_runs(folder, backend, tmp_path):
    cf.run(cf.load_scenario(folder / "scenario.toml"), tmp_path / "run.h5", backend=backend)
    with cf.open_run(tmp_path / "run.h5") as new, cf.open_run(folder / "run.h5") as old:
        assert transitions(new.table("events")) == transitions(old.table("events"))
