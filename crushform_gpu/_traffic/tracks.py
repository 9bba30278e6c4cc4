"""Follows a scene's tracks through time, keeping only what the scene needs: touches, poses and distances."""

from collections.abc import Iterable
from itertools import pairwise
from pathlib import Path

import numpy as np

from crushform_gpu._arrays import Array, Columns, concatenate, row_count, take
from crushform_gpu._errors import InputError
from crushform_gpu._traffic.boxes import heading, norm, relative
from crushform_gpu._traffic.encounters import Encounters, Motions
from crushform_gpu._traffic.neighbours import near_pairs
from crushform_gpu._traffic.roster import Roster
from crushform_gpu._traffic.scene import no_poses
from crushform_gpu._traffic.segments import by_vehicle, link, state_at, usual_step

MAX_POSES = 20_000_000
SWEEP_SEGMENTS = 50_000
_MAX_COASTING_SECONDS = 2.0


class Tracks:
    """With a collision `log`, only its parties are searched for touches, and its rows are `placed` on the tracks."""

    def __init__(self, path: Path, roster: Roster, log: Columns | None, *, with_poses: bool, from_sumo: bool) -> None:
        self.path, self._roster, self._log = path, roster, log
        self._with_poses, self._from_sumo = with_poses, from_sumo
        self._party_count = len(roster)  # the log's parties were numbered first
        self._motions, self._encounters = Motions(), Encounters(roster)
        self.count_at_odds, self.line_at_odds = 0, 0  # of the velocities that the moves do not bear out, and the first
        self._poses = [no_poses()]
        self._pose_count = 0
        self._distance_m = np.zeros(0)
        count = 0 if log is None else row_count(log)
        self.placed: Columns = {
            "position_m": np.full((count, 2, 2), np.nan),
            "yaw_deg": np.full((count, 2), np.nan),
            "velocity": np.full((count, 2, 2), np.nan),
            "before_m": np.full((count, 2, 2), np.nan),  # at the sample before the row
        }

    def follow(self, windows: Iterable[Columns]) -> None:
        """Take batches of samples, each later than the last. A move to one that is `off_road` touches nothing."""
        held: list[Columns] = []  # the latest time step, from which the next batch's segments start
        for window in windows:
            if not row_count(window):
                continue
            window = window | {"pose_velocity": np.nan_to_num(window["velocity"])}
            samples = by_vehicle(concatenate([*held, window]), self.path, self._roster)
            starts, segments, overrules = link(samples, self._roster.half_m, from_sumo=self._from_sumo)
            can_touch = ~samples["off_road"][starts + 1] if "off_road" in samples else np.ones(len(starts), bool)
            if self._log is not None:
                can_touch &= segments["vehicle"] < self._party_count
            self._search(segments, can_touch, overrules)
            samples["pose_velocity"][starts + 1] = segments["velocity"][:, 1]
            samples["pose_velocity"][starts] = segments["velocity"][:, 0]
            is_latest = samples["time"] == samples["time"].max()
            held = [take(samples, is_latest)]
            self._keep_poses(take(_poses(samples), ~is_latest))
            if self._with_poses:
                self._keep_poses(_departures(samples, starts, is_latest))
            moved = np.bincount(segments["vehicle"], norm(relative(segments["position_m"])), len(self._roster))
            self._distance_m = self.distance_m() + moved
            if self._log is not None:
                self._place(self._log, take(segments, can_touch))
        for samples in held:
            self._keep_poses(_poses(samples))

    def touches(self) -> Columns:
        return self._encounters.touches()

    def distance_m(self) -> Array:
        return np.pad(self._distance_m, (0, len(self._roster) - len(self._distance_m)))

    def poses(self) -> Columns:
        poses = concatenate(self._poses)
        return take(poses, np.lexsort((poses["vehicle"], poses["time"])))

    def _keep_poses(self, poses: Columns) -> None:
        if self._with_poses:
            self._poses.append(poses)
            self._pose_count += row_count(poses)
            if self._pose_count > MAX_POSES:
                raise InputError(
                    f"{self.path}: more than the limit of {MAX_POSES:,} poses for a run that records frames;"
                    " record none, or use a shorter log"
                )
        else:
            poses = concatenate([self._poses[0], poses])
            from_end = np.unique(poses["vehicle"][::-1], return_index=True)[1]
            self._poses = [take(poses, row_count(poses) - 1 - from_end)]

    def _search(self, segments: Columns, can_touch: Array, overrules: bool) -> None:
        """In spans of time that bound the memory used. A segment whose velocity does not count gets its move's."""
        if not row_count(segments):
            return
        order = np.argsort(segments["time"][:, 0], kind="stable")
        begins = segments["time"][order, 0]
        edges = np.append(np.unique(begins[::SWEEP_SEGMENTS]), segments["time"].max())
        active: list[Columns] = []
        for start, end in pairwise(edges.tolist()):
            new = take(segments, rows := order[slice(*np.searchsorted(begins, (start, end)))])
            moves = self._motions.follow(new, overrules)
            is_logged = (moves["is_given"] != 0)[:, None, None] & ~np.isnan(new["velocity"])
            segments["velocity"][rows] = np.where(is_logged, new["velocity"], moves["motion"][:, None, :2])
            if not overrules and len(lines := new["line"][moves["is_at_odds"] != 0]):
                self.count_at_odds += len(lines)
                self.line_at_odds = self.line_at_odds or int(lines.min())
            own = concatenate([*active, take(new | {"move": moves}, can_touch[rows])])
            for near, pairs in near_pairs(own, self._roster.half_m, start, end, str(self.path)):
                self._encounters.judge(near, pairs)
            active = [take(own, own["time"][:, 1] > end)]

    def _place(self, log: Columns, segments: Columns) -> None:
        """Where the parties are at the rows' times.

        SUMO may remove or teleport them before it writes that step's FCD, so a track coasts on past its end.
        """
        if not row_count(segments):
            return
        start, end = segments["time"].min(), segments["time"].max() + _MAX_COASTING_SECONDS
        row, party = np.nonzero(((log["time"] > start) & (log["time"] <= end))[:, None] & (log["vehicle"] >= 0))
        if not len(row):
            return
        vehicle, time = log["vehicle"][row, party], log["time"][row]
        segment = latest_before(segments["vehicle"], segments["time"][:, 0], vehicle, time)
        coasting = np.maximum(time - segments["time"][segment, 1], 0)
        found = (segment >= 0) & (coasting <= _MAX_COASTING_SECONDS)
        state = state_at(segments, segment[found], (time - coasting)[found])
        # The missing step was driven at the row's speed, often after hard braking.
        speed = log["speed"][row, party][found]
        at_row_speed = (coasting[found] > 0) & ~np.isnan(speed)
        state["velocity"][at_row_speed] = (heading(state["yaw_deg"]) * speed[:, None])[at_row_speed]
        state["position_m"] += state["velocity"] * coasting[found, None]
        state["before_m"] = segments["position_m"][segment[found], (coasting[found] > 0).astype(int)]
        for name, values in state.items():
            self.placed[name][row[found], party[found]] = values


