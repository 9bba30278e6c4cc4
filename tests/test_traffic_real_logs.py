"""Logs written by SUMO and the INTERACTION sample, from the shared folder beside the repository."""

import re
from pathlib import Path

import numpy as np
import pytest

from crushform_gpu._errors import InputError
from crushform_gpu._traffic.compile import compile_traffic
from crushform_gpu._traffic.scene import TrafficScene
from crushform_gpu._traffic.spec import traffic_from_files

LOGS = Path(__file__).parents[2] / "shared" / "traffic"
pytestmark = pytest.mark.skipif(not LOGS.is_dir(), reason="the real traffic logs are not in ../shared/traffic")


def compiled(*names: str | Path) -> TrafficScene:
    (scene,) = compile_traffic(traffic_from_files([LOGS / name for name in names], []), LOGS, with_poses=False)
    return scene


def pairs(scene: TrafficScene) -> list[set[str]]:
    return [set(pair) for pair in scene.vehicles["name"][scene.crashes["vehicle"]]]


@pytest.mark.parametrize("log", [["cross.collisions.xml"], []])
def test_the_cross_has_the_same_twelve_crashes_by_log_and_by_fcd(log: list[str]) -> None:
    alone, tracked = compiled("cross.collisions.xml"), compiled(*log, "cross.fcd.xml.gz", "cross.rou.xml")
    assert len(pairs(alone)) == 12
    assert pairs(tracked) == pairs(alone)
    np.testing.assert_allclose(tracked.crashes["time"], alone.crashes["time"], atol=0.02)
    assert len(tracked.vehicles["name"]) == 55
    assert set(tracked.vehicles["model"]) == {"sedan", "bus"}


@pytest.mark.parametrize("fcd", [[], ["junction.fcd.csv.gz"]])
def test_the_victim_may_be_the_one_that_drives_in(fcd: list[str]) -> None:
    scene = compiled("junction.collisions.csv", *fcd)
    assert len(pairs(scene)) == 4
    assert scene.vehicles["name"][scene.crashes["vehicle"][1]].tolist() == ["a.5", "b.4"]
    # Eastbound a.5 is met from the south, on its right, by the front of northbound b.4.
    np.testing.assert_allclose(scene.crashes["yaw_deg"][1], [0, 90], atol=1e-6)
    np.testing.assert_allclose(scene.crashes["normal"][1], [0, -1], atol=1e-6)


def test_shifting_a_log_by_five_million_metres_changes_nothing(tmp_path: Path) -> None:
    text = re.sub(
        r'(Front|Back)="([\d.]+),([\d.]+)"',
        lambda found: f'{found[1]}="{float(found[2]) + 5e6:.2f},{float(found[3]) + 5e6:.2f}"',
        (LOGS / "cross.collisions.xml").read_text(),
    )
    (tmp_path / "shifted.xml").write_text(text)
    near, far = compiled("cross.collisions.xml").crashes, compiled(tmp_path / "shifted.xml").crashes
    far["position_m"] -= 5e6
    for name in near:
        np.testing.assert_allclose(far[name], near[name], rtol=0, atol=1e-6)


def test_the_old_layout_alone_names_what_it_needs() -> None:
    with pytest.raises(InputError, match="--fcd-output"):
        compiled("sumo-1.8.collisions.xml")


def test_the_interaction_sample_has_no_crash_and_track_two_drives_west() -> None:
    scene = compiled("interaction_tracks.csv")
    assert pairs(scene) == []
    np.testing.assert_allclose(scene.poses["velocity"][scene.poses["vehicle"] == 1], [[-10, 0]], atol=1e-6)
