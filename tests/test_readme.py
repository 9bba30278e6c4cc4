"""What the README's first screen says that a user gets."""

import json
import re
import subprocess
import sys
from pathlib import Path

import pytest

import crushform_gpu as cf

ROOT = Path(__file__).parents[1]
README = (ROOT / "README.md").read_text(encoding="utf-8")


def stated(pattern):
    return pytest.approx([float(number) for number in re.search(pattern, README).groups()], rel=0.05)


def test_the_simulators_crash():
    pytest.importorskip("highway_env")
    [code] = [block for block in re.findall(r"```python\n(.*?)```", README, re.DOTALL) if "wrap_env" in block]
    # In a process of its own: highway-env's intersection changes its drivers' class for every later environment.
    code += "import json; print(json.dumps({key: info[key] for key in ('delta_v', 'injury_risk', 'damage')}))"
    output = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True).stdout
    info = json.loads(output.splitlines()[-1])
    found = [info["delta_v"], info["damage"]["front_max_cm"], 100 * info["injury_risk"]]
    assert found == stated(r"speed change of (\S+) m/s, (\d+) cm of crush at the front, .* risk of (\S+)%")
    assert info["damage"]["parts"]["bumper_front"] == "swinging"


def test_the_logs_worst_vehicle(tmp_path, backend, caplog):
    traffic = cf.Traffic(collisions=str(ROOT / "examples/collisions.xml"), routes=str(ROOT / "examples/types.xml"))
    cf.run(cf.Scenario(traffic=traffic), tmp_path / "run.h5", backend=backend)
    with cf.open_run(tmp_path / "run.h5") as run:
        row = run.table("damage").set_index("name").loc[re.search(r"`(\S+)` has \d+ cm", README)[1]]
    found = [row.max_dent_cm, row.max_delta_v, row.parts_detached, 100 * row.injury_risk]
    assert found == stated(r"has (\d+) cm, (\S+) m/s, (\d) part off and an injury risk of (\S+)%")
    assert not caplog.records
