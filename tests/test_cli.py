"""The commands `run`, `table` and `settings` as a user meets them, bad input included."""

import io
import json
import logging
import os
import subprocess
import sys

import pandas as pd
import pytest

import crushform_gpu as cf
from crushform_gpu._cli.main import main

SEDAN = '[[fleet]]\nmodel = "sedan"\n'
HIT = SEDAN + '[[hit]]\ntarget = "front"\ndelta_v = 8\n'
LOGGED = 'hits = "hits.csv"\n' + SEDAN
POINTS = "time,delta_v,x_cm,y_cm,z_cm,dx,dy,dz\n"


@pytest.fixture
def command(tmp_path, monkeypatch, capsys, backend):
    """Runs the command in this process and in the test's folder. Gives its exit status, output and errors."""
    monkeypatch.chdir(tmp_path)

    def run(*arguments):
        words = [*map(str, arguments)]
        if words[0] == "run" and "--backend" not in words:
            words += ["--backend", backend]
        monkeypatch.setattr(sys, "argv", ["crushform", *words])
        monkeypatch.setattr(logging.getLogger("crushform_gpu"), "handlers", [])
        with pytest.raises(SystemExit) as ended:
            main()
        return ended.value.code or 0, *capsys.readouterr()

    return run


def table(command, name, *options):
    status, output, errors = command("table", "run.h5", name, *options)
    assert status == 0, errors
    return pd.read_csv(io.StringIO(output), dtype={"name": str})


@pytest.mark.parametrize(
    ("scenario", "log", "words"),
    [
        ("sceens = 3\n" + SEDAN, "", ["s.toml", "'sceens'", "'scenes'"]),
        (SEDAN + "sped = 3", "", ["s.toml", "fleet[0]", "'speed'"]),
        (SEDAN + "[settings]\nprofile.stifness = 3", "", ["s.toml", "'profile.stiffness'"]),
        (SEDAN + "[settings]\nprofil.stiffness = 3", "", ["s.toml", "'profile.stiffness'"]),
        (SEDAN + '[settings.units."dor_*"]\nhinge.open_angle = 3', "", ["s.toml", "'dor_*'"]),
        (HIT.replace("front", "windsheild"), "", ["s.toml", "hit[0]", "'windshield'"]),
        (HIT + "vehicle = 1", "", ["s.toml", "hit[0]", "unknown vehicle 1"]),
        (HIT + "scene = 4", "", ["s.toml", "hit[0]", "unknown scene 4"]),
        (HIT.replace("8", "nan"), "", ["s.toml", "hit[0]: delta_v", "nan"]),
        (HIT.replace("8", "8,5"), "", ["s.toml, line 5", "8.5"]),
        (SEDAN.replace("sedan", "sedam"), "", ["s.toml", "fleet[0]", "'sedan'"]),
        (SEDAN + 'profile = "nhsta"', "", ["s.toml", "fleet[0]", "'nhtsa'"]),
        (SEDAN + '[[tree]]\nspecies = "poel"\nposition_m = [9, 0]', "", ["s.toml", "tree[0]", "'pole'"]),
        (SEDAN.replace("sedan", "broken.glb"), "", ["broken.glb"]),
        (SEDAN.replace("sedan", "absent.obj"), "", ["absent.obj"]),
        (SEDAN + "[settings]\nprofile.stiffness = nan", "", ["s.toml", "profile.stiffness"]),
        (SEDAN + "[settings]\nprofile.resolution = [16, 8, 6]", "", ["s.toml", "profile.resolution", "multiple"]),
        (SEDAN + "[settings]\nglass.break_delta_v = 4", "", ["s.toml", "break_delta_v (4)", "crack_delta_v"]),
        (SEDAN + "[settings]\nglass.break_delta_v = { sweep = [20, 4] }", "", ["break_delta_v (4)", "scene 1"]),
        (SEDAN + "speed = { unifrom = [1, 2] }", "", ["s.toml", "fleet[0]: speed", "'uniform'"]),
        ("scenes = 1000000\n" + SEDAN + "count = 1000000", "", ["s.toml", "memory"]),
        (
            HIT.replace("\n[[", "\ncount = 9000000\n[[") + "[settings]\nprofile.resolution = [64, 64, 64]",
            "",
            ["memory"],
        ),
        (SEDAN + '[traffic]\ncolisions = "c.xml"', "", ["s.toml", "'colisions'", "'collisions'"]),
        ('[traffic]\ncollisions = "c.xml"\ntypes.bus.mas_kg = 1', "", ["s.toml", "types.bus", "'mass_kg'"]),
        (SEDAN.replace("[[fleet]]", "[fleet]"), "", ["s.toml", "[[fleet]]"]),
        (SEDAN + 'profile = "hits.csv"', "", ["s.toml", "hits.csv: the file is empty"]),
        (LOGGED, "time,vehicle,target,delta_v\n0.5,0," + "辐慈笛馈" * 2 + "辐慈,8.25", ["line 2", "辐慈笛馈"]),
        (SEDAN + "scenes = 4", "", ["s.toml", "'scenes'", "above its first"]),
        (SEDAN + '[settings]\nprofile = "nhtsa"', "", ["s.toml", "a fleet's own key"]),
        (SEDAN.replace("sedan", "~nobody-at-all/car.glb"), "", ["s.toml", "car.glb"]),
        ("", "", ["s.toml", "[[fleet]]"]),
        (LOGGED.replace("hits.csv", "absent.csv"), "", ["absent.csv", "no such file"]),
        (LOGGED, "time,delta_v,target\n0,5,front\n0,5,hod", ["hits.csv, line 3", "'hood'"]),
        (LOGGED, "time,delta_v,target,vehicle\n0,5,front,0\n0,5,front,7", ["hits.csv, line 3", "vehicle 7"]),
        (LOGGED, "time,delta_v,target\n0,NaN,front", ["hits.csv, line 2", "delta_v"]),
        (LOGGED, POINTS + "0,5,230,0,50,0,0,0", ["hits.csv, line 2", "zero"]),
    ],
)
def test_bad_input_is_refused_and_earlier_output_stays(tmp_path, command, scenario, log, words):
    for name, text in {"s.toml": scenario, "hits.csv": log, "broken.glb": "no mesh", "run.h5": "earlier"}.items():
        (tmp_path / name).write_text(text, encoding="utf-8")
    status, output, errors = command("run", "s.toml", "--force")
    assert (status, output) == (2, "")
    assert [word for word in words if word not in errors] == [], errors
    assert (tmp_path / "run.h5").read_text() == "earlier"
    assert len(list(tmp_path.iterdir())) == 4


