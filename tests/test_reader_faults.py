"""However a table, a log or a mesh is saved or spoilt, its reader gives a result or one line that names the file."""

import gzip
import random
import sys
import tracemalloc
from dataclasses import replace

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as parquet
import pytest
from mesh_builders import CUBE, gltf_of, write_obj
from sample_tables import LOGS, TABLES, hits, lines, mutated, traffic
from test_traffic_collisions import T_BONE, t_bone_fcd, xml

from crushform_gpu._errors import InputError
from crushform_gpu._models.mesh_reading import read_mesh_file
from crushform_gpu._models.model import Material
from crushform_gpu._text.parquet_table import open_parquet
from crushform_gpu._text.toml_file import read_toml
from crushform_gpu._traffic.files import expand
from crushform_gpu._traffic.sumo_options import SumoOptions

pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning")
SAMPLES = TABLES | LOGS


def saved_anyhow(content, draw):
    delimiter, end = draw.choice(",;\t|"), draw.choice(["\n", "\r\n", "\r"])
    header, *rows = (line.split(",") for line in content.decode().splitlines())
    header = [draw.choice([str, str.upper, str.title])(name) for name in header]
    if delimiter != "," and draw.random() < 0.5:
        rows = [[cell.replace(".", ",") for cell in row] for row in rows]
    order, form = draw.sample(range(len(header)), len(header)), draw.choice(["{}", '"{}"', " {} "])
    text = draw.choice(["", f"Prüfstand, März{end}{end}", f"sep={delimiter}{end}"])
    for row in (header, *rows):
        text += delimiter.join(form.format(row[column]) for column in order) + end
        text += draw.choice(["", "", "", end, delimiter * (len(header) - 1) + end])
    encoding = draw.choice(["utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "cp1252"])
    return draw.choice([bytes, gzip.compress])(text.encode(encoding))


def read(folder, reader, content, name="file"):
    (folder / name).write_bytes(content.encode() if isinstance(content, str) else content)
    return reader(folder / name)


@pytest.mark.parametrize("kind", TABLES)
def test_any_dialect_and_encoding_gives_the_same_result(tmp_path, kind):
    (reader, content), draw = TABLES[kind], random.Random(kind)
    clean = read(tmp_path, reader, content)
    clean.pop("line", None)
    for _ in range(20):
        result = read(tmp_path, reader, saved_anyhow(content, draw))
        result.pop("line", None)
        np.testing.assert_equal(result, clean)


@pytest.mark.parametrize("kind", SAMPLES)
def test_any_fault_gives_a_result_or_a_line_that_names_the_file(tmp_path, kind):
    (reader, content), draw = SAMPLES[kind], random.Random(kind)
    refusals = []
    for _ in range(25):
        try:
            read(tmp_path, reader, mutated(content, draw), "spoilt")
        except InputError as error:
            refusals.append(str(error))
    assert refusals
    assert [line for line in refusals if "spoilt" not in line or "\n" in line or len(line) > 1000] == []


@pytest.mark.parametrize(
    ("text", "message"),
    [
        pytest.param("a = " + "[" * 100_000, "deeper than the limit of 64", id="arrays"),
        pytest.param("a = " + "[" * 65 + "]" * 65, "deeper than the limit of 64", id="closed arrays"),
        pytest.param("a = " + "{a = " * 100_000, "deeper than the limit of 64", id="inline tables"),
        pytest.param("a." * 100_000 + "a = 1", "deeper than the limit of 64", id="dotted key"),
        pytest.param("[" + '"a" . ' * 100_000 + "a]", "deeper than the limit of 64", id="dotted heading"),
        pytest.param("a = [" + "9" * 400 + "]", "under 'a' is larger than the limit of 1.8e", id="400 digits"),
        pytest.param("a = " + "9" * 5000, "larger than the limit of 1.8e", id="5,000 digits"),
        pytest.param("a = 0x" + "f" * 5000, "under 'a' is larger", id="hexadecimal"),
        pytest.param("a" * 100_000, r"line 1: 'a{200}\.\.\.' is not `key = value`", id="long line"),
    ],
)
def test_toml_past_a_limit(tmp_path, text, message):
    with pytest.raises(InputError, match=f"file.*{message}"):
        read(tmp_path, read_toml, text)


def test_toml_at_its_limits(tmp_path, monkeypatch):
    text = "a." * 64 + "a = 1e308"
    assert str(read(tmp_path, read_toml, text)) == "{'a': " * 65 + "1e+308" + "}" * 65
    monkeypatch.setattr("crushform_gpu._text.toml_file.MAX_CHARACTERS", 100)
    with pytest.raises(InputError, match="file: more than the limit of 100 characters"):
        read(tmp_path, read_toml, text)


@pytest.mark.parametrize("name", ["a\0b", "a" * 5000, "a" * 5000 + "/*", "\0/*", "~\0", "*/" * 1500], ids=len)
def test_a_path_that_cannot_be_looked_up(tmp_path, name):
    with pytest.raises(InputError, match=r"cannot hold|too long|too many folders"):
        read_toml(*expand([name], tmp_path))


def test_short_rows_under_a_wide_header_take_little_memory(tmp_path, caplog):
    content = lines("time,delta_v,target," + ",".join(f"c{n}" for n in range(5000)), ["0,5,hood"] * 2000)
    tracemalloc.start()
    log = read(tmp_path, hits, content)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert log["delta_v"].tolist() == [5] * 2000
    assert peak < 40e6  # every cell of it would be 80 MB
    assert caplog.text.endswith("'c29', and 4,970 more\n")


def test_a_long_header_is_read_up_to_the_limit_of_columns(tmp_path):
    header = "time,delta_v,target" + ("," + "(" * 100_000) * 2
    assert read(tmp_path, hits, lines(header, ["0,5,hood"]))["targets"] == ("hood",)
    tracks = lines("id,time,x,y," + "(" * 100_000, ["a,0,0,0", "a,1,9,0"])
    assert read(tmp_path, traffic, tracks)["0 vehicles name"].tolist() == ["a"]
    with pytest.raises(InputError, match="line 1: more than the limit of 131,072 columns"):
        read(tmp_path, hits, "time,delta_v,target" + "," * 131_072)


def test_parquet_text_is_kept_once_and_in_order_of_use(tmp_path):
    words = pd.Categorical(["z" * 100_000, None, " a", "a"] * 10, ["a", " a", "unused", "z" * 100_000])
    parquet.write_table(pa.table({"id": words, "x": ["1,5", "2"] * 20}), tmp_path / "file", store_schema=False)
    (rows,) = open_parquet(tmp_path / "file", ["id", "x"]).chunks(["x"], ["id"])
    assert rows.words["id"].values == ["z" * 100_000, "", "a"]
    assert (rows.words["id"].codes[:5].tolist(), rows.numbers["x"][:3].tolist()) == ([0, 1, 2, 2, 0], [1.5, 2, 1.5])


def test_the_longest_id_is_limited_by_the_count_of_vehicles(tmp_path):
    def tracks(count):
        return lines("id,time,x,y,length", (f"{n or 'a' * 500_000},0,{10 * n + 5},0,4" for n in range(count)))

    assert len(read(tmp_path, traffic, tracks(500))["0 vehicles name"][0]) == 500_000
    with pytest.raises(InputError, match=r"file: the id 'a+\.\.\.a+' is longer than the limit of 250,000 characters"):
        read(tmp_path, traffic, tracks(1000))


@pytest.mark.parametrize("column", ["heading_rad", "speed", "vx"])
def test_the_largest_float_for_a_heading_or_a_speed_loses_no_crash(tmp_path, column):
    rows = (f"{name},{t},{x},0,4,1.7e308" for t in range(3) for name, x in (("a", 10 * t + 1), ("b", 20)))
    np.testing.assert_allclose(
        read(tmp_path, traffic, lines(f"id,time,x,y,length,{column}", rows))["0 crashes time"], [1.5], atol=0.01
    )


@pytest.mark.parametrize(
    ("kind", "old", "new", "message"),
    [
        ("routes.xml", "900", "1e300", r"line 1: mass is 1e\+300; it must be from 1e-30 to 1e\+30 kg"),
        ("esmini.csv", "1.4", "1e300", r"line 2: bb_x \[m\] is 1e\+300; it is too large"),
        ("barrier", "30.25", "1e308", "line 2: a station's crush must be within"),
    ],
)
def test_numbers_that_would_overflow_later(tmp_path, kind, old, new, message):
    reader, content = SAMPLES[kind]
    with pytest.raises(InputError, match=f"file, {message}"):
        read(tmp_path, reader, content.decode().replace(old, new))


def test_xml_that_would_swell_or_stall(tmp_path):
    defaults = f'<!DOCTYPE collisions [<!ATTLIST collision note CDATA "{"x" * 2000}">]>'
    with pytest.raises(InputError, match=r"file: .*default attributes are over the limit of 1,000"):
        read(tmp_path, traffic, defaults + xml(T_BONE))
    assert not read(tmp_path, SumoOptions, f"<!--{'<configuration' * 18_000}-->{t_bone_fcd()}").are_stated


def test_a_gltf_accessor_never_reads_past_its_buffer(tmp_path):
    with pytest.raises(InputError, match=r"car\.gltf: .*outside the 0 bytes of its buffer view"):
        read_mesh_file(gltf_of([CUBE]).write(tmp_path / "car.gltf"))  # its buffer has no URI


def test_a_mesh_gives_only_what_can_be_stored(tmp_path):
    gltf = gltf_of([replace(CUBE, name="a\ud800", nodes=("b\ud800",), material=Material("c\ud800"))])
    gltf.tree["materials"][0]["pbrMetallicRoughness"]["metallicFactor"] = float("nan")
    (piece,) = read_mesh_file(gltf.write(tmp_path / "car.glb")).pieces
    assert (piece.name, piece.nodes, piece.material.name, piece.material.metallic) == ("a?", ("b?", "a?"), "c?", 1)
    gltf.tree["nodes"][0]["scale"] = [1e200] * 3
    with pytest.raises(InputError, match=r"car\.glb: .* past the limit of 3\.4e\+38"):
        read_mesh_file(gltf.write(tmp_path / "car.glb"))


@pytest.mark.parametrize("name", ["a" * 5000, "a%00b"], ids=len)
def test_a_library_that_cannot_be_looked_up_is_only_missing(tmp_path, name):
    write_obj(tmp_path / "car.obj", [CUBE])
    text = f"mtllib {name}.mtl\n" + (tmp_path / "car.obj").read_text()
    assert len(read(tmp_path, read_mesh_file, text, "car.obj").pieces[0].faces) == 12


def test_a_text_stl_in_a_code_page_needs_no_other_package(tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "charset_normalizer", None)  # which trimesh would import
    facet = "facet normal 0 0 1\nouter loop\nvertex 0 0 0\nvertex 1 0 0\nvertex 0 1 0\nendloop\nendfacet\n"
    content = f"solid Tür\n{facet}endsolid Tür\n".encode("cp1252")
    assert read(tmp_path, read_mesh_file, content, "door.stl").pieces[0].vertices.sum() == 2
