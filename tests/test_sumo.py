"""`follow_sumo` beside the real SUMO."""

import contextlib
import importlib

import numpy as np
import pytest

import crushform_gpu as cf

pytest.importorskip("sumo")
from sumo_crashes import command, drive

ROAD = '<route id="east" edges="left0A0 A0B0 B0right0"/>'


def two(leader="", follower="", speed=12, ahead=60):
    """One that stands, and one that drives up behind it."""
    return f"""
        <vType id="leader" {leader}/><vType id="follower" {follower}/>{ROAD}
        <vehicle id="a" type="leader" route="east" depart="0" departPos="{ahead}" departSpeed="0"/>
        <vehicle id="b" type="follower" route="east" depart="0" departPos="15" departSpeed="{speed}"/>
    """


@pytest.fixture
def start(tmp_path):
    started = []

    def start(routes, *options, api="libsumo"):
        started.append(module := importlib.import_module(api))
        module.start(command(tmp_path, routes, *options))
        return module

    yield start
    for module in started:
        with contextlib.suppress(Exception):  # the test may have closed it
            module.close()


def ram(sumo, seconds=8, speed=12):
    """Both keep their speeds and lanes, come what may."""
    sumo.simulationStep()
    for name, own in (("a", 0), ("b", speed)):
        sumo.vehicle.setSpeedMode(name, 0)
        sumo.vehicle.setLaneChangeMode(name, 0)
        sumo.vehicle.setSpeed(name, own)
    for _ in range(round(seconds / sumo.simulation.getDeltaT())):
        sumo.simulationStep()


@pytest.mark.parametrize(
    ("seconds", "step", "action"), [(250, 1, "warn"), (300, 1, "teleport"), (300, 1, "remove"), (90, 0.1, "teleport")]
)
def test_its_touching_collisions_are_found_and_none_too_fast(tmp_path, caplog, seconds, step, action):
    log, hits = drive(importlib.import_module("libsumo"), tmp_path, seconds, step, action)
    assert (log.gap < 0).sum() >= 5 and log.is_found[log.gap < 0].all()
    assert (hits.delta_v <= hits.most).all() and not caplog.text


@pytest.mark.parametrize("step", [0.1, 1])
@pytest.mark.parametrize("action", ["warn", "teleport", "remove", "warn --collision.stoptime 3"])
def test_a_rear_end_crash_by_the_types_masses(start, action, step):
    routes = two('mass="1000"', 'vClass="bus" mass="9000" length="10"', ahead=64)
    sumo = start(routes, "--step-length", step, "--collision.mingap-factor", 0, "--collision.action", *action.split())
    tracker = cf.follow_sumo(sumo, slots=4)
    ram(sumo, 4)
    hits = tracker.table("hits").drop_duplicates("id").set_index("id")
    assert hits.side.to_dict() == {"a": "rear", "b": "front"}
    np.testing.assert_allclose(hits.delta_v, [13.2 * 0.9, 13.2 * 0.1], rtol=0.02)
    np.testing.assert_allclose(hits.time, np.ceil(44 / 12 / step) * step)
    assert tracker.table("damage").id.tolist() == ["a", "b"]


@pytest.mark.parametrize("action", ["teleport", "remove"])
def test_a_gap_under_min_gap_is_no_touch(start, tmp_path, action):
    sumo = start(two(), "--step-length", 0.1, "--collision.action", action)
    tracker = cf.follow_sumo(sumo, slots=4)
    ram(sumo)
    sumo.close()
    assert "<collision " in (tmp_path / "collisions.xml").read_text() and tracker.table("hits").empty


@pytest.mark.parametrize("step", [0.1, 1])
def test_braking_hard_to_a_stop_15_cm_behind_is_no_hit(start, step):
    sumo = start(two(follower=f'minGap="0.15" decel="9" sigma="0" tau="{step}"'), "--step-length", step)
    tracker = cf.follow_sumo(sumo, slots=4)
    sumo.simulationStep()
    sumo.vehicle.setSpeed("a", 0)
    sumo.vehicle.setLaneChangeMode("b", 0)
    for _ in range(round(10 / step)):
        sumo.simulationStep()
    assert np.ptp(tracker.table("vehicles").x_m) == pytest.approx(5.15, abs=0.01) and tracker.table("hits").empty


