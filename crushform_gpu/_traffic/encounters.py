"""Launching the kernels that read tracks by the rules of live poses, and gathering the encounters that they find."""

from collections.abc import Iterator

import numpy as np

from crushform_gpu._arrays import Array, Columns, concatenate, row_count, take
from crushform_gpu._traffic.boxes import heading, just_touching, pair_key, relative, wrap_deg
from crushform_gpu._traffic.roster import Roster
from crushform_gpu._traffic.scene import no_crashes
from crushform_gpu._traffic.segments import pose_at
from crushform_gpu.kernels import runtime
from crushform_gpu.kernels.logged_tracks import Met, Move, Passing, Scratch, follow_moves, judge_passings
from crushform_gpu.kernels.records import floats, ints, joined
from crushform_gpu.kernels.state import Contact, Counts
from crushform_gpu.kernels.tables import Single, Table

BATCH = 1 << 15  # rows in a launch
_SOFTWARE_BATCH = 1 << 8  # which keeps a thread's loops under software Vulkan's limit
_SAME_TIME = 1e-5  # [s] above the rounding of a Unix time
_LONG_AGO = 1e6  # [s]


def _batches(keys: Array) -> Iterator[tuple[slice, Array]]:
    """Of sorted keys: each batch's rows, and the edges between its keys."""
    size = _SOFTWARE_BATCH if runtime.started.is_software else BATCH
    for first in range(0, len(keys), size):
        own = keys[first : first + size]
        yield slice(first, first + size), np.r_[0, np.flatnonzero(np.diff(own)) + 1, len(own)].astype(np.int32)


def _turned_way(start: Columns, end: Columns) -> Array:
    """x, y and yaw [radians] along a last axis."""
    turn = np.radians(end["yaw_deg"] - start["yaw_deg"])
    return np.concatenate([end["position_m"] - start["position_m"], turn[..., None]], axis=-1)


class Motions:
    """Each vehicle's track so far."""

    def __init__(self) -> None:
        runtime.start()
        self._tracks, self._until = Move.rows(0), np.zeros(0)

    def follow(self, segments: Columns, overrules: bool) -> Array:
        """A Move row for each. A vehicle's segments come in order of time, also from one call to the next.

        A logged velocity that is at odds with its move counts only if it `overrules`.
        """
        order = np.argsort(segments["vehicle"], kind="stable")
        own = take(segments, order)
        vehicle, time, logged = own["vehicle"], own["time"], own["velocity"]
        if (more := vehicle.max(initial=-1) + 1 - len(self._until)) > 0:
            self._tracks, self._until = joined([self._tracks, Move.rows(more)]), np.r_[self._until, [-1.0] * more]
        until = np.where(np.diff(vehicle, prepend=-1) == 0, np.roll(time[:, 1], 1), self._until[vehicle])
        self._until[vehicle] = time[:, 1]
        start, end = ({name: own[name][:, n] for name in ("position_m", "yaw_deg")} for n in range(2))
        has_velocity, logged = ~np.isnan(logged.sum(axis=2)), np.nan_to_num(logged)
        moves = Move.rows(
            len(order), path=_turned_way(start, end), duration=relative(time), heading=heading(start["yaw_deg"]),
            appears=until != time[:, 0], first_velocity=logged[:, 0], has_first=has_velocity[:, 0],
            velocity=logged[:, 1], has_end=has_velocity[:, 1],
        )  # fmt: skip
        for rows, edges in _batches(vehicle):
            tracks = self._tracks.take(vehicles := vehicle[rows][edges[:-1]])
            with Table(Move).filling(moves[rows], given=True) as table, Table(Move).filling(tracks, given=True) as last:
                follow_moves(table, Table(ints()).lend(edges), len(vehicles), last, int(overrules))
            self._tracks[vehicles] = tracks
        return moves.take(np.argsort(order))


