"""Finding traffic files, telling their kinds apart by content, and pairing those of one run."""

import glob
import os
import re
from collections.abc import Iterable, Sequence
from enum import StrEnum
from functools import cache
from pathlib import Path

from crushform_gpu._errors import InputError
from crushform_gpu._files import usable_path
from crushform_gpu._text.parquet_table import is_parquet, open_parquet
from crushform_gpu._text.streams import open_bytes
from crushform_gpu._text.text import open_text
from crushform_gpu._traffic.log_tables import open_log
from crushform_gpu._traffic.notices import Notices
from crushform_gpu._traffic.xml_rows import root_tag


class Kind(StrEnum):
    COLLISIONS = "a collision log"
    FCD = "an FCD file"
    TRACK_TABLE = "a track table"
    COMMONROAD = "a CommonRoad scenario"
    ROUTES = "a route file"
    META = "a data set's meta table"


TRACK_KINDS = (Kind.FCD, Kind.TRACK_TABLE, Kind.COMMONROAD)
_ROOT_KINDS = {
    "collisions": Kind.COLLISIONS,
    "fcd-export": Kind.FCD,
    "commonRoad": Kind.COMMONROAD,
    **dict.fromkeys(("routes", "additional", "add", "vTypeDistribution", "vTypes"), Kind.ROUTES),
}
_COLLISION_COLUMNS = ("collider", "victim", "collision_collider", "collision_victim")
_TELLING_COLUMNS = ("time", "id", "x", "y", "angle", "timestep_time", "lane", "edge", "pos", "delta_v")
_META_COLUMNS = ("initialFrame", "frameRate")
# The words by which the files of one run differ.
_ROLE_WORDS = re.compile(
    r"(?<![a-z])(coll|collisions?|fcd|tracks?|rou|routes?|add|out|output|log|xml|csv|parquet|gz)(?![a-z])|[\W_]"
)


def is_xml(path: Path) -> bool:
    if is_parquet(path):
        return False
    with open_text(path, may_be_cut=True) as stream:
        return stream.read(1024).lstrip().startswith("<")


def is_blank(path: Path) -> bool:
    """For a run without collisions SUMO writes one empty line as CSV, and no columns as Parquet."""
    if is_parquet(path):
        return not open_parquet(path, ()).names
    with open_text(path, may_be_cut=True) as stream:
        head = stream.read(1024)
    if head.strip():
        return False
    if head.count("\n") > 1:
        raise InputError(
            f"{path}: it holds only empty lines, as SUMO 1.29 writes CSV with --output.column-header none; run SUMO"
            " again without that option"
        )
    with open_bytes(path) as whole:  # refuses a gzip stream that is cut before its first row
        if not whole.read(1024):
            raise InputError(f"{path}: the file is empty; did the simulation finish?")
    return True


def kind_of(path: Path) -> Kind:
    if is_xml(path):
        root = root_tag(path)
        if root not in _ROOT_KINDS:
            raise InputError(
                f"{path}: its root element is <{root}>; expected SUMO's <collisions> (--collision-output),"
                " <fcd-export> (--fcd-output) or <routes>, or <commonRoad>"
            )
        return _ROOT_KINDS[root]
    if is_blank(path):
        return Kind.COLLISIONS
    try:
        names = set(open_log(path, (*_TELLING_COLUMNS, *_COLLISION_COLUMNS, *_META_COLUMNS), Notices()).names)
    except InputError:
        return Kind.TRACK_TABLE  # its reader knows the column map, and says what is missing
    if names.intersection(_COLLISION_COLUMNS):
        return Kind.COLLISIONS
    if "timestep_time" in names or (names >= {"time", "id", "angle", "pos"} and names & {"lane", "edge"}):
        return Kind.FCD
    if names.intersection(_META_COLUMNS) and "x" not in names and "meta" in path.name.lower():
        return Kind.META
    if "delta_v" in names:
        raise InputError(f'{path}: this is a hit log; name it in a scenario file, as hits = "{path.name}"')
    return Kind.TRACK_TABLE


def sort_files(paths: Sequence[Path]) -> tuple[list[Path], list[Path], list[Path]]:
    """Collision logs, track files and route files, as absolute paths."""
    kinds = [(path.absolute(), kind_of(path)) for path in expand(map(str, paths), Path())]
    collisions = [path for path, kind in kinds if kind is Kind.COLLISIONS]
    tracks = [path for path, kind in kinds if kind in TRACK_KINDS]
    routes = [path for path, kind in kinds if kind is Kind.ROUTES]
    if not collisions and not tracks:
        given = "routes" if routes else "meta tables"
        raise InputError(f"{', '.join(map(str, paths))}: {given} hold no crashes; give a collision log or tracks too")
    pair_logs(collisions, tracks)
    return collisions, tracks, routes


def expand(patterns: Iterable[str], base: Path) -> list[Path]:
    """Paths in the order given; a glob's matches by name, with run2 before run10."""
    paths = []
    for pattern in patterns:
        usable_path(base / pattern)
        own = os.path.expanduser(Path(pattern))  # noqa: PTH111  # Path's raises for an unknown user
        path = usable_path(base / own)
        if path.exists() or not glob.has_magic(pattern):
            paths.append(path)
            continue
        try:
            matches = glob.glob(own, root_dir=base, recursive=True)  # noqa: PTH207
        except RecursionError:
            raise InputError(f"{path}: this pattern goes through too many folders") from None
        if not matches:
            raise InputError(f"{path}: no file matches this pattern")
        matches.sort(key=lambda name: re.sub(r"\d+", lambda digits: digits[0].zfill(20), name))
        paths += [base / match for match in matches]
    return paths


def namesakes(path: Path, others: Sequence[Path]) -> list[Path]:
    """Those of `others` that are named for the same run as `path`; of several, those in its folder."""
    run = _run_name(path.name)
    alike = [other for other in others if _run_name(other.name) == run]
    return [other for other in alike if other.parent == path.parent] or alike


def pair_logs(collisions: Sequence[Path], tracks: Sequence[Path]) -> list[tuple[Path | None, Path | None]]:
    """(collision log, tracks) for each scene."""
    if not collisions:
        return [(None, path) for path in tracks]
    if len(collisions) == len(tracks) == 1:
        return [(collisions[0], tracks[0])]
    tracks_of: dict[Path, Path] = {}
    for path in tracks:
        logs = set(namesakes(path, collisions))
        if len(logs) != 1 or tracks_of.setdefault(logs.pop(), path) != path:
            raise InputError(
                f"{path}: cannot tell which collision log these tracks belong to; name the files of a run alike,"
                " as in run1.collisions.xml and run1.fcd.xml, or run the tracks on their own"
            )
    return [(path, tracks_of.get(path)) for path in collisions]


@cache
def _run_name(file_name: str) -> str:
    return _ROLE_WORDS.sub("", file_name.lower())