@pytest.mark.parametrize("connects", [lambda traci: traci, lambda traci: traci.getConnection()])
def test_traci_takes_a_fixed_number_of_round_trips(start, monkeypatch, connects):
    flow = '<flow id="f" from="left1A1" to="B1right1" period="1" end="99" departLane="free" departSpeed="max"/>'
    traci = start(two() + flow, "--collision.action", "warn", api="traci")
    tracker = cf.follow_sumo(connects(traci), slots=40)
    ram(traci, 15)
    connection, trips = traci.getConnection(), []
    monkeypatch.setattr(connection, "_sendExact", lambda send=connection._sendExact: trips.append(1) or send())
    traci.simulationStep()
    assert len(trips) == 4 and len(tracker.table("vehicles")) > 10
    assert tracker.table("hits").query("id == 'b'").delta_v.iloc[0] == pytest.approx(6.6, rel=0.02)


def test_poses_models_parking_and_persons(start):
    routes = f"""
        <vType id="van" guiShape="passenger/van" mass="2100"/><vType id="coach" vClass="coach" mass="15000"/>{ROAD}
        <vehicle id="parked" route="east" depart="0" departPos="30">
            <stop lane="left0A0_0" endPos="40" duration="99" parking="true"/>
        </vehicle>
        <person id="van" depart="0" departPos="60"><walk edges="left0A0 A0B0"/></person>
        <vehicle id="coach" type="coach" depart="0"><route edges="bottom1B0 B0B1 B1top1"/></vehicle>
        <vehicle id="van" type="van" route="east" depart="8"/>
    """
    sumo = start(routes)
    tracker = cf.follow_sumo(sumo, slots=4)
    for _ in range(18):
        sumo.simulationStep()
    vehicles, (x, y) = tracker.table("vehicles").set_index("id"), sumo.vehicle.getPosition("coach")
    assert vehicles.model.to_dict() == {"van": "van", "coach": "bus"} and tracker.table("hits").empty
    assert vehicles.x_m["van"] > 45
    np.testing.assert_allclose(
        vehicles.loc["coach", ["x_m", "y_m", "yaw_deg", "mass_kg"]].tolist(), [x, y - 7, 90, 15000], rtol=1e-5
    )


def test_a_tracker_keeps_to_its_own_run(start, caplog):
    runs = []
    for speed in (12, 8):
        sumo = start(two(speed=speed), "--collision.action", "warn")
        runs.append(cf.follow_sumo(sumo, slots=4))
        ram(sumo, speed=speed)
        sumo.close()
    assert not caplog.text
    ram(start(two(), "--collision.action", "warn"))
    assert "call follow_sumo again" in caplog.text
    np.testing.assert_allclose([run.table("hits").delta_v for run in runs], [[6.6, 6.6], [4.4, 4.4]], rtol=0.02)


def test_a_leap_is_noticed_and_a_closed_tracker_lets_go(start, caplog):
    sumo = start(two())
    tracker = cf.follow_sumo(sumo, slots=4)
    sumo.simulationStep()
    sumo.simulationStep(12.0)
    assert "missed" in caplog.text and len(tracker.table("vehicles")) == 2
    tracker.close()
    sumo.simulationStep()


def test_what_cannot_be_followed_is_refused(start):
    for api in (object(), importlib.import_module("traci"), importlib.import_module("libsumo")):
        with pytest.raises(cf.InputError, match=r"takes libsumo|call start first"):
            cf.follow_sumo(api)
    with pytest.raises(cf.InputError, match="mesoscopic"):
        cf.follow_sumo(start(two(), "--mesosim"))
