"""`crushform fit`, and the preset that it made."""

import logging
import tomllib
from importlib.resources import files

import numpy as np
import pandas as pd
import pytest

import crushform_gpu as cf
from crushform_gpu._cli.fit_command import fit
from crushform_gpu._jobs.barrier_table import read_barrier_tests
from crushform_gpu._jobs.fit import fit_profile

STATIONS = [f"c{n}_cm" for n in range(1, 7)]
HEADER = "speed_kmh," + ",".join(f"c{n}_mm" for n in range(1, 7))
ROWS = ("36,200,300,300,300,300,200", "45,300,400,400,400,400,300", "54,400,500,500,500,500,400")
PRESET = files("crushform_gpu.presets") / "profiles" / "nhtsa.toml"


def table(folder, *lines):
    (folder / "tests.csv").write_text("\n".join(lines) + "\n")
    return folder / "tests.csv"


def mean_crush(stations):
    return np.asarray(stations) @ np.array([1, 2, 2, 2, 2, 1]) / 10


@pytest.fixture
def against_a_wall(make_world):
    def crash(speeds, profile=None, **keys):
        fleet = cf.Fleet(speed={"sweep": list(speeds)}, profile=profile)
        world = make_world(fleet=[fleet], wall=[cf.Wall(from_m=(2.35, -5), to_m=(2.35, 5))], **keys)
        world.step(30)
        return world

    return crash


@pytest.mark.parametrize(("stiffness", "threshold"), [(2.4, 1.2), (5.0, 2.2), (1.0, 0.0)])
def test_a_fit_recovers_the_profile_that_made_the_table(tmp_path, against_a_wall, backend, stiffness, threshold):
    known = {"stiffness": stiffness, "min_delta_v": threshold, "max_dent_per_hit": 200, "max_displacement": 300}
    speeds = [4, 7, 11, 16]
    made = against_a_wall(speeds, settings={"profile": known}).table("damage")[STATIONS].assign(speed_ms=speeds)
    made.to_csv(tmp_path / "made.csv", index=False)
    found = fit_profile(read_barrier_tests(tmp_path / "made.csv"), backend=backend)
    assert found.profile["stiffness"] == pytest.approx(stiffness, rel=0.01)
    assert found.profile["min_delta_v"] == pytest.approx(threshold, abs=0.03)
    assert np.abs(found.error_cm).max() < 0.2


def test_the_written_profile_is_repeatable_and_gives_the_fitted_crush(tmp_path, against_a_wall, backend, capsys):
    path = table(tmp_path, HEADER, *ROWS)
    for name in ("a.toml", "b.toml"):
        fit(path, tmp_path / name, backend=backend, note="two\nlines")
    text = (tmp_path / "a.toml").read_text()
    assert text == (tmp_path / "b.toml").read_text()
    assert str(tmp_path) not in text
    assert "not forensic evidence" in text
    assert "over 3 tests" in capsys.readouterr().out
    profile = tomllib.loads(text)["profile"]
    assert profile["min_delta_v"] <= 2.2
    world = against_a_wall([10, 12.5, 15], str(tmp_path / "a.toml"))
    np.testing.assert_allclose(mean_crush(world.table("damage")[STATIONS]), [28, 38, 48], atol=1.5)
    assert not world.table("hits")["capped"].any()
    assert world.array("max_dent_cm").max() < profile["max_displacement"] - 10
    with pytest.raises(cf.InputError, match="--force"):
        fit(path, tmp_path / "a.toml", backend=backend)


def test_tests_at_one_speed_fit_the_stiffness_alone(tmp_path, backend):
    rows = [f"56.{n},{crush}" + f",{crush}" * 5 for n, crush in enumerate((400, 500, 600))]
    found = fit_profile(read_barrier_tests(table(tmp_path, HEADER, *rows)), backend=backend)
    assert found.profile["min_delta_v"] == 2.2
    assert found.engine_cm.mean() == pytest.approx(50, abs=0.2)


