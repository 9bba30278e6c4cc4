"""How the World's keywords broadcast, and which are refused."""

import h5py
import numpy as np
import pandas as pd
import pytest

import crushform_gpu as cf

AT_A_POINT = {"x_cm": 228, "y_cm": 0, "z_cm": 50, "dx": -1, "dy": 0, "dz": 0}
GRID = [[1, 2], [3, 4], [5, 6]]


@pytest.mark.parametrize(
    ("size", "given", "shape", "summed"),
    [
        ((3, 2), {"delta_v": 1}, (3, 2), [[1, 1]] * 3),
        ((3, 2), {"delta_v": GRID}, (3, 2), GRID),
        ((3, 2), {"delta_v": [1, 2, 3]}, (3, 2), [[1, 1], [2, 2], [3, 3]]),
        ((3, 2), {"delta_v": [1, 2]}, (3, 2), [[1, 2]] * 3),
        ((2, 2), {"delta_v": [[1], [2]]}, (2, 2), [[1, 1], [2, 2]]),
        ((2, 2), {"delta_v": [[1, 2]]}, (2, 2), [[1, 2], [1, 2]]),
        ((2, 2), {"scene": [1, 0], "delta_v": [1, 2]}, (2, 2), [[2, 2], [1, 1]]),
        ((2, 2), {"vehicle": [1, 0], "delta_v": [1, 2]}, (2, 2), [[2, 1], [2, 1]]),
        ((2, 2), {"scene": 1, "delta_v": [1, 2]}, (2,), [[0, 0], [1, 2]]),
        ((3, 2), {"scene": [0, 1, 2], "delta_v": GRID}, (3, 2), GRID),
        ((3, 2), {"scene": [0, 2, 2], "vehicle": [1, 0, 0], "delta_v": [1, 2, 3]}, (3,), [[0, 1], [0, 0], [5, 0]]),
        ((3, 2), {"scene": [[0], [1], [2]], "vehicle": [0, 1], "delta_v": GRID}, (3, 2), GRID),
        ((3, 2), {"vehicle": 1, "delta_v": [1, 2, 3]}, (3,), [[0, 1], [0, 2], [0, 3]]),
        ((3, 2), {"vehicle": 1, "delta_v": [[1], [2], [3]]}, (3, 1), [[0, 1], [0, 2], [0, 3]]),
        ((3, 1), {"delta_v": [1, 2, 3]}, (3,), [[1], [2], [3]]),
        ((3, 1), {"delta_v": GRID}, (3, 2), [[3], [7], [11]]),
        ((3, 1), {"delta_v": [[1], [2], [3]], "slide_x": [0, 0, 0]}, (3, 1), [[1], [2], [3]]),
        ((3, 1), {"scene": [2, 1, 0], "delta_v": [[1], [2], [3]], "slide_x": [0, 0, 0]}, (3, 1), [[3], [2], [1]]),
        ((1, 2), {"delta_v": [[1, 2]]}, (1, 2), [[1, 2]]),
        ((1, 1), {"delta_v": [1, 2]}, (2,), [[3]]),
        ((1, 1), {"delta_v": 1}, (), [[1]]),
        ((3, 1), {"scene": [], "delta_v": [], "target": [], "kind": []}, (0,), [[0]] * 3),
        ((3, 2), {"scene": np.zeros(0, int), "delta_v": 5}, (0, 2), [[0, 0]] * 3),
    ],
)
def test_broadcasting(make_world, size, given, shape, summed):
    world = make_world(scenes=size[0], fleet=[cf.Fleet(count=size[1])])
    applied = world.apply_hits(**{"target": "roof"} | given)
    world.step()
    assert applied.shape == shape and applied.dtype == bool and applied.all()
    assert world.array("step_delta_v").tolist() == summed


@pytest.mark.parametrize(
    ("given", "message"),
    [
        ({"delta_v": [1, 2]}, "one for each scene or"),
        ({"scene": [[0], [1]], "delta_v": [[1, 2], [3, 4]]}, "give vehicle"),
        ({"delta_v": [1, 2, 3]}, "do not broadcast"),
        ({"scene": [0, 1], "vehicle": [0, 1, 1], "delta_v": 1}, "do not broadcast"),
    ],
)
def test_a_shape_that_could_be_misread_is_refused(make_world, given, message):
    with pytest.raises(cf.InputError, match=message):
        make_world(scenes=2, fleet=[cf.Fleet(count=2)]).apply_hits(target="roof", **given)


def test_the_columns_of_a_data_frame_are_arguments(make_world):
    world = make_world(scenes=3, fleet=[cf.Fleet(count=2)])
    log = pd.DataFrame(
        {"scene": [2.0, 0.0], "vehicle": pd.array([1, 0], "Int32"), "delta_v": pd.array([2, 3], "Float64")}, [7, 3]
    ).assign(target=pd.Categorical(["Front", "rear"]), at=pd.array(["middle", "random"], "string"), press_cm=0)
    assert world.apply_hits(**log).all() and world.apply_hits(**log.astype(object)).tolist() == [True, True]
    events = world.step()
    world.repair(scene=events.scene[:1], vehicle=events.vehicle[:1])
    assert world.array("max_delta_v").tolist() == [[0, 0], [0, 0], [0, 2]]


