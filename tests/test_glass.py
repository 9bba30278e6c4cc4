"""What cracks and breaks a pane, and the cracks that it keeps."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from reference_shards import (
    DIRECTION,
    PANES,
    POINT,
    RIGID,
    distances,
    keywords,
    pane_distances,
    pane_triangles,
    sedan,
    swung,
    unit,
)

import crushform_gpu as cf

DOWN = {"dx": 0, "dy": 0, "dz": -1}
NEVER = 1e4
# Neither hits, nor the frame, nor the link then judge a pane, until a test turns one of them on again.
NUMB = {"glass.crack_delta_v": 500, "glass.break_delta_v": 600} | {
    f"glass.{rule}_{level}_displacement_cm": NEVER for rule in ("frame", "link") for level in ("crack", "break")
}
LINK_BOX = [[100, -70, 70], [165, 70, 102]]


def on_windshield(y_cm):
    """Keywords of hits on the glass, halfway up it."""
    corners = pane_triangles("windshield").reshape(-1, 3)
    row = corners[np.abs(corners[:, 2] - corners[:, 2].mean()) < 4]
    x_cm, _, z_cm = row[np.abs(row[:, 1] - np.reshape(y_cm, (-1, 1))).argmin(axis=1)].T
    return {"x_cm": x_cm, "y_cm": y_cm, "z_cm": z_cm} | DOWN


def levels(world, pane="windshield"):
    rows = unit(world, "panes", pane)
    return [f"{level} {cause}".strip() for level, cause in zip(rows.level, rows.cause, strict=True)]


def test_panes_go_by_their_sorted_names(make_world):
    assert make_world().table("panes").pane.tolist() == sorted(PANES)


@pytest.mark.kernels
@pytest.mark.parametrize(
    ("pane", "settings", "crack", "broken"),
    [
        ("windshield", {}, 5, 14),
        ("rear_window", {}, 6, 9),
        ("windshield", {"glass.crack_delta_v": 0.3, "glass.break_delta_v": 7.1}, 0.3, 7.1),
    ],
)
def test_hit_thresholds_are_reached_at_equality(make_world, pane, settings, crack, broken):
    world = make_world(scenes=4, settings=RIGID | settings)
    applied = world.apply_hits(target=pane, delta_v=[crack - 0.001, crack, broken - 0.001, broken])
    assert applied.tolist() == [False, True, True, True]
    assert levels(world, pane) == ["intact", "cracked hit", "cracked hit", "broken hit"]


@pytest.mark.kernels
@pytest.mark.parametrize("reach", [0, 25])
def test_a_hit_goes_to_the_nearest_pane_whose_widened_box_holds_it(make_world, reach):
    count = 600
    world = make_world(scenes=count, settings=RIGID | {"glass.hit_reach_cm": reach})
    points = np.random.default_rng(2).uniform([-210, -98, 65], [140, 98, 153], (count, 3))
    applied = world.apply_hits(delta_v=7, **keywords(POINT, points), **DOWN)
    away = pane_distances(points, reach)
    assert (applied == np.isfinite(away).any(axis=1)).all() and applied.sum() > 50
    cracks = world.table("cracks")
    assert (cracks.scene == np.flatnonzero(applied)).all()
    chosen = away[cracks.scene, [PANES.index(pane) for pane in cracks.pane]]
    assert (chosen <= away[cracks.scene].min(axis=1) + 2).all()  # the pane's map has cells of a few cm
    for pane, own in cracks.groupby("pane"):
        assert distances(own[POINT].to_numpy(float), pane_triangles(pane)).max() < 0.1
    assert (np.linalg.norm(cracks[POINT] - points[applied], axis=1) <= chosen * 1.05 + 3).all()


def test_a_patch_reaches_a_pane_that_its_middle_misses(make_world):
    world = make_world(scenes=2, settings=RIGID)
    hit = {"x_cm": 30, "y_cm": 88, "z_cm": 50, "dx": 0, "dy": -1, "dz": 0, "delta_v": 10}
    world.apply_hits(**hit, patch_width_cm=[0, 50], patch_height_cm=[0, 120])
    assert levels(world, "window_front_left") == ["intact", "broken hit"]


@pytest.mark.parametrize(
    ("rule", "level", "reading"),
    [("frame", "crack", "max"), ("frame", "break", "mean"), ("link", "crack", "max"), ("link", "break", "mean")],
)
def test_a_dent_judges_at_equality_by_max_to_crack_and_mean_to_break(make_world, rule, level, reading):
    settings = NUMB | {"profile.noise_amount": 0}
    key = f"glass.{rule}_{level}_displacement_cm"
    probe = make_world(settings=settings | {key: 0.01})
    hit = {"target": "hood" if rule == "link" else "windshield", "delta_v": 15}
    probe.apply_hits(**hit)
    (value,) = probe.step().query("unit == 'windshield'").value
    if rule == "frame":
        assert unit(probe, "panes", "windshield")[f"{reading}_cm"][0] == pytest.approx(value, abs=1e-5)
    else:  # the skin in the box lies between its nodes
        assert value == pytest.approx(
            getattr(probe.damage_in_box(min_cm=LINK_BOX[0], max_cm=LINK_BOX[1]), f"{reading}_cm"), abs=3
        )
    world = make_world(settings=settings | {key: {"sweep": [value, value + 0.01]}})
    world.apply_hits(**hit)
    assert levels(world) == [f"{'cracked' if level == 'crack' else 'broken'} {rule}", "intact"]
    assert world.step().query("unit == 'windshield'").value.tolist() == pytest.approx([value], abs=1e-4)


def test_a_link_cracks_the_edge_nearest_the_deepest_dent(make_world):
    world = make_world(scenes=2, settings=NUMB | {"glass.link_crack_displacement_cm": 5})
    world.apply_hits(x_cm=130, y_cm=[-45, 45], z_cm=92, delta_v=6, **DOWN)
    cracks, corners = world.table("cracks"), pane_triangles("windshield").reshape(-1, 3)
    assert cracks.pane.tolist() == ["windshield"] * 2
    np.testing.assert_allclose(cracks.y_cm, [-45, 45], atol=8)
    assert (cracks.z_cm < corners[:, 2].min() + 6).all()


def test_any_pane_may_have_a_link_or_none(make_world):
    units = {"windshield": {"glass.crush_link_box": []}, "rear_window": {"glass.crush_link_box": LINK_BOX}}
    world = make_world(settings=NUMB | {"glass.link_crack_displacement_cm": 5, "units": units})
    world.apply_hits(target="hood", delta_v=15)
    assert levels(world) + levels(world, "rear_window") == ["intact", "cracked link"]


def test_only_cracks_from_hits_count_towards_a_break(make_world):
    counting = {"glass.cracks_before_break": {"sweep": [0, 2, 3]}, "glass.frame_break_displacement_cm": NEVER}
    world = make_world(settings=counting | {"glass.link_break_displacement_cm": NEVER})
    world.apply_hits(target="windshield", delta_v=4.9)
    assert levels(world) == ["cracked frame"] * 3
    seen = []
    for _ in range(3):
        world.apply_hits(target="windshield", delta_v=5)  # these merge, and still count
        seen.append(levels(world))
    assert seen == [
        ["cracked frame"] * 3,
        ["cracked frame", "broken count", "cracked frame"],
        ["cracked frame", "broken count", "broken count"],
    ]
    world.repair()
    world.apply_hits(target="windshield", delta_v=5)
    assert levels(world) == ["cracked hit"] * 3


def test_a_cracks_radius_runs_from_the_least_to_the_greatest(make_world):
    looks = {"glass.min_crack_radius_cm": 4, "glass.max_crack_radius_cm": 22, "glass.crack_style": "net"}
    world = make_world(scenes=3, settings=RIGID | looks)
    world.apply_hits(target="windshield", delta_v=[5, 9.5, 13.999])
    cracks = world.table("cracks")
    np.testing.assert_allclose(cracks.radius_cm, [4, 13, 22], atol=0.01)
    np.testing.assert_allclose(cracks[POINT], world.table("hits")[POINT], atol=0.1)
    assert set(cracks["style"]) == {"net"}


@pytest.mark.kernels
def test_a_near_crack_or_a_fifth_grows_the_nearest(make_world):
    world = make_world(settings=RIGID | {"glass.crack_merge_cm": {"sweep": [12, 5]}})
    for y_cm in (-50, -42, -15, 15, 50):
        world.apply_hits(delta_v=5, **on_windshield(y_cm))
    cracks, grown = world.table("cracks"), np.hypot(10, 10)
    np.testing.assert_allclose(cracks.y_cm, [-50, -15, 15, 50, -50, -42, -15, 15], atol=1)
    np.testing.assert_allclose(cracks.radius_cm, [grown, 10, 10, 10, 10, 10, 10, grown], rtol=1e-5)
    assert unit(world, "panes", "windshield").cracks.tolist() == [4, 4]
    world.apply_hits(scene=0, delta_v=np.full(9, 13), **on_windshield(-50))
    assert world.table("cracks").radius_cm[0] == 45
    assert (world.step().kind == "pane_cracked").sum() == 2  # an event is a change of level


@pytest.mark.parametrize("takes", [True, False])
def test_point_damage_needs_the_switch_and_a_row_and_dents_nothing(make_world, takes):
    responses = {"rock": "cracked", "Rifle Bullet": "broken"}
    world = make_world(scenes=3, settings={"glass.takes_point_damage": takes, "glass.hit_responses": responses})
    applied = world.apply_hits(target="windshield", kind=["rock", "RifleBullet", "hail"], delta_v=[30, 0.1, 30])
    assert applied.tolist() == [takes, takes, False]
    assert levels(world) == (["cracked point_damage", "broken point_damage", "intact"] if takes else ["intact"] * 3)
    assert world.table("hits").kind.tolist() == ["rock", "rifle_bullet"] * takes
    assert not world.array("max_dent_cm").any()


@pytest.mark.kernels
def test_hit_pane_near_says_whether_anything_changed(make_world):
    world = make_world(scenes=3, fleet=[cf.Fleet(position_m=(100, 0), yaw_deg=180)])
    point = np.array([30.0, 125, 120])
    away = distances(point[None], pane_triangles("window_front_left")).item()
    asked = {"x_m": 99.7, "y_m": -1.25, "z_m": 1.2, "radius_cm": [away - 1, away + 1, 500]}
    assert world.hit_pane_near(**asked, breaks=[True, False, True]).tolist() == [False, True, True]
    assert levels(world, "window_front_left") == ["intact", "cracked hit", "broken hit"]
    assert world.hit_pane_near(**keywords(POINT, point), radius_cm=500, breaks=True).tolist() == [True, True, False]
    assert world.array("panes_broken").ravel().tolist() == [1, 1, 1]
    world.repair()
    assert set(world.table("panes").level) == {"intact"}


@pytest.mark.kernels
def test_hits_match_the_present_pose_of_a_doors_window(make_world):
    dents = {name: value for name, value in NUMB.items() if "displacement" in name}
    world = make_world(scenes=3, settings=dents | {"profile.noise_amount": 0, "glass.hit_reach_cm": 5})
    world.apply_hits(target="door_front_left", delta_v=5)
    world.step(120)
    angle = unit(world, "parts", "door_front_left").angle_deg[0]
    assert angle > 30
    closed = pane_triangles("window_front_left").mean(axis=(0, 1))
    points = [closed, swung(closed, "door_front_left", angle)]
    world.apply_hits(scene=[0, 1], delta_v=7, **keywords(POINT, points), **keywords(DIRECTION, [0, -1, 0]))
    world.apply_hits(scene=2, target="window_front_left", delta_v=7)
    assert levels(world, "window_front_left") == ["intact", "cracked hit", "cracked hit"]
    np.testing.assert_allclose(world.table("cracks")[POINT], [closed, closed], atol=6)
    np.testing.assert_allclose(world.table("hits")[POINT].iloc[-1], points[1], atol=6)


def test_nothing_judges_the_window_of_a_door_that_is_off(make_world):
    units = {"door_front_left": {"hinge.detach_mean_threshold": {"sweep": [0.1, 59]}}}
    world = make_world(settings={"hinge.detach_pin_threshold": 59, "hinge.swing_threshold": 59, "units": units})
    world.apply_hits(target="door_front_left", delta_v=1.5)
    world.step(5)
    assert unit(world, "parts", "door_front_left").state.tolist() == ["detached", "attached"]
    world.apply_hits(target="window_front_left", delta_v=5.9)
    assert levels(world, "window_front_left")[0] == "intact" != levels(world, "window_front_left")[1]
    world.apply_hits(target="window_front_left", delta_v=20)
    assert levels(world, "window_front_left")[0] == "intact"


def test_feedback_tags(make_world):
    tags = {f"glass.{occasion}_feedback_tag": occasion for occasion in ("crack", "break", "shard")}
    world = make_world(settings=RIGID | tags)
    world.apply_hits(target="windshield", delta_v=[6, 15])
    events = world.step(60).query("unit == 'windshield'")
    assert events.tag.tolist()[:3] == ["crack", "break", "shard"]
    assert 0 < events.intensity.iloc[0] < events.intensity.iloc[1] == 1


def test_levels_only_rise_and_the_events_tell_the_same_story(make_world):
    world, rank = make_world(scenes=4), {"intact": 0, "cracked": 1, "broken": 2}
    targets = st.sampled_from([*PANES, *(part.name for part in sedan().model.parts), "body"])

    @given(st.lists(st.tuples(targets, st.floats(0, 20)), min_size=1, max_size=5))
    def holds(hits):
        world.reset()
        world.step()
        told = dict.fromkeys(((scene, pane) for scene in range(4) for pane in PANES), 0)
        for target, delta_v in hits:
            world.apply_hits(target=target, at="random", delta_v=delta_v)
            for event in world.step().itertuples():
                if event.kind.startswith("pane_"):
                    level = rank[event.kind.removeprefix("pane_")]
                    assert level > told[event.scene, event.unit]
                    told[event.scene, event.unit] = level
        panes = world.table("panes")
        assert panes.level.map(rank).tolist() == list(told.values())
        assert panes.cracks[panes.level == "cracked"].between(1, 4).all()
        assert not panes.cracks[panes.level == "intact"].any()

    holds()