@pytest.mark.parametrize(
    ("speed", "unit", "row"),
    [("Speed KMH", "mm", "36;250"), ("speed_m/s", "cm", "10;25,0"), ("speed_mph", "in", "22,3694;9,8425")],
)
def test_a_columns_name_gives_its_unit(tmp_path, speed, unit, row):
    header = ";".join([speed, *(f"C{n}_{unit}" for n in range(1, 7))])
    full = row + f";{row.partition(';')[2]}" * 5
    tests = read_barrier_tests(table(tmp_path, "Barrier tests", "", header, full, full, "", full))
    np.testing.assert_allclose(tests.speed, 10, rtol=1e-4)
    np.testing.assert_allclose(tests.mean_cm, 25, rtol=1e-4)


def test_what_was_not_measured_is_left_out_aloud(tmp_path, caplog):
    odd = ("50,0,0,0,0,0,0,", ",1,1,1,1,1,1,", "50,300,300,300,300,0,,", "50,9,9,9,9,9,9,09LPEW3")
    with caplog.at_level(logging.WARNING):
        tests = read_barrier_tests(table(tmp_path, HEADER + ",cdc", *(row + ",12FDEW2" for row in ROWS), *odd))
    assert tests.line.tolist() == [2, 3, 4, 7]
    np.testing.assert_allclose(tests.mean_cm, [28, 38, 48, 30])
    for notice in ("5: left out, because fewer", "6: left out, because its speed", "7: a station", "8: left out"):
        assert f"line {notice}" in caplog.text


@pytest.mark.parametrize(
    ("lines", "message"),
    [
        ((HEADER, *ROWS[:2]), "at least 3 usable tests, and there are 2"),
        ((HEADER, *["50,0,0,0,0,0,0"] * 4), "there are 0"),
        ((HEADER.replace("speed_kmh", "speed"), *ROWS), "line 1: a column is missing.*speed_kmh"),
        ((HEADER.replace(",c6_mm", ",note"), *ROWS), "c6_mm"),
        ((HEADER + ",speed_mph", *(row + ",1" for row in ROWS)), "keep one"),
        ((HEADER, *ROWS, "-5,1,1,1,1,1,1"), "line 5: speed_kmh"),
        ((HEADER, *ROWS, "50,1,1,deep,1,1,1"), "line 5: c3_mm is 'deep'"),
        ((HEADER, *ROWS, "50,-1,-1,-1,-1,-1,-1"), "line 5: the mean crush"),
        ((HEADER.replace("_mm", "_cm"), *ROWS), "line 2: .*half the length.*unit"),
    ],
)
def test_a_table_that_cannot_be_fit_is_refused(tmp_path, backend, lines, message):
    with pytest.raises(cf.InputError, match=message):
        fit(table(tmp_path, *lines), tmp_path / "profile.toml", backend=backend)
    assert not (tmp_path / "profile.toml").exists()


def test_the_preset_is_what_the_command_gives(tmp_path, shared, backend):
    shipped = PRESET.read_text()
    note = shipped[shipped.index("\n") : shipped.index("# A fast approximate")].replace("\n# ", " ").strip()
    assert "NHTSA" in note
    fit(shared / "crush" / "nhtsa_frontal.csv", tmp_path / "nhtsa.toml", backend=backend, note=note)
    refitted = tomllib.loads((tmp_path / "nhtsa.toml").read_text())["profile"]
    assert refitted == pytest.approx(tomllib.loads(shipped)["profile"], abs=0.011)
    assert tomllib.loads(shipped)["profile"]["stiffness"] == 3.38  # as released


@pytest.mark.parametrize("speed_kmh", [39, 55])
def test_the_preset_lies_between_the_measured_quartiles(shared, against_a_wall, speed_kmh):
    measured = pd.read_csv(shared / "crush" / "nhtsa_frontal.csv")
    near = measured[(measured["speed_kmh"] - speed_kmh).abs() < 1]
    low, high = np.percentile(mean_crush(near.filter(regex=r"c\d_mm")) / 10, [25, 75])
    assert low < mean_crush(against_a_wall([speed_kmh / 3.6], "nhtsa").table("damage")[STATIONS])[0] < high


def test_the_preset_dents_in_slow_crashes_and_not_in_parking_knocks(against_a_wall):
    crush = mean_crush(against_a_wall([1.5, 3, 39 / 3.6, 55 / 3.6], "nhtsa").table("damage")[STATIONS])
    assert crush[0] == 0 < crush[1] < 5
    np.testing.assert_allclose(crush[2:], [27.1, 43.0], atol=1)