class Encounters:
    """An encounter lasts from a pair's first touch until it has parted."""

    def __init__(self, roster: Roster) -> None:
        self._roster, self._scratch = roster, Scratch(Single(Counts), Table(Contact))
        self._touched: dict[int, float] = {}  # by pair: when its last move with a touch ended
        self._spells = [_no_spells()]

    def judge(self, segments: Columns, pairs: Columns) -> None:
        """Rows of two `segment`s, the lower vehicle's first, and a `span` that they share, later than any before."""
        keys = pair_key(segments["vehicle"][pairs["segment"]])
        order = np.lexsort((pairs["span"][:, 0], keys))
        moves, spells = Table(Move).lend(segments["move"]), [self._spells.pop()]
        for rows, edges in _batches(keys := keys[order]):
            spells.append(self._judge(segments, moves, take(pairs, order[rows]), edges, keys[rows][edges[:-1]]))
        found, end = _merged(concatenate(spells)), pairs["span"].max(initial=-np.inf)
        is_open = found["parted"] >= end - _SAME_TIME
        self._spells += [take(found, ~is_open & found["is_first"]), take(found, is_open)]

    def _judge(self, segments: Columns, moves: Table, pairs: Columns, edges: Array, keys: Array) -> Columns:
        segment, span = pairs["segment"], pairs["span"]
        start, end = (pose_at(segments, segment, span[:, [n]]) for n in range(2))
        vehicle, origin = segments["vehicle"][segment], span[edges[:-1], 0]
        half, ways = self._roster.half_m[vehicle], _turned_way(start, end)
        rows = Passing.rows(
            len(span), start=span[:, 0] - origin.repeat(np.diff(edges)), seconds=relative(span), moves=segment,
            origins=relative(start["position_m"]), headings=heading(start["yaw_deg"]).reshape(-1, 4),
            halves=half.reshape(-1, 4), inverse_masses=1 / self._roster.rough_mass_kg[vehicle],
            way_a=ways[:, 0], way_b=ways[:, 1],
        )  # fmt: skip
        touched = np.full(len(keys), -_LONG_AGO, np.float32)
        for n in np.flatnonzero(np.isin(keys, list(self._touched))):
            touched[n] = self._touched[keys[n]] - origin[n]
        self._scratch.contacts.reserve(len(rows))
        with Table(Passing).filling(rows, given=True) as table, Table(floats()).filling(touched, given=True) as times:
            judge_passings(self._scratch, table, Table(ints()).lend(edges), len(keys), moves, times)
        is_new = touched > 0
        self._touched |= zip(keys[is_new].tolist(), (origin + touched)[is_new].tolist(), strict=True)

        met = np.flatnonzero(rows["met"] != Met.APART)
        rows, span, start = rows.take(met), span[met], take(start, met)
        ways, motions = (np.stack([rows[f"{name}_a"], rows[f"{name}_b"]], 1, dtype=float) for name in ("way", "motion"))
        return {
            "time": span[:, 0] + rows["share"] * relative(span),
            "vehicle": vehicle[met],
            "position_m": start["position_m"] + ways[..., :2],
            "yaw_deg": wrap_deg(start["yaw_deg"] + np.degrees(ways[..., 2])),
            "velocity": motions[..., :2],
            "spin": motions[..., 2],
            "least_overlap": rows["least_overlap"].clip(0).astype(float),
            "half_m": half[met],
            "line": segments["line"][segment[met, 0]],
            "met": span[:, 0],
            "parted": span[:, 1],
            "is_first": rows["met"] >= Met.TOUCHED,
            "strikes": rows["met"] == Met.STRUCK,
        }

    def touches(self) -> Columns:
        """Pairs at first touch, with a crash's columns, `line`, `parted`, and whether the touch `strikes`."""
        found = concatenate(self._spells)
        return just_touching(take(found, found["is_first"]))


def _no_spells() -> Columns:
    spells = {name: column for name, column in no_crashes().items() if name != "normal"}
    spells |= {"half_m": np.zeros((0, 2, 2)), "line": np.zeros(0, np.int32), "met": np.zeros(0), "parted": np.zeros(0)}
    return spells | dict.fromkeys(("is_first", "strikes"), np.zeros(0, bool))


def _merged(spells: Columns) -> Columns:
    """Join each spell of touching to the one that it goes on from."""
    if not row_count(spells):
        return spells
    spells = take(spells, np.lexsort((spells["met"], pair_key(spells["vehicle"]))))
    is_apart = (np.diff(pair_key(spells["vehicle"])) != 0) | (spells["met"][1:] > spells["parted"][:-1] + _SAME_TIME)
    firsts = np.flatnonzero(np.append(True, is_apart) | spells["is_first"])
    return take(spells, firsts) | {"parted": np.maximum.reduceat(spells["parted"], firsts)}