@pytest.mark.parametrize(
    ("arguments", "word"),
    [
        ("pilup", "'pileup'"),
        ("absent.toml", "absent.toml: no such file"),
        ("absent.xml", "absent.xml"),
        ("s.toml --backend cdua", "'cuda'"),
        ("s.toml --profile nhsta", "'nhtsa'"),
        ("s.toml --set profile.stifness=4", "'profile.stiffness'"),
        ("s.toml --set profile.stiffness", "NAME=VALUE"),
        ("s.toml --set profile.stiffness=4,5", "point"),
        ("s.toml --set profile.stiffness=-1", "0 to 1000"),
        ("s.toml --scenes 0", "scenes"),
        ("s.toml -o absent/run.h5", "absent"),
        ("s.toml -o s.toml", "--force"),
    ],
)
def test_bad_options_are_refused(tmp_path, command, arguments, word):
    (tmp_path / "s.toml").write_text(HIT)
    status, _, errors = command("run", *arguments.split())
    assert status == 2
    assert word in errors
    assert [path.name for path in tmp_path.iterdir()] == ["s.toml"]


@pytest.mark.parametrize("name", ["s.toml", "hits.csv"])
def test_force_never_replaces_an_input(tmp_path, command, name):
    files = {"s.toml": LOGGED, "hits.csv": "time,target,delta_v\n0,front,8\n"}
    for file, text in files.items():
        (tmp_path / file).write_text(text)
    status, _, errors = command("run", "s.toml", "-o", name, "--force")
    assert (status, "is an input" in errors) == (2, True), errors
    assert (tmp_path / name).read_text() == files[name]


