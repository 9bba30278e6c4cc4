"""`crushform fit` on a table of field crashes, and the preset that it made."""

import logging
import re
import tomllib

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit
from test_chances import FIELD
from test_crumple import FACES, STATIONS, square_hit

import crushform_gpu as cf
from crushform_gpu._cli.fit_command import fit
from crushform_gpu._jobs.field_table import is_field_table, read_field_crashes

KNOWN = {"stiffness": 3.0, "min_delta_v": 0.8, "taper": 1.0, "max_dent_per_hit": 150, "max_displacement": 180}
KNOWN |= {"crush_by_face": FACES, "bulge": 0.25, "buckle": 0.7}


@pytest.fixture(scope="module")
def crashes(backend):
    """Crush from the engine with a known profile, and outcomes from known curves."""
    count, rng = 3000, np.random.default_rng(0)
    side = rng.choice(["front", "rear", "left", "right"], count)
    is_end, delta_v, width = np.isin(side, ["front", "rear"]), rng.uniform(3, 14, count), rng.uniform(25, 150, count)
    along = rng.uniform(-1, 1, count) * (np.where(is_end, 90, 230) - width / 2)
    with cf.World(cf.Scenario(scenes=count, fleet=[cf.Fleet()], settings={"profile": KNOWN}), backend) as world:
        for name in set(side):
            own = side == name
            world.apply_hits(scene=np.flatnonzero(own), **square_hit(name, along[own], width[own], delta_v[own]))
        crush = world.table("damage")[STATIONS]
    return (
        crush.astype(float)
        .round(2)
        .assign(
            year=rng.integers(2001, 2011, count),
            side=side,
            delta_v_kmh=(delta_v * 3.6).round(2),
            direct_width_cm=width.round(2),
            offset_cm=np.where(is_end, -along, along).round(2),
            door_jammed=(rng.random(count) < expit(-3 + 0.4 * delta_v)).astype(int),
            mais=3 * (rng.random(count) < expit(-7 + 2.2 * np.sqrt(delta_v))),
        )
    )


def saved(table, folder):
    table.to_csv(folder / "field.csv", index=False)
    return folder / "field.csv"


def test_a_fit_recovers_what_made_the_table_and_scores_the_latest_years(crashes, tmp_path, backend, capsys):
    fit(saved(crashes, tmp_path), tmp_path / "own.toml", backend=backend)
    printed, found = capsys.readouterr().out, tomllib.loads((tmp_path / "own.toml").read_text())["profile"]
    assert found["taper"] == pytest.approx(1, abs=0.1)
    for face, known in FACES.items():
        own = found["crush_by_face"][face]
        assert found["stiffness"] * own["stiffness"] == pytest.approx(3 * known["stiffness"], rel=0.03)
        assert found["min_delta_v"] + own["extra_delta_v"] == pytest.approx(0.8 + known["extra_delta_v"], abs=0.1)
        assert [own["narrowing"], own["off_centre"]] == pytest.approx(
            [known["narrowing"], known["off_centre"]], abs=0.05
        )
        jams, injuries = found["chances"]["door_jammed"][face], found["injury_curves"][face]
        assert expit(jams["base"] + 8 * jams["per_delta_v"]) == pytest.approx(expit(0.2), abs=0.08)
        assert expit(injuries["base"] + 3 * injuries["per_root_delta_v"]) == pytest.approx(expit(-0.4), abs=0.06)
    assert list(found["chances"]) == ["door_jammed"] and "glass_toughness" not in found
    assert re.search(r"scores are on (2007, )?2008, 2009, 2010 ", printed)
    real, engine = re.search(r"rear +25-40 +\d+ +(\d+) / +(\d+)", printed).groups()
    assert abs(int(real) - int(engine)) <= 1
    with cf.World(cf.Scenario(fleet=[cf.Fleet()], profile=str(tmp_path / "own.toml")), backend) as world:
        assert world.apply_hits(target="rear", delta_v=9).all()


def test_rows_that_are_held_out_do_not_shape_their_own_scores(crashes, tmp_path, backend, capsys):
    table = crashes[:600].drop(columns=["door_jammed", "mais"])
    table.loc[table.year == 2003, STATIONS] *= 2
    fit(saved(table, tmp_path), tmp_path / "own.toml", backend=backend, hold_out="2003")
    real, engine = re.search(r"side +25-40 +\d+ +(\d+) / +(\d+)", capsys.readouterr().out).groups()
    assert int(real) == pytest.approx(2 * int(engine), abs=2)


