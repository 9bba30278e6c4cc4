"""A small file of each kind of table and log, the reader of each, and the ways in which a file goes wrong."""

import random
import re
from pathlib import Path

from test_traffic_collisions import CAR, T_BONE, t_bone_fcd, xml
from test_traffic_forms import ROW, as_parquet, csv, fcd_frame

from crushform_gpu._inputs.hit_log import read_hit_log
from crushform_gpu._jobs.barrier_table import read_barrier_tests
from crushform_gpu._jobs.field_table import read_field_crashes
from crushform_gpu._traffic.compile import compile_traffic
from crushform_gpu._traffic.spec import traffic_from_files

STATIONS = ",".join(f"c{station}_cm" for station in range(1, 7))
ESMINI = ("Entity_Name [-]", "World_Position_X [m]", "World_Position_Y [m]", "World_Heading_Angle [rad]", "bb_x [m]")
EXTREMES = (
    *("", "0", "-1", "1e-320", "1e9", "3e38", "1e308", "-1e308", "nan", "inf", "9" * 400, "9" * 5000, "1,234", "1:2:3"),
    *(
        "\0",
        "\ud800",
        "\u202e",
        "\U0001f697",
        '"',
        "#",
        "&",
        "<",
        "\n",
        "\r",
        ",",
        ";",
        "\t",
        "," * 3000,
        "x" * 140_000,
    ),
)
_TOKEN = re.compile(rb"[\w.-]+")


def lines(header: str, rows) -> bytes:
    return "".join(f"{line}\n" for line in (header, *rows)).encode()


def hits(path: Path) -> dict:
    log = read_hit_log(path)
    return log.columns | {"targets": log.targets, "kinds": log.kinds}


def barrier(path: Path) -> dict:
    tests = read_barrier_tests(path)
    return {"speed": tests.speed, "crush": tests.crush_cm}


def traffic(*paths: Path) -> dict:
    scenes = compile_traffic(traffic_from_files(paths, []), paths[0].parent, with_poses=True)
    tables = ("vehicles", "crashes", "poses")
    return {
        f"{number} {table} {name}": column
        for number, scene in enumerate(scenes)
        for table in tables
        for name, column in getattr(scene, table).items()
    }


def routes(path: Path) -> dict:
    log = path.with_name("log.xml")
    log.write_text(xml(T_BONE))
    return traffic(path, log)


# Plain CSV, with no comma or quote in a cell.
TABLES = {
    "hits": (
        hits,
        lines(
            "time,vehicle,delta_v,target,kind,x_cm,y_cm,z_cm,dx,dy,dz,press_cm",
            ["0.5,0,8.25,hood,,,,,,,,", "1.25,1,12.5,,bullet,210.5,-20,60,-1,0.25,0,1.5", "2,0,3,left,,,,,,,,"],
        ),
    ),
    "tracks": (
        traffic,
        lines(
            "id,time,x,y,heading_deg,speed,length,width,type,valid",
            (
                f"{name},{step / 4},{start + speed * step / 4},0.5,0,{speed},4.5,1.75,car,1"
                for step in range(6)
                for name, start, speed in (("a", 0, 10), ("b", 12, 2))
            ),
        ),
    ),
    "barrier": (barrier, lines(f"speed_kmh,{STATIONS},cdc", (f"{v}.5,{f'{v}.25,' * 6}12FDEW3" for v in (30, 40, 56)))),
    "field": (
        read_field_crashes,
        lines(
            f"side,delta_v_kmh,direct_width_cm,offset_cm,{STATIONS},body,year,mais,weight",
            (f"front,{row % 50}.5,100,-3.5,{'9.5,' * 6}sedan,2010,{row % 4},1.5" for row in range(102)),
        ),
    ),
}
LOGS = {
    "collisions.xml": (traffic, xml(T_BONE).encode()),
    "collisions.csv": (traffic, csv(ROW, delimiter=",").encode()),
    "fcd.xml": (traffic, t_bone_fcd(101).encode()),
    "fcd.csv": (traffic, fcd_frame()[30:46].to_csv(sep=";", index=False).encode()),
    "fcd.parquet": (traffic, as_parquet(fcd_frame()[30:46])),
    "routes.xml": (
        routes,
        CAR.replace("/>", ' mass="900"/><vTypeDistribution id="d" vTypes="car" probabilities="1"/>').encode(),
    ),
    "esmini.csv": (
        traffic,
        lines(
            "Index [-], TimeStamp [s], " + "".join(f"#{number} {name}, " for number in (1, 2) for name in ESMINI),
            (f"{step}, {step / 2}, Ego, {step * 5}, 0, 0, 1.4, Target, 12, 0, 0, 1.4, " for step in range(4)),
        ),
    ),
}


def mutated(content: bytes, draw: random.Random) -> bytes:
    """With one to three faults."""
    for _ in range(draw.randint(1, 3)):
        start = draw.randint(0, len(content))
        extreme = draw.choice(EXTREMES).encode(errors="surrogatepass")
        token = _TOKEN.search(content, start)
        match draw.randrange(8):
            case 0:
                content = content[:start]
            case 1:
                content = content[:start] + content[start + draw.randint(1, 40) :]
            case 2:
                content = content[:start] + draw.randbytes(1) + content[start + 1 :]
            case 3:
                content = content[:start] + content[max(0, start - draw.randint(1, 200)) :]
            case 4 if token and len(token[0]) < 30 and len(extreme) < 30:
                content = content.replace(token[0], extreme)
            case _ if token:
                content = content[: token.start()] + extreme + content[token.end() :]
    return content