def test_every_call_takes_empty_arrays(make_world):
    world, point = make_world(scenes=2), {"x_m": 0, "y_m": 0, "z_m": 1}
    assert world.apply_hits(scene=[], delta_v=1, **point, dx=1, dy=0, dz=0).shape == (0,)
    assert world.press(scene=[], target="front", depth_cm=1).shape == (0,)
    assert world.hit_pane_near(scene=[], **point, radius_cm=9).shape == (0,)
    assert world.damage_in_box(scene=[], min_cm=[0, 0, 0], max_cm=[1, 1, 1]).deepest_cm.shape == (0, 3)
    for call in (world.repair, world.wash, world.reset, world.drive):
        call(scene=[])
    assert world.step().empty and world.table("panes", scene=[]).empty and world.table("vehicles", scene=[]).empty


def test_bad_arguments_are_refused_before_anything_changes(make_world, tmp_path):
    world, front = make_world(scenes=2), {"target": "front", "delta_v": 9}
    refusals = [
        ("apply_hits", front | {"target": ["front", "windsheld"]}, "did you mean 'windshield'"),
        ("apply_hits", front | {"target": 3}, "target takes text"),
        ("apply_hits", front | {"kind": ["rock", None]}, "kind takes text"),
        ("apply_hits", front | {"kind": ["rock", "r\ud800"]}, "cannot be stored as UTF-8"),
        (
            "apply_hits",
            front | {"scene": 0, "kind": [f"kind{n}" for n in range(32_000)]},
            "at most 32,000 kinds of hit",
        ),
        ("apply_hits", front | {"at": "anywhere"}, "unknown place"),
        ("apply_hits", front | {"delta_v": [9, np.nan]}, "delta_v = nan"),
        ("apply_hits", front | {"delta_v": [9, -1]}, "delta_v = -1"),
        ("apply_hits", front | {"delta_v": "9"}, "delta_v takes numbers"),
        ("apply_hits", front | {"delta_v": None}, "delta_v needs a value"),
        ("apply_hits", front | {"delta_v": [[1], [2, 3]]}, "different lengths"),
        ("apply_hits", front | {"delta_v": np.ma.array([1, 2], mask=[0, 1])}, "masked"),
        ("apply_hits", front | {"kind": pd.Series([np.nan, "rock"])}, "kind takes text"),
        ("table", {"name": "panes", "scene": [[0], [0, 1]]}, "different lengths"),
        ("apply_hits", front | {"slide_x": np.inf}, "slide_x = inf"),
        ("apply_hits", front | {"spread_deg": 91}, "spread_deg"),
        ("apply_hits", front | {"patch_width_cm": 9}, "patch_height_cm is missing"),
        ("apply_hits", front | {"patch_width_cm": 9, "patch_height_cm": 0}, "above 0"),
        ("apply_hits", front | {"scene": [0, 2]}, "unknown scene 2"),
        ("apply_hits", front | {"scene": -1}, "unknown scene -1"),
        ("apply_hits", front | {"scene": [True, False]}, "whole numbers"),
        ("apply_hits", front | {"scene": 0.5}, "whole numbers"),
        ("apply_hits", front | {"vehicle": 1}, "unknown vehicle 1"),
        ("apply_hits", front | AT_A_POINT, "not both"),
        ("apply_hits", {"delta_v": 9}, "give one place"),
        ("apply_hits", AT_A_POINT | {"delta_v": 9, "dx": [-1, 0]}, "is zero"),
        ("apply_hits", AT_A_POINT | {"delta_v": 9, "z_cm": None}, "z_cm is missing"),
        ("apply_hits", AT_A_POINT | {"delta_v": 9, "at": "random"}, "needs a target"),
        ("press", {"target": "front", "depth_cm": -1}, "depth_cm"),
        ("hit_pane_near", {"x_cm": 0, "y_cm": 0, "z_cm": 0, "radius_cm": None}, "radius_cm"),
        ("hit_pane_near", {"radius_cm": 9}, "give one place"),
        ("damage_in_box", {"min_cm": [0, 0], "max_cm": [1, 1]}, "x, y and z"),
        ("damage_in_box", {"min_cm": [2, 0, 0], "max_cm": [1, 1, 1]}, "must not exceed"),
        ("repair", {"scene": 5}, "unknown scene"),
        ("reset", {"scene": 5}, "unknown scene"),
        ("step", {"count": -1}, "whole number"),
        ("step", {"count": 0.5}, "whole number"),
        ("on", {"kind": "pane_broke", "handler": print}, "did you mean 'pane_broken'"),
        ("on", {"kind": "pane_broken", "handler": None}, "callable"),
        ("table", {"name": "pane"}, "did you mean 'panes'"),
        ("array", {"name": "side"}, "unknown array"),
        ("displacement", {"scene": [0, 1]}, "one scene"),
        ("save", {"path": tmp_path / "missing" / "run.h5"}, "missing"),
    ]
    for method, given, message in refusals:
        with pytest.raises(cf.InputError, match=message):
            getattr(world, method)(**given)
    assert world.time == 0 and world.step().empty and not world.array("hits").any()
    world.save(tmp_path / "run.h5")
    with h5py.File(tmp_path / "run.h5") as file:
        assert "journal" not in file and h5py.check_enum_dtype(file["hits/kind"].dtype) == {"impact": 0}