@pytest.mark.skipif(sys.platform == "darwin", reason="Metal is there")
def test_a_missing_backend_never_falls_back(tmp_path, crushform):
    (tmp_path / "s.toml").write_text(HIT)
    ended = crushform("run", "s.toml", "--backend", "metal")
    assert ended.returncode == 2
    assert "metal" in ended.stderr
    assert "Traceback" not in ended.stderr
    assert not (tmp_path / "run.h5").exists()


def test_options_overrule_the_scenario(tmp_path, command):
    (tmp_path / "s.toml").write_text(HIT + "[fleet.settings]\nprofile.stiffness = 2")
    status, output, _ = command("run", "s.toml", "--scenes", 3, "--profile", "nhtsa", "--set", "Stiffness=4")
    assert status == 0
    assert "3 hits applied" in output
    assert table(command, "hits")["depth_cm"].tolist() == pytest.approx([4 * (8 - 2.2)] * 3)
    assert table(command, "damage", "--scene", 2)["scene"].tolist() == [2]


def test_a_table_goes_to_csv_and_parquet_with_formulas_disarmed(tmp_path, command, backend):
    cf.run(
        cf.Scenario(fleet=[cf.Fleet(name="=1+1")], hit=[{"target": "left", "delta_v": 9}]), "run.h5", backend=backend
    )
    assert command("table", "run.h5", "hits", "-o", "hits.csv")[0] == 0
    assert command("table", "run.h5", "hits", "-o", "hits.parquet")[0] == 0
    assert (tmp_path / "hits.csv").read_text() == command("table", "run.h5", "hits")[1]
    assert pd.read_csv("hits.csv")[["name", "dy"]].to_numpy().tolist() == [["'=1+1", -1]]
    with cf.open_run("run.h5") as run:
        pd.testing.assert_frame_equal(pd.read_parquet("hits.parquet"), run.table("hits"))
    for arguments, word in {
        "run.h5 hits -o hits.csv": "--force",
        "run.h5 hits -o hits.xlsx": ".parquet",
        "run.h5 pains": "'panes'",
        "run.h5 hits --scene 1": "unknown scene 1",
        "run.h5 damage --time nan": "time",
        "hits.csv hits": "hits.csv",
        "absent.h5 hits": "absent.h5",
    }.items():
        status, _, errors = command("table", *arguments.split())
        assert (status, word in errors) == (2, True), errors


def test_reading_commands_never_import_taichi_and_a_closed_pipe_is_quiet(tmp_path, backend):
    cf.run(cf.Scenario(scenes=5000, fleet=[cf.Fleet()]), tmp_path / "run.h5", backend=backend)
    script = """
import sys
from crushform_gpu._cli.main import app
for line in ("--help", "run --help", "fit --help", "settings", "table run.h5 damage", "table run.h5 shards"):
    app(line.split(), standalone_mode=False)
sys.exit("taichi" in sys.modules)
"""
    ended = subprocess.run([sys.executable, "-c", script], cwd=tmp_path, capture_output=True, text=True)
    assert (ended.returncode, ended.stderr) == (0, "")
    assert "max_dent_cm" in ended.stdout
    for arguments in (["table", "run.h5", "panes"], ["table", "run.h5", "hits"]):
        reading, writing = os.pipe()
        os.close(reading)
        program = [sys.executable, "-m", "crushform_gpu", *arguments]
        piped = subprocess.run(program, cwd=tmp_path, stdout=writing, stderr=subprocess.PIPE, text=True)
        os.close(writing)
        assert piped.stderr == ""


def test_settings_lists_every_fact_as_json(command):
    listed = {setting["name"]: setting for setting in json.loads(command("settings", "--json")[1])}
    facts = listed["profile.min_delta_v"]
    assert (facts["default"], facts["unit"], facts["reference"]) == (0.5, "m/s", "MinDeltaV")
    assert all(setting["meaning"] and setting["range"] for setting in listed.values())
    text = command("settings")[1]
    assert all(name in text for name in listed)
