"""What a step asks of the CUDA driver, as counted by the stand-in that runs Taichi's CUDA backend without a GPU."""

import ctypes
import json
from collections import Counter

import numpy as np
import pytest

import crushform_gpu as cf

pytestmark = pytest.mark.cuda


@pytest.fixture
def counted(backend):
    """`counted(call)` gives the call's result, and its launches, waits and bytes."""
    read = getattr(ctypes.CDLL("libcuda.so.1"), "coc_counters", None) if backend == "cuda" else None
    if read is None:
        pytest.skip("only the stand-in for the CUDA driver counts its calls")
    read.restype = ctypes.c_char_p

    def count(call):
        before = json.loads(read())
        result = call()
        made = {name: total - before[name] for name, total in json.loads(read()).items()}
        waits = made["synchronisations"] + made["downloads"] + made["uploads"]
        moved = made["upload_bytes"] + made["async_upload_bytes"] + made["download_bytes"]
        return result, Counter(launches=made["launches"], waits=waits, bytes=moved)

    return count


def side_impacts(make_world, cars):
    """They come one after another for half a second, so that most steps have some of everything."""
    fleet = [
        cf.Fleet(position_m=({"uniform": [-16, -4]}, {"uniform": [-1, 1]}), speed={"uniform": [22, 28]}),
        cf.Fleet(yaw_deg=90),
    ]
    return make_world(scenes=cars // 2, fleet=fleet, settings={"hinge.detach_mean_threshold": 14})


def crash(counted, world):
    steps = [counted(world.step) for _ in range(45)]
    kinds = Counter(kind for events, _ in steps for kind in events.kind)
    assert kinds.keys() >= {"vehicle_hit", "pane_broken", "part_swinging", "part_stop_hit", "part_detached"}
    assert world.counts["shards_thrown"] > 0
    return [cost for _, cost in steps], kinds.total()


def test_crashes_wait_rarely_move_little_and_launch_the_same_in_a_larger_fleet(make_world, counted):
    (few, _), (many, events) = (crash(counted, side_impacts(make_world, cars)) for cars in (500, 5000))
    assert max(cost["waits"] for cost in few + many) <= 4
    few, many = sum(few, Counter()), sum(many, Counter())
    assert many["launches"] < 1.15 * few["launches"]
    assert many["bytes"] < 400 * events


def crossing(world, tick):
    along = -12 + tick * np.linspace(0.6, 1.2, len(world.scenes))[:, None] * np.array([1, 1.05])
    world.set_poses(x_m=along * [1, 0], y_m=along * [0, 1], yaw_deg=np.array([[0, 90]]))
    return world.step()


def test_poses_wait_rarely_and_move_little(make_world, counted):
    world = make_world(scenes=500, fleet=[cf.Fleet(count=2, posed=True)])
    ticks = [counted(lambda tick=tick: crossing(world, tick)) for tick in range(25)]
    assert sum(len(events) for events, _ in ticks) > 1000
    assert max(cost["waits"] for _, cost in ticks[1:]) <= 6
    assert max(cost["bytes"] for events, cost in ticks[1:5] if events.empty) < 100 * 1000


def test_many_hits_on_one_vehicle_launch_no_more_than_one(make_world, counted):
    def launches(hits):
        world = make_world(settings={"vehicle.glass": False, "profile.hinged_parts": False})
        _, cost = counted(lambda: world.apply_hits(target="body", at="random", delta_v=np.full(hits, 6)))
        assert world.counts["hits_applied"] == hits
        return cost["launches"]

    launches(1)  # loads the kernels
    assert launches(300) <= launches(1)


@pytest.mark.parametrize("history", [False, True])
def test_tensors_on_the_device_do_not_pass_through_the_host(make_world, counted, history):
    source = make_world(scenes=5000, fleet=[cf.Fleet(count=4, speed=9)])
    world = make_world(scenes=5000, fleet=[cf.Fleet(count=4, posed=True)], record=cf.Record(history=history))

    def tick():
        world.set_poses(**{name: source.array(name, on_device=True) for name in ("x_m", "y_m", "yaw_deg", "vx", "vy")})
        source.drive(throttle=world.array("step_delta_v", on_device=True))
        return world.array("max_dent_cm", on_device=True)

    tick()
    _, cost = counted(tick)
    assert cost["waits"] == 0 and cost["bytes"] < 4000  # a fifth of a byte a pose
    np.testing.assert_array_equal(world.array("x_m"), source.array("x_m"))
