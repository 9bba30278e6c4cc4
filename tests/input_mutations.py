"""A scenario, a model file and a preset that use every key, and the ways in which tests spoil them."""

import copy
import datetime
import math

import tomli_w
from mesh_builders import gltf_of, in_file_space, toy_car
from test_traffic_collisions import T_BONE, xml

BOX = [[100, -70, 70], [165, 70, 102]]
FILES = {
    "scenario.toml": {
        "scenes": 1,
        "duration": 0.4,
        "seed": 3,
        "hits": "hits.csv",
        "profile": "soft.toml",
        "settings": {
            "profile": {"resolution": [8, 4, 4], "stiffness": {"normal": [3, 0.1]}, "exclude_tags": ["wheel"]},
            "glass.hit_responses": {"rock": "cracked"},
            "glass.shard_meshes": ["granule"],
            "shards.systems": {"heavy": {"bounce": 0.1}},
            "vehicle.hit_feedback_tag": "Thud",
            "world.step_seconds": 0.02,
            "units": {"door*": {"hinge.swing_threshold": {"sweep": [4, 8]}}},
        },
        "fleet": [
            {
                "model": ["toy.toml"],
                "name": "car",
                "count": 2,
                "columns": 1,
                "spacing_m": [8, 4],
                "position_m": [{"normal": [0, 0.1]}, 0],
                "yaw_deg": {"normal": [0, 2]},
                "speed": {"uniform": [15, 20]},
                "course_deg": 1,
                "throttle": 0.1,
                "brake": 0,
                "steer": {"choice": [0, 0.1]},
                "scale": [1, 1, {"normal": [1, 0.01]}],
                "posed": False,
                "settings": {"vehicle.mass_kg": 900},
            }
        ],
        "hit": [
            {"time": {"normal": [0.1, 0.01]}, "scene": [0], "vehicle": 0, "target": "door", "at": "random"}
            | {"delta_v": 14, "spread_deg": 5, "slide_x": 1, "patch_width_cm": 50, "patch_height_cm": 30},
            {"x_cm": 99, "y_cm": 0, "z_cm": 110, "dx": {"normal": [-1, 0.1]}, "dy": 0, "dz": -1}
            | {"delta_v": 3, "kind": "rock", "press_cm": 2},
        ],
        "repair": [{"time": 0.35, "vehicle": [1]}],
        "wash": [{"time": 0.2}],
        "wall": [{"from_m": [5, 2], "to_m": [{"normal": [5, 0.1]}, 9], "height_m": 1}],
        "tree": [
            {"species": "pole", "position_m": [4, 0], "count": 2, "columns": 2, "spacing_m": 9}
            | {"settings": {"tree.mesh": "tree"}}
        ],
        "observer": [{"position_m": [0, 3], "yaw_deg": 5, "fov_deg": 60, "vehicle": 0}],
        "traffic": {"collisions": ["log.xml"], "types": {"car": {"model": "toy.toml", "mass_kg": 800, "length_m": 4}}},
        "record": {"history": True, "interval": 0.2, "scenes": [0]},
    },
    "toy.toml": {
        "mesh": "car.glb",
        "name": "toy",
        "forward": "+z",
        "up": "+y",
        "yaw_deg": 0,
        "length_m": 4.4,
        "mass_kg": 1234,
        "bumper_height_cm": 44,
        "sill_height_cm": 30,
        "max_edge_cm": 0,
        "split": ["clear"],
        "ignore": ["clear#9"],
        "tags": {"wheel": ["Tyre*"]},
        "settings": {"profile": {"lattice_margin": 8}},
        "panes": {
            "windshield": {"meshes": ["clear#1"], "glass": "laminated", "settings": {"crush_link_box": BOX}},
            "side": {"meshes": "clear#3", "part": "door"},
        },
        "parts": {
            "door": {
                "meshes": ["DoorFL"],
                "pin_cm": [80, 88, 60],
                "axis": [0, 0, -2],
                "mounts": [{"pin_cm": [0, 88, 60], "axis": [1, 0, 0], "open_angle": 10}],
                "settings": {"hinge.part_mass": 22},
            }
        },
    },
    "soft.toml": {
        "profile": {
            "max_displacement": 70,
            "stiffness_zones": [{"box": BOX, "stiffness": 0.5, "max_depth": 40}],
            "crush_by_face": {"front": {"stiffness": 2}},
            "chances": {"door_jammed": {"side": {"base": -1, "per_delta_v": 0.1}}},
        }
    },
}
NUMBERS = [0, -1, 3, 0.5, 1e-300, 1e-9, 1e9, 1e300, -1e300, 1.7e308, math.inf, math.nan, 2**31, 2**63, 10**400]
TEXTS = [
    "",
    " ",
    ".",
    "none",
    "1,5",
    "~nobody",
    "~nobody/a.toml",
    "a\0.glb",
    "a\0.toml",
    "a\nb",
    "[!/]*",
    "\u00e9" * 300,
]
TEXTS += ["x" * 300 + ".toml", "x" * 300 + ".glb", "x" * 70_000, "car.glb", "toy.toml", "hits.csv", "units"]
OTHERS = [True, [], {}, [[]], [{}], [1, 2, 3], {"a": {"b": 1}}, {"sweep": []}, {"normal": [1, 1e308]}]
OTHERS += [{"uniform": [-1e308, 1e308]}, datetime.date(2020, 1, 2)]
DROPPED = object()


def places(table, above=()):
    """The keys and indices that lead to each value."""
    for step, value in table.items() if isinstance(table, dict) else enumerate(table):
        yield (*above, step)
        if isinstance(value, dict | list):
            yield from places(value, (*above, step))


def mutated(files, place, new, is_key=False):
    """With the value at a place, or its key, replaced; or dropped."""
    table = files = copy.deepcopy(files)
    for step in place[:-1]:
        table = table[step]
    if new is DROPPED:
        del table[place[-1]]
    elif is_key:
        table[new] = table.pop(place[-1])
    else:
        table[place[-1]] = new
    return files


def every_mutation():
    """The arguments of `mutated`, after the files."""
    for place in (place for place in places(FILES) if len(place) > 1):
        yield from ((place, new) for new in (*NUMBERS, *TEXTS, *OTHERS, DROPPED))
        yield from ((place, key, True) for key in TEXTS if isinstance(place[-1], str))


def write_neighbours(folder):
    """The files that those name, and that are not TOML."""
    gltf_of(in_file_space(toy_car())).write(folder / "car.glb")
    (folder / "hits.csv").write_text("time,delta_v,target,vehicle\n0.1,4,roof,0")
    (folder / "log.xml").write_text(xml(T_BONE | {"time": "0.2", "colliderType": "car", "victimType": "car"}))


def write(folder, files):
    for name, table in files.items():
        (folder / name).write_text(tomli_w.dumps(table), encoding="utf-8")
    return folder / "scenario.toml"
