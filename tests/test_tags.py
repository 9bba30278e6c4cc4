"""Include and exclude tags choose which meshes follow the lattice."""

import numpy as np
import pytest
import trimesh


@pytest.mark.parametrize(
    ("profile", "wheel_bends", "door_bends"),
    [
        ({}, True, True),
        ({"exclude_tags": ["wheel"]}, False, True),
        ({"include_tags": ["wheel"]}, True, False),
        ({"include_tags": ["wheel"], "exclude_tags": ["wheel"]}, False, False),
    ],
)
def test_tags_choose_the_meshes_that_bend(make_world, crushform, tmp_path, profile, wheel_bends, door_bends):
    world = make_world(scenes=2, settings={"profile": profile | {"hinged_parts": False}})
    world.press(scene=1, target="left", depth_cm=15)
    world.save(tmp_path / "run.h5")
    result = crushform("export", "run.h5", "--scene", 0, "--vehicle", 0, "-o", "0.glb")
    assert result.returncode == 0, result.stderr
    crushform("export", "run.h5", "--scene", 1, "--vehicle", 0, "-o", "1.glb")
    whole, pressed = (trimesh.load(tmp_path / f"{scene}.glb", process=False).geometry for scene in (0, 1))

    def most_moved_m(prefix):
        names = [name for name in whole if name.startswith(prefix)]
        return max(np.abs(pressed[name].vertices - whole[name].vertices).max() for name in names)

    for prefix, bends in (("wheel", wheel_bends), ("door_front_left", door_bends)):
        assert most_moved_m(prefix) > 0.05 if bends else most_moved_m(prefix) == 0