def test_a_table_as_people_save_it_reads_the_same(crashes, tmp_path):
    clean = read_field_crashes(saved(crashes, tmp_path))
    other = crashes.assign(
        side=" " + crashes.side.str.title(), door_jammed=crashes.door_jammed.map({0: "No", 1: "TRUE"})
    )
    other["Delta V mph"] = other.pop("delta_v_kmh") / 1.609344
    other["C1 mm"] = other.pop("c1_cm") * 10
    other.to_csv(tmp_path / "saved.csv", index=False, sep=";", decimal=",", encoding="utf-16")
    assert is_field_table(tmp_path / "saved.csv")
    for name, values in read_field_crashes(tmp_path / "saved.csv").items():
        np.testing.assert_array_equal(*(own.round(6) if own.dtype == float else own for own in (values, clean[name])))


def test_what_the_rows_do_not_tell_is_named_and_left_alone(crashes, tmp_path, backend, capsys):
    table = crashes.assign(recorded_delta_v_mph=crashes.delta_v_kmh / 1.609).astype(
        {"mais": float, "door_jammed": float}
    )
    table.loc[table.side == "rear", ["mais", "door_jammed"]] = np.nan
    fit(saved(table, tmp_path), tmp_path / "own.toml", backend=backend)
    said, profile = capsys.readouterr().out, tomllib.loads((tmp_path / "own.toml").read_text())["profile"]
    assert "door_jammed (rear), door_opened, injury_risk (rear)." in said and ", recorded " in said
    assert list(profile["injury_curves"]) == list(profile["chances"]["door_jammed"]) == ["front", "side"]


def test_a_table_that_could_be_either_kind_gets_a_notice(crashes, tmp_path, caplog):
    with caplog.at_level(logging.WARNING, "crushform_gpu"):
        assert not is_field_table(saved(crashes.assign(speed_kmh=50), tmp_path))
    assert "read as barrier tests, since it has speed_kmh" in caplog.text


def test_r_writes_a_blank_as_na(crashes, tmp_path):
    gaps = crashes.assign(struck="wall", body="car").mask(lambda table: np.eye(*table.shape, dtype=bool))
    gaps.to_csv(tmp_path / "r.csv", na_rep="NA")
    clean = read_field_crashes(saved(gaps, tmp_path))
    for name, values in read_field_crashes(tmp_path / "r.csv").items():
        np.testing.assert_array_equal(values, clean[name])


def test_rows_without_a_contact_are_left_out_with_a_notice(crashes, tmp_path, caplog):
    table = crashes.copy()
    table.loc[[0, 5], "offset_cm"] = np.nan
    with caplog.at_level(logging.WARNING, "crushform_gpu"):
        assert len(read_field_crashes(saved(table, tmp_path))["line"]) == len(table) - 2
    assert "lines 2, 7: left out" in caplog.text


@pytest.mark.parametrize(
    ("change", "options", "words"),
    [
        (lambda table: table.assign(side="top"), {}, "line 2: side is 'top'"),
        (lambda table: table.assign(door_jammed=2), {}, "door_jammed is '2'; it must be 1, 0 or blank"),
        (lambda table: table.assign(mais=9), {}, "blank if unknown"),
        (lambda table: table.assign(delta_v_kmh=-table.delta_v_kmh), {}, "delta_v_kmh must be from 0"),
        (lambda table: table.assign(**{name: table[name] / 100 for name in STATIONS}), {}, "right units"),
        (lambda table: table.drop(columns="offset_cm"), {}, "a column is missing.*offset_cm"),
        (lambda table: table[:50], {}, "at least 100"),
        (lambda table: table.query("side != 'rear'"), {}, "the rear has 0"),
        (lambda table: table.assign(body="suv"), {}, "--body.*suv"),
        (lambda table: table, {"hold_out": "1999"}, "no row has the year '1999'"),
        (lambda table: table.drop(columns="year"), {"hold_out": "2003"}, "needs a column year"),
    ],
)
def test_what_cannot_be_fitted_is_refused(crashes, tmp_path, backend, change, options, words):
    with pytest.raises(cf.InputError, match=words):
        fit(saved(change(crashes), tmp_path), tmp_path / "own.toml", backend=backend, **options)
    assert not (tmp_path / "own.toml").exists()


def test_the_preset_is_what_the_command_gives_and_keeps_up_with_the_baselines(shared, tmp_path, backend, capsys):
    fit(shared / "crush/field_crashes.csv", tmp_path / "field.toml", backend=backend)
    found, shipped = (
        pd.json_normalize(own).iloc[0].astype(float).to_dict()
        for own in (tomllib.loads((tmp_path / "field.toml").read_text())["profile"], FIELD)
    )
    assert found == pytest.approx(shipped, abs=0.01)
    summary = capsys.readouterr().out.partition("Scores of the engine")[2]
    scores = re.findall(r"([\d.]+) \(([\d.]+)\)", re.sub("windshield_holed.*", "", summary))
    assert len(scores) == 10
    assert all(float(ours) <= 1.02 * float(baseline) for ours, baseline in scores)
    assert float(re.search(r"AUC: ([\d.]+)", summary)[1]) > 0.8
