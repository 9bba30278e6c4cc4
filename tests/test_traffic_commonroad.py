"""CommonRoad scenarios, written and read by commonroad-io."""

import gzip
import re
import sys
from pathlib import Path
from typing import Any

import numpy as np
import pytest
from test_traffic_forms import of_tracks

from crushform_gpu._errors import InputError

pytestmark = pytest.mark.filterwarnings("ignore:Call to deprecated create function")  # of the library's protobuf


@pytest.fixture(scope="module")
def scenario(tmp_path_factory: pytest.TempPathFactory) -> str:
    """Car 1, given by its rear axle, drives north at 10 m/s through a pedestrian and road works into parked car 3."""
    pytest.importorskip("commonroad")
    from commonroad.common.file_writer import CommonRoadFileWriter
    from commonroad.common.util import FileFormat
    from commonroad.geometry.obstacle_shapes.circle_obstacle_shape import CircleObstacleShape
    from commonroad.geometry.obstacle_shapes.rect_obstacle_shape import RectObstacleShape
    from commonroad.planning.planning_problem import PlanningProblemSet
    from commonroad.prediction.prediction import TrajectoryPrediction
    from commonroad.scenario.obstacle import DynamicObstacle, ObstacleType, StaticObstacle
    from commonroad.scenario.scenario import Scenario, Tag
    from commonroad.scenario.state import CustomState, InitialState
    from commonroad.scenario.trajectory import Trajectory

    def state(kind: Any, step: int, y: float, speed: float, yaw: float = np.pi / 2) -> Any:
        return kind(time_step=step, position=np.array([5.0, y + speed * step / 5]), orientation=yaw, velocity=speed)

    built = Scenario(0.2, tags={Tag.URBAN})
    for number, kind, shape, y, speed in (
        (1, ObstacleType.CAR, RectObstacleShape(width=2.0, length=4.0, origin_x_shift=-1.5), -1.5, 10.0),
        (2, ObstacleType.PEDESTRIAN, CircleObstacleShape(0.4), 6.0, 1.0),
    ):
        later = TrajectoryPrediction(Trajectory(1, [state(CustomState, n, y, speed) for n in range(1, 16)]), shape)
        built.add_objects(DynamicObstacle(number, kind, shape, state(InitialState, 0, y, speed), later))
    for number, kind, width, y in (
        (3, ObstacleType.PARKED_VEHICLE, 2.0, 24.0),
        (4, ObstacleType.CONSTRUCTION_ZONE, 2.0, 12.0),
        (5, ObstacleType.UNKNOWN, 15.0, 9.0),
    ):
        shape = RectObstacleShape(width=width, length=4.5)
        built.add_objects(StaticObstacle(number, kind, shape, state(InitialState, 0, y, 0.0, 0.0)))
    path = tmp_path_factory.mktemp("commonroad") / "scenario.xml"
    writer = CommonRoadFileWriter(built, PlanningProblemSet(), "a", "b", "c", file_format=FileFormat.XML)
    writer.write_to_file(str(path))
    return path.read_text()


@pytest.mark.parametrize("pack", [bytes, gzip.compress])
def test_obstacles_are_tracks(tmp_path: Path, caplog: pytest.LogCaptureFixture, scenario: str, pack: Any) -> None:
    scene = of_tracks(tmp_path, pack(scenario.encode()))
    assert (scene.vehicles["name"].tolist(), scene.vehicles["length_m"].tolist()) == (["1", "3"], [4, 4.5])
    np.testing.assert_allclose(scene.crashes["time"], [2.1], atol=1e-3)
    np.testing.assert_allclose(scene.crashes["position_m"], [[[5, 21], [5, 24]]], atol=1e-2)
    np.testing.assert_allclose(scene.crashes["velocity"], [[[0, 10], [0, 0]]], atol=1e-2)
    assert "left out: 'constructionZone', 'pedestrian', 'static'" in caplog.text


def test_a_map_without_obstacles_is_an_empty_scene(tmp_path: Path, scenario: str) -> None:
    empty = re.sub(r"<(\w+Obstacle) .*?</\1>", "", scenario, flags=re.S)
    assert of_tracks(tmp_path, empty).vehicles["name"].tolist() == []


def test_a_rectangle_may_have_a_pose_of_its_own(tmp_path: Path, scenario: str) -> None:
    pose = "<orientation>1.5708</orientation><center><x>0</x><y>2</y></center>"
    scene = of_tracks(tmp_path, scenario.replace("<length>4.5</length>", "<length>4.5</length>" + pose, 1))
    np.testing.assert_allclose(scene.crashes["position_m"], [[[5, 21.75], [5, 26]]], atol=1e-2)


def test_an_obstacle_with_uncertain_states_is_left_out_aloud(
    tmp_path: Path, caplog: pytest.LogCaptureFixture, scenario: str
) -> None:
    area = "<circle><radius>3</radius><center><x>5</x><y>24</y></center></circle>"
    text = re.sub(r'(<staticObstacle id="3">.*?)<point>.*?</point>', rf"\1{area}", scenario, count=1, flags=re.S)
    assert of_tracks(tmp_path, text).vehicles["name"].tolist() == ["1"]
    assert "sets or intervals are left out ('3')" in caplog.text


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("<commonRoad ", '<!DOCTYPE commonRoad [<!ENTITY name "a">]><commonRoad ', "entities are not expanded"),
        ("</commonRoad>", "", "cut short"),
        ("<length>4.5</length>", "", "commonroad-io cannot read it"),
        ('timeStepSize="0.2"', 'timeStepSize="0"', "timeStepSize is 0"),
        ("<width>2.0</width>", "<width>15</width>", r"line \d+: vehicle '3' is 15 m wide"),
    ],
)
def test_a_bad_scenario_is_refused(tmp_path: Path, scenario: str, old: str, new: str, message: str) -> None:
    with pytest.raises(InputError, match=message):
        of_tracks(tmp_path, scenario.replace(old, new, 1))


def test_a_file_that_the_scenario_names_is_not_read(tmp_path: Path, scenario: str) -> None:
    (tmp_path / "defaults.dtd").write_text("not a valid DTD")
    doctype = f'<!DOCTYPE commonRoad SYSTEM "{tmp_path / "defaults.dtd"}">'
    assert len(of_tracks(tmp_path, scenario.replace("<commonRoad ", doctype + "<commonRoad ")).crashes["time"]) == 1


def test_without_the_library_the_extra_is_named(tmp_path: Path, monkeypatch: pytest.MonkeyPatch) -> None:
    monkeypatch.setitem(sys.modules, "commonroad.common.file_reader", None)
    with pytest.raises(InputError, match=r"\.\[commonroad\]"):
        of_tracks(tmp_path, "<commonRoad/>")


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        (r"(<orientation>\s*<exact>)[^<]*", r"\g<1>1e30", "<orientation> holds '1e30', which is past the limit"),
        (r"(<time>\s*<exact>)15", r"\g<1>" + "9" * 400, "<time> holds '999"),
        (r'timeStepSize="[^"]*', 'timeStepSize="1e99', "timeStepSize is 1e"),
        ("<length>4.5</length>", r"\g<0><orientation>1,5</orientation>", r"line \d+: orientation is '1,5'"),
    ],
    ids=["endless turns", "huge step", "huge step size", "decimal comma"],
)
def test_numbers_that_the_library_does_not_check(
    tmp_path: Path, scenario: str, old: str, new: str, message: str
) -> None:
    with pytest.raises(InputError, match=f"tracks.*{message}"):
        of_tracks(tmp_path, re.sub(old, new, scenario))