def latest_before(keys: Array, times: Array, wanted_keys: Array, wanted_times: Array) -> Array:
    """For each wanted key and time, the index of that key's latest earlier entry; -1 if it has none."""
    if not len(keys):
        return np.full(len(wanted_keys), -1)
    # Complex numbers sort by their real part and then their imaginary part; ranks are exact as floats.
    rank = np.unique(np.concatenate([keys, wanted_keys]), return_inverse=True)[1]
    entries = rank[: len(keys)] + 1j * times
    order = np.argsort(entries)
    place = np.searchsorted(entries[order], rank[len(keys) :] + 1j * wanted_times) - 1
    return np.where((place >= 0) & (keys[order[place]] == wanted_keys), order[place], -1)


def _poses(samples: Columns) -> Columns:
    poses = {name: samples[name] for name in ("time", "vehicle", "position_m", "yaw_deg")}
    return poses | {"velocity": samples["pose_velocity"], "present": np.ones(row_count(poses), bool)}


def _departures(samples: Columns, starts: Array, is_latest: Array) -> Columns:
    """A vehicle leaves half a step after a sample from which it does not drive on."""
    leaves = ~is_latest
    leaves[starts] = False
    until_next = np.append(np.where(np.diff(samples["vehicle"]) == 0, np.diff(samples["time"]), np.inf), np.inf)
    poses = take(_poses(samples), leaves)
    time = poses["time"] + np.minimum(usual_step(samples), until_next[leaves]) / 2
    return poses | {"time": time, "velocity": np.zeros_like(poses["velocity"]), "present": ~poses["present"]}
