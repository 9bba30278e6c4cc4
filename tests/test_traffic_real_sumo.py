"""One rear-end crash beside persons and parked cars, run by SUMO itself under the options that change its output."""

import subprocess
from collections.abc import Callable
from pathlib import Path

import numpy as np
import pytest
from test_traffic_sumo import closing_speeds

from crushform_gpu._errors import InputError
from crushform_gpu._traffic.compile import compile_traffic
from crushform_gpu._traffic.scene import TrafficScene
from crushform_gpu._traffic.spec import traffic_from_files

FILES = {
    "n.nod.xml": '<nodes><node id="w" x="5e5" y="54e5"/><node id="e" x="500400" y="54e5"/></nodes>',
    "n.edg.xml": '<edges><edge id="r" from="w" to="e" numLanes="2" speed="30" sidewalkWidth="2"/></edges>',
    "r.rou.xml": """<routes>
        <vType id="slow" vClass="transport" maxSpeed="8" sigma="0" speedDev="0" lcKeepRight="0" lcSpeedGain="0"/>
        <vType id="fast" refId="slow" length="6" maxSpeed="20" decel="0.01" emergencyDecel="0.01" apparentDecel="9"/>
        <route id="r" edges="r"/>
        <vehicle id="lead" type="slow" route="r" depart="0" departPos="70" departSpeed="8" departLane="2"/>
        <vehicle id="chase" type="fast" route="r" depart="0" departPos="20" departSpeed="20" departLane="2"
            insertionChecks="none"/>
        <vehicle id="first" route="r" depart="0" departPos="295" departLane="1">
            <stop lane="r_1" endPos="300" duration="20" parking="true"/></vehicle>
        <vehicle id="second" route="r" depart="0" departPos="285" departLane="1">
            <stop lane="r_1" endPos="300" duration="20" parking="true"/></vehicle>
        <person id="east" depart="0" departPos="50"><walk edges="r" arrivalPos="200"/></person>
        <person id="west" depart="0" departPos="60"><walk edges="r" arrivalPos="10"/></person>
    </routes>""",
}
Run = Callable[..., TrafficScene]


@pytest.fixture(scope="module")
def run(tmp_path_factory: pytest.TempPathFactory) -> Run:
    """Runs SUMO with the options, and compiles the named outputs."""
    programs, folder = Path(pytest.importorskip("sumo").SUMO_HOME) / "bin", tmp_path_factory.mktemp("sumo")
    for name, text in FILES.items():
        (folder / name).write_text(text)

    def call(program: str, options: str) -> None:
        subprocess.run(
            [programs / program, "-X", "never", *options.split()], cwd=folder, check=True, capture_output=True
        )

    def go(form: str, options: str, *given: str) -> TrafficScene:
        usual = "-n n.net.xml -r r.rou.xml --end 8 --collision.action warn --collision.mingap-factor 0"
        step = "" if "--step-length" in options else "--step-length 0.1"
        call("sumo", f"{usual} {step} --collision-output log.{form} --fcd-output fcd.{form} {options}")
        paths = [folder / (name if "." in name else f"{name}.{form}") for name in given]
        return compile_traffic(traffic_from_files(paths, []), folder, with_poses=False)[0]

    call("netconvert", "-n n.nod.xml -e n.edg.xml -o n.net.xml")
    return go


@pytest.mark.parametrize("given", [("log", "fcd"), ("fcd",)])
@pytest.mark.parametrize(
    ("form", "options"),
    [
        ("xml.gz", "--collision.stoptime 10 --fcd-output.utm"),
        ("csv", "--collision.stoptime 10 --step-length 1"),
        ("csv", "--output.column-separator , --output.column-header plain -H"),
        ("csv", "--fcd-output.attributes x,y,angle,speed --output.column-header plain"),
        ("parquet", ""),
        ("parquet", "--output.column-header none"),
    ],
)
def test_every_form_gives_the_one_crash(run: Run, form: str, options: str, given: tuple[str, ...]) -> None:
    scene = run(form, options, *given, "r.rou.xml")
    lengths = dict(zip(scene.vehicles["name"], scene.vehicles["length_m"], strict=True))
    assert lengths == {"chase": 6, "lead": 7.1, "first": 5, "second": 5}
    assert scene.vehicles["name"][scene.crashes["vehicle"]].tolist() == [["chase", "lead"]]
    assert closing_speeds(scene) == [pytest.approx(12, abs=0.1)]
    np.testing.assert_allclose(scene.crashes["normal"], [[1, 0]], atol=1e-6)


@pytest.mark.parametrize("form", ["xml", "csv"])
def test_a_log_alone_keeps_its_sides_under_stoptime(run: Run, caplog: pytest.LogCaptureFixture, form: str) -> None:
    np.testing.assert_allclose(run(form, "--collision.stoptime 10", "log").crashes["normal"], [[1, 0]], atol=1e-6)
    assert "--collision.stoptime" in caplog.text


def test_a_mesoscopic_run_has_no_crash(run: Run, caplog: pytest.LogCaptureFixture) -> None:
    scene = run("csv", "--mesosim", "fcd", "r.rou.xml")
    assert (len(scene.vehicles["name"]), len(scene.crashes["time"])) == (4, 0)
    assert "mesoscopic" in caplog.text


def test_csv_without_a_header_is_read_or_else_names_the_option(run: Run) -> None:
    try:
        assert len(run("csv", "--output.column-header none", "fcd", "r.rou.xml").crashes["time"]) == 1
    except InputError as error:  # some releases write no cells at all
        assert "--output.column-header none" in str(error)
